// SPDX-License-Identifier: GPL-2.0-only
/*
 * A user's batch goes through the engine a subbatch at a time: copied in whole,
 * run, and copied out. So no operation touches user memory, and none holds a
 * lock across a page fault. Gets that the record cache can answer are taken out
 * first, and a subbatch with nothing else meets neither the engine nor the gate.
 */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/log2.h>
#include <linux/pagemap.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>

#include "api/index.h"
#include "api/op.h"
#include "api/uaccess.h"
#include "base/trace.h"
#include "cluster/event.h"
#include "cluster/reap.h"
#include "index/ops/writeback.h"
#include "object/conn.h"

#define HEAP_MIN	SZ_16K
#define HEAP_MAX	SZ_16M

/* Subbatches that a descriptor keeps for its threads. */
#define IDLE_MAX	64

/* The longest that a put is held back. */
#define WRITE_BACK_AGE	HZ

/* How long a killed caller waits for a write-out that stands still with its server down. */
#define OUTAGE_PATIENCE	(2 * HZ)
#define PROGRESS_CHECK	(HZ / 10)

/* Once a subbatch has waited out io_timeout, the others of its batch get this. */
#define GRACE		NSEC_PER_SEC

struct yonder_submitter {
	struct yonder_index *index;
	struct file *filp;
	struct yonder_records *records;	/* NULL with @writeback, whose gets look there first */
	struct yonder_writeback *writeback;
	struct delayed_work age;
	struct work_struct exit_work;
	atomic_t exit_flushes;		/* how often @exit_work has been asked for */
	int exit_flushes_done;		/* as of when it last began, once it has ended */
	u32 key_max;
	bool writable;
	struct yonder_subbatch *spare;		/* the one that was used last, unless it is taken */
	spinlock_t lock;		/* guards what follows */
	u32 nr_idle;
	struct list_head idle;
};

/* As much of a batch as runs at once. Its memory grows to fit, and is used again. */
struct yonder_subbatch {
	struct list_head node;
	struct yonder_submitter *submitter;
	struct yonder_batch *batch;
	u32 slots;
	size_t heap;
	struct yonder_op __user *user;	/* where @ops came from */
	u32 nr_user;			/* of those, and of the rest of the batch */
	u64 start;			/* when @ops were taken */
	u32 nr;				/* of @ops */
	u32 nr_left;			/* of those, for the engine: in @left and @reqs */
	u32 nr_cut;			/* more of @ops, for which the engine had no room */
	u32 nr_cut_left;		/* of those, in @left */
	bool cancelled;			/* the operation before this subbatch failed */
	bool late;			/* one before it timed out */
	struct work_struct finish;
	refcount_t finishers;		/* a dying caller, and @finish */
	struct yonder_op *left[YONDER_BATCH_SLOTS_MAX];
	struct yonder_req *reqs[YONDER_BATCH_SLOTS_MAX];
	struct yonder_op ops[YONDER_BATCH_SLOTS_MAX];
	u8 key[YONDER_KEY_MAX] __aligned(8);
	struct yonder_records_reader reader;
};

static struct workqueue_struct *submit_wq;

static void op_to_req(const struct yonder_subbatch *sub, const struct yonder_op *op,
		      struct yonder_req *req)
{
	const struct yonder_submitter *submitter = sub->submitter;

	yonder_op_to_req(op, req, submitter->key_max, submitter->writable);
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

static bool op_has_follower(const struct yonder_subbatch *sub, const struct yonder_op *op)
{
	return op + 1 < sub->ops + sub->nr && unlikely(op[1].flags & YONDER_OP_LINKED);
}

/* Whether the record cache has answered @op. A chain is left whole to the engine. */
static bool op_answer(struct yonder_subbatch *sub, struct yonder_op *op)
{
	struct yonder_records_reader *reader = &sub->reader;
	int len;

	if (op->opcode > YONDER_OP_DELETE || op->key_len > YONDER_KEY_MAX ||
	    !yonder_copy_in(sub->key, op->key, op->key_len))
		return false;
	if (!yonder_records_may_answer(op) || op_has_follower(sub, op)) {
		yonder_records_read_pass(reader, sub->key, op->key_len);
		return false;
	}

	len = yonder_records_read(reader, sub->key, op->key_len);
	if (len == YONDER_RECORDS_MISS)
		return false;
	if (!yonder_records_answer(op, len) &&
	    !yonder_copy_out(op->value, (u8 *)reader->value, len)) {
		op->status = -EFAULT;
		op->result_len = 0;
	}
	return true;
}

/* Answer the gets that hit, and list the operations that are left. @now is since the call. */
static void subbatch_answer(struct yonder_subbatch *sub, u64 now)
{
	struct yonder_op *op, *end = sub->ops + sub->nr, **left = sub->left;
	struct yonder_records *records = sub->submitter->records;

	/* Nothing that comes after the last get can be overtaken. */
	if (records && yonder_records_read_begin(&sub->reader, records, now))
		while (end > sub->ops && end[-1].opcode != YONDER_OP_GET)
			end--;
	else
		end = sub->ops;

	for (op = sub->ops; op < end; op++)
		if (!op_answer(sub, op))
			*left++ = op;
	for (; op < sub->ops + sub->nr; op++)
		*left++ = op;
	sub->nr_left = left - sub->left;
}

/* Give the engine as many of the operations that are left as fit. Returns how many. */
static u32 subbatch_fill(struct yonder_subbatch *sub)
{
	struct yonder_req shape, *req;
	u32 i;

	yonder_batch_reset(sub->batch);
	for (i = 0; i < sub->nr_left; i++) {
		const struct yonder_op *op = sub->left[i];

		op_to_req(sub, op, &shape);
		req = yonder_batch_add(sub->batch, &shape);
		if (!req)
			break;
		sub->reqs[i] = req;
		if (unlikely(req->status))
			continue;

		if (unlikely(op->flags & YONDER_OP_LINKED) && op == sub->ops && sub->cancelled)
			req->status = -ECANCELED;
		else if (unlikely(op->opcode == YONDER_OP_LOAD) && sub->nr > 1)
			req->status = -EINVAL;
		else if (!op_copy_in(op, req))
			req->status = -EFAULT;
		/* What hangs on a result must not run if that cannot be delivered. */
		else if (op_has_follower(sub, op) && yonder_op_fetches(op) &&
			 fault_in_safe_writeable(u64_to_user_ptr(op->value), req->value_len))
			req->status = -EFAULT;
	}
	return i;
}

/* Whether the subbatch is now larger than it was, for the operations that are left. */
static bool subbatch_grow(struct yonder_subbatch *sub)
{
	u32 slots = max_t(u32, sub->slots, roundup_pow_of_two(sub->nr_left)), i;
	struct yonder_tree *tree = sub->submitter->index->tree;
	struct yonder_batch *batch;
	struct yonder_req shape;
	size_t heap = 0;

	for (i = 0; i < sub->nr_left; i++) {
		op_to_req(sub, sub->left[i], &shape);
		heap += yonder_req_room(tree, &shape);
	}
	heap = roundup_pow_of_two(clamp_t(size_t, max(heap, sub->heap), HEAP_MIN, HEAP_MAX));
	if (slots == sub->slots && heap == sub->heap)
		return false;

	batch = yonder_batch_create(tree, slots, heap);
	if (!batch)
		return false;
	yonder_batch_destroy(sub->batch);
	sub->batch = batch;
	sub->slots = slots;
	sub->heap = heap;
	return true;
}

static void subbatch_finish(struct work_struct *work);

static struct yonder_subbatch *subbatch_get(struct yonder_submitter *submitter)
{
	struct yonder_subbatch *sub = xchg(&submitter->spare, NULL);

	if (likely(sub))
		return sub;

	spin_lock(&submitter->lock);
	sub = list_first_entry_or_null(&submitter->idle, struct yonder_subbatch, node);
	if (sub) {
		list_del(&sub->node);
		submitter->nr_idle--;
	}
	spin_unlock(&submitter->lock);
	if (sub)
		return sub;

	sub = kvzalloc(sizeof(*sub), GFP_KERNEL_ACCOUNT);
	if (sub) {
		sub->submitter = submitter;
		INIT_WORK(&sub->finish, subbatch_finish);
	}
	return sub;
}

static void subbatch_free(struct yonder_subbatch *sub)
{
	yonder_batch_destroy(sub->batch);
	kvfree(sub);
}

static void subbatch_put(struct yonder_subbatch *sub)
{
	struct yonder_submitter *submitter = sub->submitter;
	bool keep;

	if (likely(!cmpxchg(&submitter->spare, NULL, sub)))
		return;

	spin_lock(&submitter->lock);
	keep = submitter->nr_idle < IDLE_MAX;
	if (keep) {
		list_add(&sub->node, &submitter->idle);
		submitter->nr_idle++;
	}
	spin_unlock(&submitter->lock);
	if (!keep)
		subbatch_free(sub);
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
	yonder_event_signal();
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

	while (!wait_event_timeout(yonder_event_wq,
				   READ_ONCE(submitter->exit_flushes_done) - asked >= 0,
				   PROGRESS_CHECK)) {
		if (progress != yonder_writeback_progress(submitter->writeback)) {
			progress = yonder_writeback_progress(submitter->writeback);
			since = jiffies;
		} else if (out_of_patience(submitter, since)) {
			yonder_reap_wait(batch_committing,
					 yonder_writeback_abandon(submitter->writeback));
			break;
		}
	}
}

static void subbatch_drop(struct yonder_subbatch *sub)
{
	struct file *filp = sub->submitter->filp;

	if (refcount_dec_and_test(&sub->finishers)) {
		subbatch_free(sub);
		fput(filp);
	}
}

/* A killed caller's operations may hold locks, or be all that others wait for. */
static void subbatch_finish(struct work_struct *work)
{
	struct yonder_subbatch *sub = container_of(work, struct yonder_subbatch, finish);

	yonder_batch_run(sub->batch);
	yonder_index_account(sub->submitter->index, yonder_batch_counters(sub->batch));
	subbatch_drop(sub);
}

/* The caller has been killed. By the time that this returns, none of its writes can land. */
static void subbatch_abandon(struct yonder_subbatch *sub)
{
	refcount_set(&sub->finishers, 2);
	get_file(sub->submitter->filp);
	/* First, so that the batch keeps no lock while abandoning it sleeps. */
	queue_work(submit_wq, &sub->finish);
	yonder_batch_abandon(sub->batch);
	yonder_reap_wait(batch_committing, sub->batch);
	subbatch_drop(sub);
}

/* On -EINTR the subbatch is no longer the caller's. */
static int subbatch_run(struct yonder_subbatch *sub)
{
	struct yonder_submitter *submitter = sub->submitter;
	int err;

	if (submitter->writeback) {
		err = yonder_writeback_run(submitter->writeback, sub->batch);
		if (!delayed_work_pending(&submitter->age))
			queue_delayed_work(submit_wq, &submitter->age, WRITE_BACK_AGE);
	} else {
		err = yonder_batch_run(sub->batch);
	}

	if (unlikely(err))
		subbatch_abandon(sub);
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

/* Go on with what was cut off the last subbatch. Its hits must not be answered twice. */
static void subbatch_take_cut(struct yonder_subbatch *sub)
{
	memmove(sub->ops, sub->ops + sub->nr, sub->nr_cut * sizeof(*sub->ops));
	for (u32 i = 0; i < sub->nr_cut_left; i++)
		sub->left[i] = sub->left[sub->nr_left + i] - sub->nr;
	sub->nr = sub->nr_cut;
	sub->nr_left = sub->nr_cut_left;
	sub->nr_cut = 0;
}

static int subbatch_take(struct yonder_subbatch *sub)
{
	if (fatal_signal_pending(current))
		return -EINTR;
	sub->start = ktime_get_boottime_ns();
	if (unlikely(sub->nr_cut)) {
		subbatch_take_cut(sub);
		return 0;
	}
	sub->nr = min_t(u32, sub->nr_user, YONDER_BATCH_SLOTS_MAX);
	if (!yonder_copy_in((u8 *)sub->ops, (uintptr_t)sub->user, sub->nr * sizeof(*sub->ops)))
		return -EFAULT;
	subbatch_answer(sub, sub->start);
	return 0;
}

/* The subbatch ends before the first operation that the engine has no room for. */
static int subbatch_prepare(struct yonder_subbatch *sub)
{
	u32 nr = 0;

	if (likely(sub->nr_left <= sub->slots))
		nr = subbatch_fill(sub);
	if (likely(nr == sub->nr_left))
		return 0;

	if (subbatch_grow(sub) || sub->batch)
		nr = subbatch_fill(sub);
	if (nr < sub->nr_left) {
		sub->nr_cut = sub->ops + sub->nr - sub->left[nr];
		sub->nr_cut_left = sub->nr_left - nr;
		sub->nr -= sub->nr_cut;
		sub->nr_left = nr;
	}
	return nr ? 0 : -ENOMEM;
}

static void subbatch_note(struct yonder_subbatch *sub, u64 ns)
{
	struct yonder_index *index = sub->submitter->index;
	u32 i;

	if (sub->nr > sub->nr_left)
		yonder_records_read_end(&sub->reader, sub->nr - sub->nr_left);
	yonder_latency_add(&index->stats->latency, ns, sub->nr);
	for (i = 0; trace_yonder_op_enabled() && i < sub->nr; i++)
		trace_yonder_op(index->object->desc.info.name, &sub->ops[i], ns);
}

static int subbatch_give(struct yonder_subbatch *sub)
{
	bool copied;

	if (sub->nr_left)
		yonder_index_account(sub->submitter->index, yonder_batch_counters(sub->batch));
	for (u32 i = 0; i < sub->nr_left; i++) {
		op_copy_out(sub->left[i], sub->reqs[i]);
		sub->late |= sub->left[i]->status == -ETIMEDOUT;
	}
	sub->cancelled = sub->ops[sub->nr - 1].status;
	copied = yonder_copy_out((uintptr_t)sub->user, (u8 *)sub->ops, sub->nr * sizeof(*sub->ops));
	subbatch_note(sub, ktime_get_boottime_ns() - sub->start);
	sub->user += sub->nr;
	sub->nr_user -= sub->nr;
	return copied ? 0 : -EFAULT;
}

struct yonder_subbatch *yonder_subbatch_begin(struct yonder_submitter *submitter,
					      struct yonder_submit submit)
{
	struct yonder_op __user *ops = u64_to_user_ptr(submit.ops);
	struct yonder_subbatch *sub;

	if (!ops_writable(ops, submit.nr))
		return ERR_PTR(-EFAULT);
	sub = subbatch_get(submitter);
	if (!sub)
		return ERR_PTR(-ENOMEM);
	sub->user = ops;
	sub->nr_user = submit.nr;
	sub->nr = 0;
	sub->nr_cut = 0;
	sub->cancelled = false;
	sub->late = false;
	return sub;
}

struct yonder_batch *yonder_subbatch_next(struct yonder_subbatch *sub)
{
	int err;

	do {
		err = sub->nr ? subbatch_give(sub) : 0;
		if (err || !sub->nr_user)
			return ERR_PTR(err);
		err = subbatch_take(sub);
		if (err)
			return ERR_PTR(err);
	} while (!sub->nr_left);

	err = subbatch_prepare(sub);
	if (err)
		return ERR_PTR(err);
	if (unlikely(sub->late))
		yonder_batch_set_deadline(sub->batch, ktime_get_boottime_ns() + GRACE);
	return sub->batch;
}

int yonder_subbatch_run_rest(struct yonder_subbatch *sub, struct yonder_batch *batch)
{
	for (; !IS_ERR_OR_NULL(batch); batch = yonder_subbatch_next(sub))
		if (subbatch_run(sub))
			return -EINTR;
	subbatch_put(sub);
	return PTR_ERR_OR_ZERO(batch);
}

void yonder_subbatch_discard(struct yonder_subbatch *sub)
{
	yonder_index_account(sub->submitter->index, yonder_batch_counters(sub->batch));
	subbatch_free(sub);
}

int yonder_submit(struct yonder_submitter *submitter, struct yonder_submit submit)
{
	struct yonder_subbatch *sub = yonder_subbatch_begin(submitter, submit);

	if (IS_ERR(sub))
		return PTR_ERR(sub);
	return yonder_subbatch_run_rest(sub, yonder_subbatch_next(sub));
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
	submitter->key_max = yonder_tree_key_max(index->tree);
	submitter->writable = open_flags & YONDER_OPEN_WRITE;
	INIT_DELAYED_WORK(&submitter->age, age_work);
	INIT_WORK(&submitter->exit_work, exit_work);
	spin_lock_init(&submitter->lock);
	INIT_LIST_HEAD(&submitter->idle);

	if (open_flags & YONDER_OPEN_WRITE_BACK) {
		submitter->writeback = yonder_writeback_create(index->tree, YONDER_WRITEBACK_BYTES,
							       yonder_index_account, index);
		if (!submitter->writeback) {
			kfree(submitter);
			return NULL;
		}
	} else {
		submitter->records = yonder_tree_records(index->tree);
	}
	return submitter;
}

void yonder_submitter_destroy(struct yonder_submitter *submitter)
{
	struct yonder_subbatch *sub, *next;
	int err;

	/* A call that was under way when the file was closed may have held more puts back. */
	flush_delayed_work(&submitter->age);
	err = submitter->writeback ? yonder_writeback_error(submitter->writeback) : 0;
	if (err)
		pr_err("yonder: puts to '%s' that a write-back descriptor held were lost (%pe), and no sync has reported it\n",
		       submitter->index->object->desc.info.name, ERR_PTR(err));
	if (submitter->spare)
		subbatch_free(submitter->spare);
	list_for_each_entry_safe(sub, next, &submitter->idle, node)
		subbatch_free(sub);
	yonder_writeback_destroy(submitter->writeback);
	kfree(submitter);
}

int yonder_submit_init(void)
{
	/* A killed caller's batch is inside a gate, which a swap disk's reconnect waits for. */
	submit_wq = alloc_workqueue("yonder_submit", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS,
				    WQ_MAX_ACTIVE);
	return submit_wq ? 0 : -ENOMEM;
}

void yonder_submit_exit(void)
{
	destroy_workqueue(submit_wq);
}
