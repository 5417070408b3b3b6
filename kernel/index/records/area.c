// SPDX-License-Identifier: GPL-2.0-only
#include <linux/file.h>
#include <linux/mount.h>
#include <linux/shmem_fs.h>
#include <linux/vmalloc.h>

#include "base/compat.h"
#include "index/records/area.h"

/* A cache can do without, and its pages cannot move. */
#define AREA_GFP	(GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN)

/* The kernel's own tmpfs may round each area up to huge pages, which no budget counts. */
static struct vfsmount *areas_mount;

static int area_map(struct yonder_area *area, u32 size)
{
	u32 nr = size / PAGE_SIZE;

	area->pages = kvmalloc_array(nr, sizeof(*area->pages), GFP_KERNEL | __GFP_NOWARN);
	if (!area->pages)
		return -ENOMEM;
	for (u32 i = 0; i < nr; i++) {
		area->pages[i] = shmem_read_mapping_page_gfp(area->file->f_mapping, i, AREA_GFP);
		if (IS_ERR(area->pages[i]))
			return PTR_ERR(area->pages[i]);
		area->size += PAGE_SIZE;
		/* shmem_enabled=force overrides any mount. */
		if (PageCompound(area->pages[i]))
			return -ENOMEM;
		cond_resched();
	}
	area->base = vmap(area->pages, nr, VM_MAP, PAGE_KERNEL);
	return area->base ? 0 : -ENOMEM;
}

struct file *yonder_area_file(const char *name, loff_t size)
{
	return shmem_file_setup_with_mnt(areas_mount, name, size, YONDER_SHMEM_NORESERVE);
}

int yonder_area_init(struct yonder_area *area, const struct yonder_area *old, u32 size)
{
	/* The file keeps its size, so that no mapping of it ever gives SIGBUS. */
	struct file *file = old ? get_file(old->file) :
				  yonder_area_file("yonder-records", YONDER_AREA_MAX);
	int err;

	if (IS_ERR(file))
		return PTR_ERR(file);
	*area = (struct yonder_area){ .file = file };
	err = size ? area_map(area, size) : 0;
	if (err)
		yonder_area_release(area, old ? old->size : 0);
	return err;
}

void yonder_area_release(struct yonder_area *area, u32 keep)
{
	if (area->base)
		vunmap(area->base);
	for (u32 i = 0; i < area->size / PAGE_SIZE; i++)
		put_page(area->pages[i]);
	kvfree(area->pages);
	/* This unmaps each page from all programs before it frees it. */
	shmem_truncate_range(file_inode(area->file), keep, -1);
	fput(area->file);
}

int yonder_areas_init(void)
{
	struct file_system_type *tmpfs = get_fs_type("tmpfs");
	char options[] = "huge=never";

	if (!tmpfs)
		return -ENODEV;
	areas_mount = vfs_kern_mount(tmpfs, SB_KERNMOUNT, tmpfs->name, options);
	return PTR_ERR_OR_ZERO(areas_mount);
}

/* A program that still maps a file keeps the mount. */
void yonder_areas_exit(void)
{
	kern_unmount(areas_mount);
}
