/* SPDX-License-Identifier: GPL-2.0-only */
/* The jobs of one server. Each serves the requests of one connection that have one job id. */
#ifndef _YONDERD_TASK_POOL_H
#define _YONDERD_TASK_POOL_H

#include <linux/list.h>

#include "task/job.h"

#define TASK_MS_DEFAULT	10000
#define TASK_MS_MAX	15000
#define JOBS_MAX	64

struct job_slot {
	struct list_head node;
	u64 connection;
	__le64 id;
	struct job *job;
	u64 since;		/* its last request came, or was answered */
	bool busy;		/* that request is unanswered */
	bool lost_memory;	/* a segment of that request has gone */
};

/* The transport empties @config.wake_fd when it can be read. */
struct job_pool {
	struct job_config config;
	struct list_head live;		/* the longest unused first */
	struct list_head dying;
};

/* @dir has the operator's tasks, or is NULL. Logs why it fails. */
int job_pool_init(struct job_pool *pool, const char *dir);

/* Halt all jobs, and wait for their threads and processes. */
void job_pool_exit(struct job_pool *pool);

/* End idle jobs, and free those that have ended. Returns when to call again. */
u64 job_pool_poll(struct job_pool *pool, u64 now);

/* Start a job for @request. -EBUSY if JOBS_MAX are at work. */
int job_pool_add(struct job_pool *pool, u64 connection, const struct yonder_wire_task *request,
		 struct job_slot **slot);

/* Halt a job, a connection's jobs, or those in some memory. On return they are out of the store. */
void job_pool_end(struct job_pool *pool, struct job_slot *slot);
void job_pool_cancel(struct job_pool *pool, u64 connection);
void job_pool_halt_in(struct job_pool *pool, const void *memory, size_t len);

#endif /* _YONDERD_TASK_POOL_H */
