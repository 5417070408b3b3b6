// SPDX-License-Identifier: GPL-2.0-only
/* The lists of an allocation cache. Nothing here talks to a server. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "alloc/private.h"
#include "base/deadline.h"

#define NODE_CLASS	(YONDER_SIZE_CLASSES - 1)
#define LINEAR_CLASSES	8
#define LINEAR_MAX	(LINEAR_CLASSES * YONDER_VALUE_UNIT)

/* The most that a task may have a size class stocked with. */
#define DEMAND_BYTES	SZ_16M
/* What a size class keeps of freed space, beyond its target. */
#define SLACK_BYTES	SZ_128K
#define IDLE_TICKS	2

static_assert(BITS_PER_LONG_LONG >= YONDER_SIZE_CLASSES);

struct yonder_alloc_cache *yonder_alloc_create(struct yonder_object *object)
{
	struct yonder_alloc_cache *cache = kzalloc(sizeof(*cache), GFP_KERNEL_ACCOUNT);
	struct yonder_size_class *class;
	u32 len = 0;

	if (!cache)
		return NULL;
	cache->object = object;
	spin_lock_init(&cache->lock);
	INIT_LIST_HEAD(&cache->surplus);
	INIT_LIST_HEAD(&cache->spares);
	init_waitqueue_head(&cache->refilled);
	INIT_WORK(&cache->work, yonder_alloc_work);
	mutex_init(&cache->mutex);

	yonder_for_each_size_class(class, cache) {
		len = yonder_alloc_round(len + 1);
		class->space = YONDER_SPACE_VALUES;
		class->len = len;
		class->exhausted_until = jiffies;
		class->full_until = jiffies;
		INIT_LIST_HEAD(&class->extents);
	}
	cache->classes[NODE_CLASS].space = YONDER_SPACE_NODES;
	cache->classes[NODE_CLASS].len = object->desc.node_size;
	return cache;
}

void yonder_cached_extents_free(struct list_head *extents)
{
	struct yonder_cached_extent *cached, *next;

	list_for_each_entry_safe(cached, next, extents, node)
		kfree(cached);
	INIT_LIST_HEAD(extents);
}

void yonder_alloc_destroy(struct yonder_alloc_cache *cache)
{
	yonder_alloc_clear(cache);
	yonder_cached_extents_free(&cache->surplus);
	yonder_cached_extents_free(&cache->spares);
	mutex_destroy(&cache->mutex);
	kfree(cache);
}

/* NULL unless @len is one of the sizes of @space. */
static struct yonder_size_class *class_for(struct yonder_alloc_cache *cache,
					   enum yonder_space space, u32 len)
{
	struct yonder_size_class *class;
	u32 i, order;

	if (!len)
		return NULL;
	if (space == YONDER_SPACE_NODES) {
		i = NODE_CLASS;
	} else if (len <= LINEAR_MAX) {
		i = (len - 1) / YONDER_VALUE_UNIT;
	} else {
		/* The two bits below the top one pick among the four of a doubling. */
		order = ilog2(len - 1);
		i = LINEAR_CLASSES + 4 * (order - ilog2(LINEAR_MAX)) +
		    (((len - 1) >> (order - 2)) & 3);
	}
	class = &cache->classes[min_t(u32, i, NODE_CLASS)];
	return class->space == space && class->len == len ? class : NULL;
}

static void class_request_refill(struct yonder_alloc_cache *cache, struct yonder_size_class *class)
{
	lockdep_assert_held(&cache->lock);

	cache->low |= BIT_ULL(class - cache->classes);
	yonder_object_queue(cache->object, &cache->work);
}

bool yonder_alloc_fits(struct yonder_alloc_cache *cache, const struct yonder_segment *segment,
		       const struct yonder_extent *extent)
{
	u32 unit = extent->space == YONDER_SPACE_NODES ? cache->classes[NODE_CLASS].len :
							 YONDER_VALUE_UNIT;

	return segment->space == extent->space && IS_ALIGNED(extent->offset | extent->len, unit) &&
	       extent->len && (u64)extent->offset + extent->len <= segment->size;
}

/* The first extent whose server is up. Those before it become surplus. */
static struct yonder_cached_extent *class_first(struct yonder_alloc_cache *cache,
						struct yonder_size_class *class)
{
	struct yonder_cached_extent *cached, *next;
	const struct yonder_segment *segment;

	list_for_each_entry_safe(cached, next, &class->extents, node) {
		segment = yonder_object_segment(cache->object, cached->extent.segment);
		if (segment && segment->link && READ_ONCE(segment->link->valid_until) &&
		    yonder_alloc_fits(cache, segment, &cached->extent))
			return cached;
		class->count -= cached->extent.len / class->len;
		list_move_tail(&cached->node, &cache->surplus);
	}
	return NULL;
}

bool yonder_alloc_take(struct yonder_alloc_cache *cache, struct yonder_extent *extent)
{
	struct yonder_size_class *class = class_for(cache, extent->space, extent->len);
	struct yonder_cached_extent *cached;

	yonder_gate_assert_entered(cache->object);

	if (!class)
		return false;
	spin_lock(&cache->lock);
	cached = class_first(cache, class);
	if (cached) {
		extent->segment = cached->extent.segment;
		extent->offset = cached->extent.offset;
		cached->extent.offset += class->len;
		cached->extent.len -= class->len;
		if (!cached->extent.len)
			list_move(&cached->node, &cache->spares);
		class->age = 0;
		/* Only on passing the mark, so that a full pool is not asked over and over. */
		if (--class->count == class->target / 2 && class->count)
			class_request_refill(cache, class);
	}
	spin_unlock(&cache->lock);
	return cached;
}

/* Takes the lock, and returns a copy of @extent that is on no list. */
static struct yonder_cached_extent *lock_with_copy(struct yonder_alloc_cache *cache,
						   const struct yonder_extent *extent)
	__acquires(&cache->lock)
{
	struct yonder_cached_extent *cached;

	spin_lock(&cache->lock);
	cached = list_first_entry_or_null(&cache->spares, struct yonder_cached_extent, node);
	if (cached) {
		list_del(&cached->node);
	} else {
		spin_unlock(&cache->lock);
		cached = kmalloc(sizeof(*cached), GFP_NOIO | __GFP_NOFAIL);
		spin_lock(&cache->lock);
	}
	cached->extent = *extent;
	return cached;
}

void yonder_alloc_give(struct yonder_alloc_cache *cache, const struct yonder_extent *extent)
{
	struct yonder_size_class *class = class_for(cache, extent->space, extent->len);
	struct yonder_cached_extent *cached;

	yonder_gate_assert_entered(cache->object);

	if (!class)
		return;
	cached = lock_with_copy(cache, extent);
	if (class->count <= class->target + SLACK_BYTES / class->len) {
		list_add(&cached->node, &class->extents);
		class->count++;
	} else {
		list_add_tail(&cached->node, &cache->surplus);
		if (++cache->nr_surplus == YONDER_WIRE_FREE_MAX)
			yonder_object_queue(cache->object, &cache->work);
	}
	spin_unlock(&cache->lock);
}

void yonder_alloc_add(struct yonder_alloc_cache *cache, struct yonder_size_class *class,
		      const struct yonder_extent *extent, u64 epoch)
{
	struct yonder_cached_extent *cached = lock_with_copy(cache, extent);

	if (epoch != cache->epoch) {
		list_add(&cached->node, &cache->spares);
	} else if (!class) {
		list_add_tail(&cached->node, &cache->surplus);
	} else {
		list_add_tail(&cached->node, &class->extents);
		class->count += extent->len / class->len;
		class->age = 0;
	}
	spin_unlock(&cache->lock);
}

void yonder_alloc_discard(struct yonder_alloc_cache *cache, const struct yonder_extent *extent,
			  u64 epoch)
{
	yonder_alloc_add(cache, NULL, extent, epoch);
	yonder_object_queue(cache->object, &cache->work);
}

/* One round of asking the work item. -EAGAIN if it could not ask, or a server was busy. */
static int class_await(struct yonder_alloc_cache *cache, struct yonder_size_class *class,
		       u32 count, u64 deadline)
{
	long left = yonder_jiffies_until(deadline);
	u32 refills;

	spin_lock(&cache->lock);
	class->age = 0;
	if (class->count >= count) {
		spin_unlock(&cache->lock);
		return 0;
	}
	refills = class->refills;
	class->wanted = max(class->wanted, count);
	class_request_refill(cache, class);
	spin_unlock(&cache->lock);

	left = wait_event_killable_timeout(cache->refilled,
					   /* Pairs with refill_next(). */
					   smp_load_acquire(&class->refills) != refills, left);
	return left > 0 ? READ_ONCE(class->error) : yonder_wait_result(left);
}

int yonder_alloc_refill(struct yonder_alloc_cache *cache, enum yonder_space space, u32 len,
			u32 count, u64 deadline)
{
	struct yonder_size_class *class = class_for(cache, space, len);
	struct yonder_backoff backoff = YONDER_BACKOFF(deadline);
	int err;

	yonder_gate_assert_outside(cache->object);

	if (!class)
		return -EINVAL;
	count = clamp_t(u32, count, 1, DEMAND_BYTES / len);
	do {
		err = yonder_object_retry(cache->object, deadline,
					  yonder_alloc_state_allows(cache) ? 0 : -EAGAIN);
		if (!err)
			err = class_await(cache, class, count, deadline);
		if (err != -EAGAIN)
			return err;
		/* Nothing announces that a server is ready again, as after a segment was frozen. */
		err = yonder_backoff(&backoff);
	} while (!err);
	return err;
}

/* Make surplus of the size classes that have been idle for @age ticks or, with zero, of all. */
static bool clear_older(struct yonder_alloc_cache *cache, u32 age)
{
	struct yonder_size_class *class;

	lockdep_assert_held(&cache->lock);

	yonder_for_each_size_class(class, cache) {
		if (age && ++class->age <= age)
			continue;
		list_splice_tail_init(&class->extents, &cache->surplus);
		class->count = 0;
		class->target = 0;
	}
	return !list_empty(&cache->surplus);
}

bool yonder_alloc_clear(struct yonder_alloc_cache *cache)
{
	bool surplus;

	spin_lock(&cache->lock);
	surplus = clear_older(cache, 0);
	spin_unlock(&cache->lock);
	return surplus;
}

void yonder_alloc_tick(struct yonder_alloc_cache *cache)
{
	LIST_HEAD(spares);

	spin_lock(&cache->lock);
	if (clear_older(cache, IDLE_TICKS) && READ_ONCE(cache->object->link))
		yonder_object_queue(cache->object, &cache->work);
	list_splice_init(&cache->spares, &spares);
	spin_unlock(&cache->lock);
	yonder_cached_extents_free(&spares);
}

void yonder_alloc_set_epoch(struct yonder_alloc_cache *cache, u64 epoch)
{
	spin_lock(&cache->lock);
	if (epoch > cache->epoch) {
		WRITE_ONCE(cache->epoch, epoch);
		clear_older(cache, 0);
		list_splice_init(&cache->surplus, &cache->spares);
	}
	spin_unlock(&cache->lock);
}

u64 yonder_alloc_epoch(struct yonder_alloc_cache *cache)
{
	return READ_ONCE(cache->epoch);
}

void yonder_alloc_note_room(struct yonder_alloc_cache *cache, const struct yonder_server *server)
{
	struct yonder_size_class *class;

	lockdep_assert_held(&cache->mutex);

	yonder_for_each_size_class(class, cache)
		class->exhausted &= ~BIT_ULL(server->slot);
}

u64 yonder_alloc_bytes(struct yonder_alloc_cache *cache)
{
	struct yonder_size_class *class;
	u64 bytes = 0;

	yonder_for_each_size_class(class, cache)
		bytes += (u64)READ_ONCE(class->count) * class->len;
	return bytes;
}
