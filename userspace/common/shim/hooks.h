/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The headers in this directory let parts of kernel/ compile unchanged in
 * userspace. What the kernel would decide, they ask of the program through the
 * hooks below. native.c and urcu.c answer for a program with real threads; the
 * simulator answers from its seed.
 */
#ifndef _SHIM_HOOKS_H
#define _SHIM_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

struct rcu_head;

#define SHIM_CPUS	8

uint64_t shim_clock_ns(void);
uint64_t shim_random(void);

/* Below SHIM_CPUS. */
unsigned int shim_cpu(void);

/* These nest, and bracket every spinlock. */
void shim_preempt_disable(void);
void shim_preempt_enable(void);

/* The caller spins until another thread has done something. */
void shim_relax(void);
void shim_might_sleep(void);

/* Asked before each allocation that may not sleep. */
bool shim_memory_short(void);

void shim_warn(const char *file, int line, const char *condition);

void shim_rcu_lock(void);
void shim_rcu_unlock(void);
bool shim_rcu_held(void);
void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head));
void shim_rcu_synchronize(void);
void shim_rcu_barrier(void);

#endif /* _SHIM_HOOKS_H */
