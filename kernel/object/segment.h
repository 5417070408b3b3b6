/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * This host's copy of an object's table of segments. It is filled on demand, a
 * page at a time: the home says where a segment is, and that server gives its key.
 */
#ifndef _YONDER_OBJECT_SEGMENT_H
#define _YONDER_OBJECT_SEGMENT_H

#include "object/object.h"

/* Call @visit for each segment in the table of object @id at @home. */
int yonder_table_walk(const struct yonder_peer *home, u64 id, u64 deadline,
		      int (*visit)(const struct yonder_wire_segment *segment, void *arg),
		      void *arg);

/*
 * These two make one attempt, and fail with -EAGAIN where waiting for a
 * connection, or for a move to end, could help. Otherwise they fail like
 * yonder_object_reach().
 */

/* Where segment @nr is. The answer lasts as long as the object. */
int yonder_segment_locate(struct yonder_object *object, u32 nr, u64 deadline,
			  const struct yonder_wire_server **server);

/*
 * Servers get until @answer_by, which a caller that has others to try keeps short. The
 * gate gets until @deadline: slow tasks that take turns in it would outlast every short try.
 */
int yonder_segment_try_reach(struct yonder_object *object, u32 nr, u64 answer_by, u64 deadline);

/* Reach every segment. -EAGAIN if the table changed, or the home went, meanwhile. */
int yonder_segments_reach_all(struct yonder_object *object, u64 deadline);

/* Whether @extent is whole units of a known segment of its space. */
bool yonder_segment_holds(struct yonder_object *object, const struct yonder_segment *segment,
			  const struct yonder_extent *extent);

/* Under the object's mutex: the connection that reaches segment @nr now, or NULL. */
struct yonder_conn *yonder_segment_conn(struct yonder_object *object, u32 nr, u64 *serial);

/* Under the object's mutex: whether this host knows of any on @oconn. */
bool yonder_segments_on(struct yonder_object *object, const struct yonder_object_conn *oconn);

/* The size of the known segments: all, or those @on one server. */
u64 yonder_segments_bytes(struct yonder_object *object, const struct yonder_server *on);

/* With the object shut. */
void yonder_segment_forget(struct yonder_object *object, u32 nr, u64 version);
void yonder_segments_unlink(struct yonder_object *object, struct yonder_object_conn *oconn);
void yonder_segments_clear(struct yonder_object *object);

#endif /* _YONDER_OBJECT_SEGMENT_H */
