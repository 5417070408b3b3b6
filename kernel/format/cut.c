// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kernel.h>

#include "format/cut.h"

/* Percentages of a leaf, below which another salt is better than a split, and other sizes too. */
#define RESALT_BELOW	57
#define RESIZE_BELOW	35

/* How many bytes of a shared prefix are given up, so that it lasts for many leaves. */
#define PREFIX_SLACK	2

/* Whether nothing is likely to lie past @high: it is none, or yonder_cut_prefix() has made it. */
static bool fence_open(struct yonder_key high)
{
	return !high.len || (high.len > PREFIX_SLACK &&
			     !memchr_inv(high.data + high.len - PREFIX_SLACK, 0xff, PREFIX_SLACK));
}

/* Several writers keep only a rough order, so a leaf at the edge gets the benefit of the doubt. */
enum yonder_trend yonder_trend_of(const struct yonder_fences *fences, u32 nr, u32 before, u32 after)
{
	if (fence_open(fences->high) && after <= nr / 4)
		return YONDER_KEYS_APPEND;
	if (after <= nr / 64 && before >= nr / 2)
		return YONDER_KEYS_ASCEND;
	if (before <= nr / 64 && after >= nr / 2)
		return YONDER_KEYS_DESCEND;
	return YONDER_KEYS_SCATTER;
}

bool yonder_cut_whole(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, bool overflowed)
{
	u32 percent = yonder_items_measure(items, &header->fences) * 100 / fmt->node_size;

	if (percent >= (overflowed ? RESALT_BELOW : 100))
		return false;
	if (percent >= RESALT_BELOW)
		return yonder_leaf_plan(fmt, header, items, YONDER_FIT_ROOMY);
	return yonder_leaf_plan(fmt, header, items,
				percent < RESIZE_BELOW ? YONDER_FIT_ANY : YONDER_FIT_SUITED);
}

static struct yonder_key suffix_at(struct yonder_items items, u32 at)
{
	return yonder_rec_suffix(&items.item[at].rec);
}

/* Set @buf to the first @len bytes of an item's key. */
static void key_start(struct yonder_keybuf *buf, const struct yonder_leaf_item *item, u32 len)
{
	yonder_item_key(item, 0, buf->data);
	buf->len = min_t(u32, len, item->prefix_len + item->rec.suffix_len);
}

/* The shortest key above item @at - 1 and not above item @at. */
static struct yonder_key separator(struct yonder_items items, u32 at, struct yonder_keybuf *buf)
{
	const struct yonder_leaf_item *item = &items.item[at];
	u32 common = yonder_key_common(suffix_at(items, at - 1), suffix_at(items, at));

	key_start(buf, item, item->prefix_len + common + 1);
	return yonder_keybuf_get(buf);
}

/* How many of the items are sure to overfill a leaf that starts at @low, or else all but one. */
static u32 too_many(const struct yonder_format *fmt, struct yonder_key low,
		    struct yonder_items items)
{
	u32 size = 0, nr;

	low = yonder_key_skip(low, items.item->prefix_len);
	for (nr = 1; nr < items.nr - 1; nr++) {
		const struct yonder_leaf_item *item = &items.item[nr - 1];

		size += yonder_rec_size(item->rec.suffix_len, item->room);
		if (size > fmt->node_size &&
		    size > fmt->node_size + nr * yonder_key_common(low, suffix_at(items, nr - 1)))
			break;
	}
	return nr;
}

/* How many of the items make the left of two leaves. */
static u32 left_of_two(const struct yonder_fences *fences, struct yonder_items items,
		       enum yonder_trend trend)
{
	u32 goal = yonder_items_measure(items, fences) * trend / YONDER_KEYS_APPEND;
	u32 size = items.item->size, nr;

	for (nr = 1; nr < items.nr - 1 && size + items.item[nr].size / 2 <= goal; nr++)
		size += items.item[nr].size;
	return nr;
}

u32 yonder_cut_first(const struct yonder_format *fmt, struct yonder_header *header,
		     struct yonder_items items, enum yonder_trend trend,
		     struct yonder_keybuf *fence)
{
	const struct yonder_fences outer = header->fences;
	u32 half = fmt->node_size / 2, nr;

	if (items.nr < 2)
		return 0;
	nr = too_many(fmt, outer.low, items);
	if (trend != YONDER_KEYS_APPEND && nr == items.nr - 1) {
		nr = left_of_two(&outer, items, trend);
	} else {
		header->fences.high = separator(items, nr, fence);
		nr = yonder_leaf_holds(fmt, header, yonder_items_first(items, nr), half);
		if (nr && trend != YONDER_KEYS_APPEND)
			nr = DIV_ROUND_UP(items.nr, DIV_ROUND_UP(items.nr, nr));
	}

	/* Buckets are made larger than suits them only to keep a leaf half full. */
	for (; nr; nr--) {
		struct yonder_items first = yonder_items_first(items, nr);
		struct yonder_place cut = { separator(items, nr, fence) };

		if (yonder_key_cmp(cut.key, outer.low) <= 0 || yonder_place_side(cut, &outer))
			return 0;
		header->fences.high = cut.key;
		if (yonder_leaf_plan(fmt, header, first,
				     yonder_items_measure(first, &header->fences) > half ?
				     YONDER_FIT_ROOMY : YONDER_FIT_ANY))
			break;
	}
	return nr;
}

/* Of the runs of half the items, find the one whose suffixes share most. Returns how much. */
static u32 longest_common(struct yonder_items items, const struct yonder_leaf_item **last)
{
	u32 span = items.nr / 2, longest = 0;

	for (u32 i = span; span && i < items.nr; i++) {
		u32 common = yonder_key_common(suffix_at(items, i - span), suffix_at(items, i));

		if (common > longest) {
			longest = common;
			*last = &items.item[i];
		}
	}
	return longest;
}

u32 yonder_cut_prefix(const struct yonder_fences *fences, struct yonder_items items,
		      struct yonder_keybuf *cuts)
{
	const struct yonder_leaf_item *item = NULL;
	u32 common = longest_common(items, &item), worth, len, nr = 0;
	struct yonder_key prefix;
	bool low, high;

	if (common <= PREFIX_SLACK || item->rec.suffix_len == common)
		return 0;
	len = item->prefix_len + common - PREFIX_SLACK;
	key_start(&cuts[0], item, len);
	prefix = yonder_keybuf_get(&cuts[0]);

	/* A fence is worth its leaf if it saves a quarter of each record. */
	worth = DIV_ROUND_UP(yonder_rec_size(item->rec.suffix_len, item->room), 4);
	low = yonder_key_common(fences->low, prefix) + worth <= len &&
	      yonder_key_cmp(fences->low, prefix) < 0;
	high = yonder_key_common(fences->high, prefix) + worth <= len;
	if (yonder_place_side((struct yonder_place){ prefix }, fences) > 0)
		return 0;

	nr += low;
	if (high) {
		key_start(&cuts[nr], item, len + PREFIX_SLACK + 1);
		memset(cuts[nr].data + len, 0xff, PREFIX_SLACK + 1);
		nr += yonder_key_cmp(fences->low, yonder_keybuf_get(&cuts[nr])) < 0;
	}
	return nr;
}
