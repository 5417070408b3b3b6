// SPDX-License-Identifier: GPL-2.0-only
/* The home's lease policy. The mock checks throughout that no two leases conflict. */

#include <yonder/wire/lease.h>

#include "server/home/lease.h"
#include "unit/server/fixture.h"

#define NONE		YONDER_LEASE_NONE
#define SHARED		YONDER_LEASE_SHARED
#define READ		YONDER_LEASE_READ
#define EXCLUSIVE	YONDER_LEASE_EXCLUSIVE
#define READING		YONDER_WIRE_READING
#define WRITING		YONDER_WIRE_WRITING

/* An index with nodes on both servers, open on every host. */
static void open_index(u32 policy)
{
	make_index(policy);
	add_segment(A->home, A->other, SEGMENT(YONDER_WIRE_NODES), SETTLED);
	require(!alloc(A->other, YONDER_WIRE_NODES, NODE_SIZE, 1, 0));
	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		host_open(host, ID, 0);
}

/* Repeat a request for up to @ms. */
static int insist(struct host *host, u8 op, const void *body, u32 len, u32 ms)
{
	u64 deadline = clock_ms + ms;
	int err;

	do {
		err = mock_await(host->home, client_post(host->home, op, body, len), 2000);
	} while (err == -EAGAIN && clock_ms < deadline);
	return err;
}

static int want_within(struct host *host, char key, u32 flags, u32 ms)
{
	struct {
		__le64 object;
		__le32 flags, key_len;
		char key;
	} __packed body = { OBJECT, LE32(flags), LE32(!!key), key };

	return insist(host, YONDER_REQ_WANT, &body, sizeof(body) - !key, ms);
}

/* With everybody alive it takes no time at all. Returns the mode at @key. */
static u8 want(struct host *host, char key, u32 flags)
{
	u64 start = clock_ms;

	require(!want_within(host, key, flags, 0) && clock_ms == start);
	return host->modes[key - 'a'];
}

static int take(struct host *host, const char *from, const char *to, u32 mode)
{
	struct yonder_wire_range range = {
		cpu_to_le16(strlen(from)), cpu_to_le16(strlen(to)), LE32(mode),
	};
	struct {
		struct yonder_wire_lease lease;
		char keys[2 * YONDER_KEY_MAX + 2];
	} body = { { OBJECT, range } };

	return insist(host, YONDER_REQ_LEASE, &body,
		      sizeof(body.lease) + sprintf(body.keys, "%s%s", from, to), 0);
}

/* A letter for each key. */
static const char *leases(const struct host *host)
{
	static char text[LETTERS + 1];

	for (int key = 0; key < LETTERS; key++)
		text[key] = ".srx"[host->modes[key]];
	return text;
}

TEST_F(pool, a_host_alone_gets_everything_until_it_is_idle)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'k', READING);
	EXPECT_STREQ("xxxxxxxxxxxxxxxxxxxxxxxxxx", leases(A));
	A->activity = READING;
	mock_wait(90000);
	A->activity = 0;
	mock_wait(59000);
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_LEASE]);
	mock_wait(1000);
	EXPECT_STREQ("..........................", leases(A));
}

TEST_F(pool, readers_all_cache)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', READING);
	EXPECT_EQ(READ, want(B, 'b', READING));
	EXPECT_EQ(READ, want(C, 'c', READING));
	C->activity = READING;
	mock_wait(30000);
	EXPECT_STREQ("rrrrrrrrrrrrrrrrrrrrrrrrrr", leases(A));
	EXPECT_EQ(EXCLUSIVE, want(C, 'c', WRITING));
}

TEST_F(pool, conflict_settles_and_then_passes)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	EXPECT_EQ(SHARED, want(B, 'z', READING));
	A->activity = WRITING;
	B->activity = READING;
	mock_wait(30000);
	EXPECT_EQ(1, A->recalls + B->recalls);

	A->activity = READING;
	mock_wait(4000);
	EXPECT_TRUE(A->modes[0] == READ && B->modes[0] == READ);
	EXPECT_EQ(SHARED, want(B, 'z', WRITING));
	A->activity = 0;
	B->activity = WRITING;
	mock_wait(4000);
	EXPECT_TRUE(A->modes[0] == NONE && B->modes[0] == EXCLUSIVE);
}

static void use(struct host *host, char key, u32 flags)
{
	u8 mode = host->modes[key - 'a'];

	if (!mode || (mode == READ && flags == WRITING))
		want(host, key, flags);
	require(!call(host->home, ACTIVITY, activity, OBJECT, LE32(flags)));
}

TEST_F(pool, no_rhythm_gets_more_than_a_recall_a_second)
{
	open_index(YONDER_LEASES_AUTO);
	for (u32 gap = 50; gap < 8000; gap += gap / 2) {
		u64 start = clock_ms;

		A->recalls = 0;
		for (u32 owner_epoch = 0; clock_ms < start + 30000; owner_epoch++) {
			use(A, 'k', owner_epoch % 2 ? READING : WRITING);
			mock_wait(gap);
			use(B, 'k', owner_epoch % 3 ? READING : WRITING);
			mock_wait(gap / 4);
		}
		EXPECT_LE(A->recalls, (clock_ms - start) / 1000);
	}
}

TEST_F(pool, ranges_are_taken_moved_and_released)
{
	open_index(YONDER_LEASES_MANUAL);
	EXPECT_EQ(SHARED, want(C, 'z', WRITING));
	ASSERT_EQ(0, take(A, "", "h", EXCLUSIVE));
	ASSERT_EQ(0, take(B, "h", "p", EXCLUSIVE));
	ASSERT_EQ(0, take(B, "e", "h", EXCLUSIVE));
	ASSERT_EQ(0, take(A, "x", "", READ));
	EXPECT_STREQ("xxxx...................rrr", leases(A));
	EXPECT_STREQ("....xxxxxxxxxxx...........", leases(B));
	EXPECT_STREQ("...............ssssssssrrr", leases(C));

	mock_wait(120000);
	ASSERT_EQ(0, take(B, "g", "i", NONE));
	EXPECT_STREQ("....xx..xxxxxxx...........", leases(B));
	ASSERT_EQ(0, call(C->home, LEASES, page, OBJECT, LE32(3)));
	EXPECT_STREQ("host2", reply_of(C->home, holding)->host);
	EXPECT_EQ(YONDER_WIRE_STICKY, le32_to_cpu(reply_of(C->home, holding)->flags));
	EXPECT_EQ(0, memcmp(reply_of(C->home, holding) + 1, "ip", 2));

	/* Just below 'e' is A's, and above the highest key it may read already. */
	ASSERT_EQ(0, want_within(C, 0, READING | YONDER_WIRE_BEFORE, 0));
	ASSERT_EQ(0, want_within(C, 'e', READING | YONDER_WIRE_BEFORE, 0));
	EXPECT_STREQ(".......................rrr", leases(A));
	EXPECT_STREQ("ssss..ss.......ssssssssrrr", leases(C));
}

TEST_F(pool, bad_ranges_are_refused)
{
	char key[YONDER_KEY_MAX + 2] = {};
	int taken = 0, err;

	open_index(YONDER_LEASES_AUTO);
	EXPECT_EQ(-EINVAL, take(A, "k", "k", EXCLUSIVE));
	EXPECT_EQ(-EINVAL, take(A, "", "", EXCLUSIVE + 1));
	memset(key, 'z', YONDER_KEY_MAX + 1);
	EXPECT_EQ(-EINVAL, take(A, key, "", READ));
	EXPECT_EQ(0, take(A, key + 1, "", READ));
	ASSERT_EQ(0, take(A, "", "", NONE));

	do {
		snprintf(key, sizeof(key), "a%04d", ++taken);
		err = take(A, key, "", taken % 2 ? READ : EXCLUSIVE);
	} while (!err);
	EXPECT_EQ(-ENOSPC, err);
	EXPECT_EQ(LEASE_SPANS_MAX, taken);
	EXPECT_EQ(0, take(A, "", "", NONE));
	EXPECT_EQ(0, take(A, key, "", READ));
}

TEST_F(pool, leases_off_means_shared)
{
	open_index(YONDER_LEASES_OFF);
	EXPECT_EQ(SHARED, want(A, 'a', READING));
	EXPECT_EQ(-EPERM, take(A, "", "", EXCLUSIVE));
	A->activity = READING;
	mock_wait(10000);
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_LEASE]);
}

TEST_F(pool, a_lost_writer_is_waited_out_and_then_fenced)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	host_hang_up(A, 0);
	EXPECT_EQ(-EAGAIN, want_within(B, 'a', READING, TERM_MS));
	EXPECT_FALSE(host_is_fenced(A, 1));
	EXPECT_EQ(0, want_within(B, 'a', READING, 0));
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST_F(pool, a_lost_reader_is_only_waited_out)
{
	open_index(YONDER_LEASES_AUTO);
	ASSERT_EQ(0, take(A, "", "", READ));
	host_hang_up(A, 0);
	EXPECT_EQ(READ, want(B, 'a', READING));
	EXPECT_EQ(0, want_within(B, 'a', WRITING, FENCE_MS));
	EXPECT_FALSE(host_is_fenced(A, 1));
}

TEST_F(pool, a_lost_sharer_holds_nobody_up)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	want(B, 'a', WRITING);
	host_hang_up(A, 0);
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	memset(B->modes, 0, sizeof(B->modes));
	EXPECT_EQ(SHARED, want(C, 'a', WRITING));
	C->activity = WRITING;
	mock_wait(6000);
	EXPECT_EQ(EXCLUSIVE, C->modes[0]);
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST_F(pool, no_grant_without_the_fence)
{
	open_index(YONDER_LEASES_AUTO);
	ASSERT_EQ(0, take(A, "", "m", EXCLUSIVE));
	for (struct host *host = hosts + 1; host < hosts + HOSTS; host++)
		host_hang_up(host, 1);
	host_hang_up(A, 0);
	EXPECT_EQ(-EAGAIN, want_within(B, 'a', READING, 30000));
	want(B, 'm', WRITING);

	/* Any opener that can reach the server will do. */
	host_connect(C, 1);
	EXPECT_EQ(0, want_within(B, 'a', READING, 3000));
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST_F(pool, a_server_that_came_back_empty_needs_no_fence)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	host_die(A);
	mock_restart(1);
	EXPECT_EQ(0, want_within(B, 'a', WRITING, FENCE_MS));
}

TEST_F(pool, a_host_that_returns_is_spared)
{
	open_index(YONDER_LEASES_AUTO);
	for (u32 flags = 0; flags <= YONDER_WIRE_OPEN_CLEAN; flags++) {
		want(A, 'a', WRITING);
		host_connect(A, 0);
		host_open(A, ID, flags);
		mock_wait(0);
		want(B, 'a', WRITING);
		EXPECT_FALSE(host_is_fenced(A, 1));
		EXPECT_EQ(1, A->fences);
	}
}

TEST_F(pool, an_unclean_ack_needs_a_fence)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	host_hang_up(A, 1);
	A->unclean = true;
	/* A is asked first, and cannot reach that server. */
	EXPECT_EQ(-EAGAIN, want_within(B, 'a', WRITING, 2000));
	EXPECT_EQ(0, want_within(B, 'a', WRITING, 2000));
	EXPECT_EQ(1, B->fences);
}

TEST_F(pool, a_host_that_is_reconnecting_keeps_its_new_connection)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	host_hang_up(A, 1);
	A->unclean = true;
	EXPECT_EQ(-EAGAIN, want_within(B, 'a', WRITING, 0));
	host_connect(A, 1);
	EXPECT_EQ(0, want_within(B, 'a', WRITING, 0));
	EXPECT_FALSE(host_is_fenced(A, 1));
}

TEST_F(pool, a_hosts_own_requests_do_not_undo_each_other)
{
	open_index(YONDER_LEASES_MANUAL);
	ASSERT_EQ(0, take(B, "", "m", EXCLUSIVE));
	host_die(B);
	post(A->home, LEASE, lease, OBJECT, { .mode = LE32(READ) });
	EXPECT_EQ(-EAGAIN, want_within(A, 'a', WRITING, 0));
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_LEASE]);
	EXPECT_EQ(0, want_within(A, 'a', WRITING, FENCE_MS));
}

TEST_F(pool, a_holder_that_does_not_answer_is_fenced)
{
	open_index(YONDER_LEASES_AUTO);
	want(A, 'a', WRITING);
	A->deaf = true;
	EXPECT_EQ(-EAGAIN, want_within(B, 'a', WRITING, YONDER_WIRE_ACK_MS - 1000));
	EXPECT_FALSE(host_is_fenced(A, 0));
	EXPECT_EQ(0, want_within(B, 'a', WRITING, 1000 + FENCE_MS));
	EXPECT_TRUE(host_is_fenced(A, 0) && host_is_fenced(A, 1));
}

TEST_F(pool, an_exclusive_lock_keeps_all_others_out)
{
	const struct yonder_wire_id id = { OBJECT };

	open_index(YONDER_LEASES_AUTO);
	ASSERT_EQ(0, take(B, "", "c", EXCLUSIVE));
	want(C, 'k', WRITING);
	host_hang_up(C, 0);
	ASSERT_EQ(0, insist(A, YONDER_REQ_LOCK_EXCLUSIVE, &id, sizeof(id), FENCE_MS));
	EXPECT_TRUE(host_is_fenced(C, 1));
	EXPECT_EQ(NONE, B->modes[0]);

	host_connect(C, 0);
	EXPECT_EQ(-EAGAIN, mock_await(C->home, post(C->home, OPEN, open, OBJECT), 2000));
	EXPECT_EQ(-EAGAIN, want_within(B, 'k', READING, 0));
	EXPECT_EQ(-EAGAIN, insist(B, YONDER_REQ_LOCK_EXCLUSIVE, &id, sizeof(id), 0));
	host_die(A);
	mock_wait(0);
	EXPECT_EQ(1, B->notices[YONDER_NOTICE_RESUME]);
	EXPECT_STREQ("xx........................", leases(B));
}

static void act_at_random(struct host *host)
{
	char from[] = { 'a' + random() % 13, 0 }, to[] = { 'n' + random() % 13, 0 };
	u32 flags = random() % 2 ? READING : WRITING, dice = random() % 32;

	if (host_is_fenced(host, 0) || host_is_fenced(host, 1)) {
		host_connect(host, 1);
		host_connect(host, 0);
		host_open(host, ID, 0);
	} else if (dice == 0) {
		host_hang_up(host, 0);
	} else if (dice < 4) {
		host->activity = random() % 2 * flags;
		host->unclean = dice == 1;
	} else if (dice < 12) {
		int err = take(host, from + (dice == 4), to + (dice == 5), random() % 4);

		require(!err || err == -EAGAIN);
	} else {
		require(!want_within(host, random() % 2 ? *from : *to, flags, 2 * FENCE_MS) ||
			host_is_fenced(host, 0));
	}
}

TEST_F(pool, random_use_stays_safe_and_live)
{
	open_index(YONDER_LEASES_AUTO);
	for (unsigned long round = 0; round < scaled(5000); round++) {
		act_at_random(&hosts[random() % HOSTS]);
		mock_wait(random() % 8 ? 0 : random() % 4000);
	}
	EXPECT_GT(A->recalls, 500);
	EXPECT_GT(A->fences, 20);
}

TEST_HARNESS_MAIN
