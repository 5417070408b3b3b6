// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sizes.h>
#include <linux/slab.h>

#include "alloc/space.h"
#include "base/deadline.h"
#include "object/segment.h"

#define NODE_CLASS	(YONDER_SIZE_CLASSES - 1)
#define LINEAR_CLASSES	8
#define LINEAR_MAX	(LINEAR_CLASSES * YONDER_VALUE_UNIT)

/* The most that a class is stocked with ahead of demand, and on demand. */
#define AHEAD_BYTES	SZ_1M
#define DEMAND_BYTES	SZ_16M
/* What a class keeps of freed space, beyond its target. */
#define SLACK_BYTES	SZ_128K
#define IDLE_TICKS	2

static_assert(BITS_PER_LONG_LONG >= YONDER_SIZE_CLASSES);

void yonder_stash_init(struct yonder_alloc_cache *stash, u32 node_size)
{
	struct yonder_size_class *class;
	u32 len = 0;

	spin_lock_init(&stash->lock);
	INIT_LIST_HEAD(&stash->surplus);
	INIT_LIST_HEAD(&stash->spares);
	init_waitqueue_head(&stash->filled);
	INIT_WORK(&stash->work, yonder_space_work);
	mutex_init(&stash->mutex);

	for (class = stash->classes; class < stash->classes + YONDER_SIZE_CLASSES; class++) {
		len = yonder_space_round(len + 1);
		class->space = YONDER_SPACE_VALUES;
		class->len = len;
		class->dry_until = jiffies;
		class->full_until = jiffies;
		INIT_LIST_HEAD(&class->runs);
	}
	stash->classes[NODE_CLASS].space = YONDER_SPACE_NODES;
	stash->classes[NODE_CLASS].len = node_size;
}

void yonder_runs_free(struct list_head *runs)
{
	struct yonder_cached_extent *run, *next;

	list_for_each_entry_safe(run, next, runs, node)
		kfree(run);
	INIT_LIST_HEAD(runs);
}

void yonder_stash_destroy(struct yonder_alloc_cache *stash)
{
	yonder_stash_clear(stash);
	yonder_runs_free(&stash->surplus);
	yonder_runs_free(&stash->spares);
	mutex_destroy(&stash->mutex);
}

/* NULL unless @len is one of the sizes of @space. */
static struct yonder_size_class *class_for(struct yonder_alloc_cache *stash,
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
	class = &stash->classes[min_t(u32, i, NODE_CLASS)];
	return class->space == space && class->len == len ? class : NULL;
}

static void class_request_refill(struct yonder_object *object, struct yonder_size_class *class)
{
	struct yonder_alloc_cache *stash = &object->stash;

	lockdep_assert_held(&stash->lock);

	stash->low |= BIT_ULL(class - stash->classes);
	yonder_object_queue(object, &stash->work);
}

static void class_clear(struct yonder_alloc_cache *stash, struct yonder_size_class *class)
{
	list_splice_tail_init(&class->runs, &stash->surplus);
	class->count = 0;
	class->target = 0;
}

/* The first run whose server is up. Those before it become surplus. */
static struct yonder_cached_extent *class_first(struct yonder_object *object,
						struct yonder_size_class *class)
{
	const struct yonder_segment *segment;
	struct yonder_cached_extent *run, *next;

	list_for_each_entry_safe(run, next, &class->runs, node) {
		segment = yonder_object_segment(object, run->extent.segment);
		if (segment && segment->link && READ_ONCE(segment->link->valid_until) &&
		    yonder_segment_holds(object, segment, &run->extent))
			return run;
		class->count -= run->extent.len / class->len;
		list_move_tail(&run->node, &object->stash.surplus);
	}
	return NULL;
}

bool yonder_space_take(struct yonder_object *object, struct yonder_extent *extent)
{
	struct yonder_alloc_cache *stash = &object->stash;
	struct yonder_size_class *class = class_for(stash, extent->space, extent->len);
	struct yonder_cached_extent *run;

	if (!class)
		return false;

	spin_lock(&stash->lock);
	run = class_first(object, class);
	if (run) {
		extent->segment = run->extent.segment;
		extent->offset = run->extent.offset;
		run->extent.offset += class->len;
		run->extent.len -= class->len;
		if (!run->extent.len)
			list_move(&run->node, &stash->spares);
		class->age = 0;
		/* Only on passing the mark, so that a full pool is not asked over and over. */
		if (--class->count == class->target / 2 && class->count &&
		    !test_bit(YONDER_OBJECT_FORMING, &object->flags))
			class_request_refill(object, class);
	}
	spin_unlock(&stash->lock);
	return run;
}

/* Takes the lock, and returns a run that is on no list. */
static struct yonder_cached_extent *lock_with_run(struct yonder_alloc_cache *stash,
						  const struct yonder_extent *extent)
	__acquires(&stash->lock)
{
	struct yonder_cached_extent *run;

	spin_lock(&stash->lock);
	run = list_first_entry_or_null(&stash->spares, struct yonder_cached_extent, node);
	if (run) {
		list_del(&run->node);
	} else {
		spin_unlock(&stash->lock);
		run = kmalloc(sizeof(*run), GFP_NOIO | __GFP_NOFAIL);
		spin_lock(&stash->lock);
	}
	run->extent = *extent;
	return run;
}

void yonder_space_give(struct yonder_object *object, const struct yonder_extent *extent)
{
	struct yonder_alloc_cache *stash = &object->stash;
	struct yonder_size_class *class = class_for(stash, extent->space, extent->len);
	struct yonder_cached_extent *run;

	if (!class)
		return;

	run = lock_with_run(stash, extent);
	if (class->count <= class->target + SLACK_BYTES / class->len) {
		list_add(&run->node, &class->runs);
		class->count++;
	} else {
		list_add_tail(&run->node, &stash->surplus);
		if (++stash->nr_surplus == YONDER_WIRE_FREE_MAX)
			yonder_object_queue(object, &stash->work);
	}
	spin_unlock(&stash->lock);
}

/* One round of asking the work item. -EAGAIN if it could not ask the servers. */
static int class_await(struct yonder_object *object, struct yonder_size_class *class, u32 count,
		       u64 deadline)
{
	struct yonder_alloc_cache *stash = &object->stash;
	long left = yonder_jiffies_until(deadline);
	u32 fills;

	spin_lock(&stash->lock);
	class->age = 0;
	if (class->count >= count) {
		spin_unlock(&stash->lock);
		return 0;
	}
	fills = class->fills;
	class->wanted = max(class->wanted, count);
	class_request_refill(object, class);
	spin_unlock(&stash->lock);

	/* Pairs with yonder_stash_answer(). */
	left = wait_event_killable_timeout(stash->filled, smp_load_acquire(&class->fills) != fills,
					   left);
	return yonder_wait_result(left) ?: READ_ONCE(class->error);
}

int yonder_space_refill(struct yonder_object *object, enum yonder_space space, u32 len, u32 count,
			u64 deadline)
{
	struct yonder_size_class *class = class_for(&object->stash, space, len);
	int err;

	if (!class)
		return -EINVAL;
	count = clamp_t(u32, count, 1, DEMAND_BYTES / len);
	while ((err = class_await(object, class, count, deadline)) == -EAGAIN) {
		err = yonder_object_nap(object, deadline);
		if (err)
			break;
	}
	return err;
}

struct yonder_size_class *yonder_stash_next_low(struct yonder_alloc_cache *stash, u32 *count,
						bool *urgent)
{
	struct yonder_size_class *class = NULL;
	u32 goal;

	spin_lock(&stash->lock);
	if (stash->low) {
		class = &stash->classes[__ffs64(stash->low)];
		stash->low &= stash->low - 1;
		class->target = min_t(u32, max(2 * class->target, class->wanted),
				      max_t(u32, AHEAD_BYTES / class->len, 1));
		goal = max(class->target, class->wanted);
		*count = goal - min(goal, class->count);
		*urgent = class->wanted;
		class->wanted = 0;
	}
	spin_unlock(&stash->lock);
	return class;
}

void yonder_stash_stock(struct yonder_alloc_cache *stash, struct yonder_size_class *class,
			const struct yonder_extent *extent, u64 epoch)
{
	struct yonder_cached_extent *run = lock_with_run(stash, extent);

	if (epoch != stash->epoch) {
		list_add(&run->node, &stash->spares);
	} else if (!class) {
		list_add_tail(&run->node, &stash->surplus);
	} else {
		list_add_tail(&run->node, &class->runs);
		class->count += extent->len / class->len;
		class->age = 0;
	}
	spin_unlock(&stash->lock);
}

void yonder_stash_answer(struct yonder_alloc_cache *stash, struct yonder_size_class *class, int err)
{
	WRITE_ONCE(class->error, err);
	/* Pairs with class_await(). */
	smp_store_release(&class->fills, class->fills + 1);
	wake_up_all(&stash->filled);
}

static bool clear_older(struct yonder_alloc_cache *stash, u32 age)
{
	struct yonder_size_class *class;

	lockdep_assert_held(&stash->lock);

	for (class = stash->classes; class < stash->classes + YONDER_SIZE_CLASSES; class ++)
		if (!age || ++class->age > age)
			class_clear(stash, class);
	return !list_empty(&stash->surplus);
}

bool yonder_stash_clear(struct yonder_alloc_cache *stash)
{
	bool surplus;

	spin_lock(&stash->lock);
	surplus = clear_older(stash, 0);
	spin_unlock(&stash->lock);
	return surplus;
}

bool yonder_stash_age(struct yonder_alloc_cache *stash)
{
	LIST_HEAD(spares);
	bool surplus;

	spin_lock(&stash->lock);
	surplus = clear_older(stash, IDLE_TICKS);
	list_splice_init(&stash->spares, &spares);
	spin_unlock(&stash->lock);
	yonder_runs_free(&spares);
	return surplus;
}

u64 yonder_alloc_cache_bytes(struct yonder_alloc_cache *stash)
{
	struct yonder_size_class *class;
	u64 bytes = 0;

	for (class = stash->classes; class < stash->classes + YONDER_SIZE_CLASSES; class ++)
		bytes += (u64)READ_ONCE(class->count) * class->len;
	return bytes;
}

u64 yonder_stash_epoch(struct yonder_alloc_cache *stash)
{
	u64 epoch;

	spin_lock(&stash->lock);
	epoch = stash->epoch;
	spin_unlock(&stash->lock);
	return epoch;
}

void yonder_stash_set_epoch(struct yonder_alloc_cache *stash, u64 epoch)
{
	spin_lock(&stash->lock);
	if (epoch > stash->epoch) {
		stash->epoch = epoch;
		clear_older(stash, 0);
		list_splice_init(&stash->surplus, &stash->spares);
	}
	spin_unlock(&stash->lock);
}

u64 yonder_stash_take_surplus(struct yonder_alloc_cache *stash, struct list_head *runs)
{
	u64 epoch;

	spin_lock(&stash->lock);
	list_splice_init(&stash->surplus, runs);
	stash->nr_surplus = 0;
	epoch = stash->epoch;
	spin_unlock(&stash->lock);
	return epoch;
}

void yonder_stash_keep_surplus(struct yonder_alloc_cache *stash, struct list_head *runs, u64 epoch)
{
	spin_lock(&stash->lock);
	list_splice_init(runs, epoch == stash->epoch ? &stash->surplus : &stash->spares);
	spin_unlock(&stash->lock);
}
