// SPDX-License-Identifier: GPL-2.0-only
/* Opening a region's file, syncing it, and closing it without losing what was written. */

#include <linux/file.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "cluster/reap.h"
#include "region/deferred.h"
#include "region/fs/private.h"

/* How long the last close waits for work that has stopped moving. */
#define CLOSE_PATIENCE	(5 * HZ)

static int write_back(struct file *file, u64 start, u64 end, u64 deadline)
{
	int err = yonder_cache_write_back_by(yonder_file_region(file), start, end, deadline);

	if (err == -ETIMEDOUT)
		WRITE_ONCE(yonder_region_file(file)->sync_timed_out, ktime_get_boottime_ns());
	return err;
}

int yonder_region_sync(struct file *file, u64 start, u64 end)
{
	struct yonder_region *region = yonder_file_region(file);
	int err, lost;

	if (yonder_region_read_only(region))
		return 0;
	err = write_back(file, start, end, yonder_io_deadline());
	if (!err)
		err = yonder_region_flush(region, yonder_io_deadline());
	if (err == -EINTR)
		return err;
	lost = file_check_and_advance_wb_err(file);
	return lost ? lost : yonder_file_error(err);
}

/*
 * Wait for as long as pages are being written or forgotten; false if that has stopped.
 * Unless it is to @insist, a fatal signal ends the wait too.
 */
static bool wait_worker(struct completion *done, struct address_space *mapping, bool insist)
{
	pgoff_t unwritten = yonder_cache_first_unwritten(mapping), before;
	unsigned long pages;

	/* No new signal reaches an exiting task; one that is pending is another thread's exit(). */
	insist |= !!(current->flags & PF_EXITING);
	do {
		before = unwritten;
		pages = READ_ONCE(mapping->nrpages);
		if (insist ? wait_for_completion_timeout(done, CLOSE_PATIENCE) :
			     wait_for_completion_killable_timeout(done, CLOSE_PATIENCE))
			return true;
		unwritten = yonder_cache_first_unwritten(mapping);
	} while ((unwritten != before && unwritten != ULONG_MAX) ||
		 READ_ONCE(mapping->nrpages) < pages);
	return false;
}

/* A write-back for a task that is dying, and so cannot wait for it killably. */
struct last_write {
	struct work_struct work;
	struct file *file;
	struct completion done;
	struct kref ref;
};

static void last_write_free(struct kref *ref)
{
	struct last_write *last = container_of(ref, struct last_write, ref);

	fput(last->file);
	kfree(last);
}

static void last_write_work(struct work_struct *work)
{
	struct last_write *last = container_of(work, struct last_write, work);
	struct yonder_region *region = yonder_file_region(last->file);

	if (!yonder_cache_write_back_by(region, 0, U64_MAX, 0))
		yonder_region_flush(region, yonder_io_deadline());
	complete(&last->done);
	kref_put(&last->ref, last_write_free);
}

/* Other hosts may write a shared region as soon as this task has been reaped. */
static void write_back_dying(struct file *file)
{
	struct last_write *last = kmalloc(sizeof(*last), GFP_KERNEL | __GFP_NOFAIL);

	INIT_WORK(&last->work, last_write_work);
	last->file = get_file(file);
	init_completion(&last->done);
	kref_init(&last->ref);
	kref_get(&last->ref);
	queue_work(yonder_region_wq, &last->work);
	if (wait_worker(&last->done, file->f_mapping, true))
		flush_work(&last->work); /* Its reference must not outlast the task. */
	else
		WRITE_ONCE(yonder_region_file(file)->sync_timed_out, ktime_get_boottime_ns());
	kref_put(&last->ref, last_write_free);
}

/* A loss is left for the next sync to report too, as this may be a duplicate's close. */
int yonder_region_file_flush(struct file *file)
{
	u64 deadline = yonder_io_deadline();
	int err = -EINTR;

	if (!(file->f_mode & FMODE_WRITE))
		return 0;
	if (yonder_just_timed_out(READ_ONCE(yonder_region_file(file)->sync_timed_out)))
		deadline = yonder_deadline_ms(FOLLOW_UP_MS);
	/* An exiting task hears no error, and no signal could end its wait. */
	if (!(current->flags & PF_EXITING))
		err = write_back(file, 0, U64_MAX, deadline);
	if (err && yonder_dying() && yonder_file_region(file)->shared)
		write_back_dying(file);
	if (err)
		return yonder_file_error(err);
	return filemap_check_wb_err(file->f_mapping, READ_ONCE(file->f_wb_err));
}

int yonder_region_refresh(struct file *file, u64 start, u64 end)
{
	int err = yonder_region_sync(file, start, end);

	if (err)
		return err;
	err = yonder_cache_refresh(yonder_file_region(file), yonder_file_advice(file), start, end);
	return yonder_file_error(err);
}

int yonder_region_advise(struct file *file, u64 start, u64 end, enum yonder_advice advice,
			 char *why)
{
	struct yonder_region_file *open = yonder_region_file(file);

	if (advice == YONDER_ADVICE_OVERWRITE) {
		if (!(file->f_mode & FMODE_WRITE))
			return yonder_why(why, -EBADF, "that advice needs a writable descriptor");
		spin_lock(&file->f_lock);
		open->overwrite_start = min(open->overwrite_start, start);
		open->overwrite_end = max(open->overwrite_end, end);
		spin_unlock(&file->f_lock);
	}
	return yonder_advice_set(yonder_file_region(file), yonder_file_advice(file), start, end,
				 advice);
}

static int region_fsync(struct file *file, loff_t start, loff_t last, int datasync)
{
	return yonder_region_sync(file, start, (u64)last + 1);
}

static void free_open(struct kref *ref)
{
	kfree(container_of(ref, struct yonder_region_file, ref));
}

/* The last writer's handle stays open, and keeps other hosts out, while pages are unwritten. */
static void close_work(struct work_struct *work)
{
	struct yonder_region_file *open = container_of(work, typeof(*open), close_work);
	struct yonder_region *region = open->handle.region;
	bool writer = open->handle.flags & YONDER_OPEN_WRITE;

	if (writer)
		yonder_cache_write_back_by(region, 0, U64_MAX, 0);
	if (!yonder_region_try_close(&open->handle)) {
		if (!open->lingering)
			pr_warn("yonder: '%s' was closed while a server is away; its unwritten pages are kept until that is back\n",
				region->object->desc.info.name);
		open->lingering = true;
		yonder_deferred_queue_after(region, work);
		return;
	}
	if (writer)
		module_put(THIS_MODULE);
	complete(&open->closed);
	kref_put(&open->ref, free_open);
}

/* Takes over the caller's reference. Unloading the module would lose a writer's pages. */
static void start_closing(struct yonder_region_file *open)
{
	if (open->handle.flags & YONDER_OPEN_WRITE)
		__module_get(THIS_MODULE);
	queue_work(yonder_region_wq, &open->close_work);
}

/* A later writer has not agreed to have the rest of a page zeroed. */
static void end_overwrite_advice(struct yonder_region_file *open)
{
	if (!open->overwrite_end)
		return;
	while (yonder_advice_clear_overwrite(open->handle.region, open->overwrite_start,
					     open->overwrite_end))
		memalloc_retry_wait(GFP_NOFS);
}

/* The wait can end early, but never the last writer's write-back. */
static int region_release(struct inode *inode, struct file *file)
{
	struct yonder_region_file *open = yonder_region_file(file);
	bool shared = open->handle.flags & YONDER_OPEN_SHARED;

	yonder_buffers_destroy(&open->buffers);
	mtree_destroy(&open->own_advice);
	end_overwrite_advice(open);
	kref_get(&open->ref);
	start_closing(open);
	if (!yonder_just_timed_out(open->sync_timed_out))
		wait_worker(&open->closed, inode->i_mapping, shared);
	kref_put(&open->ref, free_open);
	return 0;
}

static const struct file_operations region_fops = {
	.owner = THIS_MODULE,
	.mmap = yonder_region_mmap,
	.fsync = region_fsync,
	.release = region_release,
};

struct file *yonder_region_file_open(const struct yonder_descriptor *desc, u32 flags, char *why)
{
	struct yonder_region_file *open = kzalloc(sizeof(*open), GFP_KERNEL_ACCOUNT);
	struct file *file;
	int err;

	if (!open)
		return ERR_PTR(-ENOMEM);
	open->handle.flags = flags;
	yonder_buffers_init(&open->buffers);
	spin_lock_init(&open->batches_lock);
	INIT_LIST_HEAD(&open->batches);
	mt_init_flags(&open->own_advice, MT_FLAGS_USE_RCU);
	open->overwrite_start = U64_MAX;
	INIT_WORK(&open->close_work, close_work);
	init_completion(&open->closed);
	kref_init(&open->ref);
	err = yonder_region_open(&open->handle, desc, why);
	if (err) {
		kfree(open);
		return ERR_PTR(err);
	}
	file = yonder_cache_open(open->handle.region, flags & YONDER_OPEN_WRITE, &region_fops);
	if (IS_ERR(file)) {
		start_closing(open);
		return file;
	}
	open->handle.advice = &open->own_advice;
	if (flags & YONDER_OPEN_WRITE)
		open->handle.advice = &open->handle.region->advice;
	file->private_data = &open->handle;
	return file;
}
