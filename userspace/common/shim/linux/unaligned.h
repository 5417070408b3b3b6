/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_UNALIGNED_H
#define _SHIM_LINUX_UNALIGNED_H

#include <asm/byteorder.h>
#include <linux/string.h>

#define SHIM_UNALIGNED(order, bits)						\
static inline u##bits get_unaligned_##order##bits(const void *from)		\
{										\
	__##order##bits raw;							\
										\
	memcpy(&raw, from, sizeof(raw));					\
	return order##bits##_to_cpu(raw);					\
}										\
										\
static inline void put_unaligned_##order##bits(u##bits value, void *to)		\
{										\
	__##order##bits raw = cpu_to_##order##bits(value);			\
										\
	memcpy(to, &raw, sizeof(raw));						\
}

SHIM_UNALIGNED(le, 16)
SHIM_UNALIGNED(le, 32)
SHIM_UNALIGNED(le, 64)
SHIM_UNALIGNED(be, 16)
SHIM_UNALIGNED(be, 32)
SHIM_UNALIGNED(be, 64)

#endif /* _SHIM_LINUX_UNALIGNED_H */
