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

#define NEVER	U64_MAX

extern u64 now;

/* Starts out zeroed, but for @run. */
struct event {
	struct list_head node;
	u64 at;
	void (*run)(struct event *event);
};

void event_set(struct event *event, u64 at);
void event_cancel(struct event *event);

static inline bool event_pending(const struct event *event)
{
	return event->node.next;
}

/* Run the next event. False if there is none. */
bool event_run_next(void);

struct fiber {
	char name[16];
	const u64 *frozen_until;	/* if not NULL */
	u32 cpu;
	u32 atomic;			/* spinlocks held */
	u32 rcu_depth;
	bool killable;
	void (*before_sleep)(void *arg);
	void *arg;			/* for that */
};

/* NULL in an event. */
extern struct fiber *current;

struct fiber *fiber_start(void (*main)(void *arg), void *arg, const char *name_format, ...)
	__printf(3, 4);
u32 fibers_alive(void);
void fibers_list(void);

/* Make the stacks ahead of time, so that no seed is charged for them. */
void fibers_init(void);

void fiber_sleep(u64 ns);

/* Sleep on @queue until it is woken, at most until @deadline. False if that had passed. */
bool fiber_wait(struct list_head *queue, u64 deadline);
void fibers_wake(struct list_head *queue);

#endif /* _SIM_FIBER_H */
