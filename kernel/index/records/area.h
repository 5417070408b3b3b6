/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Memory that the module shares with programs: a file of shared memory, of which
 * an area pins the start and maps it in the kernel. Programs map the file itself,
 * so their mappings hold neither an index nor the module.
 *
 * To resize an area is to make another on the same file, and then release the old.
 */
#ifndef _YONDER_RECORDS_AREA_H
#define _YONDER_RECORDS_AREA_H

#include <linux/sizes.h>
#include <linux/types.h>

#define YONDER_AREA_MAX	SZ_2G

struct yonder_area {
	void *base;		/* NULL if @size is zero */
	u32 size;		/* in whole pages */
	struct file *file;
	struct page **pages;
};

int yonder_areas_init(void);
void yonder_areas_exit(void);

/* A new file of shared memory, with no pages yet. */
struct file *yonder_area_file(const char *name, loff_t size);

/* Make an area on the file of @old or, if that is NULL, a new one. New pages are zeroed. */
int yonder_area_init(struct yonder_area *area, const struct yonder_area *old, u32 size);

/* Free what the file has past its first @keep bytes. Programs then read zeros there. */
void yonder_area_release(struct yonder_area *area, u32 keep);

#endif /* _YONDER_RECORDS_AREA_H */
