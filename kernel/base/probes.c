// SPDX-License-Identifier: GPL-2.0-only
/*
 * What compat.h needs to know of a kernel. Vendors backport as they please, so a
 * version number cannot tell. Kbuild compiles each PROBE_NAME section on its own,
 * and defines YONDER_HAVE_NAME if the compiler accepts it.
 *
 * Each section uses one interface as the newest kernel has it, and its comment
 * names the mainline release that brought that. None of this is in the module.
 */

/* With no section chosen, this must compile. A change in these headers repeats the probes. */
#ifndef YONDER_PROBING
#include <linux/blk-mq.h>
#include <linux/io_uring.h>
#include <linux/memremap.h>
#include <linux/pagemap.h>
#include <linux/writeback.h>
#endif

#define PROBE(...)	static inline void probe(__VA_ARGS__)

#ifdef PROBE_TIMER_DELETE_SYNC	/* 6.2 */
#include <linux/timer.h>
PROBE(struct timer_list *timer) { timer_delete_sync(timer); }
#endif

#ifdef PROBE_SETATTR_IDMAP	/* 6.3 */
#include <linux/fs.h>
PROBE(const struct inode_operations *ops, struct mnt_idmap *map) { ops->setattr(map, NULL, NULL); }
#endif

#ifdef PROBE_VM_FLAGS_SET	/* 6.3 */
#include <linux/mm.h>
PROBE(struct vm_area_struct *vma) { vm_flags_set(vma, VM_MIXEDMAP); }
#endif

#ifdef PROBE_URING_CMD_SQE	/* 6.4 */
#include <linux/io_uring.h>
#if __has_include("linux/io_uring/cmd.h")
#include <linux/io_uring/cmd.h>
#endif
PROBE(struct io_uring_cmd *cmd) { cmd->sqe = NULL; }
#endif

#ifdef PROBE_BLK_OPEN_GENDISK	/* 6.5 */
#include <linux/blkdev.h>
PROBE(const struct block_device_operations *ops, struct gendisk *disk) { ops->open(disk, 0); }
#endif

#ifdef PROBE_BLK_MODE_T		/* 6.5 */
#include <linux/blkdev.h>
PROBE(blk_mode_t mode) { }
#endif

#ifdef PROBE_FGF_SET_ORDER	/* 6.6 */
#include <linux/pagemap.h>
PROBE(void) { fgf_set_order(PAGE_SIZE); }
#endif

#ifdef PROBE_SHRINKER_ALLOC	/* 6.7 */
#include <linux/atomic.h>
#include <linux/shrinker.h>
PROBE(void) { shrinker_register(shrinker_alloc(0, "probe")); }
#endif

#ifdef PROBE_URING_CMD_H	/* 6.8 */
#include <linux/io_uring/cmd.h>
#endif

#ifdef PROBE_ALLOC_DISK_LIMITS	/* 6.9 */
#include <linux/blk-mq.h>
PROBE(struct queue_limits *limits) { blk_mq_alloc_disk(NULL, limits, NULL); }
#endif

#ifdef PROBE_BDEV_MAPPING	/* 6.10 */
#include <linux/blkdev.h>
PROBE(struct block_device *bdev) { bdev->bd_mapping = NULL; }
#endif

#ifdef PROBE_WRITEBACK_ITER	/* 6.10 */
#include <linux/writeback.h>
PROBE(int *err) { writeback_iter(NULL, NULL, NULL, err); }
#endif

#ifdef PROBE_ASSIGN_STR_FIELD	/* 6.10 */
#include <linux/stringify.h>
#include <trace/stages/stage6_event_callback.h>
PROBE(const char **text) { *text = __stringify(__assign_str(field)); }
#endif

#ifdef PROBE_LIMITS_FEATURES	/* 6.11 */
#include <linux/blkdev.h>
PROBE(struct queue_limits *limits) { limits->features = BLK_FEAT_WRITE_CACHE; }
#endif

#ifdef PROBE_LINUX_UNALIGNED_H	/* 6.12 */
#include <linux/unaligned.h>
#endif

#ifdef PROBE_FOLIO_ORDER_RANGE	/* 6.12 */
#include <linux/pagemap.h>
PROBE(struct address_space *mapping) { mapping_set_folio_order_range(mapping, 0, 0); }
#endif

#ifdef PROBE_HRTIMER_SETUP	/* 6.13 */
#include <linux/hrtimer.h>
PROBE(struct hrtimer *timer) { hrtimer_setup(timer, NULL, CLOCK_BOOTTIME, HRTIMER_MODE_ABS); }
#endif

#ifdef PROBE_RQ_LIST		/* 6.13 */
#include <linux/blk-mq.h>
PROBE(struct blk_mq_ops *ops, struct rq_list *list) { ops->queue_rqs(list); }
#endif

#ifdef PROBE_MERGE_BY_DEFAULT	/* 6.14 */
#include <linux/blk-mq.h>
/* The name is free only where the flag has gone. */
enum { BLK_MQ_F_SHOULD_MERGE };
#endif

#ifdef PROBE_MAP_SG_RQ		/* 6.15 */
#include <linux/blk-mq.h>
PROBE(struct request *rq, struct scatterlist *sg) { blk_rq_map_sg(rq, sg); }
#endif

#ifdef PROBE_INSERT_MIXED_PFN	/* 6.17 */
#include <linux/mm.h>
PROBE(unsigned long pfn) { vmf_insert_mixed(NULL, 0, pfn); }
#endif

#ifdef PROBE_SYSTEM_DFL_WQ	/* 6.17 */
#include <linux/workqueue.h>
PROBE(struct work_struct *work) { queue_work(system_dfl_wq, work); }
#endif

#ifdef PROBE_WQ_PERCPU		/* 6.17 */
#include <linux/workqueue.h>
PROBE(unsigned int *flags) { *flags = WQ_PERCPU; }
#endif

#ifdef PROBE_URING_SQE_COPIED	/* 6.17 */
#include <linux/io_uring_types.h>
PROBE(u64 *flags) { *flags = (__force u64)REQ_F_SQE_COPIED; }
#endif

#ifdef PROBE_INODE_JUST_DROP	/* 6.18 */
#include <linux/fs.h>
PROBE(struct inode *inode) { inode_just_drop(inode); }
#endif

#ifdef PROBE_DEV_PAGEMAP_PFN	/* 6.18 */
#include <linux/memremap.h>
PROBE(unsigned long pfn) { get_dev_pagemap(pfn); }
#endif

#ifdef PROBE_URING_DONE_NO_RES2	/* 6.18 */
#include <linux/io_uring/cmd.h>
PROBE(struct io_uring_cmd *cmd) { io_uring_cmd_done(cmd, 0, 0); }
#endif

#ifdef PROBE_URING_CMD_FROM_TW	/* 6.19 */
#include <linux/io_uring/cmd.h>
PROBE(struct io_tw_req *req) { io_uring_cmd_from_tw(*req); }
#endif

#ifdef PROBE_READAHEAD_CALLER_LOCKS	/* by 7.3 */
#include <linux/fsverity.h>
/* No declaration shows who locks, so this looks for the user that the change was made for. */
PROBE(struct fsverity_operations *ops) { ops->readahead_merkle_tree = NULL; }
#endif

#ifdef PROBE_SIGNED_REQUEST_NODE	/* by 7.3 */
#include <linux/blk-mq.h>
PROBE(struct blk_mq_ops *ops, int (*init)(struct blk_mq_tag_set *, struct request *,
					  unsigned int, int)) { ops->init_request = init; }
#endif

#ifdef PROBE_REGISTER_SYSCORE	/* 6.19 */
#include <linux/syscore_ops.h>
PROBE(struct syscore *syscore) { register_syscore(syscore); }
#endif

#ifdef PROBE_VFS_MMAP	/* 6.17 */
#include <linux/fs.h>
PROBE(struct file *file, struct vm_area_struct *vma) { vfs_mmap(file, vma); }
#endif

#ifdef PROBE_SHMEM_VMA_FLAGS	/* by 7.3 */
#include <linux/shmem_fs.h>
PROBE(void) { shmem_file_setup("", 0, mk_vma_flags(VMA_NORESERVE_BIT)); }
#endif
