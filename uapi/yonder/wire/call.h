/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Calls: messages on a lane, which a server's threads answer.
 *
 * If the welcome shows threads, a client may SEND on a lane this header and up
 * to YONDER_WIRE_CALL_MAX bytes, having posted a receive for as much. The answer
 * is a SEND on that lane with the same header, in any order; with nothing after
 * the header, the call was refused and has had no effect. Fencing a connection
 * waits for its calls. One that is not fresh has no effect either, and is answered
 * by a bare header of the kind YONDER_WIRE_CALL_STALE, with the server's clock.
 *
 * A call sees the WRITEs before it on its lane, and its answer flushes them. No
 * verb behind a call is ordered after it. The body of a
 * YONDER_WIRE_CALL_INDEX is in <yonder/call.h>.
 */
#ifndef _UAPI_YONDER_WIRE_CALL_H
#define _UAPI_YONDER_WIRE_CALL_H

#include <linux/types.h>

#define YONDER_WIRE_CALL_MAX	16376	/* 16 KiB with the header */
#define YONDER_WIRE_CALLS	4	/* most that are unanswered on one lane */

enum yonder_wire_call_kind {
	YONDER_WIRE_CALL_INDEX,
	YONDER_WIRE_CALL_ATOMICS,
	YONDER_WIRE_CALL_STALE,
};

struct yonder_wire_call {
	__le16	tag;
	__le16	kind;
	__le32	clock;			/* see YONDER_WIRE_FRESH_MS */
};

/*
 * Where locks are served, the body of a YONDER_WIRE_CALL_ATOMICS is any number of
 * these, each on an aligned little-endian word of a region. The answer has what
 * each word held, as a __le64. It ends early at an @addr that is not valid, or no
 * longer; that atomic and those after it have had no effect.
 */
enum yonder_wire_atomic_op {
	YONDER_WIRE_CAS,
	YONDER_WIRE_ADD,		/* adds @swap */
};

struct yonder_wire_atomic {
	__le64	addr;
	__le64	compare;
	__le64	swap;
	__le32	op;
	__le32	reserved;
};

#endif /* _UAPI_YONDER_WIRE_CALL_H */
