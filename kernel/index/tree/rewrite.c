// SPDX-License-Identifier: GPL-2.0-only
/*
 * Replacing a locked node, and committing a rebuild.
 *
 * Where locks are served, the unlock takes a call anyway. So that call carries the bytes of the
 * node that are in use, and the server stores them. Elsewhere the node goes by a redo record.
 */
#include "index/engine/op.h"
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

static struct yonder_key node_packed(struct yonder_index_op *op, struct yonder_node *image)
{
	return (struct yonder_key){ (const u8 *)image, yonder_node_pack(yonder_fmt(op), image) };
}

static void rewrite_begin(struct yonder_index_op *op, struct yonder_node *image, u8 kind)
{
	if (!image->level)
		yonder_leaf_cache_drop(op);
	op->image = image;
	op->stamp = yonder_op_stamp(op);
	if (op->target.link->served_locks)
		op->offload = (struct yonder_offload_req){
			.wire.kind = kind,
			.aux = node_packed(op, image),
		};
}

/* With @changes, the records of the leaf are not as they were. */
static void rewrite_emit(struct yonder_index_op *op, bool changes)
{
	struct yonder_node *image = op->image;

	if (op->target.link->served_locks) {
		yonder_lock_release_by_call(op);
		return;
	}
	if (changes)
		yonder_emit_replace(op, image);
	else
		yonder_emit_write(op, 0, image, image->level ? le16_to_cpu(image->len) :
							       yonder_fmt(op)->node_size);
	yonder_lock_release(op);
}

static void rewrite_end(struct yonder_index_op *op)
{
	struct yonder_node *image = op->image;

	if (op->target.link->served_locks)
		yonder_node_unpack(yonder_fmt(op), image, op->offload.aux.len);
	if (image->flags & YONDER_NODE_FROZEN)
		yonder_inner_cache_drop(op, yonder_node_self(image));
	else if (image->level)
		yonder_inner_cache_store(op, image, op->stamp);
	yonder_lock_dequeue(op);
}

static void rewritten(struct yonder_index_op *op)
{
	rewrite_end(op);
	op->then(op);
}

void yonder_rewrite(struct yonder_index_op *op, struct yonder_node *image, yonder_step_fn then)
{
	op->then = then;
	rewrite_begin(op, image, YONDER_CALL_STORE);
	rewrite_emit(op, false);
	yonder_await(op, rewritten);
}

void yonder_rewrite_swap(struct yonder_index_op *op, struct yonder_node *image, __le64 sum,
			 yonder_step_fn then)
{
	rewrite_begin(op, image, YONDER_CALL_SWAP);
	op->offload.wire.seed = sum;
	yonder_lock_request(op, op->lock.want);
	yonder_await(op, then);
}

bool yonder_rewrite_swapped(struct yonder_index_op *op)
{
	if (op->offload.answer.result != YONDER_ANSWER_WRITTEN) {
		/* If it was busy, the server keeps the word for this ticket. */
		op->lock.ticket = op->offload.lock.ticket;
		return false;
	}
	rewrite_end(op);
	return true;
}

/* Committing a rebuild */

/* One lane to each server. On the leaf's own server it is the one that the rewrite takes. */
static u32 publish_lane(const struct yonder_index_op *op, const struct yonder_target *target)
{
	return op->target.group % target->link->nr_lanes;
}

void yonder_rebuild_publish(struct yonder_index_op *op, struct yonder_index_io *ios,
			    struct yonder_extent at, void *buf, u32 len)
{
	struct yonder_builder *builder = &op->batch->builder;
	struct yonder_target target;
	u32 i = 0;

	if (op->rebuild.error || yonder_locate(yonder_tree_of(op), at, &target)) {
		op->rebuild.error = -EUCLEAN;
		return;
	}
	yonder_emit_unlinked(op, &ios[0], &target, publish_lane(op, &target), buf, len);

	while (i < builder->nr_flushes && builder->flushes[i].target.link != target.link)
		i++;
	if (i == builder->nr_flushes && target.link != op->target.link)
		builder->flushes[builder->nr_flushes++] = (struct yonder_flush){ target, &ios[1] };
}

static void publish_leaf(struct yonder_index_op *op, struct yonder_index_io *ios,
			 struct yonder_node *image)
{
	struct yonder_extent at = yonder_node_extent(yonder_fmt(op), yonder_node_self(image));

	yonder_rebuild_publish(op, ios, at, image, at.len);
}

/* If the rewrite is a call to the same server, that has room for one sibling too. */
static void publish_first_sibling(struct yonder_index_op *op)
{
	struct yonder_target target;

	if (op->target.link->served_locks &&
	    !yonder_locate_node(yonder_tree_of(op), op->new_nodes[0], &target) &&
	    target.link == op->target.link)
		op->rebuild.sibling_addr = target.addr;
	else
		publish_leaf(op, yonder_io_take(op), op->spare);
}

static bool may_be_linked(const struct yonder_rebuild *rebuild)
{
	return !rebuild->error || rebuild->error == -ECOMM;
}

static void rebuild_tell_parent(struct yonder_index_op *op)
{
	const struct yonder_rebuild *rebuild = &op->rebuild;
	struct yonder_place place = { yonder_node_fences(op->page).high };

	if (rebuild->nr_siblings) {
		yonder_parent_prepare(op, op->page, place, YONDER_UPDATE_INSERT);
		op->update.right = yonder_node_self(op->spare);
		op->update.more = rebuild->more;
		op->update.nr_more = rebuild->nr_siblings - 1;
	} else if (rebuild->reshaped) {
		yonder_count(op, YONDER_STAT_RESHAPES);
		yonder_parent_prepare(op, op->page, op->walk.place, 0);
	}
}

/* Free the nodes that are not in the tree, one to a step, as batch->freed is short. */
static void rebuild_give_back(struct yonder_index_op *op)
{
	struct yonder_rebuild *rebuild = &op->rebuild;
	u32 linked = may_be_linked(rebuild) ? rebuild->nr_siblings : 0, nr = 1;

	for (struct yonder_sibling *sibling = rebuild->more; sibling; sibling = sibling->next) {
		if (nr++ >= linked && sibling->ptr) {
			yonder_node_free(op, sibling->ptr);
			sibling->ptr = 0;
			yonder_op_next(op, rebuild_give_back);
			return;
		}
	}

	if (linked)
		op->new_nodes[0] = 0;
	if (!rebuild->error)
		rebuild_tell_parent(op);
	rebuild->more = NULL;
	rebuild->then(op);
}

static void rebuild_written(struct yonder_index_op *op)
{
	op->rebuild.error = op->error;
	op->error = 0;
	/* Those who came for the old leaf had best wait until the parent knows. */
	if (op->lock.use == YONDER_LOCK_SPLIT)
		yonder_lock_take_waiters(op);
	rewrite_end(op);
	rebuild_give_back(op);
}

static void rebuild_published(struct yonder_index_op *op)
{
	struct yonder_rebuild *rebuild = &op->rebuild;

	if (op->error && !rebuild->error)
		rebuild->error = -ENOTCONN;
	if (rebuild->error) {
		yonder_unlock(op, rebuild_give_back);
		return;
	}
	rewrite_begin(op, op->page, YONDER_CALL_STORE);
	if (rebuild->sibling_addr) {
		op->offload.wire.seed = cpu_to_le64(rebuild->sibling_addr);
		op->offload.key = node_packed(op, op->spare);
	}
	rewrite_emit(op, rebuild->changes);
	yonder_await_or_error(op, rebuild_written);
}

void yonder_rebuild_commit(struct yonder_index_op *op, yonder_step_fn then)
{
	const struct yonder_builder *builder = &op->batch->builder;
	struct yonder_rebuild *rebuild = &op->rebuild;
	struct yonder_sibling *sibling = rebuild->more;

	rebuild->then = then;
	if (rebuild->nr_siblings)
		publish_first_sibling(op);
	for (u32 i = 1; i < rebuild->nr_siblings; i++, sibling = sibling->next)
		publish_leaf(op, sibling->ios, sibling->image);

	for (u32 i = 0; i < builder->nr_flushes; i++) {
		const struct yonder_flush *flush = &builder->flushes[i];

		yonder_emit_flush(op, flush->io, &flush->target, publish_lane(op, &flush->target));
	}

	/* What goes to the leaf's own server lands before the rewrite, and needs no round trip. */
	if (builder->nr_flushes || rebuild->error)
		yonder_await_or_error(op, rebuild_published);
	else
		rebuild_published(op);
}

void yonder_rebuild_fail(struct yonder_index_op *op)
{
	if (op->rebuild.error == -EUCLEAN)
		yonder_op_corrupt(op, op->walk.ptr,
				  "a leaf's keys do not fit its fences, or free space its segment");
	else if (op->rebuild.error == -ECOMM)
		yonder_op_finish(op, -ECOMM);
	else
		yonder_op_lost(op);
}
