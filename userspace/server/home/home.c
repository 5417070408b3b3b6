// SPDX-License-Identifier: GPL-2.0-only
/* An object's home: who has it open, and its lease table's link to them. */

#include "migrate/move.h"

#define QUIET_BEATS	3
#define IDLE_BEATS	60

struct home *home_find(struct server *server, u64 id)
{
	struct object *object = idmap_find(&server->objects, id);

	return object ? object->home : NULL;
}

/* Have the lease table run before the server next sleeps. */
void home_mark_dirty(struct home *home)
{
	if (list_empty(&home->dirty))
		list_add_tail(&home->dirty, &home->object->server->dirty);
}

static void notify_holder(struct lease_holder *holder, enum yonder_wire_notice_op op,
			  const struct lease_range *range, enum yonder_lease_mode mode)
{
	u8 extra[LEASE_RANGE_WIRE_MAX] __aligned(8);

	notice_queue(holder->owner, op, 0, extra, range ? range_to_wire(extra, range, mode) : 0);
}

static void fence_relayed(struct session *session, const struct relay *relay, int status);

/* Ask for the fence on the next server above @after. Zero if none is left. */
static int fence_next(struct home *home, struct session *via, __le64 client, u64 after)
{
	/* Any lost holder but an inherited one was fenced here when it lost its connection. */
	u64 skip = holder_record_is_inherited(home, le64_to_cpu(client)) ? 0 : home->object->server->id;
	const struct yonder_wire_server *next = table_next_server(home, after, skip);
	struct relay relay = {
		.op = YONDER_REQ_FENCE,
		.object = home->object->id,
		.id.id = client,
		.done = fence_relayed,
	};

	if (!next)
		return 0;
	relay.to = *next;
	return notice_relay(via, &relay) ? 1 : -ENOMEM;
}

static void fence_relayed(struct session *session, const struct relay *relay, int status)
{
	struct home *home = home_find(session->server, relay->object);

	if (!home)
		return;
	/* A server that has lost its memory has lost the connection with it. */
	if (!status || status == -ENXIO)
		status = fence_next(home, session, relay->id.id, le64_to_cpu(relay->to.id));
	if (status > 0)
		return;
	lease_fenced(&home->leases, !status, session->server->now);
	home_mark_dirty(home);
}

static bool fence_everywhere(struct lease_table *table, struct lease_holder *via, u64 client)
{
	struct opener *opener = via->owner;
	int ret = fence_next(opener->home, opener->session, cpu_to_le64(client), 0);

	opener->home->fence_unsent = ret < 0;
	return !ret;
}

static const struct lease_ops lease_ops = {
	.notify = notify_holder,
	.fence = fence_everywhere,
};

/* Make this the home of the object, whose descriptor is in the store. */
int home_adopt(struct object *object, const struct yonder_store_object *record)
{
	struct server *server = object->server;
	const struct lease_times times = {
		.quiet = QUIET_BEATS * server->beat,
		.idle = IDLE_BEATS * server->beat,
		.retry = server->beat / 2,
	};
	struct home *home = calloc(1, sizeof(*home));

	if (!home)
		return -ENOMEM;
	home->record = record;
	home->object = object;
	home->due = U64_MAX;
	INIT_LIST_HEAD(&home->openers);
	INIT_LIST_HEAD(&home->holder_records);
	INIT_LIST_HEAD(&home->dirty);
	lease_table_init(&home->leases, &lease_ops, &times, le32_to_cpu(record->object.policy));
	object->home = home;
	server->homes++;
	return 0;
}

int home_create(struct object *object, const struct yonder_wire_object *wanted)
{
	struct store *store = object->server->store;
	const struct yonder_store_object *record;
	struct yonder_store_object head = {};
	int err;

	memcpy(&head.object, wanted, offsetof(struct yonder_wire_object, super));
	record = table_new(store, &head, 0, sizeof(head));
	if (!record)
		return -ENOSPC;
	err = home_adopt(object, record);
	if (err)
		store_block_free(store, &record->block);
	return err;
}

struct opener *opener_find(struct home *home, const struct session *session)
{
	struct opener *opener;

	list_for_each_entry(opener, &home->openers, home_node)
		if (opener->session == session)
			return opener;
	return NULL;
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
	list_add_tail(&opener->home_node, &home->openers);
	list_add_tail(&opener->session_node, &session->openers);
	return opener;
}

/* Unless it is @clean, it leaves a lost holder that may use its leases until @expires. */
static void opener_end(struct opener *opener, bool clean, u64 expires)
{
	struct home *home = opener->home;

	if (clean)
		lease_leave(&home->leases, opener->holder);
	else
		lease_lost(&home->leases, opener->holder, expires);
	notices_forget_opener(opener);
	table_forgotten(home, opener->forgetting);
	list_del(&opener->home_node);
	list_del(&opener->session_node);
	free(opener);
	home_mark_dirty(home);
}

void home_destroy(struct home *home)
{
	struct opener *opener, *ahead;

	list_for_each_entry_safe(opener, ahead, &home->openers, home_node)
		opener_end(opener, true, 0);
	move_end(home);
	list_del(&home->dirty);
	lease_table_destroy(&home->leases);
	holder_records_prune(home);
	store_block_free(home->object->server->store, &home->record->block);
	home->object->server->homes--;
	home->object->home = NULL;
	free(home);
}

void home_notify_all(struct home *home, enum yonder_wire_notice_op op, u32 nr)
{
	bool forgets = op == YONDER_NOTICE_FORGET || op == YONDER_NOTICE_RECALL;
	struct opener *opener;

	list_for_each_entry(opener, &home->openers, home_node) {
		opener->forgetting += forgets;
		home->forgetting += forgets;
		notice_queue(opener, op, nr, NULL, 0);
	}
}

void opener_acked(struct opener *opener, enum yonder_wire_notice_op op, bool unclean)
{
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

static void poll_leases(struct home *home)
{
	struct server *server = home->object->server;

	home->due = lease_poll(&home->leases, server->now);
	if (home->fence_unsent) {
		home->fence_unsent = false;
		lease_fenced(&home->leases, false, server->now);
		home->due = server->now;
	}
	server->homes_due = min(server->homes_due, home->due);
	holder_records_prune(home);
}

static void mark_due_homes(struct server *server)
{
	struct object *object;

	server->homes_due = U64_MAX;
	idmap_for_each(object, &server->objects) {
		if (object->home && object->home->due <= server->now)
			home_mark_dirty(object->home);
		else if (object->home)
			server->homes_due = min(server->homes_due, object->home->due);
	}
}

void homes_poll(struct server *server)
{
	struct home *home, *ahead;

	if (server->now >= server->homes_due)
		mark_due_homes(server);

	list_for_each_entry_safe(home, ahead, &server->dirty, dirty) {
		list_del_init(&home->dirty);
		if (home->dropping && lease_table_is_unused(&home->leases, server->now)) {
			object_destroy(home->object);
			/* Somebody may be waiting for that. */
			server_wake_at(server, server->now);
		} else if (!home_holds_expiry(home)) {
			poll_leases(home);
		}
	}
	server_wake_at(server, server->homes_due);
}

/* Its old leases are over, but leave it a moment to open again and say that it is clean. */
void homes_connect(struct session *session)
{
	struct server *server = session->server;
	struct object *object;

	idmap_for_each(object, &server->objects) {
		if (!object->home || list_empty(&object->home->leases.holders) ||
		    holder_record_is_inherited(object->home, session->client))
			continue;
		lease_returned(&object->home->leases, session->client, server->now + server->beat);
		home_mark_dirty(object->home);
	}
}

void homes_disconnect(struct session *session)
{
	struct server *server = session->server;
	u64 expires = lease_expiry(session->last_beat, server->term);
	struct opener *opener, *ahead;
	struct object *object;

	list_for_each_entry_safe(opener, ahead, &session->openers, session_node)
		opener_end(opener, false, expires);
	idmap_for_each(object, &server->objects) {
		if (object->home)
			table_abandon(object->home, session->id);
		if (object->home && object->home->move.mover == session)
			move_end(object->home);
	}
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

	/* A owner epoch that has yet to come is of a run that this server's store has missed. */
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
	poll_leases(home);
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
		return refuse(req, EREMOTE, "the last open of '%s' has yet to end", object->name);
	if (req->home->leases.locker && req->home->leases.locker->owner != req->opener)
		return refuse(req, EAGAIN, "'%s' is being checked", object->name);
	if (open->owner_epoch && written_since(req->home, writer_id(req->session, mode), open->owner_epoch))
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
	opener = opener ?: opener_new(home, req->session, clean);
	if (!opener)
		return refuse(req, ENOMEM, "the server is out of memory");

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
