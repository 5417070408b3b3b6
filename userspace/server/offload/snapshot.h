/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the worker threads see of the store: its node segments and, if locks are
 * served, its regions. The control thread publishes whole new snapshots, and never
 * waits for a worker: an old snapshot, and the memory of the segments that have gone
 * since, are kept until no worker is inside it.
 */
#ifndef _YONDERD_OFFLOAD_SNAPSHOT_H
#define _YONDERD_OFFLOAD_SNAPSHOT_H

#include <linux/list.h>

#include "offload/serve.h"
#include "store/redo.h"

#define READERS_MAX	64

struct snapshot_entry {
	u64 addr;
	u64 object;
	u32 nr;
	u32 size;
	u32 space;
	void *memory;
};

struct snapshot {
	struct list_head node;
	u64 sequence;			/* the last under which it was current */
	u32 count;
	struct snapshot_entry entries[];	/* by I/O address */
};

/* One worker. Between entering and leaving, the memory in its snapshot stays allocated. */
struct snapshot_reader {
	u64 sequence;		/* at which it entered; zero while outside */
	const struct snapshot *snapshot;
	struct yonder_redo *redo;
	struct yonder_call_handler *handler;
} __aligned(64);

struct snapshots {
	struct snapshot *latest;
	u64 sequence;				/* counts the snapshots */
	bool stale;				/* @latest does not match the segments */
	struct list_head old;
	struct yonder_store_redo *redo;
	struct yonder_lock_table *locks;	/* NULL unless they are served */
	u32 nr_readers;
	struct snapshot_reader readers[READERS_MAX];
};

/* How the index's code reaches nodes. Their argument is a reader that has entered. */
extern const struct yonder_serve_ops snapshot_serve_ops;

void snapshots_init(struct snapshots *snapshots);

/* Make ready for @readers workers, which serve @lock_groups unless that is zero. Logs failure. */
int snapshots_start(struct snapshots *snapshots, struct store *store, u32 readers, u32 lock_groups);
void snapshots_exit(struct snapshots *snapshots);

/* Sort @snapshot, take it over, and have workers enter it. With NULL they find nothing. */
void snapshots_publish(struct snapshots *snapshots, struct snapshot *snapshot);

/* The lowest sequence number at which a worker that is still inside has entered. */
u64 snapshots_oldest(const struct snapshots *snapshots);

/* Free the old snapshots that no worker is in. */
void snapshots_reap(struct snapshots *snapshots);

/* A worker enters the latest snapshot before each call, and leaves it afterwards. */
void snapshot_enter(struct snapshots *snapshots, struct snapshot_reader *reader);
void snapshot_leave(struct snapshot_reader *reader);

/* Between entering and leaving: the aligned word of a region at that I/O address, or NULL. */
__le64 *snapshot_word(struct snapshot_reader *reader, u64 addr);

/* Answer a call of enum yonder_wire_call_kind @kind. Returns the length of the reply. */
u32 call_serve(struct snapshots *snapshots, struct snapshot_reader *reader, u32 kind,
	       const struct yonder_served_call *call);

#endif /* _YONDERD_OFFLOAD_SNAPSHOT_H */
