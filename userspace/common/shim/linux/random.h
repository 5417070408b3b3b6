/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_RANDOM_H
#define _SHIM_LINUX_RANDOM_H

#include_next <linux/random.h>
#include <hooks.h>
#include <linux/math.h>

#define get_random_u32()		((u32)shim_random())
#define get_random_u64()		((u64)shim_random())
#define get_random_u32_below(limit)	reciprocal_scale(get_random_u32(), limit)

#endif /* _SHIM_LINUX_RANDOM_H */
