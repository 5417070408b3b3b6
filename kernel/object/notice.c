// SPDX-License-Identifier: GPL-2.0-only

#include <yonder/wire/notice.h>

#include "admin/drain.h"
#include "alloc/space.h"
#include "base/trace.h"
#include "object/conn.h"
#include "object/follow.h"
#include "object/home.h"
#include "object/lease.h"
#include "object/notice.h"
#include "object/segment.h"

static int pass_on(const struct yonder_peer *peer, struct yonder_rpc *rpc)
{
	int err;

	rpc->flags = YONDER_RPC_ONCE;
	err = yonder_request(peer->conn, rpc);
	return err && !rpc->answered ? -EHOSTDOWN : err;
}

/* A segment that is in no table keeps its label when its home moves. @err is the old home's. */
static int ask_new_home(struct yonder_rpc *rpc, int err)
{
	const struct yonder_wire_verdict *verdict = rpc->request;
	struct yonder_wire_name key = {};
	struct yonder_peer home;

	if (rpc->request_len < sizeof(*verdict))
		return -EPROTO;
	key.object = verdict->object;
	if (yonder_home_search(&key, &home, NULL))
		return err;
	err = pass_on(&home, rpc);
	yonder_peer_put(&home);
	return err;
}

static int relay(const struct yonder_message *msg)
{
	const struct yonder_wire_relay *relay = msg->body;
	struct yonder_rpc rpc = { .deadline = yonder_io_deadline() };
	struct yonder_peer peer;
	int err;

	if (msg->len < sizeof(*relay))
		return -EPROTO;
	rpc.op = le32_to_cpu(relay->op);
	if (rpc.op != YONDER_REQ_FENCE && rpc.op != YONDER_REQ_SEGMENT_RETIRE &&
	    rpc.op != YONDER_REQ_HOME_RETIRE)
		return -EOPNOTSUPP;
	rpc.request = relay->body;
	rpc.request_len = msg->len - sizeof(*relay);

	err = yonder_peer_find(&relay->to, &peer);
	if (err)
		err = err == -EIO ? -ENXIO : -EHOSTDOWN;
	else
		err = pass_on(&peer, &rpc);
	yonder_peer_put(&peer);
	if (rpc.op == YONDER_REQ_SEGMENT_RETIRE && (err == -EREMOTE || err == -ENXIO))
		return ask_new_home(&rpc, err);
	return err;
}

static int change_lease(struct yonder_object *object, const struct yonder_message *msg,
			bool *clean)
{
	size_t head = sizeof(struct yonder_wire_notice);
	struct yonder_range range;
	u32 mode;

	if (yonder_range_decode(msg->body + head, msg->len - head, &range, &mode) < 0)
		return -EPROTO;
	trace_yonder_lease(object->desc.info.name, mode, range.from, range.from_len, range.to,
			   range.to_len);
	*clean = yonder_object_flush(object);
	return object->type ? object->type->ops->set_lease(object->user, &range, mode) : 0;
}

/* With the object shut. */
static int apply(struct yonder_object *object, const struct yonder_message *msg, bool *clean)
{
	const struct yonder_wire_notice *notice = msg->body;

	yonder_stash_set_epoch(&object->stash, le64_to_cpu(notice->epoch));
	switch (msg->op) {
	case YONDER_NOTICE_LEASE:
		return change_lease(object, msg, clean);
	case YONDER_NOTICE_RECALL:
		*clean = yonder_object_flush(object);
		fallthrough;
	case YONDER_NOTICE_FORGET:
		yonder_segment_forget(object, le32_to_cpu(notice->nr),
				      le64_to_cpu(notice->version));
		yonder_object_conns_trim(object, object->home);
		return 0;
	case YONDER_NOTICE_REOPEN:
		*clean = yonder_home_leave(object);
		return 0;
	case YONDER_NOTICE_QUIESCE:
		set_bit(YONDER_OBJECT_QUIESCED, &object->flags);
		*clean = yonder_home_yield(object);
		return 0;
	case YONDER_NOTICE_RESUME:
		clear_bit(YONDER_OBJECT_QUIESCED, &object->flags);
		return 0;
	case YONDER_NOTICE_DROPPED:
		*clean = yonder_home_end(object, -EIDRM);
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

/* Only a region's size matters: each open of a descriptor looks up the owner and mode afresh. */
static void note_change(struct yonder_object *object)
{
	if (object->desc.info.kind != YONDER_KIND_REGION)
		return;
	mutex_lock(&object->lock);
	yonder_home_changed(object);
	mutex_unlock(&object->lock);
}

int yonder_notice(struct yonder_server *server, struct yonder_conn *conn,
		  struct yonder_message *msg)
{
	const struct yonder_wire_notice *notice = msg->body;
	struct yonder_object *object;
	bool clean = true, current_open;
	int err = 0;

	if (msg->op == YONDER_NOTICE_RELAY)
		return relay(msg);
	if (msg->op == YONDER_NOTICE_EVACUATE)
		return yonder_drain_in_background(server);
	if (msg->len < sizeof(*notice))
		return -EPROTO;
	object = yonder_object_by_cookie(le64_to_cpu(notice->cookie));
	if (!object)
		return 0;
	if (msg->op == YONDER_NOTICE_CHANGED) {
		note_change(object);
		yonder_object_put(object);
		return 0;
	}

	yonder_object_shut_gate(object);
	current_open = object->home->conn == conn &&
		       notice->object == yonder_object_wire_id(object);
	if (current_open)
		err = apply(object, msg, &clean);
	else
		clean = yonder_object_flush(object);
	/* What could not be given up must not be used: end it with the connection. */
	if (err)
		yonder_link_fail(yonder_conn_link(conn), "could not do what the server asked");
	yonder_object_open_gate(object);
	yonder_dax_unmap_closed(object);

	if (current_open && msg->op == YONDER_NOTICE_QUIESCE)
		yonder_space_quiesce(object);
	if (current_open && (msg->op == YONDER_NOTICE_RECALL || msg->op == YONDER_NOTICE_REOPEN))
		yonder_space_sync(object);
	if (current_open && msg->op == YONDER_NOTICE_DROPPED)
		yonder_object_expire(object);
	yonder_object_put(object);
	msg->ack_flags = clean ? 0 : YONDER_WIRE_UNCLEAN;
	return err;
}
