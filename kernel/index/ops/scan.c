// SPDX-License-Identifier: GPL-2.0-only
/*
 * Scans and counts: finding their leaves.
 *
 * A scan moves a cursor from fence to fence. Each leaf that it accepts covers
 * the cursor and has verified whole, so no key is skipped or seen twice however
 * the tree changes. The parent names the leaves ahead. Those in the cache are
 * used where they lie, and one round trip reads as many of the others as the
 * scan looks like needing.
 */
#include <linux/limits.h>
#include <linux/math64.h>

#include "index/ops/scan.h"

/* For sizing the read-ahead before anything is known. */
#define RECORDS_PER_LEAF_MIN	12
#define RECORD_SIZE_GUESS	24
#define FIRST_READS		4

/* A share of a leaf is a fraction of this. */
#define WHOLE_LEAF		256

/* The read-ahead of one round trip, while it is planned. */
struct plan {
	u32 reads;		/* the most that it may take */
	u32 records;		/* how many more it should bring */
	u32 per_leaf;		/* records, by what scans have lately found */
};

static u32 reads_max(const struct yonder_req *req)
{
	if (!req->limit || req->limit >= YONDER_SCAN_READS_MAX * RECORDS_PER_LEAF_MIN)
		return YONDER_SCAN_READS_MAX;
	return min_t(u32, (u32)req->limit / RECORDS_PER_LEAF_MIN + 2, YONDER_SCAN_READS_MAX);
}

u32 yonder_scan_buffer_size(const struct yonder_format *fmt, const struct yonder_req *req)
{
	u32 spans = min(req->value_len, YONDER_SCAN_READS_MAX * fmt->node_size);

	return max(reads_max(req) * fmt->node_size, spans);
}

size_t yonder_scan_room(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return sizeof(struct yonder_scan) + yonder_scan_buffer_size(fmt, req);
}

void yonder_scan_init(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;

	scan->has_read = false;
	scan->walks = 0;
	scan->checked = 0;
	scan->nr_checked = 0;
	yonder_scan_rewind(op);
}

static struct yonder_place scan_place(const struct yonder_index_op *op)
{
	const struct yonder_scan *scan = op->work;

	return (struct yonder_place){ yonder_keybuf_get(&scan->cursor), yonder_scan_reverse(op) };
}

static bool covers_cursor(const struct yonder_index_op *op, const struct yonder_fences *leaf)
{
	return !yonder_place_side(scan_place(op), leaf);
}

/* Whether the range goes on past a leaf, in the direction of the scan. */
static bool scan_passes(const struct yonder_index_op *op, const struct yonder_fences *leaf)
{
	struct yonder_fences range = yonder_scan_range(op);

	if (yonder_scan_reverse(op))
		return yonder_key_cmp(range.low, leaf->low) < 0;
	return leaf->high.len && (!range.high.len || yonder_key_cmp(leaf->high, range.high) < 0);
}

/* Set the cursor to just past the last of @records, in the direction of the scan. */
static void cursor_pass_records(struct yonder_index_op *op, const struct yonder_sorted *records)
{
	struct yonder_scan *scan = op->work;
	struct yonder_rec rec;

	yonder_sorted_rec(records, yonder_scan_reverse(op) ? 0 : records->nr - 1, &rec);
	memcpy(scan->cursor.data, records->fences.low.data, records->prefix_len);
	memcpy(scan->cursor.data + records->prefix_len, rec.suffix, rec.suffix_len);
	scan->cursor.len = records->prefix_len + rec.suffix_len;
	scan->after |= !yonder_scan_reverse(op);
}

static void cursor_pass_leaf(struct yonder_index_op *op, const struct yonder_fences *leaf)
{
	struct yonder_scan *scan = op->work;

	yonder_keybuf_set(&scan->cursor, yonder_scan_reverse(op) ? leaf->low : leaf->high);
	scan->after &= yonder_scan_reverse(op);
}

/*
 * Take the @records in bounds of a leaf that covers the cursor, and move past them.
 * With @cut they are only the first ones, and there is at least one. A count may
 * have their number alone, if the log had nothing there before the leaf was counted.
 */
static void scan_advance(struct yonder_index_op *op, const struct yonder_sorted *records, bool cut)
{
	struct yonder_scan *scan = op->work;
	bool all;

	if (op->batch->log && records->at)
		all = yonder_scan_merge(op, records, cut);
	else
		all = yonder_scan_output(op, records);
	op->req.more = !all || cut || scan_passes(op, &records->fences);
	scan->stopped = !all || !op->req.more || !yonder_scan_left(op);
	scan->advanced = true;
	if (scan->stopped)
		return;
	if (cut)
		cursor_pass_records(op, records);
	else
		cursor_pass_leaf(op, &records->fences);
}

static void scan_clip(const struct yonder_index_op *op, struct yonder_sorted *leaf)
{
	struct yonder_leaf_bounds bounds = yonder_scan_bounds(op, &leaf->fences, leaf->prefix_len);

	yonder_sorted_clip(leaf, &bounds);
}

/* Take the leaf with @seed from the cache. False if it is not there. */
static bool scan_cached(struct yonder_index_op *op, u64 seed, u64 epoch)
{
	struct yonder_sorted leaf;

	if (!yonder_leaf_cache_find(op, seed, epoch, &leaf) || !covers_cursor(op, &leaf.fences))
		return false;
	yonder_count(op, YONDER_STAT_LEAF_HITS);
	scan_clip(op, &leaf);
	scan_advance(op, &leaf, false);
	return true;
}

static void scan_learn(struct yonder_tree *tree, u32 records)
{
	u32 known = READ_ONCE(tree->leaf_records);

	/* Leave the line alone while the guess is good enough. */
	if (records > known + known / 16 || records < known - known / 16)
		WRITE_ONCE(tree->leaf_records, (known * 3 + records + 2) / 4);
}

/* Whether it is enough to know how many records @leaf has in bounds. */
static bool may_count(const struct yonder_index_op *op, const struct yonder_fences *leaf)
{
	return op->req.opcode == YONDER_OP_COUNT && !yonder_scan_is_logged(op, leaf);
}

/* Take a valid leaf that covers the cursor. Unless @keep is NULL, it goes into the cache. */
static void scan_leaf(struct yonder_index_op *op, const struct yonder_leaf_layout *layout,
		      const struct yonder_node *leaf, const struct yonder_leaf_read *keep)
{
	struct yonder_sorted records = { .fences = yonder_node_fences(leaf) };
	struct yonder_sorter *sorter = &op->batch->sorter;
	struct yonder_leaf_bounds bounds = {};

	if (!keep)
		bounds = yonder_scan_bounds(op, &records.fences, layout->prefix_len);
	yonder_sorter_gather(sorter, layout, leaf, &bounds);
	scan_learn(yonder_tree_of(op), sorter->total);

	records.nr = sorter->nr;
	if (keep || !may_count(op, &records.fences))
		records = yonder_sorter_sort(sorter, leaf);
	if (keep) {
		yonder_leaf_cache_store(op, keep->seed, keep->epoch, &records, &keep->snapshot);
		scan_clip(op, &records);
	}
	scan_advance(op, &records, false);
}

/* Whether the cursor can move to the last of @records: that is ahead of it, and in their leaf. */
static bool records_lead_on(const struct yonder_index_op *op, const struct yonder_sorted *records)
{
	struct yonder_leaf_bounds bounds;
	struct yonder_rec rec;

	if (!records->nr)
		return false;
	yonder_sorted_rec(records, yonder_scan_reverse(op) ? 0 : records->nr - 1, &rec);
	bounds = yonder_scan_bounds(op, &records->fences, records->prefix_len);
	if (!bounds.has_from) {
		bounds.from = yonder_key_skip(records->fences.low, records->prefix_len);
		bounds.has_from = true;
		bounds.after = false;
	}
	if (!bounds.has_to) {
		bounds.to = yonder_key_skip(records->fences.high, records->prefix_len);
		bounds.has_to = records->fences.high.len;
	}
	return yonder_bounds_hold(&bounds, yonder_rec_suffix(&rec));
}

/* An answer is the leaf's header and then, for a scan, one bucket. */
static bool read_answered(struct yonder_index_op *op, const struct yonder_leaf_read *read,
			  const struct yonder_node *leaf, struct yonder_leaf_layout *layout)
{
	const struct yonder_call_answer *answer = &read->offload.answer;
	struct yonder_sorted records = { .fences = yonder_node_fences(leaf) };
	const struct yonder_bucket *bucket;

	if (read->offload.wire.kind == YONDER_CALL_COUNT) {
		records.nr = le16_to_cpu(answer->count);
		scan_advance(op, &records, false);
		return true;
	}

	layout->start = le16_to_cpu(leaf->len);
	layout->bucket_size = yonder_fmt(op)->node_size - layout->start;
	bucket = yonder_leaf_bucket(layout, leaf, 0);
	if (!yonder_answer_valid(yonder_fmt(op), &read->offload, layout->start, layout, bucket))
		return false;
	records = yonder_sorter_list(&op->batch->sorter, leaf, bucket);
	if (answer->cut && (read->whole || !records_lead_on(op, &records)))
		return false;
	if (read->whole) {
		yonder_leaf_cache_store(op, read->seed, read->epoch, &records, &read->snapshot);
		scan_clip(op, &records);
	}
	scan_learn(yonder_tree_of(op), le16_to_cpu(answer->count));
	scan_advance(op, &records, answer->cut);
	return true;
}

/* Seeds can be made to collide, so bounds and progress rest on the leaf's own header. */
static bool read_use(struct yonder_index_op *op, const struct yonder_leaf_read *read,
		     const struct yonder_node *leaf)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	struct yonder_leaf_layout layout;
	struct yonder_fences fences;

	if (read->cached)
		return scan_cached(op, read->seed, read->epoch);
	if (!yonder_leaf_is(fmt, leaf, read->seed, &layout))
		return false;
	fences = yonder_node_fences(leaf);
	if (!covers_cursor(op, &fences))
		return false;
	if (read->offload.sent)
		return read_answered(op, read, leaf, &layout);
	if (!yonder_leaf_valid(fmt, &layout, leaf))
		return false;
	scan_leaf(op, &layout, leaf, read->admission == YONDER_LEAF_UNWANTED ? NULL : read);
	return true;
}

static struct yonder_node *read_buffer(struct yonder_index_op *op, u32 i)
{
	struct yonder_scan *scan = op->work;

	return (struct yonder_node *)(scan->leaves + (size_t)i * yonder_fmt(op)->node_size);
}

static void scan_leaves_read(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;

	for (u32 i = 0; i < scan->nr && !scan->stopped; i++)
		if (!read_use(op, &scan->reads[i], read_buffer(op, i)))
			break;

	if (scan->advanced)
		yonder_scan_complete(op);
	else
		yonder_walk_stale(op);
}

/* At first a fair guess, and then a generous one, to need no third round trip. */
static struct plan plan_begin(struct yonder_index_op *op)
{
	const struct yonder_scan *scan = op->work;
	const struct yonder_req *req = &op->req;
	struct plan plan = {
		.reads = req->limit || scan->has_read ? reads_max(req) : FIRST_READS,
		.per_leaf = max(READ_ONCE(yonder_tree_of(op)->leaf_records), 1U),
	};

	plan.records = min_t(u64, plan.reads * plan.per_leaf, yonder_scan_left(op));
	if (req->opcode == YONDER_OP_SCAN) {
		u32 size = req->count ? req->result_len / (u32)req->count : RECORD_SIZE_GUESS;

		plan.records = min(plan.records, (req->value_len - req->result_len) / size + 1);
	}
	plan.records += scan->has_read ? 2 * plan.records : plan.records / 16;
	return plan;
}

/* How much of a leaf lies ahead of the cursor, if its keys are spread evenly. */
static u32 share_ahead(const struct yonder_index_op *op, const struct yonder_fences *leaf,
		       u32 prefix_len, const struct yonder_leaf_bounds *bounds)
{
	u64 low = yonder_key_head(yonder_key_skip(leaf->low, prefix_len));
	u64 high = yonder_key_head(yonder_key_skip(leaf->high, prefix_len));
	u64 unit = (high - low) / WHOLE_LEAF;

	if (!(yonder_scan_reverse(op) ? bounds->has_to : bounds->has_from))
		return WHOLE_LEAF;
	if (!leaf->high.len || !unit)
		return WHOLE_LEAF / 2;
	if (yonder_scan_reverse(op))
		return div64_u64(yonder_key_head(bounds->to) - low, unit);
	return div64_u64(high - yonder_key_head(bounds->from), unit);
}

/* One of the leaves that the walk's parent names. */
struct child {
	u32 slot;
	struct yonder_fences fences;
	struct yonder_leaf_layout layout;
};

static u8 call_flags(const struct yonder_index_op *op, const struct yonder_leaf_bounds *bounds)
{
	const struct yonder_scan *scan = op->work;
	bool keys_only = op->req.flags & YONDER_OP_KEYS_ONLY || op->req.opcode == YONDER_OP_COUNT;

	return (bounds->has_from ? YONDER_CALL_F_FROM : 0) |
	       (bounds->has_to ? YONDER_CALL_F_TO : 0) |
	       (bounds->after ? YONDER_CALL_F_AFTER : 0) |
	       (yonder_scan_reverse(op) ? YONDER_CALL_F_REVERSE : 0) |
	       (keys_only ? YONDER_CALL_F_KEYS_ONLY : 0) |
	       (scan->nr ? YONDER_CALL_F_CONTINUES : 0);
}

/* The answer is likely to have @share of the leaf's records. */
static void read_prepare_call(struct yonder_index_op *op, struct yonder_leaf_read *read,
			      const struct child *child, const struct yonder_leaf_bounds *bounds,
			      u32 share)
{
	u32 header = yonder_header_size(&child->fences) + sizeof(struct yonder_bucket);
	u32 records = yonder_fmt(op)->node_size * 3 / 4;
	struct yonder_offload_req *offload = &read->offload;

	if (read->whole) {
		yonder_offload_init(offload, YONDER_CALL_SCAN, &child->layout, 0, header + records);
		offload->wire.limit = cpu_to_le16(U16_MAX);
		return;
	}

	if (may_count(op, &child->fences))
		yonder_offload_init(offload, YONDER_CALL_COUNT, &child->layout, 0, header);
	else
		yonder_offload_init(offload, YONDER_CALL_SCAN, &child->layout, 0,
				    header + records * share / WHOLE_LEAF);
	offload->wire.limit = cpu_to_le16(min_t(u64, yonder_scan_left(op), U16_MAX));
	offload->wire.flags = call_flags(op, bounds);
	offload->key = bounds->from;
	offload->aux = bounds->to;
}

/* Add a leaf to the read-ahead. False if it takes more than verbs to get. */
static bool plan_add(struct yonder_index_op *op, struct plan *plan, const struct child *child)
{
	const struct yonder_leaf_layout *layout = &child->layout;
	const struct yonder_fences *fences = &child->fences;
	struct yonder_leaf_bounds bounds = yonder_scan_bounds(op, fences, layout->prefix_len);
	u32 share = share_ahead(op, fences, layout->prefix_len, &bounds);
	u32 records = min(plan->per_leaf * share / WHOLE_LEAF, plan->records);
	struct yonder_scan *scan = op->work;
	struct yonder_leaf_read *read = &scan->reads[scan->nr];
	struct yonder_node *leaf = read_buffer(op, scan->nr);
	u32 size = yonder_fmt(op)->node_size;
	struct yonder_target target;
	struct yonder_sorted cached;

	plan->records -= records;
	read->seed = layout->seed;
	read->epoch = yonder_walk_epoch(&op->walk, layout->ptr, fences);
	/* The first is known to miss. */
	read->cached = scan->nr && yonder_leaf_cache_find(op, read->seed, read->epoch, &cached);
	if (read->cached)
		return true;
	if (yonder_locate_node(yonder_tree_of(op), layout->ptr, &target))
		return false;

	read->admission = yonder_leaf_cache_admit(op, read->seed, read->epoch);
	read->whole = read->admission == YONDER_LEAF_WANTED;
	if (read->admission != YONDER_LEAF_UNWANTED)
		read->snapshot = yonder_lock_snapshot(op, &target);

	if (op->walk.fresh || !yonder_may_offload(op, &target)) {
		read->offload.sent = false;
		yonder_emit_read(op, &read->io, &target, yonder_read_lane(&target), 0, leaf, size);
	} else {
		yonder_prepare_read(&read->io, &target, 0, leaf, size);
		read_prepare_call(op, read, child, &bounds, records * WHOLE_LEAF / plan->per_leaf);
		yonder_emit_offload(op, &read->io, &read->offload, &target,
				    yonder_read_lane(&target));
	}
	return true;
}

/* Move to the next in the direction of the scan. False if it takes another walk to get there. */
static bool child_next(struct yonder_index_op *op, struct child *child)
{
	const struct yonder_walk *walk = &op->walk;
	u64 ptr;

	child->slot += yonder_scan_reverse(op) ? -1 : 1;
	if (child->slot >= yonder_inner_count(walk->parent))
		return false;
	ptr = yonder_inner_child(walk->parent, child->slot);
	child->fences = yonder_inner_fences(walk->parent, child->slot);
	if (!ptr || !yonder_held_meets(walk->lease, &child->fences))
		return false;
	yonder_leaf_layout_init(&child->layout, yonder_fmt(op), ptr, &child->fences);
	return true;
}

static void scan_read_from(struct yonder_index_op *op, struct child *child)
{
	struct yonder_scan *scan = op->work;
	struct plan plan = plan_begin(op);

	scan->has_read = true;
	scan->nr = 0;
	while (plan_add(op, &plan, child))
		if (++scan->nr == plan.reads || !plan.records ||
		    !scan_passes(op, &child->fences) || !child_next(op, child))
			break;
	yonder_await(op, scan_leaves_read);
}

static void scan_found(struct yonder_index_op *op)
{
	const struct yonder_walk *walk = &op->walk;
	struct child child = { walk->slot, walk->fences, walk->layout };
	struct yonder_scan *scan = op->work;
	u32 hits = 0;

	if (!walk->parent) {
		scan_leaf(op, &walk->layout, op->page, NULL);
		yonder_scan_complete(op);
		return;
	}

	scan->walks++;
	scan->advanced = false;
	while (scan_cached(op, child.layout.seed,
			   yonder_walk_epoch(walk, child.layout.ptr, &child.fences))) {
		if (scan->stopped || ++hits == YONDER_SCAN_READS_MAX || !child_next(op, &child) ||
		    !covers_cursor(op, &child.fences)) {
			yonder_scan_complete(op);
			return;
		}
	}
	if (scan->advanced || yonder_walk_target(op))
		scan_read_from(op, &child);
}

void yonder_scan_begin(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_fences range;

	if (scan->pending)
		yonder_scan_rewind(op);
	range = yonder_scan_range(op);

	if (range.high.len && yonder_key_cmp(range.low, range.high) >= 0)
		yonder_op_finish(op, 0);
	else if (READ_ONCE(op->batch->abandoned))
		yonder_op_finish(op, -ESRCH);
	else if (scan->walks && yonder_object_shutting(yonder_tree_of(op)->object))
		yonder_op_stall(op, (struct yonder_need){ YONDER_NEED_GATE });
	else
		yonder_walk(op, scan_place(op), 0, 0, scan_found);
}
