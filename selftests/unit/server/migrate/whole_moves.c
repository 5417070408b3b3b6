// SPDX-License-Identifier: GPL-2.0-only
/* Moving a home and all its segments under one commit. */

#include "mover.h"
#include "unit/server/fixture.h"

/* An index that lies wholly on server 0, in two segments, on its way to server 1. */
#define PARTS	2

static struct mover parts[PARTS];

static void make_whole_index(void)
{
	struct made second;

	make_used_index(0);
	require(!alloc(at(0), NODES, NODE_SIZE, SZ_256K / NODE_SIZE - TAKEN, 0));
	second = add_segment(A->home, A->home, SEGMENT(NODES), SETTLED);
	memset(mock_memory(0, &second.key), BYTE, SZ_256K);
	require(!alloc(at(0), NODES, NODE_SIZE, TAKEN, 0));
}

static int begin_whole(struct mover *mover)
{
	struct client *from = at(mover->from);
	int err;

	for (u32 nr = 0; nr < PARTS; nr++) {
		parts[nr] = MOVER(mover->from);
		parts[nr].original = (struct yonder_wire_verdict){
			OBJECT, table_at(mover->from)->segments[nr].serial, LE32(nr)
		};
	}
	err = settled(from, MOVE_BEGIN, segment, OBJECT, .nr = LE32(YONDER_WIRE_WHOLE),
		      .server = at(mover->to)->server);
	for (u32 nr = 0; nr < PARTS; nr++) {
		struct yonder_wire_label *label = &parts[nr].move.label;

		parts[nr].move = *reply_of(from, move);
		label->serial = LE64(le64_to_cpu(label->serial) + 1 + nr);
		label->nr = LE32(nr);
		label->size = LE32(SZ_256K);
		parts[nr].copy = (struct yonder_wire_verdict){ OBJECT, label->serial, LE32(nr) };
	}
	return err;
}

/* Each is a step of a segment's move, for that segment, or with HOME of a home's. */
#define HOME	PARTS

static const struct {
	u32 part, step;
} whole_steps[] = {
	{ 0, BEGIN }, { 0, CREATE }, { 1, CREATE }, { HOME, LEAVE }, { 0, FREEZE }, { 1, FREEZE },
	{ 0, COPY }, { 1, COPY }, { HOME, CARRY }, { HOME, DEPART }, { 0, KEEP }, { 1, KEEP },
	{ HOME, ADOPT }, { 0, DESTROY }, { 1, DESTROY }, { HOME, RELABEL },
};

enum { WHOLE_LEAVE = 3, WHOLE_CARRY = 8, WHOLE_DEPART, WHOLE_STEPS = ARRAY_SIZE(whole_steps) };

static int whole_step(struct mover *mover)
{
	u32 part = whole_steps[mover->done].part, step = whole_steps[mover->done].step;
	struct mover home = *mover;
	int err;

	if (!mover->done)
		return begin_whole(mover);
	if (part != HOME) {
		parts[part].done = step;
		return segment_step(&parts[part]);
	}
	home.done = step;
	err = home_step(&home);
	mover->copy = home.copy;
	return err;
}

static void give_up_whole(struct mover *mover)
{
	give_up_home(mover);
	for (u32 nr = 0; nr < PARTS; nr++)
		settle_by_asking(&parts[nr]);
}

static const struct move_kind of_whole = { whole_step, WHOLE_STEPS, give_up_whole };

/* @home has all of it, usable, and the other server none. */
static void require_whole(u32 home)
{
	struct yonder_wire_key *keys = reply_of(at(home), key);
	struct yonder_wire_segment entries[PARTS];

	require(is_home(home) && !is_home(!home));
	memcpy(entries, table_at(home)->segments, sizeof(entries));
	require(lent_bytes(home) == PARTS * SZ_256K && !lent_bytes(!home));
	require(!call(at(home), KEYS, page, OBJECT) && reply_count(at(home), key) == PARTS);
	for (u32 nr = 0; nr < PARTS; nr++) {
		require(entries[nr].server.id == at(home)->server.id);
		require(entries[nr].serial == keys[nr].serial);
		require(!memchr_inv(mock_memory(home, &keys[nr]), BYTE, SZ_256K));
	}
	require(!alloc(at(home), NODES, NODE_SIZE, 1, 0));
	require(le32_to_cpu(reply_of(at(home), extent)->nr) == 1);
	require(le32_to_cpu(reply_of(at(home), extent)->offset) == TAKEN * NODE_SIZE);
}

TEST(a_whole_object_is_on_one_server_whatever_fails)
{
	for (enum fault fault = 0; fault < FAULTS; fault++) {
		for (u32 until = 1; until <= WHOLE_STEPS; until++) {
			struct mover mover = MOVER(0);

			start_on_shm();
			make_whole_index();
			host_open(B, ID, 0);
			ASSERT_EQ(0, advance(&mover, whole_step, until));
			inject(fault, &mover, &of_whole);
			require_whole(mover.done > WHOLE_DEPART);
			stop_on_shm();
		}
	}
}

TEST(a_whole_object_outlives_a_target_that_loses_its_memory_on_the_way)
{
	for (u32 until = 1; until <= WHOLE_CARRY; until++) {
		struct mover mover = MOVER(0);

		mock_start();
		make_whole_index();
		ASSERT_EQ(0, advance(&mover, whole_step, until));
		mock_restart(1);
		inject(GIVES_UP, &mover, &of_whole);
		require_whole(0);
		mock_stop_quickly();
	}
}

TEST_F(pool, a_whole_move_leaves_no_segment_behind)
{
	struct mover mover = MOVER(0);

	make_whole_index();
	ASSERT_EQ(0, advance(&mover, whole_step, WHOLE_LEAVE));
	EXPECT_EQ(-EAGAIN, settled(A->home, SEGMENT_BEGIN, segment, OBJECT,
				   .server = A->home->server));
	EXPECT_EQ(-EINVAL, settled(C->home, MOVE_RECALL, verdict, OBJECT,
				   LE64(le64_to_cpu(parts[0].copy.serial) - 1)));
	ASSERT_EQ(0, advance(&mover, whole_step, WHOLE_CARRY));
	ASSERT_EQ(0, send_verdict(C->other, YONDER_REQ_SEGMENT_SETTLE, parts[1].copy,
				  YONDER_WIRE_DESTROY));
	EXPECT_EQ(-ESTALE, whole_step(&mover));
	inject(GIVES_UP, &mover, &of_whole);
	require_whole(0);
}

/* The pause can be long, and listings must not wait for it. */
TEST_F(pool, an_object_can_be_listed_while_it_moves_whole)
{
	struct mover mover = MOVER(0);

	make_whole_index();
	ASSERT_EQ(0, advance(&mover, whole_step, WHOLE_CARRY));
	EXPECT_TRUE(is_home(0));
	EXPECT_EQ(A->home->server.id, table_at(0)->segments[0].server.id);
	EXPECT_EQ(0, call(A->home, LEASES, page, OBJECT));
	EXPECT_EQ(-EREMOTE, settled(A->home, OPEN, open, OBJECT));
}

TEST_F(pool, a_whole_move_waits_out_a_host_that_has_gone)
{
	struct mover mover = MOVER(0);

	make_whole_index();
	host_open(B, ID, 0);
	host_die(B);
	EXPECT_EQ(-EAGAIN, advance(&mover, whole_step, WHOLE_STEPS));
	EXPECT_EQ(WHOLE_LEAVE, mover.done);
	mock_wait(TERM_MS);
	ASSERT_EQ(0, advance(&mover, whole_step, WHOLE_STEPS));
	require_whole(1);
}

TEST_HARNESS_MAIN
