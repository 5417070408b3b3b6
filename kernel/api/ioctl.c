// SPDX-License-Identifier: GPL-2.0-only
/* From the number of an ioctl to its handler; and binding a descriptor to an object. */

#include <linux/slab.h>
#include <linux/uaccess.h>
#include <yonder/uring.h>

#include "api/args.h"
#include "api/index.h"
#include "api/ioctl.h"
#include "api/stats.h"
#include "base/compat.h"
#include "base/deadline.h"
#include "cluster/event.h"
#include "region/fs/file.h"

static_assert(YONDER_STAT_NR <= YONDER_STAT_SLOTS);
static_assert(YONDER_REGION_STAT_NR <= YONDER_STAT_SLOTS);

static int ioctl_version(struct yonder_version *version)
{
	version->abi = YONDER_ABI_VERSION;
	version->protocol = YONDER_WIRE_VERSION;
	version->features = YONDER_FEATURE_INDEX | YONDER_FEATURE_LEASES |
			    YONDER_FEATURE_REGIONS | YONDER_FEATURE_URING | YONDER_FEATURE_DISKS |
			    YONDER_FEATURE_TASKS | YONDER_FEATURE_ATTACH;
	if (YONDER_URING_LOSES_SQES)
		version->features |= YONDER_FEATURE_URING_COPY;
	strscpy(version->release, YONDER_VERSION, sizeof(version->release));
	return 0;
}

static int bind_index(struct yonder_file *file, const struct yonder_descriptor *desc,
		      struct yonder_open *open)
{
	struct yonder_index *index = yonder_index_open(desc, open->why);

	if (IS_ERR(index))
		return PTR_ERR(index);
	file->submitter = yonder_submitter_create(index, open->flags, file->filp);
	if (!file->submitter) {
		yonder_object_close(index->object);
		return -ENOMEM;
	}
	file->flags = open->flags;
	/* Pairs with yonder_bound_index(). */
	smp_store_release(&file->index, index);
	return 0;
}

static int bind_region(struct yonder_file *file, const struct yonder_descriptor *desc,
		       struct yonder_open *open)
{
	struct file *region = yonder_region_file_open(desc, open->flags, open->why);

	if (IS_ERR(region))
		return PTR_ERR(region);
	/* Pairs with yonder_bound_region(). */
	smp_store_release(&file->region, region);
	return 0;
}

static int ioctl_open(struct yonder_file *file, struct yonder_open *open)
{
	u32 option = open->kind == YONDER_KIND_REGION ? YONDER_OPEN_SHARED : YONDER_OPEN_WRITE_BACK;
	int mask = open->flags & YONDER_OPEN_WRITE ? MAY_READ | MAY_WRITE : MAY_READ;
	struct yonder_descriptor desc;
	int err;

	lockdep_assert_held(&file->lock);

	if (open->flags & ~(YONDER_OPEN_WRITE | option) || !yonder_is_zero(open->reserved))
		return -EINVAL;
	if (open->flags == YONDER_OPEN_WRITE_BACK)
		return yonder_why(open->why, -EINVAL, "write-back needs a writable descriptor");
	if (open->kind != YONDER_KIND_INDEX && open->kind != YONDER_KIND_REGION)
		return yonder_why(open->why, -EINVAL, "%u is no kind of object", open->kind);
	if (file->index || file->region)
		return yonder_why(open->why, -EBUSY, "the descriptor is bound already");

	err = yonder_find_for_use(open->name, open->kind, mask, &desc, open->why);
	if (err)
		return err;
	if (open->kind == YONDER_KIND_INDEX)
		return bind_index(file, &desc, open);
	return bind_region(file, &desc, open);
}

static int ioctl_stats(struct yonder_file *file, struct yonder_stats *stats)
{
	struct yonder_index *index = yonder_bound_index(file);
	struct file *region = yonder_bound_region(file);
	unsigned int i;

	for (i = 0; index && i < YONDER_STAT_NR; i++)
		stats->counter[i] = yonder_stats_read(index, i);
	for (i = 0; region && i < YONDER_REGION_STAT_NR; i++)
		stats->counter[i] = yonder_region_counter(yonder_file_region(region), i);
	return index || region ? 0 : -EBADFD;
}

/* The ioctls that change what a descriptor has. */
static int dispatch_locked(struct yonder_file *file, unsigned int cmd, void *arg)
{
	int err;

	if (mutex_lock_killable(&file->lock))
		return -EINTR;
	if (cmd == YONDER_IOC_OPEN)
		err = ioctl_open(file, arg);
	else if (cmd == YONDER_IOC_SERVER_DRAIN)
		err = yonder_ioctl_drain(file, arg);
	else
		err = yonder_ioctl_rebalance(file, arg);
	mutex_unlock(&file->lock);
	return err;
}

static int dispatch(struct yonder_file *file, unsigned int cmd, void *arg)
{
	struct file *region = yonder_bound_region(file);

	switch (cmd) {
	case YONDER_IOC_VERSION:
		return ioctl_version(arg);
	case YONDER_IOC_SERVER_ADD:
	case YONDER_IOC_SERVER_REMOVE:
		return yonder_ioctl_server_change(arg, cmd == YONDER_IOC_SERVER_ADD);
	case YONDER_IOC_SERVER_ATTACH:
	case YONDER_IOC_SERVER_DETACH:
	case YONDER_IOC_SERVER_RELEASE:
		return yonder_ioctl_server_store(arg, cmd);
	case YONDER_IOC_SERVER_LIST:
		return yonder_ioctl_server_list(arg);
	case YONDER_IOC_LOSS_LIST:
		return yonder_ioctl_loss_list(arg);
	case YONDER_IOC_ACCEPT_LOSS:
		return yonder_ioctl_accept_loss(arg);
	case YONDER_IOC_OPEN:
	case YONDER_IOC_SERVER_DRAIN:
	case YONDER_IOC_SERVER_REBALANCE:
		return dispatch_locked(file, cmd, arg);
	case YONDER_IOC_CREATE:
		return yonder_ioctl_create(arg);
	case YONDER_IOC_LIST:
		return yonder_ioctl_list(arg);
	case YONDER_IOC_INFO:
		return yonder_ioctl_info(arg);
	case YONDER_IOC_DROP:
		return yonder_ioctl_drop(arg);
	case YONDER_IOC_SETATTR:
		return yonder_ioctl_setattr(arg);
	case YONDER_IOC_RESIZE:
		return yonder_ioctl_resize(arg);
	case YONDER_IOC_DISK_ATTACH:
		return yonder_ioctl_disk_attach(arg);
	case YONDER_IOC_DISK_DETACH:
		return yonder_ioctl_disk_detach(arg);
	case YONDER_IOC_DISK_LIST:
		return yonder_ioctl_disk_list(arg);
	case YONDER_IOC_STATS:
		return ioctl_stats(file, arg);
	case YONDER_IOC_LEASE:
		return yonder_bound_index(file) ? yonder_ioctl_lease(file, arg) : -EBADFD;
	case YONDER_IOC_CHECK:
		return yonder_bound_index(file) ? yonder_ioctl_check(file, arg) : -EBADFD;
	case YONDER_IOC_APPLY_LOG:
		return yonder_bound_index(file) ? yonder_ioctl_apply_log(file) : -EBADFD;
	case YONDER_IOC_RECORDS:
		return yonder_bound_index(file) ? yonder_ioctl_records(file, arg) : -EBADFD;
	case YONDER_IOC_ADVISE:
	case YONDER_IOC_FLUSH:
	case YONDER_IOC_REFRESH:
		return region ? yonder_ioctl_span(region, cmd, arg) : -EBADFD;
	case YONDER_IOC_REGISTER:
	case YONDER_IOC_UNREGISTER:
		return region ? yonder_ioctl_buffer(region, cmd, arg) : -EBADFD;
	case YONDER_IOC_RUN:
		return region ? yonder_ioctl_run(region, arg) : -EBADFD;
	case YONDER_IOC_COPY:
		return region ? yonder_ioctl_copy(file, arg) : -EBADFD;
	default:
		return -ENOTTY;
	}
}

/* Every argument that goes both ways ends in its @why, and comes back even on failure. */
int yonder_ioctl_dispatch(struct yonder_file *file, unsigned int cmd, void __user *user)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_io_deadline());
	bool both_ways = _IOC_DIR(cmd) & _IOC_WRITE;
	size_t size = _IOC_SIZE(cmd);
	char *arg;
	int err;

	if (_IOC_TYPE(cmd) != YONDER_IOC_MAGIC || (both_ways && size < YONDER_WHY_SIZE))
		return -ENOTTY;
	arg = kmalloc(size, GFP_KERNEL_ACCOUNT);
	if (!arg)
		return -ENOMEM;

	/* A request that meets a moving home has had no effect. Only openers hear of a move. */
	do {
		memset(arg, 0, size);
		if (both_ways && copy_from_user(arg, user, size - YONDER_WHY_SIZE)) {
			err = -EFAULT;
			goto free_arg;
		}
		err = dispatch(file, cmd, arg);
	} while (err == -EREMOTE && !yonder_backoff(&backoff));

	if (err != -ENOTTY && (!err || both_ways) && copy_to_user(user, arg, size))
		err = -EFAULT;
free_arg:
	kfree(arg);
	return err;
}
