// SPDX-License-Identifier: GPL-2.0-only
/* RCU for real threads, from -lurcu-bp. Its struct rcu_head is laid out like the shim's. */
#include <urcu/urcu-bp.h>

#include "hooks.h"

void shim_rcu_lock(void)
{
	urcu_bp_read_lock();
}

void shim_rcu_unlock(void)
{
	urcu_bp_read_unlock();
}

bool shim_rcu_held(void)
{
	return urcu_bp_read_ongoing();
}

void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head))
{
	urcu_bp_call_rcu(head, func);
}

void shim_rcu_synchronize(void)
{
	urcu_bp_synchronize_rcu();
}

void shim_rcu_barrier(void)
{
	urcu_bp_barrier();
}
