/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A process of its own for an operator's task.
 *
 * It is this program started anew, never a fork: a fork would copy every page
 * that is registered with the NIC, and hand the task the pool's key and everyone's
 * memory. It sees one piece at a time, copied into a buffer that the two share.
 * So whatever it does, and whenever it dies, a piece is stored whole or not at all.
 */
#ifndef _YONDERD_RUNNER_H
#define _YONDERD_RUNNER_H

#include <sys/types.h>

#include "task/task.h"

#define RUNNER_OPTION	"--run-task"

struct runner {
	int socket;
	int far_socket;		/* until the process has it */
	pid_t pid;		/* zero if there is none */
	void *shared;
};

int runner_init(struct runner *runner);
void runner_destroy(struct runner *runner);

/* From any thread: make the command under way, and all later ones, fail. */
void runner_interrupt(struct runner *runner);

/* The rest is for one thread, which the process does not outlive. */

/* Start the process, which loads the task at @path. A failure is described in @cmd. */
int runner_spawn(struct runner *runner, const char *path, struct task_cmd *cmd);
int runner_kill(struct runner *runner);		/* returns its wait status */

/* Where the piece at @offset goes. */
void *runner_piece(const struct runner *runner, u64 offset);

/* Like task_execute(). Of the answer, only that it is well-formed can be relied on. */
void runner_execute(struct runner *runner, struct task_cmd *cmd);

/* What a program does when given RUNNER_OPTION and @path. Returns its exit status. */
int runner_main(const char *path);

#endif /* _YONDERD_RUNNER_H */
