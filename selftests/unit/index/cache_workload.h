/* SPDX-License-Identifier: GPL-2.0-only */
/* What the cache's tests and its benchmark share. */
#ifndef SELFTESTS_CACHE_WORKLOAD_H
#define SELFTESTS_CACHE_WORKLOAD_H

#include <linux/math.h>
#include <linux/rcupdate.h>
#include <linux/sizes.h>

#include "index/cache/cache.h"

#define BUCKET		YONDER_CACHE_BUCKET
#define LEAF		YONDER_CACHE_LEAF
#define INNER		(YONDER_CACHE_BUCKET + 1)

#define BUCKET_LEN	120

static inline u64 mix(u64 x)
{
	for (int round = 0; round < 3; round++)
		x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ULL + 1;
	return x ^ x >> 32;
}

static inline u32 draw(u64 *state, u32 range)
{
	return reciprocal_scale(mix(++*state), range);
}

static inline struct yonder_cache_name name_of(u64 owner, u32 nr)
{
	return (struct yonder_cache_name){ owner, mix(owner << 32 | nr) };
}

#endif /* SELFTESTS_CACHE_WORKLOAD_H */
