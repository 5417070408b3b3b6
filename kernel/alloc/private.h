/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of an allocation cache, which cache.c, refill.c and free.c share. */
#ifndef _YONDER_ALLOC_PRIVATE_H
#define _YONDER_ALLOC_PRIVATE_H

#include "alloc/cache.h"
#include "object/object.h"

/* The sizes of yonder_alloc_round() up to 2 MiB, and nodes. */
#define YONDER_SIZE_CLASSES	57

#define yonder_for_each_size_class(class, cache) \
	for (class = (cache)->classes; class < (cache)->classes + YONDER_SIZE_CLASSES; class++)

/* Adjacent free pieces of one size. */
struct yonder_cached_extent {
	struct list_head node;
	struct yonder_extent extent;
};

/**
 * struct yonder_size_class - the cached pieces of one size
 * @space: what they are for
 * @len: their size
 * @extents: where they are, the next to be taken first
 * @count: how many pieces there are
 * @target: what a refill brings @count up to; it grows with demand
 * @wanted: the most pieces that a task now waiting has asked for
 * @age: ticks since a piece was taken
 * @refills: counts the refills that tasks have waited for
 * @error: the result of the last such refill
 * @exhausted: the slots of servers that had no room; from here on, under the cache's mutex
 * @grown: the slots of servers that have got a segment in the current wave of growth
 * @exhausted_until: when to clear @exhausted, in jiffies
 * @full_until: until when the pool counts as full, unless @full_frees is out of date
 * @full_frees: yonder_alloc_frees when the pool was found full
 * @full_error: what it then gave
 */
struct yonder_size_class {
	enum yonder_space space;
	u32 len;
	struct list_head extents;
	u32 count;
	u32 target;
	u32 wanted;
	u32 age;
	u32 refills;
	int error;
	u64 exhausted;
	u64 grown;
	unsigned long exhausted_until;
	unsigned long full_until;
	int full_frees;
	int full_error;
};

/**
 * struct yonder_alloc_cache - an index's free space on this host
 * @lock: guards the fields up to @classes
 * @object: the index
 * @epoch: the repair epoch under which the space was allocated
 * @low: a bit for each size class that needs a refill
 * @surplus: extents to return to the servers
 * @nr_surplus: how many have been freed into @surplus since the last return
 * @spares: unused struct yonder_cached_extent
 * @classes: by size
 * @refilled: where tasks wait for a refill
 * @work: refills and returns, so that no signal can cut either short
 * @mutex: held while ALLOC or FREE requests are under way; guards the rest
 * @stopped: the object is closing, so no more of those requests may be sent
 * @next_server: moves refills round the servers
 * @unsettled: the segment of an object that is being created, which is in doubt till then
 */
struct yonder_alloc_cache {
	spinlock_t lock;		/* inside the gate */
	struct yonder_object *object;
	u64 epoch;
	u64 low;
	struct list_head surplus;
	u32 nr_surplus;
	struct list_head spares;
	struct yonder_size_class classes[YONDER_SIZE_CLASSES];

	wait_queue_head_t refilled;
	struct work_struct work;
	struct mutex mutex;		/* outside the gate */
	bool stopped;
	unsigned int next_server;
	struct yonder_wire_verdict unsettled;
};

/* Counts the calls of yonder_alloc_note_free(). */
extern atomic_t yonder_alloc_frees;

/* Whether the object's state allows ALLOC and FREE, which a QUIESCE stops. */
static inline bool yonder_alloc_state_allows(struct yonder_alloc_cache *cache)
{
	enum yonder_object_state state = READ_ONCE(cache->object->state);

	return state == YONDER_OBJECT_OPEN || state == YONDER_OBJECT_CREATING;
}

/* Whether @extent is whole units of @segment, and in its space. */
bool yonder_alloc_fits(struct yonder_alloc_cache *cache, const struct yonder_segment *segment,
		       const struct yonder_extent *extent);
/* Add what was allocated under @epoch to @class or, if that is NULL, to the surplus. */
void yonder_alloc_add(struct yonder_alloc_cache *cache, struct yonder_size_class *class,
		      const struct yonder_extent *extent, u64 epoch);
/* Make surplus of all that is cached. Returns whether there is any surplus. */
bool yonder_alloc_clear(struct yonder_alloc_cache *cache);
/* Under the mutex: @server may have room again, for any size. */
void yonder_alloc_note_room(struct yonder_alloc_cache *cache, const struct yonder_server *server);
/* Free a list of struct yonder_cached_extent. */
void yonder_cached_extents_free(struct list_head *extents);

/* Under the mutex: return the surplus, or with @all everything, as far as that is possible. */
void yonder_alloc_return(struct yonder_alloc_cache *cache, bool all, u64 deadline);

/* The cache's work item: refills the size classes that are low, and returns the surplus. */
void yonder_alloc_work(struct work_struct *work);

#endif /* _YONDER_ALLOC_PRIVATE_H */
