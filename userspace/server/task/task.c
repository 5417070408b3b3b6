// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>

#include "task/task.h"

#define TASK_FLAGS	(YONDER_TASK_WRITES | YONDER_TASK_IDEMPOTENT)

static_assert(sizeof_field(struct task_cmd, result) == YONDER_WIRE_RESULT_SIZE, "results travel");
static_assert(sizeof_field(struct task_cmd, text) >= YONDER_WIRE_NAME_SIZE + YONDER_RUN_ARGS_SIZE,
	      "the words fit");

int task_cmd_fail(struct task_cmd *cmd, int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(cmd->text, sizeof(cmd->text), format, args);
	va_end(args);
	cmd->status = -err;
	return -err;
}

static int check_code(const struct yonder_task *code, struct task_cmd *cmd)
{
	if (code->abi != YONDER_TASK_ABI)
		return task_cmd_fail(cmd, ENOEXEC, "it is built for interface %u, and not for %d",
				  code->abi, YONDER_TASK_ABI);
	if (code->flags & ~TASK_FLAGS)
		return task_cmd_fail(cmd, ENOEXEC, "it has the unknown flags %#x",
				  code->flags & ~TASK_FLAGS);
	if (code->result_size > YONDER_TASK_RESULT_MAX)
		return task_cmd_fail(cmd, ENOEXEC, "its result of %u bytes is past the limit of %d",
				  code->result_size, YONDER_TASK_RESULT_MAX);
	if (!code->map || (code->result_size && !(code->combine && code->report)))
		return task_cmd_fail(cmd, ENOEXEC, "it lacks map(), combine() or report()");
	return 0;
}

static int take_words(struct task *task, struct task_cmd *cmd)
{
	struct yonder_task_run *run = &task->run;

	task->words = malloc(cmd->len);
	run->argv = calloc(cmd->len + 1, sizeof(*run->argv));
	run->settings = calloc(task->code->settings_size ?: 1, 1);
	if (!task->words || !run->argv || !run->settings)
		return task_cmd_fail(cmd, ENOMEM, "the server is out of memory");

	memcpy(task->words, cmd->text, cmd->len);
	for (u32 at = 0; at < cmd->len; at += strlen(task->words + at) + 1)
		run->argv[run->argc++] = task->words + at;
	return 0;
}

static void start(struct task *task, struct task_cmd *cmd)
{
	const struct yonder_task *code = task->code;

	if (check_code(code, cmd) || take_words(task, cmd))
		return;
	cmd->text[0] = '\0';
	cmd->flags = (code->flags & YONDER_TASK_WRITES ? YONDER_WIRE_TASK_WRITES : 0) |
		       (code->flags & YONDER_TASK_IDEMPOTENT ? YONDER_WIRE_TASK_IDEMPOTENT : 0) |
		       (code->result_size ? YONDER_WIRE_TASK_COMBINE : 0);
	cmd->edition = (u64)code->version << 32 | code->result_size << 16 | code->flags << 8 |
			 code->abi;
	if (!code->start && task->run.argc > 1)
		task_cmd_fail(cmd, EINVAL, "it takes no arguments");
	else if (code->start && code->start(&task->run))
		cmd->status = -EINVAL;
}

static void map(struct task *task, struct task_cmd *cmd, void *data)
{
	struct yonder_task_piece piece = { data, cmd->len, cmd->offset };
	const struct yonder_task *code = task->code;

	memset(cmd->other, 0, code->result_size);
	if (code->map(&task->run, &piece, cmd->other))
		cmd->status = -EREMOTEIO;
	else if (code->result_size)
		code->combine(&task->run, cmd->result, cmd->other);
}

void task_execute(struct task *task, struct task_cmd *cmd, void *data)
{
	task->run.text = cmd->text;
	cmd->status = 0;
	if (cmd->op == CMD_START) {
		start(task, cmd);
		return;
	}

	cmd->text[0] = '\0';
	if (cmd->op == CMD_MAP) {
		map(task, cmd, data);
	} else if (task->code->result_size) {
		task->code->combine(&task->run, cmd->result, cmd->other);
		task->code->report(&task->run, cmd->result);
	}
}

void task_end(struct task *task)
{
	free(task->words);
	free(task->run.argv);
	free(task->run.settings);
}
