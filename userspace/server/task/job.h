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

/* What jobs share. It must outlast them, and so must what it names. */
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

/* Give a request to @job, which is idle and has not failed or halted. All is copied. */
void job_submit(struct job *job, const struct yonder_wire_task *request,
		const struct job_piece *pieces);

/* Have @job answer after the piece that it is on. */
void job_hurry(struct job *job);

/* The status of @job's request, or -EINPROGRESS. A failure's cause is in @reply's report. */
int job_answer(struct job *job, struct yonder_wire_task_reply *reply);

/* Whether @job's last request has pieces, or sources, in the @len bytes at @memory. */
bool job_uses(const struct job *job, const void *memory, size_t len);

/* Halt @job. On return it is out of the store for good, and about to end. */
void job_halt(struct job *job);
bool job_ended(const struct job *job);

/* Free @job, which has been halted. Waits unless it has ended. */
void job_destroy(struct job *job);

#endif /* _YONDERD_JOB_H */
