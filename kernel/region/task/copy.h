/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copying stripes from one region to the same place in another, through this
 * host. It goes round the page cache, so the caller has claimed them.
 */
#ifndef _YONDER_REGION_COPY_H
#define _YONDER_REGION_COPY_H

#include "region/region.h"

struct yonder_region_copy;

/* Its writes are those of @issuer. NULL if memory is short. */
struct yonder_region_copy *yonder_region_copy_create(struct yonder_region *from,
						     struct yonder_region *to,
						     struct yonder_issuer *issuer);
void yonder_region_copy_destroy(struct yonder_region_copy *copy);

/* Start on bytes within one stripe, once there is room. After a failure, does nothing. */
void yonder_region_copy_add(struct yonder_region_copy *copy, u64 offset, u32 len);

/* Wait until every host would see all that was loaded. Fails like a transfer. */
int yonder_region_copy_wait(struct yonder_region_copy *copy);

#endif /* _YONDER_REGION_COPY_H */
