// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling a parent about a child, and splitting the parent if it must.
 *
 * An update may be out of date by the time it runs, and make the parent name a
 * dead node or forget a live one. That costs the next walk a detour, which then
 * makes a better update. It never costs an answer: entries are hints.
 *
 * Whoever is first in this host's queue for the parent also makes the updates of
 * those behind it, in the same rewrite.
 */
#include "index/tree/node_cache.h"
#include "index/tree/space.h"

#define CARRIED_MAX	32

/* A parent's entries, unpacked, while an update is applied to them. */
struct edit {
	const struct yonder_parent_update *update;
	struct yonder_fences fences;
	struct yonder_child *children;
	u32 nr;
	bool changed;
	u32 nr_carried;
	struct yonder_index_op *carried[CARRIED_MAX];	/* whose updates it makes too */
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

/* The first entry that is not below @key. */
static struct yonder_child *edit_search(const struct edit *edit, struct yonder_key key)
{
	u32 at = 0, end = edit->nr;

	while (at < end) {
		u32 middle = (at + end) / 2;

		if (yonder_key_cmp(edit->children[middle].key, key) < 0)
			at = middle + 1;
		else
			end = middle;
	}
	return &edit->children[at];
}

static void edit_set(struct edit *edit, struct yonder_key key, u64 ptr, bool shaped)
{
	struct yonder_child *child = edit_search(edit, key), *end = edit->children + edit->nr;

	if (yonder_place_side((struct yonder_place){ key }, &edit->fences))
		return;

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

static void edit_apply(struct edit *edit, const struct yonder_parent_update *update)
{
	const struct yonder_sibling *sibling = update->more;

	edit->update = update;
	if (update->flags & YONDER_UPDATE_PURGE)
		edit_purge(edit);
	edit_set(edit, yonder_keybuf_get(&update->low), update->self, true);
	if (update->right)
		edit_set(edit, yonder_keybuf_get(&update->high), update->right,
			 update->right & YONDER_PTR_SHAPE);
	for (u32 i = 0; i < update->nr_more; i++, sibling = sibling->next)
		edit_set(edit, yonder_node_fences(sibling->image).low,
			 yonder_node_self(sibling->image), true);
}

static struct yonder_place update_place(const struct yonder_parent_update *update)
{
	return (struct yonder_place){ yonder_keybuf_get(&update->key), update->before };
}

/* The most that @update adds to a node. */
static u32 update_size(const struct yonder_parent_update *update)
{
	u32 size = (2 + update->nr_more) * sizeof(struct yonder_entry);
	const struct yonder_sibling *sibling = update->more;

	for (u32 i = 0; i < update->nr_more; i++, sibling = sibling->next)
		size += le16_to_cpu(sibling->image->low_len);
	return size + update->low.len + update->high.len;
}

/* Apply to @node the update of @op, and as many of those behind it as one split makes room for. */
static void edit_node(struct edit *edit, struct yonder_index_op *op, const struct yonder_node *node)
{
	u32 nr = yonder_lock_list_updates(op, edit->carried, CARRIED_MAX);
	u32 size = update_size(&op->update);

	edit->fences = yonder_node_fences(node);
	edit->children = op->batch->children;
	edit->nr = yonder_inner_unpack(node, edit->children, 0);
	edit->changed = false;
	edit->nr_carried = 0;
	edit_apply(edit, &op->update);

	for (u32 i = 0; i < nr; i++) {
		struct yonder_index_op *other = edit->carried[i];

		size += update_size(&other->update);
		if (size > yonder_fmt(op)->node_size / 3)
			break;
		if (other->carried ||
		    yonder_place_side(update_place(&other->update), &edit->fences))
			continue;
		edit_apply(edit, &other->update);
		edit->carried[edit->nr_carried++] = other;
	}
}

/* The edit is going to be written. If that fails, the updates of all are dropped. */
static void edit_carry(const struct edit *edit)
{
	for (u32 i = 0; i < edit->nr_carried; i++)
		edit->carried[i]->carried = true;
}

static void update_done(struct yonder_index_op *op)
{
	op->update_state = YONDER_UPDATE_NONE;
	yonder_op_continue(op);
}

/* Emit the WRITE and the flush of a new node. False if its address is in no segment. */
static bool node_publish(struct yonder_index_op *op, struct yonder_node *image)
{
	struct yonder_extent at = yonder_node_extent(yonder_fmt(op), yonder_node_self(image));

	return yonder_publish(op, at, image, le16_to_cpu(image->len));
}

static void halves_committed(struct yonder_index_op *op)
{
	struct yonder_place place = { yonder_node_fences(op->page).high };

	yonder_count(op, YONDER_STAT_SPLITS);
	yonder_parent_prepare(op, op->page, place, YONDER_UPDATE_INSERT);
	yonder_op_continue(op);
}

static void half_published(struct yonder_index_op *op)
{
	/* From here on the sibling may be in the tree, whatever happens. */
	op->new_nodes[0] = 0;
	yonder_rewrite(op, op->page, halves_committed);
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
	    !node_publish(op, op->spare)) {
		yonder_op_corrupt(op, op->new_nodes[0], "free space outside its segment");
		return;
	}
	node_publish(op, op->page);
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
	edit_carry(edit);
	if (root)
		root_publish_halves(op);
	else if (node_publish(op, op->spare))
		yonder_await(op, half_published);
	else
		yonder_op_corrupt(op, op->new_nodes[0], "free space outside its segment");
}

/* Build the edited @node in op->spare, if it fits. */
static bool update_build(struct yonder_index_op *op, const struct edit *edit,
			 const struct yonder_node *node)
{
	struct yonder_header header = yonder_node_header(node);
	const struct yonder_format *fmt = yonder_fmt(op);

	if (yonder_inner_size(&header.fences, edit->children, edit->nr) > fmt->node_size)
		return false;
	yonder_inner_build(fmt, op->spare, &header, edit->children, edit->nr);
	yonder_merge_consider(op, op->spare);
	edit_carry(edit);
	return true;
}

static void update_locked(struct yonder_index_op *op)
{
	struct edit edit;

	if (!yonder_walk_confirm(op))
		return;

	edit_node(&edit, op, op->page);
	if (!edit.changed) {
		edit_carry(&edit);
		yonder_inner_cache_store(op, op->page, yonder_op_stamp(op));
		yonder_unlock(op, update_done);
	} else if (update_build(op, &edit, op->page)) {
		yonder_rewrite(op, op->spare, update_done);
	} else {
		update_split(op, &edit);
	}
}

static void update_lock(struct yonder_index_op *op)
{
	yonder_lock_fetch(op, op->page, 0, yonder_fmt(op)->node_size, update_locked);
}

static void update_swapped(struct yonder_index_op *op)
{
	struct yonder_index_op *others[CARRIED_MAX];
	u32 nr;

	if (yonder_rewrite_swapped(op)) {
		update_done(op);
		return;
	}
	nr = yonder_lock_list_updates(op, others, CARRIED_MAX);
	for (u32 i = 0; i < nr; i++)
		others[i]->carried = false;
	update_lock(op);
}

/* As a rule the cached copy is current, and a server can check that as it stores the new one. */
static bool update_swap(struct yonder_index_op *op)
{
	const struct yonder_node *node;
	struct edit edit;
	u64 stamp;

	if (!op->target.link->served_locks || op->lock.held)
		return false;
	node = yonder_inner_cache_lookup(op, op->walk.ptr, &stamp);
	if (!node || node->level != op->update.level)
		return false;
	edit.fences = yonder_node_fences(node);
	if (yonder_place_side(update_place(&op->update), &edit.fences))
		return false;

	edit_node(&edit, op, node);
	if (!edit.changed || !update_build(op, &edit, node))
		return false;
	yonder_rewrite_swap(op, op->spare, node->sum, update_swapped);
	return true;
}

static void update_first(struct yonder_index_op *op)
{
	if (!update_swap(op))
		update_lock(op);
}

static void update_granted(struct yonder_index_op *op)
{
	if (op->carried) {
		op->carried = false;
		yonder_unlock(op, update_done);
	} else {
		/* The round's other updates get the time to queue. */
		yonder_op_next(op, update_first);
	}
}

static void update_found(struct yonder_index_op *op)
{
	/* A merge goes on from what its own update leaves of the parent. */
	bool alone = op->batch->merger == op;

	if (!op->walk.ptr)
		update_done(op);
	else if (yonder_walk_target(op))
		yonder_lock_queue(op, alone ? YONDER_LOCK_NODE : YONDER_LOCK_UPDATE, 1, true,
				  update_granted);
}

void yonder_parent_update(struct yonder_index_op *op)
{
	op->update_state = YONDER_UPDATE_RUNNING;
	op->resume = yonder_parent_update;
	yonder_walk(op, update_place(&op->update), op->update.level,
		    YONDER_WALK_WRITE | YONDER_WALK_NO_REPAIR, update_found);
}
