// SPDX-License-Identifier: GPL-2.0-only
/* Reading, writing and mapping the stripes of a region that have dax. */

#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "base/compat.h"
#include "region/fs/private.h"

/* The dax mapping of byte @offset, with the gate entered; or an ERR_PTR(). */
static struct yonder_dax_mapping *enter(struct yonder_region *region, u64 offset, u32 *within)
{
	u64 deadline = yonder_io_deadline();
	struct yonder_backoff backoff = YONDER_BACKOFF(deadline);
	struct yonder_dax_mapping *dmap;
	struct yonder_link *home;
	bool tried = false;
	u32 nr;
	int err;

	while (!(err = yonder_object_enter(region->object, deadline, &home))) {
		nr = yonder_region_segment_at(region, offset, within);
		dmap = yonder_dax_find(&region->dax, nr);
		if (!IS_ERR_OR_NULL(dmap))
			return dmap;
		yonder_object_leave(region->object);
		if (!dmap)
			return ERR_PTR(-ENOTBLK);

		/* A refused or slow MAP, or a lack of memory, ends with no event. */
		err = tried ? yonder_backoff(&backoff) : 0;
		if (!err)
			err = yonder_dax_try_open(&region->dax, nr, deadline, deadline);
		if (err && err != -EAGAIN)
			break;
		tried = true;
	}
	return ERR_PTR(err);
}

static size_t copy_iter(struct yonder_dax_mapping *dmap, u32 within, size_t len,
			struct iov_iter *iter, bool write)
{
	size_t done = 0, part, copied;
	void *bytes;

	do {
		bytes = yonder_dax_address(&dmap->pages, within + done);
		part = min_t(size_t, len - done, PAGE_SIZE - offset_in_page(bytes));
		copied = write ? copy_from_iter(bytes, part, iter) :
				 copy_to_iter(bytes, part, iter);
		done += copied;
	} while (copied == part && done < len);
	return done;
}

/*
 * Zero says to try again. The program's pages may be a mapping of this very region,
 * so they fault outside the gate.
 */
static ssize_t try_copy(struct yonder_region *region, u64 offset, struct iov_iter *iter, bool write)
{
	size_t done, len = min_t(u64, iov_iter_count(iter), yonder_stripe_left(offset));
	struct yonder_dax_mapping *dmap;
	u32 within;
	bool valid;

	len = min_t(u64, len, yonder_region_size(region) - offset);
	dmap = enter(region, offset, &within);
	if (IS_ERR(dmap))
		return PTR_ERR(dmap);
	pagefault_disable();
	done = copy_iter(dmap, within, len, iter, write);
	pagefault_enable();
	valid = yonder_dax_valid(dmap);
	yonder_object_leave(region->object);

	if (unlikely(!valid)) {
		iov_iter_revert(iter, done);
		return 0;
	}
	yonder_region_count(region, YONDER_REGION_STAT_BYTES_COPIED, done);
	if (done)
		return done;
	done = write ? fault_in_iov_iter_readable(iter, len) :
		       fault_in_iov_iter_writeable(iter, len);
	return done == len ? -EFAULT : 0;
}

ssize_t yonder_dax_copy(struct yonder_region *region, u64 offset, struct iov_iter *iter,
			bool write)
{
	ssize_t done;

	if (!yonder_dax_in_use(&region->dax))
		return -ENOTBLK;
	do {
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
		done = try_copy(region, offset, iter, write);
	} while (!done);
	return done;
}

/*
 * The entries are special: they count no reference, and nobody can pin their
 * pages. So once they are gone, nothing on this host leads to the store.
 */
int yonder_dax_fault(struct yonder_region *region, struct vm_fault *vmf)
{
	const pgoff_t stripe = PHYS_PFN(YONDER_STRIPE);
	struct vm_area_struct *vma = vmf->vma;
	pgoff_t index, first = max(round_down(vmf->pgoff, stripe), vma->vm_pgoff);
	pgoff_t end = min3(round_down(vmf->pgoff, stripe) + stripe, vma->vm_pgoff + vma_pages(vma),
			   (pgoff_t)PFN_UP(yonder_region_size(region)));
	struct yonder_dax_mapping *dmap;
	vm_fault_t result = 0;
	u32 within;

	if (!yonder_dax_in_use(&region->dax))
		return -ENOTBLK;
	dmap = enter(region, PFN_PHYS(first), &within);
	if (IS_ERR(dmap))
		return PTR_ERR(dmap);
	/* Page tables take memory, which nobody may wait for inside the gate. */
	yonder_dax_hold(dmap);
	yonder_object_leave(region->object);
	for (index = first; index < end && !(result & VM_FAULT_ERROR); index++, within += PAGE_SIZE)
		result = vmf_insert_mixed(vma, vma->vm_start + PFN_PHYS(index - vma->vm_pgoff),
					  page_to_pfn(yonder_dax_page(&dmap->pages, within)));
	yonder_dax_release(dmap);

	if (result & VM_FAULT_ERROR)
		return result & VM_FAULT_OOM ? -ENOMEM : -EIO;
	yonder_region_count(region, YONDER_REGION_STAT_PAGES_MAPPED, end - first);
	return 0;
}

/* If the entry was for an earlier dax mapping, it has gone by now, and the caller checks that. */
int yonder_dax_mkwrite(struct yonder_region *region, u64 offset)
{
	u32 within;
	struct yonder_dax_mapping *dmap = enter(region, offset, &within);

	if (IS_ERR(dmap))
		return PTR_ERR(dmap);
	WRITE_ONCE(dmap->stored, true);
	yonder_object_leave(region->object);
	return 0;
}
