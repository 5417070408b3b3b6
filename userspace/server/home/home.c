// SPDX-License-Identifier: GPL-2.0-only
/* The life of a home, and the link from its lease table to its openers. */

#include <sys/stat.h>
#include <linux/overflow.h>

#include "home/table.h"

#define QUIET_BEATS	3
#define IDLE_BEATS	60

struct home *home_find(struct server *server, u64 id)
{
	struct object *object = idmap_find(&server->objects, id);

	return object ? object->home : NULL;
}

const char *descriptor_fault(const struct yonder_wire_object *wanted, u64 server)
{
	u32 kind = le32_to_cpu(wanted->kind);

	if (le64_to_cpu(wanted->home.id) != server || !wire_string_ok(wanted->home.addr))
		return "it names another home";
	if (kind != YONDER_KIND_INDEX && kind != YONDER_KIND_REGION)
		return "its kind is unknown";
	if (le32_to_cpu(wanted->mode) & ~ALLPERMS)
		return "its mode has unknown bits";
	if (le32_to_cpu(wanted->policy) > YONDER_LEASES_OFF)
		return "its lease policy is unknown";
	if (kind == YONDER_KIND_INDEX && !node_size_ok(le32_to_cpu(wanted->node_size)))
		return "its node size is not supported";
	return NULL;
}

void home_mark_dirty(struct home *home)
{
	if (list_empty(&home->dirty))
		list_add_tail(&home->dirty, &home->object->server->dirty_homes);
}

static void notify_holder(struct lease_holder *holder, enum yonder_wire_notice_op op,
			  const struct yonder_fences *range, enum yonder_lease_mode mode)
{
	opener_notify(holder->owner, op, 0, range, mode);
}

static void fence_relayed(struct session *session, const struct relay *relay, int status);

/* Ask for the fence on the next server above @after. Zero if none is left. */
static int fence_next(struct home *home, struct session *via, __le64 client, u64 after)
{
	/* Any lost holder but an inherited one was fenced here when it lost its connection. */
	bool inherited = holder_record_is_inherited(home, le64_to_cpu(client));
	u64 skip = inherited ? 0 : home->object->server->id;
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
	INIT_LIST_HEAD(&home->dirty);
	lease_table_init(&home->leases, &lease_ops, &times, le32_to_cpu(record->object.policy));
	home_log_adopt(home);
	object->home = home;
	server->homes++;
	return 0;
}

int home_create(struct object *object, const struct yonder_store_object *from, u32 entries)
{
	struct store *store = object->server->store;
	const struct yonder_store_object *record;
	int err;

	record = table_new(store, from, entries, struct_size(from, table, entries));
	if (!record)
		return -ENOSPC;
	err = home_adopt(object, record);
	if (err)
		store_block_free(store, &record->block);
	return err;
}

void home_extend_leases(struct home *home)
{
	struct server *server = home->object->server;

	if (!home_holds_expiry(home))
		return;
	lease_extend(&home->leases, home->move.left_at, server->now + server->term);
	home_mark_dirty(home);
}

void home_end_move(struct home *home)
{
	/* Openers wait for the segment, and have no other news of it. */
	if (home->move.paused)
		home_notify_all(home, YONDER_NOTICE_UNPAUSED, 0);
	home_extend_leases(home);
	free(home->move.image);
	home->move = (struct move){};
}

void home_destroy(struct home *home)
{
	struct opener *opener, *ahead;

	list_for_each_entry_safe(opener, ahead, &home->openers, home_node)
		opener_end(opener, true, 0);
	home_end_move(home);
	home_log_release(home);
	list_del(&home->dirty);
	lease_table_destroy(&home->leases);
	holder_records_prune(home);
	store_block_free(home->object->server->store, &home->record->block);
	home->object->server->homes--;
	home->object->home = NULL;
	free(home);
}

void object_destroy(struct object *object)
{
	struct segment *segment;

	/* From here on, a restart finishes the job. */
	if (object->home)
		home_set(object->home, committed, 0);
	idmap_for_each_reverse(segment, &object->segments)
		segment_destroy(segment);
	if (object->home)
		home_destroy(object->home);
	object_prune(object);
}

void home_poll_leases(struct home *home)
{
	struct server *server = home->object->server;

	home->due = lease_poll(&home->leases, server->now);
	home->due = min(home->due, home_log_poll(home));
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

	list_for_each_entry_safe(home, ahead, &server->dirty_homes, dirty) {
		list_del_init(&home->dirty);
		if (home->dropping && lease_table_is_unused(&home->leases, server->now)) {
			object_destroy(home->object);
			/* Somebody may be waiting for that. */
			server_wake_at(server, server->now);
		} else if (!home_holds_expiry(home)) {
			home_poll_leases(home);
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
			home_end_move(object->home);
	}
}
