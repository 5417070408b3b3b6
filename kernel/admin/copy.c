// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "admin/copy.h"
#include "fabric/copier.h"

#define SLOTS		8
/* No more than other users of a lane wait behind for a region's transfer. */
#define PIECE		SZ_256K

struct slot {
	struct yonder_segment_copy *copy;
	struct yonder_chain chain;
	struct yonder_verb verb;
	struct yonder_verb flush;
};

/**
 * struct yonder_segment_copy - all that copying a segment needs
 * @copier: drives the slots
 * @arena: a piece for each slot, and then a place for what flushes read
 * @stop: set by the owner to cut the copy short
 * @from: the original
 * @to: the copy
 * @next: the offset of the first piece that no slot has taken
 * @slots: the verbs in flight
 */
struct yonder_segment_copy {
	struct yonder_copier copier;
	struct yonder_arena *arena;
	const bool *stop;
	const struct yonder_segment *from;
	const struct yonder_segment *to;
	u32 next;
	struct slot slots[SLOTS];
};

static void chain_end(struct yonder_chain *chain)
{
	struct slot *slot = container_of(chain, struct slot, chain);

	yonder_copier_end(&slot->copy->copier, slot - slot->copy->slots, chain->status);
}

static int post(struct yonder_segment_copy *copy, unsigned int nr, enum yonder_verb_op op,
		const struct yonder_segment *segment, u32 offset)
{
	struct slot *slot = &copy->slots[nr];

	if (fatal_signal_pending(current) || READ_ONCE(*copy->stop))
		return -EINTR;
	slot->copy = copy;
	slot->verb = (struct yonder_verb) {
		.op = op,
		.next = op == YONDER_VERB_WRITE ? &slot->flush : NULL,
		.buf = copy->arena->base + nr * PIECE,
		.raddr = segment->addr + offset,
		.rkey = segment->rkey,
		.len = min_t(u32, segment->size - offset, PIECE),
	};
	yonder_verb_flush(&slot->flush, segment->link, copy->arena->base + SLOTS * PIECE);
	slot->chain = (struct yonder_chain) {
		.link = segment->link,
		.lane = nr % segment->link->nr_lanes,
		.arena = copy->arena,
		.first = &slot->verb,
		.end = chain_end,
	};
	yonder_chain_post(&slot->chain);
	return 1;
}

static int read_piece(struct yonder_copier *copier, unsigned int nr)
{
	struct yonder_segment_copy *copy = container_of(copier, typeof(*copy), copier);

	if (copy->next >= copy->from->size)
		return 0;
	copy->next += PIECE;
	return post(copy, nr, YONDER_VERB_READ, copy->from, copy->next - PIECE);
}

/* A new segment reads as zeros, so those need not be written. */
static int write_piece(struct yonder_copier *copier, unsigned int nr)
{
	struct yonder_segment_copy *copy = container_of(copier, typeof(*copy), copier);
	const struct yonder_verb *read = &copy->slots[nr].verb;

	if (!memchr_inv(read->buf, 0, read->len))
		return 0;
	return post(copy, nr, YONDER_VERB_WRITE, copy->to, read->raddr - copy->from->addr);
}

int yonder_segment_copy_run(struct yonder_segment_copy *copy, const struct yonder_segment *from,
			    const struct yonder_segment *to)
{
	copy->copier = (struct yonder_copier) { .read = read_piece, .write = write_piece };
	copy->from = from;
	copy->to = to;
	copy->next = 0;
	return yonder_copier_run(&copy->copier, SLOTS);
}

struct yonder_segment_copy *yonder_segment_copy_create(const bool *stop)
{
	struct yonder_segment_copy *copy = kzalloc(sizeof(*copy), GFP_KERNEL);

	if (!copy)
		return NULL;
	copy->stop = stop;
	copy->arena = yonder_arena_create(SLOTS * PIECE + PAGE_SIZE);
	if (copy->arena)
		return copy;
	kfree(copy);
	return NULL;
}

void yonder_segment_copy_destroy(struct yonder_segment_copy *copy)
{
	if (copy)
		yonder_arena_destroy(copy->arena);
	kfree(copy);
}
