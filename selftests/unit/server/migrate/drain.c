// SPDX-License-Identifier: GPL-2.0-only
/* Draining a server, changing what it lends, and stopping it. */

#include "mover.h"
#include "unit/server/fixture.h"

static int drain(struct client *client, u32 step)
{
	return call(client, DRAIN, drain, 0, LE32(step));
}

static bool is_closed(u32 server)
{
	return le32_to_cpu(client_status(&A->links[server].client).flags) & YONDER_WIRE_CLOSED;
}

TEST_F(pool, a_server_is_closed_while_it_is_drained_and_after)
{
	struct mover mover = MOVER(1);

	make_used_index(1);
	ASSERT_EQ(0, drain(B->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-EBUSY, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-ENOSPC, call(A->other, SEGMENT_CREATE, label, OBJECT, LE64(99), LE32(99),
				LE32(SZ_64K), .space = LE32(YONDER_WIRE_VALUES), .name = "index",
				.home = A->home->server));
	host_die(B);
	EXPECT_FALSE(is_closed(1));

	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-EBUSY, drain(C->other, YONDER_WIRE_DRAIN_FINISH));
	ASSERT_EQ(0, advance(&mover, segment_step, SEGMENT_STEPS));
	EXPECT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_FINISH));
	host_die(C);
	EXPECT_TRUE(is_closed(1));
	EXPECT_EQ(0, call(A->other, LEND, id, LE64(STORE_SIZE)));
	EXPECT_FALSE(is_closed(1));
}

TEST_F(pool, a_server_that_gives_up_its_surplus_stays_open_but_has_one_mover)
{
	ASSERT_EQ(0, drain(B->other, YONDER_WIRE_DRAIN_BALANCE));
	EXPECT_FALSE(is_closed(1));
	EXPECT_EQ(-EBUSY, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-EINVAL, drain(B->other, YONDER_WIRE_DRAIN_FINISH));
	ASSERT_EQ(0, drain(B->other, YONDER_WIRE_DRAIN_END));
	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_TRUE(is_closed(1));
	EXPECT_EQ(-EBUSY, drain(B->other, YONDER_WIRE_DRAIN_BALANCE));
}

TEST_F(pool, a_server_lends_more_or_less_but_never_less_than_it_holds)
{
	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->other, SEGMENT(NODES, .size = LE32(2 * SZ_1M)), SETTLED);
	ASSERT_EQ(0, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	EXPECT_EQ(-EBUSY, call(C->other, LEND, id, LE64(SZ_1M)));
	EXPECT_EQ(-EINVAL, call(C->other, LEND, id, LE64(~0ULL)));
	EXPECT_EQ(0, call(C->other, LEND, id, LE64(2 * SZ_1M)));
	EXPECT_EQ(0, client_status(C->other).free);
	EXPECT_EQ(0, call(C->other, LEND, id, LE64(5 * STORE_SIZE)));
	EXPECT_EQ(5 * STORE_SIZE - 2 * SZ_1M, le64_to_cpu(client_status(C->other).free));
	servers[1].config.lockable = STORE_SIZE;
	EXPECT_EQ(-EPERM, call(C->other, LEND, id, LE64(6 * STORE_SIZE)));
}

TEST_F(pool, a_stopping_server_asks_each_host_until_one_drains_it)
{
	struct server *server = &servers[1].server;
	struct mover mover = MOVER(1);

	make_used_index(1);
	server_begin_stopping(server);
	servers[1].due = 0;
	mock_wait(60000);
	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		EXPECT_LT(0, host->notices[YONDER_NOTICE_EVACUATE]);
	EXPECT_FALSE(server_may_stop(server));
	EXPECT_EQ(-ESHUTDOWN, call(C->other, LEND, id, LE64(STORE_SIZE)));

	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	ASSERT_EQ(0, advance(&mover, segment_step, SEGMENT_STEPS));
	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_FINISH));
	EXPECT_FALSE(server_may_stop(server));
	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_END));
	EXPECT_TRUE(server_may_stop(server));
}

TEST(a_server_whose_store_lasts_stops_without_a_mover)
{
	start_on_shm();
	make_used_index(1);
	server_begin_stopping(&servers[1].server);
	servers[1].due = 0;
	mock_wait(29000);
	EXPECT_FALSE(server_may_stop(&servers[1].server));
	mock_wait(1000);
	EXPECT_TRUE(server_may_stop(&servers[1].server));
	stop_on_shm();
}

TEST_HARNESS_MAIN
