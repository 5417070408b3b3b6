// SPDX-License-Identifier: GPL-2.0-only
/* Copying the bytes of a segment that is being moved. */

#include <linux/sched/signal.h>
#include <linux/string.h>

#include "admin/move.h"

static void chain_end(struct yonder_chain *chain)
{
	struct yonder_copy_slot *slot = container_of(chain, struct yonder_copy_slot, chain);

	yonder_copier_end(&slot->mover->copier, slot - slot->mover->slots, chain->status);
}

static int post(struct yonder_mover *mover, unsigned int nr, enum yonder_verb_op op,
		const struct yonder_segment *segment, u32 offset)
{
	struct yonder_copy_slot *slot = &mover->slots[nr];

	if (fatal_signal_pending(current) || READ_ONCE(*mover->stop))
		return -EINTR;
	slot->mover = mover;
	slot->verb = (struct yonder_verb) {
		.op = op,
		.next = op == YONDER_VERB_WRITE ? &slot->flush : NULL,
		.buf = mover->arena->base + nr * YONDER_COPY_PIECE,
		.raddr = segment->addr + offset,
		.rkey = segment->rkey,
		.len = min_t(u32, segment->size - offset, YONDER_COPY_PIECE),
	};
	yonder_verb_flush(&slot->flush, segment->link,
			  mover->arena->base + YONDER_COPY_SLOTS * YONDER_COPY_PIECE);
	slot->chain = (struct yonder_chain) {
		.link = segment->link,
		.lane = nr % segment->link->nr_lanes,
		.arena = mover->arena,
		.first = &slot->verb,
		.end = chain_end,
	};
	yonder_chain_post(&slot->chain);
	return 1;
}

static int read_piece(struct yonder_copier *copier, unsigned int nr)
{
	struct yonder_mover *mover = container_of(copier, struct yonder_mover, copier);

	if (mover->next >= mover->source->size)
		return 0;
	mover->next += YONDER_COPY_PIECE;
	return post(mover, nr, YONDER_VERB_READ, mover->source, mover->next - YONDER_COPY_PIECE);
}

/* A new segment reads as zeros, so those need not be written. */
static int write_piece(struct yonder_copier *copier, unsigned int nr)
{
	struct yonder_mover *mover = container_of(copier, struct yonder_mover, copier);
	const struct yonder_verb *read = &mover->slots[nr].verb;

	if (!memchr_inv(read->buf, 0, read->len))
		return 0;
	return post(mover, nr, YONDER_VERB_WRITE, mover->target, read->raddr - mover->source->addr);
}

int yonder_copy_segment(struct yonder_mover *mover, const struct yonder_segment *from,
			const struct yonder_segment *to)
{
	mover->copier = (struct yonder_copier) { .read = read_piece, .write = write_piece };
	mover->source = from;
	mover->target = to;
	mover->next = 0;
	return yonder_copier_run(&mover->copier, YONDER_COPY_SLOTS);
}
