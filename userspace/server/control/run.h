/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_RUN_H
#define _YONDERD_RUN_H

#include <linux/list.h>

#include "../task/job.h"

#define TASK_MS_DEFAULT	10000
#define TASK_MS_MAX	15000

/* The runs of tasks on a server. The transport empties @config.wake_fd when it can be read. */
struct runs {
	struct job_config config;
	struct list_head live;		/* the longest unused first */
	struct list_head dying;
};

/* Halt them all, and wait for their threads and processes. */
void runs_exit(struct runs *runs);

#endif /* _YONDERD_RUN_H */
