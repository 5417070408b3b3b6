/* SPDX-License-Identifier: GPL-2.0-only */
/* What the engine needs of each kind of operation. yonder_KIND_begin() is its first step. */
#ifndef _YONDER_OPS_OPS_H
#define _YONDER_OPS_OPS_H

#include "index/engine/op.h"

void yonder_get_begin(struct yonder_index_op *op);
void yonder_put_begin(struct yonder_index_op *op);
void yonder_scan_begin(struct yonder_index_op *op);
void yonder_load_begin(struct yonder_index_op *op);

/* The bytes of op->work that a scan, or a load, of @req needs. */
size_t yonder_scan_room(const struct yonder_format *fmt, const struct yonder_req *req);
size_t yonder_load_room(const struct yonder_format *fmt, const struct yonder_req *req);

/* Set up a scan's state, once, as its batch starts. */
void yonder_scan_init(struct yonder_index_op *op);

/* Zero if a load's records are well formed and sorted; else its status. */
int yonder_load_check(const struct yonder_index_op *op);

/* Set op->result, and the value, of a get that found @rec: not a far one, but perhaps NULL. */
void yonder_get_answer(struct yonder_index_op *op, const struct yonder_rec *rec);

/* Finish a get that found @rec, which may be NULL, and the gets of its key that follow directly. */
void yonder_get_finish(struct yonder_index_op *op, const struct yonder_rec *rec);

/* With batch->log set: take @op's first step, if the write log has a say in it. */
bool yonder_log_divert(struct yonder_index_op *op);

/* With batch->log set: whether a write must not go to the tree. */
bool yonder_log_wants(const struct yonder_index_op *op);

/* The record that a write would store in a leaf whose keys share @prefix_len bytes. */
struct yonder_rec yonder_put_rec(const struct yonder_index_op *op, u32 prefix_len);

/* The record at @offset of a scan's output or a load's input. */
static inline struct yonder_record *yonder_record_at(const struct yonder_index_op *op, u32 offset)
{
	return (struct yonder_record *)(op->req.value + offset);
}

#endif /* _YONDER_OPS_OPS_H */
