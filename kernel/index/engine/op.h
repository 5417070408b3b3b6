/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The engine's insides.
 *
 * Each request of a batch is an operation: a state machine whose state is the step
 * that it takes next. A step never sleeps. It runs under rcu_read_lock(), inside
 * the object's gate, and ends in exactly one of these ways:
 *
 *  - it calls another step, or has the engine do so (yonder_op_next);
 *  - it has emitted verbs, and waits for them (yonder_await);
 *  - it waits for another operation to wake it (yonder_op_sleep);
 *  - it needs something that can be had only by sleeping, and parks, holding no
 *    lock and no memory, until the batch has left the gate (yonder_op_stall);
 *  - it ends the operation.
 *
 * An operation also does the chores that it comes across: splitting, merging, telling
 * a parent. Each of those leaves a valid tree, and may be dropped half way.
 */
#ifndef _YONDER_ENGINE_OP_H
#define _YONDER_ENGINE_OP_H

#include <linux/atomic.h>
#include <linux/err.h>
#include <linux/limits.h>
#include <linux/list.h>
#include <linux/spinlock.h>
#include <yonder/call.h>
#include <yonder/redo.h>

#include "format/node.h"
#include "index/cache/lease.h"
#include "index/offload/policy.h"
#include "index/tree/tree.h"

struct yonder_lock_slot;
struct yonder_scan;
struct yonder_index_op;

typedef void (*yonder_step_fn)(struct yonder_index_op *op);

/**
 * struct yonder_tree - an index on one host
 * @host: its cache and lock queues
 * @object: its memory
 * @alloc: its free space on this host
 * @id: the object's id
 * @owner: its name in the cache
 * @resets: one more than the connections that have ended under it
 * @recalls: how often a read or exclusive lease has been lowered
 * @root: never changes
 * @fmt: from its super block
 * @leases: what this host may do where
 * @leaf_records: how many records scans have lately found in a leaf
 * @offload_policy: whether to offload
 * @stamps: orders reads of inner nodes against the troubles that they may cure
 */
struct yonder_tree {
	struct yonder_host *host;
	struct yonder_object *object;
	struct yonder_alloc_cache *alloc;
	u64 id;
	u64 owner;
	u64 resets;
	u64 recalls;
	u64 root;
	struct yonder_format fmt;
	struct yonder_leases leases;
	u32 leaf_records;
	struct yonder_offload_policy offload_policy ____cacheline_aligned;
	atomic64_t stamps ____cacheline_aligned;
};

/* Where a node or a value is. Good until the operation parks. */
struct yonder_target {
	struct yonder_link *link;
	u64 addr;
	u32 rkey;
	u32 segment;
	u32 offset;
	u32 group;
};

/* A verb of an operation. The first one for a lane in a round lends it its chain. */
struct yonder_index_io {
	struct yonder_verb verb;
	struct yonder_index_op *op;
	u32 segment;
	struct yonder_verb *last;
	struct yonder_index_io *next_chain;
	struct yonder_chain chain;
};

/**
 * struct yonder_offload_req - an ask: one that may take the place of a READ, or one with a claim
 * @node: on the batch's offers, claims or declined, or on an errand
 * @io: what the operation waits for; unless there is a claim, also the READ
 * @link: where either goes
 * @lane: likewise; with a claim, it may be YONDER_ANY_LANE
 * @into: where an answer goes, if not to the start of the READ's buffer
 * @room: the size of @into
 * @expected: about how long the answer will be
 * @key: what follows the ask, until the end of the round or, with a claim, the answer
 * @aux: likewise
 * @wire: the ask
 * @lock: with YONDER_CALL_F_LOCK; a busy answer leaves its ticket here
 * @answer: once @io is done, if @sent
 * @sent: it went as an ask
 */
struct yonder_offload_req {
	struct list_head node;
	struct yonder_index_io *io;
	struct yonder_link *link;
	u32 lane;
	void *into;
	u32 room;
	u32 expected;
	struct yonder_key key;
	struct yonder_key aux;
	struct yonder_call_req wire;
	struct yonder_lock_req lock;
	struct yonder_answer answer;
	bool sent;
};

#define YONDER_ANY_LANE		U32_MAX

/* One call, and the offers in it. Its reply replaces its request. */
struct yonder_offload_msg {
	struct list_head reqs;
	struct yonder_link *link;
	u32 lane;
	u32 expected;
	bool filling;
	u8 *request;
	struct yonder_index_io io;
};

#define YONDER_OFFLOAD_MSGS_MAX	16

static inline u32 yonder_call_size(const struct yonder_format *fmt)
{
	return min_t(u32, 4 * fmt->node_size, YONDER_CALL_MAX);
}

/* Enough to rewrite a node and free a whole lock group. */
#define YONDER_OP_IOS		(5 + YONDER_LOCK_GROUP_WORDS)

/* An operation's small buffers in the arena. */
struct yonder_op_words {
	u64 found[YONDER_LOCK_GROUP_WORDS];
	struct yonder_redo redo;
	u64 zero;
	u64 flushed;
} __aligned(128);

enum yonder_image_state {
	YONDER_IMAGE_LIVE,
	YONDER_IMAGE_TORN,
	YONDER_IMAGE_FROZEN,
	YONDER_IMAGE_DEAD,
};

/**
 * struct yonder_walk - the way down to a node
 * @place: what the node must cover
 * @found: the step to take there
 * @ptr: the node in question; zero at @found if the tree has no such level
 * @parent: at @found only: the node that names it, or NULL if it has been read
 * @fences: at @found only: its fences, as far as is known
 * @slot: its entry in @parent
 * @goal: the level to stop at
 * @level: the level that it should have
 * @fresh: up to this level, nodes cached before @since are not believed
 * @tries: reads of it that were torn
 * @state: of the image in the operation's page
 * @flags: YONDER_WALK_* flags
 * @by_right: a sibling named it, which unlike a parent cannot be wrong
 * @parent_wrong: the parent's entries were wrong
 * @detouring: heading for the node left of @detour, at @detour_level
 * @shared_read: another operation read the image, and caches it
 * @exclusive: a leaf that only this host touches, so it needs no remote lock
 * @last_leaf: the leaf has no high fence
 * @detour_level: see @detouring
 * @since: a ticket
 * @suspect: a node that a sibling has named once, and that was dead
 * @epoch: the lease's, if the leaf may be cached; else zero
 * @lease: the one at @place, on the way to a leaf; else any that allows writing
 * @layout: the leaf's
 */
struct yonder_walk {
	struct yonder_place place;
	yonder_step_fn found;
	u64 ptr;
	const struct yonder_node *parent;
	struct yonder_fences fences;
	u16 slot;
	u8 goal;
	u8 level;
	u8 fresh;
	u8 tries;
	u8 state;
	u8 flags;
	bool by_right;
	bool parent_wrong;
	bool detouring;
	bool shared_read;
	bool exclusive;
	bool last_leaf;
	u8 detour_level;
	u64 since;
	u64 suspect;
	u64 epoch;
	const struct yonder_held_lease *lease;
	struct yonder_leaf_layout layout;
};

#define YONDER_WALK_WRITE	BIT(0)	/* under a lease that allows writing */
#define YONDER_WALK_NO_REPAIR	BIT(1)	/* and leave wrong entries as they are */

enum yonder_lock_use {
	YONDER_LOCK_BUCKET,	/* the holder may do the waiter's write */
	YONDER_LOCK_SPLIT,
	YONDER_LOCK_NODE,
};

/**
 * struct yonder_lock - an operation's claim on words of one lock group
 * @node: in @slot's queue, or on the turn of the holder that took it out
 * @slot: NULL unless queued
 * @since: when it first held a word
 * @refused: when it first found one taken
 * @then: the step to take with the words held and @buf read
 * @retry: the step to take after a pause for words that were taken
 * @ticket: from a server that serves its locks, or zero
 * @buf: see @then
 * @offset: of @buf, in the node
 * @len: of @buf
 * @use: an enum yonder_lock_use
 * @want: a bit for each word
 * @held: those that hold this connection's id
 * @asked: those being tried for
 * @tries: failed attempts, up to the first that is followed by a pause
 * @handovers: how often @held has been passed on without being freed
 * @remote: other hosts may contend too
 * @granted: nothing ahead in the queue overlaps @want
 * @handing_over: the next in the queue inherits @held
 */
struct yonder_lock {
	struct list_head node;
	struct yonder_lock_slot *slot;
	u64 since;
	u64 refused;
	yonder_step_fn then;
	yonder_step_fn retry;
	__le32 ticket;
	void *buf;
	u16 offset;
	u16 len;
	u8 use;
	u8 want;
	u8 held;
	u8 asked;
	u8 tries;
	u8 handovers;
	bool remote;
	bool granted;
	bool handing_over;
};

enum yonder_need_kind {
	YONDER_NEED_GATE,	/* only to leave it and come back */
	YONDER_NEED_LEASE,	/* at the walk's place */
	YONDER_NEED_SPACE,
	YONDER_NEED_SEGMENT,	/* one that this host has not heard of */
	YONDER_NEED_LINK,	/* to the server of a segment */
};

struct yonder_need {
	enum yonder_need_kind kind;
	enum yonder_space space;
	u32 what;		/* a segment's number, or a length */
};

#define YONDER_UPDATE_INSERT	BIT(0)	/* add entries that are missing */
#define YONDER_UPDATE_PURGE	BIT(1)	/* remove those between the fences */

/* What a parent should be told of a node. It goes to the one that covers @key. */
struct yonder_parent_update {
	u64 self;
	u64 right;
	const struct yonder_child *more;	/* further nodes, right of it */
	u32 nr_more;
	u8 level;
	u8 flags;
	bool before;
	struct yonder_keybuf key;
	struct yonder_keybuf low;
	struct yonder_keybuf high;
};

enum yonder_update_state {
	YONDER_UPDATE_NONE,
	YONDER_UPDATE_PENDING,
	YONDER_UPDATE_RUNNING,
};

/* What a write met in its bucket. */
enum yonder_put_outcome {
	YONDER_PUT_DECIDED,		/* and op->result is its status */
	YONDER_PUT_NO_ROOM,
	YONDER_PUT_COMPARE,		/* it must first read the value to compare with */
	YONDER_PUT_ABANDONED,	/* it was not tried, for its caller is dying */
};

struct yonder_index_op {
	struct yonder_req req;
	struct yonder_batch *batch;
	struct list_head node;		/* on one of the batch's lists */
	yonder_step_fn step;
	yonder_step_fn resume;		/* where to begin again after a stall */
	u64 hash;
	struct yonder_index_op *next_same;	/* the next request on this key */
	int error;			/* of the verbs or the need waited for */
	int result;
	u16 inflight;
	u8 blockers;			/* requests that must end first */
	u8 nr_ios;
	u8 outcome;
	u8 update_state;
	bool done;			/* req.status is final */
	bool combined;			/* the request before has done this one too */
	bool committing;		/* see yonder_op_commit() */
	bool handles_error;			/* the step handles @error itself */
	u64 merge_levels;			/* a bit for each level to try merging at */
	struct list_head waiters;		/* operations asleep until this one wakes them */
	struct yonder_walk walk;

	/* Far values. A pointer of zero is none. */
	struct yonder_far_value new_value;	/* ours, and not yet in any bucket */
	struct yonder_far_value read_value;	/* being read or compared */
	struct yonder_far_value old_value; /* no longer in any bucket */
	u64 bad_value;			/* one that failed its checksum once */
	u64 new_nodes[2];			/* nodes that nothing points to yet */

	struct yonder_node *page;	/* walks read into this */
	struct yonder_node *spare;
	struct yonder_node *image;	/* whichever is being written */
	struct yonder_far_value compare_value;	/* the next to compare */
	struct yonder_far_value matched_value; /* read whole, and equal to what a swap expects */
	struct yonder_op_words *words;
	void *work;			/* a scan's or load's state, or a value to compare */
	struct yonder_target target;
	struct yonder_lock lock;
	yonder_step_fn then;		/* of a helper that takes several steps */
	struct yonder_need need;
	u64 wake_at;
	u64 stamp;
	u64 merge_nodes[3];			/* a node to merge, between its siblings */
	u32 bucket;
	u32 seq;			/* of the lock queue, before a lock-free read */
	u8 edits;			/* in its offer: its own, and its followers' */
	u8 merge_level;
	bool hidden;			/* its bucket, in the cache */
	bool admitted;			/* its bucket, to the cache */
	struct yonder_offload_req offload;
	struct yonder_index_io ios[YONDER_OP_IOS];

	struct yonder_keybuf low;	/* the low fence that walk.ptr should have */
	struct yonder_keybuf detour;
	struct yonder_parent_update update;
};

struct yonder_batch {
	struct yonder_tree *tree;
	struct yonder_index_op *ops;
	u32 nr;
	u32 slots;
	u32 unfinished;
	u32 asleep;
	u32 chains;			/* in flight */
	u32 nr_freed;
	bool started;
	bool writes;
	bool inside;			/* the gate */
	bool valid;			/* the leases, in this round */
	bool abandoned;			/* set by any thread */
	u64 now;
	u64 stamp;			/* this round's, or zero */
	u64 deadline;
	u64 resets;			/* if set, fail once the tree's differ */
	u64 last_repaired;
	struct yonder_link *home;

	struct list_head ready;
	struct list_head fetching;	/* inner nodes, in this round */
	struct list_head delayed;
	struct list_head parked;
	struct list_head merge_queue;	/* merges go one at a time */
	struct yonder_index_op *merger;
	struct yonder_index_io *open;		/* this round's chains */

	struct list_head offloads;	/* of this round */
	struct list_head lock_reqs;	/* offers that have one, and no errand yet */
	struct list_head declined;
	u32 nr_offloads;
	u32 nr_declined;
	u32 nr_msgs;
	struct yonder_offload_choice choice;
	struct yonder_offload_msg msgs[YONDER_OFFLOAD_MSGS_MAX];

	struct yonder_arena *arena;
	u8 *heap;
	size_t heap_used;
	size_t heap_size;
	u64 counters[YONDER_STAT_NR];
	struct yonder_extent freed[8];	/* by the current step */

	spinlock_t wake_lock;		/* guards @woken */
	struct list_head woken;		/* by operations of other batches */
	struct yonder_waiter waiter;

	/* For use within one step. */
	u8 scratch[YONDER_NODE_MAX] __aligned(8);
	union {
		struct yonder_items items;
		struct yonder_child children[YONDER_CHILDREN_MAX];
		u16 by_key[2 * YONDER_BATCH_SLOTS_MAX];
	};
};

static inline struct yonder_tree *yonder_tree_of(const struct yonder_index_op *op)
{
	return op->batch->tree;
}

static inline const struct yonder_format *yonder_fmt(const struct yonder_index_op *op)
{
	return &op->batch->tree->fmt;
}

static inline struct yonder_cache *yonder_cache_of(const struct yonder_index_op *op)
{
	return op->batch->tree->host->cache;
}

static inline bool yonder_uses(const struct yonder_index_op *op, enum yonder_feature feature)
{
	return READ_ONCE(op->batch->tree->host->features) & feature;
}

static inline void yonder_count(struct yonder_index_op *op, enum yonder_counter counter)
{
	op->batch->counters[counter]++;
}

static inline struct yonder_key yonder_req_key(const struct yonder_req *req)
{
	return (struct yonder_key){ req->key, req->key_len };
}

static inline bool yonder_req_scans(const struct yonder_req *req)
{
	return req->opcode == YONDER_OP_SCAN || req->opcode == YONDER_OP_COUNT;
}

static inline bool yonder_req_writes(const struct yonder_req *req)
{
	return req->opcode != YONDER_OP_GET && !yonder_req_scans(req);
}

/* operation.c: the life of an operation */

static inline void yonder_op_next(struct yonder_index_op *op, yonder_step_fn step)
{
	op->step = step;
	list_add_tail(&op->node, &op->batch->ready);
}

static inline void yonder_op_sleep(struct yonder_index_op *op, yonder_step_fn step)
{
	op->step = step;
	op->batch->asleep++;
}

void yonder_op_wake(struct yonder_index_op *waker, struct yonder_index_op *op);
void yonder_op_delay(struct yonder_index_op *op, u64 ns, yonder_step_fn step);

/* Park, and go on at @step with op->error set. */
void yonder_op_park(struct yonder_index_op *op, struct yonder_need need, yonder_step_fn step);

/* Park, and go on at op->resume unless the need cannot be met. */
void yonder_op_stall(struct yonder_index_op *op, struct yonder_need need);

void yonder_op_start(struct yonder_index_op *op);

/* Try the request from its beginning. */
void yonder_op_begin(struct yonder_index_op *op);

/* After a chore: the next one, the request, or the end. */
void yonder_op_continue(struct yonder_index_op *op);
void yonder_op_finish(struct yonder_index_op *op, int status);

/* Give up a chore that the request can do without, or else the request. */
void yonder_op_fail(struct yonder_index_op *op, int err);

/* The same, for remote bytes that cannot be right. It frees the operation's lock. */
void yonder_op_corrupt(struct yonder_index_op *op, u64 ptr, const char *what);

/* A connection failed under the operation's verbs, none of which was a commit. */
void yonder_op_lost(struct yonder_index_op *op);

/* Count a retry. If time is up, fail the operation and return false. */
bool yonder_op_retry(struct yonder_index_op *op);

/* Wake all on the operation's turn, to take @step. */
void yonder_op_wake_waiters(struct yonder_index_op *op, yonder_step_fn step);

u64 yonder_op_stamp(struct yonder_index_op *op);

/*
 * Whether the operation's write may be sent, in this step. If so, the operation is committing
 * until it knows what came of that. Any operation's step may ask: as steps run under
 * rcu_read_lock(), yonder_batch_abandon() either is seen here or sees the mark.
 */
static inline bool yonder_op_commit(struct yonder_index_op *op)
{
	if (unlikely(READ_ONCE(op->batch->abandoned)))
		return false;
	WRITE_ONCE(op->committing, true);
	return true;
}

static inline void yonder_op_commit_end(struct yonder_index_op *op)
{
	WRITE_ONCE(op->committing, false);
}

/* Whether it is linked to a request that has failed. */
static inline bool yonder_op_cancelled(const struct yonder_index_op *op)
{
	return unlikely(op->req.flags & YONDER_OP_LINKED) && op[-1].req.status;
}

/* The next request on the key, if this operation may do it too. */
static inline struct yonder_index_op *yonder_op_follower(const struct yonder_index_op *op)
{
	struct yonder_index_op *next = op->next_same;

	return next && !(next->req.flags & YONDER_OP_LINKED) ? next : NULL;
}

/* io.c: verbs */

/* -ENOENT: unknown here. -ENOTCONN: out of reach. -EUCLEAN: nothing can be there. */
int yonder_locate(struct yonder_tree *tree, const struct yonder_extent *extent,
		  struct yonder_target *target);
int yonder_locate_node(struct yonder_tree *tree, u64 ptr, struct yonder_target *target);

/* What to wait for after -ENOENT or -ENOTCONN. */
static inline struct yonder_need yonder_need_for(int err, u64 ptr)
{
	return (struct yonder_need){
		.kind = err == -ENOENT ? YONDER_NEED_SEGMENT : YONDER_NEED_LINK,
		.what = yonder_ptr_segment(ptr),
	};
}

static inline struct yonder_index_io *yonder_io_take(struct yonder_index_op *op)
{
	return &op->ios[op->nr_ios++];
}

/* All writes to a node go on one lane, and so do reads that may depend on them. */
static inline u32 yonder_write_lane(const struct yonder_target *target)
{
	return target->group % target->link->nr_lanes;
}

u32 yonder_read_lane(const struct yonder_target *target);

/* Describe a READ in @io, without emitting it. */
void yonder_prepare_read(struct yonder_index_io *io, const struct yonder_target *target, u32 offset,
			 void *buf, u32 len);
void yonder_emit_read(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_target *target, u32 lane, u32 offset, void *buf, u32 len);
void yonder_emit_cas(struct yonder_index_op *op, u32 word, u64 compare, u64 swap);
void yonder_emit_flush(struct yonder_index_op *op, const struct yonder_target *target, u32 lane);

/* Write memory that nothing points to yet. A birth flushes it too. */
void yonder_emit_unlinked(struct yonder_index_op *op, struct yonder_index_io *io,
			  const struct yonder_target *target, u32 lane, void *buf, u32 len);
void yonder_emit_flushed(struct yonder_index_op *op, const struct yonder_target *target, void *buf,
			 u32 len);

/* Write into the operation's target, all or nothing. */
void yonder_emit_write(struct yonder_index_op *op, u32 offset, void *buf, u32 len);

/* Go on at @step once the verbs are done, or at yonder_op_lost() if they fail. */
void yonder_await(struct yonder_index_op *op, yonder_step_fn step);

/* Go on at @step either way. */
void yonder_await_or_error(struct yonder_index_op *op, yonder_step_fn step);

void yonder_io_queue(struct yonder_batch *batch, struct yonder_index_io *io,
		     struct yonder_link *link, u32 lane);
void yonder_io_done(struct yonder_index_io *io, int status);
void yonder_io_post(struct yonder_batch *batch);
void yonder_io_collect(struct yonder_batch *batch, struct list_head *chains);

/* offload.c */

bool yonder_may_offload(const struct yonder_index_op *op, const struct yonder_target *target);
void yonder_offload_init(struct yonder_offload_req *offload, enum yonder_call_kind kind,
			 const struct yonder_leaf_layout *layout, u32 bucket, u32 expected);

/* Emit the READ prepared in @io, or @offload in its place. */
void yonder_emit_offload(struct yonder_index_op *op, struct yonder_index_io *io,
			 struct yonder_offload_req *offload, const struct yonder_target *target,
			 u32 lane);

/* Emit the operation's offer, for @words of its target's lock group. It goes only as an ask. */
void yonder_emit_lock_req(struct yonder_index_op *op, u8 words, u32 lane);

/* Whether the bucket at the end of an answer, after @skip bytes, can be used. */
static inline bool yonder_answer_valid(const struct yonder_format *fmt,
				       const struct yonder_offload_req *offload, u32 skip,
				       const struct yonder_leaf_layout *layout,
				       const struct yonder_bucket *bucket)
{
	return le16_to_cpu(offload->answer.len) == skip + yonder_bucket_len(bucket) &&
	       yonder_bucket_well_formed(fmt, layout, bucket);
}

void yonder_offload_post(struct yonder_batch *batch);
void yonder_offload_collect(struct yonder_batch *batch, struct yonder_index_io *io, int status);
void yonder_offload_account(struct yonder_batch *batch);

/* space.c: nodes and far values, from birth to being freed */

bool yonder_node_alloc(struct yonder_index_op *op, u32 nr);
void yonder_node_free(struct yonder_index_op *op, u64 ptr);
void yonder_stall_for_nodes(struct yonder_index_op *op);

static inline bool yonder_op_holds_space(const struct yonder_index_op *op)
{
	return op->new_value.ptr || op->new_nodes[0] || op->new_nodes[1];
}

/* Give back whatever the operation took and has not linked into the tree. */
void yonder_space_release(struct yonder_index_op *op);

/* Take space for a value from the stash, if it has any, and describe that in @far. */
bool yonder_value_alloc(struct yonder_index_op *op, struct yonder_far_value *far, const void *value,
			u32 len);
int yonder_value_locate(struct yonder_index_op *op, const struct yonder_far_value *far,
			struct yonder_target *target);

/* Write the request's value, as op->new_value. */
void yonder_value_store(struct yonder_index_op *op, yonder_step_fn then);
void yonder_value_free(struct yonder_index_op *op, struct yonder_far_value *far);
int yonder_value_read(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_far_value *far, void *buf);
bool yonder_value_intact(struct yonder_index_op *op, const struct yonder_far_value *far,
			 const void *buf);

/* op->read_value could not be read, for @err or its checksum. Begins the request again. */
void yonder_value_missed(struct yonder_index_op *op, int err);

/* lock.c */

#define YONDER_LOCK_ALL		((u8)(BIT(YONDER_LOCK_GROUP_WORDS) - 1))

/* Rewriting a leaf takes its whole group. An inner node has no buckets. */
static inline u8 yonder_lock_words(u32 level)
{
	return level ? 1 : YONDER_LOCK_ALL;
}

/* Queue among this host's operations for words of the target's group. */
void yonder_lock_queue(struct yonder_index_op *op, enum yonder_lock_use use, u8 want, bool remote,
		       yonder_step_fn granted);

/* Once granted: take the remote words, and read @len bytes at @offset into @buf. */
void yonder_lock_fetch(struct yonder_index_op *op, void *buf, u32 offset, u32 len,
		       yonder_step_fn then);

/* Both, for the whole node into the operation's page. */
void yonder_lock_node(struct yonder_index_op *op, u8 want, yonder_step_fn then);

/* Whether writes to the target go to its server, which takes the word and frees it itself. */
static inline bool yonder_lock_serves_writes(const struct yonder_index_op *op)
{
	return op->target.link->served_locks && !op->walk.exclusive;
}

/* Emit the operation's offer with a claim on the words that it queued for. */
void yonder_lock_request(struct yonder_index_op *op);

/* That claim was answered "busy", or declined. Take @retry when it is time to ask again. */
void yonder_lock_refused(struct yonder_index_op *op, yonder_step_fn retry);

/* Whether any operation of this host may be waiting behind this one. */
bool yonder_lock_contended(struct yonder_index_op *op);

/* Move waiters to the holder's turn: those for its bucket, or for any of its leaf. */
void yonder_lock_take_waiters(struct yonder_index_op *op);

/* Emit what frees the remote words, and flushes. When it is done, leave the queue. */
void yonder_lock_release(struct yonder_index_op *op);
void yonder_lock_dequeue(struct yonder_index_op *op);

/* Both, whatever becomes of the verbs. */
void yonder_unlock(struct yonder_index_op *op, yonder_step_fn then);

/*
 * A lock-free read may be cached only if no operation of this host has had the
 * node's locks since before it was posted, when yonder_lock_seq() gave @seq.
 * Then this calls @fn, and keeps them off meanwhile.
 */
u32 yonder_lock_seq(struct yonder_index_op *op, const struct yonder_target *target);
void yonder_lock_if_quiet(struct yonder_index_op *op, const struct yonder_target *target, u32 seq,
			  void (*fn)(void *arg), void *arg);

/* walk.c */

void yonder_walk(struct yonder_index_op *op, struct yonder_place place, u32 level, u32 flags,
		 yonder_step_fn found);

/* The lease's epoch, if the leaf may be cached under it; else zero. */
u64 yonder_walk_epoch(const struct yonder_walk *walk, u64 ptr, const struct yonder_fences *fences);

/* At @found, before any verb: set op->target. If false, the walk has gone on. */
bool yonder_walk_target(struct yonder_index_op *op);

/* Read the whole node, and come to @found again from there. */
void yonder_walk_read(struct yonder_index_op *op);

/* Come to @found again through a parent read afresh, unless that is how it came. */
bool yonder_walk_refresh(struct yonder_index_op *op);

/* The leaf did not verify: the one, and else the other. */
void yonder_walk_stale(struct yonder_index_op *op);

/* Whether the node read under lock is the one. If not, unlocks and walks on. */
bool yonder_walk_confirm(struct yonder_index_op *op);

/* keep.c: what the tree keeps in the cache */

const struct yonder_node *yonder_inner_cache_lookup(struct yonder_index_op *op, u64 ptr,
						    u64 *stamp);
void yonder_inner_cache_store(struct yonder_index_op *op, const struct yonder_node *node,
			      u64 stamp);
void yonder_inner_cache_drop(struct yonder_index_op *op, u64 ptr);

/* These are about bucket op->bucket of the walk's leaf. */
bool yonder_bucket_cache_read(struct yonder_index_op *op, struct yonder_bucket *bucket);
bool yonder_bucket_cache_admit(struct yonder_index_op *op, u32 len);
void yonder_bucket_cache_store(struct yonder_index_op *op, const struct yonder_bucket *bucket);
void yonder_bucket_cache_hide(struct yonder_index_op *op);
void yonder_bucket_cache_update(struct yonder_index_op *op, const struct yonder_bucket *bucket);
void yonder_leaf_cache_drop(struct yonder_index_op *op);

/* A leaf that a scan reads. */
struct yonder_leaf_read {
	struct yonder_leaf_layout layout;
	struct yonder_target target;
	u64 epoch;
	u32 seq;
	bool cached;
	bool admitted;			/* by the cache */
	struct yonder_offload_req offload;
};

bool yonder_leaf_cache_read(struct yonder_index_op *op, const struct yonder_leaf_read *read,
			    void *leaf);
bool yonder_leaf_cache_admit(struct yonder_index_op *op, const struct yonder_leaf_read *read);
void yonder_leaf_cache_store(struct yonder_index_op *op, const struct yonder_leaf_read *read,
			     const void *leaf);

/* get.c, put.c, scan.c, load.c */

void yonder_get_begin(struct yonder_index_op *op);
void yonder_put_begin(struct yonder_index_op *op);
void yonder_scan_begin(struct yonder_index_op *op);
size_t yonder_scan_room(const struct yonder_format *fmt, const struct yonder_req *req);
void yonder_scan_init(struct yonder_index_op *op);
void yonder_load_begin(struct yonder_index_op *op);
size_t yonder_load_room(const struct yonder_format *fmt, const struct yonder_req *req);
int yonder_load_check(const struct yonder_index_op *op);

/* Set op->result, and the value, of a get that found @rec: inline, or NULL. */
void yonder_get_answer(struct yonder_index_op *op, const struct yonder_rec *rec);

/* The record that a write would store in the walk's leaf. */
struct yonder_rec yonder_put_rec(const struct yonder_index_op *op, u32 prefix_len);

/* split.c, parent.c, merge.c: changing the structure */

/* Replace the locked target with @image, and unlock it. */
void yonder_rewrite(struct yonder_index_op *op, struct yonder_node *image, yonder_step_fn then);

/* Emit the birth of a node. False if its address is no good. */
bool yonder_node_publish(struct yonder_index_op *op, struct yonder_node *image);

/* Make room for the request's record in the walk's leaf. */
void yonder_split_leaf(struct yonder_index_op *op);

/* Build in op->page and op->spare the halves of a leaf, from sorted item @at and @key on. */
bool yonder_split_at(struct yonder_index_op *op, struct yonder_items *items, u32 at,
		     struct yonder_key key);
bool yonder_split_plan_left(struct yonder_index_op *op, struct yonder_header *left,
			    struct yonder_item_range range);

/* Publish op->spare, then rewrite the target from op->page, and tell the parent. */
void yonder_split_commit(struct yonder_index_op *op);

void yonder_parent_prepare(struct yonder_index_op *op, const struct yonder_node *node,
			   struct yonder_place place, u32 flags);
void yonder_parent_update(struct yonder_index_op *op);

bool yonder_leaf_thin(const struct yonder_format *fmt, u32 used);
void yonder_merge_consider(struct yonder_index_op *op, const struct yonder_node *node);

/* Merge the nodes over the request's key, at the levels in op->merge_levels. */
void yonder_merge_begin(struct yonder_index_op *op);
void yonder_merge_yield(struct yonder_index_op *op);

/* Finish the merge of frozen node @ptr, whoever began it. */
void yonder_merge_help(struct yonder_index_op *op, u64 ptr);

#endif /* _YONDER_ENGINE_OP_H */
