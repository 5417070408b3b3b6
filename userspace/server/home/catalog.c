// SPDX-License-Identifier: GPL-2.0-only
/* The objects that this server knows of: their names, reservations and descriptors. */

#include <sys/stat.h>

#include "home/table.h"

struct reservation {
	struct list_head node;
	struct session *session;
	struct yonder_wire_name name;
};

static const struct yonder_wire_label *first_label(const struct object *object)
{
	const struct segment *segment = object->segments.slots[0].item;

	return &segment->record->label;
}

const char *object_name(const struct object *object)
{
	return object->home ? descriptor(object->home)->name : first_label(object)->name;
}

/* What another host is still making would look like the remains of something. */
bool object_is_visible(const struct object *object, const struct session *session)
{
	struct segment *segment;

	if (object->home)
		return !object->home->creator || object->home->creator == session;
	idmap_for_each(segment, &object->segments)
		if (segment_state(segment) >= YONDER_SEGMENT_KEPT || !segment->coordinator)
			return true;
	return false;
}

struct object *object_find_name(const struct session *session, const char *name)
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

	if (object->home) {
		*out = *descriptor(object->home);
		table_add_up(object->home, out);
		out->openers = cpu_to_le32(list_count_nodes(&object->home->openers));
	} else {
		const struct yonder_wire_label *label = first_label(object);
		bool region = le32_to_cpu(label->space) == YONDER_WIRE_BYTES;

		out->id = label->object;
		memcpy(out->name, label->name, sizeof(out->name));
		out->home = label->home;
		out->kind = cpu_to_le32(region ? YONDER_KIND_REGION : YONDER_KIND_INDEX);
		out->segments = cpu_to_le32(object->segments.count);
	}

	idmap_for_each(segment, &object->segments) {
		bytes += segment->size;
		allocated += segment_allocated(segment);
	}
	out->local_bytes = cpu_to_le64(bytes);
	out->local_allocated = cpu_to_le64(allocated);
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

bool name_is_own(struct request *req, __le64 object, const char *name)
{
	struct reservation *reservation = find_reservation(req->server, name);

	return reservation && reservation->session == req->session &&
	       reservation->name.object == object;
}

int name_reserve(struct request *req, const struct yonder_wire_name *name)
{
	struct reservation *reservation = malloc(sizeof(*reservation));

	if (!reservation)
		return refuse_nomem(req);
	reservation->session = req->session;
	reservation->name = *name;
	list_add(&reservation->node, &req->server->reservations);
	return 0;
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

int serve_recheck(struct request *req)
{
	const struct yonder_wire_name *name = req->body;

	if (!name_is_own(req, name->object, name->name))
		return refuse(req, ESTALE, "the name's reservation ended with its connection");
	return 0;
}

int serve_unreserve(struct request *req)
{
	const struct yonder_wire_name *name = req->body;

	if (name_is_own(req, name->object, name->name))
		reservation_end(find_reservation(req->server, name->name));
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
