// SPDX-License-Identifier: GPL-2.0-only
/* Moving a segment: recalling, freezing and copying it. */

#include "mover.h"
#include "unit/server/fixture.h"

TEST(a_segment_is_in_one_place_whatever_fails)
{
	for (u32 from = 0; from < SERVERS; from++) {
		for (enum fault fault = 0; fault < FAULTS; fault++) {
			for (u32 until = BEGIN + 1; until <= SEGMENT_STEPS; until++) {
				struct mover mover = MOVER(from);

				start_on_shm();
				make_used_index(from);
				host_open(B, ID, 0);
				ASSERT_EQ(0, advance(&mover, segment_step, until));
				inject(fault, &mover, &of_segment);
				require_intact(0, mover.done > COMMIT ? mover.to : from);
				stop_on_shm();
			}
		}
	}
}

TEST_F(pool, a_recall_waits_for_the_deaf_and_the_dead)
{
	struct mover mover = MOVER(1);

	make_used_index(1);
	host_open(A, ID, 0);
	host_open(B, ID, 0);
	ASSERT_EQ(0, advance(&mover, segment_step, RECALL));
	EXPECT_EQ(0, table_at(0)->paused);

	B->deaf = true;
	EXPECT_EQ(-EAGAIN, segment_step(&mover));
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_RECALL]);
	EXPECT_EQ(1, le32_to_cpu(table_at(0)->paused));
	EXPECT_EQ(-EINVAL, send_verdict(C->home, YONDER_REQ_MOVE_COMMIT, mover.copy, 0));
	host_die(B);
	EXPECT_EQ(-EAGAIN, segment_step(&mover));
	mock_wait(TERM_MS);
	ASSERT_EQ(0, advance(&mover, segment_step, SEGMENT_STEPS));
	require_intact(0, 0);
}

TEST_F(pool, a_claim_withholds_the_key_until_it_is_settled_or_its_mover_dies)
{
	struct made made = make_used_index(1);
	struct yonder_wire_verdict which = { OBJECT, made.key.serial, made.key.nr };
	struct client *user = &B->links[1].client;

	for (u32 dies = 0; dies < 2; dies++) {
		ASSERT_EQ(0, send_verdict(at(1), YONDER_REQ_SEGMENT_CLAIM, which, 0));
		EXPECT_EQ(-EAGAIN, settled(user, KEYS, page, OBJECT));
		if (dies)
			host_die(C);
		else
			send_verdict(at(1), YONDER_REQ_SEGMENT_SETTLE, which, YONDER_WIRE_ASK);
		ASSERT_EQ(0, settled(user, KEYS, page, OBJECT));
		EXPECT_EQ(made.key.addr, reply_of(user, key)->addr);
	}
}

TEST(openers_hear_when_a_paused_segment_is_back)
{
	for (u32 until = RECALL; until <= COMMIT + 1; until++) {
		struct mover mover = MOVER(1);

		mock_start();
		make_used_index(1);
		host_open(B, ID, 0);
		ASSERT_EQ(0, advance(&mover, segment_step, until));
		EXPECT_EQ(until > COMMIT, B->notices[YONDER_NOTICE_UNPAUSED]);
		give_up_segment(&mover);
		EXPECT_EQ(until > RECALL, B->notices[YONDER_NOTICE_UNPAUSED]);
		/* That would have a region's openers fetch its whole table again. */
		EXPECT_EQ(0, B->notices[YONDER_NOTICE_CHANGED]);
		mock_stop_quickly();
	}
}

TEST(openers_hear_when_either_server_loses_the_mover)
{
	for (u32 by_copy = 0; by_copy < 2; by_copy++) {
		struct mover mover = MOVER(1);

		mock_start();
		make_used_index(1);
		host_open(B, ID, 0);
		ASSERT_EQ(0, advance(&mover, segment_step, COPY));
		EXPECT_EQ(0, B->notices[YONDER_NOTICE_UNPAUSED]);
		if (by_copy)
			send_verdict(A->home, YONDER_REQ_SEGMENT_RETIRE, mover.copy,
				     YONDER_WIRE_DOUBT);
		else
			host_hang_up(C, 0);
		mock_wait(0);
		EXPECT_EQ(1, B->notices[YONDER_NOTICE_UNPAUSED]);
		mock_stop_quickly();
	}
}

TEST_F(pool, nothing_changes_a_frozen_segment)
{
	struct made made = make_used_index(1);
	struct mover mover = MOVER(1);
	struct {
		__le64 object, epoch;
		struct yonder_wire_extent extent;
	} __packed batch = { OBJECT, 0, { 0, 0, LE32(NODE_SIZE) } };

	host_open(A, ID, 0);
	ASSERT_EQ(0, advance(&mover, segment_step, COPY));
	EXPECT_EQ(made.key.rkey, mover.source.rkey);
	EXPECT_EQ(NULL, mock_memory(1, &made.key));
	EXPECT_EQ(-ENOSPC, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	EXPECT_EQ(-EAGAIN, settled(A->other, KEYS, page, OBJECT));
	EXPECT_EQ(-EAGAIN, mock_await(A->other, client_post(A->other, YONDER_REQ_FREE, &batch,
							    sizeof(batch)), 2000));
	EXPECT_EQ(-EAGAIN, settled(A->home, LOCK_EXCLUSIVE, id, OBJECT));
	EXPECT_EQ(-EAGAIN, settled(B->home, DROP, id, OBJECT));
	EXPECT_EQ(0, send_verdict(B->other, YONDER_REQ_SEGMENT_SETTLE, mover.original,
				  YONDER_WIRE_KEEP));
	EXPECT_EQ(0, send_verdict(B->other, YONDER_REQ_SEGMENT_SETTLE, mover.original,
				  YONDER_WIRE_ASK));
	EXPECT_EQ(-ENOSPC, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	ASSERT_EQ(0, advance(&mover, segment_step, SEGMENT_STEPS));
	require_intact(0, 0);
}

TEST_F(pool, an_answer_from_before_the_move_thaws_nothing)
{
	struct made made = make_used_index(1);
	struct yonder_wire_header ack;
	struct mover mover = MOVER(1);
	struct host *via = hosts;

	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		host->deaf = true;
	ASSERT_EQ(0, call(A->other, SEGMENT_SETTLE, verdict, OBJECT, made.key.serial, 0,
			  LE32(YONDER_WIRE_ASK)));
	mock_wait(0);
	while (!client_take(via->other, YONDER_WIRE_NOTICE, 0, &scratch))
		ASSERT_LT(++via, hosts + HOSTS);
	ack = scratch.header;

	ASSERT_EQ(0, advance(&mover, segment_step, KEEP));
	host_hang_up(C, 1);
	ack.type = YONDER_WIRE_ACK;
	ack.status = cpu_to_le16(EBUSY);
	client_send(via->other, ack, NULL, 0);
	EXPECT_EQ(-ENOSPC, alloc(B->other, NODES, NODE_SIZE, 1, 0));
}

static struct yonder_redo *redo_of(struct host *host, u32 server)
{
	return (void *)host->links[server].session->redo->slots;
}

static void write_keyed_redo(struct yonder_redo *redo, const struct yonder_wire_key *key, u8 byte)
{
	write_redo(redo, ID, 0, NODE_SIZE, NODE_SIZE, byte);
	redo->generation = key_generation(key);
	redo->sum = LE64(redo_sum(redo));
}

TEST_F(pool, a_torn_node_is_mended_before_it_is_copied)
{
	struct made made = make_used_index(1);
	struct mover mover = MOVER(1);

	write_keyed_redo(redo_of(B, 1), &made.key, BYTE);
	memset(mock_memory(1, &made.key) + NODE_SIZE + 1024, 0, 1024);
	ASSERT_EQ(0, advance(&mover, segment_step, SEGMENT_STEPS));
	EXPECT_TRUE(host_is_fenced(B, 1));
	EXPECT_FALSE(host_is_fenced(A, 1));
	require_intact(0, 0);
}

TEST_F(pool, a_late_redo_record_spares_a_segment_that_came_back)
{
	struct made made = make_used_index(1);
	struct mover away = MOVER(1), back = MOVER(0);

	ASSERT_EQ(0, advance(&away, segment_step, SEGMENT_STEPS));
	ASSERT_EQ(0, advance(&back, segment_step, SEGMENT_STEPS));
	write_keyed_redo(redo_of(B, 1), &made.key, 0);
	host_hang_up(B, 1);
	require_intact(0, 1);
}

TEST(a_late_redo_record_is_void_after_a_restart_too)
{
	struct mover away = MOVER(1), back = MOVER(0);
	struct made made;

	start_on_shm();
	made = make_used_index(1);
	ASSERT_EQ(0, advance(&away, segment_step, SEGMENT_STEPS));
	ASSERT_EQ(0, advance(&back, segment_step, SEGMENT_STEPS));
	write_keyed_redo(redo_of(B, 1), &made.key, 0);
	inject(KILLS_1, &back, &of_segment);
	require_intact(0, 1);
	stop_on_shm();
}

TEST_F(pool, a_freeze_waits_for_workers_and_keeps_them_out)
{
	struct snapshots *snapshots = &servers[1].server.snapshots;
	struct snapshot_reader *reader = snapshots->readers;
	struct mover mover = MOVER(1);
	u64 old = le64_to_cpu(make_used_index(1).key.addr), frozen;
	u8 buf[8];

	mock_wait(0);
	snapshot_enter(snapshots, reader);
	EXPECT_EQ(-EAGAIN, advance(&mover, segment_step, COPY));
	EXPECT_EQ(FREEZE, mover.done);
	snapshot_leave(reader);
	ASSERT_EQ(0, advance(&mover, segment_step, COPY));
	snapshot_enter(snapshots, reader);
	frozen = le64_to_cpu(mover.source.addr);
	EXPECT_FALSE(snapshot_serve_ops.read(reader, old, 8, buf));
	EXPECT_FALSE(snapshot_serve_ops.read(reader, frozen, 8, buf));
	snapshot_leave(reader);

	give_up_segment(&mover);
	mock_wait(1000);
	snapshot_enter(snapshots, reader);
	EXPECT_FALSE(snapshot_serve_ops.read(reader, old, 8, buf));
	EXPECT_TRUE(snapshot_serve_ops.read(reader, frozen, 8, buf));
	snapshot_leave(reader);
}

/* Or the shrink would destroy the original, which has gone, and leave the copy for ever. */
TEST_F(pool, a_shrink_is_refused_if_its_segments_have_moved)
{
	struct mover mover = MOVER(0);
	__le64 serials;

	make_filled_region();
	serials = serials_from(A->home, OBJECT, 0);
	ASSERT_EQ(0, advance(&mover, segment_step, COMMIT));
	EXPECT_EQ(-ESTALE, call(A->home, RESIZE, resize, OBJECT, LE64(SZ_256K), 0, serials));
	ASSERT_EQ(0, advance(&mover, segment_step, SEGMENT_STEPS));
	EXPECT_EQ(-ESTALE, call(A->home, RESIZE, resize, OBJECT, LE64(SZ_256K), 0, serials));
	serials = serials_from(A->home, OBJECT, 0);
	EXPECT_EQ(0, call(A->home, RESIZE, resize, OBJECT, LE64(SZ_256K), 0, serials));
}

TEST_HARNESS_MAIN
