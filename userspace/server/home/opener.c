// SPDX-License-Identifier: GPL-2.0-only
/* Opening and closing an object at its home, and the notices to those who have it open. */

#include <yonder/wire/lease.h>

#include "home/table.h"

struct opener *opener_find(struct home *home, const struct session *session)
{
	struct opener *opener;

	list_for_each_entry(opener, &home->openers, home_node)
		if (opener->session == session)
			return opener;
	return NULL;
}

void opener_end(struct opener *opener, bool clean, u64 expires)
{
	struct home *home = opener->home;

	if (clean)
		lease_leave(&home->leases, opener->holder);
	else
		lease_lost(&home->leases, opener->holder, expires);
	notices_end_stream(opener->session, &opener->notices);
	table_forgotten(home, opener->forgetting);
	list_del(&opener->home_node);
	list_del(&opener->session_node);
	free(opener);
	home_mark_dirty(home);
}

void opener_notify(struct opener *opener, enum yonder_wire_notice_op op, u32 nr,
		   const struct yonder_fences *range, enum yonder_lease_mode mode)
{
	struct {
		struct yonder_wire_notice head;
		u8 range[sizeof(struct yonder_wire_range) + 2 * YONDER_KEY_MAX];
	} body;
	u32 len = sizeof(body.head) + (range ? range_to_wire(body.range, range, mode) : 0);

	body.head = (struct yonder_wire_notice){
		.object = descriptor(opener->home)->id,
		.cookie = cpu_to_le64(opener->cookie),
		.epoch = descriptor(opener->home)->epoch,
		.version = opener->home->record->table_version,
		.nr = cpu_to_le32(nr),
	};
	notice_queue(opener->session, &opener->notices, op, &body, len);
}

void home_notify_all(struct home *home, enum yonder_wire_notice_op op, u32 nr)
{
	bool forgets = op == YONDER_NOTICE_FORGET || op == YONDER_NOTICE_RECALL;
	struct opener *opener;

	list_for_each_entry(opener, &home->openers, home_node) {
		opener->forgetting += forgets;
		home->forgetting += forgets;
		opener_notify(opener, op, nr, NULL, 0);
	}
}

static void opener_acked(struct notice_stream *stream, enum yonder_wire_notice_op op, bool unclean)
{
	struct opener *opener = container_of(stream, struct opener, notices);
	struct server *server = opener->session->server;
	struct home *home = opener->home;

	switch (op) {
	case YONDER_NOTICE_LEASE:
	case YONDER_NOTICE_QUIESCE:
	case YONDER_NOTICE_RESUME:
		if (lease_acked(&home->leases, opener->holder, unclean))
			session_fail(opener->session, "the server ran out of memory");
		home_mark_dirty(home);
		break;
	case YONDER_NOTICE_FORGET:
	case YONDER_NOTICE_RECALL:
		opener->forgetting--;
		table_forgotten(home, 1);
		break;
	case YONDER_NOTICE_DROPPED:
		opener_end(opener, true, 0);
		break;
	case YONDER_NOTICE_REOPEN:
		/* A region's lost holder keeps the place of a host that is on its way back. */
		opener->holder->flushed = !unclean;
		opener_end(opener, !unclean && !is_region(home),
			   is_region(home) ? server->now + server->term : 0);
		break;
	default:
		break;
	}
}

static struct opener *opener_new(struct home *home, struct session *session, bool clean)
{
	struct opener *opener = calloc(1, sizeof(*opener));

	if (!opener)
		return NULL;
	if (holder_record_add(home, session->client, session->hello.host))
		opener->holder = lease_join(&home->leases, opener, session->client,
					    session->hello.host, clean);
	if (!opener->holder) {
		free(opener);
		return NULL;
	}
	opener->home = home;
	opener->session = session;
	opener->notices.acked = opener_acked;
	list_add_tail(&opener->home_node, &home->openers);
	list_add_tail(&opener->session_node, &session->openers);
	return opener;
}

/* Hosts that share a region expect each other's writes, so they count as one writer. */
static u64 writer_id(const struct session *session, u32 mode)
{
	return mode == YONDER_LEASE_SHARED ? 0 : session->client;
}

static void advance_owner_epoch(struct home *home, u64 writer, u32 mode)
{
	struct yonder_store_object record = *home->record;
	struct yonder_wire_writes *writes = &record.object.writes;
	bool new_writer = mode != YONDER_LEASE_READ && writer != le64_to_cpu(record.last_writer);

	if (new_writer || mode != le32_to_cpu(record.owner_mode))
		le64_add(&record.object.owner_epoch, 1);
	if (new_writer) {
		writes->by_another = writes->latest;
		record.last_writer = cpu_to_le64(writer);
	}
	if (mode != YONDER_LEASE_READ)
		writes->latest = record.object.owner_epoch;
	record.owner_mode = cpu_to_le32(mode);
	home_write(home, &record);
}

/* Whether anybody but @writer may have written to the region after @owner_epoch. */
static bool written_since(const struct home *home, u64 writer, __le64 owner_epoch)
{
	const struct yonder_wire_object *object = descriptor(home);
	bool wrote_last = writer == le64_to_cpu(home->record->last_writer);
	__le64 written = wrote_last ? object->writes.by_another : object->writes.latest;

	/* An epoch that has yet to come is from a time that this server's store has missed. */
	return le64_to_cpu(owner_epoch) < le64_to_cpu(written) ||
	       le64_to_cpu(owner_epoch) > le64_to_cpu(object->owner_epoch);
}

static int admit_to_region(struct request *req, struct opener *opener, u32 mode)
{
	static const char *const purposes[] = {
		[YONDER_LEASE_SHARED] = "shared writing",
		[YONDER_LEASE_READ] = "reading",
		[YONDER_LEASE_EXCLUSIVE] = "writing",
	};
	struct home *home = opener->home;
	struct lease_holder *other;
	int err = lease_admit(&home->leases, opener->holder, mode, &other);

	if (!err) {
		advance_owner_epoch(home, writer_id(opener->session, mode), mode);
		if (mode == YONDER_LEASE_EXCLUSIVE)
			home_note_user(home, opener->session, false);
		return 0;
	}
	reply_explain(req, "'%s' is open for %s on %s%s", descriptor(home)->name,
		      purposes[other->cells[0].held], other->host,
		      err == -EAGAIN ? ", which has gone and is not fenced yet" : "");
	/* While there is still an opener to carry the fence. */
	home_poll_leases(home);
	return err;
}

static int check_open(struct request *req, const struct yonder_wire_open *open)
{
	const struct yonder_wire_object *object = descriptor(req->home);
	u32 mode = le32_to_cpu(open->mode);

	if (is_region(req->home) ? !mode || mode > YONDER_LEASE_EXCLUSIVE : mode)
		return refuse(req, EINVAL, "'%s' cannot be opened in mode %u", object->name, mode);
	if (req->home->dropping)
		return refuse(req, ENOENT, "'%s' has been dropped", object->name);
	if (req->opener && req->opener->evicted)
		return refuse(req, req->late ? EREMOTE : EAGAIN,
			      "the last open of '%s' has yet to end", object->name);
	if (req->home->leases.locker && req->home->leases.locker->owner != req->opener)
		return refuse(req, EAGAIN, "'%s' is being checked", object->name);
	if (open->owner_epoch &&
	    written_since(req->home, writer_id(req->session, mode), open->owner_epoch))
		return refuse(req, ESTALE,
			      "another host has had '%s' for writing since this one lost it",
			      object->name);
	return 0;
}

int serve_open(struct request *req)
{
	const struct yonder_wire_open *open = req->body;
	bool clean = le32_to_cpu(open->flags) & YONDER_WIRE_OPEN_CLEAN;
	struct opener *opener = req->opener;
	struct home *home = req->home;
	int err = check_open(req, open);

	if (err)
		return err;
	/* A host that opens an index twice has forgotten the first time, and its leases. */
	if (opener && !is_region(home)) {
		opener_end(opener, clean, 0);
		opener = NULL;
	}
	if (!opener)
		opener = opener_new(home, req->session, clean);
	if (!opener)
		return refuse_nomem(req);

	home_mark_dirty(home);
	if (is_region(home))
		err = admit_to_region(req, opener, le32_to_cpu(open->mode));
	/* A host that comes back has missed no write, so it is only readers that are in its way. */
	if (err == -EBUSY && open->owner_epoch && !req->opener)
		err = -EAGAIN;
	if (err) {
		if (!req->opener)
			opener_end(opener, true, 0);
		return err;
	}
	opener->cookie = le64_to_cpu(open->cookie);
	object_describe(home->object, reply_add(req, sizeof(struct yonder_wire_object)));
	return 0;
}

int serve_close(struct request *req)
{
	const struct yonder_wire_close *close = req->body;

	if (req->opener)
		opener_end(req->opener, !(le32_to_cpu(close->flags) & YONDER_WIRE_UNCLEAN), 0);
	return 0;
}
