// SPDX-License-Identifier: GPL-2.0-only

#include <linux/random.h>

#include "admin/catalog.h"
#include "alloc/cache.h"
#include "alloc/placement.h"
#include "alloc/stripe_set.h"
#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/sync.h"
#include "object/conn.h"
#include "object/follow.h"

#define UNRESERVE_MS	2000
/* A home can also turn up elsewhere, or the list of members change. */
#define LOOK_AGAIN_MS	250

int yonder_name_check(const char *name, char *why)
{
	const char *fault;

	if (strnlen(name, YONDER_NAME_MAX + 1) > YONDER_NAME_MAX)
		return yonder_why(why, -ENAMETOOLONG, "a name has at most %d characters",
				  YONDER_NAME_MAX);
	fault = yonder_name_fault(name);
	return fault ? yonder_why(why, -EINVAL, "%s", fault) : 0;
}

const char *yonder_kind_name(u32 kind)
{
	if (kind == YONDER_KIND_INDEX)
		return "index";
	return kind == YONDER_KIND_REGION ? "region" : "object";
}

int yonder_descriptor_decode(struct yonder_descriptor *desc, const struct yonder_peer *peer,
			     const struct yonder_wire_object *wire, char *why)
{
	if (!yonder_object_decode(desc, wire, peer->id))
		return yonder_why(why, -EUCLEAN,
				  "server %s sent a malformed description of an object",
				  peer->server->name);
	if (desc->info.health == YONDER_HEALTH_OK)
		strscpy(desc->info.home, peer->server->name, sizeof(desc->info.home));
	return 0;
}

void yonder_descriptor_orphan(struct yonder_descriptor *desc)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(desc->info.id) };
	struct yonder_wire_object found;
	struct yonder_peer home;
	int err, search;

	/* Ask again: calling an object lost lets anyone drop it. */
	err = yonder_peer_find(&desc->home, &home) ?:
	      yonder_peer_lookup(&home, &key, &found, yonder_io_deadline(), NULL);
	if (!err)
		err = yonder_descriptor_decode(desc, &home, &found, NULL);
	strscpy(desc->info.home, home.server ? home.server->name : desc->home.addr,
		sizeof(desc->info.home));
	yonder_peer_put(&home);
	if (!err && desc->info.health == YONDER_HEALTH_OK)
		return;

	/* Labels are the last to hear that a home has moved. */
	search = yonder_descriptor_search(&key, desc);
	if (search && (search != -ENOENT || (err && err != -EIO && err != -ENOENT &&
					     err != -EREMOTE)))
		desc->info.health = YONDER_HEALTH_UNREACHABLE;
}

int yonder_catalog_need_home(const struct yonder_descriptor *desc, char *why)
{
	const struct yonder_object_info *info = &desc->info;

	if (info->health == YONDER_HEALTH_OK)
		return 0;
	if (info->health == YONDER_HEALTH_LOST)
		return yonder_why(why, -EIO,
				  "'%s' is lost with its home, %s; put that server's old store back, or drop it",
				  info->name, info->home);
	return yonder_why(why, -EHOSTDOWN, "the home of '%s', server %s, is down", info->name,
			  info->home);
}

/* The home of the object that is open here under @name, or zero. */
static u64 likely_home(const char *name)
{
	struct yonder_object *object;
	unsigned long cookie;
	u64 id = 0;

	yonder_for_each_object(object, cookie)
		if (!strcmp(object->desc.info.name, name))
			id = le64_to_cpu(object->desc.home.id);
	return id;
}

static int find_among(struct yonder_members *members, const char *name,
		      struct yonder_descriptor *desc, u64 deadline, char *why)
{
	u64 first = likely_home(name);
	struct yonder_wire_name key = {};
	struct yonder_wire_object found;
	int err, result = -ENOENT;
	struct yonder_peer *peer;
	bool moved = false;

	yonder_for_each_peer(peer, members)
		if (peer->id == first)
			swap(*peer, members->peers[0]);

	strscpy(key.name, name, sizeof(key.name));
	yonder_for_each_peer(peer, members) {
		/* The first failure is the one to report. */
		err = yonder_peer_lookup(peer, &key, &found, deadline,
					 result == -ENOENT ? why : NULL);
		if (!err)
			return yonder_descriptor_decode(desc, peer, &found, why);
		if (err == -EINTR)
			return err;
		if (err == -EREMOTE)
			moved = true;
		else if (result == -ENOENT)
			result = err;
	}
	/* Its new home may have been asked just too soon. */
	if (moved && !yonder_descriptor_search(&key, desc))
		return 0;
	return result == -ENOENT && !yonder_members_complete(members) ? -EAGAIN : result;
}

/* Wait until a server comes or goes, or a moment has passed. Zero to go on, or else @err. */
static int await_servers(unsigned long epoch, u64 deadline, int err)
{
	if (!yonder_jiffies_until(deadline))
		return err;
	if (yonder_event_wait(&epoch, min(deadline, yonder_deadline_ms(LOOK_AGAIN_MS))) == -EINTR)
		return -EINTR;
	return 0;
}

/* The members have changed under a request. Zero to try it again. */
static int await_members(u64 deadline, char *why)
{
	int err = yonder_pause(deadline);

	if (err == -ETIMEDOUT)
		return yonder_why(why, -EHOSTDOWN,
				  "some member of the pool is out of reach; see 'yonder status'");
	return err;
}

static int find_in_pool(const char *name, struct yonder_descriptor *desc, char *why)
{
	u64 deadline = yonder_io_deadline();
	struct yonder_members *members;
	int err;

	do {
		members = yonder_members_get_synced(deadline, why);
		if (IS_ERR(members))
			return PTR_ERR(members);
		err = find_among(members, name, desc, deadline, why);
		yonder_members_put(members);
		if (err != -EAGAIN)
			return err;
		err = await_members(deadline, why);
	} while (!err);
	return err;
}

int yonder_catalog_peek(const char *name, u32 kind, struct yonder_descriptor *desc, char *why)
{
	int err = yonder_name_check(name, why);

	if (err)
		return err;
	err = find_in_pool(name, desc, why);
	if (err == -ENOENT)
		return yonder_why(why, err, "there is no %s named '%s'", yonder_kind_name(kind),
				  name);
	if (err)
		return err;

	why[0] = '\0';
	if (desc->info.health != YONDER_HEALTH_OK)
		yonder_descriptor_orphan(desc);
	if (kind && desc->info.kind != kind)
		return yonder_why(why, -EMEDIUMTYPE, "'%s' is no %s", name, yonder_kind_name(kind));
	return 0;
}

int yonder_catalog_find(const char *name, u32 kind, struct yonder_descriptor *desc, char *why)
{
	u64 deadline = yonder_io_deadline();
	unsigned long epoch;
	int err;

	do {
		epoch = yonder_events();
		err = yonder_catalog_peek(name, kind, desc, why);
		if (!err && desc->info.health == YONDER_HEALTH_UNREACHABLE)
			err = yonder_catalog_need_home(desc, why);
		if (err != -EHOSTDOWN)
			return err;
		err = await_servers(epoch, deadline, err);
	} while (!err);
	return err;
}

int yonder_catalog_ask_home(const struct yonder_descriptor *desc, struct yonder_rpc *rpc,
			    char *why)
{
	struct yonder_peer home;
	int err = yonder_catalog_need_home(desc, why);

	if (err)
		return err;
	if (yonder_peer_find(&desc->home, &home))
		err = yonder_why(why, -EHOSTDOWN, "server %s has gone down", desc->info.home);
	else
		err = yonder_ask(&home, rpc, why);
	yonder_peer_put(&home);
	return err;
}

int yonder_catalog_setattr(const struct yonder_descriptor *desc, u32 uid, u32 gid, u32 mode,
			   char *why)
{
	struct yonder_wire_setattr attr = {
		.object = cpu_to_le64(desc->info.id),
		.uid = cpu_to_le32(uid),
		.gid = cpu_to_le32(gid),
		.mode = cpu_to_le32(mode),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_SETATTR, &attr, yonder_io_deadline());

	return yonder_catalog_ask_home(desc, &rpc, why);
}

int yonder_catalog_drop(const struct yonder_descriptor *desc, char *why)
{
	struct yonder_wire_id id = { .id = cpu_to_le64(desc->info.id) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_DROP, &id, yonder_io_deadline());
	struct yonder_members *members = yonder_members_get();
	struct yonder_peer *peer;
	int err = 0;

	if (!members)
		return -ENOMEM;
	if (desc->info.health == YONDER_HEALTH_OK)
		err = yonder_catalog_ask_home(desc, &rpc, why);
	if (err && err != -ENOENT)
		goto put_members;

	/* A server that is down keeps its share, which then shows as a lost object. */
	rpc.op = YONDER_REQ_PURGE;
	rpc.flags = YONDER_RPC_NO_ABANDON;
	rpc.deadline = yonder_io_deadline();
	yonder_for_each_peer(peer, members)
		yonder_ask(peer, &rpc, NULL);
	yonder_alloc_note_free();
	yonder_members_sync(NULL);
	why[0] = '\0';
	err = 0;
put_members:
	yonder_members_put(members);
	return err;
}

/**
 * struct creation - an object on its way into the catalog
 * @desc: what it is to be
 * @key: its id and name
 * @members: the servers, all of them up
 * @home: one of them
 * @deadline: for the whole
 * @why: for the cause of a failure
 * @begun: it has got further than its name, so a failure is final
 */
struct creation {
	struct yonder_descriptor *desc;
	struct yonder_wire_name key;
	struct yonder_members *members;
	struct yonder_peer *home;
	u64 deadline;
	char *why;
	bool begun;
};

static int ask_all(struct creation *new, u32 op)
{
	struct yonder_rpc rpc = YONDER_RPC(op, &new->key, new->deadline);
	struct yonder_peer *peer;
	int err;

	rpc.flags = YONDER_RPC_NO_ABANDON;
	yonder_for_each_peer(peer, new->members) {
		err = yonder_ask(peer, &rpc, new->why);
		if (err == -EEXIST)
			return yonder_why(new->why, err, "'%s' already exists", new->key.name);
		if (err)
			return err;
	}
	return 0;
}

static void unreserve(struct creation *new)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_UNRESERVE, &new->key, 0);
	struct yonder_peer *peer;

	rpc.flags = YONDER_RPC_ONCE | YONDER_RPC_UNKILLABLE;
	yonder_for_each_peer(peer, new->members) {
		rpc.deadline = yonder_deadline_ms(UNRESERVE_MS);
		yonder_request(peer->conn, &rpc);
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

	yonder_for_each_peer(peer, new->members)
		if (!peer->conn)
			return yonder_peer_blame(peer, new->why);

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

static int fill(struct creation *new, struct yonder_object *object,
		yonder_format_fn *format)
{
	const char *home = new->home->server->name;
	int err = format(object, object->private_data, new->desc);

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
	int err = ask_all(new, YONDER_REQ_RECHECK);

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

static int create_index(struct creation *new, yonder_format_fn *format)
{
	struct yonder_conn *home = new->home->conn;
	struct yonder_object *object = yonder_object_add(new->desc, &new_index_ops, home);
	int err;

	if (IS_ERR(object))
		return PTR_ERR(object);
	err = fill(new, object, format);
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

/* Take the name on every member, and a place at the home. */
static int take_name(struct creation *new)
{
	int err = ask_all(new, YONDER_REQ_RESERVE);

	if (!err)
		err = announce(new);
	if (!err)
		err = yonder_members_confirm(new->members, new->deadline, new->why);
	return err;
}

static int create_once(struct creation *new, const char *on,
		       yonder_format_fn *format)
{
	struct yonder_descriptor *desc = new->desc;
	int err;

	desc->info.id = get_random_u64() ?: 1;
	new->key.object = cpu_to_le64(desc->info.id);
	err = choose_home(new, on);
	if (err)
		return err;
	err = take_name(new);
	new->begun = !err;
	if (!err && format)
		err = create_index(new, format);
	else if (!err)
		err = yonder_stripe_sets_grow(desc, new->members, NULL, desc->info.size,
					      commit_region, new, new->why);
	unreserve(new);
	return err;
}

int yonder_catalog_create(struct yonder_descriptor *desc, const char *on,
			  yonder_format_fn *format,
			  char *why)
{
	struct creation new = { .desc = desc, .why = why };
	u64 deadline = yonder_io_deadline();
	unsigned long epoch;
	int err;

	strscpy(new.key.name, desc->info.name, sizeof(new.key.name));
	do {
		why[0] = '\0';
		epoch = yonder_events();
		new.deadline = yonder_io_deadline();
		new.members = yonder_members_get_synced(deadline, why);
		if (IS_ERR(new.members))
			return PTR_ERR(new.members);
		err = create_once(&new, on, format);
		yonder_members_put(new.members);
		if (new.begun || (err != -EAGAIN && err != -EHOSTDOWN))
			break;
		err = err == -EAGAIN ? await_members(deadline, why) :
				       await_servers(epoch, deadline, err);
	} while (!err);
	/* The home that it was to have may be none again. */
	if (err)
		yonder_members_sync(NULL);
	return err;
}
