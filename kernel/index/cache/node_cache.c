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
	struct yonder_name name;
	const void *data;
	u32 level;
	u32 len;
};

static struct yonder_name inner_name(struct yonder_task *task, u64 ptr)
{
	u64 what = yonder_ptr_identity(ptr);

	/* One-to-one, so that two nodes never share a name. */
	what = (what ^ what >> 32) * 0x9e3779b97f4a7c15ULL;
	return (struct yonder_name){ yonder_tree_of(task)->owner, what ^ what >> 32 };
}

static struct yonder_name leaf_name(struct yonder_task *task, u64 seed, u64 epoch)
{
	return (struct yonder_name){ yonder_tree_of(task)->owner, seed ^ epoch };
}

static struct yonder_name bucket_name(struct yonder_task *task, u32 bucket)
{
	return leaf_name(task, yonder_layout_seed(&task->walk.layout, bucket), task->walk.epoch);
}

const struct yonder_node *yonder_kept_inner(struct yonder_task *task, u64 ptr, u64 *stamp)
{
	return yonder_cache_peek(yonder_cache_of(task), inner_name(task, ptr), stamp);
}

void yonder_keep_inner(struct yonder_task *task, const struct yonder_node *node, u64 stamp)
{
	yonder_cache_store(yonder_cache_of(task), inner_name(task, yonder_node_self(node)),
			   YONDER_CACHE_BUCKET + node->level, node, le16_to_cpu(node->len), stamp);
}

void yonder_forget_inner(struct yonder_task *task, u64 ptr)
{
	yonder_cache_drop(yonder_cache_of(task), inner_name(task, ptr));
}

static bool may_keep(struct yonder_task *task, u64 epoch)
{
	return epoch && task->batch->valid && yonder_uses(task, YONDER_USE_LEAF_CACHE);
}

/* Returns the length, or zero on a miss. */
static u32 kept(struct yonder_task *task, struct yonder_name name, void *buf, u32 size)
{
	u32 len = yonder_cache_read(yonder_cache_of(task), name, buf, size);

	yonder_count(task, len ? YONDER_STAT_LEAF_HITS : YONDER_STAT_LEAF_MISSES);
	return len;
}

static void keep_store(void *arg)
{
	struct keep *keep = arg;

	yonder_cache_store(keep->cache, keep->name, keep->level, keep->data, keep->len, 0);
}

static struct keep keep_bucket(struct yonder_task *task, const struct yonder_bucket *bucket)
{
	return (struct keep){
		.cache = yonder_cache_of(task),
		.name = bucket_name(task, task->bucket),
		.data = bucket,
		.level = YONDER_CACHE_BUCKET,
		.len = yonder_bucket_len(bucket),
	};
}

bool yonder_kept_bucket(struct yonder_task *task, struct yonder_bucket *bucket)
{
	return may_keep(task, task->walk.epoch) &&
	       kept(task, bucket_name(task, task->bucket), bucket, task->walk.layout.bucket_size);
}

bool yonder_wants_bucket(struct yonder_task *task, u32 len)
{
	return may_keep(task, task->walk.epoch) &&
	       yonder_cache_admit(yonder_cache_of(task), bucket_name(task, task->bucket),
				  YONDER_CACHE_BUCKET, len);
}

void yonder_keep_read_bucket(struct yonder_task *task, const struct yonder_bucket *bucket)
{
	struct keep keep = keep_bucket(task, bucket);

	if (may_keep(task, task->walk.epoch))
		yonder_lock_if_quiet(task, &task->target, task->seq, keep_store, &keep);
}

void yonder_hide_bucket(struct yonder_task *task)
{
	struct yonder_cache *cache = yonder_cache_of(task);
	const struct yonder_walk *walk = &task->walk;

	if (!walk->epoch)
		return;
	task->hidden = yonder_cache_hide(cache, bucket_name(task, task->bucket));
	yonder_cache_drop(cache, leaf_name(task, walk->layout.seed, walk->epoch));
}

/* With no @bucket, its contents are unknown. */
void yonder_keep_locked_bucket(struct yonder_task *task, const struct yonder_bucket *bucket)
{
	struct keep keep;

	if (bucket && may_keep(task, task->walk.epoch)) {
		keep = keep_bucket(task, bucket);
		if (task->hidden || task->admitted)
			keep_store(&keep);
	} else if (task->hidden) {
		yonder_cache_drop(yonder_cache_of(task), bucket_name(task, task->bucket));
	}
}

/* A later rewrite may bring the same seed back, so the old entries must go. */
void yonder_forget_leaf(struct yonder_task *task)
{
	struct yonder_cache *cache = yonder_cache_of(task);
	const struct yonder_walk *walk = &task->walk;
	u32 i;

	if (!walk->epoch)
		return;
	for (i = 0; i < walk->layout.nr_buckets; i++)
		yonder_cache_drop(cache, bucket_name(task, i));
	yonder_cache_drop(cache, leaf_name(task, walk->layout.seed, walk->epoch));
}

bool yonder_kept_leaf(struct yonder_task *task, const struct yonder_visit *visit, void *leaf)
{
	u32 size = yonder_fmt(task)->node_size;

	return may_keep(task, visit->epoch) &&
	       kept(task, leaf_name(task, visit->layout.seed, visit->epoch), leaf, size) == size;
}

bool yonder_wants_leaf(struct yonder_task *task, const struct yonder_visit *visit)
{
	return may_keep(task, visit->epoch) &&
	       yonder_cache_admit(yonder_cache_of(task),
				  leaf_name(task, visit->layout.seed, visit->epoch),
				  YONDER_CACHE_LEAF, yonder_fmt(task)->node_size);
}

void yonder_keep_leaf(struct yonder_task *task, const struct yonder_visit *visit, const void *leaf)
{
	struct keep keep = {
		.cache = yonder_cache_of(task),
		.name = leaf_name(task, visit->layout.seed, visit->epoch),
		.data = leaf,
		.level = YONDER_CACHE_LEAF,
		.len = yonder_fmt(task)->node_size,
	};

	if (may_keep(task, visit->epoch))
		yonder_lock_if_quiet(task, &visit->target, visit->seq, keep_store, &keep);
}
