// SPDX-License-Identifier: GPL-2.0-only
/*
 * The decoders of nodes and records. A node is built from the input, damaged and
 * resealed; whatever then passes as valid must be safe to use, and to rebuild.
 */
#include "format/sorted.h"
#include "lib/scribble.h"

static struct yonder_child children[YONDER_CHILDREN_MAX];
static struct yonder_leaf_item item[YONDER_ITEMS_MAX];

static struct yonder_key take_key(struct input *in, const struct yonder_format *fmt)
{
	static const u8 zeros[YONDER_KEY_MAX];
	u32 choice = take(in, 1);
	struct yonder_key key = { in->data, min_t(size_t, choice % 8, in->size) };

	if (choice >= 240)
		return (struct yonder_key){ zeros, yonder_key_max(fmt) - choice % 4 };
	take(in, key.len);
	return key;
}

static void build_leaf(struct input *in, const struct yonder_format *fmt, struct yonder_node *leaf)
{
	static const u8 value[YONDER_VALUE_FAR];
	struct yonder_leaf_layout layout;

	yonder_leaf_layout_of(&layout, fmt, leaf);
	for (u32 left = take(in, 1); left && in->size; left--) {
		struct yonder_key key = take_key(in, fmt);
		struct yonder_rec rec = { key.data, value, key.len, take_below(in, 32) };
		u32 nr = take_below(in, layout.nr_buckets);

		yonder_bucket_set(&layout, yonder_leaf_bucket(&layout, leaf, nr), NULL, &rec);
	}
}

static void build(struct input *in, const struct yonder_format *fmt, struct yonder_node *node)
{
	struct yonder_header header = { .self = yonder_ptr_make(fmt, 0, 0, 1) | take(in, 1) };
	u32 nr = 1;

	header.level = take_below(in, 2);
	header.fences.low = take_key(in, fmt);
	header.fences.high = take_key(in, fmt);
	header.right = header.fences.high.len ? header.self : 0;
	if (!header.level) {
		yonder_node_init(fmt, node, &header);
		build_leaf(in, fmt, node);
		return;
	}

	children[0] = (struct yonder_child){ header.fences.low, 1 };
	for (u32 left = take_below(in, 32); left; left--) {
		children[nr].key = take_key(in, fmt);
		children[nr].ptr = take_below(in, 4);
		nr += yonder_key_cmp(children[nr - 1].key, children[nr].key) < 0 &&
		      yonder_inner_size(&header.fences, children, nr + 1) <= fmt->node_size;
	}
	yonder_inner_build(fmt, node, &header, children, nr);
}

static void use_inner(const struct yonder_format *fmt, const struct yonder_node *node,
		      struct yonder_node *copy)
{
	struct yonder_header header = yonder_node_header(node);
	u32 nr = yonder_inner_unpack(node, children, 0);

	for (u32 i = 0; i < yonder_inner_count(node); i++) {
		struct yonder_place place = { yonder_inner_key(node, i) };

		expect(yonder_inner_search(node, &place) == i);
		place.before = true;
		expect(!i || yonder_inner_search(node, &place) == i - 1);
	}
	expect(yonder_inner_size(&header.fences, children, nr) <= fmt->node_size);
	yonder_inner_build(fmt, copy, &header, children, nr);
	expect(yonder_node_valid(fmt, copy));
}

static void empty_bucket(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			 struct yonder_bucket *bucket)
{
	struct yonder_rec first, found;

	while (bucket->used) {
		yonder_rec_decode(bucket->records, &first);
		expect(yonder_bucket_find(bucket, yonder_rec_suffix(&first), &found));
		yonder_bucket_remove(bucket, &found);
		expect(yonder_bucket_well_formed(fmt, layout, bucket));
	}
}

static int compare_items(const void *a, const void *b)
{
	return yonder_key_cmp(yonder_rec_suffix(&((const struct yonder_leaf_item *)a)->rec),
			      yonder_rec_suffix(&((const struct yonder_leaf_item *)b)->rec));
}

/* A scan's sorted copy has the keys of @items, in order, and a search finds each. */
static void sort_for_scans(const struct yonder_leaf_layout *layout, const struct yonder_node *leaf,
			   struct yonder_items items)
{
	static struct yonder_sorter sorter;
	struct yonder_sorted sorted;
	struct yonder_rec rec;
	void *copy;
	u32 len;

	yonder_sorter_gather(&sorter, layout, leaf, &(struct yonder_leaf_bounds){});
	sorted = yonder_sorter_sort(&sorter, leaf);
	len = yonder_sorted_save(&sorted, (void *)sorter.copy);
	copy = memcpy(malloc(len), sorter.copy, len);
	sorted = yonder_sorted_of(copy);
	expect(sorted.nr == items.nr);
	qsort(items.item, items.nr, sizeof(*items.item), compare_items);
	for (u32 i = 0; i < items.nr; i++) {
		struct yonder_key key = yonder_rec_suffix(&items.item[i].rec);

		yonder_sorted_rec(&sorted, i, &rec);
		expect(yonder_key_equal(yonder_rec_suffix(&rec), key));
		expect(yonder_sorted_search(&sorted, key, false) <= i);
		expect(yonder_sorted_search(&sorted, key, true) > i);
	}
	free(copy);
}

static void use_leaf(const struct yonder_format *fmt, struct yonder_node *leaf,
		     struct yonder_node *copy)
{
	struct yonder_header header = yonder_node_header(leaf);
	struct yonder_leaf_layout layout, rebuilt;
	struct yonder_items all = { item };

	yonder_leaf_layout_of(&layout, fmt, leaf);
	yonder_leaf_used(&layout, leaf);
	if (!yonder_leaf_valid(fmt, &layout, leaf) || !yonder_items_gather(&all, fmt, leaf))
		return;
	sort_for_scans(&layout, leaf, all);

	memcpy(copy, leaf, fmt->node_size);
	expect(yonder_node_unpack(fmt, copy, yonder_node_pack(fmt, copy)) == fmt->node_size);
	expect(yonder_node_valid(fmt, copy) && yonder_leaf_valid(fmt, &layout, copy));

	expect(yonder_leaf_plan(fmt, &header, all, YONDER_FIT_ANY));
	yonder_leaf_build(fmt, copy, &header, all);
	yonder_leaf_layout_of(&rebuilt, fmt, copy);
	expect(yonder_node_valid(fmt, copy) && yonder_leaf_valid(fmt, &rebuilt, copy));
	expect(yonder_leaf_used(&rebuilt, copy) == yonder_leaf_used(&layout, leaf));

	for (u32 i = 0; i < layout.nr_buckets; i++)
		empty_bucket(fmt, &layout, yonder_leaf_bucket(&layout, leaf, i));
}

void fuzz(struct input *in)
{
	struct yonder_node *node, *copy;
	u32 choice = take(in, 1);
	struct yonder_format fmt;

	yonder_format_init(&fmt, YONDER_NODE_SHIFT_MIN + choice % 4, 1);
	node = take_exactly(&(struct input){ in->data }, fmt.node_size);
	copy = malloc(fmt.node_size);
	if (choice >= 224)
		take_bytes(in, node, fmt.node_size);
	else
		build(in, &fmt, node);
	reseal(&fmt, node);
	for (u32 left = choice / 4 % 4; left && in->size; left--)
		scribble(&(struct scribbler){ &fmt, (u8 *)node, 1, in });

	if (yonder_node_valid(&fmt, node)) {
		if (node->level)
			use_inner(&fmt, node, copy);
		else
			use_leaf(&fmt, node, copy);
	}
	free(copy);
	free(node);
}

const unsigned int fuzz_rounds = 5000;
