// SPDX-License-Identifier: GPL-2.0-only
/*
 * The tree checker, on a tree that is built by hand and then damaged: a root
 * over INNERS inner nodes of FANOUT leaves each. Keys are 32-bit numbers, and
 * leaf n starts at n * SPAN. Its first record has its value out of line.
 *
 * The tree, and the bitmaps of what is allocated, are written straight into the
 * stores of two simulated servers.
 */
#include "index/engine/op.h"
#include "index/log/private.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define NODE_SHIFT	12
#define NODE_SIZE	(1U << NODE_SHIFT)
#define SEGMENT_SIZE	(2 * SZ_1M)
#define FENCE_MS	1000

#define INNERS		3
#define FANOUT		100
#define LEAVES		(INNERS * FANOUT)
#define SPAN		1000
#define RECORDS		20
#define FAR_LEN		300
#define FAR_SIZE	320
#define LEAF_SHAPE	4

/* Nodes are numbered from the leaves up. */
#define INNER(nr)	(LEAVES + (nr))
#define ROOT		INNER(INNERS)
#define NODES		(ROOT + 1)

enum { NO_SEGMENT, EVEN_NODES, ODD_NODES, VALUES, SEGMENTS };

static struct {
	u8 *memory[SEGMENTS];
	unsigned long *allocated[SEGMENTS];
} pool;

/* What the latest check has done, and what is to befall the next. */
static struct {
	u32 round_trips;
	u32 posted;
	u32 verbs;		/* that have been executed */
	bool in_flight;		/* some have since the last was posted */
	u32 fail_at;		/* the round trip, from one, whose connection breaks */
	u32 kill_at;		/* the one in which a fatal signal comes */
	u32 freeze_after;	/* the verb after which the host stands still until it is fenced */
} watch;

static struct testbed_host *host;
static struct task_struct *checker;
static struct yonder_tree tree = {
	.fmt = { .seed = 1, .node_shift = NODE_SHIFT, .node_size = NODE_SIZE },
};

static const struct yonder_format *const fmt = &tree.fmt;
static struct yonder_check result;

static u32 segment_of(u32 nr)
{
	return nr % 2 ? ODD_NODES : EVEN_NODES;
}

static u64 ptr_of(u32 nr)
{
	return yonder_ptr_make(fmt, segment_of(nr), nr / 2 * NODE_SIZE, 7) |
	       (nr < LEAVES ? LEAF_SHAPE : 0);
}

static struct yonder_node *node_at(u32 nr)
{
	return (void *)pool.memory[segment_of(nr)] + (size_t)nr / 2 * NODE_SIZE;
}

static struct yonder_key key_of(u32 number)
{
	static u8 keys[LEAVES * SPAN][4];

	put_unaligned_be32(number, keys[number]);
	return (struct yonder_key){ keys[number], 4 };
}

/* The fence in front of a leaf. */
static struct yonder_key fence_of(u32 leaf)
{
	return leaf % LEAVES ? key_of(leaf * SPAN) : (struct yonder_key){ (const u8 *)"", 0 };
}

static void reseal(u32 nr)
{
	yonder_node_restamp(fmt, node_at(nr), yonder_node_self(node_at(nr)), node_at(nr)->flags);
}

/* Put a key in the bucket that lies @astray past its own. */
static void add_record(u32 leaf, u32 number, u32 astray, const struct yonder_far_value *far)
{
	struct yonder_key key = key_of(number);
	u32 len = far ? sizeof(*far) : 0, nr;
	struct yonder_leaf_layout layout;
	u8 *pos;

	yonder_leaf_layout_of(&layout, fmt, node_at(leaf));
	nr = yonder_bucket_for(&layout, yonder_key_hash(fmt, key));
	nr = (nr + astray) % layout.nr_buckets;
	key = yonder_key_skip(key, layout.prefix_len);
	pos = yonder_bucket_grow(yonder_leaf_bucket(&layout, node_at(leaf), nr), key.len, len, far);
	memcpy(pos, key.data, key.len);
	if (far)
		memcpy(pos + key.len, far, len);
	reseal(leaf);
}

static void add_far_record(u32 leaf, u32 number, u32 segment, u32 offset, u32 len)
{
	u64 ptr = (u64)segment << YONDER_PTR_SEGMENT_SHIFT |
		  (u64)(offset / YONDER_VALUE_UNIT) << YONDER_PTR_VALUE_SHIFT;
	struct yonder_far_value far = { .ptr = cpu_to_le64(ptr), .len = cpu_to_le32(len) };

	if (offset + len <= SEGMENT_SIZE)
		far.sum = cpu_to_le64(yonder_far_sum(fmt, ptr, pool.memory[segment] + offset, len));
	add_record(leaf, number, 0, &far);
}

static void allocate_value(u32 offset, u32 size)
{
	memset(pool.memory[VALUES] + offset, (int)(offset / FAR_SIZE), size);
	bitmap_set(pool.allocated[VALUES], offset / YONDER_VALUE_UNIT, size / YONDER_VALUE_UNIT);
}

/* With the records of the leaves from @nr up to @end. */
static void build_leaf(u32 nr, u32 end)
{
	struct yonder_header header = {
		.fences = { fence_of(nr), fence_of(end) },
		.self = ptr_of(nr),
		.right = end < LEAVES ? ptr_of(end) : 0,
	};

	yonder_node_init(fmt, node_at(nr), &header);
	for (u32 part = nr; part < end; part++) {
		add_far_record(nr, part * SPAN, VALUES, part * FAR_SIZE, FAR_LEN);
		for (u32 i = 1; i < RECORDS; i++)
			add_record(nr, part * SPAN + i, 0, NULL);
	}
}

/* Over @count children from @first on, of @step leaves each, less the one at @omit. */
static void build_inner(u32 nr, u32 first, u32 count, u32 step, u32 omit)
{
	u32 leaf = first % LEAVES, end = leaf + count * step, used = 0;
	struct yonder_header header = {
		.fences = { fence_of(leaf), fence_of(end) },
		.self = ptr_of(nr),
		.right = end < LEAVES ? ptr_of(nr + 1) : 0,
		.level = nr == ROOT ? 2 : 1,
	};
	struct yonder_child children[FANOUT];

	for (u32 i = 0; i < count; i++) {
		if (first + i != omit)
			children[used++] = (struct yonder_child){
				fence_of(leaf + i * step), ptr_of(first + i)
			};
	}
	yonder_inner_build(fmt, node_at(nr), &header, children, used);
}

static void set_entry(u32 nr, u32 entry, u64 child)
{
	struct yonder_entry *entries = (void *)yonder_inner_entries(node_at(nr));

	entries[entry].child = cpu_to_le64(child);
	reseal(nr);
}

static void set_right(u32 nr, u64 right)
{
	node_at(nr)->right = cpu_to_le64(yonder_ptr_identity(right));
	reseal(nr);
}

static void freeze(u32 nr)
{
	yonder_node_restamp(fmt, node_at(nr), ptr_of(nr), YONDER_NODE_FROZEN);
}

static bool checker_is_alone(void)
{
	return tree.object->state == YONDER_OBJECT_EXCLUSIVE;
}

static void posts(void)
{
	if (current != checker)
		return;
	if (!checker_is_alone())
		fail("the checker sends a verb without the exclusive lock");
	watch.round_trips += !watch.posted++ || watch.in_flight;
	watch.in_flight = false;
}

/* A killed checker must wait for its verbs, so those are late: a buffer freed early gets caught. */
static bool holds(struct qp *qp, const struct wr *wr)
{
	if (!qp->is_lane || watch.posted == watch.verbs)
		return false;
	if (watch.round_trips == watch.fail_at) {
		watch.fail_at = 0;
		verbs_break(qp->local);
		return true;
	}
	if (watch.round_trips != watch.kill_at || checker->killed)
		return false;
	checker->killed = true;
	wake_up_process(checker);
	qp->stalled_until = now + NSEC_PER_MSEC;
	qp_kick(qp);
	return true;
}

static void steps(struct qp *qp, const struct wr *wr, bool ended)
{
	if (!qp->is_lane || wr->orphan || watch.posted == watch.verbs)
		return;
	if (wr->op != WR_READ)
		fail("the checker does more than read");
	watch.in_flight = true;
	if (++watch.verbs == watch.freeze_after)
		machine_freeze(&host->net.machine, 2 * FENCE_MS * NSEC_PER_MSEC, false);
}

static int check(u32 flags)
{
	int ret;

	watch.round_trips = 0;
	watch.posted = 0;
	watch.verbs = 0;
	result.flags = flags;
	ret = yonder_tree_check(&tree, &result);
	checker->killed = false;
	sim_progress();
	return ret;
}

/* The index's own first segment goes, and leaves a number that names none. */
static void drop_first_segment(void)
{
	struct yonder_extent nodes = { NO_SEGMENT, 0, 2 * NODE_SIZE, YONDER_SPACE_NODES };

	if (yonder_object_lock_exclusive(tree.object, yonder_io_deadline()) ||
	    yonder_alloc_reclaim(tree.object, &nodes, 1) ||
	    yonder_object_unlock_exclusive(tree.object))
		fail("cannot free the nodes of the empty index");
	while (testbed_segment(NO_SEGMENT).memory)
		fiber_sleep(100 * NSEC_PER_MSEC);
}

static void add_segment(u32 nr, u32 server, enum yonder_space space)
{
	u32 unit = space == YONDER_SPACE_NODES ? NODE_SIZE : YONDER_VALUE_UNIT;

	if (testbed_add_segment(server, space, SEGMENT_SIZE) != nr)
		fail("segment %u has got another number", nr);
	pool.memory[nr] = testbed_segment(nr).memory;
	pool.allocated[nr] = testbed_segment(nr).allocated;
	bitmap_clear(pool.allocated[nr], 0, SEGMENT_SIZE / unit);
}

static void start_pool(void)
{
	const struct sim_server_options options = { 8 * SZ_1M, FENCE_MS, .lock_groups = 1 };

	testbed_start();
	testbed_start_server(0, &options);
	testbed_start_server(1, &options);
	host = testbed_boot(1, 0);
	testbed_create(NODE_SHIFT, YONDER_LEASES_OFF, sim_server_address(0));
	tree.log = testbed_open()->log;
	tree.object = tree.log->object;
	add_segment(EVEN_NODES, 0, YONDER_SPACE_NODES);
	add_segment(ODD_NODES, 1, YONDER_SPACE_NODES);
	add_segment(VALUES, 0, YONDER_SPACE_VALUES);
	drop_first_segment();

	checker = current;
	observer.posts = posts;
	observer.holds = holds;
	observer.steps = steps;
}

FIXTURE(built) {
};

FIXTURE_SETUP(built)
{
	start_pool();
	for (u32 nr = 0; nr < NODES; nr++)
		__set_bit(nr / 2, pool.allocated[segment_of(nr)]);
	for (u32 nr = 0; nr < LEAVES; nr++) {
		allocate_value(nr * FAR_SIZE, FAR_SIZE);
		build_leaf(nr, nr + 1);
	}
	for (u32 nr = 0; nr < INNERS; nr++)
		build_inner(INNER(nr), nr * FANOUT, FANOUT, 1, NODES);
	build_inner(ROOT, INNER(0), INNERS, FANOUT, NODES);
	tree.root = ptr_of(ROOT);
}

FIXTURE_TEARDOWN(built)
{
	EXPECT_EQ(NULL, tree.object->locked_on);
	testbed_stop();
}

static void expect_sound(struct __test_metadata *_metadata, u64 unfinished, u64 leaked)
{
	ASSERT_EQ(0, check(0));
	EXPECT_STREQ("", result.why);
	EXPECT_EQ(0, result.errors);
	EXPECT_EQ(LEAVES * RECORDS, result.records);
	EXPECT_EQ(unfinished, result.unfinished);
	EXPECT_EQ(leaked, result.leaked_bytes);
	EXPECT_EQ(0, result.reclaimed_bytes);
	EXPECT_EQ(result.allocated_bytes, result.node_bytes + result.value_bytes + leaked);
}

/* One error, and a leak beside it that repair must then leave alone. */
static void expect_error(struct __test_metadata *_metadata, const char *why)
{
	allocate_value(SZ_1M, FAR_SIZE);
	ASSERT_EQ(0, check(YONDER_CHECK_REPAIR));
	EXPECT_EQ(1, result.errors);
	EXPECT_NE(NULL, strstr(result.why, why))
		TH_LOG("it says '%s'", result.why);
	EXPECT_LE(FAR_SIZE, result.leaked_bytes);
	EXPECT_EQ(0, result.reclaimed_bytes);
	EXPECT_TRUE(test_bit(SZ_1M / YONDER_VALUE_UNIT, pool.allocated[VALUES]));
}

TEST_F(built, counts_a_sound_tree_in_few_round_trips)
{
	expect_sound(_metadata, 0, 0);
	EXPECT_EQ(3, result.height);
	EXPECT_EQ(LEAVES, result.leaves);
	EXPECT_EQ(INNERS + 1, result.inner_nodes);
	EXPECT_EQ(NODES * NODE_SIZE, result.node_bytes);
	EXPECT_EQ(LEAVES * FAR_SIZE, result.value_bytes);
	EXPECT_EQ(NODES + LEAVES, watch.verbs);
	EXPECT_GE(13, watch.round_trips);
}

TEST_F(built, reads_the_longest_value)
{
	allocate_value(SZ_1M, YONDER_VALUE_MAX);
	add_far_record(5, 5 * SPAN + RECORDS, VALUES, SZ_1M, YONDER_VALUE_MAX);
	ASSERT_EQ(0, check(0));
	EXPECT_EQ(0, result.errors);
	pool.memory[VALUES][SZ_1M + YONDER_VALUE_MAX - 1] ^= 1;
	ASSERT_EQ(0, check(0));
	EXPECT_EQ(1, result.errors);
}

TEST_F(built, unfinished_splits)
{
	build_inner(INNER(0), 0, FANOUT, 1, 50);
	build_inner(INNER(2), 2 * FANOUT, FANOUT, 1, LEAVES - 1);
	build_inner(ROOT, INNER(0), INNERS, FANOUT, INNER(1));
	expect_sound(_metadata, 3, 0);
}

TEST_F(built, outdated_shape)
{
	set_entry(INNER(0), 5, ptr_of(5) + 1);
	expect_sound(_metadata, 1, 0);
}

/* Each counts twice: the entry, and the node that is left without one. */
TEST_F(built, dead_entries)
{
	set_entry(INNER(1), 0, 0);
	set_entry(INNER(1), 5, yonder_ptr_next_gen(ptr_of(7)));
	set_entry(INNER(1), 6, yonder_ptr_make(fmt, NO_SEGMENT, 0, 1));
	set_entry(INNER(1), 7, yonder_ptr_make(fmt, VALUES, 0, 1));
	set_entry(INNER(1), 8, yonder_ptr_make(fmt, ODD_NODES, SEGMENT_SIZE, 1));
	expect_sound(_metadata, 10, 0);
}

TEST_F(built, frozen_nodes_are_live)
{
	freeze(5);
	freeze(INNER(1));
	expect_sound(_metadata, 2, 0);
}

TEST_F(built, a_node_that_awaits_thawing_is_live)
{
	freeze(5);
	set_right(4, yonder_ptr_next_gen(ptr_of(5)));
	expect_sound(_metadata, 2, 0);
}

TEST_F(built, reclaims_an_absorbed_node_but_not_its_values)
{
	freeze(5);
	build_leaf(4, 6);
	expect_sound(_metadata, 1, NODE_SIZE);
	ASSERT_EQ(0, check(YONDER_CHECK_REPAIR));
	EXPECT_EQ(NODE_SIZE, result.reclaimed_bytes);
	expect_sound(_metadata, 1, 0);
}

TEST_F(built, reclaims_orphans_and_values)
{
	const u32 leaked = NODE_SIZE + 200 * FAR_SIZE;

	memcpy(node_at(NODES), node_at(5), NODE_SIZE);
	yonder_node_restamp(fmt, node_at(NODES), ptr_of(NODES), 0);
	__set_bit(NODES / 2, pool.allocated[segment_of(NODES)]);
	for (u32 i = 0; i < 200; i++)
		allocate_value(SEGMENT_SIZE - (2 * i + 1) * FAR_SIZE, FAR_SIZE);
	expect_sound(_metadata, 0, leaked);
	ASSERT_EQ(0, check(YONDER_CHECK_REPAIR));
	EXPECT_EQ(leaked, result.reclaimed_bytes);
	expect_sound(_metadata, 0, 0);
}

TEST_F(built, bad_leaf_and_the_walk_goes_on)
{
	node_at(5)->sum ^= 1;
	expect_error(_metadata, "segment 2, offset 0x2000: a node fails its checksum");
	EXPECT_EQ(LEAVES - 1, result.leaves);
}

TEST_F(built, bad_inner_node_and_the_walk_goes_on)
{
	node_at(INNER(1))->sum ^= 1;
	expect_error(_metadata, "a node fails its checksum");
	EXPECT_EQ(LEAVES, result.leaves);
}

TEST_F(built, bad_root)
{
	memset(node_at(ROOT), 0xff, NODE_SIZE);
	expect_error(_metadata, "a node fails its checksum");
}

TEST_F(built, leaf_as_root)
{
	tree.root = ptr_of(0);
	expect_error(_metadata, "wrong level");
}

TEST_F(built, root_with_a_sibling)
{
	tree.root = ptr_of(INNER(0));
	expect_error(_metadata, "the root has a sibling");
}

TEST_F(built, frozen_first_leaf)
{
	freeze(0);
	expect_error(_metadata, "nothing to merge into");
}

TEST_F(built, bad_bucket)
{
	((u8 *)node_at(5))[NODE_SIZE - LEAF_SHAPE * YONDER_BUCKET_UNIT] ^= 1;
	expect_error(_metadata, "bucket 14 fails its checksum");
}

/* Removing such a record would leave its first byte behind. */
TEST(short_length_in_two_bytes)
{
	static const u8 narrow[] = { 1, 1, 'k', 'v' }, wide[] = { 0x80, 1, 1, 'k', 'v' };
	struct yonder_leaf_layout layout = { .bucket_size = YONDER_BUCKET_UNIT };
	u8 bytes[YONDER_BUCKET_UNIT];
	struct yonder_bucket *bucket = (struct yonder_bucket *)bytes;

	bucket->used = cpu_to_le16(sizeof(narrow));
	memcpy(bucket->records, narrow, sizeof(narrow));
	EXPECT_TRUE(yonder_bucket_well_formed(fmt, &layout, bucket));

	bucket->used = cpu_to_le16(sizeof(wide));
	memcpy(bucket->records, wide, sizeof(wide));
	EXPECT_FALSE(yonder_bucket_well_formed(fmt, &layout, bucket));
}

TEST_F(built, key_below_the_fences)
{
	add_record(5, 5 * SPAN - 1, 0, NULL);
	expect_error(_metadata, "outside the fences");
}

TEST_F(built, key_at_the_high_fence)
{
	add_record(5, 6 * SPAN, 0, NULL);
	expect_error(_metadata, "outside the fences");
}

TEST_F(built, key_in_the_wrong_bucket)
{
	add_record(5, 5 * SPAN + RECORDS, 1, NULL);
	expect_error(_metadata, "of another bucket");
}

TEST_F(built, repeated_key)
{
	add_record(5, 5 * SPAN + 1, 0, NULL);
	expect_error(_metadata, "a key twice");
}

TEST_F(built, bad_value)
{
	pool.memory[VALUES][LEAVES * FAR_SIZE - FAR_SIZE + FAR_LEN - 1] ^= 1;
	expect_error(_metadata, "a value fails its checksum");
}

TEST_F(built, overlapping_values)
{
	add_far_record(5, 5 * SPAN + RECORDS, VALUES, YONDER_VALUE_UNIT, FAR_LEN);
	expect_error(_metadata, "a value is reached twice");
}

TEST_F(built, value_among_nodes)
{
	add_far_record(5, 5 * SPAN + RECORDS, ODD_NODES, 0, FAR_LEN);
	expect_error(_metadata, "a value lies outside");
}

TEST_F(built, value_past_its_segment)
{
	add_far_record(5, 5 * SPAN + RECORDS, VALUES, SEGMENT_SIZE - YONDER_VALUE_UNIT, FAR_LEN);
	expect_error(_metadata, "a value lies outside");
}

TEST_F(built, free_value)
{
	__clear_bit(FAR_SIZE / YONDER_VALUE_UNIT - 1, pool.allocated[VALUES]);
	expect_error(_metadata, "a value is in use but marked free");
}

TEST_F(built, free_node)
{
	__clear_bit(2, pool.allocated[ODD_NODES]);
	expect_error(_metadata, "a node is in use but marked free");
}

TEST_F(built, cycle)
{
	set_right(5, ptr_of(3));
	expect_error(_metadata, "a node is reached twice");
}

TEST_F(built, gap_between_fences)
{
	set_right(LEAVES - 3, ptr_of(LEAVES - 1));
	ASSERT_EQ(0, check(0));
	EXPECT_NE(NULL, strstr(result.why, "a gap or an overlap"));
}

TEST_F(built, sibling_of_another_generation)
{
	set_right(5, yonder_ptr_next_gen(ptr_of(6)));
	expect_error(_metadata, "not the one that its pointer names");
}

TEST_F(built, sibling_in_no_segment)
{
	set_right(5, yonder_ptr_make(fmt, YONDER_WIRE_SEGMENTS_MAX - 1, 0, 1));
	expect_error(_metadata, "a node lies outside");
}

TEST_F(built, no_leftmost_child)
{
	set_entry(INNER(0), 0, 0);
	expect_error(_metadata, "no first child");
}

TEST_F(built, entry_for_an_earlier_node)
{
	set_entry(INNER(1), 5, ptr_of(5));
	expect_error(_metadata, "not its low fence");
}

TEST_F(built, entry_for_a_later_node)
{
	set_entry(INNER(0), 5, ptr_of(LEAVES - 1));
	expect_error(_metadata, "not its low fence");
}

TEST_F(built, entry_for_another_level)
{
	set_entry(ROOT, 1, ptr_of(FANOUT));
	expect_error(_metadata, "not its low fence");
}

TEST_F(built, separators_out_of_order)
{
	struct yonder_entry *entries = (void *)yonder_inner_entries(node_at(INNER(1)));
	u8 *base = (u8 *)node_at(INNER(1));

	entries[6].head = entries[5].head;
	memcpy(base + le16_to_cpu(entries[6].offset), base + le16_to_cpu(entries[5].offset), 4);
	reseal(INNER(1));
	expect_error(_metadata, "malformed");
}

TEST_F(built, a_check_that_is_cut_short_reclaims_nothing)
{
	u32 round_trips;

	expect_sound(_metadata, 0, 0);
	round_trips = watch.round_trips;
	for (u32 at = 1; at <= round_trips; at++) {
		watch.kill_at = 0;
		watch.fail_at = at;
		EXPECT_EQ(-ECOMM, check(YONDER_CHECK_REPAIR));
		watch.kill_at = at;
		EXPECT_EQ(-EINTR, check(YONDER_CHECK_REPAIR));
		EXPECT_EQ(at, watch.round_trips);
		EXPECT_EQ(watch.posted, watch.verbs);
	}
	watch.kill_at = 0;
	expect_sound(_metadata, 0, 0);
}

TEST_F(built, a_check_counts_only_if_its_lock_lasted)
{
	watch.freeze_after = NODES + LEAVES;
	EXPECT_EQ(-ENOTCONN, check(0));
	EXPECT_EQ(LEAVES * RECORDS, result.records);
	watch.freeze_after = 0;
	expect_sound(_metadata, 0, 0);
}

static u32 draw(u32 range)
{
	static unsigned short state[3];

	return nrand48(state) % range;
}

/* Most of it under a good checksum, where it does the most harm. */
static void scramble(u32 nr)
{
	struct yonder_node *node = node_at(nr);
	u32 len = le16_to_cpu(node->len);

	if (!draw(3))
		node->right = cpu_to_le64(yonder_ptr_identity(ptr_of(draw(NODES))));
	else if (node->level && draw(2))
		set_entry(nr, draw(yonder_inner_count(node)), ptr_of(draw(NODES)));
	else
		((u8 *)node)[draw(draw(2) ? len : NODE_SIZE)] = draw(256);

	if (le16_to_cpu(node->len) != len)
		return;
	yonder_node_seal(fmt, node);
	if (!node->level && yonder_node_valid(fmt, node)) {
		struct yonder_leaf_layout layout;

		yonder_leaf_layout_of(&layout, fmt, node);
		for (u32 i = 0; i < layout.nr_buckets; i++) {
			struct yonder_bucket *bucket = yonder_leaf_bucket(&layout, node, i);

			if (yonder_bucket_len(bucket) <= layout.bucket_size)
				yonder_bucket_seal(&layout, i, bucket);
		}
	}
}

TEST_F_TIMEOUT(built, ends_on_any_bytes, 300)
{
	static u8 saved[SEGMENTS][SEGMENT_SIZE];
	u32 damaged = 0;

	for (u32 nr = EVEN_NODES; nr <= ODD_NODES; nr++)
		memcpy(saved[nr], pool.memory[nr], SEGMENT_SIZE);
	for (u32 round = 0; round < 300; round++) {
		for (u32 nr = 0; nr < NODES; nr++) {
			if (!draw(nr < LEAVES ? 20 : 3))
				scramble(nr);
		}
		ASSERT_EQ(0, check(0));
		ASSERT_GE(2 * (NODES + LEAVES), watch.verbs);
		damaged += result.errors > 0;
		for (u32 nr = EVEN_NODES; nr <= ODD_NODES; nr++)
			memcpy(pool.memory[nr], saved[nr], SEGMENT_SIZE);
	}
	EXPECT_LT(250, damaged);
}

TEST_HARNESS_MAIN
