/* SPDX-License-Identifier: GPL-2.0-only */
/* What the parts of the simulator's program share. */
#ifndef _SIM_WORLD_H
#define _SIM_WORLD_H

#include "pool/module.h"
#include "pool/servers.h"

#define SERVERS_MAX	4
#define MAIN_INDEX	"main"
#define SHARED_REGION	"shared"

/* Where a fault can strike. */
enum fault_site {
	AT_CPU,
	AT_VERB,
	AT_PACKET,		/* between two of one WRITE */
	AT_RARE_REWRITE,	/* a frozen or contested node is written, its redo not retired */
	AT_RECALL,		/* the home is about to change a lease */
	AT_REQUEST,		/* one has arrived, or is being answered */
	AT_RARE_REQUEST,	/* likewise, of those that create, drop, move or change members */
	AT_LOG,			/* a request about a write log, or a verb of its replay */
	AT_STORE,		/* a server is between two writes to its store */
	FAULT_SITES
};

/* Drawn from the seed. Odds are one in so many; zero is never. */
struct config {
	u32 hosts;
	u32 readers;		/* hosts that write nothing */
	u32 threads;		/* on each */
	u32 servers;		/* that are members at first */
	u32 spares;		/* that run, and may be added */
	u32 lanes;
	struct sim_server_options options[SERVERS_MAX];
	u32 node_shift;
	u32 policy;
	u32 features;
	u32 log_threshold;
	bool tight;		/* memory may run out */
	u32 keys;
	u32 ops;

	u32 faults;
	u32 fault_odds[FAULT_SITES];
	u32 server_fault_odds;	/* that a fault strikes a server */
	u32 loss_odds;		/* that a server which dies loses its store */
	u32 chore_odds;
	u32 load_odds;
	u32 lease_odds;
	bool shifts;		/* hosts mostly work one at a time, with all keys leased */
	bool rereads;		/* most operations are gets of keys that have been read before */
	bool rests;		/* writers pause for long enough that readers cache */

	bool shares_region;	/* most commands about names open SHARED_REGION */
	u32 commands;		/* that operators give in all */
	u32 name_weight;	/* how many of those are about names, */
	u32 move_weight;	/* move things, */
	u32 member_weight;	/* or change the members */

	u64 term;		/* of a lease */
	u32 io_timeout;		/* once there has been a fault */
};

extern struct config config;

/* A host, and what its programs do. */
struct world_host {
	struct host net;
	struct list_head node;
	u32 part;		/* of the keys; a successor inherits it */
	u32 breaks;		/* how often either end has given up one of its queue pairs */
	u64 broke_at;		/* when it last did so itself */
	bool leaving;		/* its threads end, and it unloads the module */
	bool unloading;
	u64 rest_until;
	u32 threads;
	u32 threads_started;
	struct list_head clients;
	struct sim_index *index;	/* NULL unless it has the main index open */
};

extern struct list_head hosts;

static inline struct world_host *next_live_host(const struct list_head *after)
{
	for (struct list_head *node = after->next; node != &hosts; node = node->next)
		if (!list_entry(node, struct world_host, node)->net.machine.dead)
			return list_entry(node, struct world_host, node);
	return NULL;
}

#define for_each_live_host(host) \
	for (host = next_live_host(&hosts); host; host = next_live_host(&host->node))

static inline struct world_host *world_host_of(struct host *host)
{
	return container_of(host, struct world_host, net);
}

/* A time-out, in seconds, that no fault outlasts. */
static inline u32 patient_timeout(void)
{
	return 120 + 100 * config.term / NSEC_PER_SEC;
}

/* world.c */
/* Runs one seed, and returns only if it passes. */
void world_run(u64 seed, const char *history_path);
/* Kill @host, and boot another in its place. */
void host_replace(struct world_host *host);
/* Any that is alive. */
struct world_host *pick_host(void);
/* Run @main on @host, which no fault may strike, and wait for it. */
void host_call(struct world_host *host, void (*main)(struct world_host *host));
/* A bit for each server that is a member, by the latest list that any store has. */
u32 stored_members(void);

/* fault.c */
void faults_init(void);
void faults_start(void);
/* Waits until all outages are over. Servers that have gone for good stay away. */
void faults_end(void);
void fault_point(enum fault_site site, struct host *host, u32 server);
/* Whether a fault has struck, or an operator has done what ends connections. */
bool disturbed(void);
void note_disturbance(void);
/* Give the current host the time-out that applies now. */
void apply_timeout(void);
bool timeouts_are_excused(void);
/* Have a server stop cleanly, and start again later. */
void restart_server(u32 nr, bool drain);
/* A bit for each server that will never run again. */
u32 servers_gone(void);
/* How many stores have been lost. */
u32 stores_lost(void);
/* Whether all the members that some host knows of may have lost their stores. */
bool list_may_be_lost(void);

/* watch.c */
/* Have the observer check each step, and offer the faults their chances. */
void watch_start(void);
void watch_index(const struct yonder_tree *tree);
bool any_connection_ended(void);

/* client.c */
struct history;
struct workload;

void clients_start(struct workload *workload, struct history *history);
/* One thread's batches, for as long as there are operations left to run. */
void client_main(struct world_host *host);
bool clients_finished(void);
/* Read the whole index, so that the history shows any write that was lost. Counts records. */
u64 client_read_all(struct world_host *host);
/* All of @host's ended connections are fenced: its unknown outcomes are decided. */
void clients_settle(struct host *host);
/* @host has died: whatever its threads were doing may or may not happen. */
void clients_bury(struct world_host *host);

/* chore.c */
size_t draw_cache_size(void);
void host_do_chore(struct world_host *host, struct workload *workload);
/* Fails the seed if the check finds anything. An error is one that a fault excuses. */
int host_check(struct world_host *host, u32 flags, struct yonder_check *check);

/* operator.c */
void operators_start(void);
/* Commands, for as long as there are any left to give. */
void operator_main(struct world_host *host);
bool operators_finished(void);
/* Remove the servers that have gone for good. True if this host lists none of them. */
bool operator_give_up_servers(void);
bool loss_may_be_accepted(void);

/* names.c: these run on a host, and judge the answer by all that has been answered before. */
void names_start(void);
void names_end(void);
int name_create(const char *name, u32 kind, const char *on);
/* With @wait, as an open would; else as a listing would. */
int name_find(const char *name, bool wait, struct yonder_descriptor *desc);
int name_drop(const char *name);
/* List all objects, and with @drop, drop them. Returns how many there were, or an error. */
int names_list(bool drop);
/* The store of @server is about to be lost. */
void names_lose(u32 server);
/* Whether part of the main index has been lost with a store. */
bool main_is_lost(void);
/* Whether object @id may have left segments that its home does not know of. */
bool may_leave_segments(u64 id);
/* Whether some of object @id has been lost with a store. */
bool object_is_lost(u64 id);
/* A server that was lost while it was home to an object, or zero. */
u64 lost_home(void);

/* region.c */
/* Open a region as its only writer, and read and write it for a while. */
void region_use(struct yonder_descriptor *desc);
void regions_end(void);

/* audit.c */
/* Whether the current host refuses a member that a second pool has taken, and is right to. */
bool sees_a_second_pool(void);
void audit_names(void);
/* With no faults and no load any more: check all that must hold in the end. */
void audit_all(struct world_host *survivor);

/* AddressSanitizer's, which its headers leave out. */
const char *__asan_default_options(void);
size_t __sanitizer_get_current_allocated_bytes(void);

#endif /* _SIM_WORLD_H */
