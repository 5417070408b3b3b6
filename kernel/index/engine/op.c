// SPDX-License-Identifier: GPL-2.0-only
/* The life of an operation: starting, waiting, failing and ending. */
#include <linux/printk.h>

#include "index/ops/ops.h"
#include "index/tree/space.h"

void yonder_op_wake(struct yonder_index_op *waker, struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;

	if (batch == waker->batch) {
		batch->asleep--;
		list_add_tail(&op->node, &batch->ready);
		return;
	}

	/* The batch cannot end, and be freed, until it has taken this lock. */
	spin_lock(&batch->wake_lock);
	list_add_tail(&op->node, &batch->woken);
	yonder_waiter_kick(&batch->waiter);
	spin_unlock(&batch->wake_lock);
}

void yonder_op_wake_waiters(struct yonder_index_op *op, yonder_step_fn step)
{
	struct yonder_index_op *other, *next;

	list_for_each_entry_safe(other, next, &op->waiters, lock.node) {
		other->step = step;
		yonder_op_wake(op, other);
	}
	INIT_LIST_HEAD(&op->waiters);
}

u64 yonder_op_stamp(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;

	/* One will do for the round: its verbs are posted after all its steps. */
	if (!batch->stamp)
		batch->stamp = atomic64_inc_return(&batch->tree->stamps);
	return batch->stamp;
}

static __always_inline void op_release(struct yonder_index_op *op)
{
	if (unlikely(!list_empty(&op->waiters)))
		yonder_op_wake_waiters(op, yonder_op_begin);
	if (unlikely(yonder_op_holds_space(op)))
		yonder_space_release(op);
}

static void op_unblock(struct yonder_index_op *op)
{
	if (!--op->blockers)
		yonder_op_next(op, yonder_op_start);
}

static void op_end(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;

	if (unlikely(batch->merger == op))
		yonder_merge_yield(op);
	batch->unfinished--;
}

/* While a write was parked, its key may have come into the write log. */
static bool op_must_log(const struct yonder_index_op *op)
{
	return op->batch->log && yonder_req_writes(&op->req) && !op->done &&
	       op->update_state != YONDER_UPDATE_RUNNING && yonder_log_wants(op);
}

static void op_resume(struct yonder_index_op *op)
{
	bool gone = op->error == -ENOENT && op->if_gone;

	if (op->error && !gone) {
		yonder_op_fail(op, op->error);
	} else if (op_must_log(op)) {
		op->error = 0;
		yonder_op_begin(op);
	} else if (gone) {
		op->if_gone(op);
	} else {
		op->if_met(op);
	}
}

static void op_park(struct yonder_index_op *op, struct yonder_need need, yonder_step_fn met,
		    yonder_step_fn gone)
{
	lockdep_assert(!op->lock.slot);
	/* No structure change is worth keeping the caller waiting for a server. */
	if (need.kind == YONDER_NEED_LINK &&
	    (op->done || op->update_state == YONDER_UPDATE_RUNNING)) {
		yonder_op_fail(op, -ENOTCONN);
		return;
	}

	op_release(op);
	op->need = need;
	op->step = op_resume;
	op->if_met = met;
	op->if_gone = gone;
	op->handles_error = true;
	list_add_tail(&op->node, &op->batch->parked);
}

void yonder_op_stall(struct yonder_index_op *op, struct yonder_need need)
{
	op_park(op, need, op->resume, NULL);
}

void yonder_op_reach(struct yonder_index_op *op, u64 ptr, int err, yonder_step_fn reached,
		     yonder_step_fn gone)
{
	struct yonder_need need = {
		.kind = err == -ENOENT ? YONDER_NEED_SEGMENT : YONDER_NEED_LINK,
		.what = yonder_ptr_segment(ptr),
	};

	if (err == -EUCLEAN)
		gone(op);
	else
		op_park(op, need, reached, gone);
}

void yonder_op_begin(struct yonder_index_op *op)
{
	op->resume = yonder_op_begin;
	if (op->batch->log && yonder_log_divert(op))
		return;
	if (op->req.opcode == YONDER_OP_GET)
		yonder_get_begin(op);
	else if (yonder_req_scans(&op->req))
		yonder_scan_begin(op);
	else if (unlikely(op->req.opcode == YONDER_OP_LOAD))
		yonder_load_begin(op);
	else if (unlikely(op->req.opcode == YONDER_OP_APPLY))
		yonder_apply_begin(op);
	else
		yonder_put_begin(op);
}

void yonder_op_start(struct yonder_index_op *op)
{
	struct yonder_req *req = &op->req;

	if (unlikely(req->status || req->buffered)) {
		yonder_op_finish(op, req->status);
	} else if (op->combined) {
		yonder_value_free(op, &op->old_value);
		yonder_op_finish(op, op->result);
	} else if (yonder_op_cancelled(op)) {
		yonder_op_finish(op, -ECANCELED);
	} else {
		yonder_op_begin(op);
	}
}

static __always_inline void op_continue(struct yonder_index_op *op)
{
	if (unlikely(op->update_state == YONDER_UPDATE_PENDING)) {
		yonder_op_next(op, yonder_parent_update);
		return;
	}

	/* Even one that goes on may see the batch leave the gate, from the merge queue. */
	op_release(op);
	if (unlikely(!op->done))
		yonder_op_next(op, yonder_op_begin);
	else if (unlikely(op->merge_levels))
		yonder_op_next(op, yonder_merge_begin);
	else
		op_end(op);
}

void yonder_op_continue(struct yonder_index_op *op)
{
	op_continue(op);
}

void yonder_op_finish(struct yonder_index_op *op, int status)
{
	struct yonder_batch *batch = op->batch;

	op->req.status = status;
	op->done = true;
	if (op->next_same)
		op_unblock(op->next_same);
	if (unlikely(batch->linked) && op + 1 < batch->ops + batch->nr &&
	    op[1].req.flags & YONDER_OP_LINKED)
		op_unblock(op + 1);
	op_continue(op);
}

void yonder_op_fail(struct yonder_index_op *op, int err)
{
	bool updating = op->update_state == YONDER_UPDATE_RUNNING;

	op->update_state = YONDER_UPDATE_NONE;
	op->merge_levels = 0;
	if (op->done || updating)
		yonder_op_continue(op);
	else
		yonder_op_finish(op, err);
}

static void op_fail_unlocked(struct yonder_index_op *op)
{
	yonder_op_fail(op, op->result);
}

void yonder_op_unlock_fail(struct yonder_index_op *op, int err)
{
	op->result = err;
	yonder_unlock(op, op_fail_unlocked);
}

void yonder_op_corrupt(struct yonder_index_op *op, u64 ptr, const char *what)
{
	pr_err_ratelimited("yonder: index %016llx is corrupt at %016llx: %s; run 'yonder index check'\n",
			   (unsigned long long)yonder_tree_of(op)->id, (unsigned long long)ptr,
			   what);
	yonder_op_unlock_fail(op, -EUCLEAN);
}

static void op_await_link(struct yonder_index_op *op)
{
	op_park(op, op->need, yonder_op_begin, NULL);
}

void yonder_op_lost(struct yonder_index_op *op)
{
	/* The lock may be on another server, and still ours to free. */
	yonder_unlock(op, op_await_link);
}

bool yonder_op_retry(struct yonder_index_op *op)
{
	yonder_count(op, YONDER_STAT_RETRIES);
	if (op->batch->now < op->batch->deadline)
		return true;
	yonder_op_fail(op, -ETIMEDOUT);
	return false;
}
