/* SPDX-License-Identifier: GPL-2.0-only */
/* Asking an index's home for leases, or for the whole index, and telling it how they are used. */
#ifndef _YONDER_OBJECT_LEASE_H
#define _YONDER_OBJECT_LEASE_H

#include "object/object.h"

/*
 * Ask the home for a lease that lets this host read, or write, at @key; with
 * @before, just below @key. An empty @key is the lowest key or, with @before,
 * above the highest. The answer comes through set_lease() before this returns,
 * and may have been recalled again by then.
 */
int yonder_object_want_lease(struct yonder_object *object, const u8 *key, u32 key_len,
			     bool before, bool write, u64 deadline);

/* Take @range at @mode, and keep the object open for its sake; or give it up. */
int yonder_lease_set(struct yonder_object *object, const struct yonder_fences *range, u32 mode,
		     char *why);

/* With the gate shut: flush, and drop every lease. Returns whether all WRITEs are flushed. */
bool yonder_lease_drop_all(struct yonder_object *object);

/* Note that this host is reading or writing, for the home's lease policy. */
static inline void yonder_object_touch(struct yonder_object *object, bool write)
{
	bool *seen = write ? &object->was_written : &object->was_read;

	if (unlikely(!READ_ONCE(*seen)))
		WRITE_ONCE(*seen, true);
}

/* Tell the home whether the object has been read or written since the last call. */
void yonder_lease_report(struct yonder_object *object);

/*
 * Have the index to oneself. Every host, this one too, empties its gate, flushes,
 * returns its allocation cache and gives up its leases, or is fenced; none gets a
 * lease until the unlock. Success leaves all segments reached, and the caller alone
 * inside the gate. If a connection ends meanwhile, its chains and requests fail.
 */
int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline);
/* -ENOTCONN if the home may have ended the lock already: nothing that was read under it counts. */
int yonder_object_unlock_exclusive(struct yonder_object *object);

#endif /* _YONDER_OBJECT_LEASE_H */
