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
#define YONDER_WRITEBACK_BYTES	(256 * 1024)

struct yonder_writeback;

/* Create a buffer of @bytes. @account gets the counters of each write-out, to read and clear. */
struct yonder_writeback *yonder_writeback_create(struct yonder_tree *tree, u32 bytes,
						 void (*account)(void *arg, u64 *counters),
						 void *arg);
void yonder_writeback_destroy(struct yonder_writeback *wb);

/*
 * Run @batch through the buffer. Like a flush or a sync this sleeps, and any thread may call
 * it. After -EINTR another thread must call yonder_writeback_flush(), and yonder_batch_run().
 */
int yonder_writeback_run(struct yonder_writeback *wb, struct yonder_batch *batch);

/* Write out, and report the first failure since the last sync; -EIO for a drop. */
int yonder_writeback_flush(struct yonder_writeback *wb);

/* Write out as yonder_writeback_flush() does, and forget the failure that it reports. */
int yonder_writeback_sync(struct yonder_writeback *wb);

/* For a buffer that nobody uses any more: the failure that no sync has reported, or zero. */
int yonder_writeback_error(const struct yonder_writeback *wb);

/* A number that changes as a write-out advances. Waits for none. */
u32 yonder_writeback_progress(const struct yonder_writeback *wb);

/*
 * Drop the puts that have not been sent, which the next sync reports. Waits for no
 * write-out, and returns the batch that has the others, for yonder_batch_committing().
 */
struct yonder_batch *yonder_writeback_abandon(struct yonder_writeback *wb);

#endif /* _YONDER_OPS_WRITEBACK_H */
