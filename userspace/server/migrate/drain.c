// SPDX-License-Identifier: GPL-2.0-only
/* Taking memory back: being emptied or resized by a client, and asking one for that. */

#include <ctype.h>
#include <sodium.h>
#include <linux/sizes.h>

#include "migrate/migrate.h"
#include "util/service.h"

/* For how long a server whose store outlasts it waits for a client that can drain it. */
#define PATIENCE_NS	(30 * NSEC_PER_SEC)

/* Whether it holds nothing but @lost bytes of segments. */
static bool is_empty(struct server *server, u64 lost)
{
	struct segment *segment;
	u64 bytes = 0;

	for_each_segment(segment, server)
		bytes += segment->size;
	return bytes <= lost && !server->homes && !server->migrating;
}

/* The mover goes by the homes' tables, so what it has left may be in none. */
static void doubt_all(struct server *server)
{
	struct segment *segment;

	for_each_segment(segment, server)
		if (!segment->coordinator && !segment->freezer && list_empty(&segment->doubt))
			segment_doubt(segment);
	doubts_hurry(server);
}

static int refuse_busy(struct request *req)
{
	return refuse(req, EBUSY, "%s is moving things off it; wait for that to end",
		      req->server->drain.mover->hello.host);
}

static int begin(struct request *req, bool balancing)
{
	struct drain *drain = &req->server->drain;

	if (drain->mover && drain->mover != req->session)
		return refuse_busy(req);
	drain->mover = req->session;
	drain->balancing = balancing;
	return 0;
}

static int finish(struct request *req, u64 lost)
{
	struct server *server = req->server;

	if (server->drain.mover != req->session || server->drain.balancing)
		return refuse(req, EINVAL, "this host has begun no drain");
	if (!is_empty(server, lost)) {
		doubt_all(server);
		return refuse(req, EBUSY, "it still holds what is being made, moved or dropped");
	}
	log_line("drained by %s", req->session->hello.host);
	server->drain.finished = true;
	return 0;
}

/* Two servers that stop together keep each other's movers out, so they must fall out of step. */
static void ask_later(struct server *server)
{
	u32 beat_ms = server->beat / NSEC_PER_MSEC;

	server->drain.ask_at = server->now +
			       (u64)(beat_ms + randombytes_uniform(beat_ms)) * NSEC_PER_MSEC;
}

void drain_disconnect(struct session *session)
{
	if (session->server->drain.mover != session)
		return;
	session->server->drain.mover = NULL;
	ask_later(session->server);
}

static void end(struct request *req, const char *text)
{
	const struct drain *drain = &req->server->drain;
	char why[YONDER_WHY_SIZE] = "";

	for (size_t i = 0; i < sizeof(why) - 1 && text[i]; i++)
		why[i] = isprint((unsigned char)text[i]) ? text[i] : '?';
	if (drain->mover == req->session && drain->stopping && !drain->finished &&
	    !drain->balancing)
		log_limited("%s cannot drain this server: %s", req->session->hello.host,
			    *why ? why : "it was interrupted");
	drain_disconnect(req->session);
}

int serve_drain(struct request *req)
{
	const struct yonder_wire_drain *drain = req->body;

	switch (le32_to_cpu(drain->step)) {
	case YONDER_WIRE_DRAIN_BEGIN:
		return begin(req, false);
	case YONDER_WIRE_DRAIN_BALANCE:
		return begin(req, true);
	case YONDER_WIRE_DRAIN_FINISH:
		return finish(req, le64_to_cpu(drain->lost));
	case YONDER_WIRE_DRAIN_END:
		end(req, drain->why);
		return 0;
	default:
		return refuse(req, EINVAL, "a drain has no step %u", le32_to_cpu(drain->step));
	}
}

int serve_lend(struct request *req)
{
	u64 size = le64_to_cpu(((const struct yonder_wire_id *)req->body)->id);
	struct server *server = req->server;
	u64 used = server_used_bytes(server);
	struct phrase why;
	int err;

	size = ALIGN_DOWN(size, YONDER_WIRE_SEGMENT_ALIGN);
	if (size < SZ_1M || size > BIT_ULL(46))
		return refuse(req, EINVAL, "a server lends from 1 MiB to 64 TiB");
	if (!mrs_fit(server, size, server->mrs.devices))
		return refuse(req, EPERM,
			      "it may lock only %s, for all its RDMA devices; restart it with a higher 'ulimit -l'",
			      text_size(server->config->lockable).text);
	if (size > server->store->size && !mrs_fit(server, size, mrs_held_devices(server)))
		return refuse(req, EAGAIN, "its memory is still locked for a former RDMA device");
	if (server->drain.stopping)
		return refuse(req, ESHUTDOWN, "it is stopping");
	if (server->drain.mover && server->drain.mover != req->session)
		return refuse_busy(req);
	if (size < used) {
		if (server->drain.mover)
			doubt_all(server);
		return refuse(req, EBUSY, "%s of it are in use", text_size(used).text);
	}
	if (size < used + server->reserved)
		return refuse_reserved(req, homes_recall_reserves(server, 0) ? EAGAIN : EBUSY);

	err = store_resize(server->store, size, &why);
	if (err)
		return refuse(req, ENOMEM, "%s", why.text);
	log_line("lending %s, as %s asked", text_size(size).text, req->session->hello.host);
	server->drain.finished = false;
	return 0;
}

void server_begin_stopping(struct server *server)
{
	server->now = server->ops->clock(server);
	server->drain.stopping = true;
	server->drain.least_left = U64_MAX;
	server->drain.ask_at = server->now;
	server->drain.give_up_at = store_lasts(server->store) ? server->now + PATIENCE_NS : U64_MAX;
	if (!server_may_stop(server))
		log_line("waiting for a client to move %s away; signal again to stop now",
			 text_size(server_used_bytes(server)).text);
}

bool server_may_stop(struct server *server)
{
	const struct drain *drain = &server->drain;

	return drain->stopping && !drain->mover &&
	       (drain->finished || is_empty(server, 0) || server->now >= drain->give_up_at);
}

/* The steps of a drain that remain: each segment is frozen and freed, and each home leaves. */
static u64 work_left(struct server *server)
{
	struct segment *segment;
	u64 left = server->homes;

	for_each_segment(segment, server)
		left += segment->freezer ? 1 : 2;
	return left;
}

/* A mover that tries the same again and again earns the stop no more time. */
static void report_progress(struct server *server)
{
	struct drain *drain = &server->drain;
	u64 left;

	if (server->now < drain->measure_at)
		return;
	drain->measure_at = server->now + server->beat;
	left = work_left(server);
	if (left >= drain->least_left)
		return;
	drain->least_left = left;
	service_progress();
}

void drain_poll(struct server *server)
{
	struct drain *drain = &server->drain;
	struct session *via;

	if (!drain->stopping)
		return;
	report_progress(server);
	if (drain->mover || server_may_stop(server))
		return;
	if (server->now >= drain->ask_at) {
		via = session_pick_relay(server);
		if (via)
			notice_evacuate(via);
		ask_later(server);
	}
	server_wake_at(server, min(drain->ask_at, drain->give_up_at));
}
