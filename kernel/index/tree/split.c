// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rewriting nodes, and making room in a leaf: by giving it another shape while
 * it is far from full, else by splitting it.
 *
 * No rewrite changes a record. The new leaves are planned with room for the one
 * that did not fit, which is then put like any other. So while a rewrite lands,
 * any bucket that verifies, old or new, holds the truth.
 */
#include "index/engine/op.h"

/* Percentages of a leaf, below which another salt is tried, and other sizes too. */
#define RESALT_BELOW	55
#define RESIZE_BELOW	35

static void rewritten(struct yonder_task *task)
{
	const struct yonder_node *image = task->image;

	if (image->flags & YONDER_NODE_FROZEN)
		yonder_forget_inner(task, yonder_node_self(image));
	else if (image->level)
		yonder_keep_inner(task, image, task->stamp);
	yonder_lock_leave(task);
	task->then(task);
}

void yonder_rewrite(struct yonder_task *task, struct yonder_node *image, yonder_step then)
{
	const struct yonder_format *fmt = yonder_fmt(task);

	if (!image->level)
		yonder_forget_leaf(task);
	task->image = image;
	task->then = then;
	task->stamp = yonder_ticket(task);
	yonder_emit_write(task, 0, image, image->level ? le16_to_cpu(image->len) : fmt->node_size);
	yonder_lock_release(task);
	yonder_await(task, rewritten);
}

static void split_committed(struct yonder_task *task)
{
	struct yonder_place place = { yonder_node_fences(task->page).high };

	yonder_count(task, YONDER_STAT_SPLITS);
	yonder_note(task, task->page, place, YONDER_NOTE_INSERT);
	task->note.right = yonder_node_self(task->spare);
	yonder_task_continue(task);
}

static void split_published(struct yonder_task *task)
{
	/* From here on the sibling may be in the tree, whatever happens. */
	task->born[0] = 0;
	if (task->lock.use == YONDER_LOCK_SPLIT)
		yonder_lock_gather(task);
	yonder_rewrite(task, task->page, split_committed);
}

bool yonder_publish(struct yonder_task *task, struct yonder_node *image)
{
	struct yonder_target target;

	if (yonder_locate_node(yonder_tree_of(task), yonder_node_self(image), &target))
		return false;
	yonder_emit_birth(task, &target, image, yonder_fmt(task)->node_size);
	return true;
}

void yonder_split_commit(struct yonder_task *task)
{
	if (yonder_publish(task, task->spare))
		yonder_await(task, split_published);
	else
		yonder_task_corrupt(task, task->born[0], "free space outside its segment");
}

/* Whether the record would now fit as things are. If not, plan for it. */
static bool split_reserve(struct yonder_task *task, struct yonder_items *items)
{
	const struct yonder_layout *layout = &task->walk.layout;
	struct yonder_rec rec = yonder_put_rec(task, layout->prefix_len);
	u32 size = yonder_rec_size(rec.suffix_len, rec.value_len), i;
	const struct yonder_bucket *bucket;
	struct yonder_item *item = NULL;
	struct yonder_rec old;

	/* Look where the put will: a copy of its key in another bucket frees no room. */
	bucket = yonder_leaf_bucket(layout, task->page, yonder_layout_bucket(layout, task->hash));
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
		yonder_items_add(items, &rec, task->req.key, layout->prefix_len);
	}
	return false;
}

static void reshaped(struct yonder_task *task)
{
	yonder_count(task, YONDER_STAT_RESHAPES);
	yonder_note(task, task->page, task->walk.place, 0);
	yonder_task_continue(task);
}

static bool split_reshape(struct yonder_task *task, struct yonder_run all, u32 size)
{
	struct yonder_header header = yonder_node_header(task->page);
	const struct yonder_format *fmt = yonder_fmt(task);
	u32 percent = size * 100 / fmt->node_size;

	if (percent >= RESALT_BELOW ||
	    !yonder_leaf_plan(fmt, &header, all, percent >= RESIZE_BELOW))
		return false;

	yonder_leaf_build(fmt, task->spare, &header, all);
	memcpy(task->page, task->spare, fmt->node_size);
	yonder_lock_gather(task);
	yonder_rewrite(task, task->page, reshaped);
	return true;
}

/* The last leaf is where ascending keys arrive, so it keeps more than half. */
static u32 split_point(struct yonder_task *task, struct yonder_items *items, u32 size)
{
	u32 goal = size / 2, left = 0, i;

	if (!task->page->right)
		goal = max(goal, min(size - size / 8, yonder_fmt(task)->node_size / 2));

	for (i = 0; i + 1 < items->nr; i++) {
		const struct yonder_item *item = yonder_items_at(items, i);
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
	const struct yonder_item *before = yonder_items_at(items, cut - 1);
	const struct yonder_item *after = yonder_items_at(items, cut);
	u32 common = yonder_key_common(yonder_rec_suffix(&before->rec),
				       yonder_rec_suffix(&after->rec));

	yonder_item_key(after, 0, items->key);
	return (struct yonder_key){
		items->key, after->prefix_len + min_t(u32, common + 1, after->rec.suffix_len)
	};
}

bool yonder_split_plan_left(struct yonder_task *task, struct yonder_header *left,
			    struct yonder_run run)
{
	if (!yonder_leaf_plan(yonder_fmt(task), left, run, false))
		return false;

	/*
	 * What is left of the leaf may lie wholly in another host's lease. That
	 * host must go on locking it, or our redo record could undo its writes.
	 */
	if (!yonder_held_meets(task->walk.lease, &left->fences))
		left->self |= YONDER_PTR_CONTESTED;
	return true;
}

bool yonder_split_at(struct yonder_task *task, struct yonder_items *items, u32 at,
		     struct yonder_key key)
{
	struct yonder_node *scratch = (struct yonder_node *)task->batch->scratch;
	struct yonder_header left = yonder_node_header(task->page), right = left;
	const struct yonder_format *fmt = yonder_fmt(task);
	struct yonder_run lower = { items, 0, at }, upper = { items, at, items->nr };
	struct yonder_place cut = { key };

	if (yonder_key_cmp(cut.key, left.fences.low) <= 0 || yonder_place_side(cut, &left.fences))
		return false;

	right.self = task->born[0];
	right.fences.low = cut.key;
	left.right = right.self;
	left.fences.high = cut.key;
	if (!yonder_split_plan_left(task, &left, lower) ||
	    !yonder_leaf_plan(fmt, &right, upper, false))
		return false;

	yonder_leaf_build(fmt, task->spare, &right, upper);
	yonder_leaf_build(fmt, scratch, &left, lower);
	memcpy(task->page, scratch, fmt->node_size);
	return true;
}

static bool split_halve(struct yonder_task *task, struct yonder_items *items, u32 size)
{
	u32 at;

	if (items->nr < 2)
		return false;
	yonder_items_sort(items);
	at = split_point(task, items, size);
	return yonder_split_at(task, items, at, split_separator(items, at));
}

static void split_locked(struct yonder_task *task)
{
	struct yonder_items *items = &task->batch->items;
	struct yonder_run all = { items };
	u32 size;

	if (!yonder_walk_confirm(task))
		return;

	items->nr = 0;
	if (!yonder_items_gather(items, &task->walk.layout, task->page) ||
	    items->nr == YONDER_ITEMS_MAX) {
		yonder_task_corrupt(task, task->walk.ptr, "a leaf repeats its keys");
		return;
	}
	if (split_reserve(task, items)) {
		yonder_lock_gather(task);
		yonder_unlock(task, yonder_task_continue);
		return;
	}

	yonder_items_hash(items, yonder_fmt(task));
	all.end = items->nr;
	size = yonder_run_size(all, &task->walk.fences);
	if (split_reshape(task, all, size))
		return;
	if (split_halve(task, items, size))
		yonder_split_commit(task);
	else
		yonder_task_corrupt(task, task->walk.ptr, "a leaf's keys do not fit its fences");
}

static void split_granted(struct yonder_task *task)
{
	if (yonder_node_alloc(task, 0))
		yonder_lock_fetch(task, task->page, 0, yonder_fmt(task)->node_size, split_locked);
	else
		yonder_unlock(task, yonder_stall_for_nodes);
}

void yonder_split_leaf(struct yonder_task *task)
{
	if (task->batch->now < task->batch->deadline)
		yonder_lock_queue(task, YONDER_LOCK_SPLIT, YONDER_LOCK_ALL, true, split_granted);
	else
		yonder_task_fail(task, -ETIMEDOUT);
}
