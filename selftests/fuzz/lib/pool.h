/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One server of plain memory, used by one thread on a clock that only waiting
 * moves. Any verb that a real server would refuse is a failure.
 */
#ifndef _SELFTESTS_FUZZ_POOL_H
#define _SELFTESTS_FUZZ_POOL_H

#include <linux/ktime.h>

#include "fuzz.h"
#include "offload/serve.h"
#include "index/tree/tree.h"

#define OBJECT_ID	7
#define ROUND_TRIP_NS	(10 * NSEC_PER_USEC)
#define IO_TIMEOUT_NS	(20000 * ROUND_TRIP_NS)

/* A segment's number is also its key. */
enum { NODES, NO_SEGMENT, VALUES, SEGMENTS };

/* hooks.c */
struct machine {
	u64 now;
	u64 dice;
	u32 log_lines;
};

extern struct machine machine;

/**
 * struct yonder_object - the pool, as the index sees it
 * @tree: hears of leases and reconnects
 * @lease: the mode that the home grants to a reader
 * @memory: of each segment
 * @used: how much of it has ever been allocated
 * @meddle: unless NULL, called after each verb
 */
struct yonder_object {
	struct yonder_tree *tree;
	u32 lease;
	u8 *memory[SEGMENTS];
	u32 used[SEGMENTS];
	void (*meddle)(struct yonder_verb *verb);
};

extern struct yonder_object pool;

/* The first call gives an empty pool; later ones, the pool as it was saved. */
void pool_restore(void);
void pool_save(void);

/* Locks are the NIC's after a restore. Change that only between batches. */
void pool_serve_locks(bool served);

/* Have the server's thread answer a call. Returns the reply's length. */
u32 pool_call(const void *request, u32 len, void *reply, u32 room);

/* As a fence does. Returns whether any was held. */
bool pool_free_locks(void);
bool pool_is_unlocked(void);

#endif /* _SELFTESTS_FUZZ_POOL_H */
