// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <stdlib.h>
#include <linux/kernel.h>
#include <linux/ktime.h>

#include "offload/serve_lock.h"
#include "offload/snapshot.h"
#include "util/log.h"

void snapshot_enter(struct snapshots *snapshots, struct snapshot_reader *reader)
{
	/* Either the control thread sees this store, or the load sees its new snapshot. */
	__atomic_store_n(&reader->sequence, __atomic_load_n(&snapshots->sequence, __ATOMIC_ACQUIRE),
			 __ATOMIC_SEQ_CST);
	reader->snapshot = __atomic_load_n(&snapshots->latest, __ATOMIC_SEQ_CST);
}

void snapshot_leave(struct snapshot_reader *reader)
{
	__atomic_store_n(&reader->sequence, 0, __ATOMIC_RELEASE);
}

/* The segment of kind @space that has all of those bytes, or NULL. */
static __always_inline const struct snapshot_entry *locate(const struct snapshot_reader *reader,
							   u32 space, u64 addr, u32 len)
{
	const struct snapshot *snapshot = reader->snapshot;
	const struct snapshot_entry *entry;

	if (!snapshot || !snapshot->count)
		return NULL;
	/* The last that does not begin behind @addr. */
	entry = snapshot->entries;
	for (size_t span = snapshot->count; span > 1; span -= span / 2)
		if (entry[span / 2].addr <= addr)
			entry += span / 2;
	if (entry->space != space || addr - entry->addr >= entry->size ||
	    addr - entry->addr + len > entry->size)
		return NULL;
	return entry;
}

__le64 *snapshot_word(struct snapshot_reader *reader, u64 addr)
{
	const struct snapshot_entry *entry = locate(reader, YONDER_WIRE_BYTES, addr, sizeof(u64));

	return entry && !(addr % sizeof(__le64)) ? entry->memory + (addr - entry->addr) : NULL;
}

static bool read_nodes(void *reader, u64 addr, u32 len, void *buf)
{
	const struct snapshot_entry *entry = locate(reader, YONDER_WIRE_NODES, addr, len);

	if (entry)
		memcpy(buf, entry->memory + (addr - entry->addr), len);
	return entry;
}

static bool write_by_redo(void *reader, u64 addr, u32 len, const void *buf, bool wipe)
{
	const struct snapshot_entry *entry = locate(reader, YONDER_WIRE_NODES, addr, len);
	struct yonder_redo *redo = ((struct snapshot_reader *)reader)->redo;
	u32 offset;

	if (!entry || len > YONDER_REDO_MAX)
		return false;

	offset = addr - entry->addr;
	redo->object = cpu_to_le64(entry->object);
	redo->segment = cpu_to_le32(entry->nr);
	redo->offset = cpu_to_le32(offset);
	redo->len = cpu_to_le32(len);
	memcpy((void *)redo + YONDER_REDO_IMAGE, buf, len);
	/* Against the death of this process, whose stores all land: program order is enough. */
	barrier();
	redo->sum = cpu_to_le64(REDO_WHOLE);
	barrier();
	if (wipe)
		redo_wipe(entry->memory + offset, len);
	memcpy(entry->memory + offset, buf, len);
	barrier();
	redo->sum = 0;
	return true;
}

static bool write_nodes(void *reader, u64 addr, u32 len, const void *buf)
{
	return write_by_redo(reader, addr, len, buf, false);
}

static bool replace_node(void *reader, u64 addr, u32 len, const void *buf)
{
	return write_by_redo(reader, addr, len, buf, true);
}

const struct yonder_serve_ops snapshot_serve_ops = {
	.read = read_nodes,
	.write = write_nodes,
	.replace = replace_node,
};

u64 snapshots_oldest(const struct snapshots *snapshots)
{
	u64 oldest = snapshots->sequence;

	for (u32 i = 0; i < snapshots->nr_readers; i++)
		oldest = min(oldest, __atomic_load_n(&snapshots->readers[i].sequence,
						     __ATOMIC_SEQ_CST) ?: U64_MAX);
	return oldest;
}

static int compare_entries(const void *a, const void *b)
{
	const struct snapshot_entry *first = a, *second = b;

	return (first->addr > second->addr) - (first->addr < second->addr);
}

void snapshots_publish(struct snapshots *snapshots, struct snapshot *snapshot)
{
	if (snapshot)
		qsort(snapshot->entries, snapshot->count, sizeof(*snapshot->entries),
		      compare_entries);
	if (snapshots->latest) {
		snapshots->latest->sequence = snapshots->sequence;
		list_add_tail(&snapshots->latest->node, &snapshots->old);
	}
	__atomic_store_n(&snapshots->latest, snapshot, __ATOMIC_SEQ_CST);
	__atomic_store_n(&snapshots->sequence, snapshots->sequence + 1, __ATOMIC_SEQ_CST);
	snapshots->stale = !snapshot;
}

void snapshots_reap(struct snapshots *snapshots)
{
	u64 oldest = snapshots_oldest(snapshots);
	struct snapshot *snapshot, *ahead;

	list_for_each_entry_safe(snapshot, ahead, &snapshots->old, node) {
		if (snapshot->sequence < oldest) {
			list_del(&snapshot->node);
			free(snapshot);
		}
	}
}

void snapshots_init(struct snapshots *snapshots)
{
	snapshots->sequence = 1;
	INIT_LIST_HEAD(&snapshots->old);
}

int snapshots_start(struct snapshots *snapshots, struct store *store, u32 readers, u32 lock_groups)
{
	if (!readers)
		return 0;

	snapshots->redo = redo_block_new(store, 0, readers);
	if (!snapshots->redo)
		return log_error(ENOSPC, "the store has no room for the threads' redo slots");
	snapshots->nr_readers = readers;
	snapshots->stale = true;

	if (lock_groups) {
		snapshots->locks = yonder_lock_table_create(lock_groups,
							    YONDER_TICKET_MS * NSEC_PER_MSEC);
		if (!snapshots->locks)
			return log_error(ENOMEM, "there is no memory for the lock table");
	}
	for (size_t i = 0; i < readers; i++) {
		struct snapshot_reader *reader = &snapshots->readers[i];

		reader->redo = redo_slot(snapshots->redo, i);
		reader->handler = yonder_call_handler_create(&snapshot_serve_ops, reader,
							     snapshots->locks);
		if (!reader->handler)
			return log_error(ENOMEM, "there is no memory for the threads");
	}
	return 0;
}

void snapshots_exit(struct snapshots *snapshots)
{
	for (u32 i = 0; i < snapshots->nr_readers; i++)
		yonder_call_handler_destroy(snapshots->readers[i].handler);
	yonder_lock_table_destroy(snapshots->locks);
}
