/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Simulated time, and all that happens in it: events, which run to their end,
 * and fibers, which can sleep. Only one runs at a time.
 */
#ifndef _SIM_FIBER_H
#define _SIM_FIBER_H

#include <linux/ktime.h>
#include <linux/limits.h>
#include <linux/list.h>

#include "task.h"

#define NEVER	U64_MAX

struct machine;

extern u64 now;

/* Starts out zeroed, but for @run and @machine. It runs on that machine's CPUs, if it has one. */
struct event {
	struct list_head node;
	u64 at;
	void (*run)(struct event *event);
	struct machine *machine;
};

void event_set(struct event *event, u64 at);
void event_cancel(struct event *event);

static inline bool event_pending(const struct event *event)
{
	return event->node.next && !list_empty(&event->node);
}

/* Like event_set(), unless it is pending already. */
static inline void event_arm(struct event *event, u64 at)
{
	if (!event_pending(event))
		event_set(event, at);
}

/* Run the next event. False if there is none. */
bool event_run_next(void);
/* Put all the events of @machine off by @ns. Returns how many it has. */
u32 events_postpone(struct machine *machine, u64 ns);

/**
 * struct fiber - a thread
 * @task: what the module sees of it
 * @name: for traces
 * @cpu: on which it runs
 * @atomic: how many spinlocks it holds, and other reasons not to preempt it
 * @rcu_depth: how deep it is in rcu_read_lock()
 * @killable: a fatal signal may come
 * @racing: it is a thread that answers calls, and is switched out while it copies
 * @call_came_at: when the call that such a thread is answering came
 * @before_sleep: NULL, or called with @arg whenever it gives up the CPU
 * @arg: for that
 * @sleeping: the queue on which it waits in schedule()
 */
struct fiber {
	struct task_struct task;
	char name[16];
	u32 cpu;
	u32 atomic;
	u32 rcu_depth;
	bool killable;
	bool racing;
	u64 call_came_at;
	void (*before_sleep)(void *arg);
	void *arg;
	struct list_head sleeping;
};

/* In an event this is a stand-in, which is atomic. */
extern struct fiber *running;

/* @machine may be NULL. The fiber's name is the machine's, and @role. */
struct fiber *fiber_start(struct machine *machine, void (*main)(void *arg), void *arg,
			  const char *role);
/* The number of fibers on @machine. */
u32 fibers_count(const struct machine *machine);
void fibers_list(void);
/* Drop the fibers and the events of @machine, wherever they are. None of them may be running. */
void fibers_discard(struct machine *machine);

void fiber_sleep(u64 ns);
/* Sleep on @queue until it is woken, at most until @deadline. False if that had passed. */
bool fiber_wait(struct list_head *queue, u64 deadline);
void fibers_wake(struct list_head *queue);
/* End the sleep of @fiber at just that time. */
void fiber_wake_at(struct fiber *fiber, u64 at);
/* Never returns to a fiber whose machine has been killed. */
void fiber_check_alive(void);

/* Run @main in a fiber, and all else for as long as that takes. */
void sim_run(void (*main)(void *arg), void *arg);
/* In place of sim_run(): start time anew, with the calling thread as a fiber of no machine. */
void fiber_adopt(void);
/* Have the running fiber go on as one of @machine, which may be NULL. */
void fiber_move(struct machine *machine);
/* Something has got done. If that is not said for too long, the run fails. */
void sim_progress(void);
/* How long a small step takes this time. */
u64 short_delay(void);
/* The same, but at times much longer. */
u64 any_delay(void);

#endif /* _SIM_FIBER_H */
