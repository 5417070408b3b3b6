// SPDX-License-Identifier: GPL-2.0-only
/* Creating an object, and its leases, flushes and cached space. */
#include "admin/catalog.h"
#include "alloc/cache.h"
#include "index/engine/op.h"
#include "object/lease.h"
#include "script.h"

#include <kselftest_harness.h>

static void break_b_from_the_other_server(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_SEGMENT_BEGIN))
		break_connection(b, !qp->server);
}

TEST(a_create_fails_once_it_has_lost_a_reservation)
{
	struct yonder_descriptor desc;

	start();
	observer.sends = break_b_from_the_other_server;
	EXPECT_EQ(-EHOSTDOWN, create("new", sim_server_address(0)));
	EXPECT_EQ(-ENOENT, yonder_catalog_find("new", 0, &desc, why));
}

TEST(a_host_that_missed_a_repair_forgets_the_space_that_it_had_cached)
{
	struct yonder_check check = { .flags = YONDER_CHECK_REPAIR };

	start();
	share_index(sim_server_address(0));
	ASSERT_EQ(0, yonder_alloc_refill(a->index->alloc, YONDER_SPACE_NODES, SZ_4K, 1,
					 yonder_io_deadline()));
	ASSERT_NE(0, yonder_alloc_bytes(a->index->alloc));
	break_connection(a, 0);
	fiber_sleep(NSEC_PER_MSEC);
	/* Not for so long that the cache is given back for being idle. */
	cut_off(a, 0, TERM / 10);
	be(b);
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	ASSERT_EQ(0, enter(a));
	EXPECT_EQ(0, yonder_alloc_bytes(a->index->alloc));
}

static void cache_old_value_at_a(void)
{
	share_index(sim_server_address(0));
	put(a, OLD);
	lease_all(a, YONDER_LEASE_READ);
	for (u32 i = 0; i < 4; i++)
		require(get(a) == OLD);
}

TEST(a_home_that_restarts_waits_out_its_leases)
{
	start();
	cache_old_value_at_a();
	cut_off(a, 0, 3 * TERM);
	sim_server_kill(0, true);
	sim_server_start(0, &options);
	break_connection(b, 0);
	fiber_sleep(TERM / 10);
	put(b, NEW);
	EXPECT_EQ(NEW, get(a));
}

TEST(a_lease_is_not_trusted_after_a_pause_that_stopped_the_clock)
{
	u64 thaw;

	start();
	cache_old_value_at_a();
	be(b);
	thaw = now + 3 * TERM;
	cut_off(a, 0, 4 * TERM);
	machine_freeze(&a->net.machine, thaw - now, true);
	put(b, NEW);
	ASSERT_LT(now, thaw);
	fiber_sleep(thaw - now);
	EXPECT_EQ(NEW, get(a));
}

static struct qp *unflushed;

static void lose_the_path_after_a_write(struct qp *qp, const struct wr *wr, bool ended)
{
	if (qp->host != &a->net || qp->server != not_home || wr->op != WR_WRITE)
		return;
	observer.steps = NULL;
	unflushed = qp;
	cut_off(a, qp->server, 3 * TERM);
	break_connection(a, qp->server);
}

static void put_far_value_main(void *arg)
{
	operate(a, YONDER_OP_PUT, OLD, SZ_8K);
}

/* A's link to the home is sound all along, and its WRITE to another server is still under way. */
TEST(a_host_that_could_not_flush_is_fenced_before_its_lease_passes_on)
{
	start();
	share_index("");
	lease_all(a, YONDER_LEASE_EXCLUSIVE);
	observer.steps = lose_the_path_after_a_write;
	fiber_start(&a->net.machine, put_far_value_main, NULL, "put");
	fiber_sleep(TERM / 10);
	ASSERT_NE(NULL, unflushed);
	ASSERT_FALSE(unflushed->fenced);
	lease_all(b, YONDER_LEASE_EXCLUSIVE);
	EXPECT_TRUE(unflushed->fenced);
}

/* A READ or an atomic flushes the WRITEs before it. */
static void follow_writes(struct qp *qp, const struct wr *wr, bool ended)
{
	if (qp->is_lane)
		unflushed = wr->op == WR_WRITE ? qp : NULL;
}

static void put_again_main(void *arg)
{
	put(a, NEW);
}

TEST(a_write_is_flushed_even_if_its_lock_is_handed_over)
{
	start();
	share_index(sim_server_address(0));
	lease_all(a, YONDER_LEASE_SHARED);
	put(a, OLD);
	index_host.features = YONDER_USE_HANDOVER;
	observer.steps = follow_writes;
	fiber_start(&a->net.machine, put_again_main, NULL, "put");
	put(a, NEW);
	EXPECT_EQ(NULL, unflushed);
}

TEST(cached_space_goes_back_after_a_restart_of_its_server)
{
	struct yonder_check check = {};

	start();
	share_index(sim_server_address(0));
	ASSERT_EQ(OLD, operate(a, YONDER_OP_PUT, OLD, SZ_1K));
	ASSERT_EQ(NEW, operate(a, YONDER_OP_PUT, NEW, SZ_1K));
	ASSERT_LT(0, yonder_alloc_bytes(a->index->alloc));
	sim_server_kill(0, false);
	fiber_sleep(5 * TERM);
	sim_server_start(0, &options);
	fiber_sleep(5 * TERM);

	be(b);
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	EXPECT_EQ(1, check.records);
	EXPECT_EQ(0, check.leaked_bytes);
}

TEST_HARNESS_MAIN
