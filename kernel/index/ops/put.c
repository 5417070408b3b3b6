// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every kind of write to one key.
 *
 * Where the server serves its locks, a write is one ask: the server takes the
 * bucket's word, applies the write and those behind it on its key, and frees the
 * word. It answers with the record as it was, from which their verdicts follow.
 *
 * Elsewhere a write is [CAS, READ], then [WRITE, CAS]. Under an exclusive lease it
 * needs no lock of either kind, and with a cached bucket no READ. In these cases
 * whoever holds the bucket takes a turn for all who wait for it, of any batch,
 * and for the requests behind them on their keys. They share one WRITE, and
 * whatever becomes of it.
 */
#include "format/edit.h"
#include "index/engine/op.h"

/* What a turn has done to its bucket. */
struct turn {
	const struct yonder_layout *layout;
	struct yonder_bucket *bucket;
	u32 changes;
	u32 deletes;
};

static bool put_is_far(const struct yonder_task *task)
{
	return task->req.opcode != YONDER_OP_GET &&
	       yonder_value_is_far(yonder_fmt(task), task->req.key_len, task->req.value_len);
}

struct yonder_rec yonder_put_rec(const struct yonder_task *task, u32 prefix_len)
{
	const struct yonder_req *req = &task->req;
	bool far = put_is_far(task);

	return (struct yonder_rec){
		.suffix = req->key + prefix_len,
		.suffix_len = req->key_len - prefix_len,
		.value = far ? (const u8 *)&task->stored : req->value,
		.value_len = far ? sizeof(task->stored) : req->value_len,
		.far = far,
	};
}

static struct yonder_edit put_edit(const struct yonder_task *task, u32 prefix_len)
{
	const struct yonder_req *req = &task->req;
	struct yonder_edit edit = {
		.opcode = req->opcode,
		.rec = yonder_put_rec(task, prefix_len),
		.expected = req->aux,
		.expected_len = req->aux_len,
	};

	if (req->opcode == YONDER_OP_GET)
		edit.rec.value_len = 0;
	/* The task has room to read a value only if its own lengths make that one far. */
	if (req->opcode == YONDER_OP_CAS &&
	    yonder_value_is_far(yonder_fmt(task), req->key_len, req->aux_len)) {
		edit.expected = (const u8 *)&task->matched;
		edit.expected_far = true;
	}
	return edit;
}

static enum yonder_outcome put_apply(struct turn *turn, struct yonder_task *task)
{
	struct yonder_edit edit = put_edit(task, turn->layout->prefix_len);
	struct yonder_far_value garbage = {};
	const struct yonder_rec *old = NULL;
	struct yonder_rec found;
	int ret;

	if (yonder_bucket_find(turn->bucket, yonder_rec_suffix(&edit.rec), &found)) {
		old = &found;
		if (old->far)
			garbage = *yonder_rec_far(old);
	}

	ret = yonder_edit_apply(&edit, turn->layout, turn->bucket, old);
	if (ret == -ENOSPC)
		return YONDER_NO_ROOM;
	if (ret == -EAGAIN) {
		task->wanted = garbage;
		return YONDER_UNSEEN;
	}

	task->verdict = ret;
	if (edit.opcode == YONDER_OP_GET) {
		yonder_get_answer(task, old);
	} else if (!ret) {
		task->garbage = garbage;
		turn->changes++;
		turn->deletes += edit.opcode == YONDER_OP_DELETE;
	}
	return YONDER_DECIDED;
}

/* The next request on the key, if it can share the task's write. */
static struct yonder_task *put_follower(const struct yonder_task *task)
{
	struct yonder_task *next = yonder_task_foldable(task);

	return next && !put_is_far(next) ? next : NULL;
}

/* Apply the task's request, and its followers' up to @most in all. Returns how many are decided. */
static u32 put_apply_all(struct turn *turn, struct yonder_task *task, u32 most)
{
	u32 decided = 1;

	task->outcome = put_apply(turn, task);
	if (task->outcome != YONDER_DECIDED)
		return 0;

	for (; decided < most; decided++) {
		task = put_follower(task);
		if (!task || put_apply(turn, task) != YONDER_DECIDED)
			break;
		task->folded = true;
	}
	return decided;
}

/* The task's part in a turn, which is its own or another's. */
static void put_join(struct turn *turn, struct yonder_task *task, u32 most)
{
	if (yonder_task_commit(task))
		put_apply_all(turn, task, most);
	else
		task->outcome = YONDER_ABANDONED;
}

static void put_compared(struct yonder_task *task)
{
	if (!yonder_value_intact(task, &task->seen, task->work)) {
		yonder_value_missed(task, -EUCLEAN);
	} else if (memcmp(task->work, task->req.aux, task->req.aux_len) != 0) {
		yonder_task_finish(task, -ESTALE);
	} else {
		task->matched = task->seen;
		yonder_put_begin(task);
	}
}

/* Equal checksums prove nothing: read the value, and swap if it is still there. */
static void put_compare(struct yonder_task *task)
{
	int err;

	task->seen = task->wanted;
	err = yonder_value_read(task, yonder_io(task), &task->seen, task->work);
	if (err) {
		task->nr_ios = 0;
		yonder_value_missed(task, err);
	} else {
		yonder_await(task, put_compared);
	}
}

/* Take back what the turn decided. With @unknown it may have happened all the same. */
static void put_undo(struct yonder_task *task, bool unknown)
{
	struct yonder_task *same;

	task->garbage.ptr = 0;
	for (same = task->next_same; same && same->folded; same = same->next_same) {
		same->garbage.ptr = 0;
		same->req.result_len = 0;
		same->verdict = -ECOMM;
		same->folded = unknown;
	}

	if (unknown) {
		/* Better leaked than freed under a bucket that names it. */
		task->stored.ptr = 0;
		yonder_task_finish(task, -ECOMM);
	} else {
		yonder_task_lost(task);
	}
}

static void put_settle(struct yonder_task *task)
{
	yonder_task_commit_end(task);
	if (unlikely(task->error)) {
		put_undo(task, task->error == -ECOMM && task->outcome == YONDER_DECIDED);
	} else if (unlikely(task->outcome == YONDER_ABANDONED)) {
		yonder_task_finish(task, -ESRCH);
	} else if (task->outcome == YONDER_NO_ROOM) {
		yonder_split_leaf(task);
	} else if (task->outcome == YONDER_UNSEEN) {
		put_compare(task);
	} else {
		if (!task->verdict)
			task->stored.ptr = 0;
		yonder_value_free(task, &task->garbage);
		yonder_task_finish(task, task->verdict);
	}
}

static struct yonder_bucket *put_bucket(struct yonder_task *task)
{
	return yonder_leaf_bucket(&task->walk.layout, task->page, task->bucket);
}

static void put_end_turn(struct yonder_task *task)
{
	struct yonder_task *other;

	yonder_lock_leave(task);
	list_for_each_entry(other, &task->turn, lock.node) {
		other->error = task->error;
		other->need = task->need;
		other->careful = true;
	}
	yonder_task_dismiss(task, put_settle);
	put_settle(task);
}

static void put_written(struct yonder_task *task)
{
	if (task->walk.epoch)
		yonder_keep_locked_bucket(task, task->error ? NULL : put_bucket(task));
	put_end_turn(task);
}

/* What was decided without a write stands, whatever became of the unlock. */
static void put_unchanged(struct yonder_task *task)
{
	task->error = 0;
	put_end_turn(task);
}

/* The last leaf is thin from birth, to take ascending keys, so it has to be empty. */
static bool put_leaf_thin(struct yonder_task *task, u32 used)
{
	return !used || (!task->walk.last_leaf && yonder_leaf_thin(yonder_fmt(task), used));
}

/*
 * A delete reads its whole leaf, and so knows when that has become thin. Deletes
 * that ride along, or that all read the leaf at once, go by their own bucket.
 */
static bool put_left_thin(struct yonder_task *task, const struct turn *turn)
{
	bool whole = task->req.opcode == YONDER_OP_DELETE;
	u32 used = le16_to_cpu(turn->bucket->used);

	if (whole && put_leaf_thin(task, yonder_leaf_used(turn->layout, task->page)))
		return true;
	if (turn->deletes > 2)
		return used <= turn->layout->bucket_size / 4;
	return !used && (turn->deletes > 1 || !whole);
}

static void put_turn(struct yonder_task *task)
{
	struct turn turn = { .layout = &task->walk.layout, .bucket = put_bucket(task) };
	bool combine = yonder_uses(task, YONDER_USE_COMBINING);
	struct yonder_task *other;

	if (combine)
		yonder_lock_gather(task);
	put_join(&turn, task, combine ? U32_MAX : 1);
	list_for_each_entry(other, &task->turn, lock.node)
		put_join(&turn, other, U32_MAX);

	if (turn.deletes && put_left_thin(task, &turn))
		task->untidy = BIT(0);

	if (turn.changes) {
		task->batch->counters[YONDER_STAT_COMBINED] += turn.changes - 1;
		yonder_bucket_seal(turn.layout, task->bucket, turn.bucket);
		yonder_hide_bucket(task);
		yonder_emit_write(task, yonder_layout_offset(turn.layout, task->bucket),
				  turn.bucket, yonder_bucket_len(turn.bucket));
	}
	yonder_lock_release(task);
	yonder_await_outcome(task, turn.changes ? put_written : put_unchanged);
}

static void put_all_stale(struct yonder_task *task)
{
	yonder_task_dismiss(task, yonder_walk_stale);
	yonder_walk_stale(task);
}

static void put_read(struct yonder_task *task)
{
	if (likely(yonder_bucket_valid(yonder_fmt(task), &task->walk.layout, task->bucket,
				       put_bucket(task)))) {
		put_turn(task);
		return;
	}
	/* Under the lock nothing is torn. All who came by this route came wrong. */
	yonder_lock_gather(task);
	yonder_unlock(task, put_all_stale);
}

/* Describe the task's write in its offer, with those of up to @most - 1 followers. */
static void put_ask(struct yonder_task *task, u32 most)
{
	const struct yonder_layout *layout = &task->walk.layout;
	struct yonder_rec rec = yonder_put_rec(task, layout->prefix_len);
	u32 size = yonder_rec_size(rec.suffix_len, rec.value_len);
	u32 room = yonder_fmt(task)->node_size, len = 0;
	struct yonder_offer *offer = &task->offer;
	u8 *packed = (u8 *)task->spare;
	struct yonder_task *each;

	task->edits = 0;
	for (each = task; each && task->edits < most; each = put_follower(each)) {
		struct yonder_edit edit = put_edit(each, layout->prefix_len);
		u32 more = yonder_edit_pack(&edit, packed + len, room - len);

		if (!more)
			break;
		len += more;
		task->edits++;
	}

	yonder_ask_init(offer, YONDER_ASK_WRITE, layout, task->bucket,
			sizeof(struct yonder_bucket) + size);
	offer->key = yonder_rec_suffix(&rec);
	offer->aux = (struct yonder_key){ packed, len };
	offer->into = put_bucket(task);
	offer->room = layout->bucket_size;
}

/* The server has answered with the record as it was, so the verdicts follow as ever. */
static bool put_replay(struct yonder_task *task)
{
	struct turn turn = { .layout = &task->walk.layout, .bucket = put_bucket(task) };
	const struct yonder_answer *answer = &task->offer.answer;
	bool written = answer->result == YONDER_ANSWER_WRITTEN;

	if (answer->result == YONDER_ANSWER_FULL) {
		task->outcome = YONDER_NO_ROOM;
		return task->req.opcode != YONDER_OP_DELETE;
	}
	if (!yonder_answer_sound(yonder_fmt(task), &task->offer, 0, turn.layout, turn.bucket) ||
	    answer->edits > task->edits ||
	    put_apply_all(&turn, task, answer->edits) != answer->edits ||
	    task->outcome == YONDER_NO_ROOM || !!turn.changes != written)
		return false;

	if (turn.changes)
		task->batch->counters[YONDER_STAT_COMBINED] += turn.changes - 1;
	if (turn.deletes && put_leaf_thin(task, le16_to_cpu(answer->count)))
		task->untidy = BIT(0);
	return true;
}

/* A write that went in a call is never tried again, unless the server says that it did nothing. */
static void put_answered(struct yonder_task *task)
{
	struct yonder_task *same = task;
	u32 i;

	if (!task->error && !put_replay(task)) {
		yonder_link_fail(task->target.link, "an answer to a write makes no sense");
		task->error = -ECOMM;
	}
	if (likely(!task->error))
		return;

	/* The followers that went with it share its fate. */
	task->outcome = YONDER_DECIDED;
	for (i = 1; i < task->edits; i++) {
		same = same->next_same;
		same->folded = true;
	}
}

static void put_send(struct yonder_task *task);

static void put_served(struct yonder_task *task)
{
	u8 result = task->offer.answer.result;

	yonder_task_commit_end(task);
	if (task->error || result < YONDER_ANSWER_DECLINED) {
		put_answered(task);
		put_settle(task);
	} else if (result == YONDER_ANSWER_STALE) {
		yonder_walk_stale(task);
	} else {
		yonder_lock_refused(task, put_send);
	}
}

static void put_send(struct yonder_task *task)
{
	if (!yonder_task_commit(task)) {
		yonder_task_finish(task, -ESRCH);
		return;
	}
	put_ask(task, yonder_uses(task, YONDER_USE_COMBINING) ? YONDER_EDITS_MAX : 1);
	yonder_lock_claim(task);
	yonder_await_outcome(task, put_served);
}

/*
 * The task has queued only to wait out this host's own change to the leaf. The server
 * keeps writes apart, so any number to one bucket can share a call.
 */
static void put_serve(struct yonder_task *task)
{
	yonder_lock_leave(task);
	put_send(task);
}

static void put_offered(struct yonder_task *task)
{
	yonder_task_commit_end(task);
	yonder_keep_locked_bucket(task, NULL);
	if (task->offer.called) {
		put_answered(task);
		put_end_turn(task);
	} else if (task->error) {
		yonder_task_lost(task);
	} else {
		put_read(task);
	}
}

static void put_offer(struct yonder_task *task, void *buf, u32 offset, u32 len)
{
	struct yonder_wr *io = yonder_io(task);

	yonder_prepare_read(io, &task->target, offset, buf, len);
	put_ask(task, 1);
	yonder_hide_bucket(task);
	yonder_emit_offer(task, io, &task->offer, &task->target, yonder_write_lane(&task->target));
	yonder_await_outcome(task, put_offered);
}

/* Not if others could share a WRITE. */
static bool put_may_offer(struct yonder_task *task)
{
	return task->walk.exclusive && yonder_may_offer(task, &task->target) && !task->next_same &&
	       !yonder_lock_contended(task);
}

static void put_granted(struct yonder_task *task)
{
	const struct yonder_layout *layout = &task->walk.layout;
	bool whole = task->req.opcode == YONDER_OP_DELETE ||
		     !yonder_uses(task, YONDER_USE_BUCKET_READS);
	u32 offset = whole ? 0 : yonder_layout_offset(layout, task->bucket);
	u32 len = whole ? yonder_fmt(task)->node_size : layout->bucket_size;
	void *buf = (u8 *)task->page + offset;

	if (!whole && task->walk.exclusive && yonder_kept_bucket(task, buf)) {
		task->admitted = true;
		put_turn(task);
		return;
	}

	task->admitted = yonder_wants_bucket(task, layout->bucket_size / 2);
	if (!task->admitted && put_may_offer(task) && yonder_task_commit(task))
		put_offer(task, buf, offset, len);
	else
		yonder_lock_fetch(task, buf, offset, len, put_read);
}

static void put_queue(struct yonder_task *task)
{
	u8 word;

	task->bucket = yonder_layout_bucket(&task->walk.layout, task->hash);
	word = BIT(task->bucket % YONDER_LOCK_GROUP_WORDS);
	if (yonder_lock_serves_writes(task))
		yonder_lock_queue(task, YONDER_LOCK_BUCKET, word, false, put_serve);
	else
		yonder_lock_queue(task, YONDER_LOCK_BUCKET, word, !task->walk.exclusive,
				  put_granted);
}

static void put_found(struct yonder_task *task)
{
	if (!yonder_walk_target(task))
		return;
	/* Under a lease it could write until the first split, which would only confuse. */
	if (unlikely(!task->target.link->can_atomic))
		yonder_task_fail(task, -EOPNOTSUPP);
	else if (put_is_far(task) && !task->stored.ptr)
		yonder_value_store(task, put_queue);
	else
		put_queue(task);
}

void yonder_put_begin(struct yonder_task *task)
{
	yonder_walk(task, (struct yonder_place){ yonder_req_key(&task->req) }, 0, YONDER_WALK_WRITE,
		    put_found);
}
