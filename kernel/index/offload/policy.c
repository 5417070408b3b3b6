// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitops.h>
#include <linux/compiler.h>
#include <linux/limits.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/time64.h>

#include "index/offload/policy.h"

/* After a trial, wait this many times what it lost, and at least as many rounds. */
#define TRIAL_BACKOFF	64
#define PAUSE_MAX	(30 * NSEC_PER_SEC)

/* A trial's first round may wake a server's thread, so it does not count. */
#define TRIAL_ROUNDS	5

/* The way in use is averaged over this many rounds, taken this far apart. */
#define AVERAGE_ROUNDS		16
#define SAMPLE_GAP	(100 * NSEC_PER_USEC)

void yonder_offload_choose(struct yonder_offload_policy *offload_policy,
			   struct yonder_offload_choice *choice, enum yonder_offload_work work,
			   u32 amount, u64 now)
{
	u32 size = min_t(u32, fls(amount - 1), YONDER_OFFLOAD_SIZES - 1);
	struct yonder_offload_estimate *estimate = &offload_policy->estimates[work][size];
	bool trial = READ_ONCE(estimate->ns[false]) && now >= READ_ONCE(estimate->try_at);

	*choice = (struct yonder_offload_choice){
		.estimate = estimate,
		.began = now,
		.amount = amount,
		.call = READ_ONCE(estimate->calling) != trial,
		.trial = trial,
		.sorts = work == YONDER_WORK_SCANS,
	};
	choice->twice = work == YONDER_WORK_WRITES && !choice->call;
}

static void measure_trial(const struct yonder_offload_choice *choice, u32 ns, u64 now)
{
	struct yonder_offload_estimate *estimate = choice->estimate;
	u64 usual = READ_ONCE(estimate->ns[!choice->call]), mean = ns;
	u32 rounds = READ_ONCE(estimate->trials) + 1;
	u64 lost = READ_ONCE(estimate->lost) + (ns - min_t(u64, ns, usual)) * choice->amount;

	if (rounds > 2)
		mean = div_u64((u64)READ_ONCE(estimate->ns[choice->call]) * (rounds - 2) + ns,
			       rounds - 1);
	WRITE_ONCE(estimate->ns[choice->call], mean);

	if (rounds == 1 || (rounds < TRIAL_ROUNDS && mean < 2 * usual)) {
		WRITE_ONCE(estimate->trials, rounds);
		WRITE_ONCE(estimate->lost, lost);
		return;
	}
	if (mean < usual)
		WRITE_ONCE(estimate->calling, choice->call);
	lost = max(lost, usual * choice->amount);
	WRITE_ONCE(estimate->trials, 0);
	WRITE_ONCE(estimate->lost, 0);
	WRITE_ONCE(estimate->try_at, now + min_t(u64, TRIAL_BACKOFF * lost, PAUSE_MAX));
}

static void measure_usual(const struct yonder_offload_choice *choice, u32 ns, u64 now)
{
	struct yonder_offload_estimate *estimate = choice->estimate;
	u64 mean = READ_ONCE(estimate->ns[choice->call]) ?: ns;
	u64 other = READ_ONCE(estimate->ns[!choice->call]);

	mean = (mean * (AVERAGE_ROUNDS - 1) + ns) / AVERAGE_ROUNDS;
	WRITE_ONCE(estimate->ns[choice->call], mean);
	WRITE_ONCE(estimate->sample_at, choice->began + SAMPLE_GAP);
	/* Whatever has slowed this way may have slowed both, so only a trial changes the choice. */
	if (mean > other + other / 8)
		WRITE_ONCE(estimate->try_at, now);
}

void yonder_offload_measure(struct yonder_offload_policy *offload_policy,
			    struct yonder_offload_choice *choice, u32 declined, u64 now)
{
	struct yonder_offload_estimate *estimate = choice->estimate;
	u64 total = now - choice->began;
	u32 ns;

	if (choice->call)
		total += (u64)declined * READ_ONCE(estimate->ns[false]);
	else if (choice->sorts)
		total *= 2;
	ns = clamp_t(u64, div_u64(total, choice->amount), 1, U32_MAX);

	/* Another thread may have ended the trial, or changed the choice, meanwhile. */
	if (choice->call != READ_ONCE(estimate->calling)) {
		if (choice->trial && choice->began >= READ_ONCE(estimate->try_at))
			measure_trial(choice, ns, now);
	} else if (choice->began >= READ_ONCE(estimate->sample_at)) {
		measure_usual(choice, ns, now);
	}

	if (READ_ONCE(offload_policy->latest) != estimate)
		WRITE_ONCE(offload_policy->latest, estimate);
}
