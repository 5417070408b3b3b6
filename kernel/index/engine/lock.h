/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Locks on nodes. The lock words are in a server's table; the queues are here, so that at most
 * one operation of a host contends for a word. An operation is granted its words once nothing
 * ahead of it in the queue wants any of them. It then takes them at the server, unless the
 * operation before it handed them over or a lease keeps other hosts away.
 *
 * Where the server serves its locks, an operation asks for all its words in one call and gets
 * the node in the answer, since a READ would not be ordered behind a call. Elsewhere it takes
 * each word by CAS, with the READ behind them.
 *
 * A waiter leaves the queue only when the holder takes it out. Holders always move on: they wait
 * for nothing but verbs, and for other hosts' words in ascending order and with a deadline.
 */
#ifndef _YONDER_ENGINE_LOCK_H
#define _YONDER_ENGINE_LOCK_H

#include <linux/spinlock.h>

#include "index/engine/io.h"

#define YONDER_LOCK_ALL		((u8)(BIT(YONDER_LOCK_GROUP_WORDS) - 1))

/* The host's queue for all lock groups with one hash. */
struct yonder_lock_slot {
	spinlock_t lock;	/* guards the rest, and granted and held of those in the queue */
	u32 seq;		/* counts departures from the queue */
	struct list_head queue;
} ____cacheline_aligned;

enum yonder_lock_use {
	YONDER_LOCK_BUCKET,	/* to write a bucket, which the holder may do for a waiter */
	YONDER_LOCK_SPLIT,	/* to make room in a leaf, after which its waiters walk again */
	YONDER_LOCK_UPDATE,	/* to edit a parent, which the holder may do for a waiter */
	YONDER_LOCK_NODE,	/* anything else */
};

/* An operation's place in a queue, and its hold on words of one group. */
struct yonder_lock {
	struct list_head node;		/* in @slot's queue, or among another's waiters */
	struct yonder_lock_slot *slot;	/* NULL unless queued */
	u64 since;			/* when it came to hold a word, or zero */
	u64 refused;			/* when it first found a word taken */
	yonder_step_fn then;		/* the step to take once locked, or once unlocked */
	yonder_step_fn retry;		/* the step that tries again after a refusal */
	__le32 ticket;			/* from a server that refused it, or zero */
	void *buf;			/* gets @len bytes from @offset, read under the lock */
	u16 offset;
	u16 len;
	u8 use;				/* an enum yonder_lock_use */
	u8 want;			/* a bit for each word that it queued for */
	u8 held;			/* the words that hold this connection's id */
	u8 asked;			/* the words with a CAS in flight */
	u8 tries;			/* refusals, up to the first that is followed by a pause */
	u8 handovers;			/* how often @held was passed on without being freed */
	bool remote;			/* other hosts may contend, so the words must be taken */
	bool granted;			/* nothing ahead in the queue overlaps @want */
	bool handing_over;		/* the next in the queue inherits @held */
};

/* Queue for words @want of op->target's group, and take @granted when none is ahead. */
void yonder_lock_queue(struct yonder_index_op *op, enum yonder_lock_use use, u8 want, bool remote,
		       yonder_step_fn granted);

/* As if to queue for words @want and leave at once. False if that might have meant a wait. */
bool yonder_lock_pass(struct yonder_index_op *op, u8 want);

/* Once granted: take the words at the server, and read @len bytes at @offset into @buf. */
void yonder_lock_fetch(struct yonder_index_op *op, void *buf, u32 offset, u32 len,
		       yonder_step_fn then);

/* Queue for words @want, take them, and read all of op->target into op->page. */
void yonder_lock_node(struct yonder_index_op *op, u8 want, yonder_step_fn then);

/* Emit op->offload, with a lock request for any @words of those that @op queued for. */
void yonder_lock_request(struct yonder_index_op *op, u8 words);

/* A lock request was answered "busy", or declined. Take @retry when it is time to ask again. */
void yonder_lock_refused(struct yonder_index_op *op, yonder_step_fn retry);

/* Whether any operation of this host may be waiting behind @op. */
bool yonder_lock_contended(struct yonder_index_op *op);

/* Move to op->waiters all who queue for its bucket or, if it is splitting, for its leaf. */
void yonder_lock_take_waiters(struct yonder_index_op *op);

/* List up to @most who queue to update the holder @op's node. They stay until it has left. */
u32 yonder_lock_list_updates(struct yonder_index_op *op, struct yonder_index_op **list, u32 most);

/* Emit verbs that flush @op's WRITEs, and free its words unless it hands them over. */
void yonder_lock_release(struct yonder_index_op *op);

/* Where locks are served: emit op->offload, which frees the words, behind @op's WRITEs. */
void yonder_lock_release_by_call(struct yonder_index_op *op);

/* Leave the queue, once the release is done, and grant whoever is next. */
void yonder_lock_dequeue(struct yonder_index_op *op);

/* Release and dequeue, if @op is queued at all. It takes @then even if the release fails. */
void yonder_unlock(struct yonder_index_op *op, yonder_step_fn then);

/* A node's queue as it was before a lock-free read of the node was emitted. */
struct yonder_lock_snapshot {
	struct yonder_lock_slot *slot;
	u32 seq;
};

struct yonder_lock_snapshot yonder_lock_snapshot(struct yonder_index_op *op,
						 const struct yonder_target *target);

/* Whether no operation of this host can have written the node since the snapshot. */
static inline bool yonder_lock_quiet(const struct yonder_lock_snapshot *before)
{
	lockdep_assert_held(&before->slot->lock);
	return before->slot->seq == before->seq && list_empty(&before->slot->queue);
}

#endif /* _YONDER_ENGINE_LOCK_H */
