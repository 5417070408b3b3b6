// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>
#include <sys/param.h>

#include "zipf.h"

void zipf_init(struct zipf *zipf, uint64_t ranks, double theta)
{
	double below[ZIPF_BINS_MAX], total = 0;
	unsigned int nr = 0, at = 0;

	for (uint64_t first = 0, width; first < ranks; first += width, nr++) {
		width = MIN(MAX(first / 64, 1), ranks - first);
		zipf->bin[nr].first = first;
		zipf->bin[nr].width = width;
		total += (double)width * pow((double)first + (double)(width + 1) / 2, -theta);
		below[nr] = total;
	}
	for (unsigned int i = 0; i < nr; i++) {
		double share = below[i] / total;

		zipf->bin[i].last_draw = share < 1 ? (uint64_t)(share * 0x1p64) : UINT64_MAX;
	}
	for (uint64_t top = 0; top < 1 << ZIPF_GUIDE_BITS; top++) {
		while (zipf->bin[at].last_draw < top << (64 - ZIPF_GUIDE_BITS))
			at++;
		zipf->guide[top] = at;
	}
}
