// SPDX-License-Identifier: GPL-2.0-only
/*
 * Several buffers each take a piece at a time, and turn from reading it to
 * writing it as soon as it has come, so both links stay busy.
 */

#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "admin/copy.h"

#define BUFFERS		8
/* No more than other users of a lane wait behind for a region's transfer. */
#define PIECE		SZ_256K

struct buffer {
	struct yonder_copier *copier;
	struct list_head node;
	struct yonder_chain chain;
	struct yonder_verb verb;
	struct yonder_verb flush;
};

/**
 * struct yonder_copier - buffers, and their chains
 * @arena: a piece for each buffer, and then a place for what flushes read
 * @stop: the owner's
 * @wq: where the copying task waits; its lock guards @ended
 * @ended: buffers whose chains have ended
 * @buffers: all of them
 */
struct yonder_copier {
	struct yonder_arena *arena;
	const bool *stop;
	wait_queue_head_t wq;
	struct list_head ended;
	struct buffer buffers[BUFFERS];
};

static void chain_end(struct yonder_chain *chain)
{
	struct buffer *buffer = container_of(chain, struct buffer, chain);
	struct yonder_copier *copier = buffer->copier;
	unsigned long flags;

	spin_lock_irqsave(&copier->wq.lock, flags);
	list_add_tail(&buffer->node, &copier->ended);
	wake_up_locked(&copier->wq);
	spin_unlock_irqrestore(&copier->wq.lock, flags);
}

/* Every chain ends, within its connection's time-out. */
static struct buffer *next_ended(struct yonder_copier *copier)
{
	struct buffer *buffer;

	wait_event_idle(copier->wq, !list_empty(&copier->ended));
	spin_lock_irq(&copier->wq.lock);
	buffer = list_first_entry(&copier->ended, struct buffer, node);
	list_del(&buffer->node);
	spin_unlock_irq(&copier->wq.lock);
	return buffer;
}

static void post(struct buffer *buffer, enum yonder_verb_op op,
		 const struct yonder_segment *segment, u32 offset)
{
	struct yonder_copier *copier = buffer->copier;
	u32 nr = buffer - copier->buffers;

	buffer->verb = (struct yonder_verb) {
		.op = op,
		.next = op == YONDER_VERB_WRITE ? &buffer->flush : NULL,
		.buf = copier->arena->base + nr * PIECE,
		.raddr = segment->addr + offset,
		.rkey = segment->rkey,
		.len = min_t(u32, segment->size - offset, PIECE),
	};
	buffer->flush = (struct yonder_verb) {
		.op = YONDER_VERB_READ,
		.buf = copier->arena->base + BUFFERS * PIECE,
		.raddr = segment->addr + offset,
		.rkey = segment->rkey,
		.len = sizeof(u64),
	};
	buffer->chain = (struct yonder_chain) {
		.link = segment->link,
		.lane = nr % segment->link->nr_lanes,
		.arena = copier->arena,
		.first = &buffer->verb,
		.end = chain_end,
	};
	yonder_chain_post(&buffer->chain);
}

static bool needs_writing(const struct buffer *buffer)
{
	return buffer->verb.op == YONDER_VERB_READ &&
	       memchr_inv(buffer->verb.buf, 0, buffer->verb.len);
}

int yonder_copier_run(struct yonder_copier *copier, const struct yonder_segment *from,
		      const struct yonder_segment *to)
{
	u32 next = 0, busy;
	int err = 0;

	for (busy = 0; busy < BUFFERS && next < from->size; busy++, next += PIECE)
		post(&copier->buffers[busy], YONDER_VERB_READ, from, next);

	while (busy) {
		struct buffer *buffer = next_ended(copier);

		err = err ?: buffer->chain.status;
		if (fatal_signal_pending(current) || READ_ONCE(*copier->stop))
			err = -EINTR;
		if (!err && needs_writing(buffer)) {
			post(buffer, YONDER_VERB_WRITE, to, buffer->verb.raddr - from->addr);
		} else if (!err && next < from->size) {
			post(buffer, YONDER_VERB_READ, from, next);
			next += PIECE;
		} else {
			busy--;
		}
		cond_resched();
	}
	return err;
}

struct yonder_copier *yonder_copier_create(const bool *stop)
{
	struct yonder_copier *copier = kzalloc(sizeof(*copier), GFP_KERNEL);
	u32 i;

	if (!copier)
		return NULL;
	copier->arena = yonder_arena_create(BUFFERS * PIECE + PAGE_SIZE);
	if (!copier->arena) {
		kfree(copier);
		return NULL;
	}
	copier->stop = stop;
	init_waitqueue_head(&copier->wq);
	INIT_LIST_HEAD(&copier->ended);
	for (i = 0; i < BUFFERS; i++)
		copier->buffers[i].copier = copier;
	return copier;
}

void yonder_copier_destroy(struct yonder_copier *copier)
{
	if (copier)
		yonder_arena_destroy(copier->arena);
	kfree(copier);
}
