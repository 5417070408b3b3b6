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

#include <yonder/wire/move.h>

#include "admin/copy.h"
#include "cluster/peer.h"

/**
 * struct yonder_mover - what moves off one server need
 * @from: that server
 * @copy: for the bytes of segments
 * @piece: YONDER_WIRE_BODY_MAX bytes, for bitmaps and images of homes
 * @why: for the cause of a failure
 */
struct yonder_mover {
	struct yonder_peer from;
	struct yonder_segment_copy *copy;
	struct yonder_wire_chunk *piece;
	char why[YONDER_WHY_SIZE];
};

/* @segment is as the table at @home has it. */
int yonder_move_segment(struct yonder_mover *mover, const struct yonder_peer *home,
			const struct yonder_wire_segment *segment, const struct yonder_peer *to);

int yonder_move_home(struct yonder_mover *mover, u64 id, const struct yonder_peer *to);

/*
 * Move a home together with all the segments on its server. The object is paused
 * for as long as they take to copy, and depends on @to only once all have arrived.
 */
int yonder_move_whole(struct yonder_mover *mover, u64 id, const struct yonder_peer *to);

/* Finish the moves of homes that an earlier mover committed. */
int yonder_move_finish_committed(struct yonder_mover *mover);

#endif /* _YONDER_ADMIN_MOVE_H */
