// SPDX-License-Identifier: GPL-2.0-only
/*
 * Taking back segments that are empty, or that a dead client may have left
 * behind. Only the home knows whether one is still needed, so the server asks it,
 * through any client, about one segment at a time. With no answer, it keeps them.
 */

#include "migrate/move.h"

/* How long a segment stays empty before it goes, in case it is wanted again. */
#define LINGER_NS	(2 * NSEC_PER_SEC)
#define BACKOFF_NS	(10 * NSEC_PER_MSEC)
#define BACKOFF_STEPS	12

static void ask_in(struct segment *segment, u64 delay)
{
	struct server *server = segment->object->server;

	segment->ask_at = server->now + delay;
	list_del_init(&segment->doubt);
	list_add_tail(&segment->doubt, &server->doubts);
	server_wake_at(server, segment->ask_at);
}

static bool is_empty(const struct segment *segment)
{
	return segment->unit && !segment->map.used && !segment_is_frozen(segment) &&
	       segment_state(segment) >= YONDER_SEGMENT_KEPT;
}

/* Ask its home whether it is still needed. */
void segment_doubt(struct segment *segment)
{
	segment->coordinator = 0;
	segment->asked = 0;
	ask_in(segment, is_empty(segment) ? LINGER_NS : 0);
}

void segment_doubt_if_empty(struct segment *segment)
{
	if (is_empty(segment)) {
		segment->asked = 0;
		ask_in(segment, LINGER_NS);
	}
}

/* Memory is short, so stop lingering. Returns whether any may come free. */
bool doubts_hurry(struct server *server)
{
	struct segment *segment;
	bool any = false;

	list_for_each_entry(segment, &server->doubts, doubt) {
		if (!is_empty(segment))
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
		ask_in(sample, LINGER_NS);
	object_prune(object);
}

void segments_disconnect(struct session *session)
{
	struct object *object;

	idmap_for_each_reverse(object, &session->server->objects)
		object_disconnect(object, session->id);
}

/* An answer to a question from before the freeze says nothing of how the move ended. */
static bool may_keep(struct segment *segment)
{
	if (segment_is_frozen(segment) && !segment->freezer)
		return segment->may_thaw && segment_thaw(segment);
	return segment_state(segment) != YONDER_SEGMENT_SEALED;
}

static void obey(struct segment *segment, int status)
{
	struct object *object = segment->object;

	if (!status) {
		segment_destroy(segment);
		object_prune(object);
	} else if (status == -ENOENT && !object->home) {
		log_line("freeing what is left of '%s'", segment->record->label.name);
		object_destroy(object);
	} else if (status == -EBUSY && may_keep(segment)) {
		segment->asked = 0;
		segment_keep(segment);
	} else {
		/* EAGAIN comes from a home that is at work on it. */
		segment->asked = min(segment->asked + 1,
				     status == -EAGAIN || status == -EBUSY ? 5U : BACKOFF_STEPS);
		ask_in(segment, BACKOFF_NS << segment->asked);
	}
}

static void answered(struct session *session, const struct relay *relay, int status)
{
	struct segment *segment = segment_judged(session->server, &relay->verdict);

	session->server->asking = false;
	if (segment)
		obey(segment, status);
}

/* Each in turn, as not every client need know the home. */
struct session *session_pick_relay(struct server *server)
{
	struct session *session;

	list_for_each_entry(session, &server->sessions, node) {
		if (session->state == SESSION_READY && !session->failure) {
			list_move_tail(&session->node, &server->sessions);
			return session;
		}
	}
	return NULL;
}

static void ask(struct server *server, struct segment *segment)
{
	const struct yonder_wire_label *label = &segment->record->label;
	struct relay relay = {
		.to = label->home,
		.op = YONDER_REQ_SEGMENT_RETIRE,
		.verdict = { .object = label->object, .serial = label->serial, .nr = label->nr },
		.done = answered,
	};
	struct home *home = segment->object->home;
	struct session *via = home || server->asking ? NULL : session_pick_relay(server);

	/* The last answer, or a new connection, will wake the server. */
	if (!home && !via)
		return;

	segment->may_thaw = segment_is_frozen(segment) && !segment->freezer;
	if (is_empty(segment))
		segment_set_state(segment, YONDER_SEGMENT_SEALED);
	relay.verdict.fate = cpu_to_le32(is_empty(segment) ? YONDER_WIRE_DESTROY :
							     YONDER_WIRE_DOUBT);
	list_del_init(&segment->doubt);
	if (home)
		obey(segment, table_retire(home, &relay.verdict));
	else if (notice_relay(via, &relay))
		server->asking = true;
	else
		obey(segment, -ENOMEM);
}

void reclaim_poll(struct server *server)
{
	struct segment *segment, *ahead;

	list_for_each_entry_safe(segment, ahead, &server->doubts, doubt) {
		if (segment->ask_at > server->now)
			server_wake_at(server, segment->ask_at);
		else
			ask(server, segment);
	}
}
