// SPDX-License-Identifier: GPL-2.0-only

#include "alloc/space.h"
#include "base/deadline.h"
#include "base/trace.h"
#include "object/conn.h"
#include "object/follow.h"
#include "object/home.h"
#include "object/segment.h"

/* A server announces a connection just before it hands it out. */
#define PUBLISH_MS	100
/* For giving the stash back. What is left after that leaks until a repair. */
#define CLOSE_MS	3000
#define UNCLEAN_BITS	1024

/*
 * Objects that were closed with WRITEs that could yet land, by a hash of the id.
 * A later open knows nothing of those WRITEs, and must not vouch for them. A bit
 * that is set needlessly costs only a fence.
 */
static DECLARE_BITMAP(closed_unclean, UNCLEAN_BITS);

static unsigned int unclean_bit(const struct yonder_object *object)
{
	return object->desc.info.id % UNCLEAN_BITS;
}

static void set_link(struct yonder_object *object, struct yonder_link *link)
{
	lockdep_assert_held(&object->lock);

	spin_lock(&object->link_lock);
	WRITE_ONCE(object->link, link);
	spin_unlock(&object->link_lock);
}

struct yonder_conn *yonder_home_conn(struct yonder_object *object)
{
	struct yonder_conn *conn = NULL;

	spin_lock(&object->link_lock);
	if (yonder_link_valid(object->link))
		conn = yonder_conn_get(yonder_link_conn(object->link));
	spin_unlock(&object->link_lock);
	return conn;
}

struct yonder_conn *yonder_home_wait(struct yonder_object *object, u64 deadline)
{
	struct yonder_conn *conn;
	int err;

	while (!(conn = yonder_home_conn(object))) {
		err = yonder_object_nap(object, deadline);
		if (err)
			return ERR_PTR(err);
	}
	return conn;
}

int yonder_home_call(struct yonder_object *object, struct yonder_rpc *rpc)
{
	struct yonder_conn *conn;
	int err;

	for (;;) {
		conn = yonder_home_wait(object, rpc->deadline);
		if (IS_ERR(conn))
			return PTR_ERR(conn);
		err = yonder_request(conn, rpc);
		yonder_conn_put(conn);
		if (err == -ENOENT)
			return -EIDRM;
		if (!yonder_should_retry(err))
			return err;
		err = yonder_object_nap(object, rpc->deadline);
		if (err)
			return err;
	}
}

/* Send one OPEN, and record its mode and turn. A refusal leaves its sentence in @why. */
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
	yonder_stash_set_epoch(&object->stash, le64_to_cpu(reply.epoch));
	mutex_unlock(&object->lock);
	return 0;
}

/*
 * Change the mode of the open that there is now. If the reply is lost, so is that
 * open, and the next is in the mode that the object has here.
 */
static int change_mode(struct yonder_object *object, u32 mode, char *why)
{
	struct yonder_conn *conn = NULL;
	int err;

	spin_lock(&object->link_lock);
	if (object->link)
		conn = yonder_conn_get(yonder_link_conn(object->link));
	spin_unlock(&object->link_lock);
	if (!conn)
		return -ENOTCONN;
	err = send_open(object, conn, mode, 0, why);
	yonder_conn_put(conn);
	return err;
}

int yonder_home_upgrade(struct yonder_object *object, u64 deadline, char *why)
{
	struct yonder_conn *conn;
	int err;

	for (;;) {
		conn = yonder_home_wait(object, deadline);
		if (IS_ERR(conn))
			return PTR_ERR(conn);
		yonder_conn_put(conn);

		if (mutex_lock_killable(&object->open_lock))
			return -EINTR;
		err = change_mode(object, YONDER_LEASE_EXCLUSIVE, why);
		mutex_unlock(&object->open_lock);
		if (err == -ENOENT)
			return -EIDRM;
		if (!yonder_should_retry(err))
			return err;
		err = yonder_object_nap(object, deadline);
		if (err)
			return err;
	}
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

bool yonder_home_yield(struct yonder_object *object)
{
	static const struct yonder_range all_keys;
	bool clean = yonder_object_flush(object);

	trace_yonder_lease(object->desc.info.name, YONDER_LEASE_NONE, "", 0, "", 0);
	if (object->type)
		WARN_ON_ONCE(object->type->ops->set_lease(object->user, &all_keys,
							  YONDER_LEASE_NONE));
	return clean;
}

void yonder_home_changed(struct yonder_object *object)
{
	if (object->type && object->type->changed)
		object->type->changed(object);
}

static void reset_user(struct yonder_object *object)
{
	if (object->type)
		object->type->ops->reset(object->user);
}

/* What a host knows of an object is kept current by notices, which now stop. */
static bool end_open(struct yonder_object *object)
{
	bool clean = yonder_home_yield(object);

	set_link(object, NULL);
	yonder_segments_clear(object);
	clear_bit(YONDER_OBJECT_QUIESCED, &object->flags);
	/* Not on a QUIESCE: the home gives such a lease back after the seizure. */
	clear_bit(YONDER_OBJECT_STICKY, &object->flags);
	return clean;
}

bool yonder_home_end(struct yonder_object *object, int err)
{
	struct yonder_object_conn *oconn;
	bool clean;

	if (!object->error)
		WRITE_ONCE(object->error, err);
	clean = end_open(object);
	list_for_each_entry(oconn, &object->conns, node)
		yonder_object_conn_detach(object, oconn);
	reset_user(object);
	return clean;
}

bool yonder_home_leave(struct yonder_object *object)
{
	bool clean = end_open(object);

	yonder_object_conns_trim(object, NULL);
	/* Mapped pages pass no gate. An index keeps what it has yet to write back. */
	if (object->desc.info.kind == YONDER_KIND_REGION)
		reset_user(object);
	yonder_object_queue(object, &object->home_work);
	return clean;
}

void yonder_home_conn_down(struct yonder_object *object, struct yonder_conn *conn)
{
	struct yonder_object_conn *oconn;

	/* @conn has failed, so nobody can attach it after this. */
	mutex_lock(&object->lock);
	oconn = yonder_object_conn_find(object, conn);
	mutex_unlock(&object->lock);
	if (!oconn)
		return;

	yonder_object_shut_gate(object);
	yonder_object_conn_detach(object, oconn);
	if (oconn == object->home && test_bit(YONDER_OBJECT_FORMING, &object->flags)) {
		yonder_home_end(object, -EIO);
	} else {
		if (oconn == object->home)
			end_open(object);
		reset_user(object);
	}
	yonder_object_open_gate(object);
}

int yonder_home_adopt(struct yonder_object *object, struct yonder_conn *conn)
{
	int err;

	yonder_object_shut_gate(object);
	err = yonder_object_conn_attach(object->home, conn);
	if (!err)
		set_link(object, yonder_conn_link(conn));
	yonder_object_open_gate(object);
	return err;
}

static int open_on(struct yonder_object *object, struct yonder_conn *conn)
{
	bool resuming = object->owner_epoch;
	u32 flags = 0;
	int err;

	/* Attach first, since a notice can overtake the reply. Each open starts afresh. */
	yonder_object_shut_gate(object);
	err = object->error ?: yonder_object_conn_attach(object->home, conn);
	if (!err && end_open(object) && !test_bit(unclean_bit(object), closed_unclean))
		flags = YONDER_WIRE_OPEN_CLEAN;
	yonder_object_open_gate(object);
	if (err)
		return err;

	err = send_open(object, conn, object->mode, flags, object->refusal);
	if (err == -EAGAIN)
		yonder_pause(U64_MAX);
	if (err && err != -ENOENT && err != -EBUSY && err != -ESTALE)
		return err;
	if (err == -ESTALE)
		pr_warn("yonder: %s; it must be closed and opened again\n", object->refusal);

	yonder_object_shut_gate(object);
	if (err) {
		yonder_home_end(object, err == -ENOENT ? -EIDRM : err);
	} else if (object->home->conn == conn && !object->error) {
		set_link(object, yonder_conn_link(conn));
		if (resuming)
			yonder_home_changed(object);
	}
	yonder_object_open_gate(object);
	return err;
}

/* @home has not had the object open, for the reason @err. Perhaps it is the home no more. */
static int look_elsewhere(struct yonder_object *object, const struct yonder_peer *home, int err)
{
	const struct yonder_object_conn *old = object->home;
	int search = yonder_object_follow(object);

	if (!search) {
		if (object->home == old)
			yonder_pause(U64_MAX);
		return -EAGAIN;
	}
	/* One that has moved may be on a server that this host has yet to list. */
	if (search != -ENOENT || err != -EIO)
		return err;

	pr_warn("yonder: '%s' is lost: its home, %s, has %s\n", object->desc.info.name,
		object->desc.info.home, home->server ? "come back empty" : "left the pool");
	yonder_object_shut_gate(object);
	yonder_home_end(object, -EIO);
	yonder_object_open_gate(object);
	return -EIO;
}

/* Whether the server, which was down, has come up within a moment. */
static bool comes_up(struct yonder_server *server)
{
	struct yonder_conn *conn = yonder_server_wait(server, yonder_deadline_ms(PUBLISH_MS));

	if (!IS_ERR(conn))
		yonder_conn_put(conn);
	return !IS_ERR(conn);
}

int yonder_home_open(struct yonder_object *object)
{
	struct yonder_peer home;
	int err;

	if (READ_ONCE(object->link) || READ_ONCE(object->error) ||
	    test_bit(YONDER_OBJECT_FORMING, &object->flags))
		return 0;

	err = yonder_peer_find(&object->desc.home, &home);
	if (!err) {
		mutex_lock(&object->open_lock);
		err = open_on(object, home.conn);
		mutex_unlock(&object->open_lock);
		if (!err)
			yonder_object_review(object, &home);
		else if (err == -EREMOTE)
			err = look_elsewhere(object, &home, err);
	} else if (err == -EHOSTDOWN && !home.conn && comes_up(home.server)) {
		err = -EAGAIN;
	} else {
		err = look_elsewhere(object, &home, err);
	}
	yonder_peer_put(&home);
	return err;
}

void yonder_home_close(struct yonder_object *object)
{
	struct yonder_wire_close close = { .object = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_CLOSE, &close, 0);
	struct yonder_conn *conn = NULL;

	/* The mutex keeps a refill from slipping in before the end. */
	mutex_lock(&object->stash.mutex);
	yonder_space_return_locked(object, yonder_deadline_ms(CLOSE_MS));
	yonder_object_shut_gate(object);
	if (object->home->conn && !test_bit(YONDER_OBJECT_FORMING, &object->flags))
		conn = yonder_conn_get(object->home->conn);
	if (!yonder_home_end(object, -ESHUTDOWN)) {
		close.flags = cpu_to_le32(YONDER_WIRE_UNCLEAN);
		set_bit(unclean_bit(object), closed_unclean);
	}
	yonder_object_open_gate(object);
	mutex_unlock(&object->stash.mutex);

	if (conn) {
		rpc.flags = YONDER_RPC_HANG_UP;
		yonder_request(conn, &rpc);
		yonder_conn_put(conn);
	}
}
