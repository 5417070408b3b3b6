// SPDX-License-Identifier: GPL-2.0-only
/* The root takes two nodes to split, and its host may have only one at hand. */
#include "alloc/private.h"
#include "index/engine/op.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define STORE_SIZE	SZ_1M
/* Enough to make the tree three levels high. */
#define NR_KEYS		3000

static struct yonder_tree *tree;

static int put(u32 nr)
{
	struct yonder_req shape = { .opcode = YONDER_OP_PUT, .key_len = 4, .value_len = 8 };
	struct yonder_batch *batch = yonder_batch_create(tree, 1, SZ_4K);
	struct yonder_req *req = yonder_batch_add(batch, &shape);
	__be32 key = cpu_to_be32(nr);
	int err;

	memcpy(req->key, &key, sizeof(key));
	memset(req->value, 0, req->value_len);
	err = yonder_batch_run(batch) ?: req->status;
	yonder_batch_destroy(batch);
	return err;
}

/* Take up to @count nodes from the pool. Returns how many there were. */
static u32 take_nodes(struct yonder_extent *nodes, u32 count)
{
	u32 size = tree->fmt.node_size, nr = 0;
	u64 deadline = yonder_io_deadline();
	struct yonder_link *home;

	while (nr < count &&
	       !yonder_alloc_refill(tree->alloc, YONDER_SPACE_NODES, size, 1, deadline)) {
		nodes[nr] = (struct yonder_extent){ .space = YONDER_SPACE_NODES, .len = size };
		if (yonder_object_enter(tree->object, deadline, &home))
			fail("the gate stays shut");
		nr += yonder_alloc_take(tree->alloc, &nodes[nr]);
		yonder_object_leave(tree->object);
	}
	return nr;
}

/* Leave these in the allocation cache, and nothing else. */
static void stock(const struct yonder_extent *nodes, u32 count)
{
	struct yonder_link *home;

	/* A refill that is under way would add to them. */
	fiber_sleep(NSEC_PER_MSEC);
	yonder_alloc_clear(tree->alloc);
	if (yonder_object_enter(tree->object, yonder_io_deadline(), &home))
		fail("the gate stays shut");
	for (u32 i = 0; i < count; i++)
		yonder_alloc_give(tree->alloc, &nodes[i]);
	yonder_object_leave(tree->object);
}

static struct yonder_check check(void)
{
	struct yonder_check result = {};

	if (yonder_tree_check(tree, &result) || result.errors)
		fail("the tree is not sound: %s", result.why);
	return result;
}

FIXTURE(one_host) {
};

FIXTURE_SETUP(one_host)
{
	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){ STORE_SIZE, 1000, 0, 8 });
	testbed_boot(1, SZ_128K);
	testbed_create(YONDER_NODE_SHIFT_MIN, YONDER_LEASES_MANUAL, "");
	tree = testbed_open()->tree;
}

FIXTURE_TEARDOWN(one_host)
{
	testbed_stop();
}

/* Of the two nodes, the leaf's split takes one. */
TEST_F(one_host, it_waits_for_a_second_node)
{
	struct yonder_extent nodes[2];

	for (u32 key = 0; testbed_node(tree->root)->level < 2; key++) {
		ASSERT_LT(key, NR_KEYS);
		ASSERT_EQ(2, take_nodes(nodes, 2));
		stock(nodes, 2);
		ASSERT_EQ(0, put(key));
		ASSERT_EQ(0, check().unfinished);
	}
}

/* The test holds all other nodes of the pool. */
TEST_F(one_host, it_gives_up_if_the_pool_has_no_second_node)
{
	static struct yonder_extent nodes[STORE_SIZE >> YONDER_NODE_SHIFT_MIN];
	u32 nr = take_nodes(nodes, ARRAY_SIZE(nodes));

	for (u32 key = 0; !check().unfinished; key++) {
		u64 start;

		ASSERT_LT(key, NR_KEYS);
		nr += take_nodes(nodes + nr, 2);
		nr -= 2;
		stock(nodes + nr, 2);
		start = now;
		ASSERT_EQ(0, put(key));
		ASSERT_LT(now - start, 10 * NSEC_PER_MSEC);
	}
	EXPECT_EQ(1, testbed_node(tree->root)->level);
}

TEST_HARNESS_MAIN
