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

/* Percentages of a node: below which it should merge, and what may come of it. */
#define LEAF_THIN	18
#define LEAF_MERGED	45
#define INNER_THIN	25
#define INNER_MERGED	65

#define WALK_FLAGS	(YONDER_WALK_WRITE | YONDER_WALK_CHORE)

bool yonder_leaf_thin(const struct yonder_format *fmt, u32 used)
{
	return used * 100 < fmt->node_size * LEAF_THIN;
}

static u32 node_used(const struct yonder_format *fmt, const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);
	struct yonder_layout layout;

	if (node->level)
		return yonder_inner_count(node) > 1 ?
		       le16_to_cpu(node->len) - yonder_header_size(&fences) : 0;
	yonder_layout_of(&layout, fmt, node);
	return yonder_leaf_used(&layout, node);
}

static bool node_thin(const struct yonder_format *fmt, const struct yonder_node *node)
{
	u32 used = node_used(fmt, node);

	return node->level ? used * 100 < fmt->node_size * INNER_THIN : yonder_leaf_thin(fmt, used);
}

static bool node_alone(const struct yonder_node *node)
{
	return !node->low_len && !node->high_len;
}

static bool buckets_valid(const struct yonder_format *fmt, const struct yonder_node *node)
{
	struct yonder_layout layout;

	if (node->level)
		return true;
	yonder_layout_of(&layout, fmt, node);
	return yonder_leaf_valid(fmt, &layout, node);
}

/* Have the task that is tidying come back to a node that it has just rewritten. */
void yonder_merge_consider(struct yonder_task *task, const struct yonder_node *node)
{
	if (task->batch->tidier != task)
		return;

	if (yonder_node_self(node) == yonder_tree_of(task)->root) {
		if (node->level > 1 && yonder_inner_count(node) == 1)
			task->untidy |= BIT_ULL(node->level - 1);
	} else if (node_thin(yonder_fmt(task), node) || node_alone(node)) {
		task->untidy |= BIT_ULL(node->level);
	}
}

static bool join_leaves(struct yonder_task *task, struct yonder_header *header, void *out)
{
	const struct yonder_node *both[] = { task->page, task->spare };
	const struct yonder_format *fmt = yonder_fmt(task);
	struct yonder_run all = { &task->batch->items };
	struct yonder_layout layout;
	u32 i;

	all.items->nr = 0;
	for (i = 0; i < ARRAY_SIZE(both); i++) {
		yonder_layout_of(&layout, fmt, both[i]);
		if (!yonder_items_gather(all.items, &layout, both[i]))
			return false;
	}
	all.end = all.items->nr;
	yonder_items_hash(all.items, fmt);

	if (!yonder_leaf_plan(fmt, header, all,
			      yonder_run_size(all, &header->fences) > fmt->node_size / 3))
		return false;
	if (out)
		yonder_leaf_build(fmt, out, header, all);
	return true;
}

/* Whether task->page and its sibling task->spare fit in one node; and that node. */
static bool join(struct yonder_task *task, void *out)
{
	struct yonder_header header = yonder_node_header(task->page);
	struct yonder_child *children = task->batch->children;
	const struct yonder_format *fmt = yonder_fmt(task);
	u32 nr;

	header.fences.high = yonder_node_fences(task->spare).high;
	header.right = yonder_node_right(task->spare);
	if (!header.level)
		return join_leaves(task, &header, out);

	nr = yonder_inner_unpack(task->page, children, 0);
	nr = yonder_inner_unpack(task->spare, children, nr);
	if (yonder_inner_size(&header.fences, children, nr) > fmt->node_size)
		return false;
	if (out)
		yonder_inner_build(fmt, out, &header, children, nr);
	return true;
}

/* From here on, task->spare is the frozen node. */

static struct yonder_place frozen_place(struct yonder_task *task)
{
	return (struct yonder_place){ yonder_node_fences(task->spare).low };
}

/* Whether task->page is node @ptr or the generation before it, and frozen. */
static bool still_frozen(struct yonder_task *task, u64 ptr)
{
	u64 self = yonder_node_self(task->page);

	return yonder_node_valid(yonder_fmt(task), task->page) &&
	       task->page->flags & YONDER_NODE_FROZEN &&
	       (yonder_ptr_same(self, ptr) || yonder_ptr_same(yonder_ptr_next_gen(self), ptr));
}

static void lock_reached(struct yonder_task *task)
{
	if (task->error && task->error != -ENOENT)
		yonder_task_fail(task, task->error);
	else
		yonder_task_continue(task);
}

/* Lock and read a node by its pointer alone. If it cannot be found, drop the chore. */
static void lock_by_ptr(struct yonder_task *task, u64 ptr, yonder_step then)
{
	int err = yonder_locate_node(yonder_tree_of(task), ptr, &task->target);

	task->walk.ptr = ptr;
	task->walk.epoch = 0;
	if (!err)
		yonder_lock_node(task, YONDER_LOCK_ALL, then);
	else if (err == -EUCLEAN)
		yonder_task_continue(task);
	else
		yonder_park(task, yonder_need_for(err, ptr), lock_reached);
}

static void thawed(struct yonder_task *task)
{
	yonder_note(task, task->page, frozen_place(task), 0);
	yonder_task_continue(task);
}

static void thaw_locked(struct yonder_task *task)
{
	u64 self = yonder_node_self(task->spare);

	if (!still_frozen(task, self) || yonder_node_self(task->page) != self) {
		yonder_unlock(task, yonder_task_continue);
		return;
	}
	if (!buckets_valid(yonder_fmt(task), task->page)) {
		yonder_task_corrupt(task, self, "a frozen leaf fails its checksum");
		return;
	}

	/* As after a split: the leaf may lie wholly in another host's lease. */
	self = yonder_ptr_next_gen(self) & ~YONDER_PTR_CONTESTED;
	if (!task->page->level &&
	    !yonder_leases_find(&yonder_tree_of(task)->leases, frozen_place(task), true))
		self |= YONDER_PTR_CONTESTED;
	yonder_node_restamp(yonder_fmt(task), task->page, self, 0);
	yonder_rewrite(task, task->page, thawed);
}

static void thaw(struct yonder_task *task)
{
	lock_by_ptr(task, yonder_node_self(task->spare), thaw_locked);
}

static void merge_over(struct yonder_task *task)
{
	if (!node_alone(task->spare))
		yonder_note(task, task->page, frozen_place(task), YONDER_NOTE_PURGE);
	yonder_task_continue(task);
}

static void absorbed(struct yonder_task *task)
{
	yonder_count(task, YONDER_STAT_MERGES);
	yonder_node_free(task, yonder_node_self(task->spare));
	yonder_merge_consider(task, task->page);
	/* Two children that had different parents are siblings now. */
	if (task->batch->tidier == task && task->page->level)
		task->untidy |= BIT_ULL(task->page->level - 1);
	merge_over(task);
}

static bool absorb_into_page(struct yonder_task *task)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	u64 root = yonder_tree_of(task)->root;

	if (!node_alone(task->spare)) {
		if (!join(task, task->batch->scratch))
			return false;
		memcpy(task->page, task->batch->scratch, fmt->node_size);
		return true;
	}

	if (yonder_node_self(task->page) != root)
		return false;
	memcpy(task->page, task->spare, fmt->node_size);
	yonder_node_restamp(fmt, task->page, root, 0);
	return true;
}

/* The pointer in task->page that decides the fate of the frozen node, or NULL. */
static __le64 *deciding_ptr(struct yonder_task *task)
{
	if (node_alone(task->spare))
		return (__le64 *)&yonder_inner_entries(task->page)[0].child;
	if (yonder_key_equal(yonder_node_fences(task->page).high, frozen_place(task).key))
		return &task->page->right;
	return NULL;
}

static void absorb_locked(struct yonder_task *task)
{
	u64 self = yonder_ptr_identity(yonder_node_self(task->spare)), named;
	__le64 *ptr;

	if (!yonder_walk_confirm(task))
		return;

	ptr = deciding_ptr(task);
	named = ptr ? yonder_ptr_identity(le64_to_cpu(*ptr)) : 0;
	if (named == yonder_ptr_next_gen(self)) {
		yonder_unlock(task, thaw);
	} else if (!ptr || named != self) {
		yonder_unlock(task, merge_over);
	} else if (!buckets_valid(yonder_fmt(task), task->spare)) {
		yonder_task_corrupt(task, self, "a frozen leaf fails its checksum");
	} else if (absorb_into_page(task)) {
		yonder_rewrite(task, task->page, absorbed);
	} else {
		*ptr = cpu_to_le64(yonder_ptr_next_gen(self));
		yonder_node_seal(yonder_fmt(task), task->page);
		yonder_rewrite(task, task->page, thaw);
	}
}

static void absorb_found(struct yonder_task *task)
{
	if (!task->walk.ptr)
		yonder_task_continue(task);
	else if (yonder_walk_target(task))
		yonder_lock_node(task, yonder_lock_words(task->walk.goal), absorb_locked);
}

static void absorb(struct yonder_task *task)
{
	struct yonder_place place = frozen_place(task);
	bool alone = node_alone(task->spare);

	place.before = !alone;
	task->resume = absorb;
	yonder_walk(task, place, task->spare->level + alone, WALK_FLAGS, absorb_found);
}

/*
 * Having had the lock proves that whoever froze the node has retired its redo
 * record, or been fenced. Without that, the record might be replayed over
 * whatever comes to live at this address.
 */
static void help_locked(struct yonder_task *task)
{
	const struct yonder_node *node = task->page;

	if (!still_frozen(task, task->walk.ptr)) {
		yonder_unlock(task, yonder_task_continue);
	} else if (!node->low_len && (node->high_len || !node->level)) {
		yonder_task_corrupt(task, task->walk.ptr, "the first node of a level is frozen");
	} else {
		memcpy(task->spare, node, yonder_fmt(task)->node_size);
		yonder_unlock(task, absorb);
	}
}

void yonder_merge_help(struct yonder_task *task, u64 ptr)
{
	/* Whatever chore led here is dropped, and those who waited for it go on. */
	yonder_task_dismiss(task, yonder_task_begin);
	task->noting = YONDER_NOTE_NONE;
	task->resume = yonder_task_continue;
	lock_by_ptr(task, ptr, help_locked);
}

/* Starting a merge */

static void freeze_locked(struct yonder_task *task)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	struct yonder_walk *walk = &task->walk;

	if (!yonder_walk_confirm(task))
		return;
	if (!yonder_key_equal(walk->fences.low, walk->place.key) ||
	    (!walk->place.key.len && !node_alone(task->page)) ||
	    walk->ptr == yonder_tree_of(task)->root) {
		yonder_unlock(task, yonder_task_continue);
		return;
	}
	memcpy(task->spare, task->page, fmt->node_size);
	yonder_node_restamp(fmt, task->spare, walk->ptr, YONDER_NODE_FROZEN);
	yonder_rewrite(task, task->spare, absorb);
}

static void freeze_found(struct yonder_task *task)
{
	if (!task->walk.ptr)
		yonder_task_continue(task);
	else if (yonder_walk_target(task))
		yonder_lock_node(task, yonder_lock_words(task->walk.goal), freeze_locked);
}

static void freeze(struct yonder_task *task, struct yonder_key low)
{
	yonder_keybuf_set(&task->note.key, low);
	yonder_walk(task, (struct yonder_place){ yonder_keybuf_get(&task->note.key) },
		    task->tidy_level, WALK_FLAGS, freeze_found);
}

static bool tidy_is(struct yonder_task *task, const struct yonder_node *node, u64 ptr)
{
	return yonder_node_valid(yonder_fmt(task), node) && node->level == task->tidy_level &&
	       yonder_ptr_same(yonder_node_self(node), ptr) &&
	       buckets_valid(yonder_fmt(task), node);
}

static bool tidy_worth_it(struct yonder_task *task)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	u32 left = node_used(fmt, task->page), right = node_used(fmt, task->spare);
	u32 most = fmt->node_size * (task->tidy_level ? INNER_MERGED : LEAF_MERGED) / 100;

	return (!left || !right || left + right <= most) && join(task, NULL);
}

static void tidy_read_pair(struct yonder_task *task);

/* Unlocked, so only a guess; but freezing for nothing is costly. */
static void tidy_compare(struct yonder_task *task)
{
	const struct yonder_node *left = task->page, *right = task->spare;
	u64 *pair = task->trio + !task->trio[0];

	if (!tidy_is(task, left, pair[0]) || !tidy_is(task, right, pair[1]) ||
	    !yonder_ptr_same(yonder_node_right(left), pair[1]) ||
	    !yonder_key_equal(yonder_node_fences(left).high, yonder_node_fences(right).low)) {
		if (!yonder_walk_refresh(task))
			yonder_task_continue(task);
	} else if (left->flags || right->flags) {
		if (!yonder_walk_refresh(task))
			yonder_merge_help(task, pair[!left->flags]);
	} else if (!node_thin(yonder_fmt(task), task->trio[0] ? right : left)) {
		yonder_task_continue(task);
	} else if (tidy_worth_it(task)) {
		freeze(task, yonder_node_fences(right).low);
	} else {
		task->trio[task->trio[0] ? 0 : 2] = 0;
		tidy_read_pair(task);
	}
}

/* First the node with its left sibling, then with its right. */
static void tidy_read_pair(struct yonder_task *task)
{
	struct yonder_node *bufs[] = { task->page, task->spare };
	u64 *pair = task->trio + !task->trio[0];
	struct yonder_target targets[2];
	u32 i;

	for (i = 0; i < 2; i++) {
		int err = pair[i] ? yonder_locate_node(yonder_tree_of(task), pair[i], &targets[i]) :
				    -EUCLEAN;

		if (err == -ENOENT) {
			yonder_stall(task, yonder_need_for(err, pair[i]));
			return;
		}
		if (err) {
			yonder_task_continue(task);
			return;
		}
	}
	for (i = 0; i < 2; i++)
		yonder_emit_read(task, yonder_io(task), &targets[i], yonder_read_lane(&targets[i]),
				 0, bufs[i], yonder_fmt(task)->node_size);
	yonder_await(task, tidy_compare);
}

/* Child @i of the parent, unless there is none or it would take another lease. */
static u64 tidy_sibling(const struct yonder_walk *walk, u32 i)
{
	struct yonder_fences fences;

	if (i >= yonder_inner_count(walk->parent))
		return 0;
	fences = yonder_inner_fences(walk->parent, i);
	if (!walk->goal && !yonder_held_meets(walk->lease, &fences))
		return 0;
	return yonder_inner_child(walk->parent, i);
}

static void tidy_found(struct yonder_task *task)
{
	const struct yonder_walk *walk = &task->walk;

	if (!walk->ptr || !walk->parent) {
		yonder_task_continue(task);
	} else if (yonder_inner_count(walk->parent) > 1) {
		task->trio[0] = tidy_sibling(walk, walk->slot - 1);
		task->trio[1] = walk->ptr;
		task->trio[2] = tidy_sibling(walk, walk->slot + 1);
		tidy_read_pair(task);
	} else if (yonder_node_self(walk->parent) != yonder_tree_of(task)->root) {
		task->untidy |= BIT_ULL(walk->goal + 1);
		yonder_task_continue(task);
	} else if (walk->goal) {
		freeze(task, walk->fences.low);
	} else {
		yonder_task_continue(task);
	}
}

static void tidy_walk(struct yonder_task *task)
{
	task->resume = tidy_walk;
	yonder_walk(task, (struct yonder_place){ yonder_req_key(&task->req) }, task->tidy_level,
		    WALK_FLAGS, tidy_found);
}

/* Neighbours that freeze at once get in each other's way, so a batch takes turns. */
static void tidy_wait(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;
	struct yonder_task *other;

	list_for_each_entry(other, &batch->untidy, node) {
		if (other->walk.ptr == task->walk.ptr) {
			task->untidy = 0;
			yonder_task_continue(task);
			return;
		}
	}
	list_add_tail(&task->node, &batch->untidy);
}

void yonder_merge_tidy(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;

	if (batch->tidier && batch->tidier != task) {
		tidy_wait(task);
		return;
	}
	batch->tidier = task;
	if (batch->now >= batch->deadline) {
		yonder_task_fail(task, -ETIMEDOUT);
		return;
	}
	task->tidy_level = __ffs64(task->untidy);
	task->untidy &= task->untidy - 1;
	tidy_walk(task);
}

void yonder_merge_yield(struct yonder_task *task)
{
	struct yonder_batch *batch = task->batch;

	batch->tidier = list_first_entry_or_null(&batch->untidy, struct yonder_task, node);
	if (batch->tidier) {
		list_del(&batch->tidier->node);
		yonder_next(batch->tidier, yonder_merge_tidy);
	}
}
