/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The module's index on a cluster that is simulated for its timing and not for
 * its faults. docs/scale.md describes the model.
 */
#ifndef _SCALE_H
#define _SCALE_H

#include <linux/ktime.h>
#include <linux/limits.h>
#include <linux/string.h>
#include <yonder/redo.h>

#include "home/lease.h"
#include "index/tree/tree.h"
#include "sim/core/context.h"

#define HOSTS_MAX	16
#define SERVERS_MAX	8
#define LANES		8
#define LOCK_GROUPS	4096
#define LOCK_WORDS	(LOCK_GROUPS * YONDER_LOCK_GROUP_WORDS)
#define NODE_SHIFT	12
#define OBJECT_ID	0x5ca1e

/* Each NIC, at a host or a server. Assumed, like all the times that follow. */
#define NIC_BITS_PER_SEC	100000000000ULL	/* each way */
#define NIC_VERBS_PER_SEC	50000000
#define NIC_ATOMICS_PER_SEC	20000000
#define WORD_ATOMICS_PER_SEC	2500000
#define PACKET_OVERHEAD		90		/* bytes, on up to PACKET_PAYLOAD */
#define PACKET_PAYLOAD		4096

#define FLIGHT_NS	1000	/* one way */
#define OP_NS		300	/* of a thread's time */
#define VERB_NS		100
#define WAKE_NS		2000
#define CONTROL_NS	20000	/* a request to a server's CPU, and its answer */

/* clock.c: simulated time, its events, and threads */

extern u64 now;

struct event {
	void (*run)(struct event *event);
	u32 place;		/* in the heap, from one; or zero */
};

void event_set(struct event *event, u64 at);

struct thread {
	struct context context;
	struct event resume;
	struct list_head waiting;
	void (*main)(struct thread *thread);
	struct host *host;
	u32 cpu;
	u64 busy_until;		/* with posting */
};

extern struct thread *current;

void thread_start(struct host *host, u32 cpu, void (*main)(struct thread *thread));
void thread_sleep_until(u64 at);
void thread_wait(struct list_head *queue);
void threads_wake(struct list_head *queue);

/* Until nothing more happens. */
void clock_run(void);

/* fabric.c */

/* Something that does one thing at a time. */
struct unit {
	u64 free_at;		/* in picoseconds */
	u64 count;
};

struct nic {
	struct unit verbs, atomics, bytes_in, bytes_out;
};

struct server {
	struct nic nic;
	u64 held;		/* bytes of segments */
	u64 words[LOCK_WORDS];
	struct unit word_atomics[LOCK_WORDS];
};

struct link {
	struct yonder_link face;
	struct host *host;
	struct server *server;
	struct {
		u64 done_at;
		bool unflushed;
	} lanes[LANES];
};

extern struct server servers[SERVERS_MAX];
extern u32 nr_servers;

/* Keys of memory that is no segment. A segment's key is its number. */
#define LOCK_RKEY	YONDER_WIRE_SEGMENTS_MAX
#define REDO_RKEY	(YONDER_WIRE_SEGMENTS_MAX + 1)

/* pool.c */

#define SEGMENTS_MAX	1024

struct yonder_object {
	struct yonder_segment known[SEGMENTS_MAX];
	u32 nr_known;
	u32 inside;
	bool shut;
	bool refilling;
	bool widening;
	u32 turn;			/* of the servers, for free space */
	struct list_head changed;	/* a wait queue */
	struct yonder_extent stash;	/* a run of nodes */

	struct lease_holder *holder;
	struct yonder_range notice;
	u32 notice_mode;
	u8 bounds[2][YONDER_KEY_MAX];
};

struct host {
	struct yonder_host index;
	struct yonder_tree *tree;
	struct yonder_object object;
	struct nic nic;
	struct link links[SERVERS_MAX];
	u32 nr;
};

/* Requests and notices that the home has dealt with. */
extern u64 home_messages;

u8 *segment_bytes(u32 nr);
u64 pool_bytes_used(void);

/* Have @nr servers, a power of two, hold what SERVERS_MAX did. That saves loading again. */
void pool_fold(u32 nr);

/* The index has a home anew, with no host connected. */
void home_start(enum yonder_lease_policy policy);
struct host *host_connect(u32 nr, size_t cache_bytes);
void host_take_lease(struct host *host, const struct lease_range *range);

void *zalloc(size_t size);

/* run.c */

#define THREADS		32

struct setting {
	u32 servers;
	u32 hosts;
	char workload;		/* a YCSB letter; u for a with uniform keys; i for inserts alone */
	bool leased;
	u32 batch;
	u64 ops;		/* to count, over all hosts */
};

/* Over the time counted, but for the last. */
struct outcome {
	u64 ops;
	u64 ns;
	u64 least_host_ops;
	u64 p99_ns;
	u64 counters[YONDER_STAT_NR];
	u64 server_verbs;	/* each of these is the greatest of its kind */
	u64 server_atomics;
	u64 server_bytes;	/* one way */
	u64 word_atomics;
	u64 host_verbs;
	u64 host_bytes;
	u64 home_messages;
	u64 home_messages_before;
};

/* Each can be called once in a process. */
void index_load(u64 records);
void index_run(const struct setting *setting, struct outcome *outcome);

#endif /* _SCALE_H */
