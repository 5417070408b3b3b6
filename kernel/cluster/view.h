/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a host knows of the pool's members, and the rules that say what it does next.
 * All of it is pure, so it also runs in userspace, under a model of many hosts.
 *
 * The host believes in one list. It has a slot for each server that it tries to reach:
 * the members, and the seeds, which are the addresses in servers=.
 */
#ifndef _YONDER_CLUSTER_VIEW_H
#define _YONDER_CLUSTER_VIEW_H

#include "format/member_list.h"

/* What an operator has asked for. */
enum yonder_intent {
	YONDER_INTENT_NONE,
	YONDER_INTENT_ADD,
	YONDER_INTENT_REMOVE,
	YONDER_INTENT_FORCE,
};

/**
 * struct yonder_view_slot - a server that this host tries to reach
 * @addr: where
 * @seed: servers= names it
 * @up: it is connected
 * @intent: what is to become of it
 * @id: of the server that last answered there, or zero
 * @member_id: of the last one there that was a member
 * @twin: unless zero, the id that it answers with, and that another slot has
 * @news: from its latest message, while it is up
 * @maybe_dead: The list has given its address to another server since it last answered.
 *	Its connection takes a term to fail, and it must not get its place back meanwhile.
 * @names_checked: since it came up, the names that it holds were found free in the pool
 * @clash: a name that it holds, and that the pool has for another object; or empty
 * @list: its own, as last heard
 */
struct yonder_view_slot {
	struct yonder_wire_endpoint addr;
	bool seed;
	bool up;
	enum yonder_intent intent;
	u64 id;
	u64 member_id;
	u64 twin;
	u32 news;
	bool maybe_dead;
	bool names_checked;
	char clash[YONDER_NAME_MAX + 1];
	struct yonder_wire_members list;
};

/**
 * struct yonder_view - one host's view
 * @list: the latest that it has heard of its pool
 * @superseded: the one before, if another pool has taken the place of all its members
 * @slots: NULL where there is no server
 * @in_use: a name has been looked up or created
 * @accept_loss: an operator wants the recorded losses forgotten
 */
struct yonder_view {
	struct yonder_wire_members list;
	struct yonder_wire_members superseded;
	struct yonder_view_slot *slots[YONDER_SERVERS_MAX];
	bool in_use;
	bool accept_loss;
};

/* The first slot at or after *@nr, which is moved to it; or NULL. */
static inline struct yonder_view_slot *yonder_view_seek(const struct yonder_view *view,
							unsigned int *nr)
{
	while (*nr < YONDER_SERVERS_MAX && !view->slots[*nr])
		++*nr;
	return *nr < YONDER_SERVERS_MAX ? view->slots[*nr] : NULL;
}

#define yonder_for_each_slot(slot, nr, view) \
	for (nr = 0; (slot = yonder_view_seek(view, &(nr))); (nr)++)

/* What a server that has answered is to this host's pool. */
enum yonder_standing {
	YONDER_STANDING_JOINED,		/* a member, by its own list too */
	YONDER_STANDING_JOINING,	/* a member that has yet to get the list */
	YONDER_STANDING_CANDIDATE,	/* it may be made a member */
	/* The rest are refused. */
	YONDER_STANDING_FOREIGN,	/* it belongs to another pool */
	YONDER_STANDING_EXPELLED,	/* it was taken out, and has come back with data */
	YONDER_STANDING_CLASHING,	/* see @clash */
};

enum yonder_view_action {
	YONDER_VIEW_DONE,
	YONDER_VIEW_ASK,		/* fetch the server's list, for yonder_view_hear() */
	YONDER_VIEW_ADD_SLOT,		/* make a slot for @addr */
	YONDER_VIEW_REMOVE_SLOT,
	YONDER_VIEW_DISCONNECT,
	YONDER_VIEW_CHECK_NAMES,	/* set @names_checked or @clash */
	YONDER_VIEW_SET,		/* send @set, and on success call yonder_view_stored() */
};

/**
 * struct yonder_view_step - the next thing to do
 * @action: what
 * @nr: to which slot
 * @addr: for YONDER_VIEW_ADD_SLOT
 * @base: the stamp of the host's list when the step was chosen
 * @set: for YONDER_VIEW_SET
 */
struct yonder_view_step {
	enum yonder_view_action action;
	unsigned int nr;
	struct yonder_wire_endpoint addr;
	__le32 base;
	struct yonder_wire_set_members set;
};

/* view.c */

/* Server @id has answered in slot @nr, with @news and a sound @list. The host may adopt that. */
void yonder_view_hear(struct yonder_view *view, unsigned int nr, u64 id, u32 news,
		      const struct yonder_wire_members *list);

/* The server in the slot of @step has taken the list that the step sent. */
void yonder_view_stored(struct yonder_view *view, const struct yonder_view_step *step);

enum yonder_standing yonder_view_standing(const struct yonder_view *view,
					  const struct yonder_view_slot *slot);

/* The slot through which @member is reached, or NULL. Another server may answer there now. */
const struct yonder_view_slot *yonder_view_slot_of(const struct yonder_view *view,
						   const struct yonder_wire_member *member);

/* The slot with the address @addr, or NULL. */
const struct yonder_view_slot *yonder_view_slot_at(const struct yonder_view *view,
						   const struct yonder_wire_endpoint *addr);

/* Whether the host has a slot for every member of @list. */
bool yonder_view_has_slots(const struct yonder_view *view, const struct yonder_wire_members *list);

/* Whether what server @id held is known to be out of the pool for good. It was at @addr. */
bool yonder_view_is_gone(const struct yonder_view *view, u64 id,
			 const struct yonder_wire_endpoint *addr);

/* Whether the server in @slot is being added by this host, and is no member yet. */
static inline bool yonder_view_is_applicant(const struct yonder_view *view,
					    const struct yonder_view_slot *slot)
{
	return slot->intent == YONDER_INTENT_ADD && !slot->seed &&
	       !yonder_list_member(&view->list, slot->id);
}

/* Whether new segments and homes may go to the server in @slot. */
bool yonder_view_may_hold(const struct yonder_view *view, const struct yonder_view_slot *slot);

/* Whether the server in @slot has names that have yet to be checked against the pool's. */
bool yonder_view_is_unchecked(const struct yonder_view *view, const struct yonder_view_slot *slot);

/* Whether the server in @slot has to be asked: for the list that its news names, or if it lives. */
static inline bool yonder_view_is_stale(const struct yonder_view_slot *slot)
{
	return slot->up && (slot->maybe_dead ||
			    (slot->news & YONDER_NEWS_STAMP) != le32_to_cpu(slot->list.stamp));
}

/* Whether no server that is up has unheard news, and every member has a slot. */
bool yonder_view_is_current(const struct yonder_view *view);

/* Whether there is a list, and all but applicants are up and have it. */
bool yonder_view_is_agreed(const struct yonder_view *view);

/* view_step.c */

/* Choose the next @step. This adopts a list itself only if the last member has been given up. */
void yonder_view_next(struct yonder_view *view, struct yonder_view_step *step);

#endif /* _YONDER_CLUSTER_VIEW_H */
