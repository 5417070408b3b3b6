// SPDX-License-Identifier: GPL-2.0-only
/*
 * A segment is in doubt while only its home knows whether it is still needed: it is empty,
 * or a client may have left it behind. This file lists those; control/reclaim.c asks.
 */

#include "segment/segment.h"

/* How long a segment stays empty before it goes, in case it is wanted again. */
#define LINGER_NS	(2 * NSEC_PER_SEC)

void segment_ask_in(struct segment *segment, u64 delay)
{
	struct server *server = segment->object->server;

	segment->ask_at = server->now + delay;
	list_del_init(&segment->doubt);
	list_add_tail(&segment->doubt, &server->doubts);
	server_wake_at(server, segment->ask_at);
}

bool segment_is_empty(const struct segment *segment)
{
	return segment->unit && !segment->map.used && !segment_is_frozen(segment) &&
	       segment_state(segment) >= YONDER_SEGMENT_KEPT;
}

void segment_doubt(struct segment *segment)
{
	segment->coordinator = 0;
	segment->asked = 0;
	segment_ask_in(segment, segment_is_empty(segment) ? LINGER_NS : 0);
}

void segment_doubt_if_empty(struct segment *segment)
{
	if (segment_is_empty(segment)) {
		segment->asked = 0;
		segment_ask_in(segment, LINGER_NS);
	}
}

bool doubts_hurry(struct server *server)
{
	struct segment *segment;
	bool any = false;

	list_for_each_entry(segment, &server->doubts, doubt) {
		if (!segment_is_empty(segment))
			continue;
		if (!segment->asked)
			segment->ask_at = server->now;
		any = true;
	}
	return any;
}

static void object_disconnect(struct object *object, u64 connection)
{
	struct segment *segment, *sample = NULL;

	idmap_for_each_reverse(segment, &object->segments) {
		if (segment->freezer == connection) {
			segment->freezer = 0;
			segment_doubt(segment);
		} else if (segment->coordinator != connection) {
			if (!segment->coordinator && list_empty(&segment->doubt))
				sample = segment;
		} else if (segment_state(segment) == YONDER_SEGMENT_FILLING) {
			segment_destroy(segment);
		} else {
			segment_doubt(segment);
		}
	}
	/* It may have died halfway through dropping the object. One segment will tell. */
	if (sample && !object->home)
		segment_ask_in(sample, LINGER_NS);
	object_prune(object);
}

void segments_disconnect(struct session *session)
{
	struct object *object;

	idmap_for_each_reverse(object, &session->server->objects)
		object_disconnect(object, session->id);
}
