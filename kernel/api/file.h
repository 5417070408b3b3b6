/* SPDX-License-Identifier: GPL-2.0-only */
/* Descriptors of /dev/yonder, and the objects that they are bound to. */
#ifndef _YONDER_API_FILE_H
#define _YONDER_API_FILE_H

#include <linux/mutex.h>
#include <linux/yonder.h>

#include "api/uring.h"

/**
 * struct yonder_file - a descriptor
 * @index: NULL until it is bound; published last, and then none of these changes
 * @region: NULL until it is bound to a region; then a file of region/fs/file.h
 * @flags: YONDER_OPEN_* flags
 * @submitter: runs its batches
 * @uring: those of its batches that io_uring has started
 * @filp: the open file
 * @drain: the drain that it is taking step by step, or NULL
 * @drain_addr: the address in the request that began that drain
 * @drain_size: the size in that request
 * @rebalance: the rebalance that it is taking step by step, or NULL
 * @lock: lets one YONDER_IOC_OPEN win, and guards @drain and @rebalance
 */
struct yonder_file {
	struct yonder_index *index;
	struct file *region;
	u32 flags;
	struct yonder_submitter *submitter;
	struct yonder_uring uring;
	struct file *filp;
	struct yonder_drain_ctx *drain;
	char drain_addr[YONDER_ADDR_SIZE];
	u64 drain_size;
	struct yonder_rebalance_ctx *rebalance;
	struct mutex lock;		/* outside every other lock of the module */
};

static inline struct yonder_index *yonder_bound_index(struct yonder_file *file)
{
	/* Pairs with bind_index(). */
	return smp_load_acquire(&file->index);
}

static inline struct file *yonder_bound_region(struct yonder_file *file)
{
	/* Pairs with bind_region(). */
	return smp_load_acquire(&file->region);
}

int yonder_device_register(void);
void yonder_device_unregister(void);

#endif /* _YONDER_API_FILE_H */
