// SPDX-License-Identifier: GPL-2.0-only

#include <linux/list_sort.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/string_helpers.h>
#include <yonder/wire/move.h>

#include "admin/balance.h"
#include "admin/move_plan.h"
#include "alloc/placement.h"
#include "cluster/listing.h"
#include "cluster/lookup.h"

#define SIZE_TEXT	16
/* Bounds what a server can make this host keep. */
#define ENTRIES_MAX	SZ_1M

/**
 * struct planner - a plan in the making
 * @plan: the result
 * @from: the server
 * @place: its place among the members
 * @goal: the bytes to take off it, YONDER_PLAN_ALL or YONDER_PLAN_SURPLUS
 * @entries: objects and moves so far
 * @closed: a bit for each place among the members that takes nothing
 * @status: of each member, by its place
 * @room: what each member has left, after the moves that have been placed
 * @balance: of the servers that are up and open
 * @object: the object whose table is being read
 * @why: for the cause of a failure
 */
struct planner {
	struct yonder_move_plan plan;
	const struct yonder_peer *from;
	u32 place;
	u64 goal;
	u32 entries;
	u64 closed;
	struct yonder_wire_status status[YONDER_SERVERS_MAX];
	u64 room[YONDER_SERVERS_MAX];
	struct yonder_balance balance;
	struct yonder_planned_object *object;
	char *why;
};

static bool is_pinned(const struct yonder_planned_object *object)
{
	return object->desc.info.flags & YONDER_OBJECT_PINNED;
}

/* Two drains that did not know of each other could break the rules of placement. */
static int read_servers(struct planner *planner)
{
	const struct yonder_members *members = planner->plan.members;
	u32 i, flags;
	int err;

	if (yonder_status_all(members, 0, yonder_io_deadline()))
		return -EINTR;
	planner->place = members->nr;
	for (i = 0; i < members->nr; i++) {
		const struct yonder_peer *peer = &members->peers[i];

		err = members->answers[i].err;
		if (!err)
			planner->status[i] = members->answers[i].status;
		flags = le32_to_cpu(planner->status[i].flags);
		if (err || flags & YONDER_WIRE_CLOSED)
			planner->closed |= BIT_ULL(i);
		else
			yonder_balance_add(&planner->balance, i, &planner->status[i]);

		if (peer->id == planner->from->id) {
			planner->place = i;
			planner->closed |= BIT_ULL(i);
		} else if (!err && flags & YONDER_WIRE_DRAINING) {
			return yonder_why(planner->why, -EBUSY,
					  "server %s is being drained or rebalanced; wait for that to end",
					  peer->server->name);
		}
	}
	if (planner->place == members->nr)
		return yonder_why(planner->why, -ENXIO, "server %s has left the pool",
				  planner->from->server->name);
	return 0;
}

static int count_entry(struct planner *planner)
{
	if (++planner->entries <= ENTRIES_MAX)
		return 0;
	return yonder_why(planner->why, -E2BIG, "server %s holds more than %d things",
			  planner->from->server->name, ENTRIES_MAX);
}

static struct yonder_planned_move *add_move(struct planner *planner, enum yonder_move_kind kind)
{
	struct yonder_planned_move *move = kzalloc(sizeof(*move), GFP_KERNEL_ACCOUNT);

	if (move) {
		move->object = planner->object;
		move->kind = kind;
		list_add_tail(&move->node, &planner->plan.moves);
	}
	return move;
}

static int visit_segment(const struct yonder_wire_segment *segment, void *arg)
{
	struct planner *planner = arg;
	struct yonder_planned_object *object = planner->object;
	struct yonder_planned_move *move;
	struct yonder_peer peer;
	int err;

	if (le64_to_cpu(segment->server.id) != planner->from->id) {
		/* When a home moves, all the object's servers have to be told. */
		if (!object->home_move)
			return 0;
		err = yonder_holder_find(&segment->server, &peer, planner->why);
		yonder_peer_put(&peer);
		return err == -EIO ? 0 : err;
	}
	if (!segment->serial)
		return -EUCLEAN;

	if (object->home_move && object->home_move->kind == YONDER_MOVE_WHOLE) {
		object->home_move->bytes += le32_to_cpu(segment->size);
		return 0;
	}
	move = add_move(planner, YONDER_MOVE_SEGMENT);
	if (!move)
		return -ENOMEM;
	move->segment = *segment;
	move->bytes = le32_to_cpu(segment->size);
	return count_entry(planner);
}

static int bar_users(struct planner *planner, struct yonder_planned_object *object)
{
	struct yonder_wire_fit fit = { .object = cpu_to_le64(object->desc.info.id) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_HOME_FITS, &fit, yonder_io_deadline());
	const struct yonder_members *members = planner->plan.members;
	int err;
	u32 i;

	for (i = 0; i < members->nr; i++) {
		if (object->barred & BIT_ULL(i))
			continue;
		strscpy_pad(fit.addr, members->peers[i].server->name, sizeof(fit.addr));
		strscpy_pad(fit.host, planner->status[i].host, sizeof(fit.host));
		err = yonder_ask(object->home, &rpc, planner->why);
		if (err == -EDEADLK)
			object->barred |= BIT_ULL(i);
		else if (err)
			return err;
	}
	return 0;
}

static int bar_servers(struct planner *planner, struct yonder_planned_object *object)
{
	const struct yonder_members *members = planner->plan.members;
	int err = 0;

	if (object->desc.info.kind == YONDER_KIND_REGION)
		err = yonder_placement_excluded(&object->desc, members, &object->barred,
						planner->why);
	object->barred |= planner->closed;
	/* Its home went ahead, in a drain of an earlier release that was cut short. */
	if (is_pinned(object) && object->home->id != planner->from->id)
		object->barred |= ~BIT_ULL(object->home - members->peers);
	if (!err && object->desc.info.flags & YONDER_OBJECT_SWAP)
		err = bar_users(planner, object);
	return err;
}

static int add_moves(struct planner *planner, struct yonder_planned_object *object)
{
	enum yonder_move_kind kind = is_pinned(object) ? YONDER_MOVE_WHOLE : YONDER_MOVE_HOME;
	int err;

	if (is_pinned(object) && planner->goal == YONDER_PLAN_SURPLUS)
		return 0;
	object->home = yonder_members_find(planner->plan.members,
					   le64_to_cpu(object->desc.home.id));
	if (!object->home)
		return -ESTALE;

	planner->object = object;
	if (object->home->id == planner->from->id &&
	    (is_pinned(object) || planner->goal == YONDER_PLAN_ALL)) {
		object->home_move = add_move(planner, kind);
		if (!object->home_move)
			return -ENOMEM;
	}
	err = yonder_table_walk(object->home, object->desc.info.id, yonder_io_deadline(),
				visit_segment, planner, planner->why);
	return err ? err : bar_servers(planner, object);
}

static int add_object(const struct yonder_peer *from, const struct yonder_wire_object *wire,
		      void *arg)
{
	struct yonder_planned_object *object = kzalloc(sizeof(*object), GFP_KERNEL_ACCOUNT);
	struct yonder_descriptor *desc = &object->desc;
	struct planner *planner = arg;
	int err;

	if (!object)
		return -ENOMEM;
	list_add_tail(&object->node, &planner->plan.objects);
	err = count_entry(planner);
	if (!err)
		err = yonder_descriptor_decode(desc, planner->from, wire, planner->why);
	if (err)
		return err;

	if (desc->info.health != YONDER_HEALTH_OK)
		yonder_descriptor_verify(desc);
	if (desc->info.health == YONDER_HEALTH_OK)
		return add_moves(planner, object);
	if (desc->info.health == YONDER_HEALTH_LOST)
		planner->plan.lost += le64_to_cpu(wire->local_bytes);
	else if (planner->goal == YONDER_PLAN_ALL)
		return yonder_catalog_need_home(desc, planner->why);
	return 0;
}

/* Give @move the roomiest server that can take it; or, if space is @tight, the fullest. */
static bool place_move(struct planner *planner, struct yonder_planned_move *move, bool tight)
{
	const struct yonder_members *members = planner->plan.members;
	u64 *room = planner->room;
	int i, best = -1;

	for (i = 0; i < members->nr; i++) {
		if (move->object->barred & BIT_ULL(i) || room[i] < move->bytes)
			continue;
		if (best < 0 || (tight ? room[i] < room[best] : room[i] > room[best]))
			best = i;
	}
	if (best < 0)
		return false;
	room[best] -= move->bytes;
	move->to = &members->peers[best];
	return true;
}

/* NULL if enough has found room; else the first move that found none. */
static struct yonder_planned_move *place_moves(struct planner *planner, bool tight)
{
	struct yonder_planned_move *move, *misfit = NULL;
	u64 placed = 0;
	u32 i;

	for (i = 0; i < planner->plan.members->nr; i++)
		planner->room[i] = le64_to_cpu(planner->status[i].free);
	list_for_each_entry(move, &planner->plan.moves, node) {
		move->to = NULL;
		if (placed >= planner->goal)
			continue;
		if (place_move(planner, move, tight))
			placed += move->bytes;
		else if (!misfit)
			misfit = move;
	}
	return placed < planner->goal ? misfit : NULL;
}

static int refuse_misfit(struct planner *planner, const struct yonder_planned_move *misfit)
{
	const struct yonder_planned_object *object = misfit->object;
	char want[SIZE_TEXT], have[SIZE_TEXT];
	const struct yonder_planned_move *move;
	u64 total = 0, room = 0;
	const char *rule = "";
	u32 i;

	list_for_each_entry(move, &planner->plan.moves, node)
		total += move->bytes;
	for (i = 0; i < planner->plan.members->nr; i++)
		if (!(planner->closed & BIT_ULL(i)))
			room += le64_to_cpu(planner->status[i].free);
	total = min(total, planner->goal);
	if (room < total) {
		string_get_size(total, 1, STRING_UNITS_2, want, sizeof(want));
		string_get_size(room, 1, STRING_UNITS_2, have, sizeof(have));
		return yonder_why(planner->why, -ENOSPC,
				  "%s must move, and the other servers have only %s free; add one, or resize one",
				  want, have);
	}

	if (object->barred & ~planner->closed && object->desc.info.flags & YONDER_OBJECT_SWAP)
		rule = ", off the host that swaps to it and apart from any region that it must be";
	else if (object->barred & ~planner->closed)
		rule = is_pinned(object) && object->home->id != planner->from->id ?
		       ", beside its home" : ", apart from the other region";
	string_get_size(misfit->bytes, 1, STRING_UNITS_2, want, sizeof(want));
	return yonder_why(planner->why, -ENOSPC, "no other server has room for %s of '%s'%s", want,
			  object->desc.info.name, rule);
}

/*
 * The largest first, and so bare homes last: an object is lost with its home, which
 * stays where it is for as long as it can. A pinned index can grow only at its home,
 * so a drain takes pinned objects first; a shrinking server gives them up last.
 */
static int compare_moves(void *arg, const struct list_head *a, const struct list_head *b)
{
	const struct yonder_planned_move *x = list_entry(a, struct yonder_planned_move, node);
	const struct yonder_planned_move *y = list_entry(b, struct yonder_planned_move, node);
	const struct planner *planner = arg;

	if (is_pinned(x->object) != is_pinned(y->object))
		return is_pinned(planner->goal == YONDER_PLAN_ALL ? y->object : x->object);
	return x->bytes < y->bytes;
}

static void keep_placed(struct yonder_move_plan *plan)
{
	struct yonder_planned_move *move, *next;

	list_for_each_entry_safe(move, next, &plan->moves, node) {
		if (move->to) {
			plan->bytes += move->bytes;
			continue;
		}
		list_del(&move->node);
		kfree(move);
	}
}

static void place_surplus(struct planner *planner)
{
	struct yonder_planned_move *move;
	int to;

	list_for_each_entry(move, &planner->plan.moves, node) {
		to = yonder_balance_shift(&planner->balance, planner->place, move->bytes,
					  move->object->barred);
		if (to >= 0)
			move->to = &planner->plan.members->peers[to];
	}
}

static int fill_plan(struct planner *planner)
{
	bool balancing = planner->goal == YONDER_PLAN_SURPLUS;
	struct yonder_planned_move *misfit = NULL;
	int err = read_servers(planner);

	if (err)
		return err;
	if (balancing && !yonder_balance_has_surplus(&planner->balance, planner->place))
		return 0;
	err = yonder_list_objects(planner->from, 1, 0, add_object, planner, planner->why);
	if (err)
		return err;

	list_sort(planner, &planner->plan.moves, compare_moves);
	if (balancing)
		place_surplus(planner);
	else if (place_moves(planner, false))
		misfit = place_moves(planner, true);
	if (misfit)
		return refuse_misfit(planner, misfit);
	keep_placed(&planner->plan);
	return 0;
}

struct yonder_move_plan *yonder_move_plan_create(const struct yonder_peer *from, u64 bytes,
						 char *why)
{
	struct planner *planner = kvzalloc(sizeof(*planner), GFP_KERNEL);
	int err;

	if (!planner)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&planner->plan.objects);
	INIT_LIST_HEAD(&planner->plan.moves);
	planner->plan.members = yonder_members_get();
	planner->from = from;
	planner->goal = bytes;
	planner->why = why;
	err = planner->plan.members ? fill_plan(planner) : -ENOMEM;
	if (!err)
		return &planner->plan;
	yonder_move_plan_free(&planner->plan);
	return ERR_PTR(err);
}

void yonder_move_plan_free(struct yonder_move_plan *plan)
{
	struct yonder_planned_object *object, *next_object;
	struct yonder_planned_move *move, *next_move;

	if (!plan)
		return;
	list_for_each_entry_safe(move, next_move, &plan->moves, node)
		kfree(move);
	list_for_each_entry_safe(object, next_object, &plan->objects, node)
		kfree(object);
	yonder_members_put(plan->members);
	kvfree(container_of(plan, struct planner, plan));
}
