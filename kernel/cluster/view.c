// SPDX-License-Identifier: GPL-2.0-only
/* Which list a host believes, and what each server is by that list. */

#include "cluster/view.h"

/* How much would be given up with a list. */
enum weight {
	WEIGHT_NONE,
	WEIGHT_LOSS,		/* the record of a loss */
	WEIGHT_OBJECTS,
};

static enum weight weigh(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *entry;
	enum weight weight = WEIGHT_NONE;

	yonder_for_each_entry(entry, list) {
		if (!yonder_entry_is(entry, YONDER_MEMBER_HOME))
			continue;
		if (!yonder_entry_is(entry, YONDER_MEMBER_FORMER))
			return WEIGHT_OBJECTS;
		weight = WEIGHT_LOSS;
	}
	return weight;
}

/* By the id first: a host may reach a member at another of its addresses. */
const struct yonder_view_slot *yonder_view_slot_of(const struct yonder_view *view,
						   const struct yonder_wire_member *member)
{
	const struct yonder_view_slot *slot, *found = NULL;
	u64 id = le64_to_cpu(member->id);
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		if (slot->id == id)
			return slot;
		if (slot->member_id != id &&
		    (found || !yonder_endpoint_equal(&slot->addr, &member->addr)))
			continue;
		if (!yonder_list_member(&view->list, slot->id))
			found = slot;
	}
	return found;
}

const struct yonder_view_slot *yonder_view_slot_at(const struct yonder_view *view,
						   const struct yonder_wire_endpoint *addr)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (yonder_endpoint_equal(&slot->addr, addr))
			break;
	return slot;
}

bool yonder_view_has_slots(const struct yonder_view *view, const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, list)
		if (!yonder_view_slot_of(view, member))
			return false;
	return true;
}

/* Whether @new was made from @old, once all its members had gone. That holds if it has none. */
static bool descends(const struct yonder_wire_members *new, const struct yonder_wire_members *old)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, old)
		if (!yonder_entry_is(yonder_list_entry(new, le64_to_cpu(member->id)),
				     YONDER_MEMBER_FORMER))
			return false;
	return true;
}

/* Whether the server in @slot is blank, or has been given up here or by @theirs. */
static bool is_vacant(const struct yonder_view_slot *slot, const struct yonder_wire_members *theirs)
{
	if (slot->up)
		return !slot->list.pool && !(slot->news & YONDER_NEWS_HOLDS);
	return slot->intent == YONDER_INTENT_FORCE ||
	       yonder_list_former_at(theirs, &slot->addr, YONDER_MEMBER_FORCED);
}

/* Whether the pool of @theirs now answers for all that is left of the host's members. */
static bool is_taken_over(const struct yonder_view *view, const struct yonder_wire_members *theirs)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;
	bool any = false;

	yonder_for_each_member(member, &view->list) {
		slot = yonder_view_slot_of(view, member);
		if (slot && slot->list.pool == theirs->pool)
			any = true;
		else if (!slot || !is_vacant(slot, theirs))
			return false;
	}
	return any || !yonder_list_count_members(&view->list);
}

/*
 * Whether @theirs was made from the host's list, and kept just the members that were still
 * joining. Those have gone over to it, and it knows the rest for former members.
 */
static bool kept_newcomers(const struct yonder_view *view, const struct yonder_wire_members *theirs)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;
	bool any_former = false;

	yonder_for_each_member(member, &view->list) {
		slot = yonder_view_slot_of(view, member);
		if (yonder_entry_is(yonder_list_entry(theirs, le64_to_cpu(member->id)),
				    YONDER_MEMBER_FORMER))
			any_former = true;
		else if (!slot || slot->id != le64_to_cpu(member->id) ||
			 slot->list.pool != theirs->pool)
			return false;
	}
	return any_former;
}

/* Whether both lists lay claim to some server, as when two hosts found a pool at once. */
static bool overlaps(const struct yonder_view *view, const struct yonder_wire_members *theirs)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, theirs)
		if (yonder_list_member(&view->list, le64_to_cpu(member->id)) ||
		    yonder_list_member_at(&view->list, &member->addr))
			return true;
	return false;
}

static bool all_are_seeds(const struct yonder_view *view)
{
	const struct yonder_wire_member *member;
	const struct yonder_view_slot *slot;

	yonder_for_each_member(member, &view->list) {
		slot = yonder_view_slot_of(view, member);
		if (!slot || !slot->seed)
			return false;
	}
	return true;
}

/* For two lists of one weight. */
static bool outranks(const struct yonder_wire_members *a, const struct yonder_wire_members *b)
{
	unsigned int in_a = yonder_list_count_members(a), in_b = yonder_list_count_members(b);

	return in_a != in_b ? in_a > in_b : le64_to_cpu(a->pool) < le64_to_cpu(b->pool);
}

static bool is_first_seed_heard(const struct yonder_view *view,
				const struct yonder_view_slot *speaker)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (slot == speaker || slot->list.pool == view->list.pool)
			return slot == speaker && slot->seed;
	return false;
}

/* Hosts that see the same two pools must choose alike, or each would undo the other's work. */
static bool prefers_pool_of(const struct yonder_view *view, const struct yonder_view_slot *speaker)
{
	const struct yonder_wire_members *mine = &view->list, *theirs = &speaker->list;
	enum weight my_weight = weigh(mine), their_weight = weigh(theirs);

	if (descends(mine, theirs))
		return false;
	if (descends(theirs, mine) || kept_newcomers(view, theirs))
		return true;
	if (speaker->intent == YONDER_INTENT_ADD || their_weight < my_weight)
		return false;
	if (is_taken_over(view, theirs))
		return true;
	if (my_weight == WEIGHT_OBJECTS)
		return !view->in_use && is_first_seed_heard(view, speaker);
	if (!overlaps(view, theirs) && !all_are_seeds(view))
		return false;
	return their_weight > my_weight || outranks(theirs, mine);
}

static bool should_adopt(const struct yonder_view *view, const struct yonder_view_slot *speaker)
{
	const struct yonder_wire_members *mine = &view->list, *theirs = &speaker->list;

	if (yonder_entry_is(yonder_list_entry(mine, speaker->id), YONDER_MEMBER_FORCED))
		return false;
	if (theirs->pool == mine->pool)
		return yonder_list_is_later(theirs, mine);
	return prefers_pool_of(view, speaker);
}

static void note_members(struct yonder_view *view)
{
	struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		if (slot->member_id == slot->id || !yonder_list_member(&view->list, slot->id))
			continue;
		slot->member_id = slot->id;
		/* Until now, other hosts could create names without asking it. */
		slot->names_checked = false;
	}
}

/* Whether the list has another member at the address of the server in @slot. */
static bool is_replaced(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	return !yonder_list_member(&view->list, slot->id) &&
	       yonder_list_member_at(&view->list, &slot->addr);
}

void yonder_view_hear(struct yonder_view *view, unsigned int nr, u64 id, u32 news,
		      const struct yonder_wire_members *list)
{
	struct yonder_view_slot *slot = view->slots[nr], *speaker = slot;
	__le32 stamp = view->list.stamp;

	slot->id = id;
	slot->maybe_dead = false;
	slot->twin = 0;
	slot->news = news;
	slot->list = *list;
	if (should_adopt(view, slot)) {
		if (list->pool != view->list.pool && is_taken_over(view, list))
			view->superseded = view->list;
		view->list = *list;
	}
	/* If that was another pool's, a server that spoke earlier may have a later one. */
	yonder_for_each_slot(slot, nr, view)
		if (slot->list.pool == view->list.pool && should_adopt(view, slot))
			view->list = slot->list;
	yonder_for_each_slot(slot, nr, view)
		if (view->list.stamp != stamp && slot != speaker && is_replaced(view, slot))
			slot->maybe_dead = true;
	note_members(view);
}

void yonder_view_stored(struct yonder_view *view, const struct yonder_view_step *step)
{
	struct yonder_view_slot *slot = view->slots[step->nr];
	u32 news = (le32_to_cpu(step->set.news) & ~YONDER_NEWS_STAMP) |
		   le32_to_cpu(step->set.list.stamp);

	if (view->list.stamp == step->base)
		view->list = step->set.list;
	yonder_view_hear(view, step->nr, slot->id, news, &step->set.list);
}

/* Whether a server with a list of another pool would be missed there. */
static bool is_bound(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	const struct yonder_wire_members *theirs = &slot->list;
	const struct yonder_wire_member *entry = yonder_list_entry(theirs, slot->id);

	/* Unless the host's pool is what became of its own, when all the members had been lost. */
	if (slot->news & YONDER_NEWS_HOLDS)
		return !yonder_list_covers(&view->list, theirs);
	if (yonder_entry_is(entry, YONDER_MEMBER_GONE) || yonder_list_retires(theirs, &slot->addr))
		return false;
	if (descends(&view->list, theirs))
		return false;
	/* It has lost its memory, and kept a list that the host's has since taken the place of. */
	if (!entry && yonder_list_member(&view->list, slot->id))
		return false;
	if (weigh(theirs) == WEIGHT_OBJECTS)
		return true;
	return !overlaps(view, theirs) && !yonder_view_has_slots(view, theirs);
}

enum yonder_standing yonder_view_standing(const struct yonder_view *view,
					  const struct yonder_view_slot *slot)
{
	const struct yonder_wire_members *mine = &view->list, *theirs = &slot->list;
	const struct yonder_wire_member *entry = yonder_list_entry(mine, slot->id);
	bool member = yonder_list_member(mine, slot->id);

	if (theirs->pool && theirs->pool != mine->pool && is_bound(view, slot))
		return YONDER_STANDING_FOREIGN;
	if (member && theirs->pool == mine->pool &&
	    le64_to_cpu(theirs->epoch) >= le64_to_cpu(entry->since))
		return YONDER_STANDING_JOINED;
	if (slot->clash[0])
		return YONDER_STANDING_CLASHING;
	if (member)
		return YONDER_STANDING_JOINING;
	if (!(slot->news & YONDER_NEWS_HOLDS))
		return YONDER_STANDING_CANDIDATE;

	/* With data, only a store of format 1 may join, or one that was merely replaced. */
	if (!theirs->pool && !yonder_entry_is(entry, YONDER_MEMBER_FORCED))
		return YONDER_STANDING_CANDIDATE;
	if (yonder_entry_is(entry, YONDER_MEMBER_REPLACED) &&
	    yonder_list_member_at(mine, &entry->addr))
		return YONDER_STANDING_CANDIDATE;
	return YONDER_STANDING_EXPELLED;
}

bool yonder_view_may_hold(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	/* Stores of format 1 go on as they were until all of them are up. */
	if (!view->list.pool)
		return slot->news & YONDER_NEWS_HOLDS && !(slot->news & YONDER_NEWS_STAMP);
	return yonder_view_standing(view, slot) == YONDER_STANDING_JOINED;
}

bool yonder_view_is_unchecked(const struct yonder_view *view, const struct yonder_view_slot *slot)
{
	return slot->news & YONDER_NEWS_HOLDS && yonder_list_count_members(&view->list) &&
	       !yonder_list_member(&view->list, slot->id);
}

bool yonder_view_is_gone(const struct yonder_view *view, u64 id,
			 const struct yonder_wire_endpoint *addr)
{
	const struct yonder_wire_member *entry = yonder_list_entry(&view->list, id);

	/* A list that is out of date could miss that the server has been added again. */
	if (!yonder_view_is_current(view))
		return false;
	if (entry)
		return yonder_entry_is(entry, YONDER_MEMBER_FORMER);
	/* A seed that was given up before it ever answered. */
	entry = yonder_list_former_at(&view->list, addr, YONDER_MEMBER_FORCED);
	return entry && !entry->id;
}

bool yonder_view_is_current(const struct yonder_view *view)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (yonder_view_is_stale(slot))
			return false;
	return yonder_view_has_slots(view, &view->list);
}

bool yonder_view_is_agreed(const struct yonder_view *view)
{
	unsigned int nr, count = 0;
	const struct yonder_view_slot *slot;

	yonder_for_each_slot(slot, nr, view) {
		if (yonder_view_is_applicant(view, slot))
			continue;
		if (!slot->up || !yonder_list_member(&view->list, slot->id) ||
		    (slot->news & YONDER_NEWS_STAMP) != le32_to_cpu(view->list.stamp))
			return false;
		count++;
	}
	return count && count == yonder_list_count_members(&view->list);
}
