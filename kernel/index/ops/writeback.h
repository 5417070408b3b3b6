/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Write-back: one handle's puts, held in a buffer of its own and written out in
 * bulk as ordinary puts. Only that handle's gets look in the buffer, so nobody
 * else sees a write that can still be lost, and no recall waits for one.
 *
 * A batch with anything but plain gets and small puts empties the buffer first,
 * and then goes to the tree whole. If a connection under the index ends, what
 * the buffer holds is dropped: a host that was fenced must not write it late.
 */
#ifndef _YONDER_OPS_WRITEBACK_H
#define _YONDER_OPS_WRITEBACK_H

#include "index/tree/tree.h"

/* The bound on one handle's dirty bytes. */
#define YONDER_STAGE_BYTES	(256 * 1024)

struct yonder_stage;

/* @account is given the counters of each write-out, to read and clear. */
struct yonder_stage *yonder_stage_create(struct yonder_tree *tree, u32 bytes,
					 void (*account)(void *arg, u64 *counters), void *arg);
void yonder_stage_destroy(struct yonder_stage *stage);

/*
 * These sleep, and any thread may call them. After -EINTR another task must call
 * yonder_stage_flush(), and yonder_batch_run() on the batch if there was one.
 */
int yonder_stage_run(struct yonder_stage *stage, struct yonder_batch *batch);

/* Write out, and report the first failure since the last sync; -EIO for a drop. */
int yonder_stage_flush(struct yonder_stage *stage);

/* The same, and forget that failure. */
int yonder_stage_sync(struct yonder_stage *stage);

/* For a buffer that nobody uses any more: the failure that no sync has reported, or zero. */
int yonder_stage_error(const struct yonder_stage *stage);

/* A number that changes as a write-out advances. Waits for none. */
u32 yonder_stage_progress(const struct yonder_stage *stage);

/*
 * Drop the puts that have not been sent, which the next sync reports. Waits for no
 * write-out, and returns the batch that has the others, for yonder_batch_committing().
 */
struct yonder_batch *yonder_stage_abandon(struct yonder_stage *stage);

#endif /* _YONDER_OPS_WRITEBACK_H */
