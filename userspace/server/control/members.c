// SPDX-License-Identifier: GPL-2.0-only
/* Keeping the pool's list of members: see <yonder/members.h>. */

#include "control/control.h"
#include "format/member_list.h"

static_assert(sizeof(struct yonder_wire_set_members) <= YONDER_WIRE_BODY_MAX, "one message");

static void take_list(struct server *server, const struct yonder_wire_members *list)
{
	server->members = *list;
	server->outside = !yonder_list_member(list, server->id);
}

int members_restore(struct server *server)
{
	const struct yonder_wire_member *entry;
	struct yonder_wire_members list = {};
	const void *stored;
	size_t len;

	stored = store_members(server->store, &len);
	if (!stored)
		return 0;
	if (len == sizeof(list))
		memcpy(&list, stored, len);
	if (!list.pool || !yonder_list_is_sound(&list))
		return store_damaged(server->store, "its list of members makes no sense");
	take_list(server, &list);
	yonder_for_each_entry(entry, &list)
		if (yonder_entry_is_loss(entry))
			log_line("the objects of server %016llx are lost; see 'yonder doctor'",
				 le64_to_cpu(entry->id));
	return 0;
}

int serve_members(struct request *req)
{
	struct yonder_wire_members *list = reply_add(req, sizeof(*list));

	*list = req->server->members;
	return 0;
}

/* Hosts of the old pool must not go on as if this were one of their servers. */
static void end_other_sessions(struct request *req)
{
	struct session *session;

	for_each_session(session, req->server)
		if (session != req->session && session->state == SESSION_READY)
			session_fail(session, "the server has joined another pool");
}

static void log_change(struct request *req, const struct yonder_wire_members *new)
{
	const struct server *server = req->server;
	bool was_member = server->members.pool && !server->outside;
	bool is_member = yonder_list_member(new, server->id);

	if (is_member && (!was_member || new->pool != server->members.pool))
		log_line("joined pool %016llx, as %s asked", le64_to_cpu(new->pool),
			 req->session->hello.host);
	else if (was_member && !is_member)
		log_line("left the pool, as %s asked", req->session->hello.host);
}

int serve_set_members(struct request *req)
{
	const struct yonder_wire_set_members *set = req->body;
	struct server *server = req->server;
	u32 news = server_news(server);
	const char *refusal;
	int err;

	if (!set->list.pool || !yonder_list_is_sound(&set->list))
		return refuse(req, EINVAL, "the list of members makes no sense");
	if (le32_to_cpu(set->news) != news)
		return refuse(req, ESTALE, "its list of members, or what it holds, has changed");
	refusal = yonder_list_refusal(&server->members, &set->list, server->id, news);
	if (refusal)
		return refuse(req, EBUSY, "%s", refusal);

	err = store_set_members(server->store, &set->list, sizeof(set->list));
	if (err)
		return refuse(req, EIO, "it cannot store the list of members: %s", strerror(-err));
	log_change(req, &set->list);
	if (server->members.pool && server->members.pool != set->list.pool)
		end_other_sessions(req);
	/* A drained server that is added again is wanted again. */
	if (server->outside)
		server->drain.finished = false;
	take_list(server, &set->list);
	return 0;
}
