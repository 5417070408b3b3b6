/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SCHED_SIGNAL_H
#define _SHIM_LINUX_SCHED_SIGNAL_H

#include <linux/sched.h>

/* Here a signal comes only as the result of a wait. */
#define fatal_signal_pending(task)	false

#endif /* _SHIM_LINUX_SCHED_SIGNAL_H */
