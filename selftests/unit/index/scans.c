// SPDX-License-Identifier: GPL-2.0-only
/* What scans cost, in an index that was loaded with random keys of 8 bytes. */
#include "index/ops/ops.h"
#include "sim/core/dice.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define NR_KEYS		30000
#define RECORD_SIZE	YONDER_RECORD_SIZE(8, 8)
#define LENGTH		100
#define SAMPLES		200

/* A key is its own value. */
static u64 keys[NR_KEYS];
static struct yonder_tree *tree;
static struct yonder_batch *batch;

struct cost {
	u64 bytes;
	u64 round_trips;
};

static struct yonder_req *request(struct yonder_req shape)
{
	yonder_batch_reset(batch);
	memset(yonder_batch_counters(batch), 0, sizeof(batch->counters));
	return yonder_batch_add(batch, &shape);
}

static struct cost run(const struct yonder_req *req)
{
	const u64 *counters = yonder_batch_counters(batch);

	if (yonder_batch_run(batch) || req->status)
		fail("opcode %u has failed with %d", req->opcode, req->status);
	return (struct cost){
		counters[YONDER_STAT_BYTES_READ] + counters[YONDER_STAT_BYTES_WRITTEN],
		counters[YONDER_STAT_ROUND_TRIPS],
	};
}

static void write_key(u8 opcode, u64 key)
{
	struct yonder_req *req = request((struct yonder_req){
		.opcode = opcode, .key_len = 8, .value_len = opcode == YONDER_OP_PUT ? 8 : 0,
	});

	put_unaligned_be64(key, req->key);
	memcpy(req->value, req->key, req->value_len);
	run(req);
}

static void put(u64 key)
{
	write_key(YONDER_OP_PUT, key);
}

/* Make the puts from now on go to the write log, with one applier for any few of them. */
static void open_log(void)
{
	index_host.log_threshold = 8;
	do
		put(keys[0]);
	while (!yonder_batch_counters(batch)[YONDER_STAT_LOGGED]);
}

/* Returns how many keys went in, from number @first on. */
static u32 load_some(u32 first)
{
	u32 nr = min(NR_KEYS - first, 10000);
	struct yonder_req *req = request((struct yonder_req){
		.opcode = YONDER_OP_LOAD, .value_len = nr * RECORD_SIZE,
	});

	for (u32 i = 0; i < nr; i++) {
		struct yonder_record *record = (void *)(req->value + i * RECORD_SIZE);

		*record = (struct yonder_record){ 8, 8 };
		put_unaligned_be64(keys[first + i], record + 1);
		put_unaligned_be64(keys[first + i], record + 2);
	}
	run(req);
	if (req->count)
		return req->count;
	put(keys[first]);
	return 1;
}

/* Scan the LENGTH keys from number @first on, in either direction, and check the answer. */
static struct cost scan(u32 first, u8 flags)
{
	bool reverse = flags & YONDER_OP_REVERSE, values = !(flags & YONDER_OP_KEYS_ONLY);
	struct yonder_req *req = request((struct yonder_req){
		.opcode = YONDER_OP_SCAN, .flags = flags, .limit = LENGTH,
		.key_len = reverse ? 0 : 8, .aux_len = reverse ? 8 : 0,
		.value_len = LENGTH * RECORD_SIZE,
	});
	struct cost cost;

	if (reverse)
		put_unaligned_be64(keys[first + LENGTH], req->aux);
	else
		put_unaligned_be64(keys[first], req->key);
	cost = run(req);
	if (req->count != LENGTH || !req->more)
		fail("the answer from key %u is of the wrong size", first);
	for (u32 i = 0; i < LENGTH; i++) {
		const u8 *key = req->value + i * YONDER_RECORD_SIZE(8, values ? 8 : 0) +
				sizeof(struct yonder_record);
		u64 expected = keys[first + (reverse ? LENGTH - 1 - i : i)];

		if (get_unaligned_be64(key) != expected ||
		    (values && get_unaligned_be64(key + 8) != expected))
			fail("record %u of the answer from key %u is wrong", i, first);
	}
	return cost;
}

/* The sum over SAMPLES scans. */
static struct cost scan_all_over(u8 flags)
{
	struct cost sum = {};

	for (u32 i = 0; i < SAMPLES; i++) {
		struct cost cost = scan(1 + i * 7919 % (NR_KEYS - 2 * LENGTH), flags);

		sum.bytes += cost.bytes;
		sum.round_trips += cost.round_trips;
	}
	return sum;
}

static int key_order(const void *a, const void *b)
{
	return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

FIXTURE(loaded) {};

/* The inner nodes end up cached, and no leaf. */
FIXTURE_SETUP(loaded)
{
	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){ SZ_16M, 1000, 1, 8, true });
	testbed_boot(1, SZ_16M);
	testbed_create(YONDER_NODE_SHIFT_MAX, YONDER_LEASES_AUTO, "");
	tree = testbed_open()->tree;
	batch = yonder_batch_create(tree, 1, 2 * SZ_1M);

	for (u32 i = 0; i < NR_KEYS; i++)
		keys[i] = xxh64(&i, sizeof(i), 0);
	qsort(keys, NR_KEYS, sizeof(*keys), key_order);
	for (u32 loaded = 0; loaded < NR_KEYS;)
		loaded += load_some(loaded);

	index_host.features &= ~YONDER_USE_LEAF_CACHE;
	scan_all_over(0);
}

FIXTURE_TEARDOWN(loaded)
{
	yonder_batch_destroy(batch);
	testbed_stop();
}

TEST_F(loaded, a_server_sends_only_the_records_that_are_wanted)
{
	static const u8 directions[] = { 0, YONDER_OP_REVERSE };

	index_host.offload = YONDER_OFFLOAD_ALWAYS;
	for (u32 i = 0; i < ARRAY_SIZE(directions); i++) {
		struct cost cost = scan_all_over(directions[i]);

		EXPECT_GE(2100 * SAMPLES, cost.bytes);
		EXPECT_GE(SAMPLES * 11 / 10, cost.round_trips);
		cost = scan_all_over(directions[i] | YONDER_OP_KEYS_ONLY);
		EXPECT_GE(1300 * SAMPLES, cost.bytes);
	}
}

TEST_F(loaded, reads_take_few_leaves_that_are_not_needed)
{
	static const u8 directions[] = { 0, YONDER_OP_REVERSE };

	for (u32 i = 0; i < ARRAY_SIZE(directions); i++) {
		struct cost cost = scan_all_over(directions[i]);

		EXPECT_GE(7500 * SAMPLES, cost.bytes);
		EXPECT_GE(SAMPLES * 11 / 10, cost.round_trips);
	}
}

TEST_F(loaded, a_leaf_is_fetched_whole_once_it_has_missed_twice)
{
	index_host.features |= YONDER_USE_LEAF_CACHE;
	index_host.offload = YONDER_OFFLOAD_ALWAYS;
	EXPECT_GE(2100, scan(5000, 0).bytes);
	EXPECT_LT(2100, scan(5000, 0).bytes);
	EXPECT_EQ(0, scan(5000, 0).round_trips);
	EXPECT_EQ(0, scan(4999, YONDER_OP_REVERSE | YONDER_OP_KEYS_ONLY).round_trips);
}

TEST_F(loaded, a_leaf_that_comes_whole_anyway_is_kept)
{
	index_host.features |= YONDER_USE_LEAF_CACHE;
	EXPECT_LT(0, scan(5000, 0).round_trips);
	EXPECT_EQ(0, scan(5000, 0).round_trips);
}

/* Logged deletes use up what the server has sent, and a logged put lies further on. */
TEST_F(loaded, the_log_is_merged_into_answers_that_were_cut_short)
{
	const u32 gone = 20;

	index_host.offload = YONDER_OFFLOAD_ALWAYS;
	open_log();
	for (u32 first = 1000; first < 20000; first += 1000) {
		u32 from = first + LENGTH / 2;

		for (u32 i = from; i < from + gone; i++) {
			put(keys[i]);
			write_key(YONDER_OP_DELETE, keys[i]);
		}
		memmove(keys + from, keys + from + gone, (NR_KEYS - from - gone) * sizeof(*keys));
		put(keys[first + LENGTH - gone / 2]);
		put(keys[first + gone / 2]);
		scan(first, 0);
		scan(first, YONDER_OP_REVERSE);
	}
}

TEST_F(loaded, a_cached_leaf_takes_the_writes_of_the_log_while_it_is_scanned)
{
	static const unsigned int ways[] = { YONDER_OFFLOAD_NEVER, YONDER_OFFLOAD_ALWAYS };
	const u32 first = 5000;

	index_host.features |= YONDER_USE_LEAF_CACHE;
	for (u32 i = 0; i < ARRAY_SIZE(ways); i++) {
		u64 pair[] = { keys[first], keys[first + 1] };

		index_host.offload = ways[i];
		for (u32 j = 0; j < 10; j++)
			scan(first - 1, 0);
		open_log();
		for (u32 j = 0; j < ARRAY_SIZE(pair); j++) {
			put(pair[j]);
			write_key(YONDER_OP_DELETE, pair[j]);
		}
		ASSERT_EQ(0, yonder_log_close(tree->log, yonder_io_deadline()));
		keys[first + 1] = keys[first - 1];
		EXPECT_EQ(0, scan(first + 1, 0).round_trips);

		/* These fit where they were, and split nothing. */
		for (u32 j = 0; j < 10; j++)
			scan(first + 1, 0);
		open_log();
		put(pair[0]);
		put(pair[1]);
		ASSERT_EQ(0, yonder_log_close(tree->log, yonder_io_deadline()));
		keys[first + 1] = pair[1];
		EXPECT_EQ(0, scan(first - 1, 0).round_trips);
	}

	for (u32 i = 0; i < 5; i++) {
		open_log();
		put(keys[first]);
		ASSERT_EQ(0, yonder_log_close(tree->log, yonder_io_deadline()));
	}
	EXPECT_LT(0, scan(first, 0).round_trips);
}

#define FAR	1000
#define NR_FAR	20

static void put_far(u32 nr, u8 fill)
{
	struct yonder_req *req = request((struct yonder_req){
		.opcode = YONDER_OP_PUT, .key_len = 8, .value_len = FAR,
	});

	put_unaligned_be64(keys[nr], req->key);
	memset(req->value, fill, FAR);
	run(req);
}

/* Scan the first keys, whose values are filled with their numbers; but key zero's with @first. */
static struct cost scan_far(u8 first)
{
	const u32 size = YONDER_RECORD_SIZE(8, FAR);
	struct yonder_req *req = request((struct yonder_req){
		.opcode = YONDER_OP_SCAN, .limit = NR_FAR, .value_len = NR_FAR * size,
	});
	struct cost cost = run(req);

	for (u32 i = 0; i < NR_FAR; i++)
		if (req->count != NR_FAR || yonder_record_at(batch->ops, i * size)->key_len != 8 ||
		    memchr_inv(req->value + (i + 1) * size - FAR, i ? i : first, FAR))
			fail("far value %u is wrong", i);
	return cost;
}

TEST_F(loaded, far_values_are_cached_once_they_have_missed_twice)
{
	index_host.features |= YONDER_USE_LEAF_CACHE;
	for (u32 i = 0; i < NR_FAR; i++)
		put_far(i, i);
	EXPECT_LE(NR_FAR * FAR, scan_far(0).bytes);
	/* Most of them lie side by side. */
	EXPECT_GE(NR_FAR / 2, batch->counters[YONDER_STAT_VERBS]);
	EXPECT_LE(NR_FAR * FAR, scan_far(0).bytes);
	EXPECT_EQ(0, scan_far(0).round_trips);

	/* Each value takes the space that the one before last has freed. */
	for (u8 fill = 100; fill < 103; fill++) {
		put_far(0, fill);
		for (u32 i = 0; i < 3; i++)
			EXPECT_GT(NR_FAR * FAR / 2, scan_far(fill).bytes);
	}
}

TEST_HARNESS_MAIN
