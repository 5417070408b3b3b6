// SPDX-License-Identifier: GPL-2.0-only
/* What the shim asks of its program: here, all of it follows from the seed. */
#include <hooks.h>
#include <stdarg.h>

#include "host.h"

/* Callbacks wait for a moment at which no fiber at all is reading. */
static struct rcu_head *rcu_callbacks;
static LIST_HEAD(rcu_waiters);
static u32 rcu_readers;

uint64_t shim_clock_ns(void)
{
	return ++now;
}

uint64_t shim_random(void)
{
	return dice();
}

unsigned int shim_cpu(void)
{
	return current->cpu;
}

static void preemption_point(void)
{
	if (!current->atomic && one_in(config.preempt_odds)) {
		fault_point(AT_CPU, current_host(), NULL);
		fiber_sleep(any_delay());
	}
}

void shim_preempt_disable(void)
{
	preemption_point();
	current->atomic++;
}

void shim_preempt_enable(void)
{
	current->atomic--;
	preemption_point();
}

/* No holder of a spinlock is ever switched out, so whoever spins for one holds it. */
void shim_relax(void)
{
	if (current->atomic)
		fail("deadlock on a spinlock");
	fiber_sleep(any_delay());
}

void shim_might_sleep(void)
{
	if (current->atomic || current->rcu_depth)
		fail("might sleep under a spinlock or rcu_read_lock()");
	preemption_point();
}

bool shim_memory_short(void)
{
	return one_in(config.no_memory_odds);
}

void shim_log(const char *format, ...)
{
	va_list args;

	if (!tracing)
		return;
	trace_prefix();
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
}

void shim_warn(const char *file, int line, const char *condition)
{
	fail("%s:%d: warning: %s", file, line, condition);
}

void shim_rcu_lock(void)
{
	preemption_point();
	current->rcu_depth++;
	rcu_readers++;
}

void shim_rcu_unlock(void)
{
	if (!current->rcu_depth--)
		fail("rcu_read_unlock() without the lock");
	if (!--rcu_readers) {
		current->atomic++;
		while (rcu_callbacks) {
			struct rcu_head *head = rcu_callbacks;

			rcu_callbacks = head->next;
			head->func(head);
		}
		current->atomic--;
		fibers_wake(&rcu_waiters);
	}
	preemption_point();
}

bool shim_rcu_held(void)
{
	return current->rcu_depth || current->atomic;
}

void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head))
{
	*head = (struct rcu_head){ rcu_callbacks, func };
	rcu_callbacks = head;
}

void shim_rcu_synchronize(void)
{
	shim_might_sleep();
	if (rcu_readers)
		fiber_wait(&rcu_waiters, NEVER);
}

void shim_rcu_barrier(void)
{
	shim_might_sleep();
	shim_rcu_lock();
	shim_rcu_unlock();
	shim_rcu_synchronize();
}
