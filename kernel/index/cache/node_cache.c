// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the tree keeps in the cache, and when.
 *
 * Inner nodes are hints, and may be stale. Leaf data must not be. It is kept
 * only for leaves that a lease reserves, under a name made of the lease's epoch
 * and the leaf's seed; so a stale route, or an old lease, finds nothing. This
 * host's writers hide it before they post, and store it again afterwards.
 */
#include "index/engine/op.h"

struct keep {
	struct yonder_cache *cache;
	struct yonder_cache_name name;
	const void *data;
	u32 level;
	u32 len;
};

static struct yonder_cache_name inner_name(struct yonder_index_op *op, u64 ptr)
{
	u64 what = yonder_ptr_identity(ptr);

	/* One-to-one, so that two nodes never share a name. */
	what = (what ^ what >> 32) * 0x9e3779b97f4a7c15ULL;
	return (struct yonder_cache_name){ yonder_tree_of(op)->owner, what ^ what >> 32 };
}

static struct yonder_cache_name leaf_name(struct yonder_index_op *op, u64 seed, u64 epoch)
{
	return (struct yonder_cache_name){ yonder_tree_of(op)->owner, seed ^ epoch };
}

static struct yonder_cache_name bucket_name(struct yonder_index_op *op, u32 bucket)
{
	return leaf_name(op, yonder_bucket_seed(&op->walk.layout, bucket), op->walk.epoch);
}

const struct yonder_node *yonder_inner_cache_lookup(struct yonder_index_op *op, u64 ptr, u64 *stamp)
{
	return yonder_cache_peek(yonder_cache_of(op), inner_name(op, ptr), stamp);
}

void yonder_inner_cache_store(struct yonder_index_op *op, const struct yonder_node *node, u64 stamp)
{
	yonder_cache_store(yonder_cache_of(op), inner_name(op, yonder_node_self(node)),
			   YONDER_CACHE_BUCKET + node->level, node, le16_to_cpu(node->len), stamp);
}

void yonder_inner_cache_drop(struct yonder_index_op *op, u64 ptr)
{
	yonder_cache_drop(yonder_cache_of(op), inner_name(op, ptr));
}

static bool may_keep(struct yonder_index_op *op, u64 epoch)
{
	return epoch && op->batch->valid && yonder_uses(op, YONDER_USE_LEAF_CACHE);
}

/* Returns the length, or zero on a miss. */
static u32 kept(struct yonder_index_op *op, struct yonder_cache_name name, void *buf, u32 size)
{
	u32 len = yonder_cache_read(yonder_cache_of(op), name, buf, size);

	yonder_count(op, len ? YONDER_STAT_LEAF_HITS : YONDER_STAT_LEAF_MISSES);
	return len;
}

static void keep_store(void *arg)
{
	struct keep *keep = arg;

	yonder_cache_store(keep->cache, keep->name, keep->level, keep->data, keep->len, 0);
}

static struct keep keep_bucket(struct yonder_index_op *op, const struct yonder_bucket *bucket)
{
	return (struct keep){
		.cache = yonder_cache_of(op),
		.name = bucket_name(op, op->bucket),
		.data = bucket,
		.level = YONDER_CACHE_BUCKET,
		.len = yonder_bucket_len(bucket),
	};
}

bool yonder_bucket_cache_read(struct yonder_index_op *op, struct yonder_bucket *bucket)
{
	return may_keep(op, op->walk.epoch) &&
	       kept(op, bucket_name(op, op->bucket), bucket, op->walk.layout.bucket_size);
}

bool yonder_bucket_cache_admit(struct yonder_index_op *op, u32 len)
{
	return may_keep(op, op->walk.epoch) &&
	       yonder_cache_admit(yonder_cache_of(op), bucket_name(op, op->bucket),
				  YONDER_CACHE_BUCKET, len);
}

void yonder_bucket_cache_store(struct yonder_index_op *op, const struct yonder_bucket *bucket)
{
	struct keep keep = keep_bucket(op, bucket);

	if (may_keep(op, op->walk.epoch))
		yonder_lock_if_quiet(op, &op->target, op->seq, keep_store, &keep);
}

void yonder_bucket_cache_hide(struct yonder_index_op *op)
{
	struct yonder_cache *cache = yonder_cache_of(op);
	const struct yonder_walk *walk = &op->walk;

	if (!walk->epoch)
		return;
	op->hidden = yonder_cache_hide(cache, bucket_name(op, op->bucket));
	yonder_cache_drop(cache, leaf_name(op, walk->layout.seed, walk->epoch));
}

/* With no @bucket, its contents are unknown. */
void yonder_bucket_cache_update(struct yonder_index_op *op, const struct yonder_bucket *bucket)
{
	struct keep keep;

	if (bucket && may_keep(op, op->walk.epoch)) {
		keep = keep_bucket(op, bucket);
		if (op->hidden || op->admitted)
			keep_store(&keep);
	} else if (op->hidden) {
		yonder_cache_drop(yonder_cache_of(op), bucket_name(op, op->bucket));
	}
}

/* A later rewrite may bring the same seed back, so the old entries must go. */
void yonder_leaf_cache_drop(struct yonder_index_op *op)
{
	struct yonder_cache *cache = yonder_cache_of(op);
	const struct yonder_walk *walk = &op->walk;
	u32 i;

	if (!walk->epoch)
		return;
	for (i = 0; i < walk->layout.nr_buckets; i++)
		yonder_cache_drop(cache, bucket_name(op, i));
	yonder_cache_drop(cache, leaf_name(op, walk->layout.seed, walk->epoch));
}

bool yonder_leaf_cache_read(struct yonder_index_op *op, const struct yonder_leaf_read *read,
			    void *leaf)
{
	u32 size = yonder_fmt(op)->node_size;

	return may_keep(op, read->epoch) &&
	       kept(op, leaf_name(op, read->layout.seed, read->epoch), leaf, size) == size;
}

bool yonder_leaf_cache_admit(struct yonder_index_op *op, const struct yonder_leaf_read *read)
{
	return may_keep(op, read->epoch) &&
	       yonder_cache_admit(yonder_cache_of(op),
				  leaf_name(op, read->layout.seed, read->epoch),
				  YONDER_CACHE_LEAF, yonder_fmt(op)->node_size);
}

void yonder_leaf_cache_store(struct yonder_index_op *op, const struct yonder_leaf_read *read,
			     const void *leaf)
{
	struct keep keep = {
		.cache = yonder_cache_of(op),
		.name = leaf_name(op, read->layout.seed, read->epoch),
		.data = leaf,
		.level = YONDER_CACHE_LEAF,
		.len = yonder_fmt(op)->node_size,
	};

	if (may_keep(op, read->epoch))
		yonder_lock_if_quiet(op, &read->target, read->seq, keep_store, &keep);
}
