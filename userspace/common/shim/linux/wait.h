/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_WAIT_H
#define _SHIM_LINUX_WAIT_H

#include_next <linux/wait.h>
#include <linux/spinlock.h>

/* Only what stands in for the fabric waits, in a way of its own. */
typedef struct {
	void *sleeper;
} wait_queue_head_t;

struct wait_queue_entry {
	void *sleeper;
};

#endif /* _SHIM_LINUX_WAIT_H */
