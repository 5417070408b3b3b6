// SPDX-License-Identifier: GPL-2.0-only
#include "index/engine/op.h"
#include "index/ops/apply.h"

static struct yonder_req write_shape(const struct yonder_write *write)
{
	return (struct yonder_req){
		.opcode = write->deleted ? YONDER_OP_DELETE : YONDER_OP_PUT,
		.key_len = write->key_len,
		.value_len = write->deleted ? 0 : write->value_len,
	};
}

struct yonder_batch *yonder_apply_batch_create(struct yonder_tree *tree)
{
	return yonder_batch_create(tree, YONDER_BATCH_SLOTS_MAX, SZ_64K);
}

/* Fill @batch with the first of @nr writes. Returns how many. */
static u32 apply_fill(struct yonder_batch *batch, const struct yonder_write *writes, u32 nr,
		      u32 flags)
{
	u32 i;

	for (i = 0; i < nr; i++) {
		struct yonder_req shape = write_shape(&writes[i]);
		struct yonder_req *req = yonder_batch_add(batch, &shape);

		if (!req)
			break;
		memcpy(req->key, writes[i].key, req->key_len);
		if (req->value_len)
			memcpy(req->value, writes[i].value, req->value_len);
		req->stored = writes[i].far;
		req->keeps_old = flags & YONDER_APPLY_NO_FREE;
	}
	return i;
}

void yonder_apply(struct yonder_batch *batch, struct yonder_write *writes, u32 nr, u32 flags)
{
	u64 deadline = batch->deadline;
	u32 done = 0;
	int err = 0;

	while (done < nr && !err) {
		u32 count = apply_fill(batch, writes + done, nr - done, flags);

		yonder_batch_set_deadline(batch, deadline);
		while (yonder_batch_run(batch))
			;
		for (u32 i = 0; i < count; i++, done++) {
			int status = batch->ops[i].req.status;

			if (status == -ENOENT && writes[done].deleted)
				status = 0;
			writes[done].status = status;
			if (status == -ETIMEDOUT || status == -ESRCH)
				err = status;
		}
		yonder_batch_reset(batch);
	}
	for (; done < nr; done++)
		writes[done].status = err;
}
