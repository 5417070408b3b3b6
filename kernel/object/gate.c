// SPDX-License-Identifier: GPL-2.0-only
/*
 * Entering the gate costs a per-CPU counter, and shutting it needs no grace period.
 *
 * A task that enters counts itself and then looks at the gate; one that shuts it does
 * so and then sums the counts. With a full barrier inside each pair, at least one of
 * them sees the other. Leaving may happen on any CPU, so only the sum means anything.
 */

#include <linux/lockdep.h>
#include <linux/percpu.h>

#include "base/deadline.h"
#include "object/object.h"

/* The kinds have a lockdep class each, as only a region's gate is entered under mm locks. */
int yonder_gate_init(struct yonder_object *object)
{
	static struct lock_class_key index_key, region_key;
	struct yonder_gate *gate = &object->gate;

	if (object->desc.info.kind == YONDER_KIND_INDEX)
		lockdep_init_map(&gate->dep_map, "yonder_index_gate", &index_key, 0);
	else
		lockdep_init_map(&gate->dep_map, "yonder_region_gate", &region_key, 0);
	init_waitqueue_head(&gate->emptied);
	init_waitqueue_head(&gate->opened);
	gate->inside = alloc_percpu(int);
	return gate->inside ? 0 : -ENOMEM;
}

static bool gate_is_shut(struct yonder_gate *gate)
{
	/* Pairs with gate_open(), to show what was changed. */
	return atomic_read_acquire(&gate->shutters);
}

static __always_inline void gate_leave(struct yonder_gate *gate)
{
	smp_mb(); /* Finish all use before a shutter can see the count fall. */
	this_cpu_dec(*gate->inside);
	smp_mb(); /* Pairs with gate_stop_entries(). */
	if (unlikely(atomic_read(&gate->shutters)))
		wake_up_all(&gate->emptied);
}

static __always_inline bool gate_try_enter(struct yonder_gate *gate)
{
	bool shut;

	/* Backing out on another CPU could make a sum miss a task that is inside. */
	preempt_disable();
	this_cpu_inc(*gate->inside);
	smp_mb(); /* Pairs with gate_stop_entries(). */
	shut = gate_is_shut(gate);
	if (unlikely(shut))
		gate_leave(gate);
	preempt_enable();
	return !shut;
}

/* Having got through the gate, stay inside if the object can be used. */
static __always_inline struct yonder_link *stay_or_leave(struct yonder_object *object,
							 bool exclusive)
{
	struct yonder_link *link = object->link;

	if (likely(yonder_link_valid(link) && yonder_link_unbroken(link) &&
		   (exclusive || READ_ONCE(object->state) != YONDER_OBJECT_EXCLUSIVE)))
		return link;
	gate_leave(&object->gate);
	return NULL;
}

struct yonder_link *yonder_object_try_enter(struct yonder_object *object)
{
	struct yonder_link *link;

	if (unlikely(!gate_try_enter(&object->gate)))
		return NULL;
	link = stay_or_leave(object, false);
	if (link)
		yonder_gate_adopt(object);
	return link;
}

static noinline int enter_slow(struct yonder_object *object, bool exclusive, u64 deadline,
			       struct yonder_link **home)
{
	struct yonder_gate *gate = &object->gate;
	unsigned long seen = yonder_events();
	long left;
	int err;

	do {
		if (gate_try_enter(gate)) {
			*home = stay_or_leave(object, exclusive);
			if (*home)
				return 0;
			err = yonder_object_wait(object, &seen, deadline);
		} else {
			left = yonder_jiffies_until(deadline);
			left = wait_event_killable_timeout(gate->opened, !gate_is_shut(gate), left);
			err = yonder_wait_result(left);
		}
	} while (!err);
	rwsem_release(&gate->dep_map, _RET_IP_);
	return err;
}

int yonder_object_enter(struct yonder_object *object, u64 deadline, struct yonder_link **home)
{
	rwsem_acquire_read(&object->gate.dep_map, 0, 0, _RET_IP_);
	if (likely(gate_try_enter(&object->gate))) {
		*home = stay_or_leave(object, false);
		if (likely(*home))
			return 0;
	}
	return enter_slow(object, false, deadline, home);
}

int yonder_object_enter_exclusive(struct yonder_object *object, u64 deadline)
{
	struct yonder_link *home;

	rwsem_acquire_read(&object->gate.dep_map, 0, 0, _RET_IP_);
	return enter_slow(object, true, deadline, &home);
}

void yonder_object_leave(struct yonder_object *object)
{
	yonder_gate_disown(object);
	gate_leave(&object->gate);
}

static void gate_stop_entries(struct yonder_gate *gate)
{
	rwsem_acquire(&gate->dep_map, 0, 0, _RET_IP_);
	atomic_inc(&gate->shutters);
	smp_mb__after_atomic(); /* Pairs with gate_try_enter() and gate_leave(). */
}

static bool gate_is_empty(struct yonder_gate *gate)
{
	int cpu, inside = 0;

	for_each_possible_cpu(cpu)
		inside += READ_ONCE(*per_cpu_ptr(gate->inside, cpu));
	smp_mb(); /* Pairs with the first barrier of gate_leave(). */
	return !inside;
}

static void gate_open(struct yonder_gate *gate)
{
	rwsem_release(&gate->dep_map, _RET_IP_);
	if (!atomic_dec_and_test(&gate->shutters))
		return;
	wake_up_all(&gate->opened);
	if (READ_ONCE(gate->watched)) {
		WRITE_ONCE(gate->watched, false);
		yonder_event_signal();
	}
}

/* A later entry's barrier pairs with the decrement in gate_open(). */
void yonder_gate_watch(struct yonder_object *object)
{
	WRITE_ONCE(object->gate.watched, true);
}

void yonder_object_shut_gate(struct yonder_object *object)
{
	gate_stop_entries(&object->gate);
	wait_event_idle(object->gate.emptied, gate_is_empty(&object->gate));
	mutex_lock(&object->lock);
}

int yonder_object_shut_gate_killable(struct yonder_object *object, u64 deadline)
{
	struct yonder_gate *gate = &object->gate;
	long left = yonder_jiffies_until(deadline);
	int err;

	gate_stop_entries(gate);
	left = wait_event_killable_timeout(gate->emptied, gate_is_empty(gate), left);
	err = yonder_wait_result(left);
	if (!err)
		err = mutex_lock_killable(&object->lock);
	if (err)
		gate_open(gate);
	return err;
}

void yonder_object_open_gate(struct yonder_object *object)
{
	mutex_unlock(&object->lock);
	gate_open(&object->gate);
}

#ifdef CONFIG_LOCKDEP
void yonder_gate_disown(struct yonder_object *object)
{
	rwsem_release(&object->gate.dep_map, _RET_IP_);
}

/* As a trylock, since it waits for nothing. */
void yonder_gate_adopt(struct yonder_object *object)
{
	rwsem_acquire_read(&object->gate.dep_map, 0, 1, _RET_IP_);
}

void yonder_gate_assert_entered(struct yonder_object *object)
{
	lockdep_assert_held_read(&object->gate);
}

void yonder_gate_assert_outside(struct yonder_object *object)
{
	lockdep_assert_not_held(&object->gate);
}

void yonder_gate_assert_shut(struct yonder_object *object)
{
	lockdep_assert_held_write(&object->gate);
}
#endif
