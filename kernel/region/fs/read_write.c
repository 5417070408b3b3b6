// SPDX-License-Identifier: GPL-2.0-only
/* read(2) and write(2): through the page cache, or straight to a stripe that has dax. */

#include <linux/uio.h>
#include <linux/writeback.h>

#include "base/compat.h"
#include "region/deferred.h"
#include "region/fs/private.h"
#include "region/stripe_lock.h"

void yonder_file_read_ahead(struct file *file, pgoff_t index, unsigned long nr,
			    enum yonder_advice advice)
{
	if (advice == YONDER_ADVICE_RANDOM || advice == YONDER_ADVICE_OVERWRITE) {
		yonder_cache_fetch(yonder_file_region(file), index, index + nr - 1);
		return;
	}
	/* To the kernel, a read of more than its read-ahead starts a long sequence. */
	if (advice == YONDER_ADVICE_SEQUENTIAL || advice == YONDER_ADVICE_READ_ONCE)
		nr = YONDER_READ_AHEAD_PAGES + 1;
	if (!yonder_file_is_cached(file, index))
		page_cache_sync_readahead(file->f_mapping, &file->f_ra, file, index, nr);
}

/* Read as far as one piece of advice goes, and YONDER_READ_AHEAD_PAGES at most. */
static ssize_t read_some(struct kiocb *iocb, struct iov_iter *to, u64 size)
{
	struct yonder_region *region = yonder_file_region(iocb->ki_filp);
	struct maple_tree *tree = yonder_file_advice(iocb->ki_filp);
	pgoff_t index = iocb->ki_pos >> PAGE_SHIFT, first, last, stop;
	enum yonder_advice advice = yonder_advice_at(tree, index, &first, &last);
	u64 end = min_t(u64, last, index + YONDER_READ_AHEAD_PAGES - 1) + 1;
	size_t rest = iov_iter_count(to);
	ssize_t done;

	/* The next stripe may have dax. */
	if (yonder_dax_in_use(&region->dax))
		size = min_t(u64, size, iocb->ki_pos + yonder_stripe_left(iocb->ki_pos));
	iov_iter_truncate(to, min(end << PAGE_SHIFT, size) - iocb->ki_pos);
	rest -= iov_iter_count(to);
	stop = DIV_ROUND_UP_ULL(iocb->ki_pos + iov_iter_count(to), PAGE_SIZE);
	yonder_file_read_ahead(iocb->ki_filp, index, stop - index, advice);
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
		if (done == -ENOTBLK)
			done = read_some(&iocb, to, size);
		else if (done > 0)
			iocb.ki_pos += done;
		if (done <= 0)
			break;
	}
	total = iocb.ki_pos - *pos;
	if (!total)
		return yonder_file_error(done);

	/* Only now is it known that no other host could have written meanwhile. */
	done = yonder_file_wait_held(region);
	if (done)
		return done;
	*pos = iocb.ki_pos;
	return total;
}

int yonder_folio_apply_overwrite(struct yonder_region *region, struct folio *folio)
{
	u64 start = folio_pos(folio), end = start + folio_size(folio);
	unsigned int kinds = yonder_advice_on(region, start, end);
	int err;

	VM_WARN_ON_ONCE(!folio_test_locked(folio));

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

struct folio *yonder_file_grab_folio(struct file *file, loff_t pos, size_t len)
{
	struct yonder_region *region = yonder_file_region(file);
	struct address_space *mapping = file->f_mapping;
	struct folio *folio;
	bool locked;
	int err;

	do {
		folio = __filemap_get_folio(mapping, pos >> PAGE_SHIFT,
					    FGP_LOCK | FGP_WRITE | FGP_CREAT | fgf_set_order(len),
					    mapping_gfp_mask(mapping));
		if (IS_ERR_OR_NULL(folio))
			return ERR_PTR(-ENOMEM);
		locked = yonder_stripe_is_locked(region, pos);
		err = locked ? 0 : yonder_folio_apply_overwrite(region, folio);
		if (likely(!locked && !err))
			return folio;
		folio_unlock(folio);
		folio_put(folio);
		if (locked)
			err = yonder_stripe_wait_unlocked(region, pos);
	} while (!err);
	return ERR_PTR(err);
}

/* Unlocks and puts @folio. */
static int fill_folio(struct file *file, struct folio *folio)
{
	int err = file->f_mapping->a_ops->read_folio(file, folio);

	if (!err)
		err = folio_wait_locked_killable(folio);
	if (!err && !folio_test_uptodate(folio))
		err = -EIO;
	folio_put(folio);
	return err == AOP_TRUNCATED_PAGE ? 0 : err;
}

/* Write into one folio, or one stripe that has dax. Zero says to try again. */
static ssize_t write_some(struct file *file, loff_t pos, struct iov_iter *from)
{
	size_t most = YONDER_FOLIO_PAGES * PAGE_SIZE, len, offset, copied;
	struct yonder_region *region = yonder_file_region(file);
	ssize_t done = yonder_dax_copy(region, pos, from, true);
	struct folio *folio;

	if (done > 0)
		return yonder_advice_clear_overwrite(region, pos, pos + done) ?: done;
	if (done == -ENOTBLK)
		done = yonder_deferred_throttle(region, pos);
	if (done)
		return done;

	/* The source may be a mapping of this very folio, so fault with nothing locked. */
	len = min_t(size_t, iov_iter_count(from), most - (pos & (most - 1)));
	len -= fault_in_iov_iter_readable(from, len);
	if (!len)
		return -EFAULT;

	folio = yonder_file_grab_folio(file, pos, len);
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
	if (yonder_just_timed_out(READ_ONCE(open->write_timed_out)) &&
	    yonder_region_try_reach(region, start, NULL, yonder_io_deadline()))
		return -EIO;

	done = yonder_file_wait_held(region);
	while (done >= 0 && iov_iter_count(from)) {
		done = fatal_signal_pending(current) ? -EINTR : write_some(file, *pos, from);
		if (done > 0) {
			*pos += done;
			balance_dirty_pages_ratelimited(file->f_mapping);
		}
		cond_resched();
	}
	if (*pos == start)
		return yonder_file_error(done);
	if (done == -ETIMEDOUT)
		WRITE_ONCE(open->write_timed_out, ktime_get_boottime_ns());
	return *pos - start;
}
