// SPDX-License-Identifier: GPL-2.0-only
/*
 * Taking back segments that are empty, or that a dead client may have left
 * behind. Only the home knows whether one is still needed, so the server asks it,
 * through any client, about one segment at a time. With no answer, it keeps them.
 */

#include "control/control.h"

#define BACKOFF_NS	(10 * NSEC_PER_MSEC)
#define BACKOFF_STEPS	12

/* An answer to a question from before the freeze says nothing of how the move ended. */
static bool may_keep(struct segment *segment)
{
	if (segment_is_frozen(segment) && !segment->freezer)
		return segment->may_thaw && segment_thaw(segment);
	return segment_state(segment) != YONDER_SEGMENT_SEALED;
}

static void apply_answer(struct segment *segment, int status)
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
		bool home_at_work = status == -EAGAIN || status == -EALREADY || status == -EBUSY;

		segment->asked = min(segment->asked + 1, home_at_work ? 5U : BACKOFF_STEPS);
		segment_ask_in(segment, BACKOFF_NS << segment->asked);
	}
}

static void answered(struct session *session, const struct relay *relay, int status)
{
	const struct yonder_wire_verdict *which = &relay->verdict;
	struct segment *segment;

	session->server->asking = false;
	segment = segment_find_exact(session->server, which->object, which->nr, which->serial);
	if (segment)
		apply_answer(segment, status);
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
	if (segment_is_empty(segment))
		segment_set_state(segment, YONDER_SEGMENT_SEALED);
	relay.verdict.fate = cpu_to_le32(segment_is_empty(segment) ? YONDER_WIRE_DESTROY :
							     YONDER_WIRE_DOUBT);
	list_del_init(&segment->doubt);
	if (home)
		apply_answer(segment, table_retire(home, &relay.verdict));
	else if (notice_relay(via, &relay))
		server->asking = true;
	else
		apply_answer(segment, -ENOMEM);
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
