/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the worker threads see of the store: its node segments and, if locks are
 * served, its regions. The control thread publishes whole new views, and never
 * waits for a worker: an old view, and the memory of the segments that have gone
 * since, are kept until no worker is inside it.
 */
#ifndef _YONDERD_VIEW_H
#define _YONDERD_VIEW_H

#include <linux/list.h>

#include "offload/serve.h"
#include "store/redo.h"

#define VIEWERS_MAX	64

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
	u64 generation;			/* the last in which it was current */
	u32 count;
	struct view_entry entries[];	/* by I/O address */
};

/* One worker. Between entering and leaving, the memory in its view stays allocated. */
struct viewer {
	u64 generation;		/* in which it entered; zero while outside */
	const struct view *view;
	struct yonder_redo *redo;
	struct yonder_call_handler *handler;
} __aligned(64);

struct views {
	struct view *latest;
	u64 generation;
	bool stale;				/* @latest does not match the segments */
	struct list_head old_views;
	struct yonder_store_redo *redo;
	struct yonder_lock_table *locks;	/* NULL unless they are served */
	u32 nr_viewers;
	struct viewer viewers[VIEWERS_MAX];
};

/* How the index's code reaches nodes. Their argument is a viewer that has entered. */
extern const struct yonder_serve_ops view_serve_ops;

void views_init(struct views *views);

/* Make ready for @viewers workers, which serve @lock_groups unless that is zero. Logs failure. */
int views_start(struct views *views, struct store *store, u32 viewers, u32 lock_groups);
void views_exit(struct views *views);

/* Sort @view, take it over, and make it the one that workers enter. With NULL they find nothing. */
void views_publish(struct views *views, struct view *view);

/* The first generation that a worker may still be in. */
u64 views_oldest(const struct views *views);

/* Free the old views that no worker is in. */
void views_reap(struct views *views);

/* A worker enters the latest view before each call, and leaves it afterwards. */
void view_enter(struct views *views, struct viewer *viewer);
void view_leave(struct viewer *viewer);

/* Between entering and leaving: the aligned word of a region at that I/O address, or NULL. */
__le64 *view_word(struct viewer *viewer, u64 addr);

/* Answer a call of enum yonder_wire_call_kind @kind. Returns the length of the reply. */
u32 call_serve(struct views *views, struct viewer *viewer, u32 kind,
	       const struct yonder_served_call *call);

#endif /* _YONDERD_VIEW_H */
