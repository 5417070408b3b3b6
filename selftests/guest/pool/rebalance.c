// SPDX-License-Identifier: GPL-2.0-only
/* yonder_server_rebalance(), on a pool whose second server has none of a region of 8 segments. */

#include <errno.h>
#include <stdlib.h>
#include <yonder.h>

#include <kselftest_harness.h>

#define MIB		(1ULL << 20)
#define SEGMENTS	8

struct seen {
	unsigned int moves;
	unsigned int stop_after;
	struct yonder_rebalance last;
};

static int count_moves(const struct yonder_rebalance *step, void *arg)
{
	struct seen *seen = arg;

	if (!step->move.bytes)
		return 0;
	seen->last = *step;
	return ++seen->moves == seen->stop_after;
}

static uint64_t used_on(unsigned int server)
{
	struct yonder_server_info *servers;
	uint64_t used;

	if (yonder_server_list(&servers) != 2)
		abort();
	used = servers[server].capacity - servers[server].free;
	free(servers);
	return used;
}

TEST(it_stops_when_told_goes_on_when_run_again_and_then_moves_nothing)
{
	struct seen first = { .stop_after = 1 }, second = {}, third = {};
	struct yonder_server_info *servers;

	ASSERT_EQ(2, yonder_server_list(&servers));
	ASSERT_EQ(0, yonder_server_drain(servers[1].addr, NULL, NULL));
	ASSERT_EQ(0, yonder_region_create("uneven", MIB, NULL, NULL, 0));
	for (unsigned int i = 2; i <= SEGMENTS; i++)
		ASSERT_EQ(0, yonder_region_resize("uneven", i * MIB));
	ASSERT_EQ(0, yonder_server_resize(servers[1].addr, servers[0].capacity, NULL, NULL));

	EXPECT_EQ(-ECANCELED, yonder_server_rebalance(count_moves, &first));
	EXPECT_STREQ("uneven", first.last.move.name);
	EXPECT_STREQ(servers[0].addr, first.last.move.from);
	EXPECT_STREQ(servers[1].addr, first.last.move.to);
	EXPECT_EQ(MIB, first.last.moved);
	EXPECT_EQ(SEGMENTS / 2 * MIB, first.last.total);
	EXPECT_EQ(MIB, used_on(1));

	EXPECT_EQ(0, yonder_server_rebalance(count_moves, &second));
	EXPECT_EQ(SEGMENTS / 2 - 1, second.moves);
	EXPECT_EQ(used_on(0), used_on(1));
	EXPECT_EQ(0, yonder_server_rebalance(count_moves, &third));
	EXPECT_EQ(0, third.moves);

	/* It is the fractions that are to be even. */
	ASSERT_EQ(0, yonder_server_resize(servers[1].addr, servers[0].capacity / 3, NULL, NULL));
	EXPECT_EQ(0, yonder_server_rebalance(NULL, NULL));
	EXPECT_EQ(3 * used_on(1), used_on(0));

	EXPECT_EQ(0, yonder_object_drop("uneven", YONDER_KIND_REGION));
	free(servers);
}

TEST_HARNESS_MAIN
