/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The simulator's hosts and servers, run for their timing and not for their faults.
 * The verbs of the threads that are measured go over NICs that queue, which
 * docs/scale.md describes. All else goes over the simulator's own network.
 */
#ifndef _SCALE_H
#define _SCALE_H

#include <yonder/redo.h>

#include "sim/pool/testbed.h"

#define HOSTS_MAX	TESTBED_HOSTS_MAX
#define SERVERS_MAX	NET_SERVERS_MAX
#define LANES		8
#define LOCK_GROUPS	4096
#define LOCK_WORDS	(LOCK_GROUPS * YONDER_LOCK_GROUP_WORDS)
#define NODE_SHIFT	12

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

/* A server's threads, and the time that one takes. */
#define SERVER_THREADS	16
#define SERVED_CALL_NS	500	/* and for each request in it: */
#define SERVED_READ_NS	300	/* a get, or a release of locks */
#define SERVED_WRITE_NS	700	/* each key written, or locks taken with their node */
#define SERVED_SCAN_NS	3000	/* a leaf */
#define SERVED_QUEUE	64	/* calls, beyond which it declines offload */

/* agenda.c */

/* Something that a NIC is to do. There are too many at once for the simulator's list of events. */
struct agenda_item {
	void (*run)(struct agenda_item *item);
};

void agenda_add(struct agenda_item *item, u64 at);

/* server.c */

u64 call_ns(const struct yonder_verb *verb);

/* fabric.c */

/* Something that does one thing at a time. */
struct unit {
	u64 free_at;		/* in picoseconds */
	u64 count;
};

struct nic {
	struct unit verbs, atomics, bytes_in, bytes_out;
};

struct server_nic {
	struct nic nic;
	struct unit word_atomics[LOCK_WORDS];
	struct server_thread {
		struct unit ns;
		u32 calls;	/* that it has yet to answer */
	} threads[SERVER_THREADS];
};

struct host_nic {
	struct nic nic;
	struct nic_lane {
		u64 done_at;
		bool unflushed;
	} lanes[SERVERS_MAX][LANES];
};

extern struct server_nic server_nics[SERVERS_MAX];
extern struct host_nic host_nics[HOSTS_MAX];

/* A thread whose verbs go over these NICs. Its fiber's @arg points to this. */
struct thread {
	struct testbed_host *host;
	u32 nr;			/* on its host */
	u64 busy_until;		/* with posting */
	void (*main)(struct thread *thread);
};

/* run.c */

#define THREADS		32

enum mode {
	MODE_SHARED,
	MODE_LEASED,
	MODE_UNLOGGED,		/* leased, with the write log off */
};

struct setting {
	u32 servers;
	bool served;		/* their locks, which otherwise take atomics */
	u32 hosts;
	u32 threads;		/* of each */
	char workload;		/* a YCSB letter; u for a with uniform keys; i for inserts alone */
	enum mode mode;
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
	u64 server_thread_ns;
	u64 word_atomics;
	u64 host_verbs;
	u64 host_bytes;
	u64 home_messages;
	u64 home_messages_before;
};

/* Each of these can be called once in a process, in this order. */
void records_make(u64 nr);
/* Start @servers, and load the records into an index. Returns the bytes that it takes. */
u64 index_load(u32 servers, bool served);
void index_run(const struct setting *setting, struct outcome *outcome);

#endif /* _SCALE_H */
