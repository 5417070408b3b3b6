// SPDX-License-Identifier: GPL-2.0-only
#include "histogram.h"

uint64_t histogram_value(unsigned int bucket)
{
	unsigned int octave = bucket >> HISTOGRAM_BITS, shift = octave ? octave - 1 : 0;
	uint64_t lowest = (uint64_t)(bucket - (shift << HISTOGRAM_BITS)) << shift;

	return lowest + (1ULL << shift) / 2;
}

uint64_t histogram_quantile(const struct histogram *histogram, double quantile)
{
	uint64_t total = 0, seen = 0;

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		total += histogram->count[i];
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += histogram->count[i];
		if (seen && (double)seen >= quantile * (double)total)
			return histogram_value(i);
	}
	return 0;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->count[i] += from->count[i];
}
