// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hash.h>

#include "index/engine/op.h"

static __always_inline int locate(struct yonder_tree *tree, struct yonder_extent at,
				  struct yonder_target *target)
{
	const struct yonder_segment *segment = yonder_object_segment(tree->object, at.segment);
	u64 address = (u64)at.segment << 32 | at.offset;

	if (!segment)
		return -ENOENT;
	if (!segment->link)
		return -ENOTCONN;
	if (segment->space != at.space || (u64)at.offset + at.len > segment->size)
		return -EUCLEAN;

	target->link = segment->link;
	target->addr = segment->addr + at.offset;
	target->rkey = segment->rkey;
	target->segment = at.segment;
	target->offset = at.offset;
	target->group = (u64)hash_64(address ^ tree->id, 32) * segment->link->lock_groups >> 32;
	return 0;
}

int yonder_locate(struct yonder_tree *tree, struct yonder_extent at, struct yonder_target *target)
{
	return locate(tree, at, target);
}

int yonder_locate_node(struct yonder_tree *tree, u64 ptr, struct yonder_target *target)
{
	return locate(tree, yonder_node_extent(&tree->fmt, ptr), target);
}

u32 yonder_read_lane(const struct yonder_target *target)
{
	u32 lane = yonder_write_lane(target);

	return yonder_lane_unflushed(target->link, lane) ? lane : yonder_link_lane(target->link);
}

/* The first of this round's verbs for @lane of @link, or NULL. */
static struct yonder_index_io *chain_head(const struct yonder_batch *batch,
					  const struct yonder_link *link, u32 lane)
{
	struct yonder_index_io *head = batch->open;

	while (head && (head->chain.link != link || head->chain.lane != lane))
		head = head->next_chain;
	return head;
}

void yonder_io_queue(struct yonder_batch *batch, struct yonder_index_io *io,
		     struct yonder_link *link, u32 lane)
{
	struct yonder_index_io *head = chain_head(batch, link, lane);

	batch->counters[YONDER_STAT_VERBS]++;
	if (io->verb.op == YONDER_VERB_READ)
		batch->counters[YONDER_STAT_BYTES_READ] += io->verb.len;
	else if (io->verb.op == YONDER_VERB_CAS)
		batch->counters[YONDER_STAT_ATOMICS]++;
	else
		batch->counters[YONDER_STAT_BYTES_WRITTEN] += io->verb.len;

	if (head) {
		head->last->next = &io->verb;
		head->last = &io->verb;
		return;
	}

	io->chain = (struct yonder_chain){
		.link = link,
		.lane = lane,
		.arena = batch->arena,
		.first = &io->verb,
		.waiter = &batch->waiter,
	};
	io->last = &io->verb;
	io->flush = NULL;
	io->next_chain = batch->open;
	batch->open = io;
}

static void io_claim(struct yonder_index_op *op, struct yonder_index_io *io,
		     const struct yonder_target *target)
{
	io->op = op;
	io->segment = target->segment;
	op->inflight++;
}

static void io_emit(struct yonder_index_op *op, struct yonder_index_io *io,
		    const struct yonder_target *target, u32 lane)
{
	io_claim(op, io, target);
	yonder_io_queue(op->batch, io, target->link, lane);
}

void yonder_emit_read(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_target *target, u32 lane, u32 offset, void *buf, u32 len)
{
	yonder_prepare_read(io, target, offset, buf, len);
	io_emit(op, io, target, lane);
}

static void prepare_write(struct yonder_index_io *io, u32 rkey, u64 raddr, void *buf, u32 len)
{
	io->verb = (struct yonder_verb){
		.op = YONDER_VERB_WRITE,
		.buf = buf,
		.raddr = raddr,
		.rkey = rkey,
		.len = len,
	};
}

static void emit_write(struct yonder_index_op *op, u32 lane, u32 rkey, u64 raddr, void *buf,
		       u32 len)
{
	struct yonder_index_io *io = yonder_io_take(op);

	prepare_write(io, rkey, raddr, buf, len);
	io_emit(op, io, &op->target, lane);
}

void yonder_emit_unlinked(struct yonder_index_op *op, struct yonder_index_io *io,
			  const struct yonder_target *target, u32 lane, void *buf, u32 len)
{
	prepare_write(io, target->rkey, target->addr, buf, len);
	io_emit(op, io, target, lane);
}

void yonder_emit_cas(struct yonder_index_op *op, u32 word, u64 compare, u64 swap)
{
	const struct yonder_target *target = &op->target;
	struct yonder_index_io *io = yonder_io_take(op);

	io->verb = (struct yonder_verb){
		.op = YONDER_VERB_CAS,
		.buf = &op->words->found[word],
		.raddr = ((u64)target->group * YONDER_LOCK_GROUP_WORDS + word) * sizeof(u64),
		.rkey = target->link->lock_rkey,
		.len = sizeof(u64),
		.compare = compare,
		.swap = swap,
	};
	io_emit(op, io, target, yonder_write_lane(target));
}

void yonder_emit_flush(struct yonder_index_op *op, struct yonder_index_io *io,
		       const struct yonder_target *target, u32 lane)
{
	yonder_verb_flush(&io->verb, target->link, &op->words->flushed);
	io_emit(op, io, target, lane);
}

/* All verbs of a chain end together, so one flush at its end does for all its WRITEs. */
static void flush_chain(struct yonder_index_op *op, const struct yonder_target *target, u32 lane)
{
	struct yonder_index_io *head = chain_head(op->batch, target->link, lane);

	if (head->flush)
		return;
	head->flush = yonder_io_take(op);
	yonder_verb_flush(&head->flush->verb, target->link, &op->words->flushed);
	io_claim(op, head->flush, target);
}

bool yonder_publish(struct yonder_index_op *op, struct yonder_extent at, void *buf, u32 len)
{
	struct yonder_target target;
	u32 lane;

	if (yonder_locate(yonder_tree_of(op), at, &target))
		return false;
	lane = yonder_link_lane(target.link);
	yonder_emit_unlinked(op, yonder_io_take(op), &target, lane, buf, len);
	flush_chain(op, &target, lane);
	return true;
}

/*
 * Nobody may find a rewritten leaf valid while one of its old buckets is left. A leaf
 * that is one bucket could be valid after its first packet, so that goes last.
 */
static bool header_goes_last(struct yonder_index_op *op, const struct yonder_node *node, u32 len)
{
	return len == yonder_fmt(op)->node_size && !node->level &&
	       !(yonder_node_self(node) & YONDER_PTR_BUCKET);
}

static void emit_whole(struct yonder_index_op *op, u32 offset, void *buf, u32 len, bool wipe)
{
	const struct yonder_target *target = &op->target;
	struct yonder_redo *redo = &op->words->redo;
	struct yonder_link *link = target->link;
	u32 lane = yonder_write_lane(target);
	u64 slot = link->redo_addr + (u64)lane * YONDER_REDO_SLOT;
	u32 packet = yonder_bucket_max(yonder_fmt(op));
	u64 addr = target->addr + offset;
	u64 seed;

	lockdep_assert(op->lock.slot && op->lock.granted);
	if (len <= packet) {
		emit_write(op, lane, target->rkey, addr, buf, len);
		return;
	}

	*redo = (struct yonder_redo){
		.object = cpu_to_le64(yonder_tree_of(op)->id),
		.segment = cpu_to_le32(target->segment),
		.offset = cpu_to_le32(target->offset + offset),
		.len = cpu_to_le32(len),
		.generation = cpu_to_le32(yonder_generation(addr)),
	};
	seed = xxh64(&redo->object, sizeof(*redo) - sizeof(redo->sum), 0);
	redo->sum = cpu_to_le64(xxh64(buf, len, seed) | 1);

	emit_write(op, lane, link->redo_rkey, slot, redo, sizeof(*redo));
	emit_write(op, lane, link->redo_rkey, slot + YONDER_REDO_IMAGE, buf, len);
	if (wipe) {
		emit_write(op, lane, target->rkey, addr, op->batch->zeros, len);
	} else if (header_goes_last(op, buf, len)) {
		emit_write(op, lane, target->rkey, addr + packet, buf + packet, len - packet);
		len = packet;
	}
	emit_write(op, lane, target->rkey, addr, buf, len);
	emit_write(op, lane, link->redo_rkey, slot, &op->words->zero, sizeof(redo->sum));
}

void yonder_emit_write(struct yonder_index_op *op, u32 offset, void *buf, u32 len)
{
	emit_whole(op, offset, buf, len, false);
}

void yonder_emit_replace(struct yonder_index_op *op, struct yonder_node *leaf)
{
	emit_whole(op, 0, leaf, yonder_fmt(op)->node_size, true);
}

void yonder_post_write(struct yonder_index_op *op, struct yonder_arena *arena, u32 offset, u32 len)
{
	const struct yonder_target *target = &op->target;
	struct yonder_batch *batch = op->batch;
	struct yonder_index_io *open = batch->open;

	batch->open = NULL;
	emit_write(op, yonder_write_lane(target), target->rkey, target->addr + offset,
		   arena->base + offset, len);
	batch->open->chain.arena = arena;
	yonder_io_post(batch);
	batch->open = open;
	/* Any other verbs of the round make the same round trip. */
	batch->counters[YONDER_STAT_ROUND_TRIPS] -= !!open;
}

void yonder_io_post(struct yonder_batch *batch)
{
	struct yonder_index_io *head;

	if (!batch->open)
		return;

	batch->counters[YONDER_STAT_ROUND_TRIPS]++;
	batch->span.io = NULL;
	for (head = batch->open; head; head = head->next_chain) {
		if (unlikely(head->flush))
			yonder_io_queue(batch, head->flush, head->chain.link, head->chain.lane);
		batch->chains++;
		yonder_chain_post(&head->chain);
	}
	batch->open = NULL;
}

void yonder_io_done(struct yonder_index_io *io, int status)
{
	struct yonder_index_op *op = io->op;

	if (unlikely(status) && op->error != -ECOMM) {
		op->error = status;
		op->need = (struct yonder_need){ .kind = YONDER_NEED_LINK, .what = io->segment };
	}
	if (!--op->inflight)
		list_add_tail(&op->node, &op->batch->ready);
}
