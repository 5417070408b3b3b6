// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading sorted records from the bottom up.
 *
 * Where they all fall past the last record of a leaf, they become a chain of new,
 * full leaves, each written once and whole. That chain is grafted on as a split
 * grafts on one sibling: with the old leaf locked, it is written and flushed; the
 * old leaf's rewrite, which cuts its range short and points to the chain, is the
 * one commit point; and the parent then learns of all the new leaves at once.
 *
 * The old leaf keeps its records and gains none, and nobody goes right of it while
 * any of its old buckets verifies. So no key is ever seen both absent and present.
 * Until the commit nothing names the chain, and a loader that dies leaks it.
 */
#include <linux/align.h>

#include "index/engine/op.h"

#define LEAVES_MAX	64
#define VALUES_MAX	1024

struct load_value {
	struct yonder_far_value far;
	u8 *data;
	struct yonder_wr io;
};

/**
 * struct yonder_load - a load's state
 * @bound: the first key that is not for this graft, if any
 * @low: the next leaf's low fence
 * @offset: of the first record in no leaf yet
 * @count: the records before it
 * @entry_bytes: what the leaves add to their parent
 * @nr_leaves: built so far
 * @nr_values: far values in them
 * @nr_taken: those, and the ones for records that are in no leaf yet
 * @nr_flushes: servers written to
 * @lost: some of the space taken could not be found
 * @committed: the leaves are in the tree, or may be
 * @then: the step to take once the rest is given back
 * @children: the leaves, as their parent will name them
 * @ios: their WRITEs
 * @flushes: for each server, somewhere on it
 * @flush_ios: the READs that flush them
 * @values: the far values; the leaves' images follow
 */
struct yonder_load {
	struct yonder_keybuf bound;
	struct yonder_key low;
	u32 offset;
	u32 count;
	u32 entry_bytes;
	u32 nr_leaves;
	u32 nr_values;
	u32 nr_taken;
	u32 nr_flushes;
	bool lost;
	bool committed;
	yonder_step then;
	struct yonder_child children[LEAVES_MAX];
	struct yonder_wr ios[LEAVES_MAX];
	struct yonder_target flushes[YONDER_SERVERS_MAX];
	struct yonder_wr flush_ios[YONDER_SERVERS_MAX];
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

static struct yonder_node *load_image(const struct yonder_task *task, u32 nr)
{
	const struct yonder_format *fmt = yonder_fmt(task);

	return task->work + images_offset(fmt, &task->req) + (size_t)nr * fmt->node_size;
}

/* The request's records */

static struct yonder_record *record_at(const struct yonder_task *task, u32 offset)
{
	return (struct yonder_record *)(task->req.value + offset);
}

static struct yonder_key record_key(const struct yonder_record *record)
{
	return (struct yonder_key){ (const u8 *)(record + 1), record->key_len };
}

static u32 record_size(const struct yonder_record *record)
{
	return YONDER_RECORD_SIZE(record->key_len, record->value_len);
}

int yonder_load_check(const struct yonder_task *task)
{
	u32 len = task->req.value_len, offset;
	const struct yonder_record *record;
	struct yonder_key last = {};

	/* Nothing would keep its records in order with other requests on their keys. */
	if (task->batch->nr > 1)
		return -EINVAL;

	for (offset = 0; offset < len; offset += record_size(record)) {
		record = record_at(task, offset);
		if (len - offset < sizeof(*record))
			return -EINVAL;
		if (record->key_len > yonder_key_max(yonder_fmt(task)) ||
		    record->value_len > YONDER_VALUE_MAX)
			return -E2BIG;
		if (len - offset < record_size(record) ||
		    yonder_key_cmp(last, record_key(record)) >= 0)
			return -EINVAL;
		last = record_key(record);
	}
	return len ? 0 : -EINVAL;
}

/* The record at @offset, unless the graft ends before it. */
static struct yonder_record *load_record(const struct yonder_task *task, u32 offset)
{
	const struct yonder_load *load = task->work;
	struct yonder_record *record = record_at(task, offset);

	if (offset == task->req.value_len ||
	    (load->bound.len &&
	     yonder_key_cmp(record_key(record), yonder_keybuf_get(&load->bound)) >= 0))
		return NULL;
	return record;
}

static struct yonder_rec load_rec(const struct yonder_task *task, struct yonder_record *record)
{
	bool far = yonder_value_is_far(yonder_fmt(task), record->key_len, record->value_len);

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

/* A step can free only so much. */
static void load_give_back(struct yonder_task *task)
{
	struct yonder_load *load = task->work;

	if (load->nr_taken > (load->committed ? load->nr_values : 0)) {
		yonder_value_free(task, &load->values[--load->nr_taken].far);
	} else if (load->nr_leaves && !load->committed) {
		yonder_node_free(task, load->children[--load->nr_leaves].ptr);
	} else {
		load->then(task);
		return;
	}
	yonder_next(task, load_give_back);
}

static void load_end(struct yonder_task *task, yonder_step then)
{
	struct yonder_load *load = task->work;

	load->then = then;
	yonder_unlock(task, load_give_back);
}

/* Having stored nothing: puts will do better here. */
static void load_declined(struct yonder_task *task)
{
	yonder_task_finish(task, 0);
}

static void load_unknown(struct yonder_task *task)
{
	yonder_task_finish(task, -ECOMM);
}

static void load_abandoned(struct yonder_task *task)
{
	yonder_task_finish(task, -ESRCH);
}

static void load_space_lost(struct yonder_task *task)
{
	yonder_task_corrupt(task, task->walk.ptr, "free space outside its segment");
}

static void load_done(struct yonder_task *task)
{
	const struct yonder_load *load = task->work;

	task->req.count = load->count;
	task->req.result_len = load->offset;
	task->batch->counters[YONDER_STAT_PUTS] += load->count;

	yonder_note(task, task->spare, (struct yonder_place){ load->children[0].key },
		    YONDER_NOTE_INSERT);
	task->note.more = load->children;
	task->note.nr_more = load->nr_leaves;
	yonder_task_finish(task, 0);
}

/* Grafting */

static void load_committed(struct yonder_task *task)
{
	struct yonder_load *load = task->work;

	yonder_task_commit_end(task);
	yonder_lock_leave(task);
	load->committed = !task->error || task->error == -ECOMM;
	if (load->committed)
		load_end(task, task->error ? load_unknown : load_done);
	else
		load_end(task, yonder_task_lost);
}

static void load_published(struct yonder_task *task)
{
	const struct yonder_load *load = task->work;

	if (task->error || load->lost) {
		load_end(task, load->lost ? load_space_lost : yonder_task_lost);
		return;
	}
	if (!yonder_task_commit(task)) {
		load_end(task, load_abandoned);
		return;
	}
	yonder_forget_leaf(task);
	yonder_emit_write(task, 0, task->spare, yonder_fmt(task)->node_size);
	yonder_lock_release(task);
	yonder_await_outcome(task, load_committed);
}

/* One lane to each server, so that one flush does for all that goes there. */
static u32 load_lane(const struct yonder_task *task, const struct yonder_target *target)
{
	return task->target.group % target->link->nr_lanes;
}

static void load_emit(struct yonder_task *task, struct yonder_wr *io,
		      const struct yonder_target *target, void *buf, u32 len)
{
	struct yonder_load *load = task->work;
	u32 i = 0;

	while (i < load->nr_flushes && load->flushes[i].link != target->link)
		i++;
	if (i == load->nr_flushes)
		load->flushes[load->nr_flushes++] = *target;
	yonder_emit_fresh(task, io, target, load_lane(task, target), buf, len);
}

static void load_publish(struct yonder_task *task)
{
	struct yonder_tree *tree = yonder_tree_of(task);
	struct yonder_load *load = task->work;
	struct yonder_target target;
	u32 i;

	for (i = 0; i < load->nr_values && !load->lost; i++) {
		struct load_value *value = &load->values[i];

		load->lost = yonder_value_locate(task, &value->far, &target);
		if (!load->lost)
			load_emit(task, &value->io, &target, value->data,
				  le32_to_cpu(value->far.len));
	}
	for (i = 0; i < load->nr_leaves && !load->lost; i++) {
		load->lost = yonder_locate_node(tree, load->children[i].ptr, &target);
		if (!load->lost)
			load_emit(task, &load->ios[i], &target, load_image(task, i),
				  tree->fmt.node_size);
	}
	for (i = 0; i < load->nr_flushes; i++)
		yonder_emit_read(task, &load->flush_ios[i], &load->flushes[i],
				 load_lane(task, &load->flushes[i]), 0, &task->words->flushed,
				 sizeof(task->words->flushed));
	yonder_await_outcome(task, load_published);
}

/* Building leaves */

/* Point @rec to far value @nr, taking space for that if it is the first time. */
static bool load_far(struct yonder_task *task, u32 nr, struct yonder_record *record,
		     struct yonder_rec *rec)
{
	struct yonder_load *load = task->work;
	struct load_value *value = &load->values[nr];

	if (nr == load->nr_taken) {
		if (nr == values_max(yonder_fmt(task), &task->req))
			return false;
		value->data = (u8 *)(record + 1) + record->key_len;
		if (!yonder_value_alloc(task, &value->far, value->data, record->value_len))
			return false;
		load->nr_taken++;
	}
	rec->value = (const u8 *)&value->far;
	return true;
}

/* Gather more records than a leaf holds, or return false with all that there are. */
static bool load_gather(struct yonder_task *task, struct yonder_items *items)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	const struct yonder_load *load = task->work;
	u32 offset = load->offset, nr_values = load->nr_values, size = 0;
	struct yonder_record *record;

	for (items->nr = 0; (record = load_record(task, offset)); offset += record_size(record)) {
		struct yonder_rec rec = load_rec(task, record);
		struct yonder_key key = record_key(record);

		if (rec.far && !load_far(task, nr_values++, record, &rec))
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
		 struct yonder_run run)
{
	return yonder_leaf_plan(fmt, header, run,
				yonder_run_size(run, &header->fences) > leaf_min(fmt));
}

/* Plan the chain's last leaf, which ends where the old one did. */
static void plan_last(struct yonder_task *task, struct yonder_header *header,
		      struct yonder_run *run)
{
	const struct yonder_format *fmt = yonder_fmt(task);

	header->fences.high = yonder_node_fences(task->page).high;
	header->right = yonder_node_right(task->page);
	run->end = run->items->nr;
	run->end = yonder_leaf_holds(fmt, header, *run, leaf_min(fmt));
	while (!plan(fmt, header, *run))
		run->end--;
}

/* Plan any other, for some but not all of the items. Its fence depends on how many. */
static void plan_middle(struct yonder_task *task, struct yonder_header *header,
			struct yonder_run *run)
{
	const struct yonder_format *fmt = yonder_fmt(task);

	header->right = task->born[0];
	run->end = run->items->nr - 1;
	header->fences.high = separator_at(run->items, run->end);
	for (run->end = yonder_leaf_holds(fmt, header, *run, leaf_min(fmt));; run->end--) {
		header->fences.high = separator_at(run->items, run->end);
		if (plan(fmt, header, *run))
			break;
	}
}

/* The parent must be able to take all the entries with one split. */
static bool load_may_go_on(struct yonder_task *task)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	const struct yonder_load *load = task->work;

	return load->nr_leaves + 1 < leaves_max(fmt, &task->req) &&
	       load->entry_bytes < fmt->node_size / 3 && yonder_node_alloc(task, 0);
}

static void load_leaf(struct yonder_task *task)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	struct yonder_load *load = task->work;
	struct yonder_header header = { .fences.low = load->low, .self = task->born[0] };
	bool ample = load_gather(task, &task->batch->items), last;
	struct yonder_run run = { &task->batch->items, 0, task->batch->items.nr };
	u32 i;

	/* There is no space at hand for far values. Puts will see to that. */
	if (!load->nr_leaves && yonder_run_size(run, &header.fences) < leaf_min(fmt)) {
		load_end(task, load_declined);
		return;
	}

	task->born[0] = 0;
	load->entry_bytes += sizeof(struct yonder_entry) + load->low.len;
	if (!ample)
		plan_last(task, &header, &run);
	last = (!ample && run.end == run.items->nr) || !load_may_go_on(task);
	if (!last)
		plan_middle(task, &header, &run);
	else if (ample)
		plan_last(task, &header, &run);

	yonder_leaf_build(fmt, load_image(task, load->nr_leaves), &header, run);
	load->children[load->nr_leaves++] = (struct yonder_child){ load->low, header.self };
	load->low = header.fences.high;
	load->count += run.end;
	for (i = 0; i < run.end; i++) {
		load->nr_values += run.items->item[i].rec.far;
		load->offset += record_size(record_at(task, load->offset));
	}
	yonder_next(task, last ? load_publish : load_leaf);
}

/* The old leaf */

static void load_bound(struct yonder_load *load, struct yonder_key key)
{
	if (key.len &&
	    (!load->bound.len || yonder_key_cmp(key, yonder_keybuf_get(&load->bound)) < 0))
		yonder_keybuf_set(&load->bound, key);
}

static bool load_worth_it(struct yonder_task *task)
{
	struct yonder_record *record;
	u32 offset = 0, size = 0;

	while (size < leaf_min(yonder_fmt(task)) && (record = load_record(task, offset))) {
		struct yonder_rec rec = load_rec(task, record);

		size += yonder_rec_size(rec.suffix_len, rec.value_len);
		offset += record_size(record);
	}
	return size >= leaf_min(yonder_fmt(task));
}

/* The whole key of a sorted item, until the next use of @items. */
static struct yonder_key whole_key(struct yonder_items *items, u32 at)
{
	const struct yonder_item *item = yonder_items_at(items, at);

	yonder_item_key(item, 0, items->key);
	return (struct yonder_key){ items->key, item->prefix_len + item->rec.suffix_len };
}

/* Build in task->spare what the old leaf, whose records are all below the load's, becomes. */
static bool load_stump(struct yonder_task *task, struct yonder_items *items)
{
	struct yonder_header header = yonder_node_header(task->page);
	struct yonder_run all = { items, 0, items->nr };
	struct yonder_key first = task->walk.place.key;
	struct yonder_load *load = task->work;
	struct yonder_key last;

	last = items->nr ? whole_key(items, items->nr - 1) : header.fences.low;
	if (yonder_key_cmp(last, first) >= 0 || yonder_key_cmp(last, header.fences.low) < 0)
		return false;
	load->low = separator(last, first);
	header.fences.high = load->low;
	header.right = task->born[0];
	if (!yonder_split_plan_left(task, &header, all))
		return false;
	yonder_leaf_build(yonder_fmt(task), task->spare, &header, all);
	return true;
}

static void load_locked(struct yonder_task *task)
{
	struct yonder_items *items = &task->batch->items;
	const struct yonder_walk *walk = &task->walk;
	struct yonder_load *load = task->work;
	u32 at = 0;

	if (!yonder_walk_confirm(task))
		return;

	items->nr = 0;
	if (!yonder_items_gather(items, &walk->layout, task->page)) {
		yonder_task_corrupt(task, walk->ptr, "a leaf repeats its keys");
		return;
	}
	yonder_items_hash(items, yonder_fmt(task));
	yonder_items_sort(items);
	while (at < items->nr && yonder_key_cmp(whole_key(items, at), walk->place.key) < 0)
		at++;

	memset(load, 0, offsetof(struct yonder_load, children));
	load_bound(load, walk->fences.high);
	load_bound(load, yonder_keybuf_get(&walk->lease->to));
	if (at < items->nr)
		load_bound(load, whole_key(items, at));

	if (!load_worth_it(task))
		load_end(task, load_declined);
	else if (!yonder_node_alloc(task, 0))
		yonder_unlock(task, yonder_stall_for_nodes);
	else if (at == items->nr && load_stump(task, items))
		yonder_next(task, load_leaf);
	/* Records above the load's are split off first, and then it begins again. */
	else if (at < items->nr && yonder_split_at(task, items, at, whole_key(items, at)))
		yonder_split_commit(task);
	else
		load_end(task, load_declined);
}

static void load_found(struct yonder_task *task)
{
	if (yonder_walk_target(task))
		yonder_lock_node(task, YONDER_LOCK_ALL, load_locked);
}

void yonder_load_begin(struct yonder_task *task)
{
	struct yonder_place first = { record_key(record_at(task, 0)) };

	if (task->batch->now < task->batch->deadline)
		yonder_walk(task, first, 0, YONDER_WALK_WRITE, load_found);
	else
		yonder_task_fail(task, -ETIMEDOUT);
}
