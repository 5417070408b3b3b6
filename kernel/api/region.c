// SPDX-License-Identifier: GPL-2.0-only

#include <linux/file.h>

#include "admin/catalog.h"
#include "api/args.h"
#include "api/ioctl.h"
#include "base/compat.h"
#include "region/fs/file.h"
#include "region/task/task.h"

static int check_size(u64 size, char *why)
{
	if (size && size <= YONDER_REGION_SIZE_MAX)
		return 0;
	return yonder_why(why, size ? -EFBIG : -EINVAL, "a region has from 1 byte to %llu TiB",
			  YONDER_REGION_SIZE_MAX >> 40);
}

int yonder_region_create(struct yonder_descriptor *desc, struct yonder_create *create)
{
	struct yonder_descriptor other;
	int err = check_size(create->size, create->why);

	if (err)
		return err;
	if (create->lease_policy)
		return yonder_why(create->why, -EINVAL, "only indexes have a lease policy");
	if (create->apart_from[0]) {
		err = yonder_catalog_find(create->apart_from, YONDER_KIND_REGION, &other,
					  create->why);
		if (err)
			return err;
		desc->apart_from = other.info.id;
	}
	if (create->flags & YONDER_CREATE_SWAP)
		desc->info.flags = YONDER_OBJECT_SWAP | YONDER_OBJECT_PINNED;
	desc->info.kind = YONDER_KIND_REGION;
	desc->info.size = create->size;
	desc->stripe = YONDER_STRIPE;
	return yonder_catalog_create(desc, create->on, NULL, create->why);
}

int yonder_ioctl_resize(struct yonder_resize *resize)
{
	struct yonder_descriptor desc;
	int err;

	if (resize->flags & ~YONDER_RESIZE_SHRINK || !yonder_is_zero(resize->reserved))
		return -EINVAL;
	err = check_size(resize->size, resize->why);
	if (err)
		return err;
	err = yonder_find_for_use(resize->name, YONDER_KIND_REGION, MAY_WRITE, &desc, resize->why);
	if (err)
		return err;
	return yonder_region_resize(&desc, resize->size, resize->flags & YONDER_RESIZE_SHRINK,
				    resize->why);
}

int yonder_ioctl_span(struct file *region, unsigned int cmd, struct yonder_span *span)
{
	u64 size = yonder_region_size(yonder_file_region(region));
	u64 end = span->len ? span->offset + span->len : size;

	if (span->reserved || (span->advice && cmd != YONDER_IOC_ADVISE))
		return -EINVAL;
	if (span->advice > YONDER_ADVICE_OVERWRITE)
		return yonder_why(span->why, -EINVAL, "%u is no advice", span->advice);
	if (span->offset > size || span->len > size - span->offset)
		return yonder_why(span->why, -ERANGE,
				  "the range reaches past the end of the region, at %llu", size);
	if (span->offset == end)
		return 0;

	if (cmd == YONDER_IOC_ADVISE)
		return yonder_region_advise(region, span->offset, end, span->advice, span->why);
	if (cmd == YONDER_IOC_FLUSH)
		return yonder_region_sync(region, span->offset, end);
	return yonder_region_refresh(region, span->offset, end);
}

int yonder_ioctl_buffer(struct file *region, unsigned int cmd, struct yonder_buffer *buffer)
{
	struct yonder_buffers *buffers = &yonder_region_file(region)->buffers;

	if (!yonder_is_zero(buffer->reserved))
		return -EINVAL;
	if (cmd == YONDER_IOC_REGISTER)
		return yonder_buffer_add(buffers, buffer->addr, buffer->len, buffer->why);
	return yonder_buffer_remove(buffers, buffer->addr, buffer->why);
}

int yonder_ioctl_run(struct file *region, struct yonder_run_task *run)
{
	if (!yonder_is_zero(run->reserved) || !memchr(run->task, 0, sizeof(run->task)) ||
	    run->args_len > sizeof(run->args) || (run->args_len && run->args[run->args_len - 1]))
		return -EINVAL;
	return yonder_region_run_task(region, run);
}

int yonder_ioctl_copy(struct yonder_file *file, struct yonder_copy_range *copy)
{
	struct file *source;
	int err = -EBADFD;

	if (copy->reserved || !yonder_is_zero(copy->reserved2))
		return -EINVAL;
	source = fget(copy->source);
	if (!source)
		return -EBADF;
	if (source->f_op == file->filp->f_op && yonder_bound_region(source->private_data))
		err = yonder_region_copy_range(file->region,
					       yonder_bound_region(source->private_data),
					       copy);
	fput(source);
	return err;
}

static struct yonder_direct **batch_of(struct io_uring_cmd *cmd)
{
	return (struct yonder_direct **)cmd->pdu;
}

static void uring_finish(struct io_uring_cmd *cmd, unsigned int issue_flags)
{
	io_uring_cmd_done(cmd, yonder_direct_finish(*batch_of(cmd)), issue_flags);
}

YONDER_DEFINE_URING_TASK_WORK(uring_task_work, uring_finish)

static void uring_done(void *cmd)
{
	io_uring_cmd_complete_in_task(cmd, uring_task_work);
}

int yonder_region_submit(struct file *region, const struct yonder_submit *submit,
			 struct io_uring_cmd *cmd)
{
	struct yonder_direct *batch;

	batch = yonder_direct_create(region, u64_to_user_ptr(submit->ops), submit->nr);
	if (IS_ERR(batch))
		return PTR_ERR(batch);
	if (!cmd)
		return yonder_direct_run(batch);
	*batch_of(cmd) = batch;
	yonder_direct_start(batch, uring_done, cmd);
	return -EIOCBQUEUED;
}
