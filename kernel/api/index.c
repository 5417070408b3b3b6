// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "admin/catalog.h"
#include "api/args.h"
#include "api/index.h"
#include "api/ioctl.h"
#include "api/stats.h"
#include "format/node.h"
#include "object/home.h"
#include "object/lease.h"

#define NODE_SHIFT	12

static_assert(sizeof(struct yonder_index_super) <= YONDER_WIRE_SUPER_SIZE);

int yonder_index_create(struct yonder_descriptor *desc, const char *on, char *why)
{
	desc->info.kind = YONDER_KIND_INDEX;
	desc->node_size = 1 << NODE_SHIFT;
	return yonder_catalog_create(desc, on, yonder_tree_format, why);
}

void yonder_index_account(void *arg, u64 *counters)
{
	struct yonder_index *index = arg;
	u64 *mine = get_cpu_ptr(index->stats)->count;
	u32 i;

	for (i = 0; i < YONDER_STAT_NR; i++) {
		mine[i] += counters[i];
		counters[i] = 0;
	}
	put_cpu_ptr(index->stats);
}

static void index_release(void *data)
{
	struct yonder_index *index = data;

	if (index->alloc)
		yonder_alloc_destroy(index->alloc);
	yonder_log_destroy(index->log);
	free_percpu(index->stats);
	kfree(index);
}

static void *index_attach(struct yonder_object *object)
{
	struct yonder_index *index = kzalloc(sizeof(*index), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!index)
		return ERR_PTR(err);
	index->object = object;
	index->alloc = yonder_alloc_create(object);
	index->stats = alloc_percpu_gfp(struct yonder_index_stats, GFP_KERNEL_ACCOUNT);
	if (!index->alloc || !index->stats)
		goto release;
	index->tree = yonder_tree_create(&yonder_this_host, object, index->alloc);
	err = PTR_ERR_OR_ZERO(index->tree);
	if (err)
		goto release;
	index->log = yonder_log_create(index->tree, yonder_index_account, index);
	err = index->log ? yonder_stats_add_index(index) : -ENOMEM;
	if (err)
		goto destroy_tree;
	return index;

destroy_tree:
	yonder_tree_destroy(index->tree);
release:
	index_release(index);
	return ERR_PTR(err);
}

static void index_detach(void *data)
{
	struct yonder_index *index = data;

	yonder_stats_remove(index->dir);
	yonder_tree_destroy(index->tree);
}

static int index_set_lease(void *data, const struct yonder_fences *range, u32 mode)
{
	return yonder_tree_set_lease(((struct yonder_index *)data)->tree, range, mode);
}

static void index_reset(void *data)
{
	yonder_tree_reset(((struct yonder_index *)data)->tree);
}

static void index_stop(void *data)
{
	struct yonder_index *index = data;

	yonder_log_stop(index->log);
	yonder_alloc_stop(index->alloc);
}

static void index_set_epoch(void *data, u64 epoch)
{
	yonder_alloc_set_epoch(((struct yonder_index *)data)->alloc, epoch);
}

static void index_tick(void *data)
{
	yonder_alloc_tick(((struct yonder_index *)data)->alloc);
}

static void index_before_notice(void *data, u32 op)
{
	yonder_log_before_notice(((struct yonder_index *)data)->log, op);
}

static void index_before_ack(void *data, u32 op)
{
	struct yonder_index *index = data;

	yonder_log_before_ack(index->log);
	yonder_alloc_before_ack(index->alloc, op);
}

static int index_return_space(void *data, u64 deadline)
{
	struct yonder_index *index = data;

	yonder_log_return_space(index->log);
	return yonder_alloc_return_space(index->alloc, deadline);
}

static int index_replay(void *data)
{
	return yonder_log_replay(((struct yonder_index *)data)->log);
}

static const struct yonder_object_ops index_ops = {
	.attach = index_attach,
	.stop = index_stop,
	.detach = index_detach,
	.release = index_release,
	.set_lease = index_set_lease,
	.reset = index_reset,
	.set_epoch = index_set_epoch,
	.tick = index_tick,
	.before_notice = index_before_notice,
	.before_ack = index_before_ack,
	.return_space = index_return_space,
	.replay = index_replay,
};

static int check_super(const struct yonder_descriptor *desc, char *why)
{
	const struct yonder_index_super *super = (const void *)desc->super;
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
	object = yonder_object_open(desc, &index_ops, yonder_io_deadline(), why);
	return IS_ERR(object) ? ERR_CAST(object) : object->private_data;
}

int yonder_ioctl_lease(struct yonder_file *file, struct yonder_lease *lease)
{
	struct yonder_fences range = { .low.len = lease->from_len, .high.len = lease->to_len };
	u8 *keys;
	int err;

	if (lease->reserved || lease->mode > YONDER_LEASE_EXCLUSIVE)
		return -EINVAL;
	if (range.low.len > YONDER_KEY_MAX || range.high.len > YONDER_KEY_MAX)
		return yonder_why(lease->why, -E2BIG, "a key has at most %d bytes", YONDER_KEY_MAX);
	if (!(file->flags & YONDER_OPEN_WRITE))
		return yonder_why(lease->why, -EBADF,
				  "changing leases needs a writable descriptor");

	keys = kmalloc(2 * YONDER_KEY_MAX, GFP_KERNEL);
	if (!keys)
		return -ENOMEM;
	range.low.data = keys;
	range.high.data = keys + YONDER_KEY_MAX;
	if (copy_from_user(keys, u64_to_user_ptr(lease->from), range.low.len) ||
	    copy_from_user(keys + YONDER_KEY_MAX, u64_to_user_ptr(lease->to), range.high.len))
		err = -EFAULT;
	else if (range.high.len && yonder_key_cmp(range.low, range.high) >= 0)
		err = yonder_why(lease->why, -EINVAL, "the range ends where it starts, or before");
	else
		err = yonder_lease_set(file->index->object, &range, lease->mode, lease->why);
	kfree(keys);
	return err;
}

int yonder_ioctl_apply_log(struct yonder_file *file)
{
	return yonder_log_sync(file->index->log, yonder_io_deadline());
}

int yonder_ioctl_check(struct yonder_file *file, struct yonder_check *check)
{
	unsigned int noio;
	int err;

	if (check->flags & ~YONDER_CHECK_REPAIR || !yonder_is_zero(check->reserved))
		return -EINVAL;
	if (!(file->flags & YONDER_OPEN_WRITE))
		return yonder_why(check->why, -EBADF,
				  "a check holds all others off, so it needs a writable descriptor");

	/* It allocates inside the gate, which a swap disk's reconnect has to shut. */
	noio = memalloc_noio_save();
	err = yonder_tree_check(file->index->tree, check);
	memalloc_noio_restore(noio);
	return yonder_home_explain(file->index->object, err, check->why);
}
