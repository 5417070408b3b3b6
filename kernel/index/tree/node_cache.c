// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitops.h>

#include "index/ops/ops.h"
#include "index/tree/node_cache.h"

static struct yonder_cache *cache_of(const struct yonder_index_op *op)
{
	return yonder_tree_of(op)->host->cache;
}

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
	return yonder_cache_peek(cache_of(op), inner_name(op, ptr), stamp);
}

void yonder_inner_cache_store(struct yonder_index_op *op, const struct yonder_node *node, u64 stamp)
{
	yonder_trail_forget(&op->batch->trail);
	yonder_cache_store(cache_of(op), inner_name(op, yonder_node_self(node)),
			   YONDER_CACHE_BUCKET + node->level, node, le16_to_cpu(node->len), stamp);
}

void yonder_inner_cache_drop(struct yonder_index_op *op, u64 ptr)
{
	yonder_trail_forget(&op->batch->trail);
	yonder_cache_drop(cache_of(op), inner_name(op, ptr));
}

static bool may_cache(struct yonder_index_op *op, u64 epoch)
{
	return epoch && op->batch->leases_valid && yonder_uses(op, YONDER_USE_LEAF_CACHE);
}

/* The queue's lock keeps off any writer, which would hide the entry before it is there. */
static void store_if_quiet(struct yonder_index_op *op, struct yonder_cache_name name, u32 level,
			   const void *data, u32 len, const struct yonder_lock_snapshot *before)
{
	spin_lock(&before->slot->lock);
	if (yonder_lock_quiet(before))
		yonder_cache_store(cache_of(op), name, level, data, len, 0);
	spin_unlock(&before->slot->lock);
}

bool yonder_bucket_cache_read(struct yonder_index_op *op, struct yonder_bucket *bucket)
{
	bool hit;

	if (!may_cache(op, op->walk.epoch))
		return false;
	hit = yonder_cache_read(cache_of(op), bucket_name(op, op->bucket), bucket,
				op->walk.layout.bucket_size);
	yonder_count(op, hit ? YONDER_STAT_LEAF_HITS : YONDER_STAT_LEAF_MISSES);
	return hit;
}

bool yonder_bucket_cache_admit(struct yonder_index_op *op, u32 len)
{
	return may_cache(op, op->walk.epoch) &&
	       yonder_cache_admit(cache_of(op), bucket_name(op, op->bucket), YONDER_CACHE_BUCKET,
				  len);
}

void yonder_bucket_cache_store(struct yonder_index_op *op, const struct yonder_bucket *bucket)
{
	if (may_cache(op, op->walk.epoch))
		store_if_quiet(op, bucket_name(op, op->bucket), YONDER_CACHE_BUCKET, bucket,
			       yonder_bucket_len(bucket), &op->snapshot);
}

static bool leaf_edit(struct yonder_sorted *leaf, const struct yonder_index_op *op)
{
	struct yonder_rec rec = yonder_put_rec(op, leaf->prefix_len);

	return yonder_sorter_set(&op->batch->sorter, leaf, &rec,
				 op->req.opcode == YONDER_OP_DELETE);
}

/* Whether no other batch is about to write the leaf, and could drop it before it is stored. */
static bool batch_is_alone(const struct yonder_index_op *op)
{
	const struct yonder_index_op *other;

	lockdep_assert_held(&op->lock.slot->lock);
	list_for_each_entry(other, &op->lock.slot->queue, lock.node)
		if (other->batch != op->batch)
			return false;
	return true;
}

/* Store the leaf again, with the writes of @op and its waiters. False if it is to be dropped. */
static bool leaf_revise(struct yonder_index_op *op, struct yonder_cache_name name)
{
	struct yonder_sorter *sorter = &op->batch->sorter;
	const struct yonder_sorted_copy *copy;
	const struct yonder_index_op *other;
	struct yonder_sorted leaf;
	u64 stamp;

	copy = batch_is_alone(op) ? yonder_cache_revise(cache_of(op), name, &stamp) : NULL;
	if (!copy || stamp)
		return false;
	leaf = yonder_sorter_edit(sorter, copy);
	if (leaf.prefix_len != op->walk.layout.prefix_len || !leaf_edit(&leaf, op))
		return false;
	list_for_each_entry(other, &op->waiters, lock.node)
		if (other->batch != op->batch || !leaf_edit(&leaf, other))
			return false;

	yonder_cache_store(cache_of(op), name, YONDER_CACHE_LEAF, sorter->copy,
			   yonder_sorted_save(&leaf, (void *)sorter->copy), 0);
	return true;
}

/*
 * @op and its waiters are about to write the walk's leaf. Writes from the log have taken
 * effect already, whatever becomes of this attempt, so the cached leaf can have them at once.
 */
static void leaf_before_write(struct yonder_index_op *op)
{
	struct yonder_cache_name name = leaf_name(op, op->walk.layout.seed, op->walk.epoch);
	bool revised = false;

	/* A leaf is stored under the lock of its queue, which @op has had since. */
	if (!READ_ONCE(yonder_tree_of(op)->caches_leaves))
		return;
	if (op->batch->applier && !op->req.spoils && may_cache(op, op->walk.epoch)) {
		spin_lock(&op->lock.slot->lock);
		revised = leaf_revise(op, name);
		spin_unlock(&op->lock.slot->lock);
	}
	if (!revised)
		yonder_cache_drop(cache_of(op), name);
}

void yonder_bucket_cache_hide(struct yonder_index_op *op)
{
	lockdep_assert(op->lock.slot);
	if (!op->walk.epoch)
		return;
	op->hidden = yonder_cache_hide(cache_of(op), bucket_name(op, op->bucket));
	leaf_before_write(op);
}

void yonder_bucket_cache_update(struct yonder_index_op *op, const struct yonder_bucket *bucket)
{
	lockdep_assert(op->lock.slot);
	if (bucket && may_cache(op, op->walk.epoch)) {
		if (op->hidden || op->admitted)
			yonder_cache_store(cache_of(op), bucket_name(op, op->bucket),
					   YONDER_CACHE_BUCKET, bucket, yonder_bucket_len(bucket),
					   0);
	} else if (op->hidden) {
		yonder_cache_drop(cache_of(op), bucket_name(op, op->bucket));
	}
}

u64 yonder_buckets_cache_take(struct yonder_index_op *op, u64 buckets)
{
	const struct yonder_leaf_layout *layout = &op->walk.layout;
	u64 taken = 0;

	lockdep_assert(op->lock.slot);
	for (; buckets; buckets &= buckets - 1) {
		u32 nr = __ffs64(buckets);
		void *copy = yonder_leaf_bucket(layout, op->page, nr);

		if (yonder_cache_take(cache_of(op), bucket_name(op, nr), copy, layout->bucket_size))
			taken |= BIT_ULL(nr);
	}
	leaf_before_write(op);
	return taken;
}

void yonder_buckets_cache_return(struct yonder_index_op *op, u64 taken, u64 fresh)
{
	lockdep_assert(op->lock.slot);
	for (; taken; taken &= taken - 1) {
		u32 nr = __ffs64(taken);
		const struct yonder_bucket *bucket = yonder_leaf_bucket(&op->walk.layout, op->page,
									nr);

		if (fresh & BIT_ULL(nr) && may_cache(op, op->walk.epoch))
			yonder_cache_store(cache_of(op), bucket_name(op, nr), YONDER_CACHE_BUCKET,
					   bucket, yonder_bucket_len(bucket), 0);
		else
			yonder_cache_drop(cache_of(op), bucket_name(op, nr));
	}
}

/* A later rewrite may bring the same seed back, so the old entries must go. */
void yonder_leaf_cache_drop(struct yonder_index_op *op)
{
	const struct yonder_walk *walk = &op->walk;

	lockdep_assert(op->lock.slot);
	if (!walk->epoch)
		return;
	for (u32 i = 0; i < walk->layout.nr_buckets; i++)
		yonder_cache_drop(cache_of(op), bucket_name(op, i));
	yonder_cache_drop(cache_of(op), leaf_name(op, walk->layout.seed, walk->epoch));
}

bool yonder_leaf_cache_find(struct yonder_index_op *op, u64 seed, u64 epoch,
			    struct yonder_sorted *leaf)
{
	const struct yonder_sorted_copy *copy;
	u64 stamp;

	if (!may_cache(op, epoch))
		return false;
	copy = yonder_cache_peek(cache_of(op), leaf_name(op, seed, epoch), &stamp);
	if (!copy || stamp)
		return false;
	*leaf = yonder_sorted_of(copy);
	return true;
}

enum yonder_admission yonder_leaf_cache_admit(struct yonder_index_op *op, u64 seed, u64 epoch)
{
	u32 size = yonder_fmt(op)->node_size;

	if (!may_cache(op, epoch))
		return YONDER_LEAF_UNWANTED;
	yonder_count(op, YONDER_STAT_LEAF_MISSES);
	if (yonder_cache_admit(cache_of(op), leaf_name(op, seed, epoch), YONDER_CACHE_LEAF, size))
		return YONDER_LEAF_WANTED;
	return yonder_cache_has_room(cache_of(op), YONDER_CACHE_LEAF, size) ?
	       YONDER_LEAF_WELCOME : YONDER_LEAF_UNWANTED;
}

void yonder_leaf_cache_store(struct yonder_index_op *op, u64 seed, u64 epoch,
			     const struct yonder_sorted *leaf,
			     const struct yonder_lock_snapshot *before)
{
	struct yonder_tree *tree = yonder_tree_of(op);
	void *copy = op->batch->sorter.copy;

	if (!may_cache(op, epoch))
		return;
	if (!READ_ONCE(tree->caches_leaves))
		WRITE_ONCE(tree->caches_leaves, true);
	store_if_quiet(op, leaf_name(op, seed, epoch), YONDER_CACHE_LEAF, copy,
		       yonder_sorted_save(leaf, copy), before);
}

static struct yonder_cache_name value_name(struct yonder_index_op *op,
					   const struct yonder_far_value *far)
{
	return leaf_name(op, le64_to_cpu(far->sum), op->walk.epoch);
}

/* A value's length stands in for a stamp. A leaf has none, so neither can pass for the other. */
bool yonder_value_cache_read(struct yonder_index_op *op, const struct yonder_far_value *far,
			     void *buf)
{
	const void *value;
	u64 len;

	if (!may_cache(op, op->walk.epoch))
		return false;
	value = yonder_cache_peek(cache_of(op), value_name(op, far), &len);
	if (!value || len != le32_to_cpu(far->len))
		return false;
	memcpy(buf, value, len);
	return true;
}

void yonder_value_cache_offer(struct yonder_index_op *op, const struct yonder_far_value *far,
			      const void *value)
{
	struct yonder_cache_name name = value_name(op, far);
	u32 len = le32_to_cpu(far->len);

	if (may_cache(op, op->walk.epoch) &&
	    yonder_cache_admit(cache_of(op), name, YONDER_CACHE_LEAF, len))
		yonder_cache_store(cache_of(op), name, YONDER_CACHE_LEAF, value, len, len);
}
