// SPDX-License-Identifier: GPL-2.0-only
/* What the shim asks of its program: here, all of it follows from the seed. */
#include <hooks.h>
#include <linux/rcupdate.h>
#include <stdarg.h>

#include "host.h"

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
	current_host()->rcu_readers++;
}

/* Callbacks wait for a moment at which no thread of their host is reading. */
void shim_rcu_unlock(void)
{
	struct host *host = current_host();

	if (!current->rcu_depth--)
		fail("rcu_read_unlock() without the lock");
	if (!--host->rcu_readers) {
		current->atomic++;
		while (host->rcu_callbacks) {
			struct rcu_head *head = host->rcu_callbacks;

			host->rcu_callbacks = head->next;
			head->func(head);
		}
		current->atomic--;
		fibers_wake(&host->rcu_waiters);
	}
	preemption_point();
}

bool shim_rcu_held(void)
{
	return current->rcu_depth || current->atomic;
}

void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head))
{
	*head = (struct rcu_head){ current_host()->rcu_callbacks, func };
	current_host()->rcu_callbacks = head;
}

void shim_rcu_synchronize(void)
{
	shim_might_sleep();
	if (current_host()->rcu_readers)
		fiber_wait(&current_host()->rcu_waiters, NEVER);
}

void shim_rcu_barrier(void)
{
	shim_might_sleep();
	shim_rcu_lock();
	shim_rcu_unlock();
	shim_rcu_synchronize();
}
