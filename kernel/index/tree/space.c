// SPDX-License-Identifier: GPL-2.0-only
/*
 * Nodes and far values, from birth to being freed.
 *
 * A far value never changes. It is flushed before a bucket points to it, and
 * freed once none does, without waiting for readers: one that comes too late
 * finds that the checksum in its copy of the pointer no longer matches.
 */
#include <linux/random.h>

#include "index/engine/op.h"

static void extent_free(struct yonder_task *task, struct yonder_extent extent)
{
	struct yonder_batch *batch = task->batch;

	batch->freed[batch->nr_freed++] = extent;
}

bool yonder_node_alloc(struct yonder_task *task, u32 nr)
{
	struct yonder_tree *tree = yonder_tree_of(task);
	struct yonder_extent extent = { .len = tree->fmt.node_size, .space = YONDER_SPACE_NODES };

	if (task->born[nr])
		return true;
	if (!yonder_space_take(tree->object, &extent))
		return false;
	task->born[nr] = yonder_ptr_make(&tree->fmt, extent.segment, extent.offset,
					 get_random_u32());
	return true;
}

void yonder_node_free(struct yonder_task *task, u64 ptr)
{
	extent_free(task, (struct yonder_extent){
		.segment = yonder_ptr_segment(ptr),
		.offset = yonder_ptr_offset(yonder_fmt(task), ptr),
		.len = yonder_fmt(task)->node_size,
		.space = YONDER_SPACE_NODES,
	});
}

void yonder_stall_for_nodes(struct yonder_task *task)
{
	yonder_stall(task, (struct yonder_need){
		.kind = YONDER_NEED_SPACE,
		.space = YONDER_SPACE_NODES,
		.what = yonder_fmt(task)->node_size,
	});
}

static struct yonder_extent far_extent(const struct yonder_far_value *far)
{
	return (struct yonder_extent){
		.segment = yonder_ptr_segment(le64_to_cpu(far->ptr)),
		.offset = yonder_far_offset(le64_to_cpu(far->ptr)),
		.len = yonder_space_round(le32_to_cpu(far->len)),
		.space = YONDER_SPACE_VALUES,
	};
}

void yonder_value_free(struct yonder_task *task, struct yonder_far_value *far)
{
	if (far->ptr)
		extent_free(task, far_extent(far));
	far->ptr = 0;
}

void yonder_space_release(struct yonder_task *task)
{
	u32 i;

	yonder_value_free(task, &task->stored);
	for (i = 0; i < ARRAY_SIZE(task->born); i++) {
		if (task->born[i])
			yonder_node_free(task, task->born[i]);
		task->born[i] = 0;
	}
}

bool yonder_value_alloc(struct yonder_task *task, struct yonder_far_value *far, const void *value,
			u32 len)
{
	struct yonder_extent extent = {
		.len = yonder_space_round(len),
		.space = YONDER_SPACE_VALUES,
	};
	struct yonder_tree *tree = yonder_tree_of(task);
	u64 ptr;

	if (!yonder_space_take(tree->object, &extent))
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

int yonder_value_locate(struct yonder_task *task, const struct yonder_far_value *far,
			struct yonder_target *target)
{
	struct yonder_extent extent = far_extent(far);

	return yonder_locate(yonder_tree_of(task), &extent, target);
}

void yonder_value_store(struct yonder_task *task, yonder_step then)
{
	struct yonder_req *req = &task->req;
	struct yonder_far_value far;
	struct yonder_target target;

	if (!yonder_value_alloc(task, &far, req->value, req->value_len)) {
		yonder_stall(task, (struct yonder_need){
			YONDER_NEED_SPACE, YONDER_SPACE_VALUES, yonder_space_round(req->value_len)
		});
		return;
	}
	if (yonder_value_locate(task, &far, &target)) {
		yonder_task_corrupt(task, le64_to_cpu(far.ptr), "free space outside its segment");
		return;
	}

	task->stored = far;
	yonder_emit_birth(task, &target, req->value, req->value_len);
	yonder_await(task, then);
}

int yonder_value_read(struct yonder_task *task, struct yonder_wr *io,
		      const struct yonder_far_value *far, void *buf)
{
	struct yonder_target target;
	int err;

	err = yonder_value_locate(task, far, &target);
	if (!err)
		yonder_emit_read(task, io, &target, yonder_link_lane(target.link), 0, buf,
				 le32_to_cpu(far->len));
	return err;
}

bool yonder_value_intact(struct yonder_task *task, const struct yonder_far_value *far,
			 const void *buf)
{
	return le64_to_cpu(far->sum) ==
	       yonder_far_sum(yonder_fmt(task), le64_to_cpu(far->ptr), buf, le32_to_cpu(far->len));
}

/* A value that its bucket names both before and after a miss was never freed. */
static void value_gone(struct yonder_task *task, u64 ptr)
{
	if (task->suspect == ptr) {
		yonder_task_corrupt(task, ptr, "a value does not match its checksum");
	} else if (yonder_task_retry(task)) {
		task->suspect = ptr;
		yonder_next(task, yonder_task_begin);
	}
}

static void value_reached(struct yonder_task *task)
{
	if (task->error == -ENOENT)
		value_gone(task, task->stamp);
	else if (task->error)
		yonder_task_fail(task, task->error);
	else
		yonder_task_begin(task);
}

void yonder_value_missed(struct yonder_task *task, int err)
{
	u64 ptr = le64_to_cpu(task->seen.ptr);

	task->seen.ptr = 0;
	task->stamp = ptr;
	if (err == -EUCLEAN)
		value_gone(task, ptr);
	else
		yonder_park(task, yonder_need_for(err, ptr), value_reached);
}
