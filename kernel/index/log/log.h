/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The write log. While this host has a whole index exclusively and puts a lot, a batch's puts
 * are one record in a ring at the home, sent by one WRITE. A worker applies them to the tree later.
 *
 * The log has up to two generations. Writes are appended to the active one, and the frozen one is
 * being applied. A key that is in either is read from there, and written only there. Any other
 * key has no record that a replay would see, so it may be written straight to the tree.
 *
 * Generations come and go only while the gate is shut. So what an operation finds in the log
 * stays for as long as its batch is inside; a frozen generation has no append in flight, and no
 * write to the tree that began before one of its own; and nobody who read a leaf from before
 * it was applied is left when it is dropped.
 *
 * A ring that its host could not empty bars the index, until some host has replayed it.
 */
#ifndef _YONDER_LOG_LOG_H
#define _YONDER_LOG_LOG_H

#include "index/ops/apply.h"

struct yonder_log;

/* A log opens after this many puts in half a second. */
#define YONDER_LOG_THRESHOLD	1024

/*
 * Give @tree its log, which is closed. @account gets the counters of the worker's batches, to
 * read and clear. NULL if out of memory. The log may outlive @tree, once it has been stopped.
 */
struct yonder_log *yonder_log_create(struct yonder_tree *tree,
				     void (*account)(void *arg, u64 *counters), void *arg);
void yonder_log_destroy(struct yonder_log *log);

/* The log's owner calls each of these from the operation of that name in yonder_object_ops. */
void yonder_log_stop(struct yonder_log *log);
void yonder_log_before_notice(struct yonder_log *log, u32 op);
void yonder_log_before_ack(struct yonder_log *log);
void yonder_log_return_space(struct yonder_log *log);
int yonder_log_replay(struct yonder_log *log);

/* A repair begins or ends. Meanwhile a lost or corrupt ring is given up, with its writes. */
void yonder_log_repair(struct yonder_log *log, bool repairing);

/* With the gate shut: the tree's leases have changed. */
void yonder_log_set_lease(struct yonder_log *log);

/*
 * @batch has just entered the gate: set batch->log. After -EAGAIN it must leave, and
 * yonder_log_wait(). -ESTALE ends a batch of the worker, whose lease has been lost.
 */
int yonder_log_enter(struct yonder_log *log, struct yonder_batch *batch);

/* @batch, which writes, is about to leave the gate. Its puts count towards opening the log. */
void yonder_log_leave(struct yonder_log *log, struct yonder_batch *batch);

/* Whether the log holds memory of the pool. */
bool yonder_log_is_open(const struct yonder_log *log);

/* These sleep outside the gate, and fail as yonder_object_wait() does. */

/* Wait until the log neither bars the index nor lacks room. */
int yonder_log_wait(struct yonder_log *log, u64 deadline);
/* Wait until the tree has all writes that were acknowledged before this call. */
int yonder_log_sync(struct yonder_log *log, u64 deadline);
/* Empty the log, and give its memory back. */
int yonder_log_close(struct yonder_log *log, u64 deadline);

/*
 * Inside the gate: put the first @max logged writes of @range into @out, or with @reverse the
 * last, and return how many. With @after, the range starts just past its low bound.
 */
u32 yonder_log_collect(struct yonder_log *log, const struct yonder_fences *range, bool after,
		       bool reverse, struct yonder_write *out, u32 max);

#endif /* _YONDER_LOG_LOG_H */
