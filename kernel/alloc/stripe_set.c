// SPDX-License-Identifier: GPL-2.0-only

#include <linux/log2.h>
#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/string_helpers.h>

#include "alloc/cache.h"
#include "alloc/placement.h"
#include "alloc/stripe_set.h"
#include "cluster/listing.h"
#include "cluster/lookup.h"

#define SIZE_TEXT	16

/* A move pauses a whole segment, and needs room for it on one server. */
#define SEGMENT_USUAL	SZ_64M
/* A region gets larger ones rather than many more than this. */
#define SEGMENTS_USUAL	1024

struct collector {
	struct yonder_region_layout *layout;
	u32 room;
};

static int collect(const struct yonder_wire_segment *segment, void *arg)
{
	struct collector *into = arg;

	if (into->layout->nr == into->room)
		return -EAGAIN;
	into->layout->segments[into->layout->nr++] = *segment;
	return 0;
}

/* -EAGAIN if the region was resized meanwhile. */
static int layout_try_fetch(const struct yonder_descriptor *desc, const struct yonder_peer *home,
			    struct collector *into, u64 deadline, char *why)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(desc->info.id) };
	struct yonder_wire_object found;
	int err = yonder_peer_lookup(home, &key, &found, deadline, why);

	if (err)
		return err;
	into->room = min_t(u32, le32_to_cpu(found.segments), YONDER_WIRE_SEGMENTS_MAX);
	kvfree(into->layout);
	into->layout = kvzalloc(struct_size(into->layout, segments, into->room),
				GFP_KERNEL_ACCOUNT);
	if (!into->layout)
		return -ENOMEM;
	into->layout->size = le64_to_cpu(found.size);
	into->layout->cut_end = le64_to_cpu(found.cut_end);

	err = yonder_table_walk(home, desc->info.id, deadline, collect, into, why);
	if (err)
		return err;
	if (into->layout->nr < into->room)
		return -EAGAIN;
	if (!yonder_region_layout_check(into->layout, desc->stripe))
		return yonder_why(why, -EUCLEAN, "the description of '%s' is corrupt",
				  desc->info.name);
	return 0;
}

struct yonder_region_layout *yonder_region_layout_fetch(const struct yonder_descriptor *desc,
							u64 deadline, char *why)
{
	struct collector into = {};
	struct yonder_peer home;
	int err = yonder_catalog_get_home(desc, &home, why);

	if (!err) {
		/* A resize that gets in the way is over, so there is nothing to wait for. */
		do
			err = layout_try_fetch(desc, &home, &into, deadline, why);
		while (err == -EAGAIN);
	}
	yonder_peer_put(&home);
	if (!err)
		return into.layout;
	kvfree(into.layout);
	return ERR_PTR(err);
}

struct new_segment {
	struct list_head node;
	const struct yonder_peer *peer;
	struct yonder_wire_verdict verdict;
};

/**
 * struct growth - stripe sets on their way into a region
 * @desc: the region
 * @members: the servers
 * @home: the member that is its home
 * @made: struct new_segment, the newest first
 * @end: where the last whole stripe set ends
 * @goal: where @end has to get to
 * @room: by place in @members: what the server may yet give
 * @spare: by place: what it has beyond its share, in case the shares fall short
 * @largest: by place: the most to ask of it in one piece
 * @starved: NULL, or a server that has failed to get memory that it lends
 * @why: for the cause of a failure
 */
struct growth {
	const struct yonder_descriptor *desc;
	const struct yonder_members *members;
	const struct yonder_peer *home;
	struct list_head made;
	u64 end;
	u64 goal;
	u64 room[YONDER_SERVERS_MAX];
	u64 spare[YONDER_SERVERS_MAX];
	u32 largest[YONDER_SERVERS_MAX];
	const struct yonder_server *starved;
	char *why;
};

static int refuse_full(const struct growth *growth, u64 needed, u64 room)
{
	const struct yonder_object_info *info = &growth->desc->info;
	char want[SIZE_TEXT], have[SIZE_TEXT];

	string_get_size(needed, 1, STRING_UNITS_2, want, sizeof(want));
	string_get_size(room, 1, STRING_UNITS_2, have, sizeof(have));
	if (growth->starved)
		return yonder_why(growth->why, -ENOSPC,
				  "'%s' needs %s, and server %s is short of the memory that it lends; the kernel's log says why",
				  info->name, want, growth->starved->name);
	if (info->flags & YONDER_OBJECT_PINNED)
		return yonder_why(growth->why, -ENOSPC,
				  "'%s' needs %s, and server %s has only %s free",
				  info->name, want, info->home, have);
	return yonder_why(growth->why, -ENOSPC,
			  "'%s' needs %s, and the pool has only %s free for it",
			  info->name, want, have);
}

/*
 * Limit each server to its part of the @total that is free. A quarter on top lets
 * servers that are about alike share one wide stripe set.
 */
static void share_out(struct growth *growth, u64 needed, u64 total)
{
	u32 stripe = growth->desc->stripe, i;
	u64 share;

	for (i = 0; i < growth->members->nr; i++) {
		share = mul_u64_u64_div_u64(needed + needed / 4,
					    min(growth->room[i], YONDER_REGION_SIZE_MAX), total);
		share = min(round_up(share, (u64)stripe), growth->room[i]);
		growth->spare[i] = growth->room[i] - share;
		growth->room[i] = share;
	}
}

/* Returns whether that has made any more room. */
static bool lift_shares(struct growth *growth)
{
	bool any = false;
	u32 i;

	for (i = 0; i < growth->members->nr; i++) {
		if (growth->spare[i] && growth->largest[i] >= growth->desc->stripe) {
			growth->room[i] += growth->spare[i];
			any = true;
		}
		growth->spare[i] = 0;
	}
	return any;
}

static u32 largest_segment(u64 region_size)
{
	u64 size = min_t(u64, div_u64(region_size, SEGMENTS_USUAL), YONDER_WIRE_SEGMENT_MAX);

	return size > SEGMENT_USUAL ? roundup_pow_of_two(size) : SEGMENT_USUAL;
}

static int find_room(struct growth *growth)
{
	const struct yonder_descriptor *desc = growth->desc;
	const struct yonder_members *members = growth->members;
	u64 excluded = 0, total = 0, needed = growth->goal - growth->end;
	bool pinned = desc->info.flags & YONDER_OBJECT_PINNED;
	int err = 0;
	u32 i;

	if (pinned)
		excluded = ~BIT_ULL(growth->home - members->peers);
	else
		err = yonder_placement_excluded(desc, members, &excluded, growth->why);
	excluded |= yonder_members_down(members);
	if (!err)
		err = yonder_status_all(members, excluded, yonder_io_deadline());

	for (i = 0; i < members->nr && !err; i++) {
		const struct yonder_answer *answer = &members->answers[i];

		if (excluded & BIT_ULL(i))
			continue;
		if (answer->err)
			return yonder_peer_down(&members->peers[i], growth->why);
		growth->room[i] = round_down(yonder_placement_room(&answer->status),
					     (u64)desc->stripe);
		growth->largest[i] = largest_segment(growth->goal);
		total += min(growth->room[i], YONDER_REGION_SIZE_MAX);
	}
	if (err)
		return err;
	if (total < needed)
		return refuse_full(growth, needed, total);
	share_out(growth, needed, total);
	return 0;
}

/* The servers for the next stripe set, the roomiest first, and the size of its segments. */
static u32 plan_stripe_set(const struct growth *growth, u64 *chosen)
{
	u32 stripe = growth->desc->stripe, size = YONDER_WIRE_SEGMENT_MAX, width, i;
	u64 needed = growth->goal - growth->end;

	*chosen = 0;
	for (width = 0; (u64)width * stripe < needed; width++) {
		u64 most = 0;
		u32 best = 0;

		for (i = 0; i < growth->members->nr; i++) {
			if (!(*chosen & BIT_ULL(i)) && growth->room[i] > most) {
				most = growth->room[i];
				best = i;
			}
		}
		if (!most)
			break;
		*chosen |= BIT_ULL(best);
		size = min_t(u64, min(size, growth->largest[best]), most);
	}
	return width ? round_down(min_t(u64, size, div_u64(needed, width)), stripe) : 0;
}

static int add_segment(struct growth *growth, const struct yonder_peer *peer,
		       struct yonder_wire_segment segment)
{
	struct new_segment *new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	int err;

	if (!new)
		return -ENOMEM;
	err = yonder_placement_begin(growth->desc, growth->home->conn, peer, &segment,
				     &new->verdict);
	if (err) {
		kfree(new);
		return err;
	}
	new->peer = peer;
	list_add(&new->node, &growth->made);
	growth->room[peer - growth->members->peers] -= le32_to_cpu(segment.size);
	return 0;
}

/* Be done with the newest segment. */
static void settle_one(struct growth *growth, int err, bool committing)
{
	struct new_segment *new = list_first_entry(&growth->made, struct new_segment, node);

	if (err)
		yonder_placement_abandon(growth->home->conn, new->peer->conn, &new->verdict,
					 committing);
	else
		yonder_placement_settle(new->peer->conn, &new->verdict);
	list_del(&new->node);
	kfree(new);
}

/* A server whose free memory is in pieces gets asked for smaller ones next time. */
static int add_stripe_set(struct growth *growth, u64 chosen, u32 size)
{
	struct yonder_wire_segment segment = {
		.size = cpu_to_le32(size),
		.space = cpu_to_le32(YONDER_WIRE_BYTES),
		.width = cpu_to_le16(hweight64(chosen)),
		.start = cpu_to_le64(growth->end),
	};
	u32 column = 0, place = 0;
	u64 left;
	int err = 0;

	for (left = chosen; left && !err; left &= left - 1) {
		place = __ffs64(left);
		segment.column = cpu_to_le16(column++);
		err = add_segment(growth, &growth->members->peers[place], segment);
	}
	if (!err)
		growth->end = yonder_stripe_set_end(&segment);
	if (yonder_disconnected(err))
		return yonder_why(growth->why, -EHOSTDOWN, "the connection to a server broke");
	if (err == -ENOBUFS)
		growth->starved = growth->members->peers[place].server;
	else if (err != -ENOSPC)
		return err;

	for (left = chosen; --column; left &= left - 1) {
		settle_one(growth, err, false);
		growth->room[__ffs64(left)] += size;
	}
	growth->largest[place] = size / 2;
	if (size / 2 < growth->desc->stripe)
		growth->room[place] = 0;
	return 0;
}

static int add_stripe_sets(struct growth *growth)
{
	u64 start = growth->end, chosen;
	int err = growth->end < growth->goal ? find_room(growth) : 0;

	while (!err && growth->end < growth->goal) {
		u32 size = plan_stripe_set(growth, &chosen);

		if (!size && lift_shares(growth))
			continue;
		if (!size)
			return refuse_full(growth, growth->goal - start, growth->end - start);
		err = fatal_signal_pending(current) ? -EINTR : add_stripe_set(growth, chosen, size);
	}
	return err;
}

/* The sum of the serials of the segments that a shrink to @size drops. */
static u64 serials_from(const struct yonder_region_layout *layout, u64 size)
{
	u64 sum = 0;
	u32 i;

	for (i = 0; i < layout->nr; i++)
		if (le64_to_cpu(layout->segments[i].start) >= size)
			sum += le64_to_cpu(layout->segments[i].serial);
	return sum;
}

static int commit_size(const struct yonder_descriptor *desc, const struct yonder_region_layout *old,
		       u64 size, char *why)
{
	struct yonder_wire_resize resize = {
		.object = cpu_to_le64(desc->info.id),
		.old_size = cpu_to_le64(old ? old->size : 0),
		.size = cpu_to_le64(size),
		.serials = cpu_to_le64(old ? serials_from(old, size) : 0),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_RESIZE, &resize, yonder_io_deadline());

	rpc.flags = YONDER_RPC_NO_ABANDON;
	return yonder_catalog_ask_home(desc, &rpc, why);
}

int yonder_stripe_sets_grow(const struct yonder_descriptor *desc,
			    const struct yonder_members *members,
			    const struct yonder_region_layout *old, u64 size,
			    int (*confirm)(void *arg), void *arg, char *why)
{
	const struct yonder_peer *home = yonder_members_find(members, le64_to_cpu(desc->home.id));
	struct growth *growth;
	bool committing;
	int err;

	if (!home)
		return yonder_why(why, -EHOSTDOWN, "server %s has gone down", desc->info.home);
	growth = kzalloc(sizeof(*growth), GFP_KERNEL);
	if (!growth)
		return -ENOMEM;
	growth->desc = desc;
	growth->members = members;
	growth->home = home;
	growth->end = old ? old->capacity : 0;
	growth->goal = round_up(size, (u64)desc->stripe);
	growth->why = why;
	INIT_LIST_HEAD(&growth->made);

	err = add_stripe_sets(growth);
	if (!err)
		err = commit_size(desc, old, size, why);
	if (!err && confirm)
		err = confirm(arg);
	/* Only a request that went unanswered may have taken effect and failed. */
	committing = growth->end >= growth->goal && (err == -EHOSTDOWN || err == -ETIMEDOUT) &&
		     (old || yonder_conn_failed(home->conn) || err == -ETIMEDOUT);
	while (!list_empty(&growth->made))
		settle_one(growth, err, committing);
	kfree(growth);
	return err;
}

/* A server that is down keeps its segments until the region is dropped. */
static void settle_above(const struct yonder_region_layout *layout, u64 size,
			 enum yonder_wire_fate fate)
{
	const struct yonder_wire_segment *segment;
	struct yonder_peer peer;

	for (segment = layout->segments; segment < layout->segments + layout->nr; segment++) {
		struct yonder_wire_verdict verdict = {
			.object = segment->object,
			.serial = segment->serial,
			.nr = segment->nr,
			.fate = cpu_to_le32(fate),
		};

		if (le64_to_cpu(segment->start) < size)
			continue;
		if (!yonder_peer_find(&segment->server, &peer))
			yonder_placement_settle(peer.conn, &verdict);
		yonder_peer_put(&peer);
	}
}

int yonder_stripe_sets_shrink(const struct yonder_descriptor *desc,
			      const struct yonder_region_layout *old, u64 size, char *why)
{
	int err;

	settle_above(old, size, YONDER_WIRE_DOUBT);
	err = commit_size(desc, old, size, why);
	if (err == -EHOSTDOWN || err == -ETIMEDOUT)
		settle_above(old, size, YONDER_WIRE_ASK);
	else
		settle_above(old, size, err ? YONDER_WIRE_KEEP : YONDER_WIRE_DESTROY);
	yonder_alloc_note_free();
	return err;
}
