// SPDX-License-Identifier: GPL-2.0-only
/*
 * Making room in a leaf, for a write that has found none and for all that queue behind it, of any
 * batch. One rebuild stores the puts and inserts of that group. It leaves room for the others,
 * which then begin again.
 */
#include "index/ops/ops.h"
#include "index/tree/space.h"

static bool split_may_store(const struct yonder_req *req)
{
	return req->opcode == YONDER_OP_PUT || req->opcode == YONDER_OP_INSERT;
}

/* Add @other to the group's @nr, in the order of their keys. Returns the new number. */
static u32 group_add(struct yonder_index_op *op, struct yonder_index_op *other, u32 nr)
{
	struct yonder_index_op **group = op->batch->builder.group;
	struct yonder_place place = { yonder_req_key(&other->req) };
	u32 at = 0, end = nr;

	if (other->req.opcode == YONDER_OP_DELETE || yonder_place_side(place, &op->walk.fences))
		return nr;
	while (at < end) {
		/* Keys often come in order. */
		u32 middle = end == nr && !at ? nr - 1 : at + (end - at) / 2;
		int order = yonder_key_cmp(yonder_req_key(&group[middle]->req), place.key);

		if (!order)
			return nr;
		if (order < 0)
			at = middle + 1;
		else
			end = middle;
	}
	memmove(group + at + 1, group + at, (nr - at) * sizeof(*group));
	group[at] = other;
	return nr + 1;
}

static u32 group_gather(struct yonder_index_op *op)
{
	struct yonder_index_op *other;
	u32 nr = group_add(op, op, 0);

	if (!yonder_uses(op, YONDER_USE_COMBINING))
		return nr;
	list_for_each_entry(other, &op->waiters, lock.node) {
		if (nr == YONDER_GROUP_MAX)
			break;
		nr = group_add(op, other, nr);
	}
	return nr;
}

static struct yonder_write member_write(struct yonder_index_op *op)
{
	struct yonder_rec rec = yonder_put_rec(op, 0);

	op->carried = split_may_store(&op->req) && yonder_op_commit(op);
	return (struct yonder_write){
		.key = rec.suffix,
		.key_len = rec.suffix_len,
		.value = rec.value,
		.value_len = rec.value_len,
		.far = rec.far,
		.if_absent = op->req.opcode == YONDER_OP_INSERT,
		.room_only = !op->carried,
	};
}

/* Nothing has become of the member's write, and it is to begin again. */
static void member_drop(struct yonder_index_op *op)
{
	op->carried = false;
	op->old_value.ptr = 0;
	yonder_op_commit_end(op);
}

static void member_planned(struct yonder_index_op *op, const struct yonder_write *write)
{
	op->result = write->status;
	if (op->carried && write->replaced.ptr && !yonder_req_spares(&op->req, &write->replaced))
		op->old_value = write->replaced;
}

static void member_finish(struct yonder_index_op *op)
{
	op->carried = false;
	yonder_op_commit_end(op);
	/* After -ECOMM, either value is better leaked than freed under a bucket that names it. */
	if (op->new_value.ptr && op->result != -EEXIST)
		yonder_value_linked(op, op->result);
	if (op->result == -ECOMM)
		op->old_value.ptr = 0;
	yonder_value_free(op, &op->old_value);
	yonder_op_finish(op, op->result);
}

/* Whether the member's write has its outcome, now that the rebuild has ended with @err. */
static bool member_decided(struct yonder_index_op *op, int err)
{
	if (!op->carried)
		return false;
	if (err == -ECOMM)
		op->result = err;
	else if (err)
		member_drop(op);
	return op->carried;
}

static void split_committed(struct yonder_index_op *op)
{
	struct yonder_index_op *other, *next;
	int err = op->rebuild.error;

	if (!err)
		op->batch->counters[YONDER_STAT_SPLITS] += op->rebuild.nr_siblings;
	list_for_each_entry_safe(other, next, &op->waiters, lock.node) {
		if (member_decided(other, err)) {
			list_del(&other->lock.node);
			other->step = member_finish;
			yonder_op_wake(op, other);
			yonder_count(op, YONDER_STAT_COMBINED);
		}
	}

	if (member_decided(op, err))
		member_finish(op);
	else if (!err)
		yonder_op_continue(op);
	else if (err == -ECOMM)
		yonder_op_lost(op);
	else
		yonder_rebuild_fail(op);
}

static void split_locked(struct yonder_index_op *op)
{
	struct yonder_builder *builder = &op->batch->builder;
	struct yonder_sorted old;
	u32 nr;

	/* If this is not the leaf that it was, none of them need lock it to find that out. */
	yonder_lock_take_waiters(op);
	if (!yonder_walk_confirm(op)) {
		yonder_op_wake_waiters(op, yonder_walk_stale);
		return;
	}

	nr = group_gather(op);
	for (u32 i = 0; i < nr; i++)
		builder->writes[i] = member_write(builder->group[i]);
	old = yonder_rebuild_sort(op);
	yonder_rebuild_plan(op, &old, builder->writes, nr, &op->batch->siblings);
	for (u32 i = 0; i < nr; i++) {
		if (i < op->rebuild.taken)
			member_planned(builder->group[i], &builder->writes[i]);
		else
			member_drop(builder->group[i]);
	}
	yonder_rebuild_commit(op, split_committed);
}

static void split_granted(struct yonder_index_op *op)
{
	if (yonder_node_alloc(op, 0))
		yonder_lock_fetch(op, op->page, 0, yonder_fmt(op)->node_size, split_locked);
	else
		yonder_unlock(op, op->untried ? yonder_op_continue : yonder_stall_for_nodes);
}

void yonder_split_leaf(struct yonder_index_op *op)
{
	if (op->batch->now < op->batch->deadline)
		yonder_lock_queue(op, YONDER_LOCK_SPLIT, YONDER_LOCK_ALL, true, split_granted);
	else
		yonder_op_fail(op, -ETIMEDOUT);
}
