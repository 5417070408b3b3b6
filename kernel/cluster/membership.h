/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * This host's view of the pool, kept in step with its connections. Nothing here
 * waits for a server or holds a lock while it allocates, so any path may ask.
 */
#ifndef _YONDER_CLUSTER_MEMBERSHIP_H
#define _YONDER_CLUSTER_MEMBERSHIP_H

#include "cluster/server.h"
#include "cluster/view.h"

/* The view, locked and brought up to date with what the connections have heard. */
struct yonder_view *yonder_membership_lock(void);
void yonder_membership_unlock(void);

/* Lock the view in order to change something that yonder_view_next() depends on. */
struct yonder_view *yonder_membership_edit(void);

/* With the view locked: yonder_view_next(), skipped if the view is as when it last said DONE. */
void yonder_membership_next(struct yonder_view_step *step);

static inline struct yonder_server *yonder_slot_server(const struct yonder_view_slot *slot)
{
	return container_of(slot, struct yonder_server, view);
}

/* How many slots the view has. That stays true only while it is locked. */
unsigned int yonder_membership_count(void);

/* The list of servers has changed: slot @nr is now @slot, or empty. */
void yonder_membership_set_slot(unsigned int nr, struct yonder_view_slot *slot);

/* Whether the pool would take the server @id back, with its old data. */
bool yonder_membership_may_return(u64 id);

/* The @nr'th server that was lost with objects, and that nobody has accepted; or false. */
bool yonder_membership_loss(unsigned int nr, struct yonder_server_info *info);

#endif /* _YONDER_CLUSTER_MEMBERSHIP_H */
