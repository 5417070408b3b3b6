/* SPDX-License-Identifier: GPL-2.0-only */
/* A scan's state, as scan.c, scan_log.c and scan_output.c share it. */
#ifndef _YONDER_OPS_SCAN_H
#define _YONDER_OPS_SCAN_H

#include "index/ops/ops.h"
#include "index/tree/node_cache.h"

#define YONDER_SCAN_READS_MAX	16
#define YONDER_SCAN_VALUES_MAX	64

/* One leaf that a scan reads. */
struct yonder_leaf_read {
	u64 seed;
	u64 epoch;
	bool cached;			/* it was in the cache, and so is not read */
	bool whole;			/* a call asks for all its records */
	enum yonder_admission admission;
	struct yonder_lock_snapshot snapshot;
	struct yonder_offload_req offload;
	struct yonder_index_io io;
};

/* One far value that a scan reads. */
struct yonder_value_read {
	struct yonder_far_value far;
	const u8 *place;		/* where it arrives: in the output, or in a span's buffer */
	struct yonder_index_io io;
};

/* It lies in op->work. A scan that the cache answers touches nothing past @cursor. */
struct yonder_scan {
	bool after;			/* going forward, the rest starts just past @cursor */
	bool stopped;			/* there is no more to add to the output */
	bool full;			/* a record of @need bytes did not fit the output */
	bool advanced;			/* @cursor has moved since the last walk */
	bool has_read;			/* it has waited for leaves */
	u32 need;
	u32 walks;			/* how often it has come to a parent of leaves */
	u32 nr;				/* of @reads, or of @values, in flight */
	u32 pending;			/* far values that are not yet in the output */
	u32 checked;			/* the output is final up to here */
	u32 nr_checked;			/* records before @checked */
	u32 last;			/* where the last record before @checked starts */
	struct yonder_keybuf cursor;	/* the rest starts here or, in reverse, ends before here */
	union {
		struct yonder_leaf_read reads[YONDER_SCAN_READS_MAX];
		struct yonder_value_read values[YONDER_SCAN_VALUES_MAX];
	};
	u8 leaves[] __aligned(128);	/* a buffer for each of @reads; or for spans of @values */
};

static inline bool yonder_scan_reverse(const struct yonder_index_op *op)
{
	return op->req.flags & YONDER_OP_REVERSE;
}

/* How many more records the request's limit allows. */
static inline u64 yonder_scan_left(const struct yonder_index_op *op)
{
	return (op->req.limit ?: U64_MAX) - op->req.count;
}

/* The part of the range that is left. */
static inline struct yonder_fences yonder_scan_range(const struct yonder_index_op *op)
{
	const struct yonder_scan *scan = op->work;
	struct yonder_key cursor = yonder_keybuf_get(&scan->cursor);

	if (yonder_scan_reverse(op))
		return (struct yonder_fences){ yonder_req_key(&op->req), cursor };
	return (struct yonder_fences){ cursor, { op->req.aux, op->req.aux_len } };
}

/* What is left of the range within a leaf. A bound within the fences has their prefix. */
static inline struct yonder_leaf_bounds yonder_scan_bounds(const struct yonder_index_op *op,
							   const struct yonder_fences *leaf,
							   u32 prefix_len)
{
	const struct yonder_scan *scan = op->work;
	struct yonder_fences range = yonder_scan_range(op);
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

/* The size of scan->leaves. */
u32 yonder_scan_buffer_size(const struct yonder_format *fmt, const struct yonder_req *req);

/* Go back to just past the last record that is final. */
void yonder_scan_rewind(struct yonder_index_op *op);

/* Count, or add to the output, all of @records that it can. False if any is left out. */
bool yonder_scan_output(struct yonder_index_op *op, const struct yonder_sorted *records);

/* Whether the write log has a key that the scan has yet to reach in @leaf. */
bool yonder_scan_is_logged(const struct yonder_index_op *op, const struct yonder_fences *leaf);

/*
 * Like yonder_scan_output(), with the open write log merged in. @records are those
 * in bounds of their leaf or, with @cut, the first ones; the merge then ends with them.
 */
bool yonder_scan_merge(struct yonder_index_op *op, const struct yonder_sorted *records, bool cut);

/* The step that reads the output's far values, and then finishes the scan or goes on with it. */
void yonder_scan_complete(struct yonder_index_op *op);

#endif /* _YONDER_OPS_SCAN_H */
