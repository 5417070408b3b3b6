/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The leases that this host holds on one index. The home decides them. The
 * table changes only while the object's gate is shut, so readers take no lock.
 */
#ifndef _YONDER_CACHE_LEASE_H
#define _YONDER_CACHE_LEASE_H

#include "format/node.h"

/*
 * @epoch is part of the name of all that is cached under the lease. A lease
 * keeps it while it shrinks, and gets another whenever it grows.
 */
struct yonder_held_lease {
	u64 epoch;
	u32 mode;
	struct yonder_keybuf from;
	struct yonder_keybuf to;
};

/* A host's leases on one index: disjoint, and in the order of their keys. */
struct yonder_leases {
	struct yonder_held_lease *held;
	u32 nr;
};

static inline struct yonder_fences yonder_held_range(const struct yonder_held_lease *held)
{
	return (struct yonder_fences){
		yonder_keybuf_get(&held->from), yonder_keybuf_get(&held->to)
	};
}

/* The lease on all keys, if this host has one; or NULL. */
static inline const struct yonder_held_lease *yonder_leases_all(const struct yonder_leases *leases)
{
	const struct yonder_held_lease *held = leases->held;

	return leases->nr == 1 && !held->from.len && !held->to.len ? held : NULL;
}

/* The lease that lets this host read, or write, at @place; or NULL. */
const struct yonder_held_lease *yonder_leases_find(const struct yonder_leases *leases,
						   struct yonder_place place, bool write);

/* Some lease that lets this host write, anywhere; or NULL. */
const struct yonder_held_lease *yonder_leases_any_write(const struct yonder_leases *leases);

/* Whether this host has all keys exclusively. */
bool yonder_leases_are_whole(const struct yonder_leases *leases);

/* Whether all keys between @fences lie in the lease. */
bool yonder_held_covers(const struct yonder_held_lease *held, const struct yonder_fences *fences);

/* Whether any key between @fences lies in the lease. */
bool yonder_held_meets(const struct yonder_held_lease *held, const struct yonder_fences *fences);

/* Whether putting @range at @mode takes away something that this host could do alone. */
bool yonder_leases_recalled(const struct yonder_leases *leases, const struct yonder_fences *range,
			    u32 mode);

/* Put @range at @mode. Failing forgets all leases, which is safe: they are asked for again. */
int yonder_leases_set(struct yonder_leases *leases, const struct yonder_fences *range, u32 mode);
void yonder_leases_clear(struct yonder_leases *leases);

#endif /* _YONDER_CACHE_LEASE_H */
