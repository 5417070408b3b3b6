// SPDX-License-Identifier: GPL-2.0-only
/* The two requests about a segment in which other layers have a say. */

#include <yonder/wire/dax.h>

#include "control/control.h"
#include "dax/dax.h"
#include "migrate/migrate.h"

/* What can grow nowhere else may, until the drain gets to its home. */
static bool may_grow(struct server *server, const struct yonder_wire_label *label)
{
	struct home *home = home_find(server, le64_to_cpu(label->object));

	return !server_is_closed(server) ||
	       (home && (home->creator || home->object->spending ||
			 le32_to_cpu(descriptor(home)->placement) & YONDER_WIRE_PINNED));
}

/* A reserve is no reason to call the server full, if its log can be closed. */
static int check_reserves(struct request *req, const struct yonder_wire_label *label)
{
	u32 least = le32_to_cpu(label->min_size);

	if (segment_room(req->server, label) >= least)
		return 0;
	if (!req->late && homes_recall_reserves(req->server, le64_to_cpu(label->object)))
		return -EINPROGRESS;
	return store_free_bytes(req->server->store) < least ? 0 : refuse_reserved(req, ENOSPC);
}

static int admit(struct request *req, const struct yonder_wire_label *label)
{
	int err;

	if (!may_grow(req->server, label))
		return refuse_closed(req);
	err = check_reserves(req, label);
	if (err)
		return err;
	if (le32_to_cpu(label->space) != YONDER_WIRE_BYTES)
		return 0;
	return check_anti_affinity(req, label->object, label->apart_from, label->name);
}

int serve_segment_create(struct request *req)
{
	const struct yonder_wire_label *label = req->body;
	const char *fault = label_fault(label);
	struct server *server = req->server;
	struct segment *segment;
	int err;

	if (fault)
		return refuse(req, EINVAL, "cannot create the segment: %s", fault);
	if (le64_to_cpu(label->home.id) == server->id &&
	    !home_find(server, le64_to_cpu(label->object)))
		return refuse(req, ENOENT, "'%s' has been dropped", label->name);

	segment = segment_find_exact(server, label->object, label->nr, label->serial);
	if (segment && segment_state(segment) != YONDER_SEGMENT_FILLING)
		return refuse(req, EEXIST, "the segment exists");
	err = segment ? 0 : admit(req, label);
	if (err)
		return err;
	return segment_create(req, segment);
}

int serve_keys(struct request *req)
{
	const struct yonder_wire_keys *keys = req->body;
	struct object *object = object_find(req->server, keys->page.object);
	u32 first = le32_to_cpu(keys->page.first);

	if (req->len != sizeof(keys->page) && req->len != sizeof(*keys))
		return refuse(req, EINVAL, "a request for keys cannot have %u bytes", req->len);
	if (!object || first >= YONDER_WIRE_SEGMENTS_MAX)
		return 0;
	if (req->len == sizeof(*keys)) {
		int err = dax_begin_owner_epoch(req, object, le64_to_cpu(keys->owner_epoch));

		if (err)
			return err;
	}
	return segments_reply_keys(req, object, first);
}
