// SPDX-License-Identifier: GPL-2.0-only
/* Spinlocks, mutexes and RCU. */
#include "../core/sim.h"

static u32 rcu_readers;
static struct rcu_head *rcu_callbacks;
static LIST_HEAD(rcu_waiters);

static struct held_lock *find_held(const struct lockdep_map *map)
{
	for (u32 i = current->nr_held; i--;)
		if (current->held[i].map == map)
			return &current->held[i];
	return NULL;
}

void lock_acquire(const struct lockdep_map *map, bool read)
{
	if (current->nr_held == HELD_LOCKS_MAX)
		fail("a thread holds too many locks");
	current->held[current->nr_held++] = (struct held_lock){ map, read };
}

void lock_release(const struct lockdep_map *map)
{
	struct held_lock *held = find_held(map);

	if (!held)
		fail("a thread releases a lock that it does not hold");
	*held = current->held[--current->nr_held];
}

bool lock_is_held_type(const struct lockdep_map *map, int read)
{
	const struct held_lock *held = map->spun ? NULL : find_held(map);

	return map->spun || (held && (read < 0 || held->read == read));
}

void spin_lock(spinlock_t *lock)
{
	preempt_disable();
	if (lock->dep_map.spun)
		fail("deadlock on a spinlock");
	lock->dep_map.spun = true;
}

/* No other thread can be seen to hold one, so make believe. */
bool spin_trylock(spinlock_t *lock)
{
	if (lock->dep_map.spun || one_in(liberties.preempt_odds))
		return false;
	spin_lock(lock);
	return true;
}

void spin_unlock(spinlock_t *lock)
{
	lockdep_assert_held(lock);
	lock->dep_map.spun = false;
	preempt_enable();
}

void mutex_init(struct mutex *lock)
{
	*lock = (struct mutex){ .waiters = LIST_HEAD_INIT(lock->waiters) };
}

bool mutex_trylock(struct mutex *lock)
{
	if (lock->locked)
		return false;
	lock->locked = true;
	lock_acquire(&lock->dep_map, false);
	return true;
}

void mutex_lock(struct mutex *lock)
{
	might_sleep();
	lockdep_assert_not_held(lock);
	while (!mutex_trylock(lock))
		fiber_wait(&lock->waiters, NEVER);
}

int mutex_lock_killable(struct mutex *lock)
{
	if (lock->locked && signal_arrives())
		return -EINTR;
	mutex_lock(lock);
	return 0;
}

void mutex_unlock(struct mutex *lock)
{
	lock_release(&lock->dep_map);
	lock->locked = false;
	fibers_wake(&lock->waiters);
	preempt_disable();
	preempt_enable();
}

void shim_rcu_lock(void)
{
	preempt_disable();
	running->atomic--;
	running->rcu_depth++;
	rcu_readers++;
}

/* Callbacks wait for a moment at which no thread of their host is reading. */
void shim_rcu_unlock(void)
{
	if (!running->rcu_depth--)
		fail("rcu_read_unlock() without the lock");
	running->atomic++;
	if (!--rcu_readers) {
		while (rcu_callbacks) {
			struct rcu_head *head = rcu_callbacks;

			rcu_callbacks = head->next;
			head->func(head);
		}
		fibers_wake(&rcu_waiters);
	}
	preempt_enable();
}

bool shim_rcu_held(void)
{
	return running->rcu_depth || running->atomic;
}

void shim_rcu_call(struct rcu_head *head, void (*func)(struct rcu_head *head))
{
	*head = (struct rcu_head){ rcu_callbacks, func };
	rcu_callbacks = head;
}

void shim_rcu_synchronize(void)
{
	might_sleep();
	if (rcu_readers)
		fiber_wait(&rcu_waiters, NEVER);
}

void shim_rcu_barrier(void)
{
	might_sleep();
	shim_rcu_lock();
	shim_rcu_unlock();
	shim_rcu_synchronize();
}
