// SPDX-License-Identifier: GPL-2.0-only
#include <linux/log2.h>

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

/* The entry for @place among those up to @last, whose head it has. */
static noinline u32 search_tied(const struct yonder_node *node, const struct yonder_place *place,
				u32 last)
{
	const struct yonder_entry *entries = yonder_inner_entries(node);
	u32 first = 0;

	/* A tie is with that one entry as a rule, or else with many. */
	if (yonder_place_reaches(*place, yonder_inner_key(node, last)))
		return last;
	for (u32 end = last; end - first > 1;) {
		u32 middle = first + (end - first) / 2;

		if (entries[middle].head != entries[last].head ||
		    yonder_place_reaches(*place, yonder_inner_key(node, middle)))
			first = middle;
		else
			end = middle;
	}
	return first;
}

u32 yonder_inner_search(const struct yonder_node *node, const struct yonder_place *place)
{
	const struct yonder_entry *entries = yonder_inner_entries(node), *at = entries, *probe;
	size_t count = yonder_inner_count(node), step;
	u32 head;

	if (count == 1 || unlikely(!place->key.len && place->before))
		return count - 1;

	/* The last entry whose head is no higher. The first step leaves a power of two to halve. */
	head = key_head(place->key, le16_to_cpu(node->prefix_len));
	step = rounddown_pow_of_two(count - 1);
	probe = entries + count - step;
	for (step *= sizeof(*at); step >= sizeof(*at); probe = (const void *)at + step) {
		if (le32_to_cpu(probe->head) <= head)
			at = probe;
		step /= 2;
	}
	if (unlikely(le32_to_cpu(at->head) == head) && at != entries)
		return search_tied(node, place, at - entries);
	return at - entries;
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
