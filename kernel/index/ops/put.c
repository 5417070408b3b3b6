// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every kind of write to one key.
 *
 * Where the server serves its locks, a write is one request: the server takes the
 * bucket's word, applies the write and those behind it on its key, and frees the
 * word. It answers with the record as it was, from which their results follow.
 *
 * Elsewhere a write is [CAS, READ], then [WRITE, CAS]. Under an exclusive lease it
 * needs no lock of either kind, and with a cached bucket no READ. In these cases
 * whoever holds the bucket also applies the writes of all who wait for it, of any
 * batch, and of the followers on their keys. They share one WRITE, and whatever
 * becomes of it.
 */
#include "format/edit.h"
#include "index/ops/ops.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

/* A bucket, and what the writes that share one WRITE have done to it. */
struct bucket_write {
	const struct yonder_leaf_layout *layout;
	struct yonder_bucket *bucket;
	u32 changes;
	u32 deletes;
};

struct yonder_rec yonder_put_rec(const struct yonder_index_op *op, u32 prefix_len)
{
	const struct yonder_req *req = &op->req;
	bool far = yonder_put_is_far(op);

	return (struct yonder_rec){
		.suffix = req->key + prefix_len,
		.suffix_len = req->key_len - prefix_len,
		.value = far ? (const u8 *)&op->new_value : req->value,
		.value_len = far ? sizeof(op->new_value) : req->value_len,
		.far = far || req->stored,
	};
}

struct yonder_edit yonder_put_edit(const struct yonder_index_op *op, u32 prefix_len)
{
	const struct yonder_req *req = &op->req;
	struct yonder_edit edit = {
		.opcode = req->opcode,
		.rec = yonder_put_rec(op, prefix_len),
		.expected = req->aux,
		.expected_len = req->aux_len,
	};

	if (req->opcode == YONDER_OP_GET)
		edit.rec.value_len = 0;
	/* The operation has room to read a value only if its own lengths make that one far. */
	if (req->opcode == YONDER_OP_CAS &&
	    yonder_value_is_far(yonder_fmt(op), req->key_len, req->aux_len)) {
		edit.expected = (const u8 *)&op->matched_value;
		edit.expected_far = true;
	}
	return edit;
}

static enum yonder_put_outcome put_apply(struct bucket_write *write, struct yonder_index_op *op)
{
	struct yonder_edit edit = yonder_put_edit(op, write->layout->prefix_len);
	struct yonder_far_value old_value = {};
	const struct yonder_rec *old = NULL;
	struct yonder_rec found;
	int ret;

	if (yonder_bucket_find(write->bucket, yonder_rec_suffix(&edit.rec), &found)) {
		old = &found;
		if (old->far)
			old_value = *yonder_rec_far(old);
	}

	ret = yonder_edit_apply(&edit, write->layout, write->bucket, old);
	if (ret == -ENOSPC)
		return YONDER_PUT_NO_ROOM;
	if (ret == -EAGAIN) {
		op->read_value = old_value;
		return YONDER_PUT_COMPARE;
	}

	op->result = ret;
	if (edit.opcode == YONDER_OP_GET) {
		yonder_get_answer(op, old);
	} else if (!ret) {
		if (!yonder_req_spares(&op->req, &old_value))
			op->old_value = old_value;
		write->changes++;
		write->deletes += edit.opcode == YONDER_OP_DELETE;
	}
	return YONDER_PUT_DECIDED;
}

/* Apply @op and its followers, at most @most in all. Returns how many are decided. */
static u32 put_apply_all(struct bucket_write *write, struct yonder_index_op *op, u32 most)
{
	u32 decided = 1;

	op->outcome = put_apply(write, op);
	if (op->outcome != YONDER_PUT_DECIDED)
		return 0;

	for (; decided < most; decided++) {
		op = yonder_put_follower(op);
		if (!op || put_apply(write, op) != YONDER_PUT_DECIDED)
			break;
		op->combined = true;
	}
	return decided;
}

/* Add @op to a bucket's write, which may be another operation's. */
static void put_combine(struct bucket_write *write, struct yonder_index_op *op, u32 most)
{
	if (yonder_op_commit(op))
		put_apply_all(write, op, most);
	else
		op->outcome = YONDER_PUT_ABANDONED;
}

/* Equal checksums prove nothing, so a swap has read the value. It swaps if that is still there. */
static void put_compared(struct yonder_index_op *op)
{
	if (!yonder_value_check(op, &op->read_value, op->work))
		return;
	if (memcmp(op->work, op->req.aux, op->req.aux_len) != 0) {
		yonder_op_finish(op, -ESTALE);
	} else {
		op->matched_value = op->read_value;
		yonder_op_begin(op);
	}
}

/* The WRITE failed: take back what was decided. With @unknown it may have happened all the same. */
static void put_undo(struct yonder_index_op *op, bool unknown)
{
	struct yonder_index_op *same;

	op->old_value.ptr = 0;
	for (same = op->next_same; same && same->combined; same = same->next_same) {
		same->old_value.ptr = 0;
		same->req.result_len = 0;
		same->result = -ECOMM;
		same->combined = unknown;
	}

	if (unknown) {
		/* Better leaked than freed under a bucket that names it. */
		op->new_value.ptr = 0;
		yonder_op_finish(op, -ECOMM);
	} else {
		yonder_op_lost(op);
	}
}

void yonder_put_finish(struct yonder_index_op *op)
{
	yonder_op_commit_end(op);
	if (unlikely(op->error)) {
		put_undo(op, op->error == -ECOMM && op->outcome == YONDER_PUT_DECIDED);
	} else if (unlikely(op->outcome == YONDER_PUT_ABANDONED)) {
		yonder_op_finish(op, -ESRCH);
	} else if (op->outcome == YONDER_PUT_NO_ROOM) {
		yonder_split_leaf(op);
	} else if (op->outcome == YONDER_PUT_COMPARE) {
		yonder_value_fetch(op, op->work, put_compared);
	} else {
		if (!op->result)
			op->new_value.ptr = 0;
		yonder_value_free(op, &op->old_value);
		yonder_op_finish(op, op->result);
	}
}

static struct yonder_bucket *put_bucket(struct yonder_index_op *op)
{
	return yonder_leaf_bucket(&op->walk.layout, op->page, op->bucket);
}

static void put_end_write(struct yonder_index_op *op)
{
	struct yonder_index_op *other;

	yonder_lock_dequeue(op);
	list_for_each_entry(other, &op->waiters, lock.node) {
		other->error = op->error;
		other->need = op->need;
		other->handles_error = true;
	}
	yonder_op_wake_waiters(op, yonder_put_finish);
	yonder_put_finish(op);
}

static void put_written(struct yonder_index_op *op)
{
	if (op->walk.epoch)
		yonder_bucket_cache_update(op, op->error ? NULL : put_bucket(op));
	put_end_write(op);
}

/* What was decided without a write stands, whatever became of the unlock. */
static void put_unchanged(struct yonder_index_op *op)
{
	op->error = 0;
	put_end_write(op);
}

/* The last leaf starts out thin, to take ascending keys, so it merges only when empty. */
static bool put_leaf_thin(struct yonder_index_op *op, u32 used)
{
	return !used || (!op->walk.last_leaf && yonder_leaf_thin(yonder_fmt(op), used));
}

/*
 * A delete reads its whole leaf, and so knows when that has become thin. Deletes
 * that ride along, or that all read the leaf at once, go by their own bucket.
 */
static bool put_left_thin(struct yonder_index_op *op, const struct bucket_write *write)
{
	bool whole = op->req.opcode == YONDER_OP_DELETE;
	u32 used = le16_to_cpu(write->bucket->used);

	if (whole && put_leaf_thin(op, yonder_leaf_used(write->layout, op->page)))
		return true;
	if (write->deletes > 2)
		return used <= write->layout->bucket_size / 4;
	return !used && (write->deletes > 1 || !whole);
}

static void put_write_bucket(struct yonder_index_op *op)
{
	struct bucket_write write = { .layout = &op->walk.layout, .bucket = put_bucket(op) };
	bool combine = yonder_uses(op, YONDER_USE_COMBINING);
	struct yonder_index_op *other;

	if (combine)
		yonder_lock_take_waiters(op);
	put_combine(&write, op, combine ? U32_MAX : 1);
	list_for_each_entry(other, &op->waiters, lock.node)
		put_combine(&write, other, U32_MAX);

	if (write.deletes && put_left_thin(op, &write))
		op->merge_levels = BIT(0);

	if (write.changes) {
		op->batch->counters[YONDER_STAT_COMBINED] += write.changes - 1;
		yonder_bucket_seal(write.layout, op->bucket, write.bucket);
		yonder_bucket_cache_hide(op);
		yonder_emit_write(op, yonder_bucket_offset(write.layout, op->bucket),
				  write.bucket, yonder_bucket_len(write.bucket));
	}
	yonder_lock_release(op);
	yonder_await_or_error(op, write.changes ? put_written : put_unchanged);
}

static void put_all_stale(struct yonder_index_op *op)
{
	yonder_op_wake_waiters(op, yonder_walk_stale);
	yonder_walk_stale(op);
}

static void put_read(struct yonder_index_op *op)
{
	if (likely(yonder_bucket_valid(yonder_fmt(op), &op->walk.layout, op->bucket,
				       put_bucket(op)))) {
		put_write_bucket(op);
		return;
	}
	/* Under the lock nothing is torn. All who came by this route came wrong. */
	yonder_lock_take_waiters(op);
	yonder_unlock(op, put_all_stale);
}

/* Describe @op's write in op->offload, with those of up to @most - 1 followers. */
static void put_prepare_call(struct yonder_index_op *op, u32 most)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	struct yonder_rec rec = yonder_put_rec(op, layout->prefix_len);
	u32 size = yonder_rec_size(rec.suffix_len, rec.value_len);
	u32 room = yonder_fmt(op)->node_size, len = 0;
	struct yonder_offload_req *offload = &op->offload;
	u8 *packed = (u8 *)op->spare;
	struct yonder_index_op *each;

	op->edits = 0;
	for (each = op; each && op->edits < most; each = yonder_put_follower(each)) {
		struct yonder_edit edit = yonder_put_edit(each, layout->prefix_len);
		u32 more = yonder_edit_pack(&edit, packed + len, room - len);

		if (!more)
			break;
		len += more;
		op->edits++;
	}

	yonder_offload_init(offload, YONDER_CALL_WRITE, layout, op->bucket,
			    sizeof(struct yonder_bucket) + size);
	offload->key = yonder_rec_suffix(&rec);
	offload->aux = (struct yonder_key){ packed, len };
	offload->into = put_bucket(op);
	offload->room = layout->bucket_size;
}

/* The answer has the record as it was. Applying the writes to that gives their results. */
static bool put_replay(struct yonder_index_op *op)
{
	struct bucket_write write = { .layout = &op->walk.layout, .bucket = put_bucket(op) };
	const struct yonder_call_answer *answer = &op->offload.answer;
	bool written = answer->result == YONDER_ANSWER_WRITTEN;

	if (answer->result == YONDER_ANSWER_FULL) {
		op->outcome = YONDER_PUT_NO_ROOM;
		return op->req.opcode != YONDER_OP_DELETE;
	}
	if (!yonder_answer_valid(yonder_fmt(op), &op->offload, 0, write.layout, write.bucket) ||
	    answer->edits > op->edits ||
	    put_apply_all(&write, op, answer->edits) != answer->edits ||
	    op->outcome == YONDER_PUT_NO_ROOM || !!write.changes != written)
		return false;

	if (write.changes)
		op->batch->counters[YONDER_STAT_COMBINED] += write.changes - 1;
	if (write.deletes && put_leaf_thin(op, le16_to_cpu(answer->count)))
		op->merge_levels = BIT(0);
	return true;
}

/* A write that went in a call is never tried again, unless the server says that it did nothing. */
static void put_answered(struct yonder_index_op *op)
{
	struct yonder_index_op *same = op;

	if (!op->error && !put_replay(op)) {
		yonder_link_fail(op->target.link, "an answer to a write makes no sense");
		op->error = -ECOMM;
	}
	if (likely(!op->error))
		return;

	/* The followers that went with it share its fate. */
	op->outcome = YONDER_PUT_DECIDED;
	for (u32 i = 1; i < op->edits; i++) {
		same = same->next_same;
		same->combined = true;
	}
}

static void put_send(struct yonder_index_op *op);

static void put_served(struct yonder_index_op *op)
{
	u8 result = op->offload.answer.result;

	yonder_op_commit_end(op);
	if (op->error || result < YONDER_ANSWER_DECLINED) {
		put_answered(op);
		yonder_put_finish(op);
	} else if (result == YONDER_ANSWER_STALE) {
		yonder_walk_stale(op);
	} else {
		yonder_lock_refused(op, put_send);
	}
}

static void put_send(struct yonder_index_op *op)
{
	if (!yonder_op_commit(op)) {
		yonder_op_finish(op, -ESRCH);
		return;
	}
	put_prepare_call(op, yonder_uses(op, YONDER_USE_COMBINING) ? YONDER_EDITS_MAX : 1);
	yonder_lock_request(op);
	yonder_await_or_error(op, put_served);
}

/*
 * @op has queued only to wait out this host's own change to the leaf. The server
 * keeps writes apart, so any number to one bucket can share a call.
 */
static void put_serve(struct yonder_index_op *op)
{
	yonder_lock_dequeue(op);
	put_send(op);
}

static void put_offloaded(struct yonder_index_op *op)
{
	yonder_op_commit_end(op);
	yonder_bucket_cache_update(op, NULL);
	if (op->offload.sent) {
		put_answered(op);
		put_end_write(op);
	} else if (op->error) {
		yonder_op_lost(op);
	} else {
		put_read(op);
	}
}

static void put_offload(struct yonder_index_op *op, void *buf, u32 offset, u32 len)
{
	struct yonder_index_io *io = yonder_io_take(op);

	yonder_prepare_read(io, &op->target, offset, buf, len);
	put_prepare_call(op, 1);
	yonder_bucket_cache_hide(op);
	yonder_emit_offload(op, io, &op->offload, &op->target, yonder_write_lane(&op->target));
	yonder_await_or_error(op, put_offloaded);
}

/* A write is offloaded only if no other could share its WRITE. */
static bool put_may_offload(struct yonder_index_op *op)
{
	return op->walk.exclusive && yonder_may_offload(op, &op->target) && !op->next_same &&
	       !yonder_lock_contended(op);
}

static void put_granted(struct yonder_index_op *op)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	bool whole = op->req.opcode == YONDER_OP_DELETE ||
		     !yonder_uses(op, YONDER_USE_BUCKET_READS);
	u32 offset = whole ? 0 : yonder_bucket_offset(layout, op->bucket);
	u32 len = whole ? yonder_fmt(op)->node_size : layout->bucket_size;
	void *buf = (u8 *)op->page + offset;

	if (!whole && op->walk.exclusive && yonder_bucket_cache_read(op, buf)) {
		op->admitted = true;
		put_write_bucket(op);
		return;
	}

	op->admitted = yonder_bucket_cache_admit(op, layout->bucket_size / 2);
	if (!op->admitted && put_may_offload(op) && yonder_op_commit(op))
		put_offload(op, buf, offset, len);
	else
		yonder_lock_fetch(op, buf, offset, len, put_read);
}

static void put_queue(struct yonder_index_op *op)
{
	u8 word;

	op->bucket = yonder_bucket_for(&op->walk.layout, op->hash);
	word = BIT(op->bucket % YONDER_LOCK_GROUP_WORDS);
	if (op->target.link->served_locks && !op->walk.exclusive)
		yonder_lock_queue(op, YONDER_LOCK_BUCKET, word, false, put_serve);
	else
		yonder_lock_queue(op, YONDER_LOCK_BUCKET, word, !op->walk.exclusive, put_granted);
}

static void put_found(struct yonder_index_op *op)
{
	if (!yonder_walk_target(op))
		return;
	/* Under a lease it could write until the first split, which would only confuse. */
	if (unlikely(!op->target.link->can_atomic))
		yonder_op_fail(op, -EOPNOTSUPP);
	else if (yonder_put_is_far(op) && !op->new_value.ptr)
		yonder_value_store(op, put_queue);
	else
		put_queue(op);
}

void yonder_put_begin(struct yonder_index_op *op)
{
	yonder_walk(op, (struct yonder_place){ yonder_req_key(&op->req) }, 0, YONDER_WALK_WRITE,
		    put_found);
}
