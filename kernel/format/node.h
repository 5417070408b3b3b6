/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keys, pointers, and the header that all nodes share. Like inner.h, bucket.h and leaf.h, this is
 * pure functions of bytes, shared with the server. Nothing read from remote memory may be used
 * until the matching _valid() function has passed it; after that the accessors need no checks.
 */
#ifndef _YONDER_FORMAT_NODE_H
#define _YONDER_FORMAT_NODE_H

#include <linux/bits.h>
#include <linux/minmax.h>
#include <linux/string.h>
#include <linux/types.h>
#include <linux/yonder.h>
#include <yonder/node.h>

#include "format/hash.h"

/* What the super block fixes for the life of an index. */
struct yonder_format {
	u64 seed;
	u32 node_shift;
	u32 node_size;
};

bool yonder_format_init(struct yonder_format *fmt, u32 node_shift, u64 seed);

/* Borrowed bytes. As a fence or a bound, an empty key is none. */
struct yonder_key {
	const u8 *data;
	u32 len;
};

/* The keys of a node or a lease: from @low up to, but not including, @high. */
struct yonder_fences {
	struct yonder_key low;
	struct yonder_key high;
};

/* A key or, with @before, the point just below it; below the empty key means above all keys. */
struct yonder_place {
	struct yonder_key key;
	bool before;
};

/* For the few words of a record, this beats the start-up cost of a string move. */
static __always_inline void yonder_copy_short(u8 *to, const u8 *from, size_t len)
{
	if (likely(len >= sizeof(u64))) {
		len -= sizeof(u64);
		for (size_t at = 0; at < len; at += sizeof(u64))
			memcpy(to + at, from + at, sizeof(u64));
		memcpy(to + len, from + len, sizeof(u64));
	} else if (len >= sizeof(u32)) {
		len -= sizeof(u32);
		memcpy(to, from, sizeof(u32));
		memcpy(to + len, from + len, sizeof(u32));
	} else if (len) {
		to[0] = from[0];
		to[len / 2] = from[len / 2];
		to[len - 1] = from[len - 1];
	}
}

/* A key in a buffer of its own. */
struct yonder_keybuf {
	u32 len;
	u8 data[YONDER_KEY_MAX];
};

static inline struct yonder_key yonder_keybuf_get(const struct yonder_keybuf *buf)
{
	return (struct yonder_key){ buf->data, buf->len };
}

static inline void yonder_keybuf_set(struct yonder_keybuf *buf, struct yonder_key key)
{
	if (key.len)
		memmove(buf->data, key.data, key.len);
	buf->len = key.len;
}

static inline u32 yonder_key_max(const struct yonder_format *fmt)
{
	return fmt->node_size / 8;
}

static inline u32 yonder_key_common(struct yonder_key a, struct yonder_key b)
{
	u32 len = min(a.len, b.len), i = 0;

	while (i + 8 <= len && get_unaligned_le64(a.data + i) == get_unaligned_le64(b.data + i))
		i += 8;
	while (i < len && a.data[i] == b.data[i])
		i++;
	return i;
}

static inline int yonder_key_cmp(struct yonder_key a, struct yonder_key b)
{
	u32 i = yonder_key_common(a, b);

	if (i < a.len && i < b.len)
		return a.data[i] - b.data[i];
	return (int)a.len - (int)b.len;
}

static inline bool yonder_key_equal(struct yonder_key a, struct yonder_key b)
{
	u32 len = a.len;

	if (len != b.len)
		return false;
	if (len < sizeof(u32) || len > sizeof(u64))
		return yonder_key_common(a, b) == len;
	len -= sizeof(u32);
	return get_unaligned_le32(a.data) == get_unaligned_le32(b.data) &&
	       get_unaligned_le32(a.data + len) == get_unaligned_le32(b.data + len);
}

static inline struct yonder_key yonder_key_skip(struct yonder_key key, u32 len)
{
	return (struct yonder_key){ key.data + len, key.len - len };
}

/* Take @len bytes off the front of @bytes. NULL if it has fewer. */
static inline const void *yonder_key_take(struct yonder_key *bytes, u32 len)
{
	const u8 *front = bytes->data;

	if (len > bytes->len)
		return NULL;
	*bytes = yonder_key_skip(*bytes, len);
	return front;
}

static inline u64 yonder_key_hash(const struct yonder_format *fmt, struct yonder_key key)
{
	return yonder_hash_short(key.data, key.len, fmt->seed);
}

/* Whether @place lies at or past @bound, which is not empty. */
static __always_inline bool yonder_place_reaches(struct yonder_place place, struct yonder_key bound)
{
	if (place.before)
		return !place.key.len || yonder_key_cmp(place.key, bound) > 0;
	return yonder_key_cmp(place.key, bound) >= 0;
}

/* Negative if @place lies left of @fences, positive if right, zero if within. */
static __always_inline int yonder_place_side(struct yonder_place place,
					     const struct yonder_fences *fences)
{
	if (fences->low.len && !yonder_place_reaches(place, fences->low))
		return -1;
	return fences->high.len && yonder_place_reaches(place, fences->high);
}

static inline u32 yonder_ptr_segment(u64 ptr)
{
	return ptr >> YONDER_PTR_SEGMENT_SHIFT;
}

static inline u32 yonder_ptr_offset(const struct yonder_format *fmt, u64 ptr)
{
	u32 node = (ptr >> YONDER_PTR_NODE_SHIFT) & (BIT(YONDER_PTR_NODE_BITS) - 1);

	return node << fmt->node_shift;
}

/* The pointer without the shape, which a rewrite of the leaf may change. */
static inline u64 yonder_ptr_identity(u64 ptr)
{
	return ptr & ~YONDER_PTR_SHAPE;
}

static inline bool yonder_ptr_same(u64 a, u64 b)
{
	return !yonder_ptr_identity(a ^ b);
}

#define YONDER_PTR_GEN \
	GENMASK_ULL(YONDER_PTR_GEN_SHIFT + YONDER_PTR_GEN_BITS - 1, YONDER_PTR_GEN_SHIFT)

/* No generation is zero, so no pointer is. */
static inline u64 yonder_ptr_with_gen(u64 ptr, u64 gen)
{
	gen = (gen << YONDER_PTR_GEN_SHIFT) & YONDER_PTR_GEN;
	return (ptr & ~YONDER_PTR_GEN) | (gen ?: BIT_ULL(YONDER_PTR_GEN_SHIFT));
}

static inline u64 yonder_ptr_next_gen(u64 ptr)
{
	return yonder_ptr_with_gen(ptr, (ptr >> YONDER_PTR_GEN_SHIFT) + 1);
}

static inline u64 yonder_ptr_make(const struct yonder_format *fmt, u32 segment, u32 offset, u32 gen)
{
	return yonder_ptr_with_gen((u64)segment << YONDER_PTR_SEGMENT_SHIFT |
				   (u64)(offset >> fmt->node_shift) << YONDER_PTR_NODE_SHIFT, gen);
}

static inline struct yonder_fences yonder_node_fences(const struct yonder_node *node)
{
	u32 low_len = le16_to_cpu(node->low_len);

	return (struct yonder_fences){
		.low = { node->fences, low_len },
		.high = { node->fences + low_len, le16_to_cpu(node->high_len) },
	};
}

static inline u32 yonder_header_size(const struct yonder_fences *fences)
{
	return sizeof(struct yonder_node) + fences->low.len + fences->high.len;
}

static inline u64 yonder_node_self(const struct yonder_node *node)
{
	return le64_to_cpu(node->self);
}

static inline u64 yonder_node_right(const struct yonder_node *node)
{
	return le64_to_cpu(node->right);
}

/* Whether @ptr names @node. A frozen node also goes by the generation that a thaw gives it. */
static inline bool yonder_node_goes_by(const struct yonder_node *node, u64 ptr)
{
	u64 self = yonder_node_self(node);

	return yonder_ptr_same(self, ptr) || (node->flags & YONDER_NODE_FROZEN &&
					      yonder_ptr_same(yonder_ptr_next_gen(self), ptr));
}

/* A node's header, unpacked for building one. */
struct yonder_header {
	struct yonder_fences fences;
	u64 self;
	u64 right;
	u8 level;
};

static inline struct yonder_header yonder_node_header(const struct yonder_node *node)
{
	return (struct yonder_header){
		.fences = yonder_node_fences(node),
		.self = yonder_node_self(node),
		.right = yonder_node_right(node),
		.level = node->level,
	};
}

/* Verify the checksum and structure of a whole inner node, or of the header of a leaf. */
bool yonder_node_valid(const struct yonder_format *fmt, const struct yonder_node *node);

/* Zero @node and write @header. Sealing it, once it is filled, sets its checksum. */
void yonder_node_init(const struct yonder_format *fmt, struct yonder_node *node,
		      const struct yonder_header *header);
void yonder_node_seal(const struct yonder_format *fmt, struct yonder_node *node);

/* Give a valid node another pointer and flags, and every checksum to match. */
void yonder_node_restamp(const struct yonder_format *fmt, struct yonder_node *node,
			 u64 self, u8 flags);

#endif /* _YONDER_FORMAT_NODE_H */
