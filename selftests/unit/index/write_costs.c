// SPDX-License-Identifier: GPL-2.0-only
/* What writes to the tree cost in round trips, verbs and bytes, by calls and by verbs. */
#include "index/engine/op.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define NR_KEYS		4096
#define BATCH		YONDER_BATCH_SLOTS_MAX
#define BUCKET_SIZE	256

static struct yonder_tree *tree;
static struct yonder_batch *batch;

/* Keys from @first on, @stride apart, each with the value of its number plus @version. */
struct run {
	u32 first;
	u32 nr;
	u32 stride;
	u64 version;
};

/* Do @opcode to a run of up to BATCH keys, each with @status. Returns the batch's counters. */
static const u64 *submit(u8 opcode, struct run run, int status)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = 8 };

	shape.value_len = opcode == YONDER_OP_DELETE ? 0 : 8;
	yonder_batch_reset(batch);
	memset(batch->counters, 0, sizeof(batch->counters));
	for (u32 i = 0; i < run.nr; i++) {
		struct yonder_req *req = yonder_batch_add(batch, &shape);
		u64 key = run.first + i * run.stride;

		put_unaligned_be64(key << 52 | key, req->key);
		if (opcode == YONDER_OP_PUT)
			put_unaligned_be64(key + run.version, req->value);
	}
	if (yonder_batch_run(batch))
		fail("a batch was interrupted");
	for (u32 i = 0; i < run.nr; i++) {
		const struct yonder_req *req = &batch->ops[i].req;

		if (req->status != status)
			fail("operation %u has status %d", i, req->status);
		if (opcode == YONDER_OP_GET && !status &&
		    get_unaligned_be64(req->value) != run.first + i * run.stride + run.version)
			fail("get %u has the wrong value", i);
	}
	return batch->counters;
}

static u64 count_leaves(void)
{
	struct yonder_check check = {};

	if (yonder_tree_check(tree, &check) || check.errors)
		fail("the tree is not sound: %s", check.why);
	return check.leaves;
}

FIXTURE(filled) {
};

FIXTURE_VARIANT(filled) {
	bool exclusive;
	bool served_locks;
	bool calls;
};

FIXTURE_VARIANT_ADD(filled, served) { .served_locks = true, .calls = true };
FIXTURE_VARIANT_ADD(filled, atomics) {};
FIXTURE_VARIANT_ADD(filled, offloaded) { .exclusive = true, .calls = true };
FIXTURE_VARIANT_ADD(filled, leased) { .exclusive = true, .served_locks = true };

/* A lease on less than all keys leaves the writes to go straight to the tree. */
FIXTURE_SETUP(filled)
{
	static const u8 top[] = { 0xff, 0xff };
	struct yonder_fences range = { { top, 0 }, { top, sizeof(top) } };
	char why[YONDER_WHY_SIZE] = "";

	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){
		SZ_16M, 1000, 1, 4096, variant->served_locks
	});
	testbed_boot(2, SZ_1M);
	testbed_create(YONDER_NODE_SHIFT_MAX,
		       variant->exclusive ? YONDER_LEASES_MANUAL : YONDER_LEASES_OFF, "");
	tree = testbed_open()->tree;
	batch = yonder_batch_create(tree, BATCH, SZ_64K);

	for (u32 first = 0; first < NR_KEYS / BATCH; first++)
		submit(YONDER_OP_PUT, (struct run){ first, BATCH, NR_KEYS / BATCH }, 0);
	if (variant->exclusive &&
	    yonder_lease_set(tree->object, &range, YONDER_LEASE_EXCLUSIVE, why))
		fail("the home refuses the range: %s", why);
	index_host.offload = variant->calls ? YONDER_OFFLOAD_ALWAYS : YONDER_OFFLOAD_NEVER;
	/* This takes any lease that is missing, and has the inner nodes cached. */
	submit(YONDER_OP_PUT, (struct run){ 0, 1 }, 0);
}

FIXTURE_TEARDOWN(filled)
{
	yonder_batch_destroy(batch);
	testbed_stop();
}

TEST_F(filled, a_sorted_run_is_one_call_with_one_request_a_leaf)
{
	struct run run = { .nr = BATCH, .stride = 8, .version = 1 };
	const u64 *counters = submit(YONDER_OP_PUT, run, 0);

	if (variant->calls) {
		EXPECT_EQ(1, counters[YONDER_STAT_ROUND_TRIPS]);
		EXPECT_EQ(1, counters[YONDER_STAT_VERBS]);
		EXPECT_GE(28 * BATCH, counters[YONDER_STAT_BYTES_WRITTEN]);
		EXPECT_GE(4 * BATCH, counters[YONDER_STAT_BYTES_READ]);
	}
	submit(YONDER_OP_GET, run, 0);
}

TEST_F(filled, cached_buckets_outlast_their_writes)
{
	struct run kept = { .nr = 64, .stride = 32 }, gone = { .first = 1, .nr = 64, .stride = 32 };
	u64 misses = variant->exclusive ? 0 : 1;

	submit(YONDER_OP_GET, kept, 0);
	submit(YONDER_OP_GET, gone, 0);
	kept.version++;
	EXPECT_EQ(variant->calls, submit(YONDER_OP_PUT, kept, 0)[YONDER_STAT_VERBS] == 1);
	submit(YONDER_OP_DELETE, gone, 0);
	EXPECT_EQ(misses, submit(YONDER_OP_GET, kept, 0)[YONDER_STAT_ROUND_TRIPS]);
	EXPECT_EQ(misses, submit(YONDER_OP_GET, gone, -ENOENT)[YONDER_STAT_ROUND_TRIPS]);
}

TEST_F(filled, a_delete_reads_only_its_bucket)
{
	const u64 *counters = submit(YONDER_OP_DELETE, (struct run){ 0, 64, 32 }, 0);

	/* One of them leaves its bucket nearly empty, and looks whether the whole leaf is. */
	EXPECT_GE(64 * BUCKET_SIZE + YONDER_NODE_MAX, counters[YONDER_STAT_BYTES_READ]);
}

TEST_F(filled, thin_leaves_are_merged)
{
	u64 leaves = count_leaves();

	/* A sixteenth of the keys stay. No two deletes of a batch are to one leaf. */
	for (u32 first = 0; first < BATCH; first++)
		if (first % 16)
			submit(YONDER_OP_DELETE, (struct run){ first, NR_KEYS / BATCH, BATCH }, 0);
	EXPECT_GE(leaves / 3, count_leaves());
	submit(YONDER_OP_GET, (struct run){ 0, BATCH, 16 }, 0);
}

static struct yonder_req *add(u8 opcode, u64 key, u32 value_len)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = 8, .value_len = value_len };
	struct yonder_req *req = yonder_batch_add(batch, &shape);

	put_unaligned_be64(key, req->key);
	memset(req->value, 0, value_len);
	return req;
}

TEST_F(filled, a_spoiled_key_gives_an_error)
{
	struct yonder_req *req;

	yonder_batch_reset(batch);
	req = add(YONDER_OP_DELETE, 0, 0);
	req->spoils = true;
	ASSERT_EQ(0, yonder_batch_run(batch) ?: req->status);
	submit(YONDER_OP_GET, (struct run){ 0, 1 }, -EUCLEAN);
}

static void take_all_nodes(void)
{
	struct yonder_extent node = { .space = YONDER_SPACE_NODES, .len = tree->fmt.node_size };
	struct yonder_link *home;

	while (!yonder_alloc_refill(tree->alloc, node.space, node.len, 64, yonder_io_deadline()) ||
	       !yonder_alloc_refill(tree->alloc, node.space, node.len, 1, yonder_io_deadline())) {
		if (yonder_object_enter(tree->object, yonder_io_deadline(), &home))
			fail("the gate stays shut");
		while (yonder_alloc_take(tree->alloc, &node))
			;
		yonder_object_leave(tree->object);
	}
}

/* The inserts are more than a call takes, and more than their leaf does. */
TEST_F(filled, overwrites_behind_inserts_need_no_free_node)
{
	struct yonder_req *insert, *overwrite;

	take_all_nodes();
	yonder_batch_reset(batch);
	for (u64 key = 1; key <= 100; key++)
		insert = add(YONDER_OP_PUT, key, 100);
	overwrite = add(YONDER_OP_PUT, 0, 8);
	ASSERT_EQ(0, yonder_batch_run(batch));
	EXPECT_EQ(-ENOSPC, insert->status);
	EXPECT_EQ(0, overwrite->status);
}

#define FAR	1000

static void add_far_put(u64 key, u8 fill)
{
	memset(add(YONDER_OP_PUT, key, FAR)->value, fill, FAR);
}

static const u64 *run_added(void)
{
	memset(batch->counters, 0, sizeof(batch->counters));
	if (yonder_batch_run(batch))
		fail("a batch was interrupted");
	return batch->counters;
}

static bool got(const struct yonder_req *get, u8 fill)
{
	return !get->status && get->result_len == FAR && !memchr_inv(get->value, fill, FAR);
}

/* The first passes stock the allocation cache. Some verbs are for the calls and for splits. */
TEST_F(filled, far_values_share_their_writes_and_a_flush)
{
	const u64 *counters, nr = 32;

	for (u32 pass = 0; pass < 8; pass++) {
		yonder_batch_reset(batch);
		for (u64 key = 0; key < nr; key++)
			add_far_put((pass * nr + key) * 16 << 52 | 1, key);
		counters = run_added();
	}
	if (variant->calls)
		EXPECT_GT(nr * 3 / 4, counters[YONDER_STAT_VERBS]);

	yonder_batch_reset(batch);
	for (u64 key = 0; key < nr; key++)
		add(YONDER_OP_GET, (7 * nr + key) * 16 << 52 | 1, FAR);
	run_added();
	for (u64 key = 0; key < nr; key++)
		EXPECT_TRUE(got(&batch->ops[key].req, key));
}

TEST_F(filled, only_the_last_far_value_of_a_key_is_written)
{
	struct yonder_req *gets[10];
	const u64 *counters;

	for (u32 pass = 0; pass < 2; pass++) {
		yonder_batch_reset(batch);
		for (u32 i = 0; i < ARRAY_SIZE(gets); i++) {
			add_far_put(7, i);
			gets[i] = add(YONDER_OP_GET, 7, FAR);
		}
		counters = run_added();
	}
	EXPECT_GE(variant->calls ? 2 : 3, counters[YONDER_STAT_ROUND_TRIPS]);
	EXPECT_GT(2 * FAR, counters[YONDER_STAT_BYTES_WRITTEN]);
	EXPECT_GT(FAR, counters[YONDER_STAT_BYTES_READ]);
	for (u32 i = 0; i < ARRAY_SIZE(gets); i++)
		EXPECT_TRUE(got(gets[i], i));

	yonder_batch_reset(batch);
	gets[0] = add(YONDER_OP_GET, 7, FAR);
	run_added();
	EXPECT_TRUE(got(gets[0], ARRAY_SIZE(gets) - 1));
}

TEST_HARNESS_MAIN
