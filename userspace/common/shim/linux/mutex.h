/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_MUTEX_H
#define _SHIM_LINUX_MUTEX_H

#include <linux/atomic.h>
#include <linux/lockdep.h>
#include <linux/preempt.h>

struct mutex {
	bool held;
};

#define mutex_init(lock)	((lock)->held = false)
#define mutex_destroy(lock)	((void)WARN_ON_ONCE((lock)->held))

static inline bool mutex_trylock(struct mutex *lock)
{
	return !xchg(&lock->held, true);
}

static inline void mutex_lock(struct mutex *lock)
{
	shim_might_sleep();
	while (!mutex_trylock(lock))
		cpu_relax();
}

#define mutex_lock_killable(lock)	(mutex_lock(lock), 0)

static inline void mutex_unlock(struct mutex *lock)
{
	WARN_ON_ONCE(!xchg(&lock->held, false));
}

#endif /* _SHIM_LINUX_MUTEX_H */
