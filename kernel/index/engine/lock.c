// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitops.h>
#include <linux/hash.h>
#include <linux/ktime.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "base/trace.h"
#include "index/engine/op.h"

#define SLOT_BITS	10

/* After this many, other hosts get their chance. */
#define HANDOVERS_MAX	4

/*
 * A pause is a small share of the wait so far. If it doubled with each try, the
 * hosts that had lost a few times would sleep while the rest kept a hot word.
 */
#define EAGER_TRIES	1
#define BACKOFF_SHARE	16
#define BACKOFF_MIN	(8 * NSEC_PER_USEC)
#define BACKOFF_MAX	(8 * NSEC_PER_MSEC)

/*
 * Words that a server keeps for the next waiter lie idle until it comes back, and hold up all
 * the others. So it pauses less, and makes way for a gate that shuts only after this long.
 */
#define NEXT_SHARE	1024
#define NEXT_STAY	(YONDER_TICKET_MS * NSEC_PER_MSEC)

/* Longer than it takes to wait out a dead host with some words held. */
#define OVERDUE		(8 * NSEC_PER_SEC)

struct yonder_locks {
	struct yonder_lock_slot slots[1 << SLOT_BITS];
};

struct yonder_locks *yonder_locks_create(void)
{
	struct yonder_locks *locks = kvzalloc(sizeof(*locks), GFP_KERNEL);

	for (u32 i = 0; locks && i < ARRAY_SIZE(locks->slots); i++) {
		spin_lock_init(&locks->slots[i].lock);
		INIT_LIST_HEAD(&locks->slots[i].queue);
	}
	return locks;
}

void yonder_locks_destroy(struct yonder_locks *locks)
{
	kvfree(locks);
}

void yonder_locks_watch(struct yonder_locks *locks)
{
	u64 now = ktime_get_boottime_ns();
	struct yonder_index_op *op;

	for (u32 i = 0; i < ARRAY_SIZE(locks->slots); i++) {
		struct yonder_lock_slot *slot = &locks->slots[i];

		if (list_empty(&slot->queue))
			continue;
		spin_lock(&slot->lock);
		list_for_each_entry(op, &slot->queue, lock.node) {
			u64 since = READ_ONCE(op->lock.since);

			if (since && since + OVERDUE < now)
				yonder_link_fail(op->target.link, "a lock was held for too long");
		}
		spin_unlock(&slot->lock);
	}
}

static struct yonder_lock_slot *lock_slot(struct yonder_index_op *op,
					  const struct yonder_target *target)
{
	struct yonder_locks *locks = yonder_tree_of(op)->host->locks;

	return &locks->slots[hash_64(target->link->id ^ (u64)target->group << 32, SLOT_BITS)];
}

static bool same_group(const struct yonder_index_op *a, const struct yonder_index_op *b)
{
	return a->target.link == b->target.link && a->target.group == b->target.group;
}

static bool lock_blocked(struct yonder_index_op *op)
{
	struct yonder_index_op *other;

	lockdep_assert_held(&op->lock.slot->lock);
	list_for_each_entry_reverse(other, &op->lock.slot->queue, lock.node)
		if (same_group(op, other) && other->lock.want & op->lock.want)
			return true;
	return false;
}

static __always_inline void lock_init(struct yonder_lock *lock, u8 want)
{
	lock->since = 0;
	lock->ticket = 0;
	lock->held = 0;
	lock->tries = 0;
	lock->handovers = 0;
	lock->handing_over = false;
	lock->want = want;
}

bool yonder_lock_pass(struct yonder_index_op *op, u8 want)
{
	struct yonder_lock_slot *slot = lock_slot(op, &op->target);
	bool empty;

	lock_init(&op->lock, want);
	spin_lock(&slot->lock);
	empty = list_empty(&slot->queue);
	spin_unlock(&slot->lock);
	return empty;
}

void yonder_lock_queue(struct yonder_index_op *op, enum yonder_lock_use use, u8 want, bool remote,
		       yonder_step_fn granted)
{
	struct yonder_lock_slot *slot = lock_slot(op, &op->target);
	struct yonder_lock *lock = &op->lock;
	bool blocked;

	lock_init(lock, want);
	lock->slot = slot;
	lock->use = use;
	lock->remote = remote;
	op->error = 0;

	spin_lock(&slot->lock);
	blocked = lock_blocked(op);
	lock->granted = !blocked;
	list_add_tail(&lock->node, &slot->queue);
	if (blocked) {
		trace_yonder_lock_wait(op->target.link->id, op->target.group, want, 0);
		yonder_op_sleep(op, granted);
	}
	spin_unlock(&slot->lock);

	if (blocked)
		yonder_count(op, YONDER_STAT_LOCK_WAITS);
	else
		granted(op);
}

static void lock_freed(struct yonder_index_op *op, u8 words)
{
	op->lock.held &= ~words;
	trace_yonder_lock_free(op->target.link->id, op->target.group, words, op->lock.held);
}

void yonder_lock_release_by_call(struct yonder_index_op *op)
{
	yonder_emit_call(op, op->lock.held, yonder_write_lane(&op->target));
	lock_freed(op, op->lock.held);
}

/* A CAS goes behind the operation's WRITEs, and flushes them. Served words all go at once. */
static void lock_free_words(struct yonder_index_op *op, unsigned long words)
{
	u32 word;

	if (!words)
		return;
	if (op->target.link->served_locks) {
		op->offload = (struct yonder_offload_req){ .wire.kind = YONDER_CALL_UNLOCK };
		yonder_lock_release_by_call(op);
		return;
	}
	for_each_set_bit(word, &words, YONDER_LOCK_GROUP_WORDS)
		yonder_emit_cas(op, word, op->target.link->id, 0);
	lock_freed(op, words);
}

static void lock_leave_gate(struct yonder_index_op *op)
{
	yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_GATE });
}

static bool lock_is_next(const struct yonder_index_op *op)
{
	return op->target.link->served_locks && op->offload.answer.result == YONDER_ANSWER_BUSY &&
	       op->offload.answer.count;
}

static void lock_back_off(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;
	struct yonder_lock *lock = &op->lock;
	u64 waited = batch->now - lock->refused;
	bool next = lock_is_next(op);

	if (batch->now >= batch->deadline) {
		yonder_op_unlock_fail(op, -ETIMEDOUT);
	} else if (yonder_object_shutting(batch->tree->object) && (!next || waited > NEXT_STAY)) {
		yonder_unlock(op, lock_leave_gate);
	} else if (lock->tries <= EAGER_TRIES) {
		lock->retry(op);
	} else {
		u64 share = next ? waited / NEXT_SHARE : waited / BACKOFF_SHARE;
		u32 ns = clamp_t(u64, share, BACKOFF_MIN, BACKOFF_MAX);

		op->step = lock->retry;
		op->wake_at = batch->now + ns + get_random_u32() % ns;
		list_add_tail(&op->node, &batch->delayed);
	}
}

static void lock_count_refusal(struct yonder_index_op *op, yonder_step_fn retry)
{
	struct yonder_lock *lock = &op->lock;

	yonder_count(op, YONDER_STAT_LOCK_RETRIES);
	if (!lock->tries)
		lock->refused = op->batch->now;
	if (lock->tries <= EAGER_TRIES)
		lock->tries++;
	lock->retry = retry;
}

static void lock_taken(struct yonder_index_op *op)
{
	WRITE_ONCE(op->lock.since, op->batch->now);
	op->lock.then(op);
}

void yonder_lock_request(struct yonder_index_op *op, u8 words)
{
	u32 lane = yonder_write_lane(&op->target);

	/* The server must see this host's earlier WRITEs to the node. */
	if (!yonder_lane_unflushed(op->target.link, lane))
		lane = YONDER_ANY_LANE;
	yonder_emit_call(op, words, lane);
}

void yonder_lock_refused(struct yonder_index_op *op, yonder_step_fn retry)
{
	op->lock.ticket = op->offload.lock.ticket;
	lock_count_refusal(op, retry);
	lock_back_off(op);
}

static void lock_try(struct yonder_index_op *op);

static void lock_answered(struct yonder_index_op *op)
{
	struct yonder_lock *lock = &op->lock;

	if (op->offload.answer.result == YONDER_ANSWER_READ)
		lock->held = lock->want;
	trace_yonder_lock_try(op->target.link->id, op->target.group, lock->want, lock->held);
	if (lock->held)
		lock_taken(op);
	else
		yonder_lock_refused(op, lock_try);
}

/* Only whole nodes are locked in this way: the server itself writes buckets. */
static void lock_call(struct yonder_index_op *op)
{
	struct yonder_lock *lock = &op->lock;

	op->offload = (struct yonder_offload_req){
		.wire.kind = YONDER_CALL_LOCK,
		.into = lock->buf,
		.room = lock->len,
		.expected = lock->len,
	};
	yonder_lock_request(op, lock->want);
	yonder_await(op, lock_answered);
}

static void lock_swapped(struct yonder_index_op *op)
{
	struct yonder_lock *lock = &op->lock;
	unsigned long words = lock->asked;
	u32 word, missing;

	for_each_set_bit(word, &words, YONDER_LOCK_GROUP_WORDS)
		if (!op->words->found[word])
			lock->held |= BIT(word);
	trace_yonder_lock_try(op->target.link->id, op->target.group, words, lock->held);

	missing = lock->want & ~lock->held;
	if (!missing) {
		lock_taken(op);
		return;
	}

	lock_count_refusal(op, lock_try);
	/* Keep only the words below the one to wait for. */
	lock_free_words(op, lock->held & ~(BIT(__ffs(missing)) - 1));
	WRITE_ONCE(lock->since, lock->held ? op->batch->now : 0);
	yonder_await(op, lock_back_off);
}

/* The READ behind the CASes is wasted only if one of them fails. */
static void lock_swap(struct yonder_index_op *op, unsigned long words)
{
	struct yonder_lock *lock = &op->lock;
	u32 word;

	lock->asked = words;
	for_each_set_bit(word, &words, YONDER_LOCK_GROUP_WORDS)
		yonder_emit_cas(op, word, 0, op->target.link->id);
	yonder_emit_read(op, yonder_io_take(op), &op->target, yonder_write_lane(&op->target),
			 lock->offset, lock->buf, lock->len);
	yonder_await(op, words ? lock_swapped : lock->then);
}

static void lock_try(struct yonder_index_op *op)
{
	const struct yonder_link *link = op->target.link;
	struct yonder_lock *lock = &op->lock;
	u8 words = lock->remote ? lock->want & ~lock->held : 0;

	if (words && link->served_locks)
		lock_call(op);
	else if (words && unlikely(!link->can_atomic))
		yonder_op_unlock_fail(op, -EOPNOTSUPP);
	else
		lock_swap(op, words);
}

void yonder_lock_fetch(struct yonder_index_op *op, void *buf, u32 offset, u32 len,
		       yonder_step_fn then)
{
	struct yonder_lock *lock = &op->lock;

	lock->buf = buf;
	lock->offset = offset;
	lock->len = len;
	lock->then = then;
	lock_try(op);
}

static void lock_node_granted(struct yonder_index_op *op)
{
	yonder_lock_fetch(op, op->page, 0, yonder_fmt(op)->node_size, op->lock.then);
}

void yonder_lock_node(struct yonder_index_op *op, u8 want, yonder_step_fn then)
{
	op->lock.then = then;
	yonder_lock_queue(op, YONDER_LOCK_NODE, want, true, lock_node_granted);
}

bool yonder_lock_contended(struct yonder_index_op *op)
{
	return READ_ONCE(op->lock.node.next) != &op->lock.slot->queue;
}

/* Whether the holder @op may take @other out of the queue, and see to what it wants. */
static bool lock_joins(const struct yonder_index_op *op, const struct yonder_index_op *other)
{
	lockdep_assert_held(&op->lock.slot->lock);
	if (other->lock.granted || other->lock.use > YONDER_LOCK_SPLIT ||
	    yonder_tree_of(other) != yonder_tree_of(op) || !same_group(op, other))
		return false;
	if (op->lock.use == YONDER_LOCK_SPLIT)
		return yonder_ptr_same(other->walk.ptr, op->walk.ptr);
	return other->lock.use == YONDER_LOCK_BUCKET && other->bucket == op->bucket &&
	       other->walk.layout.seed == op->walk.layout.seed;
}

void yonder_lock_take_waiters(struct yonder_index_op *op)
{
	struct yonder_lock_slot *slot = op->lock.slot;
	struct yonder_index_op *other, *next;

	spin_lock(&slot->lock);
	list_for_each_entry_safe(other, next, &slot->queue, lock.node) {
		if (lock_joins(op, other)) {
			other->lock.slot = NULL;
			list_move_tail(&other->lock.node, &op->waiters);
		}
	}
	spin_unlock(&slot->lock);
}

u32 yonder_lock_list_updates(struct yonder_index_op *op, struct yonder_index_op **list, u32 most)
{
	struct yonder_lock_slot *slot = op->lock.slot;
	struct yonder_index_op *other = op;
	u32 nr = 0;

	spin_lock(&slot->lock);
	list_for_each_entry_continue(other, &slot->queue, lock.node) {
		if (nr == most)
			break;
		if (other->lock.use == YONDER_LOCK_UPDATE && same_group(op, other) &&
		    yonder_tree_of(other) == yonder_tree_of(op) && other->walk.ptr == op->walk.ptr)
			list[nr++] = other;
	}
	spin_unlock(&slot->lock);
	return nr;
}

/* Whether the next to want the operation's one word wants nothing else. */
static bool lock_has_successor(struct yonder_index_op *op)
{
	struct yonder_lock *lock = &op->lock;
	struct yonder_index_op *other = op;
	bool successor = false;

	if (lock->held != lock->want || lock->want == YONDER_LOCK_ALL ||
	    lock->handovers == HANDOVERS_MAX || !yonder_uses(op, YONDER_USE_HANDOVER))
		return false;

	spin_lock(&lock->slot->lock);
	list_for_each_entry_continue(other, &lock->slot->queue, lock.node) {
		if (same_group(op, other) && other->lock.want & lock->want) {
			successor = other->lock.want == lock->want && other->lock.remote;
			break;
		}
	}
	spin_unlock(&lock->slot->lock);
	return successor;
}

void yonder_lock_release(struct yonder_index_op *op)
{
	struct yonder_lock *lock = &op->lock;

	if (!lock->held || lock->handing_over)
		return;

	lock->handing_over = lock_has_successor(op);
	if (!lock->handing_over)
		lock_free_words(op, lock->held);
	else if (op->nr_ios)
		/* With no unlock behind it, other hosts might not see the write. */
		yonder_emit_flush(op, yonder_io_take(op), &op->target,
				  yonder_write_lane(&op->target));
}

void yonder_lock_dequeue(struct yonder_index_op *op)
{
	struct yonder_lock *lock = &op->lock;
	struct yonder_lock_slot *slot = lock->slot;
	struct yonder_index_op *other;
	u8 busy = 0;

	spin_lock(&slot->lock);
	list_del(&lock->node);
	/* Pairs with yonder_lock_snapshot(), whose caller must see @op's lane unflushed. */
	smp_store_release(&slot->seq, slot->seq + 1);

	list_for_each_entry(other, &slot->queue, lock.node) {
		struct yonder_lock *next = &other->lock;

		if (!same_group(op, other))
			continue;
		if (!next->granted && !(next->want & busy)) {
			next->granted = true;
			if (lock->handing_over && next->want == lock->held) {
				next->held = lock->held;
				next->handovers = lock->handovers + 1;
				next->since = op->batch->now;
				yonder_count(op, YONDER_STAT_HANDOVERS);
				trace_yonder_lock_handover(op->target.link->id, op->target.group,
							   next->want, next->held);
			}
			yonder_op_wake(op, other);
		}
		busy |= next->want;
		if (busy == YONDER_LOCK_ALL)
			break;
	}
	spin_unlock(&slot->lock);
	lock->slot = NULL;
}

/* A release that fails has ended the connection, and the server frees the words. */
static void lock_released(struct yonder_index_op *op)
{
	op->error = 0;
	yonder_lock_dequeue(op);
	op->lock.then(op);
}

void yonder_unlock(struct yonder_index_op *op, yonder_step_fn then)
{
	if (!op->lock.slot) {
		op->error = 0;
		then(op);
		return;
	}
	op->lock.then = then;
	yonder_lock_release(op);
	yonder_await_or_error(op, lock_released);
}

struct yonder_lock_snapshot yonder_lock_snapshot(struct yonder_index_op *op,
						 const struct yonder_target *target)
{
	struct yonder_lock_slot *slot = lock_slot(op, target);

	/* Pairs with yonder_lock_dequeue(). */
	return (struct yonder_lock_snapshot){ slot, smp_load_acquire(&slot->seq) };
}
