// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rewriting nodes, and making room in a leaf: by giving it another shape while
 * it is far from full, else by splitting it.
 *
 * No rewrite changes a record. The new leaves are planned with room for the one
 * that did not fit, which is then put like any other. So while a rewrite lands,
 * any bucket that verifies, old or new, holds the truth.
 */
#include "index/ops/ops.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

/* Percentages of a leaf, below which another salt is tried, and other sizes too. */
#define RESALT_BELOW	55
#define RESIZE_BELOW	35

static void rewritten(struct yonder_index_op *op)
{
	const struct yonder_node *image = op->image;

	if (image->flags & YONDER_NODE_FROZEN)
		yonder_inner_cache_drop(op, yonder_node_self(image));
	else if (image->level)
		yonder_inner_cache_store(op, image, op->stamp);
	yonder_lock_dequeue(op);
	op->then(op);
}

void yonder_rewrite(struct yonder_index_op *op, struct yonder_node *image, yonder_step_fn then)
{
	const struct yonder_format *fmt = yonder_fmt(op);

	if (!image->level)
		yonder_leaf_cache_drop(op);
	op->image = image;
	op->then = then;
	op->stamp = yonder_op_stamp(op);
	yonder_emit_write(op, 0, image, image->level ? le16_to_cpu(image->len) : fmt->node_size);
	yonder_lock_release(op);
	yonder_await(op, rewritten);
}

static void split_committed(struct yonder_index_op *op)
{
	struct yonder_place place = { yonder_node_fences(op->page).high };

	yonder_count(op, YONDER_STAT_SPLITS);
	yonder_parent_prepare(op, op->page, place, YONDER_UPDATE_INSERT);
	op->update.right = yonder_node_self(op->spare);
	yonder_op_continue(op);
}

static void split_published(struct yonder_index_op *op)
{
	/* From here on the sibling may be in the tree, whatever happens. */
	op->new_nodes[0] = 0;
	if (op->lock.use == YONDER_LOCK_SPLIT)
		yonder_lock_take_waiters(op);
	yonder_rewrite(op, op->page, split_committed);
}

bool yonder_node_publish(struct yonder_index_op *op, struct yonder_node *image)
{
	struct yonder_extent at = yonder_node_extent(yonder_fmt(op), yonder_node_self(image));

	return yonder_publish(op, at, image, at.len);
}

void yonder_split_commit(struct yonder_index_op *op)
{
	if (yonder_node_publish(op, op->spare))
		yonder_await(op, split_published);
	else
		yonder_op_corrupt(op, op->new_nodes[0], "free space outside its segment");
}

/* Whether the record would now fit as things are. If not, plan for it. */
static bool split_reserve(struct yonder_index_op *op, struct yonder_items *items)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	struct yonder_rec rec = yonder_put_rec(op, layout->prefix_len);
	u32 size = yonder_rec_size(rec.suffix_len, rec.value_len), i;
	const struct yonder_bucket *bucket;
	struct yonder_leaf_item *item = NULL;
	struct yonder_rec old;

	/* Look where the put will: a copy of its key in another bucket frees no room. */
	bucket = yonder_leaf_bucket(layout, op->page, yonder_bucket_for(layout, op->hash));
	if (yonder_bucket_find(bucket, yonder_rec_suffix(&rec), &old))
		for (i = 0; i < items->nr && !item; i++)
			if (items->item[i].rec.suffix == old.suffix)
				item = &items->item[i];

	if (yonder_bucket_len(bucket) + size -
	    (item ? yonder_rec_size(rec.suffix_len, item->room) : 0) <= layout->bucket_size)
		return true;

	if (item) {
		item->room = rec.value_len;
	} else {
		rec.value = NULL;
		yonder_items_add(items, &rec, op->req.key, layout->prefix_len);
	}
	return false;
}

static void reshaped(struct yonder_index_op *op)
{
	yonder_count(op, YONDER_STAT_RESHAPES);
	yonder_parent_prepare(op, op->page, op->walk.place, 0);
	yonder_op_continue(op);
}

static bool split_reshape(struct yonder_index_op *op, struct yonder_item_range all, u32 size)
{
	struct yonder_header header = yonder_node_header(op->page);
	const struct yonder_format *fmt = yonder_fmt(op);
	u32 percent = size * 100 / fmt->node_size;

	if (percent >= RESALT_BELOW ||
	    !yonder_leaf_plan(fmt, &header, all, percent >= RESIZE_BELOW))
		return false;

	yonder_leaf_build(fmt, op->spare, &header, all);
	memcpy(op->page, op->spare, fmt->node_size);
	yonder_lock_take_waiters(op);
	yonder_rewrite(op, op->page, reshaped);
	return true;
}

/* The last leaf is where ascending keys arrive, so it keeps more than half. */
static u32 split_point(struct yonder_index_op *op, struct yonder_items *items, u32 size)
{
	u32 goal = size / 2, left = 0, i;

	if (!op->page->right)
		goal = max(goal, min(size - size / 8, yonder_fmt(op)->node_size / 2));

	for (i = 0; i + 1 < items->nr; i++) {
		const struct yonder_leaf_item *item = yonder_items_at(items, i);
		u32 more = yonder_rec_size(item->rec.suffix_len, item->room);

		if (i && left + more / 2 > goal)
			break;
		left += more;
	}
	return i;
}

/* The shortest key above item @cut - 1 and not above item @cut. */
static struct yonder_key split_separator(struct yonder_items *items, u32 cut)
{
	const struct yonder_leaf_item *before = yonder_items_at(items, cut - 1);
	const struct yonder_leaf_item *after = yonder_items_at(items, cut);
	u32 common = yonder_key_common(yonder_rec_suffix(&before->rec),
				       yonder_rec_suffix(&after->rec));
	struct yonder_key key = yonder_items_key(items, cut);

	key.len = min(key.len, after->prefix_len + common + 1);
	return key;
}

bool yonder_split_plan_left(struct yonder_index_op *op, struct yonder_header *left,
			    struct yonder_item_range range)
{
	if (!yonder_leaf_plan(yonder_fmt(op), left, range, false))
		return false;

	/*
	 * What is left of the leaf may lie wholly in another host's lease. That
	 * host must go on locking it, or our redo record could undo its writes.
	 */
	if (!yonder_held_meets(op->walk.lease, &left->fences))
		left->self |= YONDER_PTR_CONTESTED;
	return true;
}

bool yonder_split_at(struct yonder_index_op *op, struct yonder_items *items, u32 at,
		     struct yonder_key key)
{
	struct yonder_node *scratch = (struct yonder_node *)op->batch->scratch;
	struct yonder_header left = yonder_node_header(op->page), right = left;
	const struct yonder_format *fmt = yonder_fmt(op);
	struct yonder_item_range lower = { items, 0, at }, upper = { items, at, items->nr };
	struct yonder_place cut = { key };

	if (yonder_key_cmp(cut.key, left.fences.low) <= 0 || yonder_place_side(cut, &left.fences))
		return false;

	right.self = op->new_nodes[0];
	right.fences.low = cut.key;
	left.right = right.self;
	left.fences.high = cut.key;
	if (!yonder_split_plan_left(op, &left, lower) ||
	    !yonder_leaf_plan(fmt, &right, upper, false))
		return false;

	yonder_leaf_build(fmt, op->spare, &right, upper);
	yonder_leaf_build(fmt, scratch, &left, lower);
	memcpy(op->page, scratch, fmt->node_size);
	return true;
}

static bool split_halve(struct yonder_index_op *op, struct yonder_items *items, u32 size)
{
	u32 at;

	if (items->nr < 2)
		return false;
	yonder_items_sort(items);
	at = split_point(op, items, size);
	return yonder_split_at(op, items, at, split_separator(items, at));
}

static void split_locked(struct yonder_index_op *op)
{
	struct yonder_items *items = &op->batch->items;
	struct yonder_item_range all = { items };
	u32 size;

	if (!yonder_walk_confirm(op))
		return;

	items->nr = 0;
	if (!yonder_items_gather(items, &op->walk.layout, op->page) ||
	    items->nr == YONDER_ITEMS_MAX) {
		yonder_op_corrupt(op, op->walk.ptr, "a leaf repeats its keys");
		return;
	}
	if (split_reserve(op, items)) {
		yonder_lock_take_waiters(op);
		yonder_unlock(op, yonder_op_continue);
		return;
	}

	yonder_items_hash(items, yonder_fmt(op));
	all.end = items->nr;
	size = yonder_items_size(all, &op->walk.fences);
	if (split_reshape(op, all, size))
		return;
	if (split_halve(op, items, size))
		yonder_split_commit(op);
	else
		yonder_op_corrupt(op, op->walk.ptr, "a leaf's keys do not fit its fences");
}

static void split_granted(struct yonder_index_op *op)
{
	if (yonder_node_alloc(op, 0))
		yonder_lock_fetch(op, op->page, 0, yonder_fmt(op)->node_size, split_locked);
	else
		yonder_unlock(op, yonder_stall_for_nodes);
}

void yonder_split_leaf(struct yonder_index_op *op)
{
	if (op->batch->now < op->batch->deadline)
		yonder_lock_queue(op, YONDER_LOCK_SPLIT, YONDER_LOCK_ALL, true, split_granted);
	else
		yonder_op_fail(op, -ETIMEDOUT);
}
