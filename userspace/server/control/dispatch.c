// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checking requests and handing them out. One that has to wait keeps no state
 * but its bytes: it is simply tried again whenever anything has happened.
 */

#include <stdarg.h>
#include <stdio.h>

#include "migrate/move.h"

/* For what no event announces. */
#define RETRY_NS	(10 * NSEC_PER_MSEC)

enum {
	LONGER	= BIT(0),	/* the handler checks what follows the fixed part */
	HOME	= BIT(1),	/* it starts with the id of an object whose home this is */
	INDEX	= BIT(2),	/* which is an index that the sender has open */
	LEAVING	= BIT(3),	/* and which may be on its way to another server */
};

struct handler {
	int (*serve)(struct request *req);
	u32 len;
	u32 flags;
};

#define BODY(name)	sizeof(struct yonder_wire_##name)

static const struct handler handlers[] = {
	[YONDER_REQ_HELLO]		= { serve_hello, BODY(hello) },
	[YONDER_REQ_AUTH]		= { serve_auth, BODY(auth) },
	[YONDER_REQ_STATUS]		= { serve_status },
	[YONDER_REQ_FENCE]		= { serve_fence, BODY(id) },
	[YONDER_REQ_LOOKUP]		= { serve_lookup, BODY(name) },
	[YONDER_REQ_LIST]		= { serve_list, BODY(id) },
	[YONDER_REQ_RESERVE]		= { serve_reserve, BODY(name) },
	[YONDER_REQ_RECHECK]		= { serve_recheck, BODY(name) },
	[YONDER_REQ_UNRESERVE]		= { serve_unreserve, BODY(name) },
	[YONDER_REQ_MEMBERS]		= { serve_members },
	[YONDER_REQ_SET_MEMBERS]	= { serve_set_members, BODY(set_members) },

	[YONDER_REQ_CREATE]		= { serve_create, BODY(object) },
	[YONDER_REQ_COMMIT]		= { serve_commit, BODY(commit), HOME },
	[YONDER_REQ_DROP]		= { serve_drop, BODY(id) },
	[YONDER_REQ_SETATTR]		= { serve_setattr, BODY(setattr), HOME },
	[YONDER_REQ_RESIZE]		= { serve_resize, BODY(resize), HOME },
	[YONDER_REQ_OPEN]		= { serve_open, BODY(open), HOME },
	[YONDER_REQ_CLOSE]		= { serve_close, BODY(close), HOME | LEAVING },
	[YONDER_REQ_OPENERS]		= { serve_openers, BODY(page), HOME | LEAVING },
	[YONDER_REQ_TABLE]		= { serve_table, BODY(page), HOME | LEAVING },
	[YONDER_REQ_SEGMENT_BEGIN]	= { serve_segment_begin, BODY(segment), HOME },
	[YONDER_REQ_SEGMENT_COMMIT]	= { serve_segment_commit, BODY(segment), HOME },
	[YONDER_REQ_SEGMENT_RETIRE]	= { serve_segment_retire, BODY(verdict) },
	[YONDER_REQ_WANT]		= { serve_want, BODY(want), HOME | INDEX | LONGER },
	[YONDER_REQ_LEASE]		= { serve_lease, BODY(lease), HOME | INDEX | LONGER },
	[YONDER_REQ_LEASES]		= { serve_leases, BODY(page), HOME | LEAVING },
	[YONDER_REQ_ACTIVITY]		= { serve_activity, 0, LONGER },
	[YONDER_REQ_LOCK_EXCLUSIVE]		= { serve_lock_exclusive, BODY(id), HOME | INDEX },
	[YONDER_REQ_REPAIR]		= { serve_repair, BODY(id), HOME | INDEX },
	[YONDER_REQ_UNLOCK_EXCLUSIVE]		= { serve_unlock_exclusive, BODY(id), HOME | INDEX },

	[YONDER_REQ_SEGMENT_CREATE]	= { serve_segment_create, BODY(label) },
	[YONDER_REQ_SEGMENT_SETTLE]	= { serve_segment_settle, BODY(verdict) },
	[YONDER_REQ_KEYS]		= { serve_keys, BODY(page), LONGER },
	[YONDER_REQ_ALLOC]		= { serve_alloc, BODY(alloc) },
	[YONDER_REQ_FREE]		= { serve_free, BODY(free), LONGER },
	[YONDER_REQ_BITMAP]		= { serve_bitmap, BODY(bitmap) },
	[YONDER_REQ_PURGE]		= { serve_purge, BODY(id) },

	[YONDER_REQ_DRAIN]		= { serve_drain, BODY(drain) },
	[YONDER_REQ_LEND]		= { serve_lend, BODY(id) },
	[YONDER_REQ_MOVE_BEGIN]		= { serve_move_begin, BODY(segment), HOME },
	[YONDER_REQ_MOVE_RECALL]	= { serve_move_recall, BODY(verdict), HOME },
	[YONDER_REQ_MOVE_COMMIT]	= { serve_move_commit, BODY(verdict), HOME | LEAVING },
	[YONDER_REQ_MOVE_CANCEL]	= { serve_move_cancel, BODY(id), HOME | LEAVING },
	[YONDER_REQ_SEGMENT_FREEZE]	= { serve_segment_freeze, BODY(verdict) },
	[YONDER_REQ_SEGMENT_MARK]	= { serve_segment_mark, BODY(chunk), LONGER },
	[YONDER_REQ_HOME_FITS]		= { serve_home_fits, BODY(fit), HOME },
	[YONDER_REQ_HOME_LEAVE]		= { serve_home_leave, BODY(migration), HOME | LEAVING },
	[YONDER_REQ_HOME_READ]		= { serve_home_read, BODY(chunk), HOME | LEAVING },
	[YONDER_REQ_HOME_WRITE]		= { serve_home_write, BODY(chunk), LONGER },
	[YONDER_REQ_HOME_RETIRE]	= { serve_home_retire, BODY(verdict) },
	[YONDER_REQ_HOME_SETTLE]	= { serve_home_settle, BODY(verdict) },
	[YONDER_REQ_MIGRATION]		= { serve_migration },
	[YONDER_REQ_RELABEL]		= { serve_relabel, BODY(migration) },

	[YONDER_REQ_TASK]		= { serve_task, BODY(task) },

	[YONDER_REQ_PROBE]		= { serve_probe },
	[YONDER_REQ_ATTACH]		= { serve_attach, BODY(probe) },
	[YONDER_REQ_MAP]		= { serve_map, BODY(map) },
	[YONDER_REQ_UNMAP]		= { serve_unmap, BODY(map) },
	[YONDER_REQ_UNMAP_OLD]		= { serve_unmap_old },
	[YONDER_REQ_WRITE_OFF]		= { serve_write_off, BODY(host) },
};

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

	if (len > YONDER_WIRE_BODY_MAX - req->reply_len)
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

static int find_subject(struct request *req, u32 flags)
{
	const struct yonder_wire_id *object = req->body;
	struct home *home = home_find(req->server, le64_to_cpu(object->id));

	if (!home || (home->creator && home->creator != req->session))
		return migration_refuse(req, le64_to_cpu(object->id));
	if (home_is_leaving(home) && !(flags & LEAVING))
		return refuse(req, EREMOTE, "the home of '%s' is moving", descriptor(home)->name);
	req->home = home;
	req->opener = opener_find(home, req->session);
	if (!(flags & INDEX))
		return 0;
	if (!req->opener || is_region(home))
		return refuse(req, EBADF, "'%s' is not an open index", descriptor(home)->name);
	home_mark_dirty(home);
	return 0;
}

static int dispatch(struct request *req, u8 op)
{
	const struct handler *handler = op < ARRAY_SIZE(handlers) ? &handlers[op] : NULL;
	int err = 0;

	if (!handler || !handler->serve)
		return refuse(req, EOPNOTSUPP, "this server knows no request %u", op);
	if (req->len < handler->len || (req->len > handler->len && !(handler->flags & LONGER)))
		return refuse(req, EINVAL, "request %u takes %u bytes, not %u", op, handler->len,
			      req->len);
	if (handler->flags & HOME)
		err = find_subject(req, handler->flags);
	return err ?: handler->serve(req);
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
		    bool again, bool late)
{
	u8 reply[YONDER_WIRE_BODY_MAX] __aligned(8);
	struct request req = {
		.server = session->server,
		.session = session,
		.body = header + 1,
		.len = len,
		.reply = reply,
		.again = again,
		.late = late,
	};
	int err = dispatch(&req, header->op);

	if (err == -EINPROGRESS || (err == -EAGAIN && !late)) {
		server_wake_at(req.server, req.server->now + RETRY_NS);
		return false;
	}
	send_reply(session, header, err, reply, req.reply_len);
	return true;
}

void request_receive(struct session *session, const struct yonder_wire_header *header, u32 len)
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
	if (attempt(session, header, len, false, session->waits >= YONDER_WIRE_WAITS))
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

void requests_retry(struct server *server)
{
	struct waiter *waiter, *ahead;

	list_for_each_entry_safe(waiter, ahead, &server->waiting, node)
		if (!waiter->session->failure &&
		    attempt(waiter->session, &waiter->header, waiter->len, true,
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
