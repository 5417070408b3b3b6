// SPDX-License-Identifier: GPL-2.0-only
/*
 * A command that the caches can answer ends as it is issued. Any other becomes a job, whose
 * rounds are run by task work in its submitter as its verbs end. That task also makes all
 * copies to and from user memory, between subbatches and so outside the gate.
 *
 * Inside the gate a job holds up recalls, and may hold locks. The submitter may be stopped, or
 * may put its task work off. So each wake-up also arms a rescue, which runs the round from a
 * workqueue if the task has not by the next tick. The workqueue then runs each round at
 * once, until the task turns up.
 *
 * A process's writes must not land after its death. Closing a descriptor, as exiting does, waits
 * for the writes that were started through its table. There may be no second close, so a job
 * that has seen one runs what is left of its batch as an ioctl would.
 */
#include <linux/hrtimer.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "api/index.h"
#include "api/uring.h"
#include "base/compat.h"
#include "cluster/reap.h"

#define RESCUE_JIFFIES	1

enum job_state {
	JOB_DRIVEN,	/* some task is running it, or sleeping for what it needs */
	JOB_WAITING,	/* for its waker or its alarm */
	JOB_RAN,	/* the engine is done with this subbatch, and the submitter is to go on */
};

struct job {
	struct io_uring_cmd *cmd;
	struct yonder_uring *uring;
	struct yonder_subbatch *sub;
	struct yonder_batch *batch;
	struct list_head node;		/* in uring->jobs, until it has run @batch */
	fl_owner_t owner;		/* for comparing only */
	u64 closes;			/* of @uring, as the command began */
	bool abandoned;			/* under uring->lock */

	spinlock_t lock;		/* guards the next four; nests inside a waiter's lock */
	enum job_state state;
	bool woken;			/* while it was driven */
	bool rescued;			/* the submitter is late with its task work */
	bool task_work;			/* is queued, which the command has room for only once */

	struct yonder_waker waker;
	struct hrtimer alarm;
	struct delayed_work rescue;
	struct work_struct unblock;
};

/* A rescue must not queue behind work that waits for its job to leave the gate. */
static struct workqueue_struct *rescue_wq, *unblock_wq;

static struct job **job_of(struct io_uring_cmd *cmd)
{
	return (struct job **)cmd->pdu;
}

static void job_task_work(struct io_uring_cmd *cmd, unsigned int issue_flags);

YONDER_DEFINE_URING_TASK_WORK(job_task_work_entry, job_task_work)

static void job_call_task(struct job *job)
{
	lockdep_assert_held(&job->lock);

	if (!job->task_work)
		io_uring_cmd_complete_in_task(job->cmd, job_task_work_entry);
	job->task_work = true;
}

static void job_wake(struct yonder_waker *waker)
{
	struct job *job = container_of(waker, struct job, waker);
	unsigned long flags;

	spin_lock_irqsave(&job->lock, flags);
	if (job->state != JOB_WAITING) {
		job->woken = true;
	} else if (job->rescued) {
		queue_delayed_work(rescue_wq, &job->rescue, 0);
	} else {
		queue_delayed_work(rescue_wq, &job->rescue, RESCUE_JIFFIES);
		job_call_task(job);
	}
	spin_unlock_irqrestore(&job->lock, flags);
}

static enum hrtimer_restart job_alarm(struct hrtimer *alarm)
{
	job_wake(&container_of(alarm, struct job, alarm)->waker);
	return HRTIMER_NORESTART;
}

/* False if the descriptor has been closed since the command began. */
static bool job_enlist(struct job *job)
{
	struct yonder_uring *uring = job->uring;
	bool open;

	spin_lock(&uring->lock);
	open = job->closes == uring->closes;
	if (open)
		list_add_tail(&job->node, &uring->jobs);
	spin_unlock(&uring->lock);
	return open;
}

static void job_delist(struct job *job)
{
	struct yonder_uring *uring = job->uring;

	spin_lock(&uring->lock);
	list_del(&job->node);
	if (unlikely(uring->awaited)) {
		uring->awaited = false;
		yonder_event_signal();
	}
	spin_unlock(&uring->lock);
}

/* Stop driving the job, unless it has been woken meanwhile. */
static bool job_rest(struct job *job)
{
	u64 until = job->waker.until;
	bool rests;

	spin_lock_irq(&job->lock);
	rests = !job->woken;
	job->woken = false;
	if (rests) {
		job->state = JOB_WAITING;
		if (until != U64_MAX)
			hrtimer_start(&job->alarm, ns_to_ktime(until), HRTIMER_MODE_ABS);
	}
	spin_unlock_irq(&job->lock);
	return rests;
}

/* Returns whether the subbatch has run. If not, the job is no longer the caller's to touch. */
static bool job_drive(struct job *job)
{
	enum yonder_progress progress;

	do {
		progress = yonder_batch_poll(job->batch, &job->waker);
	} while (progress == YONDER_BATCH_WAITING && !job_rest(job));

	if (progress == YONDER_BATCH_BLOCKED)
		queue_work(unblock_wq, &job->unblock);
	else if (progress == YONDER_BATCH_DONE)
		job_delist(job);
	return progress == YONDER_BATCH_DONE;
}

static void job_drive_in_worker(struct job *job)
{
	if (!job_drive(job))
		return;
	spin_lock_irq(&job->lock);
	job->state = JOB_RAN;
	job_call_task(job);
	spin_unlock_irq(&job->lock);
}

static void job_rescue(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, rescue.work);
	bool mine;

	spin_lock_irq(&job->lock);
	mine = job->state == JOB_WAITING;
	if (mine) {
		job->state = JOB_DRIVEN;
		job->rescued = true;
	}
	spin_unlock_irq(&job->lock);
	if (mine)
		job_drive_in_worker(job);
}

static void job_unblock(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, unblock);

	yonder_batch_unblock(job->batch);
	job_drive_in_worker(job);
}

static void job_free(struct job *job)
{
	hrtimer_cancel(&job->alarm);
	cancel_delayed_work_sync(&job->rescue);
	atomic_dec(&job->uring->nr_jobs);
	kfree(job);
}

/* In the submitter: go on from job->batch, which may be NULL or an error. */
static int job_continue(struct job *job)
{
	int err;

	while (!IS_ERR_OR_NULL(job->batch) && job_enlist(job)) {
		if (!job_drive(job))
			return -EIOCBQUEUED;
		job->batch = yonder_subbatch_next(job->sub);
	}
	err = yonder_subbatch_run_rest(job->sub, job->batch);
	job_free(job);
	return err;
}

/* Once the submitter has gone, io_uring calls its task work from a kernel thread. */
static int job_deliver(struct job *job)
{
	if (unlikely(job->abandoned || !current->mm || yonder_dying())) {
		yonder_subbatch_discard(job->sub);
		job_free(job);
		return -EINTR;
	}
	job->batch = yonder_subbatch_next(job->sub);
	return job_continue(job);
}

static void job_task_work(struct io_uring_cmd *cmd, unsigned int issue_flags)
{
	struct job *job = *job_of(cmd);
	enum job_state state;
	int err;

	spin_lock_irq(&job->lock);
	job->task_work = false;
	job->rescued = false;
	state = job->state;
	job->state = JOB_DRIVEN;
	cancel_delayed_work(&job->rescue);
	spin_unlock_irq(&job->lock);

	if (state == JOB_DRIVEN || (state == JOB_WAITING && !job_drive(job)))
		return;
	err = job_deliver(job);
	if (err != -EIOCBQUEUED)
		io_uring_cmd_done(cmd, err, issue_flags);
}

static struct job *job_create(struct yonder_uring *uring, struct io_uring_cmd *cmd)
{
	struct job *job = kzalloc(sizeof(*job), GFP_KERNEL_ACCOUNT);

	if (!job)
		return NULL;
	job->cmd = cmd;
	job->uring = uring;
	job->owner = current->files;
	job->state = JOB_DRIVEN;
	job->waker.wake = job_wake;
	spin_lock_init(&job->lock);
	hrtimer_setup(&job->alarm, job_alarm, CLOCK_BOOTTIME, HRTIMER_MODE_ABS);
	INIT_DELAYED_WORK(&job->rescue, job_rescue);
	INIT_WORK(&job->unblock, job_unblock);
	atomic_inc(&uring->nr_jobs);
	*job_of(cmd) = job;
	return job;
}

int yonder_uring_submit(struct yonder_uring *uring, u64 closes, struct yonder_submitter *submitter,
			struct yonder_submit submit, struct io_uring_cmd *cmd)
{
	struct yonder_subbatch *sub = yonder_subbatch_begin(submitter, submit);
	struct yonder_batch *batch;
	struct job *job;

	if (IS_ERR(sub))
		return PTR_ERR(sub);
	batch = yonder_subbatch_next(sub);
	job = IS_ERR_OR_NULL(batch) ? NULL : job_create(uring, cmd);
	if (!job)
		return yonder_subbatch_run_rest(sub, batch);
	job->closes = closes;
	job->sub = sub;
	job->batch = batch;
	return job_continue(job);
}

struct closer {
	struct yonder_uring *uring;
	fl_owner_t owner;
	u64 closes;		/* with this one */
	bool dying;
};

/* A job that began after this close came through another descriptor, which is yet to be closed. */
static bool job_may_write(const struct job *job, const struct closer *closer)
{
	if (job->owner != closer->owner)
		return false;
	if (closer->dying)
		return yonder_batch_committing(job->batch);
	return job->closes < closer->closes && yonder_batch_writes(job->batch);
}

static bool jobs_may_write(void *arg)
{
	const struct closer *closer = arg;
	struct yonder_uring *uring = closer->uring;
	bool any = false;
	struct job *job;

	spin_lock(&uring->lock);
	list_for_each_entry(job, &uring->jobs, node)
		any = any || job_may_write(job, closer);
	uring->awaited |= any;
	spin_unlock(&uring->lock);
	return any;
}

/* Returns whether any of them writes. */
static bool jobs_abandon(struct yonder_uring *uring, fl_owner_t owner)
{
	bool writes = false;
	struct job *job;

	spin_lock(&uring->lock);
	list_for_each_entry(job, &uring->jobs, node) {
		if (job->owner != owner)
			continue;
		job->abandoned = true;
		yonder_batch_abandon_nosync(job->batch);
		writes |= yonder_batch_writes(job->batch);
	}
	spin_unlock(&uring->lock);
	return writes;
}

void yonder_uring_close(struct yonder_uring *uring, fl_owner_t owner)
{
	struct closer closer = { uring, owner };

	spin_lock(&uring->lock);
	closer.closes = uring->closes + 1;
	/* Pairs with yonder_uring_closes(). */
	smp_store_release(&uring->closes, closer.closes);
	spin_unlock(&uring->lock);

	if (!yonder_dying() && !wait_event_killable(yonder_event_wq, !jobs_may_write(&closer)))
		return;
	if (!jobs_abandon(uring, owner))
		return;
	synchronize_rcu();
	closer.dying = true;
	yonder_reap_wait(jobs_may_write, &closer);
}

int yonder_uring_init(void)
{
	/* A job that is to be rescued is inside a gate, which a swap disk's reconnect waits for. */
	rescue_wq = alloc_workqueue("yonder_rescue", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS,
				    WQ_MAX_ACTIVE);
	if (!rescue_wq)
		return -ENOMEM;
	unblock_wq = alloc_workqueue("yonder_unblock", WQ_UNBOUND | WQ_SYSFS, WQ_MAX_ACTIVE);
	if (!unblock_wq) {
		destroy_workqueue(rescue_wq);
		return -ENOMEM;
	}
	return 0;
}

void yonder_uring_exit(void)
{
	destroy_workqueue(unblock_wq);
	destroy_workqueue(rescue_wq);
}
