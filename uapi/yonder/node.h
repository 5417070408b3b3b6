/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* An index as it lies in remote memory. */
#ifndef _UAPI_YONDER_NODE_H
#define _UAPI_YONDER_NODE_H

#include <linux/types.h>

#define YONDER_INDEX_FORMAT	1

#define YONDER_NODE_SHIFT_MIN	9
#define YONDER_NODE_SHIFT_MAX	12
#define YONDER_NODE_MAX		(1 << YONDER_NODE_SHIFT_MAX)
#define YONDER_LEVEL_MAX	47

/* Kept by the home, which does not look inside. The root never moves. */
struct yonder_index_super {
	__le32	format;
	__le32	node_shift;
	__le64	seed;		/* random: keys the hash and every checksum */
	__le64	root;
};

/*
 * A pointer to a node, from the top bit down:
 *
 *	segment:16 node:18 generation:22 contested:1 salt:3 bucket size:4
 *
 * The first three are the node's identity. The low byte is the shape of a leaf,
 * which each rewrite may change, and is zero for an inner node. A bucket size
 * of n means n * 64 bytes; zero means one bucket that fills the leaf.
 *
 * A pointer to a value that lies out of line:
 *
 *	segment:16 offset / 64:24 nonce:24
 */
#define YONDER_PTR_SEGMENT_SHIFT	48
#define YONDER_PTR_NODE_SHIFT		30
#define YONDER_PTR_NODE_BITS		18
#define YONDER_PTR_GEN_SHIFT		8
#define YONDER_PTR_GEN_BITS		22
#define YONDER_PTR_SHAPE		0xffULL
#define YONDER_PTR_CONTESTED		0x80ULL
#define YONDER_PTR_SALT_SHIFT		4
#define YONDER_PTR_SALTS		8
#define YONDER_PTR_BUCKET		0x0fULL
#define YONDER_PTR_VALUE_SHIFT		24
#define YONDER_PTR_VALUE_BITS		24

#define YONDER_BUCKET_UNIT		64

/* On its way into its left sibling or, with no low fence, into the root. */
#define YONDER_NODE_FROZEN		0x01

/*
 * Every node starts with this, and then its fences. It holds the keys from the
 * low fence, which never changes, up to the high one; an empty fence is no
 * bound. @sum covers the @len bytes of which it is the first eight.
 *
 * In an inner node those include @count entries, 8-byte aligned, and then their
 * separators. The first entry's separator is the low fence.
 *
 * In a leaf they end with the fences, and as many buckets as then fit lie
 * against the end of the node.
 */
struct yonder_node {
	__le64	sum;
	__le64	self;
	__le64	right;		/* identity alone; zero with no high fence */
	__le16	len;
	__le16	low_len;
	__le16	high_len;
	__le16	count;
	__le16	prefix_len;	/* how many bytes the fences have in common */
	__u8	level;
	__u8	flags;
	__le32	reserved;
	__u8	fences[];
};

struct yonder_entry {
	__le64	child;		/* a hint; zero if the node has gone */
	__le32	head;		/* the 4 bytes after the prefix, as a number */
	__le16	offset;		/* of the whole separator, in the node */
	__le16	len;
};

/*
 * @sum covers @used and the records, and is seeded with the index's seed, the
 * leaf's pointer, fences and flags, and the bucket's number.
 *
 * A record is: the key's length less the prefix, in one byte if under 128, else
 * in two, high byte first with its top bit set; the value's length in one byte,
 * or YONDER_VALUE_FAR; the key less the prefix; the value, or a struct
 * yonder_far_value.
 */
struct yonder_bucket {
	__le64	sum;
	__le16	used;
	__u8	records[];
} __attribute__((packed));

#define YONDER_VALUE_FAR		0xff

/* @sum covers the value, and is seeded with the index's seed and @ptr. */
struct yonder_far_value {
	__le64	ptr;
	__le64	sum;
	__le32	len;
} __attribute__((packed));

#endif /* _UAPI_YONDER_NODE_H */
