// SPDX-License-Identifier: GPL-2.0-only
/*
 * A user's batch goes through the engine a slice at a time: copied in whole,
 * run, and copied out. So no task touches user memory, and none holds a lock
 * across a page fault.
 */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/log2.h>
#include <linux/pagemap.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>

#include "api/batch.h"
#include "api/file.h"
#include "api/op.h"
#include "api/uaccess.h"
#include "base/latency.h"
#include "base/trace.h"
#include "cluster/reap.h"
#include "index/ops/writeback.h"
#include "index/tree/tree.h"
#include "object/conn.h"
#include "object/object.h"

#define HEAP_MIN	SZ_16K
#define HEAP_MAX	SZ_16M

/* Slices that a descriptor keeps for its threads. */
#define IDLE_MAX	64

/* The longest that a put is held back. */
#define WRITE_BACK_AGE	HZ

/* How long a killed caller waits for a write-out that stands still with its server down. */
#define OUTAGE_PATIENCE	(2 * HZ)

/* Once a slice has waited out io_timeout, the others of its batch get this. */
#define GRACE		NSEC_PER_SEC

struct yonder_submitter {
	struct yonder_index *index;
	struct file *filp;
	struct yonder_writeback *writeback;
	struct delayed_work age;
	struct work_struct exit_work;
	atomic_t exit_flushes;		/* how often @exit_work has been asked for */
	int exit_flushes_done;		/* as of when it last began, once it has ended */
	bool writable;
	spinlock_t lock;		/* guards what follows */
	u32 nr_idle;
	struct list_head idle;
};

/* One thread's memory for running batches. It grows to fit, and is used again. */
struct slice {
	struct list_head node;
	struct yonder_submitter *submitter;
	struct yonder_batch *batch;
	u32 slots;
	size_t heap;
	u32 nr;
	bool cancelled;			/* the operation before this slice failed */
	bool late;			/* one before it timed out */
	struct work_struct finish;
	refcount_t finishers;		/* a dying caller, and @finish */
	struct yonder_req *reqs[YONDER_BATCH_SLOTS_MAX];
	struct yonder_op ops[YONDER_BATCH_SLOTS_MAX];
};

static struct workqueue_struct *submit_wq;

static void op_to_req(const struct slice *slice, const struct yonder_op *op,
		      struct yonder_req *req)
{
	const struct yonder_submitter *submitter = slice->submitter;

	yonder_op_to_req(op, req, yonder_tree_key_max(submitter->index->tree), submitter->writable);
}

static bool op_copy_in(const struct yonder_op *op, struct yonder_req *req)
{
	return yonder_copy_in(req->key, op->key, req->key_len) &&
	       yonder_copy_in(req->aux, op->aux, req->aux_len) &&
	       (yonder_op_fetches(op) || yonder_copy_in(req->value, op->value, req->value_len));
}

static void op_copy_out(struct yonder_op *op, const struct yonder_req *req)
{
	op->status = req->status;
	if (!op->status && yonder_op_fetches(op) &&
	    !yonder_copy_out(op->value, req->value, req->result_len))
		op->status = -EFAULT;

	op->result_len = !op->status || op->status == -ERANGE ? req->result_len : 0;
	op->count = op->status ? 0 : req->count;
	op->result_flags = !op->status && req->more ? YONDER_RESULT_MORE : 0;
}

/* Add as many of @nr operations as fit. */
static void slice_fill(struct slice *slice, u32 nr)
{
	struct yonder_req shape, *req;
	u32 i;

	yonder_batch_reset(slice->batch);
	for (i = 0; i < nr; i++) {
		const struct yonder_op *op = &slice->ops[i];

		op_to_req(slice, op, &shape);
		req = yonder_batch_add(slice->batch, &shape);
		if (!req)
			break;
		slice->reqs[i] = req;
		if (unlikely(req->status))
			continue;

		if (!i && slice->cancelled && op->flags & YONDER_OP_LINKED)
			req->status = -ECANCELED;
		else if (!op_copy_in(op, req))
			req->status = -EFAULT;
		/* What hangs on a result must not run if that cannot be delivered. */
		else if (i + 1 < nr && unlikely(op[1].flags & YONDER_OP_LINKED) &&
			 yonder_op_fetches(op) &&
			 fault_in_safe_writeable(u64_to_user_ptr(op->value), req->value_len))
			req->status = -EFAULT;
	}
	slice->nr = i;
}

/* Whether the slice is now larger than it was, for @nr operations. */
static bool slice_grow(struct slice *slice, u32 nr)
{
	struct yonder_tree *tree = slice->submitter->index->tree;
	u32 slots = max_t(u32, slice->slots, roundup_pow_of_two(nr)), i;
	struct yonder_batch *batch;
	struct yonder_req shape;
	size_t heap = 0;

	for (i = 0; i < nr; i++) {
		op_to_req(slice, &slice->ops[i], &shape);
		heap += yonder_req_room(tree, &shape);
	}
	heap = roundup_pow_of_two(clamp_t(size_t, max(heap, slice->heap), HEAP_MIN, HEAP_MAX));
	if (slots == slice->slots && heap == slice->heap)
		return false;

	batch = yonder_batch_create(tree, slots, heap);
	if (!batch)
		return false;
	yonder_batch_destroy(slice->batch);
	slice->batch = batch;
	slice->slots = slots;
	slice->heap = heap;
	return true;
}

static void slice_finish(struct work_struct *work);

static struct slice *slice_get(struct yonder_submitter *submitter)
{
	struct slice *slice;

	spin_lock(&submitter->lock);
	slice = list_first_entry_or_null(&submitter->idle, struct slice, node);
	if (slice) {
		list_del(&slice->node);
		submitter->nr_idle--;
	}
	spin_unlock(&submitter->lock);
	if (slice)
		return slice;

	slice = kvzalloc(sizeof(*slice), GFP_KERNEL_ACCOUNT);
	if (slice) {
		slice->submitter = submitter;
		INIT_WORK(&slice->finish, slice_finish);
	}
	return slice;
}

static void slice_free(struct slice *slice)
{
	yonder_batch_destroy(slice->batch);
	kvfree(slice);
}

static void slice_put(struct slice *slice)
{
	struct yonder_submitter *submitter = slice->submitter;
	bool keep;

	spin_lock(&submitter->lock);
	keep = submitter->nr_idle < IDLE_MAX;
	if (keep) {
		list_add(&slice->node, &submitter->idle);
		submitter->nr_idle++;
	}
	spin_unlock(&submitter->lock);
	if (!keep)
		slice_free(slice);
}

static void account(void *arg, u64 *counters)
{
	struct yonder_index *index = arg;
	u64 *mine = get_cpu_ptr(index->counters);
	u32 i;

	for (i = 0; i < YONDER_STAT_NR; i++) {
		mine[i] += counters[i];
		counters[i] = 0;
	}
	put_cpu_ptr(index->counters);
}

static void age_work(struct work_struct *work)
{
	struct yonder_submitter *submitter = container_of(work, typeof(*submitter), age.work);

	yonder_writeback_flush(submitter->writeback);
}

static void exit_work(struct work_struct *work)
{
	struct yonder_submitter *submitter = container_of(work, typeof(*submitter), exit_work);
	int asked = atomic_read_acquire(&submitter->exit_flushes);

	yonder_writeback_flush(submitter->writeback);
	WRITE_ONCE(submitter->exit_flushes_done, asked);
	fput(submitter->filp);
}

static bool batch_committing(void *batch)
{
	return yonder_batch_committing(batch);
}

/* Unlike a process that exits of its own accord, one that a signal ends waits out no outage. */
static bool out_of_patience(struct yonder_submitter *submitter, unsigned long since)
{
	return READ_ONCE(current->signal->group_exit_code) & 0x7f &&
	       time_after(jiffies, since + OUTAGE_PATIENCE) &&
	       yonder_object_has_server_down(submitter->index->object);
}

/*
 * A dying caller cannot sleep killably, so a worker writes its puts out. They must
 * not land on what is written after its death, so it waits, or else drops them.
 */
static void flush_for_exit(struct yonder_submitter *submitter)
{
	u32 progress = yonder_writeback_progress(submitter->writeback);
	int asked = atomic_inc_return(&submitter->exit_flushes);
	unsigned long since = jiffies;

	get_file(submitter->filp);
	if (!queue_work(submit_wq, &submitter->exit_work))
		fput(submitter->filp);

	while (READ_ONCE(submitter->exit_flushes_done) - asked < 0) {
		if (progress != yonder_writeback_progress(submitter->writeback)) {
			progress = yonder_writeback_progress(submitter->writeback);
			since = jiffies;
		} else if (out_of_patience(submitter, since)) {
			yonder_reap_wait(batch_committing,
					 yonder_writeback_abandon(submitter->writeback));
			break;
		}
		schedule_timeout_uninterruptible(1);
	}
}

static void slice_drop(struct slice *slice)
{
	struct file *filp = slice->submitter->filp;

	if (refcount_dec_and_test(&slice->finishers)) {
		slice_free(slice);
		fput(filp);
	}
}

/* A killed caller's tasks may hold locks, or be all that others wait for. */
static void slice_finish(struct work_struct *work)
{
	struct slice *slice = container_of(work, struct slice, finish);

	yonder_batch_run(slice->batch);
	account(slice->submitter->index, yonder_batch_counters(slice->batch));
	slice_drop(slice);
}

/* The caller has been killed. By the time that this returns, none of its writes can land. */
static void slice_abandon(struct slice *slice)
{
	refcount_set(&slice->finishers, 2);
	get_file(slice->submitter->filp);
	/* First, so that the batch keeps no lock while abandoning it sleeps. */
	queue_work(submit_wq, &slice->finish);
	yonder_batch_abandon(slice->batch);
	yonder_reap_wait(batch_committing, slice->batch);
	slice_drop(slice);
}

/* On -EINTR the slice is no longer the caller's. */
static int slice_run(struct slice *slice)
{
	struct yonder_submitter *submitter = slice->submitter;
	int err;

	if (unlikely(slice->late))
		yonder_batch_set_deadline(slice->batch, ktime_get_boottime_ns() + GRACE);

	if (submitter->writeback) {
		err = yonder_writeback_run(submitter->writeback, slice->batch);
		if (!delayed_work_pending(&submitter->age))
			queue_delayed_work(submit_wq, &submitter->age, WRITE_BACK_AGE);
	} else {
		err = yonder_batch_run(slice->batch);
	}

	if (likely(!err)) {
		account(submitter->index, yonder_batch_counters(slice->batch));
		return 0;
	}
	slice_abandon(slice);
	return err;
}

/* Find out before anything is done that its status could not be told. */
static bool ops_writable(struct yonder_op __user *ops, u32 nr)
{
	u32 i;

	for (i = 0; i < nr; i += PAGE_SIZE / sizeof(*ops))
		if (put_user(-ECANCELED, &ops[i].status))
			return false;
	return !put_user(0, &ops[nr - 1].result_flags);
}

static int slice_take(struct slice *slice, struct yonder_op __user *ops, u32 nr)
{
	nr = min_t(u32, nr, YONDER_BATCH_SLOTS_MAX);
	if (copy_from_user(slice->ops, ops, nr * sizeof(*ops)))
		return -EFAULT;

	slice->nr = 0;
	if (likely(nr <= slice->slots))
		slice_fill(slice, nr);
	if (unlikely(slice->nr < nr) && (slice_grow(slice, nr) || slice->batch))
		slice_fill(slice, nr);
	return slice->nr ? 0 : -ENOMEM;
}

static int slice_give(struct slice *slice, struct yonder_op __user *ops)
{
	u32 i;

	for (i = 0; i < slice->nr; i++) {
		op_copy_out(&slice->ops[i], slice->reqs[i]);
		slice->late |= slice->ops[i].status == -ETIMEDOUT;
	}
	slice->cancelled = slice->ops[i - 1].status;
	return copy_to_user(ops, slice->ops, slice->nr * sizeof(*ops)) ? -EFAULT : 0;
}

static void slice_note(struct slice *slice, u64 ns)
{
	struct yonder_index *index = slice->submitter->index;
	u32 i;

	yonder_latency_add(index->latency, ns, slice->nr);
	for (i = 0; trace_yonder_op_enabled() && i < slice->nr; i++)
		trace_yonder_op(index->object->desc.info.name, &slice->ops[i], ns);
}

int yonder_submit(struct yonder_submitter *submitter, struct yonder_submit submit)
{
	struct yonder_op __user *ops = u64_to_user_ptr(submit.ops);
	struct slice *slice;
	int err = 0;

	if (!ops_writable(ops, submit.nr))
		return -EFAULT;

	slice = slice_get(submitter);
	if (!slice)
		return -ENOMEM;
	slice->cancelled = false;
	slice->late = false;

	while (submit.nr && !err) {
		u64 start = ktime_get_ns();

		err = fatal_signal_pending(current) ? -EINTR : slice_take(slice, ops, submit.nr);
		if (err)
			break;
		if (slice_run(slice))
			return -EINTR;
		err = slice_give(slice, ops);
		slice_note(slice, ktime_get_ns() - start);
		ops += slice->nr;
		submit.nr -= slice->nr;
	}
	slice_put(slice);
	return err;
}

static int write_out(struct yonder_submitter *submitter,
		     int (*flush)(struct yonder_writeback *writeback))
{
	int err;

	if (!submitter->writeback)
		return 0;

	/* Puts that come after this arm the timer again. */
	cancel_delayed_work(&submitter->age);
	err = yonder_dying() ? -EINTR : flush(submitter->writeback);
	if (err == -EINTR)
		flush_for_exit(submitter);
	return err;
}

int yonder_submitter_sync(struct yonder_submitter *submitter)
{
	return write_out(submitter, yonder_writeback_sync);
}

int yonder_submitter_flush(struct yonder_submitter *submitter)
{
	return write_out(submitter, yonder_writeback_flush);
}

struct yonder_submitter *yonder_submitter_create(struct yonder_index *index, u32 open_flags,
						 struct file *filp)
{
	struct yonder_submitter *submitter = kzalloc(sizeof(*submitter), GFP_KERNEL_ACCOUNT);

	if (!submitter)
		return NULL;

	submitter->index = index;
	submitter->filp = filp;
	submitter->writable = open_flags & YONDER_OPEN_WRITE;
	INIT_DELAYED_WORK(&submitter->age, age_work);
	INIT_WORK(&submitter->exit_work, exit_work);
	spin_lock_init(&submitter->lock);
	INIT_LIST_HEAD(&submitter->idle);

	if (open_flags & YONDER_OPEN_WRITE_BACK) {
		submitter->writeback = yonder_writeback_create(index->tree, YONDER_WRITEBACK_BYTES,
							       account, index);
		if (!submitter->writeback) {
			kfree(submitter);
			return NULL;
		}
	}
	return submitter;
}

void yonder_submitter_destroy(struct yonder_submitter *submitter)
{
	struct slice *slice, *next;
	int err;

	/* A call that was under way when the file was closed may have held more puts back. */
	flush_delayed_work(&submitter->age);
	err = submitter->writeback ? yonder_writeback_error(submitter->writeback) : 0;
	if (err)
		pr_err("yonder: puts to '%s' that a write-back descriptor held were lost (%pe), and no sync has reported it\n",
		       submitter->index->object->desc.info.name, ERR_PTR(err));
	list_for_each_entry_safe(slice, next, &submitter->idle, node)
		slice_free(slice);
	yonder_writeback_destroy(submitter->writeback);
	kfree(submitter);
}

int __init yonder_submit_init(void)
{
	/* A killed caller's batch is inside a gate, which a swap disk's reconnect waits for. */
	submit_wq = alloc_workqueue("yonder_submit", WQ_UNBOUND | WQ_MEM_RECLAIM, WQ_MAX_ACTIVE);
	return submit_wq ? 0 : -ENOMEM;
}

void yonder_submit_exit(void)
{
	destroy_workqueue(submit_wq);
}
