/* SPDX-License-Identifier: GPL-2.0-only */
/* Creating, dropping, changing and listing objects. Permissions are the caller's business. */
#ifndef _YONDER_ADMIN_CATALOG_H
#define _YONDER_ADMIN_CATALOG_H

#include "alloc/cache.h"
#include "cluster/lookup.h"
#include "object/object.h"

/* Write the first contents of a new index, in space from @alloc, and fill in @desc's super. */
typedef int yonder_format_fn(struct yonder_object *object, struct yonder_alloc_cache *alloc,
			     struct yonder_descriptor *desc);

/*
 * Create what @desc describes: its name, kind, lease policy, owner, mode and node size.
 * @on is the address of the one server to hold it, or empty. A region has no @format,
 * but a size, a stripe and perhaps rules of placement.
 */
int yonder_catalog_create(struct yonder_descriptor *desc, const char *on, yonder_format_fn *format,
			  char *why);

int yonder_catalog_drop(const struct yonder_descriptor *desc, char *why);

/* Change the owner and mode. Each of @uid, @gid and @mode may be YONDER_WIRE_UNCHANGED. */
int yonder_catalog_setattr(const struct yonder_descriptor *desc, u32 uid, u32 gid, u32 mode,
			   char *why);

/* Takes one entry of a listing, of @size bytes. An error ends the listing. */
typedef int yonder_emit_fn(struct yonder_array *array, const void *entry, size_t size);

/* Complete the sizes and the health in @desc. @emit, unless NULL, gets each struct yonder_share. */
int yonder_catalog_shares(struct yonder_descriptor *desc, yonder_emit_fn *emit,
			  struct yonder_array *array, char *why);

/* Emit a struct yonder_holder for each lease on an index. */
int yonder_catalog_holders(const struct yonder_descriptor *desc, yonder_emit_fn *emit,
			   struct yonder_array *array, char *why);

/* As YONDER_IOC_LIST: emit a struct yonder_object_info for each object, in the order of names. */
int yonder_catalog_list(struct yonder_list *request, yonder_emit_fn *emit);

#endif /* _YONDER_ADMIN_CATALOG_H */
