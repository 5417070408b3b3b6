// SPDX-License-Identifier: GPL-2.0-only

#include "admin/catalog.h"
#include "api/manage.h"
#include "api/perm.h"
#include "api/region.h"
#include "base/compat.h"
#include "region/fs/direct.h"
#include "region/fs/file.h"
#include "region/task/task.h"

static_assert(YONDER_REGION_STAT_NR <= YONDER_STAT_SLOTS);

static int check_size(u64 size, char *why)
{
	if (size && size <= YONDER_REGION_SIZE_MAX)
		return 0;
	return yonder_why(why, size ? -EFBIG : -EINVAL, "a region has from 1 byte to %llu TiB",
			  YONDER_REGION_SIZE_MAX >> 40);
}

int yonder_api_region_create(struct yonder_descriptor *desc, struct yonder_create *create)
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

int yonder_api_region_resize(struct yonder_resize *resize)
{
	struct yonder_descriptor desc;

	if (resize->flags & ~YONDER_RESIZE_SHRINK || !yonder_is_zero(resize->reserved))
		return -EINVAL;
	return check_size(resize->size, resize->why) ?:
	       yonder_catalog_find(resize->name, YONDER_KIND_REGION, &desc, resize->why) ?:
	       yonder_catalog_need_home(&desc, resize->why) ?:
	       yonder_perm_access(&desc.info, MAY_WRITE, resize->why) ?:
	       yonder_region_resize(&desc, resize->size, resize->flags & YONDER_RESIZE_SHRINK,
				    resize->why);
}

static int ioctl_span(struct file *region, unsigned int cmd, struct yonder_span *span)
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
	return cmd == YONDER_IOC_FLUSH ? yonder_region_sync(region, span->offset, end) :
					 yonder_region_refresh(region, span->offset, end);
}

static int ioctl_buffer(struct file *region, bool add, struct yonder_buffer *buffer)
{
	struct yonder_buffers *buffers = &yonder_region_file(region)->buffers;

	if (!yonder_is_zero(buffer->reserved))
		return -EINVAL;
	return add ? yonder_buffer_add(buffers, buffer->addr, buffer->len, buffer->why) :
		     yonder_buffer_remove(buffers, buffer->addr, buffer->why);
}

static int ioctl_run(struct file *region, struct yonder_run_task *run)
{
	if (!yonder_is_zero(run->reserved) || !memchr(run->task, 0, sizeof(run->task)) ||
	    run->args_len > sizeof(run->args) || (run->args_len && run->args[run->args_len - 1]))
		return -EINVAL;
	return yonder_region_run_task(region, run);
}

static int ioctl_stats(struct file *region, struct yonder_stats *stats)
{
	unsigned int i;

	for (i = 0; i < YONDER_REGION_STAT_NR; i++)
		stats->counter[i] = yonder_region_counter(yonder_file_region(region), i);
	return 0;
}

int yonder_api_region_ioctl(struct file *region, unsigned int cmd, void *arg)
{
	if (!region)
		return -EBADFD;
	if (cmd == YONDER_IOC_STATS)
		return ioctl_stats(region, arg);
	if (cmd == YONDER_IOC_RUN)
		return ioctl_run(region, arg);
	if (cmd == YONDER_IOC_REGISTER || cmd == YONDER_IOC_UNREGISTER)
		return ioctl_buffer(region, cmd == YONDER_IOC_REGISTER, arg);
	return ioctl_span(region, cmd, arg);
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

int yonder_api_region_submit(struct file *region, const struct yonder_submit *submit,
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
