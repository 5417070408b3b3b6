// SPDX-License-Identifier: GPL-2.0-only
/* What splits cost, in memory and in verbs, for keys that come in various orders. */
#include "index/engine/op.h"
#include "sim/core/dice.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

enum order { SHUFFLED, ASCENDING, DESCENDING, ORDERS };

/* Keys that have their number in their last 8 bytes, and that of their stream in the first. */
struct keys {
	u32 nr;
	u32 len;
	u32 streams;
	bool decimal;
	bool hashed;
	enum order order;
};

static struct yonder_tree *tree;
static u64 counters[YONDER_STAT_NR];

static void start(bool served)
{
	sim_store_span = 8 * SZ_64M;
	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){ SZ_64M, 1000, served, 64, served });
	testbed_boot(1, SZ_16M);
	testbed_create(YONDER_NODE_SHIFT_MAX, YONDER_LEASES_OFF, "");
	tree = testbed_open()->tree;
	memset(counters, 0, sizeof(counters));
}

static void make_key(const struct keys *keys, u32 i, u8 *key)
{
	u32 streams = keys->streams ?: 1;
	char digits[16];
	u64 number;

	if (keys->order == SHUFFLED)
		i = i * 6007ULL % keys->nr;
	else if (keys->order == DESCENDING)
		i = keys->nr - 1 - i;
	number = i / streams;

	memset(key, 'k', keys->len);
	snprintf(digits, sizeof(digits), "%08u", (u32)number);
	if (keys->decimal)
		memcpy(key + keys->len - 8, digits, 8);
	else
		put_unaligned_be64(keys->hashed ? mix64(number) : number, key + keys->len - 8);
	if (streams > 1)
		key[0] = i % streams;
}

/* Insert keys @first to @first + @nr - 1, as one batch. */
static void insert(struct yonder_batch *batch, const struct keys *keys, u32 first, u32 nr)
{
	struct yonder_req shape = { YONDER_OP_INSERT, .key_len = keys->len, .value_len = 8 };

	yonder_batch_reset(batch);
	for (u32 i = first; i < first + nr; i++) {
		struct yonder_req *req = yonder_batch_add(batch, &shape);

		make_key(keys, i, req->key);
		memset(req->value, 'v', req->value_len);
	}
	if (yonder_batch_run(batch))
		fail("a batch is interrupted");
	sim_progress();
	for (u32 i = 0; i < nr; i++)
		if (batch->ops[i].req.status)
			fail("key %u ends with %d", first + i, batch->ops[i].req.status);
	for (u32 i = 0; i < YONDER_STAT_NR; i++)
		counters[i] += batch->counters[i];
	memset(batch->counters, 0, sizeof(batch->counters));
}

static struct yonder_batch *batch_for(const struct keys *keys, u32 size)
{
	return yonder_batch_create(tree, size, size * (keys->len + 32));
}

static void insert_all(const struct keys *keys, u32 size)
{
	struct yonder_batch *batch = batch_for(keys, size);

	for (u32 i = 0; i < keys->nr; i += size)
		insert(batch, keys, i, min(size, keys->nr - i));
	yonder_batch_destroy(batch);
}

static struct yonder_check check(u32 records)
{
	struct yonder_check result = {};

	if (yonder_tree_check(tree, &result) || result.errors || result.leaked_bytes ||
	    result.records != records)
		fail("%llu records, %llu bytes leaked: %s", result.records, result.leaked_bytes,
		     result.why);
	return result;
}

static u64 memory_for(const struct keys *keys, u32 batch_size)
{
	u64 bytes;

	start(true);
	insert_all(keys, batch_size);
	bytes = check(keys->nr).node_bytes;
	testbed_stop();
	return bytes;
}

TEST(keys_in_order_take_at_most_twice_the_memory)
{
	static const struct keys shapes[] = {
		{ 10000, 24, .decimal = true }, { 10000, 100 }, { 10000, 512 },
		{ 10000, 8, 5 }, { 10000, 512, 3, .decimal = true },
	};

	for (u32 i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct keys keys = shapes[i];
		u64 shuffled = memory_for(&keys, 64);

		for (keys.order = ASCENDING; keys.order < ORDERS; keys.order++) {
			EXPECT_GE(2 * shuffled, memory_for(&keys, 1)) TH_LOG("shape %u", i);
			EXPECT_GE(2 * shuffled, memory_for(&keys, 64)) TH_LOG("shape %u", i);
		}
	}
}

TEST(scattered_keys_take_at_most_41_bytes)
{
	const struct keys keys = { 200000, 8, .hashed = true };

	EXPECT_GE(41 * keys.nr, memory_for(&keys, 256));
	EXPECT_GE(keys.nr / 65, counters[YONDER_STAT_SPLITS] + counters[YONDER_STAT_RESHAPES]);
}

/* Its put, the leaf's lock, both leaves with the unlock, and the parent. */
TEST(a_served_split_takes_four_calls)
{
	const struct keys keys = { 1000, 8, .hashed = true };
	struct yonder_batch *batch;

	start(true);
	batch = batch_for(&keys, 1);
	for (u32 i = 0; i < keys.nr; i++) {
		memset(counters, 0, sizeof(counters));
		insert(batch, &keys, i, 1);
		if (!counters[YONDER_STAT_SPLITS])
			continue;
		EXPECT_EQ(4, counters[YONDER_STAT_VERBS]);
		EXPECT_GE(7 * YONDER_NODE_MAX / 8, counters[YONDER_STAT_BYTES_READ]);
		EXPECT_GE(YONDER_NODE_MAX, counters[YONDER_STAT_BYTES_WRITTEN]);
	}
	yonder_batch_destroy(batch);
	EXPECT_LT(5, check(keys.nr).leaves);
	testbed_stop();
}

FIXTURE(locks) {
};

FIXTURE_VARIANT(locks) {
	bool served;
};

FIXTURE_VARIANT_ADD(locks, served) { true };
FIXTURE_VARIANT_ADD(locks, atomics) { false };

FIXTURE_SETUP(locks)
{
	start(variant->served);
}

FIXTURE_TEARDOWN(locks)
{
	testbed_stop();
}

/* With under 30 of its keys to a leaf, a batch splits the last one ten ways. */
TEST_F(locks, a_batch_splits_a_leaf_many_ways_at_once)
{
	const struct keys keys = { 1024, 120, .hashed = true, .order = ASCENDING };
	struct yonder_batch *batch = batch_for(&keys, 256);
	struct yonder_req shape = { YONDER_OP_PUT, .key_len = keys.len };

	/* This stocks the allocation cache. */
	insert_all(&keys, 256);
	for (u32 i = 0; i < 256; i++) {
		struct yonder_req *req = yonder_batch_add(batch, &shape);

		memset(req->key, 'z', keys.len);
		req->key[1] = i;
	}
	ASSERT_EQ(0, yonder_batch_run(batch));
	EXPECT_LE(9, batch->counters[YONDER_STAT_SPLITS]);
	EXPECT_GE(variant->served ? 4 : 8, batch->counters[YONDER_STAT_ROUND_TRIPS]);
	yonder_batch_destroy(batch);
	EXPECT_EQ(0, check(keys.nr + 256).unfinished);
}

static const struct keys *crowd_keys;
static u32 crowd_next, crowd_size;

static void crowd_main(void *unused)
{
	struct yonder_batch *batch = batch_for(crowd_keys, 256);

	while (crowd_next < crowd_keys->nr) {
		crowd_next += 256;
		insert(batch, crowd_keys, crowd_next - 256, 256);
	}
	yonder_batch_destroy(batch);
	crowd_size--;
}

/* The round trips that @threads take to fill a new index. */
static u64 crowd_round_trips(const struct keys *keys, u32 threads, bool served)
{
	testbed_stop();
	start(served);
	crowd_keys = keys;
	crowd_next = 0;
	for (crowd_size = 0; crowd_size < threads; crowd_size++)
		fiber_start(here, crowd_main, NULL, "thread");
	while (crowd_size)
		fiber_sleep(NSEC_PER_MSEC);
	check(keys->nr);
	return counters[YONDER_STAT_ROUND_TRIPS];
}

TEST_F(locks, a_crowd_of_threads_fills_a_new_index)
{
	for (u32 hashed = 0; hashed < 2; hashed++) {
		const struct keys keys = { 256 * 256, 8, .hashed = hashed, .order = ASCENDING };
		u64 few = crowd_round_trips(&keys, 1, variant->served);

		EXPECT_GE(5 * few, crowd_round_trips(&keys, 256, variant->served));
	}
}

TEST_HARNESS_MAIN
