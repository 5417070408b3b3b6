// SPDX-License-Identifier: GPL-2.0-only
/* Hosts that map a store: their proofs, and the memory that is held back for them. */

#include <stdio.h>
#include <unistd.h>
#include <yonder/wire/dax.h>
#include <yonder/wire/lease.h>

#include "server/control/control.h"
#include "unit/server/fixture.h"

#define SIZE	(9 * SZ_1M)	/* more than is copied at a time */
#define WRITING	LE32(YONDER_WIRE_WRITING)
#define STORE	((u8 *)servers[0].store.base)
/* The one segment of the region. */
#define FIRST	OBJECT, .serial = LE64(1)

FIXTURE(shm) {
	char path[64];
};

FIXTURE_SETUP(shm)
{
	snprintf(self->path, sizeof(self->path), "/dev/shm/yonder-mappers-%d", getpid());
	mock_stores[0] = (struct store_config){ &shm_store, basename(self->path), STORE_SIZE };
	mock_start();
}

FIXTURE_TEARDOWN(shm)
{
	unlink(self->path);
	mock_stop();
}

static bool out_of_memory;

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);

void *__wrap_malloc(size_t size)
{
	return out_of_memory ? NULL : __real_malloc(size);
}

static int finish(struct client *client, u64 tag)
{
	return mock_await(client, tag, 2 * YONDER_WIRE_WAIT_MS);
}

static void make_region(u32 size)
{
	struct yonder_wire_label label = {
		FIRST, .size = LE32(size), .space = LE32(YONDER_WIRE_BYTES), .name = "region",
		.home = C->home->server,
	};
	struct yonder_wire_segment segment =
		SEGMENT(YONDER_WIRE_BYTES, .size = LE32(size), .width = cpu_to_le16(1));

	make_object(C->home, ID, "region", YONDER_KIND_REGION, 0);
	add_segment(C->home, C->home, segment, BEGUN);
	require(!finish(C->home, client_post(C->home, YONDER_REQ_SEGMENT_CREATE, &label,
					     sizeof(label))));
	require(!call(C->home, RESIZE, resize, OBJECT, .size = LE64(size)));
	require(!call(C->home, SEGMENT_SETTLE, verdict, FIRST));
}

static int prove(struct client *client, bool writes)
{
	int err = client_call(client, YONDER_REQ_PROBE, NULL, 0);
	struct yonder_wire_probe probe = *reply_of(client, probe);

	if (err)
		return err;
	require(!memcmp(STORE + le64_to_cpu(probe.offset), probe.nonce, sizeof(probe.nonce)));
	probe.nonce[0]++;
	if (writes)
		STORE[le64_to_cpu(probe.offset)]++;
	return client_call(client, YONDER_REQ_ATTACH, &probe, sizeof(probe));
}

/* Returns where the segment is in the store. */
static u64 map(struct host *host, u64 owner_epoch, __le32 flags)
{
	require(!prove(host->home, true));
	require(!call(host->home, MAP, map, FIRST, .owner_epoch = LE64(owner_epoch),
		      .flags = flags));
	return le64_to_cpu(reply_of(host->home, id)->id);
}

static int keys(struct host *host, u64 owner_epoch)
{
	return finish(host->home, post(host->home, KEYS, keys, { OBJECT }, LE64(owner_epoch)));
}

/* Where the last key that @host was given leads. */
static u8 *keyed(struct host *host)
{
	return mock_memory(0, reply_of(host->home, key));
}

static u64 held_bytes(void)
{
	return le64_to_cpu(client_status(C->home).held);
}

static void crash(void)
{
	mock_kill(0);
	mock_restart(0);
}

TEST_F(shm, a_proof_goes_both_ways_and_lasts_one_connection)
{
	make_region(SIZE);
	EXPECT_EQ(-EOPNOTSUPP, prove(A->other, true));
	EXPECT_EQ(-EINVAL, call(A->home, ATTACH, probe));
	EXPECT_EQ(-EXDEV, prove(A->home, false));
	EXPECT_EQ(-EPERM, call(A->home, MAP, map, FIRST));
	map(A, 1, 0);
	EXPECT_EQ(-ENOENT, call(A->home, MAP, map, OBJECT, .serial = LE64(2)));
	host_hang_up(A, 0);
	host_connect(A, 0);
	EXPECT_EQ(-EPERM, call(A->home, MAP, map, FIRST));
}

TEST_F(shm, hosts_that_map_nothing_leave_nothing)
{
	for (int i = 0; i < 2 * YONDER_STORE_DAX_CLIENTS; i++) {
		ASSERT_EQ(0, prove(A->home, true));
		host_hang_up(A, 0);
		host_connect(A, 0);
	}
}

TEST_F(shm, memory_is_held_until_its_last_dax_client_lets_go)
{
	u64 at;

	make_region(SIZE);
	at = map(A, 1, 0);
	map(B, 1, 0);
	STORE[at] = 'x';
	host_die(A);
	ASSERT_EQ(0, call(C->home, DROP, id, OBJECT));
	EXPECT_EQ(-ENOENT, call(B->home, UNMAP, map, FIRST));
	crash();
	mock_wait(10 * FENCE_MS);
	EXPECT_EQ(SIZE, held_bytes());
	EXPECT_EQ(SIZE, lent_bytes(0));
	EXPECT_EQ('x', STORE[at]);

	host_connect(A, 0);
	EXPECT_EQ(SIZE, held_bytes());
	EXPECT_EQ(0, client_call(A->home, YONDER_REQ_UNMAP_OLD, NULL, 0));
	EXPECT_EQ(0, lent_bytes(0) + held_bytes());
	EXPECT_EQ(0, STORE[at]);
}

TEST_F(shm, a_segment_escapes_a_silent_writer)
{
	u64 at;

	make_region(SIZE);
	at = map(A, 1, WRITING);
	STORE[at] = 'x';
	STORE[at + SIZE - 1] = 'x';
	EXPECT_EQ(-EAGAIN, keys(B, 2));
	host_die(A);
	crash();

	/* Another of its own owner epoch shares the memory with it. */
	ASSERT_EQ(0, keys(B, 1));
	EXPECT_EQ(STORE + at, keyed(B));

	ASSERT_EQ(0, keys(B, 2));
	STORE[at] = 'y';
	for (int crashes = 0; crashes < 2; crashes++, crash()) {
		ASSERT_EQ(0, keys(B, 2));
		EXPECT_EQ('x', keyed(B)[0]);
		EXPECT_EQ('x', keyed(B)[SIZE - 1]);
		EXPECT_EQ(SIZE, held_bytes());
	}
	host_connect(A, 0);
	ASSERT_EQ(0, prove(A->home, true));
	EXPECT_EQ(-ESTALE, call(A->home, MAP, map, FIRST, .owner_epoch = LE64(1),
				.flags = WRITING));
}

TEST_F(shm, held_memory_also_waits_for_a_stalled_worker)
{
	struct snapshots *snapshots = &servers[0].server.snapshots;

	mock_serves_locks = true;
	mock_restart(0);
	for (int escapes = 0; escapes < 2; escapes++) {
		u64 at;

		make_region(SIZE);
		at = map(A, 1, WRITING);
		STORE[at] = 'x';
		host_die(A);
		snapshot_enter(snapshots, &snapshots->readers[0]);
		ASSERT_EQ(0, escapes ? keys(B, 2) : call(C->home, DROP, id, OBJECT));
		host_connect(A, 0);
		ASSERT_EQ(0, client_call(A->home, YONDER_REQ_UNMAP_OLD, NULL, 0));
		mock_wait(1000);
		EXPECT_EQ('x', STORE[at]);

		snapshot_leave(&snapshots->readers[0]);
		mock_wait(1000);
		EXPECT_EQ(0, STORE[at]);
		EXPECT_EQ(escapes * SIZE, lent_bytes(0));
	}
}

TEST_F(shm, an_escape_waits_for_room_that_a_worker_is_in)
{
	struct snapshots *snapshots = &servers[0].server.snapshots;
	struct yonder_wire_segment rest = {
		.object = LE64(ID + 1),
		.space = LE32(YONDER_WIRE_NODES),
		.size = LE32(STORE_SIZE - SIZE - SZ_1M),
	};

	make_region(SIZE);
	make_object(C->home, ID + 1, "index", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	add_segment(C->home, C->home, rest, CREATED);
	map(A, 1, WRITING);
	host_die(A);
	snapshot_enter(snapshots, snapshots->readers);
	ASSERT_EQ(0, finish(C->home, post(C->home, DROP, id, rest.object)));
	EXPECT_EQ(-EAGAIN, keys(B, 2));
	snapshot_leave(snapshots->readers);
	EXPECT_EQ(0, keys(B, 2));
}

TEST_F(shm, what_cannot_be_erased_for_lack_of_memory_is_left_to_a_restart)
{
	u64 at;

	make_region(SIZE);
	at = map(A, 1, WRITING);
	STORE[at] = 'x';
	ASSERT_EQ(0, call(C->home, DROP, id, OBJECT));
	servers[0].hangs[WORKQUEUE_MEMORY] = true;
	out_of_memory = true;
	EXPECT_EQ(-ENOENT, call(A->home, UNMAP, map, FIRST));
	out_of_memory = false;
	EXPECT_EQ('x', STORE[at]);
	mock_restart(0);
	EXPECT_EQ(0, lent_bytes(0));
	EXPECT_EQ(0, STORE[at]);
}

TEST_F(shm, a_restart_finishes_an_escape)
{
	const struct yonder_store_segment *old;
	u64 at;

	make_region(SIZE);
	at = map(A, 1, WRITING);
	old = segment_find(idmap_find(&servers[0].server.objects, ID), 0)->record;
	host_die(A);
	ASSERT_EQ(0, keys(B, 2));
	store_set(&servers[0].store, old, state, LE32(YONDER_SEGMENT_KEPT));
	crash();
	ASSERT_EQ(0, keys(B, 2));
	EXPECT_NE(STORE + at, keyed(B));
	EXPECT_EQ(SIZE, held_bytes());
}

TEST_F(shm, readers_and_writers_that_have_let_go_cause_no_move)
{
	u64 at;

	make_region(SIZE);
	at = map(A, 1, WRITING);
	ASSERT_EQ(0, call(A->home, UNMAP, map, FIRST));
	map(A, 2, 0);
	host_die(A);
	ASSERT_EQ(0, keys(B, 3));
	EXPECT_EQ(STORE + at, keyed(B));
	EXPECT_EQ(0, held_bytes());
}

TEST_F(shm, with_no_room_the_writer_must_be_written_off)
{
	make_region(STORE_SIZE / 2 + SZ_1M);
	map(A, 1, WRITING);
	EXPECT_EQ(-EBUSY, call(B->home, WRITE_OFF, host, "host1"));
	host_die(A);
	EXPECT_EQ(-ENOSPC, keys(B, 2));
	EXPECT_NE(NULL, strstr(why(B->home), "host1"));
	EXPECT_EQ(-ENOENT, call(B->home, WRITE_OFF, host, "host3"));
	EXPECT_EQ(0, call(B->home, WRITE_OFF, host, "host1"));
	EXPECT_EQ(0, keys(B, 2));
}

TEST_F(shm, a_host_that_has_rebooted_maps_nothing)
{
	struct client *client;

	make_region(SIZE);
	map(A, 1, WRITING);
	host_die(A);
	ASSERT_EQ(0, call(C->home, DROP, id, OBJECT));
	ASSERT_EQ(SIZE, held_bytes());

	client = mock_dial(&A->links[0], 0);
	ASSERT_EQ(0, call(client, HELLO, hello, LE64(99), .lanes = LE32(1), .host = "host1"));
	ASSERT_EQ(0, call(client, AUTH, auth));
	EXPECT_EQ(0, lent_bytes(0));
}

TEST_HARNESS_MAIN
