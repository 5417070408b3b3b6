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

struct yonder_leaf_item *yonder_items_add(struct yonder_items *items, const struct yonder_rec *rec,
					  const u8 *prefix, u32 prefix_len)
{
	struct yonder_leaf_item *item;

	if (items->nr == YONDER_ITEMS_MAX)
		return NULL;

	item = &items->item[items->nr];
	item->rec = *rec;
	item->prefix = prefix;
	item->prefix_len = prefix_len;
	item->room = rec->value_len;
	items->order[items->nr] = items->nr;
	items->nr++;
	return item;
}

bool yonder_items_gather(struct yonder_items *items, const struct yonder_leaf_layout *layout,
			 const struct yonder_node *leaf)
{
	struct yonder_rec rec;

	for (u32 i = 0; i < layout->nr_buckets; i++) {
		const struct yonder_bucket *bucket = yonder_leaf_bucket(layout, leaf, i);
		const u8 *pos = bucket->records, *end = yonder_bucket_end(bucket);

		while (pos < end) {
			pos = yonder_rec_decode(pos, &rec);
			if (!yonder_items_add(items, &rec, leaf->fences, layout->prefix_len))
				return false;
		}
	}
	return true;
}

static struct yonder_key item_suffix(const void *arg, u32 i)
{
	const struct yonder_items *items = arg;

	return yonder_rec_suffix(&items->item[i].rec);
}

void yonder_items_sort(struct yonder_items *items)
{
	for (u32 i = 0; i < items->nr; i++)
		items->unsorted[i] = yonder_key_head(item_suffix(items, i)) | i;
	yonder_sort_heads(items->unsorted, items->order, items->nr, item_suffix, items);
}

static u32 item_key_len(const struct yonder_leaf_item *item)
{
	return item->prefix_len + item->rec.suffix_len;
}

void yonder_item_key(const struct yonder_leaf_item *item, u32 skip, u8 *buf)
{
	if (skip < item->prefix_len) {
		memcpy(buf, item->prefix + skip, item->prefix_len - skip);
		buf += item->prefix_len - skip;
		skip = item->prefix_len;
	}
	memcpy(buf, item->rec.suffix + skip - item->prefix_len, item_key_len(item) - skip);
}

struct yonder_key yonder_items_key(struct yonder_items *items, u32 at)
{
	const struct yonder_leaf_item *item = yonder_items_at(items, at);

	yonder_item_key(item, 0, items->key);
	return (struct yonder_key){ items->key, item_key_len(item) };
}

void yonder_items_hash(struct yonder_items *items, const struct yonder_format *fmt)
{
	for (u32 i = 0; i < items->nr; i++) {
		struct yonder_leaf_item *item = &items->item[i];
		struct yonder_key key = { items->key, item_key_len(item) };

		yonder_item_key(item, 0, items->key);
		item->hash = yonder_key_hash(fmt, key);
	}
}

/* A key shorter than the prefix lies outside the fences, and fits no leaf. */
static u32 item_size(const struct yonder_leaf_item *item, u32 prefix_len)
{
	if (item_key_len(item) < prefix_len)
		return YONDER_NODE_MAX;
	return yonder_rec_size(item_key_len(item) - prefix_len, item->room);
}

u32 yonder_items_size(struct yonder_item_range range, const struct yonder_fences *fences)
{
	u32 prefix_len = yonder_key_common(fences->low, fences->high), size = 0, i;

	for (i = range.first; i < range.end; i++)
		size += item_size(yonder_items_at(range.items, i), prefix_len);
	return size;
}

/* Where @range must end to fit the leaf @ptr. */
static u32 shape_holds(const struct yonder_format *fmt, const struct yonder_fences *fences,
		       struct yonder_item_range range, u64 ptr)
{
	struct yonder_leaf_layout layout;
	u32 used[BUCKETS_MAX] = {};
	u32 i;

	yonder_leaf_layout_init(&layout, fmt, ptr, fences);
	for (i = range.first; i < range.end; i++) {
		const struct yonder_leaf_item *item = yonder_items_at(range.items, i);
		u32 *sum = &used[yonder_bucket_for(&layout, item->hash)];

		*sum += item_size(item, layout.prefix_len);
		if (sizeof(struct yonder_bucket) + *sum > layout.bucket_size)
			break;
	}
	return i;
}

/* Find a salt under which @range fits buckets of @units, and put that shape in @header. */
static bool size_fits(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_item_range range, u32 units)
{
	for (u64 salt = 0; salt < (units ? YONDER_PTR_SALTS : 1); salt++) {
		u64 ptr = yonder_ptr_identity(header->self) | salt << YONDER_PTR_SALT_SHIFT | units;

		if (shape_holds(fmt, &header->fences, range, ptr) == range.end) {
			header->self = ptr;
			return true;
		}
	}
	return false;
}

static u32 largest_size(const struct yonder_format *fmt)
{
	return min_t(u32, yonder_bucket_max(fmt) / YONDER_BUCKET_UNIT, YONDER_PTR_BUCKET);
}

/* The bucket size that suits @range, in units; zero for the whole leaf. */
static u32 best_size(const struct yonder_format *fmt, const struct yonder_fences *fences,
		     struct yonder_item_range range, u32 most)
{
	u32 room = (fmt->node_size - yonder_header_size(fences)) / YONDER_BUCKET_UNIT;
	u32 least = DIV_ROUND_UP(fmt->node_size, BUCKETS_MAX * YONDER_BUCKET_UNIT);
	u32 mean = yonder_items_size(range, fences) / max(range.end - range.first, 1U);
	u32 units = DIV_ROUND_UP(mean * RECORDS_PER_BUCKET, YONDER_BUCKET_UNIT);

	if (mean * RECORDS_PER_BUCKET_MIN > most * YONDER_BUCKET_UNIT)
		return 0;
	if (units <= least)
		return least;
	/* Spread what the last whole bucket would leave over. */
	return min(room / (room / min(units, most)), most);
}

bool yonder_leaf_plan(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_item_range range, bool strict)
{
	u32 most = largest_size(fmt), units;

	for (units = best_size(fmt, &header->fences, range, most); units && units <= most;
	     units += DIV_ROUND_UP(units, 4)) {
		if (size_fits(fmt, header, range, units))
			return true;
		if (strict)
			return false;
	}
	return size_fits(fmt, header, range, 0);
}

u32 yonder_leaf_holds(const struct yonder_format *fmt, const struct yonder_header *header,
		      struct yonder_item_range range, u32 least)
{
	const struct yonder_fences *fences = &header->fences;
	u32 prefix_len = yonder_key_common(fences->low, fences->high), size = 0, end;
	u64 units = best_size(fmt, fences, range, largest_size(fmt)), salt;

	for (end = range.first; end < range.end; end++) {
		size += item_size(yonder_items_at(range.items, end), prefix_len);
		if (size > least)
			break;
	}
	for (salt = 0; salt < YONDER_PTR_SALTS && end < range.end; salt++)
		end = max(end, shape_holds(fmt, fences, range,
					   salt << YONDER_PTR_SALT_SHIFT | units));
	return end;
}

void yonder_leaf_build(const struct yonder_format *fmt, struct yonder_node *leaf,
		       const struct yonder_header *header, struct yonder_item_range range)
{
	struct yonder_leaf_layout layout;

	yonder_node_init(fmt, leaf, header);
	yonder_leaf_layout_of(&layout, fmt, leaf);

	for (u32 i = range.first; i < range.end; i++) {
		const struct yonder_leaf_item *item = yonder_items_at(range.items, i);
		u32 suffix_len = item_key_len(item) - layout.prefix_len;
		u32 nr = yonder_bucket_for(&layout, item->hash);
		u8 *pos;

		if (!item->rec.value)
			continue;
		pos = yonder_bucket_grow(yonder_leaf_bucket(&layout, leaf, nr), suffix_len,
					 item->rec.value_len, item->rec.far);
		yonder_item_key(item, layout.prefix_len, pos);
		memcpy(pos + suffix_len, item->rec.value, item->rec.value_len);
	}
	yonder_node_restamp(fmt, leaf, header->self, 0);
}
