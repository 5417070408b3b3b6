// SPDX-License-Identifier: GPL-2.0-only

#include <linux/align.h>
#include <linux/bitops.h>
#include <linux/sort.h>

#include "format/region_layout.h"

static int compare_segments(const void *a, const void *b)
{
	const struct yonder_wire_segment *x = a, *y = b;

	if (x->start != y->start)
		return le64_to_cpu(x->start) < le64_to_cpu(y->start) ? -1 : 1;
	return le16_to_cpu(x->column) - le16_to_cpu(y->column);
}

bool yonder_region_layout_check(struct yonder_region_layout *layout, u32 stripe)
{
	const struct yonder_wire_segment *first = NULL, *segment;
	u32 i, column = 0;

	sort(layout->segments, layout->nr, sizeof(*first), compare_segments, NULL);
	for (i = 0; i < layout->nr; i++) {
		segment = &layout->segments[i];
		if (!column)
			first = segment;
		if (le64_to_cpu(segment->start) != layout->capacity ||
		    le16_to_cpu(segment->column) != column || segment->width != first->width ||
		    segment->size != first->size || !IS_ALIGNED(le32_to_cpu(first->size), stripe))
			return false;
		if (++column == le16_to_cpu(first->width)) {
			layout->capacity = yonder_stripe_set_end(first);
			column = 0;
		}
	}
	return !column && layout->size && layout->size <= layout->capacity;
}

const struct yonder_wire_segment *yonder_stripe_find(const struct yonder_region_layout *layout,
						     u32 stripe, u64 offset, u32 *within)
{
	const struct yonder_wire_segment *last;
	u32 low = 0, high = layout->nr, width, nth;

	while (high - low > 1) {
		u32 middle = (low + high) / 2;

		if (le64_to_cpu(layout->segments[middle].start) <= offset)
			low = middle;
		else
			high = middle;
	}
	last = &layout->segments[low];
	width = le16_to_cpu(last->width);
	nth = (offset - le64_to_cpu(last->start)) >> __ffs(stripe);
	*within = nth / width * stripe + (offset & (stripe - 1));
	return last - (width - 1) + nth % width;
}
