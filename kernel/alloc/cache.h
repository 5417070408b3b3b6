/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An index's allocation cache: space that this host has allocated at the servers and
 * not put to use, so that a put or a split need not ask for any. What is freed goes
 * back into the cache, and what the cache does not want is returned in bulk.
 *
 * A repair takes back all that no part of the index uses, cached space too, and
 * raises the repair epoch. So what is in a cache belongs to one epoch.
 */
#ifndef _YONDER_ALLOC_CACHE_H
#define _YONDER_ALLOC_CACHE_H

#include "object/segment.h"

struct yonder_alloc_cache;

/* The space that a value of @len takes: one of four sizes in each doubling, to ease reuse. */
static inline u32 yonder_alloc_round(u32 len)
{
	u32 step = YONDER_VALUE_UNIT;

	while (step * 8 < len)
		step *= 2;
	return (len + step - 1) & ~(step - 1);
}

/* Create an empty allocation cache for @object. NULL if out of memory. */
struct yonder_alloc_cache *yonder_alloc_create(struct yonder_object *object);
/* Call this from the object's release(), as the cache's work item holds a reference. */
void yonder_alloc_destroy(struct yonder_alloc_cache *cache);

/*
 * Inside the gate, without sleeping: fill in where @extent lies, on a server that is
 * up, or return false. The caller sets its space, and a node's or a rounded length.
 */
bool yonder_alloc_take(struct yonder_alloc_cache *cache, struct yonder_extent *extent);

/*
 * Inside the gate: free @extent. May sleep for memory. All that was taken must be
 * given back, or linked into the index, before its taker leaves the gate.
 */
void yonder_alloc_give(struct yonder_alloc_cache *cache, const struct yonder_extent *extent);

/* Outside the gate: stock the cache for about @count takes. -ENOSPC if not even one is left. */
int yonder_alloc_refill(struct yonder_alloc_cache *cache, enum yonder_space space, u32 len,
			u32 count, u64 deadline);

/* The repair epoch that this host has last heard of. */
u64 yonder_alloc_epoch(struct yonder_alloc_cache *cache);

/*
 * Outside the gate: allocate @extent on the home, under repair epoch @epoch and past the cache.
 * The caller sets its space and length. It makes one attempt, and waits for no server.
 */
int yonder_alloc_at_home(struct yonder_alloc_cache *cache, struct yonder_extent *extent, u64 epoch);

/* Return @extent, of any length, to its server soon; unless there was a repair after @epoch. */
void yonder_alloc_discard(struct yonder_alloc_cache *cache, const struct yonder_extent *extent,
			  u64 epoch);

/* The bytes that are ready to be taken. */
u64 yonder_alloc_bytes(struct yonder_alloc_cache *cache);

/* The object, which was being created, has been committed at @home: keep its segment. */
void yonder_alloc_settle(struct yonder_alloc_cache *cache, struct yonder_conn *home);

/* The cache's owner calls each of these from the operation of that name in yonder_object_ops. */
void yonder_alloc_stop(struct yonder_alloc_cache *cache);
void yonder_alloc_set_epoch(struct yonder_alloc_cache *cache, u64 epoch);
void yonder_alloc_tick(struct yonder_alloc_cache *cache);
void yonder_alloc_before_ack(struct yonder_alloc_cache *cache, u32 op);
int yonder_alloc_return_space(struct yonder_alloc_cache *cache, u64 deadline);

/* Under the exclusive lock: read segment @nr's allocation bitmap, one bit for each unit. */
int yonder_alloc_read_bitmap(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits);
/* Under the exclusive lock: raise the repair epoch, and free what a dead host has leaked. */
int yonder_alloc_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count);

/* This host has freed memory, so a pool that was full may not be. */
void yonder_alloc_note_free(void);

#endif /* _YONDER_ALLOC_CACHE_H */
