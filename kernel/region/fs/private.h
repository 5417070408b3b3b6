/* SPDX-License-Identifier: GPL-2.0-only */
/* What the operations of a region's file share. */
#ifndef _YONDER_FS_PRIVATE_H
#define _YONDER_FS_PRIVATE_H

#include "base/deadline.h"
#include "region/cache.h"
#include "region/fs/file.h"

/* A call that follows a time-out this closely does not wait for io_timeout again. */
#define FOLLOW_UP_MS	500

/* The error that a file operation gives for @err: programs that use files expect only EIO. */
static inline int yonder_file_error(int err)
{
	return err >= 0 || err == -EINTR || err == -ENOMEM || err == -EPERM || err == -EFAULT ?
	       err : -EIO;
}

static inline bool yonder_just_timed_out(u64 when)
{
	return unlikely(when) && ktime_get_boottime_ns() - when < FOLLOW_UP_MS * NSEC_PER_MSEC;
}

static inline int yonder_file_wait_held(struct yonder_region *region)
{
	if (likely(yonder_region_held(region)))
		return 0;
	return yonder_file_error(yonder_region_wait_held(region, yonder_io_deadline()));
}

static inline bool yonder_file_is_cached(struct file *file, pgoff_t index)
{
	void *entry = xa_load(&file->f_mapping->i_pages, index);

	return entry && !xa_is_value(entry);
}

/* Start reading the @nr pages at @index, and what @advice says will follow. */
void yonder_file_read_ahead(struct file *file, pgoff_t index, unsigned long nr,
			    enum yonder_advice advice);

/* The folio at @pos, locked and free to be written, but perhaps not up to date; or an ERR_PTR(). */
struct folio *yonder_file_grab_folio(struct file *file, loff_t pos, size_t len);

/* Locked @folio is about to be written. If all of it is to be overwritten, zero it unread. */
int yonder_folio_apply_overwrite(struct yonder_region *region, struct folio *folio);

/*
 * The rest is for the stripes that have dax. Each function fails with -ENOTBLK if the byte
 * concerned is to be reached through the page cache, and otherwise like yonder_object_reach().
 */

/* Copy at least one byte, and at most the rest of the stripe. Returns how many. */
ssize_t yonder_dax_copy(struct yonder_region *region, u64 offset, struct iov_iter *iter,
			bool write);
/* Map the page of a fault read-only, and the rest of its stripe. */
int yonder_dax_fault(struct yonder_region *region, struct vm_fault *vmf);
/* Note that the page at @offset is about to be made writable. */
int yonder_dax_mkwrite(struct yonder_region *region, u64 offset);

#endif /* _YONDER_FS_PRIVATE_H */
