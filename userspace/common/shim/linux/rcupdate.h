/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_RCUPDATE_H
#define _SHIM_LINUX_RCUPDATE_H

#include <hooks.h>
#include <linux/atomic.h>
#include <linux/bug.h>
#include <stdlib.h>

/* Not in types.h, which the C library includes too: liburcu has a type of this name. */
struct rcu_head {
	struct rcu_head *next;
	void (*func)(struct rcu_head *head);
};

#define rcu_read_lock()		shim_rcu_lock()
#define rcu_read_unlock()	shim_rcu_unlock()
#define rcu_read_lock_held()	shim_rcu_held()
#define call_rcu(head, func)	shim_rcu_call(head, func)
#define synchronize_rcu()	shim_rcu_synchronize()
#define rcu_barrier()		shim_rcu_barrier()

#define rcu_access_pointer(ptr)		READ_ONCE(ptr)
#define rcu_dereference_raw(ptr)	__atomic_load_n(&(ptr), __ATOMIC_CONSUME)
#define rcu_dereference(ptr)		rcu_dereference_raw(ptr)
#define rcu_dereference_check(ptr, safe) \
	((void)WARN_ON_ONCE(!(safe) && !rcu_read_lock_held()), rcu_dereference_raw(ptr))
#define rcu_dereference_protected(ptr, safe)	((void)WARN_ON_ONCE(!(safe)), (ptr))
#define rcu_assign_pointer(ptr, value)	__atomic_store_n(&(ptr), value, __ATOMIC_RELEASE)
#define RCU_INIT_POINTER(ptr, value)	WRITE_ONCE(ptr, value)

struct shim_rcu_free {
	struct rcu_head head;
	void *memory;
};

static inline void shim_rcu_free(struct rcu_head *head)
{
	free(container_of(head, struct shim_rcu_free, head)->memory);
	free(head);
}

static inline void shim_kfree_rcu(void *memory)
{
	struct shim_rcu_free *later = malloc(sizeof(*later));

	if (!later)
		abort();
	later->memory = memory;
	call_rcu(&later->head, shim_rcu_free);
}

#define kfree_rcu(ptr, member)	shim_kfree_rcu(ptr)
#define kvfree_rcu		kfree_rcu

#endif /* _SHIM_LINUX_RCUPDATE_H */
