/* SPDX-License-Identifier: GPL-2.0-only */
/* A client host: the real index, over a simulated pool and fabric. */
#ifndef _SIM_HOST_H
#define _SIM_HOST_H

#include "index/tree/tree.h"
#include "sim.h"

struct link;

/*
 * A host that is killed reaches no server again, and nothing that it reports
 * counts. Its threads still unwind, so that they free their memory.
 */
struct host {
	struct list_head node;
	u32 nr;
	u32 part;		/* of the keys; a successor inherits it */
	bool dead;
	bool ran_out;		/* of remote memory */
	u64 frozen_until;
	u64 rest_until;
	u64 cut_until[SERVERS_MAX];
	u32 links_failed;
	u32 links_lost;		/* of those, how many the pool has let go of */
	u32 threads;
	u32 threads_started;
	u32 in_flight;		/* chains */
	struct link *links[SERVERS_MAX];
	struct list_head changed;	/* a wait queue, for all of the above and the object */

	u32 rcu_readers;
	struct rcu_head *rcu_callbacks;
	struct list_head rcu_waiters;

	struct yonder_host index;
	struct yonder_object *object;
	struct yonder_tree *tree;
};

static inline struct host *current_host(void)
{
	if (!current || !current->frozen_until)
		return NULL;
	return container_of(current->frozen_until, struct host, frozen_until);
}

static inline void host_adopt(struct host *host, struct fiber *fiber)
{
	fiber->frozen_until = &host->frozen_until;
}

/* fault.c: perhaps strike @host, which was using @link if that is not NULL. */
void fault_point(enum fault_site site, struct host *host, struct link *link);
void faults_reset(void);
void faults_start(void);
void faults_stop(void);
bool faults_struck(void);
bool timeouts_are_excused(void);

/* client.c: one thread's batches, for as long as there are operations left to run. */
struct workload;
struct history;

void clients_start(struct workload *workload, struct history *history);
void client_main(void *arg);
bool clients_finished(void);

/* Read the whole index, so that the history shows any write that was lost. Counts records. */
u64 client_read_all(struct host *host);

/* All of @host's failed connections are fenced: its unknown outcomes are decided. */
void clients_settle(struct host *host);

/* chore.c */
size_t draw_cache_size(void);
void host_do_chore(struct host *host, struct workload *workload);

/* Fails the seed if the check finds anything. An error is one that a fault excuses. */
int host_check(struct host *host, u32 flags, struct yonder_check *check);

/* world.c: a new host takes the place of one that was killed. */
void host_replace(struct host *dead);

#endif /* _SIM_HOST_H */
