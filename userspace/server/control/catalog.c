// SPDX-License-Identifier: GPL-2.0-only
/* Finding, creating and dropping objects, any of whose homes may be migrating. */

#include "control/control.h"
#include "migrate/migrate.h"

static int refuse_name(struct request *req)
{
	return refuse(req, EINVAL,
		      "a name is 1 to %d of A-Z a-z 0-9 . _ -, and starts with no . or -",
		      YONDER_NAME_MAX);
}

int serve_lookup(struct request *req)
{
	const struct yonder_wire_name *name = req->body;
	struct object *object;
	int err;

	if (name->object)
		object = object_find(req->server, name->object);
	else if (name_is_valid(name->name))
		object = object_find_name(req->session, name->name);
	else
		return refuse_name(req);

	/* Whoever has the id has it from the home, which commits before the segments settle. */
	if (object && object->home && !object_is_visible(object, req->session))
		object = NULL;
	err = object && object->home ? 0 : migration_lookup(req, name, object);
	if (err)
		return err;
	if (!object)
		return refuse(req, ENOENT, "there is no such object");
	object_describe(object, reply_add(req, sizeof(struct yonder_wire_object)));
	return 0;
}

int serve_reserve(struct request *req)
{
	const struct yonder_wire_name *name = req->body;
	struct object *object;

	if (!name_is_valid(name->name) || !name->object)
		return refuse_name(req);
	if (name_is_own(req, name->object, name->name))
		return 0;

	object = object_find_name(req->session, name->name);
	if (name_is_reserved(req->server, name->name) ||
	    migration_awaits(req->server, name->name) ||
	    (object && object->home && object->home->dropping))
		return refuse(req, EAGAIN, "'%s' is being created, moved or dropped", name->name);
	if (object)
		return refuse(req, EEXIST, "'%s' exists", name->name);
	return name_reserve(req, name);
}

int serve_create(struct request *req)
{
	const struct yonder_wire_object *wanted = req->body;
	const char *fault = descriptor_fault(wanted, req->server->id);
	struct yonder_store_object record = {};
	struct object *object;
	int err;

	if (!name_is_own(req, wanted->id, wanted->name))
		return refuse(req, ESTALE, "the name is not reserved");
	if (fault)
		return refuse(req, EINVAL, "cannot create '%s': %s", wanted->name, fault);
	if (object_find(req->server, wanted->id) ||
	    idmap_find(&req->server->migrations, le64_to_cpu(wanted->id)))
		return refuse(req, EEXIST, "an object has that id");
	if (server_is_closed(req->server))
		return refuse_closed(req);
	err = check_anti_affinity(req, wanted->id, wanted->apart_from, wanted->name);
	if (err)
		return err;

	object = object_get(req->server, le64_to_cpu(wanted->id));
	if (!object)
		return refuse_nomem(req);
	memcpy(&record.object, wanted, offsetof(struct yonder_wire_object, super));
	if (home_create(object, &record, 0)) {
		object_prune(object);
		return refuse(req, ENOSPC, "the server has no room for another object");
	}
	object->home->creator = req->session;
	home_note_user(object->home, req->session, true);
	return 0;
}

int serve_drop(struct request *req)
{
	const struct yonder_wire_id *id = req->body;
	struct home *home = home_find(req->server, le64_to_cpu(id->id));
	struct opener *opener;

	if (!home && idmap_find(&req->server->migrations, le64_to_cpu(id->id)))
		return migration_refuse(req, le64_to_cpu(id->id));
	if (!home && req->again)
		return await_erasures(req);
	if (!home || !object_is_visible(home->object, req->session))
		return refuse(req, ENOENT, "there is no such object");

	if (home->move.mover)
		return refuse(req, EAGAIN, "'%s' is being moved", descriptor(home)->name);

	opener = list_first_entry_or_null(&home->openers, struct opener, home_node);
	if (opener && is_region(home))
		return refuse(req, EBUSY, "'%s' is in use on %s", descriptor(home)->name,
			      opener->session->hello.host);
	if (lease_table_is_unused(&home->leases, req->server->now)) {
		object_destroy(home->object);
		return await_erasures(req);
	}

	/* From here on the drop finishes by itself. But a region's user may yet come back. */
	if (!home->dropping && !home->leases.locker && !is_region(home)) {
		home->dropping = true;
		home_notify_all(home, YONDER_NOTICE_DROPPED, 0);
		home_mark_dirty(home);
	}
	return refuse(req, EAGAIN, "hosts are still using '%s'", descriptor(home)->name);
}

int serve_purge(struct request *req)
{
	const struct yonder_wire_id *id = req->body;
	struct object *object = object_find(req->server, id->id);

	if (object && object->home)
		return refuse(req, EBUSY, "this is the home of '%s'", object_name(object));
	if (object)
		object_destroy(object);
	migration_purge(req->server, le64_to_cpu(id->id));
	return await_erasures(req);
}
