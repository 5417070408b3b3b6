// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <linux/bug.h>

#include "check_pool.h"

struct yonder_object pool;

static struct yonder_link links[2];

/* A segment's key is its number. */
static const struct yonder_segment segments[SEGMENTS] = {
	[EVEN_NODES] = { &links[0], EVEN_NODES, SEGMENT_SIZE, YONDER_SPACE_NODES },
	[ODD_NODES] = { &links[1], ODD_NODES, SEGMENT_SIZE, YONDER_SPACE_NODES },
	[VALUES] = { &links[0], VALUES, SEGMENT_SIZE, YONDER_SPACE_VALUES },
};

struct yonder_arena *yonder_arena_create(size_t size)
{
	struct yonder_arena *arena = calloc(1, sizeof(*arena) + size);

	if (arena)
		*arena = (struct yonder_arena){ arena + 1, size };
	return arena;
}

void yonder_arena_destroy(struct yonder_arena *arena)
{
	free(arena);
}

u32 yonder_link_lane(const struct yonder_link *link)
{
	return 0;
}

void yonder_waiter_init(struct yonder_waiter *waiter)
{
	INIT_LIST_HEAD(&waiter->posted);
}

void yonder_chain_post(struct yonder_chain *chain)
{
	WARN_ON(!pool.seized);
	list_add_tail(&chain->waiter_node, &chain->waiter->posted);
}

/* Buffers are written only here, so one that is freed early gets caught. */
int yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done)
{
	struct yonder_chain *chain, *next;

	if (++pool.round_trips == pool.kill_at)
		return -EINTR;
	list_for_each_entry_safe(chain, next, &waiter->posted, waiter_node) {
		for (struct yonder_verb *verb = chain->first; verb; verb = verb->next) {
			WARN_ON(verb->op != YONDER_VERB_READ || verb->rkey >= SEGMENTS ||
				segments[verb->rkey].link != chain->link ||
				verb->raddr + verb->len > SEGMENT_SIZE ||
				verb->buf < chain->arena->base ||
				verb->buf + verb->len > chain->arena->base + chain->arena->size);
			memcpy(verb->buf, pool.memory[verb->rkey] + verb->raddr, verb->len);
			pool.verbs++;
		}
		chain->status = pool.round_trips == pool.fail_at ? -ECOMM : 0;
		list_move_tail(&chain->waiter_node, done);
	}
	return 0;
}

u64 yonder_io_deadline(void)
{
	return 0;
}

int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline)
{
	WARN_ON(object->seized);
	object->seized = true;
	object->round_trips = 0;
	object->verbs = 0;
	return 0;
}

int yonder_object_unlock_exclusive(struct yonder_object *object)
{
	object->seized = false;
	return object->lapsed ? -ENOTCONN : 0;
}

const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr)
{
	return nr < SEGMENTS && segments[nr].size ? &segments[nr] : NULL;
}

int yonder_alloc_read_bitmap(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits)
{
	WARN_ON(!object->seized || bits != SEGMENT_SIZE / unit_of(nr));
	memcpy(map, object->allocated[nr], bits / 8);
	return 0;
}

int yonder_alloc_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count)
{
	for (const struct yonder_extent *extent = extents; count--; extent++) {
		u32 unit = unit_of(extent->segment);

		WARN_ON(!object->seized || extent->space != segments[extent->segment].space);
		bitmap_clear(object->allocated[extent->segment], extent->offset / unit,
			     extent->len / unit);
		memset(object->memory[extent->segment] + extent->offset, 0, extent->len);
	}
	return 0;
}
