// SPDX-License-Identifier: GPL-2.0-only
/* What a server does with the pool's list of members. */

#include "format/member_list.h"
#include "unit/server/fixture.h"

#define POOL	5

static u32 news(struct client *client)
{
	client_status(client);
	return le32_to_cpu(client->reply.header.news);
}

/* Send a list of @pool that has @client's server, with @flags, and one whose id is @pool. */
static int set_list(struct client *client, u32 seen, u64 pool, u32 epoch, u16 flags)
{
	struct yonder_wire_set_members set = {
		.news = LE32(seen),
		.list = { .pool = LE64(pool), .epoch = LE64(epoch), .stamp = LE32(4 * epoch) },
	};

	yonder_list_put(&set.list, le64_to_cpu(client->server.id),
			&(struct yonder_wire_endpoint){}, flags);
	yonder_list_put(&set.list, pool, &(struct yonder_wire_endpoint){ .ip = { 1 } }, 0);
	return client_call(client, YONDER_REQ_SET_MEMBERS, &set, sizeof(set));
}

TEST_F(pool, a_list_replaces_only_the_one_that_was_seen)
{
	ASSERT_EQ(0, set_list(A->home, 0, POOL, 2, 0));
	EXPECT_EQ(8, news(B->home));
	EXPECT_EQ(-ESTALE, set_list(B->home, 0, POOL, 3, 0));
	EXPECT_EQ(-EBUSY, set_list(B->home, 8, POOL, 1, 0));
	EXPECT_EQ(-EINVAL, set_list(B->home, 8, POOL, 0, 0));
	ASSERT_EQ(0, client_call(B->home, YONDER_REQ_MEMBERS, NULL, 0));
	EXPECT_EQ(2, le64_to_cpu(reply_of(B->home, members)->epoch));
}

TEST_F(pool, a_server_with_data_stays_in_its_pool)
{
	u32 seen;

	ASSERT_EQ(0, set_list(A->home, 0, POOL, 1, 0));
	seen = news(A->home);
	begin_object(B->home, ID, "index", YONDER_KIND_INDEX, 0);
	EXPECT_EQ(-ESTALE, set_list(A->home, seen, POOL, 2, YONDER_MEMBER_REMOVED));

	seen = news(A->home);
	EXPECT_EQ(4 | YONDER_NEWS_HOLDS | YONDER_NEWS_HOME, seen);
	EXPECT_EQ(-EBUSY, set_list(A->home, seen, POOL, 2, YONDER_MEMBER_REMOVED));
	EXPECT_EQ(-EBUSY, set_list(A->home, seen, POOL + 1, 2, 0));
	host_die(B);
	mock_wait(6000);
	EXPECT_EQ(4, news(A->home));
}

TEST_F(pool, a_server_that_has_left_takes_nothing)
{
	ASSERT_EQ(0, set_list(A->home, 0, POOL, 1, YONDER_MEMBER_REMOVED));
	ASSERT_EQ(0, call(B->home, RESERVE, name, OBJECT, "region"));
	EXPECT_EQ(-ENOSPC, call(B->home, SEGMENT_CREATE, label, OBJECT, .serial = LE64(1),
				.size = LE32(SZ_256K), .min_size = LE32(SZ_256K),
				.space = LE32(YONDER_WIRE_BYTES), .name = "region",
				.home = B->other->server));
	EXPECT_STREQ("the server is no member of the pool", why(B->home));
}

static u32 ready_sessions(struct server *server)
{
	struct session *session;
	u32 count = 0;

	for_each_session(session, server)
		count += session->state == SESSION_READY;
	return count;
}

TEST_F(pool, joining_another_pool_ends_the_other_connections)
{
	ASSERT_EQ(0, set_list(A->home, 0, POOL, 1, 0));
	EXPECT_EQ(HOSTS, ready_sessions(&servers[0].server));
	ASSERT_EQ(0, set_list(A->home, 4, POOL + 1, 1, 0));
	mock_wait(1);
	EXPECT_EQ(1, ready_sessions(&servers[0].server));
	EXPECT_EQ(0, client_call(A->home, YONDER_REQ_STATUS, NULL, 0));
}

TEST_HARNESS_MAIN
