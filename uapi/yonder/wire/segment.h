/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Segments: the home's table of them, their keys, and the space inside them.
 *
 * To add one: SEGMENT_BEGIN at the home, SEGMENT_CREATE on its server,
 * SEGMENT_COMMIT at the home (ESTALE if it has been given up), and then
 * SEGMENT_SETTLE on its server, to keep it. Until that last step it is in doubt.
 * After a failure, SEGMENT_RETIRE it at the home, and settle it as the answer
 * says. If the client dies instead, the servers do that through another client.
 * They also take empty segments back by themselves.
 *
 * Numbers are reused. Serial numbers, within an object, are not.
 */
#ifndef _UAPI_YONDER_WIRE_SEGMENT_H
#define _UAPI_YONDER_WIRE_SEGMENT_H

#include <yonder/wire/message.h>

#define YONDER_WIRE_SEGMENTS_MAX	65536
#define YONDER_WIRE_SEGMENT_MAX		(1U << 30)
#define YONDER_WIRE_SEGMENT_ALIGN	65536	/* sizes are multiples of this */
#define YONDER_WIRE_SEGMENT_NODES	(1U << 18)
#define YONDER_WIRE_VALUE_UNIT		64

enum yonder_wire_space {
	YONDER_WIRE_NODES,
	YONDER_WIRE_VALUES,
	YONDER_WIRE_BYTES,
};

/*
 * SEGMENT_BEGIN fills in @nr and @serial. For an index it raises @size, the
 * least that will do, to what suits the object; SEGMENT_COMMIT gives the size
 * that was got.
 *
 * A region is a series of stripe sets. The one that begins at byte @start is
 * dealt out, a stripe at a time, to @width segments of one size.
 */
struct yonder_wire_segment {
	__le64	object;
	__le64	serial;
	__le32	nr;
	__le32	size;
	__le32	space;
	__le16	width;			/* region */
	__le16	column;			/* region: from zero to below @width */
	__le64	start;			/* region */
	struct yonder_wire_server server;
};

/*
 * The committed segments numbered @first and up, in order. A page is out of date
 * if a FORGET or a RECALL with a higher @version has been seen. Unless @paused is
 * zero, segment @paused - 1 is being moved, and must not be used yet.
 */
struct yonder_wire_table {
	__le64	version;
	__le32	paused;
	__le32	reserved;
	struct yonder_wire_segment segments[];
};

/*
 * A region's segments get no SEGMENT_COMMIT. RESIZE commits together all that
 * this connection has begun, which must make whole stripe sets that follow on
 * from the last and reach @size. ESTALE if the size is not @old_size.
 *
 * Shrinking gives EBUSY if another host has the region open, and ESTALE during
 * a move. It drops the stripe sets that start at or above @size: put their segments
 * in doubt before, and destroy them after. @serials is the sum of their serials, so
 * that it gives ESTALE too if one has moved since the client looked.
 *
 * What a shrink cuts off the last stripe set stays reserved, with its bytes. The home
 * records where those end, as the object's @cut_end, and growing gives ESTALE until
 * they are wiped. A client that alone may write the region zeroes them, and then
 * says so by a RESIZE whose @size is @old_size.
 */
struct yonder_wire_resize {
	__le64	object;
	__le64	old_size;
	__le64	size;
	__le64	serials;
};

/*
 * The segment reads as zeros. ENOSPC if not even @min_size is free. ENOSPC too, as
 * for CREATE and HOME_WRITE, if the server has any of a region that this one must
 * share no server with, whichever of the two has the @apart_from.
 */
struct yonder_wire_label {
	__le64	object;
	__le64	serial;
	__le32	nr;
	__le32	size;
	__le32	min_size;
	__le32	space;
	union {
		__le32	node_size;	/* for YONDER_WIRE_NODES */
		__le64	apart_from;	/* for YONDER_WIRE_BYTES: as in the descriptor */
	};
	char	name[YONDER_WIRE_NAME_SIZE];
	struct yonder_wire_server home;
};

/*
 * KEYS lists this server's segments numbered @first and up, in order, one to a
 * number. A key is good for this connection's lanes, if its @serial is the one
 * in the table.
 *
 * A NIC may give a revoked @rkey to the very next registration, so it is @addr,
 * the I/O address of the segment's first byte, that makes a stale key fail. Each
 * registration has a generation of its own, which is never zero, and all its
 * addresses have that in their bits from YONDER_WIRE_GENERATION_SHIFT up. So an
 * address is not used again while the server runs. Generations start afresh with
 * its process, which no queue pair outlives.
 */
#define YONDER_WIRE_GENERATION_SHIFT	31

struct yonder_wire_key {
	__le64	serial;
	__le64	addr;
	__le32	nr;
	__le32	size;
	__le32	rkey;
	__le32	space;
};

/*
 * For SEGMENT_SETTLE: what to do. SEGMENT_RETIRE succeeds once the segment is no
 * part of the object. With YONDER_WIRE_DOUBT it only gives up one that is not
 * committed, and EBUSY says to keep it. With YONDER_WIRE_DESTROY, which is for
 * servers, it has every opener FORGET a committed one. While the object is being
 * created the answer waits, or is EALREADY on the creator's own connection.
 */
enum yonder_wire_fate {
	YONDER_WIRE_KEEP,
	YONDER_WIRE_DESTROY,
	YONDER_WIRE_DOUBT,		/* ask the home if this connection ends */
	YONDER_WIRE_ASK,		/* ask it now */
};

struct yonder_wire_verdict {
	__le64	object;
	__le64	serial;
	__le32	nr;
	__le32	fate;
};

struct yonder_wire_extent {
	__le32	nr;
	__le32	offset;
	__le32	len;
};

/*
 * Allocate from one to @count pieces of @len bytes, a multiple of the space's
 * unit. Each extent returned has a whole number of pieces, and is not zeroed. ENOSPC
 * says to add a segment, or to try another server.
 *
 * A segment in doubt is used only if @serial names it, and then no other is.
 *
 * Send ALLOC and FREE only while the object is open on a valid connection to its
 * home, or being created, and not between a QUIESCE's ack and the RESUME, unless
 * repairing. ESTALE if this server has seen a higher @epoch. A client that
 * learns of a new epoch forgets what it had cached under the old one.
 */
struct yonder_wire_alloc {
	__le64	object;
	__le64	epoch;
	__le64	serial;			/* or zero */
	__le32	space;
	__le32	len;
	__le32	count;
	__le32	reserved;
};

/*
 * All or nothing: EUCLEAN if any part is not allocated. Never send it again
 * after an unknown outcome.
 */
struct yonder_wire_free {
	__le64	object;
	__le64	epoch;
	struct yonder_wire_extent extents[];
};

#define YONDER_WIRE_FREE_MAX \
	((YONDER_WIRE_BODY_MAX - sizeof(struct yonder_wire_free)) / \
	 sizeof(struct yonder_wire_extent))

/*
 * A segment's allocation bitmap from byte @offset, a multiple of 8: as many
 * 64-bit words as fit, and none at the end. Unit n is bit n % 8 of byte n / 8.
 */
struct yonder_wire_bitmap {
	__le64	object;
	__le32	nr;
	__le32	offset;
};

#endif /* _UAPI_YONDER_WIRE_SEGMENT_H */
