// SPDX-License-Identifier: GPL-2.0-only
#include "format/inner.h"

static u32 key_head(struct yonder_key key, u32 prefix_len)
{
	u32 head = 0, i;

	if (key.len >= prefix_len + 4)
		return get_unaligned_be32(key.data + prefix_len);
	for (i = prefix_len; i < prefix_len + 4; i++)
		head = head << 8 | (i < key.len ? key.data[i] : 0);
	return head;
}

static u32 entries_end(const struct yonder_fences *fences, u32 nr)
{
	return ((yonder_header_size(fences) + 7) & ~7U) + nr * sizeof(struct yonder_entry);
}

bool yonder_inner_valid(const struct yonder_format *fmt, const struct yonder_node *node)
{
	const struct yonder_entry *entries = yonder_inner_entries(node);
	struct yonder_fences fences = yonder_node_fences(node);
	u32 count = yonder_inner_count(node), i;
	u32 end = entries_end(&fences, count);
	struct yonder_key last = fences.low;

	if (!count || end > le16_to_cpu(node->len) ||
	    le16_to_cpu(entries[0].offset) != sizeof(*node) || entries[0].len != node->low_len)
		return false;

	for (i = 1; i < count; i++) {
		u32 len = le16_to_cpu(entries[i].len);
		struct yonder_key key;

		if (le16_to_cpu(entries[i].offset) != end || len > yonder_key_max(fmt) ||
		    end + len > le16_to_cpu(node->len))
			return false;
		key = yonder_inner_key(node, i);
		if (yonder_key_cmp(last, key) >= 0 ||
		    le32_to_cpu(entries[i].head) != key_head(key, le16_to_cpu(node->prefix_len)))
			return false;
		end += len;
		last = key;
	}
	return !fences.high.len || yonder_key_cmp(last, fences.high) < 0;
}

u32 yonder_inner_search(const struct yonder_node *node, struct yonder_place place)
{
	const struct yonder_entry *entries = yonder_inner_entries(node);
	u32 head, at = 0, span = yonder_inner_count(node);

	if (place.before && !place.key.len)
		return span - 1;

	head = key_head(place.key, le16_to_cpu(node->prefix_len));
	while (span > 1) {
		u32 half = span / 2, other = le32_to_cpu(entries[at + half].head);
		bool right = head > other;

		if (unlikely(head == other))
			right = yonder_place_reaches(place, yonder_inner_key(node, at + half));
		at += right ? half : 0;
		span -= half;
	}
	return at;
}

u32 yonder_inner_unpack(const struct yonder_node *node, struct yonder_child *children, u32 nr)
{
	for (u32 i = 0; i < yonder_inner_count(node); i++) {
		children[nr].key = yonder_inner_key(node, i);
		children[nr].ptr = yonder_inner_child(node, i);
		/* Only a first entry must stay when its node has gone. */
		if (children[nr].ptr || !nr)
			nr++;
	}
	return nr;
}

u32 yonder_inner_size(const struct yonder_fences *fences, const struct yonder_child *children,
		      u32 nr)
{
	u32 size = entries_end(fences, nr), i;

	for (i = 1; i < nr; i++)
		size += children[i].key.len;
	return size;
}

void yonder_inner_build(const struct yonder_format *fmt, struct yonder_node *node,
			const struct yonder_header *header,
			const struct yonder_child *children, u32 nr)
{
	u32 end = entries_end(&header->fences, nr), i;
	struct yonder_entry *entries;

	yonder_node_init(fmt, node, header);
	entries = (struct yonder_entry *)yonder_inner_entries(node);
	entries[0].child = cpu_to_le64(children[0].ptr);
	entries[0].offset = cpu_to_le16(sizeof(*node));
	entries[0].len = node->low_len;

	for (i = 1; i < nr; i++) {
		struct yonder_key key = children[i].key;

		entries[i].child = cpu_to_le64(children[i].ptr);
		entries[i].head = cpu_to_le32(key_head(key, le16_to_cpu(node->prefix_len)));
		entries[i].offset = cpu_to_le16(end);
		entries[i].len = cpu_to_le16(key.len);
		memcpy((u8 *)node + end, key.data, key.len);
		end += key.len;
	}
	node->count = cpu_to_le16(nr);
	node->len = cpu_to_le16(end);
	yonder_node_seal(fmt, node);
}
