// SPDX-License-Identifier: GPL-2.0-only
/* /dev/yonder: its file operations, and the way in for batches. */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <yonder/uring.h>

#include "admin/drain.h"
#include "api/index.h"
#include "api/ioctl.h"
#include "base/compat.h"
#include "region/fs/file.h"

static int file_sync(struct yonder_file *file)
{
	if (yonder_bound_region(file))
		return yonder_region_sync(file->region, 0, U64_MAX);
	return yonder_bound_index(file) ? yonder_submitter_sync(file->submitter) : -EBADFD;
}

static int check_batch(struct yonder_file *file, const struct yonder_submit *submit)
{
	bool index = !(submit->flags & YONDER_SUBMIT_REGION);

	if (index ? !yonder_bound_index(file) : !yonder_bound_region(file))
		return -EBADFD;
	if (submit->flags & ~YONDER_SUBMIT_REGION)
		return -EINVAL;
	return submit->nr > YONDER_BATCH_MAX ? -E2BIG : 0;
}

static int run_batch(struct yonder_file *file, const struct yonder_submit *submit)
{
	int err = check_batch(file, submit);

	if (err || !submit->nr)
		return err;
	if (submit->flags & YONDER_SUBMIT_REGION)
		return yonder_region_submit(file->region, submit, NULL);
	return yonder_submit(file->submitter, *submit);
}

/* Any close after the first @closes may be the last, and may have come too soon for the batch. */
static int start_batch(struct yonder_file *file, const struct yonder_submit *submit,
		       struct io_uring_cmd *cmd, u64 closes)
{
	int err = check_batch(file, submit);

	if (err || !submit->nr)
		return err;
	if (!(submit->flags & YONDER_SUBMIT_REGION))
		return yonder_uring_submit(&file->uring, closes, file->submitter, *submit, cmd);

	err = yonder_region_submit(file->region, submit, cmd);
	if (unlikely(yonder_uring_closes(&file->uring) != closes))
		yonder_direct_close(file->region, current->files);
	return err;
}

/* Whether the submitter of @cmd has yet to close its file, which has seen @closes. */
static bool close_is_to_come(struct io_uring_cmd *cmd, u64 closes)
{
	struct file *named;

	if (!closes)
		return true;
	named = fget(yonder_uring_fd(cmd));
	if (named)
		fput(named);
	return named == cmd->file;
}

/* By the time that a command is issued again, the program may have reused its SQE. */
static int uring_payload(struct io_uring_cmd *cmd, unsigned int issue_flags,
			 struct yonder_submit *submit)
{
	u64 copy = cmd->cmd_op & YONDER_URING_COPY_MASK;
	bool copied = cmd->cmd_op == (YONDER_URING_COPY | copy);

	if (cmd->cmd_op != YONDER_IOC_SUBMIT && !copied)
		return -ENOTTY;

	if (cmd->flags & IORING_URING_CMD_REISSUE) {
		memcpy(submit, cmd->pdu, sizeof(*submit));
	} else if (!yonder_uring_sqe_lost(cmd, issue_flags)) {
		*submit = *(const struct yonder_submit *)yonder_uring_payload(cmd);
		barrier(); /* The program can change the original, so fetch it only once. */
	} else if (!copied) {
		return -ECANCELED;
	} else if (copy_from_user(submit, u64_to_user_ptr(copy), sizeof(*submit))) {
		return -EFAULT;
	}
	return 0;
}

/*
 * As a rule a batch is started here, and goes on as its verbs end. Some need a thread, and
 * io_uring has those: refusing to run one without blocking hands it to a worker.
 *
 * A write-back descriptor's batches take turns at its buffer. And a process's writes are seen
 * out as it closes its descriptors, so where a ring may be all that holds the file, a worker
 * stays with each batch until it has landed. So it does once too many are in flight.
 */
static int yonder_uring_cmd(struct io_uring_cmd *cmd, unsigned int issue_flags)
{
	struct yonder_file *file = cmd->file->private_data;
	bool write_back = yonder_bound_index(file) && file->flags & YONDER_OPEN_WRITE_BACK;
	u64 closes = yonder_uring_closes(&file->uring);
	struct yonder_submit submit;
	int err;

	BUILD_BUG_ON(sizeof(submit) > sizeof(cmd->pdu));
	err = uring_payload(cmd, issue_flags, &submit);
	if (err)
		return err;
	if (!write_back && !yonder_uring_is_full(&file->uring) && close_is_to_come(cmd, closes))
		return start_batch(file, &submit, cmd, closes);

	if (issue_flags & IO_URING_F_NONBLOCK) {
		memcpy(cmd->pdu, &submit, sizeof(submit));
		cmd->flags |= IORING_URING_CMD_REISSUE;
		return -EAGAIN;
	}
	err = run_batch(file, &submit);
	/* The next sync reports what this cannot write. */
	if (write_back && !close_is_to_come(cmd, yonder_uring_closes(&file->uring)))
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
		       run_batch(file, &submit);
	if (cmd == YONDER_IOC_SYNC)
		return file_sync(file);
	if (cmd == YONDER_IOC_PUT_SORTED)
		return yonder_ioctl_put_sorted(file, user);
	return yonder_ioctl_dispatch(file, cmd, user);
}

static ssize_t yonder_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	struct file *region = yonder_bound_region(iocb->ki_filp->private_data);

	return region ? yonder_region_read(region, &iocb->ki_pos, to) : -EBADFD;
}

static ssize_t yonder_write_iter(struct kiocb *iocb, struct iov_iter *from)
{
	struct file *region = yonder_bound_region(iocb->ki_filp->private_data);
	ssize_t done = region ? yonder_region_write(region, &iocb->ki_pos, from) : -EBADFD;

	if (done <= 0 || !(iocb->ki_flags & IOCB_DSYNC))
		return done;
	return yonder_region_sync(region, iocb->ki_pos - done, iocb->ki_pos) ?: done;
}

static loff_t yonder_llseek(struct file *filp, loff_t offset, int whence)
{
	struct file *region = yonder_bound_region(filp->private_data);

	if (!region)
		return -ESPIPE;
	return fixed_size_llseek(filp, offset, whence,
				 yonder_region_size(yonder_file_region(region)));
}

static int yonder_mmap(struct file *filp, struct vm_area_struct *vma)
{
	struct yonder_file *file = filp->private_data;

	if (yonder_bound_region(file))
		return yonder_region_mmap(file->region, vma);
	return yonder_bound_index(file) ? yonder_records_mmap(file, vma) : -ENODEV;
}

static int yonder_fadvise(struct file *filp, loff_t offset, loff_t len, int advice)
{
	struct file *region = yonder_bound_region(filp->private_data);

	return region ? vfs_fadvise(region, offset, len, advice) : -ESPIPE;
}

static int yonder_fsync(struct file *filp, loff_t start, loff_t end, int datasync)
{
	return file_sync(filp->private_data);
}

static int yonder_flush(struct file *filp, fl_owner_t id)
{
	struct yonder_file *file = filp->private_data;

	/* First, since another file may have the number already. */
	if (yonder_bound_index(file))
		yonder_records_closed(yonder_tree_records(file->index->tree));
	yonder_uring_close(&file->uring, id);
	if (yonder_bound_region(file)) {
		yonder_direct_close(file->region, id);
		return yonder_region_file_flush(file->region);
	}
	return yonder_bound_index(file) ? yonder_submitter_flush(file->submitter) : 0;
}

static int yonder_open(struct inode *inode, struct file *filp)
{
	struct yonder_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file)
		return -ENOMEM;
	file->filp = filp;
	yonder_uring_open(&file->uring);
	mutex_init(&file->lock);
	filp->private_data = file;
	return 0;
}

static int yonder_release(struct inode *inode, struct file *filp)
{
	struct yonder_file *file = filp->private_data;

	if (file->index) {
		yonder_submitter_destroy(file->submitter);
		yonder_object_close(file->index->object);
	}
	if (file->region)
		fput(file->region);
	yonder_drain_end(file->drain);
	yonder_rebalance_end(file->rebalance);
	mutex_destroy(&file->lock);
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
