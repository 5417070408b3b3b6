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

#include "index/ops/ops.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

#define READS_MAX	16
#define VALUES_MAX	64

/* For sizing the read-ahead before anything is known. */
#define RECORDS_PER_LEAF_MIN	12
#define RECORD_SIZE_GUESS	24
#define FIRST_READS		4

/* In a record's key_len: its value is still a struct yonder_far_value. */
#define PENDING		BIT(31)

/* One leaf that a scan reads. */
struct leaf_read {
	struct yonder_leaf_layout layout;
	struct yonder_target target;
	struct yonder_lock_snapshot snapshot;
	u64 epoch;
	bool cached;			/* it came from the cache */
	bool admitted;			/* the cache wants it */
	struct yonder_offload_req offload;
};

/* A scan's state, in op->work. */
struct yonder_scan {
	struct yonder_keybuf cursor;	/* the rest starts here or, in reverse, ends before here */
	bool after;			/* going forward, the rest starts just past @cursor */
	bool stopped;			/* there is no more to add to the output */
	bool full;			/* a record of @need bytes did not fit the output */
	u32 need;
	u32 rounds;			/* how often it has read leaves */
	u32 nr;				/* of @reads, or of @values, in flight */
	u32 pending;			/* far values that are not yet in the output */
	u32 checked;			/* the output is final up to here */
	u32 nr_checked;			/* records before @checked */
	u32 last;			/* where the last record before @checked starts */
	struct leaf_read reads[READS_MAX];
	struct yonder_far_value values[VALUES_MAX];
	struct yonder_index_io ios[VALUES_MAX];
	u8 leaves[] __aligned(128);	/* a buffer for each of @reads */
};

static u32 reads_max(const struct yonder_req *req)
{
	if (!req->limit || req->limit >= READS_MAX * RECORDS_PER_LEAF_MIN)
		return READS_MAX;
	return min((u32)req->limit / RECORDS_PER_LEAF_MIN + 2, (u32)READS_MAX);
}

size_t yonder_scan_room(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return sizeof(struct yonder_scan) + (size_t)reads_max(req) * fmt->node_size;
}

static bool is_reverse(const struct yonder_index_op *op)
{
	return op->req.flags & YONDER_OP_REVERSE;
}

static struct yonder_key req_upper(const struct yonder_req *req)
{
	return (struct yonder_key){ req->aux, req->aux_len };
}

static struct yonder_place scan_place(const struct yonder_index_op *op)
{
	const struct yonder_scan *scan = op->work;

	return (struct yonder_place){ yonder_keybuf_get(&scan->cursor), is_reverse(op) };
}

/* The part of the range that is left. */
static struct yonder_fences scan_range(const struct yonder_index_op *op)
{
	const struct yonder_scan *scan = op->work;
	struct yonder_key cursor = yonder_keybuf_get(&scan->cursor);

	if (is_reverse(op))
		return (struct yonder_fences){ yonder_req_key(&op->req), cursor };
	return (struct yonder_fences){ cursor, req_upper(&op->req) };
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
static void scan_rewind(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_req *req = &op->req;
	struct yonder_key cursor = is_reverse(op) ? req_upper(req) : yonder_req_key(req);

	scan->after = req->flags & YONDER_OP_AFTER;
	if (scan->nr_checked) {
		const struct yonder_record *last = yonder_record_at(op, scan->last);

		cursor = (struct yonder_key){ (const u8 *)(last + 1), last->key_len };
		scan->after |= !is_reverse(op);
	}
	yonder_keybuf_set(&scan->cursor, cursor);
	scan->stopped = false;
	scan->full = false;
	scan->pending = 0;
	req->result_len = scan->checked;
	req->count = scan->nr_checked;
	req->more = false;
}

void yonder_scan_init(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;

	scan->rounds = 0;
	scan->checked = 0;
	scan->nr_checked = 0;
	scan_rewind(op);
}

/* Whether the range goes on past a leaf, in the direction of the scan. */
static bool scan_passes(const struct yonder_index_op *op, const struct yonder_fences *leaf)
{
	struct yonder_fences range = scan_range(op);

	if (is_reverse(op))
		return yonder_key_cmp(range.low, leaf->low) < 0;
	return leaf->high.len && (!range.high.len || yonder_key_cmp(leaf->high, range.high) < 0);
}

/* A bound within the fences has their prefix. */
static struct yonder_leaf_bounds scan_bounds(const struct yonder_index_op *op,
					     const struct yonder_fences *leaf, u32 prefix_len)
{
	const struct yonder_scan *scan = op->work;
	struct yonder_fences range = scan_range(op);
	struct yonder_leaf_bounds bounds = {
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

static bool scan_output(struct yonder_index_op *op, const struct yonder_leaf_item *item)
{
	bool keys_only = op->req.flags & YONDER_OP_KEYS_ONLY;
	u32 key_len = item->prefix_len + item->rec.suffix_len;
	u32 value_len = keys_only ? 0 : yonder_rec_value_len(&item->rec);
	u32 size = YONDER_RECORD_SIZE(key_len, value_len);
	struct yonder_scan *scan = op->work;
	struct yonder_req *req = &op->req;
	struct yonder_record *record = yonder_record_at(op, req->result_len);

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

/* Take as many as it can of @nr records, which are in the batch's items. Returns how many. */
static u32 scan_take(struct yonder_index_op *op, u32 nr)
{
	struct yonder_items *items = &op->batch->items;
	struct yonder_req *req = &op->req;
	u32 i;

	if (req->limit)
		nr = min_t(u64, nr, req->limit - req->count);
	if (req->opcode == YONDER_OP_COUNT) {
		req->count += nr;
		return nr;
	}

	yonder_items_sort(items);
	for (i = 0; i < nr; i++) {
		u32 at = is_reverse(op) ? items->nr - 1 - i : i;

		if (!scan_output(op, yonder_items_at(items, at)))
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
static void scan_advance(struct yonder_index_op *op, const struct yonder_node *leaf, u32 nr)
{
	struct yonder_fences fences = yonder_node_fences(leaf);
	struct yonder_scan *scan = op->work;
	struct yonder_req *req = &op->req;
	bool passes = scan_passes(op, &fences);

	req->more = scan_take(op, nr) < nr || passes;
	scan->stopped = !passes || scan->full || (req->limit && req->count == req->limit);
	if (is_reverse(op)) {
		yonder_keybuf_set(&scan->cursor, fences.low);
	} else {
		yonder_keybuf_set(&scan->cursor, fences.high);
		scan->after = false;
	}
}

static void scan_leaf(struct yonder_index_op *op, const struct yonder_leaf_layout *layout,
		      const struct yonder_node *leaf)
{
	struct yonder_fences fences = yonder_node_fences(leaf);
	struct yonder_leaf_bounds bounds = scan_bounds(op, &fences, layout->prefix_len);
	struct yonder_items *items = &op->batch->items;

	items->nr = 0;
	yonder_items_gather(items, layout, leaf);
	scan_learn(yonder_tree_of(op), items->nr);
	yonder_items_filter(items, &bounds);
	scan_advance(op, leaf, items->nr);
}

static void scan_values(struct yonder_index_op *op);

static void scan_values_read(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	u32 i = 0;

	while (scan->checked < op->req.result_len) {
		struct yonder_record *record = yonder_record_at(op, scan->checked);

		if (record->key_len & PENDING) {
			if (i == scan->nr)
				break;
			if (!yonder_value_check(op, &scan->values[i], record_value(record)))
				return;
			record->key_len &= ~PENDING;
			scan->pending--;
			i++;
		}
		scan->last = scan->checked;
		scan->checked += record_size(record);
		scan->nr_checked++;
	}
	scan_values(op);
}

static void scan_read_values(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_record *record;
	u32 offset;
	int err = 0;

	scan->nr = 0;
	for (offset = scan->checked; offset < op->req.result_len && scan->nr < VALUES_MAX;
	     offset += record_size(record)) {
		record = yonder_record_at(op, offset);
		if (!(record->key_len & PENDING))
			continue;
		memcpy(&scan->values[scan->nr], record_value(record), sizeof(*scan->values));
		err = yonder_value_read(op, &scan->ios[scan->nr], &scan->values[scan->nr],
					record_value(record));
		if (err)
			break;
		scan->nr++;
	}

	if (scan->nr)
		yonder_await(op, scan_values_read);
	else
		yonder_value_missed(op, &scan->values[0], err);
}

static void scan_values(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_batch *batch = op->batch;

	if (scan->pending) {
		scan_read_values(op);
	} else if (scan->full && !op->req.count) {
		op->req.result_len = scan->need;
		yonder_op_finish(op, -ERANGE);
	} else if (scan->stopped) {
		yonder_op_finish(op, 0);
	} else {
		/* The time-out is for standing still, and a long count may outlast it. */
		if (scan->rounds > READS_MAX)
			batch->deadline = yonder_io_deadline();
		yonder_op_continue(op);
	}
}

static struct yonder_node *read_buffer(struct yonder_index_op *op, u32 i)
{
	struct yonder_scan *scan = op->work;

	return (struct yonder_node *)(scan->leaves + (size_t)i * yonder_fmt(op)->node_size);
}

/* An answer is the leaf's header and then, for a scan, one bucket. */
static bool read_answered(struct yonder_index_op *op, const struct leaf_read *read,
			  const struct yonder_node *leaf, struct yonder_leaf_layout *layout)
{
	struct yonder_items *items = &op->batch->items;

	if (op->req.opcode == YONDER_OP_COUNT) {
		scan_advance(op, leaf, le16_to_cpu(read->offload.answer.count));
		return true;
	}

	layout->nr_buckets = 1;
	layout->start = le16_to_cpu(leaf->len);
	layout->bucket_size = yonder_fmt(op)->node_size - layout->start;
	if (!yonder_answer_valid(yonder_fmt(op), &read->offload, layout->start, layout,
				 yonder_leaf_bucket(layout, leaf, 0)))
		return false;
	items->nr = 0;
	yonder_items_gather(items, layout, leaf);
	scan_advance(op, leaf, items->nr);
	return true;
}

static bool leaf_covers_cursor(const struct yonder_index_op *op, const struct yonder_node *leaf)
{
	struct yonder_fences fences = yonder_node_fences(leaf);

	return !yonder_place_side(scan_place(op), &fences);
}

/* Seeds can be made to collide, so bounds and progress rest on the leaf's own header. */
static bool read_use(struct yonder_index_op *op, const struct leaf_read *read,
		     const struct yonder_node *leaf)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	struct yonder_leaf_layout layout;

	if (!yonder_leaf_is(fmt, leaf, read->layout.seed, &layout) ||
	    !leaf_covers_cursor(op, leaf))
		return false;
	if (!read->cached) {
		if (read->offload.sent)
			return read_answered(op, read, leaf, &layout);
		if (!yonder_leaf_valid(fmt, &layout, leaf))
			return false;
		if (read->admitted)
			yonder_leaf_cache_store(op, read->layout.seed, read->epoch, leaf,
						&read->snapshot);
	}
	scan_leaf(op, &layout, leaf);
	return true;
}

static void scan_leaves_read(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	u32 i;

	for (i = 0; i < scan->nr && !scan->stopped; i++)
		if (!read_use(op, &scan->reads[i], read_buffer(op, i)))
			break;

	if (i)
		scan_values(op);
	else
		yonder_walk_stale(op);
}

/* How many leaves to read: at first a fair guess, then a generous one, to need no third round. */
static u32 scan_read_ahead(struct yonder_index_op *op)
{
	u32 per_leaf = max(READ_ONCE(yonder_tree_of(op)->leaf_records), 1U);
	const struct yonder_scan *scan = op->work;
	const struct yonder_req *req = &op->req;
	u32 most = reads_max(req), records = most * per_leaf;

	if (req->limit)
		records = min_t(u64, records, req->limit - req->count);
	else if (!scan->rounds)
		most = FIRST_READS;
	if (req->opcode == YONDER_OP_SCAN)
		records = min(records, (req->value_len - req->result_len) /
			      (req->count ? req->result_len / (u32)req->count : RECORD_SIZE_GUESS));

	return min(most, 1 + (scan->rounds ? 3 * records : records + per_leaf / 2) / per_leaf);
}

/* One record more than the limit allows tells whether the leaf has more. */
static void read_prepare_call(struct yonder_index_op *op, struct leaf_read *read,
			      const struct yonder_fences *fences)
{
	struct yonder_leaf_bounds bounds = scan_bounds(op, fences, read->layout.prefix_len);
	u32 per_leaf = max(READ_ONCE(yonder_tree_of(op)->leaf_records), 1U);
	const struct yonder_req *req = &op->req;
	bool count = req->opcode == YONDER_OP_COUNT;
	u32 limit = req->limit ? min_t(u64, req->limit - req->count, U16_MAX - 1) + 1 : U16_MAX;
	u32 records = count ? 0 : yonder_fmt(op)->node_size / 2 * min(limit, per_leaf) / per_leaf;
	struct yonder_offload_req *offload = &read->offload;

	yonder_offload_init(offload, count ? YONDER_CALL_COUNT : YONDER_CALL_SCAN, &read->layout, 0,
			    yonder_header_size(fences) + sizeof(struct yonder_bucket) + records);
	offload->wire.limit = cpu_to_le16(limit);
	offload->wire.flags = (bounds.has_from ? YONDER_CALL_F_FROM : 0) |
			   (bounds.has_to ? YONDER_CALL_F_TO : 0) |
			   (bounds.after ? YONDER_CALL_F_AFTER : 0) |
			   (is_reverse(op) ? YONDER_CALL_F_REVERSE : 0);
	offload->key = bounds.from;
	offload->aux = bounds.to;
}

static void read_emit(struct yonder_index_op *op, struct leaf_read *read,
		      const struct yonder_fences *fences, struct yonder_index_io *io, void *leaf)
{
	const struct yonder_target *target = &read->target;
	u32 size = yonder_fmt(op)->node_size;

	read->admitted = yonder_leaf_cache_admit(op, read->layout.seed, read->epoch);
	read->snapshot = yonder_lock_snapshot(op, target);
	if (read->admitted || op->walk.fresh || !yonder_may_offload(op, target)) {
		read->offload.sent = false;
		yonder_emit_read(op, io, target, yonder_read_lane(target), 0, leaf, size);
	} else {
		yonder_prepare_read(io, target, 0, leaf, size);
		read_prepare_call(op, read, fences);
		yonder_emit_offload(op, io, &read->offload, target, yonder_read_lane(target));
	}
}

/* Read the parent's child @slot, unless it is cached or takes more than verbs to get. */
static bool scan_read_child(struct yonder_index_op *op, u32 slot,
			    const struct yonder_fences *fences)
{
	const struct yonder_walk *walk = &op->walk;
	u64 ptr = yonder_inner_child(walk->parent, slot);
	struct yonder_scan *scan = op->work;
	struct leaf_read *read = &scan->reads[scan->nr];
	struct yonder_node *leaf = read_buffer(op, scan->nr);

	if (!ptr || !yonder_held_meets(walk->lease, fences) ||
	    yonder_locate_node(yonder_tree_of(op), ptr, &read->target))
		return false;

	yonder_leaf_layout_init(&read->layout, yonder_fmt(op), ptr, fences);
	read->epoch = yonder_walk_epoch(walk, ptr, fences);
	read->cached = yonder_leaf_cache_read(op, read->layout.seed, read->epoch, leaf);
	if (!read->cached)
		read_emit(op, read, fences, &scan->ios[scan->nr], leaf);
	scan->nr++;
	return true;
}

static void scan_found(struct yonder_index_op *op)
{
	const struct yonder_walk *walk = &op->walk;
	struct yonder_scan *scan = op->work;
	u32 slot, ahead;

	if (!walk->parent) {
		scan_leaf(op, &walk->layout, op->page);
		scan_values(op);
		return;
	}
	if (!yonder_walk_target(op))
		return;

	ahead = scan_read_ahead(op);
	scan->rounds++;
	scan->nr = 0;
	for (slot = walk->slot; slot < yonder_inner_count(walk->parent) && scan->nr < ahead;
	     slot += is_reverse(op) ? -1 : 1) {
		struct yonder_fences fences = yonder_inner_fences(walk->parent, slot);

		if (!scan_read_child(op, slot, &fences) || !scan_passes(op, &fences))
			break;
	}
	yonder_await(op, scan_leaves_read);
}

void yonder_scan_begin(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_fences range;

	if (scan->pending)
		scan_rewind(op);
	range = scan_range(op);

	if (range.high.len && yonder_key_cmp(range.low, range.high) >= 0)
		yonder_op_finish(op, 0);
	else if (READ_ONCE(op->batch->abandoned))
		yonder_op_finish(op, -ESRCH);
	else if (scan->rounds && yonder_object_shutting(yonder_tree_of(op)->object))
		yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_GATE });
	else
		yonder_walk(op, scan_place(op), 0, 0, scan_found);
}
