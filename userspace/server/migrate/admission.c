// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a server refuses to take in. Regions with anti-affinity must share no server. Clients
 * choose servers that were free of the other region when they looked, but two that look at
 * once can choose the same one. So that server decides, as each region arrives.
 */

#include "migrate/migrate.h"

/* The name of @object if it must keep apart from region @id, or NULL. */
static const char *object_conflict(const struct object *object, __le64 id, __le64 apart_from)
{
	const struct yonder_wire_object *desc = object->home ? descriptor(object->home) : NULL;
	struct segment *segment;

	if (desc)
		return must_keep_apart(id, apart_from, desc->id, desc->apart_from) ? desc->name :
										     NULL;
	idmap_for_each(segment, &object->segments) {
		const struct yonder_wire_label *label = &segment->record->label;

		if (le32_to_cpu(label->space) != YONDER_WIRE_BYTES)
			break;
		if (must_keep_apart(id, apart_from, label->object, label->apart_from))
			return label->name;
	}
	return NULL;
}

static const char *find_conflict(struct server *server, __le64 id, __le64 apart_from)
{
	struct object *object;

	idmap_for_each(object, &server->objects) {
		const char *name = object_conflict(object, id, apart_from);

		if (name)
			return name;
	}
	return migration_conflict(server, id, apart_from);
}

int check_anti_affinity(struct request *req, __le64 id, __le64 apart_from, const char *name)
{
	const char *conflict;

	/* It was judged when the first of it came. */
	if (object_find(req->server, id))
		return 0;
	conflict = find_conflict(req->server, id, apart_from);
	if (!conflict)
		return 0;
	return refuse(req, ENOSPC, "'%s' must keep apart from '%s', which has come here; try again",
		      name, conflict);
}

int refuse_closed(struct request *req)
{
	if (req->server->outside)
		return refuse(req, ENOSPC, "the server is no member of the pool");
	return refuse(req, ENOSPC, "the server is being drained, and takes nothing new");
}
