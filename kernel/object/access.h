/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What an index asks of the pool. The object is opaque here, so the simulator
 * can stand in for the pool.
 *
 * Every object has a gate. Verbs are posted from inside it, and whatever they
 * depend on (connections, segments, leases) is taken away only while it is shut
 * and empty. So code inside the gate needs no references and no locks to use
 * them, and must not wait for anything that needs the gate shut.
 *
 * Deadlines are ktime_get_boottime_ns() values. Calls that take one sleep,
 * killably, ride out reconnects, and fail with -ETIMEDOUT, -EINTR, -EIDRM (the
 * object was dropped) or -EIO (its home has lost it).
 */
#ifndef _YONDER_OBJECT_ACCESS_H
#define _YONDER_OBJECT_ACCESS_H

#include <linux/sizes.h>
#include <linux/types.h>

#include "base/timeout.h"
#include "fabric/verb.h"
#include "format/reply.h"

struct yonder_object;

#define YONDER_SEGMENTS_MAX	65536
#define YONDER_SEGMENT_SIZE_MAX	SZ_1G

/* A segment holds one kind of thing for all its life. */
enum yonder_space {
	YONDER_SPACE_NODES,	/* allocated in units of the node size */
	YONDER_SPACE_VALUES,	/* in units of YONDER_VALUE_UNIT */
	YONDER_SPACE_BYTES,	/* part of a region */
};

#define YONDER_VALUE_UNIT	64

/* @addr is the I/O address of its first byte. @link is NULL while the server is away. */
struct yonder_segment {
	struct yonder_link *link;
	u32 rkey;
	u32 size;
	enum yonder_space space;
	u64 addr;
};

/* Tells the registration that @addr is in from all others of its server. An rkey does not. */
static inline u32 yonder_generation(u64 addr)
{
	return addr >> YONDER_WIRE_GENERATION_SHIFT;
}

struct yonder_extent {
	u32 segment;
	u32 offset;
	u32 len;
	enum yonder_space space;
};

/**
 * struct yonder_object_ops - how the pool tells an object's user of changes
 * @set_lease: The home has put this host's lease on @range at @mode, an enum
 *	yonder_lease_mode. All earlier WRITEs have been flushed. Giving up all
 *	keys does not fail.
 * @reset: A connection under the object has ended, or data was lost: forget
 *	cached data. If it was the home's, @set_lease has dropped all leases.
 *
 * Both are called with the gate shut and empty, and may sleep.
 */
struct yonder_object_ops {
	int (*set_lease)(void *user, const struct yonder_range *range, u32 mode);
	void (*reset)(void *user);
};

/*
 * Entering touches no shared cache line, and any task may do the leaving. It
 * waits until the home's link is valid, and then returns it in @home.
 */
int yonder_object_enter(struct yonder_object *object, u64 deadline,
			struct yonder_link **home);
void yonder_object_leave(struct yonder_object *object);

/* Inside the gate. None of these sleeps. */

/* Somebody is waiting for the gate to empty. */
bool yonder_object_shutting(struct yonder_object *object);

/* NULL if this host knows of no such segment. */
const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr);

/*
 * Fill in where @extent lies, from this host's stash and on a server that is
 * up. The caller sets its space, and a length from yonder_space_round().
 */
bool yonder_space_take(struct yonder_object *object, struct yonder_extent *extent);

/*
 * Inside the gate too, and may sleep for memory. All that was taken is given
 * back or linked into the object before its taker leaves the gate.
 */
void yonder_space_give(struct yonder_object *object, const struct yonder_extent *extent);

/* Outside the gate. */

/* Stock the stash for about @count takes. -ENOSPC if not even one is left. */
int yonder_space_refill(struct yonder_object *object, enum yonder_space space,
			u32 len, u32 count, u64 deadline);

/*
 * Wait until segment @nr is known and has a live link. -ENOENT if the home,
 * asked during this call, has no such segment; -EIO if its server has lost it.
 */
int yonder_object_reach(struct yonder_object *object, u32 nr, u64 deadline);

/*
 * Ask the home for a lease that lets this host read, or write, at @key; with
 * @before, just below @key. An empty @key is the lowest key or, with @before,
 * above the highest. The answer comes through set_lease() before this returns,
 * and may have been recalled again by then.
 */
int yonder_object_want_lease(struct yonder_object *object, const u8 *key, u32 key_len,
			     bool before, bool write, u64 deadline);

/* Note that this host is reading or writing, for the home's lease policy. */
void yonder_object_touch(struct yonder_object *object, bool write);

/*
 * Have the object to oneself. Every host, this one too, drains its gate,
 * flushes, returns its stash and gives up its leases, or is fenced; none gets a
 * lease until the release. Seizing returns with all segments reached, and with
 * the caller alone inside the gate. If a connection ends meanwhile, its chains
 * fail, and so do the calls below. Releasing gives -ENOTCONN if the home may have
 * ended the seizure already, and then nothing that was read under it counts.
 */
int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline);
int yonder_object_unlock_exclusive(struct yonder_object *object);

/* While seized: segment @nr's allocation bitmap, one bit for each unit. */
int yonder_space_map(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits);

/* While seized: free what a dead client leaked. */
int yonder_space_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count);

/* Values come in four sizes to each doubling, so that freed ones get reused. */
static inline u32 yonder_space_round(u32 len)
{
	u32 step = YONDER_VALUE_UNIT;

	while (step * 8 < len)
		step *= 2;
	return (len + step - 1) & ~(step - 1);
}

#endif /* _YONDER_OBJECT_ACCESS_H */
