/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of a write log, which the files of log/ and the steps in ops/logged.c share. */
#ifndef _YONDER_LOG_PRIVATE_H
#define _YONDER_LOG_PRIVATE_H

#include "index/log/generation.h"
#include "index/log/log.h"
#include "index/tree/private.h"

/* yonder_log_change_state() lists the legal changes. */
enum yonder_log_state {
	YONDER_LOG_CLOSED,
	YONDER_LOG_OPENING,	/* the worker is getting a ring */
	YONDER_LOG_OPEN,
	YONDER_LOG_CLOSING,	/* it takes no more writes, and is being emptied */
	YONDER_LOG_BARRED,	/* the home may have a ring that must be replayed first */
	YONDER_LOG_REPLAYING,	/* this host's lease is for the worker alone */
};

#define YONDER_LOG_APPLIERS	4

/* A batch for applying the log, and its part of the writes that the worker has in hand. */
struct yonder_applier {
	struct work_struct work;
	struct yonder_batch *batch;
	struct yonder_write *writes;
	u32 nr;
	u32 flags;
};

/**
 * struct yonder_log - the write log of an index, on one host
 * @state: Changes under @lock. Batches find it OPEN only after the gate has been shut, and its
 *	generations are freed only after it has been shut again.
 * @whole: this host has all keys exclusively; like the next six, it changes with the gate shut
 * @losses: counts the changes of lease that have left it with less
 * @active: the generation that takes writes
 * @frozen: the generation that is being applied, or NULL
 * @resets: the tree's count when the log opened. After a reset it takes no new keys.
 * @ring: as the home has it
 * @arena: this host's copy of the ring
 * @lock: Guards the fields from here to @notices, and appends. A record is posted under it,
 *	so that records land in order.
 * @full: a write waits for the next generation
 * @due: @active is to be frozen as soon as may be
 * @spending: the pool is full, and only the worker may take space
 * @wanted: the worker is to open the log or, if that is BARRED, to replay it
 * @stopped: the index is closing, so the worker is not to be woken
 * @error: the last replay has found the ring, or the way to a leaf, lost or corrupt
 * @repairs: how many are under way, which allows such writes to be given up
 * @retry_at: the worker has failed, and rests until then; in jiffies
 * @reopen_at: the log stays closed until then; in jiffies
 * @tail: the number of the oldest generation; it goes on counting from one ring to the next
 * @waiters: the batches in yonder_log_wait()
 * @thorough_below: of generations with lower numbers, even superseded writes are applied
 * @notices: how many are being obeyed, which keeps the log from opening
 * @demand: the puts since @demand_since that the log could have taken; a count that may lose some
 * @demand_since: a ktime_get_boottime_ns()
 * @order_lock: guards the order of both generations
 * @work: the worker, which alone uses the rest
 * @generations: by the lowest bit of their numbers
 * @appliers: the first is its own
 * @nr_appliers: how many have a batch
 * @writes: those that it has in hand
 * @nr_writes: how many
 * @part: how many are worth an applier. @writes has room for as many parts as there may be
 * @next: the first key in the order of the frozen generation that it has not had in hand
 * @key_limit: how many keys it can apply in good time
 * @busy_at: when a generation last came or went, in jiffies
 * @thorough_at: when it has last raised @thorough_below, in jiffies
 * @frozen_at: when the frozen one came, by ktime_get_ns()
 * @damaged: a write could not be applied, so that the log is not to open again
 * @tree: the index
 * @object: the index's object, which outlasts @tree
 * @account: see yonder_log_create()
 * @arg: for @account
 */
struct yonder_log {
	enum yonder_log_state state;
	bool whole;
	u32 losses;
	struct yonder_generation *active;
	struct yonder_generation *frozen;
	u64 resets;
	struct yonder_ring ring;
	struct yonder_arena *arena;

	spinlock_t lock ____cacheline_aligned;	/* inside the gate, and outside a lane's lock */
	bool full;
	bool due;
	bool spending;
	bool wanted;
	bool stopped;
	int error;
	u32 repairs;
	unsigned long retry_at;
	unsigned long reopen_at;
	u64 tail;
	u32 waiters;
	u64 thorough_below;
	u32 notices;
	u32 demand;
	u64 demand_since;
	spinlock_t order_lock;			/* nests with no other */

	struct delayed_work work;
	struct yonder_generation generations[2];
	struct yonder_applier appliers[YONDER_LOG_APPLIERS];
	u32 nr_appliers;
	struct yonder_write *writes;
	u32 nr_writes;
	u32 part;
	u32 next;
	u32 key_limit;
	unsigned long busy_at;
	unsigned long thorough_at;
	u64 frozen_at;
	bool damaged;

	struct yonder_tree *tree;
	struct yonder_object *object;
	void (*account)(void *arg, u64 *counters);
	void *arg;
};

static inline bool yonder_log_in_use(enum yonder_log_state state)
{
	return state == YONDER_LOG_OPEN || state == YONDER_LOG_CLOSING;
}

static inline struct yonder_extent yonder_ring_extent(const struct yonder_ring *ring)
{
	return (struct yonder_extent){
		.segment = le32_to_cpu(ring->segment),
		.offset = le32_to_cpu(ring->offset),
		.len = 2 * le32_to_cpu(ring->half),
		.space = YONDER_SPACE_VALUES,
	};
}

/* log.c */

/* Returns false, and changes nothing, unless the change is legal. Takes the lock. */
bool yonder_log_change_state(struct yonder_log *log, enum yonder_log_state state);

/* Under the lock: have the worker run, as soon as it has rested. */
void yonder_log_wake(struct yonder_log *log);

/* The ring may differ from this host's copy, or another host may want it: use it no more. */
void yonder_log_bar(struct yonder_log *log);

/* ring.c: all for the worker */

/* Get a ring, and start to use it. If that fails, the log stays closed. */
void yonder_ring_open(struct yonder_log *log);
/* Have the home forget the ring, which is empty, and free it. */
int yonder_ring_close(struct yonder_log *log);

/* Send the home one of the requests of <yonder/wire/log.h> that has only the index's id. */
int yonder_ring_request(struct yonder_log *log, u32 op);
int yonder_ring_trim(struct yonder_log *log, u64 tail);
/* Become the logger, to replay log->ring. That has no incarnation if there is nothing to do. */
int yonder_ring_claim(struct yonder_log *log);
/* Read the ring that was claimed into both generations. */
int yonder_ring_read(struct yonder_log *log);
/* Free this host's memory for the ring, which no batch may be using. */
void yonder_ring_release(struct yonder_log *log);

/* The most keys that a generation may have, for the reserve to suffice. */
u32 yonder_ring_keys(const struct yonder_log *log);

/* appliers.c: all for the worker, which needs at least one */

int yonder_appliers_add(struct yonder_log *log);
void yonder_appliers_release(struct yonder_log *log);
/* Apply the writes in hand, and give each its status. */
void yonder_appliers_run(struct yonder_log *log, u32 flags);
void yonder_appliers_account(struct yonder_log *log);

#endif /* _YONDER_LOG_PRIVATE_H */
