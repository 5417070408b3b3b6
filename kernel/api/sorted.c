// SPDX-License-Identifier: GPL-2.0-only
/*
 * YONDER_IOC_PUT_SORTED: a long run of puts, which goes to the tree as the write log's do, with one
 * rewrite of a leaf for all that fall in it. The run is cut into parts, and a worker applies each
 * while the caller copies the next in. A caller that is killed abandons them, and leaves the
 * workers to clear up.
 */
#include <linux/completion.h>
#include <linux/file.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "api/index.h"
#include "api/ioctl.h"
#include "api/op.h"
#include "api/uaccess.h"
#include "cluster/reap.h"
#include "index/ops/apply.h"
#include "index/tree/private.h"

/* Each part has a batch of some megabytes to set up, which only many puts repay. */
#define PARTS_MAX	4
#define PART_MIN	16384

/**
 * struct part - the puts that one worker applies
 * @work: applies @writes
 * @done: it has
 * @users: the caller, and @work while it is queued or runs
 * @file: held for as long as the part is
 * @batch: for yonder_apply(); NULL unless @work has been queued
 * @places: for each of @writes, the number of its operation
 * @data: where the next key and value go, each aligned to a word
 * @end: of the room for those
 * @nr: of @writes
 * @writes: the puts that were taken
 */
struct part {
	struct work_struct work;
	struct completion done;
	refcount_t users;
	struct yonder_file *file;
	struct yonder_batch *batch;
	u32 *places;
	u8 *data;
	u8 *end;
	u32 nr;
	struct yonder_write writes[];
};

/* One call of the ioctl. */
struct sorted_run {
	struct yonder_file *file;
	struct yonder_op __user *ops;
	u32 nr;				/* of @ops that have been taken or passed over */
	struct yonder_key last;		/* of those that have been taken */
	u32 nr_parts;
	struct part *parts[PARTS_MAX];
};

static struct workqueue_struct *sorted_wq;

static void part_put(struct part *part)
{
	if (!refcount_dec_and_test(&part->users))
		return;
	yonder_batch_destroy(part->batch);
	fput(part->file->filp);
	kvfree(part);
}

static void part_work(struct work_struct *work)
{
	struct part *part = container_of(work, struct part, work);
	u64 *counters = yonder_batch_counters(part->batch);

	yonder_apply(part->batch, part->writes, part->nr, 0);
	counters[YONDER_STAT_PUTS] = part->nr;
	yonder_index_account(part->file->index, counters);
	complete(&part->done);
	part_put(part);
}

static struct part *part_create(struct yonder_file *file, u32 nr)
{
	size_t size = min_t(u32, nr * (YONDER_KEY_MAX + YONDER_VALUE_SHORT), YONDER_LOAD_MAX);
	struct part *part;

	part = kvmalloc(struct_size(part, writes, nr) + size + nr * sizeof(*part->places),
			GFP_KERNEL_ACCOUNT);
	if (!part)
		return NULL;
	*part = (struct part){ .file = file, .data = (u8 *)&part->writes[nr] };
	part->end = part->data + size;
	part->places = (u32 *)part->end;
	INIT_WORK(&part->work, part_work);
	init_completion(&part->done);
	refcount_set(&part->users, 1);
	get_file(file->filp);
	return part;
}

/* Take @op, or pass it over if its value is far. False if the run must end before it. */
static bool part_take(struct part *part, struct sorted_run *run, const struct yonder_op *op)
{
	const struct yonder_format *fmt = &run->file->index->tree->fmt;
	struct yonder_key key = { part->data, op->key_len };
	u8 *value = part->data + ALIGN(key.len, sizeof(long));
	struct yonder_req req;
	size_t room;

	yonder_op_to_req(op, &req, yonder_key_max(fmt), true);
	if (req.opcode != YONDER_OP_PUT || req.flags)
		return false;
	if (yonder_value_is_far(fmt, key.len, op->value_len))
		return true;

	room = value - part->data + ALIGN(op->value_len, sizeof(long));
	if (room > (size_t)(part->end - part->data) ||
	    !yonder_copy_in(part->data, op->key, key.len) ||
	    !yonder_copy_in(value, op->value, op->value_len) || yonder_key_cmp(run->last, key) >= 0)
		return false;
	run->last = key;
	part->data += room;
	part->places[part->nr] = run->nr;
	part->writes[part->nr++] = (struct yonder_write){ key.data, value, key.len, op->value_len };
	return true;
}

/* Go on with the run, up to operation @end. Whether a status can be told is found out first. */
static int part_fill(struct part *part, struct sorted_run *run, u32 end)
{
	struct yonder_op op;

	for (; run->nr < end; run->nr++) {
		struct yonder_op __user *user = &run->ops[run->nr];

		if (!yonder_copy_in((u8 *)&op, (uintptr_t)user, sizeof(op)) ||
		    put_user(-ECANCELED, &user->status))
			return -EFAULT;
		if (!part_take(part, run, &op))
			break;
		if (!(run->nr % YONDER_BATCH_SLOTS_MAX))
			cond_resched();
	}
	return 0;
}

static int run_start_part(struct sorted_run *run, u32 end)
{
	struct part *part = part_create(run->file, end - run->nr);
	int err;

	if (!part)
		return -ENOMEM;
	run->parts[run->nr_parts++] = part;
	err = part_fill(part, run, end);
	if (err || !part->nr)
		return err;
	part->batch = yonder_load_batch_create(run->file->index->tree);
	if (!part->batch)
		return -ENOMEM;
	refcount_inc(&part->users);
	queue_work(sorted_wq, &part->work);
	return 0;
}

/* Start on as many of @nr operations as can be. An error after the first part only ends the run. */
static int run_start(struct sorted_run *run, u32 nr)
{
	u32 parts = clamp_t(u32, nr / PART_MIN, 1, min_t(u32, num_online_cpus(), PARTS_MAX));

	for (u32 i = 1; i <= parts; i++) {
		u32 start = run->nr, end = nr * i / parts;
		int err = run_start_part(run, end);

		if (err) {
			run->nr = start;
			return start ? 0 : err;
		}
		if (run->nr < end)
			break;
	}
	return 0;
}

static bool run_committing(void *arg)
{
	const struct sorted_run *run = arg;

	for (u32 i = 0; i < run->nr_parts; i++)
		if (run->parts[i]->batch && yonder_batch_committing(run->parts[i]->batch))
			return true;
	return false;
}

/* The caller has been killed. By the time that this returns, none of its puts can land. */
static void run_abandon(struct sorted_run *run)
{
	for (u32 i = 0; i < run->nr_parts; i++)
		if (run->parts[i]->batch)
			yonder_batch_abandon_nosync(run->parts[i]->batch);
	synchronize_rcu();
	yonder_reap_wait(run_committing, run);
}

static int run_finish(struct sorted_run *run)
{
	int err = 0;

	for (u32 i = 0; i < run->nr_parts; i++) {
		struct part *part = run->parts[i];

		if (!part->batch)
			continue;
		if (wait_for_completion_killable(&part->done)) {
			run_abandon(run);
			return -EINTR;
		}
		for (u32 j = 0; j < part->nr && !err; j++)
			err = put_user(part->writes[j].status, &run->ops[part->places[j]].status);
	}
	return err;
}

int yonder_ioctl_put_sorted(struct yonder_file *file, const void __user *user)
{
	struct sorted_run run = { file };
	struct yonder_submit submit;
	int err;

	if (copy_from_user(&submit, user, sizeof(submit)))
		return -EFAULT;
	if (!yonder_bound_index(file))
		return -EBADFD;
	if (!(file->flags & YONDER_OPEN_WRITE))
		return -EBADF;
	if (submit.flags)
		return -EINVAL;
	if (submit.nr > YONDER_PUTS_MAX)
		return -E2BIG;
	/* Puts that were held back come first. The next sync reports any that are lost. */
	if (yonder_submitter_flush(file->submitter) == -EINTR)
		return -EINTR;

	run.ops = u64_to_user_ptr(submit.ops);
	err = run_start(&run, submit.nr);
	if (!err)
		err = run_finish(&run);
	while (run.nr_parts)
		part_put(run.parts[--run.nr_parts]);
	return err ? err : run.nr;
}

int yonder_sorted_init(void)
{
	sorted_wq = alloc_workqueue("yonder_sorted", WQ_UNBOUND | WQ_SYSFS, WQ_MAX_ACTIVE);
	return sorted_wq ? 0 : -ENOMEM;
}

void yonder_sorted_exit(void)
{
	destroy_workqueue(sorted_wq);
}
