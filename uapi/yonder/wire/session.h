/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Connecting to a server, proving the pool's key, and asking for its status.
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
#ifndef _UAPI_YONDER_WIRE_SESSION_H
#define _UAPI_YONDER_WIRE_SESSION_H

#include <yonder/wire/message.h>

#define YONDER_WIRE_MAGIC	0x52444e59	/* "YNDR" */
#define YONDER_WIRE_VERSION	2

#define YONDER_WIRE_HANDSHAKE_MS	10000
#define YONDER_WIRE_LANES_MAX		16
#define YONDER_WIRE_TOKEN_SIZE		16
#define YONDER_WIRE_NONCE_SIZE		32
#define YONDER_WIRE_PROOF_SIZE		32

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
	__le64	replays;		/* redo records applied */
	__le64	locks_freed;
	__le64	held;			/* bytes: see struct yonder_wire_map */
	__le32	flags;			/* YONDER_WIRE_CLOSED and YONDER_WIRE_DRAINING */
	__le32	reserved;
	char	host[YONDER_WIRE_HOST_SIZE];
};

#endif /* _UAPI_YONDER_WIRE_SESSION_H */
