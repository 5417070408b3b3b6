// SPDX-License-Identifier: GPL-2.0-only
/* Simulated time, the threads that run in it, and what the shim asks of its program. */
#include <err.h>
#include <hooks.h>
#include <linux/minmax.h>
#include <linux/rcupdate.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "scale.h"
#include "ycsb/random.h"

#define EVENTS_MAX	65536

u64 now = 1;
struct thread *current;

/* Events at one time run in the order in which they were set. */
static struct due {
	u64 at;
	u64 turn;
	struct event *event;
} heap[EVENTS_MAX];

static u32 nr_events;
static struct context scheduler, starting;
static struct rcu_head *rcu_callbacks;

void *zalloc(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		err(3, "cannot allocate %zu bytes", size);
	return memory;
}

static bool sooner(const struct due *a, const struct due *b)
{
	return a->at != b->at ? a->at < b->at : a->turn < b->turn;
}

static u32 heap_move(u32 to, u32 from)
{
	heap[to] = heap[from];
	heap[to].event->place = to;
	return from;
}

static void heap_settle(u32 place, struct due due)
{
	while (place > 1 && sooner(&due, &heap[place / 2]))
		place = heap_move(place, place / 2);
	for (u32 child; (child = 2 * place) <= nr_events;) {
		child += child < nr_events && sooner(&heap[child + 1], &heap[child]);
		if (!sooner(&heap[child], &due))
			break;
		place = heap_move(place, child);
	}
	heap[place] = due;
	due.event->place = place;
}

void event_set(struct event *event, u64 at)
{
	static u64 turns;

	if (nr_events + 1 == EVENTS_MAX)
		errx(3, "too many events");
	heap_settle(event->place ?: ++nr_events, (struct due){ max(at, now), turns++, event });
}

void clock_run(void)
{
	while (nr_events) {
		struct due first = heap[1];

		if (--nr_events)
			heap_settle(1, heap[nr_events + 1]);
		first.event->place = 0;
		now = first.at;
		first.event->run(first.event);
	}
}

static void resume(struct event *event)
{
	current = container_of(event, struct thread, resume);
	context_switch(&scheduler, &current->context);
	current = NULL;

	/* No thread sleeps under rcu_read_lock(). */
	while (rcu_callbacks) {
		struct rcu_head *head = rcu_callbacks;

		rcu_callbacks = head->next;
		head->func(head);
	}
}

static void thread_main(void)
{
	event_set(&current->resume, now);
	context_switch(&current->context, &starting);
	current->main(current);
	thread_sleep_until(U64_MAX);
}

void thread_start(struct host *host, u32 cpu, void (*main)(struct thread *thread))
{
	struct thread *thread = zalloc(sizeof(*thread)), *starter = current;

	*thread = (struct thread){ .resume.run = resume, .main = main, .host = host, .cpu = cpu };
	current = thread;
	context_start(&starting, &thread->context, thread_main);
	current = starter;
}

void thread_sleep_until(u64 at)
{
	if (at != U64_MAX)
		event_set(&current->resume, at);
	context_switch(&current->context, &scheduler);
}

void thread_wait(struct list_head *queue)
{
	list_add_tail(&current->waiting, queue);
	thread_sleep_until(U64_MAX);
}

void threads_wake(struct list_head *queue)
{
	struct thread *thread;

	list_for_each_entry(thread, queue, waiting)
		event_set(&thread->resume, now + WAKE_NS);
	INIT_LIST_HEAD(queue);
}

uint64_t shim_clock_ns(void)
{
	return now;
}

uint64_t shim_random(void)
{
	static uint64_t state;

	return random_next(&state);
}

unsigned int shim_cpu(void)
{
	return current ? current->cpu % SHIM_CPUS : 0;
}

/* A thread runs until it sleeps, so there is nothing to keep off. */
void shim_preempt_disable(void) {}
void shim_preempt_enable(void) {}
void shim_might_sleep(void) {}
void shim_rcu_lock(void) {}
void shim_rcu_unlock(void) {}
void shim_rcu_synchronize(void) {}
void shim_rcu_barrier(void) {}

bool shim_rcu_held(void)
{
	return true;
}

void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head))
{
	*head = (struct rcu_head){ rcu_callbacks, func };
	rcu_callbacks = head;
}

void shim_relax(void)
{
	errx(3, "deadlock on a spinlock");
}

bool shim_memory_short(void)
{
	return false;
}

void shim_log(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
}

void shim_warn(const char *file, int line, const char *condition)
{
	errx(3, "%s:%d: cannot happen: %s", file, line, condition);
}
