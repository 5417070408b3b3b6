/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding the node that covers a key.
 *
 * The truth about a level is its list of right pointers. Parents' entries are hints, and cached
 * parents may be stale besides. So a walk trusts the cache, and pays only when a node turns out
 * not to be what it expected:
 *
 *  1. It reads that node's parent afresh, which may send it up another level.
 *  2. If that does not help, the parent is wrong too. A node that ends before the key sends the
 *     walk right. A dead one sends it on a detour, to the node left of its low fence. A frozen
 *     one has it finish that merge. The walk then prepares an update of the parent.
 */
#ifndef _YONDER_TREE_WALK_H
#define _YONDER_TREE_WALK_H

#include "format/bucket.h"
#include "index/cache/lease.h"
#include "index/engine/io.h"

#define YONDER_WALK_WRITE	BIT(0)	/* get a lease that allows writing */
#define YONDER_WALK_NO_REPAIR	BIT(1)	/* leave wrong entries of parents as they are */

/* @parent and @fences may point into the cache, so they hold only during the step @found. */
struct yonder_walk {
	/* Its position, which is all that comes before @place. */
	u64 ptr;			/* the current node; zero if the tree has no level @goal */
	const struct yonder_node *parent;	/* names @ptr; NULL if that is in op->page */
	struct yonder_fences fences;	/* of @ptr, as far as is known */
	struct yonder_leaf_layout layout;	/* of the leaf */
	u64 epoch;			/* the lease's, if the leaf may be cached; else zero */
	u16 slot;			/* the entry for @ptr in @parent */
	u8 level;			/* the level that @ptr should have */
	bool exclusive;			/* no other host touches the leaf, so it needs no words */
	bool last_leaf;			/* the leaf has no high fence */

	struct yonder_place place;	/* what the node must cover */
	yonder_step_fn found;		/* the step to take at the node */
	u8 fresh;			/* up to this level, distrust nodes cached before @since */
	u8 tries;			/* reads of @ptr that were torn */
	bool by_right;			/* a sibling named @ptr, and so it is no mere hint */
	bool parent_wrong;		/* the parent's entries did not lead straight to @ptr */
	bool detouring;			/* heading left of op->detour, down to @detour_level */
	bool shared_read;		/* another operation read op->page, and caches it */
	u8 goal;			/* the level to stop at; leaves are at zero */
	u8 flags;			/* YONDER_WALK_* */
	u8 state;			/* the enum image_state of op->page */
	u8 detour_level;
	u64 since;			/* a yonder_op_stamp() */
	u64 suspect;			/* a node that a sibling named once, and that was dead */
	const struct yonder_held_lease *lease;	/* at @place; any for writing if @goal is set */
};

/*
 * What a batch's walks have lately found in the cache, for the next to start from. It holds
 * until the engine leaves its RCU section, or the batch changes a cached inner node.
 */
struct yonder_trail {
	const struct yonder_node *root;
	const struct yonder_held_lease *lease;	/* of the walk that found @leaf; NULL if none has */
	bool unsorted;			/* a walk has gone left of @leaf, so no more is kept */
	struct yonder_walk leaf;	/* only its position */
};

static inline void yonder_trail_forget(struct yonder_trail *trail)
{
	trail->root = NULL;
	trail->lease = NULL;
	trail->unsorted = false;
}

/* Take @found at the node of @level that covers op->walk.place. */
void yonder_walk_to_place(struct yonder_index_op *op, u32 level, u32 flags, yonder_step_fn found);

/*
 * Take @locked with the node of @level that covers @place locked, and verified in op->page.
 * If the tree has no such level, the structure change is dropped.
 */
void yonder_walk_lock(struct yonder_index_op *op, struct yonder_place place, u32 level, u32 flags,
		      yonder_step_fn locked);

/* The lease's epoch, if the leaf @ptr may be cached under it; else zero. */
u64 yonder_walk_epoch(const struct yonder_walk *walk, u64 ptr, const struct yonder_fences *fences);

/* Set op->target to the node that was found. If that fails, the walk has ended this step. */
bool yonder_walk_target(struct yonder_index_op *op);

/* Read the whole node into op->page, and walk on from there. */
void yonder_walk_read(struct yonder_index_op *op);

/* Walk again, through a parent that is read afresh. False if this walk has done that already. */
bool yonder_walk_refresh(struct yonder_index_op *op);

/* The leaf did not verify: walk again through a fresh parent or, failing that, read it whole. */
void yonder_walk_stale(struct yonder_index_op *op);

/* Whether op->page, read under its lock, is the node sought. If not, unlock and walk on. */
bool yonder_walk_confirm(struct yonder_index_op *op);

#endif /* _YONDER_TREE_WALK_H */
