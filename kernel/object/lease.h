/* SPDX-License-Identifier: GPL-2.0-only */
/* Asking the home for leases, and telling it how they are used. */
#ifndef _YONDER_OBJECT_LEASE_H
#define _YONDER_OBJECT_LEASE_H

#include "object/object.h"

/* Take @range at @mode, and keep the object open for its sake; or give it up. */
int yonder_lease_set(struct yonder_object *object, const struct yonder_range *range, u32 mode,
		     char *why);

/* Tell the home whether the object has been read or written since the last call. */
void yonder_lease_report(struct yonder_object *object);

#endif /* _YONDER_OBJECT_LEASE_H */
