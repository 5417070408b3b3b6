// SPDX-License-Identifier: GPL-2.0-only
/*
 * Merging a node R into its left sibling L, one locked node at a time:
 *
 *  1. R is rewritten as frozen. Its data stays, but nobody may use it, and
 *     whoever needs to goes on from here.
 *  2. L is rewritten, which is the one commit point. Either it absorbs R, or (if
 *     R no longer fits) it points to R's next generation.
 *  3. Whoever absorbed R frees it. Otherwise anybody thaws it, by rewriting it
 *     with that generation; so no late helper can absorb the image that it saw.
 *  4. The parent is told.
 *
 * The only node of a level goes into the root the same way, with the first entry
 * of the level above in the role of L's right pointer.
 */
#include "index/engine/op.h"
#include "index/tree/space.h"

/* Percentages of a node: below which it should merge, and what may come of it. */
#define LEAF_THIN	18
#define LEAF_MERGED	45
#define INNER_THIN	25
#define INNER_MERGED	65

#define WALK_FLAGS	(YONDER_WALK_WRITE | YONDER_WALK_NO_REPAIR)

bool yonder_leaf_thin(const struct yonder_format *fmt, u32 used)
{
	return used * 100 < fmt->node_size * LEAF_THIN;
}

static u32 node_used(const struct yonder_format *fmt, const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	struct yonder_leaf_layout layout;

	if (node->level)
		return yonder_inner_count(node) > 1 ?
		       le16_to_cpu(node->len) - yonder_header_size(&fences) : 0;
	yonder_leaf_layout_of(&layout, fmt, node);
	return yonder_leaf_used(&layout, node);
}

static bool node_thin(const struct yonder_format *fmt, const struct yonder_node *node)
{
	u32 used = node_used(fmt, node);

	return node->level ? used * 100 < fmt->node_size * INNER_THIN : yonder_leaf_thin(fmt, used);
}

/* Whether @node is the only one of its level. */
static bool node_alone(const struct yonder_node *node)
{
	return !node->low_len && !node->high_len;
}

static bool buckets_valid(const struct yonder_format *fmt, const struct yonder_node *node)
{
	struct yonder_leaf_layout layout;

	if (node->level)
		return true;
	yonder_leaf_layout_of(&layout, fmt, node);
	return yonder_leaf_valid(fmt, &layout, node);
}

void yonder_merge_consider(struct yonder_index_op *op, const struct yonder_node *node)
{
	if (op->batch->merger != op)
		return;

	if (yonder_node_self(node) == yonder_tree_of(op)->root) {
		if (node->level > 1 && yonder_inner_count(node) == 1)
			op->merge_levels |= BIT_ULL(node->level - 1);
	} else if (node_thin(yonder_fmt(op), node) || node_alone(node)) {
		op->merge_levels |= BIT_ULL(node->level);
	}
}

static bool join_leaves(struct yonder_index_op *op, struct yonder_header *header, void *out)
{
	struct yonder_items all = { op->batch->builder.item };
	const struct yonder_format *fmt = yonder_fmt(op);
	bool thin;

	if (!yonder_items_gather(&all, fmt, op->page) || !yonder_items_gather(&all, fmt, op->spare))
		return false;
	thin = yonder_items_measure(all, &header->fences) <= fmt->node_size / 3;
	if (!yonder_leaf_plan(fmt, header, all, thin ? YONDER_FIT_ANY : YONDER_FIT_SUITED))
		return false;
	if (out)
		yonder_leaf_build(fmt, out, header, all);
	return true;
}

/* Whether op->page and its sibling op->spare fit in one node. With @out, build it there. */
static bool join(struct yonder_index_op *op, void *out)
{
	struct yonder_header header = yonder_node_header(op->page);
	struct yonder_child *children = op->batch->children;
	const struct yonder_format *fmt = yonder_fmt(op);
	u32 nr;

	header.fences.high = yonder_node_fences(op->spare).high;
	header.right = yonder_node_right(op->spare);
	if (!header.level)
		return join_leaves(op, &header, out);

	nr = yonder_inner_unpack(op->page, children, 0);
	nr = yonder_inner_unpack(op->spare, children, nr);
	if (yonder_inner_size(&header.fences, children, nr) > fmt->node_size)
		return false;
	if (out)
		yonder_inner_build(fmt, out, &header, children, nr);
	return true;
}

/* From here on, op->spare is the frozen node. */

static struct yonder_place frozen_place(struct yonder_index_op *op)
{
	return (struct yonder_place){ yonder_node_fences(op->spare).low };
}

/* Whether op->page is node @ptr or the generation before it, and frozen. */
static bool still_frozen(struct yonder_index_op *op, u64 ptr)
{
	return yonder_node_valid(yonder_fmt(op), op->page) &&
	       op->page->flags & YONDER_NODE_FROZEN && yonder_node_goes_by(op->page, ptr);
}

/* Lock and read a node by its pointer alone. If it cannot be found, drop the merge. */
static void lock_by_ptr(struct yonder_index_op *op, u64 ptr, yonder_step_fn then)
{
	int err = yonder_locate_node(yonder_tree_of(op), ptr, &op->target);

	op->walk.ptr = ptr;
	op->walk.epoch = 0;
	if (err)
		yonder_op_reach(op, ptr, err, yonder_op_continue, yonder_op_continue);
	else
		yonder_lock_node(op, YONDER_LOCK_ALL, then);
}

static void thawed(struct yonder_index_op *op)
{
	yonder_parent_prepare(op, op->page, frozen_place(op), 0);
	yonder_op_continue(op);
}

static void thaw_locked(struct yonder_index_op *op)
{
	u64 self = yonder_node_self(op->spare);

	if (!still_frozen(op, self) || yonder_node_self(op->page) != self) {
		yonder_unlock(op, yonder_op_continue);
		return;
	}
	if (!buckets_valid(yonder_fmt(op), op->page)) {
		yonder_op_corrupt(op, self, "a frozen leaf fails its checksum");
		return;
	}

	/* As after a split: the leaf may lie wholly in another host's lease. */
	self = yonder_ptr_next_gen(self) & ~YONDER_PTR_CONTESTED;
	if (!op->page->level &&
	    !yonder_leases_find(&yonder_tree_of(op)->leases, frozen_place(op), true))
		self |= YONDER_PTR_CONTESTED;
	yonder_node_restamp(yonder_fmt(op), op->page, self, 0);
	yonder_rewrite(op, op->page, thawed);
}

static void thaw(struct yonder_index_op *op)
{
	lock_by_ptr(op, yonder_node_self(op->spare), thaw_locked);
}

static void merge_over(struct yonder_index_op *op)
{
	if (!node_alone(op->spare))
		yonder_parent_prepare(op, op->page, frozen_place(op), YONDER_UPDATE_PURGE);
	yonder_op_continue(op);
}

static void absorbed(struct yonder_index_op *op)
{
	yonder_count(op, YONDER_STAT_MERGES);
	yonder_node_free(op, yonder_node_self(op->spare));
	yonder_merge_consider(op, op->page);
	/* Two children that had different parents are siblings now. */
	if (op->batch->merger == op && op->page->level)
		op->merge_levels |= BIT_ULL(op->page->level - 1);
	merge_over(op);
}

static bool absorb_into_page(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	u64 root = yonder_tree_of(op)->root;

	if (!node_alone(op->spare)) {
		if (!join(op, op->batch->scratch))
			return false;
		memcpy(op->page, op->batch->scratch, fmt->node_size);
		return true;
	}

	if (yonder_node_self(op->page) != root)
		return false;
	memcpy(op->page, op->spare, fmt->node_size);
	yonder_node_restamp(fmt, op->page, root, 0);
	return true;
}

/* The pointer in op->page that decides the fate of the frozen node, or NULL. */
static __le64 *deciding_ptr(struct yonder_index_op *op)
{
	if (node_alone(op->spare))
		return (__le64 *)&yonder_inner_entries(op->page)[0].child;
	if (yonder_key_equal(yonder_node_fences(op->page).high, frozen_place(op).key))
		return &op->page->right;
	return NULL;
}

static void absorb_locked(struct yonder_index_op *op)
{
	u64 self = yonder_ptr_identity(yonder_node_self(op->spare));
	__le64 *ptr = deciding_ptr(op);
	u64 named = ptr ? yonder_ptr_identity(le64_to_cpu(*ptr)) : 0;

	if (named == yonder_ptr_next_gen(self)) {
		yonder_unlock(op, thaw);
	} else if (!ptr || named != self) {
		yonder_unlock(op, merge_over);
	} else if (!buckets_valid(yonder_fmt(op), op->spare)) {
		yonder_op_corrupt(op, self, "a frozen leaf fails its checksum");
	} else if (absorb_into_page(op)) {
		yonder_rewrite(op, op->page, absorbed);
	} else {
		*ptr = cpu_to_le64(yonder_ptr_next_gen(self));
		yonder_node_seal(yonder_fmt(op), op->page);
		yonder_rewrite(op, op->page, thaw);
	}
}

static void absorb(struct yonder_index_op *op)
{
	struct yonder_place place = frozen_place(op);
	bool alone = node_alone(op->spare);

	place.before = !alone;
	op->resume = absorb;
	yonder_walk_lock(op, place, op->spare->level + alone, WALK_FLAGS, absorb_locked);
}

/*
 * Having had the lock proves that whoever froze the node has retired its redo
 * record, or been fenced. Without that, the record might be replayed over
 * whatever comes to live at this address.
 */
static void help_locked(struct yonder_index_op *op)
{
	const struct yonder_node *node = op->page;

	if (!still_frozen(op, op->walk.ptr)) {
		yonder_unlock(op, yonder_op_continue);
	} else if (!node->low_len && (node->high_len || !node->level)) {
		yonder_op_corrupt(op, op->walk.ptr, "the first node of a level is frozen");
	} else {
		memcpy(op->spare, node, yonder_fmt(op)->node_size);
		yonder_unlock(op, absorb);
	}
}

void yonder_merge_help(struct yonder_index_op *op, u64 ptr)
{
	/* Whatever change led here is dropped, and those who waited for it go on. */
	yonder_op_wake_waiters(op, yonder_op_begin);
	op->update_state = YONDER_UPDATE_NONE;
	op->resume = yonder_op_continue;
	lock_by_ptr(op, ptr, help_locked);
}

/* Starting a merge */

static void freeze_locked(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	struct yonder_walk *walk = &op->walk;

	if (!yonder_key_equal(walk->fences.low, walk->place.key) ||
	    (!walk->place.key.len && !node_alone(op->page)) ||
	    walk->ptr == yonder_tree_of(op)->root) {
		yonder_unlock(op, yonder_op_continue);
		return;
	}
	memcpy(op->spare, op->page, fmt->node_size);
	yonder_node_restamp(fmt, op->spare, walk->ptr, YONDER_NODE_FROZEN);
	yonder_rewrite(op, op->spare, absorb);
}

static void freeze(struct yonder_index_op *op, struct yonder_key low)
{
	yonder_keybuf_set(&op->update.key, low);
	yonder_walk_lock(op, (struct yonder_place){ yonder_keybuf_get(&op->update.key) },
			 op->merge_level, WALK_FLAGS, freeze_locked);
}

static bool candidate_is(struct yonder_index_op *op, const struct yonder_node *node, u64 ptr)
{
	return yonder_node_valid(yonder_fmt(op), node) && node->level == op->merge_level &&
	       yonder_ptr_same(yonder_node_self(node), ptr) &&
	       buckets_valid(yonder_fmt(op), node);
}

static bool merge_worth_it(struct yonder_index_op *op)
{
	const struct yonder_format *fmt = yonder_fmt(op);
	u32 left = node_used(fmt, op->page), right = node_used(fmt, op->spare);
	u32 most = fmt->node_size * (op->merge_level ? INNER_MERGED : LEAF_MERGED) / 100;

	return (!left || !right || left + right <= most) && join(op, NULL);
}

static void merge_read_pair(struct yonder_index_op *op);

/* Unlocked, so only a guess; but freezing for nothing is costly. */
static void merge_compare(struct yonder_index_op *op)
{
	const struct yonder_node *left = op->page, *right = op->spare;
	u64 *pair = op->merge_nodes + !op->merge_nodes[0];

	if (!candidate_is(op, left, pair[0]) || !candidate_is(op, right, pair[1]) ||
	    !yonder_ptr_same(yonder_node_right(left), pair[1]) ||
	    !yonder_key_equal(yonder_node_fences(left).high, yonder_node_fences(right).low)) {
		if (!yonder_walk_refresh(op))
			yonder_op_continue(op);
	} else if (left->flags || right->flags) {
		if (!yonder_walk_refresh(op))
			yonder_merge_help(op, pair[!left->flags]);
	} else if (!node_thin(yonder_fmt(op), op->merge_nodes[0] ? right : left)) {
		yonder_op_continue(op);
	} else if (merge_worth_it(op)) {
		freeze(op, yonder_node_fences(right).low);
	} else {
		op->merge_nodes[op->merge_nodes[0] ? 0 : 2] = 0;
		merge_read_pair(op);
	}
}

/* First the node with its left sibling, then with its right. */
static void merge_read_pair(struct yonder_index_op *op)
{
	struct yonder_node *bufs[] = { op->page, op->spare };
	u64 *pair = op->merge_nodes + !op->merge_nodes[0];
	struct yonder_target targets[2];

	for (u32 i = 0; i < 2; i++) {
		int err = pair[i] ? yonder_locate_node(yonder_tree_of(op), pair[i], &targets[i]) :
				    -EUCLEAN;

		if (err == -ENOENT) {
			yonder_op_reach(op, pair[i], err, op->resume, yonder_op_continue);
			return;
		}
		if (err) {
			yonder_op_continue(op);
			return;
		}
	}
	for (u32 i = 0; i < 2; i++)
		yonder_emit_read(op, yonder_io_take(op), &targets[i], yonder_read_lane(&targets[i]),
				 0, bufs[i], yonder_fmt(op)->node_size);
	yonder_await(op, merge_compare);
}

/* Child @i of the parent, unless there is none or it would take another lease. */
static u64 merge_sibling(const struct yonder_walk *walk, u32 i)
{
	struct yonder_fences fences;

	if (i >= yonder_inner_count(walk->parent))
		return 0;
	fences = yonder_inner_fences(walk->parent, i);
	if (!walk->goal && !yonder_held_meets(walk->lease, &fences))
		return 0;
	return yonder_inner_child(walk->parent, i);
}

static void merge_found(struct yonder_index_op *op)
{
	const struct yonder_walk *walk = &op->walk;

	if (!walk->ptr || !walk->parent) {
		yonder_op_continue(op);
	} else if (yonder_inner_count(walk->parent) > 1) {
		op->merge_nodes[0] = merge_sibling(walk, walk->slot - 1);
		op->merge_nodes[1] = walk->ptr;
		op->merge_nodes[2] = merge_sibling(walk, walk->slot + 1);
		merge_read_pair(op);
	} else if (yonder_node_self(walk->parent) != yonder_tree_of(op)->root) {
		op->merge_levels |= BIT_ULL(walk->goal + 1);
		yonder_op_continue(op);
	} else if (walk->goal) {
		freeze(op, walk->fences.low);
	} else {
		yonder_op_continue(op);
	}
}

static void merge_walk(struct yonder_index_op *op)
{
	op->resume = merge_walk;
	yonder_walk(op, (struct yonder_place){ yonder_req_key(&op->req) }, op->merge_level,
		    WALK_FLAGS, merge_found);
}

/* Neighbours that freeze at once get in each other's way, so a batch has one merger. */
static void merge_wait(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;
	struct yonder_index_op *other;

	list_for_each_entry(other, &batch->merge_queue, node) {
		if (other->walk.ptr == op->walk.ptr) {
			op->merge_levels = 0;
			yonder_op_continue(op);
			return;
		}
	}
	list_add_tail(&op->node, &batch->merge_queue);
}

void yonder_merge_begin(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;

	if (batch->merger && batch->merger != op) {
		merge_wait(op);
		return;
	}
	batch->merger = op;
	if (batch->now >= batch->deadline) {
		yonder_op_fail(op, -ETIMEDOUT);
		return;
	}
	op->merge_level = __ffs64(op->merge_levels);
	op->merge_levels &= op->merge_levels - 1;
	merge_walk(op);
}

void yonder_merge_yield(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;

	batch->merger = list_first_entry_or_null(&batch->merge_queue, struct yonder_index_op, node);
	if (batch->merger) {
		list_del(&batch->merger->node);
		yonder_op_next(batch->merger, yonder_merge_begin);
	}
}
