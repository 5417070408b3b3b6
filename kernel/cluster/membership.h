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

/* The same, for one who changes what yonder_view_next() would say. */
struct yonder_view *yonder_membership_edit(void);

/* With the view locked: yonder_view_next(), unless nothing has changed since it was done. */
void yonder_membership_next(struct yonder_view_step *step);

/* With the view locked: the server in slot @nr, which is not empty. */
struct yonder_server *yonder_membership_server(unsigned int nr);

int yonder_membership_added(struct yonder_server *server);
void yonder_membership_removed(struct yonder_server *server);

/* Whether new segments and homes may go to @server. */
bool yonder_membership_may_hold(const struct yonder_server *server);

/* Whether @server is being added by this host, and is no member yet. */
bool yonder_membership_is_applicant(const struct yonder_server *server);

/* Whether @server has names that have yet to be checked against the pool's. */
bool yonder_membership_is_unvetted(const struct yonder_server *server);

/* Whether @id is a member that is not reached through @server, which has its old address. */
bool yonder_membership_is_elsewhere(u64 id, const struct yonder_server *server);

/* Whether the server @id, which was at @address, is out of the pool for good. */
bool yonder_membership_is_gone(u64 id, const char *address);

/* The @nr'th server that was lost with objects, and that nobody has accepted; or false. */
bool yonder_membership_loss(unsigned int nr, struct yonder_server_info *info);

#endif /* _YONDER_CLUSTER_MEMBERSHIP_H */
