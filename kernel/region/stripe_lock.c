// SPDX-License-Identifier: GPL-2.0-only

#include <linux/hash.h>

#include "region/cache.h"
#include "region/stripe_lock.h"

static atomic_t *stripe_lock_of(struct yonder_region *region, u64 offset)
{
	return &region->stripe_locks[hash_64(offset / YONDER_STRIPE, ilog2(YONDER_STRIPE_LOCKS))];
}

int yonder_stripe_locks_yield(struct yonder_region *region)
{
	return wait_event_killable(region->stripe_wq,
				   !atomic_read(&region->stripe_waiters)) ? -EINTR : 0;
}

int yonder_stripe_lock(struct yonder_region *region, u64 start, u64 end)
{
	int err;

	yonder_gate_assert_outside(region->object);

	atomic_inc(stripe_lock_of(region, start));
	smp_mb__after_atomic(); /* Then look at the cache. Pairs with yonder_stripe_is_locked(). */
	err = yonder_advice_clear_overwrite(region, start, end);
	if (!err)
		err = yonder_cache_evict(region, start, end);
	if (err)
		yonder_stripe_unlock(region, start);
	return err;
}

void yonder_stripe_unlock(struct yonder_region *region, u64 offset)
{
	if (atomic_dec_and_test(stripe_lock_of(region, offset)) &&
	    atomic_read(&region->stripe_waiters))
		wake_up_all(&region->stripe_wq);
}

bool yonder_stripe_is_locked(struct yonder_region *region, u64 offset)
{
	smp_mb(); /* The folio is in the cache. Pairs with yonder_stripe_lock(). */
	return atomic_read_acquire(stripe_lock_of(region, offset));
}

int yonder_stripe_wait_unlocked(struct yonder_region *region, u64 offset)
{
	int err;

	atomic_inc(&region->stripe_waiters);
	err = wait_event_killable(region->stripe_wq, !yonder_stripe_is_locked(region, offset));
	if (atomic_dec_and_test(&region->stripe_waiters))
		wake_up_all(&region->stripe_wq);
	return err ? -EINTR : 0;
}
