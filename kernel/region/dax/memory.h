/* SPDX-License-Identifier: GPL-2.0-only */
/* The pages behind a file of shared memory, or a device-dax device. */
#ifndef _YONDER_DAX_MEMORY_H
#define _YONDER_DAX_MEMORY_H

#include <linux/types.h>

struct file;
struct page;
struct scatterlist;

/* An open store. Only a device has @ranges. */
struct yonder_dax_memory {
	struct file *file;
	u32 nr_ranges;
	struct pfn_range *ranges;
};

/* Pages that stay in place. A device's all do, so only shared memory has @pages. */
struct yonder_dax_pages {
	struct yonder_dax_memory *memory;
	u64 offset;
	u32 size;
	struct page **pages;
};

/* Open the store in @file, briefly using the caller's address space. Close it even on failure. */
int yonder_dax_memory_open(struct yonder_dax_memory *memory, struct file *file, char *why);
void yonder_dax_memory_close(struct yonder_dax_memory *memory);

/* Pin bytes of @memory, which must outlast the pin. -ERANGE unless they are whole pages in it. */
int yonder_dax_pin(struct yonder_dax_pages *pinned, struct yonder_dax_memory *memory, u64 offset,
		   u32 size);
/* Unpin the pages, if they are pinned. With @written, make them dirty. */
void yonder_dax_unpin(struct yonder_dax_pages *pinned, bool written);

/* Where byte @within is. Both work in any context; the address is good to the end of its page. */
struct page *yonder_dax_page(const struct yonder_dax_pages *pinned, u32 within);
void *yonder_dax_address(const struct yonder_dax_pages *pinned, u32 within);

/* Copy @len bytes at @within to @sg or, with @write, from it. With no @sg, write zeros. */
void yonder_dax_copy_sg(const struct yonder_dax_pages *pinned, u32 within, u32 len,
			struct scatterlist *sg, u32 nents, bool write);

#endif /* _YONDER_DAX_MEMORY_H */
