/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A job is a thread that works through one request of a run at a time, so that
 * the control thread never waits for a task. It touches the store one piece at a
 * time, under a lock that it never holds while an operator's code runs.
 */
#ifndef _YONDERD_JOB_H
#define _YONDERD_JOB_H

#include "task/task.h"

struct job;

/* All must outlast the job. */
struct job_config {
	const char *dir;	/* of the operator's tasks, or NULL */
	int wake_fd;		/* an eventfd, raised at each answer and at the end */
};

/* Where a piece lies in the store. */
struct job_piece {
	void *memory;
	const void *source;	/* or NULL */
};

/* Start a job for the task, and the arguments, that @request names. */
int job_create(const struct job_config *config, const struct yonder_wire_task *request,
	       struct job **out);

/* Whether @request names the task and the arguments that @job was created for. */
bool job_suits(const struct job *job, const struct yonder_wire_task *request);

/* It is idle, has not failed, and has not been halted. Both arguments are copied. */
void job_submit(struct job *job, const struct yonder_wire_task *request,
		const struct job_piece *pieces);

/* Have it answer after the piece that it is on. */
void job_hurry(struct job *job);

/* -EINPROGRESS; or the status, with the cause of a failure in @reply's report. */
int job_answer(struct job *job, struct yonder_wire_task_reply *reply);

/* Whether its last request has pieces, or sources, in those @len bytes. */
bool job_uses(const struct job *job, const void *memory, size_t len);

/* On return it is out of the store for good, and about to end. */
void job_halt(struct job *job);
bool job_ended(const struct job *job);

/* After halting. Waits unless it has ended. */
void job_destroy(struct job *job);

#endif /* _YONDERD_JOB_H */
