// SPDX-License-Identifier: GPL-2.0-only
/* Slow steps, which are made to hang here, and MRs on several devices. */

#include <linux/kernel.h>
#include <linux/string.h>

#include "common/memlock.h"
#include "server/control/control.h"
#include "unit/server/fixture.h"

#define VALUES	YONDER_WIRE_VALUES
#define SERVER	(&servers[0].server)
#define OTHER	8
#define BEATS	20

/* Over four time-outs, with the clock running. */
static u32 echoes(struct client *client)
{
	u32 count = 0;

	for (u32 i = 0; i < BEATS; i++) {
		client->echoes = 0;
		mock_wait(1000);
		count += client->echoes;
	}
	return count;
}

static struct made fill_the_store(void)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	made = add_segment(A->home, A->home, SEGMENT(VALUES, .size = LE32(STORE_SIZE)), CREATED);
	memset(mock_memory(0, &made.key), 0xff, STORE_SIZE);
	return made;
}

static u64 post_create(struct client *client, u32 size)
{
	make_object(client, OTHER, "other", YONDER_KIND_REGION, 0);
	return post(client, SEGMENT_CREATE, label, LE64(OTHER), LE64(1), 0, LE32(size),
		    .min_size = LE32(size), .space = LE32(YONDER_WIRE_BYTES), .name = "other",
		    .home = client->server);
}

static void finish_one(enum workqueue_id id)
{
	mock_wait(0);
	mock_finish_work(0, id);
	mock_wait(0);
}

static void stop_hanging(enum workqueue_id id)
{
	mock_wait(0);
	servers[0].hangs[id] = false;
	finish_one(id);
}

static u32 mrs_on(u32 device)
{
	u32 count = 0;

	for (struct mock_mr *at = servers[0].mrs; at < servers[0].mrs + MRS; at++)
		count += at->memory && at->device == device;
	return count;
}

static int greet_through(struct host *host, u32 device)
{
	host_hang_up(host, 0);
	servers[0].device = device;
	return client_greet(mock_dial(&host->links[0], 0), host - hosts + 1, NULL);
}

TEST_F(pool, a_drop_that_hangs_stops_no_heartbeat_and_its_room_is_found)
{
	struct made made = fill_the_store();
	void *memory = mock_memory(0, &made.key);
	u64 tag;

	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	EXPECT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	EXPECT_EQ(STORE_SIZE, le64_to_cpu(client_status(B->home).free));
	tag = post_create(B->home, STORE_SIZE);
	EXPECT_EQ(BEATS, echoes(C->home));
	EXPECT_EQ(UNANSWERED, client_result(B->home, tag));

	/* Revoked first, then zeroed, and only then given out. */
	finish_one(WORKQUEUE_MEMORY);
	EXPECT_EQ(NULL, mock_memory(0, &made.key));
	EXPECT_EQ(NULL, memchr_inv(memory, 0xff, STORE_SIZE));
	EXPECT_EQ(BEATS, echoes(C->home));
	EXPECT_EQ(STORE_SIZE, lent_bytes(0));
	stop_hanging(WORKQUEUE_MEMORY);
	ASSERT_EQ(0, client_result(B->home, tag));
	EXPECT_EQ(memory, mock_memory(0, reply_of(B->home, key)));
	EXPECT_EQ(NULL, memchr_inv(memory, 0, STORE_SIZE));
}

TEST_F(pool, a_new_segment_goes_ahead_of_a_drop)
{
	u64 tag;

	make_index(YONDER_LEASES_AUTO);
	for (u32 i = 0; i < 5; i++)
		add_segment(A->home, A->home, SEGMENT(VALUES), CREATED);
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	tag = post_create(B->home, SZ_1M);
	finish_one(WORKQUEUE_MEMORY);
	finish_one(WORKQUEUE_MEMORY);
	EXPECT_EQ(0, client_result(B->home, tag));
	EXPECT_LT(SZ_1M, lent_bytes(0));
	stop_hanging(WORKQUEUE_MEMORY);
	EXPECT_EQ(SZ_1M, lent_bytes(0));
}

TEST_F(pool, a_segment_can_be_given_up_while_it_is_being_registered)
{
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	post_create(A->home, STORE_SIZE);
	EXPECT_EQ(BEATS, echoes(C->home));
	host_die(A);
	stop_hanging(WORKQUEUE_MEMORY);
	EXPECT_EQ(0, lent_bytes(0));
	/* The redo slots of the other hosts. */
	EXPECT_EQ(HOSTS - 1, mrs_on(0));
}

TEST_F(pool, a_segment_that_is_given_up_while_it_waits_for_room_is_never_made)
{
	u64 tag;

	fill_the_store();
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	tag = post_create(B->home, SZ_1M);
	EXPECT_EQ(0, call(B->home, SEGMENT_SETTLE, verdict, LE64(OTHER), LE64(1),
			  .fate = LE32(YONDER_WIRE_DESTROY)));
	EXPECT_EQ(-ESTALE, client_result(B->home, tag));
	stop_hanging(WORKQUEUE_MEMORY);
	EXPECT_EQ(0, lent_bytes(0));
}

TEST_F(pool, a_mover_gets_no_key_until_the_old_one_is_revoked)
{
	struct made made = fill_the_store();
	u64 tag;

	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	tag = post(B->home, SEGMENT_FREEZE, verdict, OBJECT, made.key.serial, made.key.nr);
	EXPECT_EQ(-EAGAIN, mock_await(B->home, tag, 2000));
	EXPECT_EQ(key_generation(&made.key),
		  segment_find(idmap_find(&SERVER->objects, ID), 0)->record->generation);
	EXPECT_EQ(BEATS, echoes(C->home));

	tag = post(B->home, SEGMENT_FREEZE, verdict, OBJECT, made.key.serial, made.key.nr);
	stop_hanging(WORKQUEUE_MEMORY);
	ASSERT_EQ(0, client_result(B->home, tag));
	EXPECT_EQ(NULL, mock_memory(0, &made.key));
	EXPECT_EQ(NULL, memchr_inv(mock_memory(0, reply_of(B->home, key)), 0xff, STORE_SIZE));
}

TEST_F(pool, a_dead_port_stops_no_heartbeat)
{
	struct yonder_wire_connect lane = { .connection = A->home->welcome.connection };

	memcpy(lane.token, A->home->welcome.tokens[0], sizeof(lane.token));
	ASSERT_NE(NULL, session_admit_lane(SERVER, &lane));
	servers[0].locks[5] = le64_to_cpu(lane.connection);
	servers[0].hangs[WORKQUEUE_LOCKS] = true;
	host_die(A);
	EXPECT_EQ(BEATS, echoes(C->home));
	EXPECT_EQ(0, mock_await(B->home, post(B->home, FENCE, id, LE64(1)), 2000));
	EXPECT_NE(0, servers[0].locks[5]);
	stop_hanging(WORKQUEUE_LOCKS);
	EXPECT_EQ(0, servers[0].locks[5]);
}

TEST_F(pool, each_device_has_its_own_key_for_one_address)
{
	struct made made = fill_the_store();
	struct yonder_wire_key key;

	EXPECT_EQ(0, mrs_on(3));
	ASSERT_EQ(0, greet_through(B, 3));
	ASSERT_EQ(0, call(B->home, KEYS, page, OBJECT));
	key = *reply_of(B->home, key);
	EXPECT_EQ(made.key.addr, key.addr);
	EXPECT_EQ(3, servers[0].mrs[le32_to_cpu(key.rkey)].device);
	EXPECT_EQ(mock_memory(0, &made.key), mock_memory(0, &key));

	ASSERT_EQ(0, call(A->home, DROP, id, OBJECT));
	EXPECT_EQ(NULL, mock_memory(0, &made.key));
	EXPECT_EQ(NULL, mock_memory(0, &key));
}

TEST_F(pool, a_stranger_has_nothing_registered)
{
	fill_the_store();
	servers[0].config.nr_keys = 1;
	EXPECT_EQ(-EACCES, greet_through(B, 3));
	mock_wait(0);
	EXPECT_EQ(0, mrs_on(3));
}

TEST_F(pool, losing_a_device_ends_only_its_own_connections)
{
	struct made made = fill_the_store();

	ASSERT_EQ(0, client_call(A->home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
				 sizeof(made.segment)));
	ASSERT_EQ(0, greet_through(B, 3));
	mock_wait(0);
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	server_leave_device(SERVER, 3, "it has gone");
	servers[0].due = 0;
	EXPECT_EQ(BEATS, echoes(C->home));
	EXPECT_TRUE(host_is_fenced(B, 0));
	EXPECT_FALSE(server_has_left_device(SERVER, 3));
	stop_hanging(WORKQUEUE_MEMORY);
	EXPECT_TRUE(server_has_left_device(SERVER, 3));
	EXPECT_EQ(0, mrs_on(3));
	EXPECT_NE(NULL, mock_memory(0, &made.key));

	/* Keys wait for the registration, and then lead to the same bytes. */
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, greet_through(B, 3));
	EXPECT_EQ(-EAGAIN, mock_await(B->home, post(B->home, KEYS, page, OBJECT), 2000));
	stop_hanging(WORKQUEUE_MEMORY);
	ASSERT_EQ(0, call(B->home, KEYS, page, OBJECT));
	EXPECT_EQ(NULL, memchr_inv(mock_memory(0, reply_of(B->home, key)), 0xff, STORE_SIZE));
}

TEST_F(pool, a_registration_that_fails_is_reported_and_tried_again)
{
	fill_the_store();
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, greet_through(B, 3));
	servers[0].full_devices = BIT(3);
	stop_hanging(WORKQUEUE_MEMORY);
	EXPECT_EQ(-ENOMEM, call(B->home, KEYS, page, OBJECT));
	EXPECT_EQ(0, call(C->home, KEYS, page, OBJECT));
	servers[0].full_devices = 0;
	EXPECT_EQ(0, call(B->home, KEYS, page, OBJECT));
}

TEST_F(pool, the_store_is_locked_once_for_each_device)
{
	struct made made = fill_the_store();

	ASSERT_EQ(0, client_call(A->home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
				 sizeof(made.segment)));
	servers[0].config.lockable = 2 * STORE_SIZE;
	ASSERT_EQ(0, greet_through(B, 1));
	EXPECT_EQ(-EPERM, call(B->home, LEND, id, LE64(STORE_SIZE + SZ_1M)));
	EXPECT_EQ(-ENOMEM, greet_through(C, 2));
	EXPECT_NE(NULL, strstr(why(C->home), "ulimit -l"));

	host_hang_up(B, 0);
	ASSERT_EQ(0, greet_through(C, 2));
	EXPECT_EQ(0, call(C->home, KEYS, page, OBJECT));
	EXPECT_EQ(0, mrs_on(1));
}

static struct made add_values(struct client *client, u32 size)
{
	return add_segment(client, client, SEGMENT(VALUES, .size = LE32(size)), COMMITTED);
}

/* Fill the store with several segments of an index. Returns the last one's number. */
static __le32 fill_in_pieces(void)
{
	struct made made = {};

	make_index(YONDER_LEASES_AUTO);
	while (lent_bytes(0) < STORE_SIZE)
		made = add_values(A->home, SZ_1M);
	require(le32_to_cpu(made.key.nr) > 3);
	return made.key.nr;
}

/* B comes through device 3, which then fails, and will let go of nothing. */
static void break_a_device(void)
{
	require(!greet_through(B, 3));
	host_hang_up(B, 0);
	servers[0].stuck_devices = BIT(3);
	server_leave_device(SERVER, 3, "it has failed");
	servers[0].due = 0;
	mock_wait(0);
}

TEST_F(pool, a_stuck_device_holds_back_only_the_memory_that_it_has)
{
	struct made made;
	void *memory;

	make_index(YONDER_LEASES_AUTO);
	made = add_values(A->home, STORE_SIZE / 2);
	memory = memset(mock_memory(0, &made.key), 0xff, STORE_SIZE / 2);
	break_a_device();
	EXPECT_EQ(0, call(A->home, DROP, id, OBJECT));
	EXPECT_EQ(STORE_SIZE / 2, le64_to_cpu(client_status(C->home).free));
	EXPECT_EQ(-ENOSPC, client_result(C->home, post_create(C->home, STORE_SIZE)));

	make_index(YONDER_LEASES_AUTO);
	add_values(A->home, SZ_1M);
	EXPECT_EQ(0, call(A->home, DROP, id, OBJECT));
	mock_wait(10000);
	EXPECT_EQ(STORE_SIZE / 2, lent_bytes(0));
	EXPECT_EQ(NULL, memchr_inv(memory, 0xff, STORE_SIZE / 2));
	EXPECT_FALSE(server_has_left_device(SERVER, 3));

	servers[0].stuck_devices = 0;
	mock_wait(200);
	EXPECT_TRUE(server_has_left_device(SERVER, 3));
	EXPECT_EQ(0, lent_bytes(0));
	EXPECT_EQ(NULL, memchr_inv(memory, 0, STORE_SIZE / 2));
}

/* It also ends with the device stuck, which must not keep the server from stopping. */
TEST_F(pool, a_stuck_device_holds_up_only_the_moves_of_what_it_has)
{
	struct made made;
	u64 tag;

	make_index(YONDER_LEASES_AUTO);
	made = add_values(A->home, SZ_1M);
	break_a_device();
	tag = post(C->home, SEGMENT_FREEZE, verdict, OBJECT, made.key.serial, made.key.nr);
	EXPECT_EQ(-EAGAIN, mock_await(C->home, tag, 2000));
	ASSERT_EQ(0, client_result(C->home, post_create(C->home, SZ_1M)));
	tag = post(C->home, SEGMENT_FREEZE, verdict, LE64(OTHER), LE64(1));
	EXPECT_EQ(0, mock_await(C->home, tag, 100));
}

TEST_F(pool, a_create_that_is_settled_while_it_waits_leaves_nothing)
{
	static const u32 fates[] = { YONDER_WIRE_ASK, YONDER_WIRE_DESTROY };

	for (size_t i = 0; i < ARRAY_SIZE(fates); i++) {
		u64 tag;

		servers[0].hangs[WORKQUEUE_MEMORY] = true;
		tag = post_create(B->home, SZ_1M);
		EXPECT_EQ(0, call(B->home, SEGMENT_SETTLE, verdict, LE64(OTHER), LE64(1),
				  .fate = LE32(fates[i])));
		EXPECT_EQ(-ESTALE, client_result(B->home, tag));
		stop_hanging(WORKQUEUE_MEMORY);
		EXPECT_EQ(0, lent_bytes(0));
		ASSERT_EQ(0, call(B->home, DROP, id, LE64(OTHER)));
	}
}

TEST_F(pool, a_create_waits_only_for_room_that_would_do)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	add_values(A->home, STORE_SIZE / 2);
	made = add_values(A->home, SZ_1M);
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, call(A->home, SEGMENT_SETTLE, verdict, OBJECT, made.key.serial, made.key.nr,
			  .fate = LE32(YONDER_WIRE_DESTROY)));
	EXPECT_EQ(-ENOSPC, client_result(B->home, post_create(B->home, STORE_SIZE)));
}

TEST_F(pool, a_drop_and_a_create_wait_for_memory_that_a_worker_is_in)
{
	struct snapshots *snapshots = &SERVER->snapshots;
	u64 drop, create;

	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_NODES, .size = LE32(STORE_SIZE)),
		    CREATED);
	snapshot_enter(snapshots, snapshots->readers);
	drop = post(A->home, DROP, id, OBJECT);
	EXPECT_EQ(UNANSWERED, mock_await(A->home, drop, 500));
	create = post_create(B->home, STORE_SIZE);
	EXPECT_EQ(UNANSWERED, mock_await(B->home, create, 2000));
	snapshot_leave(snapshots->readers);
	EXPECT_EQ(0, mock_await(A->home, drop, 100));
	EXPECT_EQ(0, mock_await(B->home, create, 100));
}

TEST_F(pool, a_key_goes_ahead_of_a_change_of_devices_within_the_limit)
{
	__le32 last = fill_in_pieces();
	u64 tag;

	servers[0].config.lockable = 2 * STORE_SIZE;
	ASSERT_EQ(0, greet_through(B, 1));
	host_hang_up(B, 0);
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, greet_through(C, 2));
	tag = post(C->home, KEYS, page, OBJECT, last);
	finish_one(WORKQUEUE_MEMORY);
	finish_one(WORKQUEUE_MEMORY);
	EXPECT_EQ(0, client_result(C->home, tag));
	stop_hanging(WORKQUEUE_MEMORY);
	EXPECT_EQ(0, mrs_on(1));
	/* The rest is redo slots. */
	EXPECT_LT(servers[0].most_locked, 2 * STORE_SIZE + SZ_1M);
}

TEST_F(pool, the_store_grows_only_into_memory_that_is_unlocked)
{
	__le64 size = LE64(2 * STORE_SIZE);

	fill_in_pieces();
	servers[0].config.lockable = 2 * STORE_SIZE;
	break_a_device();
	EXPECT_EQ(-EAGAIN, mock_await(A->home, post(A->home, LEND, id, size), 2000));
	servers[0].stuck_devices = 0;
	EXPECT_EQ(0, mock_await(A->home, post(A->home, LEND, id, size), 2000));
}

TEST_F(pool, an_error_that_nobody_waited_for_is_forgotten)
{
	make_index(YONDER_LEASES_AUTO);
	add_values(A->home, SZ_1M);
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, greet_through(B, 3));
	servers[0].full_devices = BIT(3);
	stop_hanging(WORKQUEUE_MEMORY);
	add_values(A->home, SZ_1M);
	servers[0].full_devices = 0;
	EXPECT_EQ(0, call(B->home, KEYS, page, OBJECT));
	EXPECT_EQ(2, reply_count(B->home, key));
}

TEST_F(pool, a_server_that_stops_registers_nothing_more)
{
	fill_in_pieces();
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	ASSERT_EQ(0, greet_through(B, 3));
	mock_server_stop(0);
	EXPECT_LT(servers[0].most_locked, STORE_SIZE + SZ_1M);
	ASSERT_EQ(0, mock_server_start(0));
}

TEST(the_memlock_limit_leaves_room_for_hosts)
{
	/* What the first release started with, and what the manual gives. */
	EXPECT_GE(SZ_1G + 4 * SZ_1M, memlock_needed(SZ_1G, 1));
	EXPECT_EQ(SZ_1G + 49 * SZ_1M, memlock_needed(SZ_1G, MEMLOCK_HOSTS));

	EXPECT_EQ(SZ_1G, memlock_lockable(SZ_1G + 4 * SZ_1M, SZ_1G));
	EXPECT_EQ(SZ_1G, memlock_lockable(SZ_1G + 49 * SZ_1M, SZ_1M));
}

TEST_F(pool, large_segments_start_a_huge_page)
{
	static const u32 sizes[] = { SZ_256K, 2 * SZ_1M + SZ_64K, SZ_1M, 4 * SZ_1M };

	make_index(YONDER_LEASES_AUTO);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct made made = add_segment(A->home, A->home,
					       SEGMENT(VALUES, .size = LE32(sizes[i])), CREATED);

		ASSERT_EQ(sizes[i], le32_to_cpu(made.key.size));
		if (sizes[i] < 2 * SZ_1M)
			continue;
		EXPECT_EQ(0, le64_to_cpu(made.key.addr) % (2 * SZ_1M));
		EXPECT_EQ(0, (uintptr_t)mock_memory(0, &made.key) % (2 * SZ_1M));
	}
}

TEST_HARNESS_MAIN
