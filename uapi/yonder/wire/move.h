/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Moving segments and homes between servers, and draining a server.
 *
 * A client, the mover, does the copying. The object's home decides: a move has
 * happened once that has taken MOVE_COMMIT, and never will once it has taken
 * MOVE_CANCEL or lost the mover. The other servers are in doubt until the mover
 * tells them, and ask the home if they lose it first. An object has one move at a
 * time, and is not locked, shrunk or dropped during it.
 *
 * To move a segment, which keeps its number and gets a new serial:
 *
 * 1. MOVE_BEGIN at the home, with its number, its serial and the new server.
 *    ESTALE if it has gone. SEGMENT_CREATE the copy, with the label returned and
 *    the original's number, size and space.
 * 2. MOVE_RECALL at the home, with the new serial. It succeeds once each opener
 *    has forgotten the segment, or has been waited out.
 * 3. SEGMENT_CLAIM the original, for which KEYS then gives EAGAIN until it is settled.
 *    Repeat MOVE_RECALL: if the home has given the move up, hosts may have the key again.
 * 4. SEGMENT_FREEZE the original. Its key is revoked and its redo records are
 *    applied, and the reply is a new key. Until the home has been asked about it,
 *    nothing is allocated from it, and KEYS and FREE give EAGAIN.
 * 5. Copy the bytes and flush them; copy the BITMAP by SEGMENT_MARK.
 * 6. MOVE_COMMIT. Settle the copy with KEEP and the original with DESTROY. After
 *    any failure, MOVE_CANCEL, and settle both with ASK.
 */
#ifndef _UAPI_YONDER_WIRE_MOVE_H
#define _UAPI_YONDER_WIRE_MOVE_H

#include <yonder/wire/segment.h>

struct yonder_wire_move {
	struct yonder_wire_label label;
	__le64	epoch;
};

/* Bytes from @offset of a segment's bitmap, or of the @total in a home's image. */
struct yonder_wire_chunk {
	__le64	object;
	__le64	serial;
	__le64	epoch;			/* @epoch and @nr are for a bitmap */
	__le32	nr;
	__le32	total;
	__le32	offset;
	__le32	reserved;
	__u8	bytes[];
};

#define YONDER_WIRE_CHUNK_MAX	(YONDER_WIRE_BODY_MAX - sizeof(struct yonder_wire_chunk))

/*
 * Before a home moves, HOME_EXPECT has the new server count as a home in its news, until
 * HOME_SETTLE or the connection's end. The mover then gets that into the list of members.
 *
 * To move a home:
 *
 * 1. HOME_LEAVE, with the new home. It succeeds once each opener has acked a
 *    REOPEN, and gives the move's serial. Meanwhile other requests get EREMOTE,
 *    but for those that only list things. Those of a host that has no open wait
 *    first, for the move to end.
 * 2. HOME_READ its image, which only servers understand, and HOME_WRITE each
 *    chunk to the new home as it is.
 * 3. MOVE_COMMIT at the old home. From then on, until the object is purged, it
 *    answers EREMOTE: the client then looks the object up on every server.
 * 4. HOME_SETTLE the new home with KEEP or, after a failure and MOVE_CANCEL, with
 *    ASK. It asks by HOME_RETIRE, which gives EBUSY if the move has happened and
 *    otherwise cancels it.
 * 5. RELABEL the object's segments on every server, on the old home last. Until
 *    then MIGRATION there names the move, so that any mover can finish it. With
 *    none to name, it gives ENOENT.
 *
 * To move a home whole, with all the segments on its server, under one commit:
 *
 * 1. MOVE_BEGIN, with YONDER_WIRE_WHOLE for a number. The object gets no new segment
 *    from then on. SEGMENT_CREATE a copy of each, with the label returned; that of
 *    segment n has the label's serial plus 1 + n.
 * 2. HOME_LEAVE, which now also waits out the hosts that have gone.
 * 3. Freeze and copy each segment, as above. No claim is needed: the move lasts as
 *    long as the connection that freezes them.
 * 4. Go on with step 2 for a home. The table in its image names the copies. Settle
 *    them, and the originals, as above.
 */
#define YONDER_WIRE_WHOLE	0xffffffffU

struct yonder_wire_migration {
	__le64	object;
	__le64	serial;
	struct yonder_wire_server home;
};

/* EDEADLK if the object is for swap, and the server is on its creator's or its writer's host. */
struct yonder_wire_fit {
	__le64	object;
	char	addr[YONDER_ADDR_SIZE];
	char	host[YONDER_WIRE_HOST_SIZE];
};

/*
 * A server has one mover at a time (EBUSY), and is closed while it has one. After
 * YONDER_WIRE_DRAIN_FINISH it stays closed, until it restarts or takes a LEND.
 * That step gives EBUSY while it holds anything but @lost bytes of objects that
 * have no home. LEND gives EBUSY if the server's segments would not fit.
 */
enum yonder_wire_drain_step {
	YONDER_WIRE_DRAIN_BEGIN,
	YONDER_WIRE_DRAIN_FINISH,
	YONDER_WIRE_DRAIN_END,		/* unfinished, for the reason in @why if any */
	YONDER_WIRE_DRAIN_BALANCE,	/* like BEGIN, but the server stays open */
};

struct yonder_wire_drain {
	__le64	lost;
	__le32	step;
	__le32	reserved;
	char	why[YONDER_WHY_SIZE];
};

#endif /* _UAPI_YONDER_WIRE_MOVE_H */
