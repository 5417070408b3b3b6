// SPDX-License-Identifier: GPL-2.0-only
/* Creating an object: its name is reserved on every member, and committed at its home. */

#include <linux/random.h>

#include "admin/catalog.h"
#include "alloc/placement.h"
#include "alloc/stripe_set.h"
#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/sync.h"
#include "object/conn.h"

#define UNRESERVE_MS	2000

/**
 * struct creation - an object on its way into the catalog
 * @desc: what it is to be
 * @key: its id and name
 * @format: gives an index its first contents; NULL for a region
 * @members: the servers, all of them up
 * @home: the member that is to be its home
 * @deadline: for the whole of one attempt
 * @why: for the cause of a failure
 * @begun: it has got further than its name, so a failure is final
 */
struct creation {
	struct yonder_descriptor *desc;
	struct yonder_wire_name key;
	yonder_format_fn *format;
	struct yonder_members *members;
	struct yonder_peer *home;
	u64 deadline;
	char *why;
	bool begun;
};

static void unreserve(struct creation *new, u64 kept)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_UNRESERVE, &new->key,
					   yonder_deadline_ms(UNRESERVE_MS));

	rpc.flags = YONDER_RPC_ONCE | YONDER_RPC_UNKILLABLE;
	yonder_ask_all(new->members, kept, &rpc, NULL);
}

/*
 * Hosts that want one name queue at the first server, and the winner asks the rest at once.
 * A host with other members may have got in at a later one. Two must not wait for each
 * other, so nobody goes on waiting for a server while it has the name on a later one.
 */
static int reserve(struct creation *new)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_RESERVE, &new->key, new->deadline);
	const struct yonder_members *members = new->members;
	unsigned int first = 0;
	int err;

	for (;;) {
		rpc.flags = YONDER_RPC_NO_ABANDON;
		err = yonder_ask(&members->peers[first], &rpc, new->why);
		if (err)
			return err;
		rpc.flags |= YONDER_RPC_ONCE;
		err = yonder_ask_all(members, GENMASK_ULL(first, 0), &rpc, new->why);
		if (err != -EAGAIN)
			return err;
		new->why[0] = '\0';
		while (members->answers[first].err != -EAGAIN)
			first++;
		unreserve(new, GENMASK_ULL(first, 0));
	}
}

/* Add to @barred the servers that a region must keep off, unless that leaves none of the rest. */
static int bar_servers(struct creation *new, u64 *barred)
{
	const char *which = *barred ? "that server" : "every server";
	struct yonder_peer *peer;
	u64 all = 0, apart = 0;
	int err = 0;

	yonder_for_each_peer(peer, new->members)
		all |= BIT_ULL(peer - new->members->peers);
	if (new->desc->info.flags & YONDER_OBJECT_SWAP) {
		yonder_for_each_peer(peer, new->members)
			if (yonder_conn_info(peer->conn)->same_host)
				*barred |= BIT_ULL(peer - new->members->peers);
		if (!(all & ~*barred))
			return yonder_why(new->why, -ENXIO,
					  "swap needs a server on another host, and %s is on this one",
					  which);
		which = *barred ? "each server that could hold it" : which;
	}
	if (new->desc->apart_from)
		err = yonder_placement_excluded(new->desc, new->members, &apart, new->why);
	*barred |= apart;
	if (err || all & ~*barred)
		return err;
	return yonder_why(new->why, -ENXIO,
			  "'%s' cannot keep apart: the other region is on %s; create both with --on",
			  new->key.name, which);
}

static int choose_home(struct creation *new, const char *on)
{
	struct yonder_server *server;
	struct yonder_peer *peer;
	u64 barred = 0;
	int err;

	err = yonder_members_need_up(new->members, NULL, new->why);
	if (err)
		return err;

	if (!on[0]) {
		err = bar_servers(new, &barred);
		if (err)
			return err;
		new->home = yonder_placement_choose(new->members, barred, 0, 0, new->deadline);
		return new->home ? 0 : yonder_why(new->why, -EHOSTDOWN, "no server answers");
	}

	server = yonder_server_find(on, new->why);
	if (IS_ERR(server))
		return PTR_ERR(server) == -ENOENT ? -ENXIO : PTR_ERR(server);
	yonder_for_each_peer(peer, new->members)
		if (peer->server == server)
			new->home = peer;
	yonder_server_put(server);
	new->desc->info.flags |= YONDER_OBJECT_PINNED;
	if (!new->home)
		return yonder_why(new->why, -ENXIO, "%s is no member of the pool", on);
	barred = ~BIT_ULL(new->home - new->members->peers);
	return bar_servers(new, &barred);
}

static int announce(struct creation *new)
{
	struct yonder_descriptor *desc = new->desc;
	struct yonder_wire_object object = {
		.id = new->key.object,
		.kind = cpu_to_le32(desc->info.kind),
		.uid = cpu_to_le32(desc->info.uid),
		.gid = cpu_to_le32(desc->info.gid),
		.mode = cpu_to_le32(desc->info.mode),
		.policy = cpu_to_le32(desc->info.lease_policy),
		.node_size = cpu_to_le32(desc->node_size),
		.stripe = cpu_to_le32(desc->stripe),
		.apart_from = cpu_to_le64(desc->apart_from),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_CREATE, &object, new->deadline);

	if (desc->info.flags & YONDER_OBJECT_PINNED)
		object.placement = cpu_to_le32(YONDER_WIRE_PINNED);
	if (desc->info.flags & YONDER_OBJECT_SWAP)
		object.placement |= cpu_to_le32(YONDER_WIRE_SWAP);
	strscpy(object.name, desc->info.name, sizeof(object.name));
	strscpy(desc->info.home, new->home->server->name, sizeof(desc->info.home));
	yonder_peer_name(new->home, &desc->home);
	object.home = desc->home;
	return yonder_ask(new->home, &rpc, new->why);
}

static int fill(struct creation *new, struct yonder_object *object)
{
	const char *home = new->home->server->name;
	int err = new->format(object, object->private_data, new->desc);

	if (!err)
		err = yonder_alloc_return_space(object->private_data, new->deadline);
	if (!err)
		err = yonder_object_shut_gate_killable(object, new->deadline);
	if (!err) {
		err = yonder_object_flush(object) ? 0 : -ECOMM;
		yonder_object_open_gate(object);
	}
	if (err == -ENOSPC)
		return yonder_why(new->why, err, "%s is full",
				  new->desc->info.flags & YONDER_OBJECT_PINNED ? home : "the pool");
	if (err && yonder_conn_failed(new->home->conn))
		return yonder_why(new->why, -EHOSTDOWN, "the connection to server %s broke", home);
	return err;
}

static int commit(struct creation *new)
{
	struct yonder_wire_commit commit = { .object = new->key.object };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_COMMIT, &commit, new->deadline);
	struct yonder_rpc recheck = YONDER_RPC(YONDER_REQ_RECHECK, &new->key, new->deadline);
	int err;

	recheck.flags = YONDER_RPC_NO_ABANDON;
	err = yonder_ask_all(new->members, 0, &recheck, new->why);
	if (err)
		return err;
	memcpy(commit.super, new->desc->super, sizeof(commit.super));
	rpc.flags = YONDER_RPC_NO_ABANDON;
	return yonder_ask(new->home, &rpc, new->why);
}

static void *new_index_attach(struct yonder_object *object)
{
	return yonder_alloc_create(object) ?: ERR_PTR(-ENOMEM);
}

static void new_index_release(void *data)
{
	yonder_alloc_destroy(data);
}

/* An index that is being created has an allocation cache, and no tree yet. */
static const struct yonder_object_ops new_index_ops = {
	.attach = new_index_attach,
	.release = new_index_release,
};

static int create_index(struct creation *new)
{
	struct yonder_conn *home = new->home->conn;
	struct yonder_object *object = yonder_object_add(new->desc, &new_index_ops, home);
	int err;

	if (IS_ERR(object))
		return PTR_ERR(object);
	err = fill(new, object);
	if (!err)
		err = commit(new);
	if (!err)
		yonder_alloc_settle(object->private_data, home);
	yonder_object_close(object);
	return err;
}

/* Reserving much memory takes long, so the clock starts again. */
static int commit_region(void *arg)
{
	struct creation *new = arg;

	new->deadline = yonder_io_deadline();
	return commit(new);
}

static int create_once(struct creation *new, const char *on)
{
	struct yonder_descriptor *desc = new->desc;
	int err;

	desc->info.id = get_random_u64() ?: 1;
	new->key.object = cpu_to_le64(desc->info.id);
	err = choose_home(new, on);
	if (err)
		return err;
	err = reserve(new);
	if (err == -EEXIST)
		yonder_why(new->why, err, "'%s' already exists", new->key.name);
	if (!err)
		err = announce(new);
	if (!err)
		err = yonder_members_confirm(new->members, new->deadline, new->why);
	new->begun = !err;
	if (!err && new->format)
		err = create_index(new);
	else if (!err)
		err = yonder_stripe_sets_grow(desc, new->members, NULL, desc->info.size,
					      commit_region, new, new->why);
	unreserve(new, 0);
	return err;
}

int yonder_catalog_create(struct yonder_descriptor *desc, const char *on,
			  yonder_format_fn *format, char *why)
{
	struct creation new = { .desc = desc, .format = format, .why = why };
	u64 deadline = yonder_io_deadline();
	unsigned long seen = yonder_events();
	int err;

	strscpy(new.key.name, desc->info.name, sizeof(new.key.name));
	do {
		why[0] = '\0';
		new.deadline = yonder_io_deadline();
		new.members = yonder_members_get_synced(deadline, why);
		if (IS_ERR(new.members))
			return PTR_ERR(new.members);
		err = create_once(&new, on);
		yonder_members_put(new.members);
		if (new.begun || (err != -EAGAIN && err != -EHOSTDOWN))
			break;
		if (err == -EAGAIN)
			yonder_members_out_of_reach(why);
		err = yonder_event_wait(&seen, deadline);
		if (err == -ETIMEDOUT)
			err = -EHOSTDOWN;
	} while (!err);
	/* The home that it was to have may be none again. */
	if (err)
		yonder_members_sync(NULL);
	return err;
}
