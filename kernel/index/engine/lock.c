// SPDX-License-Identifier: GPL-2.0-only
/*
 * Locks. The words are in the server's table; the queues are here, so that at
 * most one task of a host contends for a word. A task is granted its words once
 * nothing ahead of it in the queue wants any of them. It then takes them, unless
 * the task before left them to it or a lease keeps other hosts away.
 *
 * Where the server serves its locks, a task asks for all its words at once and gets
 * the node in the answer, since a READ would not be ordered behind a call. Elsewhere
 * it takes each word by CAS, with the READ behind them.
 *
 * A waiter leaves the queue only when the holder takes it out. Holders always
 * move on: they wait for nothing but verbs, and for other hosts' words in
 * ascending order and with a deadline.
 */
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

/* Longer than it takes to wait out a dead host with some words held. */
#define OVERDUE		(8 * NSEC_PER_SEC)

struct yonder_lock_slot {
	spinlock_t lock;	/* guards the queue, and granted and held of its waiters */
	u32 seq;		/* counts departures */
	struct list_head queue;
} ____cacheline_aligned;

struct yonder_locks {
	struct yonder_lock_slot slots[1 << SLOT_BITS];
};

struct yonder_locks *yonder_locks_create(void)
{
	struct yonder_locks *locks = kvzalloc(sizeof(*locks), GFP_KERNEL);
	u32 i;

	for (i = 0; locks && i < ARRAY_SIZE(locks->slots); i++) {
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
	struct yonder_task *task;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(locks->slots); i++) {
		struct yonder_lock_slot *slot = &locks->slots[i];

		if (list_empty(&slot->queue))
			continue;
		spin_lock(&slot->lock);
		list_for_each_entry(task, &slot->queue, lock.node) {
			u64 since = READ_ONCE(task->lock.since);

			if (since && since + OVERDUE < now)
				yonder_link_fail(task->target.link, "a lock was held for too long");
		}
		spin_unlock(&slot->lock);
	}
}

static struct yonder_lock_slot *lock_slot(struct yonder_task *task,
					  const struct yonder_target *target)
{
	struct yonder_locks *locks = yonder_tree_of(task)->host->locks;

	return &locks->slots[hash_64(target->link->id ^ (u64)target->group << 32, SLOT_BITS)];
}

static bool same_group(const struct yonder_task *a, const struct yonder_task *b)
{
	return a->target.link == b->target.link && a->target.group == b->target.group;
}

static bool lock_blocked(struct yonder_task *task)
{
	struct yonder_task *other;

	list_for_each_entry_reverse(other, &task->lock.slot->queue, lock.node)
		if (same_group(task, other) && other->lock.want & task->lock.want)
			return true;
	return false;
}

void yonder_lock_queue(struct yonder_task *task, enum yonder_lock_use use, u8 want, bool remote,
		       yonder_step granted)
{
	struct yonder_lock_slot *slot = lock_slot(task, &task->target);
	struct yonder_lock *lock = &task->lock;
	bool blocked;

	*lock = (struct yonder_lock){
		.slot = slot,
		.then = lock->then,
		.use = use,
		.want = want,
		.remote = remote,
	};
	task->error = 0;

	spin_lock(&slot->lock);
	blocked = lock_blocked(task);
	lock->granted = !blocked;
	list_add_tail(&lock->node, &slot->queue);
	if (blocked) {
		trace_yonder_lock_wait(task->target.link->id, task->target.group, want, 0);
		yonder_sleep(task, granted);
	}
	spin_unlock(&slot->lock);

	if (blocked)
		yonder_count(task, YONDER_STAT_LOCK_WAITS);
	else
		granted(task);
}

/* Either way this goes behind the task's WRITEs, and flushes them. */
static void lock_free_words(struct yonder_task *task, unsigned long words)
{
	const struct yonder_target *target = &task->target;
	u32 word;

	if (!words)
		return;
	if (target->link->served_locks) {
		task->offer = (struct yonder_offer){ .ask.kind = YONDER_ASK_UNLOCK };
		yonder_emit_claim(task, words, yonder_write_lane(target));
	} else {
		for_each_set_bit(word, &words, YONDER_LOCK_GROUP_WORDS)
			yonder_emit_cas(task, word, target->link->id, 0);
	}
	task->lock.held &= ~words;
	trace_yonder_lock_free(target->link->id, target->group, words, task->lock.held);
}

static void lock_timed_out(struct yonder_task *task)
{
	yonder_task_fail(task, -ETIMEDOUT);
}

static void lock_make_way(struct yonder_task *task)
{
	yonder_stall(task, (struct yonder_need){ YONDER_NEED_GATE });
}

static void lock_back_off(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;
	struct yonder_lock *lock = &task->lock;
	u32 ns;

	if (batch->now >= batch->deadline) {
		yonder_unlock(task, lock_timed_out);
	} else if (yonder_object_shutting(batch->tree->object)) {
		yonder_unlock(task, lock_make_way);
	} else if (lock->tries <= EAGER_TRIES) {
		lock->retry(task);
	} else {
		ns = clamp_t(u64, (batch->now - lock->refused) / BACKOFF_SHARE, BACKOFF_MIN,
			     BACKOFF_MAX);
		yonder_delay(task, ns + (get_random_u32() % ns), lock->retry);
	}
}

static void lock_note_refusal(struct yonder_task *task, yonder_step retry)
{
	struct yonder_lock *lock = &task->lock;

	yonder_count(task, YONDER_STAT_LOCK_RETRIES);
	if (!lock->tries)
		lock->refused = task->batch->now;
	if (lock->tries <= EAGER_TRIES)
		lock->tries++;
	lock->retry = retry;
}

static void lock_taken(struct yonder_task *task)
{
	WRITE_ONCE(task->lock.since, task->batch->now);
	task->lock.then(task);
}

void yonder_lock_claim(struct yonder_task *task)
{
	u32 lane = yonder_write_lane(&task->target);

	/* The server must see this host's earlier WRITEs to the node. */
	if (!yonder_lane_unflushed(task->target.link, lane))
		lane = YONDER_ANY_LANE;
	yonder_emit_claim(task, task->lock.want, lane);
}

void yonder_lock_refused(struct yonder_task *task, yonder_step retry)
{
	task->lock.ticket = task->offer.claim.ticket;
	lock_note_refusal(task, retry);
	lock_back_off(task);
}

static void lock_try(struct yonder_task *task);

static void lock_answered(struct yonder_task *task)
{
	struct yonder_lock *lock = &task->lock;

	if (task->offer.answer.result == YONDER_ANSWER_READ)
		lock->held = lock->want;
	trace_yonder_lock_try(task->target.link->id, task->target.group, lock->want, lock->held);
	if (lock->held)
		lock_taken(task);
	else
		yonder_lock_refused(task, lock_try);
}

/* Only whole nodes are locked in this way: the server itself writes buckets. */
static void lock_ask(struct yonder_task *task)
{
	struct yonder_lock *lock = &task->lock;

	task->offer = (struct yonder_offer){
		.ask.kind = YONDER_ASK_LOCK,
		.into = lock->buf,
		.room = lock->len,
		.expected = lock->len,
	};
	yonder_lock_claim(task);
	yonder_await(task, lock_answered);
}

static void lock_swapped(struct yonder_task *task)
{
	struct yonder_lock *lock = &task->lock;
	unsigned long words = lock->asked;
	u32 word, missing;

	for_each_set_bit(word, &words, YONDER_LOCK_GROUP_WORDS)
		if (!task->words->found[word])
			lock->held |= BIT(word);
	trace_yonder_lock_try(task->target.link->id, task->target.group, words, lock->held);

	missing = lock->want & ~lock->held;
	if (!missing) {
		lock_taken(task);
		return;
	}

	lock_note_refusal(task, lock_try);
	/* Keep only the words below the one to wait for. */
	lock_free_words(task, lock->held & ~(BIT(__ffs(missing)) - 1));
	WRITE_ONCE(lock->since, lock->held ? task->batch->now : 0);
	yonder_await(task, lock_back_off);
}

/* The READ behind the CASes is wasted only if one of them fails. */
static void lock_swap(struct yonder_task *task, unsigned long words)
{
	struct yonder_lock *lock = &task->lock;
	u32 word;

	lock->asked = words;
	for_each_set_bit(word, &words, YONDER_LOCK_GROUP_WORDS)
		yonder_emit_cas(task, word, 0, task->target.link->id);
	yonder_emit_read(task, yonder_io(task), &task->target, yonder_write_lane(&task->target),
			 lock->offset, lock->buf, lock->len);
	yonder_await(task, words ? lock_swapped : lock->then);
}

static void lock_impossible(struct yonder_task *task)
{
	yonder_task_fail(task, -EOPNOTSUPP);
}

static void lock_try(struct yonder_task *task)
{
	const struct yonder_link *link = task->target.link;
	struct yonder_lock *lock = &task->lock;
	u8 words = lock->remote ? lock->want & ~lock->held : 0;

	if (words && link->served_locks)
		lock_ask(task);
	else if (words && unlikely(!link->can_atomic))
		yonder_unlock(task, lock_impossible);
	else
		lock_swap(task, words);
}

void yonder_lock_fetch(struct yonder_task *task, void *buf, u32 offset, u32 len, yonder_step then)
{
	struct yonder_lock *lock = &task->lock;

	lock->buf = buf;
	lock->offset = offset;
	lock->len = len;
	lock->then = then;
	lock_try(task);
}

static void lock_node_granted(struct yonder_task *task)
{
	yonder_lock_fetch(task, task->page, 0, yonder_fmt(task)->node_size, task->lock.then);
}

void yonder_lock_node(struct yonder_task *task, u8 want, yonder_step then)
{
	task->lock.then = then;
	yonder_lock_queue(task, YONDER_LOCK_NODE, want, true, lock_node_granted);
}

bool yonder_lock_contended(struct yonder_task *task)
{
	return READ_ONCE(task->lock.node.next) != &task->lock.slot->queue;
}

static bool lock_joins(const struct yonder_task *task, const struct yonder_task *other)
{
	if (other->lock.granted || other->lock.use == YONDER_LOCK_NODE ||
	    yonder_tree_of(other) != yonder_tree_of(task) || !same_group(task, other))
		return false;
	if (task->lock.use == YONDER_LOCK_SPLIT)
		return yonder_ptr_same(other->walk.ptr, task->walk.ptr);
	return other->lock.use == YONDER_LOCK_BUCKET && other->bucket == task->bucket &&
	       other->walk.layout.seed == task->walk.layout.seed;
}

void yonder_lock_gather(struct yonder_task *task)
{
	struct yonder_lock_slot *slot = task->lock.slot;
	struct yonder_task *other, *next;

	spin_lock(&slot->lock);
	list_for_each_entry_safe(other, next, &slot->queue, lock.node) {
		if (lock_joins(task, other)) {
			other->lock.slot = NULL;
			list_move_tail(&other->lock.node, &task->turn);
		}
	}
	spin_unlock(&slot->lock);
}

/* Whether the next to want the task's one word wants nothing else. */
static bool lock_has_heir(struct yonder_task *task)
{
	struct yonder_lock *lock = &task->lock;
	struct yonder_task *other = task;
	bool heir = false;

	if (lock->held != lock->want || lock->want == YONDER_LOCK_ALL ||
	    lock->handovers == HANDOVERS_MAX || !yonder_uses(task, YONDER_USE_HANDOVER))
		return false;

	spin_lock(&lock->slot->lock);
	list_for_each_entry_continue(other, &lock->slot->queue, lock.node) {
		if (same_group(task, other) && other->lock.want & lock->want) {
			heir = other->lock.want == lock->want && other->lock.remote;
			break;
		}
	}
	spin_unlock(&lock->slot->lock);
	return heir;
}

void yonder_lock_release(struct yonder_task *task)
{
	struct yonder_lock *lock = &task->lock;

	if (!lock->held || lock->bequeathed)
		return;

	lock->bequeathed = lock_has_heir(task);
	if (!lock->bequeathed)
		lock_free_words(task, lock->held);
	else if (task->nr_ios)
		/* With no unlock behind it, other hosts might not see the write. */
		yonder_emit_flush(task, &task->target, yonder_write_lane(&task->target));
}

void yonder_lock_leave(struct yonder_task *task)
{
	struct yonder_lock *lock = &task->lock;
	struct yonder_lock_slot *slot = lock->slot;
	struct yonder_task *other;
	u8 busy = 0;

	spin_lock(&slot->lock);
	list_del(&lock->node);
	/* Pairs with yonder_lock_seq(), whose caller must see this task's lane unflushed. */
	smp_store_release(&slot->seq, slot->seq + 1);

	list_for_each_entry(other, &slot->queue, lock.node) {
		struct yonder_lock *next = &other->lock;

		if (!same_group(task, other))
			continue;
		if (!next->granted && !(next->want & busy)) {
			next->granted = true;
			if (lock->bequeathed && next->want == lock->held) {
				next->held = lock->held;
				next->handovers = lock->handovers + 1;
				next->since = task->batch->now;
				yonder_count(task, YONDER_STAT_HANDOVERS);
				trace_yonder_lock_handover(task->target.link->id, task->target.group,
							   next->want, next->held);
			}
			yonder_wake(task, other);
		}
		busy |= next->want;
		if (busy == YONDER_LOCK_ALL)
			break;
	}
	spin_unlock(&slot->lock);
	lock->slot = NULL;
}

/* A release that fails has ended the connection, and the server frees the words. */
static void lock_released(struct yonder_task *task)
{
	task->error = 0;
	yonder_lock_leave(task);
	task->lock.then(task);
}

void yonder_unlock(struct yonder_task *task, yonder_step then)
{
	if (!task->lock.slot) {
		task->error = 0;
		then(task);
		return;
	}
	task->lock.then = then;
	yonder_lock_release(task);
	yonder_await_outcome(task, lock_released);
}

u32 yonder_lock_seq(struct yonder_task *task, const struct yonder_target *target)
{
	/* Pairs with yonder_lock_leave(). */
	return smp_load_acquire(&lock_slot(task, target)->seq);
}

void yonder_lock_if_quiet(struct yonder_task *task, const struct yonder_target *target, u32 seq,
			  void (*fn)(void *arg), void *arg)
{
	struct yonder_lock_slot *slot = lock_slot(task, target);

	spin_lock(&slot->lock);
	if (slot->seq == seq && list_empty(&slot->queue))
		fn(arg);
	spin_unlock(&slot->lock);
}
