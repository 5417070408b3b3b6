// SPDX-License-Identifier: GPL-2.0-only
/* The life of a task: starting, waiting, failing and ending. */
#include <linux/printk.h>

#include "index/engine/op.h"

void yonder_wake(struct yonder_task *waker, struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;

	if (batch == waker->batch) {
		batch->asleep--;
		list_add_tail(&task->node, &batch->ready);
		return;
	}

	/* The batch cannot end, and be freed, until it has taken this lock. */
	spin_lock(&batch->wake_lock);
	list_add_tail(&task->node, &batch->woken);
	yonder_waiter_kick(&batch->waiter);
	spin_unlock(&batch->wake_lock);
}

void yonder_task_dismiss(struct yonder_task *task, yonder_step step)
{
	struct yonder_task *other, *next;

	list_for_each_entry_safe(other, next, &task->turn, lock.node) {
		other->step = step;
		yonder_wake(task, other);
	}
	INIT_LIST_HEAD(&task->turn);
}

void yonder_delay(struct yonder_task *task, u64 ns, yonder_step step)
{
	task->step = step;
	task->wake_at = task->batch->now + ns;
	list_add_tail(&task->node, &task->batch->delayed);
}

u64 yonder_ticket(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;

	/* One will do for the round: its verbs are posted after all its steps. */
	if (!batch->ticket)
		batch->ticket = atomic64_inc_return(&batch->tree->tickets);
	return batch->ticket;
}

static void task_let_go(struct yonder_task *task)
{
	if (unlikely(!list_empty(&task->turn)))
		yonder_task_dismiss(task, yonder_task_begin);
	if (unlikely(yonder_task_holds_space(task)))
		yonder_space_release(task);
}

static void task_unblock(struct yonder_task *task)
{
	if (!--task->blockers)
		yonder_next(task, yonder_task_start);
}

static void task_end(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;

	if (unlikely(batch->tidier == task))
		yonder_merge_yield(task);
	batch->unfinished--;
}

void yonder_park(struct yonder_task *task, struct yonder_need need, yonder_step step)
{
	/* No chore is worth keeping the caller waiting for a server. */
	if (need.kind == YONDER_NEED_LINK && (task->done || task->noting == YONDER_NOTE_POSTING)) {
		yonder_task_fail(task, -ENOTCONN);
		return;
	}

	task_let_go(task);
	task->need = need;
	task->step = step;
	task->careful = true;
	list_add_tail(&task->node, &task->batch->parked);
}

static void task_resume(struct yonder_task *task)
{
	if (task->error)
		yonder_task_fail(task, task->error);
	else
		task->resume(task);
}

void yonder_stall(struct yonder_task *task, struct yonder_need need)
{
	yonder_park(task, need, task_resume);
}

void yonder_task_begin(struct yonder_task *task)
{
	task->resume = yonder_task_begin;
	if (task->req.opcode == YONDER_OP_GET)
		yonder_get_begin(task);
	else if (yonder_req_scans(&task->req))
		yonder_scan_begin(task);
	else if (unlikely(task->req.opcode == YONDER_OP_LOAD))
		yonder_load_begin(task);
	else
		yonder_put_begin(task);
}

void yonder_task_start(struct yonder_task *task)
{
	struct yonder_req *req = &task->req;

	if (unlikely(req->status || req->settled)) {
		yonder_task_finish(task, req->status);
	} else if (task->folded) {
		yonder_value_free(task, &task->garbage);
		yonder_task_finish(task, task->verdict);
	} else if (yonder_task_cancelled(task)) {
		yonder_task_finish(task, -ECANCELED);
	} else {
		yonder_task_begin(task);
	}
}

void yonder_task_continue(struct yonder_task *task)
{
	if (unlikely(task->noting == YONDER_NOTE_PENDING)) {
		yonder_next(task, yonder_note_post);
		return;
	}

	/* Even a task that goes on may see the batch leave the gate, waiting for its turn. */
	task_let_go(task);
	if (unlikely(!task->done))
		yonder_next(task, yonder_task_begin);
	else if (unlikely(task->untidy))
		yonder_next(task, yonder_merge_tidy);
	else
		task_end(task);
}

void yonder_task_finish(struct yonder_task *task, int status)
{
	struct yonder_batch *batch = task->batch;

	task->req.status = status;
	task->done = true;
	if (task->next_same)
		task_unblock(task->next_same);
	if (task + 1 < batch->tasks + batch->nr && unlikely(task[1].req.flags & YONDER_OP_LINKED))
		task_unblock(task + 1);
	yonder_task_continue(task);
}

void yonder_task_fail(struct yonder_task *task, int err)
{
	bool posting = task->noting == YONDER_NOTE_POSTING;

	task->noting = YONDER_NOTE_NONE;
	task->untidy = 0;
	if (task->done || posting)
		yonder_task_continue(task);
	else
		yonder_task_finish(task, err);
}

static void task_unclean(struct yonder_task *task)
{
	yonder_task_fail(task, -EUCLEAN);
}

void yonder_task_corrupt(struct yonder_task *task, u64 ptr, const char *what)
{
	pr_err_ratelimited("yonder: index %016llx is corrupt at %016llx: %s; run 'yonder index check'\n",
			   (unsigned long long)yonder_tree_of(task)->id, (unsigned long long)ptr,
			   what);
	yonder_unlock(task, task_unclean);
}

static void task_await_link(struct yonder_task *task)
{
	task->resume = yonder_task_begin;
	yonder_stall(task, task->need);
}

void yonder_task_lost(struct yonder_task *task)
{
	/* The lock may be on another server, and still ours to free. */
	yonder_unlock(task, task_await_link);
}

bool yonder_task_retry(struct yonder_task *task)
{
	yonder_count(task, YONDER_STAT_RETRIES);
	if (task->batch->now < task->batch->deadline)
		return true;
	yonder_task_fail(task, -ETIMEDOUT);
	return false;
}
