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

bool yonder_layout_sound(struct yonder_layout *layout, u32 stripe)
{
	const struct yonder_wire_segment *band = NULL, *segment;
	u32 i, column = 0;

	sort(layout->segments, layout->nr, sizeof(*band), compare_segments, NULL);
	for (i = 0; i < layout->nr; i++) {
		segment = &layout->segments[i];
		if (!column)
			band = segment;
		if (le64_to_cpu(segment->start) != layout->capacity ||
		    le16_to_cpu(segment->column) != column || segment->width != band->width ||
		    segment->size != band->size || !IS_ALIGNED(le32_to_cpu(band->size), stripe))
			return false;
		if (++column == le16_to_cpu(band->width)) {
			layout->capacity = yonder_band_end(band);
			column = 0;
		}
	}
	return !column && layout->size && layout->size <= layout->capacity;
}

const struct yonder_wire_segment *yonder_layout_find(const struct yonder_layout *layout,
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
