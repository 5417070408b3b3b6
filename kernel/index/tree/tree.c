// SPDX-License-Identifier: GPL-2.0-only
/* Making an index, and setting one up on this host. */
#include <linux/err.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "format/inner.h"
#include "format/leaf.h"
#include "index/log/log.h"
#include "index/records/records.h"
#include "index/tree/private.h"

/* Bytes that a short record takes in a leaf, room to spare included. */
#define RECORD_FOOTPRINT	42

/* So many large batches of writes may run at once, or one for each CPU. */
#define TURNS_MIN		64

struct yonder_tree *yonder_tree_create(struct yonder_host *host, struct yonder_object *object,
				       struct yonder_alloc_cache *alloc)
{
	const struct yonder_index_super *super = (const void *)object->desc.super;
	struct yonder_format fmt;
	struct yonder_tree *tree;

	if (le32_to_cpu(super->format) != YONDER_INDEX_FORMAT)
		return ERR_PTR(-EPROTONOSUPPORT);
	if (!yonder_format_init(&fmt, le32_to_cpu(super->node_shift), le64_to_cpu(super->seed)) ||
	    !super->root)
		return ERR_PTR(-EUCLEAN);

	tree = kzalloc(sizeof(*tree), GFP_KERNEL_ACCOUNT);
	if (!tree)
		return ERR_PTR(-ENOMEM);

	tree->host = host;
	tree->object = object;
	tree->alloc = alloc;
	tree->id = object->desc.info.id;
	tree->owner = get_random_u64();
	tree->resets = 1;
	tree->root = le64_to_cpu(super->root);
	tree->fmt = fmt;
	sema_init(&tree->turns, max_t(int, TURNS_MIN, num_online_cpus()));
	tree->leaf_records = fmt.node_size / RECORD_FOOTPRINT;
	if (host->records) {
		tree->records = yonder_records_create(tree);
		if (!tree->records) {
			kfree(tree);
			return ERR_PTR(-ENOMEM);
		}
	}
	return tree;
}

void yonder_tree_destroy(struct yonder_tree *tree)
{
	if (tree->records)
		yonder_records_destroy(tree->records);
	yonder_cache_purge(tree->host->cache, tree->owner);
	yonder_leases_clear(&tree->leases);
	kfree(tree);
}

u32 yonder_tree_key_max(const struct yonder_tree *tree)
{
	return yonder_key_max(&tree->fmt);
}

struct yonder_records *yonder_tree_records(const struct yonder_tree *tree)
{
	return tree->records;
}

u64 yonder_tree_recalls(const struct yonder_tree *tree)
{
	return READ_ONCE(tree->recalls);
}

int yonder_tree_set_lease(struct yonder_tree *tree, const struct yonder_fences *range, u32 mode)
{
	bool recalled = yonder_leases_recalled(&tree->leases, range, mode);
	int err;

	yonder_gate_assert_shut(tree->object);

	if (recalled)
		WRITE_ONCE(tree->recalls, tree->recalls + 1);
	err = yonder_leases_set(&tree->leases, range, mode);
	yonder_log_set_lease(tree->log);
	if (tree->records)
		yonder_records_set_leases(tree->records, recalled && mode != YONDER_LEASE_READ);
	return err;
}

void yonder_tree_reset(struct yonder_tree *tree)
{
	yonder_gate_assert_shut(tree->object);

	yonder_cache_purge(tree->host->cache, tree->owner);
	if (tree->records)
		yonder_records_reset(tree->records);
	tree->owner = get_random_u64();
	WRITE_ONCE(tree->resets, tree->resets + 1);
}

/* Make the root over @child or, with none, an empty leaf. On failure the object is dropped. */
static int format_node(struct yonder_object *object, struct yonder_alloc_cache *alloc,
		       const struct yonder_format *fmt, struct yonder_arena *arena, u64 child,
		       u64 *ptr)
{
	struct yonder_extent extent = { .len = fmt->node_size, .space = YONDER_SPACE_NODES };
	struct yonder_header header = { .level = !!child };
	struct yonder_child entry = { .ptr = child };
	u64 deadline = yonder_io_deadline();
	struct yonder_items none = {};
	struct yonder_verb write = { .op = YONDER_VERB_WRITE, .buf = arena->base }, flush;
	struct yonder_chain chain = { .arena = arena, .first = &write };
	const struct yonder_segment *segment;
	struct yonder_link *home;
	int err;

	for (;;) {
		err = yonder_object_enter(object, deadline, &home);
		if (err)
			return err;
		if (yonder_alloc_take(alloc, &extent))
			break;
		yonder_object_leave(object);
		err = yonder_alloc_refill(alloc, extent.space, extent.len, 2, deadline);
		if (err)
			return err;
	}

	header.self = yonder_ptr_make(fmt, extent.segment, extent.offset, get_random_u32());
	if (child) {
		yonder_inner_build(fmt, arena->base, &header, &entry, 1);
	} else {
		yonder_leaf_plan(fmt, &header, none, YONDER_FIT_ANY);
		yonder_leaf_build(fmt, arena->base, &header, none);
	}
	*ptr = header.self;

	segment = yonder_object_segment(object, extent.segment);
	write.raddr = segment->addr + extent.offset;
	write.rkey = segment->rkey;
	write.len = extent.len;
	write.next = &flush;
	yonder_verb_flush(&flush, segment->link, arena->base + extent.len);
	chain.link = segment->link;
	err = yonder_chains_run(&chain, 1, NULL);
	yonder_object_leave(object);
	return err;
}

int yonder_tree_format(struct yonder_object *object, struct yonder_alloc_cache *alloc,
		       struct yonder_descriptor *desc)
{
	struct yonder_arena *arena;
	struct yonder_format fmt;
	u64 leaf, root = 0;
	int err;

	if (!yonder_format_init(&fmt, ilog2(desc->node_size), get_random_u64() ^ desc->info.id))
		return -EINVAL;
	arena = yonder_arena_create(fmt.node_size + sizeof(u64));
	if (!arena)
		return -ENOMEM;

	err = format_node(object, alloc, &fmt, arena, 0, &leaf);
	if (!err)
		err = format_node(object, alloc, &fmt, arena, leaf, &root);
	yonder_arena_destroy(arena);

	*(struct yonder_index_super *)desc->super = (struct yonder_index_super){
		.format = cpu_to_le32(YONDER_INDEX_FORMAT),
		.node_shift = cpu_to_le32(fmt.node_shift),
		.seed = cpu_to_le64(fmt.seed),
		.root = cpu_to_le64(root),
	};
	return err;
}
