// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every kind of write to one key: what it comes to, and how it goes by verbs. put_call.c has
 * how it goes in a call.
 *
 * By verbs a write is [CAS, READ], then [WRITE, CAS]. Under an exclusive lease it needs no
 * CAS, and with a cached bucket no READ. Whoever holds the bucket also applies the writes of all
 * who wait for it, of any batch, and of the followers on their keys. They share one WRITE, and
 * whatever becomes of it.
 */
#include "index/ops/put.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

/* A bucket, and what the writes that share one WRITE have done to it. */
struct bucket_write {
	const struct yonder_leaf_layout *layout;
	struct yonder_bucket *bucket;
	u32 changes;
	bool deletes;
	bool spoils;
};

enum yonder_put_outcome yonder_put_decide(struct yonder_index_op *op,
					  const struct yonder_edit *edit,
					  const struct yonder_rec *old)
{
	int ret = yonder_edit_test(edit, old);

	if (old && ret == -EAGAIN) {
		op->read_value = *yonder_rec_far(old);
		return YONDER_PUT_COMPARE;
	}

	op->result = ret;
	if (edit->opcode == YONDER_OP_GET)
		yonder_get_answer(op, old);
	else if (!ret && old && old->far && !yonder_req_spares(&op->req, yonder_rec_far(old)))
		op->old_value = *yonder_rec_far(old);
	return YONDER_PUT_DECIDED;
}

static enum yonder_put_outcome put_apply(struct bucket_write *write, struct yonder_index_op *op)
{
	struct yonder_edit edit = yonder_put_edit(op, write->layout->prefix_len);
	const struct yonder_rec *old = NULL;
	enum yonder_put_outcome outcome;
	struct yonder_rec found;

	if (unlikely(op->req.spoils)) {
		op->result = 0;
		write->changes++;
		write->spoils = true;
		return YONDER_PUT_DECIDED;
	}

	if (yonder_bucket_find(write->bucket, yonder_rec_suffix(&edit.rec), &found))
		old = &found;
	outcome = yonder_put_decide(op, &edit, old);
	if (outcome != YONDER_PUT_DECIDED || !yonder_put_changes(op))
		return outcome;

	if (!yonder_edit_apply(&edit, write->layout, write->bucket, old)) {
		op->old_value.ptr = 0;
		return YONDER_PUT_NO_ROOM;
	}
	write->changes++;
	write->deletes |= edit.opcode == YONDER_OP_DELETE;
	return YONDER_PUT_DECIDED;
}

/* Add @op, and perhaps its @followers, to a bucket's write, which may be another operation's. */
static void put_combine(struct bucket_write *write, struct yonder_index_op *op, bool followers)
{
	op->outcome = yonder_op_commit(op) ? put_apply(write, op) : YONDER_PUT_ABANDONED;
	if (op->outcome != YONDER_PUT_DECIDED || !followers)
		return;
	while ((op = yonder_put_follower(op)) && put_apply(write, op) == YONDER_PUT_DECIDED)
		op->combined = true;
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
		if (op->new_value.ptr)
			yonder_value_linked(op, -ECOMM);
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
		return;
	}

	switch (op->outcome) {
	case YONDER_PUT_DECIDED:
		if (op->new_value.ptr && !op->result)
			yonder_value_linked(op, 0);
		yonder_value_free(op, &op->old_value);
		yonder_op_finish(op, op->result);
		break;
	case YONDER_PUT_NO_ROOM:
		yonder_split_leaf(op);
		break;
	case YONDER_PUT_COMPARE:
		yonder_value_fetch(op, op->work, put_compared);
		break;
	case YONDER_PUT_STALE:
		yonder_walk_stale(op);
		break;
	case YONDER_PUT_UNTRIED:
		if (yonder_op_retry(op))
			yonder_put_gather(op);
		break;
	default:
		yonder_op_finish(op, -ESRCH);
	}
}

void yonder_put_finish_all(struct yonder_index_op *op)
{
	struct yonder_index_op *other;

	if (unlikely(op->error)) {
		list_for_each_entry(other, &op->waiters, lock.node) {
			other->error = op->error;
			other->need = op->need;
			other->handles_error = true;
		}
	}
	if (!list_empty(&op->waiters))
		yonder_op_wake_waiters(op, yonder_put_finish);
	yonder_put_finish(op);
}

/* The last leaf starts out thin, to take ascending keys, so it merges only when empty. */
bool yonder_put_left_thin(const struct yonder_index_op *op, u32 used)
{
	return !used || (!op->walk.last_leaf && yonder_leaf_thin(yonder_fmt(op), used));
}

static struct yonder_bucket *put_bucket(struct yonder_index_op *op)
{
	return yonder_leaf_bucket(&op->walk.layout, op->page, op->bucket);
}

static void put_end_write(struct yonder_index_op *op)
{
	yonder_lock_dequeue(op);
	yonder_put_finish_all(op);
}

static void put_written(struct yonder_index_op *op)
{
	struct yonder_bucket *bucket = put_bucket(op);

	if (op->walk.epoch)
		yonder_bucket_cache_update(op, op->error || !bucket->sum ? NULL : bucket);
	if (op->probing && !op->error &&
	    yonder_put_left_thin(op, yonder_leaf_used(&op->walk.layout, op->spare)))
		op->merge_levels = BIT(0);
	put_end_write(op);
}

/* What was decided without a write stands, whatever became of the unlock. */
static void put_unchanged(struct yonder_index_op *op)
{
	op->error = 0;
	put_end_write(op);
}

/*
 * Deletes have left the bucket sparse. If the leaf has others, read it behind the WRITE, for
 * no more than a hint at whether it has become thin.
 */
static void put_probe(struct yonder_index_op *op, const struct bucket_write *write)
{
	op->probing = write->layout->nr_buckets > 1;
	if (op->probing)
		yonder_emit_read(op, yonder_io_take(op), &op->target,
				 yonder_write_lane(&op->target), 0, op->spare,
				 yonder_fmt(op)->node_size);
	else if (yonder_put_left_thin(op, le16_to_cpu(write->bucket->used)))
		op->merge_levels = BIT(0);
}

static void put_write_bucket(struct yonder_index_op *op)
{
	struct bucket_write write = { .layout = &op->walk.layout, .bucket = put_bucket(op) };
	bool combine = yonder_uses(op, YONDER_USE_COMBINING);
	struct yonder_index_op *other;

	if (combine)
		yonder_lock_take_waiters(op);
	put_combine(&write, op, combine);
	list_for_each_entry(other, &op->waiters, lock.node)
		put_combine(&write, other, true);

	op->probing = false;
	if (write.changes) {
		op->batch->counters[YONDER_STAT_COMBINED] += write.changes - 1;
		yonder_bucket_seal(write.layout, op->bucket, write.bucket);
		if (unlikely(write.spoils))
			write.bucket->sum = 0;
		yonder_bucket_cache_hide(op);
		yonder_emit_write(op, yonder_bucket_offset(write.layout, op->bucket),
				  write.bucket, yonder_bucket_len(write.bucket));
	}
	yonder_lock_release(op);
	if (write.deletes && yonder_bucket_sparse(write.layout, write.bucket))
		put_probe(op, &write);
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

void yonder_put_granted(struct yonder_index_op *op)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	bool whole = !yonder_uses(op, YONDER_USE_BUCKET_READS);
	u32 offset = whole ? 0 : yonder_bucket_offset(layout, op->bucket);
	u32 len = whole ? yonder_fmt(op)->node_size : layout->bucket_size;
	void *buf = (u8 *)op->page + offset;

	if (!whole && op->walk.exclusive && yonder_bucket_cache_read(op, buf)) {
		op->admitted = true;
		put_write_bucket(op);
		return;
	}

	op->admitted = yonder_bucket_cache_admit(op, layout->bucket_size / 2);
	yonder_lock_fetch(op, buf, offset, len, put_read);
}

void yonder_put_by_verbs(struct yonder_index_op *op)
{
	yonder_lock_queue(op, YONDER_LOCK_BUCKET, yonder_put_word(op), !op->walk.exclusive,
			  yonder_put_granted);
}

static void put_route(struct yonder_index_op *op)
{
	bool served = op->target.link->served_locks && !op->walk.exclusive;

	op->untried = false;
	op->bucket = yonder_bucket_for(&op->walk.layout, op->hash);
	if (likely(!op->req.spoils) &&
	    (served || (op->walk.exclusive && yonder_may_offload(op, &op->target))))
		yonder_put_gather(op);
	else if (served)
		/* No call spoils a bucket, and a served lock comes with the whole node. */
		yonder_lock_node(op, yonder_put_word(op), put_read);
	else
		yonder_put_by_verbs(op);
}

static void put_found(struct yonder_index_op *op)
{
	if (!yonder_walk_target(op))
		return;
	/* Under a lease it could write until the first split, which would only confuse. */
	if (unlikely(!op->target.link->can_atomic))
		yonder_op_fail(op, -EOPNOTSUPP);
	else if (yonder_put_is_far(op) && !op->new_value.ptr)
		yonder_value_store(op, put_route);
	else
		put_route(op);
}

void yonder_put_begin(struct yonder_index_op *op)
{
	yonder_walk(op, (struct yonder_place){ yonder_req_key(&op->req) }, 0, YONDER_WALK_WRITE,
		    put_found);
}
