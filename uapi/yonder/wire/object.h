/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Objects: their names and descriptors, and opening them.
 *
 * To create one, pick a random id and RESERVE the name on every server (EEXIST if it
 * is in use there). Ask the lowest id first, and after an EAGAIN give up the
 * reservations at higher ids before asking again. CREATE it at the home, where
 * only this connection sees it so far. See that all those servers have one list of
 * members, which names just them. Give the object segments and fill them. RECHECK
 * every reservation (ESTALE if it has gone), COMMIT, settle the segments, and
 * UNRESERVE everywhere. An object that is not committed goes with the
 * reservation at its home, and a reservation with its connection.
 *
 * To drop one, DROP it at the home and PURGE it on the other servers. DROP gives
 * EBUSY for a region that is open; ENOENT after an EAGAIN means done. PURGE
 * alone drops what is left of an object whose home has gone, and gives EBUSY at
 * the home itself.
 *
 * LOOKUP goes by @object or, if that is zero, by @name. LIST returns objects in
 * the order of their ids, from above the one given. Both also find objects of
 * which this server only holds segments.
 */
#ifndef _UAPI_YONDER_WIRE_OBJECT_H
#define _UAPI_YONDER_WIRE_OBJECT_H

#include <yonder/wire/message.h>

struct yonder_wire_name {
	__le64	object;
	char	name[YONDER_WIRE_NAME_SIZE];
};

#define YONDER_WIRE_SUPER_SIZE	64

/* Placement, which the home records and clients obey. */
#define YONDER_WIRE_PINNED	(1U << 0)	/* all segments on the home */
#define YONDER_WIRE_SWAP	(1U << 1)	/* and never on its user's host */

/* The latest owner epochs in which a region could be written. Sharers count as one writer. */
struct yonder_wire_writes {
	__le64	latest;
	__le64	by_another;		/* by any writer but that of @latest */
};

/*
 * CREATE reads the first two groups. A server other than the home, which is one
 * whose id is not @home.id, fills in only the first and the last, and counts its
 * own segments in @segments.
 */
struct yonder_wire_object {
	__le64	id;
	char	name[YONDER_WIRE_NAME_SIZE];
	struct yonder_wire_server home;
	__le32	kind;			/* enum yonder_kind */

	__le32	uid;
	__le32	gid;
	__le32	mode;
	__le32	policy;			/* index: enum yonder_lease_policy */
	__le32	node_size;		/* index: a power of two, from 64 */
	__le32	stripe;			/* region: see struct yonder_wire_segment */
	__le32	placement;
	__le64	apart_from;		/* an object to share no server with, or zero */

	union {
		__u8	super[YONDER_WIRE_SUPER_SIZE];	/* index */
		struct {				/* region */
			struct yonder_wire_writes writes;
			__le64	cut_end;		/* see struct yonder_wire_resize */
		};
	};
	__le64	size;			/* region */
	__le64	owner_epoch;		/* region: see struct yonder_wire_open */
	__le64	epoch;			/* index: raised by each REPAIR */
	__le64	segment_bytes;		/* on all servers */
	__le32	segments;
	__le32	openers;

	__le64	local_bytes;		/* in this server's segments */
	__le64	local_allocated;	/* of those; the sum is remote_bytes */
};

struct yonder_wire_commit {
	__le64	object;
	__u8	super[YONDER_WIRE_SUPER_SIZE];
};

#define YONDER_WIRE_UNCHANGED	0xffffffffU

/* The client checks permissions: hosts with the key trust each other. */
struct yonder_wire_setattr {
	__le64	object;
	__le32	uid;			/* each may be YONDER_WIRE_UNCHANGED */
	__le32	gid;
	__le32	mode;
	__le32	reserved;
};

/*
 * A host opens an object once, however many users it has there, and again after
 * each reconnect to the home: then it holds no leases, and must read the table
 * anew. An open waits while another host has the object locked exclusively.
 *
 * For a region, @mode is YONDER_LEASE_READ, YONDER_LEASE_EXCLUSIVE (the one
 * writer) or YONDER_LEASE_SHARED (shared-write), and another OPEN changes it.
 * EBUSY names a host that is in the way; one that has died is fenced first. To
 * carry on after a reconnect, pass the @owner_epoch that the last open returned:
 * ESTALE if another host has had the region for writing since, unless both share
 * it. Such an open waits for hosts that only read, where a new one gets EBUSY.
 */
struct yonder_wire_open {
	__le64	object;
	__le64	cookie;			/* comes back in notices */
	__le64	owner_epoch;		/* or zero */
	__le32	mode;			/* zero for an index */
	__le32	flags;
};

/* All that this client wrote under its earlier opens is flushed or fenced. */
#define YONDER_WIRE_OPEN_CLEAN	(1U << 0)

/* Drain and flush first. Notices that were on their way still need acks. */
struct yonder_wire_close {
	__le64	object;
	__le32	flags;			/* YONDER_WIRE_UNCLEAN */
	__le32	reserved;
};

#endif /* _UAPI_YONDER_WIRE_OBJECT_H */
