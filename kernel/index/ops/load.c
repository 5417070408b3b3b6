// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading sorted records from the bottom up.
 *
 * Those that fall between two records of one leaf go in by one rebuild, and so all
 * at one instant. They become full leaves, each written once and whole. Until the
 * commit nothing names those or their far values, and a loader that dies leaks them.
 */
#include <linux/align.h>

#include "index/ops/apply.h"
#include "index/ops/ops.h"
#include "index/tree/space.h"

#define LEAVES_MAX	64
#define VALUES_MAX	1024

struct load_value {
	struct yonder_far_value far;
	u8 *data;
	struct yonder_index_io ios[2];
};

/* A load's state, in op->work. It is followed by its writes, its spans' buffer and its pool. */
struct yonder_load {
	struct yonder_sibling_pool siblings;
	u32 nr_values;			/* allocated */
	u32 nr_linked;			/* of those, the first so many may be in the tree */
	u32 len;			/* of the records that the rebuild takes */
	yonder_step_fn then;		/* the step to take once unused values are given back */
	struct load_value values[];
};

static u32 leaves_max(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return min_t(u32, req->value_len / fmt->node_size * 2 + 3, LEAVES_MAX);
}

static u32 values_max(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return min_t(u32, req->value_len / (fmt->node_size / 32), VALUES_MAX);
}

/* Half a leaf of the shortest records, or more. */
static u32 writes_max(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return min_t(u32, req->value_len / YONDER_RECORD_SIZE(1, 0),
		     LEAVES_MAX * fmt->node_size / 16);
}

static size_t writes_offset(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return sizeof(struct yonder_load) + values_max(fmt, req) * sizeof(struct load_value);
}

static size_t spans_offset(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return ALIGN(writes_offset(fmt, req) + writes_max(fmt, req) * sizeof(struct yonder_write),
		     128);
}

static u32 spans_room(const struct yonder_req *req)
{
	return min_t(u32, ALIGN(req->value_len, 128), SZ_1M);
}

static size_t pool_offset(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return spans_offset(fmt, req) + spans_room(req);
}

size_t yonder_load_room(const struct yonder_format *fmt, const struct yonder_req *req)
{
	return pool_offset(fmt, req) + yonder_sibling_pool_size(fmt, leaves_max(fmt, req));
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

/* Describe @record in @write. False if there is no space at hand for its far value. */
static bool load_write(struct yonder_index_op *op, struct yonder_record *record,
		       struct yonder_write *write)
{
	struct yonder_load *load = op->work;
	struct load_value *value = &load->values[load->nr_values];
	u8 *data = (u8 *)(record + 1) + record->key_len;

	*write = (struct yonder_write){
		.key = record_key(record).data,
		.key_len = record->key_len,
		.value = data,
		.value_len = record->value_len,
	};
	if (!yonder_value_is_far(yonder_fmt(op), record->key_len, record->value_len))
		return true;

	if (load->nr_values == values_max(yonder_fmt(op), &op->req) ||
	    !yonder_value_alloc(op, &value->far, data, record->value_len))
		return false;
	load->nr_values++;
	value->data = data;
	write->value = (const u8 *)&value->far;
	write->value_len = sizeof(value->far);
	write->far = true;
	return true;
}

/* Make @writes of the records below @bound. Returns how many: none, if not half a leaf. */
static u32 load_writes(struct yonder_index_op *op, struct yonder_key bound,
		       struct yonder_write *writes)
{
	u32 most = writes_max(yonder_fmt(op), &op->req), offset = 0, size = 0, nr;

	for (nr = 0; nr < most && offset < op->req.value_len; nr++) {
		struct yonder_record *record = yonder_record_at(op, offset);

		if ((bound.len && yonder_key_cmp(record_key(record), bound) >= 0) ||
		    !load_write(op, record, &writes[nr]))
			break;
		size += yonder_rec_size(writes[nr].key_len, writes[nr].value_len);
		offset += record_size(record);
	}
	return size >= yonder_fmt(op)->node_size / 2 ? nr : 0;
}

/* The first key that is not for this load: the leaf's next, or the end of the leaf or the lease. */
static struct yonder_key load_bound(struct yonder_index_op *op, const struct yonder_sorted *old)
{
	struct yonder_key bound = yonder_rebuild_bound(op);
	struct yonder_keybuf *next = &op->batch->builder.fence;
	struct yonder_rec rec;
	u32 at;

	at = yonder_sorted_search(old, yonder_key_skip(op->walk.place.key, old->prefix_len), false);
	if (at == old->nr)
		return bound;
	yonder_sorted_rec(old, at, &rec);
	memcpy(next->data, op->page->fences, old->prefix_len);
	memcpy(next->data + old->prefix_len, rec.suffix, rec.suffix_len);
	next->len = old->prefix_len + rec.suffix_len;
	return bound.len && yonder_key_cmp(bound, yonder_keybuf_get(next)) < 0 ?
	       bound : yonder_keybuf_get(next);
}

/* Free the values that are not in the tree, one to a step, as batch->freed is short. */
static void load_give_back(struct yonder_index_op *op)
{
	struct yonder_load *load = op->work;

	if (load->nr_values == load->nr_linked) {
		load->then(op);
		return;
	}
	yonder_value_free(op, &load->values[--load->nr_values].far);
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

static void load_done(struct yonder_index_op *op)
{
	const struct yonder_load *load = op->work;

	yonder_op_commit_end(op);
	if (op->rebuild.error) {
		yonder_rebuild_fail(op);
	} else if (!op->rebuild.taken) {
		/* It has only made room, and begins again. */
		yonder_op_continue(op);
	} else {
		op->req.count = op->rebuild.taken;
		op->req.result_len = load->len;
		op->batch->counters[YONDER_STAT_PUTS] += op->req.count;
		yonder_op_finish(op, 0);
	}
}

static void load_committed(struct yonder_index_op *op)
{
	struct yonder_load *load = op->work;

	if (op->rebuild.error && op->rebuild.error != -ECOMM)
		load->nr_linked = 0;
	load_end(op, load_done);
}

static void load_publish(struct yonder_index_op *op, struct yonder_value_span *span,
			 struct load_value *value)
{
	u8 *place = yonder_span_join(op, span, &value->far);
	u32 len = le32_to_cpu(value->far.len);

	if (place) {
		memcpy(place, value->data, len);
		return;
	}
	yonder_rebuild_publish(op, value->ios, yonder_far_extent(&value->far), value->data, len);
	if (!op->rebuild.error)
		yonder_span_begin(span, value->ios, &value->far);
}

static void load_commit(struct yonder_index_op *op, const struct yonder_write *writes)
{
	struct yonder_value_span span = {
		.buffer = op->work + spans_offset(yonder_fmt(op), &op->req),
		.room = spans_room(&op->req),
	};
	struct yonder_load *load = op->work;

	for (u32 i = 0; i < op->rebuild.taken; i++) {
		load->nr_linked += writes[i].far;
		load->len += record_size(yonder_record_at(op, load->len));
	}
	for (u32 i = 0; i < load->nr_linked; i++)
		load_publish(op, &span, &load->values[i]);
	yonder_rebuild_commit(op, load_committed);
}

static void load_locked(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	struct yonder_write *writes = op->work + writes_offset(fmt, &op->req);
	struct yonder_sorted old = yonder_rebuild_sort(op);
	struct yonder_load *load = op->work;
	u32 nr;

	*load = (struct yonder_load){};
	yonder_sibling_pool_init(&load->siblings, fmt, op->work + pool_offset(fmt, &op->req),
				 leaves_max(fmt, &op->req));
	nr = load_writes(op, load_bound(op, &old), writes);

	if (!nr) {
		load_stop(op, 0);
	} else if (!yonder_node_alloc(op, 0)) {
		load_end(op, yonder_stall_for_nodes);
	} else if (!yonder_op_commit(op)) {
		load_stop(op, -ESRCH);
	} else {
		yonder_rebuild_plan(op, &old, writes, nr, &load->siblings);
		load_commit(op, writes);
	}
}

void yonder_load_begin(struct yonder_index_op *op)
{
	struct yonder_place first = { record_key(yonder_record_at(op, 0)) };

	if (op->batch->now < op->batch->deadline)
		yonder_walk_lock(op, first, 0, YONDER_WALK_WRITE, load_locked);
	else
		yonder_op_fail(op, -ETIMEDOUT);
}

struct yonder_batch *yonder_load_batch_create(struct yonder_tree *tree)
{
	struct yonder_batch *batch = yonder_apply_batch_create(tree);

	if (batch)
		batch->loader = true;
	return batch;
}
