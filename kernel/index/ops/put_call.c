// SPDX-License-Identifier: GPL-2.0-only
/*
 * Writes that go in a call.
 *
 * Writes that reach one leaf in a row are one request. The first of them leads: it waits until
 * the rest of the round has begun, and those that join it sleep as its waiters. The server
 * applies each key's write and those of its followers, and answers with what the key had
 * before, from which their results follow.
 *
 * Where other hosts may write the leaf, the server holds the buckets' words meanwhile. Under an
 * exclusive lease the leader holds them in this host's queue instead, and makes the same changes
 * to the buckets that are cached.
 */
#include "index/ops/put.h"
#include "index/tree/node_cache.h"

static struct yonder_index_op *call_next(struct yonder_index_op *leader, struct yonder_index_op *op)
{
	struct list_head *next = op == leader ? leader->waiters.next : op->lock.node.next;

	return next == &leader->waiters ? NULL : list_entry(next, typeof(*op), lock.node);
}

/* @leader, and then those that have joined it. */
#define for_each_in_call(op, leader) \
	for (op = leader; op; op = call_next(leader, op))

/* Give the key in the copy of a cached bucket the record @rec, or none. False if it cannot be. */
static bool call_mirror(struct yonder_index_op *leader, const struct yonder_index_op *op,
			const struct yonder_rec *rec)
{
	const struct yonder_leaf_layout *layout = &leader->walk.layout;
	struct yonder_key suffix = yonder_key_skip(yonder_req_key(&op->req), layout->prefix_len);
	struct yonder_bucket *bucket = yonder_leaf_bucket(layout, leader->page, op->bucket);
	struct yonder_rec old;
	bool found = yonder_bucket_find(bucket, suffix, &old);

	if (rec)
		return yonder_bucket_set(layout, bucket, found ? &old : NULL, rec);
	if (found)
		yonder_bucket_remove(bucket, &old);
	return true;
}

/* What the answer to a call has come to so far. */
struct call_replay {
	struct yonder_index_op *leader;
	struct yonder_key bytes;	/* the rest of the answer */
	u64 mirrored;			/* of leader->cached: the copies that are current */
	struct yonder_index_op *deleter;
	bool full;			/* some key has found no room */
};

/* Decide @op and its followers as the server has. False if its answer cannot be right. */
static bool call_replay_key(struct call_replay *replay, struct yonder_index_op *op,
			    const struct yonder_key_answer *answer)
{
	u32 prefix_len = op->walk.layout.prefix_len, changes = 0, decided;
	struct yonder_index_op *same = op;
	struct yonder_rec value, *rec;
	int err;

	err = yonder_value_unpack(&value, &replay->bytes, yonder_fmt(op), op->req.key_len);
	if (err == -EPROTO || answer->edits > op->edits)
		return false;
	if (answer->result == YONDER_ANSWER_FULL) {
		op->outcome = YONDER_PUT_NO_ROOM;
		replay->full = true;
		return op->req.opcode != YONDER_OP_DELETE;
	}

	rec = err ? NULL : &value;
	for (decided = 0; !decided || decided < answer->edits; decided++, same = same->next_same) {
		struct yonder_edit edit = yonder_put_edit(same, prefix_len);

		if (yonder_put_decide(same, &edit, rec) != YONDER_PUT_DECIDED)
			break;
		same->combined = decided;
		if (!yonder_put_changes(same))
			continue;
		changes++;
		value = edit.rec;
		rec = edit.opcode == YONDER_OP_DELETE ? NULL : &value;
		if (!rec)
			replay->deleter = op;
	}
	op->outcome = decided ? YONDER_PUT_DECIDED : YONDER_PUT_COMPARE;
	if (!changes)
		return decided == answer->edits && answer->result == YONDER_ANSWER_READ;

	op->batch->counters[YONDER_STAT_COMBINED] += changes - 1;
	if (replay->mirrored & BIT_ULL(op->bucket) && !call_mirror(replay->leader, op, rec))
		replay->mirrored &= ~BIT_ULL(op->bucket);
	return decided == answer->edits && answer->result == YONDER_ANSWER_WRITTEN;
}

/* Give each write of the call its outcome. False if the answer makes no sense. */
static bool call_replay(struct call_replay *replay)
{
	struct yonder_index_op *leader = replay->leader, *op;

	replay->bytes = yonder_answer_bytes(&leader->offload);
	for_each_in_call(op, leader) {
		const struct yonder_key_answer *answer;

		answer = yonder_key_take(&replay->bytes, sizeof(*answer));
		if (answer && !op->edits)
			return false;
		if (!answer || answer->result == YONDER_ANSWER_DECLINED) {
			/* The split that is to come can take it along. */
			op->untried = replay->full && op->req.opcode != YONDER_OP_DELETE;
			op->outcome = op->untried ? YONDER_PUT_NO_ROOM : YONDER_PUT_UNTRIED;
		} else if (answer->result == YONDER_ANSWER_STALE) {
			op->outcome = YONDER_PUT_STALE;
			replay->mirrored &= ~BIT_ULL(op->bucket);
		} else if (call_replay_key(replay, op, answer)) {
			op->batch->counters[YONDER_STAT_OFFLOADED] += op->walk.exclusive;
		} else {
			return false;
		}
	}
	if (replay->deleter &&
	    yonder_put_left_thin(leader, le16_to_cpu(leader->offload.answer.count)))
		replay->deleter->merge_levels = BIT(0);
	return !replay->bytes.len;
}

/* The call has failed. All the writes that went in it share its fate, the followers too. */
static void call_failed(struct yonder_index_op *leader)
{
	struct yonder_index_op *op;

	for_each_in_call(op, leader) {
		struct yonder_index_op *same = op;

		op->outcome = op->edits ? YONDER_PUT_DECIDED : YONDER_PUT_UNTRIED;
		for (u32 i = 1; i < op->edits; i++) {
			same = same->next_same;
			same->combined = true;
		}
	}
}

static void call_by_verbs(struct yonder_index_op *leader)
{
	yonder_op_wake_waiters(leader, yonder_put_by_verbs);
	yonder_put_by_verbs(leader);
}

static void call_send(struct yonder_index_op *leader);

/* The server has done nothing. Under an exclusive lease, verbs can do without it. */
static void call_refused(struct yonder_index_op *leader)
{
	struct yonder_index_op *op;

	for_each_in_call(op, leader) {
		yonder_op_commit_end(op);
		op->batch->nr_declined += op->walk.exclusive;
	}
	if (!leader->walk.exclusive) {
		yonder_lock_refused(leader, call_send);
		return;
	}
	yonder_buckets_cache_return(leader, leader->cached, leader->cached);
	yonder_lock_dequeue(leader);
	call_by_verbs(leader);
}

/* A write that went in a call is never tried again, unless the server says that it did nothing. */
static void call_answered(struct yonder_index_op *leader)
{
	struct call_replay replay = { .leader = leader, .mirrored = leader->cached };

	if (unlikely(!leader->error && leader->offload.answer.result >= YONDER_ANSWER_DECLINED)) {
		call_refused(leader);
		return;
	}
	if (unlikely(!leader->error && !call_replay(&replay))) {
		yonder_link_fail(leader->target.link, "an answer to a write makes no sense");
		leader->error = -ECOMM;
		leader->need = (struct yonder_need){
			.kind = YONDER_NEED_LINK, .what = leader->target.segment
		};
	}
	if (unlikely(leader->error))
		call_failed(leader);

	if (leader->walk.exclusive) {
		yonder_buckets_cache_return(leader, leader->cached,
					    leader->error ? 0 : replay.mirrored);
		yonder_lock_dequeue(leader);
	}
	yonder_put_finish_all(leader);
}

/* Pack the key of @op, with up to @most edits, into @room bytes. Returns how many it takes. */
static u32 call_pack_key(struct yonder_index_op *op, u8 *out, u32 room, u32 most)
{
	struct yonder_call_key *head = (struct yonder_call_key *)out;
	u32 prefix_len = op->walk.layout.prefix_len, key_len = op->req.key_len - prefix_len;
	u32 start = sizeof(*head) + key_len, len = start, edits = 0;
	struct yonder_index_op *same = op;

	for (; same && len < room && edits < most; same = yonder_put_follower(same), edits++) {
		struct yonder_edit edit = yonder_put_edit(same, prefix_len);
		u32 more = yonder_edit_pack(&edit, out + len, room - len);

		if (!more)
			break;
		len += more;
	}
	op->edits = edits;
	if (!edits)
		return 0;

	*head = (struct yonder_call_key){
		.key_len = cpu_to_le16(key_len),
		.edits_len = cpu_to_le16(len - start),
		.bucket = op->bucket,
	};
	yonder_copy_short(out + sizeof(*head), op->req.key + prefix_len, key_len);
	return len;
}

/* About how long the answer for the key of @op is: as if that had a value like its own. */
static u32 call_expected(const struct yonder_index_op *op)
{
	return sizeof(struct yonder_key_answer) + sizeof(struct yonder_call_value) +
	       min(op->req.value_len, yonder_fmt(op)->node_size / 32);
}

static void call_send(struct yonder_index_op *leader)
{
	u32 most = yonder_uses(leader, YONDER_USE_COMBINING) ? YONDER_EDITS_MAX : 1;
	u32 room = yonder_fmt(leader)->node_size, len = 0, expected = 0;
	u8 *packed = (u8 *)leader->spare;
	struct yonder_index_op *op;
	u64 buckets = 0;

	/* Answers are matched by their order, so no key may go behind one that does not. */
	for_each_in_call(op, leader) {
		len += call_pack_key(op, packed + len, room - len, yonder_op_commit(op) ? most : 0);
		if (!op->edits)
			most = 0;
		expected += call_expected(op);
		buckets |= BIT_ULL(op->bucket);
	}
	if (unlikely(!len)) {
		yonder_op_unlock_fail(leader, -ESRCH);
		return;
	}

	leader->cached = leader->walk.exclusive ? yonder_buckets_cache_take(leader, buckets) : 0;
	yonder_offload_init(&leader->offload, YONDER_CALL_WRITE, &leader->walk.layout, 0,
			    min(expected, room));
	leader->offload.aux = (struct yonder_key){ packed, len };
	yonder_lock_request(leader, leader->walk.exclusive ? 0 : leader->lock.want);
	yonder_await_or_error(leader, call_answered);
}

static void call_granted(struct yonder_index_op *leader)
{
	if (!leader->walk.exclusive) {
		/* It has only waited out this host's own change to the leaf. */
		yonder_lock_dequeue(leader);
	} else if (leader->lock.use == YONDER_LOCK_BUCKET && yonder_lock_contended(leader)) {
		/* Writes of other threads can share a WRITE with it, but no call. */
		yonder_put_granted(leader);
		return;
	}
	call_send(leader);
}

static void call_gathered(struct yonder_index_op *leader)
{
	struct yonder_batch *batch = leader->batch;
	struct yonder_index_op *op;
	u8 words = 0;

	if (batch->gatherer == leader)
		batch->gatherer = NULL;
	if (leader->walk.exclusive && !yonder_offload_writes(batch)) {
		call_by_verbs(leader);
		return;
	}

	for_each_in_call(op, leader)
		words |= yonder_put_word(op);
	if (!leader->walk.exclusive && yonder_lock_pass(leader, words)) {
		call_send(leader);
		return;
	}
	/* The holder of a word may take over a single write, but would not see to its waiters. */
	yonder_lock_queue(leader,
			  list_empty(&leader->waiters) ? YONDER_LOCK_BUCKET : YONDER_LOCK_NODE,
			  words, false, call_granted);
}

void yonder_put_gather(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;
	struct yonder_index_op *leader = batch->gatherer;

	op->error = 0;
	batch->nr_offloads += op->walk.exclusive;
	batch->counters[YONDER_STAT_OFFLOADABLE] += op->walk.exclusive;
	if (leader && leader->walk.layout.seed == op->walk.layout.seed &&
	    leader->walk.ptr == op->walk.ptr && yonder_uses(op, YONDER_USE_COMBINING)) {
		list_add_tail(&op->lock.node, &leader->waiters);
		yonder_op_sleep(op, yonder_put_finish);
	} else {
		batch->gatherer = op;
		yonder_op_next(op, call_gathered);
	}
}
