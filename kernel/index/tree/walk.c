// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finding the node that covers a key.
 *
 * The truth about a level is its chain of right pointers. Parents' entries are
 * hints, and cached parents are hints at those. So a walk trusts the cache, and
 * pays only when a node turns out not to be what it expected:
 *
 *  1. It reads that node's parent afresh, which may send it up another level.
 *  2. If that does not help, the parent is wrong too. A node that ends before
 *     the key sends the walk right. A dead one sends it on a detour, to the node
 *     left of its low fence. A frozen one has it finish that merge.
 *
 * In the second case it leaves a note, for the task to correct the parent.
 */
#include "index/engine/op.h"

/* The root's level is known only once it has been read. */
#define ROOT		0xff

#define TORN_TRIES	2

static void walk_visit(struct yonder_task *task, const struct yonder_node *node);
static void walk_recover(struct yonder_task *task);

u64 yonder_walk_epoch(const struct yonder_walk *walk, u64 ptr, const struct yonder_fences *fences)
{
	const struct yonder_held *lease = walk->lease;

	if (lease->mode == YONDER_LEASE_SHARED || ptr & YONDER_PTR_CONTESTED ||
	    ((lease->from.len || lease->to.len) && !yonder_held_covers(lease, fences)))
		return 0;
	return lease->epoch;
}

static void walk_settle(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;

	if (walk->goal)
		return;
	yonder_layout_init(&walk->layout, yonder_fmt(task), walk->ptr, &walk->fences);
	walk->epoch = yonder_walk_epoch(walk, walk->ptr, &walk->fences);
	walk->last_leaf = !walk->fences.high.len;
	walk->exclusive = walk->epoch && walk->lease->mode == YONDER_LEASE_EXCLUSIVE;
}

static void walk_settle_on(struct yonder_task *task, const struct yonder_node *node)
{
	task->walk.ptr = yonder_node_self(node);
	task->walk.fences = yonder_node_fences(node);
	task->walk.parent = NULL;
	walk_settle(task);
}

static const struct yonder_node *walk_cached(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;
	const struct yonder_node *node;
	u64 stamp;

	node = walk->level ? yonder_kept_inner(task, walk->ptr, &stamp) : NULL;
	if (!node || (node->level <= walk->fresh && stamp < walk->since))
		return NULL;
	if (walk->level != ROOT && node->level != walk->level)
		return NULL;
	if (walk->by_right && !yonder_key_equal(yonder_node_fences(node).low, walk->fences.low))
		return NULL;

	yonder_count(task, YONDER_STAT_INNER_HITS);
	return node;
}

static void walk_fetch(struct yonder_task *task)
{
	if (yonder_walk_target(task))
		yonder_walk_look(task);
}

static bool walk_find_lease(struct yonder_task *task)
{
	const struct yonder_leases *leases = &yonder_tree_of(task)->leases;
	struct yonder_walk *walk = &task->walk;

	/*
	 * An inner node is written under any lease that allows writing. The home
	 * takes it that a host without one is harmless, and does not fence it.
	 */
	walk->lease = walk->goal ? yonder_leases_any_write(leases) :
		      yonder_leases_find(leases, walk->place, walk->flags & YONDER_WALK_WRITE);
	if (likely(walk->lease && task->batch->valid))
		return true;

	yonder_stall(task, (struct yonder_need){
		walk->lease ? YONDER_NEED_GATE : YONDER_NEED_LEASE
	});
	return false;
}

static void walk_from_root(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;
	const struct yonder_node *root;

	if (!walk_find_lease(task))
		return;

	walk->ptr = yonder_tree_of(task)->root;
	walk->level = ROOT;
	walk->fences.low.len = 0;
	walk->by_right = false;
	walk->strayed = false;
	walk->tries = 0;

	root = walk_cached(task);
	if (likely(root))
		walk_visit(task, root);
	else
		walk_fetch(task);
}

void yonder_walk(struct yonder_task *task, struct yonder_place place, u32 level, u32 flags,
		 yonder_step found)
{
	struct yonder_walk *walk = &task->walk;

	walk->place = place;
	walk->found = found;
	walk->goal = level;
	walk->flags = flags;
	walk->fresh = 0;
	walk->detouring = false;
	walk->suspect = 0;
	walk->epoch = 0;
	walk_from_root(task);
}

static void walk_restart(struct yonder_task *task)
{
	task->error = 0;
	if (yonder_task_retry(task))
		yonder_next(task, walk_from_root);
}

static bool walk_refresh(struct yonder_task *task, u32 level)
{
	struct yonder_walk *walk = &task->walk;

	if (walk->fresh > level)
		return false;
	walk->fresh = level + 1;
	walk->since = yonder_ticket(task);
	walk_restart(task);
	return true;
}

bool yonder_walk_refresh(struct yonder_task *task)
{
	return task->walk.level != ROOT && walk_refresh(task, task->walk.level);
}

void yonder_walk_stale(struct yonder_task *task)
{
	if (!yonder_walk_refresh(task) && yonder_task_retry(task))
		yonder_walk_look(task);
}

/*
 * Each detour leads further left than the last, and goes on down to the lowest
 * level that has needed one; from there the walk moves right. That may be a long
 * way round, but it ends.
 */
static void walk_detour(struct yonder_task *task, struct yonder_key low)
{
	struct yonder_walk *walk = &task->walk;

	if (!low.len) {
		yonder_task_corrupt(task, walk->ptr, "a level has no first node");
		return;
	}
	if (!walk->detouring)
		walk->detour_level = walk->level;
	walk->detouring = true;
	yonder_keybuf_set(&task->detour, low);
	walk_restart(task);
}

static void walk_dead(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;

	if (yonder_walk_refresh(task))
		return;

	if (!walk->by_right && task->low.len) {
		walk_detour(task, yonder_keybuf_get(&task->low));
	} else if (walk->suspect != walk->ptr) {
		/* It may have died since it was named. Named again, it cannot have. */
		walk->suspect = walk->ptr;
		walk->since = yonder_ticket(task);
		walk_restart(task);
	} else {
		yonder_task_corrupt(task, walk->ptr, "a node is missing or fails its checksum");
	}
}

static void walk_reached(struct yonder_task *task)
{
	if (task->error == -ENOENT)
		walk_dead(task);
	else if (task->error)
		yonder_task_fail(task, task->error);
	else
		walk_from_root(task);
}

bool yonder_walk_target(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;
	int err = yonder_locate_node(yonder_tree_of(task), walk->ptr, &task->target);

	yonder_keybuf_set(&task->low, walk->fences.low);
	if (likely(!err))
		return true;

	if (err == -EUCLEAN)
		walk_dead(task);
	else
		yonder_park(task, yonder_need_for(err, walk->ptr), walk_reached);
	return false;
}

static bool walk_expected(struct yonder_task *task, const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	const struct yonder_walk *walk = &task->walk;
	u64 self = yonder_node_self(node);

	if (walk->level == ROOT)
		return self == walk->ptr && node->level && !node->flags &&
		       !fences.low.len && !fences.high.len;

	/* A node that is due to be thawed is named by the generation it will get. */
	if (node->flags & YONDER_NODE_FROZEN &&
	    yonder_ptr_same(yonder_ptr_next_gen(self), walk->ptr))
		self = walk->ptr;
	return yonder_ptr_same(self, walk->ptr) && node->level == walk->level &&
	       yonder_key_equal(fences.low, yonder_keybuf_get(&task->low));
}

static enum yonder_verdict walk_judge(struct yonder_task *task, bool locked)
{
	enum yonder_verdict invalid = locked ? YONDER_DEAD : YONDER_TORN;
	const struct yonder_format *fmt = yonder_fmt(task);
	const struct yonder_node *node = task->page;
	struct yonder_fences fences;
	struct yonder_layout layout;

	if (!yonder_node_valid(fmt, node))
		return invalid;
	if (!walk_expected(task, node))
		return YONDER_DEAD;
	if (node->flags & YONDER_NODE_FROZEN)
		return YONDER_FROZEN;
	if (node->level)
		return YONDER_LIVE;

	/*
	 * Nobody may go right of a split while a bucket from before it still
	 * verifies. The lock proves that too, and is the only proof to be had if
	 * another host is writing the leaf under a lease.
	 */
	fences = yonder_node_fences(node);
	if (locked && yonder_place_side(task->walk.place, &fences))
		return YONDER_LIVE;
	yonder_layout_of(&layout, fmt, node);
	return yonder_leaf_valid(fmt, &layout, node) ? YONDER_LIVE : invalid;
}

bool yonder_walk_confirm(struct yonder_task *task)
{
	const struct yonder_node *node = task->page;
	struct yonder_walk *walk = &task->walk;

	walk->verdict = walk_judge(task, true);
	walk->borrowed = false;
	task->stamp = 0;
	if (walk->verdict == YONDER_LIVE && node->level == walk->goal) {
		struct yonder_fences fences = yonder_node_fences(node);

		if (!yonder_place_side(walk->place, &fences)) {
			walk_settle_on(task, node);
			return true;
		}
	}
	yonder_unlock(task, walk_recover);
	return false;
}

static void walk_looked_locked(struct yonder_task *task)
{
	task->walk.verdict = walk_judge(task, true);
	yonder_unlock(task, walk_recover);
}

/* A node stays torn if its writer died. Its lock is free once that is mended. */
static void walk_torn(struct yonder_task *task)
{
	if (task->walk.tries++ >= TORN_TRIES) {
		if (!yonder_walk_refresh(task))
			yonder_lock_node(task, YONDER_LOCK_ALL, walk_looked_locked);
	} else if (yonder_task_retry(task)) {
		yonder_walk_look(task);
	}
}

static void walk_recover(struct yonder_task *task)
{
	struct yonder_walk *walk = &task->walk;

	switch (walk->verdict) {
	case YONDER_LIVE:
		if (task->page->level && !walk->borrowed)
			yonder_keep_inner(task, task->page, task->stamp);
		walk_visit(task, task->page);
		break;
	case YONDER_TORN:
		walk_torn(task);
		break;
	case YONDER_FROZEN:
		if (!yonder_walk_refresh(task) && yonder_task_retry(task))
			yonder_merge_help(task, walk->ptr);
		break;
	default:
		walk_dead(task);
	}
}

static void walk_looked(struct yonder_task *task)
{
	struct yonder_task *other, *next;

	list_for_each_entry_safe(other, next, &task->turn, lock.node) {
		if (!other->walk.borrowed || other->step != walk_looked)
			continue;
		list_del(&other->lock.node);
		memcpy(other->page, task->page, yonder_fmt(task)->node_size);
		other->error = task->error;
		other->need = task->need;
		yonder_wake(task, other);
	}

	if (task->error) {
		yonder_task_lost(task);
		return;
	}
	task->walk.verdict = walk_judge(task, false);
	walk_recover(task);
}

void yonder_walk_look(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;
	struct yonder_task *other;

	task->stamp = yonder_ticket(task);
	task->walk.borrowed = false;
	if (task->walk.level)
		yonder_count(task, YONDER_STAT_INNER_MISSES);

	/* Tasks that want one node in one round share the READ. */
	list_for_each_entry(other, &batch->fetching, node) {
		if (other->walk.ptr == task->walk.ptr) {
			task->walk.borrowed = true;
			task->careful = true;
			list_add_tail(&task->lock.node, &other->turn);
			yonder_sleep(task, walk_looked);
			return;
		}
	}

	list_add(&task->node, &batch->fetching);
	yonder_emit_read(task, yonder_io(task), &task->target, yonder_read_lane(&task->target), 0,
			 task->page, yonder_fmt(task)->node_size);
	yonder_await_outcome(task, walk_looked);
}

static void walk_note(struct yonder_task *task, const struct yonder_node *node)
{
	struct yonder_batch *batch = task->batch;

	task->walk.strayed = false;
	if (task->walk.flags & YONDER_WALK_CHORE || task->walk.lease->mode == YONDER_LEASE_READ ||
	    batch->last_noted == yonder_node_self(node))
		return;
	batch->last_noted = yonder_node_self(node);
	yonder_note(task, node, task->walk.place, YONDER_NOTE_INSERT | YONDER_NOTE_PURGE);
}

/* @node covers the place, at the goal or (if it is the root) below. */
static void walk_arrive(struct yonder_task *task, const struct yonder_node *node)
{
	struct yonder_walk *walk = &task->walk;
	u64 routed = walk->layout.seed;

	if (node->level < walk->goal) {
		if (walk_refresh(task, node->level))
			return;
		walk->ptr = 0;
	} else {
		walk_settle_on(task, node);
		if (!walk->goal && !walk->strayed && walk->layout.seed != routed) {
			if (yonder_walk_refresh(task))
				return;
			walk->strayed = true;
		}
		if (walk->strayed)
			walk_note(task, node);
	}
	walk->found(task);
}

/* Each of these sets the next node, or returns false if the walk has gone on. */
static bool walk_right(struct yonder_task *task, const struct yonder_node *node)
{
	struct yonder_walk *walk = &task->walk;

	if (yonder_walk_refresh(task) || !yonder_task_retry(task))
		return false;
	walk->ptr = yonder_node_right(node);
	walk->fences.low = yonder_node_fences(node).high;
	walk->by_right = true;
	walk->strayed = true;
	return true;
}

static bool walk_down(struct yonder_task *task, const struct yonder_node *node,
		      struct yonder_place place)
{
	struct yonder_walk *walk = &task->walk;

	if (unlikely(walk->strayed) && !walk->detouring)
		walk_note(task, node);

	walk->parent = node;
	walk->slot = yonder_inner_search(node, place);
	walk->ptr = yonder_inner_child(node, walk->slot);
	walk->fences = yonder_inner_fences(node, walk->slot);
	walk->level = node->level - 1;
	walk->by_right = false;
	walk->strayed = false;

	if (unlikely(!walk->ptr)) {
		walk_detour(task, walk->fences.low);
		return false;
	}
	if (walk->level == walk->goal && likely(!walk->detouring)) {
		walk_settle(task);
		walk->found(task);
		return false;
	}
	return true;
}

static void walk_visit(struct yonder_task *task, const struct yonder_node *node)
{
	struct yonder_walk *walk = &task->walk;

	do {
		struct yonder_fences fences = yonder_node_fences(node);
		struct yonder_place place = walk->place;
		int side;

		if (unlikely(walk->detouring)) {
			walk->detouring = node->level > walk->detour_level;
			walk->strayed = walk->level != ROOT;
			if (walk->detouring) {
				place.key = yonder_keybuf_get(&task->detour);
				place.before = true;
			}
		}

		side = yonder_place_side(place, &fences);
		if (unlikely(side < 0)) {
			/* Cached under a pointer that has since named another node. */
			yonder_forget_inner(task, walk->ptr);
			walk_restart(task);
			return;
		}
		if (!side && node->level <= walk->goal) {
			walk_arrive(task, node);
			return;
		}
		if (!(side ? walk_right(task, node) : walk_down(task, node, place)))
			return;

		walk->tries = 0;
		node = walk_cached(task);
	} while (node);

	walk_fetch(task);
}
