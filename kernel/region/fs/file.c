// SPDX-License-Identifier: GPL-2.0-only

#include <linux/file.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/uio.h>
#include <linux/writeback.h>

#include "base/compat.h"
#include "base/deadline.h"
#include "cluster/reap.h"
#include "region/cache.h"
#include "region/deferred.h"
#include "region/fs/dax.h"
#include "region/fs/file.h"

/* How far behind a fault pages that are to be read once may still be in use. */
#define STILL_IN_USE	(YONDER_STRIPE / PAGE_SIZE)

/* How long the last close waits for work that has stopped moving. */
#define CLOSE_PATIENCE	(5 * HZ)
#define CLOSE_RETRY	(HZ / 10)

/* A call that follows a time-out this closely does not wait for io_timeout again. */
#define FOLLOW_UP_MS	500

/* Programs that know only files know only EIO. */
static int file_error(int err)
{
	return err >= 0 || err == -EINTR || err == -ENOMEM || err == -EPERM || err == -EFAULT ?
	       err : -EIO;
}

static bool just_happened(u64 when)
{
	return unlikely(when) && ktime_get_boottime_ns() - when < FOLLOW_UP_MS * NSEC_PER_MSEC;
}

static int wait_held(struct yonder_region *region)
{
	if (likely(yonder_region_held(region)))
		return 0;
	return file_error(yonder_region_wait_held(region, yonder_io_deadline()));
}

static bool cached(struct file *file, pgoff_t index)
{
	void *entry = xa_load(&file->f_mapping->i_pages, index);

	return entry && !xa_is_value(entry);
}

/* Start on the @nr pages at @index, and on what @advice says will follow. */
static void read_ahead(struct file *file, pgoff_t index, unsigned long nr,
		       enum yonder_advice advice)
{
	if (advice == YONDER_ADVICE_RANDOM || advice == YONDER_ADVICE_OVERWRITE) {
		yonder_cache_fetch(yonder_file_region(file), index, index + nr - 1);
		return;
	}
	/* More than a window is taken for the start of a long run. */
	if (advice == YONDER_ADVICE_SEQUENTIAL || advice == YONDER_ADVICE_READ_ONCE)
		nr = YONDER_READ_AHEAD_PAGES + 1;
	if (!cached(file, index))
		page_cache_sync_readahead(file->f_mapping, &file->f_ra, file, index, nr);
}

/* Read as far as one piece of advice goes, and a window at most. */
static ssize_t read_some(struct kiocb *iocb, struct iov_iter *to, u64 size)
{
	struct yonder_region *region = yonder_file_region(iocb->ki_filp);
	struct maple_tree *tree = yonder_file_advice(iocb->ki_filp);
	pgoff_t index = iocb->ki_pos >> PAGE_SHIFT, first, last, stop;
	enum yonder_advice advice = yonder_advice_at(tree, index, &first, &last);
	u64 end = min_t(u64, last, index + YONDER_READ_AHEAD_PAGES - 1) + 1;
	size_t rest = iov_iter_count(to);
	ssize_t done;

	/* The next stripe may be near. */
	if (yonder_region_has_dax(region))
		size = min_t(u64, size, iocb->ki_pos + yonder_stripe_left(iocb->ki_pos));
	iov_iter_truncate(to, min(end << PAGE_SHIFT, size) - iocb->ki_pos);
	rest -= iov_iter_count(to);
	stop = DIV_ROUND_UP_ULL(iocb->ki_pos + iov_iter_count(to), PAGE_SIZE);
	read_ahead(iocb->ki_filp, index, stop - index, advice);
	done = filemap_read(iocb, to, 0);
	iov_iter_reexpand(to, iov_iter_count(to) + rest);
	if (advice != YONDER_ADVICE_READ_ONCE || done <= 0)
		return done;

	/* A folio goes as a whole, so wait until the largest would have been read. */
	stop = iocb->ki_pos >> PAGE_SHIFT;
	if (iocb->ki_pos == yonder_region_size(region))
		stop++;
	else if (stop <= last)
		stop = round_down(stop, YONDER_FOLIO_PAGES);
	first = round_down(index, YONDER_FOLIO_PAGES);
	if (first < stop)
		yonder_cache_drop_read_once(region, tree, first, stop - 1);
	return done;
}

ssize_t yonder_region_read(struct file *file, loff_t *pos, struct iov_iter *to)
{
	struct yonder_region *region = yonder_file_region(file);
	u64 size = yonder_region_size(region);
	ssize_t done = 0, total;
	struct kiocb iocb;

	init_sync_kiocb(&iocb, file);
	iocb.ki_pos = *pos;
	while (iov_iter_count(to) && iocb.ki_pos < size) {
		done = yonder_dax_copy(region, iocb.ki_pos, to, false);
		if (done == -EREMOTE)
			done = read_some(&iocb, to, size);
		else if (done > 0)
			iocb.ki_pos += done;
		if (done <= 0)
			break;
	}
	total = iocb.ki_pos - *pos;
	if (!total)
		return file_error(done);

	/* Only now is it known that no other host could have written meanwhile. */
	done = wait_held(region);
	if (done)
		return done;
	*pos = iocb.ki_pos;
	return total;
}

/* Unlocks and puts @folio if it has to wait: -EAGAIN then says to find it again. */
static int yield_to_stripe_lock(struct yonder_region *region, struct folio *folio)
{
	u64 offset = folio_pos(folio);

	if (likely(!yonder_stripe_is_locked(region, offset)))
		return 0;
	folio_unlock(folio);
	folio_put(folio);
	return yonder_stripe_wait_unlocked(region, offset) ?: -EAGAIN;
}

/* With @folio locked. If nobody wants what the server has, it becomes zeros unread. */
static int apply_overwrite_advice(struct yonder_region *region, struct folio *folio)
{
	u64 start = folio_pos(folio), end = start + folio_size(folio);
	unsigned int kinds = yonder_advice_on(region, start, end);
	int err;

	if (likely(!(kinds & BIT(YONDER_ADVICE_OVERWRITE))))
		return 0;
	err = yonder_advice_clear_overwrite(region, start, end);
	if (err || kinds != BIT(YONDER_ADVICE_OVERWRITE) || folio_test_uptodate(folio))
		return err;
	folio_zero_segment(folio, 0, folio_size(folio));
	folio_mark_uptodate(folio);
	folio_mark_dirty(folio);
	yonder_region_count(region, YONDER_REGION_STAT_PAGES_SPARED, folio_nr_pages(folio));
	return 0;
}

/* The folio at @pos, locked and free to be written, but perhaps not up to date. */
static struct folio *grab_folio(struct file *file, loff_t pos, size_t len)
{
	struct yonder_region *region = yonder_file_region(file);
	struct address_space *mapping = file->f_mapping;
	struct folio *folio;
	int err;

	do {
		folio = __filemap_get_folio(mapping, pos >> PAGE_SHIFT,
					    FGP_LOCK | FGP_WRITE | FGP_CREAT | fgf_set_order(len),
					    mapping_gfp_mask(mapping));
		if (IS_ERR_OR_NULL(folio))
			return ERR_PTR(-ENOMEM);
		err = yield_to_stripe_lock(region, folio);
	} while (err == -EAGAIN);
	if (err)
		return ERR_PTR(err);

	err = apply_overwrite_advice(region, folio);
	if (!err)
		return folio;
	folio_unlock(folio);
	folio_put(folio);
	return ERR_PTR(err);
}

/* Unlocks and puts @folio. */
static int fill_folio(struct file *file, struct folio *folio)
{
	int err = file->f_mapping->a_ops->read_folio(file, folio);

	if (!err)
		err = folio_wait_locked_killable(folio) ?: folio_test_uptodate(folio) ? 0 : -EIO;
	folio_put(folio);
	return err == AOP_TRUNCATED_PAGE ? 0 : err;
}

/* Write into one folio, or one stripe that is near. Zero says to try again. */
static ssize_t write_some(struct file *file, loff_t pos, struct iov_iter *from)
{
	size_t most = YONDER_FOLIO_PAGES * PAGE_SIZE, len, offset, copied;
	struct yonder_region *region = yonder_file_region(file);
	ssize_t done = yonder_dax_copy(region, pos, from, true);
	struct folio *folio;

	if (done > 0)
		return yonder_advice_clear_overwrite(region, pos, pos + done) ?: done;
	if (done == -EREMOTE)
		done = yonder_deferred_throttle(region, pos);
	if (done)
		return done;

	/* The source may be a mapping of this very folio, so fault with nothing locked. */
	len = min_t(size_t, iov_iter_count(from), most - (pos & (most - 1)));
	len -= fault_in_iov_iter_readable(from, len);
	if (!len)
		return -EFAULT;

	folio = grab_folio(file, pos, len);
	if (IS_ERR(folio))
		return PTR_ERR(folio);
	offset = offset_in_folio(folio, pos);
	len = min(len, folio_size(folio) - offset);
	if (!folio_test_uptodate(folio) && len < folio_size(folio))
		return fill_folio(file, folio);

	pagefault_disable();
	copied = copy_page_from_iter(folio_page(folio, 0), offset, len, from);
	pagefault_enable();
	flush_dcache_folio(folio);
	if (copied < len && !folio_test_uptodate(folio)) {
		iov_iter_revert(from, copied);
		return fill_folio(file, folio);
	}
	folio_mark_uptodate(folio);
	folio_mark_dirty(folio);
	folio_unlock(folio);
	folio_put(folio);
	return copied;
}

ssize_t yonder_region_write(struct file *file, loff_t *pos, struct iov_iter *from)
{
	struct yonder_region_file *open = yonder_region_file(file);
	struct yonder_region *region = yonder_file_region(file);
	u64 start = *pos, end = start + iov_iter_count(from);
	ssize_t done;

	if (!(file->f_mode & FMODE_WRITE))
		return -EBADF;
	if (start == end)
		return 0;
	if (end > yonder_region_size(region))
		return -EFBIG;
	if (yonder_advice_on(region, start, end) & BIT(YONDER_ADVICE_IMMUTABLE))
		return -EPERM;
	/* The write before this one returned a count, and left its error to be told now. */
	if (just_happened(READ_ONCE(open->write_timed_out)) &&
	    yonder_region_try_reach(region, start, &(struct yonder_unreachable){},
				    yonder_io_deadline()))
		return -EIO;

	done = wait_held(region);
	while (done >= 0 && iov_iter_count(from)) {
		done = fatal_signal_pending(current) ? -EINTR : write_some(file, *pos, from);
		if (done > 0) {
			*pos += done;
			balance_dirty_pages_ratelimited(file->f_mapping);
		}
		cond_resched();
	}
	if (*pos == start)
		return file_error(done);
	if (done == -ETIMEDOUT)
		WRITE_ONCE(open->write_timed_out, ktime_get_boottime_ns());
	return *pos - start;
}

/* A killed task must get an error, or its copy_from_user() would fault for ever. */
static vm_fault_t fault_result(int err)
{
	return !err || err == -EAGAIN ? VM_FAULT_NOPAGE : vmf_error(err);
}

static enum yonder_advice fault_advice(struct vm_fault *vmf)
{
	struct maple_tree *tree = yonder_file_advice(vmf->vma->vm_file);
	pgoff_t first, last;
	enum yonder_advice advice = yonder_advice_at(tree, vmf->pgoff, &first, &last);

	if (advice == YONDER_ADVICE_NORMAL && vmf->vma->vm_flags & VM_RAND_READ)
		return YONDER_ADVICE_RANDOM;
	if (advice == YONDER_ADVICE_NORMAL && vmf->vma->vm_flags & VM_SEQ_READ)
		return YONDER_ADVICE_SEQUENTIAL;
	return advice;
}

/* Left to itself, filemap_fault() would fetch a whole window around each miss. */
static vm_fault_t region_fault(struct vm_fault *vmf)
{
	struct file *file = vmf->vma->vm_file;
	struct yonder_region *region = yonder_file_region(file);
	enum yonder_advice advice = fault_advice(vmf);
	pgoff_t index = vmf->pgoff;
	vm_fault_t major = 0;
	struct folio *folio;
	int err;

	if ((u64)index << PAGE_SHIFT >= yonder_region_size(region))
		return VM_FAULT_SIGBUS;
	err = yonder_dax_fault(region, vmf);
	if (err != -EREMOTE)
		return fault_result(err);
	err = wait_held(region);
	if (err)
		return fault_result(err);

	if (advice == YONDER_ADVICE_READ_ONCE && index > STILL_IN_USE)
		yonder_cache_drop_read_once(region, yonder_file_advice(file),
					    index - min(index, 4 * YONDER_READ_AHEAD_PAGES),
					    index - STILL_IN_USE);

	if (advice == YONDER_ADVICE_OVERWRITE && vmf->flags & FAULT_FLAG_WRITE &&
	    vmf->vma->vm_flags & VM_SHARED) {
		folio = grab_folio(file, (u64)index << PAGE_SHIFT, PAGE_SIZE);
		if (IS_ERR(folio))
			return fault_result(PTR_ERR(folio));
		folio_unlock(folio);
		folio_put(folio);
	} else if (!cached(file, index)) {
		count_vm_event(PGMAJFAULT);
		major = VM_FAULT_MAJOR;
		read_ahead(file, index, 1, advice);
	}
	return filemap_fault(vmf) | major;
}

static vm_fault_t region_map_pages(struct vm_fault *vmf, pgoff_t first, pgoff_t last)
{
	if (!yonder_region_held(yonder_file_region(vmf->vma->vm_file)))
		return 0;
	return filemap_map_pages(vmf, first, last);
}

static vm_fault_t region_page_mkwrite(struct vm_fault *vmf)
{
	struct file *file = vmf->vma->vm_file;
	struct yonder_region *region = yonder_file_region(file);
	struct folio *folio = page_folio(vmf->page);
	u64 offset = (u64)vmf->pgoff << PAGE_SHIFT;
	int err = wait_held(region);

	if (!err)
		err = yonder_deferred_throttle(region, offset);
	if (!err)
		err = folio_lock_killable(folio);
	if (err)
		return fault_result(err);
	if (yonder_stripe_is_locked(region, offset)) {
		folio_unlock(folio);
		return fault_result(yonder_stripe_wait_unlocked(region, offset));
	}

	if (folio->mapping != file->f_mapping)
		err = -EAGAIN;
	else if (yonder_advice_on(region, offset, offset + 1) & BIT(YONDER_ADVICE_IMMUTABLE))
		err = -EPERM;
	else
		err = apply_overwrite_advice(region, folio);
	if (err) {
		folio_unlock(folio);
		return fault_result(err);
	}
	folio_mark_dirty(folio);
	return VM_FAULT_LOCKED;
}

static vm_fault_t region_pfn_mkwrite(struct vm_fault *vmf)
{
	struct yonder_region *region = yonder_file_region(vmf->vma->vm_file);
	u64 offset = (u64)vmf->pgoff << PAGE_SHIFT;
	int err = yonder_dax_mkwrite(region, offset);

	if (err == -EREMOTE)
		return VM_FAULT_NOPAGE;
	if (!err && yonder_advice_on(region, offset, offset + 1) & BIT(YONDER_ADVICE_IMMUTABLE))
		err = -EPERM;
	err = err ?: yonder_advice_clear_overwrite(region, offset, offset + 1);
	return err ? fault_result(err) : 0;
}

static void region_vma_close(struct vm_area_struct *vma)
{
	yonder_cache_drop_read_once(yonder_file_region(vma->vm_file),
				    yonder_file_advice(vma->vm_file),
				    vma->vm_pgoff, vma->vm_pgoff + vma_pages(vma) - 1);
}

static const struct vm_operations_struct region_vm_ops = {
	.close = region_vma_close,
	.fault = region_fault,
	.map_pages = region_map_pages,
	.page_mkwrite = region_page_mkwrite,
	.pfn_mkwrite = region_pfn_mkwrite,
};

/* As with a file, a mapping may reach past the end, and gives SIGBUS there until it has grown. */
int yonder_region_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_SHARED && !(file->f_mode & FMODE_WRITE)) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	/* Not VM_PFNMAP: other stripes may be far, and these may become so. */
	if (yonder_region_has_dax(yonder_file_region(file)))
		vm_flags_set(vma, VM_MIXEDMAP);
	if (vma->vm_file != file)
		vma_set_file(vma, file);
	vma->vm_ops = &region_vm_ops;
	return 0;
}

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
	int err;

	if (yonder_region_read_only(region))
		return 0;
	err = write_back(file, start, end, yonder_io_deadline()) ?:
	      yonder_region_flush(region, yonder_io_deadline());
	if (err == -EINTR)
		return err;
	return file_check_and_advance_wb_err(file) ?: file_error(err);
}

/*
 * No new signal reaches a task that is exiting, and one that is pending only means
 * that another thread has called exit().
 */
static long wait_worker_once(struct completion *done, bool insist)
{
	if (insist || current->flags & PF_EXITING)
		return wait_for_completion_timeout(done, CLOSE_PATIENCE);
	return wait_for_completion_killable_timeout(done, CLOSE_PATIENCE);
}

/*
 * Wait for as long as pages are being written or forgotten; false if that has stopped.
 * Unless it is to @insist, a fatal signal ends the wait too.
 */
static bool wait_worker(struct completion *done, struct address_space *mapping, bool insist)
{
	pgoff_t unwritten = yonder_cache_first_unwritten(mapping), before;
	unsigned long pages;

	do {
		before = unwritten;
		pages = READ_ONCE(mapping->nrpages);
		if (wait_worker_once(done, insist))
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
	if (just_happened(READ_ONCE(yonder_region_file(file)->sync_timed_out)))
		deadline = yonder_deadline_ms(FOLLOW_UP_MS);
	/* An exiting task hears no error, and no signal could end its wait. */
	if (!(current->flags & PF_EXITING))
		err = write_back(file, 0, U64_MAX, deadline);
	if (err && yonder_dying() && yonder_file_region(file)->shared)
		write_back_dying(file);
	if (err)
		return file_error(err);
	return filemap_check_wb_err(file->f_mapping, READ_ONCE(file->f_wb_err));
}

int yonder_region_refresh(struct file *file, u64 start, u64 end)
{
	return yonder_region_sync(file, start, end) ?:
	       file_error(yonder_cache_refresh(yonder_file_region(file), yonder_file_advice(file),
					       start, end));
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
	struct yonder_region_file *open = container_of(work, typeof(*open), close_work.work);
	struct yonder_region *region = open->handle.region;
	bool writer = open->handle.flags & YONDER_OPEN_WRITE;

	if (writer)
		yonder_cache_write_back_by(region, 0, U64_MAX, 0);
	if (!yonder_region_try_close(&open->handle)) {
		if (!open->lingering)
			pr_warn("yonder: '%s' was closed while a server is away; its unwritten pages are kept until that is back\n",
				region->object->desc.info.name);
		open->lingering = true;
		queue_delayed_work(yonder_region_wq, &open->close_work, CLOSE_RETRY);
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
	queue_delayed_work(yonder_region_wq, &open->close_work, 0);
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
	if (!just_happened(open->sync_timed_out))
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
	INIT_DELAYED_WORK(&open->close_work, close_work);
	init_completion(&open->closed);
	kref_init(&open->ref);
	err = yonder_region_open(&open->handle, desc, why);
	if (err)
		goto free_open;
	file = yonder_cache_open(open->handle.region, flags & YONDER_OPEN_WRITE, &region_fops);
	if (IS_ERR(file)) {
		start_closing(open);
		return file;
	}
	open->advice = flags & YONDER_OPEN_WRITE ? &open->handle.region->advice : &open->own_advice;
	file->private_data = open;
	return file;

free_open:
	kfree(open);
	return ERR_PTR(err);
}
