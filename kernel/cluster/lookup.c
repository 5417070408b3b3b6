// SPDX-License-Identifier: GPL-2.0-only

#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/lookup.h"
#include "cluster/membership.h"
#include "cluster/sync.h"

/* A home that moves can be missed: its new server answers too soon, and its old one too late. */
#define SEARCH_PASSES	3

int yonder_name_check(const char *name, char *why)
{
	const char *fault;

	if (strnlen(name, YONDER_NAME_MAX + 1) > YONDER_NAME_MAX)
		return yonder_why(why, -ENAMETOOLONG, "a name has at most %d characters",
				  YONDER_NAME_MAX);
	fault = yonder_name_fault(name);
	return fault ? yonder_why(why, -EINVAL, "%s", fault) : 0;
}

static const char *kind_name(u32 kind)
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

/**
 * struct replies - what the members have said of one object
 * @home: the one that is its home, or NULL
 * @holder: one that only holds segments of it, or NULL
 * @failed: the first that has neither described it nor denied it, or NULL
 * @moved: one has said that it was the home
 */
struct replies {
	const struct yonder_peer *home;
	const struct yonder_peer *holder;
	const struct yonder_peer *failed;
	bool moved;
};

static int ask_members(const struct yonder_members *members, const struct yonder_wire_name *key,
		       u64 deadline, struct replies *replies)
{
	int err = yonder_lookup_all(members, 0, key, true, deadline);
	const struct yonder_answer *answer;
	const struct yonder_peer *peer;

	*replies = (struct replies) {};
	yonder_for_each_peer(peer, members) {
		answer = yonder_answer_of(members, peer);
		if (!answer->err && le64_to_cpu(answer->object.home.id) == peer->id)
			replies->home = peer;
		else if (!answer->err)
			replies->holder = peer;
		else if (answer->err == -EREMOTE)
			replies->moved = true;
		else if (answer->err != -ENOENT && !replies->failed)
			replies->failed = peer;
	}
	return err;
}

/* Sets *@moved if some server may have been the home. */
static int search_once(const struct yonder_wire_name *key, struct yonder_peer *home,
		       struct yonder_descriptor *desc, bool *moved)
{
	struct yonder_members *members = yonder_members_get();
	struct replies replies;
	int err;

	if (!members)
		return -ENOMEM;
	err = ask_members(members, key, yonder_deadline_ms(YONDER_SILENCE_MS), &replies);
	/* One that still holds segments does not say that it was the home. */
	*moved = replies.moved || replies.holder;
	if (!err && !replies.home)
		err = !replies.failed && yonder_members_complete(members) ? -ENOENT : -EHOSTDOWN;
	if (!err && desc)
		err = yonder_descriptor_decode(desc, replies.home,
					       &yonder_answer_of(members, replies.home)->object,
					       NULL);
	if (!err && home) {
		*home = *replies.home;
		yonder_server_get(home->server);
		yonder_conn_get(home->conn);
	}
	yonder_members_put(members);
	return err;
}

int yonder_home_search(const struct yonder_wire_name *key, struct yonder_peer *home,
		       struct yonder_descriptor *desc)
{
	int passes = SEARCH_PASSES, err;
	bool moved;

	do
		err = search_once(key, home, desc, &moved);
	while ((err == -ENOENT || err == -EHOSTDOWN) && moved && --passes);
	return err;
}

void yonder_descriptor_verify(struct yonder_descriptor *desc)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(desc->info.id) };
	struct yonder_wire_object found;
	struct yonder_peer home;
	int err, search;

	/* Ask again: calling an object lost lets anyone drop it. */
	err = yonder_peer_find(&desc->home, &home);
	if (!err)
		err = yonder_peer_lookup(&home, &key, &found, yonder_io_deadline(), NULL);
	if (!err)
		err = yonder_descriptor_decode(desc, &home, &found, NULL);
	strscpy(desc->info.home, home.server ? home.server->name : desc->home.addr,
		sizeof(desc->info.home));
	yonder_peer_put(&home);
	if (!err && desc->info.health == YONDER_HEALTH_OK)
		return;

	/* Labels are the last to hear that a home has moved. */
	search = yonder_home_search(&key, NULL, desc);
	if (search && (search != -ENOENT || (err && err != -EIO && !yonder_is_denial(err))))
		desc->info.health = YONDER_HEALTH_UNREACHABLE;
}

int yonder_catalog_need_home(const struct yonder_descriptor *desc, char *why)
{
	const struct yonder_object_info *info = &desc->info;

	if (info->health == YONDER_HEALTH_OK)
		return 0;
	if (info->health == YONDER_HEALTH_LOST)
		return yonder_why(why, -EIO, "'%s' is lost with its home, %s; %sdrop it",
				  info->name, info->home,
				  yonder_membership_may_return(le64_to_cpu(desc->home.id)) ?
				  "put that server's old store back, or " : "");
	return yonder_why(why, -EHOSTDOWN, "the home of '%s', server %s, is down", info->name,
			  info->home);
}

/* -EAGAIN if all deny it, but @members turns out not to be all the members. */
static int find_among(const struct yonder_members *members, const char *name,
		      struct yonder_descriptor *desc, u64 deadline, char *why)
{
	struct yonder_wire_name key = {};
	const struct yonder_peer *peer;
	struct replies replies;

	strscpy(key.name, name, sizeof(key.name));
	if (ask_members(members, &key, deadline, &replies))
		return -EINTR;
	peer = replies.home ?: replies.holder;
	if (peer)
		return yonder_descriptor_decode(desc, peer,
						&yonder_answer_of(members, peer)->object, why);
	/* Its new home may have been asked just too soon. */
	if (replies.moved && !yonder_home_search(&key, NULL, desc))
		return 0;
	if (replies.failed)
		return yonder_answer_explain(members, replies.failed, why);
	return yonder_members_complete(members) ? -ENOENT : -EAGAIN;
}

static int find_in_pool(const char *name, struct yonder_descriptor *desc, char *why)
{
	unsigned long seen = yonder_events();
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
		err = yonder_event_wait(&seen, deadline);
	} while (!err);
	return err == -ETIMEDOUT ? yonder_members_out_of_reach(why) : err;
}

int yonder_catalog_peek(const char *name, u32 kind, struct yonder_descriptor *desc, char *why)
{
	int err = yonder_name_check(name, why);

	if (err)
		return err;
	err = find_in_pool(name, desc, why);
	if (err == -ENOENT)
		return yonder_why(why, err, "there is no %s named '%s'", kind_name(kind), name);
	if (err)
		return err;

	why[0] = '\0';
	if (desc->info.health != YONDER_HEALTH_OK)
		yonder_descriptor_verify(desc);
	if (kind && desc->info.kind != kind)
		return yonder_why(why, -EMEDIUMTYPE, "'%s' is no %s", name, kind_name(kind));
	return 0;
}

/* No event tells of a home that has turned up elsewhere, hence the back-off. */
int yonder_catalog_find(const char *name, u32 kind, struct yonder_descriptor *desc, char *why)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_io_deadline());
	int err;

	do {
		err = yonder_catalog_peek(name, kind, desc, why);
		if (!err && desc->info.health == YONDER_HEALTH_UNREACHABLE)
			err = yonder_catalog_need_home(desc, why);
		if (err != -EHOSTDOWN)
			return err;
		err = yonder_backoff(&backoff);
	} while (!err);
	return err == -ETIMEDOUT ? -EHOSTDOWN : err;
}

int yonder_catalog_get_home(const struct yonder_descriptor *desc, struct yonder_peer *home,
			    char *why)
{
	int err = yonder_peer_find(&desc->home, home);

	if (desc->info.health != YONDER_HEALTH_OK)
		return yonder_catalog_need_home(desc, why);
	return err ? yonder_why(why, -EHOSTDOWN, "server %s has gone down", desc->info.home) : 0;
}

int yonder_catalog_ask_home(const struct yonder_descriptor *desc, struct yonder_rpc *rpc, char *why)
{
	struct yonder_peer home;
	int err = yonder_catalog_get_home(desc, &home, why);

	if (!err)
		err = yonder_ask(&home, rpc, why);
	yonder_peer_put(&home);
	return err;
}
