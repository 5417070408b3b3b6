// SPDX-License-Identifier: GPL-2.0-only
/* The header that leaves and inner nodes share. */
#include "format/bucket.h"
#include "format/inner.h"

bool yonder_format_init(struct yonder_format *fmt, u32 node_shift, u64 seed)
{
	if (node_shift < YONDER_NODE_SHIFT_MIN || node_shift > YONDER_NODE_SHIFT_MAX)
		return false;
	fmt->seed = seed;
	fmt->node_shift = node_shift;
	fmt->node_size = 1U << node_shift;
	return true;
}

static u64 node_sum(const struct yonder_format *fmt, const struct yonder_node *node)
{
	return xxh64((const u8 *)node + sizeof(node->sum),
		     le16_to_cpu(node->len) - sizeof(node->sum), ~fmt->seed);
}

bool yonder_node_valid(const struct yonder_format *fmt, const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	u32 len = le16_to_cpu(node->len);

	if (fences.low.len > yonder_key_max(fmt) || fences.high.len > yonder_key_max(fmt) ||
	    len < yonder_header_size(&fences) || len > fmt->node_size ||
	    le64_to_cpu(node->sum) != node_sum(fmt, node))
		return false;

	if (node->level > YONDER_LEVEL_MAX || node->flags & ~YONDER_NODE_FROZEN ||
	    !fences.high.len != !node->right || yonder_node_right(node) & YONDER_PTR_SHAPE ||
	    le16_to_cpu(node->prefix_len) != yonder_key_common(fences.low, fences.high))
		return false;
	if (fences.high.len && yonder_key_cmp(fences.low, fences.high) >= 0)
		return false;

	return node->level ? yonder_inner_valid(fmt, node) : len == yonder_header_size(&fences);
}

void yonder_node_init(const struct yonder_format *fmt, struct yonder_node *node,
		      const struct yonder_header *header)
{
	const struct yonder_fences *fences = &header->fences;

	memset(node, 0, fmt->node_size);
	node->self = cpu_to_le64(header->self);
	node->right = cpu_to_le64(yonder_ptr_identity(header->right));
	node->len = cpu_to_le16(yonder_header_size(fences));
	node->low_len = cpu_to_le16(fences->low.len);
	node->high_len = cpu_to_le16(fences->high.len);
	node->prefix_len = cpu_to_le16(yonder_key_common(fences->low, fences->high));
	node->level = header->level;
	if (fences->low.len)
		memcpy(node->fences, fences->low.data, fences->low.len);
	if (fences->high.len)
		memcpy(node->fences + fences->low.len, fences->high.data, fences->high.len);
}

void yonder_node_seal(const struct yonder_format *fmt, struct yonder_node *node)
{
	node->sum = cpu_to_le64(node_sum(fmt, node));
}

void yonder_node_restamp(const struct yonder_format *fmt, struct yonder_node *node,
			 u64 self, u8 flags)
{
	struct yonder_leaf_layout layout;

	node->self = cpu_to_le64(self);
	node->flags = flags;
	yonder_node_seal(fmt, node);
	if (node->level)
		return;

	yonder_leaf_layout_of(&layout, fmt, node);
	for (u32 i = 0; i < layout.nr_buckets; i++)
		yonder_bucket_seal(&layout, i, yonder_leaf_bucket(&layout, node, i));
}
