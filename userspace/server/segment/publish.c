// SPDX-License-Identifier: GPL-2.0-only
/* Showing segments to the worker threads, and freeing none that a worker may be in. */

#include "segment/segment.h"

#define REAP_NS	(10 * NSEC_PER_MSEC)

static bool is_published(const struct segment *segment)
{
	const struct snapshots *snapshots = &segment->object->server->snapshots;
	u32 space = le32_to_cpu(segment->record->label.space);

	return (space == YONDER_WIRE_NODES && snapshots->nr_readers) ||
	       (space == YONDER_WIRE_BYTES && snapshots->locks);
}

void segment_unpublish(struct segment *segment)
{
	struct snapshots *snapshots = &segment->object->server->snapshots;

	segment->last_published = snapshots->sequence;
	snapshots->stale |= is_published(segment);
}

bool segment_has_readers(const struct segment *segment)
{
	return is_published(segment) &&
	       segment->last_published >= snapshots_oldest(&segment->object->server->snapshots);
}

static void finish_deferred(struct server *server, struct deferred_free *deferred)
{
	segment_erase(server, deferred->record);
	free(deferred);
}

void segment_free_deferred(struct segment *segment, struct deferred_free *deferred)
{
	struct server *server = segment->object->server;

	segment_unpublish(segment);
	deferred->record = segment->record;
	deferred->last_published = segment->last_published;
	if (is_published(segment))
		list_add_tail(&deferred->node, &server->deferred);
	else
		finish_deferred(server, deferred);
}

bool record_is_deferred(const struct server *server, const struct yonder_store_segment *record)
{
	struct deferred_free *deferred;

	list_for_each_entry(deferred, &server->deferred, node)
		if (deferred->record == record)
			return true;
	return false;
}

static struct snapshot *build_snapshot(struct server *server)
{
	struct segment *segment;
	struct object *object;
	struct snapshot *snapshot;
	size_t most = 0;

	idmap_for_each(object, &server->objects)
		most += object->segments.count;
	snapshot = malloc(sizeof(*snapshot) + most * sizeof(*snapshot->entries));
	if (!snapshot)
		return NULL;

	snapshot->count = 0;
	for_each_segment(segment, server) {
		u32 nr = le32_to_cpu(segment->record->label.nr);

		if (is_published(segment) && !segment_is_frozen(segment) &&
		    segment == segment_find(segment->object, nr))
			snapshot->entries[snapshot->count++] = (struct snapshot_entry){
				.addr = mr_addr(segment->mr),
				.object = segment->object->id,
				.nr = nr,
				.size = segment->size,
				.space = le32_to_cpu(segment->record->label.space),
				.memory = segment->memory,
			};
	}
	return snapshot;
}

/* At once, since a client that has the key may call before the next publish_poll(). */
void segment_publish(struct segment *segment)
{
	struct server *server = segment->object->server;

	if (!is_published(segment))
		return;
	snapshots_publish(&server->snapshots, build_snapshot(server));
	server_wake_at(server, server->now + REAP_NS);
}

static void reap(struct server *server)
{
	u64 oldest = snapshots_oldest(&server->snapshots);
	struct deferred_free *deferred, *ahead;

	snapshots_reap(&server->snapshots);
	list_for_each_entry_safe(deferred, ahead, &server->deferred, node) {
		if (deferred->last_published < oldest) {
			list_del(&deferred->node);
			finish_deferred(server, deferred);
		}
	}
}

static bool has_garbage(const struct server *server)
{
	return !list_empty(&server->snapshots.old) || !list_empty(&server->deferred);
}

void publish_poll(struct server *server)
{
	struct snapshots *snapshots = &server->snapshots;

	if (snapshots->stale)
		snapshots_publish(snapshots, build_snapshot(server));
	if (has_garbage(server))
		reap(server);
	if (snapshots->stale || has_garbage(server))
		server_wake_at(server, server->now + REAP_NS);
}

void publish_exit(struct server *server)
{
	snapshots_publish(&server->snapshots, NULL);
	reap(server);
}
