/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A region as a file. A descriptor of /dev/yonder passes its reads, writes and
 * mappings on to one of these, which holds the handle. So the region stays open
 * for as long as any mapping or batch needs it.
 */
#ifndef _YONDER_REGION_FILE_H
#define _YONDER_REGION_FILE_H

#include <linux/fs.h>

#include "region/buffer.h"
#include "region/region.h"

struct yonder_region_file {
	struct yonder_handle handle;
	struct yonder_buffers buffers;
};

static inline struct yonder_region_file *yonder_region_file(struct file *file)
{
	return file->private_data;
}

static inline struct yonder_region *yonder_file_region(struct file *file)
{
	return yonder_region_file(file)->handle.region;
}

/* @flags are those of a handle. May give an ERR_PTR(). */
struct file *yonder_region_file_open(const struct yonder_descriptor *desc, u32 flags, char *why);

ssize_t yonder_region_read(struct file *file, loff_t *pos, struct iov_iter *to);
ssize_t yonder_region_write(struct file *file, loff_t *pos, struct iov_iter *from);

/* Makes @file the file of @vma. */
int yonder_region_mmap(struct file *file, struct vm_area_struct *vma);

/* These take the bytes from @start up to @end, which are some, and within the region. */
int yonder_region_sync(struct file *file, u64 start, u64 end);
int yonder_region_refresh(struct file *file, u64 start, u64 end);
int yonder_region_advise(struct file *file, u64 start, u64 end, enum yonder_advice advice,
			 char *why);

#endif /* _YONDER_REGION_FILE_H */
