// SPDX-License-Identifier: GPL-2.0-only
#include <linux/random.h>

#include "index/engine/op.h"
#include "index/tree/space.h"

static void extent_free(struct yonder_index_op *op, struct yonder_extent extent)
{
	op->batch->freed[op->batch->nr_freed++] = extent;
}

bool yonder_node_alloc(struct yonder_index_op *op, u32 nr)
{
	struct yonder_tree *tree = yonder_tree_of(op);
	struct yonder_extent extent = { .len = tree->fmt.node_size, .space = YONDER_SPACE_NODES };

	if (op->new_nodes[nr])
		return true;
	if (!yonder_alloc_take(tree->alloc, &extent))
		return false;
	op->new_nodes[nr] = yonder_ptr_make(&tree->fmt, extent.segment, extent.offset,
					    get_random_u32());
	return true;
}

void yonder_node_free(struct yonder_index_op *op, u64 ptr)
{
	extent_free(op, yonder_node_extent(yonder_fmt(op), ptr));
}

void yonder_stall_for_nodes(struct yonder_index_op *op)
{
	yonder_op_stall(op, (struct yonder_need){
		.kind = YONDER_NEED_SPACE,
		.space = YONDER_SPACE_NODES,
		.what = yonder_fmt(op)->node_size,
	});
}

void yonder_value_free(struct yonder_index_op *op, struct yonder_far_value *far)
{
	if (far->ptr)
		extent_free(op, yonder_far_extent(far));
	far->ptr = 0;
}

void yonder_space_release(struct yonder_index_op *op)
{
	yonder_value_free(op, &op->new_value);
	for (u32 i = 0; i < ARRAY_SIZE(op->new_nodes); i++) {
		if (op->new_nodes[i])
			yonder_node_free(op, op->new_nodes[i]);
		op->new_nodes[i] = 0;
	}
}

bool yonder_value_alloc(struct yonder_index_op *op, struct yonder_far_value *far, const void *value,
			u32 len)
{
	struct yonder_extent extent = {
		.len = yonder_alloc_round(len),
		.space = YONDER_SPACE_VALUES,
	};
	struct yonder_tree *tree = yonder_tree_of(op);
	u64 ptr;

	if (!yonder_alloc_take(tree->alloc, &extent))
		return false;

	/* The nonce tells apart two lives of one address with equal contents. */
	ptr = (u64)extent.segment << YONDER_PTR_SEGMENT_SHIFT |
	      (u64)(extent.offset / YONDER_VALUE_UNIT) << YONDER_PTR_VALUE_SHIFT |
	      (get_random_u32() & (BIT(YONDER_PTR_VALUE_SHIFT) - 1)) | 1;
	far->ptr = cpu_to_le64(ptr);
	far->sum = cpu_to_le64(yonder_far_sum(&tree->fmt, ptr, value, len));
	far->len = cpu_to_le32(len);
	return true;
}

void yonder_span_begin(struct yonder_value_span *span, struct yonder_index_io *io,
		       const struct yonder_far_value *far)
{
	if (span->io && span->io->verb.buf == span->buffer) {
		span->buffer += span->extent.len;
		span->room -= span->extent.len;
	}
	span->io = io;
	span->extent = yonder_far_extent(far);
}

u8 *yonder_span_join(struct yonder_index_op *op, struct yonder_value_span *span,
		     const struct yonder_far_value *far)
{
	struct yonder_extent at = yonder_far_extent(far);
	u32 place = span->extent.len, end = place + le32_to_cpu(far->len);
	struct yonder_target target;
	struct yonder_verb *verb;

	if (!span->io || at.segment != span->extent.segment ||
	    at.offset != span->extent.offset + place || place + at.len > span->room)
		return NULL;
	verb = &span->io->verb;
	if (max(at.len, verb->buf == span->buffer ? 0 : place) > yonder_fmt(op)->node_size / 2 ||
	    yonder_locate(yonder_tree_of(op), at, &target))
		return NULL;

	if (verb->op == YONDER_VERB_WRITE) {
		if (verb->buf != span->buffer)
			memcpy(span->buffer, verb->buf, verb->len);
		memset(span->buffer + verb->len, 0, place - verb->len);
		op->batch->counters[YONDER_STAT_BYTES_WRITTEN] += end - verb->len;
	} else {
		op->batch->counters[YONDER_STAT_BYTES_READ] += end - verb->len;
	}
	verb->buf = span->buffer;
	verb->len = end;
	span->extent.len += at.len;
	return span->buffer + place;
}

/* Whether @later puts a far value that takes the same space as that of @op. */
static bool puts_alike(const struct yonder_index_op *op, const struct yonder_req *later)
{
	return later->opcode == YONDER_OP_PUT &&
	       yonder_value_is_far(yonder_fmt(op), later->key_len, later->value_len) &&
	       yonder_alloc_round(later->value_len) == yonder_alloc_round(op->req.value_len);
}

/* The last of the puts that follow @op on its key, with only gets between; or else @op. */
static struct yonder_index_op *last_put(struct yonder_index_op *op)
{
	struct yonder_index_op *last = op, *same = op;

	if (op->req.opcode != YONDER_OP_PUT || !yonder_uses(op, YONDER_USE_COMBINING))
		return op;
	while ((same = yonder_op_follower(same))) {
		if (puts_alike(op, &same->req))
			last = same;
		else if (same->req.opcode != YONDER_OP_GET)
			break;
	}
	return last;
}

/* Those who sleep until this step have had their values in the same WRITE. */
static void value_written(struct yonder_index_op *op)
{
	struct yonder_index_op *other, *next;

	list_for_each_entry_safe(other, next, &op->waiters, lock.node) {
		if (other->step != value_written)
			continue;
		list_del(&other->lock.node);
		other->error = op->error;
		other->need = op->need;
		other->handles_error = true;
		yonder_op_wake(op, other);
	}
	if (op->error)
		yonder_op_lost(op);
	else
		op->then(op);
}

static void value_write(struct yonder_index_op *op, void *value)
{
	struct yonder_value_span *span = &op->batch->span;
	struct yonder_index_io *io = &op->ios[op->nr_ios];
	struct yonder_far_value far = op->new_value;
	u8 *place = yonder_span_join(op, span, &far);

	if (place) {
		memcpy(place, value, le32_to_cpu(far.len));
		list_add_tail(&op->lock.node, &span->io->op->waiters);
		yonder_op_sleep(op, value_written);
	} else if (yonder_publish(op, yonder_far_extent(&far), value, le32_to_cpu(far.len))) {
		*span = (struct yonder_value_span){
			io, yonder_far_extent(&far), (u8 *)op->spare, yonder_fmt(op)->node_size
		};
		yonder_await_or_error(op, value_written);
	} else {
		op->new_value.ptr = 0;
		yonder_op_corrupt(op, le64_to_cpu(far.ptr), "free space outside its segment");
	}
}

void yonder_value_store(struct yonder_index_op *op, yonder_step_fn then)
{
	const struct yonder_req *req;

	op->then = then;
	op->last_put = last_put(op);
	req = &op->last_put->req;
	if (yonder_value_alloc(op, &op->new_value, req->value, req->value_len))
		value_write(op, req->value);
	else
		yonder_op_stall(op, (struct yonder_need){
			YONDER_NEED_SPACE, YONDER_SPACE_VALUES, yonder_alloc_round(req->value_len)
		});
}

void yonder_value_linked(struct yonder_index_op *op, int status)
{
	struct yonder_index_op *put = op, *same = op;

	op->new_value.ptr = 0;
	while ((same = yonder_op_follower(same))) {
		bool get = same->req.opcode == YONDER_OP_GET;

		/* Past the last put, only gets have anything to gain, and only from a success. */
		if (put == op->last_put && (status || !get))
			break;
		same->result = status;
		same->combined = true;
		if (!get) {
			put = same;
			yonder_count(op, YONDER_STAT_COMBINED);
		} else if (!status) {
			same->result = yonder_req_answer(&same->req, put->req.value,
							 put->req.value_len);
		}
	}
}

int yonder_value_read(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_far_value *far, void *buf)
{
	struct yonder_target target;
	int err = yonder_locate(yonder_tree_of(op), yonder_far_extent(far), &target);

	if (!err)
		yonder_emit_read(op, io, &target, yonder_link_lane(target.link), 0, buf,
				 le32_to_cpu(far->len));
	return err;
}

void yonder_value_fetch(struct yonder_index_op *op, void *buf, yonder_step_fn then)
{
	int err = yonder_value_read(op, yonder_io_take(op), &op->read_value, buf);

	if (err) {
		op->nr_ios = 0;
		yonder_value_missed(op, &op->read_value, err);
	} else {
		yonder_await(op, then);
	}
}

/* A value that its bucket names both before and after a miss was never freed. */
static void value_gone(struct yonder_index_op *op)
{
	u64 ptr = le64_to_cpu(op->read_value.ptr);

	if (op->bad_value == ptr) {
		yonder_op_corrupt(op, ptr, "a value does not match its checksum");
	} else if (yonder_op_retry(op)) {
		op->bad_value = ptr;
		yonder_op_next(op, yonder_op_begin);
	}
}

bool yonder_value_check(struct yonder_index_op *op, const struct yonder_far_value *far,
			const void *buf)
{
	if (yonder_far_valid(yonder_fmt(op), far, buf))
		return true;
	yonder_value_missed(op, far, -EUCLEAN);
	return false;
}

void yonder_value_missed(struct yonder_index_op *op, const struct yonder_far_value *far, int err)
{
	op->read_value.ptr = far->ptr;
	yonder_op_reach(op, le64_to_cpu(far->ptr), err, yonder_op_begin, value_gone);
}
