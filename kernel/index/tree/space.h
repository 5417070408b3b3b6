/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The memory of nodes and of far values, which are those that lie outside their buckets.
 *
 * A far value never changes. It is flushed before a bucket points to it, and freed once none
 * does, without waiting for readers: one that comes too late finds that the checksum in its copy
 * of the pointer no longer matches.
 */
#ifndef _YONDER_TREE_SPACE_H
#define _YONDER_TREE_SPACE_H

#include "format/bucket.h"
#include "index/engine/io.h"

/* @io is for @far alone so far. The new span takes what the last has left of the buffer. */
void yonder_span_begin(struct yonder_value_span *span, struct yonder_index_io *io,
		       const struct yonder_far_value *far);

/* Have the span's verb move @far too. Returns where that is in the buffer, or NULL if it cannot. */
u8 *yonder_span_join(struct yonder_index_op *op, struct yonder_value_span *span,
		     const struct yonder_far_value *far);

/* Make sure that op->new_nodes[@nr] is allocated. False if the allocation cache is empty. */
bool yonder_node_alloc(struct yonder_index_op *op, u32 nr);
void yonder_node_free(struct yonder_index_op *op, u64 ptr);

/* The step that waits for the allocation cache to be refilled with nodes. */
void yonder_stall_for_nodes(struct yonder_index_op *op);

/* Give back whatever @op allocated and has not linked into the tree. */
void yonder_space_release(struct yonder_index_op *op);

/* Allocate space for @value, and describe it in @far. False if the allocation cache is empty. */
bool yonder_value_alloc(struct yonder_index_op *op, struct yonder_far_value *far, const void *value,
			u32 len);
void yonder_value_free(struct yonder_index_op *op, struct yonder_far_value *far);

/*
 * Allocate, write and flush the request's value, as op->new_value. If later puts of the batch would
 * only replace that, it is the value of the last of those, and they all take effect at one instant.
 */
void yonder_value_store(struct yonder_index_op *op, yonder_step_fn then);

/*
 * A record names op->new_value; or, with a @status of -ECOMM, it may. That decides the puts whose
 * value this stands for, and the gets among and behind them, which need read nothing.
 */
void yonder_value_linked(struct yonder_index_op *op, int status);

/* Emit a READ of @far into @buf, unless yonder_locate() fails. */
int yonder_value_read(struct yonder_index_op *op, struct yonder_index_io *io,
		      const struct yonder_far_value *far, void *buf);

/* Read op->read_value into @buf, and take @then, which must check that it is intact. */
void yonder_value_fetch(struct yonder_index_op *op, void *buf, yonder_step_fn then);

/* Whether @buf has the checksum of @far. If not, the request begins again. */
bool yonder_value_check(struct yonder_index_op *op, const struct yonder_far_value *far,
			const void *buf);

/* yonder_value_read() failed with @err: reach the value's segment, and begin the request again. */
void yonder_value_missed(struct yonder_index_op *op, const struct yonder_far_value *far, int err);

#endif /* _YONDER_TREE_SPACE_H */
