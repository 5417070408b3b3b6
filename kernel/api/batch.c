// SPDX-License-Identifier: GPL-2.0-only
/*
 * A user's batch goes through the engine a window at a time: copied in whole,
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
#include "api/copy.h"
#include "api/file.h"
#include "api/op.h"
#include "base/latency.h"
#include "base/trace.h"
#include "cluster/reap.h"
#include "index/ops/writeback.h"
#include "index/tree/tree.h"
#include "object/conn.h"
#include "object/object.h"

#define HEAP_MIN	SZ_16K
#define HEAP_MAX	SZ_16M

/* Windows that a descriptor keeps for its threads. */
#define IDLE_MAX	64

/* The longest that a put is held back. */
#define WRITE_BACK_AGE	HZ

/* How long a killed caller waits for a write-out that stands still with its server down. */
#define OUTAGE_PATIENCE	(2 * HZ)

/* Once a window has waited out io_timeout, the others of its batch get this. */
#define GRACE		NSEC_PER_SEC

struct yonder_submitter {
	struct yonder_index *index;
	struct file *filp;
	struct yonder_stage *stage;
	struct delayed_work age;
	struct work_struct orphan;
	atomic_t orphans;		/* how often @orphan has been asked for */
	int orphans_done;		/* as of when it last began, once it has ended */
	bool writable;
	spinlock_t lock;		/* guards what follows */
	u32 nr_idle;
	struct list_head idle;
};

/* One thread's memory for running batches. It grows to fit, and is used again. */
struct window {
	struct list_head node;
	struct yonder_submitter *submitter;
	struct yonder_batch *batch;
	u32 slots;
	size_t heap;
	u32 nr;
	bool cancelled;			/* the operation before this window failed */
	bool late;			/* one before it timed out */
	struct work_struct finish;
	refcount_t finishers;		/* a dying caller, and @finish */
	struct yonder_req *reqs[YONDER_BATCH_SLOTS_MAX];
	struct yonder_op ops[YONDER_BATCH_SLOTS_MAX];
};

static struct workqueue_struct *leftovers;

static void op_to_req(const struct window *window, const struct yonder_op *op,
		      struct yonder_req *req)
{
	const struct yonder_submitter *submitter = window->submitter;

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
static void window_fill(struct window *window, u32 nr)
{
	struct yonder_req shape, *req;
	u32 i;

	yonder_batch_reset(window->batch);
	for (i = 0; i < nr; i++) {
		const struct yonder_op *op = &window->ops[i];

		op_to_req(window, op, &shape);
		req = yonder_batch_add(window->batch, &shape);
		if (!req)
			break;
		window->reqs[i] = req;
		if (unlikely(req->status))
			continue;

		if (!i && window->cancelled && op->flags & YONDER_OP_LINKED)
			req->status = -ECANCELED;
		else if (!op_copy_in(op, req))
			req->status = -EFAULT;
		/* What hangs on a result must not run if that cannot be delivered. */
		else if (i + 1 < nr && unlikely(op[1].flags & YONDER_OP_LINKED) &&
			 yonder_op_fetches(op) &&
			 fault_in_safe_writeable(u64_to_user_ptr(op->value), req->value_len))
			req->status = -EFAULT;
	}
	window->nr = i;
}

/* Whether the window is now larger than it was, for @nr operations. */
static bool window_grow(struct window *window, u32 nr)
{
	struct yonder_tree *tree = window->submitter->index->tree;
	u32 slots = max_t(u32, window->slots, roundup_pow_of_two(nr)), i;
	struct yonder_batch *batch;
	struct yonder_req shape;
	size_t heap = 0;

	for (i = 0; i < nr; i++) {
		op_to_req(window, &window->ops[i], &shape);
		heap += yonder_req_room(tree, &shape);
	}
	heap = roundup_pow_of_two(clamp_t(size_t, max(heap, window->heap), HEAP_MIN, HEAP_MAX));
	if (slots == window->slots && heap == window->heap)
		return false;

	batch = yonder_batch_create(tree, slots, heap);
	if (!batch)
		return false;
	yonder_batch_destroy(window->batch);
	window->batch = batch;
	window->slots = slots;
	window->heap = heap;
	return true;
}

static void window_finish(struct work_struct *work);

static struct window *window_get(struct yonder_submitter *submitter)
{
	struct window *window;

	spin_lock(&submitter->lock);
	window = list_first_entry_or_null(&submitter->idle, struct window, node);
	if (window) {
		list_del(&window->node);
		submitter->nr_idle--;
	}
	spin_unlock(&submitter->lock);
	if (window)
		return window;

	window = kvzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);
	if (window) {
		window->submitter = submitter;
		INIT_WORK(&window->finish, window_finish);
	}
	return window;
}

static void window_free(struct window *window)
{
	yonder_batch_destroy(window->batch);
	kvfree(window);
}

static void window_put(struct window *window)
{
	struct yonder_submitter *submitter = window->submitter;
	bool keep;

	spin_lock(&submitter->lock);
	keep = submitter->nr_idle < IDLE_MAX;
	if (keep) {
		list_add(&window->node, &submitter->idle);
		submitter->nr_idle++;
	}
	spin_unlock(&submitter->lock);
	if (!keep)
		window_free(window);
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

	yonder_stage_flush(submitter->stage);
}

static void orphan_work(struct work_struct *work)
{
	struct yonder_submitter *submitter = container_of(work, typeof(*submitter), orphan);
	int asked = atomic_read_acquire(&submitter->orphans);

	yonder_stage_flush(submitter->stage);
	WRITE_ONCE(submitter->orphans_done, asked);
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
static void orphan_puts(struct yonder_submitter *submitter)
{
	u32 progress = yonder_stage_progress(submitter->stage);
	int asked = atomic_inc_return(&submitter->orphans);
	unsigned long since = jiffies;

	get_file(submitter->filp);
	if (!queue_work(leftovers, &submitter->orphan))
		fput(submitter->filp);

	while (READ_ONCE(submitter->orphans_done) - asked < 0) {
		if (progress != yonder_stage_progress(submitter->stage)) {
			progress = yonder_stage_progress(submitter->stage);
			since = jiffies;
		} else if (out_of_patience(submitter, since)) {
			yonder_reap_wait(batch_committing, yonder_stage_abandon(submitter->stage));
			break;
		}
		schedule_timeout_uninterruptible(1);
	}
}

static void window_drop(struct window *window)
{
	struct file *filp = window->submitter->filp;

	if (refcount_dec_and_test(&window->finishers)) {
		window_free(window);
		fput(filp);
	}
}

/* A killed caller's tasks may hold locks, or be all that others wait for. */
static void window_finish(struct work_struct *work)
{
	struct window *window = container_of(work, struct window, finish);

	yonder_batch_run(window->batch);
	account(window->submitter->index, yonder_batch_counters(window->batch));
	window_drop(window);
}

/* The caller has been killed. By the time that this returns, none of its writes can land. */
static void window_abandon(struct window *window)
{
	refcount_set(&window->finishers, 2);
	get_file(window->submitter->filp);
	/* First, so that the batch keeps no lock while abandoning it sleeps. */
	queue_work(leftovers, &window->finish);
	yonder_batch_abandon(window->batch);
	yonder_reap_wait(batch_committing, window->batch);
	window_drop(window);
}

/* On -EINTR the window is no longer the caller's. */
static int window_run(struct window *window)
{
	struct yonder_submitter *submitter = window->submitter;
	int err;

	if (unlikely(window->late))
		yonder_batch_set_deadline(window->batch, ktime_get_boottime_ns() + GRACE);

	if (submitter->stage) {
		err = yonder_stage_run(submitter->stage, window->batch);
		if (!delayed_work_pending(&submitter->age))
			queue_delayed_work(leftovers, &submitter->age, WRITE_BACK_AGE);
	} else {
		err = yonder_batch_run(window->batch);
	}

	if (likely(!err)) {
		account(submitter->index, yonder_batch_counters(window->batch));
		return 0;
	}
	window_abandon(window);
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

static int window_take(struct window *window, struct yonder_op __user *ops, u32 nr)
{
	nr = min_t(u32, nr, YONDER_BATCH_SLOTS_MAX);
	if (copy_from_user(window->ops, ops, nr * sizeof(*ops)))
		return -EFAULT;

	window->nr = 0;
	if (likely(nr <= window->slots))
		window_fill(window, nr);
	if (unlikely(window->nr < nr) && (window_grow(window, nr) || window->batch))
		window_fill(window, nr);
	return window->nr ? 0 : -ENOMEM;
}

static int window_give(struct window *window, struct yonder_op __user *ops)
{
	u32 i;

	for (i = 0; i < window->nr; i++) {
		op_copy_out(&window->ops[i], window->reqs[i]);
		window->late |= window->ops[i].status == -ETIMEDOUT;
	}
	window->cancelled = window->ops[i - 1].status;
	return copy_to_user(ops, window->ops, window->nr * sizeof(*ops)) ? -EFAULT : 0;
}

static void window_note(struct window *window, u64 ns)
{
	struct yonder_index *index = window->submitter->index;
	u32 i;

	yonder_latency_add(index->latency, ns, window->nr);
	for (i = 0; trace_yonder_op_enabled() && i < window->nr; i++)
		trace_yonder_op(index->object->desc.info.name, &window->ops[i], ns);
}

int yonder_submit(struct yonder_submitter *submitter, struct yonder_submit submit)
{
	struct yonder_op __user *ops = u64_to_user_ptr(submit.ops);
	struct window *window;
	int err = 0;

	if (!ops_writable(ops, submit.nr))
		return -EFAULT;

	window = window_get(submitter);
	if (!window)
		return -ENOMEM;
	window->cancelled = false;
	window->late = false;

	while (submit.nr && !err) {
		u64 start = ktime_get_ns();

		err = fatal_signal_pending(current) ? -EINTR : window_take(window, ops, submit.nr);
		if (err)
			break;
		if (window_run(window))
			return -EINTR;
		err = window_give(window, ops);
		window_note(window, ktime_get_ns() - start);
		ops += window->nr;
		submit.nr -= window->nr;
	}
	window_put(window);
	return err;
}

static int write_out(struct yonder_submitter *submitter, int (*flush)(struct yonder_stage *stage))
{
	int err;

	if (!submitter->stage)
		return 0;

	/* Puts that come after this arm the timer again. */
	cancel_delayed_work(&submitter->age);
	err = yonder_dying() ? -EINTR : flush(submitter->stage);
	if (err == -EINTR)
		orphan_puts(submitter);
	return err;
}

int yonder_submitter_sync(struct yonder_submitter *submitter)
{
	return write_out(submitter, yonder_stage_sync);
}

int yonder_submitter_flush(struct yonder_submitter *submitter)
{
	return write_out(submitter, yonder_stage_flush);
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
	INIT_WORK(&submitter->orphan, orphan_work);
	spin_lock_init(&submitter->lock);
	INIT_LIST_HEAD(&submitter->idle);

	if (open_flags & YONDER_OPEN_WRITE_BACK) {
		submitter->stage = yonder_stage_create(index->tree, YONDER_STAGE_BYTES,
						       account, index);
		if (!submitter->stage) {
			kfree(submitter);
			return NULL;
		}
	}
	return submitter;
}

void yonder_submitter_destroy(struct yonder_submitter *submitter)
{
	struct window *window, *next;
	int err;

	/* A call that was under way when the file was closed may have held more puts back. */
	flush_delayed_work(&submitter->age);
	err = submitter->stage ? yonder_stage_error(submitter->stage) : 0;
	if (err)
		pr_err("yonder: puts to '%s' that a write-back descriptor held were lost (%pe), and no sync has reported it\n",
		       submitter->index->object->desc.info.name, ERR_PTR(err));
	list_for_each_entry_safe(window, next, &submitter->idle, node)
		window_free(window);
	yonder_stage_destroy(submitter->stage);
	kfree(submitter);
}

int __init yonder_submit_init(void)
{
	/* A killed caller's batch is inside a gate, which a swap disk's reconnect waits for. */
	leftovers = alloc_workqueue("yonder_submit", WQ_UNBOUND | WQ_MEM_RECLAIM, WQ_MAX_ACTIVE);
	return leftovers ? 0 : -ENOMEM;
}

void yonder_submit_exit(void)
{
	destroy_workqueue(leftovers);
}
