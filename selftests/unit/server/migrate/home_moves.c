// SPDX-License-Identifier: GPL-2.0-only
/* Migrating a home, with its table, its name and the hosts that hold leases. */

#include "home/home.h"
#include "mover.h"
#include "unit/server/fixture.h"

TEST(a_home_is_in_one_place_whatever_fails)
{
	for (u32 holder = 0; holder < SERVERS; holder++) {
		for (enum fault fault = 0; fault < FAULTS; fault++) {
			for (u32 until = LEAVE + 1; until <= HOME_STEPS; until++) {
				struct mover mover = MOVER(0);
				u32 home;

				start_on_shm();
				make_used_index(holder);
				host_open(B, ID, 0);
				ASSERT_EQ(0, advance(&mover, home_step, until));
				inject(fault, &mover, &of_home);
				home = mover.done > DEPART;
				EXPECT_TRUE(is_home(home) && !is_home(!home));
				require_intact(home, holder);

				/* The next mover hears what is left to do, and can go on. */
				EXPECT_EQ(home && mover.done < HOME_STEPS ? 0 : -ENOENT,
					  client_call(at(0), YONDER_REQ_MIGRATION, NULL, 0));
				mover = MOVER(home);
				EXPECT_EQ(0, advance(&mover, home_step, HOME_STEPS));
				EXPECT_TRUE(is_home(!home));
				stop_on_shm();
			}
		}
	}
}

static void leave_orphan(u64 reserve)
{
	struct home *home = home_find(&servers[0].server, ID);

	home_set(home, ring.incarnation, cpu_to_le64(1));
	home_set(home, ring.reserve, cpu_to_le64(reserve));
	home_log_adopt(home);
}

TEST_F(pool, a_home_moves_only_to_where_its_reserve_has_room)
{
	const struct server *to = &servers[1].server;
	struct mover mover = MOVER(0);
	u64 room;

	make_used_index(0);
	room = server_room(to, 0);
	leave_orphan(room + YONDER_WIRE_SEGMENT_ALIGN);
	EXPECT_EQ(-ENOSPC, advance(&mover, home_step, HOME_STEPS));
	give_up_home(&mover);
	EXPECT_EQ(room, server_room(to, 0));

	/* It is kept from the moment that the move could commit, and is counted once. */
	leave_orphan(room / 2);
	mover = MOVER(0);
	for (u32 until = DEPART; until <= HOME_STEPS; until++) {
		ASSERT_EQ(0, advance(&mover, home_step, until));
		EXPECT_EQ(room - room / 2, server_room(to, 0));
	}
}

TEST(an_open_waits_for_the_move_of_a_home_to_end)
{
	for (int commit = 0; commit < 2; commit++) {
		struct mover mover = MOVER(0);
		u64 tag;

		mock_start();
		make_index(YONDER_LEASES_AUTO);
		host_open(B, ID, 0);
		B->deaf = true;
		EXPECT_EQ(-EAGAIN, home_step(&mover));
		/* Its ack may be waiting for this request. */
		EXPECT_EQ(-EREMOTE, call(B->home, WANT, want, OBJECT));
		B->deaf = false;
		ASSERT_EQ(0, advance(&mover, home_step, DEPART));

		tag = post(B->home, OPEN, open, OBJECT);
		EXPECT_EQ(UNANSWERED, mock_await(B->home, tag, YONDER_WIRE_WAIT_MS / 2));
		if (commit)
			require(!home_step(&mover));
		else
			give_up_home(&mover);
		EXPECT_EQ(commit ? -EREMOTE : 0, mock_await(B->home, tag, 0));
		mock_stop_quickly();
	}
}

TEST_F(pool, a_writer_keeps_its_region_when_the_home_moves)
{
	struct mover mover = MOVER(0);
	__le64 owner_epoch;

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region(A->home, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	A->deaf = true;
	EXPECT_EQ(-EAGAIN, home_step(&mover));
	A->deaf = false;
	ASSERT_EQ(0, advance(&mover, home_step, DEPART));
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_REOPEN]);
	EXPECT_EQ(-EREMOTE, open_region(A->home, owner_epoch));
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));

	EXPECT_EQ(-EREMOTE, open_region(A->home, owner_epoch));
	EXPECT_EQ(-EREMOTE, call(B->home, DROP, id, OBJECT));
	EXPECT_EQ(-EAGAIN, open_region(B->other, 0));
	EXPECT_EQ(0, open_region(A->other, owner_epoch));
	EXPECT_EQ(-EBUSY, open_region(B->other, 0));
}

TEST_F(pool, a_dead_lease_holder_is_waited_out_at_the_new_home)
{
	struct mover mover = MOVER(0);

	make_used_index(0);
	host_open(A, ID, 0);
	ASSERT_EQ(0, settled(A->home, WANT, want, OBJECT, LE32(YONDER_WIRE_WRITING)));
	host_hang_up(A, 0);
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));
	host_connect(A, 0);

	ASSERT_EQ(0, call(B->other, OPEN, open, OBJECT));
	EXPECT_EQ(-EAGAIN, settled(B->other, WANT, want, OBJECT, LE32(YONDER_WIRE_READING)));
	mock_wait(TERM_MS);
	EXPECT_EQ(0, settled(B->other, WANT, want, OBJECT, LE32(YONDER_WIRE_READING)));
	EXPECT_TRUE(host_is_fenced(A, 0));
}

static int want_to_write(struct client *client)
{
	return settled(client, WANT, want, OBJECT, LE32(YONDER_WIRE_WRITING));
}

/* A writes to an index that lies on server 1, and loses only its home, which then moves there. */
static void inherit_a_holder(void)
{
	struct mover mover = MOVER(0);

	make_used_index(1);
	host_open(A, ID, 0);
	require(!want_to_write(A->home) && A->modes[0] == YONDER_LEASE_EXCLUSIVE);
	host_hang_up(A, 0);
	require(!advance(&mover, home_step, HOME_STEPS));
}

/* Has B get the keys at server 1. The mock dies if it does while A's lease lasts. */
static void succeed_the_holder(void)
{
	require(!call(B->other, OPEN, open, OBJECT));
	while (want_to_write(B->other))
		require(clock_ms < A->valid_until + FENCE_MS);
	require(B->modes[0] == YONDER_LEASE_EXCLUSIVE && clock_ms >= A->valid_until);
}

TEST_F(pool, an_inherited_holder_is_fenced_at_the_new_home_too)
{
	inherit_a_holder();
	succeed_the_holder();
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST_F(pool, an_inherited_lease_outlasts_a_reconnect_to_the_new_home)
{
	inherit_a_holder();
	host_hang_up(A, 1);
	host_connect(A, 1);
	succeed_the_holder();
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST(an_inherited_lease_outlasts_a_restart_of_the_new_home)
{
	start_on_shm();
	inherit_a_holder();
	mock_kill(1);
	mock_restart(1);
	succeed_the_holder();
	EXPECT_TRUE(host_is_fenced(A, 1));
	stop_on_shm();
}

TEST_F(pool, an_inherited_holder_that_opens_again_is_spared)
{
	inherit_a_holder();
	memset(A->modes, 0, sizeof(A->modes));
	ASSERT_EQ(0, call(A->other, OPEN, open, OBJECT));
	ASSERT_EQ(0, call(B->other, OPEN, open, OBJECT));
	EXPECT_EQ(0, want_to_write(B->other));
	EXPECT_FALSE(host_is_fenced(A, 1));
}

/* Whichever step the mover freezes at, B asks for the region before its user A does. */
TEST(a_frozen_mover_costs_no_user_its_region)
{
	for (u32 mode = YONDER_LEASE_SHARED; mode <= YONDER_LEASE_EXCLUSIVE; mode++) {
		for (u32 until = LEAVE + 1; until <= ADOPT; until++) {
			struct mover mover = MOVER(0);
			u32 home = until > DEPART;
			__le64 owner_epoch;

			mock_start();
			make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
			ASSERT_EQ(0, open_region_as(A->home, mode, 0));
			owner_epoch = reply_of(A->home, object)->owner_epoch;
			ASSERT_EQ(0, advance(&mover, home_step, until));
			C->frozen = true;
			mock_wait(FENCE_MS + 100);

			EXPECT_EQ(-EAGAIN, open_region(&B->links[home].client, 0));
			EXPECT_EQ(0, open_region_as(&A->links[home].client, mode, owner_epoch));
			mock_stop_quickly();
		}
	}
}

TEST_F(pool, a_slow_reader_costs_no_other_its_region)
{
	struct mover mover = MOVER(0);
	__le64 owner_epoch;

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region_as(A->home, YONDER_LEASE_READ, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	ASSERT_EQ(0, open_region_as(B->home, YONDER_LEASE_READ, 0));
	B->deaf = true;
	EXPECT_EQ(-EAGAIN, home_step(&mover));
	mock_wait(2 * TERM_MS);
	B->deaf = false;
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));

	EXPECT_EQ(-EAGAIN, open_region(B->other, 0));
	EXPECT_EQ(0, open_region_as(A->other, YONDER_LEASE_READ, owner_epoch));
}

/* Who has had the region is remembered in the home's image, and in the store. */
TEST(a_cut_off_writer_resumes_after_a_read_a_move_and_a_restart)
{
	struct mover mover = MOVER(0);
	__le64 owner_epoch;

	start_on_shm();
	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region(A->home, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	host_die(A);
	mock_wait(FENCE_MS);
	ASSERT_EQ(0, open_region_as(B->home, YONDER_LEASE_READ, 0));
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));
	mock_kill(1);
	mock_restart(1);
	host_connect(A, 1);
	EXPECT_EQ(0, open_region(A->other, owner_epoch));
	stop_on_shm();
}

TEST_F(pool, a_writer_that_ends_as_its_home_moves_is_fenced_only_if_unclean)
{
	make_filled_region();
	for (u32 from = 0; from < SERVERS; from++) {
		struct mover mover = MOVER(from);

		ASSERT_EQ(0, open_region(&A->links[from].client, 0));
		A->unclean = from;
		ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));
		mock_wait(FENCE_MS);
		ASSERT_EQ(0, open_region(&B->links[mover.to].client, 0));
		ASSERT_EQ(0, call(&B->links[mover.to].client, CLOSE, close, OBJECT));
		EXPECT_EQ(A->unclean, host_is_fenced(A, 0));
	}
}

TEST_F(pool, a_large_table_arrives_whole)
{
	struct mover mover = MOVER(0);

	make_index(YONDER_LEASES_AUTO);
	for (u32 i = 0; i < 200; i++) {
		struct made made = add_segment(A->home, A->other, SEGMENT(NODES), BEGUN);

		if (!i)
			EXPECT_EQ(-EAGAIN, home_step(&mover));
		made.segment.size = LE32(SZ_64K);
		ASSERT_EQ(0, client_call(A->home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
					 sizeof(made.segment)));
	}
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));
	ASSERT_TRUE(is_home(1));
	EXPECT_EQ(200, le32_to_cpu(reply_of(C->other, object)->segments));
}

TEST_F(pool, a_name_is_never_free_while_its_home_moves)
{
	struct mover mover = MOVER(0);

	make_index(YONDER_LEASES_AUTO);
	ASSERT_EQ(0, call(B->other, RESERVE, name, LE64(99), "index"));
	EXPECT_EQ(-EAGAIN, advance(&mover, home_step, DEPART));
	EXPECT_EQ(-EEXIST, call(B->home, RESERVE, name, LE64(99), "index"));
	ASSERT_EQ(0, call(B->other, UNRESERVE, name, LE64(99), "index"));

	ASSERT_EQ(0, advance(&mover, home_step, ADOPT));
	EXPECT_EQ(-EREMOTE, call(B->home, LOOKUP, name, 0, "index"));
	EXPECT_EQ(-EAGAIN, settled(B->other, LOOKUP, name, 0, "index"));
	EXPECT_EQ(-EAGAIN, settled(B->other, RESERVE, name, LE64(99), "index"));
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));
	EXPECT_EQ(-EEXIST, call(B->other, RESERVE, name, LE64(99), "index"));

	ASSERT_EQ(0, call(B->other, DROP, id, OBJECT));
	ASSERT_EQ(0, call(B->home, PURGE, id, OBJECT));
	EXPECT_EQ(-ENOENT, call(B->home, LOOKUP, name, 0, "index"));
}

TEST_F(pool, a_stale_or_damaged_image_is_refused)
{
	struct yonder_wire_chunk *chunk = (void *)scratch.body;
	struct yonder_store_image *image = (void *)chunk->bytes;
	struct mover mover = MOVER(0);

	make_used_index(0);
	ASSERT_EQ(0, advance(&mover, home_step, ADOPT));
#define WRITE(len)	client_call(B->other, YONDER_REQ_HOME_WRITE, chunk, len)
	EXPECT_EQ(-ESTALE, WRITE(scratch.len));
	chunk->serial = LE64(1000);
	image->version++;
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	image->version--;
	/* A restart would refuse a store with this table. */
	((struct yonder_store_object *)(image + 1))->table[0].segment.space =
		LE32(YONDER_WIRE_BYTES);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	image->entries = LE32(~0U);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	chunk->total = LE32(4);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	EXPECT_EQ(-EINVAL, WRITE(sizeof(*chunk) + 4));
	chunk->offset = LE32(8);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	ASSERT_EQ(0, advance(&mover, home_step, HOME_STEPS));
	require_intact(1, 0);
}

TEST_HARNESS_MAIN
