/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Work on an index's nodes that a client hands to a server's threads.
 *
 * A call is a header and @count requests. Each is a struct yonder_call_req, a
 * struct yonder_lock_req if it locks, its key and its aux. The reply is an answer
 * to each, in order, followed by its bytes. Nothing is padded. The server answers
 * at once: it queues nothing, never retries, and never follows a pointer.
 *
 * A packed node is the bytes that its checksum covers and, of a leaf, then the bytes of
 * each bucket that are in use. One that has the length of a node is as it lies in memory.
 *
 * A request that takes no lock is offload, which the client does by verbs if it
 * is declined. The others are for servers that serve their locks.
 */
#ifndef _UAPI_YONDER_CALL_H
#define _UAPI_YONDER_CALL_H

#include <linux/types.h>

struct yonder_call_header {
	__le64	seed;		/* from the index's super block */
	__le16	count;
	__le16	room;		/* for the reply */
	__u8	format;		/* YONDER_INDEX_FORMAT */
	__u8	node_shift;
} __attribute__((packed));

enum yonder_call_kind {
	/* Answered by what the key has, as a struct yonder_call_value. */
	YONDER_CALL_GET = 1,
	/* Answered by the bucket as it is. */
	YONDER_CALL_BUCKET,
	/*
	 * Answered by the leaf's header, and a bucket of the first @limit records in bounds or,
	 * in reverse, the last; in ascending order either way. @count is the leaf's records.
	 */
	YONDER_CALL_SCAN,
	/* Answered by the leaf's header; @count is how many records are in bounds. */
	YONDER_CALL_COUNT,
	/*
	 * Write keys of one leaf. The aux has a struct yonder_call_key for each, and the
	 * answer a struct yonder_key_answer; keys beyond those were not tried. If deletes
	 * may have left the leaf thin, @count is its bytes of records, and else the size of
	 * a node. Any lock words are held meanwhile; without them, the client must be the
	 * only writer of those buckets.
	 */
	YONDER_CALL_WRITE,
	/* Take all of the lock words, or none. Answered by the node, packed. */
	YONDER_CALL_LOCK,
	/* Free the lock words. It is never declined. */
	YONDER_CALL_UNLOCK,
	/*
	 * For the holder of the lock words: replace the node with the packed one in aux, all
	 * or nothing, and free them. Before that, store any packed node in key at address @seed.
	 */
	YONDER_CALL_STORE,
	/* Replace the node in that way if its words are free and it has the checksum @seed. */
	YONDER_CALL_SWAP,
};

/* Scans and counts: which of key and aux are bounds, and how. */
#define YONDER_CALL_F_FROM	0x01
#define YONDER_CALL_F_AFTER	0x02
#define YONDER_CALL_F_TO	0x04
#define YONDER_CALL_F_REVERSE	0x08
/* A struct yonder_lock_req follows. */
#define YONDER_CALL_F_LOCK	0x10
/* Scans: give each record an empty value. */
#define YONDER_CALL_F_KEYS_ONLY	0x40
/* Scans: if the request before this one scanned the leaf before, use what is left of its limit. */
#define YONDER_CALL_F_CONTINUES	0x80

/* Keys and bounds come without the leaf's prefix. */
struct yonder_call_req {
	__le64	addr;		/* of the node, as a verb would have it */
	__le64	seed;		/* of the leaf's buckets */
	__le16	bucket_size;
	__le16	prefix_len;
	__le16	key_len;
	__le16	aux_len;
	__le16	limit;
	__u8	nr_buckets;
	__u8	bucket;
	__u8	kind;
	__u8	flags;
} __attribute__((packed));

/*
 * Lock words of one group. A request that finds any taken is answered with a
 * ticket, to quote when it comes again. The words are kept for the oldest ticket,
 * until YONDER_TICKET_MS after it was last quoted. The answer's @count is 1 if it is
 * that one.
 */
#define YONDER_TICKET_MS	20

struct yonder_lock_req {
	__le32	group;
	__le32	ticket;		/* or zero */
	__u8	words;		/* a bit for each */
} __attribute__((packed));

#define YONDER_VALUE_ABSENT	0xfe

/* What a key has. It is followed by the value, as the record has it. */
struct yonder_call_value {
	__u8	len;		/* or YONDER_VALUE_FAR, or YONDER_VALUE_ABSENT */
} __attribute__((packed));

/* One key of a write. It is followed by the key, and then by its edits. */
struct yonder_call_key {
	__le16	key_len;
	__le16	edits_len;
	__u8	bucket;
} __attribute__((packed));

/*
 * One operation on a key. After the value to store, a YONDER_OP_CAS has the length
 * that it expects, as a __le32, and that value or, if it is one to lie out of line, the
 * struct yonder_far_value of a value known to equal it; zeros if none is known.
 */
struct yonder_packed_edit {
	__u8	opcode;		/* from YONDER_OP_GET to YONDER_OP_DELETE */
	struct yonder_call_value value;
} __attribute__((packed));

#define YONDER_EDITS_MAX	255

/* Only the first three have had any effect, or have the bytes that the request's kind says. */
enum yonder_answer_result {
	YONDER_ANSWER_READ = 1,
	YONDER_ANSWER_WRITTEN,
	YONDER_ANSWER_FULL,	/* the first edit's record does not fit the bucket */
	YONDER_ANSWER_DECLINED,	/* server busy, reply full, or request malformed */
	YONDER_ANSWER_STALE,	/* the leaf is not as the request describes it */
	YONDER_ANSWER_REVOKED,	/* a verb at that address would fail */
	YONDER_ANSWER_BUSY,	/* its bytes are a ticket, as a __le32 */
};

struct yonder_call_answer {
	__le16	len;
	__le16	count;
	__u8	cut;		/* of a scan: records in bounds may have been left out */
	__u8	result;
} __attribute__((packed));

/*
 * A key's edits are applied in order, up to the first that cannot be decided. With
 * one of the first three results, what the key had before them follows, as a struct
 * yonder_call_value. If the first edit is a put or a delete, a value that was in the
 * bucket matters to nobody, and is sent as an empty one.
 */
struct yonder_key_answer {
	__u8	result;
	__u8	edits;		/* how many were decided */
} __attribute__((packed));

#endif /* _UAPI_YONDER_CALL_H */
