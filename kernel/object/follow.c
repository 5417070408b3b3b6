// SPDX-License-Identifier: GPL-2.0-only

#include "admin/catalog.h"
#include "base/deadline.h"
#include "object/follow.h"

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
