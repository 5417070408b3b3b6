/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reading, writing and mapping the stripes of a region that have dax.
 *
 * Each function takes an offset within the region. It fails with -ENOTBLK if that is to be
 * reached through the page cache, and otherwise like yonder_object_reach().
 */
#ifndef _YONDER_FS_DAX_H
#define _YONDER_FS_DAX_H

#include <linux/mm.h>

#include "region/private.h"

/* Copy at least one byte, and at most the rest of the stripe. Returns how many. */
ssize_t yonder_dax_copy(struct yonder_region *region, u64 offset, struct iov_iter *iter,
			bool write);
/* Map the page of a fault read-only, and the rest of its stripe. */
int yonder_dax_fault(struct yonder_region *region, struct vm_fault *vmf);
/* Note that the page at @offset is about to be made writable. */
int yonder_dax_mkwrite(struct yonder_region *region, u64 offset);

#endif /* _YONDER_FS_DAX_H */
