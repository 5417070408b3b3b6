/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * The write log of an index, as it lies in remote memory.
 *
 * Its ring is one extent of the index's value space, in two halves. The log's history is a
 * series of generations. Generation n fills half n % 2 with records, back to back from its start,
 * and ends before the first record whose checksum is wrong. Records land in order, so a valid one
 * past that point shows the ring to be corrupt. The generations that count are the ring's tail
 * and the one after it.
 */
#ifndef _UAPI_YONDER_LOG_H
#define _UAPI_YONDER_LOG_H

#include <linux/types.h>

#define YONDER_LOG_HALF_MAX	(1 << 20)

/* A generation has at most a write for this many bytes of its half, and a key for twice that. */
#define YONDER_LOG_WRITE_BYTES	16

/* Kept by the home. */
struct yonder_ring {
	__le64	incarnation;	/* random, for each use of a ring; zero if there is none */
	__le64	tail;		/* the first generation that may not have been applied */
	__le64	reserve;	/* bytes that the home keeps free, for nodes to apply it with */
	__le32	segment;
	__le32	offset;
	__le32	half;		/* the size of each */
	__le32	reserved;
};

/*
 * The writes of one batch, which are the @len bytes that follow. @sum is xxh64 of all that comes
 * after it. Its seed is the incarnation, plus the generation times 2^32, plus the record's offset
 * in its half. @tag is the two halves of that seed, XORed, by which a record can be looked for.
 */
struct yonder_log_record {
	__le64	sum;
	__le32	tag;
	__le32	len;
} __attribute__((packed));

#define YONDER_LOG_FAR		(1 << 0)	/* the value is a struct yonder_far_value */
#define YONDER_LOG_DELETED	(1 << 1)	/* the key has no value */

/* What a key holds from now on. The key and the value follow. */
struct yonder_log_write {
	__le16	key_len;
	__u8	value_len;
	__u8	flags;
} __attribute__((packed));

#endif /* _UAPI_YONDER_LOG_H */
