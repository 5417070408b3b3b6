// SPDX-License-Identifier: GPL-2.0-only
/* Sorted runs of writes, as the write log applies them. */
#include "index/engine/op.h"
#include "index/ops/apply.h"
#include "sim/core/dice.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define NR_KEYS		4000
#define FAR_LEN		300

static struct yonder_tree *tree;
static struct yonder_batch *applier;

static struct yonder_write writes[NR_KEYS];
static __be64 keys[NR_KEYS];
/* What each key should hold, or zero for nothing. */
static u64 values[NR_KEYS];

/* Run one request on key @nr, with @len bytes at @value. */
static int run(u8 opcode, u32 nr, void *value, u32 len)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = 8, .value_len = len };
	struct yonder_batch *batch = yonder_batch_create(tree, 1, SZ_4K);
	struct yonder_req *req = yonder_batch_add(batch, &shape);
	int err;

	memcpy(req->key, &keys[nr], 8);
	memcpy(req->value, value, len);
	err = yonder_batch_run(batch) ?: req->status;
	memcpy(value, req->value, len);
	yonder_batch_destroy(batch);
	return err;
}

static struct yonder_check check(void)
{
	struct yonder_check result = {};

	if (yonder_tree_check(tree, &result) || result.errors)
		fail("the tree is not sound: %s", result.why);
	return result;
}

static void apply(u32 nr, u32 flags)
{
	yonder_apply(applier, writes, nr, flags);
	for (u32 i = 0; i < nr; i++)
		if (writes[i].status)
			fail("write %u of %u ends with %d", i, nr, writes[i].status);
}

static struct yonder_write write_of(u32 nr)
{
	return (struct yonder_write){
		.key = (const u8 *)&keys[nr],
		.value = (const u8 *)&values[nr],
		.key_len = 8,
		.value_len = 8,
		.deleted = !values[nr],
	};
}

static void verify(void)
{
	u32 present = 0;

	for (u32 nr = 0; nr < NR_KEYS; nr++) {
		u64 value = 0;

		if (run(YONDER_OP_GET, nr, &value, 8) != (values[nr] ? 0 : -ENOENT) ||
		    value != values[nr])
			fail("key %u holds %llu, not %llu", nr, value, values[nr]);
		present += !!value;
	}
	if (check().records != present)
		fail("the tree has records that nobody wrote");
}

/* The far value of key @nr, in a tree that has one leaf. */
static struct yonder_far_value far_of(u32 nr)
{
	struct yonder_node *leaf = testbed_node(yonder_inner_child(testbed_node(tree->root), 0));
	struct yonder_key key = { (const u8 *)&keys[nr], 8 };
	struct yonder_leaf_layout layout;
	struct yonder_rec rec;
	u32 bucket;

	yonder_leaf_layout_of(&layout, &tree->fmt, leaf);
	bucket = yonder_bucket_for(&layout, yonder_key_hash(&tree->fmt, key));
	if (!yonder_bucket_find(yonder_leaf_bucket(&layout, leaf, bucket), key, &rec) || !rec.far)
		fail("key %u has no far value", nr);
	return *yonder_rec_far(&rec);
}

FIXTURE(leased) {
};

FIXTURE_VARIANT(leased) {
	u32 node_shift;
	bool served;
};

FIXTURE_VARIANT_ADD(leased, small_nodes) { YONDER_NODE_SHIFT_MIN };
FIXTURE_VARIANT_ADD(leased, large_nodes) { YONDER_NODE_SHIFT_MAX };
FIXTURE_VARIANT_ADD(leased, served) { YONDER_NODE_SHIFT_MAX, true };

FIXTURE_SETUP(leased)
{
	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){
		SZ_16M, 1000, variant->served, 64, variant->served
	});
	testbed_boot(1, SZ_128K);
	testbed_create(variant->node_shift, YONDER_LEASES_AUTO, "");
	tree = testbed_open()->tree;
	applier = yonder_apply_batch_create(tree);
	for (u32 nr = 0; nr < NR_KEYS; nr++)
		keys[nr] = cpu_to_be64(nr * 1000003ULL);
}

FIXTURE_TEARDOWN(leased)
{
	yonder_batch_destroy(applier);
	testbed_stop();
}

/* Dense runs and sparse ones, which first fill the tree and then empty it. */
TEST_F(leased, runs_of_any_density_are_applied)
{
	static const u32 odds[] = { 50, 3, 1, 200, 10, 2, 1, 7, 1 };

	for (u32 round = 0; round < ARRAY_SIZE(odds); round++) {
		u32 count = 0;

		for (u32 nr = 0; nr < NR_KEYS; nr++) {
			if (!one_in(odds[round]))
				continue;
			values[nr] = below(ARRAY_SIZE(odds) - 1) < round ? 0 : round + 1;
			writes[count++] = write_of(nr);
		}
		apply(count, 0);
		verify();
	}
}

/* Ascending keys fill new leaves, and a dense run among them rewrites each of those once. */
TEST_F(leased, dense_runs_go_a_leaf_at_a_time)
{
	u64 *counters = yonder_batch_counters(applier);

	for (u32 half = 0; half < 2; half++) {
		u32 count = 0;

		for (u32 nr = half; nr < NR_KEYS; nr += 2) {
			values[nr] = 1;
			writes[count++] = write_of(nr);
		}
		counters[YONDER_STAT_VERBS] = 0;
		apply(count, 0);
		if (variant->served)
			EXPECT_GE(2 * check().leaves, counters[YONDER_STAT_VERBS]);
	}
	verify();
}

/* A far value is unlinked and kept, linked in again twice, and only then freed. */
TEST_F(leased, a_stored_value_outlives_its_writes)
{
	u8 put[FAR_LEN] = { 1, 2, 3 }, got[FAR_LEN] = {};
	struct yonder_far_value far;

	ASSERT_EQ(0, run(YONDER_OP_PUT, 0, put, FAR_LEN));
	far = far_of(0);
	writes[0] = write_of(0);
	apply(1, YONDER_APPLY_NO_FREE);
	EXPECT_NE(0, check().leaked_bytes);

	writes[0] = (struct yonder_write){ (u8 *)keys, (u8 *)&far, 8, sizeof(far), .far = true };
	apply(1, 0);
	apply(1, 0);
	EXPECT_EQ(0, check().leaked_bytes);
	ASSERT_EQ(0, run(YONDER_OP_GET, 0, got, FAR_LEN));
	EXPECT_EQ(0, memcmp(put, got, FAR_LEN));

	writes[0] = write_of(0);
	apply(1, 0);
	EXPECT_EQ(0, check().leaked_bytes);
}

TEST_HARNESS_MAIN
