// SPDX-License-Identifier: GPL-2.0-only

#include "base/deadline.h"
#include "cluster/listing.h"
#include "cluster/lookup.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/lease.h"

#define UNCLEAN_BITS	1024

/*
 * Objects that were closed with WRITEs that could yet land, by a hash of the id.
 * A later open knows nothing of those WRITEs, and must not vouch for them. A bit
 * that is set needlessly costs only a fence.
 */
static DECLARE_BITMAP(closed_unclean, UNCLEAN_BITS);

struct yonder_conn *yonder_home_conn(struct yonder_object *object)
{
	struct yonder_conn *conn = NULL;

	spin_lock(&object->link_lock);
	if (yonder_link_valid(object->link))
		conn = yonder_conn_get(yonder_link_conn(object->link));
	spin_unlock(&object->link_lock);
	return conn;
}

struct yonder_conn *yonder_home_any_conn(struct yonder_object *object)
{
	struct yonder_conn *conn = NULL;

	spin_lock(&object->link_lock);
	if (object->link)
		conn = yonder_conn_get(yonder_link_conn(object->link));
	spin_unlock(&object->link_lock);
	return conn;
}

bool yonder_home_valid(struct yonder_object *object)
{
	struct yonder_conn *conn = yonder_home_conn(object);

	yonder_conn_put(conn);
	return conn;
}

int yonder_home_wait(struct yonder_object *object, u64 deadline)
{
	yonder_gate_assert_outside(object);

	return yonder_object_retry(object, deadline, yonder_home_valid(object) ? 0 : -EAGAIN);
}

int yonder_home_barred(struct yonder_object *object)
{
	return object->ops->replay ? yonder_object_call(object, replay) : -EPROTO;
}

static int try_call(struct yonder_object *object, struct yonder_rpc *rpc)
{
	struct yonder_conn *conn = yonder_home_conn(object);
	int err;

	if (!conn)
		return -EAGAIN;
	err = yonder_request(conn, rpc);
	yonder_conn_put(conn);
	if (err == -ENOENT)
		return -EIDRM;
	if (err == -EOWNERDEAD)
		return yonder_home_barred(object);
	return yonder_should_retry(err) ? -EAGAIN : err;
}

int yonder_home_call(struct yonder_object *object, struct yonder_rpc *rpc)
{
	yonder_gate_assert_outside(object);

	return yonder_object_retry(object, rpc->deadline, try_call(object, rpc));
}

/* Send one OPEN, and record its mode and owner epoch. A refusal leaves its sentence in @why. */
static int send_open(struct yonder_object *object, struct yonder_conn *conn, u32 mode, u32 flags,
		     char *why)
{
	struct yonder_wire_open open = {
		.object = yonder_object_wire_id(object),
		.cookie = cpu_to_le64(object->cookie),
		.owner_epoch = cpu_to_le64(object->owner_epoch),
		.mode = cpu_to_le32(mode),
		.flags = cpu_to_le32(flags),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_OPEN, &open, yonder_io_deadline());
	struct yonder_wire_object reply;
	int err;

	lockdep_assert_held(&object->open_lock);

	rpc.why = why;
	yonder_rpc_expect(&rpc, &reply, sizeof(reply));
	rpc.flags = YONDER_RPC_HANG_UP;
	err = yonder_request(conn, &rpc);
	if (err)
		return err;

	mutex_lock(&object->lock);
	WRITE_ONCE(object->mode, mode);
	WRITE_ONCE(object->owner_epoch, le64_to_cpu(reply.owner_epoch));
	yonder_object_call(object, set_epoch, le64_to_cpu(reply.epoch));
	mutex_unlock(&object->lock);
	return 0;
}

/*
 * Change the mode of the open that there is now. If the reply is lost, so is that
 * open, and the next is in the mode that the object has here.
 */
static int change_mode(struct yonder_object *object, u32 mode, char *why)
{
	struct yonder_conn *conn = yonder_home_any_conn(object);
	int err;

	if (!conn)
		return -ENOTCONN;
	err = send_open(object, conn, mode, 0, why);
	yonder_conn_put(conn);
	return err;
}

int yonder_home_upgrade(struct yonder_object *object, u64 deadline, char *why)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(deadline);
	int err;

	while (!(err = yonder_home_wait(object, deadline))) {
		if (mutex_lock_killable(&object->open_lock))
			return -EINTR;
		err = change_mode(object, YONDER_LEASE_EXCLUSIVE, why);
		mutex_unlock(&object->open_lock);
		if (!yonder_should_retry(err))
			break;
		/* The home says EAGAIN while it waits out other hosts, and not when it has. */
		err = yonder_backoff(&backoff);
		if (err)
			break;
	}
	return err == -ENOENT ? -EIDRM : err;
}

void yonder_home_downgrade(struct yonder_object *object)
{
	mutex_lock(&object->open_lock);
	mutex_lock(&object->lock);
	WRITE_ONCE(object->mode, YONDER_LEASE_READ);
	mutex_unlock(&object->lock);
	change_mode(object, YONDER_LEASE_READ, NULL);
	mutex_unlock(&object->open_lock);
}

int yonder_home_explain(struct yonder_object *object, int err, char *why)
{
	const struct yonder_object_info *info = &object->desc.info;

	if (!why || why[0])
		return err;
	switch (err) {
	case -EIDRM:
		return yonder_why(why, err, "'%s' has been dropped", info->name);
	case -EBUSY:
	case -ESTALE:
		return yonder_why(why, err, "%s", object->refusal);
	case -EIO:
		return yonder_why(why, err, "a server has lost data of '%s'", info->name);
	case -ETIMEDOUT:
		return yonder_why(why, err,
				  "'%s', with its home at %s, stayed out of reach or busy",
				  info->name, info->home);
	default:
		return err;
	}
}

/* What a host knows of an object is kept current by notices, which stop with the open. */
static bool end_open(struct yonder_object *object, enum yonder_object_state state, int err)
{
	bool flushed = yonder_lease_drop_all(object);

	yonder_object_change_state(object, state, err);
	yonder_segments_clear(object);
	WRITE_ONCE(object->sticky, false);
	return flushed;
}

bool yonder_home_end(struct yonder_object *object, enum yonder_object_state state, int err)
{
	bool flushed = end_open(object, state, err);
	struct yonder_object_conn *oconn;

	list_for_each_entry(oconn, &object->conns, node)
		yonder_object_conn_detach(object, oconn);
	yonder_object_call(object, reset);
	return flushed;
}

bool yonder_home_restart(struct yonder_object *object)
{
	bool flushed = end_open(object, YONDER_OBJECT_OPENING, 0);

	yonder_object_conns_trim(object, NULL);
	/* Mapped pages pass no gate. An index keeps what it has yet to write back. */
	if (object->desc.info.kind == YONDER_KIND_REGION)
		yonder_object_call(object, reset);
	yonder_object_queue(object, &object->home_work);
	return flushed;
}

void yonder_home_conn_down(struct yonder_object *object, struct yonder_conn *conn)
{
	struct yonder_object_conn *oconn, *user = NULL;

	/* @conn has failed, so nobody can attach it after this. */
	mutex_lock(&object->lock);
	list_for_each_entry(oconn, &object->conns, node)
		if (oconn->conn == conn)
			user = oconn;
	mutex_unlock(&object->lock);
	if (!user)
		return;

	yonder_object_shut_gate(object);
	yonder_object_conn_detach(object, user);
	if (user == object->home && object->state == YONDER_OBJECT_CREATING) {
		yonder_home_end(object, YONDER_OBJECT_FAILED, -EIO);
	} else if (!object->error) {
		if (user == object->home)
			end_open(object, YONDER_OBJECT_OPENING, 0);
		yonder_object_call(object, reset);
	}
	yonder_object_open_gate(object);
}

/* A home holds an OPEN that has to wait. This spares one that is too busy to do so. */
static int open_again(void)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(U64_MAX);

	yonder_backoff(&backoff);
	return -EAGAIN;
}

static int open_on(struct yonder_object *object, struct yonder_conn *conn)
{
	bool resuming = object->owner_epoch;
	int err = -EALREADY;
	u32 flags = 0;

	/* Attach first, since a notice can overtake the reply. Each open starts afresh. */
	yonder_object_shut_gate(object);
	if (object->state == YONDER_OBJECT_OPENING)
		err = yonder_object_conn_attach(object, object->home, conn);
	if (!err && end_open(object, YONDER_OBJECT_OPENING, 0) &&
	    !test_bit(object->desc.info.id % UNCLEAN_BITS, closed_unclean))
		flags = YONDER_WIRE_OPEN_CLEAN;
	yonder_object_open_gate(object);
	if (err)
		return err;

	err = send_open(object, conn, object->mode, flags, object->refusal);
	if (err == -EAGAIN)
		return open_again();
	if (err && err != -ENOENT && err != -EBUSY && err != -ESTALE)
		return err;
	if (err == -ESTALE)
		pr_warn("yonder: %s; it must be closed and opened again\n", object->refusal);

	yonder_object_shut_gate(object);
	if (err)
		yonder_home_end(object, YONDER_OBJECT_FAILED, err == -ENOENT ? -EIDRM : err);
	else if (object->home->conn == conn &&
		 yonder_object_change_state(object, YONDER_OBJECT_OPEN, 0) && resuming)
		yonder_object_call(object, resized);
	yonder_object_open_gate(object);
	return err;
}

/* Ask every server, and make the one that has the object now its home here. */
static int find_new_home(struct yonder_object *object)
{
	struct yonder_wire_name key = { .object = yonder_object_wire_id(object) };
	struct yonder_object_conn *oconn;
	struct yonder_wire_server name;
	struct yonder_peer home;
	int err;

	err = yonder_home_search(&key, &home, NULL);
	if (err)
		return err;
	yonder_peer_name(&home, &name);

	yonder_object_shut_gate(object);
	oconn = yonder_object_conn_get(object, &name);
	if (oconn && oconn != object->home) {
		object->home = oconn;
		object->desc.home = name;
		strscpy(object->desc.info.home, home.server->name, sizeof(object->desc.info.home));
		yonder_object_conns_trim(object, NULL);
	}
	yonder_object_open_gate(object);
	yonder_peer_put(&home);
	return oconn ? 0 : -ENOMEM;
}

/* @home has not had the object open, for the reason @err. Perhaps it is the home no more. */
static int redirect_or_fail(struct yonder_object *object, const struct yonder_peer *home, int err)
{
	const struct yonder_object_conn *old = object->home;
	int search = find_new_home(object);

	if (!search)
		return object->home == old ? open_again() : -EAGAIN;
	/* A home that is down, or that this host has yet to list, may still have it. */
	if (search != -ENOENT || (err != -EIO && err != -EREMOTE))
		return err;

	if (err == -EREMOTE)
		pr_warn("yonder: '%s' is lost: its home has moved from %s to a server that no longer has it\n",
			object->desc.info.name, object->desc.info.home);
	else
		pr_warn("yonder: '%s' is lost: its home, %s, has %s\n", object->desc.info.name,
			object->desc.info.home, home->server ? "come back empty" : "left the pool");
	yonder_object_shut_gate(object);
	yonder_home_end(object, YONDER_OBJECT_FAILED, -EIO);
	yonder_object_open_gate(object);
	return -EIO;
}

static int is_on_server(const struct yonder_wire_segment *segment, void *arg)
{
	const struct yonder_wire_server *server = arg;

	return segment->server.id == server->id ? -EEXIST : 0;
}

/*
 * Stop waiting for unflushed WRITEs to servers that the table at @home no longer names.
 * Moving a segment revokes its key, so a WRITE to it was either copied or never lands.
 */
static void forget_vacated_servers(struct yonder_object *object, const struct yonder_peer *home)
{
	struct yonder_object_conn *oconn;
	int err;

	mutex_lock(&object->lock);
	list_for_each_entry(oconn, &object->conns, node) {
		if (oconn->conn || !oconn->unfenced)
			continue;
		mutex_unlock(&object->lock);
		err = yonder_table_walk(home, object->desc.info.id,
					yonder_deadline_ms(YONDER_SILENCE_MS), is_on_server,
					&oconn->server, NULL);
		mutex_lock(&object->lock);
		if (err)
			continue;
		oconn->unfenced = false;
		yonder_event_signal();
	}
	mutex_unlock(&object->lock);
}

int yonder_home_open(struct yonder_object *object)
{
	struct yonder_peer home;
	int err;

	if (READ_ONCE(object->state) != YONDER_OBJECT_OPENING)
		return 0;

	err = yonder_peer_find(&object->desc.home, &home);
	if (!err) {
		mutex_lock(&object->open_lock);
		err = open_on(object, home.conn);
		mutex_unlock(&object->open_lock);
		if (!err)
			forget_vacated_servers(object, &home);
		else if (err == -EREMOTE)
			err = redirect_or_fail(object, &home, err);
	} else {
		err = redirect_or_fail(object, &home, err);
	}
	yonder_peer_put(&home);
	return err;
}

void yonder_home_close(struct yonder_object *object)
{
	struct yonder_wire_close close = { .object = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_CLOSE, &close, 0);
	struct yonder_conn *conn = NULL;

	yonder_object_shut_gate(object);
	if (object->home->conn && object->state != YONDER_OBJECT_CREATING)
		conn = yonder_conn_get(object->home->conn);
	if (!yonder_home_end(object, YONDER_OBJECT_CLOSED, -ESHUTDOWN)) {
		close.flags = cpu_to_le32(YONDER_WIRE_UNCLEAN);
		set_bit(object->desc.info.id % UNCLEAN_BITS, closed_unclean);
	}
	yonder_object_open_gate(object);

	if (conn) {
		rpc.flags = YONDER_RPC_HANG_UP;
		yonder_request(conn, &rpc);
		yonder_conn_put(conn);
	}
}
