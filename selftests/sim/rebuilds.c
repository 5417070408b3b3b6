// SPDX-License-Identifier: GPL-2.0-only
/* Counting the kinds of rebuild that the seeds reach. The linker puts these in the calls' way. */
#include "index/ops/ops.h"
#include "world.h"

typeof(yonder_rebuild_commit) __real_yonder_rebuild_commit, __wrap_yonder_rebuild_commit;
typeof(yonder_rebuild_fail) __real_yonder_rebuild_fail, __wrap_yonder_rebuild_fail;
typeof(yonder_rewrite_swapped) __real_yonder_rewrite_swapped, __wrap_yonder_rewrite_swapped;
typeof(yonder_cut_prefix) __real_yonder_cut_prefix, __wrap_yonder_cut_prefix;

void __wrap_yonder_rebuild_commit(struct yonder_index_op *op, yonder_step_fn then)
{
	const struct yonder_rebuild *rebuild = &op->rebuild;
	bool splits = op->lock.use == YONDER_LOCK_SPLIT;
	struct yonder_index_op *other;

	tally_add(dense_runs, op->req.opcode == YONDER_OP_APPLY);
	tally_add(splits_many_ways, splits && rebuild->nr_siblings > 1);
	tally_add(rebuilds_that_store_nothing, !rebuild->taken);
	tally_add(leaves_wiped, rebuild->changes && !op->target.link->served_locks);
	list_for_each_entry(other, &op->waiters, lock.node)
		tally_add(writes_split_for_another_batch,
			  splits && other->carried && other->batch != op->batch);
	__real_yonder_rebuild_commit(op, then);
}

void __wrap_yonder_rebuild_fail(struct yonder_index_op *op)
{
	tally(rebuilds_failed);
	__real_yonder_rebuild_fail(op);
}

bool __wrap_yonder_rewrite_swapped(struct yonder_index_op *op)
{
	struct yonder_index_op *next;
	u8 result = op->offload.answer.result;

	if (result == YONDER_ANSWER_WRITTEN && yonder_lock_list_updates(op, &next, 1))
		tally_add(parent_updates_shared, next->carried);
	tally_add(parents_swapped, result == YONDER_ANSWER_WRITTEN);
	tally_add(parents_found_changed, result == YONDER_ANSWER_STALE);
	tally_add(parents_found_locked, result == YONDER_ANSWER_BUSY);
	return __real_yonder_rewrite_swapped(op);
}

u32 __wrap_yonder_cut_prefix(const struct yonder_fences *fences, struct yonder_items items,
			     struct yonder_keybuf *cuts)
{
	u32 nr = __real_yonder_cut_prefix(fences, items, cuts);

	tally_add(prefix_fences, nr);
	return nr;
}
