/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * This host's copy of an object's table of segments. It is filled on demand, a page
 * at a time. The home says where a segment is, which makes it *known*. Its server
 * then gives the key, which makes it *reached* until that connection ends.
 */
#ifndef _YONDER_OBJECT_SEGMENT_H
#define _YONDER_OBJECT_SEGMENT_H

#include <linux/types.h>
#include <yonder/wire/segment.h>

struct yonder_conn;
struct yonder_link;
struct yonder_object;
struct yonder_object_conn;

#define YONDER_VALUE_UNIT	YONDER_WIRE_VALUE_UNIT

/* A segment holds one kind of thing for all its life. */
enum yonder_space {
	YONDER_SPACE_NODES = YONDER_WIRE_NODES,		/* allocated in units of the node size */
	YONDER_SPACE_VALUES = YONDER_WIRE_VALUES,	/* in units of YONDER_VALUE_UNIT */
	YONDER_SPACE_BYTES = YONDER_WIRE_BYTES,		/* part of a region */
};

/* A known segment. @addr is its first byte's I/O address. @link is NULL unless it is reached. */
struct yonder_segment {
	struct yonder_link *link;
	u32 rkey;
	u32 size;
	enum yonder_space space;
	u64 addr;
};

/* Adjacent bytes of one segment. */
struct yonder_extent {
	u32 segment;
	u32 offset;
	u32 len;
	enum yonder_space space;
};

/* The generation of the registration that @addr is in. Unlike an rkey, it is not reused. */
static inline u32 yonder_generation(u64 addr)
{
	return addr >> YONDER_WIRE_GENERATION_SHIFT;
}

/* Inside the gate, or under the object's mutex: segment @nr, or NULL unless it is known. */
const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr);

/*
 * Wait until segment @nr is reached. -ENOENT if the home, asked during this call,
 * has no such segment; -EIO if its server has lost it.
 */
int yonder_object_reach(struct yonder_object *object, u32 nr, u64 deadline);

/*
 * One attempt at yonder_object_reach(): -EAGAIN where that would wait for a connection
 * or for a move to end. Servers get until @answer_by, which a caller that has others to
 * try keeps short. The gate gets until @deadline, as slow tasks would outlast a short try.
 */
int yonder_segment_try_reach(struct yonder_object *object, u32 nr, u64 answer_by, u64 deadline);

/* Reach every segment. -EAGAIN if the table changed, or the home went, meanwhile. */
int yonder_segments_reach_all(struct yonder_object *object, u64 deadline);

/* Which server has segment @nr. Fails like yonder_segment_try_reach(). *@server never goes. */
int yonder_segment_locate(struct yonder_object *object, u32 nr, u64 deadline,
			  const struct yonder_wire_server **server);

/* Under the object's mutex: the connection that reaches segment @nr now, or NULL. */
struct yonder_conn *yonder_segment_conn(struct yonder_object *object, u32 nr, u64 *serial);

/* With the gate shut: forget segment @nr, and distrust pages of the table below @version. */
void yonder_segment_forget(struct yonder_object *object, u32 nr, u64 version);
/* With the gate shut: the segments on @oconn's server are known, but reached no more. */
void yonder_segments_unlink(struct yonder_object *object, struct yonder_object_conn *oconn);
/* With the gate shut: forget all segments. */
void yonder_segments_clear(struct yonder_object *object);

#endif /* _YONDER_OBJECT_SEGMENT_H */
