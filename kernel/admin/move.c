// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "admin/move.h"
#include "base/deadline.h"
#include "cluster/listing.h"
#include "cluster/lookup.h"
#include "cluster/sync.h"

/* Never abandoned, so that no step can take effect after the one that undoes it. */
static int ask(struct yonder_mover *mover, const struct yonder_peer *peer, u32 op,
	       const void *request, u32 len, void *reply, u32 reply_len)
{
	struct yonder_rpc rpc = {
		.op = op,
		.request = request,
		.request_len = len,
		.deadline = yonder_io_deadline(),
		.flags = YONDER_RPC_NO_ABANDON,
	};

	yonder_rpc_expect(&rpc, reply, reply_len);
	return yonder_ask(peer, &rpc, mover->why);
}

#define tell(mover, peer, op, body) \
	ask(mover, peer, op, body, sizeof(*(body)), NULL, 0)
#define query(mover, peer, op, body, reply) \
	ask(mover, peer, op, body, sizeof(*(body)), reply, sizeof(*(reply)))

/* A server that does not hear this would wait for ever; losing the connection tells it too. */
static void conclude(const struct yonder_peer *peer, u32 op, struct yonder_wire_verdict *verdict)
{
	struct yonder_rpc rpc = YONDER_RPC(op, verdict, yonder_io_deadline());

	rpc.flags = YONDER_RPC_HANG_UP;
	yonder_request(peer->conn, &rpc);
}

static void settle(const struct yonder_peer *peer, u32 op, struct yonder_wire_verdict *verdict,
		   enum yonder_wire_fate fate)
{
	verdict->fate = cpu_to_le32(fate);
	conclude(peer, op, verdict);
}

/**
 * struct segment_move - a segment on its way
 * @node: among the others of an object that moves whole
 * @to: the server that gets it
 * @begun: the label of the copy, and the object's epoch
 * @original: names it where it was
 * @copy: names it where it goes
 * @source: the original's key, once it is frozen
 * @target: the copy's key
 */
struct segment_move {
	struct list_head node;
	const struct yonder_peer *to;
	struct yonder_wire_move begun;
	struct yonder_wire_verdict original;
	struct yonder_wire_verdict copy;
	struct yonder_segment source;
	struct yonder_segment target;
};

static void segment_move_init(struct segment_move *move, const struct yonder_wire_segment *segment,
			      const struct yonder_peer *to, const struct yonder_wire_move *begun,
			      __le64 serial)
{
	*move = (struct segment_move) {
		.to = to,
		.begun = *begun,
		.original = { segment->object, segment->serial, segment->nr },
		.copy = { segment->object, serial, segment->nr },
		.source.size = le32_to_cpu(segment->size),
		.target.size = le32_to_cpu(segment->size),
	};
	move->begun.label.serial = serial;
	move->begun.label.nr = segment->nr;
	move->begun.label.size = segment->size;
	move->begun.label.min_size = segment->size;
	move->begun.label.space = segment->space;
}

/* Make a request that gives the key to all of @segment. */
static int get_key(struct yonder_mover *mover, const struct yonder_peer *peer, u32 op,
		   const void *request, u32 len, struct yonder_segment *segment)
{
	struct yonder_wire_key key;
	int err = ask(mover, peer, op, request, len, &key, sizeof(key));

	if (err)
		return err;
	if (le32_to_cpu(key.size) != segment->size)
		return yonder_why(mover->why, -EUCLEAN, "server %s has a segment of the wrong size",
				  peer->server->name);
	segment->link = yonder_conn_link(peer->conn);
	segment->addr = le64_to_cpu(key.addr);
	segment->rkey = le32_to_cpu(key.rkey);
	return 0;
}

static int copy_bitmap(struct yonder_mover *mover, struct segment_move *move)
{
	struct yonder_wire_bitmap page = { .object = move->copy.object, .nr = move->copy.nr };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_BITMAP, &page, 0);
	u32 offset, most = move->source.size / YONDER_VALUE_UNIT / BITS_PER_BYTE;
	struct yonder_wire_chunk *chunk = mover->arena->base;
	int err = 0;

	*chunk = (struct yonder_wire_chunk) {
		.object = move->copy.object,
		.serial = move->copy.serial,
		.epoch = move->begun.epoch,
		.nr = move->copy.nr,
	};
	rpc.reply = chunk->bytes;
	for (offset = 0; !err && offset < most; offset += rpc.reply_len) {
		page.offset = cpu_to_le32(offset);
		chunk->offset = page.offset;
		rpc.reply_len = YONDER_WIRE_CHUNK_MAX;
		rpc.deadline = yonder_io_deadline();
		err = yonder_ask(&mover->from, &rpc, mover->why);
		if (err || !rpc.reply_len)
			break;
		err = ask(mover, move->to, YONDER_REQ_SEGMENT_MARK, chunk,
			  sizeof(*chunk) + rpc.reply_len, NULL, 0);
	}
	return err;
}

static int create_copy(struct yonder_mover *mover, struct segment_move *move)
{
	return get_key(mover, move->to, YONDER_REQ_SEGMENT_CREATE, &move->begun.label,
		       sizeof(move->begun.label), &move->target);
}

static int freeze_original(struct yonder_mover *mover, struct segment_move *move)
{
	return get_key(mover, &mover->from, YONDER_REQ_SEGMENT_FREEZE, &move->original,
		       sizeof(move->original), &move->source);
}

static int fill_copy(struct yonder_mover *mover, struct segment_move *move)
{
	int err = yonder_copy_segment(mover, &move->source, &move->target);
	const struct yonder_peer *broken;

	if (!yonder_disconnected(err))
		return err ? err : copy_bitmap(mover, move);
	broken = yonder_conn_failed(mover->from.conn) ? &mover->from : move->to;
	return yonder_why(mover->why, -EHOSTDOWN, "the connection to server %s broke",
			  broken->server->name);
}

/* @err is the move's. After a failure only the home knows whether it took the commit. */
static void settle_copy(struct segment_move *move, int err)
{
	settle(move->to, YONDER_REQ_SEGMENT_SETTLE, &move->copy,
	       err ? YONDER_WIRE_ASK : YONDER_WIRE_KEEP);
}

static void settle_original(struct yonder_mover *mover, struct segment_move *move, int err)
{
	settle(&mover->from, YONDER_REQ_SEGMENT_SETTLE, &move->original,
	       err ? YONDER_WIRE_ASK : YONDER_WIRE_DESTROY);
}

static int begin_move(struct yonder_mover *mover, const struct yonder_peer *home,
		      struct yonder_wire_segment wanted, const struct yonder_peer *to,
		      struct yonder_wire_move *begun)
{
	yonder_peer_name(to, &wanted.server);
	return query(mover, home, YONDER_REQ_MOVE_BEGIN, &wanted, begun);
}

static int carry_segment(struct yonder_mover *mover, const struct yonder_peer *home,
			 struct segment_move *move)
{
	int err = create_copy(mover, move);

	if (!err)
		err = tell(mover, home, YONDER_REQ_MOVE_RECALL, &move->copy);
	if (!err)
		err = tell(mover, &mover->from, YONDER_REQ_SEGMENT_CLAIM, &move->original);
	/* If the home still holds hosts back, none has taken the key again before the claim. */
	if (!err)
		err = tell(mover, home, YONDER_REQ_MOVE_RECALL, &move->copy);
	if (!err)
		err = freeze_original(mover, move);
	if (!err)
		err = fill_copy(mover, move);
	return err ?: tell(mover, home, YONDER_REQ_MOVE_COMMIT, &move->copy);
}

int yonder_move_segment(struct yonder_mover *mover, const struct yonder_peer *home,
			const struct yonder_wire_segment *segment, const struct yonder_peer *to)
{
	struct yonder_wire_move begun = {};
	struct segment_move move;
	int err;

	err = begin_move(mover, home, *segment, to, &begun);
	segment_move_init(&move, segment, to, &begun, begun.label.serial);
	if (err) {
		conclude(home, YONDER_REQ_MOVE_CANCEL, &move.copy);
		return err;
	}

	err = carry_segment(mover, home, &move);
	if (err)
		conclude(home, YONDER_REQ_MOVE_CANCEL, &move.copy);
	settle_copy(&move, err);
	settle_original(mover, &move, err);
	return err;
}

/* @at starts as the reply to HOME_LEAVE. */
static int copy_image(struct yonder_mover *mover, struct yonder_wire_chunk *at,
		      const struct yonder_peer *to)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_HOME_READ, at, yonder_io_deadline());
	u32 offset;
	int err = 0;

	rpc.reply = mover->arena->base;
	rpc.reply_min = sizeof(*at) + 1;
	for (offset = 0; !err && offset < le32_to_cpu(at->total);
	     offset += rpc.reply_len - sizeof(*at)) {
		at->offset = cpu_to_le32(offset);
		rpc.reply_len = YONDER_WIRE_BODY_MAX;
		err = yonder_ask(&mover->from, &rpc, mover->why);
		if (!err)
			err = ask(mover, to, YONDER_REQ_HOME_WRITE, rpc.reply, rpc.reply_len, NULL,
				  0);
	}
	return err;
}

/**
 * struct home_move - a home on its way
 * @mover: has the server that it leaves
 * @to: the server that gets it
 * @verdict: names the object, and the move once the home has begun to leave
 * @begun: if it moves whole, what the home said to that
 * @segments: struct segment_move, for those that go with it
 */
struct home_move {
	struct yonder_mover *mover;
	const struct yonder_peer *to;
	struct yonder_wire_verdict verdict;
	struct yonder_wire_move begun;
	struct list_head segments;
};

static int act_on_segments(struct home_move *home,
			   int (*act)(struct yonder_mover *mover, struct segment_move *move))
{
	struct segment_move *move;
	int err;

	list_for_each_entry(move, &home->segments, node) {
		err = fatal_signal_pending(current) ? -EINTR : act(home->mover, move);
		if (err)
			return err;
	}
	return 0;
}

static int carry_home(struct home_move *home)
{
	struct yonder_wire_migration migration = { .object = home->verdict.object };
	struct yonder_mover *mover = home->mover;
	struct yonder_wire_chunk at;
	int err;

	/* Making room takes long, and pauses nothing. */
	err = act_on_segments(home, create_copy);
	if (err)
		return err;
	yonder_peer_name(home->to, &migration.home);
	err = query(mover, &mover->from, YONDER_REQ_HOME_LEAVE, &migration, &at);
	if (err)
		return err;
	home->verdict.serial = at.serial;

	/* All at once, so that one which has gone is found before any time is spent. */
	err = act_on_segments(home, freeze_original);
	if (err)
		return err;
	err = act_on_segments(home, fill_copy);
	if (err)
		return err;
	err = copy_image(mover, &at, home->to);
	if (err)
		return err;
	return tell(mover, &mover->from, YONDER_REQ_MOVE_COMMIT, &home->verdict);
}

/* Tell both servers how the move has ended: with @err. */
static int settle_home(struct home_move *home, int err)
{
	struct yonder_mover *mover = home->mover;
	struct segment_move *move, *next;

	if (err)
		conclude(&mover->from, YONDER_REQ_MOVE_CANCEL, &home->verdict);
	list_for_each_entry(move, &home->segments, node)
		settle_copy(move, err);
	settle(home->to, YONDER_REQ_HOME_SETTLE, &home->verdict,
	       err ? YONDER_WIRE_ASK : YONDER_WIRE_KEEP);
	list_for_each_entry_safe(move, next, &home->segments, node) {
		settle_original(mover, move, err);
		kfree(move);
	}
	return err ? err : yonder_move_finish_committed(mover);
}

static int take_along(const struct yonder_wire_segment *segment, void *arg)
{
	struct home_move *home = arg;
	u64 serial = le64_to_cpu(home->begun.label.serial) + 1 + le32_to_cpu(segment->nr);
	struct segment_move *move;

	if (le64_to_cpu(segment->server.id) != home->mover->from.id)
		return 0;
	move = kmalloc(sizeof(*move), GFP_KERNEL_ACCOUNT);
	if (!move)
		return -ENOMEM;
	segment_move_init(move, segment, home->to, &home->begun, cpu_to_le64(serial));
	list_add_tail(&move->node, &home->segments);
	return 0;
}

int yonder_move_home(struct yonder_mover *mover, u64 id, const struct yonder_peer *to, bool whole)
{
	struct home_move home = { .mover = mover, .to = to, .verdict.object = cpu_to_le64(id) };
	struct yonder_wire_segment all = {
		.object = cpu_to_le64(id),
		.nr = cpu_to_le32(YONDER_WIRE_WHOLE),
	};
	int err = ask(mover, to, YONDER_REQ_HOME_EXPECT, NULL, 0, NULL, 0);

	INIT_LIST_HEAD(&home.segments);
	if (!err)
		err = yonder_members_record_home(to, mover->why);
	if (!err && whole)
		err = begin_move(mover, &mover->from, all, to, &home.begun);
	if (!err && whole)
		err = yonder_table_walk(&mover->from, id, yonder_io_deadline(), take_along, &home,
					mover->why);
	if (!err)
		err = carry_home(&home);
	return settle_home(&home, err);
}

/* Send a request to the server @name, unless it has lost all that this could be about. */
static int tell_holder(struct yonder_mover *mover, const struct yonder_wire_server *name, u32 op,
		       const void *request, u32 len)
{
	struct yonder_peer peer;
	int err = yonder_holder_find(name, &peer, mover->why);

	if (!err)
		err = ask(mover, &peer, op, request, len, NULL, 0);
	yonder_peer_put(&peer);
	return err == -EIO ? 0 : err;
}

/**
 * struct relabelling - telling the servers that hold an object's segments of its new home
 * @mover: has the old home, which is told last
 * @migration: what they are told
 * @members: the servers
 * @holders: the set of those to tell
 */
struct relabelling {
	struct yonder_mover *mover;
	struct yonder_wire_migration migration;
	struct yonder_members *members;
	u64 holders;
};

static int note_holder(const struct yonder_wire_segment *segment, void *arg)
{
	u64 id = le64_to_cpu(segment->server.id);
	struct relabelling *all = arg;
	const struct yonder_peer *peer = yonder_members_find(all->members, id);

	if (id == all->mover->from.id)
		return 0;
	if (!peer)
		return tell_holder(all->mover, &segment->server, YONDER_REQ_RELABEL,
				   &all->migration, sizeof(all->migration));
	all->holders |= BIT_ULL(peer - all->members->peers);
	return 0;
}

static int relabel_holders(struct relabelling *all, const struct yonder_peer *home)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_RELABEL, &all->migration,
					   yonder_io_deadline());
	int err;

	all->members = yonder_members_get();
	if (!all->members)
		return -ENOMEM;
	yonder_peer_name(home, &all->migration.home);
	err = yonder_table_walk(home, le64_to_cpu(all->migration.object), rpc.deadline,
				note_holder, all, all->mover->why);
	rpc.flags = YONDER_RPC_NO_ABANDON;
	if (!err)
		err = yonder_ask_all(all->members, ~all->holders, &rpc, all->mover->why);
	yonder_members_put(all->members);
	return err;
}

/* The home may have moved on since, or the object have gone. */
static int relabel(struct yonder_mover *mover, const struct yonder_wire_migration *migration)
{
	struct relabelling all = { .mover = mover, .migration = *migration };
	struct yonder_wire_name key = { .object = migration->object };
	struct yonder_peer home;
	int err;

	err = yonder_home_search(&key, &home, NULL);
	if (!err) {
		err = relabel_holders(&all, &home);
		yonder_peer_put(&home);
	} else if (err == -EHOSTDOWN) {
		yonder_why(mover->why, err, "a server is down, and may be a moved object's home");
	}
	if (err && err != -ENOENT && err != -EIDRM)
		return err;
	return tell(mover, &mover->from, YONDER_REQ_RELABEL, &all.migration);
}

int yonder_move_finish_committed(struct yonder_mover *mover)
{
	struct yonder_wire_verdict keep = { .fate = cpu_to_le32(YONDER_WIRE_KEEP) };
	struct yonder_wire_migration migration;
	u64 after = 0;
	int err;

	while (!(err = ask(mover, &mover->from, YONDER_REQ_MIGRATION, NULL, 0, &migration,
			   sizeof(migration)))) {
		/* They come in order, so no server can keep this going. */
		if (le64_to_cpu(migration.object) <= after)
			return -ESTALE;
		after = le64_to_cpu(migration.object);
		/* The new home may not have heard that it should take over. */
		keep.object = migration.object;
		keep.serial = migration.serial;
		err = tell_holder(mover, &migration.home, YONDER_REQ_HOME_SETTLE, &keep,
				  sizeof(keep));
		if (!err)
			err = relabel(mover, &migration);
		if (err)
			return err;
	}
	if (err != -ENOENT)
		return err;
	mover->why[0] = '\0';
	return 0;
}
