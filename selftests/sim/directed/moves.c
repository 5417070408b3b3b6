// SPDX-License-Identifier: GPL-2.0-only
/* Faults in the middle of a move of a home or a segment. */
#include "admin/catalog.h"
#include "alloc/cache.h"
#include "cluster/membership.h"
#include "cluster/sync.h"
#include "format/member_list.h"
#include "script.h"

#include <kselftest_harness.h>

static void lose_store_on_arrival(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_HOME_SETTLE))
		lose_store(qp->server, false);
}

/* Its users must be told so, and not wait for ever for the new home. */
TEST(an_object_is_lost_with_the_home_to_which_it_has_just_moved)
{
	start();
	share_index(sim_server_address(0));
	be(b);
	observer.sends = lose_store_on_arrival;
	ASSERT_EQ(-EHOSTDOWN, drain(0));
	observer.sends = NULL;
	sim_server_start(1, &options);
	EXPECT_EQ(-EIO, enter(a));
}

static void lose_the_new_home_on_the_commit(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_MOVE_COMMIT))
		lose_store(!qp->server, false);
}

TEST(the_loss_of_a_server_that_is_getting_its_first_home_is_recorded)
{
	struct yonder_server_info loss = {};
	u64 id;

	start();
	ASSERT_EQ(0, create("test", sim_server_address(0)));
	id = sim_store_id(1);
	observer.sends = lose_the_new_home_on_the_commit;
	ASSERT_EQ(-EHOSTDOWN, drain(0));
	observer.sends = NULL;
	sim_server_start(1, &options);
	fiber_sleep(5 * TERM);
	EXPECT_TRUE(yonder_membership_loss(0, &loss));
	EXPECT_EQ(id, loss.id);
}

static void require_new_home_on_record(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_HOME_LEAVE))
		return;
	observer.sends = NULL;
	require(yonder_entry_is(yonder_list_member(sim_store_members(qp->server),
						   sim_store_id(!qp->server)), YONDER_MEMBER_HOME));
}

/* Nobody has the index open, so nothing else holds the home back. */
TEST(a_home_does_not_leave_before_its_new_server_is_on_record)
{
	struct yonder_descriptor desc;

	start();
	ASSERT_EQ(0, create("test", ""));
	ASSERT_EQ(0, yonder_catalog_find("test", 0, &desc, why));
	observer.sends = require_new_home_on_record;
	EXPECT_EQ(0, drain(home_of(&desc)));
	EXPECT_EQ(NULL, observer.sends);
}

static void lose_the_old_home_on_the_commit(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_MOVE_COMMIT))
		return;
	observer.sends = NULL;
	lose_store(qp->server, false);
}

/* The new server cannot tell this from a move that was cancelled, whose image is out of date. */
TEST(a_commit_that_only_a_lost_server_knew_of_is_a_recorded_loss)
{
	struct yonder_server_info loss = {};
	u64 id;

	start();
	share_index(sim_server_address(0));
	id = sim_store_id(0);
	be(b);
	observer.sends = lose_the_old_home_on_the_commit;
	ASSERT_EQ(-EHOSTDOWN, drain(0));
	sim_server_start(0, &options);
	fiber_sleep(5 * TERM);
	EXPECT_TRUE(yonder_membership_loss(0, &loss));
	EXPECT_EQ(id, loss.id);
	EXPECT_EQ(-EIO, enter(a));
}

/* Its removal would go on record as a loss. */
TEST(a_server_that_expects_a_home_cannot_be_removed)
{
	struct yonder_rpc rpc = { .op = YONDER_REQ_HOME_EXPECT, .deadline = U64_MAX };
	struct yonder_server_info loss;
	struct yonder_members *members;

	start();
	members = yonder_members_get();
	ASSERT_EQ(0, yonder_ask(yonder_members_find(members, sim_store_id(1)), &rpc, why));
	be(a);
	EXPECT_EQ(-EBUSY, yonder_members_remove(sim_server_address(1), false, why));
	EXPECT_FALSE(yonder_membership_loss(0, &loss));
}

static void require_news_of_a_home(struct qp *qp, const void *message, u32 len)
{
	const struct yonder_wire_header *header = message;

	if (!is_reply(message, YONDER_REQ_MOVE_COMMIT) && !is_reply(message, YONDER_REQ_HOME_WRITE))
		return;
	require(le32_to_cpu(header->news) & YONDER_NEWS_HOME);
	if (is_reply(message, YONDER_REQ_MOVE_COMMIT))
		observer.sends = NULL;
}

/* Until the new home has heard of the commit, the object goes with either. */
TEST(both_servers_are_homes_in_mid_move_and_only_one_after_it)
{
	const struct yonder_wire_members *list;

	start();
	ASSERT_EQ(0, create("test", sim_server_address(0)));
	observer.sends = require_news_of_a_home;
	ASSERT_EQ(0, drain(0));
	EXPECT_EQ(NULL, observer.sends);
	list = sim_store_members(1);
	for (u32 nr = 0; nr < SERVERS; nr++)
		EXPECT_EQ(nr == 1, yonder_entry_is(yonder_list_member(list, sim_store_id(nr)),
						   YONDER_MEMBER_HOME));
}

static void lose_the_home_on_a_freeze(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_SEGMENT_FREEZE))
		lose_store(!qp->server, false);
}

static int count_segments(struct yonder_array *array, const void *entry, size_t size)
{
	array->total += ((const struct yonder_share *)entry)->segments;
	return 0;
}

/* With its home lost, the segment stays frozen for ever. */
TEST(a_listing_counts_a_frozen_segment_and_does_not_wait_for_it)
{
	struct yonder_descriptor desc = {
		.info = { .name = "wide", .kind = YONDER_KIND_REGION, .size = SZ_128K },
		.stripe = SZ_64K,
	};
	struct yonder_array shares = {};
	u64 began;
	u32 home;

	start();
	ASSERT_EQ(0, yonder_catalog_create(&desc, "", NULL, why));
	home = home_of(&desc);
	observer.sends = lose_the_home_on_a_freeze;
	ASSERT_EQ(-EHOSTDOWN, drain(!home));
	observer.sends = NULL;
	sim_server_start(home, &options);

	ASSERT_EQ(0, yonder_catalog_find("wide", 0, &desc, why));
	ASSERT_EQ(YONDER_HEALTH_LOST, desc.info.health);
	began = now;
	ASSERT_EQ(0, yonder_catalog_shares(&desc, count_segments, &shares, why));
	EXPECT_LT(now - began, TERM);
	EXPECT_EQ(1, shares.total);
}

static bool drained;

static void drain_main(void *arg)
{
	require(!drain(not_home));
	drained = true;
}

static void note_table(struct qp *qp, const void *message, u32 len)
{
	if (qp->host == &a->net && is_reply(message, YONDER_REQ_TABLE)) {
		observer.sends = NULL;
		liberties.preempt_odds = 1;
	}
}

static void move_while_the_script_is_preempted(void)
{
	if (running != script)
		return;
	liberties.preempt_odds = 0;
	fiber_start(&b->net.machine, drain_main, NULL, "drain");
	fiber_sleep(TERM);
}

TEST(a_page_of_the_table_from_before_a_move_is_not_believed)
{
	u32 nr;

	start();
	share_index("");
	be(b);
	nr = testbed_add_segment(not_home, YONDER_SPACE_VALUES, SZ_64K);
	be(a);
	observer.sends = note_table;
	observer.preempts = move_while_the_script_is_preempted;
	EXPECT_EQ(0, yonder_object_reach(a->index->object, nr, yonder_io_deadline()));
	EXPECT_TRUE(drained);
}

static void stock_cache_at_a(void)
{
	share_index(sim_server_address(0));
	require(operate(a, YONDER_OP_PUT, NEW, SZ_1K) == NEW);
	require(operate(a, YONDER_OP_PUT, OLD, SZ_1K) == OLD);
	require(yonder_alloc_bytes(a->index->alloc));
}

/* Once A has let go of the old home, it takes a while to reach the new one. */
static void delay_a_on_leaving(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_HOME_READ))
		return;
	observer.sends = NULL;
	cut_off(a, 1, TERM / 2);
}

TEST(a_host_that_is_following_a_home_has_leaked_nothing)
{
	struct yonder_check check = {};

	start();
	stock_cache_at_a();
	be(b);
	observer.sends = delay_a_on_leaving;
	ASSERT_EQ(0, drain(0));
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	ASSERT_EQ(YONDER_OBJECT_OPENING, a->index->object->state);
	EXPECT_EQ(0, check.leaked_bytes);
}

static void require_no_free_from_a(struct qp *qp, const void *message, u32 len)
{
	require(qp->host != &a->net || !is_reply(message, YONDER_REQ_FREE));
}

/* The repair has freed that space, and another host may be using it. */
TEST(a_host_that_missed_a_move_and_a_repair_forgets_the_space_that_it_had_cached)
{
	struct yonder_check check = { .flags = YONDER_CHECK_REPAIR };

	start();
	stock_cache_at_a();
	cut_off(a, 0, 10 * TERM);
	cut_off(a, 1, 10 * TERM);
	be(b);
	ASSERT_EQ(0, drain(0));
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	ASSERT_LT(0, check.reclaimed_bytes);
	ASSERT_EQ(NEW, operate(b, YONDER_OP_PUT, NEW, SZ_1K));
	observer.sends = require_no_free_from_a;
	ASSERT_EQ(0, enter(a));
	fiber_sleep(5 * TERM);

	be(b);
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	EXPECT_EQ(0, check.errors);
	EXPECT_EQ(NEW, operate(a, YONDER_OP_GET, 0, SZ_1K));
}

static u32 recalls_to_come;

static void delay_the_mover_after_a_recall(struct qp *qp, const void *message, u32 len)
{
	const struct yonder_wire_header *header = message;

	if (!is_reply(message, YONDER_REQ_MOVE_RECALL) || header->status || --recalls_to_come)
		return;
	observer.sends = NULL;
	path_block(&b->net, not_home, TO_SERVER, now + TERM / 2);
}

static void failing_drain_main(void *arg)
{
	require(drain(not_home) < 0);
	drained = true;
}

/* The home loses the mover while its request after the @nth recall is on the way. */
static bool key_outlasts_a_lost_mover(u32 nth)
{
	struct yonder_object *object;
	struct wr verb = { .len = 1 };
	u32 nr;

	start();
	share_index("");
	object = a->index->object;
	be(b);
	nr = testbed_add_segment(not_home, YONDER_SPACE_VALUES, SZ_64K);
	recalls_to_come = nth;
	observer.sends = delay_the_mover_after_a_recall;
	fiber_start(&b->net.machine, failing_drain_main, NULL, "drain");
	fiber_sleep(TERM / 10);
	require(!recalls_to_come && !drained);
	break_connection(b, !not_home);

	be(a);
	require(!yonder_object_reach(object, nr, yonder_io_deadline()));
	fiber_sleep(2 * TERM);
	require(drained);
	mutex_lock(&object->lock);
	verb.addr = yonder_object_segment(object, nr)->addr;
	verb.rkey = yonder_object_segment(object, nr)->rkey;
	mutex_unlock(&object->lock);
	return net_mr_reach(not_home, &verb);
}

TEST(a_move_that_was_given_up_goes_no_further)
{
	EXPECT_TRUE(key_outlasts_a_lost_mover(1));
}

TEST(no_host_gets_a_key_that_a_late_freeze_would_revoke)
{
	EXPECT_TRUE(key_outlasts_a_lost_mover(2));
}

TEST_HARNESS_MAIN
