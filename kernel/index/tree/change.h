/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Structure changes: splits (split.c, by way of rebuild.h), parent updates (parent.c) and merges
 * (merge.c). Whichever operation finds that one is due makes it, one locked node at a time. Every
 * rewrite leaves a valid tree, so a change may be dropped half way. Each ends in
 * yonder_op_continue().
 */
#ifndef _YONDER_TREE_CHANGE_H
#define _YONDER_TREE_CHANGE_H

#include "format/inner.h"
#include "format/leaf.h"
#include "index/engine/io.h"

struct yonder_sibling;

#define YONDER_UPDATE_INSERT	BIT(0)	/* add entries that are missing */
#define YONDER_UPDATE_PURGE	BIT(1)	/* remove entries that lie between the node's fences */
#define YONDER_UPDATE_SHORT	BIT(2)	/* it has found one of the two nodes that the root needs */

enum yonder_update_state {
	YONDER_UPDATE_NONE,
	YONDER_UPDATE_PENDING,
	YONDER_UPDATE_RUNNING,
};

/* What a parent should be told of node @self, whose fences are @low and @high. */
struct yonder_parent_update {
	u64 self;
	u64 right;			/* the node's sibling, or zero */
	const struct yonder_sibling *more;	/* a list of @nr_more leaves, right of @right */
	u32 nr_more;
	u8 level;			/* the parent's */
	u8 flags;			/* YONDER_UPDATE_* */
	bool before;			/* with @key, the place that the parent covers */
	struct yonder_keybuf key;
	struct yonder_keybuf low;
	struct yonder_keybuf high;
};

/* Replace op->target, which is locked, with @image, and unlock it. */
void yonder_rewrite(struct yonder_index_op *op, struct yonder_node *image, yonder_step_fn then);

/*
 * Where locks are served, and @op is first in the queue for an inner node but holds no word: have
 * the server replace the node with @image, if it is free and has the checksum @sum. @then is taken
 * with @op still in the queue, and must call yonder_rewrite_swapped().
 */
void yonder_rewrite_swap(struct yonder_index_op *op, struct yonder_node *image, __le64 sum,
			 yonder_step_fn then);

/* Whether the node was replaced. If so, @op has left the queue. */
bool yonder_rewrite_swapped(struct yonder_index_op *op);

/* Make room for the request's record in the walk's leaf, and if it can, store it there. */
void yonder_split_leaf(struct yonder_index_op *op);

/* Have yonder_op_continue() tell the parent that covers @place of @node. */
void yonder_parent_prepare(struct yonder_index_op *op, const struct yonder_node *node,
			   struct yonder_place place, u32 flags);

/* The first step of the update that yonder_parent_prepare() described. */
void yonder_parent_update(struct yonder_index_op *op);

/* Whether a leaf with @used bytes of records should merge. */
bool yonder_leaf_thin(const struct yonder_format *fmt, u32 used);

/* If @op is merging and has left @node thin, add its level to op->merge_levels. */
void yonder_merge_consider(struct yonder_index_op *op, const struct yonder_node *node);

/* Try to merge the node over the request's key, at the lowest of op->merge_levels. */
void yonder_merge_begin(struct yonder_index_op *op);

/* @op has done its merges: let the next of its batch begin. */
void yonder_merge_yield(struct yonder_index_op *op);

/* Finish the merge of frozen node @ptr, whoever began it. */
void yonder_merge_help(struct yonder_index_op *op, u64 ptr);

#endif /* _YONDER_TREE_CHANGE_H */
