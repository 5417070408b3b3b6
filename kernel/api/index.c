// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "admin/catalog.h"
#include "api/host.h"
#include "api/index.h"
#include "api/stats.h"
#include "base/latency.h"

#define NODE_SHIFT	12

static_assert(sizeof(struct yonder_index_super) <= YONDER_WIRE_SUPER_SIZE);

static int index_format(struct yonder_object *object, struct yonder_descriptor *desc)
{
	return yonder_tree_format(object, desc->info.id, NODE_SHIFT,
				  (struct yonder_index_super *)desc->super);
}

int yonder_index_create(struct yonder_descriptor *desc, const char *on, char *why)
{
	desc->info.kind = YONDER_KIND_INDEX;
	desc->node_size = 1 << NODE_SHIFT;
	return yonder_catalog_create(desc, on, index_format, why);
}

static const struct yonder_index_super *super_of(const struct yonder_descriptor *desc)
{
	return (const struct yonder_index_super *)desc->super;
}

static int index_attach(struct yonder_object *object, const struct yonder_descriptor *desc)
{
	struct yonder_index *index = kzalloc(sizeof(*index), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!index)
		return err;
	index->object = object;
	index->counters = __alloc_percpu_gfp(YONDER_STAT_NR * sizeof(u64), sizeof(u64),
					     GFP_KERNEL_ACCOUNT);
	index->latency = alloc_percpu_gfp(struct yonder_latency, GFP_KERNEL_ACCOUNT);
	if (!index->counters || !index->latency)
		goto free_counters;
	index->tree = yonder_tree_create(&yonder_this_host, object, desc->info.id, super_of(desc));
	err = PTR_ERR_OR_ZERO(index->tree);
	if (err)
		goto free_counters;
	err = yonder_stats_add_index(index);
	if (err)
		goto destroy_tree;
	object->owner = index;
	object->user = index->tree;
	return 0;

destroy_tree:
	yonder_tree_destroy(index->tree);
free_counters:
	free_percpu(index->latency);
	free_percpu(index->counters);
	kfree(index);
	return err;
}

static void index_detach(struct yonder_object *object)
{
	struct yonder_index *index = object->owner;

	yonder_stats_remove_index(index);
	yonder_tree_destroy(index->tree);
	free_percpu(index->latency);
	free_percpu(index->counters);
	kfree(index);
}

static const struct yonder_object_type index_type = {
	.ops = &yonder_tree_ops,
	.attach = index_attach,
	.detach = index_detach,
};

static int check_super(const struct yonder_descriptor *desc, char *why)
{
	const struct yonder_index_super *super = super_of(desc);
	u32 format = le32_to_cpu(super->format);

	if (!format)
		return yonder_why(why, -ENOENT, "'%s' is still being created", desc->info.name);
	if (format != YONDER_INDEX_FORMAT)
		return yonder_why(why, -EPROTONOSUPPORT,
				  "'%s' has format %u, and this module knows only format %d",
				  desc->info.name, format, YONDER_INDEX_FORMAT);
	if (le32_to_cpu(super->node_shift) != NODE_SHIFT || desc->node_size != 1 << NODE_SHIFT)
		return yonder_why(why, -EUCLEAN, "the description of '%s' is corrupt",
				  desc->info.name);
	return 0;
}

struct yonder_index *yonder_index_open(const struct yonder_descriptor *desc, char *why)
{
	struct yonder_object *object;
	int err = check_super(desc, why);

	if (err)
		return ERR_PTR(err);
	object = yonder_object_open(desc, &index_type, yonder_io_deadline(), why);
	return IS_ERR(object) ? ERR_CAST(object) : object->owner;
}

void yonder_index_close(struct yonder_index *index)
{
	yonder_object_close(index->object);
}
