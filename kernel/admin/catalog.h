/* SPDX-License-Identifier: GPL-2.0-only */
/* Creating, dropping and changing the pool's objects. Permissions are the caller's business. */
#ifndef _YONDER_ADMIN_CATALOG_H
#define _YONDER_ADMIN_CATALOG_H

#include "alloc/cache.h"
#include "cluster/lookup.h"
#include "object/object.h"

/* Write the first contents of a new index, in space from @alloc, and fill in @desc's super. */
typedef int yonder_format_fn(struct yonder_object *object, struct yonder_alloc_cache *alloc,
			     struct yonder_descriptor *desc);

/*
 * Create what @desc describes: its name, kind, lease policy, owner, mode and
 * node size. @on is the address of the one server to hold it, or empty. @format
 * gives an index its first contents, and fills in the descriptor's @super. A
 * region has none, but a size, a stripe and perhaps rules of placement.
 */
int yonder_catalog_create(struct yonder_descriptor *desc, const char *on,
			  yonder_format_fn *format,
			  char *why);

int yonder_catalog_drop(const struct yonder_descriptor *desc, char *why);

/* Each of the three may be YONDER_WIRE_UNCHANGED. */
int yonder_catalog_setattr(const struct yonder_descriptor *desc, u32 uid, u32 gid, u32 mode,
			   char *why);

#endif /* _YONDER_ADMIN_CATALOG_H */
