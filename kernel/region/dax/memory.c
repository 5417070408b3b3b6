// SPDX-License-Identifier: GPL-2.0-only

#include <linux/file.h>
#include <linux/memremap.h>
#include <linux/mman.h>
#include <linux/scatterlist.h>
#include <linux/shmem_fs.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/why.h"
#include "region/dax/memory.h"

/* The strictest that a device can ask of a mapping. */
#define DEVICE_ALIGN	SZ_1G

/* Adjacent pages of a device. The reference to @pgmap keeps the device from going. */
struct pfn_range {
	u64 end;
	unsigned long pfn;
	struct dev_pagemap *pgmap;
};

static u64 memory_size(const struct yonder_dax_memory *memory)
{
	if (IS_DAX(file_inode(memory->file)))
		return memory->nr_ranges ? memory->ranges[memory->nr_ranges - 1].end : 0;
	return i_size_read(file_inode(memory->file));
}

/* A device names its pages to nothing but a fault. -EFAULT past its end. */
static int find_page(struct file *file, u64 offset, unsigned long *pfn)
{
	u64 start = round_down(offset, (u64)DEVICE_ALIGN);
	unsigned long addr = vm_mmap(file, 0, DEVICE_ALIGN, PROT_READ, MAP_SHARED, start);
	struct page *page;
	int got;

	if (IS_ERR_VALUE(addr))
		return addr;
	got = get_user_pages_fast(addr + (offset - start), 1, 0, &page);
	vm_munmap(addr, DEVICE_ALIGN);
	if (got <= 0)
		return got ?: -EFAULT;
	*pfn = page_to_pfn(page);
	put_page(page);
	return 0;
}

/* A device is made of the ranges of its page map, less what describes them. */
static int add_pfn_range(struct yonder_dax_memory *memory)
{
	struct pfn_range *ranges, new = { .end = memory_size(memory) };
	int i, err = find_page(memory->file, new.end, &new.pfn);

	if (err)
		return err;
	ranges = krealloc_array(memory->ranges, memory->nr_ranges + 1, sizeof(*ranges), GFP_KERNEL);
	if (!ranges)
		return -ENOMEM;
	memory->ranges = ranges;
	new.pgmap = get_dev_pagemap(new.pfn);
	if (!new.pgmap)
		return -ENODEV;

	for (i = 0; i < new.pgmap->nr_range; i++) {
		const struct range *range = &new.pgmap->ranges[i];

		if (PFN_PHYS(new.pfn) >= range->start && PFN_PHYS(new.pfn) <= range->end) {
			new.end += range->end + 1 - PFN_PHYS(new.pfn);
			ranges[memory->nr_ranges++] = new;
			return 0;
		}
	}
	put_dev_pagemap(new.pgmap);
	return -ENODEV;
}

int yonder_dax_memory_open(struct yonder_dax_memory *memory, struct file *file, char *why)
{
	struct inode *inode = file_inode(file);
	int err = 0;

	*memory = (struct yonder_dax_memory) { .file = get_file(file) };
	if (IS_ENABLED(CONFIG_HIGHMEM) || !IS_ENABLED(CONFIG_ARCH_HAS_PTE_SPECIAL))
		return yonder_why(why, -EOPNOTSUPP, "this kind of CPU has no load/store access");
	if (S_ISCHR(inode->i_mode) ? !IS_DAX(inode) : !shmem_mapping(file->f_mapping))
		return yonder_why(why, -EMEDIUMTYPE,
				  "the store must be a device-dax device, or a file of shared memory");
	if (~file->f_mode & (FMODE_READ | FMODE_WRITE))
		return yonder_why(why, -EBADF, "the store must be open for reading and writing");

	while (IS_DAX(inode) && !err)
		err = add_pfn_range(memory);
	if (!err || (err == -EFAULT && memory->nr_ranges))
		return 0;
	return yonder_why(why, err, "cannot map the device (%pe)", ERR_PTR(err));
}

void yonder_dax_memory_close(struct yonder_dax_memory *memory)
{
	while (memory->nr_ranges--)
		put_dev_pagemap(memory->ranges[memory->nr_ranges].pgmap);
	kfree(memory->ranges);
	fput(memory->file);
}

static void put_pages(struct page **pages, u32 nr, bool written)
{
	while (nr--) {
		if (written)
			set_page_dirty_lock(pages[nr]);
		put_page(pages[nr]);
		cond_resched();
	}
	kvfree(pages);
}

static struct page **get_pages(struct address_space *mapping, pgoff_t first, u32 nr)
{
	struct page **pages = kvmalloc_array(nr, sizeof(*pages), GFP_KERNEL);
	struct page *page;
	u32 i;

	if (!pages)
		return ERR_PTR(-ENOMEM);
	for (i = 0; i < nr; i++) {
		page = shmem_read_mapping_page(mapping, first + i);
		if (IS_ERR(page)) {
			put_pages(pages, i, false);
			return ERR_CAST(page);
		}
		pages[i] = page;
		cond_resched();
	}
	return pages;
}

int yonder_dax_pin(struct yonder_dax_pages *pinned, struct yonder_dax_memory *memory, u64 offset,
		   u32 size)
{
	u64 end = memory_size(memory);
	struct page **pages = NULL;

	if (!PAGE_ALIGNED(offset | size) || offset > end || size > end - offset)
		return -ERANGE;
	if (!memory->nr_ranges)
		pages = get_pages(memory->file->f_mapping, PHYS_PFN(offset), PHYS_PFN(size));
	if (IS_ERR(pages))
		return PTR_ERR(pages);
	*pinned = (struct yonder_dax_pages) { memory, offset, size, pages };
	return 0;
}

void yonder_dax_unpin(struct yonder_dax_pages *pinned, bool written)
{
	if (pinned->pages)
		put_pages(pinned->pages, PHYS_PFN(pinned->size), written);
	*pinned = (struct yonder_dax_pages) {};
}

struct page *yonder_dax_page(const struct yonder_dax_pages *pinned, u32 within)
{
	u64 offset = pinned->offset + within, start = 0;
	const struct pfn_range *range;

	if (pinned->pages)
		return pinned->pages[PHYS_PFN(within)];
	for (range = pinned->memory->ranges; offset >= range->end; range++)
		start = range->end;
	return pfn_to_page(range->pfn + PHYS_PFN(offset - start));
}

void *yonder_dax_address(const struct yonder_dax_pages *pinned, u32 within)
{
	return page_address(yonder_dax_page(pinned, within)) + offset_in_page(within);
}

/* With no @buf, writes zeros. */
static void copy_buffer(const struct yonder_dax_pages *pinned, u32 within, void *buf, u32 len,
			bool write)
{
	u32 done, part;

	for (done = 0; done < len; done += part) {
		void *bytes = yonder_dax_address(pinned, within + done);

		part = min_t(u32, len - done, PAGE_SIZE - offset_in_page(bytes));
		if (!buf)
			memset(bytes, 0, part);
		else if (write)
			memcpy(bytes, buf + done, part);
		else
			memcpy(buf + done, bytes, part);
	}
}

void yonder_dax_copy_sg(const struct yonder_dax_pages *pinned, u32 within, u32 len,
			struct scatterlist *sg, u32 nents, bool write)
{
	struct sg_mapping_iter miter;
	u32 part;

	if (!sg) {
		copy_buffer(pinned, within, NULL, len, true);
		return;
	}
	sg_miter_start(&miter, sg, nents,
		       SG_MITER_ATOMIC | (write ? SG_MITER_FROM_SG : SG_MITER_TO_SG));
	for (; len && sg_miter_next(&miter); len -= part, within += part) {
		part = min_t(size_t, miter.length, len);
		copy_buffer(pinned, within, miter.addr, part, write);
	}
	sg_miter_stop(&miter);
}
