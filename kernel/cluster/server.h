/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The servers that this host tries to reach. Each is kept connected in the
 * background for as long as it is listed. A reference to one keeps only its memory.
 */
#ifndef _YONDER_CLUSTER_SERVER_H
#define _YONDER_CLUSTER_SERVER_H

#include <linux/kref.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/yonder.h>

#include "cluster/view.h"
#include "fabric/conn.h"

enum yonder_server_phase {
	YONDER_PHASE_WAITING,		/* between attempts */
	YONDER_PHASE_CONNECTING,
	YONDER_PHASE_UP,
	YONDER_PHASE_DRAINING,		/* the pool is letting go of the connection */
	YONDER_PHASE_REMOVED,
};

/* Why a server was listed. */
enum yonder_server_origin {
	YONDER_ORIGIN_SEED,		/* servers= names it */
	YONDER_ORIGIN_LIST,		/* the pool's list of members names it */
	YONDER_ORIGIN_OPERATOR,		/* it is being added to the pool */
};

/**
 * struct yonder_server - a listed server
 * @name: its address, as "192.0.2.7:9663" or "[2001:db8::7]:9663"
 * @slot: below YONDER_SERVERS_MAX, and unique among the listed servers
 * @id: what it called itself when last connected, or zero; use READ_ONCE()
 * @pool: for the owner of the callbacks
 * @latency: of its round trips, over all its connections
 * @view: what this host knows of it as a member; under yonder_membership_lock()
 */
struct yonder_server {
	char name[YONDER_ADDR_SIZE];
	unsigned int slot;
	u64 id;
	void *pool;
	struct yonder_latency __percpu *latency;
	struct yonder_view_slot view;

	/* private: */
	struct kref ref;
	struct yonder_traffic __percpu *traffic;
	struct task_struct *thread;
	wait_queue_head_t wq;
	u64 claimed_id;			/* under the list's lock */
	bool lacks_atomics;		/* the log has said so; the thread's own */

	spinlock_t lock;		/* guards the rest */
	enum yonder_server_phase phase;
	bool leaving;
	struct yonder_conn *conn;
	u64 connects;
	char why[YONDER_WHY_SIZE];
};

/**
 * struct yonder_server_ops - what the pool hears of its servers
 * @added: @server is about to be listed. An error refuses it.
 * @up: @conn is open, and @server->id is set. Requests work, and notices may come
 *	before this returns. An error ends the connection.
 * @ready: @up has succeeded, and yonder_server_conn() now gives the connection to others.
 * @down: Follows every @up, even one that failed. @conn has failed, and all its
 *	chains and requests have ended. Drain every gate that uses its link. A
 *	@notice may still be running; it is waited for afterwards, and only then
 *	is a reconnect tried.
 * @removed: @server has left the list, after its last @down.
 * @notice: see struct yonder_conn_ops
 *
 * All may sleep. @up and @down run in the server's own
 * thread, under memalloc_noio_save(), so one server holds up no other.
 */
struct yonder_server_ops {
	int (*added)(struct yonder_server *server);
	int (*up)(struct yonder_server *server, struct yonder_conn *conn);
	void (*ready)(struct yonder_server *server);
	void (*down)(struct yonder_server *server, struct yonder_conn *conn);
	void (*removed)(struct yonder_server *server);
	int (*notice)(struct yonder_server *server, struct yonder_conn *conn,
		      struct yonder_message *msg);
};

/**
 * struct yonder_server_report - a server at one instant
 * @up: it is connected
 * @link: a copy of the connection's, while up
 * @info: what the handshake established, while up
 * @reconnects: connections after the first
 * @traffic: totals since it was listed
 * @why: the last failure, as a sentence; empty if there has been none
 */
struct yonder_server_report {
	bool up;
	struct yonder_link link;
	struct yonder_conn_info info;
	u64 reconnects;
	struct yonder_traffic traffic;
	char why[YONDER_WHY_SIZE];
};

/* After yonder_fabric_init(). Lists the servers of the "servers" parameter. */
int yonder_servers_init(const struct yonder_server_ops *ops);
void yonder_servers_exit(void);

/* Only the holder of sync.c's step lock may add or remove a server. */

/* List the server at @address, and start connecting. A failure leaves a sentence in @why. */
int yonder_servers_add(const char *address, enum yonder_server_origin origin, char *why);

/* Disconnect @server, which is listed, and take it off the list. Returns after removed(). */
void yonder_servers_remove(struct yonder_server *server);

/* A reference to the first listed server at or after *@slot, which is moved to it; or NULL. */
struct yonder_server *yonder_server_next(unsigned int *slot);
/* A reference to the server at @address; or an ERR_PTR(), -EINVAL or -ENOENT, and a sentence. */
struct yonder_server *yonder_server_find(const char *address, char *why);
/* A reference to the listed server that had @id when it was last connected, or NULL. */
struct yonder_server *yonder_server_by_id(u64 id);

struct yonder_server *yonder_server_get(struct yonder_server *server);
void yonder_server_put(struct yonder_server *server);

/* A reference to the connection, or NULL unless the server is up. */
struct yonder_conn *yonder_server_conn(struct yonder_server *server);

/* Whether the first attempt to connect to @server has yet to succeed or fail. */
bool yonder_server_is_untried(struct yonder_server *server);

/* A number that moves whenever a server is listed, removed, comes up or goes down. */
unsigned long yonder_servers_epoch(void);

void yonder_server_report(struct yonder_server *server, struct yonder_server_report *report);

#endif /* _YONDER_CLUSTER_SERVER_H */
