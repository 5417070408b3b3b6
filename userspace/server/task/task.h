/* SPDX-License-Identifier: GPL-2.0-only */
/* Calling a task's functions, in whatever process has its code. */
#ifndef _YONDERD_TASK_H
#define _YONDERD_TASK_H

#include <linux/compiler.h>
#include <linux/types.h>
#include <yonder/wire/task.h>
#include <yonder/task.h>

enum task_cmd_op {
	CMD_START,
	CMD_MAP,
	CMD_COMBINE,
};

/**
 * struct task_cmd - a call of a task, and then its answer
 * @op: an enum task_cmd_op
 * @len: of the piece, or of the arguments
 * @offset: of the piece
 * @status: out: zero or a negative error number
 * @flags: out, from starting: YONDER_WIRE_TASK_* flags
 * @edition: out, from starting: as in struct yonder_wire_task_reply
 * @result: so far
 * @other: to combine it with
 * @text: in, for starting: the name and then the arguments, each with its NUL;
 *	out: the report, or the cause of a failure
 */
struct task_cmd {
	u32 op;
	u32 len;
	u64 offset;
	int status;
	u32 flags;
	u64 edition;
	u8 result[YONDER_TASK_RESULT_MAX] __aligned(16);
	u8 other[YONDER_TASK_RESULT_MAX] __aligned(16);
	char text[YONDER_TASK_TEXT_SIZE];
};

/* A task in one process. It is zeros but for @code until its first command, a CMD_START. */
struct task {
	const struct yonder_task *code;
	struct yonder_task_run run;
	char *words;
};

/* Carry out @cmd, and leave the answer in it. @data is the piece, if there is one. */
void task_execute(struct task *task, struct task_cmd *cmd, void *data);
void task_end(struct task *task);

/* Fail @cmd with a sentence. Returns its status, which is -@err. */
__printf(3, 4) int task_cmd_fail(struct task_cmd *cmd, int err, const char *format, ...);

/* The built-in task of that name, or NULL. */
const struct yonder_task *builtin_find(const char *name);

#endif /* _YONDERD_TASK_H */
