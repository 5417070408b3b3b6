/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A region as a file. A descriptor of /dev/yonder passes its reads, writes and
 * mappings on to one of these, which holds the handle. So the region stays open
 * for as long as any mapping or batch needs it.
 */
#ifndef _YONDER_FS_FILE_H
#define _YONDER_FS_FILE_H

#include <linux/completion.h>
#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/workqueue.h>

#include "region/fs/buffer.h"
#include "region/region.h"

/**
 * struct yonder_region_file - what is behind one such file
 * @handle: on the region
 * @buffers: registered for batches
 * @batches_lock: guards @batches and @batches_awaited; taken with bottom halves off
 * @batches: those under way that no task waits for
 * @batches_awaited: a closer wants an event when the next of them ends
 * @own_advice: the handle's advice, if the file is read-only
 * @overwrite_start: the lowest byte that this file has advised overwriting
 * @overwrite_end: the end of the highest such range; both change under the file's f_lock
 * @write_timed_out: when a write was last cut short by an absent server, or zero
 * @sync_timed_out: when a sync or a close last gave up on such a server, or zero
 * @close_work: closes the handle, once all that was written is stored or lost
 * @lingering: that work has had to wait for a server
 * @closed: the handle is closed
 * @ref: one for that work, and one for the task that may wait for it
 */
struct yonder_region_file {
	struct yonder_region_handle handle;
	struct yonder_buffers buffers;
	spinlock_t batches_lock;	/* innermost */
	struct list_head batches;
	bool batches_awaited;
	struct maple_tree own_advice;
	u64 overwrite_start;
	u64 overwrite_end;
	u64 write_timed_out;
	u64 sync_timed_out;
	struct work_struct close_work;
	bool lingering;
	struct completion closed;
	struct kref ref;
};

static inline struct yonder_region_file *yonder_region_file(struct file *file)
{
	return container_of(file->private_data, struct yonder_region_file, handle);
}

/* Open a region as a file. @flags are those of a handle. May give an ERR_PTR(). */
struct file *yonder_region_file_open(const struct yonder_descriptor *desc, u32 flags, char *why);

ssize_t yonder_region_read(struct file *file, loff_t *pos, struct iov_iter *to);
ssize_t yonder_region_write(struct file *file, loff_t *pos, struct iov_iter *from);

/* For close(2): write back, and report what is unwritten, or was lost since the last sync. */
int yonder_region_file_flush(struct file *file);

/* Map the region into @vma, and make @file the file of @vma. */
int yonder_region_mmap(struct file *file, struct vm_area_struct *vma);

/* Sync, refresh or advise on the bytes from @start up to @end: at least one, all in the region. */
int yonder_region_sync(struct file *file, u64 start, u64 end);
int yonder_region_refresh(struct file *file, u64 start, u64 end);
int yonder_region_advise(struct file *file, u64 start, u64 end, enum yonder_advice advice,
			 char *why);

/* As YONDER_IOC_RESIZE. This host's handles have grown by the time that it returns. */
int yonder_region_resize(const struct yonder_descriptor *desc, u64 size, bool may_shrink,
			 char *why);

/* Copy in a batch that is to go round the page cache. May give an ERR_PTR(). */
struct yonder_direct *yonder_direct_create(struct file *file, struct yonder_io __user *ios, u32 nr);

/* Run @batch, and finish it. After -EINTR, none of its writes can land any more. */
int yonder_direct_run(struct yonder_direct *batch);

/* Start @batch, waiting for no server. @done is called once, in any context. */
void yonder_direct_start(struct yonder_direct *batch, void (*done)(void *arg), void *arg);

/* After @done: give the statuses to the program, if this is one of its tasks, and free it. */
int yonder_direct_finish(struct yonder_direct *batch);

/*
 * @owner closes a descriptor of @file, which is the last that the module hears of it.
 * Wait until the batches that it started can write no more. If it dies, cut them short.
 */
void yonder_direct_close(struct file *file, fl_owner_t owner);

#endif /* _YONDER_FS_FILE_H */
