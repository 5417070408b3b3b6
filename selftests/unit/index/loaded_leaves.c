// SPDX-License-Identifier: GPL-2.0-only
/* The buckets that a load chooses. They depend on the index's seed, which only here is fixed. */
#include "format/leaf.h"
#include "index/engine/op.h"
#include "sim/core/dice.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define NR_KEYS		100000
#define RECORD_SIZE	YONDER_RECORD_SIZE(8, 8)
#define BUCKET_SIZE	256
/* The most that a record takes in a bucket. */
#define STORED_SIZE	18

/* Rolls a seed under which half a leaf of these keys fits its buckets with none of the salts. */
#define UNLUCKY_DICE	(19ULL << 32)

/* Of the leaves whose buckets are not of BUCKET_SIZE: how many, and the most bytes in one. */
struct odd_leaves {
	u32 nr;
	u32 used;
};

static struct yonder_tree *tree;

/* Load keys that are spread evenly, from number @first on. Returns how many went in. */
static u32 load_some(u32 first)
{
	u32 nr = min(NR_KEYS - first, 10000);
	struct yonder_req shape = { .opcode = YONDER_OP_LOAD, .value_len = nr * RECORD_SIZE };
	struct yonder_batch *batch = yonder_batch_create(tree, 1, yonder_req_room(tree, &shape));
	struct yonder_req *req = yonder_batch_add(batch, &shape);

	memset(req->value, 0, req->value_len);
	for (u32 i = 0; i < nr; i++) {
		struct yonder_record *record = (void *)(req->value + i * RECORD_SIZE);

		*record = (struct yonder_record){ 8, 8 };
		put_unaligned_be64((first + i) * (U64_MAX / NR_KEYS), record + 1);
	}
	if (yonder_batch_run(batch) || req->status)
		fail("a load has failed");
	nr = req->count;
	yonder_batch_destroy(batch);
	return nr;
}

static struct odd_leaves find_odd_leaves(void)
{
	const struct yonder_node *node = testbed_node(tree->root);
	struct yonder_leaf_layout layout;
	struct odd_leaves odd = {};

	while (node->level)
		node = testbed_node(yonder_inner_child(node, 0));
	for (;; node = testbed_node(yonder_node_right(node))) {
		yonder_leaf_layout_of(&layout, &tree->fmt, node);
		if (layout.bucket_size != BUCKET_SIZE) {
			odd.nr++;
			odd.used = max(odd.used, yonder_leaf_used(&layout, node));
		}
		if (!yonder_node_right(node))
			return odd;
	}
}

static struct odd_leaves load_with(u64 state)
{
	struct odd_leaves odd;
	u32 loaded = 0, nr;

	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){ SZ_16M, 1000, 0, 8 });
	testbed_boot(1, SZ_128K);
	dice_state = state;
	testbed_create(YONDER_NODE_SHIFT_MAX, YONDER_LEASES_OFF, "");
	tree = testbed_open()->tree;
	while (loaded < NR_KEYS && (nr = load_some(loaded)))
		loaded += nr;
	/* A load leaves less than half a leaf to puts. */
	if ((NR_KEYS - loaded) * 16 >= YONDER_NODE_MAX / 2)
		fail("only %u records were loaded", loaded);
	odd = find_odd_leaves();
	testbed_stop();
	return odd;
}

TEST(full_leaves_have_buckets_of_the_usual_size)
{
	EXPECT_EQ(0, load_with(0).nr);
}

TEST(larger_buckets_only_keep_a_leaf_half_full)
{
	struct odd_leaves odd = load_with(UNLUCKY_DICE);

	EXPECT_EQ(1, odd.nr);
	EXPECT_GE(YONDER_NODE_MAX / 2, odd.used);
	EXPECT_LT(YONDER_NODE_MAX / 2 - STORED_SIZE, odd.used);
}

TEST_HARNESS_MAIN
