/* SPDX-License-Identifier: GPL-2.0-only */
/* Two real control planes, with hosts around them, on a mock network and clock. */
#ifndef _SELFTESTS_SERVER_MOCK_H
#define _SELFTESTS_SERVER_MOCK_H

#include <yonder/wire/notice.h>

#include "client.h"
#include "server/control/server.h"

#define SERVERS		2
#define HOSTS		4
#define STORE_SIZE	(32 * SZ_1M)
#define LOCK_GROUPS	2048
#define MRS		512
#define TERM_MS		4000
#define FENCE_MS	5000

#define LE64(n)		cpu_to_le64(n)
#define LE32(n)		cpu_to_le32(n)

struct mock_mr {
	void *memory;
	u64 addr;
	size_t len;
	u32 device;
};

struct mock_server {
	struct server server;
	struct server_config config;
	struct store store;
	u64 due;
	u64 locks[LOCK_GROUPS * YONDER_LOCK_GROUP_WORDS];
	bool hangs[WORKQUEUES];		/* work runs only by mock_finish_work() */
	u32 device;			/* that hosts connect through */
	u32 full_devices;		/* a bit for each that registers nothing */
	u32 stuck_devices;		/* a bit for each that deregisters nothing */
	u64 locked, most_locked;	/* bytes that are registered, and their peak */
	bool locks_fail;
	void (*on_unlock)(void);
	struct mock_mr mrs[MRS];	/* by rkey */
	u32 revoked[MRS];
	u32 nr_revoked;
	u32 last_rkey;
};

struct mock_link {
	struct client client;
	struct session *session;	/* NULL once the server has hung up */
	bool in_call;			/* a worker is answering it */
	bool beat_queued;		/* received, but seen only by draining */
};

struct relayed {
	struct client *from, *to;
	struct yonder_wire_header notice;
	u64 tag;
};

/* Leases are followed for the keys 'a' to 'z'. */
#define LETTERS		26

/* Unless told otherwise, it sends heartbeats, acks notices and relays requests. */
struct host {
	struct mock_link links[SERVERS];
	struct client *home;		/* the link to server 0 */
	struct client *other;
	bool frozen;
	bool deaf;			/* to notices */
	bool unclean;
	u32 activity;			/* reported for @object at each heartbeat */
	u64 object;

	u8 modes[LETTERS];
	u64 valid_until;
	u32 notices[YONDER_NOTICE_REPLAY + 1];
	u32 recalls;
	u32 fences;			/* that it has relayed */
	u64 epoch;

	struct relayed relays[YONDER_WIRE_NOTICES];
};

extern struct mock_server servers[SERVERS];
extern struct host hosts[HOSTS];
extern u64 clock_ms;

/* What each server opens when it starts: a heap, unless a test has set a kind. */
extern struct store_config mock_stores[SERVERS];

/* Whether servers that start serve their locks. Otherwise the words are mock_server.locks. */
extern bool mock_serves_locks;

/* All hosts start connected. Stopping dies if the servers leak anything. */
void mock_start(void);
void mock_stop(void);

/* The same, but leaks from the heap are left for the caller to look for. */
void mock_stop_quickly(void);

/* Stop a server, start another on what is left of its store, and connect to that. */
void mock_restart(u32 server);

/* Its shm store stays as it is at this moment, whatever the server goes on to do. */
void mock_kill(u32 server);

/* One server alone, with no hosts. */
int mock_server_start(u32 server);
void mock_server_stop(u32 server);

/* Let time pass. Dies if two hosts ever hold valid leases that conflict. */
void mock_wait(u32 ms);

/* Wait for the reply, for up to @ms. */
int mock_await(struct client *client, u64 tag, u32 ms);

/* Let the work that hangs in that queue finish. */
void mock_finish_work(u32 server, enum workqueue_id id);

/* What a verb with that key reaches; NULL if a NIC would refuse it. */
void *mock_memory(u32 server, const struct yonder_wire_key *key);
void *mock_redo_slots(u32 server, const struct client *client);

/* The transport alone, with no handshake. */
struct client *mock_dial(struct mock_link *link, u32 server);

void host_connect(struct host *host, u32 server);
void host_hang_up(struct host *host, u32 server);
void host_die(struct host *host);

static inline bool host_is_fenced(const struct host *host, u32 server)
{
	return !host->links[server].session;
}

/* Open index @id, at server 0. */
void host_open(struct host *host, u64 id, u32 flags);

#endif /* _SELFTESTS_SERVER_MOCK_H */
