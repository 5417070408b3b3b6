// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>

#include "task.h"

#define TASK_FLAGS	(YONDER_TASK_WRITES | YONDER_TASK_IDEMPOTENT)

static_assert(sizeof_field(struct order, result) == YONDER_WIRE_RESULT_SIZE, "results travel");
static_assert(sizeof_field(struct order, text) >= YONDER_WIRE_NAME_SIZE + YONDER_RUN_ARGS_SIZE,
	      "the words fit");

int order_fail(struct order *order, int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(order->text, sizeof(order->text), format, args);
	va_end(args);
	order->status = -err;
	return -err;
}

static int check_code(const struct yonder_task *code, struct order *order)
{
	if (code->abi != YONDER_TASK_ABI)
		return order_fail(order, ENOEXEC, "it is built for interface %u, and not for %d",
				  code->abi, YONDER_TASK_ABI);
	if (code->flags & ~TASK_FLAGS)
		return order_fail(order, ENOEXEC, "it has the unknown flags %#x",
				  code->flags & ~TASK_FLAGS);
	if (code->result_size > YONDER_TASK_RESULT_MAX)
		return order_fail(order, ENOEXEC, "its result of %u bytes is past the limit of %d",
				  code->result_size, YONDER_TASK_RESULT_MAX);
	if (!code->map || (code->result_size && !(code->combine && code->report)))
		return order_fail(order, ENOEXEC, "it lacks map(), combine() or report()");
	return 0;
}

static int take_words(struct task *task, struct order *order)
{
	struct yonder_task_run *run = &task->run;

	task->words = malloc(order->len);
	run->argv = calloc(order->len + 1, sizeof(*run->argv));
	run->settings = calloc(task->code->settings_size ?: 1, 1);
	if (!task->words || !run->argv || !run->settings)
		return order_fail(order, ENOMEM, "the server is out of memory");

	memcpy(task->words, order->text, order->len);
	for (u32 at = 0; at < order->len; at += strlen(task->words + at) + 1)
		run->argv[run->argc++] = task->words + at;
	return 0;
}

static void start(struct task *task, struct order *order)
{
	const struct yonder_task *code = task->code;

	if (check_code(code, order) || take_words(task, order))
		return;
	order->text[0] = '\0';
	order->flags = (code->flags & YONDER_TASK_WRITES ? YONDER_WIRE_TASK_WRITES : 0) |
		       (code->flags & YONDER_TASK_IDEMPOTENT ? YONDER_WIRE_TASK_IDEMPOTENT : 0) |
		       (code->result_size ? YONDER_WIRE_TASK_COMBINE : 0);
	order->edition = (u64)code->version << 32 | code->result_size << 16 | code->flags << 8 |
			 code->abi;
	if (!code->start && task->run.argc > 1)
		order_fail(order, EINVAL, "it takes no arguments");
	else if (code->start && code->start(&task->run))
		order->status = -EINVAL;
}

static void map(struct task *task, struct order *order, void *data)
{
	struct yonder_task_piece piece = { data, order->len, order->offset };
	const struct yonder_task *code = task->code;

	memset(order->other, 0, code->result_size);
	if (code->map(&task->run, &piece, order->other))
		order->status = -EREMOTEIO;
	else if (code->result_size)
		code->combine(&task->run, order->result, order->other);
}

void task_obey(struct task *task, struct order *order, void *data)
{
	task->run.text = order->text;
	order->status = 0;
	if (order->op == ORDER_START) {
		start(task, order);
		return;
	}

	order->text[0] = '\0';
	if (order->op == ORDER_MAP) {
		map(task, order, data);
	} else if (task->code->result_size) {
		task->code->combine(&task->run, order->result, order->other);
		task->code->report(&task->run, order->result);
	}
}

void task_end(struct task *task)
{
	free(task->words);
	free(task->run.argv);
	free(task->run.settings);
}
