// SPDX-License-Identifier: GPL-2.0-only

#include "base/deadline.h"
#include "object/gate.h"

int yonder_gate_init(struct yonder_gate *gate)
{
	atomic_set(&gate->shutters, 0);
	init_waitqueue_head(&gate->emptied);
	init_waitqueue_head(&gate->opened);
	gate->inside = alloc_percpu(int);
	return gate->inside ? 0 : -ENOMEM;
}

void yonder_gate_destroy(struct yonder_gate *gate)
{
	free_percpu(gate->inside);
}

static bool gate_empty(struct yonder_gate *gate)
{
	int cpu, inside = 0;

	for_each_possible_cpu(cpu)
		inside += READ_ONCE(*per_cpu_ptr(gate->inside, cpu));
	smp_mb(); /* Pairs with the first barrier of yonder_gate_leave(). */
	return !inside;
}

static void gate_stop_entries(struct yonder_gate *gate)
{
	atomic_inc(&gate->shutters);
	smp_mb__after_atomic(); /* Pairs with entering and leaving. */
}

void yonder_gate_shut(struct yonder_gate *gate)
{
	gate_stop_entries(gate);
	wait_event_idle(gate->emptied, gate_empty(gate));
}

int yonder_gate_shut_killable(struct yonder_gate *gate, u64 deadline)
{
	long left = yonder_jiffies_until(deadline);

	gate_stop_entries(gate);
	left = wait_event_killable_timeout(gate->emptied, gate_empty(gate), left);
	if (left <= 0)
		yonder_gate_open(gate);
	return yonder_wait_result(left);
}

void yonder_gate_open(struct yonder_gate *gate)
{
	if (atomic_dec_and_test(&gate->shutters))
		wake_up_all(&gate->opened);
}
