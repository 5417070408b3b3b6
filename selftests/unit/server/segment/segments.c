// SPDX-License-Identifier: GPL-2.0-only
/* Making segments, allocating inside them, and getting them back. */

#include <linux/string.h>

#include "unit/server/fixture.h"

#define NODES	YONDER_WIRE_NODES
#define VALUES	YONDER_WIRE_VALUES

static int free_two(struct client *client, u64 epoch, u32 offset, u32 len, u32 offset2, u32 len2)
{
	struct {
		__le64 object, epoch;
		struct yonder_wire_extent extents[2];
	} batch = {
		OBJECT, LE64(epoch),
		{ { 0, LE32(offset), LE32(len) }, { 0, LE32(offset2), LE32(len2) } },
	};

	return client_call(client, YONDER_REQ_FREE, &batch,
			   sizeof(batch) - (len2 ? 0 : sizeof(*batch.extents)));
}

static int free_one(struct client *client, u64 epoch, u32 offset, u32 len)
{
	return free_two(client, epoch, offset, len, 0, 0);
}

static u64 allocated(struct client *client)
{
	require(!call(client, LOOKUP, name, OBJECT));
	return le64_to_cpu(reply_of(client, object)->local_allocated);
}

static u32 table_entries(void)
{
	require(!call(B->home, TABLE, page, OBJECT));
	return (B->home->reply.len - sizeof(struct yonder_wire_table)) /
	       sizeof(struct yonder_wire_segment);
}

TEST_F(pool, allocation_is_exact)
{
	make_index(YONDER_LEASES_AUTO);
	EXPECT_EQ(-ENOSPC, alloc(A->other, VALUES, 64, 1, 0));
	add_segment(A->home, A->other, SEGMENT(VALUES), SETTLED);
	EXPECT_EQ(-ENOSPC, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	EXPECT_EQ(-EINVAL, alloc(A->other, VALUES, 100, 1, 0));
	ASSERT_EQ(0, alloc(A->other, VALUES, 128, 5, 0));
	ASSERT_EQ(1, reply_count(A->other, extent));
	EXPECT_EQ(640, le32_to_cpu(reply_of(A->other, extent)->len));

	EXPECT_EQ(0, free_one(B->other, 0, 128, 128));
	EXPECT_EQ(512, allocated(A->other));
	ASSERT_EQ(0, call(A->other, BITMAP, bitmap, OBJECT));
	EXPECT_EQ(SZ_256K / 64 / 8, A->other->reply.len);
	EXPECT_EQ(0, memcmp(A->other->reply.body, "\xf3\x03\0", 3));

	ASSERT_EQ(0, alloc(A->other, VALUES, 64, ~0U, 0));
	EXPECT_EQ(2, reply_count(A->other, extent));
	EXPECT_EQ(SZ_256K, allocated(A->other));
	EXPECT_EQ(-ENOSPC, alloc(A->other, VALUES, 64, 1, 0));
}

TEST_F(pool, a_bad_free_changes_nothing)
{
	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->home, SEGMENT(VALUES), SETTLED);
	ASSERT_EQ(0, alloc(A->home, VALUES, 64, 4, 0));
	EXPECT_EQ(-EUCLEAN, free_two(A->home, 0, 0, 128, 64, 64));
	EXPECT_EQ(-EUCLEAN, free_two(A->home, 0, 0, 64, 192, 128));
	EXPECT_EQ(-EUCLEAN, free_one(A->home, 0, 32, 64));
	EXPECT_EQ(-EUCLEAN, free_one(A->home, 0, 64, ~63U));
	EXPECT_EQ(256, allocated(A->home));
	EXPECT_EQ(0, free_two(A->home, 0, 0, 64, 64, 64));
	EXPECT_EQ(-EUCLEAN, free_one(A->home, 0, 0, 64));
}

TEST_F(pool, a_repair_voids_older_allocation_caches)
{
	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->other, SEGMENT(VALUES), SETTLED);
	ASSERT_EQ(0, alloc(C->other, VALUES, 64, 4, 0));
	host_open(A, ID, 0);
	host_open(B, ID, 0);
	EXPECT_EQ(-ESTALE, call(A->home, REPAIR, id, OBJECT));
	ASSERT_EQ(0, mock_await(A->home, post(A->home, LOCK_EXCLUSIVE, id, OBJECT), 0));
	ASSERT_EQ(0, call(A->home, REPAIR, id, OBJECT));
	ASSERT_EQ(0, free_one(A->other, 1, 0, 64));
	ASSERT_EQ(0, call(A->home, UNLOCK_EXCLUSIVE, id, OBJECT));
	mock_wait(0);
	EXPECT_EQ(1, B->epoch);
	ASSERT_EQ(0, alloc(B->other, VALUES, 64, 1, 1));
	EXPECT_EQ(-ESTALE, free_one(C->other, 0, 0, 64));
	EXPECT_EQ(-ESTALE, alloc(C->other, VALUES, 64, 1, 0));
}

TEST_F(pool, segments_grow_until_the_store_is_full)
{
	u32 count = 0, size = 0;
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	while (lent_bytes(1) < STORE_SIZE) {
		made = add_segment(A->home, A->other, SEGMENT(NODES), SETTLED);
		ASSERT_EQ(0, alloc(A->other, NODES, NODE_SIZE, ~0U, 0));
		size = le32_to_cpu(made.key.size);
		EXPECT_TRUE(++count > 1 || size == SZ_256K);
	}
	EXPECT_LT(count, 25);
	EXPECT_EQ(STORE_SIZE, allocated(A->other));
	EXPECT_EQ(-ENOSPC, call(A->other, SEGMENT_CREATE, label, OBJECT, LE64(99), LE32(99),
				LE32(SZ_64K), .space = LE32(VALUES), .name = "index",
				.home = A->home->server));
}

TEST_F(pool, segments_grow_on_each_server_by_itself)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	for (int i = 0; i < 8; i++) {
		made = add_segment(A->home, A->other, SEGMENT(VALUES), SETTLED);
		ASSERT_EQ(0, alloc(A->other, VALUES, 64, ~0U, 0));
	}
	EXPECT_LT(SZ_256K, le32_to_cpu(made.key.size));
	made = add_segment(A->home, A->home, SEGMENT(VALUES), SETTLED);
	EXPECT_EQ(SZ_256K, le32_to_cpu(made.key.size));
}

TEST_F(pool, the_table_grows_and_reuses_numbers)
{
	struct yonder_wire_segment wanted = SEGMENT(VALUES, .server = A->other->server);

	make_index(YONDER_LEASES_AUTO);
	for (u32 nr = 0; nr < 2000; nr++) {
		ASSERT_EQ(0, client_call(A->home, YONDER_REQ_SEGMENT_BEGIN, &wanted,
					 sizeof(wanted)));
		ASSERT_EQ(nr, le32_to_cpu(reply_of(A->home, segment)->nr));
	}
	host_die(A);
	EXPECT_EQ(0, add_segment(B->home, B->home, wanted, BEGUN).segment.nr);
}

TEST_F(pool, an_empty_segment_goes_back_wiped)
{
	make_index(YONDER_LEASES_AUTO);
	host_open(B, ID, 0);
	for (u32 server = 0; server < SERVERS; server++) {
		struct client *holder = &A->links[server].client;
		struct made made = add_segment(A->home, holder, SEGMENT(VALUES), SETTLED);

		memset(mock_memory(server, &made.key), 0xff, SZ_256K);
		ASSERT_EQ(0, alloc(holder, VALUES, 64, 1, 0));
		mock_wait(10000);
		ASSERT_EQ(0, free_one(holder, 0, 0, 64));

		/* Sealed, but not revoked until the opener has forgotten it. */
		B->deaf = true;
		mock_wait(3000);
		EXPECT_EQ(-ENOSPC, alloc(holder, VALUES, 64, 1, 0));
		EXPECT_NE(NULL, mock_memory(server, &made.key));
		B->deaf = false;
		mock_wait(1000);
		EXPECT_EQ(server + 1, B->notices[YONDER_NOTICE_FORGET]);
		EXPECT_EQ(NULL, mock_memory(server, &made.key));
		EXPECT_EQ(0, table_entries() + lent_bytes(server));
		EXPECT_EQ(NULL, memchr_inv(servers[server].store.data, 0, SZ_256K));
	}
}

TEST_F(pool, an_rkey_that_comes_back_revives_no_old_key)
{
	struct made old, new;

	make_index(YONDER_LEASES_AUTO);
	old = add_segment(A->home, A->home, SEGMENT(VALUES), SETTLED);
	ASSERT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	mock_wait(1000);
	make_index(YONDER_LEASES_AUTO);
	new = add_segment(A->home, A->home, SEGMENT(VALUES), SETTLED);

	ASSERT_EQ(old.key.rkey, new.key.rkey);
	EXPECT_NE(NULL, mock_memory(0, &new.key));
	EXPECT_EQ(NULL, mock_memory(0, &old.key));
}

TEST_F(pool, a_full_server_hurries_empty_segments_back)
{
	u64 tag;

	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->other, SEGMENT(VALUES, .size = LE32(STORE_SIZE)), SETTLED);
	tag = post(A->other, SEGMENT_CREATE, label, OBJECT, LE64(99), LE32(99), LE32(SZ_64K),
		   .space = LE32(VALUES), .name = "index", .home = A->home->server);
	EXPECT_EQ(0, mock_await(A->other, tag, 100));
}

TEST_F(pool, nothing_is_recalled_under_an_exclusive_lock)
{
	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->other, SEGMENT(VALUES), SETTLED);
	host_open(A, ID, 0);
	ASSERT_EQ(0, mock_await(A->home, post(A->home, LOCK_EXCLUSIVE, id, OBJECT), 0));
	mock_wait(30000);
	EXPECT_EQ(-EAGAIN, mock_await(B->home, post(B->home, DROP, id, OBJECT), 2000));
	EXPECT_EQ(0, A->notices[YONDER_NOTICE_FORGET] + A->notices[YONDER_NOTICE_DROPPED]);
	ASSERT_EQ(0, call(A->home, UNLOCK_EXCLUSIVE, id, OBJECT));
	mock_wait(2000);
	EXPECT_EQ(0, lent_bytes(1));
}

TEST_F(pool, a_half_made_segment_is_reclaimed)
{
	make_index(YONDER_LEASES_AUTO);
	for (enum step step = BEGUN; step <= SETTLED; step++) {
		add_segment(A->home, A->home, SEGMENT(VALUES), step);
		add_segment(A->home, A->other, SEGMENT(VALUES), step);
		if (step < SETTLED)
			EXPECT_EQ(-ENOSPC, alloc(B->other, VALUES, 64, 1, 0));
		host_die(A);
		mock_wait(5000);
		EXPECT_EQ(0, table_entries() + lent_bytes(0) + lent_bytes(1));
		host_connect(A, 0);
		host_connect(A, 1);
	}
}

TEST_F(pool, a_committed_segment_in_use_is_kept)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	made = add_segment(A->home, A->other, SEGMENT(VALUES), COMMITTED);
	ASSERT_EQ(0, call(A->other, ALLOC, alloc, OBJECT, 0, made.key.serial, LE32(VALUES),
			  LE32(64), LE32(1)));
	host_die(A);
	mock_wait(60000);
	EXPECT_EQ(1, table_entries());
	EXPECT_EQ(0, alloc(B->other, VALUES, 64, 1, 0));
	ASSERT_EQ(0, call(B->other, KEYS, page, OBJECT));
	EXPECT_EQ(0, memcmp(&made.key, B->other->reply.body, sizeof(made.key)));
}

TEST_F(pool, a_segment_that_was_given_up_cannot_be_committed)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	made = add_segment(A->home, A->other, SEGMENT(VALUES), CREATED);
	host_hang_up(A, 1);
	mock_wait(100);
	EXPECT_EQ(0, lent_bytes(1));
	EXPECT_EQ(-ESTALE, client_call(A->home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
				       sizeof(made.segment)));
}

TEST_F(pool, a_worker_reaches_only_node_segments)
{
	struct snapshots *snapshots = &servers[0].server.snapshots;
	struct snapshot_reader *reader = &snapshots->readers[1];
	u8 buf[8] = "written";
	u64 nodes, values;

	make_index(YONDER_LEASES_AUTO);
	nodes = le64_to_cpu(add_segment(A->home, A->home, SEGMENT(NODES), SETTLED).key.addr);
	values = le64_to_cpu(add_segment(A->home, A->home, SEGMENT(VALUES), SETTLED).key.addr);

	snapshot_enter(snapshots, reader);
	EXPECT_TRUE(snapshot_serve_ops.write(reader, nodes + SZ_256K - 8, 8, buf));
	EXPECT_STREQ("written", servers[0].store.data + SZ_256K - 8);
	EXPECT_EQ(0, reader->redo->sum);
	EXPECT_FALSE(snapshot_serve_ops.read(reader, nodes + SZ_256K - 7, 8, buf));
	EXPECT_FALSE(snapshot_serve_ops.read(reader, nodes - 4, 8, buf));
	EXPECT_FALSE(snapshot_serve_ops.read(reader, ~3ULL, 8, buf));
	EXPECT_FALSE(snapshot_serve_ops.write(reader, values, 8, buf));
	EXPECT_EQ(NULL, snapshot_word(reader, nodes));
	snapshot_leave(reader);
}

TEST_F(pool, a_stalled_worker_holds_back_only_the_memory)
{
	struct snapshots *snapshots = &servers[0].server.snapshots;
	struct snapshot_reader *stalled = &snapshots->readers[0], *other = &snapshots->readers[1];
	u8 buf[8] = "late";
	u64 addr;

	make_index(YONDER_LEASES_AUTO);
	addr = le64_to_cpu(add_segment(A->home, A->home, SEGMENT(NODES), SETTLED).key.addr);
	mock_wait(0);
	snapshot_enter(snapshots, stalled);
	ASSERT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	mock_wait(1000);
	EXPECT_EQ(SZ_256K, lent_bytes(0));

	snapshot_enter(snapshots, other);
	EXPECT_FALSE(snapshot_serve_ops.read(other, addr, 8, buf));
	EXPECT_TRUE(snapshot_serve_ops.write(stalled, addr, 8, buf));
	snapshot_leave(stalled);
	mock_wait(10);
	EXPECT_EQ(0, lent_bytes(0));
	EXPECT_EQ(NULL, memchr_inv(servers[0].store.data, 0, SZ_256K));
	snapshot_leave(other);
}

/* A server may ask through the creator, and would keep the segment of an object that never was. */
TEST_F(pool, no_segment_is_to_be_kept_before_its_object_is_committed)
{
	struct made made;

	begin_object(A->home, ID, "index", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	made = add_segment(A->home, A->other, SEGMENT(YONDER_WIRE_NODES), COMMITTED);
	EXPECT_EQ(-EALREADY, call(A->home, SEGMENT_RETIRE, verdict, OBJECT, made.key.serial,
				  made.key.nr, .fate = LE32(YONDER_WIRE_DOUBT)));
}

TEST_HARNESS_MAIN
