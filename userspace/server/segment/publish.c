// SPDX-License-Identifier: GPL-2.0-only
/* Showing segments to the worker threads, and freeing none that a worker may be in. */

#include "segment/segment.h"

#define REAP_NS	(10 * NSEC_PER_MSEC)

static bool is_viewed(const struct segment *segment)
{
	const struct views *views = &segment->object->server->views;
	u32 space = le32_to_cpu(segment->record->label.space);

	return (space == YONDER_WIRE_NODES && views->nr_viewers) ||
	       (space == YONDER_WIRE_BYTES && views->locks);
}

void segment_unpublish(struct segment *segment)
{
	struct views *views = &segment->object->server->views;

	segment->last_viewed = views->generation;
	views->stale |= is_viewed(segment);
}

bool segment_has_viewers(const struct segment *segment)
{
	return is_viewed(segment) &&
	       segment->last_viewed >= views_oldest(&segment->object->server->views);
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
	deferred->last_viewed = segment->last_viewed;
	if (is_viewed(segment))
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

static struct view *build_view(struct server *server)
{
	struct segment *segment;
	struct object *object;
	struct view *view;
	size_t most = 0;

	idmap_for_each(object, &server->objects)
		most += object->segments.count;
	view = malloc(sizeof(*view) + most * sizeof(*view->entries));
	if (!view)
		return NULL;

	view->count = 0;
	for_each_segment(segment, server) {
		u32 nr = le32_to_cpu(segment->record->label.nr);

		if (is_viewed(segment) && !segment_is_frozen(segment) &&
		    segment == segment_find(segment->object, nr))
			view->entries[view->count++] = (struct view_entry){
				.addr = mr_addr(segment->mr),
				.object = segment->object->id,
				.nr = nr,
				.size = segment->size,
				.space = le32_to_cpu(segment->record->label.space),
				.memory = segment->memory,
			};
	}
	return view;
}

/* At once, since a client that has the key may call before the next publish_poll(). */
void segment_publish(struct segment *segment)
{
	struct server *server = segment->object->server;

	if (!is_viewed(segment))
		return;
	views_publish(&server->views, build_view(server));
	server_wake_at(server, server->now + REAP_NS);
}

static void reap(struct server *server)
{
	u64 oldest = views_oldest(&server->views);
	struct deferred_free *deferred, *ahead;

	views_reap(&server->views);
	list_for_each_entry_safe(deferred, ahead, &server->deferred, node) {
		if (deferred->last_viewed < oldest) {
			list_del(&deferred->node);
			finish_deferred(server, deferred);
		}
	}
}

static bool has_garbage(const struct server *server)
{
	return !list_empty(&server->views.old_views) || !list_empty(&server->deferred);
}

void publish_poll(struct server *server)
{
	struct views *views = &server->views;

	if (views->stale)
		views_publish(views, build_view(server));
	if (has_garbage(server))
		reap(server);
	if (views->stale || has_garbage(server))
		server_wake_at(server, server->now + REAP_NS);
}

void publish_exit(struct server *server)
{
	views_publish(&server->views, NULL);
	reap(server);
}
