// SPDX-License-Identifier: GPL-2.0-only

#include <stdarg.h>

#include "session/request.h"

/* For what no event announces. */
#define RETRY_NS	(10 * NSEC_PER_MSEC)

struct waiter {
	struct list_head node;
	struct session *session;
	u64 late_at;
	u32 len;
	struct yonder_wire_header header;
	u8 body[];
};

void *reply_add(struct request *req, size_t len)
{
	void *room = req->reply + req->reply_len;

	if (!reply_has_room(req, len))
		return NULL;
	req->reply_len += len;
	return memset(room, 0, len);
}

void reply_explain(struct request *req, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(req->reply, YONDER_WHY_SIZE, format, args);
	va_end(args);
	req->reply_len = strlen(req->reply) + 1;
}

static enum session_state state_for(u8 op)
{
	if (op == YONDER_REQ_HELLO)
		return SESSION_NEW;
	return op == YONDER_REQ_AUTH ? SESSION_CHALLENGED : SESSION_READY;
}

static void send_reply(struct session *session, const struct yonder_wire_header *request, int err,
		       const void *body, u32 len)
{
	struct yonder_wire_header answer = {
		.type = YONDER_WIRE_REPLY,
		.op = request->op,
		.status = cpu_to_le16(-err),
		.tag = request->tag,
	};

	session_send(session, answer, body, len);
}

/* Returns whether it has been answered. */
static bool attempt(struct session *session, const struct yonder_wire_header *header, u32 len,
		    request_handler *handler, bool again, bool late)
{
	u8 reply[YONDER_WIRE_BODY_MAX] __aligned(8);
	struct request req = {
		.server = session->server,
		.session = session,
		.op = header->op,
		.body = header + 1,
		.len = len,
		.reply = reply,
		.again = again,
		.late = late,
	};
	int err = handler(&req);

	if (err == -EINPROGRESS || (err == -EAGAIN && !late)) {
		server_wake_at(req.server, req.server->now + RETRY_NS);
		return false;
	}
	send_reply(session, header, err, reply, req.reply_len);
	return true;
}

void request_receive(struct session *session, const struct yonder_wire_header *header, u32 len,
		     request_handler *handler)
{
	struct server *server = session->server;
	struct waiter *waiter;

	if (session->state != state_for(header->op) ||
	    (session->state != SESSION_READY && session->waits)) {
		session_fail(session, "it broke the order of the handshake");
		return;
	}
	if (session->waits == YONDER_WIRE_REQUESTS) {
		session_fail(session, "it sent too many requests at once");
		return;
	}
	if (attempt(session, header, len, handler, false, session->waits >= YONDER_WIRE_WAITS))
		return;

	waiter = malloc(sizeof(*waiter) + len);
	if (!waiter) {
		session_fail(session, "the server ran out of memory");
		return;
	}
	waiter->session = session;
	waiter->late_at = server->now + YONDER_WIRE_WAIT_MS * NSEC_PER_MSEC;
	waiter->len = len;
	waiter->header = *header;
	memcpy(waiter->body, header + 1, len);
	list_add_tail(&waiter->node, &server->waiting);
	session->waits++;
}

static void waiter_free(struct waiter *waiter)
{
	waiter->session->waits--;
	list_del(&waiter->node);
	free(waiter);
}

void requests_retry(struct server *server, request_handler *handler)
{
	struct waiter *waiter, *ahead;

	list_for_each_entry_safe(waiter, ahead, &server->waiting, node)
		if (!waiter->session->failure &&
		    attempt(waiter->session, &waiter->header, waiter->len, handler, true,
			    server->now >= waiter->late_at))
			waiter_free(waiter);
}

void requests_withdraw_create(struct session *session, const struct yonder_wire_verdict *verdict)
{
	static const char why[] = "the segment has been given up";
	struct waiter *waiter, *ahead;

	list_for_each_entry_safe(waiter, ahead, &session->server->waiting, node) {
		const struct yonder_wire_label *label = (const void *)waiter->body;

		if (waiter->session != session || waiter->header.op != YONDER_REQ_SEGMENT_CREATE ||
		    label->object != verdict->object || label->serial != verdict->serial)
			continue;
		send_reply(session, &waiter->header, -ESTALE, why, sizeof(why));
		waiter_free(waiter);
	}
}

void requests_cancel(struct session *session)
{
	struct waiter *waiter, *ahead;

	list_for_each_entry_safe(waiter, ahead, &session->server->waiting, node)
		if (waiter->session == session)
			waiter_free(waiter);
}
