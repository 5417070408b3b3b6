// SPDX-License-Identifier: GPL-2.0-only
/* Moving segments and homes, with each party failing at each step. Host C is the mover. */

#include <sys/mman.h>
#include <linux/string.h>
#include <yonder/wire/lease.h>
#include <yonder/wire/move.h>

#include "fixture.h"

#define NODES		YONDER_WIRE_NODES
#define TAKEN		3		/* nodes */
#define BYTE		0x5a
#define CALM_MS		12000

#define at(server)	(&C->links[server].client)
#define settled(client, op, ...)	mock_await(client, post(client, op, __VA_ARGS__), 2000)

static struct message scratch __aligned(8);

static int judge(struct client *client, u8 op, struct yonder_wire_verdict verdict, u32 fate)
{
	verdict.fate = LE32(fate);
	return mock_await(client, client_post(client, op, &verdict, sizeof(verdict)), 2000);
}

static struct yonder_wire_table *table_at(u32 home)
{
	require(!call(at(home), TABLE, page, OBJECT));
	return reply_of(at(home), table);
}

/* An index with its home on server 0, and one segment in use on @holder. */
static struct made make_used_index(u32 holder)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	made = add_segment(A->home, &A->links[holder].client, SEGMENT(NODES), SETTLED);
	require(!alloc(at(holder), NODES, NODE_SIZE, TAKEN, 0));
	memset(mock_memory(holder, &made.key), BYTE, SZ_256K);
	return made;
}

/* That segment is on @holder alone, whole and usable. */
static void require_intact(u32 home, u32 holder)
{
	struct yonder_wire_table *table = table_at(home);
	struct yonder_wire_segment entry = table->segments[0];
	struct yonder_wire_key *key = reply_of(at(holder), key);

	require(!table->paused && entry.server.id == at(holder)->server.id);
	require(lent_bytes(holder) == SZ_256K && !lent_bytes(!holder));
	require(!call(at(holder), KEYS, page, OBJECT) && key->serial == entry.serial);
	require(!memchr_inv(mock_memory(holder, key), BYTE, SZ_256K));
	require(!alloc(at(holder), NODES, NODE_SIZE, 1, 0));
	require(le32_to_cpu(reply_of(at(holder), extent)->offset) == TAKEN * NODE_SIZE);
}

struct trip {
	u32 from, to, done;
	struct yonder_wire_move move;
	struct yonder_wire_verdict original, copy;
	struct yonder_wire_key source, target;
};

enum { BEGIN, CREATE, RECALL, FREEZE, COPY, COMMIT, KEEP, DESTROY, SEGMENT_STEPS };

static int copy_segment(struct trip *trip)
{
	struct yonder_wire_chunk *piece = (void *)scratch.body;
	struct client *from = at(trip->from);
	int err = call(from, BITMAP, bitmap, OBJECT, trip->copy.nr);

	if (err || host_is_fenced(C, trip->to))
		return err ?: -ECOMM;
	memcpy(mock_memory(trip->to, &trip->target), mock_memory(trip->from, &trip->source),
	       SZ_256K);
	*piece = (struct yonder_wire_chunk){ OBJECT, trip->copy.serial, trip->move.epoch,
					     trip->copy.nr };
	memcpy(piece->bytes, from->reply.body, from->reply.len);
	return client_call(at(trip->to), YONDER_REQ_SEGMENT_MARK, piece,
			   sizeof(*piece) + from->reply.len);
}

static int segment_step(struct trip *trip)
{
	struct client *from = at(trip->from), *to = at(trip->to);
	int err;

	switch (trip->done) {
	case BEGIN:
		trip->original = (struct yonder_wire_verdict){
			OBJECT, table_at(0)->segments[0].serial
		};
		err = settled(C->home, MOVE_BEGIN, segment, OBJECT, trip->original.serial,
			      .server = to->server);
		trip->move = *reply_of(C->home, move);
		trip->copy = (struct yonder_wire_verdict){ OBJECT, trip->move.label.serial };
		return err;
	case CREATE:
		err = client_call(to, YONDER_REQ_SEGMENT_CREATE, &trip->move.label,
				  sizeof(trip->move.label));
		trip->target = *reply_of(to, key);
		return err;
	case RECALL:
		return judge(C->home, YONDER_REQ_MOVE_RECALL, trip->copy, 0);
	case FREEZE:
		err = judge(from, YONDER_REQ_SEGMENT_FREEZE, trip->original, 0);
		trip->source = *reply_of(from, key);
		return err;
	case COPY:
		return copy_segment(trip);
	case COMMIT:
		return judge(C->home, YONDER_REQ_MOVE_COMMIT, trip->copy, 0);
	case KEEP:
		return judge(to, YONDER_REQ_SEGMENT_SETTLE, trip->copy, YONDER_WIRE_KEEP);
	default:
		return judge(from, YONDER_REQ_SEGMENT_SETTLE, trip->original, YONDER_WIRE_DESTROY);
	}
}

enum { LEAVE, CARRY, DEPART, ADOPT, RELABEL, HOME_STEPS };

static int carry_image(struct trip *trip)
{
	struct client *from = at(trip->from);
	u32 offset = 0, total;
	int err;

	do {
		err = call(from, HOME_READ, chunk, OBJECT, trip->copy.serial,
			   .offset = LE32(offset));
		scratch = from->reply;
		total = le32_to_cpu(reply_of(from, chunk)->total);
		offset += scratch.len - sizeof(struct yonder_wire_chunk);
		err = err ?: mock_await(at(trip->to),
					client_post(at(trip->to), YONDER_REQ_HOME_WRITE,
						    scratch.body, scratch.len), 2000);
	} while (!err && offset < total);
	return err;
}

static int home_step(struct trip *trip)
{
	struct client *from = at(trip->from), *to = at(trip->to);
	int err;

	switch (trip->done) {
	case LEAVE:
		err = settled(from, HOME_LEAVE, migration, OBJECT, 0, to->server);
		trip->copy = (struct yonder_wire_verdict){ OBJECT, reply_of(from, chunk)->serial };
		return err;
	case CARRY:
		return carry_image(trip);
	case DEPART:
		return judge(from, YONDER_REQ_MOVE_COMMIT, trip->copy, 0);
	case ADOPT:
		return judge(to, YONDER_REQ_HOME_SETTLE, trip->copy, YONDER_WIRE_KEEP);
	default:
		return call(to, RELABEL, migration, OBJECT, trip->copy.serial, to->server) ?:
		       call(from, RELABEL, migration, OBJECT, trip->copy.serial, to->server);
	}
}

/* Go on to just before step @until. A connection that has ended answers nothing. */
static int travel(struct trip *trip, int (*step)(struct trip *trip), u32 until)
{
	int err = 0;

	while (trip->done < until && !(err = step(trip)))
		trip->done++;
	return err;
}

#define TRIP(source)	((struct trip){ .from = (source), .to = !(source) })

static void settle_by_asking(struct trip *trip)
{
	judge(at(trip->to), YONDER_REQ_SEGMENT_SETTLE, trip->copy, YONDER_WIRE_ASK);
	judge(at(trip->from), YONDER_REQ_SEGMENT_SETTLE, trip->original, YONDER_WIRE_ASK);
}

static void give_up_segment(struct trip *trip)
{
	call(at(0), MOVE_CANCEL, id, OBJECT);
	settle_by_asking(trip);
}

static void give_up_home(struct trip *trip)
{
	call(at(trip->from), MOVE_CANCEL, id, OBJECT);
	judge(at(trip->to), YONDER_REQ_HOME_SETTLE, trip->copy, YONDER_WIRE_ASK);
}

/* A kind of move. */
struct journey {
	int (*step)(struct trip *trip);
	u32 steps;
	void (*give_up)(struct trip *trip);
};

static const struct journey of_segment = { segment_step, SEGMENT_STEPS, give_up_segment };
static const struct journey of_home = { home_step, HOME_STEPS, give_up_home };

static void reconnect_mover(void)
{
	for (u32 server = 0; server < SERVERS; server++)
		if (host_is_fenced(C, server))
			host_connect(C, server);
}

enum fault { GIVES_UP, DIES, FREEZES, LOSES_0, LOSES_1, KILLS_0, KILLS_1, FAULTS };

static char shm_names[SERVERS][32];

static void start_on_shm(void)
{
	for (u32 server = 0; server < SERVERS; server++) {
		snprintf(shm_names[server], sizeof(*shm_names), "moves-%d-%u", getpid(), server);
		mock_stores[server] = (struct store_config){
			.kind = &shm_store, .argument = shm_names[server], .size = STORE_SIZE,
		};
	}
	mock_start();
}

static void stop_on_shm(void)
{
	char paths[SERVERS][PATH_MAX];

	for (u32 server = 0; server < SERVERS; server++)
		strcpy(paths[server], servers[server].store.path);
	mock_stop_quickly();
	for (u32 server = 0; server < SERVERS; server++)
		require(!unlink(paths[server]));
}

/* A mover that lives goes on as far as it can, and then gives up. */
static void suffer(enum fault fault, struct trip *trip, const struct journey *journey)
{
	if (fault == DIES)
		host_die(C);
	C->frozen |= fault == FREEZES;
	if (fault == KILLS_0 || fault == KILLS_1) {
		mock_kill(fault - KILLS_0);
		mock_restart(fault - KILLS_0);
		host_hang_up(C, fault - KILLS_0);
	} else if (fault == LOSES_0 || fault == LOSES_1) {
		host_hang_up(C, fault - LOSES_0);
	}
	if (fault == GIVES_UP || (!C->frozen && travel(trip, journey->step, journey->steps)))
		journey->give_up(trip);
	mock_wait(CALM_MS);
	reconnect_mover();
}

TEST(a_segment_is_in_one_place_whatever_fails)
{
	for (u32 from = 0; from < SERVERS; from++) {
		for (enum fault fault = 0; fault < FAULTS; fault++) {
			for (u32 until = BEGIN + 1; until <= SEGMENT_STEPS; until++) {
				struct trip trip = TRIP(from);

				start_on_shm();
				make_used_index(from);
				host_open(B, ID, 0);
				ASSERT_EQ(0, travel(&trip, segment_step, until));
				suffer(fault, &trip, &of_segment);
				require_intact(0, trip.done > COMMIT ? trip.to : from);
				stop_on_shm();
			}
		}
	}
}

static bool is_home(u32 server)
{
	return !call(at(server), LOOKUP, name, OBJECT) &&
	       reply_of(at(server), object)->home.id == at(server)->server.id;
}

TEST(a_home_is_in_one_place_whatever_fails)
{
	for (u32 holder = 0; holder < SERVERS; holder++) {
		for (enum fault fault = 0; fault < FAULTS; fault++) {
			for (u32 until = LEAVE + 1; until <= HOME_STEPS; until++) {
				struct trip trip = TRIP(0);
				u32 home;

				start_on_shm();
				make_used_index(holder);
				host_open(B, ID, 0);
				ASSERT_EQ(0, travel(&trip, home_step, until));
				suffer(fault, &trip, &of_home);
				home = trip.done > DEPART;
				EXPECT_TRUE(is_home(home) && !is_home(!home));
				require_intact(home, holder);

				/* The next mover hears what is left to do, and can go on. */
				EXPECT_EQ(home && trip.done < HOME_STEPS ? 0 : -ENOENT,
					  client_call(at(0), YONDER_REQ_MIGRATION, NULL, 0));
				trip = TRIP(home);
				EXPECT_EQ(0, travel(&trip, home_step, HOME_STEPS));
				EXPECT_TRUE(is_home(!home));
				stop_on_shm();
			}
		}
	}
}

/* An index that lies wholly on server 0, in two segments, on its way to server 1. */
#define PARTS	2

static struct trip parts[PARTS];

static void make_whole_index(void)
{
	struct made second;

	make_used_index(0);
	require(!alloc(at(0), NODES, NODE_SIZE, SZ_256K / NODE_SIZE - TAKEN, 0));
	second = add_segment(A->home, A->home, SEGMENT(NODES), SETTLED);
	memset(mock_memory(0, &second.key), BYTE, SZ_256K);
	require(!alloc(at(0), NODES, NODE_SIZE, TAKEN, 0));
}

static int begin_whole(struct trip *trip)
{
	struct client *from = at(trip->from);
	int err;

	for (u32 nr = 0; nr < PARTS; nr++) {
		parts[nr] = TRIP(trip->from);
		parts[nr].original = (struct yonder_wire_verdict){
			OBJECT, table_at(trip->from)->segments[nr].serial, LE32(nr)
		};
	}
	err = settled(from, MOVE_BEGIN, segment, OBJECT, .nr = LE32(YONDER_WIRE_WHOLE),
		      .server = at(trip->to)->server);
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

static int whole_step(struct trip *trip)
{
	u32 part = whole_steps[trip->done].part, step = whole_steps[trip->done].step;
	struct trip home = *trip;
	int err;

	if (!trip->done)
		return begin_whole(trip);
	if (part != HOME) {
		parts[part].done = step;
		return segment_step(&parts[part]);
	}
	home.done = step;
	err = home_step(&home);
	trip->copy = home.copy;
	return err;
}

static void give_up_whole(struct trip *trip)
{
	give_up_home(trip);
	for (u32 nr = 0; nr < PARTS; nr++)
		settle_by_asking(&parts[nr]);
}

static const struct journey of_whole = { whole_step, WHOLE_STEPS, give_up_whole };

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
			struct trip trip = TRIP(0);

			start_on_shm();
			make_whole_index();
			host_open(B, ID, 0);
			ASSERT_EQ(0, travel(&trip, whole_step, until));
			suffer(fault, &trip, &of_whole);
			require_whole(trip.done > WHOLE_DEPART);
			stop_on_shm();
		}
	}
}

TEST(a_whole_object_outlives_a_target_that_loses_its_memory_on_the_way)
{
	for (u32 until = 1; until <= WHOLE_CARRY; until++) {
		struct trip trip = TRIP(0);

		mock_start();
		make_whole_index();
		ASSERT_EQ(0, travel(&trip, whole_step, until));
		mock_restart(1);
		suffer(GIVES_UP, &trip, &of_whole);
		require_whole(0);
		mock_stop_quickly();
	}
}

TEST_F(pool, a_whole_move_leaves_no_segment_behind)
{
	struct trip trip = TRIP(0);

	make_whole_index();
	ASSERT_EQ(0, travel(&trip, whole_step, WHOLE_LEAVE));
	EXPECT_EQ(-EAGAIN, settled(A->home, SEGMENT_BEGIN, segment, OBJECT,
				   .server = A->home->server));
	EXPECT_EQ(-EINVAL, settled(C->home, MOVE_RECALL, verdict, OBJECT,
				   LE64(le64_to_cpu(parts[0].copy.serial) - 1)));
	ASSERT_EQ(0, travel(&trip, whole_step, WHOLE_CARRY));
	ASSERT_EQ(0, judge(C->other, YONDER_REQ_SEGMENT_SETTLE, parts[1].copy,
			   YONDER_WIRE_DESTROY));
	EXPECT_EQ(-ESTALE, whole_step(&trip));
	suffer(GIVES_UP, &trip, &of_whole);
	require_whole(0);
}

/* The pause can be long, and listings must not wait for it. */
TEST_F(pool, an_object_can_be_listed_while_it_moves_whole)
{
	struct trip trip = TRIP(0);

	make_whole_index();
	ASSERT_EQ(0, travel(&trip, whole_step, WHOLE_CARRY));
	EXPECT_TRUE(is_home(0));
	EXPECT_EQ(A->home->server.id, table_at(0)->segments[0].server.id);
	EXPECT_EQ(0, call(A->home, LEASES, page, OBJECT));
	EXPECT_EQ(0, call(A->home, OPENERS, page, OBJECT));
	EXPECT_EQ(-EREMOTE, settled(A->home, OPEN, open, OBJECT));
}

TEST_F(pool, a_whole_move_waits_out_a_host_that_has_gone)
{
	struct trip trip = TRIP(0);

	make_whole_index();
	host_open(B, ID, 0);
	host_die(B);
	EXPECT_EQ(-EAGAIN, travel(&trip, whole_step, WHOLE_STEPS));
	EXPECT_EQ(WHOLE_LEAVE, trip.done);
	mock_wait(TERM_MS);
	ASSERT_EQ(0, travel(&trip, whole_step, WHOLE_STEPS));
	require_whole(1);
}

TEST_F(pool, a_recall_waits_for_the_deaf_and_the_dead)
{
	struct trip trip = TRIP(1);

	make_used_index(1);
	host_open(A, ID, 0);
	host_open(B, ID, 0);
	ASSERT_EQ(0, travel(&trip, segment_step, RECALL));
	EXPECT_EQ(0, table_at(0)->paused);

	B->deaf = true;
	EXPECT_EQ(-EAGAIN, segment_step(&trip));
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_RECALL]);
	EXPECT_EQ(1, le32_to_cpu(table_at(0)->paused));
	EXPECT_EQ(-EINVAL, judge(C->home, YONDER_REQ_MOVE_COMMIT, trip.copy, 0));
	host_die(B);
	EXPECT_EQ(-EAGAIN, segment_step(&trip));
	mock_wait(TERM_MS);
	ASSERT_EQ(0, travel(&trip, segment_step, SEGMENT_STEPS));
	require_intact(0, 0);
}

TEST(openers_hear_when_a_paused_segment_is_back)
{
	for (u32 until = RECALL; until <= COMMIT + 1; until++) {
		struct trip trip = TRIP(1);

		mock_start();
		make_used_index(1);
		host_open(B, ID, 0);
		ASSERT_EQ(0, travel(&trip, segment_step, until));
		EXPECT_EQ(until > COMMIT, B->notices[YONDER_NOTICE_CHANGED]);
		give_up_segment(&trip);
		EXPECT_EQ(until > RECALL, B->notices[YONDER_NOTICE_CHANGED]);
		mock_stop_quickly();
	}
}

TEST_F(pool, nothing_changes_a_frozen_segment)
{
	struct made made = make_used_index(1);
	struct trip trip = TRIP(1);
	struct {
		__le64 object, epoch;
		struct yonder_wire_extent extent;
	} __packed batch = { OBJECT, 0, { 0, 0, LE32(NODE_SIZE) } };

	host_open(A, ID, 0);
	ASSERT_EQ(0, travel(&trip, segment_step, COPY));
	EXPECT_EQ(made.key.rkey, trip.source.rkey);
	EXPECT_EQ(NULL, mock_memory(1, &made.key));
	EXPECT_EQ(-ENOSPC, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	EXPECT_EQ(-EAGAIN, settled(A->other, KEYS, page, OBJECT));
	EXPECT_EQ(-EAGAIN, mock_await(A->other, client_post(A->other, YONDER_REQ_FREE, &batch,
							    sizeof(batch)), 2000));
	EXPECT_EQ(-EAGAIN, settled(A->home, LOCK_EXCLUSIVE, id, OBJECT));
	EXPECT_EQ(-EAGAIN, settled(B->home, DROP, id, OBJECT));
	EXPECT_EQ(0, judge(B->other, YONDER_REQ_SEGMENT_SETTLE, trip.original, YONDER_WIRE_KEEP));
	EXPECT_EQ(0, judge(B->other, YONDER_REQ_SEGMENT_SETTLE, trip.original, YONDER_WIRE_ASK));
	EXPECT_EQ(-ENOSPC, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	ASSERT_EQ(0, travel(&trip, segment_step, SEGMENT_STEPS));
	require_intact(0, 0);
}

TEST_F(pool, an_answer_from_before_the_move_thaws_nothing)
{
	struct made made = make_used_index(1);
	struct yonder_wire_header ack;
	struct trip trip = TRIP(1);
	struct host *via = hosts;

	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		host->deaf = true;
	ASSERT_EQ(0, call(A->other, SEGMENT_SETTLE, verdict, OBJECT, made.key.serial, 0,
			  LE32(YONDER_WIRE_ASK)));
	mock_wait(0);
	while (!client_take(via->other, YONDER_WIRE_NOTICE, 0, &scratch))
		ASSERT_LT(++via, hosts + HOSTS);
	ack = scratch.header;

	ASSERT_EQ(0, travel(&trip, segment_step, KEEP));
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
	struct trip trip = TRIP(1);

	write_keyed_redo(redo_of(B, 1), &made.key, BYTE);
	memset(mock_memory(1, &made.key) + NODE_SIZE + 1024, 0, 1024);
	ASSERT_EQ(0, travel(&trip, segment_step, SEGMENT_STEPS));
	EXPECT_TRUE(host_is_fenced(B, 1));
	EXPECT_FALSE(host_is_fenced(A, 1));
	require_intact(0, 0);
}

TEST_F(pool, a_late_redo_record_spares_a_segment_that_came_back)
{
	struct made made = make_used_index(1);
	struct trip away = TRIP(1), back = TRIP(0);

	ASSERT_EQ(0, travel(&away, segment_step, SEGMENT_STEPS));
	ASSERT_EQ(0, travel(&back, segment_step, SEGMENT_STEPS));
	write_keyed_redo(redo_of(B, 1), &made.key, 0);
	host_hang_up(B, 1);
	require_intact(0, 1);
}

TEST(a_late_redo_record_is_void_after_a_restart_too)
{
	struct trip away = TRIP(1), back = TRIP(0);
	struct made made;

	start_on_shm();
	made = make_used_index(1);
	ASSERT_EQ(0, travel(&away, segment_step, SEGMENT_STEPS));
	ASSERT_EQ(0, travel(&back, segment_step, SEGMENT_STEPS));
	write_keyed_redo(redo_of(B, 1), &made.key, 0);
	suffer(KILLS_1, &back, &of_segment);
	require_intact(0, 1);
	stop_on_shm();
}

TEST_F(pool, a_freeze_waits_for_workers_and_keeps_them_out)
{
	struct views *views = &servers[1].server.views;
	struct viewer *viewer = views->viewers;
	struct trip trip = TRIP(1);
	u64 old = le64_to_cpu(make_used_index(1).key.addr), frozen;
	u8 buf[8];

	mock_wait(0);
	view_enter(views, viewer);
	EXPECT_EQ(-EAGAIN, travel(&trip, segment_step, COPY));
	EXPECT_EQ(FREEZE, trip.done);
	view_leave(viewer);
	ASSERT_EQ(0, travel(&trip, segment_step, COPY));
	view_enter(views, viewer);
	frozen = le64_to_cpu(trip.source.addr);
	EXPECT_FALSE(view_serve_ops.read(viewer, old, 8, buf));
	EXPECT_FALSE(view_serve_ops.read(viewer, frozen, 8, buf));
	view_leave(viewer);

	give_up_segment(&trip);
	mock_wait(1000);
	view_enter(views, viewer);
	EXPECT_FALSE(view_serve_ops.read(viewer, old, 8, buf));
	EXPECT_TRUE(view_serve_ops.read(viewer, frozen, 8, buf));
	view_leave(viewer);
}

static int open_region_as(struct client *client, u32 mode, __le64 owner_epoch)
{
	return settled(client, OPEN, open, OBJECT, 0, owner_epoch, LE32(mode),
		       LE32(YONDER_WIRE_OPEN_CLEAN));
}

static int open_region(struct client *client, __le64 owner_epoch)
{
	return open_region_as(client, YONDER_LEASE_EXCLUSIVE, owner_epoch);
}

TEST(an_open_waits_for_the_move_of_a_home_to_end)
{
	for (int commit = 0; commit < 2; commit++) {
		struct trip trip = TRIP(0);
		u64 tag;

		mock_start();
		make_index(YONDER_LEASES_AUTO);
		host_open(B, ID, 0);
		B->deaf = true;
		EXPECT_EQ(-EAGAIN, home_step(&trip));
		/* Its ack may be waiting for this request. */
		EXPECT_EQ(-EREMOTE, call(B->home, WANT, want, OBJECT));
		B->deaf = false;
		ASSERT_EQ(0, travel(&trip, home_step, DEPART));

		tag = post(B->home, OPEN, open, OBJECT);
		EXPECT_EQ(UNANSWERED, mock_await(B->home, tag, YONDER_WIRE_WAIT_MS / 2));
		if (commit)
			require(!home_step(&trip));
		else
			give_up_home(&trip);
		EXPECT_EQ(commit ? -EREMOTE : 0, mock_await(B->home, tag, 0));
		mock_stop_quickly();
	}
}

TEST_F(pool, a_writer_keeps_its_region_when_the_home_moves)
{
	struct trip trip = TRIP(0);
	__le64 owner_epoch;

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region(A->home, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	A->deaf = true;
	EXPECT_EQ(-EAGAIN, home_step(&trip));
	A->deaf = false;
	ASSERT_EQ(0, travel(&trip, home_step, DEPART));
	EXPECT_EQ(1, A->notices[YONDER_NOTICE_REOPEN]);
	EXPECT_EQ(-EREMOTE, open_region(A->home, owner_epoch));
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));

	EXPECT_EQ(-EREMOTE, open_region(A->home, owner_epoch));
	EXPECT_EQ(-EREMOTE, call(B->home, DROP, id, OBJECT));
	EXPECT_EQ(-EAGAIN, open_region(B->other, 0));
	EXPECT_EQ(0, open_region(A->other, owner_epoch));
	EXPECT_EQ(-EBUSY, open_region(B->other, 0));
}

TEST_F(pool, a_dead_lease_holder_is_waited_out_at_the_new_home)
{
	struct trip trip = TRIP(0);

	make_used_index(0);
	host_open(A, ID, 0);
	ASSERT_EQ(0, settled(A->home, WANT, want, OBJECT, LE32(YONDER_WIRE_WRITING)));
	host_hang_up(A, 0);
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));
	host_connect(A, 0);

	ASSERT_EQ(0, call(B->other, OPEN, open, OBJECT));
	EXPECT_EQ(-EAGAIN, settled(B->other, WANT, want, OBJECT, LE32(YONDER_WIRE_READING)));
	mock_wait(TERM_MS);
	EXPECT_EQ(0, settled(B->other, WANT, want, OBJECT, LE32(YONDER_WIRE_READING)));
	EXPECT_TRUE(host_is_fenced(A, 0));
}

static int want_to_write(struct client *client)
{
	return settled(client, WANT, want, OBJECT, LE32(YONDER_WIRE_WRITING));
}

/* A writes to an index that lies on server 1, and loses only its home, which then moves there. */
static void inherit_a_holder(void)
{
	struct trip trip = TRIP(0);

	make_used_index(1);
	host_open(A, ID, 0);
	require(!want_to_write(A->home) && A->modes[0] == YONDER_LEASE_EXCLUSIVE);
	host_hang_up(A, 0);
	require(!travel(&trip, home_step, HOME_STEPS));
}

/* Has B get the keys at server 1. The mock dies if it does while A's lease lasts. */
static void succeed_the_holder(void)
{
	require(!call(B->other, OPEN, open, OBJECT));
	while (want_to_write(B->other))
		require(clock_ms < A->valid_until + FENCE_MS);
	require(B->modes[0] == YONDER_LEASE_EXCLUSIVE && clock_ms >= A->valid_until);
}

TEST_F(pool, an_inherited_holder_is_fenced_at_the_new_home_too)
{
	inherit_a_holder();
	succeed_the_holder();
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST_F(pool, an_inherited_lease_outlasts_a_reconnect_to_the_new_home)
{
	inherit_a_holder();
	host_hang_up(A, 1);
	host_connect(A, 1);
	succeed_the_holder();
	EXPECT_TRUE(host_is_fenced(A, 1));
}

TEST(an_inherited_lease_outlasts_a_restart_of_the_new_home)
{
	start_on_shm();
	inherit_a_holder();
	mock_kill(1);
	mock_restart(1);
	succeed_the_holder();
	EXPECT_TRUE(host_is_fenced(A, 1));
	stop_on_shm();
}

TEST_F(pool, an_inherited_holder_that_opens_again_is_spared)
{
	inherit_a_holder();
	memset(A->modes, 0, sizeof(A->modes));
	ASSERT_EQ(0, call(A->other, OPEN, open, OBJECT));
	ASSERT_EQ(0, call(B->other, OPEN, open, OBJECT));
	EXPECT_EQ(0, want_to_write(B->other));
	EXPECT_FALSE(host_is_fenced(A, 1));
}

/* Whichever step the mover freezes at, B asks for the region before its user A does. */
TEST(a_frozen_mover_costs_no_user_its_region)
{
	for (u32 mode = YONDER_LEASE_SHARED; mode <= YONDER_LEASE_EXCLUSIVE; mode++) {
		for (u32 until = LEAVE + 1; until <= ADOPT; until++) {
			struct trip trip = TRIP(0);
			u32 home = until > DEPART;
			__le64 owner_epoch;

			mock_start();
			make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
			ASSERT_EQ(0, open_region_as(A->home, mode, 0));
			owner_epoch = reply_of(A->home, object)->owner_epoch;
			ASSERT_EQ(0, travel(&trip, home_step, until));
			C->frozen = true;
			mock_wait(FENCE_MS + 100);

			EXPECT_EQ(-EAGAIN, open_region(&B->links[home].client, 0));
			EXPECT_EQ(0, open_region_as(&A->links[home].client, mode, owner_epoch));
			mock_stop_quickly();
		}
	}
}

TEST_F(pool, a_slow_reader_costs_no_other_its_region)
{
	struct trip trip = TRIP(0);
	__le64 owner_epoch;

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region_as(A->home, YONDER_LEASE_READ, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	ASSERT_EQ(0, open_region_as(B->home, YONDER_LEASE_READ, 0));
	B->deaf = true;
	EXPECT_EQ(-EAGAIN, home_step(&trip));
	mock_wait(2 * TERM_MS);
	B->deaf = false;
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));

	EXPECT_EQ(-EAGAIN, open_region(B->other, 0));
	EXPECT_EQ(0, open_region_as(A->other, YONDER_LEASE_READ, owner_epoch));
}

/* Who has had the region is remembered in the home's image, and in the store. */
TEST(a_cut_off_writer_resumes_after_a_read_a_move_and_a_restart)
{
	struct trip trip = TRIP(0);
	__le64 owner_epoch;

	start_on_shm();
	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region(A->home, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	host_die(A);
	mock_wait(FENCE_MS);
	ASSERT_EQ(0, open_region_as(B->home, YONDER_LEASE_READ, 0));
	ASSERT_EQ(0, call(B->home, CLOSE, close, OBJECT));
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));
	mock_kill(1);
	mock_restart(1);
	host_connect(A, 1);
	EXPECT_EQ(0, open_region(A->other, owner_epoch));
	stop_on_shm();
}

/* A region of one segment on server 0, which is its home. */
static void make_filled_region(void)
{
	struct yonder_wire_segment band = SEGMENT(YONDER_WIRE_BYTES, .size = LE32(SZ_256K),
						  .width = cpu_to_le16(1));

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	add_segment(A->home, A->home, band, CREATED);
	require(!call(A->home, RESIZE, resize, OBJECT, 0, LE64(SZ_256K)));
}

/* Or the shrink would destroy the original, which has gone, and leave the copy for ever. */
TEST_F(pool, a_shrink_is_refused_if_its_segments_have_moved)
{
	struct trip trip = TRIP(0);
	__le64 serials;

	make_filled_region();
	serials = serials_from(A->home, OBJECT, 0);
	ASSERT_EQ(0, travel(&trip, segment_step, COMMIT));
	EXPECT_EQ(-ESTALE, call(A->home, RESIZE, resize, OBJECT, LE64(SZ_256K), 0, serials));
	ASSERT_EQ(0, travel(&trip, segment_step, SEGMENT_STEPS));
	EXPECT_EQ(-ESTALE, call(A->home, RESIZE, resize, OBJECT, LE64(SZ_256K), 0, serials));
	serials = serials_from(A->home, OBJECT, 0);
	EXPECT_EQ(0, call(A->home, RESIZE, resize, OBJECT, LE64(SZ_256K), 0, serials));
}

TEST_F(pool, a_writer_that_ends_as_its_home_moves_is_fenced_only_if_unclean)
{
	make_filled_region();
	for (u32 from = 0; from < SERVERS; from++) {
		struct trip trip = TRIP(from);

		ASSERT_EQ(0, open_region(&A->links[from].client, 0));
		A->unclean = from;
		ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));
		mock_wait(FENCE_MS);
		ASSERT_EQ(0, open_region(&B->links[trip.to].client, 0));
		ASSERT_EQ(0, call(&B->links[trip.to].client, CLOSE, close, OBJECT));
		EXPECT_EQ(A->unclean, host_is_fenced(A, 0));
	}
}

TEST_F(pool, a_large_table_arrives_whole)
{
	struct trip trip = TRIP(0);

	make_index(YONDER_LEASES_AUTO);
	for (u32 i = 0; i < 200; i++) {
		struct made made = add_segment(A->home, A->other, SEGMENT(NODES), BEGUN);

		if (!i)
			EXPECT_EQ(-EAGAIN, home_step(&trip));
		made.segment.size = LE32(SZ_64K);
		ASSERT_EQ(0, client_call(A->home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
					 sizeof(made.segment)));
	}
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));
	ASSERT_TRUE(is_home(1));
	EXPECT_EQ(200, le32_to_cpu(reply_of(C->other, object)->segments));
}

TEST_F(pool, a_name_is_never_free_while_its_home_moves)
{
	struct trip trip = TRIP(0);

	make_index(YONDER_LEASES_AUTO);
	ASSERT_EQ(0, call(B->other, RESERVE, name, LE64(99), "index"));
	EXPECT_EQ(-EAGAIN, travel(&trip, home_step, DEPART));
	EXPECT_EQ(-EEXIST, call(B->home, RESERVE, name, LE64(99), "index"));
	ASSERT_EQ(0, call(B->other, UNRESERVE, name, LE64(99), "index"));

	ASSERT_EQ(0, travel(&trip, home_step, ADOPT));
	EXPECT_EQ(-EREMOTE, call(B->home, LOOKUP, name, 0, "index"));
	EXPECT_EQ(-EAGAIN, settled(B->other, LOOKUP, name, 0, "index"));
	EXPECT_EQ(-EAGAIN, settled(B->other, RESERVE, name, LE64(99), "index"));
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));
	EXPECT_EQ(-EEXIST, call(B->other, RESERVE, name, LE64(99), "index"));

	ASSERT_EQ(0, call(B->other, DROP, id, OBJECT));
	ASSERT_EQ(0, call(B->home, PURGE, id, OBJECT));
	EXPECT_EQ(-ENOENT, call(B->home, LOOKUP, name, 0, "index"));
}

TEST_F(pool, a_stale_or_damaged_image_is_refused)
{
	struct yonder_wire_chunk *piece = (void *)scratch.body;
	struct yonder_store_image *image = (void *)piece->bytes;
	struct trip trip = TRIP(0);

	make_used_index(0);
	ASSERT_EQ(0, travel(&trip, home_step, ADOPT));
#define WRITE(len)	client_call(B->other, YONDER_REQ_HOME_WRITE, piece, len)
	EXPECT_EQ(-ESTALE, WRITE(scratch.len));
	piece->serial = LE64(1000);
	image->version++;
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	image->version--;
	/* A restart would refuse a store with this table. */
	((struct yonder_store_object *)(image + 1))->table[0].segment.space =
		LE32(YONDER_WIRE_BYTES);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	image->entries = LE32(~0U);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	piece->total = LE32(4);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	EXPECT_EQ(-EINVAL, WRITE(sizeof(*piece) + 4));
	piece->offset = LE32(8);
	EXPECT_EQ(-EINVAL, WRITE(scratch.len));
	ASSERT_EQ(0, travel(&trip, home_step, HOME_STEPS));
	require_intact(1, 0);
}

#define RIVAL	LE64(8)

static int create_rival(struct client *home, __le64 apart_from)
{
	require(!call(home, RESERVE, name, RIVAL, "rival"));
	return call(home, CREATE, object, RIVAL, "rival", home->server, LE32(YONDER_KIND_REGION),
		    .apart_from = apart_from);
}

static int place_rival(struct client *holder)
{
	return call(holder, SEGMENT_CREATE, label, RIVAL, LE64(1), 0, LE32(SZ_64K),
		    .space = LE32(YONDER_WIRE_BYTES), .apart_from = OBJECT, .name = "rival",
		    .home = { LE64(1), "2" });
}

/* Each side has found server 1 free of the other, and the first to get there has it. */
TEST(regions_that_keep_apart_do_not_meet_in_a_move)
{
	for (u32 i = 0; i < 4; i++) {
		const struct journey *journey = i % 2 ? &of_home : &of_segment;
		u32 arrival = i % 2 ? CARRY : CREATE;
		struct trip trip = TRIP(0);
		bool mover_first = i / 2;

		mock_start();
		make_filled_region();
		ASSERT_EQ(0, travel(&trip, journey->step, arrival + mover_first));
		EXPECT_EQ(mover_first ? -ENOSPC : 0, place_rival(B->other));
		if (mover_first)
			EXPECT_EQ(-ENOSPC, create_rival(B->other, OBJECT));
		EXPECT_EQ(mover_first ? 0 : -ENOSPC, travel(&trip, journey->step, journey->steps));
		mock_stop_quickly();
	}
}

TEST_F(pool, a_region_that_is_being_made_keeps_its_rival_out)
{
	struct trip trip = TRIP(0);

	make_filled_region();
	ASSERT_EQ(0, create_rival(B->other, OBJECT));
	EXPECT_EQ(-ENOSPC, travel(&trip, segment_step, SEGMENT_STEPS));
	EXPECT_STREQ("'region' must keep apart from 'rival', which has come here; try again",
		     why(C->other));
}

TEST_F(pool, swap_stays_off_the_hosts_that_use_it)
{
	ASSERT_EQ(0, call(A->home, RESERVE, name, OBJECT, "swap"));
	ASSERT_EQ(0, call(A->home, CREATE, object, OBJECT, "swap", A->home->server,
			  LE32(YONDER_KIND_REGION), .placement = LE32(YONDER_WIRE_SWAP)));
	ASSERT_EQ(0, call(A->home, COMMIT, commit, OBJECT));
	EXPECT_EQ(-EDEADLK, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host1"));
	EXPECT_EQ(-EDEADLK, call(C->home, HOME_FITS, fit, OBJECT, "mock:9663", "renamed"));
	EXPECT_EQ(0, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host2"));
	ASSERT_EQ(0, open_region(B->home, 0));
	EXPECT_EQ(-EDEADLK, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host2"));

	/* A name that the lender has too tells nothing. */
	strcpy(servers[0].config.host, "host2");
	EXPECT_EQ(0, call(C->home, HOME_FITS, fit, OBJECT, "192.0.2.9:1", "host2"));
}

static int drain(struct client *client, u32 step)
{
	return call(client, DRAIN, drain, 0, LE32(step));
}

static bool is_closed(u32 server)
{
	return le32_to_cpu(client_status(&A->links[server].client).flags) & YONDER_WIRE_CLOSED;
}

TEST_F(pool, a_server_is_closed_while_it_is_drained_and_after)
{
	struct trip trip = TRIP(1);

	make_used_index(1);
	ASSERT_EQ(0, drain(B->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-EBUSY, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-ENOSPC, call(A->other, SEGMENT_CREATE, label, OBJECT, LE64(99), LE32(99),
				LE32(SZ_64K), .space = LE32(YONDER_WIRE_VALUES), .name = "index",
				.home = A->home->server));
	host_die(B);
	EXPECT_FALSE(is_closed(1));

	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-EBUSY, drain(C->other, YONDER_WIRE_DRAIN_FINISH));
	ASSERT_EQ(0, travel(&trip, segment_step, SEGMENT_STEPS));
	EXPECT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_FINISH));
	host_die(C);
	EXPECT_TRUE(is_closed(1));
	EXPECT_EQ(0, call(A->other, LEND, id, LE64(STORE_SIZE)));
	EXPECT_FALSE(is_closed(1));
}

TEST_F(pool, a_server_that_gives_up_its_surplus_stays_open_but_has_one_mover)
{
	ASSERT_EQ(0, drain(B->other, YONDER_WIRE_DRAIN_BALANCE));
	EXPECT_FALSE(is_closed(1));
	EXPECT_EQ(-EBUSY, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_EQ(-EINVAL, drain(B->other, YONDER_WIRE_DRAIN_FINISH));
	ASSERT_EQ(0, drain(B->other, YONDER_WIRE_DRAIN_END));
	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	EXPECT_TRUE(is_closed(1));
	EXPECT_EQ(-EBUSY, drain(B->other, YONDER_WIRE_DRAIN_BALANCE));
}

TEST_F(pool, a_server_lends_more_or_less_but_never_less_than_it_holds)
{
	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->other, SEGMENT(NODES, .size = LE32(2 * SZ_1M)), SETTLED);
	ASSERT_EQ(0, alloc(A->other, NODES, NODE_SIZE, 1, 0));
	EXPECT_EQ(-EBUSY, call(C->other, LEND, id, LE64(SZ_1M)));
	EXPECT_EQ(-EINVAL, call(C->other, LEND, id, LE64(~0ULL)));
	EXPECT_EQ(0, call(C->other, LEND, id, LE64(2 * SZ_1M)));
	EXPECT_EQ(0, client_status(C->other).free);
	EXPECT_EQ(0, call(C->other, LEND, id, LE64(5 * STORE_SIZE)));
	EXPECT_EQ(5 * STORE_SIZE - 2 * SZ_1M, le64_to_cpu(client_status(C->other).free));
	servers[1].config.lockable = STORE_SIZE;
	EXPECT_EQ(-EPERM, call(C->other, LEND, id, LE64(6 * STORE_SIZE)));
}

TEST_F(pool, a_stopping_server_asks_each_host_until_one_drains_it)
{
	struct server *server = &servers[1].server;
	struct trip trip = TRIP(1);

	make_used_index(1);
	server_begin_stopping(server);
	servers[1].due = 0;
	mock_wait(60000);
	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		EXPECT_LT(0, host->notices[YONDER_NOTICE_EVACUATE]);
	EXPECT_FALSE(server_may_stop(server));
	EXPECT_EQ(-ESHUTDOWN, call(C->other, LEND, id, LE64(STORE_SIZE)));

	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_BEGIN));
	ASSERT_EQ(0, travel(&trip, segment_step, SEGMENT_STEPS));
	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_FINISH));
	EXPECT_FALSE(server_may_stop(server));
	ASSERT_EQ(0, drain(C->other, YONDER_WIRE_DRAIN_END));
	EXPECT_TRUE(server_may_stop(server));
}

TEST(a_server_whose_store_lasts_stops_without_a_mover)
{
	start_on_shm();
	make_used_index(1);
	server_begin_stopping(&servers[1].server);
	servers[1].due = 0;
	mock_wait(29000);
	EXPECT_FALSE(server_may_stop(&servers[1].server));
	mock_wait(1000);
	EXPECT_TRUE(server_may_stop(&servers[1].server));
	stop_on_shm();
}

TEST_HARNESS_MAIN
