/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeping the page cache out of the way of writes that go round it.
 *
 * Such a write locks its stripe, which empties the cache of its bytes, and unlocks it once
 * it has ended. Nothing fills or dirties a folio in a locked stripe. So no folio can hold
 * older bytes, to be read or written back over the new ones.
 *
 * Any number of writes may hold one lock together. Stripes share locks by a hash, which
 * costs only a short wait. Nobody waits for a stripe with a folio locked.
 */
#ifndef _YONDER_REGION_STRIPE_LOCK_H
#define _YONDER_REGION_STRIPE_LOCK_H

#include "region/private.h"

/* Let those who wait for locked stripes go first. The caller holds none. Zero or -EINTR. */
int yonder_stripe_locks_yield(struct yonder_region *region);

/* Lock the stripe that has the bytes from @start up to @end. Fails like yonder_cache_evict(). */
int yonder_stripe_lock(struct yonder_region *region, u64 start, u64 end);
/* Unlock the stripe that has byte @offset. Safe in any context. */
void yonder_stripe_unlock(struct yonder_region *region, u64 offset);

/* Whether the folio at @offset, which the caller has locked, must be left alone. */
bool yonder_stripe_is_locked(struct yonder_region *region, u64 offset);
/* Wait until the stripe that has byte @offset is unlocked. Zero or -EINTR. */
int yonder_stripe_wait_unlocked(struct yonder_region *region, u64 offset);

#endif /* _YONDER_REGION_STRIPE_LOCK_H */
