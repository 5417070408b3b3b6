/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the tree keeps in the cache, and when.
 *
 * Inner nodes are hints, and may be stale. Leaf data must not be. It is kept only for leaves
 * that a lease reserves, under a name made of the lease's epoch and the leaf's seed; so a stale
 * route, or an old lease, finds nothing. This host's writers hide it before they post, and store
 * it again afterwards. The bucket that a function here means is op->bucket of the walk's leaf.
 */
#ifndef _YONDER_TREE_NODE_CACHE_H
#define _YONDER_TREE_NODE_CACHE_H

#include "index/engine/op.h"

/* The cached node, which holds for the rest of the step, and the stamp that it came with. */
const struct yonder_node *yonder_inner_cache_lookup(struct yonder_index_op *op, u64 ptr,
						    u64 *stamp);
void yonder_inner_cache_store(struct yonder_index_op *op, const struct yonder_node *node,
			      u64 stamp);
void yonder_inner_cache_drop(struct yonder_index_op *op, u64 ptr);

bool yonder_bucket_cache_read(struct yonder_index_op *op, struct yonder_bucket *bucket);

/* After a miss: whether the cache wants the bucket, which has about @len bytes. */
bool yonder_bucket_cache_admit(struct yonder_index_op *op, u32 len);

/* Store a bucket that was read with no lock, unless a writer has come since op->snapshot. */
void yonder_bucket_cache_store(struct yonder_index_op *op, const struct yonder_bucket *bucket);

/*
 * Before a write of @op and its waiters, under the lock: make the bucket miss. The whole
 * leaf goes too, unless the writes are from the log, and can be made to it.
 */
void yonder_bucket_cache_hide(struct yonder_index_op *op);

/* After a write under the lock: store @bucket, or drop it if that is NULL. */
void yonder_bucket_cache_update(struct yonder_index_op *op, const struct yonder_bucket *bucket);

/*
 * Like yonder_bucket_cache_hide(), for @buckets, which has a bit for each. Returns those
 * that were cached, and are now copied to their places in op->page.
 */
u64 yonder_buckets_cache_take(struct yonder_index_op *op, u64 buckets);

/* After that write: of the @taken, store the copies that are @fresh, and drop the rest. */
void yonder_buckets_cache_return(struct yonder_index_op *op, u64 taken, u64 fresh);

/* Before a rewrite: drop all that is cached of the walk's leaf. */
void yonder_leaf_cache_drop(struct yonder_index_op *op);

/*
 * Find a whole leaf, which holds for the rest of the step. A leaf is named by its layout's @seed,
 * and by yonder_walk_epoch().
 */
bool yonder_leaf_cache_find(struct yonder_index_op *op, u64 seed, u64 epoch,
			    struct yonder_sorted *leaf);

enum yonder_admission {
	YONDER_LEAF_UNWANTED,
	YONDER_LEAF_WELCOME,	/* there is room for it, should all of it come anyway */
	YONDER_LEAF_WANTED,	/* it is worth fetching whole */
};

/* Count a miss of a whole leaf. */
enum yonder_admission yonder_leaf_cache_admit(struct yonder_index_op *op, u64 seed, u64 epoch);

/* Store all records of a leaf that was read with no lock, unless a writer has come since. */
void yonder_leaf_cache_store(struct yonder_index_op *op, u64 seed, u64 epoch,
			     const struct yonder_sorted *leaf,
			     const struct yonder_lock_snapshot *before);

/*
 * Far values, for scans, which rank with whole leaves. One is named by its checksum, which covers
 * its pointer. It never changes, so no writer need hide it.
 */
bool yonder_value_cache_read(struct yonder_index_op *op, const struct yonder_far_value *far,
			     void *buf);

/* After a miss: offer the @value that has been read, and has verified. */
void yonder_value_cache_offer(struct yonder_index_op *op, const struct yonder_far_value *far,
			      const void *value);

#endif /* _YONDER_TREE_NODE_CACHE_H */
