/* SPDX-License-Identifier: GPL-2.0-only */
/* An open index, as the files of index/ see it. */
#ifndef _YONDER_TREE_PRIVATE_H
#define _YONDER_TREE_PRIVATE_H

#include <linux/semaphore.h>

#include "format/bucket.h"
#include "index/cache/lease.h"
#include "index/offload/policy.h"
#include "index/tree/tree.h"

struct yonder_tree {
	struct yonder_host *host;
	struct yonder_object *object;
	struct yonder_alloc_cache *alloc;
	struct yonder_log *log;
	struct yonder_records *records;	/* NULL if the host has no budget for them */
	u64 id;				/* the object's id */
	u64 owner;			/* in the names of its cache entries; new at each reset */
	u64 resets;			/* one more than the connections that have ended under it */
	u64 recalls;			/* how often a read or exclusive lease has been lowered */
	u64 root;			/* pointer to the root, which never moves */
	struct yonder_format fmt;
	struct yonder_leases leases;
	bool caches_leaves;		/* some whole leaf has been offered to the cache */
	u32 leaf_records;		/* how many records scans have lately found in a leaf */
	struct yonder_offload_policy offload_policy ____cacheline_aligned;
	atomic64_t stamps ____cacheline_aligned;	/* see yonder_op_stamp() */
	struct semaphore turns;		/* for large batches of writes; taken outside the gate */
};

static inline struct yonder_extent yonder_node_extent(const struct yonder_format *fmt, u64 ptr)
{
	return (struct yonder_extent){
		.segment = yonder_ptr_segment(ptr),
		.offset = yonder_ptr_offset(fmt, ptr),
		.len = fmt->node_size,
		.space = YONDER_SPACE_NODES,
	};
}

/* The space that a far value takes, which may be more than its length. */
static inline struct yonder_extent yonder_far_extent(const struct yonder_far_value *far)
{
	return (struct yonder_extent){
		.segment = yonder_ptr_segment(le64_to_cpu(far->ptr)),
		.offset = yonder_far_offset(le64_to_cpu(far->ptr)),
		.len = yonder_alloc_round(le32_to_cpu(far->len)),
		.space = YONDER_SPACE_VALUES,
	};
}

#endif /* _YONDER_TREE_PRIVATE_H */
