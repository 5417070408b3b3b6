/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel, as the module's code finds it in a simulated host. This is included ahead of
 * every source. It adds to userspace/common/shim/ all that needs a scheduler or a network,
 * and the headers that it makes needless are empty files, which build.mk creates.
 */
#ifndef _SIM_LINUX_ALL_H
#define _SIM_LINUX_ALL_H

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "../core/heap.h"
#include "../core/task.h"

#include <linux/atomic.h>
#include <linux/bug.h>

#include "lockdep.h"

/* What the shim allocates is the host's. */
#define malloc		machine_malloc
#define aligned_alloc	machine_aligned_alloc
#define free		machine_free
#include <linux/rcupdate.h>
#include <linux/slab.h>
#undef malloc
#undef aligned_alloc
#undef free

#include <linux/bitmap.h>
#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <linux/list.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/smp.h>
#include <linux/unaligned.h>

/* A reader of the record cache can be preempted between any two of its steps. */
#define yonder_records_rmb()	(preempt_disable(), preempt_enable())

#include "lib.h"
#include "sched.h"
#include "workqueue.h"
#include "xarray.h"
#include "module.h"
#include "inet.h"
#include "rdma.h"

#endif /* _SIM_LINUX_ALL_H */
