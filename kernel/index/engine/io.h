/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The verbs of operations. A step emits verbs and then awaits them. When all steps of a round
 * have run, what they emitted is posted as one chain for each lane.
 */
#ifndef _YONDER_ENGINE_IO_H
#define _YONDER_ENGINE_IO_H

#include <yonder/redo.h>

#include "format/node.h"
#include "index/tree/tree.h"

struct yonder_index_op;

/* One state of an operation. engine/op.h has the rules that it keeps. */
typedef void (*yonder_step_fn)(struct yonder_index_op *op);

/* Where a node or a far value is. It holds until the operation parks. */
struct yonder_target {
	struct yonder_link *link;
	u64 addr;
	u32 rkey;
	u32 segment;
	u32 offset;
	u32 group;			/* of the lock words that guard it */
};

/* A verb of an operation. The first one for a lane in a round also holds that lane's chain. */
struct yonder_index_io {
	struct yonder_verb verb;
	struct yonder_index_op *op;
	u32 segment;			/* to wait for if the verb fails */
	struct yonder_verb *last;	/* of @chain */
	struct yonder_index_io *flush;	/* is to end @chain, unless NULL */
	struct yonder_index_io *next_chain;
	struct yonder_chain chain;
};

/*
 * Short far values that were allocated one after another lie side by side. Such a span is moved
 * by one verb, through a buffer of the arena, as a copy costs less than a verb.
 */
struct yonder_value_span {
	struct yonder_index_io *io;	/* has been emitted in this round; NULL for no span */
	struct yonder_extent extent;	/* of all its values */
	u8 *buffer;			/* which @io uses once a second value has joined */
	u32 room;			/* of @buffer */
};

/* An operation's small buffers in the arena. */
struct yonder_op_words {
	u64 found[YONDER_LOCK_GROUP_WORDS];	/* what each CAS returned */
	struct yonder_redo redo;
	u64 zero;				/* retires a redo record */
	u64 flushed;				/* where a flush reads to */
} __aligned(128);

/*
 * Set @target to where @at is. Fails with -ENOENT if this host does not know the segment,
 * -ENOTCONN if its server is out of reach, or -EUCLEAN if the extent cannot lie in it.
 */
int yonder_locate(struct yonder_tree *tree, struct yonder_extent at, struct yonder_target *target);
int yonder_locate_node(struct yonder_tree *tree, u64 ptr, struct yonder_target *target);

/* All writes to a node go on one lane, so that they stay in order. */
static inline u32 yonder_write_lane(const struct yonder_target *target)
{
	return target->group % target->link->nr_lanes;
}

/* This CPU's lane, unless the node's write lane has WRITEs that a read there could miss. */
u32 yonder_read_lane(const struct yonder_target *target);

/* Describe a READ in @io, without emitting it. */
static inline void yonder_prepare_read(struct yonder_index_io *io,
				       const struct yonder_target *target, u32 offset, void *buf,
				       u32 len)
{
	io->verb.next = NULL;
	io->verb.buf = buf;
	io->verb.raddr = target->addr + offset;
	io->verb.rkey = target->rkey;
	io->verb.len = len;
	io->verb.op = YONDER_VERB_READ;
}

void yonder_emit_read(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_target *target, u32 lane, u32 offset, void *buf, u32 len);

/* Compare and swap lock word @word of op->target's group, into op->words->found. */
void yonder_emit_cas(struct yonder_index_op *op, u32 word, u64 compare, u64 swap);
void yonder_emit_flush(struct yonder_index_op *op, struct yonder_index_io *io,
		       const struct yonder_target *target, u32 lane);

/* Write memory that nothing points to yet. It must be flushed before anything does. */
void yonder_emit_unlinked(struct yonder_index_op *op, struct yonder_index_io *io,
			  const struct yonder_target *target, u32 lane, void *buf, u32 len);

/* Write memory that nothing points to yet, and flush it. False if @at is in no segment. */
bool yonder_publish(struct yonder_index_op *op, struct yonder_extent at, void *buf, u32 len);

/* Write into op->target, which is locked, all or nothing: by a redo record if it takes one. */
void yonder_emit_write(struct yonder_index_op *op, u32 offset, void *buf, u32 len);

/* Write a whole @leaf in that way, but wipe the old one first: no reader finds buckets of both. */
void yonder_emit_replace(struct yonder_index_op *op, struct yonder_node *leaf);

/*
 * Post at once, and not with the round's verbs, a WRITE of @len bytes at @offset of @arena to the
 * same offset of op->target. It is awaited like any other.
 */
void yonder_post_write(struct yonder_index_op *op, struct yonder_arena *arena, u32 offset, u32 len);

/* Append @io to this round's chain for @lane of @link. */
void yonder_io_queue(struct yonder_batch *batch, struct yonder_index_io *io,
		     struct yonder_link *link, u32 lane);
void yonder_io_post(struct yonder_batch *batch);

/* @io has ended. Its operation is ready once all its verbs have. */
void yonder_io_done(struct yonder_index_io *io, int status);

#endif /* _YONDER_ENGINE_IO_H */
