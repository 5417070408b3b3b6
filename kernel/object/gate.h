/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A gate lets any number in at the cost of a per-CPU counter, and can be shut
 * and emptied without waiting for a grace period.
 *
 * One who enters counts itself and then looks at the gate; one who shuts it
 * does so and then sums the counts. With a full barrier inside each pair, at
 * least one of them sees the other. Leaving may happen on any CPU, so only the
 * sum means anything.
 */
#ifndef _YONDER_OBJECT_GATE_H
#define _YONDER_OBJECT_GATE_H

#include <linux/atomic.h>
#include <linux/percpu.h>
#include <linux/wait.h>

/**
 * struct yonder_gate - keeps changes apart from use
 * @inside: entries less exits
 * @shutters: how many want it shut; they exclude each other by other means
 * @emptied: where they wait
 * @opened: where those kept out wait
 */
struct yonder_gate {
	int __percpu *inside;
	atomic_t shutters;
	wait_queue_head_t emptied;
	wait_queue_head_t opened;
};

int yonder_gate_init(struct yonder_gate *gate);
void yonder_gate_destroy(struct yonder_gate *gate);

/* Shut the gate and wait until it is empty. */
void yonder_gate_shut(struct yonder_gate *gate);
/* The same, or -ETIMEDOUT or -EINTR with nothing done. */
int yonder_gate_shut_killable(struct yonder_gate *gate, u64 deadline);
void yonder_gate_open(struct yonder_gate *gate);

static inline bool yonder_gate_is_shut(struct yonder_gate *gate)
{
	/* Pairs with yonder_gate_open(), to show what was changed. */
	return atomic_read_acquire(&gate->shutters);
}

/* The caller keeps the gate's memory alive until this has returned. */
static inline void yonder_gate_leave(struct yonder_gate *gate)
{
	smp_mb(); /* Finish all use before a shutter can see the count fall. */
	this_cpu_dec(*gate->inside);
	smp_mb(); /* Pairs with the increment of ->shutters. */
	if (unlikely(atomic_read(&gate->shutters)))
		wake_up_all(&gate->emptied);
}

static inline bool yonder_gate_try_enter(struct yonder_gate *gate)
{
	bool shut;

	/* Backing out on another CPU could make a sum miss someone inside. */
	preempt_disable();
	this_cpu_inc(*gate->inside);
	smp_mb(); /* Pairs with the increment of ->shutters. */
	shut = yonder_gate_is_shut(gate);
	if (unlikely(shut))
		yonder_gate_leave(gate);
	preempt_enable();
	return !shut;
}

#endif /* _YONDER_OBJECT_GATE_H */
