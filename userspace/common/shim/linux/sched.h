/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SCHED_H
#define _SHIM_LINUX_SCHED_H

#include_next <linux/sched.h>
#include <hooks.h>

#define might_sleep()	shim_might_sleep()
#define cond_resched()	shim_might_sleep()

#endif /* _SHIM_LINUX_SCHED_H */
