// SPDX-License-Identifier: GPL-2.0-only
/*
 * Safeguards whose need shows only in an interleaving too rare for the simulator's seeds. Each
 * case fails under the mutant that its comment names.
 *
 * Two simulated hosts share an index. A case stops host A's NIC after the verb that it chooses,
 * runs B's operations right there, and lets A go on.
 */
#include "format/inner.h"
#include "index/engine/op.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

/* Nine records with such keys fill a leaf, and one leaves it thin. The first byte names a key. */
#define LONG_KEY	420
#define OLD		1
#define NEW		2

#define HOME		0
#define OTHER		1
#define FENCE_MS	1000

static struct testbed_host *a, *b;
static const struct yonder_format *fmt;

/* A batch that a thread of host A runs, while the case does other things. */
static struct {
	struct yonder_batch *batch;
	bool (*stops_after)(const struct wr *wr);
	struct qp *stopped;	/* the lane that is held */
	bool resumed;
	bool ended;
	struct list_head changed;
} job;

/* Go to @host, for a batch of @slots. */
static struct yonder_batch *batch_on(struct testbed_host *host, u32 slots)
{
	fiber_move(&host->net.machine);
	return yonder_batch_create(host->index->tree, slots, SZ_4K);
}

static void add(struct yonder_batch *batch, u8 opcode, u8 flags, u8 key, u8 value)
{
	struct yonder_req shape = {
		.opcode = opcode,
		.flags = flags,
		.key_len = LONG_KEY,
		.value_len = opcode != YONDER_OP_DELETE,
	};
	struct yonder_req *req = yonder_batch_add(batch, &shape);

	memset(req->key, key, req->key_len);
	memset(req->value, value, req->value_len);
}

static struct yonder_batch *batch_of(struct testbed_host *host, u8 opcode, u8 key, u8 value)
{
	struct yonder_batch *batch = batch_on(host, 1);

	add(batch, opcode, 0, key, value);
	return batch;
}

/* Destroy a batch that has run. Returns the value that was last put or got, or else the status. */
static int finish(struct yonder_batch *batch)
{
	struct yonder_req *req = &batch->ops[batch->nr - 1].req;
	int ret = req->status || !req->value_len ? req->status : req->value[0];

	yonder_batch_destroy(batch);
	return ret;
}

static void run_batch(struct yonder_batch *batch)
{
	if (yonder_batch_run(batch))
		fail("a batch is interrupted");
}

static int run(struct testbed_host *host, u8 opcode, u8 key, u8 value)
{
	struct yonder_batch *batch = batch_of(host, opcode, key, value);

	run_batch(batch);
	return finish(batch);
}

static int get(struct testbed_host *host, u8 key)
{
	return run(host, YONDER_OP_GET, key, 0);
}

static void put(struct testbed_host *host, u8 key, u8 value)
{
	if (run(host, YONDER_OP_PUT, key, value) != value)
		fail("cannot write key %u", key);
}

static void delete(struct testbed_host *host, u8 key)
{
	if (run(host, YONDER_OP_DELETE, key, 0))
		fail("cannot remove key %u", key);
}

static void lease(struct testbed_host *host, struct yonder_fences range, u32 mode)
{
	char why[YONDER_WHY_SIZE] = "";

	fiber_move(&host->net.machine);
	if (yonder_lease_set(host->index->object, &range, mode, why))
		fail("the home refuses the range: %s", why);
}

static struct yonder_node *root(void)
{
	return testbed_node(a->index->tree->root);
}

static struct yonder_node *first_leaf(void)
{
	return testbed_node(yonder_inner_child(root(), 0));
}

/* Whether @wr is the last of the chain that rewrites a node and unlocks it. */
static bool ends_unlock(const struct wr *wr)
{
	return wr->op == WR_CAS && !wr->swap && wr->signaled;
}

static void stop_a(struct qp *qp)
{
	job.stopped = qp;
	fibers_wake(&job.changed);
}

static bool may_stop(const struct qp *qp)
{
	return qp->host == &a->net && qp->is_lane && !job.stopped;
}

static bool holds(struct qp *qp, const struct wr *wr)
{
	if (may_stop(qp) && !job.stops_after)
		stop_a(qp);
	return qp == job.stopped && !job.resumed;
}

static void steps(struct qp *qp, const struct wr *wr, bool ended)
{
	if (may_stop(qp) && job.stops_after(wr))
		stop_a(qp);
}

static void job_main(void *unused)
{
	run_batch(job.batch);
	job.ended = true;
	fibers_wake(&job.changed);
}

/*
 * Have A run @batch up to a verb that @stops_after accepts or, if that is NULL, until it has
 * posted its first. False if there is no such verb.
 */
static bool start_a(struct yonder_batch *batch, bool (*stops_after)(const struct wr *wr))
{
	job.batch = batch;
	job.stops_after = stops_after;
	INIT_LIST_HEAD(&job.changed);
	observer.holds = holds;
	observer.steps = steps;
	fiber_start(&a->net.machine, job_main, NULL, "job");
	fiber_move(NULL);
	while (!job.stopped && !job.ended)
		fiber_wait(&job.changed, NEVER);
	return job.stopped;
}

static void release_a(void)
{
	job.resumed = true;
	qp_kick(job.stopped);
}

/* Let A run its batch to the end, and go to that host. */
static void resume_a(void)
{
	release_a();
	while (!job.ended)
		fiber_wait(&job.changed, NEVER);
	fiber_move(&a->net.machine);
}

/* Keys 10, 20 and so on up to @last. Nine of them fill a leaf. */
static void fill(u8 last)
{
	for (u32 key = 10; key <= last; key += 10)
		put(a, key, OLD);
}

/* Those up to 150, in three leaves of five: each split is for a key in the middle. */
static void fill_three_leaves(void)
{
	static const u8 keys[] = {
		10, 20, 30, 40, 60, 70, 80, 90, 100, 50, 120, 130, 140, 150, 110
	};

	for (u32 i = 0; i < ARRAY_SIZE(keys); i++)
		put(a, keys[i], OLD);
}

FIXTURE(two_hosts) {
};

FIXTURE_SETUP(two_hosts)
{
	testbed_start();
	testbed_start_server(HOME, &(struct sim_server_options){ SZ_1M, FENCE_MS, 0, 8 });
	/* This one is patient, so that a host can lose its home and keep its other connection. */
	testbed_start_server(OTHER, &(struct sim_server_options){ SZ_1M, 20 * FENCE_MS, 0, 8 });
	a = testbed_boot(1, SZ_128K);
	testbed_create(YONDER_NODE_SHIFT_MAX, YONDER_LEASES_MANUAL, sim_server_address(HOME));
	fmt = &testbed_open()->tree->fmt;
	b = testbed_boot(1, SZ_128K);
	testbed_open();
}

FIXTURE_TEARDOWN(two_hosts)
{
	struct yonder_check check = {};

	fiber_move(&a->net.machine);
	EXPECT_EQ(0, yonder_tree_check(a->index->tree, &check));
	EXPECT_EQ(0, check.errors) TH_LOG("%s", check.why);
	testbed_stop();
}

/* How many of the images that start as @first and end as @rest are neither, yet verify. */
static u32 torn_and_valid(const void *first, const void *rest)
{
	static u8 torn[YONDER_NODE_MAX] __aligned(8);
	const struct yonder_node *node = (const void *)torn;
	u32 count = 0;

	for (u32 cut = 1; cut < sizeof(torn); cut++) {
		memcpy(torn, first, cut);
		memcpy(torn + cut, rest + cut, sizeof(torn) - cut);
		count += yonder_node_valid(fmt, node) &&
			 memcmp(torn, first, le16_to_cpu(node->len)) != 0 &&
			 memcmp(torn, rest, le16_to_cpu(node->len)) != 0;
	}
	return count;
}

/* node-checksum: the two versions differ only in pointers, which no check of structure sees. */
TEST_F(two_hosts, a_node_torn_between_two_versions_does_not_verify)
{
	static u8 bytes[YONDER_NODE_MAX] __aligned(8);
	struct yonder_node *later = (void *)bytes, *earlier;
	struct yonder_entry *entries;

	fill_three_leaves();
	earlier = root();
	memcpy(later, earlier, sizeof(bytes));
	entries = (struct yonder_entry *)yonder_inner_entries(later);
	for (u32 i = 0; i < yonder_inner_count(later); i++)
		entries[i].child = cpu_to_le64(yonder_ptr_next_gen(yonder_inner_child(later, i)));
	yonder_node_seal(fmt, later);
	ASSERT_TRUE(yonder_node_valid(fmt, later));
	EXPECT_EQ(0, torn_and_valid(earlier, later) + torn_and_valid(later, earlier));

	earlier = first_leaf();
	memcpy(later, earlier, sizeof(bytes));
	later->right = cpu_to_le64(yonder_ptr_next_gen(yonder_node_right(later)));
	yonder_node_restamp(fmt, later, yonder_ptr_next_gen(yonder_node_self(later)), 0);
	ASSERT_TRUE(yonder_node_valid(fmt, later));
	EXPECT_EQ(0, torn_and_valid(earlier, later) + torn_and_valid(later, earlier));
}

static bool second_leaf_is_frozen(const struct wr *wr)
{
	return ends_unlock(wr) &&
	       testbed_node(yonder_node_right(first_leaf()))->flags & YONDER_NODE_FROZEN;
}

/* thaw-generation */
TEST_F(two_hosts, a_late_merge_does_not_absorb_a_leaf_that_has_thawed)
{
	u64 frozen;

	fill_three_leaves();
	for (u8 key = 40; key <= 100; key += 10)
		if (key != 60 && key != 70)
			delete(a, key);
	ASSERT_TRUE(start_a(batch_of(a, YONDER_OP_DELETE, 70, 0), second_leaf_is_frozen));

	/* B makes the merge impossible, writes, and makes room again. */
	frozen = yonder_node_right(first_leaf());
	for (u8 key = 11; key <= 16; key++)
		put(b, key, OLD);
	put(b, 60, NEW);
	EXPECT_EQ(yonder_ptr_next_gen(frozen), yonder_node_right(first_leaf()));
	for (u8 key = 11; key <= 16; key++)
		delete(b, key);

	resume_a();
	EXPECT_EQ(0, finish(job.batch));
	EXPECT_EQ(NEW, get(a, 60));
}

/* The first leaf has been split, and the redo record of that is not yet retired. */
static bool first_leaf_is_rewritten(const struct wr *wr)
{
	struct yonder_leaf_layout layout;

	yonder_leaf_layout_of(&layout, fmt, first_leaf());
	return first_leaf()->right && yonder_leaf_valid(fmt, &layout, first_leaf());
}

/* The server replays A's redo record, and then frees its locks. */
static void fence_a(void)
{
	if (!job.stopped->severed)
		sim_server_break(job.stopped);
}

static bool writes_under_lock(const struct wr *wr)
{
	static bool locked;

	locked |= wr->op == WR_CAS;
	return locked && wr->op == WR_WRITE;
}

/* last-put-shares-the-unknown */
TEST_F(two_hosts, a_put_whose_far_value_may_have_been_linked_is_not_sent_again)
{
	struct yonder_req shape = { .opcode = YONDER_OP_PUT, .key_len = LONG_KEY };
	struct yonder_batch *batch;

	put(a, 10, OLD);
	batch = batch_on(a, 2);
	for (shape.value_len = 200; batch->nr < 2; shape.value_len++) {
		struct yonder_req *req = yonder_batch_add(batch, &shape);

		memset(req->key, 10, req->key_len);
		memset(req->value, OLD, req->value_len);
	}
	ASSERT_TRUE(start_a(batch, writes_under_lock));
	fence_a();
	put(b, 10, NEW);
	resume_a();
	EXPECT_EQ(-ECOMM, batch->ops->req.status);
	EXPECT_EQ(-ECOMM, finish(batch));
	EXPECT_EQ(NEW, get(b, 10));
}

static void fence_a_once_b_waits(struct qp *qp, const struct wr *wr, bool ended)
{
	if (qp->host == &b->net && wr->op == WR_CAS && wr->swap && *(u64 *)wr->buf)
		fence_a();
}

/* contested-leaves */
TEST_F(two_hosts, a_redo_record_does_not_undo_a_write_under_an_exclusive_lease)
{
	static const u8 bound = 100;
	struct yonder_fences lower = { { &bound, 0 }, { &bound, 1 } };
	struct yonder_fences upper = { { &bound, 1 }, { &bound, 0 } };

	fill(90);
	lease(a, upper, YONDER_LEASE_EXCLUSIVE);
	lease(b, lower, YONDER_LEASE_EXCLUSIVE);
	ASSERT_TRUE(start_a(batch_of(a, YONDER_OP_PUT, 100, OLD), first_leaf_is_rewritten));

	/* This corrects the parent, which shows B that the leaf is now wholly in its range. */
	EXPECT_EQ(OLD, get(b, 10));
	EXPECT_EQ(2, yonder_inner_count(root()));
	observer.steps = fence_a_once_b_waits;
	put(b, 10, NEW);
	fence_a();
	resume_a();
	finish(job.batch);

	lease(b, lower, YONDER_LEASE_NONE);
	EXPECT_EQ(NEW, get(b, 10));
}

static struct yonder_leaf_layout old_layout;
static u32 mixed_states;

/* How many buckets of the first leaf verify for a reader whose parent gives it @layout. */
static u32 valid_buckets(const struct yonder_leaf_layout *layout)
{
	u32 nr = 0;

	for (u32 i = 0; i < layout->nr_buckets; i++)
		nr += yonder_bucket_valid(fmt, layout, i,
					  yonder_leaf_bucket(layout, first_leaf(), i));
	return nr;
}

static void look_for_both(struct qp *qp, const struct wr *wr, bool ended)
{
	struct yonder_leaf_layout layout;

	if (!yonder_node_valid(fmt, first_leaf()))
		return;
	yonder_leaf_layout_of(&layout, fmt, first_leaf());
	mixed_states += layout.seed != old_layout.seed && valid_buckets(&layout) &&
			valid_buckets(&old_layout);
}

/* wipe-before-changes: any parent may be stale enough to give the seed that the leaf gets. */
TEST_F(two_hosts, a_leaf_that_gains_a_record_never_has_both_old_and_new_buckets)
{
	struct yonder_req shape = { .opcode = YONDER_OP_PUT, .key_len = 1, .value_len = 16 };

	liberties.packet = YONDER_PACKET_MIN;
	observer.steps = look_for_both;
	/* The keys descend, so each new one stays in the first leaf. */
	for (u8 key = 255; !first_leaf()->right; key--) {
		struct yonder_batch *batch = batch_on(a, 1);
		struct yonder_req *req = yonder_batch_add(batch, &shape);

		req->key[0] = key;
		memset(req->value, NEW, req->value_len);
		yonder_leaf_layout_of(&old_layout, fmt, first_leaf());
		run_batch(batch);
		ASSERT_EQ(NEW, finish(batch));
	}
	observer.steps = NULL;
	EXPECT_EQ(0, mixed_states);
}

/* Have the next two nodes that A takes lie on the other server. */
static void stock_a_elsewhere(void)
{
	struct yonder_extent node = { .len = fmt->node_size, .space = YONDER_SPACE_NODES };
	struct yonder_link *home;

	fiber_move(&a->net.machine);
	node.segment = testbed_add_segment(OTHER, node.space, YONDER_WIRE_SEGMENT_ALIGN);
	if (yonder_object_enter(a->index->object, yonder_io_deadline(), &home))
		fail("cannot enter the gate");
	for (u32 i = 0; i < 2; i++, node.offset += node.len)
		yonder_alloc_give(a->index->alloc, &node);
	yonder_object_leave(a->index->object);
}

/* lease-expiry-at-holder */
TEST_F(two_hosts, a_batch_that_outlasts_its_lease_does_not_read_the_cache)
{
	struct yonder_batch *batch;

	stock_a_elsewhere();
	fill_three_leaves();
	lease(a, ALL_KEYS, YONDER_LEASE_READ);
	ASSERT_EQ(OLD, get(a, 110));

	batch = batch_on(a, 2);
	add(batch, YONDER_OP_GET, 0, 60, 0);
	add(batch, YONDER_OP_GET, YONDER_OP_LINKED, 110, 0);
	ASSERT_TRUE(start_a(batch, NULL));
	ASSERT_EQ(OTHER, job.stopped->server);

	/* The home gives A up as a reader, so B writes without fencing it on the other server. */
	path_block(&a->net, HOME, TO_SERVER, now + 3 * FENCE_MS * NSEC_PER_MSEC);
	fiber_sleep(2 * FENCE_MS * NSEC_PER_MSEC);
	put(b, 110, NEW);
	put(b, 60, NEW);
	ASSERT_FALSE(job.stopped->severed);
	resume_a();

	/* Having seen B's second write, it must see the first. */
	EXPECT_EQ(NEW, batch->ops[0].req.value[0]);
	EXPECT_EQ(NEW, finish(batch));
}

static u64 *root_word;

/* A has split a leaf, and finds the parent's lock word taken, as if by a third host. */
static bool finds_root_locked(const struct wr *wr)
{
	if (wr->op != WR_CAS || !wr->swap || !first_leaf()->right)
		return false;
	root_word = (u64 *)net_mr_reach(HOME, wr);
	*root_word = ~wr->swap;
	*(u64 *)wr->buf = *root_word;
	return true;
}

/* lease-for-inner-nodes: nobody would fence this host, or wait for it, before a repair. */
TEST_F(two_hosts, a_host_with_no_lease_does_not_update_a_parent)
{
	fill(90);
	ASSERT_TRUE(start_a(batch_of(a, YONDER_OP_PUT, 100, OLD), finds_root_locked));

	/* A leaves the gate to give up its leases, but keeps its connection and its update. */
	release_a();
	fiber_move(&b->net.machine);
	ASSERT_EQ(0, yonder_object_lock_exclusive(b->index->object, yonder_io_deadline()));
	ASSERT_FALSE(job.stopped->severed);
	*root_word = 0;
	resume_a();
	EXPECT_EQ(1, yonder_inner_count(root()));
	fiber_move(&b->net.machine);
	EXPECT_EQ(0, yonder_object_unlock_exclusive(b->index->object));
	fiber_move(&a->net.machine);
	EXPECT_EQ(OLD, finish(job.batch));

	put(a, 100, OLD);
	EXPECT_EQ(2, yonder_inner_count(root()));
}

TEST_HARNESS_MAIN
