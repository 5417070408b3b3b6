// SPDX-License-Identifier: GPL-2.0-only
/*
 * Operations on an index whose write log is open.
 *
 * A get of a logged key is answered from the log. A small put, and any write of a logged key, is
 * appended: all those of a round make one record, in the round's last step. They are decided
 * against what has been appended before, acknowledged or not. That is safe because records land
 * in order, and no result is given until the round's own record has landed.
 */
#include "index/log/private.h"
#include "index/ops/put.h"
#include "index/tree/space.h"

/* The number of @op's key in @gen, which may be NULL; or zero. */
static u32 key_in(const struct yonder_generation *gen, const struct yonder_index_op *op)
{
	u32 *slot;

	return gen ? yonder_generation_find(gen, yonder_req_key(&op->req), op->hash, &slot) : 0;
}

static const struct yonder_log_write *acked_in(const struct yonder_generation *gen,
					       const struct yonder_index_op *op)
{
	return yonder_acked_in(gen, yonder_req_key(&op->req), op->hash);
}

/* Describe in @rec what @write leaves of its key. NULL if that is nothing. */
static const struct yonder_rec *rec_of(const struct yonder_log_write *write, struct yonder_rec *rec)
{
	struct yonder_write decoded = yonder_logged_decode(write);

	*rec = (struct yonder_rec){
		.suffix = decoded.key,
		.suffix_len = decoded.key_len,
		.value = decoded.value,
		.value_len = decoded.value_len,
		.far = decoded.far,
	};
	return decoded.deleted ? NULL : rec;
}

static void logged_wait(struct yonder_index_op *op)
{
	yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_LOG });
}

/* Deciding and appending, under the log's lock */

static void log_hurry(struct yonder_log *log)
{
	if (!log->due && !log->frozen)
		yonder_log_wake(log);
	WRITE_ONCE(log->due, true);
}

/* Set op->outcome, and append the write if its condition holds. */
static void logged_decide(struct yonder_log *log, struct yonder_index_op *op)
{
	struct yonder_edit edit = yonder_put_edit(op, 0);
	struct yonder_write write = {
		.key = edit.rec.suffix,
		.value = edit.rec.value,
		.key_len = edit.rec.suffix_len,
		.value_len = edit.rec.value_len,
		.far = edit.rec.far,
		.deleted = edit.opcode == YONDER_OP_DELETE,
	};
	const struct yonder_log_write *last = NULL;
	struct yonder_generation *gen = log->active;
	const struct yonder_rec *old = NULL;
	struct yonder_rec rec;
	u32 *slot, key;

	key = yonder_generation_find(gen, yonder_req_key(&op->req), op->hash, &slot);
	if (key)
		last = yonder_logged(gen, gen->latest[key]);
	else if (edit.opcode != YONDER_OP_PUT)
		last = acked_in(log->frozen, op);
	if (last)
		old = rec_of(last, &rec);

	op->outcome = yonder_put_decide(op, &edit, old);
	if (op->outcome != YONDER_PUT_DECIDED || !yonder_put_changes(op))
		return;
	/* A value of the frozen generation goes into the tree, and is freed from there. */
	if (!key)
		op->old_value.ptr = 0;

	if (likely(yonder_record_add(gen, &write, op->hash, slot))) {
		yonder_count(op, YONDER_STAT_LOGGED);
	} else {
		op->old_value.ptr = 0;
		op->outcome = YONDER_PUT_NO_ROOM;
	}
}

static void logged_decide_all(struct yonder_log *log, struct yonder_index_op *op)
{
	if (!yonder_op_commit(op)) {
		op->outcome = YONDER_PUT_ABANDONED;
		return;
	}
	logged_decide(log, op);
	while (op->outcome == YONDER_PUT_DECIDED && (op = yonder_put_follower(op))) {
		logged_decide(log, op);
		op->combined = op->outcome == YONDER_PUT_DECIDED;
	}
}

static void record_post(struct yonder_log *log, struct yonder_index_op *op, u32 start)
{
	struct yonder_generation *gen = log->active;
	u8 *record = gen->bytes + start;

	yonder_record_seal(gen, start);
	yonder_post_write(op, log->arena, record - (u8 *)log->arena->base, gen->used - start);
	op->logged = gen->nr_writes;
	/* The next generation should be ready before this one is full. */
	if (gen->used > gen->size / 4 * 3 || gen->nr_keys > gen->max_keys / 4 * 3 ||
	    gen->nr_writes > gen->max_writes / 4 * 3)
		log_hurry(log);
}

/* Decide all of @ops, and post their record for @leader. False if the log takes nothing now. */
static bool record_make(struct yonder_log *log, struct yonder_index_op *leader,
			struct list_head *ops)
{
	struct yonder_generation *gen = log->active;
	u32 start = gen->used;
	struct yonder_index_op *op;

	lockdep_assert_held(&log->lock);

	if (log->state != YONDER_LOG_OPEN)
		return false;
	if (!yonder_record_begin(gen)) {
		log->full = true;
		log_hurry(log);
		return false;
	}

	list_for_each_entry(op, ops, node) {
		logged_decide_all(log, op);
		log->full |= op->outcome == YONDER_PUT_NO_ROOM;
	}
	/* Even a record with no writes shows that those before it have landed. */
	if (gen->nr_writes > gen->acked)
		record_post(log, leader, start);
	else
		gen->used = start;
	if (log->full)
		log_hurry(log);
	return true;
}

/* Steps */

static void logged_end(struct yonder_index_op *op)
{
	if (likely(op->outcome != YONDER_PUT_NO_ROOM)) {
		yonder_put_finish(op);
		return;
	}
	yonder_op_commit_end(op);
	logged_wait(op);
}

static void logged_written(struct yonder_index_op *leader)
{
	struct yonder_log *log = leader->batch->log;
	struct yonder_index_op *op, *next;

	if (unlikely(leader->error)) {
		/* Only a replay can tell which records have landed. */
		yonder_log_bar(log);
	} else {
		spin_lock(&log->lock);
		if (leader->logged > log->active->acked)
			WRITE_ONCE(log->active->acked, leader->logged);
		spin_unlock(&log->lock);
	}

	list_for_each_entry_safe(op, next, &leader->waiters, node) {
		op->error = leader->error;
		op->need = leader->need;
		op->handles_error = true;
		yonder_op_next(op, logged_end);
	}
	INIT_LIST_HEAD(&leader->waiters);
	logged_end(leader);
}

static void ring_missing(struct yonder_index_op *op)
{
	yonder_log_bar(yonder_tree_of(op)->log);
	logged_wait(op);
}

/* Where the ring is, for the lane that all records take. False if this step has ended instead. */
static bool logged_target(struct yonder_index_op *op)
{
	struct yonder_extent ring = yonder_ring_extent(&op->batch->log->ring);
	int err = yonder_locate(yonder_tree_of(op), ring, &op->target);

	if (unlikely(err))
		yonder_op_reach(op, (u64)ring.segment << YONDER_PTR_SEGMENT_SHIFT, err,
				yonder_op_begin, ring_missing);
	return !err;
}

static void logged_append(struct yonder_index_op *leader)
{
	struct yonder_log *log = leader->batch->log;
	struct yonder_index_op *op, *next;
	bool taken;

	leader->logged = 0;
	list_add(&leader->node, &leader->waiters);
	spin_lock(&log->lock);
	taken = record_make(log, leader, &leader->waiters);
	spin_unlock(&log->lock);

	if (taken) {
		list_del_init(&leader->node);
		yonder_await_or_error(leader, logged_written);
		return;
	}
	list_for_each_entry_safe(op, next, &leader->waiters, node)
		yonder_op_next(op, logged_wait);
	INIT_LIST_HEAD(&leader->waiters);
}

static void logged_join(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;

	if (likely(batch->appender)) {
		list_add_tail(&op->node, &batch->appender->waiters);
	} else if (unlikely(!batch->leases_valid)) {
		yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_GATE });
	} else if (logged_target(op)) {
		op->step = logged_append;
		batch->appender = op;
	}
}

static bool logged_get(struct yonder_log *log, struct yonder_index_op *op)
{
	const struct yonder_log_write *write = acked_in(log->active, op);
	struct yonder_rec rec;

	if (!write)
		write = acked_in(log->frozen, op);
	if (!write)
		return false;
	if (likely(op->batch->leases_valid))
		yonder_get_finish(op, rec_of(write, &rec));
	else
		yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_GATE });
	return true;
}

/* A key that the log has not got may go either way, and the log takes it only while all is well. */
static bool log_takes(const struct yonder_log *log, const struct yonder_index_op *op)
{
	if (likely(READ_ONCE(log->state) == YONDER_LOG_OPEN && log->resets == log->tree->resets &&
		   yonder_req_is_small_put(yonder_fmt(op), &op->req)))
		return true;
	return (log->spending && op->req.opcode != YONDER_OP_DELETE) || key_in(log->active, op) ||
	       key_in(log->frozen, op);
}

bool yonder_log_wants(const struct yonder_index_op *op)
{
	return yonder_op_loads(op) || log_takes(op->batch->log, op);
}

bool yonder_log_divert(struct yonder_index_op *op)
{
	struct yonder_log *log = op->batch->log;

	if (unlikely(READ_ONCE(log->state) == YONDER_LOG_BARRED))
		logged_wait(op);
	else if (op->req.opcode == YONDER_OP_GET)
		return logged_get(log, op);
	else if (yonder_req_scans(&op->req))
		return false;
	else if (yonder_op_loads(op))
		yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_NO_LOG });
	else if (!log_takes(log, op))
		return false;
	else if (yonder_put_is_far(op) && !op->new_value.ptr)
		yonder_value_store(op, logged_join);
	else
		logged_join(op);
	return true;
}
