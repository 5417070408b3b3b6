// SPDX-License-Identifier: GPL-2.0-only
/* The hooks of a program with real threads and a real clock. RCU is in urcu.c. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "hooks.h"

uint64_t shim_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Fast and not secret: for sampling and back-off. */
uint64_t shim_random(void)
{
	static __thread unsigned short state[3];
	static __thread bool seeded;

	if (!seeded)
		seeded = getrandom(state, sizeof(state), 0) == sizeof(state);
	return (uint64_t)jrand48(state) << 32 | (uint32_t)jrand48(state);
}

unsigned int shim_cpu(void)
{
	return (unsigned int)sched_getcpu() % SHIM_CPUS;
}

void shim_preempt_disable(void)
{
}

void shim_preempt_enable(void)
{
}

/* Unlike in the kernel, the holder of a spinlock may have lost its CPU. */
void shim_relax(void)
{
	sched_yield();
}

void shim_might_sleep(void)
{
}

bool shim_memory_short(void)
{
	return false;
}

void shim_warn(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: cannot happen: %s\n", file, line, condition);
	abort();
}
