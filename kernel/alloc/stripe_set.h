/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a region's stripe sets from its home, and adding and dropping them. */
#ifndef _YONDER_ALLOC_STRIPE_SET_H
#define _YONDER_ALLOC_STRIPE_SET_H

#include "format/region_layout.h"
#include "object/object.h"

/* Read a region's layout from its home. The result is for kvfree(), or is an ERR_PTR(). */
struct yonder_region_layout *yonder_region_layout_fetch(const struct yonder_descriptor *desc,
							u64 deadline, char *why);

/*
 * Reserve memory for @size bytes and commit it at the home, all or nothing.
 * @old is NULL for a region that is being created. @confirm, unless NULL, is the
 * last step before the new segments are settled.
 */
int yonder_stripe_sets_grow(const struct yonder_descriptor *desc,
			    const struct yonder_members *members,
			    const struct yonder_region_layout *old, u64 size,
			    int (*confirm)(void *arg), void *arg, char *why);

/* Bring the size down, and free the stripe sets that lie wholly above it. */
int yonder_stripe_sets_shrink(const struct yonder_descriptor *desc,
			      const struct yonder_region_layout *old, u64 size, char *why);

#endif /* _YONDER_ALLOC_STRIPE_SET_H */
