// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a host does next about the members. Each rule returns whether it has filled in
 * the step, and may take it that no earlier rule had anything to do.
 */

#include <linux/random.h>

#include "cluster/view.h"

static bool choose(struct yonder_view_step *step, enum yonder_view_action action, unsigned int nr)
{
	step->action = action;
	step->nr = nr;
	return true;
}

/* Send the list that is in @step already. */
static bool choose_set(const struct yonder_view *view, struct yonder_view_step *step,
		       unsigned int nr)
{
	step->set.news = cpu_to_le32(view->slots[nr]->news);
	return choose(step, YONDER_VIEW_SET, nr);
}

static bool is_up_as(const struct yonder_view *view, const struct yonder_view_slot *slot,
		     enum yonder_standing standing)
{
	return slot && slot->up && yonder_view_standing(view, slot) == standing;
}

/* The member that is reached through @slot, or NULL. */
static const struct yonder_wire_member *member_of(const struct yonder_view *view,
						  const struct yonder_view_slot *slot)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, &view->list)
		if (yonder_view_slot_of(view, member) == slot)
			return member;
	return NULL;
}

static bool ask_for_news(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (yonder_view_is_stale(slot))
			return choose(step, YONDER_VIEW_ASK, nr);
	return false;
}

/* Whether @slot and another reach one server, of which the pool knows the other's address. */
static bool is_alias(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	const struct yonder_view_slot *other;
	unsigned int nr;

	yonder_for_each_slot(other, nr, view)
		if (other != slot && slot->id && other->twin == slot->id &&
		    member_of(view, other))
			return true;
	return slot->twin && yonder_list_member(&view->list, slot->twin);
}

/* Whether the server that was in @slot has answered at an address that is being added. */
static bool has_moved(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	const struct yonder_view_slot *other;
	unsigned int nr;

	yonder_for_each_slot(other, nr, view)
		if (other->intent == YONDER_INTENT_ADD && other->twin && other->twin == slot->id)
			return true;
	return false;
}

/* Whether @slot is at the address of a member that is reached through another. */
static bool is_displaced(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	return !member_of(view, slot) && yonder_list_member_at(&view->list, &slot->addr);
}

static bool is_wanted(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	const struct yonder_wire_members *list = &view->list;
	bool retired = yonder_list_retires(list, &slot->addr);

	if (slot->intent == YONDER_INTENT_ADD)
		return true;
	if (member_of(view, slot))
		return slot->up || !(retired || has_moved(view, slot));
	/* Two members may have changed places. */
	if (is_displaced(view, slot))
		return !yonder_view_has_slots(view, list);
	if (!slot->seed || retired || is_alias(view, slot))
		return false;
	return !yonder_entry_is(yonder_list_entry(list, slot->id), YONDER_MEMBER_GONE);
}

static bool update_slots(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;
	unsigned int nr, count = 0;

	yonder_for_each_slot(slot, nr, view) {
		if (!is_wanted(view, slot))
			return choose(step, YONDER_VIEW_REMOVE_SLOT, nr);
		if (slot->up && yonder_view_standing(view, slot) >= YONDER_STANDING_FOREIGN)
			return choose(step, YONDER_VIEW_DISCONNECT, nr);
		count++;
	}
	yonder_for_each_member(member, &view->list) {
		if (yonder_view_slot_of(view, member) || yonder_view_slot_at(view, &member->addr) ||
		    count == YONDER_SERVERS_MAX)
			continue;
		step->addr = member->addr;
		return choose(step, YONDER_VIEW_ADD_SLOT, 0);
	}
	return false;
}

static bool finish_change(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		if (!is_up_as(view, slot, YONDER_STANDING_JOINED) ||
		    slot->list.stamp == view->list.stamp)
			continue;
		step->set.list = view->list;
		return choose_set(view, step, nr);
	}
	return false;
}

/* Whether every member is up, or has an empty or returning server in its place. */
static bool all_are_here(const struct yonder_view *view)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;

	yonder_for_each_member(member, &view->list) {
		slot = yonder_view_slot_of(view, member);
		if (!slot || !slot->up)
			return false;
	}
	return true;
}

static bool needs_names_checked(const struct yonder_view_slot *slot)
{
	return slot->news & YONDER_NEWS_HOLDS && !slot->names_checked;
}

/* Nothing is placed on a newcomer before this, so a change that loses leaves nothing on one. */
static bool send_to_joiner(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;
	bool founder;

	yonder_for_each_slot(slot, nr, view) {
		if (!is_up_as(view, slot, YONDER_STANDING_JOINING))
			continue;
		founder = le64_to_cpu(yonder_list_member(&view->list, slot->id)->since) == 1;
		if (!founder && needs_names_checked(slot))
			return choose(step, YONDER_VIEW_CHECK_NAMES, nr);
		step->set.list = view->list;
		return choose_set(view, step, nr);
	}
	return false;
}

static __le64 new_pool_id(void)
{
	return cpu_to_le64(get_random_u64() ?: 1);
}

/* Start the list that follows the host's, in @step. */
static struct yonder_wire_members *draft(const struct yonder_view *view,
					 struct yonder_view_step *step, u64 epochs)
{
	struct yonder_wire_members *list = &step->set.list;

	*list = view->list;
	list->epoch = cpu_to_le64(le64_to_cpu(list->epoch) + epochs);
	while (!list->stamp || list->stamp == view->list.stamp)
		list->stamp = cpu_to_le32(get_random_u32() & YONDER_NEWS_STAMP);
	return list;
}

/* Of the servers that are up with @standing and are members by @list, that with the lowest id. */
static int find_lowest(const struct yonder_view *view, const struct yonder_wire_members *list,
		       enum yonder_standing standing)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;
	int lowest = -1;

	yonder_for_each_slot(slot, nr, view)
		if (is_up_as(view, slot, standing) && yonder_list_member(list, slot->id) &&
		    (lowest < 0 || slot->id < view->slots[lowest]->id))
			lowest = nr;
	return lowest;
}

/*
 * Make the drafted change at a member. With none left, nothing shows that the host's
 * list was the latest, so it starts a new pool and can outrank no list of the old one.
 */
static bool propose(const struct yonder_view *view, struct yonder_view_step *step)
{
	struct yonder_wire_members *list = &step->set.list;
	int nr = find_lowest(view, list, YONDER_STANDING_JOINED);

	if (nr >= 0)
		return choose_set(view, step, nr);

	nr = find_lowest(view, list, YONDER_STANDING_CANDIDATE);
	if (nr < 0)
		nr = find_lowest(view, list, YONDER_STANDING_JOINING);
	if (nr < 0)
		return false;
	/* One that returns with its data knows which pool it is. */
	if (view->slots[nr]->news & YONDER_NEWS_HOLDS && view->slots[nr]->list.pool)
		return choose_set(view, step, nr);
	list->pool = new_pool_id();
	return choose_set(view, step, nr);
}

static u16 home_flag(const struct yonder_view_slot *slot)
{
	return slot->news & YONDER_NEWS_HOME ? YONDER_MEMBER_HOME : 0;
}

/* Whether the server in @slot is to become a member. */
static bool is_entering(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	return is_up_as(view, slot, YONDER_STANDING_CANDIDATE) &&
	       slot->intent != YONDER_INTENT_FORCE && !is_displaced(view, slot);
}

static void enter(const struct yonder_view *view, struct yonder_wire_members *list,
		  const struct yonder_view_slot *slot)
{
	const struct yonder_wire_member *old = member_of(view, slot);

	if (old)
		yonder_list_flag(list, le64_to_cpu(old->id), YONDER_MEMBER_REPLACED, 0);
	yonder_list_put(list, slot->id, old ? &old->addr : &slot->addr, home_flag(slot));
}

static bool is_forced(const struct yonder_view_slot *slot)
{
	return slot->intent == YONDER_INTENT_FORCE && !slot->up;
}

/* Whether every slot is up, is being given up, or is only being added. */
static bool all_are_accounted_for(const struct yonder_view *view)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (!slot->up && !is_forced(slot) && !yonder_view_is_applicant(view, slot))
			return false;
	return true;
}

static bool force_out(struct yonder_view *view, struct yonder_view_step *step)
{
	bool witnessed = find_lowest(view, &view->list, YONDER_STANDING_JOINED) >= 0;
	struct yonder_wire_members *list = NULL;
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;
	unsigned int nr;

	if (!witnessed && !all_are_accounted_for(view))
		return false;
	yonder_for_each_slot(slot, nr, view) {
		if (!is_forced(slot) || is_displaced(view, slot))
			continue;
		/* A pool's first members are known by their epoch of one. */
		if (!list)
			list = draft(view, step, view->list.pool ? 2 : 1);
		member = member_of(view, slot);
		if (member)
			yonder_list_flag(list, le64_to_cpu(member->id), YONDER_MEMBER_FORCED, 0);
		if (!member || !yonder_endpoint_equal(&member->addr, &slot->addr))
			yonder_list_put(list, 0, &slot->addr, YONDER_MEMBER_FORCED);
	}
	if (!list)
		return false;

	yonder_for_each_slot(slot, nr, view)
		if (!witnessed && is_entering(view, slot))
			enter(view, list, slot);
	if (propose(view, step))
		return true;

	/* No server is left to tell. */
	if (!list->pool)
		list->pool = new_pool_id();
	view->list = *list;
	return update_slots(view, step);
}

static bool admit(const struct yonder_view *view, struct yonder_view_step *step)
{
	bool founding = !yonder_list_count_members(&view->list);
	struct yonder_wire_members *list = NULL;
	const struct yonder_view_slot *slot;
	unsigned int nr;

	/* The seed that is missing may have the list. */
	if (founding && !all_are_accounted_for(view))
		return false;
	yonder_for_each_slot(slot, nr, view) {
		if (!is_entering(view, slot))
			continue;
		if (!founding && needs_names_checked(slot))
			return choose(step, YONDER_VIEW_CHECK_NAMES, nr);
		if (!list)
			list = draft(view, step, 1);
		enter(view, list, slot);
	}
	return list && propose(view, step);
}

/* The change is made at the server that it is about, so that its news is still true. */
static bool note_homes(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		member = yonder_list_member(&view->list, slot->id);
		if (!member || yonder_entry_is(member, YONDER_MEMBER_HOME) == !!home_flag(slot))
			continue;
		yonder_list_flag(draft(view, step, 1), slot->id, home_flag(slot),
				 YONDER_MEMBER_HOME);
		return choose_set(view, step, nr);
	}
	return false;
}

/* Another host has made a pool of servers that it did not know to have lost anything. */
static bool carry_losses(struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_wire_member *entry;
	struct yonder_wire_members *list = NULL;

	yonder_for_each_entry(entry, &view->superseded) {
		if (!yonder_entry_is(entry, YONDER_MEMBER_HOME) ||
		    yonder_list_entry(&view->list, le64_to_cpu(entry->id)))
			continue;
		if (!list)
			list = draft(view, step, 1);
		yonder_list_put(list, le64_to_cpu(entry->id), &entry->addr,
				YONDER_MEMBER_REPLACED | YONDER_MEMBER_HOME);
	}
	if (!list)
		view->superseded.count = 0;
	return list && propose(view, step);
}

/* The server that leaves takes the change first, and only if it is still empty. */
static bool let_leave(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		if (slot->intent != YONDER_INTENT_REMOVE || slot->news & YONDER_NEWS_HOLDS ||
		    !is_up_as(view, slot, YONDER_STANDING_JOINED))
			continue;
		yonder_list_flag(draft(view, step, 1), slot->id, YONDER_MEMBER_REMOVED, 0);
		return choose_set(view, step, nr);
	}
	return false;
}

/* Adding a member under another address gives it that one. */
static bool renumber(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;
	struct yonder_wire_members *list;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		member = yonder_list_member(&view->list, slot->id);
		if (slot->intent != YONDER_INTENT_ADD || !member ||
		    yonder_list_member_at(&view->list, &slot->addr))
			continue;
		list = draft(view, step, 1);
		yonder_list_put(list, slot->id, &slot->addr, le16_to_cpu(member->flags));
		yonder_list_put(list, 0, &member->addr, YONDER_MEMBER_REMOVED);
		return propose(view, step);
	}
	return false;
}

static bool accept_loss(const struct yonder_view *view, struct yonder_view_step *step)
{
	const struct yonder_wire_member *entry;
	struct yonder_wire_members *list = NULL;

	yonder_for_each_entry(entry, &view->list) {
		if (!yonder_entry_is_loss(entry))
			continue;
		if (!list)
			list = draft(view, step, 1);
		yonder_list_flag(list, le64_to_cpu(entry->id), 0, YONDER_MEMBER_HOME);
	}
	return list && propose(view, step);
}

void yonder_view_next(struct yonder_view *view, struct yonder_view_step *step)
{
	step->action = YONDER_VIEW_DONE;
	step->base = view->list.stamp;
	if (ask_for_news(view, step) || update_slots(view, step) ||
	    finish_change(view, step) || force_out(view, step))
		return;
	if (!all_are_here(view))
		return;
	if (send_to_joiner(view, step) || admit(view, step) || note_homes(view, step) ||
	    carry_losses(view, step) || let_leave(view, step) || renumber(view, step))
		return;
	if (view->accept_loss)
		accept_loss(view, step);
}
