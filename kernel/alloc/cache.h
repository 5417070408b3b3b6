/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Space that this host has allocated at the servers and not put to use, so that
 * a put or a split need not ask for any. There is a class for each size. What is
 * freed goes back on its class, and what no class wants waits as surplus until
 * it can be returned in bulk.
 *
 * A repair takes back all that no part of the object uses, stashes too, and
 * raises the epoch. So a stash belongs to one epoch.
 */
#ifndef _YONDER_ALLOC_CACHE_H
#define _YONDER_ALLOC_CACHE_H

#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "object/access.h"

/* The sizes of yonder_space_round() up to 2 MiB, and nodes. */
#define YONDER_SIZE_CLASSES	57

/* Adjacent pieces of one size. */
struct yonder_cached_extent {
	struct list_head node;
	struct yonder_extent extent;
};

/**
 * struct yonder_size_class - the pieces of one size
 * @space: what they are for
 * @len: their size
 * @runs: the next to be taken first
 * @count: pieces in them
 * @target: what a refill brings that up to; it grows with demand
 * @wanted: the most that a task now waiting has asked for
 * @age: ticks since a piece was taken
 * @fills: counts the answers to waiting tasks
 * @error: the last of those
 * @dry: the slots of servers that had no room; from here on, under the mutex
 * @grown: those that have got a segment in the wave of growth that is under way
 * @dry_until: when to doubt that, in jiffies
 * @full_until: until when the pool counts as full, unless @full_frees is old
 * @full_frees: how often this host had freed space when it found so
 */
struct yonder_size_class {
	enum yonder_space space;
	u32 len;
	struct list_head runs;
	u32 count;
	u32 target;
	u32 wanted;
	u32 age;
	u32 fills;
	int error;
	u64 dry;
	u64 grown;
	unsigned long dry_until;
	unsigned long full_until;
	int full_frees;
};

/**
 * struct yonder_alloc_cache - an object's classes
 * @lock: guards all but what the mutex does
 * @epoch: under which it was allocated
 * @low: a bit for each class that needs a refill
 * @surplus: runs to return
 * @nr_surplus: how many have been added since the last return
 * @spares: empty runs
 * @classes: by size
 * @filled: where tasks wait for a refill
 * @work: refills and returns, so that no signal can cut either short
 * @mutex: held while requests that allocate or free are under way
 * @turn: moves refills round the servers
 * @doubt: the segment of a forming object, which cannot be settled yet
 */
struct yonder_alloc_cache {
	spinlock_t lock ____cacheline_aligned;
	u64 epoch;
	u64 low;
	struct list_head surplus;
	u32 nr_surplus;
	struct list_head spares;
	struct yonder_size_class classes[YONDER_SIZE_CLASSES];

	wait_queue_head_t filled;
	struct work_struct work;
	struct mutex mutex;		/* never taken inside the gate */
	unsigned int turn;
	struct yonder_wire_verdict doubt;
};

void yonder_stash_init(struct yonder_alloc_cache *stash, u32 node_size);
void yonder_stash_destroy(struct yonder_alloc_cache *stash);

u64 yonder_alloc_cache_bytes(struct yonder_alloc_cache *stash);
u64 yonder_stash_epoch(struct yonder_alloc_cache *stash);
/* Forget everything if @epoch is a later one. */
void yonder_stash_set_epoch(struct yonder_alloc_cache *stash, u64 epoch);

/* Take a class that needs @count pieces; @urgent if a task waits. Or NULL. */
struct yonder_size_class *yonder_stash_next_low(struct yonder_alloc_cache *stash, u32 *count,
						bool *urgent);
/* Add what was allocated under @epoch; with no @class, to the surplus. */
void yonder_stash_stock(struct yonder_alloc_cache *stash, struct yonder_size_class *class,
			const struct yonder_extent *extent, u64 epoch);
/* Answer the tasks that wait for @class. */
void yonder_stash_answer(struct yonder_alloc_cache *stash, struct yonder_size_class *class,
			 int err);

/* Make surplus of every class. Returns whether there is any surplus. */
bool yonder_stash_clear(struct yonder_alloc_cache *stash);
/* The same for idle classes; called at each tick. */
bool yonder_stash_age(struct yonder_alloc_cache *stash);

/* Move the surplus to @runs and return its epoch; and put back what is left. */
u64 yonder_stash_take_surplus(struct yonder_alloc_cache *stash, struct list_head *runs);
void yonder_stash_keep_surplus(struct yonder_alloc_cache *stash, struct list_head *runs, u64 epoch);

void yonder_runs_free(struct list_head *runs);

#endif /* _YONDER_ALLOC_CACHE_H */
