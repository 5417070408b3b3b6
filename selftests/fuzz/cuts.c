// SPDX-License-Identifier: GPL-2.0-only
/* A connection that breaks after each verb in turn, in cases that the simulator seldom reaches. */
#include <sys/wait.h>	/* before linux/wait.h, which has the same names as macros */

#include "lib/index.h"

#include <kselftest_harness.h>

#define RECORDS		256
/* In the index, with a value that lies out of line: this many of 'v'. */
#define KEY		140
#define FAR_LEN		100

static u32 verbs_left;

static void cut(struct yonder_verb *verb)
{
	if (verbs_left--)
		return;
	pool.meddle = NULL;
	yonder_link_fail(yonder_object_segment(&pool, NODES)->link, "the test");
}

/* Swap KEY's value, if it is all @expected, for another. */
static int run_swap(u8 expected)
{
	struct yonder_req shape = {
		.opcode = YONDER_OP_CAS, .key_len = KEY_SIZE, .value_len = 8, .aux_len = FAR_LEN,
	};
	struct yonder_batch *batch = index_batch(&shape, 1);
	struct yonder_req *req = yonder_batch_add(batch, &shape);
	int status;

	index_key(req->key, KEY);
	memset(req->value, 'n', req->value_len);
	memset(req->aux, expected, req->aux_len);
	index_run(batch);
	status = req->status;
	yonder_batch_destroy(batch);
	return status;
}

TEST(a_swap_does_not_trust_a_value_whose_read_was_cut_off)
{
	for (u32 served = 0; served < 2; served++) {
		bool was_cut = true;
		u32 verbs;

		for (verbs = 0; was_cut; verbs++) {
			index_open(YONDER_NODE_SHIFT_MIN, RECORDS);
			pool_serve_locks(served);
			verbs_left = verbs;
			pool.meddle = cut;
			EXPECT_EQ(-ESTALE, run_swap('w')) TH_LOG("after %u verbs", verbs);
			was_cut = !pool.meddle;
			pool.meddle = NULL;
			EXPECT_EQ(0, run_swap('v'));
			index_close();
		}
		EXPECT_LT(4, verbs);
	}
}

static struct yonder_batch *starved;

/* No message is free once the new leaves are written, until the rewrite has retired its redo. */
static void starve_unlock(struct yonder_verb *verb)
{
	if (verb->op != YONDER_VERB_WRITE)
		return;
	starved->nr_msgs = verb->len == sizeof(u64);
	if (starved->nr_msgs)
		cut(verb);
}

TEST(a_rewrite_counts_as_sent_though_its_unlock_is_not)
{
	u32 size = YONDER_RECORD_SIZE(KEY_SIZE, 0);
	struct yonder_req shape = { .opcode = YONDER_OP_LOAD, .value_len = 50 * size }, *req;
	struct yonder_check check = {};

	index_open(YONDER_NODE_SHIFT_MIN, RECORDS);
	pool_serve_locks(true);
	starved = index_batch(&shape, 1);
	req = yonder_batch_add(starved, &shape);
	for (u32 i = 0; i < 50; i++) {
		struct yonder_record *record = (void *)req->value + (size_t)i * size;

		*record = (struct yonder_record){ .key_len = KEY_SIZE };
		index_key((u8 *)(record + 1), 2 * RECORDS + i);
	}
	pool.meddle = starve_unlock;
	index_run(starved);
	EXPECT_EQ(-ECOMM, req->status);
	yonder_batch_destroy(starved);

	ASSERT_EQ(0, yonder_tree_check(pool.tree, &check));
	EXPECT_EQ(0, check.errors);
	EXPECT_LT(RECORDS, check.records);
	index_close();
}

TEST_HARNESS_MAIN
