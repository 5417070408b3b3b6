// SPDX-License-Identifier: GPL-2.0-only
/*
 * A survey first holds the writes against the leaves' parents. Where many fall in one leaf they are
 * a dense run, which one operation merges into that leaf by a rebuild. The others are ordinary
 * puts and deletes, which cost less than reading and writing a whole leaf. Each batch has both.
 *
 * Until a write is done, its status says how: it is the length of the run that it begins.
 */
#include "index/ops/apply.h"
#include "index/ops/put.h"
#include "index/tree/space.h"

#define SINGLE		1

/* The value of a YONDER_OP_APPLY. */
struct run {
	struct yonder_write *writes;
	u32 nr;
	u32 done;		/* how many have been surveyed, or carried out */
	u32 freed;		/* of those, how many have had what they replaced freed */
	bool survey;
};

static struct run *run_of(const struct yonder_index_op *op)
{
	return (struct run *)op->req.value;
}

/* About how many leaves @nr writes would fill. */
static u32 run_leaves(const struct yonder_format *fmt, const struct yonder_write *writes, u32 nr)
{
	return (u64)nr * yonder_rec_size(writes->key_len, writes->value_len) / (fmt->node_size / 2);
}

/* Have the first of @nr writes to one leaf begin a run of them all, if that pays. */
static void run_mark(const struct yonder_format *fmt, struct yonder_write *writes, u32 nr)
{
	if (nr >= fmt->node_size / 128 || (nr > 1 && run_leaves(fmt, writes, nr)))
		writes->status = nr;
}

/* The survey */

/* How many of @nr writes lie below @high, if as a rule only a few do. */
static u32 survey_count(const struct yonder_write *writes, u32 nr, struct yonder_key high)
{
	u32 below = 0;

	for (; high.len && below < min(nr, 8U); below++)
		if (yonder_key_cmp(yonder_write_key(&writes[below]), high) >= 0)
			return below;
	while (high.len && 2 * below < nr &&
	       yonder_key_cmp(yonder_write_key(&writes[2 * below]), high) < 0)
		below *= 2;
	if (high.len)
		nr = min(nr, 2 * below);
	return below + yonder_writes_below(writes + below, nr - below, high);
}

static void survey_leaf(struct yonder_index_op *op, struct yonder_key high)
{
	struct run *run = run_of(op);
	u32 nr = survey_count(run->writes + run->done, run->nr - run->done, high);

	run_mark(yonder_fmt(op), run->writes + run->done, nr);
	run->done += nr;
}

static void survey_found(struct yonder_index_op *op)
{
	const struct yonder_node *parent = op->walk.parent;
	struct run *run = run_of(op);

	survey_leaf(op, op->walk.fences.high);
	for (u32 i = op->walk.slot + 1; parent && i < yonder_inner_count(parent); i++)
		if (run->done < run->nr)
			survey_leaf(op, yonder_inner_fences(parent, i).high);

	if (run->done < run->nr)
		yonder_op_continue(op);
	else
		yonder_op_finish(op, 0);
}

/* A dense run */

/* A write that is repeated finds its own far value. */
static bool write_unlinked(const struct yonder_write *write)
{
	return write->replaced.ptr &&
	       !(write->far && !memcmp(write->value, &write->replaced, sizeof(write->replaced)));
}

/* Free the far values that have been replaced, one to a step, as batch->freed is short. */
static void run_free(struct yonder_index_op *op)
{
	struct run *run = run_of(op);

	while (run->freed < run->done) {
		struct yonder_write *write = &run->writes[run->freed++];

		if (!op->req.keeps_old && write_unlinked(write)) {
			yonder_value_free(op, &write->replaced);
			yonder_op_next(op, run_free);
			return;
		}
	}
	yonder_op_finish(op, 0);
}

static bool run_left_thin(struct yonder_index_op *op)
{
	const struct run *run = run_of(op);
	struct yonder_leaf_layout layout;
	bool deletes = false;

	for (u32 i = 0; i < run->done && !deletes; i++)
		deletes = run->writes[i].deleted;
	if (!deletes || op->rebuild.nr_siblings)
		return false;
	yonder_leaf_layout_of(&layout, yonder_fmt(op), op->page);
	return yonder_put_left_thin(op, yonder_leaf_used(&layout, op->page));
}

static void run_committed(struct yonder_index_op *op)
{
	yonder_op_commit_end(op);
	if (op->rebuild.error) {
		yonder_rebuild_fail(op);
		return;
	}
	run_of(op)->done = op->rebuild.taken;
	op->batch->counters[YONDER_STAT_SPLITS] += op->rebuild.nr_siblings;
	if (run_left_thin(op))
		op->merge_levels = BIT(0);
	run_free(op);
}

static void run_locked(struct yonder_index_op *op)
{
	struct run *run = run_of(op);
	struct yonder_sorted old;

	if (!yonder_node_alloc(op, 0)) {
		yonder_unlock(op, yonder_stall_for_nodes);
		return;
	}
	if (!yonder_op_commit(op)) {
		yonder_op_unlock_fail(op, -ESRCH);
		return;
	}
	old = yonder_rebuild_sort(op);
	yonder_rebuild_plan(op, &old, run->writes,
			    yonder_writes_below(run->writes, run->nr, yonder_rebuild_bound(op)),
			    &op->batch->siblings);
	yonder_rebuild_commit(op, run_committed);
}

void yonder_apply_begin(struct yonder_index_op *op)
{
	struct run *run = run_of(op);
	struct yonder_place place = { yonder_write_key(&run->writes[run->done]) };

	if (op->batch->now >= op->batch->deadline)
		yonder_op_fail(op, -ETIMEDOUT);
	else if (run->survey)
		yonder_walk(op, place, 0, YONDER_WALK_WRITE, survey_found);
	else
		yonder_walk_lock(op, place, 0, YONDER_WALK_WRITE, run_locked);
}

/* Filling and running batches */

/* A survey, or a call of yonder_apply_surveyed(). */
struct applier {
	struct yonder_batch *batch;
	struct yonder_write *next;	/* all before this are done */
	struct yonder_write *end;
	u64 deadline;
	u32 flags;
	int err;			/* what all that are left would meet */
};

struct yonder_batch *yonder_apply_batch_create(struct yonder_tree *tree)
{
	return yonder_batch_create(tree, YONDER_BATCH_SLOTS_MAX, SZ_64K);
}

static struct yonder_req *applier_add(struct applier *applier, const struct yonder_write *write,
				      u8 opcode, const void *value, u32 len)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = write->key_len, .value_len = len };
	struct yonder_req *req = yonder_batch_add(applier->batch, &shape);

	if (!req)
		return NULL;
	yonder_copy_short(req->key, write->key, write->key_len);
	yonder_copy_short(req->value, value, len);
	req->keeps_old = applier->flags & YONDER_APPLY_NO_FREE;
	/* The place of the write, for applier_collect(). */
	req->limit = applier->end - write;
	return req;
}

static bool applier_add_single(struct applier *applier, const struct yonder_write *write)
{
	struct yonder_req *req;

	if (write->deleted)
		return applier_add(applier, write, YONDER_OP_DELETE, NULL, 0);
	req = applier_add(applier, write, YONDER_OP_PUT, write->value, write->value_len);
	if (req)
		req->stored = write->far;
	return req;
}

static bool applier_add_run(struct applier *applier, struct run run)
{
	return applier_add(applier, run.writes, YONDER_OP_APPLY, &run, sizeof(run));
}

/* A run that finds the batch's siblings taken would have to rewrite its leaves again. */
static void applier_fill(struct applier *applier)
{
	struct yonder_batch *batch = applier->batch;
	struct yonder_write *write = applier->next;
	u32 siblings = 0;

	while (write < applier->end) {
		if (write->status > SINGLE) {
			siblings += run_leaves(&batch->tree->fmt, write, write->status);
			if ((batch->nr && siblings > batch->siblings.nr) ||
			    !applier_add_run(applier, (struct run){ write, write->status }))
				return;
		} else if (write->status == SINGLE && !applier_add_single(applier, write)) {
			return;
		}
		write += max(write->status, 1);
	}
}

static void applier_run(struct applier *applier)
{
	yonder_batch_set_deadline(applier->batch, applier->deadline);
	while (yonder_batch_run(applier->batch))
		;
}

/* What a run has not done is left to another. If it has failed, each write finds out for itself. */
static void run_collect(const struct yonder_format *fmt, const struct run *run, int status)
{
	for (u32 i = run->done; i < run->nr; i++)
		run->writes[i].status = status == -ECOMM ? status : SINGLE;
	if (!status && run->done < run->nr)
		run_mark(fmt, run->writes + run->done, run->nr - run->done);
}

static void applier_collect(struct applier *applier)
{
	struct yonder_batch *batch = applier->batch;

	for (struct yonder_index_op *op = batch->ops; op < batch->ops + batch->nr; op++) {
		struct yonder_write *write = applier->end - op->req.limit;
		int status = op->req.status;

		if (op->req.opcode != YONDER_OP_APPLY)
			write->status = status == -ENOENT && write->deleted ? 0 : status;
		else if (!run_of(op)->survey)
			run_collect(&batch->tree->fmt, run_of(op), status);
		if (status == -ETIMEDOUT || status == -ESRCH)
			applier->err = status;
	}
	yonder_batch_reset(batch);
	while (applier->next < applier->end && applier->next->status <= 0)
		applier->next++;
}

/* All that are left get the status that they would only meet too. */
static int applier_end(struct applier *applier)
{
	for (; applier->err && applier->next < applier->end; applier->next++)
		if (applier->next->status > 0)
			applier->next->status = applier->err;
	return applier->err;
}

int yonder_apply_survey(struct yonder_batch *batch, struct yonder_write *writes, u32 nr)
{
	struct applier applier = { batch, writes, writes + nr, batch->deadline };

	for (u32 i = 0; i < nr; i++)
		writes[i].status = SINGLE;
	if (nr <= 1)
		return 0;
	applier_add_run(&applier, (struct run){ writes, nr, .survey = true });
	applier_run(&applier);
	applier_collect(&applier);
	return applier_end(&applier);
}

u32 yonder_apply_cut(const struct yonder_write *writes, u32 least)
{
	u32 nr = 0;

	while (nr < least)
		nr += writes[nr].status;
	return nr;
}

void yonder_apply_surveyed(struct yonder_batch *batch, struct yonder_write *writes, u32 nr,
			   u32 flags)
{
	struct applier applier = { batch, writes, writes + nr, batch->deadline, flags };

	while (applier.next < applier.end && !applier.err) {
		applier_fill(&applier);
		applier_run(&applier);
		applier_collect(&applier);
	}
	applier_end(&applier);
}

void yonder_apply(struct yonder_batch *batch, struct yonder_write *writes, u32 nr, u32 flags)
{
	u64 deadline = batch->deadline;

	if (yonder_apply_survey(batch, writes, nr))
		return;
	yonder_batch_set_deadline(batch, deadline);
	yonder_apply_surveyed(batch, writes, nr, flags);
}
