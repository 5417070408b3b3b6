/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A region's page cache, and advice about it. Each region has an inode in a
 * private filesystem, so that reclaim, write-back and cgroups treat it as a file.
 */
#ifndef _YONDER_REGION_CACHE_H
#define _YONDER_REGION_CACHE_H

#include <linux/pagemap.h>
#include <linux/sizes.h>

#include "region/private.h"

#define YONDER_READ_AHEAD_PAGES	(SZ_2M / PAGE_SIZE)
/* The largest folio, and so the most that one store makes dirty. */
#define YONDER_FOLIO_PAGES	DIV_ROUND_UP(SZ_64K, PAGE_SIZE)

extern const struct address_space_operations yonder_region_aops;

/* Give a region its inode, and take that away. */
int yonder_cache_attach(struct yonder_region *region);
void yonder_cache_detach(struct yonder_region *region);

/* A new open file on the region's inode, or an ERR_PTR(). */
struct file *yonder_cache_open(struct yonder_region *region, bool writable,
			       const struct file_operations *fops);

/* Start reading the pages that are not cached. */
void yonder_cache_fetch(struct yonder_region *region, pgoff_t first, pgoff_t last);

/*
 * Write back, evict or refresh the bytes from @start up to @end. Each waits killably, and fails
 * with -EIO if a write-back fails meanwhile, or a server stays away for io_timeout. Writing
 * back flushes no lane. Evicting writes back and forgets; refreshing does so to all that @tree
 * does not call immutable.
 */
int yonder_cache_write_back(struct yonder_region *region, u64 start, u64 end);
int yonder_cache_evict(struct yonder_region *region, u64 start, u64 end);
int yonder_cache_refresh(struct yonder_region *region, struct maple_tree *tree, u64 start, u64 end);

/* Like yonder_cache_write_back(), but -ETIMEDOUT if a server is still away at @deadline. */
int yonder_cache_write_back_by(struct yonder_region *region, u64 start, u64 end, u64 deadline);

/* A hint: whether writing back the bytes from @start up to @end would have work to do. */
bool yonder_cache_unwritten(struct yonder_region *region, u64 start, u64 end);
/* Whether no page is dirty, being written or deferred. */
bool yonder_cache_clean(struct yonder_region *region);

/* The first page that is being written back, or ULONG_MAX. @mapping may have lost its region. */
pgoff_t yonder_cache_first_unwritten(struct address_space *mapping);

/* Forget everything. The cache must be clean. */
void yonder_cache_discard(struct yonder_region *region);

/* A connection has ended: have each access to a mapping check that the region is held. */
void yonder_cache_unmap(struct yonder_region *region);

/* Mount the private filesystem, and unmount it. */
int yonder_cache_mount(void);
void yonder_cache_unmount(void);

/*
 * Advice is kept in a @tree of ranges of page numbers. This host's writers share
 * the region's. Each reader has its own, so that it can bind nobody else.
 */

/* The advice on page @index, which holds from *@first to *@last at least. Any context. */
enum yonder_advice yonder_advice_at(struct maple_tree *tree, pgoff_t index, pgoff_t *first,
				    pgoff_t *last);

/* A bit for each kind of the writers' advice on the bytes from @start up to @end. */
unsigned int yonder_advice_on(struct yonder_region *region, u64 start, u64 end);

/* The bytes from @start up to @end are about to be written, so their pages now matter. */
int yonder_advice_clear_overwrite(struct yonder_region *region, u64 start, u64 end);

/* Drop from the cache what is to be read once, of the pages from @first to @last. */
void yonder_cache_drop_read_once(struct yonder_region *region, struct maple_tree *tree,
				 pgoff_t first, pgoff_t last);

/* As YONDER_IOC_ADVISE, on the bytes from @start up to @end. */
int yonder_advice_set(struct yonder_region *region, struct maple_tree *tree, u64 start, u64 end,
		      enum yonder_advice advice);

#endif /* _YONDER_REGION_CACHE_H */
