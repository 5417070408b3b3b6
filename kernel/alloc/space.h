/* SPDX-License-Identifier: GPL-2.0-only */
/* Moving space between an object's stash and the servers. */
#ifndef _YONDER_ALLOC_SPACE_H
#define _YONDER_ALLOC_SPACE_H

#include "object/object.h"

/* The stash's work item. */
void yonder_space_work(struct work_struct *work);

/* Return the whole stash, as far as its servers can be reached. */
int yonder_space_return(struct yonder_object *object, u64 deadline);
void yonder_space_return_locked(struct yonder_object *object, u64 deadline);

/* The same on QUIESCE, when no more may be asked for or returned afterwards. */
void yonder_space_quiesce(struct yonder_object *object);
/* Wait for the requests to allocate or free that are under way. */
void yonder_space_sync(struct yonder_object *object);

/* This host has freed memory, so a pool that was full may not be. */
void yonder_space_freed(void);

#endif /* _YONDER_ALLOC_SPACE_H */
