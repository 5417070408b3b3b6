/* SPDX-License-Identifier: GPL-2.0-only */
/* A session is the server's end of one connection. */
#ifndef _YONDERD_SESSION_H
#define _YONDERD_SESSION_H

#include "core/server.h"

enum session_state {
	SESSION_NEW,
	SESSION_CHALLENGED,
	SESSION_READY,
	SESSION_FENCED,			/* but it may still hold locks */
	SESSION_DONE,
};

/* One connection. The transport allocates it. */
struct session {
	struct server *server;
	struct list_head node;
	enum session_state state;
	const char *failure;		/* why it is about to be fenced */
	u64 deadline;
	u64 last_beat;
	char peer[YONDER_ADDR_SIZE];
	u32 device;			/* that its queue pairs are on */

	u64 id;
	u64 client;
	struct yonder_wire_hello hello;
	struct yonder_wire_challenge challenge;
	u8 tokens[YONDER_WIRE_LANES_MAX][YONDER_WIRE_TOKEN_SIZE];
	u32 unused_tokens;		/* a bit for each lane */
	struct yonder_store_redo *redo;
	struct registration redo_key;
	u64 redo_addr;
	u32 lock_words;			/* in the lock table; zero until it has had a lane */
	u32 replays;			/* redo records that fencing it has applied */
	u32 locks_freed;		/* by fencing it */
	struct work unlock;		/* frees the locks that it took by the NIC's atomics */
	int unlock_result;
	bool unlocking;
	bool left_device;		/* so the NIC's lock table is going too */
	bool attached;			/* it has proved that it reaches the store */

	u32 waits;			/* of its requests are in server->waiting */
	struct list_head openers;
	struct list_head notices;	/* not sent yet */
	struct list_head unacked;	/* oldest first */
	u64 last_tag;
	struct arrival *arrival;	/* of a home that it is moving here */
};

#define for_each_session(pos, server)	list_for_each_entry(pos, &(server)->sessions, node)

/* The length of an address such as a session's @peer, without its port. */
static inline size_t address_len(const char *addr)
{
	const char *port = strrchr(addr, ':');

	return port ? port - addr : strlen(addr);
}

/* Send a message, unless the session has failed. */
void session_send(struct session *session, struct yonder_wire_header header, const void *body,
		  u32 len);

/* Have the session fenced by the next server_poll(). @why must last. */
void session_fail(struct session *session, const char *why);

/* Have @client's connections fenced, but for @asker. Returns whether that is done. */
bool session_fence_client(struct session *asker, u64 client, const char *why);

/* A session to relay through, or NULL. It picks each in turn, as not all need know a server. */
struct session *session_pick_relay(struct server *server);

/* What goes in the header of each of the server's messages: see <yonder/members.h>. */
u32 server_news(const struct server *server);

#endif /* _YONDERD_SESSION_H */
