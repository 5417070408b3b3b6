/* SPDX-License-Identifier: GPL-2.0-only */
/* Contents for regions, in which a misplaced or outdated byte shows. */
#ifndef _SELFTESTS_PATTERN_H
#define _SELFTESTS_PATTERN_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The byte at @offset in version @seed of a region's contents. Version zero is all zeros. */
static inline unsigned char pattern_at(uint64_t offset, unsigned int seed)
{
	return seed ? (offset + (offset >> 8) * 3 + (offset >> 16) * 7) + seed * 29 : 0;
}

static inline void pattern_fill(void *buf, uint64_t offset, size_t len, unsigned int seed)
{
	for (size_t i = 0; i < len; i++)
		((unsigned char *)buf)[i] = pattern_at(offset + i, seed);
}

static inline bool pattern_is(const void *buf, uint64_t offset, size_t len, unsigned int seed)
{
	for (size_t i = 0; i < len; i++) {
		if (((const unsigned char *)buf)[i] != pattern_at(offset + i, seed)) {
			fprintf(stderr, "# byte %llu is not of version %u\n",
				(unsigned long long)offset + i, seed);
			return false;
		}
	}
	return true;
}

#endif /* _SELFTESTS_PATTERN_H */
