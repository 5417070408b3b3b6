/* SPDX-License-Identifier: GPL-2.0-only */
/* All that differs between the supported kernels. No other file tests a version. */
#ifndef _YONDER_COMPAT_H
#define _YONDER_COMPAT_H

#include <linux/tracepoint.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define yonder_assign_str(field, source)	__assign_str(field, source)
#else
#define yonder_assign_str(field, source)	__assign_str(field)
#endif

#endif /* _YONDER_COMPAT_H */
