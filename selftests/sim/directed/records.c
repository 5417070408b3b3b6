// SPDX-License-Identifier: GPL-2.0-only
/* The record cache, where its cases take seconds or a lost server. */
#include "index/records/records.h"
#include "script.h"

#include <kselftest_harness.h>

#define CACHE_SIZE	SZ_64K

/* What A's table has for the key: the value's first byte, or YONDER_RECORDS_MISS. */
static int peek(void)
{
	static struct yonder_records_reader reader;

	be(a);
	if (!yonder_records_read_begin(&reader, yonder_tree_records(a->index->tree),
				       ktime_get_boottime_ns()) ||
	    yonder_records_read(&reader, (const u8 *)"k", 1) != 1)
		return YONDER_RECORDS_MISS;
	yonder_records_read_end(&reader, 1);
	return *(u8 *)reader.value;
}

static void start_cached(const char *on)
{
	start();
	be(a);
	module_cache_records(CACHE_SIZE);
	share_index(on);
	put(a, OLD);
	for (int i = 0; i < 50 && peek() != OLD; i++) {
		require(get(a) == OLD);
		fiber_sleep(NSEC_PER_MSEC);
	}
	require(peek() == OLD);
}

/* The home takes a lease back that has not been used for a minute. */
TEST(a_reader_that_only_hits_keeps_its_lease)
{
	start_cached("");
	for (int i = 0; i < 1000; i++) {
		ASSERT_EQ(OLD, peek());
		fiber_sleep(NSEC_PER_SEC / 10);
	}
}

TEST(a_table_that_nobody_uses_goes)
{
	size_t used;

	start_cached("");
	used = yonder_records_budget_used(index_host.records);
	fiber_sleep(65 * NSEC_PER_SEC);
	EXPECT_GT(used, yonder_records_budget_used(index_host.records));
	EXPECT_EQ(YONDER_RECORDS_MISS, peek());
}

/* A is stopped for long enough to be fenced, and reads before anything else of it runs. */
static int peek_after_a_stop(bool clock_stands_still)
{
	start_cached("");
	machine_freeze(&a->net.machine, 10 * TERM, clock_stands_still);
	put(b, NEW);
	return peek();
}

TEST(a_frozen_host_finds_its_term_over)
{
	EXPECT_EQ(YONDER_RECORDS_MISS, peek_after_a_stop(false));
}

TEST(a_paused_host_does_not_trust_its_term)
{
	EXPECT_EQ(YONDER_RECORDS_MISS, peek_after_a_stop(true));
}

/* Its data may be lost with it, and must then give errors. */
TEST(the_end_of_a_connection_to_any_server_voids_the_table)
{
	start_cached("");
	testbed_add_segment(not_home, YONDER_SPACE_VALUES, SZ_64K);
	require(!yonder_segments_reach_all(a->index->object, yonder_io_deadline()));
	ASSERT_EQ(OLD, peek());
	lose_store(not_home, false);
	fiber_sleep(TERM / 10);
	EXPECT_EQ(YONDER_RECORDS_MISS, peek());
}

TEST_HARNESS_MAIN
