/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The control plane, as its transport sees it. It runs in one thread and makes
 * no verbs: messages come in through session_receive(), and all else goes out
 * through struct server_ops. So tests and fuzzers can stand in for the network.
 */
#ifndef _YONDERD_CONTROL_SERVER_H
#define _YONDERD_CONTROL_SERVER_H

#include "migrate/migrate.h"

#define SERVER_SESSIONS_MAX	1024
#define SERVER_STRANGERS_MAX	64	/* sessions that have not proved the key */

/* Start a server on what @store holds. Logs why it fails. */
int server_init(struct server *server, const struct server_ops *ops,
		const struct server_config *config, struct store *store);

/* Fences every session, and leaves a store that lasts as it then is. Stop the workers first. */
void server_exit(struct server *server);

/* Call after each batch of events, and by the time that it returns (U64_MAX: never). */
u64 server_poll(struct server *server);

/* Whether another session may start. */
bool server_has_room(const struct server *server);

/* Register the store with @device. -ENOMEM if this process may not lock that much. */
int server_use_device(struct server *server, u32 device);

/* Fail the sessions on @device, and take the store off it. */
void server_leave_device(struct server *server, u32 device, const char *why);

/* Whether the server has left @device, whose lock table can go and whose number is free. */
bool server_has_left_device(const struct server *server, u32 device);

/* A client at address @peer has connected through @device. */
void session_start(struct server *server, struct session *session, u32 device, const char *peer);

/* Handle a control message. It is aligned to 8 bytes, and nothing in it is trusted. */
void session_receive(struct session *session, const void *message, u32 len);

/* Use up a lane's token. Returns the session that the lane joins, or NULL. */
struct session *session_admit_lane(struct server *server,
				   const struct yonder_wire_connect *connect);

#endif /* _YONDERD_CONTROL_SERVER_H */
