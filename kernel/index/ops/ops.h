/* SPDX-License-Identifier: GPL-2.0-only */
/* What the engine needs of each kind of operation. yonder_KIND_begin() is its first step. */
#ifndef _YONDER_OPS_OPS_H
#define _YONDER_OPS_OPS_H

#include "index/engine/op.h"

void yonder_get_begin(struct yonder_index_op *op);
void yonder_put_begin(struct yonder_index_op *op);
void yonder_scan_begin(struct yonder_index_op *op);
void yonder_load_begin(struct yonder_index_op *op);
void yonder_apply_begin(struct yonder_index_op *op);

/* The opcode of yonder_apply()'s own requests, which no program can make. */
#define YONDER_OP_APPLY		0x80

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

static inline bool yonder_put_is_far(const struct yonder_index_op *op)
{
	return op->req.opcode != YONDER_OP_GET &&
	       yonder_value_is_far(yonder_fmt(op), op->req.key_len, op->req.value_len);
}

/* The record that a write would store in a leaf whose keys share @prefix_len bytes. */
static __always_inline struct yonder_rec yonder_put_rec(const struct yonder_index_op *op,
							u32 prefix_len)
{
	const struct yonder_req *req = &op->req;
	bool far = yonder_put_is_far(op);

	return (struct yonder_rec){
		.suffix = req->key + prefix_len,
		.suffix_len = req->key_len - prefix_len,
		.value = far ? (const u8 *)&op->new_value : req->value,
		.value_len = far ? sizeof(op->new_value) : req->value_len,
		.far = far || req->stored,
	};
}

/* The record at @offset of a scan's output or a load's input. */
static inline struct yonder_record *yonder_record_at(const struct yonder_index_op *op, u32 offset)
{
	return (struct yonder_record *)(op->req.value + offset);
}

#endif /* _YONDER_OPS_OPS_H */
