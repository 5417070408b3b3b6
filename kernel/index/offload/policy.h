/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing between verbs and a call, by how long each has lately taken.
 *
 * What counts is the time of a whole round, which depends on what it does and on
 * how much. So there is a pair of estimates for each kind of work and each power
 * of two of its amount. The slower way is tried again now and then, as seldom as
 * keeps the cost of trying to a few percent: a starved server is left alone for
 * long, and a close second is watched closely.
 *
 * Threads update the estimates without a lock, and seldom enough to keep their
 * cache line shared. A lost update does no harm.
 */
#ifndef _YONDER_OFFLOAD_POLICY_H
#define _YONDER_OFFLOAD_POLICY_H

#include <linux/types.h>

enum yonder_offload_work {
	YONDER_WORK_GETS,
	YONDER_WORK_WRITES,
	YONDER_WORK_SCANS,
	YONDER_WORK_NR
};

#define YONDER_OFFLOAD_SIZES	9

struct yonder_offload_estimate {
	u32 ns[2];		/* time for one piece of work: by verbs, by call */
	bool calling;		/* the way in use */
	u32 trials;		/* rounds of the other way, in this trial */
	u64 lost;		/* time that those rounds have lost */
	u64 try_at;		/* when the next trial is due */
	u64 sample_at;		/* when to measure the way in use again */
};

struct yonder_offload_policy {
	struct yonder_offload_estimate estimates[YONDER_WORK_NR][YONDER_OFFLOAD_SIZES];
	const struct yonder_offload_estimate *latest;
};

/* One round's choice, to be measured when the round is over. */
struct yonder_offload_choice {
	struct yonder_offload_estimate *estimate;
	u64 began;
	u32 amount;
	bool call;
	bool trial;
	bool sorts;		/* after READs, sorting the leaves takes about as long again */
	bool twice;		/* the work may take a second round, which counts too */
};

/* Choose the way for a round with @amount pieces of @work. */
void yonder_offload_choose(struct yonder_offload_policy *offload_policy,
			   struct yonder_offload_choice *choice, enum yonder_offload_work work,
			   u32 amount, u64 now);

/* The round of @choice is over, and @declined pieces of its work came back undone. */
void yonder_offload_measure(struct yonder_offload_policy *offload_policy,
			    struct yonder_offload_choice *choice, u32 declined, u64 now);

#endif /* _YONDER_OFFLOAD_POLICY_H */
