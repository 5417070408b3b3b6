/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ranks from zero, with a chance in proportion to 1 / (rank + 1)^theta.
 *
 * The first 128 ranks have a bin each. Later bins are 1/64 as wide as they are
 * far out, and their ranks share alike, which is true to within theta percent.
 * So any number of ranks fits one small table, and a draw takes no floating point.
 */
#ifndef YONDER_YCSB_ZIPF_H
#define YONDER_YCSB_ZIPF_H

#include "random.h"

#define ZIPF_RANKS_MAX	(1ULL << 40)
#define ZIPF_BINS_MAX	2048
#define ZIPF_GUIDE_BITS	12

struct zipf {
	struct {
		uint64_t last_draw;	/* the largest that falls in this bin */
		uint64_t first, width;
	} bin[ZIPF_BINS_MAX];
	uint16_t guide[1 << ZIPF_GUIDE_BITS];	/* where to start, by a draw's top bits */
};

void zipf_init(struct zipf *zipf, uint64_t ranks, double theta);

static inline uint64_t zipf_next(const struct zipf *zipf, uint64_t *random)
{
	uint64_t draw = random_next(random);
	unsigned int i = zipf->guide[draw >> (64 - ZIPF_GUIDE_BITS)];

	while (draw > zipf->bin[i].last_draw)
		i++;
	return zipf->bin[i].first + scale(draw * GOLDEN_RATIO, zipf->bin[i].width);
}

#endif
