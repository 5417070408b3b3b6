// SPDX-License-Identifier: GPL-2.0-only
/* mmap(2), and the faults that follow it. */

#include <linux/mm.h>

#include "base/compat.h"
#include "region/deferred.h"
#include "region/fs/private.h"
#include "region/stripe_lock.h"

/* How far behind a fault pages that are to be read once may still be in use. */
#define STILL_IN_USE	(YONDER_STRIPE / PAGE_SIZE)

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

/* Left to itself, filemap_fault() would fetch all of its read-ahead around each miss. */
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
	if (err != -ENOTBLK)
		return fault_result(err);
	err = yonder_file_wait_held(region);
	if (err)
		return fault_result(err);

	if (advice == YONDER_ADVICE_READ_ONCE && index > STILL_IN_USE)
		yonder_cache_drop_read_once(region, yonder_file_advice(file),
					    index - min(index, 4 * YONDER_READ_AHEAD_PAGES),
					    index - STILL_IN_USE);

	if (advice == YONDER_ADVICE_OVERWRITE && vmf->flags & FAULT_FLAG_WRITE &&
	    vmf->vma->vm_flags & VM_SHARED) {
		folio = yonder_file_grab_folio(file, (u64)index << PAGE_SHIFT, PAGE_SIZE);
		if (IS_ERR(folio))
			return fault_result(PTR_ERR(folio));
		folio_unlock(folio);
		folio_put(folio);
	} else if (!yonder_file_is_cached(file, index)) {
		count_vm_event(PGMAJFAULT);
		major = VM_FAULT_MAJOR;
		yonder_file_read_ahead(file, index, 1, advice);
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
	int err = yonder_file_wait_held(region);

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
		err = yonder_folio_apply_overwrite(region, folio);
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

	if (err == -ENOTBLK)
		return VM_FAULT_NOPAGE;
	if (!err && yonder_advice_on(region, offset, offset + 1) & BIT(YONDER_ADVICE_IMMUTABLE))
		err = -EPERM;
	if (!err)
		err = yonder_advice_clear_overwrite(region, offset, offset + 1);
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
	/* Not VM_PFNMAP: other stripes may be cached, and these may lose their dax. */
	if (yonder_dax_in_use(&yonder_file_region(file)->dax))
		vm_flags_set(vma, VM_MIXEDMAP);
	if (vma->vm_file != file)
		vma_set_file(vma, file);
	vma->vm_ops = &region_vm_ops;
	return 0;
}
