// SPDX-License-Identifier: GPL-2.0-only
/*
 * Verify an index that nobody else is using, and account for its memory.
 *
 * The truth of each level is its list of right pointers. All lists are walked
 * together, depth first, so that each node meets the parent entry that should
 * name it. Entries are only hints: they tell what to read ahead, and where to
 * pick up a list that is broken.
 *
 * Every step uses up an entry or reaches memory that nothing has reached before,
 * so the walk ends on any bytes. It keeps a few nodes for each level, and three
 * bits for each unit of a segment.
 */
#include <linux/bitmap.h>
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/limits.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/stdarg.h>

#include "base/why.h"
#include "format/inner.h"
#include "index/log/log.h"
#include "index/tree/private.h"

/* The most that one round trip reads: of leaves or values, and of inner nodes. */
#define READS_MAX	64
#define INNER_READS_MAX	8

/* What the check knows of one segment, in bitmaps with a bit for each unit. */
struct seg_usage {
	enum yonder_space space;
	u32 unit;
	u32 units;
	unsigned long *reached;
	unsigned long *misnamed;	/* named wrongly by an entry; an error if also reached */
	unsigned long allocated[];
};

/* The walk along one level's list. */
struct cursor {
	u32 level;
	const struct yonder_node *parent;
	u32 entry;		/* the first of the parent's not yet judged */

	u64 next;		/* zero at the end of the list, or after a break in it */
	bool broken;
	struct yonder_keybuf low;	/* the low fence that @next must have */

	/* A slot for a node that no entry names, then the children of some entries. */
	struct yonder_arena *arena;
	u32 slots;
	u32 ahead_from;
	u32 ahead_to;
};

struct far_read {
	struct yonder_far_value far;
	void *buf;
};

struct checker {
	struct yonder_object *object;
	const struct yonder_format *fmt;
	struct yonder_check *result;
	int err;		/* why the check could not run */

	struct seg_usage **usages;
	u32 nr_usages;
	struct cursor top;	/* reads the root */
	struct cursor cursors[YONDER_LEVEL_MAX];

	struct yonder_chain chains[READS_MAX];
	struct yonder_verb verbs[READS_MAX];
	u32 nr_chains;
	u32 nr_verbs;

	struct yonder_arena *values;
	struct far_read fars[READS_MAX];
	u32 nr_fars;
	u32 values_used;

	struct yonder_extent leaks[READS_MAX];
	u32 nr_leaks;

	u8 key[YONDER_KEY_MAX];
};

static __printf(4, 5) void report(struct checker *c, u32 segment, u32 offset,
				  const char *format, ...)
{
	char *why = c->result->why;
	va_list args;
	int len;

	if (c->result->errors++)
		return;
	len = snprintf(why, YONDER_WHY_SIZE, "segment %u, offset %#x: ", segment, offset);
	va_start(args, format);
	vsnprintf(why + len, YONDER_WHY_SIZE - len, format, args);
	va_end(args);
}

#define report_node(c, ptr, ...) \
	report(c, yonder_ptr_segment(ptr), yonder_ptr_offset((c)->fmt, ptr), __VA_ARGS__)

/* Not yonder_key_cmp(), so that a fault in that one shows. */
static int compare(struct yonder_key a, struct yonder_key b)
{
	int order = memcmp(a.data, b.data, min(a.len, b.len));

	return order ?: (int)a.len - (int)b.len;
}

static bool is_below(struct yonder_key key, struct yonder_key high)
{
	return !high.len || compare(key, high) < 0;
}

/* Memory */

static int open_usage(struct checker *c, u32 nr, const struct yonder_segment *segment)
{
	u32 unit = segment->space == YONDER_SPACE_NODES ? c->fmt->node_size : YONDER_VALUE_UNIT;
	u32 units = segment->size / unit;
	size_t words = BITS_TO_LONGS(units);
	struct seg_usage *usage;
	int err;

	usage = kvzalloc(struct_size(usage, allocated, 3 * words), GFP_KERNEL_ACCOUNT);
	if (!usage)
		return -ENOMEM;
	usage->space = segment->space;
	usage->unit = unit;
	usage->units = units;
	usage->reached = usage->allocated + words;
	usage->misnamed = usage->reached + words;
	c->usages[nr] = usage;

	err = yonder_alloc_read_bitmap(c->object, nr, usage->allocated, units);
	if (!err)
		c->result->allocated_bytes += (u64)bitmap_weight(usage->allocated, units) * unit;
	return err;
}

static int open_usages(struct checker *c)
{
	u32 count = 1, longest = 0;
	unsigned long last;
	void *known;

	xa_for_each(&c->object->segments, last, known)
		count = last + 1;
	c->usages = kvcalloc(count, sizeof(struct seg_usage *), GFP_KERNEL_ACCOUNT);
	if (!c->usages)
		return -ENOMEM;
	c->nr_usages = count;

	for (u32 nr = 0; nr < count; nr++) {
		const struct yonder_segment *segment = yonder_object_segment(c->object, nr);
		int err;

		if (!segment)
			continue;
		if (segment->space == YONDER_SPACE_VALUES)
			longest = clamp_t(u32, segment->size, longest, YONDER_VALUE_MAX);
		err = open_usage(c, nr, segment);
		if (err)
			return err;
	}
	if (!longest)
		return 0;
	c->values = yonder_arena_create(PAGE_ALIGN(longest));
	return c->values ? 0 : -ENOMEM;
}

/* NULL unless the extent lies within a segment of its space. */
static struct seg_usage *usage_of(struct checker *c, const struct yonder_extent *extent)
{
	struct seg_usage *usage;

	if (extent->segment >= c->nr_usages)
		return NULL;
	usage = c->usages[extent->segment];
	if (!usage || usage->space != extent->space ||
	    (u64)extent->offset + extent->len > (u64)usage->units * usage->unit)
		return NULL;
	return usage;
}

/* Mark an extent as reached. Returns whether it is there, and new to the walk. */
static bool mark_reached(struct checker *c, const struct yonder_extent *extent, const char *what)
{
	struct seg_usage *usage = usage_of(c, extent);
	u32 first, end;

	if (!usage) {
		report(c, extent->segment, extent->offset, "%s lies outside the index", what);
		return false;
	}
	first = extent->offset / usage->unit;
	end = first + extent->len / usage->unit;
	if (find_next_bit(usage->reached, end, first) < end) {
		report(c, extent->segment, extent->offset, "%s is reached twice", what);
		return false;
	}
	if (find_next_zero_bit(usage->allocated, end, first) < end)
		report(c, extent->segment, extent->offset, "%s is in use but marked free", what);
	bitmap_set(usage->reached, first, end - first);
	return true;
}

/* Reading */

static void queue_read(struct checker *c, const struct yonder_extent *extent,
		       struct yonder_arena *arena, void *buf)
{
	const struct yonder_segment *segment = yonder_object_segment(c->object, extent->segment);
	struct yonder_chain *chain = c->chains;
	struct yonder_verb *verb;

	if (!segment || !segment->link) {
		c->err = -ENOTCONN;
		return;
	}
	while (chain < c->chains + c->nr_chains && chain->link != segment->link)
		chain++;
	if (chain == c->chains + c->nr_chains) {
		*chain = (struct yonder_chain){
			.link = segment->link,
			.lane = yonder_link_lane(segment->link),
			.arena = arena,
		};
		c->nr_chains++;
	}
	verb = &c->verbs[c->nr_verbs++];
	*verb = (struct yonder_verb){
		.next = chain->first,
		.buf = buf,
		.raddr = segment->addr + extent->offset,
		.rkey = segment->rkey,
		.len = extent->len,
		.op = YONDER_VERB_READ,
	};
	chain->first = verb;
}

/* Returns whether the check can go on. */
static bool run_reads(struct checker *c)
{
	if (!c->err)
		c->err = yonder_chains_run(c->chains, c->nr_chains, NULL);
	c->nr_chains = 0;
	c->nr_verbs = 0;
	return !c->err;
}

static void *cursor_slot(struct checker *c, struct cursor *cursor, u32 slot)
{
	return cursor->arena->base + (size_t)slot * c->fmt->node_size;
}

/* Where no node could be, the slot gets a header that is not valid. */
static void queue_node(struct checker *c, struct cursor *cursor, u32 slot, u64 ptr)
{
	struct yonder_extent extent = yonder_node_extent(c->fmt, ptr);

	if (ptr && usage_of(c, &extent))
		queue_read(c, &extent, cursor->arena, cursor_slot(c, cursor, slot));
	else
		memset(cursor_slot(c, cursor, slot), 0, sizeof(struct yonder_node));
}

/* The unverified bytes of the list's next node, or NULL if the check cannot go on. */
static const struct yonder_node *read_next(struct checker *c, struct cursor *cursor)
{
	queue_node(c, cursor, 0, cursor->next);
	return run_reads(c) ? cursor_slot(c, cursor, 0) : NULL;
}

/* The unverified bytes of the current entry's child, or NULL if the check cannot go on. */
static const struct yonder_node *read_child(struct checker *c, struct cursor *cursor)
{
	u32 at = cursor->entry;

	if (at >= cursor->ahead_to) {
		cursor->ahead_from = at;
		cursor->ahead_to = min(at + cursor->slots, yonder_inner_count(cursor->parent));
		for (u32 i = at; i < cursor->ahead_to; i++)
			queue_node(c, cursor, 1 + i - at, yonder_inner_child(cursor->parent, i));
		if (!run_reads(c))
			return NULL;
	}
	return cursor_slot(c, cursor, 1 + at - cursor->ahead_from);
}

/* Records */

static void check_queued_values(struct checker *c)
{
	const struct far_read *read, *end = c->fars + c->nr_fars;

	c->nr_fars = 0;
	c->values_used = 0;
	for (read = c->fars; read < end; read++) {
		struct yonder_extent extent = yonder_far_extent(&read->far);

		extent.len = le32_to_cpu(read->far.len);
		queue_read(c, &extent, c->values, read->buf);
	}
	if (!run_reads(c))
		return;
	for (read = c->fars; read < end; read++) {
		struct yonder_extent extent = yonder_far_extent(&read->far);

		if (!yonder_far_valid(c->fmt, &read->far, read->buf))
			report(c, extent.segment, extent.offset, "a value fails its checksum");
	}
}

static void queue_value(struct checker *c, const struct yonder_far_value *far)
{
	struct yonder_extent extent = yonder_far_extent(far);

	if (!mark_reached(c, &extent, "a value"))
		return;
	c->result->value_bytes += extent.len;

	if (c->nr_fars == READS_MAX || c->values_used + extent.len > c->values->size)
		check_queued_values(c);
	c->fars[c->nr_fars].far = *far;
	c->fars[c->nr_fars++].buf = c->values->base + c->values_used;
	c->values_used += extent.len;
}

static bool is_repeated(const struct yonder_bucket *bucket, const struct yonder_rec *rec)
{
	const u8 *pos = bucket->records;
	struct yonder_rec first;

	do {
		pos = yonder_rec_decode(pos, &first);
	} while (first.suffix_len != rec->suffix_len ||
		 memcmp(first.suffix, rec->suffix, rec->suffix_len) != 0);
	return first.suffix != rec->suffix;
}

static void check_bucket(struct checker *c, const struct yonder_node *leaf,
			 const struct yonder_leaf_layout *layout, u32 nr)
{
	const struct yonder_bucket *bucket = yonder_leaf_bucket(layout, leaf, nr);
	struct yonder_fences fences = yonder_node_fences(leaf);
	struct yonder_key key = { c->key };
	struct yonder_rec rec;

	if (!yonder_bucket_valid(c->fmt, layout, nr, bucket)) {
		report_node(c, layout->ptr, "bucket %u fails its checksum or is malformed", nr);
		return;
	}
	memcpy(c->key, fences.low.data, layout->prefix_len);
	for (const u8 *pos = bucket->records; pos < yonder_bucket_end(bucket); ) {
		pos = yonder_rec_decode(pos, &rec);
		memcpy(c->key + layout->prefix_len, rec.suffix, rec.suffix_len);
		key.len = layout->prefix_len + rec.suffix_len;

		if (compare(key, fences.low) < 0 || !is_below(key, fences.high))
			report_node(c, layout->ptr, "bucket %u has a key outside the fences", nr);
		else if (yonder_bucket_for(layout, yonder_key_hash(c->fmt, key)) != nr)
			report_node(c, layout->ptr, "bucket %u has a key of another bucket", nr);
		else if (is_repeated(bucket, &rec))
			report_node(c, layout->ptr, "bucket %u has a key twice", nr);
		if (rec.far)
			queue_value(c, yonder_rec_far(&rec));
		c->result->records++;
	}
}

static void check_leaf(struct checker *c, const struct yonder_node *leaf)
{
	struct yonder_leaf_layout layout;

	yonder_leaf_layout_of(&layout, c->fmt, leaf);
	for (u32 nr = 0; nr < layout.nr_buckets; nr++)
		check_bucket(c, leaf, &layout, nr);
	c->result->leaves++;
}

/* Nodes */

static void check_inner(struct checker *c, const struct yonder_node *node)
{
	u64 self = yonder_node_self(node);

	if (self & YONDER_PTR_SHAPE)
		report_node(c, self, "an inner node has the shape of a leaf");
	for (u32 i = 0; i < yonder_inner_count(node); i++) {
		struct yonder_fences child = yonder_inner_fences(node, i);

		if (!is_below(child.low, child.high))
			report_node(c, self, "separator %u is out of order", i);
	}
	c->result->inner_nodes++;
}

static void cursor_aim(struct cursor *cursor, u64 next, struct yonder_key low)
{
	cursor->next = next;
	cursor->broken = false;
	yonder_keybuf_set(&cursor->low, low);
}

/* What keeps @node from being the next on the list, if anything. */
static const char *sibling_fault(struct checker *c, struct cursor *cursor,
				 const struct yonder_node *node)
{
	struct yonder_fences fences = yonder_node_fences(node);

	if (!yonder_node_valid(c->fmt, node))
		return "a node fails its checksum or is malformed";
	if (!yonder_node_goes_by(node, cursor->next))
		return "a node is not the one that its pointer names";
	if (node->level != cursor->level)
		return "a node is on the wrong level";
	if (compare(fences.low, yonder_keybuf_get(&cursor->low)))
		return "a node's low fence leaves a gap or an overlap";
	if (!is_below(fences.low, fences.high) || !fences.high.len != !node->right)
		return "a node's high fence is out of place";
	return NULL;
}

/* Take @node, read from the cursor's @next, as the next on the list. False if it breaks. */
static bool visit(struct checker *c, struct cursor *cursor, const struct yonder_node *node)
{
	struct yonder_extent extent = yonder_node_extent(c->fmt, cursor->next);
	const char *fault = sibling_fault(c, cursor, node);
	u64 ptr = cursor->next;

	cursor->next = 0;
	cursor->broken = true;
	if (!mark_reached(c, &extent, "a node"))
		return false;
	c->result->node_bytes += extent.len;
	if (fault) {
		report_node(c, ptr, "%s", fault);
		return false;
	}
	if (node->flags & YONDER_NODE_FROZEN && !node->low_len && (node->right || !node->level))
		report_node(c, ptr, "a frozen node has nothing to merge into");
	if (node->level)
		check_inner(c, node);
	else
		check_leaf(c, node);
	cursor_aim(cursor, yonder_node_right(node), yonder_node_fences(node).high);
	return true;
}

/*
 * Whether the current entry names @node, and rightly. One that does so wrongly is
 * an error only if the node is on a list, which is not known until the end.
 */
static bool entry_leads_to(struct checker *c, struct cursor *cursor,
			   const struct yonder_node *node)
{
	u64 child = yonder_inner_child(cursor->parent, cursor->entry);
	struct yonder_key key = yonder_inner_key(cursor->parent, cursor->entry);
	struct yonder_extent extent = yonder_node_extent(c->fmt, child);

	if (!yonder_node_valid(c->fmt, node) || !yonder_node_goes_by(node, child))
		return false;
	if (node->level == cursor->level && !compare(yonder_node_fences(node).low, key))
		return true;
	__set_bit(extent.offset / extent.len, usage_of(c, &extent)->misnamed);
	return false;
}

/* The current entry does not name the list's next node. It may mend a broken list. */
static void check_stray_entry(struct checker *c, struct cursor *cursor)
{
	struct yonder_key key = yonder_inner_key(cursor->parent, cursor->entry);
	const struct yonder_node *node = read_child(c, cursor);

	if (!node)
		return;
	if (entry_leads_to(c, cursor, node) && cursor->broken &&
	    compare(key, yonder_keybuf_get(&cursor->low)) > 0) {
		cursor_aim(cursor, yonder_inner_child(cursor->parent, cursor->entry), key);
		return;
	}
	c->result->unfinished++;
	cursor->entry++;
}

/*
 * Read the list's next node, if it starts within the parent's fences, and give
 * the entry that names it, or zero. NULL once the parent is done with.
 */
static const struct yonder_node *advance(struct checker *c, struct cursor *cursor, u64 *entry)
{
	const struct yonder_node *parent = cursor->parent, *node;

	while (cursor->entry < yonder_inner_count(parent) && !c->err) {
		int order = compare(yonder_inner_key(parent, cursor->entry),
				    yonder_keybuf_get(&cursor->low));

		*entry = yonder_inner_child(parent, cursor->entry);
		if (cursor->next && order > 0)
			break;
		if (cursor->next && !order && *entry && yonder_ptr_same(*entry, cursor->next)) {
			node = read_child(c, cursor);
			cursor->entry++;
			return node;
		}
		check_stray_entry(c, cursor);
	}
	*entry = 0;
	if (!cursor->next ||
	    !is_below(yonder_keybuf_get(&cursor->low), yonder_node_fences(parent).high))
		return NULL;
	return read_next(c, cursor);
}

static void descend(struct checker *c, const struct yonder_node *parent)
{
	struct cursor *cursor = &c->cursors[parent->level - 1];
	struct yonder_key low = yonder_node_fences(parent).low;

	cursor->parent = parent;
	cursor->entry = 0;
	cursor->ahead_to = 0;
	if (low.len)
		return;
	if (yonder_inner_child(parent, 0))
		cursor_aim(cursor, yonder_inner_child(parent, 0), low);
	else
		report_node(c, yonder_node_self(parent), "a leftmost node has no first child");
}

static bool cursor_init(struct checker *c, struct cursor *cursor, u32 level, u32 slots)
{
	*cursor = (struct cursor){ .level = level, .broken = true, .slots = slots };
	cursor->arena = yonder_arena_create(PAGE_ALIGN((1UL + slots) * c->fmt->node_size));
	if (!cursor->arena)
		c->err = -ENOMEM;
	return cursor->arena;
}

static void walk_below(struct checker *c, const struct yonder_node *root)
{
	u32 level;

	for (level = 0; level < root->level; level++)
		if (!cursor_init(c, &c->cursors[level], level, level ? INNER_READS_MAX : READS_MAX))
			return;
	descend(c, root);
	for (level = root->level - 1; level < root->level && !c->err; ) {
		const struct yonder_node *node;
		u64 entry;

		node = advance(c, &c->cursors[level], &entry);
		if (!node) {
			level++;
		} else if (visit(c, &c->cursors[level], node)) {
			if (entry != yonder_node_self(node) || node->flags & YONDER_NODE_FROZEN)
				c->result->unfinished++;
			if (level) {
				descend(c, node);
				level--;
			}
		}
		if (fatal_signal_pending(current))
			c->err = -EINTR;
		cond_resched();
	}
	check_queued_values(c);
}

static void walk(struct checker *c, u64 ptr)
{
	const struct yonder_node *root;

	if (!cursor_init(c, &c->top, 0, 0))
		return;
	c->top.next = ptr;
	root = read_next(c, &c->top);
	if (!root)
		return;
	c->top.level = max_t(u32, root->level, 1);
	if (!visit(c, &c->top, root))
		return;
	if (root->right || root->flags)
		report_node(c, ptr, "the root has a sibling or is frozen");
	c->result->height = root->level + 1;
	walk_below(c, root);
}

/* Leaks */

/* Leaves in @allocated only what has leaked. */
static void close_usage(struct checker *c, u32 nr, struct seg_usage *usage)
{
	unsigned long unit;

	for_each_set_bit(unit, usage->misnamed, usage->units) {
		if (test_bit(unit, usage->reached))
			report(c, nr, unit * usage->unit,
			       "a parent names a node under a separator that is not its low fence");
	}
	for (u32 word = 0; word < BITS_TO_LONGS(usage->units); word++)
		usage->allocated[word] &= ~usage->reached[word];
	c->result->leaked_bytes += (u64)bitmap_weight(usage->allocated, usage->units) *
				   usage->unit;
}

static void reclaim_queued(struct checker *c)
{
	if (c->nr_leaks && !c->err)
		c->err = yonder_alloc_reclaim(c->object, c->leaks, c->nr_leaks);
	for (u32 i = 0; i < c->nr_leaks && !c->err; i++)
		c->result->reclaimed_bytes += c->leaks[i].len;
	c->nr_leaks = 0;
}

static void reclaim_leaks(struct checker *c, u32 nr, struct seg_usage *usage)
{
	u32 first, end = 0;

	while ((first = find_next_bit(usage->allocated, usage->units, end)) < usage->units) {
		end = find_next_zero_bit(usage->allocated, usage->units, first);
		c->leaks[c->nr_leaks++] = (struct yonder_extent){
			.segment = nr,
			.offset = first * usage->unit,
			.len = (end - first) * usage->unit,
			.space = usage->space,
		};
		if (c->nr_leaks == ARRAY_SIZE(c->leaks))
			reclaim_queued(c);
	}
}

static void apply_to_usage(struct checker *c,
			   void (*func)(struct checker *c, u32 nr, struct seg_usage *usage))
{
	for (u32 nr = 0; nr < c->nr_usages && !c->err; nr++) {
		if (c->usages[nr])
			func(c, nr, c->usages[nr]);
		cond_resched();
	}
}

static void checker_destroy(struct checker *c)
{
	for (u32 level = 0; level < ARRAY_SIZE(c->cursors); level++)
		yonder_arena_destroy(c->cursors[level].arena);
	yonder_arena_destroy(c->top.arena);
	for (u32 nr = 0; nr < c->nr_usages; nr++)
		kvfree(c->usages[nr]);
	kvfree(c->usages);
	yonder_arena_destroy(c->values);
	kvfree(c);
}

static int lock_index(struct yonder_tree *tree, struct yonder_check *check)
{
	bool repairs = check->flags & YONDER_CHECK_REPAIR;
	int err;

	if (repairs)
		yonder_log_repair(tree->log, true);
	err = yonder_object_lock_exclusive(tree->object, yonder_io_deadline());
	if (repairs)
		yonder_log_repair(tree->log, false);
	if (err == -EUCLEAN)
		return yonder_why(check->why, err,
				  "its write log is corrupt, or has writes behind a corrupt inner node; a repair gives those up");
	return err;
}

int yonder_tree_check(struct yonder_tree *tree, struct yonder_check *check)
{
	struct checker *c = kvzalloc(sizeof(*c), GFP_KERNEL_ACCOUNT);
	int err;

	*check = (struct yonder_check) { .flags = check->flags };
	if (!c)
		return -ENOMEM;
	c->object = tree->object;
	c->fmt = &tree->fmt;
	c->result = check;

	err = lock_index(tree, check);
	if (err)
		goto destroy;
	c->err = open_usages(c);
	if (!c->err)
		walk(c, tree->root);
	apply_to_usage(c, close_usage);
	/* Behind an error, what seems leaked may be the only copy of the data. */
	if (check->flags & YONDER_CHECK_REPAIR && !check->errors) {
		apply_to_usage(c, reclaim_leaks);
		reclaim_queued(c);
	}
	err = yonder_object_unlock_exclusive(c->object);
	if (c->err)
		err = c->err;
destroy:
	checker_destroy(c);
	return err;
}
