/* SPDX-License-Identifier: GPL-2.0-only */
/* A pool of plain memory on two links, with as much of one as the checker uses. */
#ifndef SELFTESTS_CHECK_POOL_H
#define SELFTESTS_CHECK_POOL_H

#include <linux/bitmap.h>
#include <linux/sizes.h>

#include "alloc/cache.h"
#include "base/timeout.h"
#include "fabric/verb.h"
#include "object/lease.h"

#define NODE_SHIFT	12
#define NODE_SIZE	(1U << NODE_SHIFT)
#define SEGMENT_SIZE	(2 * SZ_1M)

enum { EVEN_NODES, NO_SEGMENT, ODD_NODES, VALUES, SEGMENTS };

struct yonder_object {
	u8 memory[SEGMENTS][SEGMENT_SIZE] __aligned(NODE_SIZE);
	unsigned long allocated[SEGMENTS][BITS_TO_LONGS(SEGMENT_SIZE / YONDER_VALUE_UNIT)];
	bool seized;
	bool lapsed;		/* the home has ended the seizure by itself */
	u32 round_trips;
	u32 verbs;
	u32 fail_at;	/* the round trip, from one, whose chains fail */
	u32 kill_at;	/* the one in which a fatal signal comes */
};

extern struct yonder_object pool;

static inline u32 unit_of(u32 segment)
{
	return segment == VALUES ? YONDER_VALUE_UNIT : NODE_SIZE;
}

#endif /* SELFTESTS_CHECK_POOL_H */
