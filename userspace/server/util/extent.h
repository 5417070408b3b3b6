/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A first-fit allocator of extents of units. All its lasting state is a bitmap that
 * the caller provides, so that it can lie in a store. First fit keeps the high
 * end free, which is what lets whole segments go back.
 */
#ifndef _YONDERD_EXTENT_H
#define _YONDERD_EXTENT_H

#include <linux/types.h>

#define EXTENT_HINTS	31

/* No free extent of @len units starts below @from. */
struct extent_hint {
	u32 len;
	u32 from;
};

struct extent_map {
	__le64 *bits;
	u32 units;
	u32 used;
	u64 sum;		/* of the bitmap, as <yonder/store.h> has it */
	struct extent_hint hints[EXTENT_HINTS];
};

static inline size_t extent_map_bytes(u32 units)
{
	return ((size_t)units + 63) / 64 * sizeof(__le64);
}

/* Set up a map of @units on @bits. What @bits already marks stays allocated. */
void extent_map_init(struct extent_map *map, __le64 *bits, u32 units);

/* Take up to @count adjacent pieces of @len units, at *@start. Returns how many. */
u32 extent_alloc(struct extent_map *map, u32 len, u32 count, u32 *start);

/* Take @len units at a multiple of @align, where all is free up to the next multiple. */
bool extent_alloc_aligned(struct extent_map *map, u32 len, u32 align, u32 *start);

/* Free an extent. False, and nothing changes, unless all of it is allocated. */
bool extent_free(struct extent_map *map, u32 start, u32 len);

bool extent_is_free(const struct extent_map *map, u32 start, u32 len);

/* Take this very extent. False, and nothing changes, unless all of it is free. */
bool extent_claim(struct extent_map *map, u32 start, u32 len);

#endif /* _YONDERD_EXTENT_H */
