// SPDX-License-Identifier: GPL-2.0-only
/* Planning a rebuild, all in one step. rewrite.c commits it. */
#include <linux/align.h>

#include "index/engine/op.h"
#include "index/tree/space.h"

/* A place among the old records, and the same place among the writes. */
struct position {
	u32 old;
	u32 write;
};

/* The two are merged into a window of items, from which leaves are built one after another. */
struct plan {
	struct yonder_index_op *op;
	struct yonder_builder *builder;
	const struct yonder_sorted *old;
	struct yonder_write *writes;
	u32 nr_writes;
	struct position at;		/* what comes after the window */
	struct position end;
	struct yonder_items window;
	bool repeats;			/* the old leaf has a key twice */

	struct yonder_header header;	/* of the leaf to build next */
	struct yonder_node *image;	/* where that is to be built */
	struct yonder_sibling_pool *pool;
	struct yonder_sibling **link;	/* the end of op->rebuild.more */
	u32 pool_used;			/* those before this in @pool have been tried */
	u32 entry_bytes;		/* what the siblings add to their parent */
};

static size_t pool_images(u32 nr)
{
	return ALIGN(nr * sizeof(struct yonder_sibling), 128);
}

size_t yonder_sibling_pool_size(const struct yonder_format *fmt, u32 nr)
{
	return pool_images(nr) + (size_t)nr * fmt->node_size;
}

void yonder_sibling_pool_init(struct yonder_sibling_pool *pool, const struct yonder_format *fmt,
			      void *memory, u32 nr)
{
	*pool = (struct yonder_sibling_pool){ memory, nr };
	for (u32 i = 0; i < nr; i++) {
		pool->all[i].owner = NULL;
		pool->all[i].image = memory + pool_images(nr) + (size_t)i * fmt->node_size;
	}
}

/* A sibling is in use until its owner has committed it and told the parent. */
static bool sibling_busy(const struct yonder_sibling *sibling, const struct yonder_index_op *op)
{
	const struct yonder_index_op *owner = sibling->owner;

	return owner && owner != op && (owner->rebuild.more || owner->update_state);
}

struct yonder_sorted yonder_rebuild_sort(struct yonder_index_op *op)
{
	struct yonder_sorter *sorter = &op->batch->builder.sorter;

	yonder_sorter_gather(sorter, &op->walk.layout, op->page, &(struct yonder_leaf_bounds){});
	return yonder_sorter_sort(sorter, op->page);
}

struct yonder_key yonder_rebuild_bound(const struct yonder_index_op *op)
{
	struct yonder_key high = op->walk.fences.high, to = yonder_keybuf_get(&op->walk.lease->to);

	return to.len && (!high.len || yonder_key_cmp(to, high) < 0) ? to : high;
}

u32 yonder_writes_below(const struct yonder_write *writes, u32 nr, struct yonder_key key)
{
	u32 below = key.len ? 0 : nr;

	while (below < nr) {
		u32 middle = below + (nr - below) / 2;

		if (yonder_key_cmp(yonder_write_key(&writes[middle]), key) < 0)
			below = middle + 1;
		else
			nr = middle;
	}
	return below;
}

/* Merging */

static struct yonder_key plan_suffix(const struct plan *plan, struct yonder_key key)
{
	return yonder_key_skip(key, plan->old->prefix_len);
}

/* Where @key is, which lies inside the old leaf's fences. */
static struct position plan_locate(const struct plan *plan, struct yonder_key key)
{
	return (struct position){
		yonder_sorted_search(plan->old, plan_suffix(plan, key), false),
		yonder_writes_below(plan->writes, plan->nr_writes, key),
	};
}

/* Empty the window, and merge from the next leaf's low fence up to @cut, or NULL for the end. */
static void plan_seek(struct plan *plan, const struct yonder_keybuf *cut)
{
	struct yonder_fences *fences = &plan->header.fences;

	plan->window = (struct yonder_items){ plan->builder->item };
	plan->at = (struct position){};
	plan->end = (struct position){ plan->old->nr, plan->nr_writes };
	if (plan->op->rebuild.nr_siblings)
		plan->at = plan_locate(plan, fences->low);
	fences->high = cut ? yonder_keybuf_get(cut) : plan->old->fences.high;
	if (cut)
		plan->end = plan_locate(plan, fences->high);
}

static bool plan_has_more(const struct plan *plan)
{
	return plan->at.old < plan->end.old || plan->at.write < plan->end.write;
}

/* Apply @write to @item, which has the old record if @found. False if no item is left. */
static bool item_apply(struct yonder_leaf_item *item, struct yonder_write *write, bool found)
{
	write->status = found && write->if_absent ? -EEXIST : 0;
	write->replaced.ptr = 0;
	if (write->status)
		return true;

	if (write->room_only) {
		item->room = found ? max_t(u16, item->room, write->value_len) : write->value_len;
		if (!found)
			item->rec.value = NULL;
		return true;
	}

	if (found && item->rec.far)
		write->replaced = *yonder_rec_far(&item->rec);
	/* An empty value may have no address, and is to be stored all the same. */
	item->rec.value = write->value_len ? write->value : write->key;
	item->rec.value_len = write->value_len;
	item->rec.far = write->far;
	item->room = write->value_len;
	return !write->deleted;
}

/* Make @item of the next key. False if that is to be absent. */
static bool plan_merge_one(struct plan *plan, struct yonder_leaf_item *item)
{
	struct yonder_write *write = &plan->writes[plan->at.write];
	const struct yonder_format *fmt = yonder_fmt(plan->op);
	u32 prefix_len = plan->old->prefix_len;
	u8 *key = plan->builder->key;
	int order = 1;

	item->prefix = key;
	item->prefix_len = prefix_len;
	if (plan->at.old < plan->end.old) {
		yonder_sorted_rec(plan->old, plan->at.old, &item->rec);
		item->room = item->rec.value_len;
		order = plan->at.write == plan->end.write ? -1 :
			yonder_key_cmp(yonder_rec_suffix(&item->rec),
				       plan_suffix(plan, yonder_write_key(write)));
	}

	plan->at.old += order <= 0;
	if (order < 0) {
		yonder_copy_short(key + prefix_len, item->rec.suffix, item->rec.suffix_len);
		item->hash = yonder_key_hash(fmt, (struct yonder_key){
			key, prefix_len + item->rec.suffix_len
		});
		return true;
	}

	plan->at.write++;
	item->rec.suffix = write->key + prefix_len;
	item->rec.suffix_len = write->key_len - prefix_len;
	item->hash = yonder_key_hash(fmt, yonder_write_key(write));
	return item_apply(item, write, !order);
}

/* See that the window is at least half full, or has all that is left. */
static void plan_fill(struct plan *plan)
{
	struct yonder_leaf_item *first = plan->builder->item, *item;

	if (!plan_has_more(plan) || plan->window.nr >= YONDER_ITEMS_MAX / 2)
		return;
	memmove(first, plan->window.item, plan->window.nr * sizeof(*item));
	item = first + plan->window.nr;

	while (item < first + YONDER_ITEMS_MAX && plan_has_more(plan)) {
		if (!plan_merge_one(plan, item))
			continue;
		if (item > first && unlikely(item->hash == item[-1].hash))
			plan->repeats |= yonder_key_equal(yonder_rec_suffix(&item->rec),
							  yonder_rec_suffix(&item[-1].rec));
		item++;
	}
	plan->window = (struct yonder_items){ first, item - first };
}

/* Building */

/* Start, or start over, with the leaf itself. It is built aside, as its records are needed. */
static void plan_start(struct plan *plan)
{
	plan->op->rebuild.nr_siblings = 0;
	plan->header = yonder_node_header(plan->op->page);
	plan->header.self &= ~YONDER_PTR_CONTESTED;
	plan->image = (struct yonder_node *)plan->op->batch->scratch;
	plan_seek(plan, NULL);
	plan_fill(plan);
}

/* Find a node and an image for another sibling. The parent must take them all with one split. */
static bool plan_take_sibling(struct plan *plan, struct yonder_sibling *next)
{
	struct yonder_sibling_pool *pool = plan->pool;
	struct yonder_index_op *op = plan->op;
	struct yonder_sibling *sibling;

	if (!op->rebuild.nr_siblings) {
		next->ptr = op->new_nodes[0];
		next->image = op->spare;
		return true;
	}

	while (plan->pool_used < pool->nr && sibling_busy(&pool->all[plan->pool_used], op))
		plan->pool_used++;
	if (plan->pool_used == pool->nr || plan->entry_bytes >= yonder_fmt(op)->node_size / 3 ||
	    !yonder_node_alloc(op, 1))
		return false;

	sibling = &pool->all[plan->pool_used++];
	sibling->next = NULL;
	sibling->owner = op;
	sibling->ptr = op->new_nodes[1];
	op->new_nodes[1] = 0;
	*plan->link = sibling;
	plan->link = &sibling->next;
	next->ptr = sibling->ptr;
	next->image = sibling->image;
	return true;
}

/* Build the planned leaf of the window's first @nr items, and go on to its sibling @next. */
static void plan_build(struct plan *plan, u32 nr, const struct yonder_sibling *next)
{
	struct yonder_rebuild *rebuild = &plan->op->rebuild;
	struct yonder_header *header = &plan->header;

	/*
	 * What is left of the leaf may lie wholly in another host's lease. That
	 * host must go on locking it, or our redo record could undo its writes.
	 */
	if (!rebuild->nr_siblings && !yonder_held_meets(plan->op->walk.lease, &header->fences))
		header->self |= YONDER_PTR_CONTESTED;
	header->right = next->ptr;
	yonder_leaf_build(yonder_fmt(plan->op), plan->image, header,
			  yonder_items_first(plan->window, nr));

	header->fences.low = yonder_node_fences(plan->image).high;
	header->self = next->ptr;
	plan->image = next->image;
	plan->window.item += nr;
	plan->window.nr -= nr;
	plan->entry_bytes += sizeof(struct yonder_entry) + header->fences.low.len;
	rebuild->nr_siblings++;
}

static void plan_build_last(struct plan *plan)
{
	plan->header.right = yonder_node_right(plan->op->page);
	yonder_leaf_build(yonder_fmt(plan->op), plan->image, &plan->header, plan->window);
}

/* Build a leaf of some of the window. */
static bool plan_cut(struct plan *plan, enum yonder_trend trend, const struct yonder_sibling *next)
{
	struct yonder_key high = plan->header.fences.high;
	u32 nr = yonder_cut_first(yonder_fmt(plan->op), &plan->header, plan->window, trend,
				  &plan->builder->fence);

	if (nr)
		plan_build(plan, nr, next);
	plan->header.fences.high = high;
	return nr;
}

/* There are no more siblings. The last gets the old records that are left, and no writes. */
static bool plan_stop_short(struct plan *plan)
{
	plan->nr_writes = plan_locate(plan, plan->header.fences.low).write;
	plan_seek(plan, NULL);
	plan_fill(plan);
	if (plan_has_more(plan) ||
	    !yonder_leaf_plan(yonder_fmt(plan->op), &plan->header, plan->window, YONDER_FIT_ANY))
		return false;
	plan_build_last(plan);
	return true;
}

/* The old records may be too many for one leaf with a longer fence, but never for two. */
static bool plan_halve(struct plan *plan)
{
	struct yonder_sibling next;

	plan->nr_writes = 0;
	plan_start(plan);
	return plan_take_sibling(plan, &next) && plan_cut(plan, YONDER_KEYS_SCATTER, &next) &&
	       plan_stop_short(plan);
}

static enum yonder_trend plan_trend(const struct plan *plan)
{
	const struct yonder_sorted *old = plan->old;
	struct yonder_key first, last;

	if (!plan->nr_writes)
		return YONDER_KEYS_SCATTER;
	first = plan_suffix(plan, yonder_write_key(plan->writes));
	last = plan_suffix(plan, yonder_write_key(&plan->writes[plan->nr_writes - 1]));
	return yonder_trend_of(&old->fences, old->nr, yonder_sorted_search(old, first, false),
			       old->nr - yonder_sorted_search(old, last, true));
}

static bool plan_whole(struct plan *plan)
{
	plan_fill(plan);
	return !plan_has_more(plan) &&
	       yonder_cut_whole(yonder_fmt(plan->op), &plan->header, plan->window, false);
}

/* The window is too much for one leaf. */
static bool plan_split(struct plan *plan)
{
	struct yonder_keybuf *cut = plan->builder->cuts, *cuts_end = cut;
	enum yonder_trend trend = plan_trend(plan);
	struct yonder_sibling next;
	bool whole = false;

	if (!plan_has_more(plan))
		cuts_end += yonder_cut_prefix(&plan->old->fences, plan->window, cut);
	if (cut < cuts_end) {
		plan_seek(plan, cut);
		whole = plan_whole(plan);
	}

	for (; !whole || cut < cuts_end; whole = plan_whole(plan)) {
		if (!plan_take_sibling(plan, &next))
			return plan_stop_short(plan) || plan_halve(plan);
		if (whole) {
			plan_build(plan, plan->window.nr, &next);
			plan_seek(plan, ++cut < cuts_end ? cut : NULL);
			continue;
		}
		if (!plan_cut(plan, plan_has_more(plan) ? YONDER_KEYS_APPEND : trend, &next))
			return false;
	}
	plan_build_last(plan);
	return true;
}

static bool plan_leaves(struct plan *plan)
{
	const struct yonder_format *fmt = yonder_fmt(plan->op);

	plan_start(plan);
	if (plan_has_more(plan) || !(yonder_leaf_fits(fmt, &plan->header, plan->window) ||
				     yonder_cut_whole(fmt, &plan->header, plan->window, true)))
		return plan_split(plan);
	plan_build_last(plan);
	return true;
}

void yonder_rebuild_plan(struct yonder_index_op *op, const struct yonder_sorted *old,
			 struct yonder_write *writes, u32 nr, struct yonder_sibling_pool *pool)
{
	const struct yonder_node *leaf = (const struct yonder_node *)op->batch->scratch;
	struct yonder_rebuild *rebuild = &op->rebuild;
	struct plan plan = {
		.op = op,
		.builder = &op->batch->builder,
		.old = old,
		.writes = writes,
		.nr_writes = nr,
		.pool = pool,
		.link = &rebuild->more,
	};

	lockdep_assert(op->lock.slot && op->lock.granted && op->new_nodes[0]);
	*rebuild = (struct yonder_rebuild){};
	plan.builder->nr_flushes = 0;
	memcpy(plan.builder->key, op->page->fences, old->prefix_len);
	if (!plan_leaves(&plan) || plan.repeats) {
		rebuild->error = -EUCLEAN;
		return;
	}

	rebuild->taken = plan.nr_writes;
	rebuild->changes = yonder_writes_below(writes, rebuild->taken,
					       yonder_node_fences(leaf).high);
	rebuild->reshaped = leaf->self != op->page->self;
	memcpy(op->page, leaf, yonder_fmt(op)->node_size);
}
