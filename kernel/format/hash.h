/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * XXH64, for the short inputs of every operation: keys, fences and buckets. The results are those
 * of xxh64(), which takes about twice as many instructions for these.
 */
#ifndef _YONDER_FORMAT_HASH_H
#define _YONDER_FORMAT_HASH_H

#include <linux/bitops.h>
#include <linux/compiler.h>
#include <linux/types.h>
#include <linux/xxhash.h>

#include "base/compat.h"

#define YONDER_XXH_P1		0x9e3779b185ebca87ULL
#define YONDER_XXH_P2		0xc2b2ae3d27d4eb4fULL
#define YONDER_XXH_P3		0x165667b19e3779f9ULL
#define YONDER_XXH_P4		0x85ebca77c2b2ae63ULL
#define YONDER_XXH_P5		0x27d4eb2f165667c5ULL
#define YONDER_XXH_STRIPE	32

static __always_inline u64 yonder_xxh_round(u64 lane, u64 word)
{
	return rol64(lane + word * YONDER_XXH_P2, 31) * YONDER_XXH_P1;
}

static __always_inline u64 yonder_xxh_merge(u64 hash, u64 lane)
{
	return (hash ^ yonder_xxh_round(0, lane)) * YONDER_XXH_P1 + YONDER_XXH_P4;
}

/* Take in the last @len bytes, which are less than a stripe, and mix. */
static __always_inline u64 yonder_xxh_finish(u64 hash, const u8 *data, size_t len)
{
	const u8 *end = data + len;

	for (; end - data >= 8; data += 8) {
		hash ^= yonder_xxh_round(0, get_unaligned_le64(data));
		hash = rol64(hash, 27) * YONDER_XXH_P1 + YONDER_XXH_P4;
	}
	if (len & 4) {
		hash ^= get_unaligned_le32(data) * YONDER_XXH_P1;
		hash = rol64(hash, 23) * YONDER_XXH_P2 + YONDER_XXH_P3;
		data += 4;
	}
	for (; data != end; data++)
		hash = rol64(hash ^ *data * YONDER_XXH_P5, 11) * YONDER_XXH_P1;

	hash = (hash ^ hash >> 33) * YONDER_XXH_P2;
	hash = (hash ^ hash >> 29) * YONDER_XXH_P3;
	return hash ^ hash >> 32;
}

/* For what is shorter than a stripe as a rule. */
static __always_inline u64 yonder_hash_short(const u8 *data, size_t len, u64 seed)
{
	if (unlikely(len >= YONDER_XXH_STRIPE))
		return xxh64(data, len, seed);
	return yonder_xxh_finish(seed + YONDER_XXH_P5 + len, data, len);
}

static inline u64 yonder_hash(const u8 *data, size_t len, u64 seed)
{
	const u8 *tail = data + (len - len % YONDER_XXH_STRIPE);
	u64 hash = seed + YONDER_XXH_P5;

	if (data != tail) {
		u64 a = seed + YONDER_XXH_P1 + YONDER_XXH_P2, b = seed + YONDER_XXH_P2;
		u64 c = seed, d = seed - YONDER_XXH_P1;

		for (; data != tail; data += YONDER_XXH_STRIPE) {
			a = yonder_xxh_round(a, get_unaligned_le64(data));
			b = yonder_xxh_round(b, get_unaligned_le64(data + 8));
			c = yonder_xxh_round(c, get_unaligned_le64(data + 16));
			d = yonder_xxh_round(d, get_unaligned_le64(data + 24));
		}
		hash = rol64(a, 1) + rol64(b, 7) + rol64(c, 12) + rol64(d, 18);
		hash = yonder_xxh_merge(yonder_xxh_merge(hash, a), b);
		hash = yonder_xxh_merge(yonder_xxh_merge(hash, c), d);
	}
	return yonder_xxh_finish(hash + len, tail, len % YONDER_XXH_STRIPE);
}

#endif /* _YONDER_FORMAT_HASH_H */
