/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One bounded cache for all indexes of a host. It knows nothing of trees: an
 * entry is bytes under a name, at a level. Lower levels leave first.
 *
 * Creating, resizing, purging and destroying may sleep. The functions that use or
 * evict entries are called in task context under rcu_read_lock(), and never sleep.
 * Lookups take no lock, and one that races with a change to its hash chain may miss.
 * Callers serialise the stores, hides and drops of any one bucket or leaf.
 */
#ifndef _YONDER_CACHE_H
#define _YONDER_CACHE_H

#include <linux/types.h>

struct yonder_cache;

/* Inner nodes are at YONDER_CACHE_BUCKET plus their level in the tree. */
enum {
	YONDER_CACHE_LEAF,	/* whole and sorted, for scans */
	YONDER_CACHE_BUCKET,
};

/* The name of an entry. @what must be a good hash, as it alone picks the hash chain. */
struct yonder_cache_name {
	u64 owner;
	u64 what;
};

/* Create a cache of @limit bytes; a few KiB or less caches nothing. NULL if out of memory. */
struct yonder_cache *yonder_cache_create(size_t limit);
void yonder_cache_destroy(struct yonder_cache *cache);
int yonder_cache_resize(struct yonder_cache *cache, size_t limit);
size_t yonder_cache_bytes(struct yonder_cache *cache);
size_t yonder_cache_inner_bytes(struct yonder_cache *cache);

/* Evict about @bytes, for the shrinker. Returns how many went. */
size_t yonder_cache_shrink(struct yonder_cache *cache, size_t bytes);

/* Evict all entries of an owner that nobody uses any more. May sleep. */
void yonder_cache_purge(struct yonder_cache *cache, u64 owner);

/*
 * Find an inner node or a leaf, to use in place: it is 8-byte aligned, and unchanged until
 * rcu_read_unlock(). @stamp gets what it was stored with.
 */
const void *yonder_cache_peek(struct yonder_cache *cache, struct yonder_cache_name name,
			      u64 *stamp);

/*
 * Find a leaf, to store it again with changes. That is no use of it, and halves its standing.
 * NULL if it has none left, so that a leaf which is written and not read soon leaves.
 */
const void *yonder_cache_revise(struct yonder_cache *cache, struct yonder_cache_name name,
				u64 *stamp);

/* Copy out a bucket. Returns its length, or zero on a miss, which may leave anything in @buf. */
u32 yonder_cache_read(struct yonder_cache *cache, struct yonder_cache_name name, void *buf,
		      u32 size);

/* Count a miss, and say whether the entry has now earned a place. It may be twice @len. */
bool yonder_cache_admit(struct yonder_cache *cache, struct yonder_cache_name name, u32 level,
			u32 len);

/* Whether an entry could be stored without evicting another. */
bool yonder_cache_has_room(struct yonder_cache *cache, u32 level, u32 len);

/*
 * Add or replace an entry, if room can be made. If not, no older entry of that
 * name remains. An inner node never replaces one with a later @stamp.
 */
void yonder_cache_store(struct yonder_cache *cache, struct yonder_cache_name name, u32 level,
			const void *data, u32 len, u64 stamp);

/*
 * Make a bucket miss until it is stored again, which then keeps its standing
 * and as a rule allocates nothing. Returns whether it was there.
 */
bool yonder_cache_hide(struct yonder_cache *cache, struct yonder_cache_name name);

/* Hide a bucket, and copy it to @buf. Returns false if it was not there to be read. */
bool yonder_cache_take(struct yonder_cache *cache, struct yonder_cache_name name, void *buf,
		       u32 size);

void yonder_cache_drop(struct yonder_cache *cache, struct yonder_cache_name name);

#endif /* _YONDER_CACHE_H */
