/* SPDX-License-Identifier: GPL-2.0-only */
/* What the ways of writing one key share. */
#ifndef _YONDER_OPS_PUT_H
#define _YONDER_OPS_PUT_H

#include "format/edit.h"
#include "index/ops/ops.h"

/* What a write met in its bucket, or in the write log. */
enum yonder_put_outcome {
	YONDER_PUT_DECIDED,	/* op->result is its status */
	YONDER_PUT_NO_ROOM,
	YONDER_PUT_COMPARE,	/* a swap must first read op->read_value, to compare with */
	YONDER_PUT_STALE,	/* the server found the leaf to have changed */
	YONDER_PUT_UNTRIED,	/* the call, or its answer, had no room for it */
	YONDER_PUT_ABANDONED,	/* it was not tried, as its caller is dying */
};

/* The next request on the key, if it can share the operation's write. */
static inline struct yonder_index_op *yonder_put_follower(const struct yonder_index_op *op)
{
	struct yonder_index_op *next = yonder_op_follower(op);

	return next && !yonder_put_is_far(next) ? next : NULL;
}

/* The lock word of op->bucket, as a bit. */
static inline u8 yonder_put_word(const struct yonder_index_op *op)
{
	return BIT(op->bucket % YONDER_LOCK_GROUP_WORDS);
}

/* Whether an operation that has been decided changes its record. */
static inline bool yonder_put_changes(const struct yonder_index_op *op)
{
	return !op->result && op->req.opcode != YONDER_OP_GET;
}

/* @op, for the rules of format/edit.h, where keys share @prefix_len bytes. */
static __always_inline struct yonder_edit yonder_put_edit(const struct yonder_index_op *op,
							  u32 prefix_len)
{
	const struct yonder_req *req = &op->req;
	struct yonder_edit edit = {
		.opcode = req->opcode,
		.rec = yonder_put_rec(op, prefix_len),
		.expected = req->aux,
		.expected_len = req->aux_len,
	};

	if (req->opcode == YONDER_OP_GET)
		edit.rec.value_len = 0;
	/* The operation has room to read a value only if its own lengths make that one far. */
	if (req->opcode == YONDER_OP_CAS &&
	    yonder_value_is_far(yonder_fmt(op), req->key_len, req->aux_len)) {
		edit.expected = (const u8 *)&op->matched_value;
		edit.expected_far = true;
	}
	return edit;
}

/*
 * Decide @op, whose edit is @edit, against the key's record @old or NULL. That sets op->result,
 * a get's value, and the far value that a write is to free.
 */
enum yonder_put_outcome yonder_put_decide(struct yonder_index_op *op,
					  const struct yonder_edit *edit,
					  const struct yonder_rec *old);

/* Act on op->outcome, or on op->error, once the verbs that carried the write have ended. */
void yonder_put_finish(struct yonder_index_op *op);

/* yonder_put_finish() for @op, and for op->waiters, which share its error. */
void yonder_put_finish_all(struct yonder_index_op *op);

/* Whether the walk's leaf should merge, if deletes have left it @used bytes of records. */
bool yonder_put_left_thin(const struct yonder_index_op *op, u32 used);

/* Write op->bucket by verbs: from queueing for its word, or once that has been granted. */
void yonder_put_by_verbs(struct yonder_index_op *op);
void yonder_put_granted(struct yonder_index_op *op);

/* Write op->bucket in a call, with this round's other writes to the leaf. */
void yonder_put_gather(struct yonder_index_op *op);

#endif /* _YONDER_OPS_PUT_H */
