// SPDX-License-Identifier: GPL-2.0-only

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "admin/catalog.h"
#include "api/batch.h"
#include "api/drain.h"
#include "api/index.h"
#include "api/manage.h"
#include "api/perm.h"
#include "api/rebalance.h"
#include "api/region.h"
#include "api/stats.h"
#include "base/compat.h"
#include "index/tree/tree.h"
#include "object/home.h"
#include "object/lease.h"
#include "region/fs/direct.h"
#include "region/fs/file.h"
#include "region/task/task.h"

static_assert(YONDER_STAT_NR <= YONDER_STAT_SLOTS);

static struct yonder_index *bound_index(struct yonder_file *file)
{
	/* Pairs with bind_index(). */
	return smp_load_acquire(&file->index);
}

static struct file *bound_region(struct yonder_file *file)
{
	/* Pairs with bind_region(). */
	return smp_load_acquire(&file->region);
}

static int bind_index(struct yonder_file *file, const struct yonder_descriptor *desc,
		      struct yonder_open *open)
{
	struct yonder_index *index = yonder_index_open(desc, open->why);

	if (IS_ERR(index))
		return PTR_ERR(index);
	file->submitter = yonder_submitter_create(index, open->flags, file->filp);
	if (!file->submitter) {
		yonder_index_close(index);
		return -ENOMEM;
	}
	file->flags = open->flags;
	/* Pairs with bound_index(). */
	smp_store_release(&file->index, index);
	return 0;
}

static int bind_region(struct yonder_file *file, const struct yonder_descriptor *desc,
		       struct yonder_open *open)
{
	struct file *region = yonder_region_file_open(desc, open->flags, open->why);

	if (IS_ERR(region))
		return PTR_ERR(region);
	/* Pairs with bound_region(). */
	smp_store_release(&file->region, region);
	return 0;
}

static int bind(struct yonder_file *file, struct yonder_open *open)
{
	int mask = open->flags & YONDER_OPEN_WRITE ? MAY_READ | MAY_WRITE : MAY_READ;
	struct yonder_descriptor desc;

	if (file->index || file->region)
		return yonder_why(open->why, -EBUSY, "the descriptor is bound already");
	return yonder_catalog_find(open->name, open->kind, &desc, open->why) ?:
	       yonder_catalog_need_home(&desc, open->why) ?:
	       yonder_perm_access(&desc.info, mask, open->why) ?:
	       (open->kind == YONDER_KIND_INDEX ? bind_index : bind_region)(file, &desc, open);
}

static int ioctl_open(struct yonder_file *file, struct yonder_open *open)
{
	u32 option = open->kind == YONDER_KIND_REGION ? YONDER_OPEN_SHARED : YONDER_OPEN_WRITE_BACK;
	int err;

	if (open->flags & ~(YONDER_OPEN_WRITE | option) || !yonder_is_zero(open->reserved))
		return -EINVAL;
	if (open->flags == YONDER_OPEN_WRITE_BACK)
		return yonder_why(open->why, -EINVAL, "write-back needs a writable descriptor");
	if (open->kind != YONDER_KIND_INDEX && open->kind != YONDER_KIND_REGION)
		return yonder_why(open->why, -EINVAL, "%u is no kind of object", open->kind);

	if (mutex_lock_killable(&file->bind_lock))
		return -EINTR;
	err = bind(file, open);
	mutex_unlock(&file->bind_lock);
	return err;
}

static bool range_empty(const struct yonder_range *range)
{
	int order = memcmp(range->from, range->to, min(range->from_len, range->to_len));

	return range->to_len && (order > 0 || (!order && range->from_len >= range->to_len));
}

static int ioctl_lease(struct yonder_file *file, struct yonder_lease *lease)
{
	struct yonder_range range = { .from_len = lease->from_len, .to_len = lease->to_len };
	u8 *keys;
	int err;

	if (lease->reserved || lease->mode > YONDER_LEASE_EXCLUSIVE)
		return -EINVAL;
	if (range.from_len > YONDER_KEY_MAX || range.to_len > YONDER_KEY_MAX)
		return yonder_why(lease->why, -E2BIG, "a key has at most %d bytes", YONDER_KEY_MAX);
	if (!(file->flags & YONDER_OPEN_WRITE))
		return yonder_why(lease->why, -EBADF,
				  "changing leases needs a writable descriptor");

	keys = kmalloc(2 * YONDER_KEY_MAX, GFP_KERNEL);
	if (!keys)
		return -ENOMEM;
	range.from = keys;
	range.to = keys + YONDER_KEY_MAX;
	if (copy_from_user(keys, u64_to_user_ptr(lease->from), range.from_len) ||
	    copy_from_user(keys + YONDER_KEY_MAX, u64_to_user_ptr(lease->to), range.to_len))
		err = -EFAULT;
	else if (range_empty(&range))
		err = yonder_why(lease->why, -EINVAL, "the range ends where it starts, or before");
	else
		err = yonder_lease_set(file->index->object, &range, lease->mode, lease->why);
	kfree(keys);
	return err;
}

static int ioctl_stats(struct yonder_file *file, struct yonder_stats *stats)
{
	unsigned int i;

	for (i = 0; i < YONDER_STAT_NR; i++)
		stats->counter[i] = yonder_stats_read(file->index, i);
	return 0;
}

static int ioctl_check(struct yonder_file *file, struct yonder_check *check)
{
	u32 flags = check->flags;
	unsigned int noio;
	int err;

	if (flags & ~YONDER_CHECK_REPAIR || !yonder_is_zero(check->reserved))
		return -EINVAL;
	if (!(file->flags & YONDER_OPEN_WRITE))
		return yonder_why(check->why, -EBADF,
				  "a check holds all others off, so it needs a writable descriptor");
	*check = (struct yonder_check) { .flags = flags };

	/* It allocates inside the gate, which a swap disk's reconnect has to shut. */
	noio = memalloc_noio_save();
	err = yonder_tree_check(file->index->tree, check);
	memalloc_noio_restore(noio);
	return yonder_home_explain(file->index->object, err, check->why);
}

static int ioctl_copy(struct yonder_file *file, struct yonder_copy_range *copy)
{
	struct file *source;
	int err = -EBADFD;

	if (copy->reserved || !yonder_is_zero(copy->reserved2))
		return -EINVAL;
	source = fget(copy->source);
	if (!source)
		return -EBADF;
	if (source->f_op == file->filp->f_op && bound_region(source->private_data))
		err = yonder_region_copy_range(file->region, bound_region(source->private_data),
					       copy);
	fput(source);
	return err;
}

static int file_sync(struct yonder_file *file)
{
	if (bound_region(file))
		return yonder_region_sync(file->region, 0, U64_MAX);
	return bound_index(file) ? yonder_submitter_sync(file->submitter) : -EBADFD;
}

static int dispatch(struct yonder_file *file, unsigned int cmd, void *arg)
{
	switch (cmd) {
	case YONDER_IOC_VERSION:
		return yonder_manage_version(arg);
	case YONDER_IOC_SERVER_ADD:
	case YONDER_IOC_SERVER_REMOVE:
		return yonder_manage_server(arg, cmd == YONDER_IOC_SERVER_ADD);
	case YONDER_IOC_SERVER_ATTACH:
	case YONDER_IOC_SERVER_DETACH:
	case YONDER_IOC_SERVER_RELEASE:
		return yonder_manage_store(arg, cmd);
	case YONDER_IOC_SERVER_LIST:
		return yonder_manage_list_servers(arg);
	case YONDER_IOC_LOSS_LIST:
		return yonder_manage_list_losses(arg);
	case YONDER_IOC_ACCEPT_LOSS:
		return yonder_manage_accept_loss(arg);
	case YONDER_IOC_SERVER_DRAIN:
		return yonder_api_drain(file, arg);
	case YONDER_IOC_SERVER_REBALANCE:
		return yonder_api_rebalance(file, arg);
	case YONDER_IOC_CREATE:
		return yonder_manage_create(arg);
	case YONDER_IOC_LIST:
		return yonder_manage_list(arg);
	case YONDER_IOC_INFO:
		return yonder_manage_info(arg);
	case YONDER_IOC_DROP:
		return yonder_manage_drop(arg);
	case YONDER_IOC_SETATTR:
		return yonder_manage_setattr(arg);
	case YONDER_IOC_RESIZE:
		return yonder_api_region_resize(arg);
	case YONDER_IOC_DISK_ATTACH:
		return yonder_manage_attach(arg);
	case YONDER_IOC_DISK_DETACH:
		return yonder_manage_detach(arg);
	case YONDER_IOC_DISK_LIST:
		return yonder_manage_list_disks(arg);
	case YONDER_IOC_OPEN:
		return ioctl_open(file, arg);
	case YONDER_IOC_LEASE:
		return bound_index(file) ? ioctl_lease(file, arg) : -EBADFD;
	case YONDER_IOC_CHECK:
		return bound_index(file) ? ioctl_check(file, arg) : -EBADFD;
	case YONDER_IOC_COPY:
		return bound_region(file) ? ioctl_copy(file, arg) : -EBADFD;
	case YONDER_IOC_STATS:
		if (bound_index(file))
			return ioctl_stats(file, arg);
		fallthrough;
	case YONDER_IOC_ADVISE:
	case YONDER_IOC_FLUSH:
	case YONDER_IOC_REFRESH:
	case YONDER_IOC_REGISTER:
	case YONDER_IOC_UNREGISTER:
	case YONDER_IOC_RUN:
		return yonder_api_region_ioctl(bound_region(file), cmd, arg);
	default:
		return -ENOTTY;
	}
}

/* Every argument that goes both ways ends in its @why, and comes back even on failure. */
static int ioctl_with_copy(struct yonder_file *file, unsigned int cmd, void __user *user)
{
	bool both_ways = _IOC_DIR(cmd) & _IOC_WRITE;
	u64 deadline = yonder_io_deadline();
	size_t size = _IOC_SIZE(cmd);
	char *arg;
	int err;

	if (_IOC_TYPE(cmd) != YONDER_IOC_MAGIC || (both_ways && size < YONDER_WHY_SIZE))
		return -ENOTTY;
	arg = kmalloc(size, GFP_KERNEL_ACCOUNT);
	if (!arg)
		return -ENOMEM;

	/* A request that meets a home on the move has had no effect. */
	do {
		memset(arg, 0, size);
		if (both_ways && copy_from_user(arg, user, size - YONDER_WHY_SIZE)) {
			err = -EFAULT;
			goto free_arg;
		}
		err = dispatch(file, cmd, arg);
	} while (err == -EREMOTE && !yonder_pause(deadline));

	if (err != -ENOTTY && (!err || both_ways) && copy_to_user(user, arg, size))
		err = -EFAULT;
free_arg:
	kfree(arg);
	return err;
}

static int submit_batch(struct yonder_file *file, const struct yonder_submit *submit,
			struct io_uring_cmd *cmd)
{
	bool index = !(submit->flags & YONDER_SUBMIT_REGION);

	if (index ? !bound_index(file) : !bound_region(file))
		return -EBADFD;
	if (submit->flags & ~YONDER_SUBMIT_REGION)
		return -EINVAL;
	if (submit->nr > YONDER_BATCH_MAX)
		return -E2BIG;
	if (!submit->nr)
		return 0;
	return index ? yonder_submit(file->submitter, *submit) :
		       yonder_api_region_submit(file->region, submit, cmd);
}

/*
 * A region's batch is all verbs, and ends by interrupt. An index's needs a thread
 * to step it between round trips, and io_uring has those: refusing to run one
 * without blocking hands it to a worker that shares the caller's memory. By then
 * the program may have reused the SQE, so only the first call reads it.
 *
 * A process's writes are seen out as it closes its descriptors. Where a ring may be
 * all that holds the file, a worker therefore stays with each batch until it has landed.
 */
static int yonder_uring_cmd(struct io_uring_cmd *cmd, unsigned int issue_flags)
{
	struct yonder_file *file = cmd->file->private_data;
	bool fixed = yonder_uring_fixed_file(cmd);
	bool ring_only = fixed && READ_ONCE(file->closed);
	struct yonder_submit submit;
	int err;

	BUILD_BUG_ON(sizeof(submit) > sizeof(cmd->pdu));
	if (cmd->cmd_op != YONDER_IOC_SUBMIT)
		return -ENOTTY;

	if (cmd->flags & IORING_URING_CMD_REISSUE) {
		memcpy(&submit, cmd->pdu, sizeof(submit));
	} else {
		if (yonder_uring_sqe_lost(cmd, issue_flags))
			return -ECANCELED;
		submit = *(const struct yonder_submit *)yonder_uring_payload(cmd);
		barrier(); /* The program can change the original, so fetch it only once. */
	}

	if (issue_flags & IO_URING_F_NONBLOCK && (!bound_region(file) || ring_only)) {
		memcpy(cmd->pdu, &submit, sizeof(submit));
		cmd->flags |= IORING_URING_CMD_REISSUE;
		return -EAGAIN;
	}
	if (!bound_index(file))
		return submit_batch(file, &submit, ring_only ? NULL : cmd);

	err = submit_batch(file, &submit, NULL);
	/* The next sync reports what this cannot write. */
	if (fixed && READ_ONCE(file->closed))
		yonder_submitter_flush(file->submitter);
	return err;
}

static long yonder_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	struct yonder_file *file = filp->private_data;
	void __user *user = (void __user *)arg;
	struct yonder_submit submit;

	if (likely(cmd == YONDER_IOC_SUBMIT))
		return copy_from_user(&submit, user, sizeof(submit)) ? -EFAULT :
		       submit_batch(file, &submit, NULL);
	if (cmd == YONDER_IOC_SYNC)
		return file_sync(file);
	return ioctl_with_copy(file, cmd, user);
}

static ssize_t yonder_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	struct file *region = bound_region(iocb->ki_filp->private_data);

	return region ? yonder_region_read(region, &iocb->ki_pos, to) : -EBADFD;
}

static ssize_t yonder_write_iter(struct kiocb *iocb, struct iov_iter *from)
{
	struct file *region = bound_region(iocb->ki_filp->private_data);
	ssize_t done = region ? yonder_region_write(region, &iocb->ki_pos, from) : -EBADFD;

	if (done > 0 && iocb->ki_flags & IOCB_DSYNC)
		return yonder_region_sync(region, iocb->ki_pos - done, iocb->ki_pos) ?: done;
	return done;
}

static loff_t yonder_llseek(struct file *filp, loff_t offset, int whence)
{
	struct file *region = bound_region(filp->private_data);

	if (!region)
		return -ESPIPE;
	return fixed_size_llseek(filp, offset, whence,
				 yonder_region_size(yonder_file_region(region)));
}

static int yonder_mmap(struct file *filp, struct vm_area_struct *vma)
{
	struct file *region = bound_region(filp->private_data);

	return region ? yonder_region_mmap(region, vma) : -ENODEV;
}

static int yonder_fadvise(struct file *filp, loff_t offset, loff_t len, int advice)
{
	struct file *region = bound_region(filp->private_data);

	return region ? vfs_fadvise(region, offset, len, advice) : -ESPIPE;
}

static int yonder_fsync(struct file *filp, loff_t start, loff_t end, int datasync)
{
	return file_sync(filp->private_data);
}

static int yonder_flush(struct file *filp, fl_owner_t id)
{
	struct yonder_file *file = filp->private_data;

	WRITE_ONCE(file->closed, true);
	if (bound_region(file)) {
		yonder_direct_close(file->region, id);
		return yonder_region_file_flush(file->region);
	}
	return bound_index(file) ? yonder_submitter_flush(file->submitter) : 0;
}

static int yonder_open(struct inode *inode, struct file *filp)
{
	struct yonder_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file)
		return -ENOMEM;
	file->filp = filp;
	mutex_init(&file->bind_lock);
	filp->private_data = file;
	return 0;
}

static int yonder_release(struct inode *inode, struct file *filp)
{
	struct yonder_file *file = filp->private_data;

	if (file->index) {
		yonder_submitter_destroy(file->submitter);
		yonder_index_close(file->index);
	}
	if (file->region)
		fput(file->region);
	yonder_api_drain_end(file);
	yonder_api_rebalance_end(file);
	mutex_destroy(&file->bind_lock);
	kfree(file);
	return 0;
}

static const struct file_operations yonder_fops = {
	.owner = THIS_MODULE,
	.open = yonder_open,
	.flush = yonder_flush,
	.release = yonder_release,
	.unlocked_ioctl = yonder_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.uring_cmd = yonder_uring_cmd,
	.read_iter = yonder_read_iter,
	.write_iter = yonder_write_iter,
	.llseek = yonder_llseek,
	.mmap = yonder_mmap,
	.fadvise = yonder_fadvise,
	.fsync = yonder_fsync,
};

static struct miscdevice yonder_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "yonder",
	.fops = &yonder_fops,
	.mode = 0660,
};

int yonder_device_register(void)
{
	return misc_register(&yonder_device);
}

void yonder_device_unregister(void)
{
	misc_deregister(&yonder_device);
}
