// SPDX-License-Identifier: GPL-2.0-only
/* Servers that connect, join, are replaced and are removed. */
#include "admin/catalog.h"
#include "cluster/sync.h"
#include "format/member_list.h"
#include "script.h"

#include <kselftest_harness.h>

/* A host that has yet to notice the old server's death must not give it its place back either. */
TEST(a_successor_is_not_taken_for_lost)
{
	struct yonder_wire_server name = {};
	struct yonder_peer peer;

	start();
	lose_store(1, true);
	sim_server_start(1, &options);
	break_connection(b, 1);
	ASSERT_EQ(0, create("new", sim_server_address(1)));
	name.id = cpu_to_le64(sim_store_id(1));
	strscpy(name.addr, sim_server_address(1), sizeof(name.addr));

	fiber_sleep(TERM / 4);
	be(a);
	EXPECT_EQ(-EHOSTDOWN, yonder_peer_find(&name, &peer));
	EXPECT_TRUE(peer.conn && yonder_link_valid(yonder_conn_link(peer.conn)));
	EXPECT_NE(NULL, yonder_list_member(sim_store_members(0), sim_store_id(1)));
}

static void require_home_on_record(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_ALLOC))
		return;
	observer.sends = NULL;
	require(yonder_entry_is(yonder_list_member(sim_store_members(1), sim_store_id(0)),
				YONDER_MEMBER_HOME));
}

/* Or its loss could go unnoticed. */
TEST(a_new_home_is_on_record_before_anything_is_stored_there)
{
	start();
	observer.sends = require_home_on_record;
	EXPECT_EQ(0, create("new", sim_server_address(0)));
	EXPECT_EQ(NULL, observer.sends);
}

static u32 atomics_spoilt;

static bool break_at_three_atomics(struct qp *qp, const struct wr *wr)
{
	if (wr->op != WR_ADD || !qp->local || atomics_spoilt == 3)
		return qp->broken;
	if (atomics_spoilt++)
		verbs_complete(qp->local, wr, WR_UNANSWERED);
	else
		verbs_break(qp->local);
	return true;
}

static bool refuse_atomics(struct qp *qp, const struct wr *wr)
{
	if (wr->op != WR_ADD || !qp->local)
		return false;
	atomics_spoilt++;
	verbs_complete(qp->local, wr, WR_REFUSED);
	return true;
}

/* Have B connect to server 0 again, past a NIC that @holds verbs. */
static enum yonder_test_result retest_atomics(bool (*holds)(struct qp *qp, const struct wr *wr))
{
	struct yonder_server *server = yonder_server_find(sim_server_address(0), why);
	struct yonder_server_report report;

	observer.holds = holds;
	break_connection(b, 0);
	fiber_sleep(5 * TERM);
	yonder_server_report(server, &report);
	yonder_server_put(server);
	require(report.up);
	return report.info.atomics_test;
}

TEST(connections_that_merely_break_do_not_cost_a_host_its_atomics)
{
	start();
	EXPECT_EQ(YONDER_TEST_PASSED, retest_atomics(break_at_three_atomics));
	EXPECT_EQ(3, atomics_spoilt);
}

TEST(a_host_connects_without_atomics_that_a_nic_refuses)
{
	start();
	EXPECT_EQ(YONDER_TEST_FATAL, retest_atomics(refuse_atomics));
	EXPECT_EQ(2, atomics_spoilt);
}

#define SPARE	SERVERS

static int added = -EINPROGRESS;

static int count_listed(struct yonder_array *array, const void *info, size_t size)
{
	array->total++;
	return 0;
}

/* B has its next heartbeat only after the listing. */
TEST(a_listing_has_the_objects_of_a_server_that_has_just_joined)
{
	struct yonder_list list = {};

	start();
	testbed_start_server(SPARE, &options);
	be(a);
	ASSERT_EQ(0, yonder_members_add(sim_server_address(SPARE), NULL));
	ASSERT_EQ(0, create("new", sim_server_address(SPARE)));
	be(b);
	EXPECT_EQ(0, yonder_catalog_list(&list, count_listed));
	EXPECT_EQ(1, list.array.total);
	EXPECT_EQ(0, list.result_flags);
}

static void add_spare_main(void *arg)
{
	added = yonder_members_add(sim_server_address(SPARE), NULL);
}

/* Leave B with an add that has to wait. */
static void begin_to_add_spare(void)
{
	fiber_sleep(TERM);
	fiber_start(&b->net.machine, add_spare_main, NULL, "add");
	fiber_sleep(TERM);
	require(added == -EINPROGRESS);
}

static int force_out(u32 nr)
{
	u64 began = now;
	int err = yonder_members_remove(sim_server_address(nr), true, why);

	require(now - began < TERM);
	fiber_sleep(TERM);
	return err;
}

TEST(an_add_does_not_hold_up_the_removal_that_it_waits_for)
{
	start();
	testbed_start_server(SPARE, &options);
	sim_server_kill(1, false);
	begin_to_add_spare();
	EXPECT_EQ(0, force_out(1));
	EXPECT_EQ(0, added);
}

TEST(an_add_of_a_server_that_is_down_does_not_keep_the_last_members_in)
{
	start();
	sim_server_kill(0, false);
	sim_server_kill(1, false);
	begin_to_add_spare();
	EXPECT_EQ(-EHOSTDOWN, force_out(0));
	EXPECT_EQ(0, force_out(1));
	testbed_start_server(SPARE, &options);
	fiber_sleep(10 * TERM);
	EXPECT_EQ(0, added);
}

TEST(only_a_removal_that_succeeds_ends_the_add_of_its_server)
{
	start();
	begin_to_add_spare();
	EXPECT_EQ(-EHOSTDOWN, yonder_members_remove(sim_server_address(SPARE), false, why));
	fiber_sleep(TERM);
	EXPECT_EQ(-EINPROGRESS, added);
	EXPECT_EQ(0, force_out(SPARE));
	EXPECT_EQ(-ECANCELED, added);
}

TEST_HARNESS_MAIN
