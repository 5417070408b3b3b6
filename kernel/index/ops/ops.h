/* SPDX-License-Identifier: GPL-2.0-only */
/* What the engine needs of each kind of operation. yonder_KIND_begin() is its first step. */
#ifndef _YONDER_OPS_OPS_H
#define _YONDER_OPS_OPS_H

#include "format/edit.h"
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

/* What a write met in its bucket, or in the write log. */
enum yonder_put_outcome {
	YONDER_PUT_DECIDED,	/* op->result is its status */
	YONDER_PUT_NO_ROOM,
	YONDER_PUT_COMPARE,	/* a swap must first read op->read_value, to compare with */
	YONDER_PUT_ABANDONED,	/* it was not tried, as its caller is dying */
};

static inline bool yonder_put_is_far(const struct yonder_index_op *op)
{
	return op->req.opcode != YONDER_OP_GET &&
	       yonder_value_is_far(yonder_fmt(op), op->req.key_len, op->req.value_len);
}

/* The next request on the key, if it can share the operation's write. */
static inline struct yonder_index_op *yonder_put_follower(const struct yonder_index_op *op)
{
	struct yonder_index_op *next = yonder_op_follower(op);

	return next && !yonder_put_is_far(next) ? next : NULL;
}

/* @op, for the rules of format/edit.h, where keys share @prefix_len bytes. */
struct yonder_edit yonder_put_edit(const struct yonder_index_op *op, u32 prefix_len);

/* Act on op->outcome, or on op->error, once the verbs that carried the write have ended. */
void yonder_put_finish(struct yonder_index_op *op);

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
