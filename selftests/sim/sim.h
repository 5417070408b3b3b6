/* SPDX-License-Identifier: GPL-2.0-only */
/* What all parts of the simulator share. docs/simulator.md describes the whole. */
#ifndef _SIM_H
#define _SIM_H

#include <stdio.h>
#include <string.h>

#include "dice.h"
#include "fiber.h"

#define SERVERS_MAX	3
#define LANES_MAX	3

/* Where a fault can strike. */
enum fault_site {
	AT_CPU,
	AT_VERB,
	AT_PACKET,		/* between two of one WRITE */
	AT_RARE_REWRITE,	/* a frozen or contested node is written, its redo not retired */
	AT_RECALL,		/* the home is about to take back a lease that caches */
	FAULT_SITES
};

/* Drawn from the seed. Odds are one in so many; zero is never. */
struct config {
	u32 hosts;
	u32 readers;		/* hosts that write nothing */
	u32 threads;		/* on each */
	u32 servers;
	u32 lanes;
	u32 lock_groups;
	u32 served;		/* a bit for each server that serves its locks */
	u32 node_shift;
	u32 policy;
	u32 features;
	u32 keys;
	u32 ops;
	u32 pool_bytes;		/* on each server */
	u32 segment_bytes;
	u32 stash;		/* most extents that a refill takes */
	u32 packet;
	u32 faults;
	u32 fault_odds[FAULT_SITES];
	u32 preempt_odds;
	u32 slow_odds;
	u32 tear_odds;
	u32 pass_odds;
	u32 hide_odds;
	u32 signal_odds;
	u32 no_memory_odds;
	u32 chore_odds;
	u32 load_odds;
	u32 lease_odds;
	u32 refuse_odds;
	bool rests;		/* writers pause for long enough that readers cache */
	u64 term;		/* of a lease */
	u64 io_timeout;		/* once there has been a fault */
};

extern struct config config;

/* What all seeds so far have been through, to show that the runs reach it. */
struct tally {
	u64 operations;
	u64 verbs;
	u64 splits;
	u64 merges;
	u64 handovers;
	u64 combined;
	u64 leaf_hits;
	u64 retries;
	u64 lock_retries;
	u64 torn_reads;
	u64 passed_verbs;
	u64 hidden_writes;
	u64 cut_writes;
	u64 kills;
	u64 freezes;
	u64 cuts;
	u64 breaks;
	u64 fences;
	u64 replays;
	u64 locks_freed;
	u64 unknown_outcomes;
	u64 timeouts;
	u64 pool_full;
	u64 recalls;
	u64 segments_freed;
	u64 tall_trees;
	u64 leaks_repaired;
	u64 syncs;
	u64 failed_syncs;
	u64 calls;
	u64 served_writes;
	u64 served_locks_freed;
	u64 reused_keys;
	u64 loads;
	u64 loaded_records;
	u64 loaded_far_values;
	u64 unknown_loads;
	u64 reaped;
	u64 void_writes;
};

extern struct tally tally;

/* Ends the process: the seed has failed. */
void fail(const char *format, ...) __printf(1, 2) __noreturn;

extern bool tracing;
void trace_prefix(void);
void trace_line(const char *format, ...) __printf(1, 2);

/* Its arguments must not roll the dice. */
#define trace(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

static inline u64 short_delay(void)
{
	return between(50, 1500);
}

static inline u64 any_delay(void)
{
	return one_in(config.slow_odds) ? spread(2000, 500 * NSEC_PER_USEC) : short_delay();
}

/* A time-out that no fault outlasts. */
static inline u64 patient_timeout(void)
{
	return 30 * NSEC_PER_SEC + 100 * config.term;
}

/* A fatal signal, for a thread that is in its batch for the first time. */
static inline bool signal_arrives(void)
{
	return current->killable && one_in(config.signal_odds);
}

/* AddressSanitizer's, which its headers leave out. */
const char *__asan_default_options(void);
size_t __sanitizer_get_current_allocated_bytes(void);

/* Runs one seed, and returns only if it passes. */
void world_run(u64 seed, const char *history_path);

/* Something has got done. */
void world_progress(void);

#endif /* _SIM_H */
