// SPDX-License-Identifier: GPL-2.0-only
/*
 * Safeguards whose need shows only in an interleaving too rare for the simulator's seeds. Each
 * case fails under the mutant that its comment names.
 *
 * Two hosts share the fuzzers' pool, and its locks by atomics. The pool calls a hook after each
 * verb, so a case stops host A at the verb that it chooses, and runs B's operations right there.
 */
#include <sys/wait.h>	/* before linux/wait.h, which has the same names as macros */

#include "fuzz/lib/index.h"

#include <kselftest_harness.h>

/* Nine records with such keys fill a leaf, and one leaves it thin. The first byte names a key. */
#define LONG_KEY	420
#define OLD		1
#define NEW		2

static struct yonder_tree *a, *b;
static struct yonder_host host_b;
static bool hook_ran;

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

static void run_batch(struct yonder_batch *batch)
{
	struct yonder_tree *outer = pool.tree;

	pool.tree = batch->tree;
	expect(!yonder_batch_run(batch));
	pool.tree = outer;
}

/* Returns the value that was put or got, or else the status. */
static int run(struct yonder_tree *tree, u8 opcode, u8 key, u8 value)
{
	struct yonder_batch *batch = yonder_batch_create(tree, 1, SZ_4K);
	struct yonder_req *req = &batch->ops[0].req;
	int ret;

	add(batch, opcode, 0, key, value);
	run_batch(batch);
	ret = req->status || !req->value_len ? req->status : req->value[0];
	yonder_batch_destroy(batch);
	return ret;
}

static int get(struct yonder_tree *tree, u8 key)
{
	return run(tree, YONDER_OP_GET, key, 0);
}

static void put(struct yonder_tree *tree, u8 key, u8 value)
{
	expect(run(tree, YONDER_OP_PUT, key, value) == value);
}

static void delete(struct yonder_tree *tree, u8 key)
{
	expect(!run(tree, YONDER_OP_DELETE, key, 0));
}

static struct yonder_link *connection(void)
{
	return yonder_object_segment(&pool, NODES)->link;
}

static struct yonder_node *node_at(u64 ptr)
{
	return (void *)pool.memory[NODES] + yonder_ptr_offset(&a->fmt, ptr);
}

static struct yonder_node *first_leaf(void)
{
	return node_at(yonder_inner_child(node_at(a->root), 0));
}

/* Whether @verb is the last of the chain that rewrites a node and unlocks it. */
static bool ends_unlock(const struct yonder_verb *verb)
{
	return verb->op == YONDER_VERB_CAS && !verb->swap && !verb->next;
}

/* A hook calls this when its moment has come. */
static void unhook(void)
{
	pool.meddle = NULL;
	hook_ran = true;
}

/* Keys 10, 20 and so on up to @last. Fifteen of them make three leaves of five. */
static void fill(u8 last)
{
	for (u32 key = 10; key <= last; key += 10)
		put(a, key, OLD);
}

FIXTURE(two_hosts) {
};

FIXTURE_SETUP(two_hosts)
{
	index_open(YONDER_NODE_SHIFT_MAX, 0);
	a = pool.tree;
	host_b = *a->host;
	host_b.locks = yonder_locks_create();
	b = yonder_tree_create(&host_b, a->object, a->alloc, a->id, &(struct yonder_index_super){
		.format = cpu_to_le32(YONDER_INDEX_FORMAT),
		.node_shift = cpu_to_le32(a->fmt.node_shift),
		.seed = cpu_to_le64(a->fmt.seed),
		.root = cpu_to_le64(a->root),
	});
	ASSERT_FALSE(IS_ERR(b));
}

FIXTURE_TEARDOWN(two_hosts)
{
	struct yonder_check check = {};

	EXPECT_EQ(0, yonder_tree_check(a, &check));
	EXPECT_EQ(0, check.errors) TH_LOG("%s", check.why);
	yonder_tree_destroy(b);
	yonder_locks_destroy(host_b.locks);
	index_close();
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
		count += yonder_node_valid(&a->fmt, node) &&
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

	fill(150);
	earlier = node_at(a->root);
	memcpy(later, earlier, sizeof(bytes));
	entries = (struct yonder_entry *)yonder_inner_entries(later);
	for (u32 i = 0; i < yonder_inner_count(later); i++)
		entries[i].child = cpu_to_le64(yonder_ptr_next_gen(yonder_inner_child(later, i)));
	yonder_node_seal(&a->fmt, later);
	ASSERT_TRUE(yonder_node_valid(&a->fmt, later));
	EXPECT_EQ(0, torn_and_valid(earlier, later) + torn_and_valid(later, earlier));

	earlier = first_leaf();
	memcpy(later, earlier, sizeof(bytes));
	later->right = cpu_to_le64(yonder_ptr_next_gen(yonder_node_right(later)));
	yonder_node_restamp(&a->fmt, later, yonder_ptr_next_gen(yonder_node_self(later)), 0);
	ASSERT_TRUE(yonder_node_valid(&a->fmt, later));
	EXPECT_EQ(0, torn_and_valid(earlier, later) + torn_and_valid(later, earlier));
}

/* Once A has frozen the second leaf: B makes the merge impossible, writes, and makes room again. */
static void thaw_and_write(struct yonder_verb *verb)
{
	u64 frozen = yonder_node_right(first_leaf());

	if (!ends_unlock(verb) || !(node_at(frozen)->flags & YONDER_NODE_FROZEN))
		return;
	unhook();
	for (u8 key = 11; key <= 16; key++)
		put(b, key, OLD);
	put(b, 60, NEW);
	expect(yonder_node_right(first_leaf()) == yonder_ptr_next_gen(frozen));
	for (u8 key = 11; key <= 16; key++)
		delete(b, key);
}

/* thaw-generation */
TEST_F(two_hosts, a_late_merge_does_not_absorb_a_leaf_that_has_thawed)
{
	fill(150);
	for (u8 key = 40; key <= 100; key += 10)
		if (key != 60 && key != 70)
			delete(a, key);

	pool.meddle = thaw_and_write;
	delete(a, 70);
	ASSERT_TRUE(hook_ran);
	EXPECT_EQ(NEW, get(a, 60));
}

/* The image in the redo record of a host that has stopped. */
static u8 redo_image[YONDER_NODE_MAX];

/* As the server does: replay the redo record, and then free the locks. */
static void fence_a(void)
{
	pool.meddle = NULL;
	memcpy(first_leaf(), redo_image, sizeof(redo_image));
	expect(pool_free_locks());
}

static void fence_a_once_b_waits(struct yonder_verb *verb)
{
	if (verb->op == YONDER_VERB_CAS && verb->swap && *(u64 *)verb->buf)
		fence_a();
}

/* A has split the first leaf, and stops before it retires its redo record. B writes that leaf. */
static void write_under_redo(struct yonder_verb *verb)
{
	struct yonder_leaf_layout layout;

	yonder_leaf_layout_of(&layout, &a->fmt, first_leaf());
	if (!first_leaf()->right || !yonder_leaf_valid(&a->fmt, &layout, first_leaf()))
		return;
	unhook();
	memcpy(redo_image, first_leaf(), sizeof(redo_image));

	/* This corrects the parent, which shows B that the leaf is now wholly in its range. */
	expect(get(b, 10) == OLD);
	expect(yonder_inner_count(node_at(a->root)) == 2);
	pool.meddle = fence_a_once_b_waits;
	put(b, 10, NEW);
	if (pool.meddle)
		fence_a();
}

/* contested-leaves */
TEST_F(two_hosts, a_redo_record_does_not_undo_a_write_under_an_exclusive_lease)
{
	struct yonder_range lower = { .to = (u8 []){ 100 }, .to_len = 1 };
	struct yonder_range upper = { .from = lower.to, .from_len = 1 };

	fill(90);
	yonder_tree_set_lease(a, &(struct yonder_range){}, YONDER_LEASE_NONE);
	yonder_tree_set_lease(a, &upper, YONDER_LEASE_EXCLUSIVE);
	yonder_tree_set_lease(b, &lower, YONDER_LEASE_EXCLUSIVE);

	pool.meddle = write_under_redo;
	put(a, 100, OLD);
	ASSERT_TRUE(hook_ran);
	yonder_tree_reset(b);
	EXPECT_EQ(NEW, get(b, 10));
}

/* A's term runs out, so the home lets B write: first to the key that A has cached. */
static void write_after_term(struct yonder_verb *verb)
{
	unhook();
	put(b, 110, NEW);
	put(b, 60, NEW);
	connection()->valid_until = machine.now;
}

/* lease-expiry-at-holder */
TEST_F(two_hosts, a_batch_that_outlasts_its_lease_does_not_read_the_cache)
{
	struct yonder_batch *batch = yonder_batch_create(a, 3, SZ_4K);

	fill(150);
	yonder_tree_set_lease(a, &(struct yonder_range){}, YONDER_LEASE_READ);
	ASSERT_EQ(OLD, get(a, 110));

	add(batch, YONDER_OP_GET, 0, 10, 0);
	add(batch, YONDER_OP_GET, YONDER_OP_LINKED, 60, 0);
	add(batch, YONDER_OP_GET, YONDER_OP_LINKED, 110, 0);
	pool.meddle = write_after_term;
	run_batch(batch);
	ASSERT_TRUE(hook_ran);

	/* Having seen B's second write, it must see the first. */
	EXPECT_EQ(NEW, batch->ops[1].req.value[0]);
	EXPECT_EQ(NEW, batch->ops[2].req.value[0]);
	yonder_batch_destroy(batch);
}

/* A has split a leaf. Before it tells the parent its leases go, as they do for a check. */
static void take_leases(struct yonder_verb *verb)
{
	if (!ends_unlock(verb) || !first_leaf()->right)
		return;
	unhook();
	pool.lease = YONDER_LEASE_NONE;
	connection()->valid_until = machine.now;
}

/* lease-for-inner-nodes: nobody would fence this host, or wait for it, before a repair. */
TEST_F(two_hosts, a_host_with_no_lease_does_not_update_a_parent)
{
	fill(90);
	pool.meddle = take_leases;
	EXPECT_EQ(-ETIMEDOUT, run(a, YONDER_OP_PUT, 100, OLD));
	ASSERT_TRUE(hook_ran);
	EXPECT_EQ(1, yonder_inner_count(node_at(a->root)));

	pool.lease = YONDER_LEASE_SHARED;
	put(a, 100, OLD);
	EXPECT_EQ(2, yonder_inner_count(node_at(a->root)));
}

TEST_HARNESS_MAIN
