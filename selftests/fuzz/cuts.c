// SPDX-License-Identifier: GPL-2.0-only
/* A connection that breaks at each verb in turn, in cases that the simulator seldom reaches. */
#include "lib/index.h"

#include <kselftest_harness.h>

#define RECORDS		256
/* In the index, with a value that lies out of line: this many of 'v'. */
#define KEY		140
#define FAR_LEN		100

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

static struct yonder_batch *starved;

/* No message is free once the new leaves are written, until the rewrite has retired its redo. */
static void starve_unlock(struct qp *qp, const struct wr *wr, bool ended)
{
	if (wr->op != WR_WRITE)
		return;
	starved->nr_msgs = wr->len == sizeof(u64);
	if (!starved->nr_msgs)
		return;
	/* The host stands still until the chain has completed, so only the unlock fails. */
	observer.steps = NULL;
	machine_enter(&qp->host->machine);
	machine_freeze(here, NSEC_PER_MSEC, false);
	yonder_link_fail(starved->home, "the test");
}

TEST(a_rewrite_counts_as_sent_though_its_unlock_is_not)
{
	u32 size = YONDER_RECORD_SIZE(KEY_SIZE, 0);
	struct yonder_req shape = { .opcode = YONDER_OP_LOAD, .value_len = 50 * size }, *req;
	struct yonder_check check = {};

	index_open(YONDER_NODE_SHIFT_MIN, RECORDS, true);
	starved = index_batch(&shape, 1);
	req = yonder_batch_add(starved, &shape);
	for (u32 i = 0; i < 50; i++) {
		struct yonder_record *record = (void *)req->value + (size_t)i * size;

		*record = (struct yonder_record){ .key_len = KEY_SIZE };
		index_key((u8 *)(record + 1), 2 * RECORDS + i);
	}
	observer.steps = starve_unlock;
	index_run(starved);
	EXPECT_EQ(-ECOMM, req->status);
	yonder_batch_destroy(starved);

	ASSERT_EQ(0, yonder_tree_check(subject.tree, &check));
	EXPECT_EQ(0, check.errors);
	EXPECT_LT(RECORDS, check.records);
	index_close();
}

TEST_HARNESS_MAIN
