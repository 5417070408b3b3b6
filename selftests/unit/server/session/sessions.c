// SPDX-License-Identifier: GPL-2.0-only
/* Getting in, staying in, and being fenced. */

#include <linux/string.h>

#include "unit/server/fixture.h"

static const u8 old_key[YONDER_WIRE_KEY_SIZE] = { 1 }, new_key[YONDER_WIRE_KEY_SIZE] = { 2 };
static const u8 wrong_key[YONDER_WIRE_KEY_SIZE] = { 3 };
static struct mock_link stranger;

static void require_keys(void)
{
	memcpy(servers[0].config.keys[0], old_key, sizeof(old_key));
	memcpy(servers[0].config.keys[1], new_key, sizeof(new_key));
	servers[0].config.nr_keys = 2;
}

TEST_F(pool, either_key_gets_in)
{
	require_keys();
	EXPECT_EQ(0, client_greet(mock_dial(&stranger, 0), 9, old_key));
	EXPECT_EQ(0, client_greet(mock_dial(&stranger, 0), 9, new_key));
	EXPECT_EQ(-EACCES, client_greet(mock_dial(&stranger, 0), 9, wrong_key));
	EXPECT_EQ(-EACCES, client_greet(mock_dial(&stranger, 0), 9, NULL));
}

TEST_F(pool, a_later_client_gets_the_common_features)
{
	const __le64 unknown = LE64(0xffff000000000000);
	struct client *later = mock_dial(&stranger, 0);

	ASSERT_EQ(0, call(later, HELLO, hello, .client = LE64(9), .features = unknown,
			  .lanes = LE32(1)));
	EXPECT_EQ(0, reply_of(later, challenge)->features);
	later->server.id = reply_of(later, challenge)->server;
	ASSERT_EQ(0, call(later, AUTH, auth));
	EXPECT_EQ(-EOPNOTSUPP, client_call(later, 200, NULL, 0));
	make_object(later, ID, "index", YONDER_KIND_INDEX, 0);
}

TEST_F(pool, a_stranger_can_do_nothing)
{
	require_keys();
	ASSERT_EQ(-EACCES, client_greet(mock_dial(&stranger, 0), A->home->id, wrong_key));
	EXPECT_FALSE(host_is_fenced(A, 0));
	EXPECT_EQ(UNANSWERED, call(&stranger.client, AUTH, auth));
	EXPECT_EQ(NULL, stranger.session);

	for (int op = YONDER_REQ_AUTH; op <= YONDER_REQ_PURGE; op++) {
		EXPECT_EQ(UNANSWERED, client_call(mock_dial(&stranger, 0), op, NULL, 0));
		EXPECT_EQ(NULL, stranger.session);
	}
}

TEST_F(pool, strangers_get_bounded_room_and_time)
{
	for (int i = 0; i < SERVER_STRANGERS_MAX; i++) {
		ASSERT_TRUE(server_has_room(&servers[0].server));
		mock_dial(&stranger, 0);
	}
	mock_wait(YONDER_WIRE_HANDSHAKE_MS - 100);
	EXPECT_FALSE(server_has_room(&servers[0].server));
	mock_wait(100);
	EXPECT_TRUE(server_has_room(&servers[0].server));
	EXPECT_EQ(NULL, stranger.session);
}

static bool join_lane(struct client *client, u32 lane, u32 token)
{
	struct yonder_wire_connect connect = { .connection = client->welcome.connection };

	connect.lane = LE32(lane);
	memcpy(connect.token, client->welcome.tokens[token], sizeof(connect.token));
	return session_admit_lane(&servers[0].server, &connect);
}

TEST_F(pool, a_token_works_once)
{
	EXPECT_FALSE(join_lane(A->home, 0, 1));
	EXPECT_FALSE(join_lane(A->home, 2, 2));
	EXPECT_FALSE(join_lane(A->home, 32, 0));
	EXPECT_TRUE(join_lane(A->home, 0, 0));
	EXPECT_FALSE(join_lane(A->home, 0, 0));
	host_hang_up(A, 0);
	EXPECT_FALSE(join_lane(A->home, 1, 1));
}

TEST_F(pool, silence_is_fenced_on_time)
{
	A->frozen = true;
	mock_wait(FENCE_MS - 10);
	EXPECT_FALSE(host_is_fenced(A, 0));
	mock_wait(10);
	EXPECT_TRUE(host_is_fenced(A, 0));
	EXPECT_FALSE(host_is_fenced(B, 0));
}

TEST_F(pool, a_waiting_heartbeat_is_read_first)
{
	A->frozen = true;
	A->links[0].beat_queued = true;
	mock_wait(FENCE_MS + 1000);
	EXPECT_FALSE(host_is_fenced(A, 0));
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST_F(pool, the_servers_own_stall_is_forgiven)
{
	A->frozen = true;
	clock_ms += 60000;
	mock_wait(1500);
	EXPECT_FALSE(host_is_fenced(A, 0));
	mock_wait(1000);
	EXPECT_TRUE(host_is_fenced(A, 0));
	EXPECT_FALSE(host_is_fenced(B, 0));
}

TEST_F(pool, a_server_without_clients_sleeps)
{
	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->other, SEGMENT(YONDER_WIRE_NODES), SETTLED);
	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		host_die(host);
	mock_wait(FENCE_MS);
	EXPECT_EQ(~0ULL, servers[0].due);
	EXPECT_EQ(~0ULL, servers[1].due);
}

static u8 *nodes;

static void check_order(void)
{
	require(host_is_fenced(A, 0));
	require(!memchr_inv(nodes, 'a', NODE_SIZE));
}

/* A holds the first and the last lock and has a node half written. B holds a lock too. */
static u8 *start_writing(void)
{
	u8 *slots = mock_redo_slots(0, A->home);
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	made = add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_NODES), SETTLED);
	require(!alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 4, 0));
	nodes = mock_memory(0, &made.key);
	require(join_lane(A->home, 0, 0));

	servers[0].locks[0] = le64_to_cpu(A->home->welcome.connection);
	servers[0].locks[ARRAY_SIZE(servers[0].locks) - 1] = servers[0].locks[0];
	servers[0].locks[1] = le64_to_cpu(B->home->welcome.connection);
	servers[0].on_unlock = check_order;
	write_redo(slots + YONDER_REDO_SLOT, ID, 0, 0, NODE_SIZE, 'a');
	return slots;
}

static bool only_b_holds_a_lock(void)
{
	return !servers[0].locks[0] && servers[0].locks[1] &&
	       !memchr_inv(servers[0].locks + 2, 0, sizeof(servers[0].locks) - 16);
}

TEST_F(pool, fencing_replays_and_then_unlocks)
{
	start_writing();
	ASSERT_EQ(0, call(B->home, FENCE, id, LE64(A->home->id)));
	EXPECT_TRUE(only_b_holds_a_lock());
	EXPECT_EQ(1, le64_to_cpu(client_status(B->home).replays));
	EXPECT_EQ(2, le64_to_cpu(client_status(B->home).locks_freed));
}

TEST_F(pool, a_reconnect_fences_the_old_connection)
{
	start_writing();
	ASSERT_EQ(0, client_greet(mock_dial(&stranger, 0), A->home->id, NULL));
	EXPECT_TRUE(only_b_holds_a_lock());
	EXPECT_NE(A->home->welcome.connection, stranger.client.welcome.connection);
	EXPECT_EQ(0, call(&stranger.client, FENCE, id, LE64(A->home->id)));
	EXPECT_NE(NULL, stranger.session);
}

TEST_F(pool, fencing_awaits_a_call_and_nothing_else_does)
{
	u64 fence;

	start_writing();
	A->links[0].in_call = true;
	EXPECT_EQ(UNANSWERED, client_greet(mock_dial(&stranger, 0), A->home->id, NULL));
	fence = post(B->home, FENCE, id, LE64(A->home->id));
	EXPECT_EQ(-EAGAIN, mock_await(B->home, fence, 2000));
	mock_wait(FENCE_MS);
	EXPECT_FALSE(only_b_holds_a_lock());
	EXPECT_FALSE(host_is_fenced(B, 0));

	A->links[0].in_call = false;
	EXPECT_EQ(0, mock_await(&stranger.client, stranger.client.last_tag, 10));
	EXPECT_TRUE(only_b_holds_a_lock());
}

TEST_F(pool, only_whole_records_are_replayed)
{
	for (int fault = 0; fault < 5; fault++) {
		u8 *slot = start_writing();
		struct yonder_redo *redo = (void *)slot;

		write_redo(slot, fault == 0 ? ID + 1 : ID, 0, fault == 1 ? SZ_256K - 8 : NODE_SIZE,
			   NODE_SIZE, 'b');
		if (fault == 2)
			slot[YONDER_REDO_SLOT - 1] = 0;
		else if (fault == 3)
			redo->sum = 0;
		else if (fault == 4)
			redo->len = LE32(~0U);
		host_die(A);
		EXPECT_EQ(NULL, memchr_inv(nodes + NODE_SIZE, 0, SZ_256K - NODE_SIZE));
		EXPECT_TRUE(only_b_holds_a_lock());
		mock_stop();
		mock_start();
	}
}

TEST_F(pool, unlocking_is_retried)
{
	start_writing();
	servers[0].locks_fail = true;
	host_die(A);
	mock_wait(3000);
	EXPECT_FALSE(only_b_holds_a_lock());
	servers[0].locks_fail = false;
	mock_wait(1000);
	EXPECT_TRUE(only_b_holds_a_lock());
}

TEST_F(pool, broken_framing_ends_the_connection)
{
	A->home->send(A->home, "short", 5);
	client_send(B->home, (struct yonder_wire_header){ .type = YONDER_WIRE_REPLY }, NULL, 0);
	client_send(C->home, (struct yonder_wire_header){ .type = YONDER_WIRE_ACK }, NULL, 0);
	mock_wait(0);
	EXPECT_TRUE(host_is_fenced(A, 0) && host_is_fenced(B, 0) && host_is_fenced(C, 0));
	EXPECT_EQ(-EOPNOTSUPP, client_call(hosts[3].home, 200, NULL, 0));
	EXPECT_EQ(-EINVAL, client_call(hosts[3].home, YONDER_REQ_LIST, "short", 5));
}

/* Mostly small numbers, so that the requests name things that exist. */
static void scribble(__le32 *words, u32 count)
{
	static const u32 likely[] = { 0, 0, 0, 0, 0, 1, 1, 2, 3, 64, 4096, SZ_64K, SZ_256K, ~0U };

	for (u32 i = 0; i < count; i++)
		words[i] = LE32(random() % 16 ? likely[random() % ARRAY_SIZE(likely)] : random());
	words[0] = LE32(ID + random() % 2);
	words[1] = 0;
}

TEST_F(pool, malformed_requests_do_no_harm)
{
	static const u32 lengths[] = {
		0, 8, 16, 17, 18, 24, 28, 32, 40, 72, sizeof(struct yonder_wire_segment),
		sizeof(struct yonder_wire_label), sizeof(struct yonder_wire_object),
		YONDER_WIRE_BODY_MAX,
	};
	__le32 body[YONDER_WIRE_BODY_MAX / 4];
	u32 served = 0;

	for (int round = 0; round < 60000; round++) {
		struct client *client = random() % 4 ? A->home : B->home;
		u32 len = lengths[random() % ARRAY_SIZE(lengths)];
		u8 op = random() % 3 * 32 + random() % 20;

		if (call(A->home, LOOKUP, name, OBJECT)) {
			make_index(YONDER_LEASES_AUTO);
			add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_VALUES), SETTLED);
			host_open(A, ID, 0);
		}
		if (op <= YONDER_REQ_AUTH)
			continue;
		scribble(body, len / 4 + 2 * (len < 8));
		served += !mock_await(client, client_post(client, op, body, len), 2000);
		ASSERT_FALSE(host_is_fenced(A, 0) || host_is_fenced(B, 0));
	}
	EXPECT_GT(served, 500);
}

TEST_HARNESS_MAIN
