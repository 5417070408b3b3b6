/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading, writing and mapping the stripes of a region that are near: see region/dax/mapping.h. */
#ifndef _YONDER_FS_DAX_H
#define _YONDER_FS_DAX_H

#include <linux/mm.h>

#include "region/private.h"

/* This does not change while the region has a handle. */
static inline bool yonder_region_has_dax(const struct yonder_region *region)
{
	return READ_ONCE(region->object->dax.mapping);
}

/* Before @layout, which has grown, becomes the region's. */
void yonder_dax_add_layout(struct yonder_region *region, const struct yonder_region_layout *layout);

/* Whether the page cache is sure to be the way to byte @offset. Never waits. */
bool yonder_region_cacheable(struct yonder_region *region, u64 offset);

/*
 * These take an offset within the region. They fail with -ENOTBLK if it is far,
 * and otherwise like yonder_object_reach(). A copy takes at least one byte, and
 * ends with its stripe at the latest.
 */
ssize_t yonder_dax_copy(struct yonder_region *region, u64 offset, struct iov_iter *iter,
			bool write);
/* Maps the page read-only, and the rest of its stripe. */
int yonder_dax_fault(struct yonder_region *region, struct vm_fault *vmf);
/* The page at @offset is about to be made writable. */
int yonder_dax_mkwrite(struct yonder_region *region, u64 offset);

/* Inside the gate: do all of @transfer, which is no atomic, at @within. */
void yonder_dax_transfer(struct yonder_dax_mapping *dmap, u32 within,
			 struct yonder_transfer *transfer);

#endif /* _YONDER_FS_DAX_H */
