/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moving one segment, one home or a whole object, by the steps that <yonder/wire/move.h> lists.
 *
 * What is paused may be this host's swap. So a move touches no user memory, and
 * between the recall and the commit it allocates nothing.
 *
 * A move that fails has happened wholly or not at all. -ESTALE, -ENOENT and
 * -EREMOTE say that the object is no longer as the caller saw it.
 */
#ifndef _YONDER_ADMIN_MOVE_H
#define _YONDER_ADMIN_MOVE_H

#include <linux/sizes.h>
#include <yonder/wire/move.h>

#include "cluster/peer.h"
#include "fabric/copier.h"
#include "object/segment.h"

#define YONDER_COPY_SLOTS	8
/* The size of one READ or WRITE: a stripe, so it holds up a lane no longer than a transfer. */
#define YONDER_COPY_PIECE	SZ_256K
#define YONDER_MOVER_ARENA	(YONDER_COPY_SLOTS * YONDER_COPY_PIECE + PAGE_SIZE)

struct yonder_copy_slot {
	struct yonder_mover *mover;
	struct yonder_chain chain;
	struct yonder_verb verb;
	struct yonder_verb flush;
};

/**
 * struct yonder_mover - what moves off one server need
 * @from: that server
 * @arena: A piece for each slot, and then a place for what flushes read. Between copies of
 *	bytes, it holds chunks of bitmaps and of homes.
 * @stop: set by the owner to cut a copy short
 * @why: for the cause of a failure
 */
struct yonder_mover {
	struct yonder_peer from;
	struct yonder_arena *arena;
	const bool *stop;
	char why[YONDER_WHY_SIZE];

	/* private: the copy that is under way, which has got as far as @next */
	struct yonder_copier copier;
	const struct yonder_segment *source;
	const struct yonder_segment *target;
	u32 next;
	struct yonder_copy_slot slots[YONDER_COPY_SLOTS];
};

/* Copy all of @from to @to, which reads as zeros, and flush it. -EINTR, or as a chain fails. */
int yonder_copy_segment(struct yonder_mover *mover, const struct yonder_segment *from,
			const struct yonder_segment *to);

/* Move @segment, an entry of the table at @home, to server @to. */
int yonder_move_segment(struct yonder_mover *mover, const struct yonder_peer *home,
			const struct yonder_wire_segment *segment, const struct yonder_peer *to);

/*
 * Move the home of object @id. With @whole, all the segments on its server go too: the
 * object is paused while they are copied, and depends on @to only once all have arrived.
 */
int yonder_move_home(struct yonder_mover *mover, u64 id, const struct yonder_peer *to, bool whole);

/* Finish the moves of homes that an earlier mover committed. */
int yonder_move_finish_committed(struct yonder_mover *mover);

#endif /* _YONDER_ADMIN_MOVE_H */
