/* SPDX-License-Identifier: GPL-2.0-only */
/* Latencies in fixed buckets, 32 to a power of two, so that histograms merge by adding. */
#ifndef YONDER_YCSB_HISTOGRAM_H
#define YONDER_YCSB_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_BITS		5
#define HISTOGRAM_BUCKETS	((64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS)

struct histogram {
	uint64_t count[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t value, uint64_t count)
{
	int shift = 63 - __builtin_clzll(value | 1 << HISTOGRAM_BITS) - HISTOGRAM_BITS;

	histogram->count[(shift << HISTOGRAM_BITS) + (value >> shift)] += count;
}

/* The middle of a bucket, which is within 1.6% of all that it holds. */
uint64_t histogram_value(unsigned int bucket);

/* The value that this share of all values is within, or zero if the histogram is empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double quantile);
void histogram_merge(struct histogram *into, const struct histogram *from);

#endif
