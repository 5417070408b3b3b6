/* SPDX-License-Identifier: GPL-2.0-only */
/* Checking the arguments of ioctls, and filling in their results. */
#ifndef _YONDER_API_ARGS_H
#define _YONDER_API_ARGS_H

#include <linux/string.h>
#include <linux/yonder.h>

#include "base/why.h"

struct yonder_descriptor;

#define yonder_is_zero(field)	(!memchr_inv(&(field), 0, sizeof(field)))

/* -EINVAL unless a NUL ends @addr within YONDER_ADDR_SIZE bytes. */
int yonder_check_address(const char *addr, char *why);

/* Check a request for a listing, and clear its results. */
int yonder_list_begin(struct yonder_list *list, u32 max_kind);

/* Count one more entry in a user's @array, and copy it out if there is room. */
int yonder_array_append(struct yonder_array *array, const void *entry, size_t size);

/* Find an object whose home is up, and to which the caller has the MAY_* rights in @mask. */
int yonder_find_for_use(const char *name, u32 kind, int mask, struct yonder_descriptor *desc,
			char *why);

#endif /* _YONDER_API_ARGS_H */
