// SPDX-License-Identifier: GPL-2.0-only
/* kernel/fabric/verb.h, over simulated lanes. */
#include <errno.h>
#include <linux/minmax.h>
#include <linux/mm.h>
#include <stdlib.h>

#include "link.h"
#include "pool.h"

struct yonder_arena *yonder_arena_create(size_t size)
{
	struct yonder_arena *arena = must_alloc(1, sizeof(*arena));

	shim_might_sleep();
	if (posix_memalign(&arena->base, PAGE_SIZE, size))
		fail("no memory for an arena of %zu bytes", size);
	memset(arena->base, 0, size);
	arena->size = size;
	return arena;
}

void yonder_arena_destroy(struct yonder_arena *arena)
{
	if (arena)
		free(arena->base);
	free(arena);
}

static void wake(struct yonder_waiter *waiter)
{
	if (waiter->wq.sleeper)
		fibers_wake(waiter->wq.sleeper);
}

void yonder_chain_post(struct yonder_chain *chain)
{
	struct link *link = link_of(chain->link);

	if (chain->lane >= chain->link->nr_lanes || !chain->first)
		fail("a chain is empty, or for a lane that is not there");
	object_assert_inside(link->host->object, "posting a chain");
	list_add_tail(&chain->waiter_node, &chain->waiter->posted);
	link->host->in_flight++;
	if (link->failed)
		chain_end(chain, -ENOTCONN);
	else
		lane_post(&link->lanes[chain->lane], chain);
}

void chain_end(struct yonder_chain *chain, int status)
{
	link_of(chain->link)->host->in_flight--;
	chain->status = status;
	list_move_tail(&chain->waiter_node, &chain->waiter->done);
	wake(chain->waiter);
}

u32 yonder_link_lane(const struct yonder_link *link)
{
	return current->cpu % link->nr_lanes;
}

bool yonder_lane_unflushed(struct yonder_link *link, u32 lane)
{
	return link_of(link)->lanes[lane].written > link_of(link)->lanes[lane].flushed;
}

void yonder_link_fail(struct yonder_link *link, const char *why)
{
	if (!faults_struck())
		fail("the index ended a connection with no fault to blame: %s", why);
	link_fail(link_of(link), why);
}

void yonder_waiter_init(struct yonder_waiter *waiter)
{
	*waiter = (struct yonder_waiter){};
	INIT_LIST_HEAD(&waiter->posted);
	INIT_LIST_HEAD(&waiter->done);
}

void yonder_waiter_kick(struct yonder_waiter *waiter)
{
	waiter->kicked = true;
	wake(waiter);
}

int yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done)
{
	bool impatient = false;
	LIST_HEAD(queue);

	shim_might_sleep();
	if (signal_arrives())
		return -EINTR;
	waiter->wq.sleeper = &queue;
	do {
		if (!waiter->kicked && list_empty(&waiter->done))
			continue;
		if (list_empty(&waiter->posted))
			break;
		if (!impatient)
			until = min(until, now + spread(5 * NSEC_PER_USEC, NSEC_PER_MSEC));
		impatient = true;
	} while (fiber_wait(&queue, until));
	waiter->wq.sleeper = NULL;
	waiter->kicked = false;
	list_splice_tail_init(&waiter->done, done);
	if (one_in(16))
		current->cpu = below(SHIM_CPUS);
	return 0;
}
