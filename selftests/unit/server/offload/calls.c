// SPDX-License-Identifier: GPL-2.0-only
/* A server that serves its locks: a worker's calls, beside the control plane. */

#include <linux/string.h>
#include <yonder/call.h>
#include <yonder/node.h>
#include <yonder/wire/call.h>

#include "unit/server/fixture.h"

#define ALL_WORDS	0xff

static u8 reply[YONDER_WIRE_CALL_MAX] __aligned(8);
static bool overloaded;

static void __attribute__((constructor)) serve_locks(void)
{
	mock_serves_locks = true;
}

static u32 serve(const struct host *host, u32 kind, const void *request, u32 len)
{
	struct snapshots *snapshots = &servers[0].server.snapshots;
	struct yonder_served_call call = {
		le64_to_cpu(host->home->welcome.connection), request, len, reply, sizeof(reply),
		overloaded,
	};

	return call_serve(snapshots, snapshots->readers, kind, &call);
}

/* Returns the answer's result. */
static u8 claim(const struct host *host, enum yonder_call_kind kind, __le64 addr, u32 group)
{
	struct {
		struct yonder_call_header header;
		struct yonder_call_req ask;
		struct yonder_lock_req claim;
	} __packed request = {
		.header = {
			.count = cpu_to_le16(1),
			.room = cpu_to_le16(sizeof(reply)),
			.format = YONDER_INDEX_FORMAT,
			.node_shift = YONDER_NODE_SHIFT_MAX,
		},
		.ask = { .addr = addr, .kind = kind, .flags = YONDER_CALL_F_LOCK },
		.claim = { .group = LE32(group), .words = ALL_WORDS },
	};

	require(serve(host, YONDER_WIRE_CALL_INDEX, &request, sizeof(request)));
	return ((struct yonder_call_answer *)reply)->result;
}

static bool answered_with(u8 byte)
{
	return le16_to_cpu(((struct yonder_call_answer *)reply)->len) == NODE_SIZE &&
	       !memchr_inv(reply + sizeof(struct yonder_call_answer), byte, NODE_SIZE);
}

static void join_lane(struct client *client)
{
	struct yonder_wire_connect connect = { .connection = client->welcome.connection };

	memcpy(connect.token, client->welcome.tokens[0], sizeof(connect.token));
	require(session_admit_lane(&servers[0].server, &connect));
}

static struct yonder_wire_key make_nodes(void)
{
	struct made made;

	make_index(YONDER_LEASES_OFF);
	made = add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_NODES), SETTLED);
	require(!alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 1, 0));
	memset(mock_memory(0, &made.key), 'o', NODE_SIZE);
	return made.key;
}

TEST_F(pool, a_lock_comes_with_its_node_and_only_its_holder_frees_it)
{
	__le64 addr = make_nodes().addr;

	EXPECT_EQ(YONDER_WIRE_SERVED_LOCKS, le32_to_cpu(A->home->welcome.flags));
	overloaded = true;
	ASSERT_EQ(YONDER_ANSWER_READ, claim(A, YONDER_CALL_LOCK, addr, 3));
	EXPECT_TRUE(answered_with('o'));
	EXPECT_EQ(YONDER_ANSWER_READ, claim(B, YONDER_CALL_UNLOCK, addr, 3));
	EXPECT_EQ(YONDER_ANSWER_BUSY, claim(B, YONDER_CALL_LOCK, addr, 3));
	EXPECT_EQ(YONDER_ANSWER_BUSY, claim(A, YONDER_CALL_LOCK, addr, 3));
	EXPECT_EQ(YONDER_ANSWER_DECLINED, claim(B, YONDER_CALL_LOCK, addr, LOCK_GROUPS));
}

TEST_F(pool, fencing_awaits_calls_replays_and_then_unlocks)
{
	__le64 addr = make_nodes().addr;
	u64 tag;

	join_lane(A->home);
	ASSERT_EQ(YONDER_ANSWER_READ, claim(A, YONDER_CALL_LOCK, addr, 0));
	write_redo(mock_redo_slots(0, A->home), ID, 0, 0, NODE_SIZE, 'n');

	/* A call that is under way takes another group. */
	A->links[0].in_call = true;
	tag = post(B->home, FENCE, id, LE64(A->home->id));
	EXPECT_EQ(UNANSWERED, mock_await(B->home, tag, 100));
	ASSERT_EQ(YONDER_ANSWER_READ, claim(A, YONDER_CALL_LOCK, addr, LOCK_GROUPS - 1));
	A->links[0].in_call = false;
	ASSERT_EQ(0, mock_await(B->home, tag, 100));

	EXPECT_EQ(2 * YONDER_LOCK_GROUP_WORDS, le64_to_cpu(client_status(B->home).locks_freed));
	EXPECT_EQ(YONDER_ANSWER_READ, claim(B, YONDER_CALL_LOCK, addr, 0));
	EXPECT_TRUE(answered_with('n'));
	EXPECT_EQ(YONDER_ANSWER_READ, claim(B, YONDER_CALL_LOCK, addr, LOCK_GROUPS - 1));
}

TEST_F(pool, an_old_address_gets_no_lock)
{
	struct yonder_wire_key old = make_nodes(), new;

	ASSERT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	mock_wait(1000);
	new = make_nodes();
	ASSERT_EQ(old.rkey, new.rkey);
	EXPECT_EQ(YONDER_ANSWER_REVOKED, claim(A, YONDER_CALL_LOCK, old.addr, 0));
	EXPECT_EQ(YONDER_ANSWER_READ, claim(B, YONDER_CALL_LOCK, new.addr, 0));
}

#define ATOMIC(op, addr, compare, swap) \
	{ LE64(addr), LE64(compare), LE64(swap), LE32(YONDER_WIRE_##op) }

TEST_F(pool, atomics_run_in_order_up_to_a_bad_address)
{
	struct yonder_wire_segment wanted = SEGMENT(YONDER_WIRE_BYTES, .size = LE32(SZ_256K),
						    .width = cpu_to_le16(1));
	const __le64 *found = (const __le64 *)reply;
	struct yonder_wire_key key;
	u64 last;

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	key = add_segment(A->home, A->home, wanted, CREATED).key;
	last = le64_to_cpu(key.addr) + SZ_256K - 8;

	for (u64 bad = 1; bad <= 8; bad += 7) {
		const struct yonder_wire_atomic atomics[] = {
			ATOMIC(ADD, last, 0, 5), ATOMIC(CAS, last, 4, 9), ATOMIC(CAS, last, 5, 7),
			ATOMIC(ADD, last, 0, -7), ATOMIC(ADD, last + bad, 0, 1),
			ATOMIC(ADD, last, 0, 1),
		};

		ASSERT_EQ(4 * 8, serve(A, YONDER_WIRE_CALL_ATOMICS, atomics, sizeof(atomics)));
		EXPECT_EQ(0, le64_to_cpu(found[0]));
		EXPECT_EQ(5, le64_to_cpu(found[1]));
		EXPECT_EQ(5, le64_to_cpu(found[2]));
		EXPECT_EQ(7, le64_to_cpu(found[3]));
		EXPECT_EQ(0, serve(A, YONDER_WIRE_CALL_ATOMICS, atomics, sizeof(atomics) - 1));
		EXPECT_EQ(NULL, memchr_inv(mock_memory(0, &key), 0, SZ_256K));
	}
	EXPECT_EQ(YONDER_ANSWER_REVOKED, claim(A, YONDER_CALL_LOCK, key.addr, 0));
}

TEST_HARNESS_MAIN
