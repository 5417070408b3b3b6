// SPDX-License-Identifier: GPL-2.0-only
/* A batch's memory, and filling it with requests. */
#include <linux/align.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "index/ops/ops.h"

/* A scan that would return more stops there, and can be resumed. */
#define SCAN_OUTPUT_MAX		(2 * YONDER_VALUE_MAX)

/* Verbs move far values, so those share no cache line with what the CPU writes. */
#define DMA_ALIGN		128

static size_t piece_align(size_t len)
{
	return len > YONDER_VALUE_SHORT ? DMA_ALIGN : sizeof(u64);
}

static size_t piece_room(size_t len)
{
	return ALIGN(len, piece_align(len)) + piece_align(len) - sizeof(u64);
}

/* Returns the offset of @len bytes behind *@used, which may lie beyond the heap. */
static __always_inline size_t heap_take(size_t *used, size_t len, size_t align)
{
	size_t start = ALIGN(*used, align);

	*used = start + ALIGN(len, align);
	return start;
}

static u32 value_room(const struct yonder_req *req)
{
	if (unlikely(req->opcode == YONDER_OP_LOAD))
		return req->value_len;
	return min_t(u32, req->value_len,
		     req->opcode == YONDER_OP_SCAN ? SCAN_OUTPUT_MAX : YONDER_VALUE_MAX);
}

static noinline size_t work_room(const struct yonder_format *fmt, const struct yonder_req *req)
{
	if (yonder_req_scans(req))
		return yonder_scan_room(fmt, req);
	if (unlikely(req->opcode == YONDER_OP_LOAD))
		return yonder_load_room(fmt, req);
	if (req->opcode == YONDER_OP_CAS && yonder_value_is_far(fmt, req->key_len, req->aux_len))
		return req->aux_len;
	return 0;
}

size_t yonder_req_room(const struct yonder_tree *tree, const struct yonder_req *req)
{
	return ALIGN(req->key_len, sizeof(u64)) + ALIGN(req->aux_len, sizeof(u64)) +
	       piece_room(value_room(req)) + piece_room(work_room(&tree->fmt, req));
}

struct yonder_req *yonder_batch_add(struct yonder_batch *batch, const struct yonder_req *req)
{
	size_t key = batch->heap_used, aux = key + ALIGN(req->key_len, sizeof(u64));
	size_t used = aux + ALIGN(req->aux_len, sizeof(u64)), value;
	struct yonder_index_op *op = &batch->ops[batch->nr];
	u32 value_len = value_room(req);

	if (batch->nr == batch->slots)
		return NULL;
	value = heap_take(&used, value_len, piece_align(value_len));
	if (unlikely(req->opcode != YONDER_OP_GET && req->opcode != YONDER_OP_PUT)) {
		size_t work = work_room(&batch->tree->fmt, req);

		if (work)
			op->work = batch->heap + heap_take(&used, work, DMA_ALIGN);
	}
	if (used > batch->heap_size)
		return NULL;

	op->req = (struct yonder_req){
		.opcode = req->opcode,
		.flags = batch->nr ? req->flags : req->flags & ~YONDER_OP_LINKED,
		.status = req->status,
		.key_len = req->key_len,
		.value_len = value_len,
		.aux_len = req->aux_len,
		.key = batch->heap + key,
		.value = batch->heap + value,
		.aux = batch->heap + aux,
		.limit = req->limit,
	};
	batch->heap_used = used;
	batch->nr++;
	return &op->req;
}

void yonder_batch_reset(struct yonder_batch *batch)
{
	batch->nr = 0;
	batch->heap_used = 0;
	batch->deadline = 0;
	batch->last_repaired = 0;
	batch->started = false;
	batch->writes = false;
}

void yonder_batch_set_deadline(struct yonder_batch *batch, u64 deadline)
{
	batch->deadline = deadline;
}

u64 *yonder_batch_counters(struct yonder_batch *batch)
{
	return batch->counters;
}

/* The arena holds two nodes for each operation, the calls, the words, spare nodes and the heap. */
struct yonder_batch *yonder_batch_create(struct yonder_tree *tree, u32 slots, size_t heap)
{
	size_t node_size = tree->fmt.node_size;
	size_t call_size = ALIGN(yonder_call_size(&tree->fmt), DMA_ALIGN);
	u32 msgs = min_t(u32, slots, YONDER_OFFLOAD_MSGS_MAX);
	size_t fixed = slots * (2 * node_size + sizeof(struct yonder_op_words)) + msgs * call_size;
	u32 siblings = 3 + slots / 4;
	size_t spare = node_size + yonder_sibling_pool_size(&tree->fmt, siblings);
	struct yonder_op_words *words;
	struct yonder_batch *batch;
	u8 *base;

	batch = kvzalloc(sizeof(*batch), GFP_KERNEL_ACCOUNT);
	if (!batch)
		return NULL;
	batch->ops = kvcalloc(slots, sizeof(*batch->ops), GFP_KERNEL_ACCOUNT);
	batch->arena = yonder_arena_create(fixed + spare + heap);
	if (!batch->ops || !batch->arena) {
		yonder_batch_destroy(batch);
		return NULL;
	}

	base = batch->arena->base;
	words = (struct yonder_op_words *)(base + node_size * 2 * slots + msgs * call_size);
	batch->tree = tree;
	batch->slots = slots;
	batch->zeros = memset(base + fixed, 0, node_size);
	yonder_sibling_pool_init(&batch->siblings, &tree->fmt, base + fixed + node_size, siblings);
	batch->heap = base + fixed + spare;
	batch->heap_size = heap;
	INIT_LIST_HEAD(&batch->ready);
	INIT_LIST_HEAD(&batch->fetching);
	INIT_LIST_HEAD(&batch->delayed);
	INIT_LIST_HEAD(&batch->parked);
	INIT_LIST_HEAD(&batch->merge_queue);
	INIT_LIST_HEAD(&batch->woken);
	spin_lock_init(&batch->wake_lock);
	yonder_waiter_init(&batch->waiter);

	batch->nr_msgs = msgs;
	for (u32 i = 0; i < msgs; i++)
		batch->msgs[i].request = base + node_size * 2 * slots + i * call_size;
	for (u32 i = 0; i < slots; i++) {
		struct yonder_index_op *op = &batch->ops[i];

		op->batch = batch;
		op->page = (struct yonder_node *)(base + node_size * i);
		op->spare = (struct yonder_node *)(base + node_size * (slots + i));
		op->words = &words[i];
		INIT_LIST_HEAD(&op->waiters);
	}
	return batch;
}

void yonder_batch_destroy(struct yonder_batch *batch)
{
	if (!batch)
		return;
	yonder_arena_destroy(batch->arena);
	kvfree(batch->ops);
	kvfree(batch);
}
