// SPDX-License-Identifier: GPL-2.0-only
/* Where a region may not go: beside one that it must keep apart from, or onto its user. */

#include "mover.h"
#include "unit/server/fixture.h"

#define OTHER	LE64(8)

static int create_other(struct client *home, __le64 apart_from)
{
	require(!call(home, RESERVE, name, OTHER, "rival"));
	return call(home, CREATE, object, OTHER, "rival", home->server, LE32(YONDER_KIND_REGION),
		    .apart_from = apart_from);
}

static int place_other(struct client *holder)
{
	return call(holder, SEGMENT_CREATE, label, OTHER, LE64(1), 0, LE32(SZ_64K),
		    .space = LE32(YONDER_WIRE_BYTES), .apart_from = OBJECT, .name = "rival",
		    .home = { LE64(1), "2" });
}

/* Each side has found server 1 free of the other, and the first to get there has it. */
TEST(regions_that_keep_apart_do_not_meet_in_a_move)
{
	for (u32 i = 0; i < 4; i++) {
		const struct move_kind *kind = i % 2 ? &of_home : &of_segment;
		u32 arrival = i % 2 ? CARRY : CREATE;
		struct mover mover = MOVER(0);
		bool mover_first = i / 2;

		mock_start();
		make_filled_region();
		ASSERT_EQ(0, advance(&mover, kind->step, arrival + mover_first));
		EXPECT_EQ(mover_first ? -ENOSPC : 0, place_other(B->other));
		if (mover_first)
			EXPECT_EQ(-ENOSPC, create_other(B->other, OBJECT));
		EXPECT_EQ(mover_first ? 0 : -ENOSPC, advance(&mover, kind->step, kind->steps));
		mock_stop_quickly();
	}
}

TEST_F(pool, a_region_that_is_being_made_keeps_the_other_out)
{
	struct mover mover = MOVER(0);

	make_filled_region();
	ASSERT_EQ(0, create_other(B->other, OBJECT));
	EXPECT_EQ(-ENOSPC, advance(&mover, segment_step, SEGMENT_STEPS));
	EXPECT_STREQ("'region' must keep apart from 'rival', which has come here; try again",
		     why(C->other));
}

TEST_F(pool, swap_stays_off_the_hosts_that_use_it)
{
	ASSERT_EQ(0, call(A->home, RESERVE, name, OBJECT, "swap"));
	ASSERT_EQ(0, call(A->home, CREATE, object, OBJECT, "swap", A->home->server,
			  LE32(YONDER_KIND_REGION), .placement = LE32(YONDER_WIRE_SWAP)));
	ASSERT_EQ(0, call(A->home, COMMIT, commit, OBJECT));
	EXPECT_EQ(-EDEADLK, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host1"));
	EXPECT_EQ(-EDEADLK, call(C->home, HOME_FITS, fit, OBJECT, "mock:9663", "renamed"));
	EXPECT_EQ(0, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host2"));
	ASSERT_EQ(0, open_region(B->home, 0));
	EXPECT_EQ(-EDEADLK, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host2"));

	/* A name that the lender has too tells nothing. */
	strcpy(servers[0].config.host, "host2");
	EXPECT_EQ(0, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host2"));
}

TEST_HARNESS_MAIN
