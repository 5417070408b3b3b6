/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * What a client and a memory server say to each other. This header has the
 * framing and the list of requests. Those beside it have the bodies, by role.
 *
 * Numbers are little-endian, strings end in NUL and are padded with it, and
 * reserved fields are zero. Ids of servers, clients, connections and objects
 * are never zero. Errors are Linux's generic error numbers, positive.
 *
 * Clients drive everything. Servers have no links to each other: one that needs
 * something of another has a client relay the request.
 */
#ifndef _UAPI_YONDER_WIRE_MESSAGE_H
#define _UAPI_YONDER_WIRE_MESSAGE_H

#include <linux/types.h>
#include <linux/yonder.h>

#define YONDER_WIRE_HOST_SIZE		72
#define YONDER_WIRE_NAME_SIZE		(YONDER_NAME_MAX + 1)

/*
 * A control message is one SEND: a header, and a body that fills the rest. Both sides
 * keep YONDER_WIRE_SLOTS receives posted, and post a receive again before they
 * send anything that its message allows or prompts. The slots are shared out so
 * that no type of message waits behind another.
 */
#define YONDER_WIRE_MSG_MAX	4096
#define YONDER_WIRE_BODY_MAX	(YONDER_WIRE_MSG_MAX - sizeof(struct yonder_wire_header))

#define YONDER_WIRE_REQUESTS	24	/* most that are unanswered */
#define YONDER_WIRE_NOTICES	8	/* most that are not acked */
#define YONDER_WIRE_BEATS	4	/* most that are not echoed */
#define YONDER_WIRE_SLOTS	(YONDER_WIRE_REQUESTS + YONDER_WIRE_NOTICES + YONDER_WIRE_BEATS)

enum yonder_wire_type {
	YONDER_WIRE_REQUEST = 1,	/* from the client */
	YONDER_WIRE_REPLY,
	YONDER_WIRE_NOTICE,		/* from the server */
	YONDER_WIRE_ACK,		/* has no body */
	YONDER_WIRE_BEAT,		/* from the client; has no body */
	YONDER_WIRE_ECHO,
};

/*
 * A reply, ack or echo repeats the @op and @tag that it answers. The body of a
 * reply with a @status is a string of at most YONDER_WHY_SIZE bytes that names
 * the cause. Any request can fail with EINVAL, ENOMEM or EOPNOTSUPP.
 */
struct yonder_wire_header {
	__u8	type;
	__u8	op;		/* enum yonder_wire_op, or yonder_wire_notice_op */
	__le16	status;
	__le32	flags;		/* acks: YONDER_WIRE_UNCLEAN; echoes: the server's clock */
	__le32	news;		/* from a server: see <yonder/members.h> */
	__le32	reserved;
	__le64	tag;		/* the sender's to choose */
};

/*
 * What waits in the queues of a frozen server must not run once its client has
 * given it up. So calls and tasks say when they were sent, by the server's clock:
 * milliseconds since any fixed time, modulo 2^32. A client reckons that from the
 * last reading that it got, so it errs on the early side. The server starts none
 * that is older than this, and the client sends it again if it still wants it.
 */
#define YONDER_WIRE_FRESH_MS	500

static inline int yonder_wire_fresh(__u32 sent_ms, __u32 now_ms)
{
	return now_ms - sent_ms <= YONDER_WIRE_FRESH_MS || sent_ms - now_ms <= YONDER_WIRE_FRESH_MS;
}

/*
 * On an ack or a CLOSE: some WRITE to this object could not be flushed. The
 * home has this client fenced on the object's other servers before it grants
 * what conflicts with the lease given up.
 */
#define YONDER_WIRE_UNCLEAN	(1U << 0)

/*
 * Requests marked "waits" may be answered out of order, but within about
 * YONDER_WIRE_WAIT_MS: with EAGAIN if need be, and then the client pauses for a
 * few milliseconds and asks again. The server lets only YONDER_WIRE_WAITS of a
 * connection's requests wait, which keeps slots free for the rest.
 *
 * A few wait beyond both limits, for work that the server has in hand. Of these,
 * only SEGMENT_CREATE needs cancelling; it waits for memory to be wiped and
 * registered. A client that gives up on it settles the segment with DESTROY or ASK
 * on the same connection. The request then gets ESTALE, and leaves nothing behind.
 */
#define YONDER_WIRE_WAIT_MS	1000
#define YONDER_WIRE_WAITS	16

/* Each with its body and its reply's, less "struct yonder_wire_". */
enum yonder_wire_op {
	/* To any server. */
	YONDER_REQ_HELLO = 1,		/* hello -> challenge */
	YONDER_REQ_AUTH,		/* auth -> welcome */
	YONDER_REQ_STATUS,		/* nothing -> status */
	YONDER_REQ_FENCE,		/* id, of a client; waits */
	YONDER_REQ_LOOKUP,		/* name -> object */
	YONDER_REQ_LIST,		/* id -> object[] */
	YONDER_REQ_RESERVE,		/* name; waits */
	YONDER_REQ_RECHECK,		/* name */
	YONDER_REQ_UNRESERVE,		/* name */
	YONDER_REQ_MEMBERS,		/* nothing -> members */
	YONDER_REQ_SET_MEMBERS,		/* set_members */

	/*
	 * To an object's home. ENOENT if it has no such object. EREMOTE means only that
	 * the home is leaving or has left: look the object up, and open it again.
	 */
	YONDER_REQ_CREATE = 32,		/* object */
	YONDER_REQ_COMMIT,		/* commit */
	YONDER_REQ_DROP,		/* id; waits */
	YONDER_REQ_SETATTR,		/* setattr */
	YONDER_REQ_RESIZE,		/* resize */
	YONDER_REQ_OPEN,		/* open -> object; waits */
	YONDER_REQ_CLOSE,		/* close */
	YONDER_REQ_TABLE = 40,		/* page -> table */
	YONDER_REQ_SEGMENT_BEGIN,	/* segment -> segment */
	YONDER_REQ_SEGMENT_COMMIT,	/* segment */
	YONDER_REQ_SEGMENT_RETIRE,	/* verdict; waits */
	YONDER_REQ_WANT,		/* want; waits */
	YONDER_REQ_LEASE,		/* lease; waits */
	YONDER_REQ_LEASES,		/* page -> holding[] */
	YONDER_REQ_ACTIVITY,		/* activity[] */
	YONDER_REQ_LOCK_EXCLUSIVE,	/* id; waits */
	YONDER_REQ_REPAIR,		/* id -> id, the new epoch */
	YONDER_REQ_UNLOCK_EXCLUSIVE,	/* id */
	YONDER_REQ_LOG_OPEN,		/* log_open */
	YONDER_REQ_LOG_TRIM,		/* log_trim */
	YONDER_REQ_LOG_SPEND,		/* id */
	YONDER_REQ_LOG_CLOSE,		/* id */
	YONDER_REQ_LOG_CLAIM,		/* id -> struct yonder_ring; waits */
	YONDER_REQ_LOG_UNCLAIM,		/* id */

	/* To a server that holds, or is to hold, segments of the object. */
	YONDER_REQ_SEGMENT_CREATE = 64,	/* label -> key; waits */
	YONDER_REQ_SEGMENT_SETTLE,	/* verdict */
	YONDER_REQ_KEYS,		/* page or keys -> key[]; waits */
	YONDER_REQ_ALLOC,		/* alloc -> extent[] */
	YONDER_REQ_FREE,		/* free */
	YONDER_REQ_BITMAP,		/* bitmap -> bytes */
	YONDER_REQ_PURGE,		/* id; waits */

	/* For moving things between servers. */
	YONDER_REQ_DRAIN = 80,		/* drain */
	YONDER_REQ_LEND,		/* id, the new size; waits */
	YONDER_REQ_MOVE_BEGIN,		/* segment -> move; waits */
	YONDER_REQ_MOVE_RECALL,		/* verdict; waits */
	YONDER_REQ_MOVE_COMMIT,		/* verdict */
	YONDER_REQ_MOVE_CANCEL,		/* verdict, of which only the object counts */
	YONDER_REQ_SEGMENT_CLAIM,	/* verdict */
	YONDER_REQ_SEGMENT_FREEZE,	/* verdict -> key; waits */
	YONDER_REQ_SEGMENT_MARK,	/* chunk */
	YONDER_REQ_HOME_FITS,		/* fit */
	YONDER_REQ_HOME_EXPECT,		/* nothing */
	YONDER_REQ_HOME_LEAVE,		/* migration -> chunk; waits */
	YONDER_REQ_HOME_READ,		/* chunk -> chunk */
	YONDER_REQ_HOME_WRITE,		/* chunk; waits */
	YONDER_REQ_HOME_RETIRE,		/* verdict */
	YONDER_REQ_HOME_SETTLE,		/* verdict */
	YONDER_REQ_MIGRATION,		/* nothing -> migration */
	YONDER_REQ_RELABEL,		/* migration */

	/* See <yonder/wire/task.h>. */
	YONDER_REQ_TASK = 104,		/* task -> task_reply */

	/* For load/store access. */
	YONDER_REQ_PROBE = 112,		/* nothing -> probe */
	YONDER_REQ_ATTACH,		/* probe */
	YONDER_REQ_MAP,			/* map -> id, the offset in the store */
	YONDER_REQ_UNMAP,		/* map */
	YONDER_REQ_UNMAP_OLD,		/* nothing */
	YONDER_REQ_WRITE_OFF,		/* host */
};

/*
 * FENCE returns once that client's connection, if it has one, has been fenced.
 * A client that names itself has had its older connections fenced already.
 */
struct yonder_wire_id {
	__le64	id;
};

/* A listing of @object, from entry @first. An empty page is the end. */
struct yonder_wire_page {
	__le64	object;
	__le32	first;
	__le32	reserved;
};

/* A server that comes back without its memory has a new @id. */
struct yonder_wire_server {
	__le64	id;
	char	addr[YONDER_ADDR_SIZE];
};

#endif /* _UAPI_YONDER_WIRE_MESSAGE_H */
