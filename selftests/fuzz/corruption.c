// SPDX-License-Identifier: GPL-2.0-only
/*
 * What each kind of damage gives, with every checksum valid. index_run() also
 * checks that no operation runs out of time, and that EUCLEAN comes with a log line.
 */
#include "lib/index.h"
#include "lib/scribble.h"

#include <kselftest_harness.h>

#define RECORDS		256
/* In the index, with a value that lies out of line. */
#define KEY		140
#define FAR_LEN		100

#define FMT		(&subject.tree->fmt)

static struct yonder_node *node_at(u64 ptr)
{
	return (void *)(subject.nodes + yonder_ptr_offset(FMT, ptr));
}

static struct yonder_entry *entry_for_key(struct yonder_node *node)
{
	u8 key[KEY_SIZE];

	index_key(key, KEY);
	return (struct yonder_entry *)yonder_inner_entries(node) +
	       yonder_inner_search(node, &(struct yonder_place){ { key, KEY_SIZE } });
}

static int run(u32 opcode, u32 key, u32 value_len)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = KEY_SIZE, .value_len = value_len };
	struct yonder_batch *batch = index_batch(&shape, 1);
	struct yonder_req *req = yonder_batch_add(batch, &shape);
	int status;

	index_key(req->key, key);
	index_run(batch);
	status = req->status;
	yonder_batch_destroy(batch);
	return status;
}

static u64 check_errors(void)
{
	struct yonder_check check = {};

	expect(!yonder_tree_check(subject.tree, &check));
	return check.errors;
}

/* The nodes on the way to KEY. */
static struct yonder_node *root, *parent, *leaf;

FIXTURE(path) {};

FIXTURE_SETUP(path)
{
	index_open(YONDER_NODE_SHIFT_MIN, RECORDS, false);
	ASSERT_EQ(0, check_errors());
	root = node_at(subject.tree->root);
	ASSERT_LT(1, root->level);
	for (parent = root; parent->level > 1;)
		parent = node_at(le64_to_cpu(entry_for_key(parent)->child));
	leaf = node_at(le64_to_cpu(entry_for_key(parent)->child));
}

FIXTURE_TEARDOWN(path)
{
	index_close();
}

static void seal_all(void)
{
	reseal(FMT, root);
	reseal(FMT, parent);
	reseal(FMT, leaf);
}

static bool all_unclean(void)
{
	seal_all();
	return run(YONDER_OP_GET, KEY, FAR_LEN) == -EUCLEAN &&
	       run(YONDER_OP_PUT, KEY, 1) == -EUCLEAN &&
	       run(YONDER_OP_DELETE, KEY, 0) == -EUCLEAN &&
	       run(YONDER_OP_SCAN, KEY, SZ_4K) == -EUCLEAN && check_errors();
}

/* Only its left sibling then leads to the leaf. Returns that. */
static struct yonder_node *orphan_leaf(void)
{
	struct yonder_entry *entry = entry_for_key(parent);

	expect(entry != yonder_inner_entries(parent));
	entry->child = 0;
	return node_at(le64_to_cpu(entry[-1].child));
}

static bool right_is_unclean(u64 (*wrong)(struct yonder_node *left))
{
	struct yonder_node *left = orphan_leaf();

	left->right = cpu_to_le64(wrong(left));
	reseal(FMT, left);
	return all_unclean();
}

static u64 itself(struct yonder_node *left)
{
	return yonder_ptr_identity(yonder_node_self(left));
}

static u64 past_the_segment(struct yonder_node *left)
{
	return yonder_ptr_make(FMT, NODES, SZ_1M, 1);
}

static u64 in_no_segment(struct yonder_node *left)
{
	return yonder_ptr_make(FMT, NO_SEGMENT, 0, 1);
}

static u64 among_values(struct yonder_node *left)
{
	return yonder_ptr_make(FMT, VALUES, 0, 1);
}

TEST_F(path, a_wrong_entry_is_only_a_detour)
{
	entry_for_key(parent)->child = root->self;
	seal_all();
	EXPECT_EQ(0, run(YONDER_OP_GET, KEY, FAR_LEN));
}

TEST_F(path, a_leaf_is_its_own_sibling)
{
	EXPECT_TRUE(right_is_unclean(itself));
}

TEST_F(path, a_sibling_lies_past_its_segment)
{
	EXPECT_TRUE(right_is_unclean(past_the_segment));
}

TEST_F(path, a_sibling_lies_in_no_segment)
{
	EXPECT_TRUE(right_is_unclean(in_no_segment));
}

TEST_F(path, a_sibling_lies_among_values)
{
	EXPECT_TRUE(right_is_unclean(among_values));
}

TEST_F(path, the_root_is_all_its_own_children)
{
	struct yonder_entry *entries = (struct yonder_entry *)yonder_inner_entries(root);

	for (u32 i = 0; i < yonder_inner_count(root); i++)
		entries[i].child = root->self;
	EXPECT_TRUE(all_unclean());
}

TEST_F(path, a_node_has_the_wrong_level)
{
	parent->level++;
	EXPECT_TRUE(all_unclean());
}

TEST_F(path, entries_run_past_the_node)
{
	parent->count = cpu_to_le16(1000);
	EXPECT_TRUE(all_unclean());
}

TEST_F(path, a_separator_runs_past_the_node)
{
	entry_for_key(parent)->len = cpu_to_le16(0xffff);
	EXPECT_TRUE(all_unclean());
}

static struct yonder_bucket *bucket_of_key(struct yonder_leaf_layout *layout)
{
	u8 key[KEY_SIZE];
	u64 hash;

	index_key(key, KEY);
	yonder_leaf_layout_of(layout, FMT, leaf);
	hash = yonder_key_hash(FMT, (struct yonder_key){ key, KEY_SIZE });
	return yonder_leaf_bucket(layout, leaf, yonder_bucket_for(layout, hash));
}

static struct yonder_rec record_of_key(struct yonder_bucket *bucket, u32 prefix_len)
{
	struct yonder_rec rec;
	u8 key[KEY_SIZE];
	struct yonder_key suffix = { key + prefix_len, KEY_SIZE - prefix_len };

	index_key(key, KEY);
	expect(yonder_bucket_find(bucket, suffix, &rec));
	return rec;
}

TEST_F(path, a_record_runs_past_its_bucket)
{
	struct yonder_leaf_layout layout;
	struct yonder_bucket *bucket = bucket_of_key(&layout);

	bucket->used = cpu_to_le16(le16_to_cpu(bucket->used) - 1);
	EXPECT_TRUE(all_unclean());
}

TEST_F(path, a_value_lies_past_its_segment)
{
	struct yonder_leaf_layout layout;
	struct yonder_bucket *bucket = bucket_of_key(&layout);
	struct yonder_rec rec = record_of_key(bucket, layout.prefix_len);

	ASSERT_TRUE(rec.far);
	((struct yonder_far_value *)rec.value)->ptr |= cpu_to_le64(BIT_ULL(47));
	seal_all();
	EXPECT_EQ(-EUCLEAN, run(YONDER_OP_GET, KEY, FAR_LEN));
	EXPECT_EQ(-EUCLEAN, run(YONDER_OP_SCAN, KEY, SZ_4K));
}

/* A split must not count on the room that such a record would free. */
TEST_F(path, a_record_is_in_the_wrong_bucket)
{
	struct yonder_leaf_layout layout;
	struct yonder_bucket *home = bucket_of_key(&layout);
	struct yonder_bucket *other = yonder_leaf_bucket(&layout, leaf, 0);
	struct yonder_rec rec = record_of_key(home, layout.prefix_len);
	struct yonder_rec filler = { (const u8 *)"\xff", rec.value, 1 };

	ASSERT_LT(1, layout.nr_buckets);
	if (other == home)
		other = yonder_leaf_bucket(&layout, leaf, 1);
	other->used = 0;
	yonder_bucket_add(other, &rec);
	yonder_bucket_remove(home, &rec);
	while (yonder_bucket_set(&layout, home, NULL, &filler))
		;
	seal_all();
	EXPECT_NE(0, check_errors());
	EXPECT_NE(-ETIMEDOUT, run(YONDER_OP_PUT, KEY, 1));
}

/* Unless the merge sees that this entry names the frozen node, nobody ever finishes it. */
TEST_F(path, an_entry_gives_an_inner_node_a_shape)
{
	struct yonder_header header = { .self = yonder_node_self(parent), .level = 1 };
	struct yonder_child child = { .ptr = yonder_node_self(leaf) };

	yonder_inner_build(FMT, parent, &header, &child, 1);
	parent->flags = YONDER_NODE_FROZEN;
	child.ptr = header.self | 1;
	header = (struct yonder_header){ .self = subject.tree->root, .level = 2 };
	yonder_inner_build(FMT, root, &header, &child, 1);
	EXPECT_TRUE(all_unclean());
}

/* So that no pointer into an index of 16 TiB or more is taken for a wrong one. */
TEST(pointers_reach_the_end_of_the_last_segment)
{
	u32 segment = YONDER_WIRE_SEGMENTS_MAX - 1;
	u32 offset = YONDER_WIRE_SEGMENT_MAX - YONDER_NODE_MAX;
	struct yonder_format fmt;
	u64 ptr;

	ASSERT_TRUE(yonder_format_init(&fmt, YONDER_NODE_SHIFT_MAX, 0));
	ptr = yonder_ptr_make(&fmt, segment, offset, ~0U);
	EXPECT_LE(16ULL << 40, (u64)segment * YONDER_WIRE_SEGMENT_MAX);
	EXPECT_EQ(segment, yonder_ptr_segment(ptr));
	EXPECT_EQ(offset, yonder_ptr_offset(&fmt, ptr));
	EXPECT_EQ(YONDER_WIRE_SEGMENT_MAX - YONDER_VALUE_UNIT, yonder_far_offset(~0ULL));
}

TEST_HARNESS_MAIN
