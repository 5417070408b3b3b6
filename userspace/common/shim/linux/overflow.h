/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_OVERFLOW_H
#define _SHIM_LINUX_OVERFLOW_H

#include <linux/compiler.h>

#define check_add_overflow(x, y, sum)		__builtin_add_overflow(x, y, sum)
#define check_mul_overflow(x, y, product)	__builtin_mul_overflow(x, y, product)
#define struct_size(ptr, member, count) \
	size_add(sizeof(*(ptr)), array_size(sizeof(*(ptr)->member), count))

static inline size_t size_add(size_t x, size_t y)
{
	return check_add_overflow(x, y, &x) ? SIZE_MAX : x;
}

static inline size_t array_size(size_t x, size_t y)
{
	return check_mul_overflow(x, y, &x) ? SIZE_MAX : x;
}

#endif /* _SHIM_LINUX_OVERFLOW_H */
