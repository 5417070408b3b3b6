// SPDX-License-Identifier: GPL-2.0-only
/*
 * The write log, with its default settings: when it opens and closes, what it costs, and what
 * becomes of its writes when a host, a server or the pool's memory fails.
 *
 * Key n is the big-endian bytes of n, and its value is a version.
 */
#include "admin/catalog.h"
#include "format/inner.h"
#include "index/engine/op.h"
#include "index/log/private.h"
#include "object/home.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define HOME		0
#define OTHER		1
#define FENCE_MS	1000
#define BATCH		64
#define KEYS		(2 * YONDER_LOG_THRESHOLD)
#define SERVER_SIZE	SZ_16M

static const struct sim_server_options options = { SERVER_SIZE, FENCE_MS, 1, 8, true };
static struct testbed_host *a, *b;
static u64 counters[YONDER_STAT_NR];	/* of the last batch */

static struct testbed_host *boot(void)
{
	struct testbed_host *host = testbed_boot(2, SZ_1M);

	testbed_open();
	return host;
}

/* Run one operation on each of @nr keys, @step apart. Puts @results the version or the status. */
static void run(struct testbed_host *host, u8 opcode, u64 first, u32 step, u32 nr, u64 version,
		s64 *results)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = 8 }, *req;
	struct yonder_batch *batch;

	fiber_move(&host->net.machine);
	batch = yonder_batch_create(host->index->tree, BATCH, SZ_4K);
	shape.value_len = opcode == YONDER_OP_DELETE ? 0 : sizeof(version);
	for (u32 i = 0; i < nr; i++) {
		__be64 key = cpu_to_be64(first + (u64)i * step);

		req = yonder_batch_add(batch, &shape);
		memcpy(req->key, &key, sizeof(key));
		memcpy(req->value, &version, req->value_len);
	}
	if (yonder_batch_run(batch))
		fail("a batch is interrupted");
	for (u32 i = 0; i < nr; i++) {
		req = &batch->ops[i].req;
		results[i] = req->status || !req->value_len ? req->status : *(s64 *)req->value;
	}
	memcpy(counters, yonder_batch_counters(batch), sizeof(counters));
	yonder_batch_destroy(batch);
	sim_progress();
}

static s64 run_one(struct testbed_host *host, u8 opcode, u64 key, u64 version)
{
	s64 result;

	run(host, opcode, key, 1, 1, version, &result);
	return result;
}

/* How many of @nr keys give @expected. */
static u32 count(struct testbed_host *host, u8 opcode, u64 first, u32 step, u32 nr, s64 expected)
{
	s64 results[BATCH];
	u32 found = 0;

	for (u32 done = 0; done < nr; done += BATCH) {
		u32 now = min_t(u32, nr - done, BATCH);

		run(host, opcode, first + (u64)done * step, step, now, expected, results);
		for (u32 i = 0; i < now; i++)
			found += results[i] == expected;
	}
	return found;
}

static void put(struct testbed_host *host, u64 first, u32 step, u32 nr, u64 version)
{
	if (count(host, YONDER_OP_PUT, first, step, nr, version) != nr)
		fail("a write has failed");
}

static u32 holding(struct testbed_host *host, u32 nr, s64 version)
{
	return count(host, YONDER_OP_GET, 0, 2, nr, version);
}

static const struct yonder_ring *ring(void)
{
	const struct yonder_store_object *home;

	for_each_stored(home, HOME, YONDER_STORE_OBJECT)
		if (le32_to_cpu(home->object.kind) == YONDER_KIND_INDEX)
			return &home->ring;
	fail("the index is not at its home");
}

/* Give the even keys version 1, and leave A's log open and empty. */
static void open_log(void)
{
	put(a, 0, 2, KEYS, 1);
	while (a->index->log->state != YONDER_LOG_OPEN) {
		fiber_sleep(100 * NSEC_PER_MSEC);
		put(a, 0, 2, KEYS, 1);
	}
	if (yonder_log_sync(a->index->log, yonder_io_deadline()))
		fail("the log is not applied");
}

/* Put few enough keys that the worker leaves them for now. */
static void log_only(u64 first, u32 step, u32 nr, u64 version)
{
	const struct yonder_log *log = a->index->log;

	put(a, first, step, nr, version);
	if (log->frozen || log->active->nr_keys != nr)
		fail("the writes are not all in the active generation");
}

static struct yonder_node *leaf_of(u64 key)
{
	__be64 bytes = cpu_to_be64(key);
	struct yonder_place place = { { (const u8 *)&bytes, sizeof(bytes) } };
	struct yonder_node *node = testbed_node(a->index->tree->root);

	while (node->level)
		node = testbed_node(yonder_inner_child(node, yonder_inner_search(node, &place)));
	return node;
}

static void kill_host(struct testbed_host *host)
{
	fiber_move(NULL);
	host_kill(&host->net, true);
}

static struct yonder_check check(struct testbed_host *host)
{
	struct yonder_check result = {};

	fiber_move(&host->net.machine);
	if (yonder_tree_check(host->index->tree, &result))
		fail("the index cannot be verified");
	return result;
}

static void start(const char *on)
{
	a = testbed_boot(2, SZ_1M);
	testbed_create(YONDER_NODE_SHIFT_MAX, YONDER_LEASES_AUTO, on);
	testbed_open();
	b = boot();
}

FIXTURE(one_server) {
};

FIXTURE_SETUP(one_server)
{
	sim_store_span = 4 * SERVER_SIZE;
	testbed_start();
	testbed_start_server(HOME, &options);
	start("");
}

FIXTURE_TEARDOWN(one_server)
{
	testbed_stop();
}

TEST_F(one_server, a_few_puts_open_no_log)
{
	for (u32 i = 0; i < 4; i++) {
		put(a, 0, 1, YONDER_LOG_THRESHOLD - 1, 1);
		fiber_sleep(NSEC_PER_SEC * 3 / 5);
		EXPECT_EQ(0, ring()->incarnation);
	}
}

TEST_F(one_server, a_part_of_the_keys_opens_no_log)
{
	static const u8 bound = 1;
	char why[YONDER_WHY_SIZE] = "";

	fiber_move(&b->net.machine);
	ASSERT_EQ(0, yonder_lease_set(b->index->object,
				      &(struct yonder_fences){ { &bound, 1 }, { &bound, 0 } },
				      YONDER_LEASE_EXCLUSIVE, why));
	put(a, 0, 1, 4 * KEYS, 1);
	EXPECT_EQ(0, ring()->incarnation);
	EXPECT_EQ(0, counters[YONDER_STAT_LOGGED]);
}

TEST_F(one_server, a_batch_of_puts_is_one_write)
{
	open_log();
	put(a, 0, 30, BATCH, 2);
	EXPECT_EQ(BATCH, counters[YONDER_STAT_LOGGED]);
	EXPECT_EQ(1, counters[YONDER_STAT_VERBS]);
	EXPECT_EQ(1, counters[YONDER_STAT_ROUND_TRIPS]);
	EXPECT_EQ(16 + BATCH * 20, counters[YONDER_STAT_BYTES_WRITTEN]);

	/* So is one that has the same key throughout. */
	put(a, 0, 0, BATCH, 3);
	EXPECT_EQ(1, counters[YONDER_STAT_VERBS]);

	EXPECT_EQ(BATCH - 1, count(a, YONDER_OP_GET, 0, 30, BATCH, 2));
	EXPECT_EQ(0, counters[YONDER_STAT_VERBS]);
}

TEST_F(one_server, conditions_are_tested_against_logged_writes)
{
	open_log();
	log_only(1, 2, 1, 2);
	EXPECT_EQ(-EEXIST, run_one(a, YONDER_OP_INSERT, 1, 3));
	EXPECT_EQ(0, counters[YONDER_STAT_VERBS]);
	EXPECT_EQ(0, run_one(a, YONDER_OP_DELETE, 1, 0));
	EXPECT_EQ(1, counters[YONDER_STAT_LOGGED]);
	EXPECT_EQ(-ENOENT, run_one(a, YONDER_OP_REPLACE, 1, 3));
	EXPECT_EQ(-ENOENT, run_one(a, YONDER_OP_GET, 1, 0));
	EXPECT_EQ(4, run_one(a, YONDER_OP_INSERT, 1, 4));

	/* A key that the log has not got is tested and written in the tree. */
	EXPECT_EQ(5, run_one(a, YONDER_OP_REPLACE, 2, 5));
	EXPECT_EQ(0, counters[YONDER_STAT_LOGGED]);

	kill_host(a);
	EXPECT_EQ(4, run_one(b, YONDER_OP_GET, 1, 0));
	EXPECT_EQ(5, run_one(b, YONDER_OP_GET, 2, 0));
}

static void replace_key_0(void *result)
{
	*(s64 *)result = run_one(a, YONDER_OP_REPLACE, 0, 3);
}

/* log-after-parking: in the tree, it could land between the key's being applied and dropped. */
TEST_F(one_server, a_write_that_has_parked_looks_in_the_log_again)
{
	struct yonder_object *object = a->index->object;
	s64 result = 0;

	open_log();
	yonder_object_shut_gate(object);
	yonder_segment_forget(object, yonder_ptr_segment(a->index->tree->root), 0);
	yonder_object_open_gate(object);

	fiber_start(&a->net.machine, replace_key_0, &result, "replacer");
	/* It has been told where the segment is, and has yet to get its key. */
	while (!xa_load(&object->segments, yonder_ptr_segment(a->index->tree->root)))
		fiber_sleep(NSEC_PER_USEC);
	ASSERT_EQ(0, result);
	log_only(0, 1, 1, 2);
	while (!result)
		fiber_sleep(NSEC_PER_USEC);
	EXPECT_EQ(2, a->index->log->active->nr_writes);
	EXPECT_EQ(3, run_one(a, YONDER_OP_GET, 0, 0));
}

TEST_F(one_server, an_idle_log_is_applied_within_a_second_and_then_freed)
{
	u64 tail;

	open_log();
	tail = le64_to_cpu(ring()->tail);
	log_only(0, 2, BATCH, 2);
	fiber_sleep(NSEC_PER_SEC);
	EXPECT_EQ(tail + 1, le64_to_cpu(ring()->tail));

	fiber_sleep(2 * NSEC_PER_SEC);
	EXPECT_EQ(0, ring()->incarnation);
	EXPECT_EQ(NULL, a->index->log->arena);
	kill_host(a);
	EXPECT_EQ(BATCH, holding(b, KEYS, 2));
	EXPECT_EQ(0, check(b).leaked_bytes);
}

static s64 version_in_leaf(u64 key)
{
	const struct yonder_format *fmt = &a->index->tree->fmt;
	const struct yonder_node *leaf = leaf_of(key);
	__be64 bytes = cpu_to_be64(key);
	struct yonder_key whole = { (const u8 *)&bytes, sizeof(bytes) };
	struct yonder_leaf_layout layout;
	struct yonder_rec rec;
	u32 bucket;

	yonder_leaf_layout_of(&layout, fmt, leaf);
	bucket = yonder_bucket_for(&layout, yonder_key_hash(fmt, whole));
	if (!yonder_bucket_find(yonder_leaf_bucket(&layout, leaf, bucket),
				yonder_key_skip(whole, layout.prefix_len), &rec))
		return -ENOENT;
	return get_unaligned_le64(rec.value);
}

#define HOT		(2 * KEYS - 2)

static void put_hot(u32 len, s64 version)
{
	struct yonder_req shape = { .opcode = YONDER_OP_PUT, .key_len = 8, .value_len = len }, *req;
	struct yonder_batch *batch = yonder_batch_create(a->index->tree, 1, SZ_4K);

	req = yonder_batch_add(batch, &shape);
	put_unaligned_be64(HOT, req->key);
	memset(req->value, 0, len);
	put_unaligned_le64(version, req->value);
	if (yonder_batch_run(batch) || req->status)
		fail("a write has failed");
	yonder_batch_destroy(batch);
}

/* Put the last key again and again, between others, for a few generations. Returns its version. */
static s64 keep_hot(u32 len, s64 version)
{
	u64 tail = a->index->log->tail;

	while (a->index->log->tail < tail + 3) {
		put_hot(len, ++version);
		put(a, version % 16 * 2, 32, 16, 1);
		put(a, KEYS + version % 16 * 2, 32, 16, 1);
	}
	return version;
}

static s64 open_hot_log(void)
{
	fiber_move(&a->net.machine);
	index_host.log_threshold = 8;
	open_log();
	return keep_hot(8, keep_hot(8, 1));
}

TEST_F(one_server, a_key_that_is_logged_again_is_not_applied)
{
	s64 version = open_hot_log(), applied = version_in_leaf(HOT);

	version = keep_hot(8, version);
	EXPECT_EQ(applied, version_in_leaf(HOT));
	kill_host(a);
	EXPECT_EQ(version, run_one(b, YONDER_OP_GET, HOT, 0));
}

TEST_F(one_server, a_key_that_is_always_logged_again_is_applied_each_half_second)
{
	s64 version = open_hot_log(), before = version;
	u64 end = ktime_get_ns() + 600 * NSEC_PER_MSEC;

	while (ktime_get_ns() < end)
		version = keep_hot(8, version);
	EXPECT_GT(version_in_leaf(HOT), before);
}

TEST_F(one_server, a_far_value_that_is_logged_over_is_freed)
{
	keep_hot(200, open_hot_log());
	EXPECT_EQ(0, check(a).leaked_bytes);
}

static void sync_log(void *found)
{
	if (yonder_log_sync(a->index->log, yonder_io_deadline()))
		fail("the log is not applied");
	*(s64 *)found = version_in_leaf(HOT);
}

TEST_F(one_server, a_sync_applies_a_key_that_is_logged_again)
{
	s64 version = open_hot_log(), found = 0;

	fiber_start(&a->net.machine, sync_log, &found, "sync");
	keep_hot(8, version);
	EXPECT_GE(found, version);
}

TEST_F(one_server, appliers_share_out_scattered_writes_but_no_dense_run)
{
	const struct yonder_log *log = a->index->log;

	fiber_move(&a->net.machine);
	index_host.log_threshold = 16;
	open_log();
	log_only(0, 2 * KEYS / BATCH, BATCH, 2);
	ASSERT_EQ(0, yonder_log_sync(a->index->log, yonder_io_deadline()));
	for (u32 i = 0; i < YONDER_LOG_APPLIERS; i++)
		EXPECT_EQ(BATCH / YONDER_LOG_APPLIERS, log->appliers[i].nr);
	EXPECT_EQ(2, version_in_leaf(2 * KEYS - 2 * KEYS / BATCH));

	log_only(2 * KEYS, 1, BATCH, 3);
	ASSERT_EQ(0, yonder_log_sync(a->index->log, yonder_io_deadline()));
	EXPECT_EQ(BATCH, log->appliers->nr);
}

static u32 writers;

static void put_many(void *first)
{
	put(a, (uintptr_t)first, 16, 4 * KEYS, 2);
	writers--;
}

static void put_from_threads(u32 threads)
{
	for (writers = 0; writers < threads; writers++)
		fiber_start(&a->net.machine, put_many, (void *)(uintptr_t)writers, "writer");
	while (writers)
		fiber_sleep(NSEC_PER_MSEC);
}

TEST_F(one_server, it_makes_way_for_threads_that_outrun_its_worker)
{
	open_log();
	put_from_threads(3);
	EXPECT_NE(0, ring()->incarnation);

	put_from_threads(8);
	fiber_sleep(NSEC_PER_SEC);
	put(a, 0, 2, 2 * KEYS, 3);
	EXPECT_EQ(0, ring()->incarnation);

	fiber_sleep(30 * NSEC_PER_SEC);
	open_log();
}

TEST_F(one_server, a_recall_empties_the_log)
{
	open_log();
	log_only(0, 2, BATCH, 2);
	EXPECT_EQ(BATCH, holding(b, KEYS, 2));
	EXPECT_EQ(0, a->index->background[YONDER_STAT_REPLAYED] +
		     b->index->background[YONDER_STAT_REPLAYED]);
	EXPECT_EQ(0, check(b).leaked_bytes);
}

TEST_F(one_server, a_check_counts_logged_keys_and_no_leak)
{
	struct yonder_check result;

	open_log();
	log_only(1, 2, BATCH, 2);
	result = check(a);
	EXPECT_EQ(KEYS + BATCH, result.records);
	EXPECT_EQ(0, result.leaked_bytes + result.errors);
}

TEST_F(one_server, a_check_replays_the_log_of_a_dead_host)
{
	open_log();
	log_only(1, 2, BATCH, 2);
	kill_host(a);
	EXPECT_EQ(KEYS + BATCH, check(b).records);
	EXPECT_EQ(BATCH, b->index->background[YONDER_STAT_REPLAYED]);
}

TEST_F(one_server, a_ring_outlasts_its_host_and_its_home)
{
	open_log();
	log_only(0, 2, BATCH, 2);
	kill_host(a);
	sim_server_kill(HOME, false);
	testbed_start_server(HOME, &options);
	EXPECT_EQ(BATCH, holding(b, KEYS, 2));
	EXPECT_EQ(0, ring()->incarnation);
}

static struct {
	struct testbed_host *host;
	u32 verbs;		/* that it may yet send */
} replayer;

static void kill_replayer(struct qp *qp, const struct wr *wr, bool ended)
{
	struct testbed_host *host = replayer.host;

	if (qp->host == &host->net && qp->is_lane && !host->net.machine.dead &&
	    host->index->log->state == YONDER_LOG_REPLAYING && !replayer.verbs--)
		host_kill(&host->net, true);
}

static void read_a_key(void *host)
{
	run_one(host, YONDER_OP_GET, 0, 0);
}

/* log-replay-bars-users */
TEST_F(one_server, a_replayer_keeps_its_own_users_waiting)
{
	open_log();
	log_only(0, 1, 1, 2);
	kill_host(a);
	fiber_start(&b->net.machine, read_a_key, b, "reader");
	while (b->index->log->state != YONDER_LOG_REPLAYING)
		fiber_sleep(10 * NSEC_PER_USEC);
	EXPECT_EQ(2, run_one(b, YONDER_OP_GET, 0, 0));
	EXPECT_EQ(YONDER_LOG_CLOSED, b->index->log->state);
	fiber_sleep(NSEC_PER_SEC);
}

/* Its heartbeats are late just as the replay ends, but its connection survives. */
TEST_F(one_server, a_replay_ends_while_the_lease_term_has_run_out)
{
	const struct yonder_log *log = b->index->log;

	open_log();
	log_only(0, 1, 1, 2);
	kill_host(a);
	fiber_start(&b->net.machine, read_a_key, b, "reader");
	while (!log->next || log->nr_writes)
		fiber_sleep(NSEC_PER_USEC);
	WRITE_ONCE(b->index->object->link->valid_until, 1);

	fiber_sleep(NSEC_PER_MSEC);
	ASSERT_FALSE(yonder_home_valid(b->index->object));
	EXPECT_EQ(0, ring()->incarnation);
	fiber_sleep(NSEC_PER_SEC);
	EXPECT_EQ(2, run_one(b, YONDER_OP_GET, 0, 0));
}

static void await_log(void *result)
{
	*(int *)result = yonder_log_wait(b->index->log, yonder_io_deadline());
}

/* B wakes to find that the ring's segment is gone, since C has replayed it meanwhile. */
TEST_F(one_server, a_replayer_that_is_overtaken_sees_no_damage)
{
	struct testbed_host *c = boot();
	int result = -EINPROGRESS;

	open_log();
	log_only(0, 1, 1, 2);
	kill_host(a);
	fiber_start(&b->net.machine, read_a_key, b, "reader");
	while (b->index->log->state != YONDER_LOG_REPLAYING)
		fiber_sleep(NSEC_PER_USEC);
	fiber_start(&b->net.machine, await_log, &result, "waiter");
	/* Its clock stops too, or it would only time out. */
	machine_freeze(&b->net.machine, 10 * NSEC_PER_SEC, true);

	EXPECT_EQ(2, run_one(c, YONDER_OP_GET, 0, 0));
	fiber_sleep(11 * NSEC_PER_SEC);
	EXPECT_EQ(0, result);
}

TEST_F(one_server, a_replay_can_be_cut_off_again_and_again)
{
	u32 deaths = 0;

	open_log();
	log_only(1, 2, 4 * BATCH, 2);
	kill_host(a);
	/* Or the home would ask it to replay. */
	kill_host(b);

	for (u32 verbs = 0; ring()->incarnation; verbs += verbs / 2 + 1) {
		replayer = (typeof(replayer)){ boot(), verbs };
		observer.steps = kill_replayer;
		fiber_start(&replayer.host->net.machine, read_a_key, replayer.host, "reader");
		fiber_move(NULL);
		fiber_sleep(4 * FENCE_MS * NSEC_PER_MSEC);
		deaths += replayer.host->net.machine.dead;
	}
	EXPECT_LE(3, deaths);
	b = boot();
	EXPECT_EQ(4 * BATCH, count(b, YONDER_OP_GET, 1, 2, KEYS, 2));
	EXPECT_EQ(KEYS, holding(b, KEYS, 1));
	EXPECT_EQ(0, check(b).errors);
}

/* Create regions, from B, until the server has no room for another. Returns their size. */
static u64 fill_pool(void)
{
	struct yonder_descriptor desc;
	char why[YONDER_WHY_SIZE];
	u64 total = 0;

	fiber_move(&b->net.machine);
	for (u64 size = SERVER_SIZE; size >= YONDER_WIRE_SEGMENT_ALIGN;) {
		desc = (struct yonder_descriptor){
			.info = { .kind = YONDER_KIND_REGION, .mode = 0600, .size = size },
			.stripe = YONDER_WIRE_SEGMENT_ALIGN,
		};
		snprintf(desc.info.name, sizeof(desc.info.name), "at%llu", total);
		why[0] = 0;
		if (yonder_catalog_create(&desc, "", NULL, why))
			size /= 2;
		else
			total += size;
	}
	return total;
}

/* Take every node that the index can get. */
static void use_up_nodes(struct sim_index *index)
{
	struct yonder_extent node = { .len = SZ_4K, .space = YONDER_SPACE_NODES };
	struct yonder_link *home;

	while (!yonder_alloc_refill(index->alloc, node.space, node.len, 1, yonder_io_deadline())) {
		if (yonder_object_enter(index->object, yonder_io_deadline(), &home))
			fail("the gate is shut");
		while (yonder_alloc_take(index->alloc, &node))
			;
		yonder_object_leave(index->object);
	}
}

/* log-reserve-is-kept */
TEST_F(one_server, the_reserve_lets_a_replay_end_in_a_full_pool)
{
	open_log();
	log_only(2 * KEYS, 1, 4 * BATCH, 2);
	kill_host(a);
	fill_pool();
	use_up_nodes(b->index);
	EXPECT_EQ(4 * BATCH, count(b, YONDER_OP_GET, 2 * KEYS, 1, KEYS, 2));
}

TEST_F(one_server, the_reserve_is_given_up_for_another_object)
{
	u64 unused;

	open_log();
	log_only(0, 2, BATCH, 2);
	unused = SERVER_SIZE - sim_server_used_bytes(HOME);
	ASSERT_LT(unused / 8, le64_to_cpu(ring()->reserve));
	EXPECT_LE(unused, fill_pool());
	EXPECT_EQ(BATCH, holding(a, KEYS, 2));
}

/* From B: have the server lend @size. */
static int lend(u64 size, char *why)
{
	struct yonder_wire_id request = { cpu_to_le64(size) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LEND, &request, 0);
	struct yonder_conn *conn;
	int err;

	fiber_move(&b->net.machine);
	rpc.deadline = yonder_io_deadline();
	rpc.why = why;
	conn = yonder_home_conn(b->index->object);
	err = yonder_request(conn, &rpc);
	yonder_conn_put(conn);
	return err;
}

TEST_F(one_server, a_server_does_not_shrink_into_a_reserve)
{
	char why[YONDER_WHY_SIZE] = "";

	open_log();
	log_only(0, 2, BATCH, 2);
	kill_host(a);
	fiber_sleep(2 * FENCE_MS * NSEC_PER_MSEC);
	EXPECT_EQ(-EBUSY, lend(SZ_1M * 2, why));
	EXPECT_NE(NULL, strstr(why, "write log of 'test'"));

	EXPECT_EQ(BATCH, holding(b, KEYS, 2));
	EXPECT_EQ(0, lend(SZ_1M * 2, why));
}

/* log-orphan-is-replayed-unasked: the one host that is left has never opened the index. */
TEST_F(one_server, an_orphan_that_nobody_comes_for_is_replayed)
{
	open_log();
	log_only(0, 2, BATCH, 2);
	kill_host(a);
	kill_host(b);
	testbed_boot(2, SZ_1M);
	fiber_sleep(5 * FENCE_MS * NSEC_PER_MSEC);
	EXPECT_EQ(0, ring()->incarnation);
	EXPECT_EQ(BATCH, holding(boot(), KEYS, 2));
}

/* log-spends-its-reserve */
TEST_F(one_server, puts_fill_the_pool_and_none_that_succeeded_is_lost)
{
	u64 stored = 0, logged = 0;
	s64 results[BATCH];

	for (bool full = false; !full; stored += full ? 0 : BATCH) {
		run(a, YONDER_OP_PUT, stored, 1, BATCH, 1, results);
		logged += counters[YONDER_STAT_LOGGED];
		for (u32 i = 0; i < BATCH; i++) {
			ASSERT_TRUE(results[i] == 1 || results[i] == -ENOSPC);
			full |= results[i] == -ENOSPC;
		}
	}
	EXPECT_LT(stored / 4, logged);
	EXPECT_EQ(SERVER_SIZE, sim_server_used_bytes(HOME));
	EXPECT_EQ(stored, count(b, YONDER_OP_GET, 0, 1, stored, 1));
}

TEST_F(one_server, a_corrupt_ring_bars_the_index_until_a_repair)
{
	struct yonder_check result = {};
	u8 *half;

	open_log();
	log_only(0, 2, 2 * BATCH, 2);
	kill_host(a);
	half = testbed_segment(le32_to_cpu(ring()->segment)).memory + le32_to_cpu(ring()->offset);
	half[le64_to_cpu(ring()->tail) % 2 * le32_to_cpu(ring()->half) + 100] ^= 1;

	EXPECT_EQ(-EUCLEAN, run_one(b, YONDER_OP_GET, 0, 0));
	EXPECT_EQ(-EUCLEAN, yonder_tree_check(b->index->tree, &result));
	EXPECT_NE(NULL, strstr(result.why, "write log"));

	result.flags = YONDER_CHECK_REPAIR;
	EXPECT_EQ(0, yonder_tree_check(b->index->tree, &result));
	EXPECT_EQ(KEYS, holding(b, KEYS, 1));
}

/* log-spoils-a-bucket: its own bucket is sound, but has no room, and the leaf cannot be split. */
TEST_F(one_server, a_write_to_a_corrupt_leaf_is_not_forgotten)
{
	struct yonder_leaf_layout layout;
	struct yonder_node *leaf;

	open_log();
	leaf = leaf_of(2 * KEYS);
	yonder_leaf_layout_of(&layout, &a->index->tree->fmt, leaf);
	log_only(2 * KEYS, 1, 4 * BATCH, 2);
	kill_host(a);
	yonder_leaf_bucket(&layout, leaf, 0)->sum ^= 1;

	EXPECT_EQ(0, count(b, YONDER_OP_GET, 2 * KEYS, 1, 4 * BATCH, -ENOENT));
	EXPECT_LT(0, count(b, YONDER_OP_GET, 2 * KEYS, 1, 4 * BATCH, -EUCLEAN));
	EXPECT_EQ(BATCH, holding(b, BATCH, 1));
}

/* Key 0 has version 2 in an orphan. B has cached the root, which the new host finds corrupt. */
static struct testbed_host *fail_to_replay_behind_the_root(void)
{
	struct testbed_host *c = boot();

	put(a, 0, 2, KEYS, 1);
	run_one(b, YONDER_OP_GET, 0, 0);
	open_log();
	log_only(0, 1, 1, 2);
	kill_host(a);
	testbed_node(b->index->tree->root)->sum ^= 1;

	if (run_one(c, YONDER_OP_GET, 0, 0) != -EUCLEAN)
		fail("the root is not found corrupt");
	return c;
}

/* log-hidden-leaf-bars */
TEST_F(one_server, a_write_behind_a_corrupt_inner_node_is_not_forgotten)
{
	fail_to_replay_behind_the_root();
	EXPECT_EQ(2, run_one(b, YONDER_OP_GET, 0, 0));
}

TEST_F(one_server, a_repair_gives_up_a_write_behind_a_corrupt_inner_node)
{
	struct testbed_host *c = fail_to_replay_behind_the_root();
	struct yonder_check result = { .flags = YONDER_CHECK_REPAIR };

	ASSERT_NE(0, ring()->incarnation);
	EXPECT_EQ(0, yonder_tree_check(c->index->tree, &result));
	EXPECT_LT(0, result.errors);
	EXPECT_EQ(0, ring()->incarnation);
}

/* The index has its home and its root on HOME, and some of its leaves on OTHER. */
FIXTURE(two_servers) {
	u32 keys;
	u32 on_other;
};

static bool lies_on_other(u64 ptr)
{
	const struct yonder_store_segment *segment;

	for_each_stored(segment, OTHER, YONDER_STORE_SEGMENT)
		if (le32_to_cpu(segment->label.nr) == yonder_ptr_segment(ptr))
			return true;
	return false;
}

FIXTURE_SETUP(two_servers)
{
	struct sim_server_options smaller = options;

	sim_store_span = 4 * SERVER_SIZE;
	testbed_start();
	testbed_start_server(HOME, &options);
	smaller.size = SERVER_SIZE / 4 * 3;
	testbed_start_server(OTHER, &smaller);
	start("");
	do {
		put(a, 2 * self->keys, 2, BATCH, 1);
		self->keys += BATCH;
		ASSERT_EQ(0, yonder_log_sync(a->index->log, yonder_io_deadline()));
	} while (!lies_on_other(yonder_node_self(leaf_of(2 * (self->keys - 1)))));
	open_log();
}

FIXTURE_TEARDOWN(two_servers)
{
	testbed_stop();
}

TEST_F(two_servers, writes_to_a_lost_server_are_set_aside)
{
	u64 last = 2 * (self->keys - 1);

	log_only(0, last, 2, 2);
	kill_host(a);
	sim_server_kill(OTHER, true);
	sim_store_erase(OTHER);
	testbed_start_server(OTHER, &options);

	EXPECT_EQ(2, run_one(b, YONDER_OP_GET, 0, 0));
	EXPECT_EQ(-EIO, run_one(b, YONDER_OP_GET, last, 0));

	/* No later put to that server may seem to succeed. */
	put(b, 0, 0, 4 * KEYS, 3);
	EXPECT_EQ(-EIO, run_one(b, YONDER_OP_PUT, last, 3));
}

TEST_F(two_servers, an_outage_holds_up_only_logged_keys_and_those_of_its_server)
{
	u64 last = 2 * (self->keys - 1);

	log_only(last, 0, 1, 2);
	fiber_move(NULL);
	sim_server_kill(OTHER, false);
	fiber_sleep(3 * NSEC_PER_SEC);

	put(a, 0, 2, KEYS, 3);
	EXPECT_EQ(0, counters[YONDER_STAT_LOGGED]);
	yonder_log_return_space(a->index->log);
	EXPECT_EQ(2, run_one(a, YONDER_OP_GET, last, 0));
	EXPECT_EQ(2, run_one(a, YONDER_OP_PUT, last, 2));

	fiber_move(NULL);
	testbed_start_server(OTHER, &options);
	EXPECT_EQ(2, run_one(b, YONDER_OP_GET, last, 0));
	EXPECT_EQ(KEYS, holding(b, KEYS, 3));
}

TEST_HARNESS_MAIN
