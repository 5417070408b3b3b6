/* SPDX-License-Identifier: GPL-2.0-only */
/* Whole leaves: taking them apart, and choosing a shape to put them together in. */
#ifndef _YONDER_FORMAT_LEAF_H
#define _YONDER_FORMAT_LEAF_H

#include "format/bucket.h"

/* A record, unpacked for sorting or rebuilding. */
struct yonder_leaf_item {
	struct yonder_rec rec;
	const u8 *prefix;
	u64 hash;
	u16 prefix_len;
	u16 room;	/* value bytes to plan for; with no rec.value, nothing is stored */
};

/* More than a leaf holds: only 257 keys are shorter than two bytes. */
#define YONDER_ITEMS_MAX	(YONDER_NODE_MAX / 3)

/* Scratch space for the records of a leaf or two. */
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

/* Whether @leaf has the valid header of the leaf with @seed. If so, this sets @layout. */
bool yonder_leaf_is(const struct yonder_format *fmt, const struct yonder_node *leaf, u64 seed,
		    struct yonder_leaf_layout *layout);

/* Verify every bucket of a leaf whose header is valid. */
bool yonder_leaf_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
		       const struct yonder_node *leaf);

/* The bytes that a leaf's records take. Safe on an unverified leaf, but then only a guess. */
u32 yonder_leaf_used(const struct yonder_leaf_layout *layout, const void *leaf);

/* Add a leaf's records, unsorted. False if there are too many. */
bool yonder_items_gather(struct yonder_items *items, const struct yonder_leaf_layout *layout,
			 const struct yonder_node *leaf);
struct yonder_leaf_item *yonder_items_add(struct yonder_items *items, const struct yonder_rec *rec,
					  const u8 *prefix, u32 prefix_len);

/* Sort items that all have one prefix. */
void yonder_items_sort(struct yonder_items *items);
void yonder_items_hash(struct yonder_items *items, const struct yonder_format *fmt);

/* Copy out a whole key, from byte @skip on. */
void yonder_item_key(const struct yonder_leaf_item *item, u32 skip, u8 *buf);

/* The whole key of sorted item @at. It lasts until the next use of @items. */
struct yonder_key yonder_items_key(struct yonder_items *items, u32 at);

/* The bytes that the items would take in a leaf with @fences. */
u32 yonder_items_size(struct yonder_item_range range, const struct yonder_fences *fences);

/*
 * Find a shape in which hashed items fit, and put it in @header->self. With
 * @strict, only buckets of the size that suits the records will do; without,
 * it fails only if their bytes do not fit.
 */
bool yonder_leaf_plan(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_item_range range, bool strict);

/* Where @range must end to fit buckets of the size that suits it, but not before @least bytes. */
u32 yonder_leaf_holds(const struct yonder_format *fmt, const struct yonder_header *header,
		      struct yonder_item_range range, u32 least);

/* Build and seal a leaf, in the shape that yonder_leaf_plan() has chosen. */
void yonder_leaf_build(const struct yonder_format *fmt, struct yonder_node *leaf,
		       const struct yonder_header *header, struct yonder_item_range range);

#endif /* _YONDER_FORMAT_LEAF_H */
