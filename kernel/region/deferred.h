/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Folios that write-back could not store, deferred until their server is back.
 *
 * To the kernel a deferred folio is clean, for dirty ones count against limits that
 * all writers share, and those would fill and stop every other file too. Its
 * private flag keeps it in the cache. A worker makes it dirty again once writing
 * it can succeed, or will fail for good.
 *
 * So the kernel no longer slows those who add to them, and yonder_deferred_throttle()
 * has to.
 */
#ifndef _YONDER_REGION_DEFERRED_H
#define _YONDER_REGION_DEFERRED_H

#include <linux/pagemap.h>

#include "region/private.h"

void yonder_deferred_init(struct yonder_region *region);
/* No folio may still be deferred. */
void yonder_deferred_destroy(struct yonder_region *region);

/* Defer @folio, whose write-back has timed out and is about to end. Process context. */
void yonder_defer_folio(struct yonder_region *region, struct folio *folio);

/*
 * A search for unwritten data looks at dirty folios and then at deferred ones, and so
 * would miss one that went back in between. It therefore takes a cookie first.
 * yonder_deferred_since() tells whether any page from @first to @last is deferred, or may
 * have been since then.
 */
unsigned int yonder_deferred_cookie(struct yonder_region *region);
bool yonder_deferred_since(struct yonder_region *region, pgoff_t first, pgoff_t last,
			   unsigned int cookie);

/* Queue @work once no folio is deferred. Only the last writer may, so there is one at a time. */
void yonder_deferred_queue_after(struct yonder_region *region, struct work_struct *work);

/* Wait until no page from @first to @last is deferred. Zero, -ETIMEDOUT or -EINTR. */
int yonder_deferred_wait(struct yonder_region *region, pgoff_t first, pgoff_t last, u64 deadline);
/* Wait until no page of any region is deferred. Zero, -ETIMEDOUT or -EINTR. */
int yonder_deferred_wait_all(u64 deadline);

/*
 * Call before making the page at @offset dirty. If this host has deferred many pages
 * already, it waits for that page's server. Fails like yonder_object_enter().
 */
int yonder_deferred_throttle(struct yonder_region *region, u64 offset);

#endif /* _YONDER_REGION_DEFERRED_H */
