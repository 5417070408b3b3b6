// SPDX-License-Identifier: GPL-2.0-only
/* Stocking an allocation cache from the servers, and adding segments when they are full. */

#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "alloc/placement.h"
#include "alloc/private.h"
#include "object/conn.h"
#include "object/home.h"

/* For how long it is believed that a server, or the whole pool, has no room. */
#define EXHAUSTED_TIME	HZ
#define FULL_TIME	(HZ / 10)

/* The most that a size class is stocked with ahead of demand. */
#define AHEAD_BYTES	SZ_1M
/* From this size on, an index keeps a segment open on each server. */
#define WIDE_BYTES	SZ_16M

/* An attempt to stock one size class. */
struct refill {
	struct yonder_alloc_cache *cache;
	struct yonder_object *object;
	struct yonder_size_class *class;
	u32 count;			/* the pieces still lacking */
	bool urgent;			/* a task waits for them */
	bool at_home;			/* no other server will do */
	bool transient;			/* some server failed in a way that may pass */
	struct yonder_members *members;
	struct yonder_conn *home;	/* on which the object is open */
};

static bool creating(const struct refill *refill)
{
	return READ_ONCE(refill->object->state) == YONDER_OBJECT_CREATING;
}

/* Whether @peer is up, and may hold more of the object. */
static bool may_use(const struct refill *refill, const struct yonder_peer *peer)
{
	const struct yonder_descriptor *desc = &refill->object->desc;
	bool pinned = desc->info.flags & YONDER_OBJECT_PINNED || creating(refill) ||
		      refill->at_home;

	return peer->conn && (!pinned || peer->id == le64_to_cpu(desc->home.id));
}

static int refill_accept(struct refill *refill, const struct yonder_wire_extent *got, u64 epoch)
{
	struct yonder_object *object = refill->object;
	struct yonder_size_class *class = refill->class;
	struct yonder_extent extent = {
		.segment = le32_to_cpu(got->nr),
		.offset = le32_to_cpu(got->offset),
		.len = le32_to_cpu(got->len),
		.space = class->space,
	};
	const struct yonder_segment *segment;
	int err;

	if (!extent.len || extent.len % class->len || extent.len / class->len > refill->count)
		return -EUCLEAN;

	err = yonder_segment_try_reach(object, extent.segment, U64_MAX, yonder_io_deadline());
	if (!err) {
		mutex_lock(&object->lock);
		segment = yonder_object_segment(object, extent.segment);
		if (segment && !yonder_alloc_fits(refill->cache, segment, &extent))
			err = -EUCLEAN;
		mutex_unlock(&object->lock);
	}
	yonder_alloc_add(refill->cache, err ? NULL : class, &extent, epoch);
	if (!err)
		refill->count -= extent.len / class->len;
	return err;
}

/* Allocate on @peer: in the segment with @serial, or in any settled one. */
static int refill_from(struct refill *refill, const struct yonder_peer *peer, __le64 serial)
{
	u64 epoch = READ_ONCE(refill->cache->epoch);
	struct yonder_wire_alloc alloc = {
		.object = yonder_object_wire_id(refill->object),
		.epoch = cpu_to_le64(epoch),
		.serial = serial,
		.space = cpu_to_le32(refill->class->space),
		.len = cpu_to_le32(refill->class->len),
		.count = cpu_to_le32(refill->count),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_ALLOC, &alloc, yonder_io_deadline());
	struct yonder_wire_extent *extents = yonder_rpc_page(&rpc);
	int err, fault;
	u32 i, count;

	if (!extents)
		return -ENOMEM;
	rpc.reply_min = sizeof(*extents);
	rpc.flags = YONDER_RPC_ONCE;
	err = yonder_request(peer->conn, &rpc);
	if (err == -ENOENT)
		err = -ENOSPC;
	count = err ? 0 : rpc.reply_len / sizeof(*extents);
	for (i = 0; i < count; i++) {
		fault = refill_accept(refill, &extents[i], epoch);
		if (fault)
			err = fault;
	}
	kfree(extents);
	return err;
}

/* Whether the refill can stop, having succeeded or met what no other server would mend. */
static bool refill_is_over(struct refill *refill, int err)
{
	if (!err || err == -ENOMEM || err == -EUCLEAN)
		return true;
	refill->transient |= yonder_error_class(err) != YONDER_ERROR_FINAL;
	return false;
}

/* Take the servers in turn, for room in the segments that they have. */
static int refill_existing(struct refill *refill)
{
	struct yonder_alloc_cache *cache = refill->cache;
	struct yonder_size_class *class = refill->class;
	struct yonder_members *members = refill->members;
	struct yonder_peer *peer;
	unsigned int i;
	int err;

	if (time_after_eq(jiffies, class->exhausted_until)) {
		class->exhausted = 0;
		class->exhausted_until = jiffies + EXHAUSTED_TIME;
	}
	for (i = 0; i < members->nr; i++) {
		peer = &members->peers[cache->next_server++ % members->nr];
		if (!may_use(refill, peer) || class->exhausted & BIT_ULL(peer->server->slot))
			continue;
		err = refill_from(refill, peer, cache->unsettled.serial);
		if (refill_is_over(refill, err))
			return err;
		class->exhausted |= BIT_ULL(peer->server->slot);
	}
	return -ENOSPC;
}

static u32 refill_segment_size(const struct refill *refill)
{
	return ALIGN(refill->class->len, YONDER_WIRE_SEGMENT_ALIGN);
}

static int refill_grow_on(struct refill *refill, const struct yonder_peer *peer)
{
	struct yonder_wire_segment segment = {
		.size = cpu_to_le32(refill_segment_size(refill)),
		.space = cpu_to_le32(refill->class->space),
	};
	struct yonder_rpc commit = YONDER_RPC(YONDER_REQ_SEGMENT_COMMIT, &segment,
					      yonder_io_deadline());
	struct yonder_wire_verdict verdict;
	int err;

	err = yonder_placement_begin(&refill->object->desc, refill->home, peer, &segment, &verdict);
	if (err)
		return err;
	err = yonder_request(refill->home, &commit);
	if (err) {
		yonder_placement_abandon(refill->home, peer->conn, &verdict, true);
		return err;
	}

	/* Allocate first: the server would take back a settled segment that is empty. */
	err = refill_from(refill, peer, verdict.serial);
	if (creating(refill))
		refill->cache->unsettled = verdict;
	else
		yonder_placement_settle(peer->conn, &verdict);
	yonder_alloc_note_room(refill->cache, peer->server);
	return err;
}

/* The server that is next due a segment, but for those in @skip. */
static struct yonder_peer *refill_choose(struct refill *refill, u64 skip, bool insist)
{
	struct yonder_members *members = refill->members;
	struct yonder_peer *peer;

	yonder_for_each_peer(peer, members)
		if (!may_use(refill, peer))
			skip |= BIT_ULL(peer - members->peers);
	return yonder_placement_choose(members, skip, refill->object->desc.info.id,
				       insist ? 0 : refill_segment_size(refill),
				       yonder_io_deadline());
}

/*
 * With @insist, ask also servers that look full: they may have empty segments to end. That
 * gives -ENOMEM if all would lend more, but cannot get the memory.
 */
static int refill_grow(struct refill *refill, bool insist)
{
	bool all_starved = insist;
	struct yonder_peer *peer;
	u64 skip = 0;
	int err;

	/* An object that is being created makes do with one segment. */
	if (refill->cache->unsettled.serial)
		return -ENOSPC;

	while ((peer = refill_choose(refill, skip, insist))) {
		err = refill_grow_on(refill, peer);
		if (!err && yonder_object_bytes(refill->object, NULL) >= WIDE_BYTES)
			refill->class->grown = BIT_ULL(peer->server->slot);
		if (refill_is_over(refill, err))
			return err;
		all_starved &= err == -ENOBUFS;
		skip |= BIT_ULL(peer - refill->members->peers);
	}
	return skip && all_starved ? -ENOMEM : -ENOSPC;
}

/*
 * With one segment open, one server's link would carry every host's new nodes.
 * So growth comes in waves: each further refill opens a segment on the server
 * that is next due one, until that is one that has room already.
 */
static int refill_widen(struct refill *refill)
{
	struct yonder_size_class *class = refill->class;
	u64 grown = class->grown;
	struct yonder_peer *peer;
	int err;

	class->grown = 0;
	peer = grown ? refill_choose(refill, 0, false) : NULL;
	if (!peer || grown & BIT_ULL(peer->server->slot))
		return -ENOSPC;

	err = refill_from(refill, peer, 0);
	if (err == -ENOSPC) {
		err = refill_grow_on(refill, peer);
		if (!err)
			class->grown = grown | BIT_ULL(peer->server->slot);
	}
	return refill_is_over(refill, err) ? err : -ENOSPC;
}

static int refill_anywhere(struct refill *refill)
{
	int err = refill_widen(refill);

	if (err == -ENOSPC)
		err = refill_existing(refill);
	if (err == -ENOSPC)
		err = refill_grow(refill, false);
	if (err != -ENOSPC || !refill->urgent)
		return err;
	if (READ_ONCE(refill->class->count))
		return 0;

	/* The last resorts: what the other size classes hold, and what other hosts have freed. */
	yonder_alloc_return(refill->cache, true, yonder_io_deadline());
	refill->class->exhausted = 0;
	err = refill_existing(refill);
	if (err == -ENOSPC)
		err = refill_grow(refill, true);
	if (err == -ENOSPC && (refill->transient || yonder_conn_failed(refill->home)))
		return -EAGAIN;
	if (err == -ENOSPC || err == -ENOMEM) {
		refill->class->full_error = err;
		refill->class->full_until = jiffies + FULL_TIME;
		refill->class->full_frees = atomic_read(&yonder_alloc_frees);
	}
	return err;
}

static bool known_full(struct yonder_alloc_cache *cache, struct yonder_size_class *class)
{
	return time_before(jiffies, class->full_until) && !READ_ONCE(class->count) &&
	       !yonder_alloc_clear(cache) && class->full_frees == atomic_read(&yonder_alloc_frees);
}

static int refill_class(struct refill *refill)
{
	int err = -EAGAIN;

	lockdep_assert_held(&refill->cache->mutex);

	if (!refill->count || (creating(refill) && !refill->urgent))
		return 0;
	if (refill->cache->stopped || !yonder_alloc_state_allows(refill->cache))
		return err;
	if (known_full(refill->cache, refill->class))
		return refill->class->full_error;

	/* The servers' connections before the home's link, as in return_to_server(). */
	refill->members = yonder_members_get();
	if (!refill->members)
		return -ENOMEM;
	refill->home = yonder_home_conn(refill->object);
	if (refill->home) {
		err = refill_anywhere(refill);
		yonder_conn_put(refill->home);
	}
	yonder_members_put(refill->members);
	return err;
}

int yonder_alloc_at_home(struct yonder_alloc_cache *cache, struct yonder_extent *extent, u64 epoch)
{
	struct yonder_size_class class = {
		.space = extent->space,
		.len = extent->len,
		.extents = LIST_HEAD_INIT(class.extents),
		.exhausted_until = jiffies,
		.full_until = jiffies,
	};
	struct refill refill = { cache, cache->object, &class, .count = 1, .at_home = true };
	struct yonder_cached_extent *got;
	int err;

	yonder_gate_assert_outside(cache->object);

	mutex_lock(&cache->mutex);
	err = refill_class(&refill);
	mutex_unlock(&cache->mutex);

	got = list_first_entry_or_null(&class.extents, struct yonder_cached_extent, node);
	if (got && epoch == yonder_alloc_epoch(cache))
		*extent = got->extent;
	else if (!err)
		err = -ESTALE;
	yonder_cached_extents_free(&class.extents);
	return err;
}

/* Refill the first size class that is low, and answer those who wait. False if none is low. */
static bool refill_next(struct yonder_alloc_cache *cache)
{
	struct refill refill = { .cache = cache, .object = cache->object };
	struct yonder_size_class *class;
	u32 goal;
	int err;

	spin_lock(&cache->lock);
	if (!cache->low) {
		spin_unlock(&cache->lock);
		return false;
	}
	class = &cache->classes[__ffs64(cache->low)];
	cache->low &= cache->low - 1;
	class->target = min_t(u32, max(2 * class->target, class->wanted),
			      max_t(u32, AHEAD_BYTES / class->len, 1));
	goal = max(class->target, class->wanted);
	refill.class = class;
	refill.count = goal - min(goal, class->count);
	refill.urgent = class->wanted;
	class->wanted = 0;
	spin_unlock(&cache->lock);

	err = refill_class(&refill);
	if (refill.urgent) {
		WRITE_ONCE(class->error, err);
		/* Pairs with class_await(). */
		smp_store_release(&class->refills, class->refills + 1);
		wake_up_all(&cache->refilled);
	}
	return true;
}

void yonder_alloc_work(struct work_struct *work)
{
	struct yonder_alloc_cache *cache = container_of(work, struct yonder_alloc_cache, work);
	unsigned int noio = memalloc_noio_save();

	mutex_lock(&cache->mutex);
	while (refill_next(cache)) {
		/* A steady stream of refills must not keep a QUIESCE waiting. */
		mutex_unlock(&cache->mutex);
		mutex_lock(&cache->mutex);
	}
	yonder_alloc_return(cache, false, yonder_io_deadline());
	mutex_unlock(&cache->mutex);
	memalloc_noio_restore(noio);
	yonder_object_put(cache->object);
}

void yonder_alloc_settle(struct yonder_alloc_cache *cache, struct yonder_conn *home)
{
	if (cache->unsettled.serial)
		yonder_placement_settle(home, &cache->unsettled);
}
