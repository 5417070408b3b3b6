// SPDX-License-Identifier: GPL-2.0-only
/*
 * The home's record of an index's write log. The home never reads the ring. It keeps the
 * record in the store, so that a ring outlasts its logger and this process; the lease table
 * keeps everybody out until an orphan has been replayed. If nobody comes for the index, the
 * home asks some host to replay it, since the reserve is of use to no other object meanwhile.
 */

#include <yonder/wire/log.h>

#include "home/home.h"

/* How many terms an orphan waits for a user. The wait doubles each time that a host is asked. */
#define ORPHAN_TERMS		3
#define ORPHAN_DOUBLINGS	6

static void set_reserve(struct home *home, u64 reserve)
{
	struct object *object = home->object;

	object->server->reserved += reserve - object->reserve;
	object->reserve = reserve;
	object->spending = false;
	home->log_recalled = false;
	home->replay_at = 0;
	home->replays_asked = 0;
}

static void write_ring(struct home *home, const struct yonder_ring *ring)
{
	struct yonder_store_object record = *home->record;

	record.ring = *ring;
	home_write(home, &record);
}

u64 home_record_reserve(const struct yonder_store_object *record)
{
	bool index = le32_to_cpu(record->object.kind) == YONDER_KIND_INDEX;

	return index && record->ring.incarnation ? le64_to_cpu(record->ring.reserve) : 0;
}

void home_log_adopt(struct home *home)
{
	if (is_region(home) || !home->record->ring.incarnation)
		return;
	set_reserve(home, home_record_reserve(home->record));
	home->leases.logger.state = LOGGER_GONE;
	home_mark_dirty(home);
}

u64 home_log_poll(struct home *home)
{
	struct server *server = home->object->server;
	struct session *via;

	if (home->leases.logger.state != LOGGER_GONE)
		return U64_MAX;
	if (server->now < home->replay_at)
		return home->replay_at;

	via = home->replay_at ? session_pick_relay(server) : NULL;
	if (via) {
		notice_replay(via, home->object->id);
		home->replays_asked = min(home->replays_asked + 1, ORPHAN_DOUBLINGS);
	}
	home->replay_at = server->now + (ORPHAN_TERMS * server->term << home->replays_asked);
	return home->replay_at;
}

void home_log_release(struct home *home)
{
	set_reserve(home, 0);
}

bool home_log_recall(struct home *home)
{
	struct lease_holder *logger = home->leases.logger.holder;

	if (logger && !home->log_recalled) {
		opener_notify(logger->owner, YONDER_NOTICE_CLOSE_LOG, 0, NULL, 0);
		home->log_recalled = true;
	}
	return logger;
}

bool homes_recall_reserves(struct server *server, u64 wanted_by)
{
	struct object *object;
	bool coming = false;

	idmap_for_each(object, &server->objects)
		if (object->reserve && object->id != wanted_by)
			coming |= home_log_recall(object->home);
	return coming;
}

int refuse_reserved(struct request *req, int err)
{
	struct object *object, *largest = NULL;

	idmap_for_each(object, &req->server->objects)
		if (object->reserve && (!largest || object->reserve > largest->reserve))
			largest = object;
	if (!largest)
		return 0;
	return refuse(req, err,
		      "%s of it are kept until the write log of '%s' is applied, which any get from that index does at once",
		      text_size(largest->reserve).text, descriptor(largest->home)->name);
}

int serve_log_open(struct request *req)
{
	const struct yonder_wire_log_open *open = req->body;
	u64 reserve = le64_to_cpu(open->ring.reserve);
	struct lease_holder *holder = req->opener->holder;
	struct home *home = req->home;

	if (!open->ring.incarnation)
		return refuse(req, EINVAL, "a ring needs an incarnation");
	if (open->epoch != descriptor(home)->epoch)
		return refuse(req, ESTALE, "the index has been repaired since");
	if (reserve > server_room(req->server, 0) || store_is_starved(req->server->store, reserve))
		return refuse(req, ENOSPC, "the server cannot keep that much free");
	if (home->move.mover || home->dropping || home->leases.locker ||
	    !lease_is_whole(&home->leases, holder) || !logger_open(&home->leases.logger, holder))
		return refuse(req, EBUSY, "'%s' is not this host's alone", descriptor(home)->name);

	write_ring(home, &open->ring);
	set_reserve(home, reserve);
	return 0;
}

static int check_logger(struct request *req)
{
	if (req->home->leases.logger.holder == req->opener->holder)
		return 0;
	return refuse(req, ESTALE, "the log of '%s' is not this host's",
		      descriptor(req->home)->name);
}

int serve_log_trim(struct request *req)
{
	const struct yonder_wire_log_trim *trim = req->body;
	int err = check_logger(req);

	if (err)
		return err;
	home_set(req->home, ring.tail, trim->tail);
	return 0;
}

int serve_log_spend(struct request *req)
{
	int err = check_logger(req);

	if (err)
		return err;
	req->home->object->spending = true;
	return 0;
}

int serve_log_close(struct request *req)
{
	int err = check_logger(req);

	if (err)
		return err;
	write_ring(req->home, &(struct yonder_ring){});
	set_reserve(req->home, 0);
	req->home->leases.logger = (struct logger){ LOGGER_NO_LOG };
	return 0;
}

int serve_log_claim(struct request *req)
{
	struct lease_holder *holder = req->opener->holder;
	struct home *home = req->home;
	struct logger *logger = &home->leases.logger;
	struct yonder_ring *ring;

	if (logger_claim(logger, holder) ||
	    (logger->holder == holder && !lease_is_whole(&home->leases, holder)))
		return refuse(req, EAGAIN, "another host has not let go of '%s' yet",
			      descriptor(home)->name);

	ring = reply_add(req, sizeof(*ring));
	if (logger->holder == holder) {
		*ring = home->record->ring;
		home->object->spending = true;
	}
	return 0;
}

int serve_log_unclaim(struct request *req)
{
	logger_leave(&req->home->leases.logger, req->opener->holder);
	return 0;
}
