// SPDX-License-Identifier: GPL-2.0-only

#include "session/session.h"

u32 server_news(const struct server *server)
{
	u32 news = le32_to_cpu(server->members.stamp);

	if (server->objects.count || server->homes_expected || server->migrating)
		news |= YONDER_NEWS_HOLDS;
	if (server->homes || server->homes_expected || server->migrating)
		news |= YONDER_NEWS_HOME;
	return news;
}

void session_fail(struct session *session, const char *why)
{
	if (session->failure)
		return;
	session->failure = why;
	server_wake_at(session->server, session->server->now);
}

void session_send(struct session *session, struct yonder_wire_header header, const void *body,
		  u32 len)
{
	u8 message[YONDER_WIRE_MSG_MAX] __aligned(8);

	if (session->failure)
		return;
	/* A peer that has yet to prove the key learns nothing. */
	if (session->state == SESSION_READY)
		header.news = cpu_to_le32(server_news(session->server));
	memcpy(message, &header, sizeof(header));
	if (len)
		memcpy(message + sizeof(header), body, len);
	session->server->ops->send(session, message, sizeof(header) + len);
}

bool session_fence_client(struct session *asker, u64 client, const char *why)
{
	struct session *session;
	bool done = true;

	for_each_session(session, asker->server) {
		if (session == asker || session->client != client ||
		    session->state != SESSION_READY)
			continue;
		session_fail(session, why);
		done = false;
	}
	return done;
}

struct session *session_pick_relay(struct server *server)
{
	struct session *session;

	for_each_session(session, server) {
		if (session->state == SESSION_READY && !session->failure) {
			list_move_tail(&session->node, &server->sessions);
			return session;
		}
	}
	return NULL;
}
