/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_KTIME_H
#define _SHIM_LINUX_KTIME_H

#include <hooks.h>
#include <linux/types.h>

#define NSEC_PER_USEC	1000L
#define NSEC_PER_MSEC	1000000L
#define NSEC_PER_SEC	1000000000L

#define ktime_get_boottime_ns()	((u64)shim_clock_ns())
#define ktime_get_ns()		ktime_get_boottime_ns()
#define ktime_get_real_ns()	ktime_get_boottime_ns()

#endif /* _SHIM_LINUX_KTIME_H */
