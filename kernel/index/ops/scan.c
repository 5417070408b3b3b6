// SPDX-License-Identifier: GPL-2.0-only
/*
 * Scans and counts.
 *
 * A scan moves a cursor from fence to fence. Each leaf that it accepts covers
 * the cursor and has verified whole, so no key is skipped or seen twice however
 * the tree changes. The parent names the leaves ahead, and one round trip reads
 * as many as the scan looks like needing.
 *
 * Far values are read once their records are in the output. If one has been
 * freed by then, the scan goes back to its key.
 */
#include <linux/limits.h>

#include "index/engine/op.h"

#define VISITS_MAX	16
#define VALUES_MAX	64

/* For sizing the read-ahead before anything is known. */
#define RECORDS_PER_LEAF_MIN	12
#define RECORD_SIZE_GUESS	24
#define BLIND_VISITS		4

/* In a record's key_len: its value is still a struct yonder_far_value. */
#define PENDING		BIT(31)

/**
 * struct yonder_scan - a scan's state
 * @cursor: what is left starts here or, in reverse, ends before here
 * @after: going forward, it starts just past @cursor
 * @stopped: there is no more to add to the output
 * @full: because a record did not fit, whose size is @need
 * @need: see @full
 * @rounds: reads of leaves so far
 * @nr: visits, or values, in flight
 * @pending: far values not yet in the output
 * @checked: the output is final up to here
 * @nr_checked: records up to there
 * @last: where the last of them starts
 * @visits: the leaves being read
 * @values: the far values being read
 * @ios: for either
 * @leaves: a buffer for each visit
 */
struct yonder_scan {
	struct yonder_keybuf cursor;
	bool after;
	bool stopped;
	bool full;
	u32 need;
	u32 rounds;
	u32 nr;
	u32 pending;
	u32 checked;
	u32 nr_checked;
	u32 last;
	struct yonder_visit visits[VISITS_MAX];
	struct yonder_far_value values[VALUES_MAX];
	struct yonder_wr ios[VALUES_MAX];
	u8 leaves[] __aligned(128);
};

static u32 visits_max(const struct yonder_req *req)
{
	if (!req->limit || req->limit >= VISITS_MAX * RECORDS_PER_LEAF_MIN)
		return VISITS_MAX;
	return min((u32)req->limit / RECORDS_PER_LEAF_MIN + 2, (u32)VISITS_MAX);
}

size_t yonder_scan_room(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return sizeof(struct yonder_scan) + (size_t)visits_max(req) * fmt->node_size;
}

static bool is_reverse(const struct yonder_task *task)
{
	return task->req.flags & YONDER_OP_REVERSE;
}

static struct yonder_key req_upper(const struct yonder_req *req)
{
	return (struct yonder_key){ req->aux, req->aux_len };
}

static struct yonder_place scan_place(const struct yonder_task *task)
{
	const struct yonder_scan *scan = task->work;

	return (struct yonder_place){ yonder_keybuf_get(&scan->cursor), is_reverse(task) };
}

/* The part of the range that is left. */
static struct yonder_fences scan_range(const struct yonder_task *task)
{
	const struct yonder_scan *scan = task->work;
	struct yonder_key cursor = yonder_keybuf_get(&scan->cursor);

	if (is_reverse(task))
		return (struct yonder_fences){ yonder_req_key(&task->req), cursor };
	return (struct yonder_fences){ cursor, req_upper(&task->req) };
}

static struct yonder_record *record_at(const struct yonder_task *task, u32 offset)
{
	return (struct yonder_record *)(task->req.value + offset);
}

static u32 record_key_len(const struct yonder_record *record)
{
	return record->key_len & ~PENDING;
}

static u8 *record_value(struct yonder_record *record)
{
	return (u8 *)(record + 1) + record_key_len(record);
}

static u32 record_size(const struct yonder_record *record)
{
	return YONDER_RECORD_SIZE(record_key_len(record), record->value_len);
}

/* Go back to just past the last record that is final. */
static void scan_rewind(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;
	struct yonder_req *req = &task->req;
	struct yonder_key cursor = is_reverse(task) ? req_upper(req) : yonder_req_key(req);

	scan->after = req->flags & YONDER_OP_AFTER;
	if (scan->nr_checked) {
		const struct yonder_record *last = record_at(task, scan->last);

		cursor = (struct yonder_key){ (const u8 *)(last + 1), last->key_len };
		scan->after |= !is_reverse(task);
	}
	yonder_keybuf_set(&scan->cursor, cursor);
	scan->stopped = false;
	scan->full = false;
	scan->pending = 0;
	req->result_len = scan->checked;
	req->count = scan->nr_checked;
	req->more = false;
}

void yonder_scan_init(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;

	scan->rounds = 0;
	scan->checked = 0;
	scan->nr_checked = 0;
	scan_rewind(task);
}

/* Whether the range goes on past a leaf, in the direction of the scan. */
static bool scan_passes(const struct yonder_task *task, const struct yonder_fences *leaf)
{
	struct yonder_fences range = scan_range(task);

	if (is_reverse(task))
		return yonder_key_cmp(range.low, leaf->low) < 0;
	return leaf->high.len && (!range.high.len || yonder_key_cmp(leaf->high, range.high) < 0);
}

/* A bound within the fences has their prefix. */
static struct yonder_bounds scan_bounds(const struct yonder_task *task,
					const struct yonder_fences *leaf, u32 prefix_len)
{
	const struct yonder_scan *scan = task->work;
	struct yonder_fences range = scan_range(task);
	struct yonder_bounds bounds = {
		.has_from = range.low.len && yonder_key_cmp(range.low, leaf->low) >= !scan->after,
		.has_to = range.high.len &&
			  (!leaf->high.len || yonder_key_cmp(range.high, leaf->high) < 0),
		.after = scan->after,
	};

	if (bounds.has_from)
		bounds.from = yonder_key_skip(range.low, prefix_len);
	if (bounds.has_to)
		bounds.to = yonder_key_skip(range.high, prefix_len);
	return bounds;
}

static bool scan_output(struct yonder_task *task, const struct yonder_item *item)
{
	bool keys_only = task->req.flags & YONDER_OP_KEYS_ONLY;
	u32 key_len = item->prefix_len + item->rec.suffix_len;
	u32 value_len = keys_only ? 0 : yonder_rec_value_len(&item->rec);
	u32 size = YONDER_RECORD_SIZE(key_len, value_len);
	struct yonder_scan *scan = task->work;
	struct yonder_req *req = &task->req;
	struct yonder_record *record = record_at(task, req->result_len);

	if (size > req->value_len - req->result_len) {
		scan->full = true;
		scan->need = size;
		return false;
	}

	*(u64 *)((u8 *)record + size - sizeof(u64)) = 0;
	record->key_len = key_len;
	record->value_len = value_len;
	yonder_item_key(item, 0, (u8 *)(record + 1));
	if (!keys_only) {
		memcpy(record_value(record), item->rec.value, item->rec.value_len);
		if (item->rec.far) {
			record->key_len |= PENDING;
			scan->pending++;
		}
	}

	if (!scan->pending) {
		scan->last = req->result_len;
		scan->checked = req->result_len + size;
		scan->nr_checked++;
	}
	req->result_len += size;
	req->count++;
	return true;
}

/* Take of @nr records, which a scan has in the batch's items. Returns how many. */
static u32 scan_take(struct yonder_task *task, u32 nr)
{
	struct yonder_items *items = &task->batch->items;
	struct yonder_req *req = &task->req;
	u32 i;

	if (req->limit)
		nr = min_t(u64, nr, req->limit - req->count);
	if (req->opcode == YONDER_OP_COUNT) {
		req->count += nr;
		return nr;
	}

	yonder_items_sort(items);
	for (i = 0; i < nr; i++) {
		u32 at = is_reverse(task) ? items->nr - 1 - i : i;

		if (!scan_output(task, yonder_items_at(items, at)))
			break;
	}
	return i;
}

static void scan_learn(struct yonder_tree *tree, u32 records)
{
	u32 known = READ_ONCE(tree->leaf_records);

	/* Leave the line alone while the guess is good enough. */
	if (records > known * 2 || records * 2 < known)
		WRITE_ONCE(tree->leaf_records, (known * 3 + records + 3) / 4);
}

/* Take the @nr records in bounds of a leaf that covers the cursor, and move past it. */
static void scan_advance(struct yonder_task *task, const struct yonder_node *leaf, u32 nr)
{
	struct yonder_fences fences = yonder_node_fences(leaf);
	struct yonder_scan *scan = task->work;
	struct yonder_req *req = &task->req;
	bool passes = scan_passes(task, &fences);

	req->more = scan_take(task, nr) < nr || passes;
	scan->stopped = !passes || scan->full || (req->limit && req->count == req->limit);
	if (is_reverse(task)) {
		yonder_keybuf_set(&scan->cursor, fences.low);
	} else {
		yonder_keybuf_set(&scan->cursor, fences.high);
		scan->after = false;
	}
}

static void scan_leaf(struct yonder_task *task, const struct yonder_layout *layout,
		      const struct yonder_node *leaf)
{
	struct yonder_fences fences = yonder_node_fences(leaf);
	struct yonder_bounds bounds = scan_bounds(task, &fences, layout->prefix_len);
	struct yonder_items *items = &task->batch->items;

	items->nr = 0;
	yonder_items_gather(items, layout, leaf);
	scan_learn(yonder_tree_of(task), items->nr);
	yonder_items_filter(items, &bounds);
	scan_advance(task, leaf, items->nr);
}

static void scan_values(struct yonder_task *task);

static void scan_value_missed(struct yonder_task *task, const struct yonder_far_value *far, int err)
{
	task->seen = *far;
	yonder_value_missed(task, err);
}

static void scan_values_read(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;
	u32 i = 0;

	while (scan->checked < task->req.result_len) {
		struct yonder_record *record = record_at(task, scan->checked);

		if (record->key_len & PENDING) {
			if (i == scan->nr)
				break;
			if (!yonder_value_intact(task, &scan->values[i], record_value(record))) {
				scan_value_missed(task, &scan->values[i], -EUCLEAN);
				return;
			}
			record->key_len &= ~PENDING;
			scan->pending--;
			i++;
		}
		scan->last = scan->checked;
		scan->checked += record_size(record);
		scan->nr_checked++;
	}
	scan_values(task);
}

static void scan_read_values(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;
	struct yonder_record *record;
	u32 offset;
	int err = 0;

	scan->nr = 0;
	for (offset = scan->checked; offset < task->req.result_len && scan->nr < VALUES_MAX;
	     offset += record_size(record)) {
		record = record_at(task, offset);
		if (!(record->key_len & PENDING))
			continue;
		memcpy(&scan->values[scan->nr], record_value(record), sizeof(*scan->values));
		err = yonder_value_read(task, &scan->ios[scan->nr], &scan->values[scan->nr],
					record_value(record));
		if (err)
			break;
		scan->nr++;
	}

	if (scan->nr)
		yonder_await(task, scan_values_read);
	else
		scan_value_missed(task, &scan->values[0], err);
}

static void scan_values(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;
	struct yonder_batch *batch = task->batch;

	if (scan->pending) {
		scan_read_values(task);
	} else if (scan->full && !task->req.count) {
		task->req.result_len = scan->need;
		yonder_task_finish(task, -ERANGE);
	} else if (scan->stopped) {
		yonder_task_finish(task, 0);
	} else {
		/* The time-out is for standing still, and a long count may outlast it. */
		if (scan->rounds > VISITS_MAX)
			batch->deadline = yonder_io_deadline();
		yonder_task_continue(task);
	}
}

static struct yonder_node *visit_leaf(struct yonder_task *task, u32 i)
{
	struct yonder_scan *scan = task->work;

	return (struct yonder_node *)(scan->leaves + (size_t)i * yonder_fmt(task)->node_size);
}

/* An answer is the leaf's header and then, for a scan, one bucket. */
static bool visit_answered(struct yonder_task *task, const struct yonder_visit *visit,
			   const struct yonder_node *leaf, struct yonder_layout *layout)
{
	struct yonder_items *items = &task->batch->items;

	if (task->req.opcode == YONDER_OP_COUNT) {
		scan_advance(task, leaf, le16_to_cpu(visit->offer.answer.count));
		return true;
	}

	layout->nr_buckets = 1;
	layout->start = le16_to_cpu(leaf->len);
	layout->bucket_size = yonder_fmt(task)->node_size - layout->start;
	if (!yonder_answer_sound(yonder_fmt(task), &visit->offer, layout->start, layout,
				 yonder_leaf_bucket(layout, leaf, 0)))
		return false;
	items->nr = 0;
	yonder_items_gather(items, layout, leaf);
	scan_advance(task, leaf, items->nr);
	return true;
}

static bool leaf_covers_cursor(const struct yonder_task *task, const struct yonder_node *leaf)
{
	struct yonder_fences fences = yonder_node_fences(leaf);

	return !yonder_place_side(scan_place(task), &fences);
}

/* Seeds can be made to collide, so bounds and progress rest on the leaf's own header. */
static bool visit_use(struct yonder_task *task, const struct yonder_visit *visit,
		      const struct yonder_node *leaf)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	struct yonder_layout layout;

	if (!yonder_leaf_is(fmt, leaf, visit->layout.seed, &layout) ||
	    !leaf_covers_cursor(task, leaf))
		return false;
	if (!visit->cached) {
		if (visit->offer.called)
			return visit_answered(task, visit, leaf, &layout);
		if (!yonder_leaf_valid(fmt, &layout, leaf))
			return false;
		if (visit->wanted)
			yonder_keep_leaf(task, visit, leaf);
	}
	scan_leaf(task, &layout, leaf);
	return true;
}

static void scan_leaves_read(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;
	u32 i;

	for (i = 0; i < scan->nr && !scan->stopped; i++)
		if (!visit_use(task, &scan->visits[i], visit_leaf(task, i)))
			break;

	if (i)
		scan_values(task);
	else
		yonder_walk_stale(task);
}

/* At first a fair guess; after that a generous one, to need no third. */
static u32 scan_read_ahead(struct yonder_task *task)
{
	u32 per_leaf = max(READ_ONCE(yonder_tree_of(task)->leaf_records), 1U);
	const struct yonder_scan *scan = task->work;
	const struct yonder_req *req = &task->req;
	u32 most = visits_max(req), records = most * per_leaf;

	if (req->limit)
		records = min_t(u64, records, req->limit - req->count);
	else if (!scan->rounds)
		most = BLIND_VISITS;
	if (req->opcode == YONDER_OP_SCAN)
		records = min(records, (req->value_len - req->result_len) /
			      (req->count ? req->result_len / (u32)req->count : RECORD_SIZE_GUESS));

	return min(most, 1 + (scan->rounds ? 3 * records : records + per_leaf / 2) / per_leaf);
}

/* One record more than the limit allows tells whether the leaf has more. */
static void visit_ask(struct yonder_task *task, struct yonder_visit *visit,
		      const struct yonder_fences *fences)
{
	struct yonder_bounds bounds = scan_bounds(task, fences, visit->layout.prefix_len);
	u32 per_leaf = max(READ_ONCE(yonder_tree_of(task)->leaf_records), 1U);
	const struct yonder_req *req = &task->req;
	bool count = req->opcode == YONDER_OP_COUNT;
	u32 limit = req->limit ? min_t(u64, req->limit - req->count, U16_MAX - 1) + 1 : U16_MAX;
	u32 records = count ? 0 : yonder_fmt(task)->node_size / 2 * min(limit, per_leaf) / per_leaf;
	struct yonder_offer *offer = &visit->offer;

	yonder_ask_init(offer, count ? YONDER_ASK_COUNT : YONDER_ASK_SCAN, &visit->layout, 0,
			yonder_header_size(fences) + sizeof(struct yonder_bucket) + records);
	offer->ask.limit = cpu_to_le16(limit);
	offer->ask.flags = (bounds.has_from ? YONDER_ASK_FROM : 0) |
			   (bounds.has_to ? YONDER_ASK_TO : 0) |
			   (bounds.after ? YONDER_ASK_AFTER : 0) |
			   (is_reverse(task) ? YONDER_ASK_REVERSE : 0);
	offer->key = bounds.from;
	offer->aux = bounds.to;
}

static void visit_read(struct yonder_task *task, struct yonder_visit *visit,
		       const struct yonder_fences *fences, struct yonder_wr *io, void *leaf)
{
	const struct yonder_target *target = &visit->target;
	u32 size = yonder_fmt(task)->node_size;

	visit->wanted = yonder_wants_leaf(task, visit);
	visit->seq = yonder_lock_seq(task, target);
	if (visit->wanted || task->walk.fresh || !yonder_may_offer(task, target)) {
		visit->offer.called = false;
		yonder_emit_read(task, io, target, yonder_read_lane(target), 0, leaf, size);
	} else {
		yonder_prepare_read(io, target, 0, leaf, size);
		visit_ask(task, visit, fences);
		yonder_emit_offer(task, io, &visit->offer, target, yonder_read_lane(target));
	}
}

/* Read the parent's child @slot, unless it is cached or takes more than verbs to get. */
static bool scan_visit(struct yonder_task *task, u32 slot, const struct yonder_fences *fences)
{
	const struct yonder_walk *walk = &task->walk;
	u64 ptr = yonder_inner_child(walk->parent, slot);
	struct yonder_scan *scan = task->work;
	struct yonder_visit *visit = &scan->visits[scan->nr];
	struct yonder_node *leaf = visit_leaf(task, scan->nr);

	if (!ptr || !yonder_held_meets(walk->lease, fences) ||
	    yonder_locate_node(yonder_tree_of(task), ptr, &visit->target))
		return false;

	yonder_layout_init(&visit->layout, yonder_fmt(task), ptr, fences);
	visit->epoch = yonder_walk_epoch(walk, ptr, fences);
	visit->cached = yonder_kept_leaf(task, visit, leaf);
	if (!visit->cached)
		visit_read(task, visit, fences, &scan->ios[scan->nr], leaf);
	scan->nr++;
	return true;
}

static void scan_found(struct yonder_task *task)
{
	const struct yonder_walk *walk = &task->walk;
	struct yonder_scan *scan = task->work;
	u32 slot, ahead;

	if (!walk->parent) {
		scan_leaf(task, &walk->layout, task->page);
		scan_values(task);
		return;
	}
	if (!yonder_walk_target(task))
		return;

	ahead = scan_read_ahead(task);
	scan->rounds++;
	scan->nr = 0;
	for (slot = walk->slot; slot < yonder_inner_count(walk->parent) && scan->nr < ahead;
	     slot += is_reverse(task) ? -1 : 1) {
		struct yonder_fences fences = yonder_inner_fences(walk->parent, slot);

		if (!scan_visit(task, slot, &fences) || !scan_passes(task, &fences))
			break;
	}
	yonder_await(task, scan_leaves_read);
}

void yonder_scan_begin(struct yonder_task *task)
{
	struct yonder_scan *scan = task->work;
	struct yonder_fences range;

	if (scan->pending)
		scan_rewind(task);
	range = scan_range(task);

	if (range.high.len && yonder_key_cmp(range.low, range.high) >= 0)
		yonder_task_finish(task, 0);
	else if (READ_ONCE(task->batch->abandoned))
		yonder_task_finish(task, -ESRCH);
	else if (scan->rounds && yonder_object_shutting(yonder_tree_of(task)->object))
		yonder_stall(task, (struct yonder_need){ YONDER_NEED_GATE });
	else
		yonder_walk(task, scan_place(task), 0, 0, scan_found);
}
