// SPDX-License-Identifier: GPL-2.0-only

#include "scribble.h"

void reseal(const struct yonder_format *fmt, struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	struct yonder_leaf_layout layout;

	if (le16_to_cpu(node->len) >= sizeof(*node) && le16_to_cpu(node->len) <= fmt->node_size)
		yonder_node_seal(fmt, node);
	if (node->level || max(fences.low.len, fences.high.len) > yonder_key_max(fmt))
		return;

	yonder_leaf_layout_of(&layout, fmt, node);
	for (u32 i = 0; i < layout.nr_buckets; i++) {
		struct yonder_bucket *bucket = yonder_leaf_bucket(&layout, node, i);

		if (yonder_bucket_len(bucket) <= layout.bucket_size)
			yonder_bucket_seal(&layout, i, bucket);
	}
}

/* The entry of @node that names the last node spoiled, or else @fallback. */
static u32 slot_of_last(const struct scribbler *s, const struct yonder_node *node, u32 fallback)
{
	if (!s->last || !node->level || !yonder_node_valid(s->fmt, node))
		return fallback;
	for (u32 i = 0; i < yonder_inner_count(node); i++)
		if (yonder_ptr_same(yonder_inner_child(node, i), yonder_node_self(s->last)))
			return i;
	return fallback;
}

/* The index gets round most single faults, so the last victim's neighbours are favoured. */
static bool suits(const struct scribbler *s, const struct yonder_node *node, u32 wish)
{
	if (wish < 2 || !s->last)
		return wish % 2 || node->level;
	if (wish == 2)
		return yonder_ptr_same(yonder_node_right(node), yonder_node_self(s->last));
	if (wish == 3)
		return yonder_ptr_same(yonder_node_self(node), yonder_node_right(s->last));
	return wish == 4 ? slot_of_last(s, node, ~0U) != ~0U : node == s->last;
}

static struct yonder_node *pick_node(const struct scribbler *s)
{
	u32 wish = take_below(s->in, 6), first = take_below(s->in, s->nr);
	struct yonder_node *node = NULL;

	for (u32 i = 0; i <= s->nr; i++) {
		node = (void *)(s->nodes + (size_t)((first + i) % s->nr) * s->fmt->node_size);
		if (suits(s, node, wish))
			break;
	}
	return node;
}

static u64 pick_ptr(const struct scribbler *s)
{
	u64 ptr = yonder_node_self(pick_node(s));

	switch (take_below(s->in, 8)) {
	case 0:
		return 0;
	case 1:
		return yonder_ptr_next_gen(ptr);
	case 2:
		return ptr ^ BIT_ULL(take_below(s->in, 64));
	case 3:
		return yonder_ptr_identity(ptr) | take(s->in, 1);
	default:
		return ptr;
	}
}

static struct yonder_key pick_fence(const struct scribbler *s)
{
	const struct yonder_node *node = pick_node(s);
	struct yonder_fences fences = yonder_node_fences(node);
	u32 choice = take(s->in, 1);
	struct yonder_key key = choice % 2 ? fences.high : fences.low;

	if (!yonder_node_valid(s->fmt, node))
		return (struct yonder_key){ node->fences };
	key.len = min(key.len, 127 - choice / 2);
	return key;
}

/* Keep what it holds, between other fences. */
static void move_fence(const struct scribbler *s, struct yonder_node *node)
{
	static struct yonder_child children[YONDER_CHILDREN_MAX];
	struct yonder_header header = yonder_node_header(node);
	u8 copy[YONDER_NODE_MAX] __aligned(8);
	u32 nr;

	if (take_below(s->in, 2))
		header.fences.low = pick_fence(s);
	else
		header.fences.high = pick_fence(s);
	header.right = header.fences.high.len ? header.right ?: header.self : 0;
	if (!yonder_node_valid(s->fmt, node))
		return;

	if (node->level) {
		nr = yonder_inner_unpack(node, children, 0);
		while (nr > 1 &&
		       (yonder_inner_size(&header.fences, children, nr) > s->fmt->node_size ||
			yonder_place_side((struct yonder_place){ children[nr - 1].key },
					  &header.fences)))
			nr--;
		yonder_inner_build(s->fmt, (void *)copy, &header, children, nr);
		memcpy(node, copy, s->fmt->node_size);
	} else {
		yonder_node_init(s->fmt, (void *)copy, &header);
		memcpy(node, copy, yonder_header_size(&header.fences));
	}
}

static void change_child(const struct scribbler *s, struct yonder_node *node)
{
	struct yonder_entry *entries = (struct yonder_entry *)yonder_inner_entries(node);
	u32 slot = take(s->in, 1);

	if (slot < 128)
		slot = slot_of_last(s, node, slot);
	if (node->level && yonder_node_valid(s->fmt, node))
		entries[slot % yonder_inner_count(node)].child = cpu_to_le64(pick_ptr(s));
}

static void change_record(const struct scribbler *s, struct yonder_node *node)
{
	u32 choice = take(s->in, 1), at = take(s->in, 1);
	struct yonder_bucket *bucket;
	struct yonder_leaf_layout layout;
	struct yonder_rec rec;

	if (node->level || !yonder_node_valid(s->fmt, node))
		return;
	yonder_leaf_layout_of(&layout, s->fmt, node);
	bucket = yonder_leaf_bucket(&layout, node, choice / 4 % layout.nr_buckets);
	if (!bucket->used || !yonder_bucket_well_formed(s->fmt, &layout, bucket))
		return;

	yonder_rec_decode(bucket->records, &rec);
	if (choice % 4 == 0)
		bucket->used = cpu_to_le16(take_edgy(s->in));
	else if (choice % 4 == 1)
		memmove(yonder_leaf_bucket(&layout, node, at % layout.nr_buckets), bucket,
			layout.bucket_size);
	else if (choice % 4 == 2)
		bucket->records[at % le16_to_cpu(bucket->used)] = take(s->in, 1);
	else
		while (at-- && yonder_bucket_set(&layout, bucket, NULL, &rec))
			;
}

void scribble(struct scribbler *s)
{
	const struct yonder_format *fmt = s->fmt;
	struct input *in = s->in;
	struct yonder_node *node = pick_node(s);
	__le16 *lengths[] = {
		&node->len, &node->low_len, &node->high_len, &node->count, &node->prefix_len,
	};
	__le64 self = node->self;
	u32 choice = take(in, 1);

	switch (choice % 11) {
	case 0:
		node->right = cpu_to_le64(pick_ptr(s));
		break;
	case 1:
		node->self = cpu_to_le64(pick_ptr(s));
		break;
	case 2:
		node->level = take_edgy(in);
		break;
	case 3:
		node->flags ^= YONDER_NODE_FROZEN;
		break;
	case 4:
		*lengths[choice / 11 % ARRAY_SIZE(lengths)] = cpu_to_le16(take_edgy(in));
		break;
	case 5:
		memmove(node, pick_node(s), fmt->node_size);
		node->self = self;
		break;
	case 6:
		move_fence(s, node);
		break;
	case 7:
	case 8:
		change_child(s, node);
		break;
	case 9:
		change_record(s, node);
		break;
	default:
		take_bytes(in, (u8 *)node + take_below(in, fmt->node_size - 7), 1 + choice / 32);
	}
	if (choice < 224)
		reseal(fmt, node);
	s->last = node;
}
