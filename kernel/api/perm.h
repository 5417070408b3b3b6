/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Who may do what to an object, by the rules of files. The pool records the ids
 * of the initial user namespace, as an NFS server does.
 */
#ifndef _YONDER_API_PERM_H
#define _YONDER_API_PERM_H

#include <linux/yonder.h>

/* Give a new object to the caller, with @mode less the umask. */
void yonder_perm_init(struct yonder_object_info *info, u32 mode);

/* Check that the caller has the rights in @mask, of MAY_READ and MAY_WRITE. */
int yonder_perm_access(const struct yonder_object_info *info, int mask, char *why);
int yonder_perm_drop(const struct yonder_object_info *info, char *why);
/* Check that a region is private to the caller, as its users could bypass a disk's filesystem. */
int yonder_perm_attach(const struct yonder_object_info *info, char *why);
/* Check a change of owner or mode, and turn its ids from the caller's into the pool's. */
int yonder_perm_setattr(const struct yonder_object_info *info, struct yonder_setattr *attr);

/* Whether @attr, with the pool's ids, would let anyone but the present owner use the object. */
bool yonder_perm_shares(const struct yonder_object_info *info, const struct yonder_setattr *attr);

/* Turn the ids in @info from the pool's into the caller's. */
void yonder_perm_show(struct yonder_object_info *info);

#endif /* _YONDER_API_PERM_H */
