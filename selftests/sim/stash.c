// SPDX-License-Identifier: GPL-2.0-only
/* A host's stash. What was freed last is taken first, while stale pointers to it are about. */
#include <errno.h>
#include <hooks.h>
#include <linux/minmax.h>

#include "pool.h"

static bool is_usable(const struct yonder_object *object, const struct yonder_extent *stashed,
		      const struct yonder_extent *wanted)
{
	const struct yonder_link *link = object->known[stashed->segment].link;

	return stashed->space == wanted->space && stashed->len == wanted->len && link &&
	       !link_of(link)->failed;
}

static void unstash(struct yonder_object *object, u32 at)
{
	memmove(&object->stash[at], &object->stash[at + 1],
		(--object->stashed - at) * sizeof(*object->stash));
}

static void stash(struct yonder_object *object, const struct yonder_extent *extent)
{
	if (object->stashed == STASH_MAX)
		fail("a host hoards free space");
	for (u32 i = 0; i < object->stashed; i++)
		if (object->stash[i].segment == extent->segment &&
		    object->stash[i].offset == extent->offset && object->epoch == repair_epoch)
			fail("seg%u+%#x is freed twice", extent->segment, extent->offset);
	object->stash[object->stashed++] = *extent;
}

bool yonder_alloc_take(struct yonder_alloc_cache *cache, struct yonder_extent *extent)
{
	struct yonder_object *object = (void *)cache;

	object_assert_inside(object, "taking space");
	for (u32 at = object->stashed; at--;) {
		if (is_usable(object, &object->stash[at], extent)) {
			*extent = object->stash[at];
			unstash(object, at);
			trace("takes seg%u+%#x %u", extent->segment, extent->offset, extent->len);
			return true;
		}
	}
	return false;
}

void yonder_alloc_give(struct yonder_alloc_cache *cache, const struct yonder_extent *extent)
{
	struct yonder_object *object = (void *)cache;

	shim_might_sleep();
	object_assert_inside(object, "giving space");
	trace("gives seg%u+%#x %u", extent->segment, extent->offset, extent->len);
	if (extent->segment >= SEGMENTS_MAX)
		fail("there is no seg%u to give to", extent->segment);
	stash(object, extent);
	if (object->stashed > config.stash && !object->overstocked && one_in(3)) {
		object->overstocked = true;
		fibers_wake(&object->host->changed);
	}
}

static bool reaches(const struct yonder_object *object, u32 server)
{
	const struct link *link = object->host->links[server];

	return link && !link->failed && !link->dropped && link_open_at(link) == now;
}

/* Free the oldest, but for @keep. A message to the home has just arrived there. */
void stash_return(struct yonder_object *object, u32 keep)
{
	for (u32 at = 0; at + keep < object->stashed;) {
		struct yonder_extent extent = object->stash[at];

		if (object->host->links[segments[extent.segment].server]) {
			unstash(object, at);
			segment_free(&extent);
		} else {
			at++;
		}
	}
}

void stash_follow_epoch(struct yonder_object *object)
{
	if (object->epoch != repair_epoch)
		object->stashed = 0;
	object->epoch = repair_epoch;
}

static u32 count_usable(struct yonder_object *object, const struct yonder_extent *wanted)
{
	u32 count = 0;

	for (u32 i = 0; i < object->stashed; i++) {
		object_learn(object, object->stash[i].segment);
		count += is_usable(object, &object->stash[i], wanted);
	}
	return count;
}

/* Returns -EAGAIN if only a server that is away could have any. */
static int stock(struct yonder_object *object, struct yonder_extent extent, u32 count)
{
	u32 have = count_usable(object, &extent), first = below(config.servers);
	int error = -ENOSPC;

	for (u32 i = 0; i < config.servers; i++) {
		u32 server = (first + i) % config.servers;

		if (!reaches(object, server)) {
			error = -EAGAIN;
			continue;
		}
		for (; have < count && segment_alloc(server, &extent); have++) {
			object_learn(object, extent.segment);
			stash(object, &extent);
		}
	}
	object->host->ran_out |= have < count;
	return have ? 0 : error;
}

int yonder_alloc_refill(struct yonder_alloc_cache *cache, enum yonder_space space, u32 len,
			u32 count, u64 deadline)
{
	struct yonder_object *object = (void *)cache;
	struct yonder_extent wanted = { .len = len, .space = space };
	int error;

	if (space == YONDER_SPACE_NODES ? len != space_unit(space) : len != yonder_alloc_round(len))
		fail("space %u has no pieces of %u bytes", space, len);
	count = min(count, 32U) + below(config.stash + 1);
	while (!(error = object_ask_home(object, deadline))) {
		error = object->quiesced ? -EAGAIN : stock(object, wanted, count);
		if (error != -EAGAIN)
			break;
		error = object_wait(object, now < deadline ? now + config.term / 4 : deadline);
		if (error)
			break;
	}
	fiber_sleep(any_delay());
	trace("refills %u of %u bytes: %d", count, len, error);
	return error;
}
