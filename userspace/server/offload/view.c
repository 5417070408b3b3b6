// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <stdlib.h>
#include <linux/kernel.h>
#include <linux/ktime.h>

#include "offload/serve_lock.h"
#include "offload/view.h"
#include "util/log.h"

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

u64 views_oldest(const struct views *views)
{
	u64 oldest = views->generation;

	for (u32 i = 0; i < views->nr_viewers; i++)
		oldest = min(oldest, __atomic_load_n(&views->viewers[i].generation,
						     __ATOMIC_SEQ_CST) ?: U64_MAX);
	return oldest;
}

static int compare_entries(const void *a, const void *b)
{
	const struct view_entry *first = a, *second = b;

	return (first->addr > second->addr) - (first->addr < second->addr);
}

void views_publish(struct views *views, struct view *view)
{
	if (view)
		qsort(view->entries, view->count, sizeof(*view->entries), compare_entries);
	if (views->latest) {
		views->latest->generation = views->generation;
		list_add_tail(&views->latest->node, &views->old_views);
	}
	__atomic_store_n(&views->latest, view, __ATOMIC_SEQ_CST);
	__atomic_store_n(&views->generation, views->generation + 1, __ATOMIC_SEQ_CST);
	views->stale = !view;
}

void views_reap(struct views *views)
{
	u64 oldest = views_oldest(views);
	struct view *view, *ahead;

	list_for_each_entry_safe(view, ahead, &views->old_views, node) {
		if (view->generation < oldest) {
			list_del(&view->node);
			free(view);
		}
	}
}

void views_init(struct views *views)
{
	views->generation = 1;
	INIT_LIST_HEAD(&views->old_views);
}

int views_start(struct views *views, struct store *store, u32 viewers, u32 lock_groups)
{
	if (!viewers)
		return 0;

	views->redo = redo_block_new(store, 0, viewers);
	if (!views->redo)
		return log_error(ENOSPC, "the store has no room for the threads' redo slots");
	views->nr_viewers = viewers;
	views->stale = true;

	if (lock_groups) {
		views->locks = yonder_lock_table_create(lock_groups,
							YONDER_TICKET_MS * NSEC_PER_MSEC);
		if (!views->locks)
			return log_error(ENOMEM, "there is no memory for the lock table");
	}
	for (size_t i = 0; i < viewers; i++) {
		struct viewer *viewer = &views->viewers[i];

		viewer->redo = redo_slot(views->redo, i);
		viewer->handler = yonder_call_handler_create(&view_serve_ops, viewer, views->locks);
		if (!viewer->handler)
			return log_error(ENOMEM, "there is no memory for the threads");
	}
	return 0;
}

void views_exit(struct views *views)
{
	for (u32 i = 0; i < views->nr_viewers; i++)
		yonder_call_handler_destroy(views->viewers[i].handler);
	yonder_lock_table_destroy(views->locks);
}
