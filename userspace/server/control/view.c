// SPDX-License-Identifier: GPL-2.0-only

#include "move.h"

#define REAP_NS	(10 * NSEC_PER_MSEC)

struct view_entry {
	u64 object;
	u32 nr;
	u32 size;
	void *memory;
};

struct view {
	struct list_head node;
	u64 generation;
	u32 count;
	struct view_entry entries[];	/* by object, and then by number */
};

void view_enter(struct views *views, struct viewer *viewer)
{
	/* Either the control thread sees this store, or the load sees its new view. */
	__atomic_store_n(&viewer->generation, __atomic_load_n(&views->generation, __ATOMIC_ACQUIRE),
			 __ATOMIC_SEQ_CST);
	viewer->view = __atomic_load_n(&views->latest, __ATOMIC_SEQ_CST);
}

void view_leave(struct viewer *viewer)
{
	__atomic_store_n(&viewer->generation, 0, __ATOMIC_RELEASE);
}

static int compare_spot(const void *key, const void *element)
{
	const struct view_entry *entry = element;
	const struct yonder_spot *spot = key;

	if (spot->object != entry->object)
		return spot->object < entry->object ? -1 : 1;
	return (spot->segment > entry->nr) - (spot->segment < entry->nr);
}

static void *locate(const struct view *view, const struct yonder_spot *spot)
{
	const struct view_entry *entry;

	if (!view)
		return NULL;
	entry = bsearch(spot, view->entries, view->count, sizeof(*entry), compare_spot);
	if (!entry || (u64)spot->offset + spot->len > entry->size)
		return NULL;
	return entry->memory + spot->offset;
}

static bool read_spot(void *arg, const struct yonder_spot *spot, void *buf)
{
	const void *memory = locate(((struct viewer *)arg)->view, spot);

	if (memory)
		memcpy(buf, memory, spot->len);
	return memory;
}

static bool write_spot(void *arg, const struct yonder_spot *spot, const void *buf)
{
	struct viewer *viewer = arg;
	struct yonder_redo *redo = viewer->redo;
	void *memory = locate(viewer->view, spot);

	if (!memory || spot->len > YONDER_REDO_MAX)
		return false;

	redo->object = cpu_to_le64(spot->object);
	redo->segment = cpu_to_le32(spot->segment);
	redo->offset = cpu_to_le32(spot->offset);
	redo->len = cpu_to_le32(spot->len);
	memcpy((void *)redo + YONDER_REDO_IMAGE, buf, spot->len);
	redo->sum = cpu_to_le64(redo_sum(redo));
	/* Against the death of this process, whose stores all land: program order is enough. */
	barrier();
	memcpy(memory, buf, spot->len);
	barrier();
	redo->sum = 0;
	return true;
}

const struct yonder_serve_ops view_serve_ops = {
	.read = read_spot,
	.write = write_spot,
};

static bool is_viewed(const struct segment *segment)
{
	return segment->object->server->views.nr_viewers &&
	       le32_to_cpu(segment->record->label.space) == YONDER_WIRE_NODES;
}

void view_add(struct segment *segment)
{
	segment->object->server->views.stale |= is_viewed(segment);
}

/* The first generation that a worker may still be in. */
static u64 oldest_viewed(const struct views *views)
{
	u64 oldest = views->generation;

	for (u32 i = 0; i < views->nr_viewers; i++)
		oldest = min(oldest, __atomic_load_n(&views->viewers[i].generation,
						     __ATOMIC_SEQ_CST) ?: U64_MAX);
	return oldest;
}

void view_remove(struct segment *segment)
{
	struct views *views = &segment->object->server->views;

	segment->last_viewed = views->generation;
	views->stale |= is_viewed(segment);
}

bool view_is_left(const struct segment *segment)
{
	return !is_viewed(segment) ||
	       segment->last_viewed < oldest_viewed(&segment->object->server->views);
}

bool view_bury(struct segment *segment)
{
	struct views *views = &segment->object->server->views;

	if (!is_viewed(segment))
		return false;
	view_remove(segment);
	list_add_tail(&segment->grave, &views->dead_segments);
	return true;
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
	idmap_for_each(object, &server->objects) {
		idmap_for_each(segment, &object->segments) {
			u32 nr = le32_to_cpu(segment->record->label.nr);

			if (is_viewed(segment) && !segment_is_frozen(segment) &&
			    segment == segment_find(object, nr))
				view->entries[view->count++] = (struct view_entry){
					object->id, nr, segment->size, segment->memory,
				};
		}
	}
	return view;
}

/* With no view at all, workers decline everything. */
static void publish(struct views *views, struct view *view)
{
	if (views->latest) {
		views->latest->generation = views->generation;
		list_add_tail(&views->latest->node, &views->old_views);
	}
	__atomic_store_n(&views->latest, view, __ATOMIC_SEQ_CST);
	__atomic_store_n(&views->generation, views->generation + 1, __ATOMIC_SEQ_CST);
	views->stale = !view;
}

static void reap(struct server *server)
{
	struct views *views = &server->views;
	struct segment *segment, *next_segment;
	u64 oldest = oldest_viewed(views);
	struct view *view, *next_view;

	list_for_each_entry_safe(view, next_view, &views->old_views, node) {
		if (view->generation < oldest) {
			list_del(&view->node);
			free(view);
		}
	}
	list_for_each_entry_safe(segment, next_segment, &views->dead_segments, grave) {
		if (segment->last_viewed < oldest) {
			list_del(&segment->grave);
			segment_free(server, segment);
		}
	}
}

static bool has_garbage(const struct views *views)
{
	return !list_empty(&views->old_views) || !list_empty(&views->dead_segments);
}

void views_run(struct server *server)
{
	struct views *views = &server->views;

	if (views->stale)
		publish(views, build_view(server));
	if (has_garbage(views))
		reap(server);
	if (views->stale || has_garbage(views))
		server_wake_at(server, server->now + REAP_NS);
}

void views_init(struct views *views)
{
	views->generation = 1;
	INIT_LIST_HEAD(&views->old_views);
	INIT_LIST_HEAD(&views->dead_segments);
}

int views_start(struct server *server, u32 viewers)
{
	struct views *views = &server->views;

	if (!viewers)
		return 0;

	views->redo = store_block_new(server->store, YONDER_STORE_REDO, sizeof(*views->redo),
				      sizeof(*views->redo) + (size_t)viewers * YONDER_REDO_SLOT);
	if (!views->redo)
		return log_error(ENOSPC, "the store has no room for the threads' redo slots");
	views->redo->lanes = cpu_to_le32(viewers);
	store_block_keep(server->store, &views->redo->block);
	views->nr_viewers = viewers;
	views->stale = true;
	for (size_t i = 0; i < viewers; i++)
		views->viewers[i].redo = (void *)views->redo->slots + i * YONDER_REDO_SLOT;
	return 0;
}

void views_exit(struct server *server)
{
	publish(&server->views, NULL);
	reap(server);
	if (server->views.redo)
		store_block_free(server->store, &server->views.redo->block);
}
