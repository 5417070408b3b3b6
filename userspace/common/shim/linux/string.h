/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_STRING_H
#define _SHIM_LINUX_STRING_H

#include <linux/compiler.h>
#include <string.h>

static inline void *memchr_inv(const void *start, int byte, size_t len)
{
	for (const u8 *at = start; len; at++, len--)
		if (*at != (u8)byte)
			return (void *)at;
	return NULL;
}

#endif /* _SHIM_LINUX_STRING_H */
