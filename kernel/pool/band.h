/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a region's bytes lie: reading its bands, and adding and dropping them. */
#ifndef _YONDER_BAND_H
#define _YONDER_BAND_H

#include "pool/object.h"

/**
 * struct yonder_layout - a region's segments
 * @size: of the region
 * @capacity: where its last band ends
 * @nr: how many segments
 * @segments: whole bands with no gap between, by start and then by column
 */
struct yonder_layout {
	u64 size;
	u64 capacity;
	u32 nr;
	struct yonder_wire_segment segments[];
};

static inline u64 yonder_band_end(const struct yonder_wire_segment *segment)
{
	return le64_to_cpu(segment->start) +
	       (u64)le32_to_cpu(segment->size) * le16_to_cpu(segment->width);
}

/* Ask the home. The result is for kvfree(), or is an ERR_PTR(). */
struct yonder_layout *yonder_layout_fetch(const struct yonder_descriptor *desc, u64 deadline,
					  char *why);

/* The segment that holds byte @offset, which is below the capacity, and where in it. */
const struct yonder_wire_segment *yonder_layout_find(const struct yonder_layout *layout,
						     u32 stripe, u64 offset, u32 *within);

/* Set a bit in @barred for each place in @roll that must hold none of @desc. */
int yonder_bands_barred(const struct yonder_descriptor *desc, const struct yonder_roll *roll,
			u64 *barred, char *why);

/*
 * Reserve memory for @size bytes and commit it at the home, all or nothing.
 * @old is NULL for a region that is being created. @confirm, unless NULL, is the
 * last step before the new segments are settled.
 */
int yonder_bands_grow(const struct yonder_descriptor *desc, const struct yonder_roll *roll,
		      const struct yonder_layout *old, u64 size, int (*confirm)(void *arg),
		      void *arg, char *why);

/* Bring the size down, and free the bands that lie wholly above it. */
int yonder_bands_shrink(const struct yonder_descriptor *desc, const struct yonder_layout *old,
			u64 size, char *why);

#endif /* _YONDER_BAND_H */
