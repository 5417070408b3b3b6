/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The control plane, as its transport sees it. It runs in one thread and makes
 * no verbs: messages come in through session_receive(), and all else goes out
 * through struct server_ops. So tests and fuzzers can stand in for the network.
 */
#ifndef _YONDERD_SERVER_H
#define _YONDERD_SERVER_H

#include <linux/list.h>
#include <yonder/members.h>
#include <yonder/wire/session.h>

#include "core/workqueue.h"
#include "offload/view.h"
#include "segment/mr.h"
#include "session/fence.h"
#include "store/store.h"
#include "task/pool.h"
#include "util/idmap.h"

#define SERVER_KEYS_MAX		2
#define SERVER_SESSIONS_MAX	1024
#define SERVER_STRANGERS_MAX	64	/* sessions that have not proved the key */

struct server;
struct arrival;
struct session;

/**
 * struct server_ops - the transport
 * @clock: nanoseconds, never going back
 * @start_work: Have another thread call workqueue_execute(), and then wake this one.
 * @wait_work: Block until that call may have returned.
 * @reg_mr: Register memory of the store with a device, at I/O address @addr.
 * @dereg_mr: Undo that. Unless it fails, no verb touches that memory afterwards.
 * @read_locks: as in struct fence_ops
 * @free_lock: likewise; neither is called if locks are served
 * @send: Queue a copy of a message, or fail the session.
 * @drain: Hand over all that the session has received so far.
 * @end_calls: Begin no more of its calls or verbs. False while one may be under way.
 * @disconnect: as in struct fence_ops
 * @release: Free a session that has been disconnected. Only from server_poll().
 *
 * Those from @reg_mr to @free_lock are also called by the workqueues' threads.
 */
struct server_ops {
	u64 (*clock)(struct server *server);
	void (*start_work)(struct workqueue *queue);
	void (*wait_work)(struct workqueue *queue);
	int (*reg_mr)(struct server *server, u32 device, void *memory, size_t len, u64 addr,
		      struct registration *registration);
	int (*dereg_mr)(struct server *server, u32 device, struct registration *registration);
	int (*read_locks)(struct server *server, u32 first, u32 count, u64 *words);
	int (*free_lock)(struct server *server, u32 word, u64 connection);
	void (*send)(struct session *session, const void *message, u32 len);
	void (*drain)(struct session *session);
	bool (*end_calls)(struct session *session);
	void (*disconnect)(struct session *session);
	void (*release)(struct session *session);
};

struct server_config {
	u8 keys[SERVER_KEYS_MAX][YONDER_WIRE_KEY_SIZE];
	u32 nr_keys;			/* zero lets anyone in */
	u32 fence_ms;
	u32 threads;
	const char *task_dir;		/* or NULL */
	u32 task_ms;
	u32 lock_rkey;
	u32 lock_groups;
	bool served_locks;		/* else clients take them by the NIC's atomics */
	bool device_locks;
	bool drain_on_stop;
	u64 lockable;			/* the most that it could lend; zero for no limit */
	char host[YONDER_WIRE_HOST_SIZE];
};

struct drain {
	struct session *mover;
	bool balancing;			/* the mover takes only a surplus */
	bool finished;
	bool stopping;			/* it asks clients to be its mover */
	u64 ask_at;
	u64 give_up_at;
	u64 least_left;			/* the lowest of work_left() since it began to stop */
	u64 measure_at;
};

struct server {
	const struct server_ops *ops;
	const struct server_config *config;
	struct store *store;
	u64 id;
	bool exiting;

	u64 now;
	u64 due;			/* when server_poll() is next needed */
	u64 beat;
	u64 term;
	u64 timeout;

	struct list_head sessions;
	struct list_head waiting;	/* requests, oldest first */
	struct list_head reservations;
	struct idmap objects;
	struct list_head dirty;	/* homes whose leases have changed */
	u64 homes_due;
	struct list_head doubts;	/* segments to ask their home about */
	bool asking;
	struct idmap migrations;		/* by object */
	struct drain drain;
	u32 homes;			/* committed or not */
	bool outside;			/* its list of members lacks it */
	struct yonder_wire_members members;
	const struct yonder_store_dax_client *dax_clients[YONDER_STORE_DAX_CLIENTS];

	u64 fences;
	u64 replays;
	u64 locks_freed;
	u64 erasing;			/* bytes of the store that wait to be wiped */
	struct workqueue workqueues[WORKQUEUES];
	struct mr_table mrs;
	struct views views;
	struct job_pool job_pool;
};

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
	struct fence fence;
	struct work unlock;		/* frees the locks that it took by the NIC's atomics */
	int unlock_result;
	bool unlocking;
	bool left_device;		/* so the NIC's lock table is going too */
	bool attached;			/* it has proved that it reaches the store */

	u32 waits;
	struct list_head openers;
	struct list_head notices;	/* not sent yet */
	struct list_head unacked;	/* oldest first */
	u64 last_tag;
	struct arrival *arrival;	/* of a home that it is moving here */
};

/* Takes up what the store holds. Logs why it fails. */
int server_init(struct server *server, const struct server_ops *ops,
		const struct server_config *config, struct store *store);

/* Fences every session, and leaves a store that lasts as it then is. Stop the workers first. */
void server_exit(struct server *server);

/* Call after each batch of events, and by the time that it returns (U64_MAX: never). */
u64 server_poll(struct server *server);

/* Have a client drain the server. After each server_poll(), see whether that is over. */
void server_begin_stopping(struct server *server);
bool server_may_stop(struct server *server);

bool server_has_room(const struct server *server);

/* Fail the sessions on @device, and take the store off it. */
void server_leave_device(struct server *server, u32 device, const char *why);

/* Whether that is over. Its lock table is no longer needed then, and its number is free. */
bool server_has_left_device(const struct server *server, u32 device);

void session_start(struct server *server, struct session *session, u32 device, const char *peer);

/* @message is aligned to 8 bytes. Nothing in it is trusted. */
void session_receive(struct session *session, const void *message, u32 len);

/* Have the session fenced by the next server_poll(). @why must last. */
void session_fail(struct session *session, const char *why);

/* Use up a lane's token. Returns the session that the lane joins, or NULL. */
struct session *session_admit_lane(struct server *server,
				   const struct yonder_wire_connect *connect);

#endif /* _YONDERD_SERVER_H */
