// SPDX-License-Identifier: MIT
/* Batches, and the one-call forms. */

#include <errno.h>

#include "internal.h"

static void cancel(struct yonder_op *op)
{
	op->status = -ECANCELED;
	op->result_len = 0;
	op->count = 0;
	op->result_flags = 0;
}

/*
 * The module ignores YONDER_OP_LINKED on the first operation that it is given,
 * so a chain that has broken before @at is cancelled here. Returns its end.
 */
static size_t cancel_chain(struct yonder_op *ops, size_t at, size_t nr)
{
	while (at < nr && (ops[at].flags & YONDER_OP_LINKED) && ops[at - 1].status)
		cancel(&ops[at++]);
	return at;
}

int yonder_submit_rest(int fd, struct yonder_op *ops, size_t nr, size_t done)
{
	while (done < nr) {
		struct yonder_submit req = {
			.ops = (uintptr_t)&ops[done],
			.nr = nr - done < YONDER_BATCH_MAX ? nr - done : YONDER_BATCH_MAX,
		};
		int err = yonder_request(fd, YONDER_IOC_SUBMIT, &req, NULL);

		if (err) {
			/* EFAULT is about the array itself. */
			while (err != -EFAULT && done < nr)
				cancel(&ops[done++]);
			return err;
		}
		done = cancel_chain(ops, done + req.nr, nr);
	}
	return 0;
}

int yonder_run(int fd, struct yonder_op *op)
{
	int err = yonder_submit(fd, op, 1);

	if (err)
		return err;
	return op->status ? yonder_op_status(op) : 0;
}

int yonder_get(int fd, const void *key, size_t key_len, void *buf, size_t size, size_t *value_len)
{
	struct yonder_op op;
	int err;

	yonder_prep_get(&op, key, key_len, buf, size);
	err = yonder_run(fd, &op);
	if (value_len && (!err || err == -ERANGE))
		*value_len = op.result_len;
	return err;
}

int yonder_put(int fd, const void *key, size_t key_len, const void *value, size_t value_len)
{
	struct yonder_op op;

	yonder_prep_put(&op, key, key_len, value, value_len);
	return yonder_run(fd, &op);
}

int yonder_insert(int fd, const void *key, size_t key_len, const void *value, size_t value_len)
{
	struct yonder_op op;

	yonder_prep_insert(&op, key, key_len, value, value_len);
	return yonder_run(fd, &op);
}

int yonder_replace(int fd, const void *key, size_t key_len, const void *value, size_t value_len)
{
	struct yonder_op op;

	yonder_prep_replace(&op, key, key_len, value, value_len);
	return yonder_run(fd, &op);
}

int yonder_cas(int fd, const void *key, size_t key_len, const void *expected, size_t expected_len,
	       const void *value, size_t value_len)
{
	struct yonder_op op;

	yonder_prep_cas(&op, key, key_len, expected, expected_len, value, value_len);
	return yonder_run(fd, &op);
}

int yonder_delete(int fd, const void *key, size_t key_len)
{
	struct yonder_op op;

	yonder_prep_delete(&op, key, key_len);
	return yonder_run(fd, &op);
}
