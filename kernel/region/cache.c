// SPDX-License-Identifier: GPL-2.0-only

#include <linux/scatterlist.h>
#include <linux/sizes.h>
#include <linux/writeback.h>

#include "base/compat.h"
#include "base/deadline.h"
#include "region/cache.h"
#include "region/deferred.h"
#include "region/stripe_lock.h"

#define GATHER_IOS	32

/* The kernel asks again for a folio that it failed to get. That gets this long. */
#define SECOND_TRY_MS	1000

/* How long a write-back waits for a server before its folios are set aside; see deferred.h. */
#define WRITE_WAIT_MS	1000

/* Adjacent folios in one transfer. Their locks, or write-back flags, keep the region alive. */
struct folio_io {
	struct list_head node;
	struct yonder_transfer transfer;
	struct scatterlist sg[];
};

/* Folios on their way into transfers, and transfers on their way to a doorbell. */
struct gather {
	struct yonder_region *region;
	enum yonder_transfer_op op;
	u64 offset;
	u32 len;
	u32 nr;
	struct folio *folios[YONDER_STRIPE / PAGE_SIZE];
	struct list_head ios;
	u32 nr_ios;
	u32 io_bytes;
};

static struct yonder_region *region_of(struct address_space *mapping)
{
	return mapping->host->i_private;
}

static void read_end(struct yonder_transfer *transfer, int status)
{
	struct folio_io *io = container_of(transfer, struct folio_io, transfer);
	u32 i;

	if (status == -ETIMEDOUT)
		WRITE_ONCE(transfer->region->timed_out, ktime_get_boottime_ns());
	for (i = 0; i < transfer->nents; i++) {
		struct folio *folio = page_folio(sg_page(&io->sg[i]));

		if (!status) {
			flush_dcache_folio(folio);
			folio_mark_uptodate(folio);
		}
		folio_unlock(folio);
	}
	kfree(io);
}

/* What timed out may yet be stored, so it is deferred. That status comes from a worker. */
static void write_end(struct yonder_transfer *transfer, int status)
{
	struct folio_io *io = container_of(transfer, struct folio_io, transfer);
	struct yonder_region *region = transfer->region;
	u32 i;

	if (status && status != -ETIMEDOUT) {
		mapping_set_error(region->inode->i_mapping, -EIO);
		atomic_inc(&region->failed_writes);
		pr_err_ratelimited("yonder: writes to '%s' are lost: %s (%pe)\n",
				   region->object->desc.info.name, yonder_transfer_explain(status),
				   ERR_PTR(status));
	}
	for (i = 0; i < transfer->nents; i++) {
		struct folio *folio = page_folio(sg_page(&io->sg[i]));

		if (status == -ETIMEDOUT)
			yonder_defer_folio(region, folio);
		folio_end_writeback(folio);
	}
	kfree(io);
}

static void gather_init(struct gather *gather, enum yonder_transfer_op op)
{
	gather->op = op;
	gather->nr = 0;
	gather->nr_ios = 0;
	gather->io_bytes = 0;
	INIT_LIST_HEAD(&gather->ios);
}

static u64 gather_deadline(const struct gather *gather)
{
	u64 timed_out = READ_ONCE(gather->region->timed_out);

	if (gather->op == YONDER_TRANSFER_WRITE)
		return yonder_deadline_ms(WRITE_WAIT_MS);
	if (unlikely(timed_out) &&
	    ktime_get_boottime_ns() - timed_out < SECOND_TRY_MS * NSEC_PER_MSEC / 2)
		return yonder_deadline_ms(SECOND_TRY_MS);
	return yonder_io_deadline();
}

static void gather_seal(struct gather *gather)
{
	bool reading = gather->op == YONDER_TRANSFER_READ;
	u32 i, left = gather->len;
	struct folio_io *io;

	io = kmalloc(struct_size(io, sg, gather->nr), GFP_NOFS | __GFP_NOFAIL);
	sg_init_table(io->sg, gather->nr);
	for (i = 0; i < gather->nr; i++) {
		u32 len = min_t(u32, folio_size(gather->folios[i]), left);

		sg_set_page(&io->sg[i], folio_page(gather->folios[i], 0), len, 0);
		left -= len;
	}
	io->transfer = (struct yonder_transfer) {
		.op = gather->op,
		.offset = gather->offset,
		.len = gather->len,
		.nents = gather->nr,
		.sg = io->sg,
		.deadline = gather_deadline(gather),
		.end = reading ? read_end : write_end,
	};
	yonder_region_count(gather->region, reading ? YONDER_REGION_STAT_PAGES_READ :
			    YONDER_REGION_STAT_PAGES_WRITTEN, DIV_ROUND_UP(gather->len, PAGE_SIZE));
	list_add_tail(&io->node, &gather->ios);
	gather->nr_ios++;
	gather->io_bytes += gather->len;
	gather->nr = 0;
}

static void gather_submit(struct gather *gather)
{
	struct yonder_plug plug;
	struct folio_io *io, *next;

	if (gather->nr)
		gather_seal(gather);
	yonder_plug_init(&plug);
	list_for_each_entry_safe(io, next, &gather->ios, node)
		yonder_transfer_submit(gather->region, &io->transfer, &plug);
	/* A read this short is no guess: a task is about to wait for it. */
	if (gather->op == YONDER_TRANSFER_READ && gather->io_bytes <= SZ_64K)
		yonder_unplug_and_poll(&plug);
	else
		yonder_unplug(&plug);
	gather_init(gather, gather->op);
}

/* @folio is locked. What it has past the end of the region is zeroed, and stays here. */
static void gather_add(struct gather *gather, struct folio *folio)
{
	u64 offset = folio_pos(folio);
	u32 len;

	gather->region = region_of(folio->mapping);
	len = min_t(u64, folio_size(folio), yonder_region_size(gather->region) - offset);
	if (len < folio_size(folio))
		folio_zero_segment(folio, len, folio_size(folio));

	if (gather->nr &&
	    (offset != gather->offset + gather->len || IS_ALIGNED(offset, YONDER_STRIPE))) {
		gather_seal(gather);
		if (gather->nr_ios == GATHER_IOS || gather->io_bytes >= YONDER_STRIPE)
			gather_submit(gather);
	}
	if (!gather->nr) {
		gather->offset = offset;
		gather->len = 0;
	}
	gather->folios[gather->nr++] = folio;
	gather->len += len;
}

static int region_read_folio(struct file *file, struct folio *folio)
{
	struct yonder_region *region = region_of(folio->mapping);
	u64 offset = folio_pos(folio);
	struct gather gather;

	if (yonder_stripe_is_locked(region, offset)) {
		folio_unlock(folio);
		return yonder_stripe_wait_unlocked(region, offset) ?: AOP_TRUNCATED_PAGE;
	}
	gather_init(&gather, YONDER_TRANSFER_READ);
	gather_add(&gather, folio);
	gather_submit(&gather);
	return 0;
}

/* Whether the page cache is sure to be the way to byte @offset. Never waits. */
static bool cacheable(struct yonder_region *region, u64 offset)
{
	u32 within;
	bool dax;

	if (!yonder_dax_in_use(&region->dax))
		return true;
	if (!yonder_object_try_enter(region->object))
		return false;
	dax = yonder_dax_find(&region->dax, yonder_region_segment_at(region, offset, &within));
	yonder_object_leave(region->object);
	return !dax;
}

/* The kernel's guesses have a file, and yonder_cache_fetch() has none. */
static bool worth_reading(struct yonder_region *region, struct readahead_control *rac, u64 offset)
{
	enum yonder_advice advice = YONDER_ADVICE_NORMAL;
	pgoff_t first, last;

	if (rac->file)
		advice = yonder_advice_at(yonder_file_advice(rac->file), offset >> PAGE_SHIFT,
					  &first, &last);
	return advice != YONDER_ADVICE_RANDOM && advice != YONDER_ADVICE_OVERWRITE &&
	       !yonder_stripe_is_locked(region, offset) && cacheable(region, offset);
}

static void region_readahead(struct readahead_control *rac)
{
	struct yonder_region *region = region_of(rac->mapping);
	u64 offset = readahead_pos(rac), end = offset + readahead_length(rac);
	struct gather gather;

	gather_init(&gather, YONDER_TRANSFER_READ);
	while (offset < end && worth_reading(region, rac, offset)) {
		struct folio *folio = readahead_folio(rac);

		offset += folio_size(folio);
		gather_add(&gather, folio);
	}
	gather_submit(&gather);

	/* The caller takes out of the cache as much of the rest as was to be asynchronous. */
	if (offset < end) {
		rac->ra->size = (end - offset) >> PAGE_SHIFT;
		rac->ra->async_size = rac->ra->size;
	}
}

void yonder_cache_fetch(struct yonder_region *region, pgoff_t first, pgoff_t last)
{
	struct file_ra_state ra = {};

	last = min_t(u64, last, (yonder_region_size(region) - 1) >> PAGE_SHIFT);
	while (first <= last && !fatal_signal_pending(current)) {
		DEFINE_READAHEAD(rac, NULL, &ra, region->inode->i_mapping, first);
		unsigned long nr = min(last - first + 1, YONDER_READ_AHEAD_PAGES);

		yonder_read_unbounded(&rac, nr);
		first += nr;
		cond_resched();
	}
}

static void write_one(struct folio *folio, void *gather)
{
	folio_start_writeback(folio);
	gather_add(gather, folio);
	folio_unlock(folio);
}

/* An inode with no folios can outlive its region. */
static int region_writepages(struct address_space *mapping, struct writeback_control *wbc)
{
	struct gather gather;
	struct yonder_folio_writer writer = { write_one, &gather };
	int err;

	gather_init(&gather, YONDER_TRANSFER_WRITE);
	err = yonder_write_folios(mapping, wbc, &writer);
	gather_submit(&gather);
	return err;
}

/* Only a deferred folio has private data, and it must stay. */
static bool region_release_folio(struct folio *folio, gfp_t gfp)
{
	return !folio_test_private(folio);
}

const struct address_space_operations yonder_region_aops = {
	.read_folio = region_read_folio,
	.readahead = region_readahead,
	.writepages = region_writepages,
	.dirty_folio = filemap_dirty_folio,
	.release_folio = region_release_folio,
	.migrate_folio = filemap_migrate_folio,
};

/* Like filemap_fdatawait_range(), but killable. */
static int wait_written(struct address_space *mapping, pgoff_t index, pgoff_t last)
{
	struct folio *folio;
	int err = 0;

	while (!err && xa_find(&mapping->i_pages, &index, last, PAGECACHE_TAG_WRITEBACK)) {
		folio = filemap_get_folio(mapping, index++);
		if (IS_ERR_OR_NULL(folio))
			continue;
		err = folio_wait_writeback_killable(folio);
		folio_put(folio);
	}
	return err;
}

pgoff_t yonder_cache_first_unwritten(struct address_space *mapping)
{
	pgoff_t index = 0;

	return xa_find(&mapping->i_pages, &index, ULONG_MAX, PAGECACHE_TAG_WRITEBACK) ? index :
										       ULONG_MAX;
}

/* Each folio that was dirty has, on success, been stored, lost or deferred. */
static int write_once(struct address_space *mapping, u64 start, u64 end)
{
	pgoff_t first = start >> PAGE_SHIFT, last = (end - 1) >> PAGE_SHIFT;
	int err;

	/* Starting would wait for these too, and no signal could end that. */
	err = wait_written(mapping, first, last);
	if (err)
		return err;
	err = filemap_fdatawrite_range(mapping, start, end - 1);
	if (err)
		return err;
	return wait_written(mapping, first, last);
}

int yonder_cache_write_back_by(struct yonder_region *region, u64 start, u64 end, u64 deadline)
{
	struct address_space *mapping = region->inode->i_mapping;
	int failures = atomic_read(&region->failed_writes);
	pgoff_t first, last;
	unsigned int cookie;
	int err;

	end = min(end, yonder_region_size(region));
	if (start >= end || !READ_ONCE(mapping->nrpages))
		return 0;
	first = start >> PAGE_SHIFT;
	last = (end - 1) >> PAGE_SHIFT;

	do {
		cookie = yonder_deferred_cookie(region);
		err = write_once(mapping, start, end);
		if (err)
			return err;
		if (!yonder_deferred_since(region, first, last, cookie))
			return atomic_read(&region->failed_writes) == failures ? 0 : -EIO;
		err = yonder_deferred_wait(region, first, last, deadline);
	} while (!err);
	return err;
}

int yonder_cache_write_back(struct yonder_region *region, u64 start, u64 end)
{
	int err = yonder_cache_write_back_by(region, start, end, yonder_io_deadline());

	return err == -ETIMEDOUT ? -EIO : err;
}

bool yonder_cache_unwritten(struct yonder_region *region, u64 start, u64 end)
{
	unsigned int cookie = yonder_deferred_cookie(region);

	return filemap_range_needs_writeback(region->inode->i_mapping, start, end - 1) ||
	       yonder_deferred_since(region, start >> PAGE_SHIFT, (end - 1) >> PAGE_SHIFT, cookie);
}

bool yonder_cache_clean(struct yonder_region *region)
{
	struct address_space *mapping = region->inode->i_mapping;
	unsigned int cookie = yonder_deferred_cookie(region);
	bool unwritten;

	/* A folio changes the one tag for the other under this lock. */
	xa_lock_irq(&mapping->i_pages);
	unwritten = mapping_tagged(mapping, PAGECACHE_TAG_DIRTY) ||
		    mapping_tagged(mapping, PAGECACHE_TAG_WRITEBACK);
	xa_unlock_irq(&mapping->i_pages);
	return !unwritten && !yonder_deferred_since(region, 0, ULONG_MAX, cookie);
}

int yonder_cache_evict(struct yonder_region *region, u64 start, u64 end)
{
	struct address_space *mapping = region->inode->i_mapping;
	u64 deadline = 0;
	int err;

	while (READ_ONCE(mapping->nrpages)) {
		err = yonder_cache_write_back(region, start, end);
		if (err)
			return err;
		err = invalidate_inode_pages2_range(mapping, start >> PAGE_SHIFT,
						    (end - 1) >> PAGE_SHIFT);
		if (err != -EBUSY)
			return err;
		/* A folio has been made dirty again. */
		deadline = deadline ?: yonder_io_deadline();
		if (!yonder_jiffies_until(deadline))
			return -ETIMEDOUT;
	}
	return 0;
}

void yonder_cache_discard(struct yonder_region *region)
{
	truncate_inode_pages(region->inode->i_mapping, 0);
}

void yonder_cache_unmap(struct yonder_region *region)
{
	unmap_mapping_range(region->inode->i_mapping, 0, 0, 0);
	/* This locks each folio, so it also catches a fault that had passed its check. */
	if (READ_ONCE(region->object->error))
		invalidate_inode_pages2(region->inode->i_mapping);
}
