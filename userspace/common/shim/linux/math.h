/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_MATH_H
#define _SHIM_LINUX_MATH_H

#include <linux/align.h>
#include <linux/types.h>

#define DIV_ROUND_UP(x, by)	(((x) + (by) - 1) / (by))
#define round_up(x, to)		ALIGN(x, to)
#define round_down(x, to)	ALIGN_DOWN(x, to)
#define rounddown(x, to)	((x) / (to) * (to))
#define div_u64(x, by)		((u64)(x) / (u32)(by))
#define div64_u64(x, by)	((u64)(x) / (u64)(by))
#define mul_u32_u32(x, y)	((u64)(u32)(x) * (u32)(y))
#define lower_32_bits(x)	((u32)(x))
#define upper_32_bits(x)	((u32)((u64)(x) >> 32))

static inline u32 reciprocal_scale(u32 value, u32 range)
{
	return mul_u32_u32(value, range) >> 32;
}

#endif /* _SHIM_LINUX_MATH_H */
