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
	u32 lease_odds;
	u32 refuse_odds;
	u64 term;		/* of a lease */
	u64 io_timeout;		/* once there has been a fault */
};

extern struct config config;

/* What all seeds so far have been through, to show that the runs reach it. */
#define FOR_EACH_TALLY(X)							\
	X(operations) X(verbs) X(splits) X(merges) X(handovers) X(combined)	\
	X(leaf_hits) X(retries) X(lock_retries) X(torn_reads) X(passed_verbs)	\
	X(hidden_writes) X(cut_writes) X(kills) X(freezes) X(cuts) X(breaks)	\
	X(fences) X(replays) X(locks_freed) X(unknown_outcomes) X(timeouts)	\
	X(pool_full) X(recalls) X(segments_freed) X(tall_trees) X(leaks_repaired)	\
	X(syncs) X(failed_syncs) X(calls) X(offloaded_writes)

struct tally {
#define TALLY_FIELD(name) u64 name;
	FOR_EACH_TALLY(TALLY_FIELD)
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

/* Runs one seed, and returns only if it passes. */
void world_run(u64 seed, const char *history_path);

/* Something has got done. */
void world_progress(void);

#endif /* _SIM_H */
