// SPDX-License-Identifier: GPL-2.0-only
#include <linux/err.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "index/cache/lease.h"

#define LEASES_MAX	1024

/* Whether some key lies at or past @low and before @high. */
static bool bounds_open(struct yonder_key low, struct yonder_key high)
{
	return !high.len || yonder_key_cmp(low, high) < 0;
}

static bool ends_later(struct yonder_key high, struct yonder_key other)
{
	return other.len && bounds_open(other, high);
}

const struct yonder_held_lease *yonder_leases_find(const struct yonder_leases *leases,
						   struct yonder_place place, bool write)
{
	u32 first = 0, end = leases->nr;

	while (first < end) {
		u32 middle = (first + end) / 2;
		const struct yonder_held_lease *held = &leases->held[middle];
		struct yonder_fences range = yonder_held_range(held);
		int side = yonder_place_side(place, &range);

		if (!side)
			return write && held->mode == YONDER_LEASE_READ ? NULL : held;
		if (side < 0)
			end = middle;
		else
			first = middle + 1;
	}
	return NULL;
}

const struct yonder_held_lease *yonder_leases_any_write(const struct yonder_leases *leases)
{
	for (u32 i = 0; i < leases->nr; i++)
		if (leases->held[i].mode != YONDER_LEASE_READ)
			return &leases->held[i];
	return NULL;
}

bool yonder_leases_are_whole(const struct yonder_leases *leases)
{
	const struct yonder_held_lease *held = yonder_leases_all(leases);

	return held && held->mode == YONDER_LEASE_EXCLUSIVE;
}

bool yonder_held_covers(const struct yonder_held_lease *held, const struct yonder_fences *fences)
{
	struct yonder_fences range = yonder_held_range(held);

	return yonder_key_cmp(range.low, fences->low) <= 0 && !ends_later(fences->high, range.high);
}

bool yonder_held_meets(const struct yonder_held_lease *held, const struct yonder_fences *fences)
{
	struct yonder_fences range = yonder_held_range(held);

	return bounds_open(range.low, fences->high) && bounds_open(fences->low, range.high);
}

bool yonder_leases_recalled(const struct yonder_leases *leases, const struct yonder_fences *range,
			    u32 mode)
{
	for (u32 i = 0; i < leases->nr; i++) {
		const struct yonder_held_lease *held = &leases->held[i];

		if (held->mode > max_t(u32, mode, YONDER_LEASE_SHARED) &&
		    yonder_held_meets(held, range))
			return true;
	}
	return false;
}

/* Neighbours of one mode join, so that the leaf between them is no edge. */
static void lease_append(struct yonder_leases *leases, struct yonder_key from, struct yonder_key to,
			 u32 mode, u64 epoch)
{
	struct yonder_held_lease *held = &leases->held[leases->nr];

	if (leases->nr && held[-1].mode == mode &&
	    yonder_key_equal(yonder_keybuf_get(&held[-1].to), from)) {
		held--;
		epoch = 0;
	} else {
		leases->nr++;
		held->mode = mode;
		yonder_keybuf_set(&held->from, from);
	}
	yonder_keybuf_set(&held->to, to);
	held->epoch = epoch ?: get_random_u64() | 1;
}

/* What was cached stays good if the range was under one caching lease already. */
static u64 inherited_epoch(const struct yonder_leases *leases, const struct yonder_fences *range)
{
	const struct yonder_held_lease *held;

	held = yonder_leases_find(leases, (struct yonder_place){ range->low }, false);
	if (held && held->mode != YONDER_LEASE_SHARED && yonder_held_covers(held, range))
		return held->epoch;
	return 0;
}

int yonder_leases_set(struct yonder_leases *leases, const struct yonder_fences *range, u32 mode)
{
	struct yonder_leases next = {};

	if (range->low.len > YONDER_KEY_MAX || range->high.len > YONDER_KEY_MAX ||
	    !bounds_open(range->low, range->high) || mode > YONDER_LEASE_EXCLUSIVE) {
		yonder_leases_clear(leases);
		return -EPROTO;
	}
	if (leases->nr < LEASES_MAX)
		next.held = kvmalloc_array(leases->nr + 2, sizeof(*next.held), GFP_KERNEL);
	if (!next.held) {
		yonder_leases_clear(leases);
		return mode == YONDER_LEASE_NONE ? 0 : -ENOMEM;
	}

	for (u32 i = 0; i < leases->nr; i++) {
		const struct yonder_held_lease *held = &leases->held[i];
		struct yonder_fences old = yonder_held_range(held);

		if (yonder_key_cmp(old.low, range->low) < 0)
			lease_append(&next, old.low,
				     ends_later(old.high, range->low) ? range->low : old.high,
				     held->mode, held->epoch);
	}
	if (mode != YONDER_LEASE_NONE)
		lease_append(&next, range->low, range->high, mode, inherited_epoch(leases, range));
	for (u32 i = 0; i < leases->nr; i++) {
		const struct yonder_held_lease *held = &leases->held[i];
		struct yonder_fences old = yonder_held_range(held);

		if (yonder_key_cmp(old.low, range->high) < 0)
			old.low = range->high;
		if (ends_later(old.high, range->high))
			lease_append(&next, old.low, old.high, held->mode, held->epoch);
	}

	kvfree(leases->held);
	*leases = next;
	return 0;
}

void yonder_leases_clear(struct yonder_leases *leases)
{
	kvfree(leases->held);
	leases->held = NULL;
	leases->nr = 0;
}
