// SPDX-License-Identifier: GPL-2.0-only
#include <linux/compiler.h>
#include <linux/limits.h>
#include <linux/log2.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/time64.h>

#include "index/pace.h"

/* After a trial, wait this many times what it cost, and at least as many rounds. */
#define PATIENCE	32
#define PAUSE_MAX	(30 * NSEC_PER_SEC)

/* A server's threads may have been asleep, so a trial that is not hopeless goes on. */
#define TRIAL_ROUNDS	3
#define HOPELESS	4

void yonder_pace_choose(struct yonder_pace *pace, struct yonder_choice *choice,
			enum yonder_work work, u32 amount, u64 now)
{
	u32 size = min_t(u32, ilog2(amount), YONDER_PACE_SIZES - 1);
	struct yonder_estimate *estimate = &pace->estimates[work][size];
	u32 verbs = READ_ONCE(estimate->ns[false]), call = READ_ONCE(estimate->ns[true]);
	bool trial = verbs && now >= READ_ONCE(estimate->try_at);

	*choice = (struct yonder_choice){
		.estimate = estimate,
		.began = now,
		.amount = amount,
		.call = (call && call < verbs) != trial,
		.trial = trial,
		.twice = work == YONDER_WORK_WRITES,
	};
}

static void pace_pause(struct yonder_choice *choice, u32 ns, u32 other, u64 now)
{
	u64 cost = (u64)max(ns - min(ns, other), other) * choice->amount;

	WRITE_ONCE(choice->estimate->trials, 0);
	WRITE_ONCE(choice->estimate->try_at, now + min_t(u64, PATIENCE * cost, PAUSE_MAX));
}

void yonder_pace_judge(struct yonder_pace *pace, struct yonder_choice *choice, u32 declined,
		       u64 now)
{
	struct yonder_estimate *estimate = choice->estimate;
	u32 known = READ_ONCE(estimate->ns[choice->call]);
	u32 other = READ_ONCE(estimate->ns[!choice->call]);
	u32 trials = READ_ONCE(estimate->trials) + 1, ns;
	u64 total = now - choice->began;

	if (choice->call)
		total += (u64)declined * other;
	else if (choice->twice)
		total *= 2;
	ns = clamp_t(u64, div_u64(total, choice->amount), 1, U32_MAX / 8);

	if (choice->trial || !known) {
		WRITE_ONCE(estimate->ns[choice->call], trials > 1 && known ? (ns + known) / 2 : ns);
		if (choice->trial && trials < TRIAL_ROUNDS && ns < other * HOPELESS)
			WRITE_ONCE(estimate->trials, trials);
		else if (choice->trial)
			pace_pause(choice, ns, other, now);
	} else if (ns > known + known / 4 || ns < known - known / 4) {
		/* Within those bounds the shared line stays clean. */
		WRITE_ONCE(estimate->ns[choice->call], (known * 7 + ns) / 8);
		if (other && ns > other * HOPELESS && known * 7 + ns > other * 8)
			pace_pause(choice, ns / 4, other, now);
	}

	if (READ_ONCE(pace->latest) != estimate)
		WRITE_ONCE(pace->latest, estimate);
}
