/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_LOG2_H
#define _SHIM_LINUX_LOG2_H

#include <linux/bitops.h>

#define ilog2(x)		(63 - __builtin_clzll(x))
#define order_base_2(x)		fls64((x) - 1)
#define rounddown_pow_of_two(x)	BIT(ilog2(x))
#define roundup_pow_of_two(x)	BIT(order_base_2(x))

static inline bool is_power_of_2(unsigned long x)
{
	return hweight_long(x) == 1;
}

#endif /* _SHIM_LINUX_LOG2_H */
