/* SPDX-License-Identifier: GPL-2.0-only */
/* The one stream of random numbers, which the seed decides. */
#ifndef _SIM_DICE_H
#define _SIM_DICE_H

#include <linux/compiler.h>

#include "../history/table.h"

extern u64 dice_state;

static inline u64 dice(void)
{
	dice_state += 0x2545f4914f6cdd1dULL;
	return mix64(dice_state);
}

static inline void dice_fill(void *bytes, size_t len)
{
	for (u8 *byte = bytes; len--; byte++)
		*byte = dice();
}

static inline u64 below(u64 limit)
{
	return (__uint128_t)dice() * limit >> 64;
}

static inline u64 between(u64 least, u64 most)
{
	return least + below(most - least + 1);
}

/* Never, if @odds is zero. */
static inline bool one_in(u32 odds)
{
	return odds && !below(odds);
}

/* As likely to fall in one doubling as in another. @least is not zero. */
static inline u64 spread(u64 least, u64 most)
{
	u64 low = least << below(64 - __builtin_clzll(most / least));

	return between(low, 2 * low < most ? 2 * low : most);
}

#define one_of(...) ({					\
	const u64 choices[] = { __VA_ARGS__ };		\
							\
	choices[below(ARRAY_SIZE(choices))];		\
})

#endif /* _SIM_DICE_H */
