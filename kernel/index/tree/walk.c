// SPDX-License-Identifier: GPL-2.0-only
#include "index/tree/node_cache.h"

/* The root's level is known only once it has been read. */
#define ROOT		0xff

#define TORN_TRIES	2

/* What a node turned out to be, once it was read. */
enum image_state {
	IMAGE_LIVE,
	IMAGE_TORN,
	IMAGE_FROZEN,
	IMAGE_DEAD,	/* freed, and perhaps another node by now */
};

static void walk_visit(struct yonder_index_op *op, const struct yonder_node *node);
static void walk_recover(struct yonder_index_op *op);

static __always_inline u64 walk_epoch(const struct yonder_held_lease *lease, u64 ptr,
				      const struct yonder_fences *fences)
{
	if (lease->mode == YONDER_LEASE_SHARED || ptr & YONDER_PTR_CONTESTED ||
	    ((lease->from.len || lease->to.len) && !yonder_held_covers(lease, fences)))
		return 0;
	return lease->epoch;
}

u64 yonder_walk_epoch(const struct yonder_walk *walk, u64 ptr, const struct yonder_fences *fences)
{
	return walk_epoch(walk->lease, ptr, fences);
}

static __always_inline void walk_set_leaf(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;

	if (walk->goal)
		return;
	yonder_leaf_layout_init(&walk->layout, yonder_fmt(op), walk->ptr, &walk->fences);
	walk->epoch = walk_epoch(walk->lease, walk->ptr, &walk->fences);
	walk->last_leaf = !walk->fences.high.len;
	walk->exclusive = walk->epoch && walk->lease->mode == YONDER_LEASE_EXCLUSIVE;
}

static void walk_set_node(struct yonder_index_op *op, const struct yonder_node *node)
{
	op->walk.ptr = yonder_node_self(node);
	op->walk.fences = yonder_node_fences(node);
	op->walk.parent = NULL;
	walk_set_leaf(op);
}

static const struct yonder_node *walk_cached(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;
	const struct yonder_node *node;
	u64 stamp;

	node = walk->level ? yonder_inner_cache_lookup(op, walk->ptr, &stamp) : NULL;
	if (!node || (node->level <= walk->fresh && stamp < walk->since))
		return NULL;
	if (walk->level != ROOT && node->level != walk->level)
		return NULL;
	if (walk->by_right && !yonder_key_equal(yonder_node_fences(node).low, walk->fences.low))
		return NULL;

	yonder_count(op, YONDER_STAT_INNER_HITS);
	return node;
}

static void walk_fetch(struct yonder_index_op *op)
{
	if (yonder_walk_target(op))
		yonder_walk_read(op);
}

static noinline bool walk_search_leases(struct yonder_index_op *op)
{
	const struct yonder_leases *leases = &yonder_tree_of(op)->leases;
	struct yonder_walk *walk = &op->walk;

	/*
	 * An inner node is written under any lease that allows writing. The home
	 * takes it that a host without one is harmless, and does not fence it.
	 */
	walk->lease = walk->goal ? yonder_leases_any_write(leases) :
		      yonder_leases_find(leases, walk->place, walk->flags & YONDER_WALK_WRITE);
	if (likely(walk->lease && op->batch->leases_valid))
		return true;

	yonder_op_stall(op, (struct yonder_need){
		walk->lease ? YONDER_NEED_GATE : YONDER_NEED_LEASE
	});
	return false;
}

/* Set walk->lease, or park for one and return false. As a rule one lease allows everything. */
static __always_inline bool walk_find_lease(struct yonder_index_op *op)
{
	const struct yonder_held_lease *all = yonder_leases_all(&yonder_tree_of(op)->leases);
	bool writes = op->walk.goal || op->walk.flags & YONDER_WALK_WRITE;

	if (!all || !op->batch->leases_valid || (all->mode == YONDER_LEASE_READ && writes))
		return walk_search_leases(op);
	op->walk.lease = all;
	return true;
}

static noinline void walk_enter_root(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;
	const struct yonder_node *root;

	walk->ptr = yonder_tree_of(op)->root;
	walk->level = ROOT;
	walk->fences.low.len = 0;
	walk->by_right = false;
	walk->parent_wrong = false;
	walk->tries = 0;

	root = walk_cached(op);
	if (likely(root))
		walk_visit(op, root);
	else
		walk_fetch(op);
}

static void walk_from_root(struct yonder_index_op *op)
{
	if (walk_find_lease(op))
		walk_enter_root(op);
}

/* Aim at the child in entry @slot of @node. */
static __always_inline void walk_set_child(struct yonder_walk *walk, const struct yonder_node *node,
					   u32 slot)
{
	struct yonder_fences fences = yonder_inner_fences(node, slot);
	u64 ptr = yonder_inner_child(node, slot);

	walk->level = node->level - 1;
	walk->parent = node;
	walk->slot = slot;
	walk->ptr = ptr;
	walk->fences = fences;
}

static __always_inline void walk_copy_position(struct yonder_walk *to,
					       const struct yonder_walk *from)
{
	memcpy(to, from, offsetof(struct yonder_walk, place));
}

/*
 * Whether the leaf that the last walk found covers this one's place too. If not, *@from may
 * become a better node to start from than the root.
 */
static noinline bool trail_reuse(struct yonder_index_op *op, const struct yonder_node **from)
{
	struct yonder_trail *trail = &op->batch->trail;
	struct yonder_walk *walk = &op->walk;
	int side = yonder_place_side(walk->place, &trail->leaf.fences);
	struct yonder_key high;

	if (!side) {
		walk_copy_position(walk, &trail->leaf);
		return true;
	}
	if (side < 0) {
		trail->unsorted = true;
		trail->lease = NULL;
		return false;
	}
	high = yonder_node_fences(trail->leaf.parent).high;
	if (!high.len || !yonder_place_reaches(walk->place, high))
		*from = trail->leaf.parent;
	return false;
}

/* Find the leaf as nearly all walks can, with nothing to read or mend. False if this one cannot. */
static __always_inline bool trail_find_leaf(struct yonder_index_op *op)
{
	struct yonder_trail *trail = &op->batch->trail;
	struct yonder_walk *walk = &op->walk;
	const struct yonder_node *node;
	u32 slot, level;
	u64 stamp;

	if (unlikely(!trail->root))
		trail->root = yonder_inner_cache_lookup(op, yonder_tree_of(op)->root, &stamp);
	node = trail->root;
	if (trail->lease == walk->lease && trail_reuse(op, &node))
		return true;

	for (level = node ? node->level : 0; ; level--) {
		if (unlikely(!node || node->level != level))
			return false;
		slot = yonder_inner_search(node, &walk->place);
		if (unlikely(!yonder_inner_covers(node, &walk->place, slot)))
			return false;
		if (level == 1)
			break;
		node = yonder_inner_cache_lookup(op, yonder_inner_child(node, slot), &stamp);
	}

	walk_set_child(walk, node, slot);
	if (unlikely(!walk->ptr))
		return false;
	walk_set_leaf(op);
	if (!trail->unsorted) {
		walk_copy_position(&trail->leaf, walk);
		trail->lease = walk->lease;
	}
	return true;
}

void yonder_walk_to_place(struct yonder_index_op *op, u32 level, u32 flags, yonder_step_fn found)
{
	struct yonder_walk *walk = &op->walk;

	walk->found = found;
	walk->goal = level;
	walk->flags = flags;
	walk->fresh = 0;
	walk->tries = 0;
	walk->by_right = false;
	walk->parent_wrong = false;
	walk->detouring = false;
	walk->suspect = 0;
	walk->epoch = 0;
	if (!walk_find_lease(op))
		return;

	if (likely(!level && trail_find_leaf(op))) {
		op->batch->counters[YONDER_STAT_INNER_HITS] += op->batch->trail.root->level;
		walk->found(op);
	} else {
		walk_enter_root(op);
	}
}

static void walk_restart(struct yonder_index_op *op)
{
	op->error = 0;
	if (yonder_op_retry(op))
		yonder_op_next(op, walk_from_root);
}

static bool walk_refresh(struct yonder_index_op *op, u32 level)
{
	struct yonder_walk *walk = &op->walk;

	if (walk->fresh > level)
		return false;
	walk->fresh = level + 1;
	walk->since = yonder_op_stamp(op);
	walk_restart(op);
	return true;
}

bool yonder_walk_refresh(struct yonder_index_op *op)
{
	return op->walk.level != ROOT && walk_refresh(op, op->walk.level);
}

void yonder_walk_stale(struct yonder_index_op *op)
{
	if (!yonder_walk_refresh(op) && yonder_op_retry(op))
		yonder_walk_read(op);
}

/*
 * Each detour leads further left than the last, and goes on down to the lowest
 * level that has needed one; from there the walk moves right. That may be a long
 * way round, but it ends.
 */
static void walk_detour(struct yonder_index_op *op, struct yonder_key low)
{
	struct yonder_walk *walk = &op->walk;

	if (!low.len) {
		yonder_op_corrupt(op, walk->ptr, "a level has no first node");
		return;
	}
	if (!walk->detouring)
		walk->detour_level = walk->level;
	walk->detouring = true;
	yonder_keybuf_set(&op->detour, low);
	walk_restart(op);
}

static void walk_dead(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;

	if (yonder_walk_refresh(op))
		return;

	if (!walk->by_right && op->low.len) {
		walk_detour(op, yonder_keybuf_get(&op->low));
	} else if (walk->suspect != walk->ptr) {
		/* It may have died since it was named. Named again, it cannot have. */
		walk->suspect = walk->ptr;
		walk->since = yonder_op_stamp(op);
		walk_restart(op);
	} else {
		yonder_op_corrupt(op, walk->ptr, "a node is missing or fails its checksum");
	}
}

bool yonder_walk_target(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;
	int err = yonder_locate_node(yonder_tree_of(op), walk->ptr, &op->target);

	op->low.len = walk->fences.low.len;
	yonder_copy_short(op->low.data, walk->fences.low.data, op->low.len);
	if (unlikely(err))
		yonder_op_reach(op, walk->ptr, err, walk_from_root, walk_dead);
	return !err;
}

static bool walk_expected(struct yonder_index_op *op, const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	const struct yonder_walk *walk = &op->walk;

	if (walk->level == ROOT)
		return yonder_node_self(node) == walk->ptr && node->level && !node->flags &&
		       !fences.low.len && !fences.high.len;
	return yonder_node_goes_by(node, walk->ptr) && node->level == walk->level &&
	       yonder_key_equal(fences.low, yonder_keybuf_get(&op->low));
}

static enum image_state walk_classify(struct yonder_index_op *op, bool locked)
{
	enum image_state invalid = locked ? IMAGE_DEAD : IMAGE_TORN;
	const struct yonder_format *fmt = yonder_fmt(op);
	const struct yonder_node *node = op->page;
	struct yonder_fences fences;
	struct yonder_leaf_layout layout;

	if (!yonder_node_valid(fmt, node))
		return invalid;
	if (!walk_expected(op, node))
		return IMAGE_DEAD;
	if (node->flags & YONDER_NODE_FROZEN)
		return IMAGE_FROZEN;
	if (node->level)
		return IMAGE_LIVE;

	/*
	 * Nobody may go right of a split while a bucket from before it still
	 * verifies. The lock proves that too, and is the only proof to be had if
	 * another host is writing the leaf under a lease.
	 */
	fences = yonder_node_fences(node);
	if (locked && yonder_place_side(op->walk.place, &fences))
		return IMAGE_LIVE;
	yonder_leaf_layout_of(&layout, fmt, node);
	return yonder_leaf_valid(fmt, &layout, node) ? IMAGE_LIVE : invalid;
}

bool yonder_walk_confirm(struct yonder_index_op *op)
{
	const struct yonder_node *node = op->page;
	struct yonder_walk *walk = &op->walk;

	walk->state = walk_classify(op, true);
	walk->shared_read = false;
	op->stamp = 0;
	if (walk->state == IMAGE_LIVE && node->level == walk->goal) {
		struct yonder_fences fences = yonder_node_fences(node);

		if (!yonder_place_side(walk->place, &fences)) {
			walk_set_node(op, node);
			return true;
		}
	}
	yonder_unlock(op, walk_recover);
	return false;
}

static void walk_lock_taken(struct yonder_index_op *op)
{
	if (yonder_walk_confirm(op))
		op->then(op);
}

/* Rewriting a leaf takes its whole lock group. An inner node has no buckets, and takes one word. */
static void walk_lock_found(struct yonder_index_op *op)
{
	if (!op->walk.ptr) {
		op->update_state = YONDER_UPDATE_NONE;
		yonder_op_continue(op);
	} else if (yonder_walk_target(op)) {
		yonder_lock_node(op, op->walk.goal ? 1 : YONDER_LOCK_ALL, walk_lock_taken);
	}
}

void yonder_walk_lock(struct yonder_index_op *op, struct yonder_place place, u32 level, u32 flags,
		      yonder_step_fn locked)
{
	op->then = locked;
	yonder_walk(op, place, level, flags, walk_lock_found);
}

static void walk_read_locked(struct yonder_index_op *op)
{
	op->walk.state = walk_classify(op, true);
	yonder_unlock(op, walk_recover);
}

/* A node stays torn if its writer died. Its lock is free once that is mended. */
static void walk_torn(struct yonder_index_op *op)
{
	if (op->walk.tries++ >= TORN_TRIES) {
		if (!yonder_walk_refresh(op))
			yonder_lock_node(op, YONDER_LOCK_ALL, walk_read_locked);
	} else if (yonder_op_retry(op)) {
		yonder_walk_read(op);
	}
}

static void walk_recover(struct yonder_index_op *op)
{
	struct yonder_walk *walk = &op->walk;

	switch (walk->state) {
	case IMAGE_LIVE:
		if (op->page->level && !walk->shared_read)
			yonder_inner_cache_store(op, op->page, op->stamp);
		walk_visit(op, op->page);
		break;
	case IMAGE_TORN:
		walk_torn(op);
		break;
	case IMAGE_FROZEN:
		if (!yonder_walk_refresh(op) && yonder_op_retry(op))
			yonder_merge_help(op, walk->ptr);
		break;
	default:
		walk_dead(op);
	}
}

static void walk_read_done(struct yonder_index_op *op)
{
	struct yonder_index_op *other, *next;

	list_for_each_entry_safe(other, next, &op->waiters, lock.node) {
		if (!other->walk.shared_read || other->step != walk_read_done)
			continue;
		list_del(&other->lock.node);
		memcpy(other->page, op->page, yonder_fmt(op)->node_size);
		other->error = op->error;
		other->need = op->need;
		yonder_op_wake(op, other);
	}

	if (op->error) {
		yonder_op_lost(op);
		return;
	}
	op->walk.state = walk_classify(op, false);
	walk_recover(op);
}

void yonder_walk_read(struct yonder_index_op *op)
{
	struct yonder_batch *batch = op->batch;
	struct yonder_index_op *other;

	op->stamp = yonder_op_stamp(op);
	op->walk.shared_read = false;
	if (op->walk.level)
		yonder_count(op, YONDER_STAT_INNER_MISSES);

	/* Operations that want one node in one round share the READ. */
	list_for_each_entry(other, &batch->fetching, node) {
		if (other->walk.ptr == op->walk.ptr) {
			op->walk.shared_read = true;
			op->handles_error = true;
			list_add_tail(&op->lock.node, &other->waiters);
			yonder_op_sleep(op, walk_read_done);
			return;
		}
	}

	list_add(&op->node, &batch->fetching);
	yonder_emit_read(op, yonder_io_take(op), &op->target, yonder_read_lane(&op->target), 0,
			 op->page, yonder_fmt(op)->node_size);
	yonder_await_or_error(op, walk_read_done);
}

static void walk_repair_parent(struct yonder_index_op *op, const struct yonder_node *node)
{
	struct yonder_batch *batch = op->batch;

	op->walk.parent_wrong = false;
	if (op->walk.flags & YONDER_WALK_NO_REPAIR || op->walk.lease->mode == YONDER_LEASE_READ ||
	    batch->last_repaired == yonder_node_self(node))
		return;
	batch->last_repaired = yonder_node_self(node);
	yonder_parent_prepare(op, node, op->walk.place, YONDER_UPDATE_INSERT | YONDER_UPDATE_PURGE);
}

/* @node covers the place, at the goal or (if it is the root) below. */
static void walk_arrive(struct yonder_index_op *op, const struct yonder_node *node)
{
	struct yonder_walk *walk = &op->walk;
	u64 routed = walk->layout.seed;

	if (node->level < walk->goal) {
		if (walk_refresh(op, node->level))
			return;
		walk->ptr = 0;
	} else {
		walk_set_node(op, node);
		if (!walk->goal && !walk->parent_wrong && walk->layout.seed != routed) {
			if (yonder_walk_refresh(op))
				return;
			walk->parent_wrong = true;
		}
		if (walk->parent_wrong)
			walk_repair_parent(op, node);
	}
	walk->found(op);
}

/* Aim at the sibling of @node. False if the walk has ended this step instead. */
static bool walk_right(struct yonder_index_op *op, const struct yonder_node *node)
{
	struct yonder_walk *walk = &op->walk;

	if (yonder_walk_refresh(op) || !yonder_op_retry(op))
		return false;
	walk->ptr = yonder_node_right(node);
	walk->fences.low = yonder_node_fences(node).high;
	walk->by_right = true;
	walk->parent_wrong = true;
	return true;
}

/* Aim at a child of @node. False if the walk has ended this step, there or by a detour. */
static bool walk_down(struct yonder_index_op *op, const struct yonder_node *node,
		      struct yonder_place place)
{
	struct yonder_walk *walk = &op->walk;

	if (unlikely(walk->parent_wrong) && !walk->detouring)
		walk_repair_parent(op, node);

	walk_set_child(walk, node, yonder_inner_search(node, &place));
	walk->by_right = false;
	walk->parent_wrong = false;

	if (unlikely(!walk->ptr)) {
		walk_detour(op, walk->fences.low);
		return false;
	}
	if (walk->level == walk->goal && likely(!walk->detouring)) {
		walk_set_leaf(op);
		walk->found(op);
		return false;
	}
	return true;
}

static void walk_visit(struct yonder_index_op *op, const struct yonder_node *node)
{
	struct yonder_walk *walk = &op->walk;

	do {
		struct yonder_fences fences = yonder_node_fences(node);
		struct yonder_place place = walk->place;
		int side;

		if (unlikely(walk->detouring)) {
			walk->detouring = node->level > walk->detour_level;
			walk->parent_wrong = walk->level != ROOT;
			if (walk->detouring) {
				place.key = yonder_keybuf_get(&op->detour);
				place.before = true;
			}
		}

		side = yonder_place_side(place, &fences);
		if (unlikely(side < 0)) {
			/* Cached under a pointer that has since named another node. */
			yonder_inner_cache_drop(op, walk->ptr);
			walk_restart(op);
			return;
		}
		if (!side && node->level <= walk->goal) {
			walk_arrive(op, node);
			return;
		}
		if (!(side ? walk_right(op, node) : walk_down(op, node, place)))
			return;

		walk->tries = 0;
		node = walk_cached(op);
	} while (node);

	walk_fetch(op);
}
