// SPDX-License-Identifier: GPL-2.0-only
/*
 * Telling a parent about a child, and splitting the parent if it must.
 *
 * A note may be out of date by the time it is posted, and make the parent name
 * a dead node or forget a live one. That costs the next walk a detour, and it
 * then posts a better note. It never costs an answer: entries are hints.
 */
#include "index/engine/op.h"

struct edit {
	const struct yonder_note *note;
	struct yonder_fences fences;
	struct yonder_child *children;
	u32 nr;
	bool changed;
};

void yonder_note(struct yonder_task *task, const struct yonder_node *node,
		 struct yonder_place place, u32 flags)
{
	struct yonder_fences fences = yonder_node_fences(node);
	struct yonder_note *note = &task->note;

	note->self = yonder_node_self(node);
	note->right = yonder_node_right(node);
	note->level = node->level + 1;
	note->flags = flags;
	note->nr_more = 0;
	note->before = place.before;
	yonder_keybuf_set(&note->key, place.key);
	yonder_keybuf_set(&note->low, fences.low);
	yonder_keybuf_set(&note->high, fences.high);
	task->noting = YONDER_NOTE_PENDING;
}

static void edit_purge(struct edit *edit)
{
	struct yonder_fences node = {
		yonder_keybuf_get(&edit->note->low), yonder_keybuf_get(&edit->note->high)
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
	} else if (edit->note->flags & YONDER_NOTE_INSERT) {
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
	const struct yonder_note *note = edit->note;
	u32 i;

	if (note->flags & YONDER_NOTE_PURGE)
		edit_purge(edit);
	edit_set(edit, yonder_keybuf_get(&note->low), note->self, true);
	if (note->right)
		edit_set(edit, yonder_keybuf_get(&note->high), note->right,
			 note->right & YONDER_PTR_SHAPE);
	for (i = 0; i < note->nr_more; i++)
		edit_set(edit, note->more[i].key, note->more[i].ptr, true);
}

static void posted(struct yonder_task *task)
{
	task->noting = YONDER_NOTE_NONE;
	yonder_task_continue(task);
}

/* The root never moves: its halves go to two new nodes, and it gains a level. */
static void root_halves_published(struct yonder_task *task)
{
	struct yonder_child children[] = {
		{ .ptr = task->born[1] },
		{ .ptr = task->born[0], .key = yonder_node_fences(task->spare).low },
	};
	struct yonder_header header = {
		.self = yonder_tree_of(task)->root,
		.level = task->spare->level + 1,
	};

	task->born[0] = 0;
	task->born[1] = 0;
	yonder_count(task, YONDER_STAT_SPLITS);
	yonder_inner_build(yonder_fmt(task), task->page, &header, children, ARRAY_SIZE(children));
	yonder_rewrite(task, task->page, posted);
}

static void root_publish_halves(struct yonder_task *task)
{
	struct yonder_target target;

	if (yonder_locate_node(yonder_tree_of(task), task->born[1], &target) ||
	    !yonder_publish(task, task->spare)) {
		yonder_task_corrupt(task, task->born[0], "free space outside its segment");
		return;
	}
	yonder_publish(task, task->page);
	yonder_await(task, root_halves_published);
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

static void post_split(struct yonder_task *task, const struct edit *edit)
{
	struct yonder_node *scratch = (struct yonder_node *)task->batch->scratch;
	struct yonder_header left = yonder_node_header(task->page), right = left;
	bool root = left.self == yonder_tree_of(task)->root;
	const struct yonder_format *fmt = yonder_fmt(task);
	u32 cut = inner_split_point(edit), rest = edit->nr - cut;

	if (!yonder_node_alloc(task, 0) || (root && !yonder_node_alloc(task, 1))) {
		/* One may be all that the pool has left, so ask for no more. */
		yonder_unlock(task, task->born[0] ? posted : yonder_stall_for_nodes);
		return;
	}

	right.self = task->born[0];
	right.fences.low = edit->children[cut].key;
	left.self = root ? task->born[1] : left.self;
	left.right = right.self;
	left.fences.high = right.fences.low;
	if (left.level == YONDER_LEVEL_MAX ||
	    yonder_inner_size(&left.fences, edit->children, cut) > fmt->node_size ||
	    yonder_inner_size(&right.fences, edit->children + cut, rest) > fmt->node_size) {
		yonder_unlock(task, posted);
		return;
	}

	yonder_inner_build(fmt, task->spare, &right, edit->children + cut, rest);
	yonder_inner_build(fmt, scratch, &left, edit->children, cut);
	memcpy(task->page, scratch, fmt->node_size);
	if (root)
		root_publish_halves(task);
	else
		yonder_split_commit(task);
}

static void post_locked(struct yonder_task *task)
{
	const struct yonder_format *fmt = yonder_fmt(task);
	struct edit edit = { .note = &task->note, .children = task->batch->children };
	struct yonder_header header;

	if (!yonder_walk_confirm(task))
		return;

	header = yonder_node_header(task->page);
	edit.fences = header.fences;
	edit.nr = yonder_inner_unpack(task->page, edit.children, 0);
	edit_apply(&edit);

	if (!edit.changed) {
		yonder_keep_inner(task, task->page, yonder_ticket(task));
		yonder_unlock(task, posted);
	} else if (yonder_inner_size(&header.fences, edit.children, edit.nr) > fmt->node_size) {
		post_split(task, &edit);
	} else {
		yonder_inner_build(fmt, task->spare, &header, edit.children, edit.nr);
		yonder_merge_consider(task, task->spare);
		yonder_rewrite(task, task->spare, posted);
	}
}

static void post_found(struct yonder_task *task)
{
	if (!task->walk.ptr)
		posted(task);
	else if (yonder_walk_target(task))
		yonder_lock_node(task, yonder_lock_words(task->walk.goal), post_locked);
}

void yonder_note_post(struct yonder_task *task)
{
	struct yonder_place place = { yonder_keybuf_get(&task->note.key), task->note.before };

	task->noting = YONDER_NOTE_POSTING;
	task->resume = yonder_note_post;
	yonder_walk(task, place, task->note.level, YONDER_WALK_WRITE | YONDER_WALK_CHORE,
		    post_found);
}
