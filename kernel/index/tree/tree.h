/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An index as one host sees it, and batches of operations on it. This is all
 * that the ioctls and the simulator need of the tree.
 */
#ifndef _YONDER_TREE_H
#define _YONDER_TREE_H

#include <linux/sizes.h>
#include <linux/types.h>
#include <linux/yonder.h>
#include <yonder/node.h>

#include "alloc/cache.h"
#include "fabric/verb.h"
#include "index/cache/cache.h"
#include "object/lease.h"

struct yonder_batch;
struct yonder_locks;
struct yonder_tree;

/* Mechanisms that can be switched off, to measure what each is worth. */
enum yonder_feature {
	YONDER_USE_HANDOVER	= 1 << 0,
	YONDER_USE_COMBINING	= 1 << 1,
	YONDER_USE_BUCKET_READS	= 1 << 2,
	YONDER_USE_LEAF_CACHE	= 1 << 3,
	YONDER_USE_WRITE_LOG	= 1 << 4,
	YONDER_USE_ALL		= (1 << 5) - 1,
};

enum yonder_offload_mode {
	YONDER_OFFLOAD_AUTO,
	YONDER_OFFLOAD_NEVER,
	YONDER_OFFLOAD_ALWAYS,
};

/* What all indexes of a host share. */
struct yonder_host {
	struct yonder_cache *cache;
	struct yonder_records_budget *records;	/* NULL for no record cache */
	struct yonder_locks *locks;
	struct workqueue_struct *log_wq;	/* runs the workers of write logs */
	unsigned int log_threshold;	/* a write log opens after so many puts in half a second */
	unsigned int features;		/* of enum yonder_feature */
	unsigned int offload;		/* an enum yonder_offload_mode */
};

struct yonder_locks *yonder_locks_create(void);
void yonder_locks_destroy(struct yonder_locks *locks);

/* Call about once a second: ends each connection that holds a lock overdue. */
void yonder_locks_watch(struct yonder_locks *locks);

/* Write an empty tree into a new object, and describe it in the super of @desc. */
int yonder_tree_format(struct yonder_object *object, struct yonder_alloc_cache *alloc,
		       struct yonder_descriptor *desc);

/* Open the tree that @super describes. Returns an ERR_PTR() on failure. */
struct yonder_tree *yonder_tree_create(struct yonder_host *host, struct yonder_object *object,
				       struct yonder_alloc_cache *alloc);
void yonder_tree_destroy(struct yonder_tree *tree);

u32 yonder_tree_key_max(const struct yonder_tree *tree);
struct yonder_records *yonder_tree_records(const struct yonder_tree *tree);

/* How often a read or exclusive lease of this host has been lowered. */
u64 yonder_tree_recalls(const struct yonder_tree *tree);

/* What one piece of the latest work that could be offloaded is thought to take. */
void yonder_tree_estimates(const struct yonder_tree *tree, u32 *verbs_ns, u32 *call_ns);

/* The tree's owner calls each of these from the operation of that name in yonder_object_ops. */
int yonder_tree_set_lease(struct yonder_tree *tree, const struct yonder_fences *range, u32 mode);
void yonder_tree_reset(struct yonder_tree *tree);

/* Verify the whole tree, under the exclusive lock. Fails only if the check could not run. */
int yonder_tree_check(struct yonder_tree *tree, struct yonder_check *check);

/*
 * A struct yonder_op, checked and in kernel memory. Keys are at most an eighth
 * of a node, and lengths that the opcode does not use are zero.
 */
struct yonder_req {
	u8 opcode;
	u8 flags;
	bool more;
	bool buffered;		/* the write-back buffer has taken or answered it */
	bool stored;		/* @value is a struct yonder_far_value that is stored already */
	bool spoils;		/* a delete that is only to make its bucket fail its checksum */
	bool keeps_old;		/* a far value that it replaces is not to be freed */
	int status;
	u32 key_len;
	u32 value_len;
	u32 aux_len;
	u32 result_len;
	u8 *key;
	u8 *value;
	u8 *aux;
	u64 limit;
	u64 count;
};

static inline bool yonder_req_scans(const struct yonder_req *req)
{
	return req->opcode == YONDER_OP_SCAN || req->opcode == YONDER_OP_COUNT;
}

#define YONDER_BATCH_SLOTS_MAX	256

/* The heap that @req needs for its key, values and work, beside its slot. */
size_t yonder_req_room(const struct yonder_tree *tree, const struct yonder_req *req);

/* A batch is used over and over, by one thread at a time. NULL if out of memory. */
struct yonder_batch *yonder_batch_create(struct yonder_tree *tree, u32 slots, size_t heap);
void yonder_batch_destroy(struct yonder_batch *batch);

/* Empty a batch that has run, for more requests. */
void yonder_batch_reset(struct yonder_batch *batch);

/*
 * Append a copy of @req, with buffers at its @key, @value and @aux for the
 * caller to fill. NULL if the batch is full. A request whose status is set
 * before the run counts as having failed so. YONDER_OP_LINKED means nothing on
 * the first.
 */
struct yonder_req *yonder_batch_add(struct yonder_batch *batch, const struct yonder_req *req);

/* Before @batch runs: give it a ktime_get_boottime_ns() to use in place of io_timeout. */
void yonder_batch_set_deadline(struct yonder_batch *batch, u64 deadline);

/*
 * Run until every request has its status. Returns zero, or -EINTR on a fatal
 * signal, and then another thread must call it again to finish.
 */
int yonder_batch_run(struct yonder_batch *batch);

enum yonder_progress {
	YONDER_BATCH_DONE,
	YONDER_BATCH_WAITING,	/* inside the gate: poll again as soon as the waker says */
	YONDER_BATCH_BLOCKED,	/* outside the gate: unblock it, and poll again at once */
};

/* Run as far as can be done without waiting. Any task may go on from there. */
enum yonder_progress yonder_batch_poll(struct yonder_batch *batch, struct yonder_waker *waker);

/* Sleep for what a blocked batch needs. For a kernel thread, which no signal interrupts. */
void yonder_batch_unblock(struct yonder_batch *batch);

/*
 * The batch's caller is dying: let none of its writes be sent from now on. Those
 * fail with -ESRCH. It must still be run to its end, and is then good only for
 * destroying. Any thread may call this, also while another runs the batch.
 */
void yonder_batch_abandon(struct yonder_batch *batch);

/* The same without sleeping, which takes full effect only after a synchronize_rcu(). */
void yonder_batch_abandon_nosync(struct yonder_batch *batch);

/* Whether any request is a write. Any thread. */
bool yonder_batch_writes(const struct yonder_batch *batch);

/* Whether a write of an abandoned batch has been sent and may yet land. Any thread. */
bool yonder_batch_committing(const struct yonder_batch *batch);

/* The batch's YONDER_STAT_NR counters, for the caller to read and clear. */
u64 *yonder_batch_counters(struct yonder_batch *batch);

#endif /* _YONDER_TREE_H */
