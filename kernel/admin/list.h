/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports on objects: which there are, where their memory is, who has leases. */
#ifndef _YONDER_ADMIN_LIST_H
#define _YONDER_ADMIN_LIST_H

#include "object/object.h"

/* Servers that have come back empty have a share too. */
#define YONDER_SHARES_MAX	(4 * YONDER_SERVERS_MAX)

/*
 * Each calls @emit for every entry, until that fails. A survey completes the
 * sizes and the health in @desc, and @emit may be NULL.
 */
int yonder_catalog_shares(struct yonder_descriptor *desc,
			  int (*emit)(const void *share, void *arg), void *arg, char *why);
int yonder_catalog_holders(const struct yonder_descriptor *desc,
			   int (*emit)(const void *holder, void *arg), void *arg, char *why);

/* Emits struct yonder_object_info by name. With @partial, @why names a silent server. */
int yonder_catalog_list(u32 kind, int (*emit)(const void *info, void *arg), void *arg,
			bool *partial, char *why);

#endif /* _YONDER_ADMIN_LIST_H */
