// SPDX-License-Identifier: GPL-2.0-only
/* A get reads one bucket, with no lock, and then its value if that is far. */
#include "index/engine/op.h"

/* Whether the value fits. Either way the task has its answer. */
static bool get_decide(struct yonder_task *task, const void *value, u32 len)
{
	struct yonder_req *req = &task->req;

	req->result_len = len;
	task->verdict = len > req->value_len ? -ERANGE : 0;
	if (task->verdict)
		return false;
	if (value != req->value)
		memcpy(req->value, value, len);
	return true;
}

void yonder_get_answer(struct yonder_task *task, const struct yonder_rec *rec)
{
	if (rec)
		get_decide(task, rec->value, rec->value_len);
	else
		task->verdict = -ENOENT;
}

static struct yonder_task *next_get(const struct yonder_task *task)
{
	struct yonder_task *next = yonder_task_foldable(task);

	return next && next->req.opcode == YONDER_OP_GET ? next : NULL;
}

static void get_far_read(struct yonder_task *task)
{
	struct yonder_task *same;

	if (!yonder_value_intact(task, &task->seen, task->req.value)) {
		yonder_value_missed(task, -EUCLEAN);
		return;
	}
	for (same = task; same; same = next_get(same)) {
		get_decide(same, task->req.value, le32_to_cpu(task->seen.len));
		same->folded = true;
	}
	yonder_task_finish(task, 0);
}

static void get_far(struct yonder_task *task, const struct yonder_far_value *far)
{
	int err;

	if (le32_to_cpu(far->len) > task->req.value_len) {
		task->req.result_len = le32_to_cpu(far->len);
		yonder_task_finish(task, -ERANGE);
		return;
	}

	task->seen = *far;
	err = yonder_value_read(task, yonder_io(task), far, task->req.value);
	if (err) {
		task->nr_ios = 0;
		yonder_value_missed(task, err);
	} else {
		yonder_await(task, get_far_read);
	}
}

static struct yonder_key get_suffix(const struct yonder_task *task)
{
	return yonder_key_skip(yonder_req_key(&task->req), task->walk.layout.prefix_len);
}

/* Gets of the same key that follow directly take the same answer. */
static void get_from(struct yonder_task *task, const struct yonder_bucket *bucket)
{
	struct yonder_task *same;
	struct yonder_rec rec;
	bool found = yonder_bucket_find(bucket, get_suffix(task), &rec);

	if (found && rec.far) {
		get_far(task, yonder_rec_far(&rec));
		return;
	}
	for (same = task; same; same = next_get(same)) {
		yonder_get_answer(same, found ? &rec : NULL);
		same->folded = true;
	}
	yonder_task_finish(task, task->verdict);
}

static void get_bucket_read(struct yonder_task *task);

/* The cache has its say first: only a bucket that it wants is sent whole. */
static void get_read_bucket(struct yonder_task *task, bool offer)
{
	const struct yonder_layout *layout = &task->walk.layout;
	void *bucket = yonder_leaf_bucket(layout, task->page, task->bucket);
	u32 offset = yonder_layout_offset(layout, task->bucket), typical = layout->bucket_size / 2;
	struct yonder_wr *io = yonder_io(task);
	u32 lane;

	task->admitted = task->walk.epoch && yonder_wants_bucket(task, typical);
	if (task->admitted)
		task->seq = yonder_lock_seq(task, &task->target);
	lane = yonder_read_lane(&task->target);

	if (offer) {
		yonder_prepare_read(io, &task->target, offset, bucket, layout->bucket_size);
		yonder_ask_init(&task->offer, task->admitted ? YONDER_ASK_BUCKET : YONDER_ASK_GET,
				layout, task->bucket, task->admitted ? typical : typical / 2);
		task->offer.key = get_suffix(task);
		yonder_emit_offer(task, io, &task->offer, &task->target, lane);
	} else {
		task->offer.called = false;
		yonder_emit_read(task, io, &task->target, lane, offset, bucket,
				 layout->bucket_size);
	}
	yonder_await(task, get_bucket_read);
}

static bool get_bucket_good(struct yonder_task *task, const struct yonder_bucket *bucket)
{
	const struct yonder_layout *layout = &task->walk.layout;

	if (task->offer.called && !task->admitted)
		return yonder_answer_sound(yonder_fmt(task), &task->offer, 0, layout, bucket);
	return yonder_bucket_valid(yonder_fmt(task), layout, task->bucket, bucket);
}

static void get_bucket_read(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;
	const struct yonder_bucket *bucket = yonder_leaf_bucket(&walk->layout, task->page,
								task->bucket);

	if (likely(get_bucket_good(task, bucket))) {
		if (task->admitted)
			yonder_keep_read_bucket(task, bucket);
		get_from(task, bucket);
	} else if (walk->tries++ || walk->fresh) {
		yonder_walk_stale(task);
	} else if (yonder_task_retry(task)) {
		/* Torn by a writer, more likely than not. */
		get_read_bucket(task, false);
	}
}

static void get_found(struct yonder_task *task)
{
	struct yonder_bucket *kept = (struct yonder_bucket *)task->batch->scratch;
	struct yonder_walk *walk = &task->walk;

	task->bucket = yonder_layout_bucket(&walk->layout, task->hash);
	if (unlikely(!walk->parent))
		get_from(task, yonder_leaf_bucket(&walk->layout, task->page, task->bucket));
	else if (walk->epoch && yonder_kept_bucket(task, kept))
		get_from(task, kept);
	else if (!yonder_walk_target(task))
		return;
	else if (likely(yonder_uses(task, YONDER_USE_BUCKET_READS)))
		get_read_bucket(task, yonder_may_offer(task, &task->target));
	else
		yonder_walk_look(task);
}

void yonder_get_begin(struct yonder_task *task)
{
	yonder_walk(task, (struct yonder_place){ yonder_req_key(&task->req) }, 0, 0, get_found);
}
