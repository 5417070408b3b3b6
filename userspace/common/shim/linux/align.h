/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_ALIGN_H
#define _SHIM_LINUX_ALIGN_H

#define ALIGN_DOWN(x, to)	((x) & ~((typeof((x) + 0))(to) - 1))
#define ALIGN(x, to)		ALIGN_DOWN((x) + ((typeof((x) + 0))(to) - 1), to)
#define IS_ALIGNED(x, to)	(!((x) & ((typeof(x))(to) - 1)))
#define PTR_ALIGN(ptr, to)	((typeof(ptr))ALIGN((unsigned long)(ptr), to))

#endif /* _SHIM_LINUX_ALIGN_H */
