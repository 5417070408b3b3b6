// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling a parent about a child, and splitting the parent if it must.
 *
 * An update may be out of date by the time it runs, and make the parent name a
 * dead node or forget a live one. That costs the next walk a detour, which then
 * makes a better update. It never costs an answer: entries are hints.
 */
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

/* A parent's entries, unpacked, while an update is applied to them. */
struct edit {
	const struct yonder_parent_update *update;
	struct yonder_fences fences;
	struct yonder_child *children;
	u32 nr;
	bool changed;
};

void yonder_parent_prepare(struct yonder_index_op *op, const struct yonder_node *node,
			   struct yonder_place place, u32 flags)
{
	struct yonder_fences fences = yonder_node_fences(node);
	struct yonder_parent_update *update = &op->update;

	update->self = yonder_node_self(node);
	update->right = yonder_node_right(node);
	update->level = node->level + 1;
	update->flags = flags;
	update->nr_more = 0;
	update->before = place.before;
	yonder_keybuf_set(&update->key, place.key);
	yonder_keybuf_set(&update->low, fences.low);
	yonder_keybuf_set(&update->high, fences.high);
	op->update_state = YONDER_UPDATE_PENDING;
}

static void edit_purge(struct edit *edit)
{
	struct yonder_fences node = {
		yonder_keybuf_get(&edit->update->low), yonder_keybuf_get(&edit->update->high)
	};
	u32 kept = 0, i;

	for (i = 0; i < edit->nr; i++) {
		struct yonder_child child = edit->children[i];

		if (child.ptr && yonder_key_cmp(child.key, node.low) > 0 &&
		    !yonder_place_side((struct yonder_place){ child.key }, &node)) {
			edit->changed = true;
			child.ptr = 0;
		}
		if (child.ptr || !i)
			edit->children[kept++] = child;
	}
	edit->nr = kept;
}

static void edit_set(struct edit *edit, struct yonder_key key, u64 ptr, bool shaped)
{
	struct yonder_child *child = edit->children, *end = child + edit->nr;

	if (yonder_place_side((struct yonder_place){ key }, &edit->fences))
		return;
	while (child < end && yonder_key_cmp(child->key, key) < 0)
		child++;

	if (child < end && yonder_key_equal(child->key, key)) {
		/* The entry for the first node of a level is no hint: nothing else leads there. */
		if (child->ptr == ptr || (yonder_ptr_same(child->ptr, ptr) ? !shaped : !key.len))
			return;
	} else if (edit->update->flags & YONDER_UPDATE_INSERT) {
		memmove(child + 1, child, (end - child) * sizeof(*child));
		child->key = key;
		edit->nr++;
	} else {
		return;
	}
	child->ptr = ptr;
	edit->changed = true;
}

static void edit_apply(struct edit *edit)
{
	const struct yonder_parent_update *update = edit->update;

	if (update->flags & YONDER_UPDATE_PURGE)
		edit_purge(edit);
	edit_set(edit, yonder_keybuf_get(&update->low), update->self, true);
	if (update->right)
		edit_set(edit, yonder_keybuf_get(&update->high), update->right,
			 update->right & YONDER_PTR_SHAPE);
	for (u32 i = 0; i < update->nr_more; i++)
		edit_set(edit, update->more[i].key, update->more[i].ptr, true);
}

static void update_done(struct yonder_index_op *op)
{
	op->update_state = YONDER_UPDATE_NONE;
	yonder_op_continue(op);
}

/* The root never moves: its halves go to two new nodes, and it gains a level. */
static void root_halves_published(struct yonder_index_op *op)
{
	struct yonder_child children[] = {
		{ .ptr = op->new_nodes[1] },
		{ .ptr = op->new_nodes[0], .key = yonder_node_fences(op->spare).low },
	};
	struct yonder_header header = {
		.self = yonder_tree_of(op)->root,
		.level = op->spare->level + 1,
	};

	op->new_nodes[0] = 0;
	op->new_nodes[1] = 0;
	yonder_count(op, YONDER_STAT_SPLITS);
	yonder_inner_build(yonder_fmt(op), op->page, &header, children, ARRAY_SIZE(children));
	yonder_rewrite(op, op->page, update_done);
}

static void root_publish_halves(struct yonder_index_op *op)
{
	struct yonder_target target;

	if (yonder_locate_node(yonder_tree_of(op), op->new_nodes[1], &target) ||
	    !yonder_node_publish(op, op->spare)) {
		yonder_op_corrupt(op, op->new_nodes[0], "free space outside its segment");
		return;
	}
	yonder_node_publish(op, op->page);
	yonder_await(op, root_halves_published);
}

static u32 inner_split_point(const struct edit *edit)
{
	u32 half = 0, left = 0, i;

	for (i = 1; i < edit->nr; i++)
		half += (sizeof(struct yonder_entry) + edit->children[i].key.len) / 2;
	for (i = 1; i + 1 < edit->nr; i++) {
		left += sizeof(struct yonder_entry) + edit->children[i].key.len;
		if (left > half)
			break;
	}
	return i;
}

static void update_split(struct yonder_index_op *op, const struct edit *edit)
{
	struct yonder_node *scratch = (struct yonder_node *)op->batch->scratch;
	struct yonder_header left = yonder_node_header(op->page), right = left;
	bool root = left.self == yonder_tree_of(op)->root;
	const struct yonder_format *fmt = yonder_fmt(op);
	u32 cut = inner_split_point(edit), rest = edit->nr - cut;

	if (!yonder_node_alloc(op, 0) || (root && !yonder_node_alloc(op, 1))) {
		/* One may be all that the pool has left, so ask for a second only once. */
		bool asked = op->update.flags & YONDER_UPDATE_SHORT;

		if (op->new_nodes[0])
			op->update.flags |= YONDER_UPDATE_SHORT;
		yonder_unlock(op, asked ? update_done : yonder_stall_for_nodes);
		return;
	}

	right.self = op->new_nodes[0];
	right.fences.low = edit->children[cut].key;
	left.self = root ? op->new_nodes[1] : left.self;
	left.right = right.self;
	left.fences.high = right.fences.low;
	if (left.level == YONDER_LEVEL_MAX ||
	    yonder_inner_size(&left.fences, edit->children, cut) > fmt->node_size ||
	    yonder_inner_size(&right.fences, edit->children + cut, rest) > fmt->node_size) {
		yonder_unlock(op, update_done);
		return;
	}

	yonder_inner_build(fmt, op->spare, &right, edit->children + cut, rest);
	yonder_inner_build(fmt, scratch, &left, edit->children, cut);
	memcpy(op->page, scratch, fmt->node_size);
	if (root)
		root_publish_halves(op);
	else
		yonder_split_commit(op);
}

static void update_locked(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	struct edit edit = { .update = &op->update, .children = op->batch->children };
	struct yonder_header header = yonder_node_header(op->page);

	edit.fences = header.fences;
	edit.nr = yonder_inner_unpack(op->page, edit.children, 0);
	edit_apply(&edit);

	if (!edit.changed) {
		yonder_inner_cache_store(op, op->page, yonder_op_stamp(op));
		yonder_unlock(op, update_done);
	} else if (yonder_inner_size(&header.fences, edit.children, edit.nr) > fmt->node_size) {
		update_split(op, &edit);
	} else {
		yonder_inner_build(fmt, op->spare, &header, edit.children, edit.nr);
		yonder_merge_consider(op, op->spare);
		yonder_rewrite(op, op->spare, update_done);
	}
}

void yonder_parent_update(struct yonder_index_op *op)
{
	struct yonder_place place = { yonder_keybuf_get(&op->update.key), op->update.before };

	op->update_state = YONDER_UPDATE_RUNNING;
	op->resume = yonder_parent_update;
	yonder_walk_lock(op, place, op->update.level, YONDER_WALK_WRITE | YONDER_WALK_NO_REPAIR,
			 update_locked);
}
