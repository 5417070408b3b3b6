// SPDX-License-Identifier: GPL-2.0-only

#include "migrate/move.h"
#include "offload/serve_lock.h"

#define REAP_NS	(10 * NSEC_PER_MSEC)

struct view_entry {
	u64 addr;
	u64 object;
	u32 nr;
	u32 size;
	u32 space;
	void *memory;
};

struct view {
	struct list_head node;
	u64 generation;
	u32 count;
	struct view_entry entries[];	/* by I/O address */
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

static int compare_addr(const void *key, const void *element)
{
	const struct view_entry *entry = element;
	u64 addr = *(const u64 *)key;

	return addr < entry->addr ? -1 : addr - entry->addr >= entry->size;
}

/* The segment of kind @space that has all of those bytes, or NULL. */
static const struct view_entry *locate(const struct viewer *viewer, u32 space, u64 addr, u32 len)
{
	const struct view *view = viewer->view;
	const struct view_entry *entry;

	if (!view)
		return NULL;
	entry = bsearch(&addr, view->entries, view->count, sizeof(*entry), compare_addr);
	if (!entry || entry->space != space || addr - entry->addr + len > entry->size)
		return NULL;
	return entry;
}

__le64 *view_word(struct viewer *viewer, u64 addr)
{
	const struct view_entry *entry = locate(viewer, YONDER_WIRE_BYTES, addr, sizeof(__le64));

	return entry && !(addr % sizeof(__le64)) ? entry->memory + (addr - entry->addr) : NULL;
}

static bool read_nodes(void *viewer, u64 addr, u32 len, void *buf)
{
	const struct view_entry *entry = locate(viewer, YONDER_WIRE_NODES, addr, len);

	if (entry)
		memcpy(buf, entry->memory + (addr - entry->addr), len);
	return entry;
}

static bool write_nodes(void *viewer, u64 addr, u32 len, const void *buf)
{
	const struct view_entry *entry = locate(viewer, YONDER_WIRE_NODES, addr, len);
	struct yonder_redo *redo = ((struct viewer *)viewer)->redo;
	u32 offset;

	if (!entry || len > YONDER_REDO_MAX)
		return false;

	offset = addr - entry->addr;
	redo->object = cpu_to_le64(entry->object);
	redo->segment = cpu_to_le32(entry->nr);
	redo->offset = cpu_to_le32(offset);
	redo->len = cpu_to_le32(len);
	memcpy((void *)redo + YONDER_REDO_IMAGE, buf, len);
	redo->sum = cpu_to_le64(redo_sum(redo));
	/* Against the death of this process, whose stores all land: program order is enough. */
	barrier();
	memcpy(entry->memory + offset, buf, len);
	barrier();
	redo->sum = 0;
	return true;
}

const struct yonder_serve_ops view_serve_ops = {
	.read = read_nodes,
	.write = write_nodes,
};

static bool is_viewed(const struct segment *segment)
{
	const struct views *views = &segment->object->server->views;
	u32 space = le32_to_cpu(segment->record->label.space);

	return (space == YONDER_WIRE_NODES && views->nr_viewers) ||
	       (space == YONDER_WIRE_BYTES && views->locks);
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

static void retired_free(struct server *server, struct retired_memory *retired)
{
	segment_erase(server, retired->record);
	free(retired);
}

void segment_retire_memory(struct segment *segment, struct retired_memory *retired)
{
	struct server *server = segment->object->server;

	view_remove(segment);
	*retired = (struct retired_memory){ .record = segment->record, .last_viewed = segment->last_viewed };
	if (is_viewed(segment))
		list_add_tail(&retired->node, &server->views.retired);
	else
		retired_free(server, retired);
}

u64 retired_bytes(const struct server *server)
{
	struct retired_memory *retired;
	u64 bytes = 0;

	list_for_each_entry(retired, &server->views.retired, node)
		if (!segment_marks(retired->record))
			bytes += le32_to_cpu(retired->record->label.size);
	return bytes;
}

bool record_is_retired(const struct server *server, const struct yonder_store_segment *record)
{
	struct retired_memory *retired;

	list_for_each_entry(retired, &server->views.retired, node)
		if (retired->record == record)
			return true;
	return false;
}

static int compare_entries(const void *a, const void *b)
{
	const struct view_entry *first = a, *second = b;

	return (first->addr > second->addr) - (first->addr < second->addr);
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
					.addr = segment->mr.addr,
					.object = object->id,
					.nr = nr,
					.size = segment->size,
					.space = le32_to_cpu(segment->record->label.space),
					.memory = segment->memory,
				};
		}
	}
	qsort(view->entries, view->count, sizeof(*view->entries), compare_entries);
	return view;
}

/* With no view at all, workers find nothing. */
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

/* At once, since a client that has the key may call before the next views_poll(). */
void view_add(struct segment *segment)
{
	struct server *server = segment->object->server;

	if (!is_viewed(segment))
		return;
	publish(&server->views, build_view(server));
	server_wake_at(server, server->now + REAP_NS);
}

static void reap(struct server *server)
{
	struct views *views = &server->views;
	struct retired_memory *retired, *next_retired;
	u64 oldest = oldest_viewed(views);
	struct view *view, *next_view;

	list_for_each_entry_safe(view, next_view, &views->old_views, node) {
		if (view->generation < oldest) {
			list_del(&view->node);
			free(view);
		}
	}
	list_for_each_entry_safe(retired, next_retired, &views->retired, node) {
		if (retired->last_viewed < oldest) {
			list_del(&retired->node);
			retired_free(server, retired);
		}
	}
}

static bool has_garbage(const struct views *views)
{
	return !list_empty(&views->old_views) || !list_empty(&views->retired);
}

void views_poll(struct server *server)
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
	INIT_LIST_HEAD(&views->retired);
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

	if (server->config->served_locks) {
		views->locks = yonder_lock_table_create(server->config->lock_groups,
							YONDER_TICKET_MS * NSEC_PER_MSEC);
		if (!views->locks)
			return log_error(ENOMEM, "there is no memory for the lock table");
	}
	for (size_t i = 0; i < viewers; i++) {
		struct viewer *viewer = &views->viewers[i];

		viewer->redo = (void *)views->redo->slots + i * YONDER_REDO_SLOT;
		viewer->handler = yonder_call_handler_create(&view_serve_ops, viewer, views->locks);
		if (!viewer->handler)
			return log_error(ENOMEM, "there is no memory for the threads");
	}
	return 0;
}

void views_exit(struct server *server)
{
	struct views *views = &server->views;

	publish(views, NULL);
	reap(server);
	for (u32 i = 0; i < views->nr_viewers; i++)
		yonder_call_handler_destroy(views->viewers[i].handler);
	yonder_lock_table_destroy(views->locks);
}
