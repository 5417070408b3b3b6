// SPDX-License-Identifier: GPL-2.0-only
/*
 * Holding a segment still while it is copied to another server.
 *
 * A host that never heard of the recall may still write. So the segment gets a
 * new key, once all that such hosts have left half done is finished. Their locks
 * stay behind and do no harm: they guard nothing that the copy's server holds.
 */

#include "segment/segment.h"

#define WAIT_NS	NSEC_PER_MSEC

/* Have those fenced who are in the middle of a write to @segment. Returns whether any is. */
static bool fence_writers(struct segment *segment)
{
	struct server *server = segment->object->server;
	struct session *session;
	bool any = false;

	for_each_session(session, server) {
		if (session->state != SESSION_READY)
			continue;
		for (u32 lane = 0; lane < le32_to_cpu(session->redo->lanes); lane++) {
			if (redo_target(server, redo_slot(session->redo, lane)) != segment)
				continue;
			session_fail(session, "it was writing to a segment that is being moved");
			any = true;
		}
	}
	return any;
}

static int renew_key(struct segment *segment)
{
	struct server *server = segment->object->server;

	if (segment->mr)
		return 0;
	if (!mrs_are_revoked(server, segment->object->id))
		return -EAGAIN;
	if (segment_has_readers(segment) || fence_writers(segment)) {
		server_wake_at(server, server->now + WAIT_NS);
		return -EAGAIN;
	}
	segment->mr = mr_open(server, segment->memory, segment->size, false);
	if (!segment->mr)
		return -ENOMEM;
	segment_record_generation(segment);
	return 0;
}

static void freeze(struct segment *segment)
{
	struct server *server = segment->object->server;

	segment_set(segment, frozen, cpu_to_le32(1));
	job_pool_halt_in(&server->job_pool, segment->memory, segment->size);
	if (segment->mr)
		mr_revoke(server, segment->mr, segment->object->id);
	segment->mr = NULL;
	segment_unpublish(segment);
}

bool segment_thaw(struct segment *segment)
{
	if (renew_key(segment))
		return false;
	segment_set(segment, frozen, 0);
	segment_publish(segment);
	return true;
}

/* No host gets the segment's key from here on, but those that have it are not disturbed. */
static struct segment *claim(struct request *req)
{
	const struct yonder_wire_verdict *which = req->body;
	struct segment *segment;

	segment = segment_find_exact(req->server, which->object, which->nr, which->serial);
	if (!segment || segment_state(segment) == YONDER_SEGMENT_FILLING ||
	    segment_state(segment) == YONDER_SEGMENT_SEALED)
		return NULL;
	segment->freezer = req->session->id;
	segment->may_thaw = false;
	return segment;
}

static int refuse_gone(struct request *req)
{
	return refuse(req, ESTALE, "the segment has gone, or is empty and going");
}

int serve_segment_claim(struct request *req)
{
	return claim(req) ? 0 : refuse_gone(req);
}

int serve_segment_freeze(struct request *req)
{
	struct segment *segment = claim(req);
	int err;

	if (!segment)
		return refuse_gone(req);
	/* If an earlier move has left it frozen, no host has had a key since. */
	if (!segment_is_frozen(segment))
		freeze(segment);

	err = renew_key(segment);
	if (err == -EAGAIN)
		return refuse(req, EAGAIN, "a write to the segment has not ended");
	if (err)
		return refuse_nomem(req);
	return segment_reply_key(req, segment);
}
