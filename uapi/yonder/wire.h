/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * What a client and a memory server say to each other.
 *
 * Numbers are little-endian, strings end in NUL and are padded with it, and
 * reserved fields are zero. Ids of servers, clients, connections and objects
 * are never zero. Errors are Linux's generic error numbers, positive.
 *
 * Clients drive everything. Servers have no links to each other: one that needs
 * something of another has a client relay the request.
 */
#ifndef _UAPI_YONDER_WIRE_H
#define _UAPI_YONDER_WIRE_H

#include <linux/types.h>
#include <linux/yonder.h>
#include <yonder/members.h>

#define YONDER_WIRE_MAGIC	0x52444e59	/* "YNDR" */
#define YONDER_WIRE_VERSION	2

/*
 * Connecting
 * ==========
 *
 * 1. Connect the control queue pair (RC, RDMA_PS_TCP), with a struct
 *    yonder_wire_connect as private data. The accept or the reject carries a
 *    struct yonder_wire_accept; if it lacks the magic, the peer is no yonderd.
 * 2. Send HELLO, then AUTH, within YONDER_WIRE_HANDSHAKE_MS. Before it answers
 *    AUTH, the server fences any older connection of the same client id, and
 *    takes it that the client has stopped using that connection's leases.
 * 3. Start the heartbeats, and connect each lane (data queue pair) to the same
 *    address with its token. Only lanes reach memory.
 *
 * The end of any of its queue pairs ends the connection, and so does a breach
 * of the framing or of the limits on slots.
 */
#define YONDER_WIRE_HANDSHAKE_MS	10000
#define YONDER_WIRE_LANES_MAX		16
#define YONDER_WIRE_TOKEN_SIZE		16
#define YONDER_WIRE_NONCE_SIZE		32
#define YONDER_WIRE_PROOF_SIZE		32
#define YONDER_WIRE_HOST_SIZE		72
#define YONDER_WIRE_NAME_SIZE		(YONDER_NAME_MAX + 1)

struct yonder_wire_connect {
	__le32	magic;
	__le16	version_min;
	__le16	version_max;
	__le64	connection;		/* zero for a control queue pair */
	__le32	lane;
	__le32	reserved;
	__u8	token[YONDER_WIRE_TOKEN_SIZE];
};

enum yonder_wire_refusal {
	YONDER_WIRE_ACCEPTED,
	YONDER_WIRE_REFUSED_VERSION,	/* or no magic */
	YONDER_WIRE_REFUSED_MTU,	/* below YONDER_PACKET_MIN */
	YONDER_WIRE_REFUSED_BUSY,	/* out of connections or memory: try later */
	YONDER_WIRE_REFUSED_TOKEN,	/* wrong, used, or its connection has ended */
	YONDER_WIRE_REFUSED_DEVICE,	/* reached through a device it does not serve */
	YONDER_WIRE_REFUSED_ATOMICS,	/* or through one whose atomics cannot take its locks */
};

struct yonder_wire_accept {
	__le32	magic;
	__le16	version_min;		/* the server's range */
	__le16	version_max;
	__le16	version;		/* the highest in both ranges */
	__le16	refusal;
};

/*
 * Control messages
 * ================
 *
 * Each is one SEND: this header, and a body that fills the rest. Both sides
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

	/* To an object's home. ENOENT if it has no such object, EREMOTE if that moves. */
	YONDER_REQ_CREATE = 32,		/* object */
	YONDER_REQ_COMMIT,		/* commit */
	YONDER_REQ_DROP,		/* id; waits */
	YONDER_REQ_SETATTR,		/* setattr */
	YONDER_REQ_RESIZE,		/* resize */
	YONDER_REQ_OPEN,		/* open -> object; waits */
	YONDER_REQ_CLOSE,		/* close */
	YONDER_REQ_OPENERS,		/* page -> opener[] */
	YONDER_REQ_TABLE,		/* page -> table */
	YONDER_REQ_SEGMENT_BEGIN,	/* segment -> segment */
	YONDER_REQ_SEGMENT_COMMIT,	/* segment */
	YONDER_REQ_SEGMENT_RETIRE,	/* verdict; waits */
	YONDER_REQ_WANT,		/* want; waits */
	YONDER_REQ_LEASE,		/* lease; waits */
	YONDER_REQ_LEASES,		/* page -> holding[] */
	YONDER_REQ_ACTIVITY,		/* activity[] */
	YONDER_REQ_SEIZE,		/* id; waits */
	YONDER_REQ_REPAIR,		/* id -> id, the new epoch */
	YONDER_REQ_RELEASE,		/* id */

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
	YONDER_REQ_MOVE_CANCEL,		/* id */
	YONDER_REQ_SEGMENT_FREEZE,	/* verdict -> key; waits */
	YONDER_REQ_SEGMENT_MARK,	/* piece */
	YONDER_REQ_HOME_FITS,		/* fit */
	YONDER_REQ_HOME_LEAVE,		/* handover -> piece; waits */
	YONDER_REQ_HOME_READ,		/* piece -> piece */
	YONDER_REQ_HOME_WRITE,		/* piece; waits */
	YONDER_REQ_HOME_RETIRE,		/* verdict */
	YONDER_REQ_HOME_SETTLE,		/* verdict */
	YONDER_REQ_HANDOVER,		/* nothing -> handover */
	YONDER_REQ_RELABEL,		/* handover */

	/* See <yonder/run.h>. */
	YONDER_REQ_TASK = 96,		/* task -> outcome */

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

struct yonder_wire_hello {
	__le64	client;			/* random, for each load of the module */
	__le64	features;		/* none is defined; unknown ones are ignored */
	__le32	lanes;			/* wanted: at least one */
	__le32	reserved;
	__u8	nonce[YONDER_WIRE_NONCE_SIZE];
	char	host[YONDER_WIRE_HOST_SIZE];
};

/* The server runs with --no-auth: both proofs are zeros. */
#define YONDER_WIRE_NO_AUTH	(1U << 0)

struct yonder_wire_challenge {
	__le64	server;			/* shows up a server that is listed twice */
	__le64	features;		/* those that both sides have */
	__le32	flags;
	__le32	reserved;
	__u8	nonce[YONDER_WIRE_NONCE_SIZE];
};

/*
 * A proof is HMAC-SHA256, under the pool key, of: the prover's label without
 * its NUL, the hello and the challenge. A wrong one gets EACCES.
 *
 * A key file holds the key as 64 hexadecimal digits, and then white space.
 */
#define YONDER_WIRE_KEY_SIZE		32
#define YONDER_WIRE_CLIENT_LABEL	"yonder client"
#define YONDER_WIRE_SERVER_LABEL	"yonder server"

struct yonder_wire_auth {
	__u8	proof[YONDER_WIRE_PROOF_SIZE];
};

/*
 * A CPU is not atomic with a NIC, so the lock table and the words of regions have
 * one owner for as long as the server runs. With YONDER_WIRE_SERVED_LOCKS that is
 * its threads, which clients ask by calls, and no key allows an atomic. Otherwise
 * clients change the words by the NIC's atomics.
 */
#define YONDER_WIRE_DEVICE_LOCKS	(1U << 0)	/* the lock table is in the NIC */
#define YONDER_WIRE_SERVED_LOCKS	(1U << 3)

/*
 * The client sends a BEAT every @beat_ms. What it holds is good for @term_ms
 * from the sending of the last one that was echoed, or of AUTH. The server
 * fences a connection that has sent none for @fence_ms.
 */
struct yonder_wire_welcome {
	__u8	proof[YONDER_WIRE_PROOF_SIZE];
	__le64	connection;		/* what this client puts in a lock word */
	__le32	beat_ms;
	__le32	term_ms;
	__le32	fence_ms;
	__le32	flags;
	__le32	lanes;			/* granted: from one to those wanted */
	__le32	threads;		/* zero: no calls */
	__le32	lock_rkey;		/* addressed from zero; none if served */
	__le32	lock_groups;		/* not always a power of two */
	__le32	redo_rkey;
	__le32	reserved;
	__le64	redo_addr;
	__u8	tokens[YONDER_WIRE_LANES_MAX][YONDER_WIRE_TOKEN_SIZE];
};

#define YONDER_WIRE_CLOSED		(1U << 1)	/* it takes nothing new */
#define YONDER_WIRE_DRAINING		(1U << 2)	/* a client is moving things off it */

struct yonder_wire_status {
	__le64	size;			/* bytes lent */
	__le64	free;			/* of those, in no segment */
	__le64	allocated;		/* to nodes, values and regions */
	__le64	fences;			/* connections ended */
	__le64	replays;		/* redo records applied */
	__le64	locks_freed;
	__le64	held;			/* bytes: see struct yonder_wire_map */
	__le32	connections;
	__le32	objects;		/* that have their home here */
	__le32	segments;
	__le32	flags;			/* as in the welcome, and the two above */
	char	store[16];		/* its kind */
	char	host[YONDER_WIRE_HOST_SIZE];
};

/*
 * Objects
 * =======
 *
 * To create one, pick a random id and RESERVE the name on every server, in the
 * order of their ids (EEXIST if it is in use there). CREATE it at the home, where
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
struct yonder_wire_name {
	__le64	object;
	char	name[YONDER_WIRE_NAME_SIZE];
};

#define YONDER_WIRE_SUPER_SIZE	64

/* Placement, which the home records and clients obey. */
#define YONDER_WIRE_PINNED	(1U << 0)	/* all segments on the home */
#define YONDER_WIRE_SWAP	(1U << 1)	/* and never on its user's host */

/* The latest turns in which a region could be written. Hosts that share it count as one writer. */
struct yonder_wire_writes {
	__le64	latest;
	__le64	by_another;		/* by any writer but that of @latest */
};

/*
 * CREATE reads the first two groups. A server other than the home, which is one
 * whose id is not @home.id, fills in only the first and the last.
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
	__le64	turn;			/* region: see struct yonder_wire_open */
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
 * anew. An open waits while another host has seized the object.
 *
 * For a region, @mode is YONDER_LEASE_READ, YONDER_LEASE_EXCLUSIVE (the one
 * writer) or YONDER_LEASE_SHARED (shared-write), and another OPEN changes it.
 * EBUSY names a host that is in the way; one that has died is fenced first. To
 * carry on after a reconnect, pass the @turn that the last open returned:
 * ESTALE if another host has had the region for writing since, unless both share
 * it. Such an open waits for hosts that only read, where a new one gets EBUSY.
 */
struct yonder_wire_open {
	__le64	object;
	__le64	cookie;			/* comes back in notices */
	__le64	turn;			/* or zero */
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

#define YONDER_WIRE_GONE	(1U << 0)	/* but not yet waited out and fenced */
#define YONDER_WIRE_STICKY	(1U << 1)	/* a lease that was asked for by range */

struct yonder_wire_opener {
	__le64	client;
	__le32	mode;			/* region */
	__le32	flags;			/* YONDER_WIRE_GONE */
	char	host[YONDER_WIRE_HOST_SIZE];
};

/*
 * Segments
 * ========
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
 * A region is a series of bands. The band that begins at byte @start is dealt
 * out, a stripe at a time, to @width segments of one size.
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
 * this connection has begun, which must make whole bands that follow on from the
 * last and reach @size. ESTALE if the size is not @old_size.
 *
 * Shrinking gives EBUSY if another host has the region open, and EREMOTE during
 * a move. It drops the bands that start at or above @size: put their segments in
 * doubt before, and destroy them after. @serials is the sum of their serials, so
 * that it gives ESTALE too if one has moved since the client looked.
 *
 * What a shrink cuts off the last band stays reserved, with its bytes. The home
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
 * servers, it has every opener FORGET a committed one.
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
 * unit. Each extent returned is a run of whole pieces, and is not zeroed. ENOSPC
 * says to add a segment, or to try another server.
 *
 * A segment in doubt is used only if @serial names it, and then no other is.
 *
 * Send ALLOC and FREE only while the object is open on a valid connection to its
 * home, or being created, and not between a QUIESCE's ack and the RESUME, unless
 * repairing. ESTALE if this server has seen a higher @epoch. A client that
 * learns of a new epoch forgets what it had stashed under the old one.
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

/*
 * Moving
 * ======
 *
 * A client, the mover, does the copying. The object's home decides: a move has
 * happened once that has taken MOVE_COMMIT, and never will once it has taken
 * MOVE_CANCEL or lost the mover. The other servers are in doubt until the mover
 * tells them, and ask the home if they lose it first. An object has one move at a
 * time, and is not seized, shrunk or dropped during it.
 *
 * To move a segment, which keeps its number and gets a new serial:
 *
 * 1. MOVE_BEGIN at the home, with its number, its serial and the new server.
 *    ESTALE if it has gone. SEGMENT_CREATE the copy, with the label returned.
 * 2. MOVE_RECALL at the home, with the new serial. It succeeds once each opener
 *    has forgotten the segment, or has been waited out.
 * 3. SEGMENT_FREEZE the original. Its key is revoked and its redo records are
 *    applied, and the reply is a new key. Until the home has been asked about it,
 *    nothing is allocated from it, and KEYS and FREE give EAGAIN.
 * 4. Copy the bytes and flush them; copy the BITMAP by SEGMENT_MARK.
 * 5. MOVE_COMMIT. Settle the copy with KEEP and the original with DESTROY. After
 *    any failure, MOVE_CANCEL, and settle both with ASK.
 */
struct yonder_wire_move {
	struct yonder_wire_label label;
	__le64	epoch;
};

/* Bytes from @offset of a segment's bitmap, or of the @total in a home's image. */
struct yonder_wire_piece {
	__le64	object;
	__le64	serial;
	__le64	epoch;			/* bitmap, like the next */
	__le32	nr;
	__le32	total;
	__le32	offset;
	__le32	reserved;
	__u8	bytes[];
};

#define YONDER_WIRE_PIECE_MAX	(YONDER_WIRE_BODY_MAX - sizeof(struct yonder_wire_piece))

/*
 * To move a home:
 *
 * 1. HOME_LEAVE, with the new home. It succeeds once each opener has acked a
 *    REOPEN, and gives the move's serial. Meanwhile other requests get EREMOTE,
 *    but for those that only list things.
 * 2. HOME_READ its image, which only servers understand, and HOME_WRITE each
 *    piece to the new home as it is.
 * 3. MOVE_COMMIT at the old home. From then on, until the object is purged, it
 *    answers EREMOTE: the client then looks the object up on every server.
 * 4. HOME_SETTLE the new home with KEEP or, after a failure and MOVE_CANCEL, with
 *    ASK. It asks by HOME_RETIRE, which gives EBUSY if the move has happened and
 *    otherwise cancels it.
 * 5. RELABEL the object's segments on every server, on the old home last. Until
 *    then HANDOVER there names the move, so that any mover can finish it. With
 *    none to name, it gives ENOENT.
 *
 * To move a home whole, with all the segments on its server, under one commit:
 *
 * 1. MOVE_BEGIN, with YONDER_WIRE_WHOLE for a number. The object gets no new segment
 *    from then on. SEGMENT_CREATE a copy of each, with the label returned; that of
 *    segment n has the label's serial plus 1 + n.
 * 2. HOME_LEAVE, which now also waits out the hosts that have gone.
 * 3. Freeze and copy each segment, as above.
 * 4. Go on with step 2 for a home. The table in its image names the copies. Settle
 *    them, and the originals, as above.
 */
#define YONDER_WIRE_WHOLE	0xffffffffU

struct yonder_wire_handover {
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

/*
 * Load/store access
 * =================
 *
 * On each connection, a client proves that some memory of its own is the store.
 * For a PROBE, the server puts a fresh @nonce at @offset. A client that finds it
 * there replaces it with one of its own, and sends that in an ATTACH: EXDEV unless
 * the server sees it. EOPNOTSUPP if the store is of a kind that nobody can share.
 */
#define YONDER_WIRE_PROBE_SIZE	16

struct yonder_wire_probe {
	__le64	offset;
	__u8	nonce[YONDER_WIRE_PROBE_SIZE];
};

/*
 * MAP a region's segment before touching it, and UNMAP it once nothing leads to it.
 * Until then its memory is held back from reuse, even if the segment is destroyed
 * (UNMAP then gives ENOENT) or the connection ends. UNMAP_OLD undoes the MAPs of
 * the client's earlier connections. So does WRITE_OFF, for a host that is not
 * connected, and so does a new client with the name and address of that host.
 *
 * Writers UNMAP before they become readers. ESTALE if the
 * server has seen a later @turn.
 */
struct yonder_wire_map {
	__le64	object;
	__le64	serial;
	__le64	turn;
	__le32	nr;
	__le32	flags;			/* YONDER_WIRE_WRITING */
};

struct yonder_wire_host {
	char	host[YONDER_WIRE_HOST_SIZE];
};

/*
 * How a host that has a region open asks for KEYS. The server first copies any
 * segment that is still mapped for writing, from an earlier @turn, to memory that
 * is not. ENOSPC if it has no room for that.
 */
struct yonder_wire_keys {
	struct yonder_wire_page page;
	__le64	turn;
};

/*
 * Leases
 * ======
 *
 * The policy is the home's. A client's leases change only by notices, and all
 * end with its open. The requests below need the index open (EBADF), and succeed
 * once the client has acked the notices that they lead to.
 *
 * SEIZE succeeds once every opener, the sender too, has acked a QUIESCE or been
 * fenced everywhere. No lease is granted until RELEASE or the end of the open.
 * Send RELEASE also on giving up after an EAGAIN. Before freeing what others
 * leaked, send REPAIR (ESTALE if the seizure has ended) and use its epoch.
 */
#define YONDER_WIRE_READING	(1U << 0)
#define YONDER_WIRE_WRITING	(1U << 1)
#define YONDER_WIRE_BEFORE	(1U << 2)

/*
 * Ask to read, or write, at @key; with YONDER_WIRE_BEFORE, just below it. An
 * empty key is the lowest or, with YONDER_WIRE_BEFORE, above the highest.
 */
struct yonder_wire_want {
	__le64	object;
	__le32	flags;
	__le32	key_len;
	__u8	key[];
};

/* Followed by the two keys. A bound of length zero is no bound. */
struct yonder_wire_range {
	__le16	from_len;
	__le16	to_len;
	__le32	mode;			/* enum yonder_lease_mode */
};

/*
 * Take a range until it is given up, with YONDER_LEASE_NONE, or until another
 * host needs it. EPERM if the index has its leases off.
 */
struct yonder_wire_lease {
	__le64	object;
	struct yonder_wire_range range;
};

/* An entry of LEASES. After its keys come zeros, up to a multiple of 8 bytes. */
struct yonder_wire_holding {
	struct yonder_wire_opener holder;	/* flags: also YONDER_WIRE_STICKY */
	struct yonder_wire_range range;
};

/*
 * About once in each heartbeat interval, a client lists the indexes that it has
 * used since the last time. Silence says that it has been idle.
 */
struct yonder_wire_activity {
	__le64	object;
	__le32	flags;			/* YONDER_WIRE_READING, YONDER_WIRE_WRITING */
	__le32	reserved;
};

/*
 * Notices
 * =======
 *
 * The client acks each when it has done what it says. All but RELAY and EVACUATE
 * start with a struct yonder_wire_notice, and an open has only one of those
 * outstanding, so they need no ordering. One can arrive right behind the reply to
 * OPEN. A client that acks one of those with an error, or any not within
 * YONDER_WIRE_ACK_MS, is fenced. A notice for an open that has been closed just
 * gets its ack.
 */
#define YONDER_WIRE_ACK_MS	20000

enum yonder_wire_notice_op {
	/* Then a range: drain, flush, and put the lease on it at that mode. */
	YONDER_NOTICE_LEASE = 1,
	/* Drain, and forget segment @nr. The table is now at @version. */
	YONDER_NOTICE_FORGET,
	/* Drain, flush, drop all leases, and FREE the stash. */
	YONDER_NOTICE_QUIESCE,
	/* The seizure is over. */
	YONDER_NOTICE_RESUME,
	/* The size, owner or mode has changed: LOOKUP tells how. */
	YONDER_NOTICE_CHANGED,
	/* Drain, and fail all further use with EIDRM. The ack closes the open. */
	YONDER_NOTICE_DROPPED,
	/* A struct yonder_wire_relay. */
	YONDER_NOTICE_RELAY,
	/* Like FORGET; but flush too, and let ALLOC and FREE requests end. */
	YONDER_NOTICE_RECALL,
	/* RECALL all segments, drop all leases, and open it again. The ack closes the open. */
	YONDER_NOTICE_REOPEN,
	/* The server is stopping: ack, and then drain it. Has no body. */
	YONDER_NOTICE_EVACUATE,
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

/*
 * Calls
 * =====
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

#endif /* _UAPI_YONDER_WIRE_H */
