// SPDX-License-Identifier: GPL-2.0-only
/* Objects by name and by id: reserving, creating, finding and dropping them. */

#include <sys/stat.h>

#include "migrate/move.h"

struct reservation {
	struct list_head node;
	struct session *session;
	struct yonder_wire_name name;
};

bool name_is_valid(const char name[YONDER_WIRE_NAME_SIZE])
{
	size_t len = strnlen(name, YONDER_WIRE_NAME_SIZE);

	if (!len || len > YONDER_NAME_MAX || name[0] == '.' || name[0] == '-')
		return false;
	return strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-") ==
	       len;
}

/* Find the object, or add an empty one. */
struct object *object_get(struct server *server, u64 id)
{
	struct object *object = idmap_find(&server->objects, id);

	if (object)
		return object;
	object = calloc(1, sizeof(*object));
	if (!object || !idmap_add(&server->objects, id, object)) {
		free(object);
		return NULL;
	}
	object->server = server;
	object->id = id;
	return object;
}

/* Free the object if nothing is left of it. */
void object_prune(struct object *object)
{
	if (object->home || object->segments.count)
		return;
	idmap_remove(&object->server->objects, object->id);
	free(object);
}

void object_destroy(struct object *object)
{
	struct segment *segment;

	/* From here on, a restart finishes the job. */
	if (object->home)
		home_set(object->home, committed, 0);
	idmap_for_each_reverse(segment, &object->segments)
		segment_destroy(segment);
	if (object->home)
		home_destroy(object->home);
	object_prune(object);
}

static const struct yonder_wire_label *first_label(const struct object *object)
{
	const struct segment *segment = object->segments.slots[0].item;

	return &segment->record->label;
}

static const char *object_name(const struct object *object)
{
	return object->home ? descriptor(object->home)->name : first_label(object)->name;
}

/* What another host is still making would look like the remains of something. */
static bool object_is_visible(const struct object *object, const struct session *session)
{
	struct segment *segment;

	if (object->home)
		return !object->home->creator || object->home->creator == session;
	idmap_for_each(segment, &object->segments)
		if (segment_state(segment) >= YONDER_SEGMENT_KEPT || !segment->coordinator)
			return true;
	return false;
}

static struct object *find_by_name(const struct session *session, const char *name)
{
	struct object *object, *found = NULL;

	idmap_for_each(object, &session->server->objects)
		if (!strcmp(object_name(object), name) && object_is_visible(object, session) &&
		    (!found || object->home))
			found = object;
	return found;
}

void object_describe(const struct object *object, struct yonder_wire_object *out)
{
	u64 bytes = 0, allocated = 0;
	struct segment *segment;
	struct opener *opener;
	u32 openers = 0;

	if (object->home) {
		*out = *descriptor(object->home);
		table_add_up(object->home, out);
		list_for_each_entry(opener, &object->home->openers, home_node)
			openers++;
	} else {
		const struct yonder_wire_label *label = first_label(object);
		bool region = le32_to_cpu(label->space) == YONDER_WIRE_BYTES;

		out->id = label->object;
		memcpy(out->name, label->name, sizeof(out->name));
		out->home = label->home;
		out->kind = cpu_to_le32(region ? YONDER_KIND_REGION : YONDER_KIND_INDEX);
	}

	idmap_for_each(segment, &object->segments) {
		bytes += segment->size;
		allocated += segment_allocated(segment);
	}
	out->openers = cpu_to_le32(openers);
	out->local_bytes = cpu_to_le64(bytes);
	out->local_allocated = cpu_to_le64(allocated);
}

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
		object = idmap_find(&req->server->objects, le64_to_cpu(name->object));
	else if (name_is_valid(name->name))
		object = find_by_name(req->session, name->name);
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

int serve_list(struct request *req)
{
	u64 after = le64_to_cpu(((const struct yonder_wire_id *)req->body)->id);
	struct yonder_wire_object *out;
	struct object *object;

	idmap_for_each_from(object, &req->server->objects, after) {
		if (object->id == after || !object_is_visible(object, NULL))
			continue;
		out = reply_add(req, sizeof(*out));
		if (!out)
			break;
		object_describe(object, out);
	}
	return 0;
}

static struct reservation *find_reservation(struct server *server, const char *name)
{
	struct reservation *reservation;

	list_for_each_entry(reservation, &server->reservations, node)
		if (!strncmp(reservation->name.name, name, YONDER_WIRE_NAME_SIZE))
			return reservation;
	return NULL;
}

bool name_is_reserved(struct server *server, const char *name)
{
	return find_reservation(server, name);
}

static struct reservation *own_reservation(struct request *req, __le64 object, const char *name)
{
	struct reservation *reservation = find_reservation(req->server, name);

	if (reservation && reservation->session == req->session &&
	    reservation->name.object == object)
		return reservation;
	return NULL;
}

static void reservation_end(struct reservation *reservation)
{
	struct session *session = reservation->session;
	struct home *home = home_find(session->server, le64_to_cpu(reservation->name.object));

	if (home && home->creator == session)
		object_destroy(home->object);
	list_del(&reservation->node);
	free(reservation);
}

void reservations_cancel(struct session *session)
{
	struct reservation *reservation, *ahead;

	list_for_each_entry_safe(reservation, ahead, &session->server->reservations, node)
		if (reservation->session == session)
			reservation_end(reservation);
}

int serve_reserve(struct request *req)
{
	const struct yonder_wire_name *name = req->body;
	struct reservation *reservation;
	struct object *object;

	if (!name_is_valid(name->name) || !name->object)
		return refuse_name(req);
	if (own_reservation(req, name->object, name->name))
		return 0;

	object = find_by_name(req->session, name->name);
	if (find_reservation(req->server, name->name) || migration_awaits(req->server, name->name) ||
	    (object && object->home && object->home->dropping))
		return refuse(req, EAGAIN, "'%s' is being created, moved or dropped", name->name);
	if (object)
		return refuse(req, EEXIST, "'%s' exists", name->name);

	reservation = malloc(sizeof(*reservation));
	if (!reservation)
		return refuse(req, ENOMEM, "the server is out of memory");
	reservation->session = req->session;
	reservation->name = *name;
	list_add(&reservation->node, &req->server->reservations);
	return 0;
}

int serve_recheck(struct request *req)
{
	const struct yonder_wire_name *name = req->body;

	if (!own_reservation(req, name->object, name->name))
		return refuse(req, ESTALE, "the name's reservation ended with its connection");
	return 0;
}

int serve_unreserve(struct request *req)
{
	const struct yonder_wire_name *name = req->body;
	struct reservation *reservation = own_reservation(req, name->object, name->name);

	if (reservation)
		reservation_end(reservation);
	return 0;
}

const char *descriptor_fault(const struct yonder_wire_object *wanted, u64 server)
{
	u32 kind = le32_to_cpu(wanted->kind);

	if (le64_to_cpu(wanted->home.id) != server || !wire_string_ok(wanted->home.addr))
		return "it names another home";
	if (kind != YONDER_KIND_INDEX && kind != YONDER_KIND_REGION)
		return "its kind is unknown";
	if (le32_to_cpu(wanted->mode) & ~ALLPERMS)
		return "its mode has unknown bits";
	if (le32_to_cpu(wanted->policy) > YONDER_LEASES_OFF)
		return "its lease policy is unknown";
	if (kind == YONDER_KIND_INDEX && !node_size_ok(le32_to_cpu(wanted->node_size)))
		return "its node size is not supported";
	return NULL;
}

int serve_create(struct request *req)
{
	const struct yonder_wire_object *wanted = req->body;
	const char *fault = descriptor_fault(wanted, req->server->id);
	struct object *object;
	int err;

	if (!own_reservation(req, wanted->id, wanted->name))
		return refuse(req, ESTALE, "the name is not reserved");
	if (fault)
		return refuse(req, EINVAL, "cannot create '%s': %s", wanted->name, fault);
	if (idmap_find(&req->server->objects, le64_to_cpu(wanted->id)) ||
	    idmap_find(&req->server->migrations, le64_to_cpu(wanted->id)))
		return refuse(req, EEXIST, "an object has that id");
	if (server_is_closed(req->server))
		return refuse_closed(req);
	err = check_anti_affinity(req, wanted->id, wanted->apart_from, wanted->name);
	if (err)
		return err;

	object = object_get(req->server, le64_to_cpu(wanted->id));
	if (!object)
		return refuse(req, ENOMEM, "the server is out of memory");
	if (home_create(object, wanted)) {
		object_prune(object);
		return refuse(req, ENOSPC, "the server has no room for another object");
	}
	object->home->creator = req->session;
	home_note_user(object->home, req->session, true);
	return 0;
}

int serve_commit(struct request *req)
{
	const struct yonder_wire_commit *commit = req->body;
	struct yonder_store_object record = *req->home->record;
	struct home *home = req->home;

	if (!home->creator)
		return refuse(req, EEXIST, "'%s' is committed already", descriptor(home)->name);
	memcpy(record.object.super, commit->super, sizeof(commit->super));
	record.committed = cpu_to_le32(1);
	home_write(home, &record);
	home->creator = NULL;
	return 0;
}

static void change(__le32 *field, __le32 value)
{
	if (le32_to_cpu(value) != YONDER_WIRE_UNCHANGED)
		*field = value;
}

int serve_setattr(struct request *req)
{
	struct yonder_store_object record = *req->home->record;
	const struct yonder_wire_setattr *attr = req->body;
	u32 mode = le32_to_cpu(attr->mode);

	if (mode != YONDER_WIRE_UNCHANGED && (mode & ~ALLPERMS))
		return refuse(req, EINVAL, "mode %o has unknown bits", mode);
	change(&record.object.uid, attr->uid);
	change(&record.object.gid, attr->gid);
	change(&record.object.mode, attr->mode);
	home_write(req->home, &record);
	home_notify_all(req->home, YONDER_NOTICE_CHANGED, 0);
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
	struct object *object = idmap_find(&req->server->objects, le64_to_cpu(id->id));

	if (object && object->home)
		return refuse(req, EBUSY, "this is the home of '%s'", object_name(object));
	if (object)
		object_destroy(object);
	migration_purge(req->server, le64_to_cpu(id->id));
	return await_erasures(req);
}
