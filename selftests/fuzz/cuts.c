// SPDX-License-Identifier: GPL-2.0-only
/* A connection that breaks at each verb in turn, in cases that the simulator seldom reaches. */
#include "lib/index.h"

#include <kselftest_harness.h>

#define RECORDS		256
/* In the index, with a value that lies out of line: this many of 'v'. */
#define KEY		140
#define FAR_LEN		100
#define LOADED		12

static u32 verbs_left;
static u32 calls;
static bool cut_first_call;

static bool cut(struct qp *qp, const struct wr *wr)
{
	if (!qp->is_lane)
		return false;
	calls += wr->op == WR_SEND;
	if (verbs_left--)
		return false;
	cut_first_call = wr->op == WR_SEND && calls == 1;
	observer.holds = NULL;
	qp->stalled_until = NEVER;
	verbs_break(qp->local);
	return true;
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
		int status;

		for (verbs = 0; was_cut; verbs++) {
			index_open(YONDER_NODE_SHIFT_MIN, RECORDS, served);
			verbs_left = verbs;
			calls = 0;
			cut_first_call = false;
			observer.holds = cut;
			status = run_swap('w');
			/* The first call carries the whole write, whose fate is unknown. */
			EXPECT_EQ(cut_first_call ? -ECOMM : -ESTALE, status)
				TH_LOG("after %u verbs", verbs);
			was_cut = !observer.holds;
			observer.holds = NULL;
			EXPECT_EQ(0, run_swap('v'));
			index_close();
		}
		EXPECT_LT(4, verbs);
	}
}

/* Load records with far values, past the last key. */
static int run_load(void)
{
	u32 size = YONDER_RECORD_SIZE(KEY_SIZE, FAR_LEN);
	struct yonder_req shape = { .opcode = YONDER_OP_LOAD, .value_len = LOADED * size };
	struct yonder_batch *batch = index_batch(&shape, 1);
	struct yonder_req *req = yonder_batch_add(batch, &shape);
	int status;

	memset(req->value, 'v', req->value_len);
	for (u32 i = 0; i < LOADED; i++) {
		struct yonder_record *record = (void *)req->value + (size_t)i * size;

		*record = (struct yonder_record){ KEY_SIZE, FAR_LEN };
		index_key((u8 *)(record + 1), 2 * RECORDS + i);
	}
	index_run(batch);
	status = req->status;
	yonder_batch_destroy(batch);
	return status;
}

/* A load takes only the space for values that is at hand. */
static void stock_values(void)
{
	if (yonder_alloc_refill(subject.tree->alloc, YONDER_SPACE_VALUES,
				yonder_alloc_round(FAR_LEN), LOADED, yonder_io_deadline()))
		fail("there is no space for values");
}

TEST(a_load_that_is_cut_off_frees_nothing_that_it_may_have_linked_in)
{
	u32 landed_unknown = 0;
	bool was_cut = true;

	for (u32 verbs = 0; was_cut; verbs++) {
		struct yonder_check check = {};
		int status;

		index_open(YONDER_NODE_SHIFT_MIN, RECORDS, false);
		stock_values();
		verbs_left = verbs;
		observer.holds = cut;
		status = run_load();
		was_cut = !observer.holds;
		observer.holds = NULL;

		ASSERT_EQ(0, yonder_tree_check(subject.tree, &check));
		EXPECT_EQ(0, check.errors) TH_LOG("after %u verbs: %s", verbs, check.why);
		landed_unknown += status == -ECOMM && check.records > RECORDS;
		index_close();
	}
	EXPECT_LT(0, landed_unknown);
}

TEST_HARNESS_MAIN
