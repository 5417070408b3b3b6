/* SPDX-License-Identifier: GPL-2.0-only */
/* Applying a sorted run of writes to the tree, a leaf at a time. */
#ifndef _YONDER_OPS_APPLY_H
#define _YONDER_OPS_APPLY_H

#include "index/tree/rebuild.h"

/* Free no far value that a write replaces. */
#define YONDER_APPLY_NO_FREE	BIT(0)

/* A batch that is large enough for yonder_apply(). NULL if out of memory. */
struct yonder_batch *yonder_apply_batch_create(struct yonder_tree *tree);

/* The same for writes that the log and the record cache know nothing of. */
struct yonder_batch *yonder_load_batch_create(struct yonder_tree *tree);

/*
 * Carry out @nr writes, whose keys ascend strictly, by running @batch as often as that takes.
 * A write may be repeated: it never frees the far value that it stores, not even if it fails.
 * After a status that the rest would only meet too, such as -ETIMEDOUT, they all get it.
 * For a kernel thread, which no signal interrupts. @batch must be empty, and is left so. If it
 * has been given a deadline, that holds for all the writes.
 */
void yonder_apply(struct yonder_batch *batch, struct yonder_write *writes, u32 nr, u32 flags);

/* Its first half, which finds the dense runs. If that fails, so have all the writes. */
int yonder_apply_survey(struct yonder_batch *batch, struct yonder_write *writes, u32 nr);

/* How many surveyed writes make a part of at least @least, if no dense run is to be divided. */
u32 yonder_apply_cut(const struct yonder_write *writes, u32 least);

/* Its second half, for all the writes or for one part. Other batches may do others meanwhile. */
void yonder_apply_surveyed(struct yonder_batch *batch, struct yonder_write *writes, u32 nr,
			   u32 flags);

#endif /* _YONDER_OPS_APPLY_H */
