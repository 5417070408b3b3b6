/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A leaf's records in the order of their keys. They stay where they are, as a bucket would have
 * them, and an array of offsets gives the order. So a scan treats alike a leaf that it has read,
 * a server's answer, and a copy in the cache.
 */
#ifndef _YONDER_FORMAT_SORTED_H
#define _YONDER_FORMAT_SORTED_H

#include "format/bucket.h"

/* A record takes two bytes or more. */
#define YONDER_SORTED_MAX	(YONDER_NODE_MAX / 2)

/* Some or all of the records of a leaf. It borrows all that it points to. */
struct yonder_sorted {
	struct yonder_fences fences;
	const u8 *base;
	const u16 *at;		/* where each record starts, from @base */
	u32 nr;
	u32 prefix_len;
};

/* What a scan wants of one leaf. The bounds come without its prefix. */
struct yonder_leaf_bounds {
	struct yonder_key from;
	struct yonder_key to;
	bool has_from;
	bool has_to;
	bool after;
};

static inline bool yonder_bounds_hold(const struct yonder_leaf_bounds *bounds,
				      struct yonder_key suffix)
{
	return (!bounds->has_from || yonder_key_cmp(suffix, bounds->from) >= bounds->after) &&
	       (!bounds->has_to || yonder_key_cmp(suffix, bounds->to) < 0);
}

/* A struct yonder_sorted in one piece. The offsets are followed by the fences and the records. */
struct yonder_sorted_copy {
	u16 nr;
	u16 prefix_len;
	u16 low_len;
	u16 high_len;
	u16 at[];
};

#define YONDER_SORTED_COPY_MAX \
	(sizeof(struct yonder_sorted_copy) + YONDER_SORTED_MAX * sizeof(u16) + YONDER_NODE_MAX)

/* Scratch space for sorting one leaf. */
struct yonder_sorter {
	u32 nr;			/* records that are within the bounds */
	u32 total;		/* records in the leaf */
	u16 at[YONDER_SORTED_MAX];
	union {
		u64 order[YONDER_SORTED_MAX];
		u8 bucket[YONDER_NODE_MAX];	/* the records of a copy that is being edited */
	};
	union {
		u64 heads[YONDER_SORTED_MAX];
		u8 copy[YONDER_SORTED_COPY_MAX];	/* free once the leaf is sorted */
	};
};

/* A key's head is its first six bytes, as the top of a number. The rest is free for a tag. */
#define YONDER_HEAD_TAG		0xffff

static inline u64 yonder_key_head(struct yonder_key key)
{
	u64 head = 0;

	if (key.len >= 6)
		return (u64)get_unaligned_be32(key.data) << 32 |
		       (u64)get_unaligned_be16(key.data + 4) << 16;
	for (u32 i = 0; i < key.len; i++)
		head |= (u64)key.data[i] << (56 - 8 * i);
	return head;
}

/* The whole key behind a head with @tag. */
typedef struct yonder_key (*yonder_tag_fn)(const void *arg, u32 tag);

/* Sort @nr tagged @heads into @order. Only ties need @key_of. */
void yonder_sort_heads(const u64 *heads, u64 *order, u32 nr, yonder_tag_fn key_of, const void *arg);

/* Find the records of a valid leaf that lie within @bounds, and count them. */
void yonder_sorter_gather(struct yonder_sorter *sorter, const struct yonder_leaf_layout *layout,
			  const struct yonder_node *leaf, const struct yonder_leaf_bounds *bounds);

/* Sort what has been gathered from @leaf. */
struct yonder_sorted yonder_sorter_sort(struct yonder_sorter *sorter,
					const struct yonder_node *leaf);

/* The records of a well-formed @bucket of @leaf, which are in order already. */
struct yonder_sorted yonder_sorter_list(struct yonder_sorter *sorter,
					const struct yonder_node *leaf,
					const struct yonder_bucket *bucket);

static inline void yonder_sorted_rec(const struct yonder_sorted *sorted, u32 i,
				     struct yonder_rec *rec)
{
	yonder_rec_decode(sorted->base + sorted->at[i], rec);
}

/* How many records lie before @suffix or, with @after, not past it. */
u32 yonder_sorted_search(const struct yonder_sorted *sorted, struct yonder_key suffix, bool after);

/* Whether there is a record @i, and it has @suffix. */
static inline bool yonder_sorted_is(const struct yonder_sorted *sorted, u32 i,
				    struct yonder_key suffix)
{
	struct yonder_rec rec;

	if (i == sorted->nr)
		return false;
	yonder_sorted_rec(sorted, i, &rec);
	return yonder_key_equal(yonder_rec_suffix(&rec), suffix);
}

/* Leave out the first @first records, and those from @end on. */
static inline void yonder_sorted_slice(struct yonder_sorted *sorted, u32 first, u32 end)
{
	sorted->at += first;
	sorted->nr = end - first;
}

void yonder_sorted_clip(struct yonder_sorted *sorted, const struct yonder_leaf_bounds *bounds);

/* Write the records out one after another, or with @keys_only their keys. Returns the bytes. */
u32 yonder_sorted_pack(const struct yonder_sorted *sorted, u8 *to, bool keys_only);

/* Make a copy that borrows nothing, of at most YONDER_SORTED_COPY_MAX bytes. Returns its length. */
u32 yonder_sorted_save(const struct yonder_sorted *sorted, struct yonder_sorted_copy *copy);

static inline struct yonder_sorted yonder_sorted_of(const struct yonder_sorted_copy *copy)
{
	const u8 *low = (const u8 *)&copy->at[copy->nr], *high = low + copy->low_len;

	return (struct yonder_sorted){
		.fences = { { low, copy->low_len }, { high, copy->high_len } },
		.base = high + copy->high_len,
		.at = copy->at,
		.nr = copy->nr,
		.prefix_len = copy->prefix_len,
	};
}

/* Take @copy into @sorter, for yonder_sorter_set(). The fences stay borrowed. */
struct yonder_sorted yonder_sorter_edit(struct yonder_sorter *sorter,
					const struct yonder_sorted_copy *copy);

/* Store @rec in @sorted or, with @remove, make its key absent. False if there is no room. */
bool yonder_sorter_set(struct yonder_sorter *sorter, struct yonder_sorted *sorted,
		       const struct yonder_rec *rec, bool remove);

#endif /* _YONDER_FORMAT_SORTED_H */
