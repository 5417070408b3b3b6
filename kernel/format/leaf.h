/* SPDX-License-Identifier: GPL-2.0-only */
/* Whole leaves: taking them apart, and choosing a shape to put them together in. */
#ifndef _YONDER_FORMAT_LEAF_H
#define _YONDER_FORMAT_LEAF_H

#include "format/bucket.h"

/* A record, unpacked for building a leaf. */
struct yonder_leaf_item {
	struct yonder_rec rec;
	const u8 *prefix;
	u64 hash;
	u16 prefix_len;
	u16 room;	/* value bytes to plan for; with no rec.value, nothing is stored */
	u16 size;	/* in a leaf with the fences that it was last measured for */
};

/* More than a leaf holds: only 257 keys are shorter than two bytes. */
#define YONDER_ITEMS_MAX	(YONDER_NODE_MAX / 3)

struct yonder_items {
	struct yonder_leaf_item *item;
	u32 nr;
};

static inline struct yonder_items yonder_items_first(struct yonder_items items, u32 nr)
{
	return (struct yonder_items){ items.item, nr };
}

/* Which shapes yonder_leaf_plan() may choose. */
enum yonder_fit {
	YONDER_FIT_ANY,		/* it fails only if the records' bytes do not fit */
	YONDER_FIT_SUITED,	/* only buckets of the size that suits the records */
	YONDER_FIT_ROOMY,	/* only those, and each must have some room left */
};

/* Whether @leaf has the valid header of the leaf with @seed. If so, this sets @layout. */
bool yonder_leaf_is(const struct yonder_format *fmt, const struct yonder_node *leaf, u64 seed,
		    struct yonder_leaf_layout *layout);

/* Verify every bucket of a leaf whose header is valid. */
bool yonder_leaf_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
		       const struct yonder_node *leaf);

/* The bytes that a leaf's records take. Safe on an unverified leaf, but then only a guess. */
u32 yonder_leaf_used(const struct yonder_leaf_layout *layout, const void *leaf);

/* Close the gaps in any @node, for a call. Returns its length. It may be garbage, or torn. */
u32 yonder_node_pack(const struct yonder_format *fmt, struct yonder_node *node);

/* Open them again, given any @len bytes. Returns how many to store, or zero if it cannot. */
u32 yonder_node_unpack(const struct yonder_format *fmt, struct yonder_node *node, u32 len);

/* Append a leaf's records, unsorted. False if that would make more than YONDER_ITEMS_MAX. */
bool yonder_items_gather(struct yonder_items *items, const struct yonder_format *fmt,
			 const struct yonder_node *leaf);

/* Copy out a whole key, from byte @skip on. */
void yonder_item_key(const struct yonder_leaf_item *item, u32 skip, u8 *buf);

/* Measure the items for a leaf with @fences, and return the bytes that they would take. */
u32 yonder_items_measure(struct yonder_items items, const struct yonder_fences *fences);

/* Whether the items fit a leaf of the shape in @header->self. */
bool yonder_leaf_fits(const struct yonder_format *fmt, const struct yonder_header *header,
		      struct yonder_items items);

/* Find a shape in which the items fit, and put it in @header->self. */
bool yonder_leaf_plan(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, enum yonder_fit fit);

/*
 * How many of the items have a roomy fit, or else how many take up to @least bytes.
 * The salt that holds the most goes in @header->self, where a plan tries it first.
 */
u32 yonder_leaf_holds(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, u32 least);

/* Build and seal a leaf, in the shape that yonder_leaf_plan() has chosen. */
void yonder_leaf_build(const struct yonder_format *fmt, struct yonder_node *leaf,
		       const struct yonder_header *header, struct yonder_items items);

#endif /* _YONDER_FORMAT_LEAF_H */
