// SPDX-License-Identifier: GPL-2.0-only
#include "sim.h"

#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <unistd.h>

#pragma weak __sanitizer_print_stack_trace

u64 dice_state;
struct liberties liberties;
struct observer observer;
bool tracing;

void trace_prefix(void)
{
	printf("%4llu.%09llu %-4s%-10s ", now / NSEC_PER_SEC, now % NSEC_PER_SEC,
	       here ? here->name : "", running->name);
}

void trace_line(const char *format, ...)
{
	va_list args;

	trace_prefix();
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void fail(const char *format, ...)
{
	va_list args;

	trace_prefix();
	fputs("FAILED: ", stdout);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	if (tracing && __sanitizer_print_stack_trace)
		__sanitizer_print_stack_trace();
	observe(fails);
	_exit(1);
}

uint64_t shim_clock_ns(void)
{
	now += !liberties.instant;
	return now + (here ? here->clock_lead : 0);
}

uint64_t shim_random(void)
{
	return dice();
}

unsigned int shim_cpu(void)
{
	return running->cpu;
}

static void preemption_point(void)
{
	if (running->atomic || !one_in(liberties.preempt_odds))
		return;
	observe(preempts);
	fiber_check_alive();
	fiber_sleep(any_delay());
	if (one_in(16))
		running->cpu = below(SHIM_CPUS);
}

void shim_preempt_disable(void)
{
	preemption_point();
	running->atomic++;
}

void shim_preempt_enable(void)
{
	running->atomic--;
	preemption_point();
}

/* No holder of a spinlock is ever switched out, so whoever spins for one holds it. */
void shim_relax(void)
{
	if (running->atomic)
		fail("deadlock on a spinlock");
	fiber_sleep(any_delay());
}

void shim_might_sleep(void)
{
	if (running->atomic || running->rcu_depth)
		fail("might sleep under a spinlock or rcu_read_lock(), or in an interrupt");
	if (running->task.state)
		fail("might sleep between prepare_to_wait() and schedule()");
	preemption_point();
}

bool shim_memory_short(void)
{
	return one_in(liberties.no_memory_odds);
}

void shim_warn(const char *file, int line, const char *condition)
{
	fail("%s:%d: warning: %s", file, line, condition);
}
