/* SPDX-License-Identifier: GPL-2.0-only */
/* Checking a user's operation on an index. This also compiles in userspace, to be fuzzed. */
#ifndef _YONDER_API_OP_H
#define _YONDER_API_OP_H

#include <linux/err.h>

#include "index/tree/tree.h"

static inline bool yonder_op_fetches(const struct yonder_op *op)
{
	return op->opcode == YONDER_OP_GET || op->opcode == YONDER_OP_SCAN;
}

static inline u32 yonder_op_flags(const struct yonder_op *op)
{
	if (op->opcode == YONDER_OP_SCAN)
		return YONDER_OP_LINKED | YONDER_OP_AFTER | YONDER_OP_REVERSE | YONDER_OP_KEYS_ONLY;
	return YONDER_OP_LINKED | (op->opcode == YONDER_OP_COUNT ? YONDER_OP_AFTER : 0);
}

static inline int yonder_op_check(const struct yonder_op *op, const struct yonder_req *req,
				  u32 key_max, bool writable)
{
	if (op->opcode < YONDER_OP_GET || op->opcode > YONDER_OP_LOAD ||
	    op->flags & ~yonder_op_flags(op) || op->reserved || op->reserved2)
		return -EINVAL;
	if (req->key_len > key_max)
		return -E2BIG;
	if (yonder_req_scans(req))
		return req->aux_len > key_max ? -E2BIG : 0;
	if (unlikely(op->opcode == YONDER_OP_LOAD))
		return req->value_len > YONDER_LOAD_MAX ? -E2BIG : writable ? 0 : -EBADF;
	if (!req->key_len)
		return -EINVAL;
	if (op->opcode == YONDER_OP_GET)
		return 0;
	if (req->value_len > YONDER_VALUE_MAX || req->aux_len > YONDER_VALUE_MAX)
		return -E2BIG;
	return writable ? 0 : -EBADF;
}

/* Fill in @req from @op, but for its buffers. A refused @op becomes a get that has failed. */
static inline void yonder_op_to_req(const struct yonder_op *op, struct yonder_req *req,
				    u32 key_max, bool writable)
{
	bool valued = op->opcode != YONDER_OP_DELETE && op->opcode != YONDER_OP_COUNT;
	int err;

	req->opcode = op->opcode;
	req->flags = op->flags;
	req->status = 0;
	req->key_len = op->opcode == YONDER_OP_LOAD ? 0 : op->key_len;
	req->value_len = valued ? op->value_len : 0;
	req->aux_len = op->opcode == YONDER_OP_CAS || yonder_req_scans(req) ? op->aux_len : 0;
	req->limit = op->limit;

	err = yonder_op_check(op, req, key_max, writable);
	if (unlikely(err))
		*req = (struct yonder_req){ .opcode = YONDER_OP_GET, .status = err };
}

#endif /* _YONDER_API_OP_H */
