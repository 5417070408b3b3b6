/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeping up with the pool's members: this takes the steps that view.h's rules
 * choose. It happens by itself whenever news comes.
 */
#ifndef _YONDER_CLUSTER_SYNC_H
#define _YONDER_CLUSTER_SYNC_H

#include "cluster/members.h"
#include "cluster/view.h"

/*
 * Catch up now: learn the latest list, finish any change, and record which servers are
 * homes. Call it after a home has come, gone or moved, and not on the way to free memory.
 */
int yonder_members_sync(char *why);

/*
 * The servers to ask about a name, once this host has caught up and its first attempts
 * to connect have ended; or an ERR_PTR().
 */
struct yonder_members *yonder_members_get_synced(u64 deadline, char *why);

/*
 * Wait until every member has the same list, and it knows which of them are homes.
 * -EAGAIN if the members are no longer just those of @members.
 */
int yonder_members_confirm(const struct yonder_members *members, u64 deadline, char *why);

/* Have the list say that @peer is a home, as its news does. For a first home, all must be up. */
int yonder_members_record_home(const struct yonder_peer *peer, char *why);

/* yonder_members_sync(), once first attempts to connect have ended, or have had a few seconds. */
int yonder_members_catch_up(u64 deadline, char *why);

/* yonder_event_wait() for the members to agree, with a sentence for the time-out. */
int yonder_members_wait(unsigned long *seen, u64 deadline, char *why);

/* For a caller that has waited in vain for a snapshot with every member. Returns -EHOSTDOWN. */
static inline int yonder_members_out_of_reach(char *why)
{
	return yonder_why(why, -EHOSTDOWN,
			  "some member of the pool is out of reach; see 'yonder status'");
}

/* -EHOSTDOWN, naming it, if a server other than @spared is down. */
int yonder_members_all_up(const struct yonder_server *spared, char *why);

/* With the view locked: -EXDEV, saying why, if the server in @slot is refused. */
int yonder_members_explain(const struct yonder_view *view,
			   const struct yonder_view_slot *slot, char *why);

/* A reference to the server at @address, listed and with the intent to add it; or an ERR_PTR(). */
struct yonder_server *yonder_members_begin_add(const char *address, char *why);

/* Hear the list of a server that has just connected, and fail its link if it is refused. */
int yonder_members_up(struct yonder_server *server, struct yonder_conn *conn);

/* member_change.c: an operator's changes, for the whole pool. <linux/yonder.h> has the errors. */
int yonder_members_add(const char *address, char *why);
int yonder_members_remove(const char *address, bool force, char *why);
int yonder_members_accept_loss(char *why);

/* Start, and stop, catching up in the background after every event. */
void yonder_members_start(void);
void yonder_members_stop(void);

#endif /* _YONDER_CLUSTER_SYNC_H */
