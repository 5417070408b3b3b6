// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sizes.h>
#include <linux/slab.h>

#include "alloc/space.h"
#include "base/deadline.h"
#include "object/segment.h"

#define NODE_SHELF	(YONDER_SHELVES - 1)
#define LINEAR_SHELVES	8
#define LINEAR_MAX	(LINEAR_SHELVES * YONDER_VALUE_UNIT)

/* The most that a shelf is stocked with ahead of demand, and on demand. */
#define AHEAD_BYTES	SZ_1M
#define DEMAND_BYTES	SZ_16M
/* What a shelf keeps of freed space, beyond its target. */
#define SLACK_BYTES	SZ_128K
#define IDLE_TICKS	2

static_assert(BITS_PER_LONG_LONG >= YONDER_SHELVES);

void yonder_stash_init(struct yonder_stash *stash, u32 node_size)
{
	struct yonder_shelf *shelf;
	u32 len = 0;

	spin_lock_init(&stash->lock);
	INIT_LIST_HEAD(&stash->surplus);
	INIT_LIST_HEAD(&stash->spares);
	init_waitqueue_head(&stash->filled);
	INIT_WORK(&stash->work, yonder_space_work);
	mutex_init(&stash->mutex);

	for (shelf = stash->shelves; shelf < stash->shelves + YONDER_SHELVES; shelf++) {
		len = yonder_space_round(len + 1);
		shelf->space = YONDER_SPACE_VALUES;
		shelf->len = len;
		shelf->dry_until = jiffies;
		shelf->full_until = jiffies;
		INIT_LIST_HEAD(&shelf->runs);
	}
	stash->shelves[NODE_SHELF].space = YONDER_SPACE_NODES;
	stash->shelves[NODE_SHELF].len = node_size;
}

void yonder_runs_free(struct list_head *runs)
{
	struct yonder_run *run, *next;

	list_for_each_entry_safe(run, next, runs, node)
		kfree(run);
	INIT_LIST_HEAD(runs);
}

void yonder_stash_destroy(struct yonder_stash *stash)
{
	yonder_stash_clear(stash);
	yonder_runs_free(&stash->surplus);
	yonder_runs_free(&stash->spares);
	mutex_destroy(&stash->mutex);
}

/* NULL unless @len is one of the sizes of @space. */
static struct yonder_shelf *shelf_for(struct yonder_stash *stash, enum yonder_space space, u32 len)
{
	struct yonder_shelf *shelf;
	u32 i, order;

	if (!len)
		return NULL;
	if (space == YONDER_SPACE_NODES) {
		i = NODE_SHELF;
	} else if (len <= LINEAR_MAX) {
		i = (len - 1) / YONDER_VALUE_UNIT;
	} else {
		/* The two bits below the top one pick among the four of a doubling. */
		order = ilog2(len - 1);
		i = LINEAR_SHELVES + 4 * (order - ilog2(LINEAR_MAX)) +
		    (((len - 1) >> (order - 2)) & 3);
	}
	shelf = &stash->shelves[min_t(u32, i, NODE_SHELF)];
	return shelf->space == space && shelf->len == len ? shelf : NULL;
}

static void shelf_order(struct yonder_object *object, struct yonder_shelf *shelf)
{
	struct yonder_stash *stash = &object->stash;

	lockdep_assert_held(&stash->lock);

	stash->low |= BIT_ULL(shelf - stash->shelves);
	yonder_object_queue(object, &stash->work);
}

static void shelf_clear(struct yonder_stash *stash, struct yonder_shelf *shelf)
{
	list_splice_tail_init(&shelf->runs, &stash->surplus);
	shelf->count = 0;
	shelf->target = 0;
}

/* The first run whose server is up. Those before it become surplus. */
static struct yonder_run *shelf_first(struct yonder_object *object, struct yonder_shelf *shelf)
{
	const struct yonder_segment *segment;
	struct yonder_run *run, *next;

	list_for_each_entry_safe(run, next, &shelf->runs, node) {
		segment = yonder_object_segment(object, run->extent.segment);
		if (segment && segment->link && READ_ONCE(segment->link->valid_until) &&
		    yonder_segment_holds(object, segment, &run->extent))
			return run;
		shelf->count -= run->extent.len / shelf->len;
		list_move_tail(&run->node, &object->stash.surplus);
	}
	return NULL;
}

bool yonder_space_take(struct yonder_object *object, struct yonder_extent *extent)
{
	struct yonder_stash *stash = &object->stash;
	struct yonder_shelf *shelf = shelf_for(stash, extent->space, extent->len);
	struct yonder_run *run;

	if (!shelf)
		return false;

	spin_lock(&stash->lock);
	run = shelf_first(object, shelf);
	if (run) {
		extent->segment = run->extent.segment;
		extent->offset = run->extent.offset;
		run->extent.offset += shelf->len;
		run->extent.len -= shelf->len;
		if (!run->extent.len)
			list_move(&run->node, &stash->spares);
		shelf->age = 0;
		/* Only on passing the mark, so that a full pool is not asked over and over. */
		if (--shelf->count == shelf->target / 2 && shelf->count &&
		    !test_bit(YONDER_OBJECT_FORMING, &object->flags))
			shelf_order(object, shelf);
	}
	spin_unlock(&stash->lock);
	return run;
}

/* Takes the lock, and returns a run that is on no list. */
static struct yonder_run *lock_with_run(struct yonder_stash *stash,
					const struct yonder_extent *extent)
	__acquires(&stash->lock)
{
	struct yonder_run *run;

	spin_lock(&stash->lock);
	run = list_first_entry_or_null(&stash->spares, struct yonder_run, node);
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
	struct yonder_stash *stash = &object->stash;
	struct yonder_shelf *shelf = shelf_for(stash, extent->space, extent->len);
	struct yonder_run *run;

	if (!shelf)
		return;

	run = lock_with_run(stash, extent);
	if (shelf->count <= shelf->target + SLACK_BYTES / shelf->len) {
		list_add(&run->node, &shelf->runs);
		shelf->count++;
	} else {
		list_add_tail(&run->node, &stash->surplus);
		if (++stash->nr_surplus == YONDER_WIRE_FREE_MAX)
			yonder_object_queue(object, &stash->work);
	}
	spin_unlock(&stash->lock);
}

/* One round of asking the work item. -EAGAIN if it could not ask the servers. */
static int shelf_await(struct yonder_object *object, struct yonder_shelf *shelf, u32 count,
		       u64 deadline)
{
	struct yonder_stash *stash = &object->stash;
	long left = yonder_jiffies_until(deadline);
	u32 fills;

	spin_lock(&stash->lock);
	shelf->age = 0;
	if (shelf->count >= count) {
		spin_unlock(&stash->lock);
		return 0;
	}
	fills = shelf->fills;
	shelf->wanted = max(shelf->wanted, count);
	shelf_order(object, shelf);
	spin_unlock(&stash->lock);

	/* Pairs with yonder_stash_answer(). */
	left = wait_event_killable_timeout(stash->filled, smp_load_acquire(&shelf->fills) != fills,
					   left);
	return yonder_wait_result(left) ?: READ_ONCE(shelf->error);
}

int yonder_space_refill(struct yonder_object *object, enum yonder_space space, u32 len, u32 count,
			u64 deadline)
{
	struct yonder_shelf *shelf = shelf_for(&object->stash, space, len);
	int err;

	if (!shelf)
		return -EINVAL;
	count = clamp_t(u32, count, 1, DEMAND_BYTES / len);
	while ((err = shelf_await(object, shelf, count, deadline)) == -EAGAIN) {
		err = yonder_object_nap(object, deadline);
		if (err)
			break;
	}
	return err;
}

struct yonder_shelf *yonder_stash_next_low(struct yonder_stash *stash, u32 *count, bool *urgent)
{
	struct yonder_shelf *shelf = NULL;
	u32 goal;

	spin_lock(&stash->lock);
	if (stash->low) {
		shelf = &stash->shelves[__ffs64(stash->low)];
		stash->low &= stash->low - 1;
		shelf->target = min_t(u32, max(2 * shelf->target, shelf->wanted),
				      max_t(u32, AHEAD_BYTES / shelf->len, 1));
		goal = max(shelf->target, shelf->wanted);
		*count = goal - min(goal, shelf->count);
		*urgent = shelf->wanted;
		shelf->wanted = 0;
	}
	spin_unlock(&stash->lock);
	return shelf;
}

void yonder_stash_stock(struct yonder_stash *stash, struct yonder_shelf *shelf,
			const struct yonder_extent *extent, u64 epoch)
{
	struct yonder_run *run = lock_with_run(stash, extent);

	if (epoch != stash->epoch) {
		list_add(&run->node, &stash->spares);
	} else if (!shelf) {
		list_add_tail(&run->node, &stash->surplus);
	} else {
		list_add_tail(&run->node, &shelf->runs);
		shelf->count += extent->len / shelf->len;
		shelf->age = 0;
	}
	spin_unlock(&stash->lock);
}

void yonder_stash_answer(struct yonder_stash *stash, struct yonder_shelf *shelf, int err)
{
	WRITE_ONCE(shelf->error, err);
	/* Pairs with shelf_await(). */
	smp_store_release(&shelf->fills, shelf->fills + 1);
	wake_up_all(&stash->filled);
}

static bool clear_older(struct yonder_stash *stash, u32 age)
{
	struct yonder_shelf *shelf;

	lockdep_assert_held(&stash->lock);

	for (shelf = stash->shelves; shelf < stash->shelves + YONDER_SHELVES; shelf++)
		if (!age || ++shelf->age > age)
			shelf_clear(stash, shelf);
	return !list_empty(&stash->surplus);
}

bool yonder_stash_clear(struct yonder_stash *stash)
{
	bool surplus;

	spin_lock(&stash->lock);
	surplus = clear_older(stash, 0);
	spin_unlock(&stash->lock);
	return surplus;
}

bool yonder_stash_age(struct yonder_stash *stash)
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

u64 yonder_stash_bytes(struct yonder_stash *stash)
{
	struct yonder_shelf *shelf;
	u64 bytes = 0;

	for (shelf = stash->shelves; shelf < stash->shelves + YONDER_SHELVES; shelf++)
		bytes += (u64)READ_ONCE(shelf->count) * shelf->len;
	return bytes;
}

u64 yonder_stash_epoch(struct yonder_stash *stash)
{
	u64 epoch;

	spin_lock(&stash->lock);
	epoch = stash->epoch;
	spin_unlock(&stash->lock);
	return epoch;
}

void yonder_stash_set_epoch(struct yonder_stash *stash, u64 epoch)
{
	spin_lock(&stash->lock);
	if (epoch > stash->epoch) {
		stash->epoch = epoch;
		clear_older(stash, 0);
		list_splice_init(&stash->surplus, &stash->spares);
	}
	spin_unlock(&stash->lock);
}

u64 yonder_stash_take_surplus(struct yonder_stash *stash, struct list_head *runs)
{
	u64 epoch;

	spin_lock(&stash->lock);
	list_splice_init(&stash->surplus, runs);
	stash->nr_surplus = 0;
	epoch = stash->epoch;
	spin_unlock(&stash->lock);
	return epoch;
}

void yonder_stash_keep_surplus(struct yonder_stash *stash, struct list_head *runs, u64 epoch)
{
	spin_lock(&stash->lock);
	list_splice_init(runs, epoch == stash->epoch ? &stash->surplus : &stash->spares);
	spin_unlock(&stash->lock);
}
