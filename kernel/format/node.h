/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reading and building nodes. These are pure functions of bytes, shared with
 * the server. Nothing read from remote memory may be used until the matching
 * _valid() function has passed it; after that the accessors need no checks.
 */
#ifndef _YONDER_FORMAT_NODE_H
#define _YONDER_FORMAT_NODE_H

#include <linux/bits.h>
#include <linux/minmax.h>
#include <linux/string.h>
#include <linux/types.h>
#include <linux/xxhash.h>
#include <linux/yonder.h>
#include <yonder/node.h>

#include "base/compat.h"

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

/* The keys from @low up to, but not including, @high. */
struct yonder_fences {
	struct yonder_key low;
	struct yonder_key high;
};

/* A key, or with @before the point just below it. Before no key is the very end. */
struct yonder_place {
	struct yonder_key key;
	bool before;
};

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
	return a.len == b.len && yonder_key_common(a, b) == a.len;
}

static inline struct yonder_key yonder_key_skip(struct yonder_key key, u32 len)
{
	return (struct yonder_key){ key.data + len, key.len - len };
}

static inline u64 yonder_key_hash(const struct yonder_format *fmt, struct yonder_key key)
{
	return xxh64(key.data, key.len, fmt->seed);
}

/* Whether @place lies at or past @bound, which is not empty. */
static inline bool yonder_place_reaches(struct yonder_place place, struct yonder_key bound)
{
	if (place.before)
		return !place.key.len || yonder_key_cmp(place.key, bound) > 0;
	return yonder_key_cmp(place.key, bound) >= 0;
}

/* Negative if @place lies left of @fences, positive if right, zero if within. */
static inline int yonder_place_side(struct yonder_place place, const struct yonder_fences *fences)
{
	if (fences->low.len && !yonder_place_reaches(place, fences->low))
		return -1;
	return fences->high.len && yonder_place_reaches(place, fences->high);
}

/* Pointers */

static inline u32 yonder_ptr_segment(u64 ptr)
{
	return ptr >> YONDER_PTR_SEGMENT_SHIFT;
}

static inline u32 yonder_ptr_offset(const struct yonder_format *fmt, u64 ptr)
{
	u32 node = (ptr >> YONDER_PTR_NODE_SHIFT) & (BIT(YONDER_PTR_NODE_BITS) - 1);

	return node << fmt->node_shift;
}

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

/* Headers: node.c */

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

/* What a node is to say of itself. */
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

/* All of an inner node; of a leaf, the header. */
bool yonder_node_valid(const struct yonder_format *fmt, const struct yonder_node *node);
void yonder_node_init(const struct yonder_format *fmt, struct yonder_node *node,
		      const struct yonder_header *header);
void yonder_node_seal(const struct yonder_format *fmt, struct yonder_node *node);

/* Give a valid node another pointer and flags, and every checksum to match. */
void yonder_node_restamp(const struct yonder_format *fmt, struct yonder_node *node,
			 u64 self, u8 flags);

/* Inner nodes: inner.c */

static inline u32 yonder_inner_count(const struct yonder_node *node)
{
	return le16_to_cpu(node->count);
}

static inline const struct yonder_entry *yonder_inner_entries(const struct yonder_node *node)
{
	u32 fences = le16_to_cpu(node->low_len) + le16_to_cpu(node->high_len);

	return (const void *)&node->fences[(fences + 7) & ~7U];
}

static inline u64 yonder_inner_child(const struct yonder_node *node, u32 i)
{
	return le64_to_cpu(yonder_inner_entries(node)[i].child);
}

static inline struct yonder_key yonder_inner_key(const struct yonder_node *node, u32 i)
{
	const struct yonder_entry *entry = &yonder_inner_entries(node)[i];

	return (struct yonder_key){
		(const u8 *)node + le16_to_cpu(entry->offset), le16_to_cpu(entry->len)
	};
}

/* The fences that child @i has, if @node is up to date. */
static inline struct yonder_fences yonder_inner_fences(const struct yonder_node *node, u32 i)
{
	return (struct yonder_fences){
		.low = yonder_inner_key(node, i),
		.high = i + 1 < yonder_inner_count(node) ? yonder_inner_key(node, i + 1) :
							   yonder_node_fences(node).high,
	};
}

/* An entry, unpacked for editing. */
struct yonder_child {
	struct yonder_key key;
	u64 ptr;
};

/* Those of two nodes, and an edit. */
#define YONDER_CHILDREN_MAX	(2 * YONDER_NODE_MAX / sizeof(struct yonder_entry))

bool yonder_inner_valid(const struct yonder_format *fmt, const struct yonder_node *node);

/* The entry for @place, which lies within the node's fences. */
u32 yonder_inner_search(const struct yonder_node *node, struct yonder_place place);

/* Append the entries to the @nr in @children. Returns the new number. */
u32 yonder_inner_unpack(const struct yonder_node *node, struct yonder_child *children, u32 nr);
u32 yonder_inner_size(const struct yonder_fences *fences, const struct yonder_child *children,
		      u32 nr);
void yonder_inner_build(const struct yonder_format *fmt, struct yonder_node *node,
			const struct yonder_header *header,
			const struct yonder_child *children, u32 nr);

/* Buckets: bucket.c */

/*
 * Where a leaf's buckets are and how they verify. It follows from the leaf's
 * pointer and fences, so the parent's entry is enough to read one bucket; and
 * a bucket that verifies proves that entry current.
 */
struct yonder_leaf_layout {
	u64 ptr;
	u64 seed;
	u16 prefix_len;
	u16 nr_buckets;
	u16 bucket_size;
	u16 start;
};

/* A record in place. With @far, its value is a struct yonder_far_value. */
struct yonder_rec {
	const u8 *suffix;
	const u8 *value;
	u16 suffix_len;
	u8 value_len;
	bool far;
};

static inline u32 yonder_bucket_for(const struct yonder_leaf_layout *layout, u64 hash)
{
	u32 salt = (layout->ptr >> YONDER_PTR_SALT_SHIFT) % YONDER_PTR_SALTS;

	return ((hash >> (6 * salt)) & 0xffff) * layout->nr_buckets >> 16;
}

static inline u32 yonder_bucket_offset(const struct yonder_leaf_layout *layout, u32 bucket)
{
	return layout->start + bucket * layout->bucket_size;
}

static inline u64 yonder_bucket_seed(const struct yonder_leaf_layout *layout, u32 bucket)
{
	return layout->seed + (bucket + 1) * 0x9e3779b97f4a7c15ULL;
}

static inline struct yonder_bucket *yonder_leaf_bucket(const struct yonder_leaf_layout *layout,
						       const void *leaf, u32 bucket)
{
	return (void *)((const u8 *)leaf + yonder_bucket_offset(layout, bucket));
}

/* The bytes of a bucket that count. */
static inline u32 yonder_bucket_len(const struct yonder_bucket *bucket)
{
	return sizeof(*bucket) + le16_to_cpu(bucket->used);
}

static inline const u8 *yonder_bucket_end(const struct yonder_bucket *bucket)
{
	return bucket->records + le16_to_cpu(bucket->used);
}

static inline u32 yonder_rec_size(u32 suffix_len, u32 value_len)
{
	return 2 + (suffix_len >= 0x80) + suffix_len + value_len;
}

/* Decode the record at @pos. Returns where the next one starts. */
static inline const u8 *yonder_rec_decode(const u8 *pos, struct yonder_rec *rec)
{
	u32 len = *pos++;

	if (len & 0x80)
		len = (len & 0x7f) << 8 | *pos++;
	rec->far = *pos == YONDER_VALUE_FAR;
	rec->value_len = rec->far ? sizeof(struct yonder_far_value) : *pos;
	rec->suffix_len = len;
	rec->suffix = pos + 1;
	rec->value = rec->suffix + len;
	return rec->value + rec->value_len;
}

static inline struct yonder_key yonder_rec_suffix(const struct yonder_rec *rec)
{
	return (struct yonder_key){ rec->suffix, rec->suffix_len };
}

static inline const struct yonder_far_value *yonder_rec_far(const struct yonder_rec *rec)
{
	return (const void *)rec->value;
}

static inline u32 yonder_rec_value_len(const struct yonder_rec *rec)
{
	return rec->far ? le32_to_cpu(yonder_rec_far(rec)->len) : rec->value_len;
}

/* A value this short is no longer than a pointer to it would be, or hardly. */
#define YONDER_VALUE_SHORT	24

static inline bool yonder_value_is_far(const struct yonder_format *fmt, u32 key_len, u32 value_len)
{
	return value_len > YONDER_VALUE_SHORT && key_len + value_len > fmt->node_size / 32;
}

static inline u32 yonder_far_offset(u64 ptr)
{
	return ((ptr >> YONDER_PTR_VALUE_SHIFT) & (BIT(YONDER_PTR_VALUE_BITS) - 1)) * 64;
}

static inline u64 yonder_far_sum(const struct yonder_format *fmt, u64 ptr, const void *value,
				 u32 len)
{
	return xxh64(value, len, fmt->seed ^ ptr);
}

/* The largest bucket that is not a whole leaf; one WRITE of it is one packet. */
static inline u32 yonder_bucket_max(const struct yonder_format *fmt)
{
	return fmt->node_size / 4;
}

void yonder_leaf_layout_init(struct yonder_leaf_layout *layout, const struct yonder_format *fmt,
			     u64 ptr, const struct yonder_fences *fences);
void yonder_leaf_layout_of(struct yonder_leaf_layout *layout, const struct yonder_format *fmt,
			   const struct yonder_node *leaf);

/* Well formed; and for valid, matching its checksum too. */
bool yonder_bucket_well_formed(const struct yonder_format *fmt,
			       const struct yonder_leaf_layout *layout,
			       const struct yonder_bucket *bucket);
bool yonder_bucket_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			 u32 nr, const struct yonder_bucket *bucket);
void yonder_bucket_seal(const struct yonder_leaf_layout *layout, u32 nr,
			struct yonder_bucket *bucket);
bool yonder_bucket_find(const struct yonder_bucket *bucket, struct yonder_key suffix,
			struct yonder_rec *rec);
void yonder_bucket_remove(struct yonder_bucket *bucket, const struct yonder_rec *rec);

/* Append a record, for the caller to fill in its key's suffix and its value there. */
u8 *yonder_bucket_grow(struct yonder_bucket *bucket, u32 suffix_len, u32 value_len, bool far);

void yonder_bucket_add(struct yonder_bucket *bucket, const struct yonder_rec *rec);

/* Put @rec in the place of @old, if any. False if there is no room. */
bool yonder_bucket_set(const struct yonder_leaf_layout *layout, struct yonder_bucket *bucket,
		       const struct yonder_rec *old, const struct yonder_rec *rec);

/* Whole leaves: leaf.c */

/* A record, unpacked for sorting or rebuilding. */
struct yonder_leaf_item {
	struct yonder_rec rec;
	const u8 *prefix;
	u64 hash;
	u16 prefix_len;
	u16 room;	/* value bytes to plan for; with no rec.value, only that */
};

/* More than a leaf holds: only 257 keys are shorter than two bytes. */
#define YONDER_ITEMS_MAX	(YONDER_NODE_MAX / 3)

struct yonder_items {
	u32 nr;
	u64 order[YONDER_ITEMS_MAX];	/* the low 16 bits index @item */
	u64 unsorted[YONDER_ITEMS_MAX];
	struct yonder_leaf_item item[YONDER_ITEMS_MAX];
	u8 key[YONDER_KEY_MAX];
};

/* The items from @first up to @end, in order. */
struct yonder_item_range {
	struct yonder_items *items;
	u32 first;
	u32 end;
};

static inline struct yonder_leaf_item *yonder_items_at(struct yonder_items *items, u32 i)
{
	return &items->item[items->order[i] & 0xffff];
}

/* Whether these bytes have the valid header of the leaf with @seed; and its layout. */
bool yonder_leaf_is(const struct yonder_format *fmt, const struct yonder_node *leaf, u64 seed,
		    struct yonder_leaf_layout *layout);

/* Every bucket of a leaf whose header is valid. */
bool yonder_leaf_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
		       const struct yonder_node *leaf);

/* Bytes of records. Safe on any bytes, and then merely a guess. */
u32 yonder_leaf_used(const struct yonder_leaf_layout *layout, const void *leaf);

/* Add a leaf's records, unsorted. False if there are too many. */
bool yonder_items_gather(struct yonder_items *items, const struct yonder_leaf_layout *layout,
			 const struct yonder_node *leaf);
struct yonder_leaf_item *yonder_items_add(struct yonder_items *items, const struct yonder_rec *rec,
					  const u8 *prefix, u32 prefix_len);

/* What a scan wants of one leaf. The bounds come without its prefix. */
struct yonder_bounds {
	struct yonder_key from;
	struct yonder_key to;
	bool has_from;
	bool has_to;
	bool after;
};

/* Drop the items out of bounds. Their order is undefined until they are sorted. */
void yonder_items_filter(struct yonder_items *items, const struct yonder_bounds *bounds);

/* Sort items that all have one prefix. */
void yonder_items_sort(struct yonder_items *items);
void yonder_items_hash(struct yonder_items *items, const struct yonder_format *fmt);

/* Copy out a whole key, from byte @skip on. */
void yonder_item_key(const struct yonder_leaf_item *item, u32 skip, u8 *buf);

/* Bytes that a run would take between @fences. */
u32 yonder_items_size(struct yonder_item_range range, const struct yonder_fences *fences);

/*
 * Find a shape in which hashed items fit, and put it in @header->self. With
 * @strict, only buckets of the size that suits the records will do; without,
 * it fails only if their bytes do not fit.
 */
bool yonder_leaf_plan(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_item_range range, bool strict);

/* Where a run must end to fit buckets of the size that suits it; or after @least bytes. */
u32 yonder_leaf_holds(const struct yonder_format *fmt, const struct yonder_header *header,
		      struct yonder_item_range range, u32 least);
void yonder_leaf_build(const struct yonder_format *fmt, struct yonder_node *leaf,
		       const struct yonder_header *header, struct yonder_item_range range);

#endif /* _YONDER_FORMAT_NODE_H */
