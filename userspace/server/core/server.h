/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The state of one server, which every layer of the control plane shares, and the
 * operations through which it reaches its transport. Only the control thread uses it.
 */
#ifndef _YONDERD_CORE_SERVER_H
#define _YONDERD_CORE_SERVER_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <yonder/members.h>
#include <yonder/wire/session.h>

#include "core/mr.h"
#include "offload/snapshot.h"
#include "store/store.h"
#include "task/pool.h"
#include "util/log.h"

#define SERVER_KEYS_MAX		2
#define LOCK_READ_WORDS		8192	/* the most that one read_locks() is asked for */

struct session;

/**
 * struct server_ops - the transport
 * @clock: nanoseconds, never going back
 * @start_work: Have another thread call workqueue_execute(), and then wake this one.
 * @wait_work: Block until workqueue_execute() may have returned.
 * @reg_mr: Register memory of the store with a device, at I/O address @addr.
 * @dereg_mr: Deregister memory. Unless this fails, no verb touches it afterwards.
 * @read_locks: Copy @count words of the NIC's lock table, as they lie in memory.
 * @free_lock: Swap a word of that table from @connection to zero. Returns whether it did.
 * @send: Queue a copy of a message, or fail the session.
 * @drain: Hand over all that the session has received so far.
 * @end_calls: Begin no more of its calls or verbs. False while one may be under way.
 * @disconnect: Free its queue pairs, once @end_calls has succeeded.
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

/* Emptying this server: see migrate/drain.c. */
struct drain {
	struct session *mover;		/* the client that is at it, or NULL */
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

	u64 now;			/* all times are in nanoseconds */
	u64 due;			/* when server_poll() is next needed */
	u64 beat;			/* between heartbeats */
	u64 term;			/* of a lease */
	u64 timeout;			/* of a silent connection */

	struct workqueue workqueues[WORKQUEUES];
	struct mr_table mrs;
	struct snapshots snapshots;
	struct job_pool job_pool;

	struct list_head sessions;
	struct list_head waiting;	/* requests, oldest first */
	struct yonder_wire_members members;
	bool outside;			/* @members lacks this server */

	struct idmap objects;
	struct list_head doubts;	/* segments to ask their home about */
	bool asking;			/* a question about one of @doubts is unanswered */
	struct list_head deferred;	/* struct deferred_free */
	u64 erasing;			/* bytes of the store that wait to be wiped */
	u64 reserved;			/* free bytes that are kept for write logs */
	u64 reserved_for_arrivals;	/* of those, for homes that are on their way here */
	const struct yonder_store_dax_client *dax_clients[YONDER_STORE_DAX_CLIENTS];

	u32 homes;			/* committed or not */
	struct list_head dirty_homes;	/* whose leases have changed */
	u64 homes_due;			/* when the first lease table is next due */
	struct list_head reservations;
	struct idmap migrations;	/* by object */
	u32 homes_expected;		/* sessions that have an arrival */
	bool migrating;			/* one of @migrations is unfinished */
	struct drain drain;

	u64 fences;			/* connections ended */
	u64 replays;			/* redo records applied */
	u64 locks_freed;		/* that ended connections held */
};

/* Have server_poll() called by @when. */
static inline void server_wake_at(struct server *server, u64 when)
{
	server->due = min(server->due, when);
}

/* Whether the server takes in no new object or segment. */
static inline bool server_is_closed(const struct server *server)
{
	const struct drain *drain = &server->drain;

	return (drain->mover && !drain->balancing) || drain->finished || drain->stopping ||
	       server->outside;
}

/* The free memory that a new segment may take, if @own bytes of the reserves are for it. */
static inline u64 server_room(const struct server *server, u64 own)
{
	u64 unused = store_free_bytes(server->store);

	return unused - min(unused, server->reserved - own);
}

/* NICs differ in the byte order of atomics. The CAS sorts out a false match. */
static inline bool lock_word_names(u64 word, u64 connection)
{
	return word == connection || word == __builtin_bswap64(connection);
}

static inline u64 le64_add(__le64 *field, u64 addend)
{
	*field = cpu_to_le64(le64_to_cpu(*field) + addend);
	return le64_to_cpu(*field);
}

#endif /* _YONDERD_CORE_SERVER_H */
