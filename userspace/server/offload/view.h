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
#include <yonder/redo.h>
#include <yonder/store.h>

#include "offload/serve.h"

#define VIEWERS_MAX	64

struct view;

/* One worker. It is the argument of view_serve_ops, between entering and leaving. */
struct viewer {
	u64 generation;		/* in which it entered; zero while outside */
	const struct view *view;
	struct yonder_redo *redo;
	struct yonder_call_handler *handler;
} __aligned(64);

struct views {
	struct view *latest;
	u64 generation;
	bool stale;
	struct list_head old_views;
	struct list_head retired;
	struct yonder_store_redo *redo;
	struct yonder_lock_table *locks;	/* NULL unless they are served */
	u32 nr_viewers;
	struct viewer viewers[VIEWERS_MAX];
};

extern const struct yonder_serve_ops view_serve_ops;

void view_enter(struct views *views, struct viewer *viewer);
void view_leave(struct viewer *viewer);

/* Between entering and leaving: the aligned word of a region at that I/O address, or NULL. */
__le64 *view_word(struct viewer *viewer, u64 addr);

/* call.c: returns the length of the reply. @kind is an enum yonder_wire_call_kind. */
u32 call_serve(struct views *views, struct viewer *viewer, u32 kind,
	       const struct yonder_served_call *call);

#endif /* _YONDERD_VIEW_H */
