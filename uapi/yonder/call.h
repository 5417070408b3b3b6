/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Work on leaves that a client hands to a server's threads.
 *
 * A call is a header and @count asks, each followed by its key, its aux and its
 * value. The reply is an answer to each, in order, followed by its bytes.
 * Nothing is padded. An ask that is declined has had no effect, and the client
 * does it by verbs instead: the server never retries, and never follows a pointer.
 */
#ifndef _UAPI_YONDER_CALL_H
#define _UAPI_YONDER_CALL_H

#include <linux/types.h>

struct yonder_call_header {
	__le64	object;
	__le64	seed;		/* from its super block */
	__le16	count;
	__le16	room;		/* for the reply */
	__u8	format;		/* YONDER_INDEX_FORMAT */
	__u8	node_shift;
} __attribute__((packed));

enum yonder_ask_kind {
	/* Answered by a bucket of the one record, or of none. It has no checksum. */
	YONDER_ASK_GET = 1,
	/* By the bucket as it is. */
	YONDER_ASK_BUCKET,
	/* By the leaf's header, and a bucket of the first @limit records in bounds. */
	YONDER_ASK_SCAN,
	/* By the leaf's header; @count is how many are in bounds. */
	YONDER_ASK_COUNT,
	/*
	 * As a get just before the write would be; @count is the leaf's bytes of
	 * records after it. The client must be the leaf's only writer.
	 */
	YONDER_ASK_SET,
	YONDER_ASK_DELETE,
};

/* Scans and counts: which of key and aux are bounds, and how. */
#define YONDER_ASK_FROM		0x01
#define YONDER_ASK_AFTER	0x02
#define YONDER_ASK_TO		0x04
#define YONDER_ASK_REVERSE	0x08
/* Sets: only if the key is absent, present, or holds aux; and the value is far. */
#define YONDER_ASK_IF_ABSENT	0x10
#define YONDER_ASK_IF_PRESENT	0x20
#define YONDER_ASK_IF_EQUAL	0x40
#define YONDER_ASK_FAR		0x80

/* Keys and bounds come without the leaf's prefix. */
struct yonder_ask {
	__le64	ptr;
	__le64	seed;		/* of the leaf's buckets */
	__le16	bucket_size;
	__le16	prefix_len;
	__le16	key_len;
	__le16	aux_len;
	__le16	limit;
	__u8	value_len;
	__u8	nr_buckets;
	__u8	bucket;
	__u8	kind;
	__u8	flags;
} __attribute__((packed));

enum yonder_answer_result {
	YONDER_ANSWER_DECLINED,
	YONDER_ANSWER_READ,
	YONDER_ANSWER_WRITTEN,
};

struct yonder_answer {
	__le16	len;
	__le16	count;
	__u8	result;
} __attribute__((packed));

#endif /* _UAPI_YONDER_CALL_H */
