/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_POOL_H
#define _YONDERD_POOL_H

#include <linux/list.h>

#include "task/job.h"

#define TASK_MS_DEFAULT	10000
#define TASK_MS_MAX	15000

/* The runs of tasks on a server. The transport empties @config.wake_fd when it can be read. */
struct job_pool {
	struct job_config config;
	struct list_head live;		/* the longest unused first */
	struct list_head dying;
};

/* Halt them all, and wait for their threads and processes. */
void job_pool_exit(struct job_pool *job_pool);

#endif /* _YONDERD_POOL_H */
