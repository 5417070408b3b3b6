// SPDX-License-Identifier: GPL-2.0-only
/* A get reads one bucket, with no lock, and then its value if that is far. */
#include "format/edit.h"
#include "index/ops/ops.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

/* After the cache has refused a bucket, this many misses are not offered to it. */
#define UNOFFERED	3

void yonder_get_answer(struct yonder_index_op *op, const struct yonder_rec *rec)
{
	op->result = rec ? yonder_req_answer(&op->req, rec->value, rec->value_len) : -ENOENT;
}

static struct yonder_index_op *next_get(const struct yonder_index_op *op)
{
	struct yonder_index_op *next = yonder_op_follower(op);

	return next && next->req.opcode == YONDER_OP_GET ? next : NULL;
}

static void get_far_read(struct yonder_index_op *op)
{
	u32 len = le32_to_cpu(op->read_value.len);
	struct yonder_index_op *same;

	if (!yonder_value_check(op, &op->read_value, op->req.value))
		return;
	for (same = op; same; same = next_get(same)) {
		same->result = yonder_req_answer(&same->req, op->req.value, len);
		same->combined = true;
	}
	yonder_op_finish(op, 0);
}

static noinline void get_far(struct yonder_index_op *op, const struct yonder_far_value *far)
{
	if (le32_to_cpu(far->len) > op->req.value_len) {
		op->req.result_len = le32_to_cpu(far->len);
		yonder_op_finish(op, -ERANGE);
	} else {
		op->read_value = *far;
		yonder_value_fetch(op, op->req.value, get_far_read);
	}
}

static struct yonder_key get_suffix(const struct yonder_index_op *op)
{
	return yonder_key_skip(yonder_req_key(&op->req), op->walk.layout.prefix_len);
}

void yonder_get_finish(struct yonder_index_op *op, const struct yonder_rec *rec)
{
	struct yonder_index_op *same;

	if (rec && rec->far) {
		get_far(op, yonder_rec_far(rec));
		return;
	}
	for (same = op; same; same = next_get(same)) {
		yonder_get_answer(same, rec);
		same->combined = true;
	}
	yonder_op_finish(op, op->result);
}

static noinline void get_from(struct yonder_index_op *op, const struct yonder_bucket *bucket)
{
	struct yonder_rec rec;

	yonder_get_finish(op, yonder_bucket_find(bucket, get_suffix(op), &rec) ? &rec : NULL);
}

static void get_bucket_read(struct yonder_index_op *op);

/* Turning a bucket away costs a full cache more than a lookup does, so it is then offered fewer. */
static bool get_admit(struct yonder_index_op *op, u32 len)
{
	struct yonder_batch *batch = op->batch;

	if (batch->unoffered) {
		batch->unoffered--;
		return false;
	}
	if (yonder_bucket_cache_admit(op, len))
		return true;
	batch->unoffered = UNOFFERED;
	return false;
}

/* The cache has its say first: only a bucket that it wants is sent whole. */
static __always_inline void get_read_bucket(struct yonder_index_op *op, bool offload)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	void *bucket = yonder_leaf_bucket(layout, op->page, op->bucket);
	u32 offset = yonder_bucket_offset(layout, op->bucket), typical = layout->bucket_size / 2;
	struct yonder_index_io *io = yonder_io_take(op);
	u32 lane;

	op->admitted = op->walk.epoch && get_admit(op, typical);
	if (op->admitted)
		op->snapshot = yonder_lock_snapshot(op, &op->target);
	lane = yonder_read_lane(&op->target);

	if (offload) {
		yonder_prepare_read(io, &op->target, offset, bucket, layout->bucket_size);
		yonder_offload_init(&op->offload,
				    op->admitted ? YONDER_CALL_BUCKET : YONDER_CALL_GET, layout,
				    op->bucket, op->admitted ? typical : typical / 4);
		op->offload.key = get_suffix(op);
		yonder_emit_offload(op, io, &op->offload, &op->target, lane);
	} else {
		op->offload.sent = false;
		yonder_emit_read(op, io, &op->target, lane, offset, bucket, layout->bucket_size);
	}
	yonder_await(op, get_bucket_read);
}

/* Go on from the server's answer, unless that is malformed. */
static bool get_take_answer(struct yonder_index_op *op)
{
	struct yonder_key bytes = yonder_answer_bytes(&op->offload);
	struct yonder_rec rec;
	int err;

	err = yonder_value_unpack(&rec, &bytes, yonder_fmt(op), op->req.key_len);
	if (err == -EPROTO || bytes.len)
		return false;
	yonder_get_finish(op, err ? NULL : &rec);
	return true;
}

/* Go on from the bucket that has been read, unless it does not verify. */
static noinline bool get_take_bucket(struct yonder_index_op *op)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	const struct yonder_bucket *bucket = yonder_leaf_bucket(layout, op->page, op->bucket);

	if (!yonder_bucket_valid(yonder_fmt(op), layout, op->bucket, bucket))
		return false;
	if (op->admitted)
		yonder_bucket_cache_store(op, bucket);
	get_from(op, bucket);
	return true;
}

static noinline void get_invalid(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;

	if (walk->tries++ || walk->fresh) {
		yonder_walk_stale(op);
	} else if (yonder_op_retry(op)) {
		/* Torn by a writer, more likely than not. */
		get_read_bucket(op, false);
	}
}

static void get_bucket_read(struct yonder_index_op *op)
{
	bool taken = op->offload.sent && !op->admitted ? get_take_answer(op) : get_take_bucket(op);

	if (unlikely(!taken))
		get_invalid(op);
}

static void get_found(struct yonder_index_op *op)
{
	struct yonder_bucket *cached = (struct yonder_bucket *)op->batch->scratch;
	struct yonder_walk *walk = &op->walk;

	op->bucket = yonder_bucket_for(&walk->layout, op->hash);
	if (unlikely(!walk->parent))
		get_from(op, yonder_leaf_bucket(&walk->layout, op->page, op->bucket));
	else if (walk->epoch && yonder_bucket_cache_read(op, cached))
		get_from(op, cached);
	else if (!yonder_walk_target(op))
		return;
	else if (likely(yonder_uses(op, YONDER_USE_BUCKET_READS)))
		get_read_bucket(op, yonder_may_offload(op, &op->target));
	else
		yonder_walk_read(op);
}

void yonder_get_begin(struct yonder_index_op *op)
{
	yonder_walk(op, (struct yonder_place){ yonder_req_key(&op->req) }, 0, 0, get_found);
}
