// SPDX-License-Identifier: GPL-2.0-only
/* Doing what servers ask of this host. */

#include <yonder/wire/notice.h>

#include "base/trace.h"
#include "cluster/lookup.h"
#include "format/node.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/lease.h"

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
			bool *flushed)
{
	size_t head = sizeof(struct yonder_wire_notice);
	struct yonder_fences range;
	u32 mode;

	if (yonder_range_decode(msg->body + head, msg->len - head, &range, &mode) < 0)
		return -EPROTO;
	trace_yonder_lease(object->desc.info.name, mode, range.low.data, range.low.len,
			   range.high.data, range.high.len);
	*flushed = yonder_object_flush(object);
	return yonder_object_call(object, set_lease, &range, mode);
}

static int apply(struct yonder_object *object, const struct yonder_message *msg, bool *flushed)
{
	const struct yonder_wire_notice *notice = msg->body;

	yonder_gate_assert_shut(object);

	yonder_object_call(object, set_epoch, le64_to_cpu(notice->epoch));
	switch (msg->op) {
	case YONDER_NOTICE_LEASE:
		return change_lease(object, msg, flushed);
	case YONDER_NOTICE_RECALL:
		*flushed = yonder_object_flush(object);
		fallthrough;
	case YONDER_NOTICE_FORGET:
		yonder_segment_forget(object, le32_to_cpu(notice->nr),
				      le64_to_cpu(notice->version));
		yonder_object_conns_trim(object, object->home);
		return 0;
	case YONDER_NOTICE_REOPEN:
		*flushed = yonder_home_restart(object);
		return 0;
	case YONDER_NOTICE_QUIESCE:
		/* The object stays sticky, as the home gives such a lease back afterwards. */
		yonder_object_change_state(object, YONDER_OBJECT_QUIESCED, 0);
		*flushed = yonder_lease_drop_all(object);
		return 0;
	case YONDER_NOTICE_RESUME:
		if (object->link)
			yonder_object_change_state(object, YONDER_OBJECT_OPEN, 0);
		return 0;
	case YONDER_NOTICE_CLOSE_LOG:
		return 0;
	case YONDER_NOTICE_DROPPED:
		*flushed = yonder_home_end(object, YONDER_OBJECT_FAILED, -EIDRM);
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static int obey(struct yonder_object *object, struct yonder_conn *conn, struct yonder_message *msg)
{
	const struct yonder_wire_notice *notice = msg->body;
	bool flushed = true, current_open;
	int err = 0;

	/* One that comes right behind the reply to OPEN must find the object OPEN. */
	if (msg->op == YONDER_NOTICE_QUIESCE) {
		mutex_lock(&object->open_lock);
		mutex_unlock(&object->open_lock);
	}

	yonder_object_call(object, before_notice, msg->op);
	yonder_object_shut_gate(object);
	current_open = object->home->conn == conn &&
		       notice->object == yonder_object_wire_id(object);
	if (current_open)
		err = apply(object, msg, &flushed);
	else
		flushed = yonder_object_flush(object);
	/* What could not be given up must not be used: end it with the connection. */
	if (err)
		yonder_link_fail(yonder_conn_link(conn), "could not do what the server asked");
	yonder_object_open_gate(object);

	yonder_object_call(object, before_ack, current_open ? msg->op : 0);
	if (msg->op == YONDER_NOTICE_DROPPED)
		yonder_object_expire(object);
	msg->ack_flags = flushed ? 0 : YONDER_WIRE_UNCLEAN;
	return err;
}

/* The size may have changed. Each open looks up the owner and mode afresh. */
static void note_change(struct yonder_object *object)
{
	mutex_lock(&object->lock);
	if (!object->error)
		yonder_object_call(object, resized);
	mutex_unlock(&object->lock);
	yonder_event_signal();
}

int yonder_object_notice(struct yonder_conn *conn, struct yonder_message *msg)
{
	struct yonder_message quiesce = { .op = YONDER_NOTICE_QUIESCE, .body = msg->body };
	const struct yonder_wire_notice *notice = msg->body;
	struct yonder_object *object;
	unsigned long cookie;
	int err = 0;

	if (msg->op == YONDER_NOTICE_RELAY)
		return relay(msg);
	if (msg->len < sizeof(*notice))
		return -EPROTO;
	cookie = le64_to_cpu(notice->cookie);
	object = yonder_object_find(&cookie, cookie);
	if (!object)
		return 0;
	/* Return cached space first. A check at the new home would take it for a leak. */
	if (msg->op == YONDER_NOTICE_REOPEN && object->ops->return_space)
		obey(object, conn, &quiesce);
	if (msg->op == YONDER_NOTICE_CHANGED)
		note_change(object);
	else if (msg->op == YONDER_NOTICE_UNPAUSED)
		yonder_event_signal();
	else
		err = obey(object, conn, msg);
	yonder_object_put(object);
	return err;
}
