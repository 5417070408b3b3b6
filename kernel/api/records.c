// SPDX-License-Identifier: GPL-2.0-only
/*
 * Showing a program an index's record cache. Each mapping is handed over to a file
 * of shared memory, so that it keeps neither the descriptor nor the module in use.
 */
#include <linux/cred.h>
#include <linux/file.h>

#include "api/index.h"
#include "api/ioctl.h"
#include "base/clock.h"
#include "base/compat.h"

/* The gets of a write-back descriptor must look in its buffer first. */
static struct yonder_records *records_of(struct yonder_file *file)
{
	return file->flags & YONDER_OPEN_WRITE_BACK ? NULL : yonder_tree_records(file->index->tree);
}

int yonder_ioctl_records(struct yonder_file *file, struct yonder_records_info *info)
{
	struct page *pages[YONDER_CLOCK_PAGES];
	unsigned int nr = yonder_clock_pages(pages);
	int err;

	if (!records_of(file) || !nr)
		return -EOPNOTSUPP;
	err = yonder_records_describe(records_of(file), info);
	info->size[YONDER_RECORDS_CLOCK] = nr * PAGE_SIZE;
	return err;
}

static int map_clock(struct vm_area_struct *vma)
{
	struct page *pages[YONDER_CLOCK_PAGES];
	unsigned int nr = yonder_clock_pages(pages);
	struct file *empty;
	int err;

	if (vma_pages(vma) != nr)
		return -ESTALE;
	for (unsigned int i = 0; i < nr; i++) {
		err = vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE, pages[i]);
		if (err)
			return err;
	}

	empty = yonder_area_file("yonder-clock", 0);
	if (IS_ERR(empty))
		return PTR_ERR(empty);
	vma_set_file(vma, empty);
	fput(empty);
	return 0;
}

static int map_area(struct yonder_records *records, u32 part, struct vm_area_struct *vma)
{
	const struct yonder_records_map *map;
	struct file *area = NULL, *shown;
	int err;

	rcu_read_lock();
	map = yonder_records_map(records);
	if (map && map->areas[part].size == vma->vm_end - vma->vm_start)
		area = get_file(map->areas[part].file);
	rcu_read_unlock();
	if (!area)
		return -ESTALE;

	/* remap_file_pages() maps a file anew, with all the rights that it was opened with. */
	shown = dentry_open(&area->f_path, O_LARGEFILE |
			    (part == YONDER_RECORDS_HINTS ? O_RDWR : O_RDONLY), current_cred());
	fput(area);
	if (IS_ERR(shown))
		return PTR_ERR(shown);

	vma->vm_pgoff = 0;
	vma_set_file(vma, shown);
	err = vfs_mmap(shown, vma);
	fput(shown);
	return err;
}

int yonder_records_mmap(struct yonder_file *file, struct vm_area_struct *vma)
{
	u32 part = 0;

	while (part < YONDER_RECORDS_PARTS &&
	       vma->vm_pgoff != YONDER_RECORDS_OFFSET(part) / PAGE_SIZE)
		part++;
	if (part == YONDER_RECORDS_PARTS || !records_of(file))
		return -ENODEV;
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	if (part != YONDER_RECORDS_HINTS) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP | VM_NOHUGEPAGE);
	if (part == YONDER_RECORDS_CLOCK)
		return map_clock(vma);
	return map_area(records_of(file), part, vma);
}
