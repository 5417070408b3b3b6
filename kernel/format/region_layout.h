/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a region's bytes lie. This also compiles in userspace. */
#ifndef _YONDER_FORMAT_REGION_LAYOUT_H
#define _YONDER_FORMAT_REGION_LAYOUT_H

#include <asm/byteorder.h>
#include <yonder/wire/segment.h>

/**
 * struct yonder_region_layout - a region's segments
 * @size: of the region
 * @capacity: where its last stripe set ends
 * @cut_end: zero, or where the bytes end that a shrink has cut off and not zeroed
 * @nr: how many segments
 * @segments: whole stripe sets with no gap between, by start and then by column
 */
struct yonder_region_layout {
	u64 size;
	u64 capacity;
	u64 cut_end;
	u32 nr;
	struct yonder_wire_segment segments[];
};

static inline u64 yonder_stripe_set_end(const struct yonder_wire_segment *segment)
{
	return le64_to_cpu(segment->start) +
	       (u64)le32_to_cpu(segment->size) * le16_to_cpu(segment->width);
}

/* Check a size and segments that the home has given, sort those, and set the capacity. */
bool yonder_region_layout_check(struct yonder_region_layout *layout, u32 stripe);

/* The segment that holds byte @offset, which is below the capacity, and where in it. */
const struct yonder_wire_segment *yonder_stripe_find(const struct yonder_region_layout *layout,
						     u32 stripe, u64 offset, u32 *within);

#endif /* _YONDER_FORMAT_REGION_LAYOUT_H */
