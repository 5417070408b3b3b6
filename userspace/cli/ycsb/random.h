/* SPDX-License-Identifier: GPL-2.0-only */
/* Random numbers in a few integer instructions, so that drawing them is no part of a result. */
#ifndef YONDER_YCSB_RANDOM_H
#define YONDER_YCSB_RANDOM_H

#include <stdint.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* A permutation of the numbers of @bits bits. */
static inline uint64_t permute(uint64_t x, int bits)
{
	uint64_t mask = UINT64_MAX >> (64 - bits);

	x = (x + GOLDEN_RATIO) & mask;
	x = (x ^ x >> bits / 2) * 0xbf58476d1ce4e5b9ULL & mask;
	x = (x ^ x >> bits / 2) * 0x94d049bb133111ebULL & mask;
	return x ^ x >> bits / 2;
}

static inline uint64_t random_next(uint64_t *state)
{
	*state += GOLDEN_RATIO;
	return permute(*state, 64);
}

/* Maps all 64-bit numbers evenly, and in order, to those below @n. */
static inline uint64_t scale(uint64_t x, uint64_t n)
{
#ifdef __SIZEOF_INT128__
	return (__uint128_t)x * n >> 64;
#else
	return x / (UINT64_MAX / n + 1 ?: UINT64_MAX) % n;
#endif
}

#endif
