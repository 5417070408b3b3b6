/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Histograms of durations. Each CPU counts in its own, so that adding a sample
 * takes no lock and shares no cache line. Every doubling has four buckets, from
 * 256 ns to 69 s; the first and the last also take what lies beyond them.
 */
#ifndef _YONDER_LATENCY_H
#define _YONDER_LATENCY_H

#include <linux/bitops.h>
#include <linux/minmax.h>
#include <linux/percpu.h>

#define YONDER_LATENCY_SHIFT_MIN	8
#define YONDER_LATENCY_SHIFT_MAX	36
#define YONDER_LATENCY_BUCKETS		(4 * (YONDER_LATENCY_SHIFT_MAX - YONDER_LATENCY_SHIFT_MIN))

struct yonder_latency {
	u64 total_ns;
	u64 count[YONDER_LATENCY_BUCKETS];
};

static inline unsigned int yonder_latency_bucket(u64 ns)
{
	unsigned int shift;

	ns = clamp_t(u64, ns, BIT_ULL(YONDER_LATENCY_SHIFT_MIN),
		     BIT_ULL(YONDER_LATENCY_SHIFT_MAX) - 1);
	shift = fls64(ns) - 1;
	return 4 * (shift - YONDER_LATENCY_SHIFT_MIN) + (ns >> (shift - 2) & 3);
}

/* The least duration that is too long for @bucket. */
static inline u64 yonder_latency_bound(unsigned int bucket)
{
	return (5ULL + bucket % 4) << (bucket / 4 + YONDER_LATENCY_SHIFT_MIN - 2);
}

/* Count @nr samples of @ns each. Safe in any context. */
static inline void yonder_latency_add(struct yonder_latency __percpu *latency, u64 ns, u32 nr)
{
	this_cpu_add(latency->total_ns, ns * nr);
	this_cpu_add(latency->count[yonder_latency_bucket(ns)], nr);
}

#endif /* _YONDER_LATENCY_H */
