/* SPDX-License-Identifier: GPL-2.0-only */
/* Copying a segment from one server to another, through this host. */
#ifndef _YONDER_ADMIN_COPY_H
#define _YONDER_ADMIN_COPY_H

#include "fabric/verb.h"
#include "object/segment.h"

struct yonder_segment_copy;

/* Has all the memory that copying needs. Setting *@stop cuts a copy short. May give NULL. */
struct yonder_segment_copy *yonder_segment_copy_create(const bool *stop);
void yonder_segment_copy_destroy(struct yonder_segment_copy *copy);

/*
 * Copy all of @from to @to, which reads as zeros, and flush it. Fails with
 * -EINTR, or as a chain does.
 */
int yonder_segment_copy_run(struct yonder_segment_copy *copy, const struct yonder_segment *from,
			    const struct yonder_segment *to);

#endif /* _YONDER_ADMIN_COPY_H */
