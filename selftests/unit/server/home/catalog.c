// SPDX-License-Identifier: GPL-2.0-only
/* Names, descriptors, drops, and who may open a region. */

#include "unit/server/fixture.h"

#define RESERVE(host, id)	post((host)->home, RESERVE, name, LE64(id), "index")

static int look_up(struct client *client)
{
	return call(client, LOOKUP, name, .name = "index");
}

TEST_F(pool, an_object_appears_at_its_commit)
{
	u64 rival;

	begin_object(A->home, ID, "index", YONDER_KIND_INDEX, 0);
	add_segment(A->home, A->other, SEGMENT(YONDER_WIRE_NODES), COMMITTED);
	EXPECT_EQ(-ENOENT, look_up(B->home));
	EXPECT_EQ(-ENOENT, look_up(B->other));
	EXPECT_EQ(-ENOENT, call(B->home, OPEN, open, OBJECT));
	rival = RESERVE(B, ID + 1);
	EXPECT_EQ(UNANSWERED, mock_await(B->home, rival, 100));

	ASSERT_EQ(0, call(A->home, RECHECK, name, OBJECT, "index"));
	ASSERT_EQ(0, call(A->home, COMMIT, commit, OBJECT, "super"));
	ASSERT_EQ(0, call(A->home, UNRESERVE, name, OBJECT, "index"));
	EXPECT_EQ(-EEXIST, mock_await(B->home, rival, 0));
	EXPECT_EQ(0, call(B->other, LOOKUP, name, OBJECT));
	ASSERT_EQ(0, look_up(B->home));
	EXPECT_STREQ("super", (char *)reply_of(B->home, object)->super);
	EXPECT_EQ(SZ_256K, le64_to_cpu(reply_of(B->home, object)->segment_bytes));
}

TEST_F(pool, a_dead_creator_leaves_nothing)
{
	begin_object(A->home, ID, "index", YONDER_KIND_INDEX, 0);
	add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_NODES), COMMITTED);
	add_segment(A->home, A->other, SEGMENT(YONDER_WIRE_NODES), COMMITTED);
	host_hang_up(A, 1);
	mock_wait(3000);
	host_die(A);
	mock_wait(2000);
	EXPECT_EQ(0, lent_bytes(0) + lent_bytes(1));
	EXPECT_EQ(0, client_result(B->home, RESERVE(B, ID + 1)));
	host_connect(A, 0);
	EXPECT_EQ(-ESTALE, call(A->home, RECHECK, name, OBJECT, "index"));
}

TEST_F(pool, waits_are_bounded_in_time_and_number)
{
	u64 first;

	ASSERT_EQ(0, client_result(A->home, RESERVE(A, ID)));
	first = RESERVE(B, ID + 1);
	for (int i = 1; i < YONDER_WIRE_WAITS; i++)
		EXPECT_EQ(UNANSWERED, client_result(B->home, RESERVE(B, ID + 1)));
	EXPECT_EQ(-EAGAIN, client_result(B->home, RESERVE(B, ID + 1)));
	EXPECT_EQ(UNANSWERED, mock_await(B->home, first, YONDER_WIRE_WAIT_MS - 10));
	EXPECT_EQ(-EAGAIN, mock_await(B->home, first, 10));
}

TEST_F(pool, names_have_limits)
{
	static const char *const bad[] = { "", ".a", "-a", "a b", "a/b", "\xc3\xa9" };
	struct yonder_wire_name name = { OBJECT };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		snprintf(name.name, sizeof(name.name), "%s", bad[i]);
		EXPECT_EQ(-EINVAL, client_call(A->home, YONDER_REQ_RESERVE, &name, sizeof(name)));
	}
	memset(name.name, 'n', YONDER_NAME_MAX + 1);
	EXPECT_EQ(-EINVAL, client_call(A->home, YONDER_REQ_RESERVE, &name, sizeof(name)));
	name.name[YONDER_NAME_MAX] = 0;
	EXPECT_EQ(0, client_call(A->home, YONDER_REQ_RESERVE, &name, sizeof(name)));
}

TEST_F(pool, listing_goes_by_pages)
{
	u64 last = 0;
	char name[8];

	for (u64 id = 50; id; id--) {
		snprintf(name, sizeof(name), "n%llu", id);
		make_object(A->home, id, name, YONDER_KIND_INDEX, 0);
	}
	while (!call(B->home, LIST, id, LE64(last)) && B->home->reply.len)
		for (size_t i = 0; i < reply_count(B->home, object); i++)
			ASSERT_EQ(++last, le64_to_cpu(reply_of(B->home, object)[i].id));
	EXPECT_EQ(50, last);
}

TEST_F(pool, openers_hear_of_a_new_mode)
{
	const __le32 same = LE32(YONDER_WIRE_UNCHANGED);

	make_index(YONDER_LEASES_AUTO);
	host_open(B, ID, 0);
	ASSERT_EQ(0, call(A->home, SETATTR, setattr, OBJECT, LE32(5), same, LE32(0640)));
	EXPECT_EQ(-EINVAL, call(A->home, SETATTR, setattr, OBJECT, LE32(6), same, LE32(010000)));
	mock_wait(0);
	EXPECT_EQ(1, B->notices[YONDER_NOTICE_CHANGED]);
	ASSERT_EQ(0, look_up(B->home));
	EXPECT_EQ(5, le32_to_cpu(reply_of(B->home, object)->uid));
	EXPECT_EQ(0, le32_to_cpu(reply_of(B->home, object)->gid));
	EXPECT_EQ(0640, le32_to_cpu(reply_of(B->home, object)->mode));
}

static void make_spread_index(void)
{
	make_index(YONDER_LEASES_AUTO);
	for (u32 server = 0; server < SERVERS; server++) {
		struct client *holder = &A->links[server].client;

		add_segment(A->home, holder, SEGMENT(YONDER_WIRE_NODES), SETTLED);
		require(!alloc(holder, YONDER_WIRE_NODES, NODE_SIZE, 3, 0));
	}
}

TEST_F(pool, a_drop_waits_for_the_openers)
{
	u64 drop;

	make_spread_index();
	host_open(B, ID, 0);
	B->deaf = true;
	drop = post(A->home, DROP, id, OBJECT);
	EXPECT_EQ(UNANSWERED, mock_await(A->home, drop, 500));
	EXPECT_EQ(-ENOENT, call(C->home, OPEN, open, OBJECT));
	EXPECT_NE(0, lent_bytes(0));
	B->deaf = false;
	EXPECT_EQ(0, mock_await(A->home, drop, 0));
	EXPECT_EQ(1, B->notices[YONDER_NOTICE_DROPPED]);
	EXPECT_EQ(0, call(A->other, PURGE, id, OBJECT));
	EXPECT_EQ(0, lent_bytes(0) + lent_bytes(1));
}

TEST_F(pool, a_drop_outlives_its_dropper)
{
	make_spread_index();
	host_open(A, ID, 0);
	post(A->home, DROP, id, OBJECT);
	host_die(A);
	mock_wait(TERM_MS - 100);
	EXPECT_NE(0, lent_bytes(0));
	mock_wait(5000);
	EXPECT_EQ(0, lent_bytes(0) + lent_bytes(1));
}

TEST_F(pool, what_a_lost_home_leaves_can_be_found_and_dropped)
{
	make_spread_index();
	EXPECT_EQ(-EBUSY, call(A->home, PURGE, id, OBJECT));
	mock_restart(0);
	host_die(C);
	mock_wait(60000);

	EXPECT_EQ(-ENOENT, look_up(B->home));
	ASSERT_EQ(0, look_up(B->other));
	EXPECT_NE(B->home->server.id, reply_of(B->other, object)->home.id);
	EXPECT_EQ(3 * NODE_SIZE, le64_to_cpu(reply_of(B->other, object)->local_allocated));
	EXPECT_EQ(0, call(B->other, PURGE, id, OBJECT));
	EXPECT_EQ(0, lent_bytes(1));
}

static struct made add_column(u64 start, u16 column)
{
	struct yonder_wire_segment wanted = SEGMENT(YONDER_WIRE_BYTES, .size = LE32(SZ_1M));

	wanted.start = LE64(start);
	wanted.width = cpu_to_le16(SERVERS);
	wanted.column = cpu_to_le16(column);
	return add_segment(A->home, &A->links[column].client, wanted, CREATED);
}

static int resize(u64 from, u64 to)
{
	return call(A->home, RESIZE, resize, OBJECT, LE64(from), LE64(to),
		    serials_from(A->home, OBJECT, to));
}

static void make_region(void)
{
	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	add_column(0, 0);
	add_column(0, 1);
	require(!resize(0, 2 * SZ_1M));
}

static u64 open_region(struct host *host, u32 mode, __le64 owner_epoch)
{
	return post(host->home, OPEN, open, .object = OBJECT, .owner_epoch = owner_epoch,
		    .mode = LE32(mode));
}

static int try_open(struct host *host, u32 mode, __le64 owner_epoch)
{
	return mock_await(host->home, open_region(host, mode, owner_epoch), YONDER_WIRE_WAIT_MS);
}

TEST_F(pool, a_region_grows_by_whole_stripe_sets)
{
	make_region();
	add_column(2 * SZ_1M, 1);
	EXPECT_EQ(-EINVAL, resize(2 * SZ_1M, 3 * SZ_1M));
	add_column(2 * SZ_1M, 0);
	EXPECT_EQ(-EINVAL, resize(2 * SZ_1M, 4 * SZ_1M + 1));
	EXPECT_EQ(-ESTALE, resize(SZ_1M, 3 * SZ_1M));
	EXPECT_EQ(0, resize(2 * SZ_1M, 3 * SZ_1M));

	/* The grower dies with two stripe sets not settled, and a third not published. */
	add_column(4 * SZ_1M, 0);
	add_column(4 * SZ_1M, 1);
	host_die(A);
	mock_wait(10000);
	EXPECT_EQ(2 * SZ_1M, lent_bytes(0));
	EXPECT_EQ(2 * SZ_1M, lent_bytes(1));
}

TEST_F(pool, a_region_in_use_neither_shrinks_nor_drops)
{
	make_region();
	ASSERT_EQ(0, try_open(B, YONDER_LEASE_READ, 0));
	EXPECT_EQ(-EBUSY, resize(2 * SZ_1M, 0));
	EXPECT_EQ(-EBUSY, call(A->home, DROP, id, OBJECT));
	EXPECT_STREQ("'region' is in use on host2", why(A->home));
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	EXPECT_EQ(0, resize(2 * SZ_1M, 0));
	EXPECT_EQ(0, call(A->home, DROP, id, OBJECT));
}

TEST_F(pool, a_region_grows_only_once_what_was_cut_off_is_wiped)
{
	make_region();
	ASSERT_EQ(0, resize(2 * SZ_1M, SZ_1M));
	ASSERT_EQ(0, resize(SZ_1M, SZ_4K));
	EXPECT_EQ(-ESTALE, resize(SZ_4K, SZ_1M));
	EXPECT_EQ(-EBADF, resize(SZ_4K, SZ_4K));

	ASSERT_EQ(0, try_open(A, YONDER_LEASE_EXCLUSIVE, 0));
	EXPECT_EQ(2 * SZ_1M, le64_to_cpu(reply_of(A->home, object)->cut_end));
	EXPECT_EQ(0, resize(SZ_4K, SZ_4K));
	EXPECT_EQ(0, resize(SZ_4K, SZ_1M));
}

TEST_F(pool, a_drop_waits_for_a_region_user_who_may_return)
{
	u64 drop;

	make_region();
	ASSERT_EQ(0, try_open(B, YONDER_LEASE_EXCLUSIVE, 0));
	host_die(B);
	drop = post(A->home, DROP, id, OBJECT);
	EXPECT_EQ(UNANSWERED, mock_await(A->home, drop, 100));

	host_connect(B, 0);
	EXPECT_EQ(0, try_open(B, YONDER_LEASE_EXCLUSIVE, 0));
	EXPECT_EQ(-EBUSY, mock_await(A->home, drop, 500));

	host_die(B);
	mock_wait(10000);
	EXPECT_EQ(0, call(A->home, DROP, id, OBJECT));
}

TEST_F(pool, one_writer_or_many_alike)
{
	make_region();
	for (u32 first = YONDER_LEASE_SHARED; first <= YONDER_LEASE_EXCLUSIVE; first++) {
		ASSERT_EQ(0, try_open(A, first, 0));
		for (u32 second = YONDER_LEASE_SHARED; second <= YONDER_LEASE_EXCLUSIVE; second++) {
			bool fits = first == second && first != YONDER_LEASE_EXCLUSIVE;

			EXPECT_EQ(fits ? 0 : -EBUSY, try_open(B, second, 0));
			if (fits)
				ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
		}
	}
	EXPECT_STREQ("'region' is open for writing on host1", why(B->home));
	EXPECT_EQ(0, A->notices[YONDER_NOTICE_LEASE]);
}

TEST_F(pool, a_cut_off_writer_resumes_unless_overtaken)
{
	__le64 owner_epoch;
	u64 cut;

	make_region();
	ASSERT_EQ(0, try_open(A, YONDER_LEASE_EXCLUSIVE, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	host_hang_up(A, 0);
	mock_wait(10000);
	host_connect(A, 0);
	ASSERT_EQ(0, try_open(A, YONDER_LEASE_EXCLUSIVE, owner_epoch));
	mock_wait(1000);

	cut = clock_ms;
	host_hang_up(A, 0);
	while (try_open(B, YONDER_LEASE_EXCLUSIVE, 0) == -EAGAIN)
		ASSERT_LT(clock_ms, cut + FENCE_MS);
	EXPECT_GE(clock_ms, A->valid_until);
	EXPECT_TRUE(host_is_fenced(A, 1));
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	host_connect(A, 0);
	EXPECT_EQ(-ESTALE, try_open(A, YONDER_LEASE_EXCLUSIVE, owner_epoch));
}

static __le64 take_region(struct host *host, u32 mode)
{
	require(!try_open(host, mode, 0));
	return reply_of(host->home, object)->owner_epoch;
}

static void cut_off(struct host *host)
{
	host_die(host);
	mock_wait(FENCE_MS);
}

static void reconnect(struct host *host)
{
	for (u32 server = 0; server < SERVERS; server++)
		host_connect(host, server);
}

/* B comes and goes in one mode while A is away, and C reads after it. */
TEST(only_another_hosts_writing_ends_an_open)
{
	for (u32 own = YONDER_LEASE_SHARED; own <= YONDER_LEASE_EXCLUSIVE; own++) {
		for (u32 other = YONDER_LEASE_SHARED; other <= YONDER_LEASE_EXCLUSIVE; other++) {
			bool harmless = other == YONDER_LEASE_READ ||
					(own == YONDER_LEASE_SHARED && other == own);
			__le64 owner_epoch;

			mock_start();
			make_region();
			owner_epoch = take_region(A, own);
			cut_off(A);
			take_region(B, other);
			ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
			take_region(C, YONDER_LEASE_READ);
			ASSERT_EQ(0, call(C->home, CLOSE, close, OBJECT));
			reconnect(A);
			EXPECT_EQ(harmless ? 0 : -ESTALE, try_open(A, own, owner_epoch));
			mock_stop_quickly();
		}
	}
}

TEST_F(pool, a_writer_that_comes_back_waits_for_a_reader)
{
	__le64 owner_epoch;

	make_region();
	owner_epoch = take_region(A, YONDER_LEASE_EXCLUSIVE);
	cut_off(A);
	take_region(B, YONDER_LEASE_READ);
	reconnect(A);
	EXPECT_EQ(-EBUSY, try_open(A, YONDER_LEASE_EXCLUSIVE, 0));
	EXPECT_EQ(-EAGAIN, try_open(A, YONDER_LEASE_EXCLUSIVE, owner_epoch));
	EXPECT_STREQ("'region' is open for reading on host2", why(A->home));
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	EXPECT_EQ(0, try_open(A, YONDER_LEASE_EXCLUSIVE, owner_epoch));
}

/* A never hears of the turns that its own changes of mode begin. */
TEST_F(pool, lost_replies_end_no_open)
{
	static const u32 modes[] = { YONDER_LEASE_EXCLUSIVE, YONDER_LEASE_READ };
	__le64 owner_epoch;

	make_region();
	take_region(B, YONDER_LEASE_EXCLUSIVE);
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	owner_epoch = take_region(A, YONDER_LEASE_READ);
	for (u32 i = 0; i < 4; i++) {
		EXPECT_EQ(0, try_open(A, modes[i % 2], owner_epoch));
		host_hang_up(A, 0);
		host_connect(A, 0);
	}
	EXPECT_EQ(0, try_open(A, YONDER_LEASE_READ, owner_epoch));
}

/* Nor does a writing owner epoch of its own hide another host's from a host that missed that. */
TEST_F(pool, a_new_open_revives_no_old_one)
{
	__le64 owner_epoch;

	make_region();
	owner_epoch = take_region(A, YONDER_LEASE_EXCLUSIVE);
	cut_off(A);
	take_region(B, YONDER_LEASE_EXCLUSIVE);
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	reconnect(A);
	take_region(A, YONDER_LEASE_EXCLUSIVE);
	ASSERT_EQ(0, call(A->home, CLOSE, close, OBJECT));
	EXPECT_EQ(-ESTALE, try_open(A, YONDER_LEASE_EXCLUSIVE, owner_epoch));
}

TEST_HARNESS_MAIN
