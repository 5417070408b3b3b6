// SPDX-License-Identifier: GPL-2.0-only

#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <linux/xxhash.h>

#include "util/extent.h"

/* The first unit from @from that is @used, or @end if there is none before it. */
static u32 find_unit(const struct extent_map *map, u64 from, u32 end, bool used)
{
	for (; from < end; from = ALIGN(from + 1, 64)) {
		u64 word = le64_to_cpu(map->bits[from / 64]);

		word = (used ? word : ~word) >> (from % 64);
		if (word)
			return min_t(u64, from + __ffs64(word), end);
	}
	return end;
}

static u64 word_sum(const struct extent_map *map, size_t word)
{
	return map->bits[word] ? xxh64(&map->bits[word], sizeof(*map->bits), word) : 0;
}

static void flip(struct extent_map *map, u32 start, u32 len)
{
	while (len) {
		u32 bits = min(len, 64 - start % 64);

		map->sum -= word_sum(map, start / 64);
		map->bits[start / 64] ^= cpu_to_le64(~0ULL >> (64 - bits) << (start % 64));
		map->sum += word_sum(map, start / 64);
		start += bits;
		len -= bits;
	}
}

static bool extent_is(const struct extent_map *map, u32 start, u32 len, bool used)
{
	return len && start < map->units && len <= map->units - start &&
	       find_unit(map, start, start + len, !used) == start + len;
}

void extent_map_init(struct extent_map *map, __le64 *bits, u32 units)
{
	*map = (struct extent_map){ .bits = bits, .units = units };
	for (size_t i = 0; i < extent_map_bytes(units) / sizeof(*bits); i++) {
		map->used += hweight64(le64_to_cpu(bits[i]));
		map->sum += word_sum(map, i);
	}
}

u32 extent_alloc(struct extent_map *map, u32 len, u32 count, u32 *start)
{
	struct extent_hint *hint = &map->hints[len % EXTENT_HINTS];

	if (!len || !count || len > map->units - map->used)
		return 0;
	if (hint->len != len)
		*hint = (struct extent_hint){ .len = len };

	while (hint->from < map->units) {
		u32 from = find_unit(map, hint->from, map->units, false);
		u32 limit = min_t(u64, from + (u64)len * count, map->units);
		u32 end = find_unit(map, from, limit, true);
		u32 pieces = (end - from) / len;

		hint->from = end;
		if (pieces) {
			flip(map, from, pieces * len);
			map->used += pieces * len;
			*start = from;
			return pieces;
		}
	}
	return 0;
}

bool extent_alloc_aligned(struct extent_map *map, u32 len, u32 align, u32 *start)
{
	u64 span = ALIGN((u64)len, align);

	for (u64 from = 0; from + span <= map->units;) {
		u32 used = find_unit(map, from, from + span, true);

		if (used == from + span) {
			*start = from;
			return extent_claim(map, from, len);
		}
		from = ALIGN((u64)find_unit(map, used, map->units, false), align);
	}
	return false;
}

bool extent_free(struct extent_map *map, u32 start, u32 len)
{
	if (!extent_is(map, start, len, true))
		return false;

	flip(map, start, len);
	map->used -= len;
	/* It may join an extent on its left that was just too short. */
	for (struct extent_hint *hint = map->hints; hint < map->hints + EXTENT_HINTS; hint++)
		hint->from = min(hint->from, start - min(start, hint->len));
	return true;
}

bool extent_is_free(const struct extent_map *map, u32 start, u32 len)
{
	return extent_is(map, start, len, false);
}

bool extent_claim(struct extent_map *map, u32 start, u32 len)
{
	if (!extent_is_free(map, start, len))
		return false;

	flip(map, start, len);
	map->used += len;
	return true;
}
