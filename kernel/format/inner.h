/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Inner nodes: sorted entries that are searched where they lie. Each carries
 * four bytes of its separator as a number, which settles most comparisons.
 */
#ifndef _YONDER_FORMAT_INNER_H
#define _YONDER_FORMAT_INNER_H

#include "format/node.h"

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

/* Room for the entries of two nodes, or for those of one and all that an update adds. */
#define YONDER_CHILDREN_MAX	(2 * YONDER_NODE_MAX / sizeof(struct yonder_entry))

/* The part of yonder_node_valid() that checks the entries. */
bool yonder_inner_valid(const struct yonder_format *fmt, const struct yonder_node *node);

/* The entry for @place. If that lies outside the node's fences, any entry. */
u32 yonder_inner_search(const struct yonder_node *node, const struct yonder_place *place);

/* Whether @place, for which a search has given entry @i, lies within the node's fences. */
static __always_inline bool yonder_inner_covers(const struct yonder_node *node,
						const struct yonder_place *place, u32 i)
{
	struct yonder_key prefix = { node->fences, le16_to_cpu(node->prefix_len) };
	struct yonder_fences fences;

	/* The search has found separators on both sides, but has compared no prefix. */
	if (likely(i && i + 1 < yonder_inner_count(node)))
		return yonder_key_common(place->key, prefix) == prefix.len;
	fences = yonder_node_fences(node);
	return !yonder_place_side(*place, &fences);
}

/* Append the entries to the @nr in @children. Returns the new number. */
u32 yonder_inner_unpack(const struct yonder_node *node, struct yonder_child *children, u32 nr);

/* The bytes that an inner node with these fences and children takes. */
u32 yonder_inner_size(const struct yonder_fences *fences, const struct yonder_child *children,
		      u32 nr);
void yonder_inner_build(const struct yonder_format *fmt, struct yonder_node *node,
			const struct yonder_header *header,
			const struct yonder_child *children, u32 nr);

#endif /* _YONDER_FORMAT_INNER_H */
