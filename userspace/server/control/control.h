/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the top layer of the control plane share. */
#ifndef _YONDERD_CONTROL_H
#define _YONDERD_CONTROL_H

#include "control/server.h"
#include "session/request.h"

/* Check a request, and call the handler of its op. */
request_handler dispatch;

/* Fence a session that has failed or is overdue, and go on with one that is being fenced. */
void session_poll(struct session *session);

/* Fence a session now. While a worker is in one of its calls, this only fails it: call again. */
void session_fence(struct session *session, const char *why);

/* Load the store's member list, and then all else that it holds. Each logs why it fails. */
int members_restore(struct server *server);
int server_restore(struct server *server);

/* Ask the homes of the segments that are in doubt. */
void reclaim_poll(struct server *server);

request_handler serve_hello, serve_auth, serve_status, serve_fence, serve_members,
		serve_set_members, serve_lookup, serve_reserve, serve_create, serve_drop,
		serve_purge, serve_segment_create, serve_keys, serve_task;

#endif /* _YONDERD_CONTROL_H */
