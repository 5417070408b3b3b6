/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_BIT_SPINLOCK_H
#define _SHIM_LINUX_BIT_SPINLOCK_H

#include <linux/bits.h>
#include <linux/compiler.h>
#include <linux/preempt.h>

static inline void bit_spin_lock(int nr, unsigned long *word)
{
	preempt_disable();
	while (__atomic_fetch_or(word, BIT(nr), __ATOMIC_ACQUIRE) & BIT(nr))
		while (READ_ONCE(*word) & BIT(nr))
			cpu_relax();
}

static inline void bit_spin_unlock(int nr, unsigned long *word)
{
	__atomic_fetch_and(word, ~BIT(nr), __ATOMIC_RELEASE);
	preempt_enable();
}

#endif /* _SHIM_LINUX_BIT_SPINLOCK_H */
