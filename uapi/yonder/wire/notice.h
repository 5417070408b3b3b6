/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Notices: what a server asks of a client.
 *
 * The client acks each when it has done what it says. All but RELAY, REPLAY and
 * EVACUATE start with a struct yonder_wire_notice, and an open has only one of those
 * outstanding, so they need no ordering. One can arrive right behind the reply to
 * OPEN. A client that acks one of those with an error, or any not within
 * YONDER_WIRE_ACK_MS, is fenced. A notice for an open that has been closed just
 * gets its ack.
 */
#ifndef _UAPI_YONDER_WIRE_NOTICE_H
#define _UAPI_YONDER_WIRE_NOTICE_H

#include <yonder/wire/message.h>

#define YONDER_WIRE_ACK_MS	20000

enum yonder_wire_notice_op {
	/* Then a range: drain, flush, and put the lease on it at that mode. */
	YONDER_NOTICE_LEASE = 1,
	/* Drain, and forget segment @nr. The table is now at @version. */
	YONDER_NOTICE_FORGET,
	/* Drain, flush, drop all leases, and FREE the allocation cache. */
	YONDER_NOTICE_QUIESCE,
	/* The exclusive lock has been released. */
	YONDER_NOTICE_RESUME,
	/* The size, owner or mode has changed. */
	YONDER_NOTICE_CHANGED,
	/* Drain, and fail all further use with EIDRM. The ack closes the open. */
	YONDER_NOTICE_DROPPED,
	/* A struct yonder_wire_relay. */
	YONDER_NOTICE_RELAY,
	/* Like FORGET; but flush too, and let ALLOC and FREE requests end. */
	YONDER_NOTICE_RECALL,
	/* The segment that was recalled can be used again, wherever it now is. */
	YONDER_NOTICE_UNPAUSED,
	/* RECALL all segments, drop all leases, and open it again. The ack closes the open. */
	YONDER_NOTICE_REOPEN,
	/* Close the write log: its reserve is wanted, or something is to be moved. */
	YONDER_NOTICE_CLOSE_LOG,
	/* The server is stopping: ack, and then drain it. Has no body. */
	YONDER_NOTICE_EVACUATE,
	/* A struct yonder_wire_id: ack, and then open that index and replay its write log. */
	YONDER_NOTICE_REPLAY,
};

struct yonder_wire_notice {
	__le64	object;
	__le64	cookie;
	__le64	epoch;
	__le64	version;
	__le32	nr;
	__le32	reserved;
};

/*
 * Send request @op, with @body, to server @to, once, and ack with the status of
 * its reply, EAGAIN included. Ack with EHOSTDOWN if that server is not
 * connected, or with ENXIO if another now answers at its address. The request
 * may wait for this client's acks of other notices, so it must not hold them up.
 *
 * This is how a home has a dead holder fenced on the object's other servers,
 * and how those ask the home about a segment that is empty or in doubt. They
 * free memory on success and on ENOENT, so a client must never make those up.
 */
struct yonder_wire_relay {
	struct yonder_wire_server to;
	__le32	op;
	__le32	reserved;
	__u8	body[];
};

#endif /* _UAPI_YONDER_WIRE_NOTICE_H */
