// SPDX-License-Identifier: GPL-2.0-only
/* What the shim asks of its program, for one thread that an input alone steers. */
#include <linux/rcupdate.h>
#include <stdarg.h>

#include "pool.h"

struct machine machine;

static struct rcu_head *callbacks;
static u32 rcu_depth, atomic_depth;

uint64_t shim_clock_ns(void)
{
	return machine.now;
}

uint64_t shim_random(void)
{
	machine.dice = machine.dice * 6364136223846793005ULL + 1442695040888963407ULL;
	return machine.dice ^ machine.dice >> 32;
}

unsigned int shim_cpu(void)
{
	return 0;
}

void shim_preempt_disable(void)
{
	atomic_depth++;
}

void shim_preempt_enable(void)
{
	atomic_depth--;
}

void shim_relax(void)
{
	unmet(__FILE__, __LINE__, "no spinning, with nobody to wait for");
}

void shim_might_sleep(void)
{
	expect(!shim_rcu_held());
}

bool shim_memory_short(void)
{
	return false;
}

void shim_log(const char *format, ...)
{
	va_list args;

	machine.log_lines++;
	va_start(args, format);
	if (getenv("YONDER_VERBOSE"))
		vfprintf(stderr, format, args);
	va_end(args);
}

void shim_warn(const char *file, int line, const char *condition)
{
	unmet(file, line, "no warning");
}

void shim_rcu_lock(void)
{
	rcu_depth++;
}

void shim_rcu_unlock(void)
{
	while (rcu_depth == 1 && callbacks) {
		struct rcu_head *head = callbacks;

		callbacks = head->next;
		head->func(head);
	}
	rcu_depth--;
}

bool shim_rcu_held(void)
{
	return rcu_depth || atomic_depth;
}

void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head))
{
	*head = (struct rcu_head){ callbacks, func };
	callbacks = head;
}

void shim_rcu_synchronize(void)
{
	shim_might_sleep();
	shim_rcu_lock();
	shim_rcu_unlock();
}

void shim_rcu_barrier(void)
{
	shim_rcu_synchronize();
}
