// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sizes.h>
#include <linux/writeback.h>

#include "base/deadline.h"
#include "region/cache.h"
#include "region/deferred.h"

/* A server that is too busy to answer in time does not say when that is over. */
#define RETRY_DELAY	HZ

/* With no more pages deferred on this host, a write to an absent server need not wait. */
#define THROTTLE_PAGES	(SZ_1M / PAGE_SIZE)

static atomic_long_t deferred_pages;
static DECLARE_WAIT_QUEUE_HEAD(restored_wq);

void yonder_defer_folio(struct yonder_region *region, struct folio *folio)
{
	int ret;

	xa_lock(&region->deferred);
	ret = __xa_insert(&region->deferred, folio->index, folio, GFP_NOWAIT | __GFP_NOWARN);
	if (!ret) {
		/* Migration allows for the private data's reference, but not for this one. */
		folio_get(folio);
		folio_attach_private(folio, region);
		atomic_long_add(folio_nr_pages(folio), &deferred_pages);
	}
	xa_unlock(&region->deferred);

	if (ret == -ENOMEM) {
		filemap_dirty_folio(folio->mapping, folio);
		atomic_inc(&region->restores);
	}
	queue_delayed_work(yonder_region_wq, &region->restore_work.dwork, 0);
}

/* The folio's lock keeps a write-back from starting, and timing out, half way through. */
static void restore(struct yonder_region *region, struct folio *folio)
{
	folio_lock(folio);
	folio_mark_dirty(folio);

	xa_lock(&region->deferred);
	atomic_inc(&region->restores);
	__xa_erase(&region->deferred, folio->index);
	atomic_long_sub(folio_nr_pages(folio), &deferred_pages);
	folio_detach_private(folio);
	xa_unlock(&region->deferred);
	folio_unlock(folio);
	folio_put(folio);
}

static void restore_work(struct work_struct *work)
{
	struct yonder_region *region = container_of(work, typeof(*region), restore_work.dwork.work);
	unsigned long seen = yonder_events();
	struct yonder_unreachable unreachable = {};
	u64 deadline = yonder_io_deadline();
	bool restored = false;
	struct folio *folio;
	unsigned long index;

	yonder_gate_watch(region->object);
	xa_for_each(&region->deferred, index, folio) {
		int ret = yonder_region_try_reach(region, folio_pos(folio), &unreachable, deadline);

		if (ret != -EAGAIN) {
			restore(region, folio);
			restored = true;
		} else {
			index |= YONDER_STRIPE / PAGE_SIZE - 1;
		}
		cond_resched();
	}
	if (restored) {
		filemap_flush(region->inode->i_mapping);
		wake_up_all(&restored_wq);
	}
	xa_lock(&region->deferred);
	if (!xa_empty(&region->deferred)) {
		yonder_event_work_arm(&region->restore_work, seen, RETRY_DELAY);
	} else if (region->after_deferred) {
		queue_work(yonder_region_wq, region->after_deferred);
		region->after_deferred = NULL;
	}
	xa_unlock(&region->deferred);
}

void yonder_deferred_queue_after(struct yonder_region *region, struct work_struct *work)
{
	xa_lock(&region->deferred);
	if (xa_empty(&region->deferred))
		queue_work(yonder_region_wq, work);
	else
		region->after_deferred = work;
	xa_unlock(&region->deferred);
}

static bool any_deferred(struct yonder_region *region, pgoff_t first, pgoff_t last)
{
	/* A folio is filed under its first page. */
	first = round_down(first, YONDER_FOLIO_PAGES);
	return xa_find(&region->deferred, &first, last, XA_PRESENT);
}

unsigned int yonder_deferred_cookie(struct yonder_region *region)
{
	return atomic_read_acquire(&region->restores);
}

bool yonder_deferred_since(struct yonder_region *region, pgoff_t first, pgoff_t last,
			   unsigned int cookie)
{
	bool deferred;

	xa_lock(&region->deferred);
	deferred = any_deferred(region, first, last) || yonder_deferred_cookie(region) != cookie;
	xa_unlock(&region->deferred);
	return deferred;
}

int yonder_deferred_wait(struct yonder_region *region, pgoff_t first, pgoff_t last, u64 deadline)
{
	long left = yonder_jiffies_until(deadline);

	if (left)
		left = wait_event_killable_timeout(restored_wq, !any_deferred(region, first, last),
						   left);
	return yonder_wait_result(left);
}

int yonder_deferred_wait_all(u64 deadline)
{
	long left = yonder_jiffies_until(deadline);

	left = wait_event_killable_timeout(restored_wq, !atomic_long_read(&deferred_pages), left);
	return yonder_wait_result(left);
}

int yonder_deferred_throttle(struct yonder_region *region, u64 offset)
{
	struct yonder_backoff backoff;
	int ret;

	if (likely(atomic_long_read(&deferred_pages) <= THROTTLE_PAGES))
		return 0;
	backoff = (struct yonder_backoff)YONDER_BACKOFF(yonder_io_deadline());
	do {
		ret = yonder_region_try_reach(region, offset, NULL, backoff.deadline);
		if (ret != -EAGAIN)
			return ret;
		/* Neither a slow server's recovery nor a fall in the count is an event. */
		ret = yonder_backoff(&backoff);
	} while (!ret && atomic_long_read(&deferred_pages) > THROTTLE_PAGES);
	return ret;
}

void yonder_deferred_init(struct yonder_region *region)
{
	xa_init(&region->deferred);
	yonder_event_work_init(&region->restore_work, yonder_region_wq, restore_work);
}

void yonder_deferred_destroy(struct yonder_region *region)
{
	yonder_event_work_cancel(&region->restore_work);
	WARN_ON_ONCE(!xa_empty(&region->deferred));
}
