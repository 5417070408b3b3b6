/* SPDX-License-Identifier: GPL-2.0-only */
/* All that differs between the supported kernels. No other file tests a version. */
#ifndef _YONDER_COMPAT_H
#define _YONDER_COMPAT_H

#include <linux/atomic.h>
#include <linux/blk-mq.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#include <asm/unaligned.h>
#else
#include <linux/unaligned.h>
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define yonder_assign_str(field, source)	__assign_str(field, source)
#else
#define yonder_assign_str(field, source)	__assign_str(field)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define yonder_idmap				user_namespace
#define yonder_wb_page				page
#define yonder_wb_folio(unit)			page_folio(unit)
#define yonder_vm_flags_clear(vma, flags)	((vma)->vm_flags &= ~(flags))
#define yonder_vm_flags_set(vma, flags)		((vma)->vm_flags |= (flags))
#else
#define yonder_idmap				mnt_idmap
#define yonder_wb_page				folio
#define yonder_wb_folio(unit)			(unit)
#define yonder_vm_flags_clear(vma, flags)	vm_flags_clear(vma, flags)
#define yonder_vm_flags_set(vma, flags)		vm_flags_set(vma, flags)
#endif

/* Large folios are used only where their size can be capped. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#define yonder_mapping_allow_order(mapping, order)	do { } while (0)
#define yonder_fgp_size(bytes)				0
#else
#define yonder_mapping_allow_order(mapping, order) \
	mapping_set_folio_order_range(mapping, 0, order)
#define yonder_fgp_size(bytes)				fgf_set_order(bytes)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
#define YONDER_URING_HEADER		"linux/io_uring.h"
#else
#define YONDER_URING_HEADER		"linux/io_uring/cmd.h"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0)
#define yonder_uring_payload(command)	((command)->cmd)
#else
#define yonder_uring_payload(command)	io_uring_sqe_cmd((command)->sqe)
#endif

typedef unsigned long (*yonder_shrink_fn)(struct shrinker *shrinker, struct shrink_control *sc);

/* Registered, or NULL. */
static inline struct shrinker *yonder_shrinker_create(const char *name, yonder_shrink_fn count,
						      yonder_shrink_fn scan)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);
#else
	struct shrinker *shrinker = shrinker_alloc(0, "%s", name);
#endif

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
	shrinker->seeks = DEFAULT_SEEKS;
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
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
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
	unregister_shrinker(shrinker);
	kfree(shrinker);
#else
	shrinker_free(shrinker);
#endif
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 5, 0)
#define yonder_blk_opened		struct block_device
#define yonder_blk_mode			fmode_t
#define yonder_opened_disk(opened)	((opened)->bd_disk)
#else
#define yonder_blk_opened		struct gendisk
#define yonder_blk_mode			blk_mode_t
#define yonder_opened_disk(opened)	(opened)
#endif

/* struct rq_list reached 6.12 in a stable release, and replaced these macros. */
#ifdef rq_list_pop
#define yonder_rq_list_t		typeof(struct request *)
#else
#define yonder_rq_list_t		struct rq_list
#endif

/* Take a request that was passed to ->queue_rqs(). */
static inline struct request *yonder_rq_list_pop(yonder_rq_list_t *list)
{
	struct request *rq = rq_list_pop(list);

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
	if (rq)
		rq->mq_hctx->tags->rqs[rq->tag] = rq;
#endif
	return rq;
}

/* A disk that does not rotate, and has a write cache and FUA; or an ERR_PTR(). */
static inline struct gendisk *yonder_alloc_cached_disk(struct blk_mq_tag_set *tags,
						       struct queue_limits *limits, void *data)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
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
	blk_queue_write_cache(q, true, true);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, q);
	return disk;
#else
	limits->features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
	return blk_mq_alloc_disk(tags, limits, data);
#endif
}

#endif /* _YONDER_COMPAT_H */
