// SPDX-License-Identifier: GPL-2.0-only
#include "fiber.h"

#include <linux/minmax.h>
#include <stdarg.h>

#include "context.h"
#include "sim.h"

#define FIBERS_MAX	400

struct task {
	struct fiber fiber;
	struct context context;
	struct event resume;
	struct list_head waiting;
	void (*main)(void *arg);	/* NULL while it is spare */
	void *arg;
};

u64 now;
struct fiber *current;

static LIST_HEAD(events);
static struct task tasks[FIBERS_MAX];
static struct context scheduler;
static u32 alive;

void event_cancel(struct event *event)
{
	if (event_pending(event))
		list_del(&event->node);
}

/* Few events are pending at once, and most of them soon. */
void event_set(struct event *event, u64 at)
{
	struct event *later;

	event_cancel(event);
	event->at = at;
	if (at == NEVER)
		return;
	list_for_each_entry(later, &events, node)
		if (later->at > at)
			break;
	list_add_tail(&event->node, &later->node);
}

bool event_run_next(void)
{
	struct event *event = list_first_entry_or_null(&events, struct event, node);

	if (!event)
		return false;
	list_del(&event->node);
	now = max(now + 1, event->at);
	event->run(event);
	return true;
}

static struct task *current_task(void)
{
	return container_of(current, struct task, fiber);
}

static void task_main(void)
{
	struct task *task = current_task();

	for (;;) {
		context_switch(&task->context, &scheduler);
		task->main(task->arg);
		task->main = NULL;
		alive--;
	}
}

static void resume(struct event *event)
{
	struct task *task = container_of(event, struct task, resume);

	if (task->fiber.frozen_until && *task->fiber.frozen_until > now) {
		event_set(event, *task->fiber.frozen_until + short_delay());
		return;
	}
	current = &task->fiber;
	context_switch(&scheduler, &task->context);
	current = NULL;
}

static void task_init(struct task *task)
{
	task->resume.run = resume;
	INIT_LIST_HEAD(&task->waiting);
	current = &task->fiber;
	context_start(&scheduler, &task->context, task_main);
	current = NULL;
}

void fibers_init(void)
{
	for (u32 i = 0; i < FIBERS_MAX; i++)
		task_init(&tasks[i]);
}

struct fiber *fiber_start(void (*main)(void *arg), void *arg, const char *name_format, ...)
{
	struct task *task = tasks;
	va_list args;

	while (task->main)
		if (++task == tasks + FIBERS_MAX)
			fail("too many fibers");
	task->fiber = (struct fiber){};
	task->main = main;
	task->arg = arg;
	va_start(args, name_format);
	vsnprintf(task->fiber.name, sizeof(task->fiber.name), name_format, args);
	va_end(args);
	event_set(&task->resume, now + short_delay());
	alive++;
	return &task->fiber;
}

u32 fibers_alive(void)
{
	return alive;
}

void fibers_list(void)
{
	for (struct task *task = tasks; task < tasks + FIBERS_MAX; task++)
		if (task->main)
			printf("%s is %s\n", task->fiber.name,
			       event_pending(&task->resume) ? "due to wake" : "waiting for ever");
}

static void sleep_until(u64 at)
{
	struct task *task = current_task();

	if (current->atomic)
		fail("sleeping under a spinlock");
	if (current->before_sleep)
		current->before_sleep(current->arg);
	event_set(&task->resume, at);
	context_switch(&task->context, &scheduler);
}

void fiber_sleep(u64 ns)
{
	sleep_until(now + ns);
}

bool fiber_wait(struct list_head *queue, u64 deadline)
{
	struct task *task = current_task();

	if (current->rcu_depth)
		fail("sleeping under rcu_read_lock()");
	if (now >= deadline)
		return false;
	list_add_tail(&task->waiting, queue);
	sleep_until(deadline);
	list_del_init(&task->waiting);
	return true;
}

void fibers_wake(struct list_head *queue)
{
	while (!list_empty(queue)) {
		struct task *task = list_first_entry(queue, struct task, waiting);

		list_del_init(&task->waiting);
		event_set(&task->resume, now + any_delay());
	}
}
