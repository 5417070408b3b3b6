/* SPDX-License-Identifier: GPL-2.0-only */
/* Choosing servers for an object's memory, and adding segments there. */
#ifndef _YONDER_ALLOC_PLACEMENT_H
#define _YONDER_ALLOC_PLACEMENT_H

#include "object/object.h"

/* The bytes that a server would give to new segments. */
static inline u64 yonder_placement_room(const struct yonder_wire_status *status)
{
	return le32_to_cpu(status->flags) & YONDER_WIRE_CLOSED ? 0 : le64_to_cpu(status->free);
}

/*
 * The server with at least @size free that holds least of object @id for its
 * free memory, or NULL. @skip has a bit for each place in @members to pass over.
 */
struct yonder_peer *yonder_placement_choose(struct yonder_members *members, u64 skip, u64 id,
					    u32 size, u64 deadline);

/* Set a bit in @excluded for each place in @members that region @desc must keep apart from. */
int yonder_placement_excluded(const struct yonder_descriptor *desc,
			      const struct yonder_members *members, u64 *excluded, char *why);

/*
 * Begin @segment, which has its size, its space and its place in a stripe set, at @home, and
 * create it on @peer. Unless this fails, the caller commits and settles it, or abandons it.
 * -ENOSPC means that @peer lends no more; -ENOBUFS, that its host cannot provide what it lends.
 */
int yonder_placement_begin(const struct yonder_descriptor *desc, struct yonder_conn *home,
			   const struct yonder_peer *peer, struct yonder_wire_segment *segment,
			   struct yonder_wire_verdict *verdict);
/* Tell the server at @conn what becomes of a segment that is in doubt there. */
int yonder_placement_settle(struct yonder_conn *conn, const struct yonder_wire_verdict *verdict);
/* Give up a segment that was begun. With @committing, it is kept if the commit took effect. */
void yonder_placement_abandon(struct yonder_conn *home, struct yonder_conn *conn,
			      struct yonder_wire_verdict *verdict, bool committing);

#endif /* _YONDER_ALLOC_PLACEMENT_H */
