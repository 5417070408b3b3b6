/* SPDX-License-Identifier: GPL-2.0-only */
/* Locks that know who holds them. A wrong order of locks shows only when it deadlocks. */
#ifndef _SIM_LINUX_LOCKDEP_H
#define _SIM_LINUX_LOCKDEP_H

#include <linux/preempt.h>

#define CONFIG_LOCKDEP			1
#define CONFIG_DEBUG_LOCK_ALLOC		1
#define _RET_IP_			0

struct lock_class_key {};

struct lockdep_map {
	bool spun;	/* a spinlock that is held, and so by the running thread */
};

void lock_acquire(const struct lockdep_map *map, bool read);
void lock_release(const struct lockdep_map *map);
/* @read is one, zero, or negative for either way. */
bool lock_is_held_type(const struct lockdep_map *map, int read);

#define lockdep_init_map(map, name, key, subclass)	((void)(key), (map)->spun = false)
#define rwsem_acquire(map, subclass, trylock, ip)	lock_acquire(map, false)
#define rwsem_acquire_read(map, subclass, trylock, ip)	lock_acquire(map, true)
#define rwsem_release(map, ip)				lock_release(map)

#define lockdep_is_held(lock)		lock_is_held_type(&(lock)->dep_map, -1)
#define lockdep_assert(condition)	((void)WARN_ON(!(condition)))
#define lockdep_assert_held(lock)	lockdep_assert(lockdep_is_held(lock))
#define lockdep_assert_not_held(lock)	lockdep_assert(!lockdep_is_held(lock))
#define lockdep_assert_held_read(lock)	lockdep_assert(lock_is_held_type(&(lock)->dep_map, 1))
#define lockdep_assert_held_write(lock)	lockdep_assert(lock_is_held_type(&(lock)->dep_map, 0))
#define __acquire(lock)			((void)0)
#define __release(lock)			((void)0)

typedef struct {
	struct lockdep_map dep_map;
} spinlock_t;

void spin_lock(spinlock_t *lock);
bool spin_trylock(spinlock_t *lock);
void spin_unlock(spinlock_t *lock);

#define DEFINE_SPINLOCK(name)			spinlock_t name = {}
#define spin_lock_init(lock)			((lock)->dep_map.spun = false)
#define spin_lock_bh				spin_lock
#define spin_unlock_bh				spin_unlock
#define spin_lock_irq				spin_lock
#define spin_unlock_irq				spin_unlock
#define spin_lock_irqsave(lock, flags)		((flags) = 0, spin_lock(lock))
#define spin_unlock_irqrestore(lock, flags)	((void)(flags), spin_unlock(lock))
#define local_bh_disable			preempt_disable
#define local_bh_enable				preempt_enable
#define rcu_read_lock_bh			preempt_disable
#define rcu_read_unlock_bh			preempt_enable

struct mutex {
	struct lockdep_map dep_map;
	bool locked;
	struct list_head waiters;
};

void mutex_init(struct mutex *lock);
bool mutex_trylock(struct mutex *lock);
void mutex_lock(struct mutex *lock);
int mutex_lock_killable(struct mutex *lock);
void mutex_unlock(struct mutex *lock);

#define DEFINE_MUTEX(name)	struct mutex name = { .waiters = LIST_HEAD_INIT(name.waiters) }
#define mutex_destroy(lock)	((void)WARN_ON((lock)->locked))

#endif /* _SIM_LINUX_LOCKDEP_H */
