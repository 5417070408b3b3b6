// SPDX-License-Identifier: GPL-2.0-only

#include <unistd.h>

#include "mover.h"

struct message scratch __aligned(8);

int send_verdict(struct client *client, u8 op, struct yonder_wire_verdict verdict, u32 fate)
{
	verdict.fate = LE32(fate);
	return mock_await(client, client_post(client, op, &verdict, sizeof(verdict)), 2000);
}

struct yonder_wire_table *table_at(u32 home)
{
	require(!call(at(home), TABLE, page, OBJECT));
	return reply_of(at(home), table);
}

struct made make_used_index(u32 holder)
{
	struct made made;

	make_index(YONDER_LEASES_AUTO);
	made = add_segment(A->home, &A->links[holder].client, SEGMENT(NODES), SETTLED);
	require(!alloc(at(holder), NODES, NODE_SIZE, TAKEN, 0));
	memset(mock_memory(holder, &made.key), BYTE, SZ_256K);
	return made;
}

void require_intact(u32 home, u32 holder)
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

static int copy_segment(struct mover *mover)
{
	struct yonder_wire_chunk *chunk = (void *)scratch.body;
	struct client *from = at(mover->from);
	int err = call(from, BITMAP, bitmap, OBJECT, mover->copy.nr);

	if (err || host_is_fenced(C, mover->to))
		return err ?: -ECOMM;
	memcpy(mock_memory(mover->to, &mover->target), mock_memory(mover->from, &mover->source),
	       SZ_256K);
	*chunk = (struct yonder_wire_chunk){ OBJECT, mover->copy.serial, mover->move.epoch,
					     mover->copy.nr };
	memcpy(chunk->bytes, from->reply.body, from->reply.len);
	return client_call(at(mover->to), YONDER_REQ_SEGMENT_MARK, chunk,
			   sizeof(*chunk) + from->reply.len);
}

int segment_step(struct mover *mover)
{
	struct client *from = at(mover->from), *to = at(mover->to);
	struct yonder_wire_segment entry;
	int err;

	switch (mover->done) {
	case BEGIN:
		entry = table_at(0)->segments[0];
		mover->original = (struct yonder_wire_verdict){ OBJECT, entry.serial };
		err = settled(C->home, MOVE_BEGIN, segment, OBJECT, mover->original.serial,
			      .server = to->server);
		mover->move = *reply_of(C->home, move);
		mover->move.label.size = entry.size;
		mover->move.label.min_size = entry.size;
		mover->move.label.space = entry.space;
		mover->copy = (struct yonder_wire_verdict){ OBJECT, mover->move.label.serial };
		return err;
	case CREATE:
		err = client_call(to, YONDER_REQ_SEGMENT_CREATE, &mover->move.label,
				  sizeof(mover->move.label));
		mover->target = *reply_of(to, key);
		return err;
	case RECALL:
		return send_verdict(C->home, YONDER_REQ_MOVE_RECALL, mover->copy, 0);
	case FREEZE:
		err = send_verdict(from, YONDER_REQ_SEGMENT_FREEZE, mover->original, 0);
		mover->source = *reply_of(from, key);
		return err;
	case COPY:
		return copy_segment(mover);
	case COMMIT:
		return send_verdict(C->home, YONDER_REQ_MOVE_COMMIT, mover->copy, 0);
	case KEEP:
		return send_verdict(to, YONDER_REQ_SEGMENT_SETTLE, mover->copy, YONDER_WIRE_KEEP);
	default:
		return send_verdict(from, YONDER_REQ_SEGMENT_SETTLE, mover->original,
				    YONDER_WIRE_DESTROY);
	}
}

static int carry_image(struct mover *mover)
{
	struct client *from = at(mover->from);
	u32 offset = 0, total;
	int err;

	do {
		err = call(from, HOME_READ, chunk, OBJECT, mover->copy.serial,
			   .offset = LE32(offset));
		scratch = from->reply;
		total = le32_to_cpu(reply_of(from, chunk)->total);
		offset += scratch.len - sizeof(struct yonder_wire_chunk);
		if (!err)
			err = mock_await(at(mover->to),
					 client_post(at(mover->to), YONDER_REQ_HOME_WRITE,
						     scratch.body, scratch.len), 2000);
	} while (!err && offset < total);
	return err;
}

int home_step(struct mover *mover)
{
	struct client *from = at(mover->from), *to = at(mover->to);
	int err;

	switch (mover->done) {
	case LEAVE:
		err = settled(from, HOME_LEAVE, migration, OBJECT, 0, to->server);
		mover->copy = (struct yonder_wire_verdict){ OBJECT, reply_of(from, chunk)->serial };
		return err;
	case CARRY:
		return carry_image(mover);
	case DEPART:
		return send_verdict(from, YONDER_REQ_MOVE_COMMIT, mover->copy, 0);
	case ADOPT:
		return send_verdict(to, YONDER_REQ_HOME_SETTLE, mover->copy, YONDER_WIRE_KEEP);
	default:
		err = call(to, RELABEL, migration, OBJECT, mover->copy.serial, to->server);
		if (err)
			return err;
		return call(from, RELABEL, migration, OBJECT, mover->copy.serial, to->server);
	}
}

int advance(struct mover *mover, int (*step)(struct mover *mover), u32 until)
{
	int err = 0;

	while (mover->done < until && !(err = step(mover)))
		mover->done++;
	return err;
}

void settle_by_asking(struct mover *mover)
{
	send_verdict(at(mover->to), YONDER_REQ_SEGMENT_SETTLE, mover->copy, YONDER_WIRE_ASK);
	send_verdict(at(mover->from), YONDER_REQ_SEGMENT_SETTLE, mover->original, YONDER_WIRE_ASK);
}

void give_up_segment(struct mover *mover)
{
	call(at(0), MOVE_CANCEL, verdict, OBJECT);
	settle_by_asking(mover);
}

void give_up_home(struct mover *mover)
{
	call(at(mover->from), MOVE_CANCEL, verdict, OBJECT);
	send_verdict(at(mover->to), YONDER_REQ_HOME_SETTLE, mover->copy, YONDER_WIRE_ASK);
}

const struct move_kind of_segment = { segment_step, SEGMENT_STEPS, give_up_segment };
const struct move_kind of_home = { home_step, HOME_STEPS, give_up_home };

static void reconnect_mover(void)
{
	for (u32 server = 0; server < SERVERS; server++)
		if (host_is_fenced(C, server))
			host_connect(C, server);
}

static char shm_names[SERVERS][32];

void start_on_shm(void)
{
	for (u32 server = 0; server < SERVERS; server++) {
		snprintf(shm_names[server], sizeof(*shm_names), "moves-%d-%u", getpid(), server);
		mock_stores[server] = (struct store_config){
			.kind = &shm_store, .argument = shm_names[server], .size = STORE_SIZE,
		};
	}
	mock_start();
}

void stop_on_shm(void)
{
	char paths[SERVERS][PATH_MAX];

	for (u32 server = 0; server < SERVERS; server++)
		strcpy(paths[server], servers[server].store.path);
	mock_stop_quickly();
	for (u32 server = 0; server < SERVERS; server++)
		require(!unlink(paths[server]));
}

void inject(enum fault fault, struct mover *mover, const struct move_kind *kind)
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
	if (fault == GIVES_UP || (!C->frozen && advance(mover, kind->step, kind->steps)))
		kind->give_up(mover);
	mock_wait(CALM_MS);
	reconnect_mover();
}

bool is_home(u32 server)
{
	return !call(at(server), LOOKUP, name, OBJECT) &&
	       reply_of(at(server), object)->home.id == at(server)->server.id;
}

int open_region_as(struct client *client, u32 mode, __le64 owner_epoch)
{
	return settled(client, OPEN, open, OBJECT, 0, owner_epoch, LE32(mode),
		       LE32(YONDER_WIRE_OPEN_CLEAN));
}

int open_region(struct client *client, __le64 owner_epoch)
{
	return open_region_as(client, YONDER_LEASE_EXCLUSIVE, owner_epoch);
}

void make_filled_region(void)
{
	struct yonder_wire_segment band = SEGMENT(YONDER_WIRE_BYTES, .size = LE32(SZ_256K),
						  .width = cpu_to_le16(1));

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	add_segment(A->home, A->home, band, CREATED);
	require(!call(A->home, RESIZE, resize, OBJECT, 0, LE64(SZ_256K)));
}
