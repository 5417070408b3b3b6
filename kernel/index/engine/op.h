/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Each request of a batch is an operation: a state machine whose state is the step that it takes
 * next. A step never sleeps. It runs under rcu_read_lock(), inside the object's gate, and ends in
 * exactly one of these ways:
 *
 *  - it calls another step, or has the engine do so (yonder_op_next);
 *  - it has emitted verbs, and waits for them (yonder_await);
 *  - it waits for another operation to wake it (yonder_op_sleep), or on the delayed list;
 *  - it needs something that can be had only by sleeping, and parks, holding no lock and no
 *    space, until the batch has left the gate (yonder_op_stall);
 *  - it ends the operation (yonder_op_finish).
 */
#ifndef _YONDER_ENGINE_OP_H
#define _YONDER_ENGINE_OP_H

#include <linux/err.h>
#include <linux/lockdep.h>
#include <linux/rcupdate.h>

#include "index/engine/batch.h"
#include "index/engine/lock.h"
#include "index/tree/change.h"
#include "index/tree/walk.h"

/* What a parked operation waits for. The engine sees to the kinds in this order. */
enum yonder_need_kind {
	YONDER_NEED_GATE,	/* only to leave the gate and come back */
	YONDER_NEED_LOG,	/* room in the write log, or its replay */
	YONDER_NEED_NO_LOG,	/* the write log to be closed */
	YONDER_NEED_LEASE,	/* a lease at the walk's place */
	YONDER_NEED_SPACE,	/* a refill of the allocation cache */
	YONDER_NEED_SEGMENT,	/* a segment that this host has not heard of */
	YONDER_NEED_LINK,	/* a connection to the server of a segment */
};

struct yonder_need {
	enum yonder_need_kind kind;
	enum yonder_space space;
	u32 what;		/* a segment's number, or a length to allocate */
};

/* Verbs of one step: enough to write a sibling, rewrite a node and free a whole lock group. */
#define YONDER_OP_IOS		(6 + YONDER_LOCK_GROUP_WORDS)

struct yonder_index_op {
	struct yonder_req req;
	struct yonder_batch *batch;
	struct list_head node;		/* on one of the batch's lists */
	yonder_step_fn step;
	yonder_step_fn resume;		/* where to begin again after a stall */
	u64 hash;			/* of the key */
	struct yonder_index_op *next_same;	/* the batch's next operation on this key */
	int error;			/* of the verbs, or the need, that it waited for */
	int result;			/* the status that the request is going to have */
	u16 inflight;			/* verbs that have not ended */
	u8 blockers;			/* operations that must finish before it starts */
	u8 nr_ios;			/* of @ios, taken by this step */
	u8 outcome;			/* of a write: an enum yonder_put_outcome */
	u8 update_state;		/* of @update: an enum yonder_update_state */
	bool done;			/* req.status is final; structure changes may go on */
	bool combined;			/* the operation before it on its key has done it too */
	bool carried;			/* another operation's rewrite does its write or update */
	bool committing;		/* see yonder_op_commit() */
	bool handles_error;		/* @step is taken even if @error is set */
	u64 merge_levels;		/* a bit for each level to try merging at */
	struct list_head waiters;	/* operations that sleep until this one wakes them */
	struct yonder_walk walk;

	/* Far values and nodes. A pointer of zero is none. */
	struct yonder_far_value new_value;	/* written, and in no bucket yet */
	struct yonder_far_value read_value;	/* being read */
	struct yonder_far_value old_value;	/* no longer in its bucket, and to be freed */
	struct yonder_far_value matched_value;	/* read, and equal to what a swap expects */
	struct yonder_index_op *last_put;	/* whose value @new_value is */
	u64 bad_value;			/* has failed its checksum once */
	u64 new_nodes[2];		/* allocated, and nothing points to them yet */

	struct yonder_node *page;	/* a node's worth of the arena, which reads go to */
	struct yonder_node *spare;	/* a second node's worth of the arena */
	struct yonder_node *image;	/* @page or @spare, while a rewrite sends it */
	struct yonder_op_words *words;
	void *work;			/* a scan's or load's state, or a value to compare */
	struct yonder_target target;	/* the node that it reads, locks or writes */
	struct yonder_lock lock;
	yonder_step_fn then;		/* the step after yonder_walk_lock() or a rewrite */
	struct yonder_need need;
	yonder_step_fn if_met;		/* the step to take once @need is met */
	yonder_step_fn if_gone;		/* NULL, or the step to take if its segment has gone */
	u64 wake_at;			/* the end of a delay */
	u64 stamp;			/* to cache the inner node in flight with */
	u64 merge_nodes[3];		/* a node to merge, between its two siblings */
	struct yonder_lock_snapshot snapshot;	/* from before a lock-free read of @bucket */
	u32 bucket;			/* the number of the key's bucket in the walk's leaf */
	u32 logged;			/* the last write in the log's record that it awaits */
	u64 cached;			/* a bit for each bucket that a call has copied to @page */
	u8 edits;			/* writes in a call: its own, and its followers' */
	u8 merge_level;			/* the level that it is merging at */
	bool hidden;			/* it has hidden @bucket in the cache */
	bool admitted;			/* the cache wants @bucket */
	bool untried;			/* it joins a split, and may need no room itself */
	bool probing;			/* @spare gets its leaf, which may be thin */
	struct yonder_offload_req offload;
	struct yonder_index_io ios[YONDER_OP_IOS];

	struct yonder_keybuf low;	/* the low fence that walk.ptr should have */
	struct yonder_keybuf detour;	/* the low fence of a dead node that the walk goes round */
	struct yonder_parent_update update;
	struct yonder_rebuild rebuild;
};

static inline struct yonder_tree *yonder_tree_of(const struct yonder_index_op *op)
{
	return op->batch->tree;
}

static inline const struct yonder_format *yonder_fmt(const struct yonder_index_op *op)
{
	return &op->batch->tree->fmt;
}

static inline bool yonder_uses(const struct yonder_index_op *op, enum yonder_feature feature)
{
	return READ_ONCE(op->batch->tree->host->features) & feature;
}

static inline bool yonder_may_offload(const struct yonder_index_op *op,
				      const struct yonder_target *target)
{
	return target->link->can_call &&
	       READ_ONCE(op->batch->tree->host->offload) != YONDER_OFFLOAD_NEVER;
}

static inline void yonder_count(struct yonder_index_op *op, enum yonder_counter counter)
{
	op->batch->counters[counter]++;
}

static inline struct yonder_key yonder_req_key(const struct yonder_req *req)
{
	return (struct yonder_key){ req->key, req->key_len };
}

static inline bool yonder_req_writes(const struct yonder_req *req)
{
	return req->opcode != YONDER_OP_GET && !yonder_req_scans(req);
}

/* Whether @op may write keys that its request does not name. */
static inline bool yonder_op_loads(const struct yonder_index_op *op)
{
	return unlikely(op->req.opcode == YONDER_OP_LOAD || op->batch->loader);
}

/* Whether a write must not free the far value @old that it has replaced. */
static inline bool yonder_req_spares(const struct yonder_req *req,
				     const struct yonder_far_value *old)
{
	return req->keeps_old || (req->stored && !memcmp(req->value, old, sizeof(*old)));
}

/* Whether @req is a put whose value lies in its bucket, and that has not failed. */
static inline bool yonder_req_is_small_put(const struct yonder_format *fmt,
					   const struct yonder_req *req)
{
	return req->opcode == YONDER_OP_PUT && !req->status &&
	       !yonder_value_is_far(fmt, req->key_len, req->value_len);
}

/* Give a get the @len bytes of its @value, if they fit. Returns its status. */
static inline int yonder_req_answer(struct yonder_req *req, const void *value, u32 len)
{
	req->result_len = len;
	if (len > req->value_len)
		return -ERANGE;
	if (len <= YONDER_VALUE_SHORT)
		yonder_copy_short(req->value, value, len);
	else if (value != req->value)
		memcpy(req->value, value, len);
	return 0;
}

static inline struct yonder_index_io *yonder_io_take(struct yonder_index_op *op)
{
	return &op->ios[op->nr_ios++];
}

static inline bool yonder_op_holds_space(const struct yonder_index_op *op)
{
	return op->new_value.ptr || op->new_nodes[0] || op->new_nodes[1];
}

/* Take @found at the node of @level that covers @place. As a rule, that node has not been read. */
static inline void yonder_walk(struct yonder_index_op *op, struct yonder_place place, u32 level,
			       u32 flags, yonder_step_fn found)
{
	op->walk.place = place;
	yonder_walk_to_place(op, level, flags, found);
}

/* Take @step later in this round. */
static inline void yonder_op_next(struct yonder_index_op *op, yonder_step_fn step)
{
	op->step = step;
	list_add_tail(&op->node, &op->batch->ready);
}

/* Take @step once the emitted verbs are done, or yonder_op_lost() if they fail. */
static inline void yonder_await(struct yonder_index_op *op, yonder_step_fn step)
{
	op->nr_ios = 0;
	op->error = 0;
	op->handles_error = false;
	if (likely(op->inflight))
		op->step = step;
	else
		yonder_op_next(op, step);
}

/* Take @step once the emitted verbs have ended, with their status in op->error. */
static inline void yonder_await_or_error(struct yonder_index_op *op, yonder_step_fn step)
{
	yonder_await(op, step);
	op->handles_error = true;
}

/* Take @step once another operation, of any batch, has called yonder_op_wake(). */
static inline void yonder_op_sleep(struct yonder_index_op *op, yonder_step_fn step)
{
	op->step = step;
	op->batch->asleep++;
}

void yonder_op_wake(struct yonder_index_op *waker, struct yonder_index_op *op);

/* Wake all of op->waiters, to take @step. */
void yonder_op_wake_waiters(struct yonder_index_op *op, yonder_step_fn step);

/* Park until @need is met, and take op->resume. If it cannot be met, @op fails. */
void yonder_op_stall(struct yonder_index_op *op, struct yonder_need need);

/*
 * yonder_locate() has failed for @ptr with @err. Park until its segment is within reach, and
 * take @reached; or take @gone if it turns out that nothing can be at @ptr.
 */
void yonder_op_reach(struct yonder_index_op *op, u64 ptr, int err, yonder_step_fn reached,
		     yonder_step_fn gone);

/* The first step of every operation, once nothing blocks it. */
void yonder_op_start(struct yonder_index_op *op);

/* Try the request from its beginning. */
void yonder_op_begin(struct yonder_index_op *op);

/* Go on to whichever is left first: a parent update, the request, merges, or the end. */
void yonder_op_continue(struct yonder_index_op *op);

/* Give the request its final @status, and start the operations that waited for that. */
void yonder_op_finish(struct yonder_index_op *op, int status);

/* Drop a structure change that the request can do without; or else finish it with @err. */
void yonder_op_fail(struct yonder_index_op *op, int err);

/* Free @op's lock, if it has one, and then yonder_op_fail(). */
void yonder_op_unlock_fail(struct yonder_index_op *op, int err);

/* Log that the remote bytes at @ptr cannot be right, unlock, and fail with -EUCLEAN. */
void yonder_op_corrupt(struct yonder_index_op *op, u64 ptr, const char *what);

/* A connection failed under verbs that committed nothing: unlock, wait for it, and begin again. */
void yonder_op_lost(struct yonder_index_op *op);

/* Count a retry. If the batch's time is up, fail @op and return false. */
bool yonder_op_retry(struct yonder_index_op *op);

/*
 * A number that grows from round to round, over all batches of the tree. A cached node with a
 * stamp at least this high was read or written after the caller's step.
 */
u64 yonder_op_stamp(struct yonder_index_op *op);

/*
 * Whether @op's write may be sent, in this step. If so, it is committing until it knows what
 * came of that. Any operation's step may ask: as steps run under rcu_read_lock(),
 * yonder_batch_abandon() either is seen here or sees the mark.
 */
static inline bool yonder_op_commit(struct yonder_index_op *op)
{
	lockdep_assert(rcu_read_lock_held());
	if (unlikely(READ_ONCE(op->batch->abandoned)))
		return false;
	WRITE_ONCE(op->committing, true);
	return true;
}

static inline void yonder_op_commit_end(struct yonder_index_op *op)
{
	WRITE_ONCE(op->committing, false);
}

/* Whether @op is linked to a request that has failed. */
static inline bool yonder_op_cancelled(const struct yonder_index_op *op)
{
	return unlikely(op->req.flags & YONDER_OP_LINKED) && op[-1].req.status;
}

/* The next operation on the key, if @op may do that one too. */
static inline struct yonder_index_op *yonder_op_follower(const struct yonder_index_op *op)
{
	struct yonder_index_op *next = op->next_same;

	return next && !(next->req.flags & YONDER_OP_LINKED) ? next : NULL;
}

#endif /* _YONDER_ENGINE_OP_H */
