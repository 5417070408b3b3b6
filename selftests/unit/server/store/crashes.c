// SPDX-License-Identifier: GPL-2.0-only
/*
 * A server that is killed at every step of every change to its store. At each
 * store_barrier() of server 0, server 1 starts on a copy of that store. It must
 * show clients what server 0 did before that request, or what it does after it.
 */

#include <fcntl.h>
#include <unistd.h>
#include <linux/xxhash.h>

#include "support/server/lasting.h"
#include "unit/server/fixture.h"

#define REGION		8
#define SEGMENTS_MAX	64

static const char *original, *copy;
static bool armed;
static u64 before, other;
static u32 kills;

static u64 add_reply(struct client *client, u64 digest)
{
	return xxh64(client->reply.body, client->reply.len, digest);
}

static u64 add_segment_digest(struct client *client, u32 server,
			      const struct yonder_wire_segment *segment, u64 digest)
{
	struct yonder_wire_key *key = reply_of(client, key);

	require(!call(client, KEYS, page, segment->object, segment->nr));
	require(client->reply.len && key->serial == segment->serial);
	digest = xxh64(mock_memory(server, key), le32_to_cpu(key->size),
		       digest);
	require(!call(client, BITMAP, bitmap, segment->object, segment->nr));
	return add_reply(client, digest);
}

/* All that a client can learn of the objects. Adds the size of their segments to *@bytes. */
static u64 look(struct client *client, u32 server, u64 *bytes)
{
	struct yonder_wire_segment segments[SEGMENTS_MAX];
	u64 digest = members_epoch(&servers[server].store);

	for (u64 id = ID; id <= REGION; id++) {
		struct yonder_wire_object *object = reply_of(client, object);
		size_t len;

		if (call(client, LOOKUP, name, LE64(id)))
			continue;
		*bytes += le64_to_cpu(object->segment_bytes);
		digest = xxh64(object, offsetof(struct yonder_wire_object, openers), digest);
		require(!call(client, TABLE, page, LE64(id)));
		len = client->reply.len - sizeof(struct yonder_wire_table);
		memcpy(segments, reply_of(client, table)->segments, len);
		digest = xxh64(segments, len, digest);
		for (u32 i = 0; i < len / sizeof(*segments); i++)
			digest = add_segment_digest(client, server, &segments[i], digest);
	}
	return digest;
}

/* What was being written at the time may hold anything. */
static void tear(void)
{
	struct yonder_store_super super = {};
	int fd = open(copy, O_RDONLY);
	u8 noise[YONDER_STORE_PAGE];

	require(pread(fd, &super, sizeof(super), 0) >= 0);
	close(fd);
	memset(noise, 0xa5, sizeof(noise));
	if (super.journal.offset)
		file_poke(copy, le64_to_cpu(super.journal.offset), noise,
			  le64_to_cpu(super.journal.len));
}

static void check_free_space_is_zeros(struct store *store)
{
	static const u8 zeros[SZ_64K];
	static u8 unit[SZ_64K];

	for (u32 i = 0; i < SZ_1M / SZ_64K; i++) {
		if (!extent_is_free(&store->data_map, i, 1))
			continue;
		require(pread(store->fd, unit, SZ_64K, store->data_offset + (u64)i * SZ_64K) > 0);
		require(!memcmp(unit, zeros, SZ_64K));
	}
}

static u64 look_after_restart(void)
{
	static struct mock_link link;
	u64 due = servers[0].due, digest, bytes = 0;

	servers[0].due = ~0ULL;
	file_copy(original, copy);
	tear();
	require(!mock_server_start(1));
	require(!client_greet(mock_dial(&link, 1), 99, NULL));
	digest = look(&link.client, 1, &bytes);

	/* Once it has swept, it has lent nothing but what the tables list. */
	clock_ms += 3000;
	server_poll(&servers[1].server);
	bytes = 0;
	look(&link.client, 1, &bytes);
	require(store_used_bytes(&servers[1].store) == bytes);
	check_free_space_is_zeros(&servers[1].store);
	clock_ms -= 3000;

	mock_server_stop(1);
	servers[1].due = ~0ULL;
	servers[0].due = due;
	return digest;
}

/* The linker sends the calls of store_barrier() here. */
void kill_here(void)
	__asm__("__wrap_store_barrier");

void kill_here(void)
{
	u64 digest;

	if (!armed)
		return;
	armed = false;
	digest = look_after_restart();
	if (digest != before) {
		require(other == before || other == digest);
		other = digest;
	}
	kills++;
	armed = true;
}

static void judge(const char *what)
{
	u64 bytes = 0, after;

	mock_wait(0);
	armed = false;
	after = look(B->home, 0, &bytes);
	if (other != before && other != after)
		die("a kill in '%s' leaves neither what was before nor what is after", what);
	if (look_after_restart() != after)
		die("a kill after '%s' loses something", what);
	before = after;
	other = after;
	armed = true;
}

#define STEP(action)		({ action; judge(#action); })
#define REQUEST(...)		STEP(require(!call(A->home, __VA_ARGS__)))

static void *memory_of(const struct made *made)
{
	return mock_memory(0, &made->key);
}

static struct made add_filled(struct yonder_wire_segment wanted)
{
	struct made made;

	STEP(made = add_segment(A->home, A->home, wanted, CREATED));
	memset(memory_of(&made), le64_to_cpu(made.segment.serial), SZ_4K);
	return made;
}

static struct made add_index_segment(u32 space)
{
	struct made made = add_filled(SEGMENT(space));

	STEP(require(!client_call(A->home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
				  sizeof(made.segment))));
	REQUEST(SEGMENT_SETTLE, verdict, OBJECT, made.segment.serial, made.segment.nr);
	return made;
}

static void free_values(__le32 nr, u32 len)
{
	struct {
		__le64 object, epoch;
		struct yonder_wire_extent extent;
	} __packed body = { OBJECT, LE64(1), { nr, 0, LE32(len) } };

	require(!client_call(A->home, YONDER_REQ_FREE, &body, sizeof(body)));
}

static void seize(void)
{
	require(!mock_await(A->home, post(A->home, LOCK_EXCLUSIVE, id, OBJECT), 0));
}

static void die_in_a_write(const struct made *made)
{
	write_redo(mock_redo_slots(0, A->home), ID,
		   le32_to_cpu(made->segment.nr), NODE_SIZE, NODE_SIZE, 0x77);
	memset(memory_of(made) + NODE_SIZE, 0x77, 1024);
}

static void use_an_index(void)
{
	struct made nodes, values;

	STEP(make_index(YONDER_LEASES_AUTO));
	nodes = add_index_segment(YONDER_WIRE_NODES);
	STEP(require(!alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 2, 0)));
	STEP(host_open(A, ID, 0));
	REQUEST(SETATTR, setattr, OBJECT, LE32(1), LE32(2), LE32(0640));
	STEP(seize());
	REQUEST(REPAIR, id, OBJECT);
	REQUEST(UNLOCK_EXCLUSIVE, id, OBJECT);

	values = add_index_segment(YONDER_WIRE_VALUES);
	STEP(require(!alloc(A->home, YONDER_WIRE_VALUES, SZ_8K, 1, 1)));
	STEP(free_values(values.segment.nr, SZ_8K));
	STEP(mock_wait(2500));
	require(lent_bytes(0) - (STORE_SIZE - LASTING_SIZE) == SZ_256K);

	/* Enough to outgrow the table, which are all given up. */
	for (u32 i = 0; i < 28; i++)
		STEP(add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_NODES), BEGUN));
	STEP(die_in_a_write(&nodes); host_hang_up(A, 0));
	STEP(host_connect(A, 0));
}

static void use_a_region(void)
{
	struct yonder_wire_segment band = {
		.object = LE64(REGION),
		.space = LE32(YONDER_WIRE_BYTES),
		.size = LE32(SZ_64K),
		.width = cpu_to_le16(2),
	};

	STEP(make_object(A->home, REGION, "region", YONDER_KIND_REGION, 0));
	REQUEST(OPEN, open, band.object, .mode = LE32(YONDER_LEASE_EXCLUSIVE));
	for (u32 i = 0; i < 4; i++) {
		band.start = LE64(i / 2 * SZ_128K);
		band.column = cpu_to_le16(i % 2);
		add_filled(band);
	}
	REQUEST(RESIZE, resize, band.object, 0, LE64(SZ_256K));
	REQUEST(RESIZE, resize, band.object, LE64(SZ_256K), LE64(SZ_4K),
		serials_from(A->home, band.object, SZ_4K));
	REQUEST(CLOSE, close, band.object);
}

static void change_members(void)
{
	for (u64 epoch = 1; epoch <= 3; epoch++)
		STEP(require(!members_store(&servers[0].store, epoch)));
	STEP(require(!store_set_members(&servers[0].store, NULL, 0)));
}

/* The restart has something of each kind to clear up. */
static void crash_in_a_mess(void)
{
	struct made made;

	STEP(made = add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_VALUES), CREATED));
	memset(memory_of(&made), 1, SZ_4K);
	STEP(begin_object(A->home, REGION + 1, "half", YONDER_KIND_INDEX, 0));
	STEP(host_open(A, ID, 0));
	STEP(mock_kill(0); mock_restart(0));
}

TEST(a_kill_at_any_step_leaves_each_request_done_or_undone)
{
	mock_start();
	mock_server_stop(1);
	servers[1].due = ~0ULL;
	hosts[2].frozen = true;
	hosts[3].frozen = true;
	original = lasting_choose(0, &shm_store);
	copy = lasting_choose(1, &shm_store);

	armed = true;
	STEP(mock_restart(0));
	change_members();
	use_an_index();
	use_a_region();
	crash_in_a_mess();
	STEP(require(!mock_await(A->home, post(A->home, DROP, id, LE64(REGION)), 0)));
	STEP(host_open(A, ID, YONDER_WIRE_OPEN_CLEAN));
	STEP(require(!mock_await(A->home, post(A->home, DROP, id, OBJECT), 0)));
	armed = false;
	TH_LOG("killed at %u steps", kills);
	EXPECT_GT(kills, 500);

	EXPECT_EQ(0, store_used_bytes(&servers[0].store));
	/* The redo slots of two hosts and of the threads. */
	EXPECT_EQ(3, le32_to_cpu(servers[0].store.state->blocks));
	require(!mock_server_start(1));
	mock_stop();
	lasting_remove();
}

TEST_HARNESS_MAIN
