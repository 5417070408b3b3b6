// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/limits.h>

#include "format/leaf.h"
#include "format/sorted.h"

/* Buckets of fewer records overflow while the leaf is still half empty. */
#define RECORDS_PER_BUCKET	10
#define RECORDS_PER_BUCKET_MIN	6

#define BUCKETS_MAX		16

/* A roomy fit leaves this part of each bucket free, which is about one record. */
#define HEADROOM_SHARE		12

bool yonder_leaf_is(const struct yonder_format *fmt, const struct yonder_node *leaf, u64 seed,
		    struct yonder_leaf_layout *layout)
{
	if (!yonder_node_valid(fmt, leaf) || leaf->level)
		return false;
	yonder_leaf_layout_of(layout, fmt, leaf);
	return layout->seed == seed;
}

bool yonder_leaf_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
		       const struct yonder_node *leaf)
{
	for (u32 i = 0; i < layout->nr_buckets; i++)
		if (!yonder_bucket_valid(fmt, layout, i, yonder_leaf_bucket(layout, leaf, i)))
			return false;
	return true;
}

u32 yonder_leaf_used(const struct yonder_leaf_layout *layout, const void *leaf)
{
	u32 used = 0, i;

	for (i = 0; i < layout->nr_buckets; i++)
		used += le16_to_cpu(yonder_leaf_bucket(layout, leaf, i)->used);
	return used;
}

/* Whether the header is sane enough to say which bytes of the node are in use. */
static bool header_bounded(const struct yonder_format *fmt, const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	u32 len = le16_to_cpu(node->len);

	if (node->level)
		return len >= sizeof(*node) && len <= fmt->node_size;
	return fences.low.len <= yonder_key_max(fmt) && fences.high.len <= yonder_key_max(fmt) &&
	       len == yonder_header_size(&fences);
}

u32 yonder_node_pack(const struct yonder_format *fmt, struct yonder_node *node)
{
	u32 len = le16_to_cpu(node->len), i;
	struct yonder_leaf_layout layout;

	if (!header_bounded(fmt, node))
		return fmt->node_size;
	if (node->level)
		return len;

	yonder_leaf_layout_of(&layout, fmt, node);
	for (i = 0; i < layout.nr_buckets; i++)
		if (yonder_bucket_len(yonder_leaf_bucket(&layout, node, i)) > layout.bucket_size)
			return fmt->node_size;
	for (i = 0; i < layout.nr_buckets; i++) {
		const struct yonder_bucket *bucket = yonder_leaf_bucket(&layout, node, i);
		u32 used = yonder_bucket_len(bucket);

		memmove((u8 *)node + len, bucket, used);
		len += used;
	}
	return len;
}

u32 yonder_node_unpack(const struct yonder_format *fmt, struct yonder_node *node, u32 len)
{
	u32 end = fmt->node_size, i;
	u16 at[YONDER_BUCKETS_MAX + 1];
	struct yonder_leaf_layout layout;
	u8 *bytes = (u8 *)node;

	if (len == fmt->node_size)
		return len;
	if (len < sizeof(*node) || len > fmt->node_size || !header_bounded(fmt, node))
		return 0;
	at[0] = le16_to_cpu(node->len);
	if (node->level || at[0] > len)
		return at[0] == len ? len : 0;

	yonder_leaf_layout_of(&layout, fmt, node);
	for (i = 0; i < layout.nr_buckets; i++) {
		const struct yonder_bucket *bucket = (const void *)(bytes + at[i]);

		if (len - at[i] < sizeof(*bucket) ||
		    yonder_bucket_len(bucket) > min_t(u32, layout.bucket_size, len - at[i]))
			return 0;
		at[i + 1] = at[i] + yonder_bucket_len(bucket);
	}
	if (at[i] != len)
		return 0;

	while (i--) {
		u32 start = yonder_bucket_offset(&layout, i), used = at[i + 1] - at[i];

		memmove(bytes + start, bytes + at[i], used);
		memset(bytes + start + used, 0, end - start - used);
		end = start;
	}
	memset(bytes + at[0], 0, end - at[0]);
	return fmt->node_size;
}

static u32 item_key_len(const struct yonder_leaf_item *item)
{
	return item->prefix_len + item->rec.suffix_len;
}

static __always_inline void item_key(const struct yonder_leaf_item *item, u32 skip, u8 *buf)
{
	if (skip < item->prefix_len) {
		yonder_copy_short(buf, item->prefix + skip, item->prefix_len - skip);
		buf += item->prefix_len - skip;
		skip = item->prefix_len;
	}
	yonder_copy_short(buf, item->rec.suffix + skip - item->prefix_len,
			  item_key_len(item) - skip);
}

void yonder_item_key(const struct yonder_leaf_item *item, u32 skip, u8 *buf)
{
	item_key(item, skip, buf);
}

bool yonder_items_gather(struct yonder_items *items, const struct yonder_format *fmt,
			 const struct yonder_node *leaf)
{
	struct yonder_leaf_layout layout;
	u8 bytes[YONDER_KEY_MAX];
	struct yonder_key key = { bytes };

	yonder_leaf_layout_of(&layout, fmt, leaf);
	for (u32 i = 0; i < layout.nr_buckets; i++) {
		const struct yonder_bucket *bucket = yonder_leaf_bucket(&layout, leaf, i);
		const u8 *pos = bucket->records, *end = yonder_bucket_end(bucket);

		while (pos < end) {
			struct yonder_leaf_item *item = &items->item[items->nr];

			if (items->nr == YONDER_ITEMS_MAX)
				return false;
			pos = yonder_rec_decode(pos, &item->rec);
			item->prefix = leaf->fences;
			item->prefix_len = layout.prefix_len;
			item->room = item->rec.value_len;
			item_key(item, 0, bytes);
			key.len = item_key_len(item);
			item->hash = yonder_key_hash(fmt, key);
			items->nr++;
		}
	}
	return true;
}

u32 yonder_items_measure(struct yonder_items items, const struct yonder_fences *fences)
{
	u32 prefix_len = yonder_key_common(fences->low, fences->high), size = 0;

	for (struct yonder_leaf_item *item = items.item; item < items.item + items.nr; item++) {
		/* A key shorter than the prefix lies outside the fences, and fits no leaf. */
		if (unlikely(item_key_len(item) < prefix_len))
			item->size = YONDER_NODE_MAX;
		else
			item->size = yonder_rec_size(item_key_len(item) - prefix_len, item->room);
		size += item->size;
	}
	return size;
}

/* How many of the measured items fit the leaf @ptr. @skew grows with how unevenly they do. */
static u32 shape_holds(const struct yonder_format *fmt, const struct yonder_fences *fences,
		       struct yonder_items items, u64 ptr, bool roomy, u64 *skew)
{
	const struct yonder_leaf_item *item = items.item, *end = item + items.nr;
	struct yonder_leaf_layout layout;
	u32 used[BUCKETS_MAX] = {};
	u32 room;

	yonder_leaf_layout_place(&layout, fmt, ptr, fences);
	if (layout.nr_buckets > BUCKETS_MAX)
		return 0;
	room = layout.bucket_size - sizeof(struct yonder_bucket);
	if (roomy)
		room -= layout.bucket_size / HEADROOM_SHARE;

	for (; item < end; item++) {
		u32 *sum = &used[yonder_bucket_for(&layout, item->hash)];

		*sum += item->size;
		if (*sum > room)
			break;
	}
	for (u32 i = 0; skew && i < layout.nr_buckets; i++)
		*skew += (u64)used[i] * used[i] * used[i];
	return item - items.item;
}

bool yonder_leaf_fits(const struct yonder_format *fmt, const struct yonder_header *header,
		      struct yonder_items items)
{
	yonder_items_measure(items, &header->fences);
	return shape_holds(fmt, &header->fences, items, header->self, false, NULL) == items.nr;
}

/* The leaf @ptr with buckets of @units, and the salt that is @ahead of its own. */
static u64 with_shape(u64 ptr, u32 units, u32 ahead)
{
	u64 salt = units ? ((ptr >> YONDER_PTR_SALT_SHIFT) + ahead) % YONDER_PTR_SALTS : 0;

	return yonder_ptr_identity(ptr) | salt << YONDER_PTR_SALT_SHIFT | units;
}

/*
 * Find a salt under which the items fit buckets of @units, and put that shape in @header. A roomy
 * fit takes the first. Others take the most even, which halves the rewrites until the next split.
 */
static bool size_fits(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, u32 units, bool roomy)
{
	u64 first = header->self, least = U64_MAX;

	for (u32 i = 0; i < (units ? YONDER_PTR_SALTS : 1); i++) {
		u64 ptr = with_shape(first, units, i), skew = 0;

		if (shape_holds(fmt, &header->fences, items, ptr, roomy, &skew) < items.nr ||
		    skew >= least)
			continue;
		header->self = ptr;
		least = skew;
		if (roomy)
			break;
	}
	return least != U64_MAX;
}

static u32 largest_size(const struct yonder_format *fmt)
{
	return min_t(u32, yonder_bucket_max(fmt) / YONDER_BUCKET_UNIT, YONDER_PTR_BUCKET);
}

/* Measure the items, and return the bucket size that suits them, in units; zero for the leaf. */
static u32 best_size(const struct yonder_format *fmt, const struct yonder_fences *fences,
		     struct yonder_items items, u32 most)
{
	u32 room = (fmt->node_size - yonder_header_size(fences)) / YONDER_BUCKET_UNIT;
	u32 least = DIV_ROUND_UP(fmt->node_size, BUCKETS_MAX * YONDER_BUCKET_UNIT);
	u32 mean = yonder_items_measure(items, fences) / max(items.nr, 1U);
	u32 units = DIV_ROUND_UP(mean * RECORDS_PER_BUCKET, YONDER_BUCKET_UNIT);

	if (mean * RECORDS_PER_BUCKET_MIN > most * YONDER_BUCKET_UNIT)
		return 0;
	if (units <= least)
		return least;
	/* Spread what the last whole bucket would leave over. */
	return min(room / (room / min(units, most)), most);
}

bool yonder_leaf_plan(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, enum yonder_fit fit)
{
	u32 most = largest_size(fmt), units;
	bool roomy = fit == YONDER_FIT_ROOMY;

	for (units = best_size(fmt, &header->fences, items, most); units && units <= most;
	     units += DIV_ROUND_UP(units, 4)) {
		if (size_fits(fmt, header, items, units, roomy))
			return true;
		if (fit != YONDER_FIT_ANY)
			return false;
	}
	return size_fits(fmt, header, items, 0, roomy);
}

u32 yonder_leaf_holds(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, u32 least)
{
	u32 units = best_size(fmt, &header->fences, items, largest_size(fmt)), size = 0, most;
	u64 first = header->self;

	for (most = 0; most < items.nr; most++) {
		size += items.item[most].size;
		if (size > least)
			break;
	}
	for (u32 i = 0; i < (units ? YONDER_PTR_SALTS : 1) && most < items.nr; i++) {
		u64 ptr = with_shape(first, units, i);
		u32 held = shape_holds(fmt, &header->fences, items, ptr, true, NULL);

		if (held > most) {
			most = held;
			header->self = ptr;
		}
	}
	return most;
}

void yonder_leaf_build(const struct yonder_format *fmt, struct yonder_node *leaf,
		       const struct yonder_header *header, struct yonder_items items)
{
	const struct yonder_leaf_item *item, *end = items.item + items.nr;
	struct yonder_leaf_layout layout;

	yonder_node_init(fmt, leaf, header);
	yonder_leaf_layout_of(&layout, fmt, leaf);

	for (item = items.item; item < end; item++) {
		u32 suffix_len = item_key_len(item) - layout.prefix_len;
		u32 nr = yonder_bucket_for(&layout, item->hash);
		u8 *pos;

		if (!item->rec.value)
			continue;
		pos = yonder_bucket_grow(yonder_leaf_bucket(&layout, leaf, nr), suffix_len,
					 item->rec.value_len, item->rec.far);
		item_key(item, layout.prefix_len, pos);
		yonder_copy_short(pos + suffix_len, item->rec.value, item->rec.value_len);
	}
	yonder_node_restamp(fmt, leaf, header->self, 0);
}
