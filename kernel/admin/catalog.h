/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The names of the pool. No one server knows them all, so each question goes
 * round the servers. Permissions are the caller's business.
 */
#ifndef _YONDER_ADMIN_CATALOG_H
#define _YONDER_ADMIN_CATALOG_H

#include "alloc/cache.h"
#include "object/object.h"

/* -EINVAL or -ENAMETOOLONG unless the YONDER_NAME_MAX + 1 bytes hold a name. */
int yonder_name_check(const char *name, char *why);

const char *yonder_kind_name(u32 kind);

/*
 * Check what @peer has said of an object, and fill in @desc. Its health is OK
 * if that is the home, and else LOST until the caller knows better.
 */
int yonder_descriptor_decode(struct yonder_descriptor *desc, const struct yonder_peer *peer,
			     const struct yonder_wire_object *wire, char *why);
/* Of an object that its home has not described: find out why not. */
void yonder_descriptor_orphan(struct yonder_descriptor *desc);

/*
 * Find @name, of @kind or with zero of any. Succeeds also if only segments of
 * it are found, and then its health is UNREACHABLE or LOST.
 */
int yonder_catalog_peek(const char *name, u32 kind, struct yonder_descriptor *desc, char *why);

/* The same, but it waits up to io_timeout for a server that is needed, and then fails. */
int yonder_catalog_find(const char *name, u32 kind, struct yonder_descriptor *desc, char *why);

/* Fail, naming the cause, unless the home has described the object. */
int yonder_catalog_need_home(const struct yonder_descriptor *desc, char *why);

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

/* Send @rpc to the home of @desc. */
int yonder_catalog_ask_home(const struct yonder_descriptor *desc, struct yonder_rpc *rpc,
			    char *why);

#endif /* _YONDER_ADMIN_CATALOG_H */
