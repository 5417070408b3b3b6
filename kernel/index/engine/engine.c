// SPDX-License-Identifier: GPL-2.0-only
/*
 * The engine. In each round it steps every operation that can move, posts what they emitted, and
 * waits for that round trip. When all that are left have parked, it leaves the gate, sleeps for
 * what they need, and comes back.
 */
#include <linux/bug.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <linux/log2.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>

#include "cluster/event.h"
#include "index/log/log.h"
#include "index/ops/ops.h"

#define STEPS_PER_RESCHED	64

/* The log's worker tries again by itself, and must soon notice that it is to stop. */
#define APPLIER_MS		2000

/* The operations that make a batch large, for batch_needs_turn(). */
#define TURNS_FROM		16

/* Link @op behind the last request on its key, in an open-addressed table. */
static void start_in_order(struct yonder_batch *batch, struct yonder_index_op *op, u32 mask)
{
	u32 i;

	for (i = op->hash & mask; batch->by_key[i]; i = (i + 1) & mask) {
		struct yonder_index_op *last = &batch->ops[batch->by_key[i] - 1];

		if (last->hash == op->hash &&
		    yonder_key_equal(yonder_req_key(&last->req), yonder_req_key(&op->req))) {
			last->next_same = op;
			op->blockers++;
			break;
		}
	}
	batch->by_key[i] = op - batch->ops + 1;
}

static __always_inline void start_request(struct yonder_batch *batch, struct yonder_index_op *op,
					  u32 mask)
{
	struct yonder_req *req = &op->req;

	if (yonder_req_scans(req)) {
		batch->counters[YONDER_STAT_SCANS]++;
		yonder_scan_init(op);
		return;
	}
	if (unlikely(req->opcode == YONDER_OP_LOAD)) {
		/* A load counts the records that it stores. */
		batch->writes = true;
		req->status = yonder_load_check(op);
		return;
	}

	if (req->opcode == YONDER_OP_GET) {
		batch->counters[YONDER_STAT_GETS]++;
	} else {
		batch->writes = true;
		batch->counters[req->opcode == YONDER_OP_DELETE ? YONDER_STAT_DELETES :
								  YONDER_STAT_PUTS]++;
		op->matched_value = (struct yonder_far_value){};
	}

	/* One that is over already holds nothing up. */
	if (likely(!req->buffered)) {
		op->hash = yonder_key_hash(&batch->tree->fmt, yonder_req_key(req));
		start_in_order(batch, op, mask);
	}
}

static noinline void batch_start(struct yonder_batch *batch)
{
	u32 mask = roundup_pow_of_two(2 * batch->nr) - 1, i;

	batch->linked = false;
	batch->unoffered = 0;
	memset(batch->by_key, 0, (mask + 1) * sizeof(*batch->by_key));
	for (i = 0; i < batch->nr; i++) {
		struct yonder_index_op *op = &batch->ops[i];

		op->next_same = NULL;
		op->blockers = op->req.flags & YONDER_OP_LINKED ? 1 : 0;
		op->error = 0;
		op->done = false;
		op->combined = false;
		op->bad_value = 0;
		if (likely(!op->req.status))
			start_request(batch, op, mask);
		if (likely(!op->blockers))
			yonder_op_next(op, yonder_op_start);
		else if (op->req.flags & YONDER_OP_LINKED)
			batch->linked = true;
	}

	batch->unfinished = batch->nr;
	if (!batch->deadline)
		batch->deadline = batch->applier ? yonder_deadline_ms(APPLIER_MS) :
						   yonder_io_deadline();
	batch->started = true;
}

static void batch_collect_woken(struct yonder_batch *batch)
{
	struct yonder_index_op *op;

	if (!batch->asleep)
		return;

	spin_lock(&batch->wake_lock);
	list_for_each_entry(op, &batch->woken, node)
		batch->asleep--;
	list_splice_tail_init(&batch->woken, &batch->ready);
	spin_unlock(&batch->wake_lock);
}

/* Leave the RCU section in which steps run, for what may sleep. */
static void batch_pause(struct yonder_batch *batch)
	__releases(RCU)
{
	yonder_trail_forget(&batch->trail);
	rcu_read_unlock();
	while (unlikely(batch->nr_freed))
		yonder_alloc_give(batch->tree->alloc, &batch->freed[--batch->nr_freed]);
}

static __always_inline void batch_step(struct yonder_batch *batch, struct yonder_index_op *op,
				       u32 *steps)
{
	if (unlikely(batch->nr_freed || ++*steps > STEPS_PER_RESCHED)) {
		batch_pause(batch);
		cond_resched();
		*steps = 0;
		rcu_read_lock();
	}
	if (unlikely(op->error) && !op->handles_error)
		yonder_op_lost(op);
	else
		op->step(op);
}

/* Step until nothing is ready. Appends to the write log come last, so that all share one. */
static void batch_step_all(struct yonder_batch *batch)
{
	struct yonder_index_op *op, *next;
	u32 steps = 0;

	rcu_read_lock();
	for (;;) {
		if (!list_empty(&batch->ready)) {
			LIST_HEAD(ready);

			list_splice_init(&batch->ready, &ready);
			list_for_each_entry_safe(op, next, &ready, node)
				batch_step(batch, op, &steps);
		} else if (batch->appender) {
			op = batch->appender;
			batch->appender = NULL;
			batch_step(batch, op, &steps);
		} else {
			break;
		}
	}
	batch_pause(batch);
}

/*
 * The clock is read after the operations of the round are known. All of them were
 * therefore under way at a time when the leases held, and what they find in the
 * cache was current then or later.
 */
static void batch_round(struct yonder_batch *batch)
{
	struct yonder_index_op *op, *next;

	yonder_gate_assert_entered(batch->tree->object);
	batch_collect_woken(batch);
	batch->now = ktime_get_boottime_ns();
	batch->leases_valid = batch->now < READ_ONCE(batch->home->valid_until);
	batch->stamp = 0;
	yonder_offload_account(batch);
	list_for_each_entry_safe(op, next, &batch->delayed, node)
		if (op->wake_at <= batch->now)
			list_move_tail(&op->node, &batch->ready);

	batch_step_all(batch);
	INIT_LIST_HEAD(&batch->fetching);
	yonder_offload_post(batch);
	yonder_io_post(batch);
}

static u64 batch_next_alarm(struct yonder_batch *batch)
{
	struct yonder_index_op *op;
	u64 until = U64_MAX;

	list_for_each_entry(op, &batch->delayed, node)
		until = min(until, op->wake_at);
	return until;
}

static void batch_collect(struct yonder_batch *batch, struct list_head *chains)
{
	struct yonder_index_io *io;
	struct yonder_chain *chain;
	struct yonder_verb *verb;

	list_for_each_entry(chain, chains, waiter_node) {
		for (verb = chain->first; verb; verb = verb->next) {
			io = container_of(verb, struct yonder_index_io, verb);
			if (verb->op == YONDER_VERB_CALL)
				yonder_offload_collect(batch, io, chain->status);
			else
				yonder_io_done(io, chain->status);
		}
		batch->chains--;
	}
}

/* The thread that has abandoned the batch waits for its operations to stop committing. */
static void batch_tell_abandoner(const struct yonder_batch *batch)
{
	if (unlikely(READ_ONCE(batch->abandoned)))
		yonder_event_signal();
}

/* Whether any operation waits for something that comes without leaving the gate. */
static bool batch_is_busy(const struct yonder_batch *batch)
{
	return batch->chains || batch->asleep || !list_empty(&batch->delayed);
}

/* Run a round. Returns whether there is something to wait for. */
static bool batch_run_round(struct yonder_batch *batch)
{
	/* A round trip that ends while it is polled for neither sleeps nor sees signals. */
	cond_resched();
	batch_round(batch);
	batch_tell_abandoner(batch);
	if (batch_is_busy(batch))
		return true;
	yonder_offload_account(batch);
	return false;
}

static int batch_advance(struct yonder_batch *batch)
{
	while (batch_run_round(batch)) {
		LIST_HEAD(ended);
		int err;

		err = yonder_wait(&batch->waiter, batch_next_alarm(batch), &ended);
		batch_collect(batch, &ended);
		if (err || fatal_signal_pending(current))
			return -EINTR;
	}
	return 0;
}

/* Like batch_advance(), but false where that would sleep. */
static bool batch_advance_async(struct yonder_batch *batch, struct yonder_waker *waker)
{
	do {
		LIST_HEAD(ended);

		if (batch_is_busy(batch) &&
		    !yonder_wait_async(&batch->waiter, waker, batch_next_alarm(batch), &ended))
			return false;
		batch_collect(batch, &ended);
	} while (batch_run_round(batch));
	return true;
}

/*
 * Tens of thousands of writes at once split a young tree faster than its parents can be told,
 * and then spend their time going round. So large batches of writes take turns. One keeps its
 * turn while it waits for space, as parents may be waiting for that, and for nothing else.
 */
static bool batch_needs_turn(const struct yonder_batch *batch)
{
	return batch->writes && batch->nr >= TURNS_FROM && !batch->applier && !batch->has_turn;
}

static void batch_end_turn(struct yonder_batch *batch)
{
	if (batch->has_turn)
		up(&batch->tree->turns);
	batch->has_turn = false;
}

static bool needs_alike(const struct yonder_need *a, const struct yonder_need *b)
{
	return a->kind == b->kind && a->space == b->space && a->what == b->what;
}

static int need_space(struct yonder_batch *batch, const struct yonder_need *need)
{
	struct yonder_tree *tree = batch->tree;
	struct yonder_index_op *other;
	u32 count = 0;
	int err;

	list_for_each_entry(other, &batch->parked, node)
		count += needs_alike(need, &other->need);
	/* The root takes two nodes to split. */
	count += need->space == YONDER_SPACE_NODES;
	err = yonder_alloc_refill(tree->alloc, need->space, need->what, count, batch->deadline);

	/* The pool is not full while the write log has memory to give back. */
	if (err == -ENOSPC && !batch->applier && (batch->log || yonder_log_is_open(tree->log)))
		return yonder_log_close(tree->log, batch->deadline);
	return err;
}

static int need_meet(struct yonder_batch *batch, struct yonder_index_op *op)
{
	struct yonder_object *object = batch->tree->object;
	const struct yonder_need *need = &op->need;
	struct yonder_place place = op->walk.place;

	yonder_gate_assert_outside(object);
	if (ktime_get_boottime_ns() >= batch->deadline)
		return -ETIMEDOUT;

	switch (need->kind) {
	case YONDER_NEED_LOG:
		return yonder_log_wait(batch->tree->log, batch->deadline);
	case YONDER_NEED_NO_LOG:
		return yonder_log_close(batch->tree->log, batch->deadline);
	case YONDER_NEED_LEASE:
		return yonder_object_want_lease(object, place.key.data, place.key.len, place.before,
						op->walk.flags & YONDER_WALK_WRITE,
						batch->deadline);
	case YONDER_NEED_SPACE:
		return need_space(batch, need);
	case YONDER_NEED_SEGMENT:
	case YONDER_NEED_LINK:
		return yonder_object_reach(object, need->what, batch->deadline);
	default:
		return 0;
	}
}

/* A server that is down may use up all the time, so wait for it last. */
static struct yonder_index_op *first_to_serve(struct yonder_batch *batch)
{
	struct yonder_index_op *op, *best = NULL;

	list_for_each_entry(op, &batch->parked, node)
		if (!best || op->need.kind < best->need.kind)
			best = op;
	return best;
}

/*
 * Meet one need, for all that share it. One lease usually serves all who wait
 * for a lease, so they all try again.
 */
static int batch_provide(struct yonder_batch *batch)
{
	struct yonder_index_op *op = first_to_serve(batch), *next;
	struct yonder_need need = op->need;
	int err;

	if (need.kind != YONDER_NEED_SPACE)
		batch_end_turn(batch);
	err = need_meet(batch, op);
	if (err == -EINTR)
		return err;
	/* A segment that has gone is for the operation to discover, not an error. */
	if (err == -ENOENT && need.kind == YONDER_NEED_LINK)
		err = 0;

	list_for_each_entry_safe(op, next, &batch->parked, node) {
		if (needs_alike(&need, &op->need)) {
			op->error = err;
			list_move_tail(&op->node, &batch->ready);
		}
	}
	return 0;
}

/* Outside the gate no operation holds anything, so all can end at once. */
static void batch_abort(struct yonder_batch *batch, int err)
{
	for (u32 i = 0; i < batch->nr; i++) {
		struct yonder_index_op *op = &batch->ops[i];

		if (!op->done && !op->req.status && !op->req.buffered)
			op->req.status = yonder_op_cancelled(op) ? -ECANCELED : err;
		op->update_state = YONDER_UPDATE_NONE;
		op->merge_levels = 0;
	}
	INIT_LIST_HEAD(&batch->ready);
	INIT_LIST_HEAD(&batch->parked);
	INIT_LIST_HEAD(&batch->merge_queue);
	batch->merger = NULL;
	batch->unfinished = 0;
	batch_end_turn(batch);
}

/* Enter the gate, once no write log bars the index. */
static int batch_pass_gate(struct yonder_batch *batch)
{
	struct yonder_tree *tree = batch->tree;
	int err;

	do {
		err = yonder_object_enter(tree->object, batch->deadline, &batch->home);
		if (err)
			break;
		err = yonder_log_enter(tree->log, batch);
		if (likely(!err))
			break;
		yonder_object_leave(tree->object);
		if (err == -EAGAIN)
			err = yonder_log_wait(tree->log, batch->deadline);
	} while (!err);
	return err;
}

static void batch_entered(struct yonder_batch *batch)
{
	batch->inside = true;
	yonder_object_touch(batch->tree->object, batch->writes);
	yonder_records_enter(batch);
}

/* Whatever is out of the ordinary is left to batch_enter(). */
static bool batch_try_enter(struct yonder_batch *batch)
{
	struct yonder_tree *tree = batch->tree;

	if (READ_ONCE(batch->abandoned) || batch->resets || list_empty(&batch->ready))
		return false;
	if (batch_needs_turn(batch)) {
		if (down_trylock(&tree->turns))
			return false;
		batch->has_turn = true;
	}
	batch->home = yonder_object_try_enter(tree->object);
	if (!batch->home)
		return false;
	if (yonder_log_enter(tree->log, batch)) {
		yonder_object_leave(tree->object);
		return false;
	}
	batch_entered(batch);
	return true;
}

static int batch_enter(struct yonder_batch *batch)
{
	struct yonder_object *object = batch->tree->object;
	int err = 0;

	if (unlikely(READ_ONCE(batch->abandoned)))
		return -ESRCH;
	if (list_empty(&batch->ready))
		err = batch_provide(batch);
	if (!err && batch_needs_turn(batch)) {
		err = down_killable(&batch->tree->turns);
		batch->has_turn = !err;
	}
	if (!err)
		err = batch_pass_gate(batch);
	if (!err && unlikely(batch->resets) && batch->resets != batch->tree->resets) {
		yonder_object_leave(object);
		err = -EIO;
	}
	if (!err)
		batch_entered(batch);
	return err;
}

/* A repair may run while the batch is outside, and would take any space held for a leak. */
static void batch_leave(struct yonder_batch *batch)
{
	for (u32 i = 0; batch->unfinished && i < batch->nr; i++)
		WARN_ON_ONCE(yonder_op_holds_space(&batch->ops[i]));
	if (batch->writes)
		yonder_log_leave(batch->tree->log, batch);
	yonder_records_leave(batch);
	if (!batch->unfinished)
		batch_end_turn(batch);
	batch->inside = false;
	yonder_object_leave(batch->tree->object);
}

int yonder_batch_run(struct yonder_batch *batch)
{
	int err;

	if (!batch->nr)
		return 0;
	if (!batch->started)
		batch_start(batch);
	if (batch->inside)
		yonder_gate_adopt(batch->tree->object);

	while (batch->inside || batch->unfinished) {
		err = batch->inside ? 0 : batch_enter(batch);
		if (!err)
			err = batch_advance(batch);
		if (err == -EINTR) {
			if (batch->inside)
				yonder_gate_disown(batch->tree->object);
			return err;
		}
		if (err) {
			batch_abort(batch, err);
			break;
		}
		batch_leave(batch);
	}
	return 0;
}

enum yonder_progress yonder_batch_poll(struct yonder_batch *batch, struct yonder_waker *waker)
{
	if (!batch->started)
		batch_start(batch);
	if (batch->inside)
		yonder_gate_adopt(batch->tree->object);

	while (batch->inside || batch->unfinished) {
		if (!batch->inside && !batch_try_enter(batch)) {
			/* Its worker may queue behind others that wait for a turn. */
			batch_end_turn(batch);
			return YONDER_BATCH_BLOCKED;
		}
		if (!batch_advance_async(batch, waker)) {
			yonder_gate_disown(batch->tree->object);
			return YONDER_BATCH_WAITING;
		}
		batch_leave(batch);
	}
	return YONDER_BATCH_DONE;
}

void yonder_batch_unblock(struct yonder_batch *batch)
{
	int err = batch_enter(batch);

	if (err)
		batch_abort(batch, err);
	else
		yonder_gate_disown(batch->tree->object);
}

void yonder_batch_abandon_nosync(struct yonder_batch *batch)
{
	WRITE_ONCE(batch->abandoned, true);
}

void yonder_batch_abandon(struct yonder_batch *batch)
{
	yonder_batch_abandon_nosync(batch);
	synchronize_rcu();
}

bool yonder_batch_writes(const struct yonder_batch *batch)
{
	for (u32 i = 0; i < batch->nr; i++)
		if (yonder_req_writes(&batch->ops[i].req))
			return true;
	return false;
}

bool yonder_batch_committing(const struct yonder_batch *batch)
{
	for (u32 i = 0; i < batch->slots; i++)
		if (READ_ONCE(batch->ops[i].committing))
			return true;
	return false;
}
