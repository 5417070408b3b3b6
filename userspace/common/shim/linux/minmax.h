/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_MINMAX_H
#define _SHIM_LINUX_MINMAX_H

#include <linux/compiler.h>

/* Each use gets names of its own, so that they nest. */
#define SHIM_PICK_AS(less, x, y, a, b) \
	({ __auto_type a = (x); __auto_type b = (y); (a < b) == less ? a : b; })
#define SHIM_PICK_NR(less, x, y, nr)	SHIM_PICK_AS(less, x, y, shim_a##nr, shim_b##nr)
#define SHIM_PICK(less, x, y, nr)	SHIM_PICK_NR(less, x, y, nr)

#define min(x, y)			SHIM_PICK(true, x, y, __COUNTER__)
#define max(x, y)			SHIM_PICK(false, x, y, __COUNTER__)
#define min3(x, y, z)			min(min(x, y), z)
#define max3(x, y, z)			max(max(x, y), z)
#define min_t(type, x, y)		min((type)(x), (type)(y))
#define max_t(type, x, y)		max((type)(x), (type)(y))
#define clamp(x, low, high)		min(max(x, low), high)
#define clamp_t(type, x, low, high)	min_t(type, max_t(type, x, low), high)
#define swap(x, y) \
	do { typeof(x) shim_old = (x); (x) = (y); (y) = shim_old; } while (0)

#endif /* _SHIM_LINUX_MINMAX_H */
