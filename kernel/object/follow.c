// SPDX-License-Identifier: GPL-2.0-only

#include "admin/catalog.h"
#include "base/deadline.h"
#include "object/conn.h"
#include "object/follow.h"
#include "object/segment.h"

/* One silent server must not keep the others from being asked. */
#define ANSWER_MS	2000
/* A home can slip from a server that is yet to be asked to one that has been. */
#define PASSES		3

/* Sets *@moved if some server has been the home. */
static int search_once(const struct yonder_wire_name *key, struct yonder_peer *home,
		       struct yonder_wire_object *found, bool *moved)
{
	struct yonder_members *members = yonder_members_get();
	struct yonder_peer *peer;
	int err, result = -ENOENT;

	if (!members)
		return -ENOMEM;
	yonder_for_each_peer(peer, members) {
		err = yonder_peer_lookup(peer, key, found, yonder_deadline_ms(ANSWER_MS), NULL);
		if (!err && le64_to_cpu(found->home.id) == peer->id) {
			*home = *peer;
			*peer = (struct yonder_peer) {};
			result = 0;
			break;
		}
		if (err == -EINTR) {
			result = err;
			break;
		}
		/* One that still holds segments does not say that it was the home. */
		if (!err || err == -EREMOTE)
			*moved = true;
		else if (err != -ENOENT)
			result = -EHOSTDOWN;
	}
	if (result == -ENOENT && !yonder_members_complete(members))
		result = -EHOSTDOWN;
	yonder_members_put(members);
	return result;
}

int yonder_home_search(const struct yonder_wire_name *key, struct yonder_peer *home,
		       struct yonder_wire_object *found)
{
	struct yonder_wire_object unwanted;
	int passes = PASSES, err;
	bool moved;

	do {
		moved = false;
		err = search_once(key, home, found ?: &unwanted, &moved);
	} while ((err == -ENOENT || err == -EHOSTDOWN) && moved && --passes);
	return err;
}

int yonder_descriptor_search(const struct yonder_wire_name *key, struct yonder_descriptor *desc)
{
	struct yonder_wire_object found;
	struct yonder_peer home;
	int err = yonder_home_search(key, &home, &found);

	if (err)
		return err;
	err = yonder_descriptor_decode(desc, &home, &found, NULL);
	yonder_peer_put(&home);
	return err;
}

int yonder_holder_find(const struct yonder_wire_server *name, struct yonder_peer *peer, char *why)
{
	int err = yonder_peer_find(name, peer);

	if (err == -ENXIO)
		return yonder_why(why, -EHOSTDOWN, "a server that is needed is not in the pool");
	return err == -EHOSTDOWN ? yonder_peer_blame(peer, why) : err;
}

int yonder_object_follow(struct yonder_object *object)
{
	struct yonder_wire_name key = { .object = yonder_object_wire_id(object) };
	struct yonder_wire_server name;
	struct yonder_object_conn *oconn;
	struct yonder_peer home;
	int err;

	err = yonder_home_search(&key, &home, NULL);
	if (err)
		return err;
	yonder_peer_name(&home, &name);

	yonder_object_shut_gate(object);
	oconn = yonder_object_conn_get(object, &name);
	if (oconn && oconn != object->home) {
		object->home = oconn;
		object->desc.home = name;
		strscpy(object->desc.info.home, home.server->name, sizeof(object->desc.info.home));
		yonder_object_conns_trim(object, NULL);
	}
	yonder_object_open_gate(object);
	yonder_peer_put(&home);
	return oconn ? 0 : -ENOMEM;
}

static int is_on_part(const struct yonder_wire_segment *segment, void *arg)
{
	const struct yonder_object_conn *oconn = arg;

	return segment->server.id == oconn->server.id ? -EEXIST : 0;
}

/* Freezing a segment revokes its key, so a WRITE to it was either copied or never lands. */
void yonder_object_review(struct yonder_object *object, const struct yonder_peer *home)
{
	struct yonder_object_conn *oconn;
	int err;

	mutex_lock(&object->lock);
	list_for_each_entry(oconn, &object->conns, node) {
		if (oconn->conn || !oconn->unfenced)
			continue;
		mutex_unlock(&object->lock);
		err = yonder_table_walk(home, object->desc.info.id, yonder_deadline_ms(ANSWER_MS),
					is_on_part, oconn);
		mutex_lock(&object->lock);
		if (!err)
			oconn->unfenced = false;
	}
	mutex_unlock(&object->lock);
}
