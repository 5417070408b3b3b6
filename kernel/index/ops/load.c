// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading sorted records from the bottom up.
 *
 * Where they all fall past the last record of a leaf, they become a list of new,
 * full leaves, each written once and whole. That list is linked in as a split
 * links in one sibling: with the old leaf locked, it is written and flushed; the
 * old leaf's rewrite, which cuts its range short and points to the list, is the
 * one commit point; and the parent then learns of all the new leaves at once.
 *
 * The old leaf keeps its records and gains none, and nobody goes right of it while
 * any of its old buckets verifies. So no key is ever seen both absent and present.
 * Until the commit nothing names the list, and a loader that dies leaks it.
 */
#include <linux/align.h>

#include "index/ops/ops.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

#define LEAVES_MAX	64
#define VALUES_MAX	1024

struct load_value {
	struct yonder_far_value far;
	u8 *data;
	struct yonder_index_io io;
};

/* A load's state, in op->work. The images of the new leaves follow it. */
struct yonder_load {
	struct yonder_keybuf bound;	/* the first key that is not for these leaves, if any */
	struct yonder_key low;		/* the next leaf's low fence */
	u32 offset;			/* of the first record that is in no leaf yet */
	u32 count;			/* records before @offset */
	u32 entry_bytes;		/* what the leaves add to their parent */
	u32 nr_leaves;			/* built so far */
	u32 nr_values;			/* far values in those leaves */
	u32 nr_taken;			/* far values allocated, which may be more */
	u32 nr_flushes;			/* servers written to */
	bool lost;			/* some of the space allocated could not be located */
	bool committed;			/* the leaves are in the tree, or may be */
	yonder_step_fn then;		/* the step to take once unused space is given back */
	struct yonder_child children[LEAVES_MAX];	/* the leaves, for their parent */
	struct yonder_index_io ios[LEAVES_MAX];
	struct yonder_target flushes[YONDER_SERVERS_MAX];	/* somewhere on each server */
	struct yonder_index_io flush_ios[YONDER_SERVERS_MAX];
	struct load_value values[];
};

static u32 leaves_max(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return min_t(u32, req->value_len / fmt->node_size * 2 + 2, LEAVES_MAX);
}

static u32 values_max(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return min_t(u32, req->value_len / (fmt->node_size / 32), VALUES_MAX);
}

static size_t images_offset(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return ALIGN(sizeof(struct yonder_load) + values_max(fmt, req) * sizeof(struct load_value),
		     128);
}

size_t yonder_load_room(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return images_offset(fmt, req) + (size_t)leaves_max(fmt, req) * fmt->node_size;
}

static struct yonder_node *load_image(const struct yonder_index_op *op, u32 nr)
{
	const struct yonder_format *fmt = yonder_fmt(op);

	return op->work + images_offset(fmt, &op->req) + (size_t)nr * fmt->node_size;
}

/* The request's records */

static struct yonder_key record_key(const struct yonder_record *record)
{
	return (struct yonder_key){ (const u8 *)(record + 1), record->key_len };
}

static u32 record_size(const struct yonder_record *record)
{
	return YONDER_RECORD_SIZE(record->key_len, record->value_len);
}

int yonder_load_check(const struct yonder_index_op *op)
{
	u32 len = op->req.value_len, offset;
	const struct yonder_record *record;
	struct yonder_key last = {};

	/* Nothing would keep its records in order with other requests on their keys. */
	if (op->batch->nr > 1)
		return -EINVAL;

	for (offset = 0; offset < len; offset += record_size(record)) {
		record = yonder_record_at(op, offset);
		if (len - offset < sizeof(*record))
			return -EINVAL;
		if (record->key_len > yonder_key_max(yonder_fmt(op)) ||
		    record->value_len > YONDER_VALUE_MAX)
			return -E2BIG;
		if (len - offset < record_size(record) ||
		    yonder_key_cmp(last, record_key(record)) >= 0)
			return -EINVAL;
		last = record_key(record);
	}
	return len ? 0 : -EINVAL;
}

/* The record at @offset, unless it lies past the end or the bound. */
static struct yonder_record *load_record(const struct yonder_index_op *op, u32 offset)
{
	const struct yonder_load *load = op->work;
	struct yonder_record *record = yonder_record_at(op, offset);

	if (offset == op->req.value_len ||
	    (load->bound.len &&
	     yonder_key_cmp(record_key(record), yonder_keybuf_get(&load->bound)) >= 0))
		return NULL;
	return record;
}

static struct yonder_rec load_rec(const struct yonder_index_op *op, struct yonder_record *record)
{
	bool far = yonder_value_is_far(yonder_fmt(op), record->key_len, record->value_len);

	return (struct yonder_rec){
		.suffix = record_key(record).data,
		.suffix_len = record->key_len,
		.value = record_key(record).data + record->key_len,
		.value_len = far ? sizeof(struct yonder_far_value) : record->value_len,
		.far = far,
	};
}

/* The shortest key above @before and not above @after. */
static struct yonder_key separator(struct yonder_key before, struct yonder_key after)
{
	return (struct yonder_key){ after.data, yonder_key_common(before, after) + 1 };
}

/* Ending */

/* Free the space that is not in the tree, one piece to a step, as batch->freed is short. */
static void load_give_back(struct yonder_index_op *op)
{
	struct yonder_load *load = op->work;

	if (load->nr_taken > (load->committed ? load->nr_values : 0)) {
		yonder_value_free(op, &load->values[--load->nr_taken].far);
	} else if (load->nr_leaves && !load->committed) {
		yonder_node_free(op, load->children[--load->nr_leaves].ptr);
	} else {
		load->then(op);
		return;
	}
	yonder_op_next(op, load_give_back);
}

static void load_end(struct yonder_index_op *op, yonder_step_fn then)
{
	struct yonder_load *load = op->work;

	load->then = then;
	yonder_unlock(op, load_give_back);
}

static void load_finish(struct yonder_index_op *op)
{
	yonder_op_finish(op, op->result);
}

/* End with @status, and no records counted. After zero, the caller goes on with puts. */
static void load_stop(struct yonder_index_op *op, int status)
{
	op->result = status;
	load_end(op, load_finish);
}

static void load_space_lost(struct yonder_index_op *op)
{
	yonder_op_corrupt(op, op->walk.ptr, "free space outside its segment");
}

static void load_done(struct yonder_index_op *op)
{
	const struct yonder_load *load = op->work;

	op->req.count = load->count;
	op->req.result_len = load->offset;
	op->batch->counters[YONDER_STAT_PUTS] += load->count;

	yonder_parent_prepare(op, op->spare, (struct yonder_place){ load->children[0].key },
			      YONDER_UPDATE_INSERT);
	op->update.more = load->children;
	op->update.nr_more = load->nr_leaves;
	yonder_op_finish(op, 0);
}

/* Linking the leaves in */

static void load_committed(struct yonder_index_op *op)
{
	struct yonder_load *load = op->work;

	yonder_op_commit_end(op);
	yonder_lock_dequeue(op);
	load->committed = !op->error || op->error == -ECOMM;
	if (op->error == -ECOMM)
		load_stop(op, -ECOMM);
	else
		load_end(op, op->error ? yonder_op_lost : load_done);
}

static void load_published(struct yonder_index_op *op)
{
	const struct yonder_load *load = op->work;

	if (op->error || load->lost) {
		load_end(op, load->lost ? load_space_lost : yonder_op_lost);
		return;
	}
	if (!yonder_op_commit(op)) {
		load_stop(op, -ESRCH);
		return;
	}
	yonder_leaf_cache_drop(op);
	yonder_emit_write(op, 0, op->spare, yonder_fmt(op)->node_size);
	yonder_lock_release(op);
	yonder_await_or_error(op, load_committed);
}

/* One lane to each server, so that one flush does for all that goes there. */
static u32 load_lane(const struct yonder_index_op *op, const struct yonder_target *target)
{
	return op->target.group % target->link->nr_lanes;
}

static void load_emit(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_target *target, void *buf, u32 len)
{
	struct yonder_load *load = op->work;
	u32 i = 0;

	while (i < load->nr_flushes && load->flushes[i].link != target->link)
		i++;
	if (i == load->nr_flushes)
		load->flushes[load->nr_flushes++] = *target;
	yonder_emit_unlinked(op, io, target, load_lane(op, target), buf, len);
}

static void load_publish(struct yonder_index_op *op)
{
	struct yonder_tree *tree = yonder_tree_of(op);
	struct yonder_load *load = op->work;
	struct yonder_target target;

	for (u32 i = 0; i < load->nr_values && !load->lost; i++) {
		struct load_value *value = &load->values[i];

		load->lost = yonder_locate(tree, yonder_far_extent(&value->far), &target);
		if (!load->lost)
			load_emit(op, &value->io, &target, value->data,
				  le32_to_cpu(value->far.len));
	}
	for (u32 i = 0; i < load->nr_leaves && !load->lost; i++) {
		load->lost = yonder_locate_node(tree, load->children[i].ptr, &target);
		if (!load->lost)
			load_emit(op, &load->ios[i], &target, load_image(op, i),
				  tree->fmt.node_size);
	}
	for (u32 i = 0; i < load->nr_flushes; i++)
		yonder_emit_flush(op, &load->flush_ios[i], &load->flushes[i],
				  load_lane(op, &load->flushes[i]));
	yonder_await_or_error(op, load_published);
}

/* Building leaves */

/* Point @rec to far value @nr, taking space for that if it is the first time. */
static bool load_far(struct yonder_index_op *op, u32 nr, struct yonder_record *record,
		     struct yonder_rec *rec)
{
	struct yonder_load *load = op->work;
	struct load_value *value = &load->values[nr];

	if (nr == load->nr_taken) {
		if (nr == values_max(yonder_fmt(op), &op->req))
			return false;
		value->data = (u8 *)(record + 1) + record->key_len;
		if (!yonder_value_alloc(op, &value->far, value->data, record->value_len))
			return false;
		load->nr_taken++;
	}
	rec->value = (const u8 *)&value->far;
	return true;
}

/* Gather more records than a leaf holds, or return false with all that there are. */
static bool load_gather(struct yonder_index_op *op, struct yonder_items *items)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	const struct yonder_load *load = op->work;
	u32 offset = load->offset, nr_values = load->nr_values, size = 0;
	struct yonder_record *record;

	for (items->nr = 0; (record = load_record(op, offset)); offset += record_size(record)) {
		struct yonder_rec rec = load_rec(op, record);
		struct yonder_key key = record_key(record);

		if (rec.far && !load_far(op, nr_values++, record, &rec))
			break;
		yonder_items_add(items, &rec, NULL, 0)->hash = yonder_key_hash(fmt, key);
		size += yonder_rec_size(rec.suffix_len, rec.value_len);
		if (items->nr == YONDER_ITEMS_MAX ||
		    (size > fmt->node_size &&
		     size - items->nr * yonder_key_common(load->low, key) > fmt->node_size))
			return true;
	}
	return false;
}

static struct yonder_key separator_at(const struct yonder_items *items, u32 at)
{
	return separator(yonder_rec_suffix(&items->item[at - 1].rec),
			 yonder_rec_suffix(&items->item[at].rec));
}

/* Less than this is not worth a leaf of its own, and this much fits any leaf. */
static u32 leaf_min(const struct yonder_format *fmt)
{
	return fmt->node_size / 2;
}

/* Buckets are made larger than suits them only to keep a leaf half full. */
static bool plan(const struct yonder_format *fmt, struct yonder_header *header,
		 struct yonder_item_range range)
{
	return yonder_leaf_plan(fmt, header, range,
				yonder_items_size(range, &header->fences) > leaf_min(fmt));
}

/* Plan the last leaf, which ends where the old one did. */
static void plan_last(struct yonder_index_op *op, struct yonder_header *header,
		      struct yonder_item_range *range)
{
	const struct yonder_format *fmt = yonder_fmt(op);

	header->fences.high = yonder_node_fences(op->page).high;
	header->right = yonder_node_right(op->page);
	range->end = range->items->nr;
	range->end = yonder_leaf_holds(fmt, header, *range, leaf_min(fmt));
	while (!plan(fmt, header, *range))
		range->end--;
}

/* Plan a leaf before the last, for some but not all of the items. Its fence depends on how many. */
static void plan_middle(struct yonder_index_op *op, struct yonder_header *header,
			struct yonder_item_range *range)
{
	const struct yonder_format *fmt = yonder_fmt(op);

	header->right = op->new_nodes[0];
	range->end = range->items->nr - 1;
	header->fences.high = separator_at(range->items, range->end);
	for (range->end = yonder_leaf_holds(fmt, header, *range, leaf_min(fmt));; range->end--) {
		header->fences.high = separator_at(range->items, range->end);
		if (plan(fmt, header, *range))
			break;
	}
}

/* The parent must be able to take all the entries with one split. */
static bool load_may_go_on(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	const struct yonder_load *load = op->work;

	return load->nr_leaves + 1 < leaves_max(fmt, &op->req) &&
	       load->entry_bytes < fmt->node_size / 3 && yonder_node_alloc(op, 0);
}

static void load_leaf(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	struct yonder_load *load = op->work;
	struct yonder_header header = { .fences.low = load->low, .self = op->new_nodes[0] };
	bool plenty = load_gather(op, &op->batch->items), last;
	struct yonder_item_range range = { &op->batch->items, 0, op->batch->items.nr };

	/* There is no space at hand for far values. Puts will see to that. */
	if (!load->nr_leaves && yonder_items_size(range, &header.fences) < leaf_min(fmt)) {
		load_stop(op, 0);
		return;
	}

	op->new_nodes[0] = 0;
	load->entry_bytes += sizeof(struct yonder_entry) + load->low.len;
	if (!plenty)
		plan_last(op, &header, &range);
	last = (!plenty && range.end == range.items->nr) || !load_may_go_on(op);
	if (!last)
		plan_middle(op, &header, &range);
	else if (plenty)
		plan_last(op, &header, &range);

	yonder_leaf_build(fmt, load_image(op, load->nr_leaves), &header, range);
	load->children[load->nr_leaves++] = (struct yonder_child){ load->low, header.self };
	load->low = header.fences.high;
	load->count += range.end;
	for (u32 i = 0; i < range.end; i++) {
		load->nr_values += range.items->item[i].rec.far;
		load->offset += record_size(yonder_record_at(op, load->offset));
	}
	yonder_op_next(op, last ? load_publish : load_leaf);
}

/* The old leaf */

static void load_bound(struct yonder_load *load, struct yonder_key key)
{
	if (key.len &&
	    (!load->bound.len || yonder_key_cmp(key, yonder_keybuf_get(&load->bound)) < 0))
		yonder_keybuf_set(&load->bound, key);
}

static bool load_worth_it(struct yonder_index_op *op)
{
	struct yonder_record *record;
	u32 offset = 0, size = 0;

	while (size < leaf_min(yonder_fmt(op)) && (record = load_record(op, offset))) {
		struct yonder_rec rec = load_rec(op, record);

		size += yonder_rec_size(rec.suffix_len, rec.value_len);
		offset += record_size(record);
	}
	return size >= leaf_min(yonder_fmt(op));
}

/* Build in op->spare what the old leaf, whose records are all below the load's, becomes. */
static bool load_cut_old_leaf(struct yonder_index_op *op, struct yonder_items *items)
{
	struct yonder_header header = yonder_node_header(op->page);
	struct yonder_item_range all = { items, 0, items->nr };
	struct yonder_key first = op->walk.place.key;
	struct yonder_load *load = op->work;
	struct yonder_key last;

	last = items->nr ? yonder_items_key(items, items->nr - 1) : header.fences.low;
	if (yonder_key_cmp(last, first) >= 0 || yonder_key_cmp(last, header.fences.low) < 0)
		return false;
	load->low = separator(last, first);
	header.fences.high = load->low;
	header.right = op->new_nodes[0];
	if (!yonder_split_plan_left(op, &header, all))
		return false;
	yonder_leaf_build(yonder_fmt(op), op->spare, &header, all);
	return true;
}

static void load_locked(struct yonder_index_op *op)
{
	struct yonder_items *items = &op->batch->items;
	const struct yonder_walk *walk = &op->walk;
	struct yonder_load *load = op->work;
	u32 at = 0;

	items->nr = 0;
	if (!yonder_items_gather(items, &walk->layout, op->page)) {
		yonder_op_corrupt(op, walk->ptr, "a leaf repeats its keys");
		return;
	}
	yonder_items_hash(items, yonder_fmt(op));
	yonder_items_sort(items);
	while (at < items->nr && yonder_key_cmp(yonder_items_key(items, at), walk->place.key) < 0)
		at++;

	memset(load, 0, offsetof(struct yonder_load, children));
	load_bound(load, walk->fences.high);
	load_bound(load, yonder_keybuf_get(&walk->lease->to));
	if (at < items->nr)
		load_bound(load, yonder_items_key(items, at));

	if (!load_worth_it(op))
		load_stop(op, 0);
	else if (!yonder_node_alloc(op, 0))
		yonder_unlock(op, yonder_stall_for_nodes);
	else if (at == items->nr && load_cut_old_leaf(op, items))
		yonder_op_next(op, load_leaf);
	/* Records above the load's are split off first, and then it begins again. */
	else if (at < items->nr && yonder_split_at(op, items, at, yonder_items_key(items, at)))
		yonder_split_commit(op);
	else
		load_stop(op, 0);
}

void yonder_load_begin(struct yonder_index_op *op)
{
	struct yonder_place first = { record_key(yonder_record_at(op, 0)) };

	if (op->batch->now < op->batch->deadline)
		yonder_walk_lock(op, first, 0, YONDER_WALK_WRITE, load_locked);
	else
		yonder_op_fail(op, -ETIMEDOUT);
}
