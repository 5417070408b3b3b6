/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that differs between kernels. The module is written to the newest kernel's
 * interfaces, and this brings them to older ones: under the same name where that
 * can be done, and else as a yonder_ wrapper. probes.c decides each YONDER_HAVE_.
 */
#ifndef _YONDER_COMPAT_H
#define _YONDER_COMPAT_H

#include "found.h"

#include <linux/atomic.h>
#include <linux/blk-mq.h>
#include <linux/fs.h>
#include <linux/io_uring.h>
#include <linux/io_uring_types.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/syscore_ops.h>
#include <linux/timer.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>
#include <linux/writeback.h>

#ifdef YONDER_HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* Timers, work and tracing */

#ifndef YONDER_HAVE_TIMER_DELETE_SYNC
#define timer_delete_sync(timer)		del_timer_sync(timer)
#endif

#ifndef YONDER_HAVE_HRTIMER_SETUP
#define hrtimer_setup(timer, fn, clock, mode) \
	({ hrtimer_init(timer, clock, mode); (timer)->function = (fn); })
#endif

#ifndef YONDER_HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq				system_unbound_wq
#endif

#ifndef YONDER_HAVE_WQ_PERCPU
#define WQ_PERCPU				0
#endif

#ifdef YONDER_HAVE_ASSIGN_STR_FIELD
#define yonder_assign_str(field, source)	__assign_str(field)
#else
#define yonder_assign_str(field, source)	__assign_str(field, source)
#endif

/* Pauses of the whole machine */

/* Defines @name, for register_syscore(), to call @fn() as the machine resumes. */
#ifdef YONDER_HAVE_REGISTER_SYSCORE
#define YONDER_DEFINE_SYSCORE_RESUME(name, fn)					\
static void name##_resume(void *data)						\
{										\
	fn();									\
}										\
static const struct syscore_ops name##_ops = { .resume = name##_resume };	\
static struct syscore name = { .ops = &name##_ops }
#else
#define YONDER_DEFINE_SYSCORE_RESUME(name, fn)	static struct syscore_ops name = { .resume = (fn) }
#define register_syscore(syscore)		register_syscore_ops(syscore)
#define unregister_syscore(syscore)		unregister_syscore_ops(syscore)
#endif

#if defined(CONFIG_X86) && defined(CONFIG_KVM_GUEST)
#include <linux/cc_platform.h>
#include <asm/pvclock.h>
#include <asm/kvmclock.h>

/* The version of a CPU's kvmclock record, or zero if it has none. */
static inline u32 yonder_kvmclock_version(int cpu)
{
	const struct pvclock_vsyscall_time_info *record = per_cpu(hv_clock_per_cpu, cpu);

	return record ? READ_ONCE(record->pvti.version) : 0;
}

/*
 * The page that is an array of the first CPUs' records, which the vDSO shows to all
 * programs too. NULL if there are no records, and an ERR_PTR() if there is no such page.
 */
static inline struct page *yonder_kvmclock_page(void)
{
	struct pvclock_vsyscall_time_info *first = per_cpu(hv_clock_per_cpu, 0), *record;
	int cpu;

	if (!first)
		return NULL;
	if (!PAGE_ALIGNED(first) || cc_platform_has(CC_ATTR_MEM_ENCRYPT))
		return ERR_PTR(-EOPNOTSUPP);
	for_each_possible_cpu(cpu) {
		record = per_cpu(hv_clock_per_cpu, cpu);
		if (cpu < PAGE_SIZE / sizeof(*record) && record && record != first + cpu)
			return ERR_PTR(-EOPNOTSUPP);
	}
	return pfn_to_page(PHYS_PFN(slow_virt_to_phys(first)));
}
#else
static inline u32 yonder_kvmclock_version(int cpu)
{
	return 0;
}

static inline struct page *yonder_kvmclock_page(void)
{
	return NULL;
}
#endif

/* Memory */

/* For a file of shared memory that reserves nothing until it is used. */
#ifdef YONDER_HAVE_SHMEM_VMA_FLAGS
#define YONDER_SHMEM_NORESERVE			mk_vma_flags(VMA_NORESERVE_BIT)
#else
#define YONDER_SHMEM_NORESERVE			VM_NORESERVE
#endif

#ifndef YONDER_HAVE_VFS_MMAP
#define vfs_mmap(file, vma)			call_mmap(file, vma)
#endif

#ifndef YONDER_HAVE_VM_FLAGS_SET
#define vm_flags_clear(vma, flags)		((vma)->vm_flags &= ~(flags))
#define vm_flags_set(vma, flags)		((vma)->vm_flags |= (flags))
#endif

#ifndef YONDER_HAVE_INSERT_MIXED_PFN
#include <linux/pfn_t.h>
#define vmf_insert_mixed(vma, address, pfn)	vmf_insert_mixed(vma, address, pfn_to_pfn_t(pfn))
#endif

#ifndef YONDER_HAVE_DEV_PAGEMAP_PFN
#define get_dev_pagemap(pfn)			get_dev_pagemap(pfn, NULL)
#endif

typedef unsigned long (*yonder_shrink_fn)(struct shrinker *shrinker, struct shrink_control *sc);

/* Registered, or NULL. */
static inline struct shrinker *yonder_shrinker_create(const char *name, yonder_shrink_fn count,
						      yonder_shrink_fn scan)
{
#ifndef YONDER_HAVE_SHRINKER_ALLOC
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);
#else
	struct shrinker *shrinker = shrinker_alloc(0, "%s", name);
#endif

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
	shrinker->seeks = DEFAULT_SEEKS;
#ifndef YONDER_HAVE_SHRINKER_ALLOC
	if (register_shrinker(shrinker, "%s", name)) {
		kfree(shrinker);
		return NULL;
	}
#else
	shrinker_register(shrinker);
#endif
	return shrinker;
}

static inline void yonder_shrinker_destroy(struct shrinker *shrinker)
{
#ifndef YONDER_HAVE_SHRINKER_ALLOC
	unregister_shrinker(shrinker);
	kfree(shrinker);
#else
	shrinker_free(shrinker);
#endif
}

/* Files and the page cache */

#ifndef YONDER_HAVE_SETATTR_IDMAP
#define mnt_idmap				user_namespace
#endif

#ifndef YONDER_HAVE_INODE_JUST_DROP
#define inode_just_drop				generic_delete_inode
#endif

/* Large folios are used only where their size can be capped. */
#ifndef YONDER_HAVE_FOLIO_ORDER_RANGE
#define mapping_set_folio_order_range(mapping, min, max)	do { } while (0)
#endif

#ifndef YONDER_HAVE_FGF_SET_ORDER
#define fgf_set_order(bytes)			0
#endif

/* page_cache_ra_unbounded(), for a caller that does not hold the mapping's invalidate_lock. */
static inline void yonder_read_unbounded(struct readahead_control *rac, unsigned long nr)
{
#ifdef YONDER_HAVE_READAHEAD_CALLER_LOCKS
	filemap_invalidate_lock_shared(rac->mapping);
	page_cache_ra_unbounded(rac, nr, 0);
	filemap_invalidate_unlock_shared(rac->mapping);
#else
	page_cache_ra_unbounded(rac, nr, 0);
#endif
}

/* Starts to write a folio, which is locked, and unlocks it. */
struct yonder_folio_writer {
	void (*write)(struct folio *folio, void *data);
	void *data;
};

#ifdef YONDER_HAVE_WRITEBACK_ITER
static inline int yonder_write_folios(struct address_space *mapping, struct writeback_control *wbc,
				      struct yonder_folio_writer *writer)
{
	struct folio *folio = NULL;
	int err = 0;

	while ((folio = writeback_iter(mapping, wbc, folio, &err)))
		writer->write(folio, writer->data);
	return err;
}
#else
static inline int yonder_write_folio(struct folio *folio, struct writeback_control *wbc, void *arg)
{
	struct yonder_folio_writer *writer = arg;

	writer->write(folio, writer->data);
	return 0;
}

static inline int yonder_write_page(struct page *page, struct writeback_control *wbc, void *arg)
{
	return yonder_write_folio(page_folio(page), wbc, arg);
}

/* The callback took a page until 6.3. */
static inline int yonder_write_folios(struct address_space *mapping, struct writeback_control *wbc,
				      struct yonder_folio_writer *writer)
{
	bool takes_page = __same_type((writepage_t)NULL, &yonder_write_page);

	return write_cache_pages(mapping, wbc, takes_page ? (void *)yonder_write_page :
							    (void *)yonder_write_folio, writer);
}
#endif

/* io_uring */

#ifdef YONDER_HAVE_URING_CMD_H
#include <linux/io_uring/cmd.h>
#endif

/* One of the eight bits that a program cannot set. Here only the driver sets it. */
#ifndef IORING_URING_CMD_REISSUE
#define IORING_URING_CMD_REISSUE		BIT(24)
#endif

/* The descriptor by which a command that is being issued named its file; -1 for a ring's own. */
static inline int yonder_uring_fd(struct io_uring_cmd *cmd)
{
	return cmd_to_io_kiocb(cmd)->flags & REQ_F_FIXED_FILE ? -1 : cmd_to_io_kiocb(cmd)->cqe.fd;
}

#ifdef YONDER_HAVE_URING_CMD_SQE
#define yonder_uring_payload(command)		((const void *)(command)->sqe->cmd)
#else
#define yonder_uring_payload(command)		((command)->cmd)
#endif

#if defined(YONDER_HAVE_URING_CMD_SQE) && !defined(YONDER_HAVE_URING_SQE_COPIED)
#define YONDER_URING_LOSES_SQES			true

/*
 * Linux 6.12 leaves a command that waits in a chain of links in the submission queue.
 * Once the submission has ended, the program is free to put another in its place, and
 * nothing tells whether it has. The queue's head is published as a submission ends.
 */
static inline bool yonder_uring_sqe_lost(struct io_uring_cmd *cmd, unsigned int issue_flags)
{
	struct io_ring_ctx *ctx = cmd_to_io_kiocb(cmd)->ctx;
	size_t nr_sqes = (size_t)ctx->sq_entries << !!(ctx->flags & IORING_SETUP_SQE128);

	if (cmd->sqe < ctx->sq_sqes || cmd->sqe >= ctx->sq_sqes + nr_sqes)
		return false;
	return issue_flags & IO_URING_F_UNLOCKED ||
	       READ_ONCE(ctx->rings->sq.head) == ctx->cached_sq_head;
}
#else
#define YONDER_URING_LOSES_SQES			false
#define yonder_uring_sqe_lost(command, flags)	false
#endif

#ifndef YONDER_HAVE_URING_DONE_NO_RES2
#define io_uring_cmd_done(cmd, ret, flags)	io_uring_cmd_done(cmd, ret, 0, flags)
#endif

/* Defines @name, for io_uring_cmd_complete_in_task(), to call @fn(cmd, issue_flags). */
#ifdef YONDER_HAVE_URING_CMD_FROM_TW
#define YONDER_DEFINE_URING_TASK_WORK(name, fn)					\
static void name(struct io_tw_req req, io_tw_token_t token)			\
{										\
	fn(io_uring_cmd_from_tw(req), IO_URING_CMD_TASK_WORK_ISSUE_FLAGS);	\
}
#else
#define YONDER_DEFINE_URING_TASK_WORK(name, fn)					\
static void name(struct io_uring_cmd *cmd, unsigned int issue_flags)		\
{										\
	fn(cmd, issue_flags);							\
}
#endif

/* The block layer */

#ifdef YONDER_HAVE_BLK_OPEN_GENDISK
#define yonder_blk_opened			struct gendisk
#define yonder_opened_disk(opened)		(opened)
#define YONDER_BLK_RELEASE_ARGS			struct gendisk *gendisk
#else
#define yonder_blk_opened			struct block_device
#define yonder_opened_disk(opened)		((opened)->bd_disk)
#define YONDER_BLK_RELEASE_ARGS			struct gendisk *gendisk, fmode_t mode
#endif

#ifndef YONDER_HAVE_BLK_MODE_T
#define blk_mode_t				fmode_t
#endif

#ifdef YONDER_HAVE_BDEV_MAPPING
#define yonder_bdev_inode(bdev)			((bdev)->bd_mapping->host)
#else
#define yonder_bdev_inode(bdev)			((bdev)->bd_inode)
#endif

#ifdef YONDER_HAVE_SIGNED_REQUEST_NODE
#define yonder_request_node_t			int
#else
#define yonder_request_node_t			unsigned int
#endif

#ifndef YONDER_HAVE_MAP_SG_RQ
#define blk_rq_map_sg(rq, sg)			blk_rq_map_sg((rq)->q, rq, sg)
#endif

#ifndef YONDER_HAVE_MERGE_BY_DEFAULT
static inline int yonder_alloc_merging_tag_set(struct blk_mq_tag_set *tags)
{
	tags->flags |= BLK_MQ_F_SHOULD_MERGE;
	return blk_mq_alloc_tag_set(tags);
}

#define blk_mq_alloc_tag_set(tags)		yonder_alloc_merging_tag_set(tags)
#endif

#ifdef YONDER_HAVE_RQ_LIST
#define yonder_rq_list_t			struct rq_list
#else
#define yonder_rq_list_t			typeof(struct request *)
#endif

/*
 * Take a request that was passed to ->queue_rqs(). Until 6.7 the driver had to enter
 * it in the table of tags. No probe can tell, and it does no harm on later kernels.
 */
static inline struct request *yonder_rq_list_pop(yonder_rq_list_t *list)
{
	struct request *rq = rq_list_pop(list);

	if (rq)
		rq->mq_hctx->tags->rqs[rq->tag] = rq;
	return rq;
}

#ifndef YONDER_HAVE_ALLOC_DISK_LIMITS
static inline struct gendisk *yonder_alloc_limited_disk(struct blk_mq_tag_set *tags,
							struct queue_limits *limits, void *data)
{
	struct gendisk *disk = blk_mq_alloc_disk(tags, data);
	struct request_queue *q;

	if (IS_ERR(disk))
		return disk;
	q = disk->queue;
	blk_queue_logical_block_size(q, limits->logical_block_size);
	blk_queue_physical_block_size(q, limits->physical_block_size);
	blk_queue_chunk_sectors(q, limits->chunk_sectors);
	blk_queue_max_hw_sectors(q, limits->max_hw_sectors);
	blk_queue_max_segments(q, limits->max_segments);
	blk_queue_max_segment_size(q, limits->max_segment_size);
	q->limits.discard_granularity = limits->discard_granularity;
	blk_queue_max_discard_sectors(q, limits->max_hw_discard_sectors);
	blk_queue_max_write_zeroes_sectors(q, limits->max_write_zeroes_sectors);
	return disk;
}

#undef blk_mq_alloc_disk
#define blk_mq_alloc_disk(tags, limits, data)	yonder_alloc_limited_disk(tags, limits, data)
#endif

/* A disk that does not rotate, and has a write cache and FUA; or an ERR_PTR(). */
static inline struct gendisk *yonder_alloc_cached_disk(struct blk_mq_tag_set *tags,
						       struct queue_limits *limits, void *data)
{
#ifdef YONDER_HAVE_LIMITS_FEATURES
	limits->features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
	return blk_mq_alloc_disk(tags, limits, data);
#else
	struct gendisk *disk = blk_mq_alloc_disk(tags, limits, data);

	if (!IS_ERR(disk)) {
		blk_queue_write_cache(disk->queue, true, true);
		blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
	}
	return disk;
#endif
}

#endif /* _YONDER_COMPAT_H */
