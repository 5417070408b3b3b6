// SPDX-License-Identifier: GPL-2.0-only
/* Operations as a program may pass them: checked, given their memory, and run on a sound index. */
#include <linux/align.h>

#include "api/op.h"
#include "lib/index.h"

#define RECORDS		200
#define BATCHES_MAX	4

static struct yonder_op draw_op(struct input *in)
{
	struct yonder_op op = {};
	u32 choice = take(in, 1);

	if (choice >= 240) {
		take_bytes(in, &op, sizeof(op));
		return op;
	}
	op.opcode = choice % (YONDER_OP_LOAD + 2);
	op.flags = choice < 120 ? 0 : take_edgy(in);
	op.key_len = take_edgy(in);
	op.value_len = take_edgy(in);
	if (op.opcode == YONDER_OP_LOAD && op.value_len < 32)
		op.value_len *= 1024;
	op.aux_len = take_edgy(in);
	op.limit = take_edgy(in);
	return op;
}

/* What the engine relies on. */
static void check_accepted(const struct yonder_req *req, bool writable)
{
	expect(req->opcode >= YONDER_OP_GET && req->opcode <= YONDER_OP_LOAD);
	expect(req->key_len <= YONDER_KEY_MAX);
	if (yonder_req_scans(req)) {
		expect(req->aux_len <= YONDER_KEY_MAX);
		return;
	}
	if (req->opcode == YONDER_OP_LOAD) {
		expect(writable && req->value_len <= YONDER_LOAD_MAX && !req->key_len);
		return;
	}
	expect(req->key_len && !(req->flags & ~YONDER_OP_LINKED));
	expect(req->aux_len <= (req->opcode == YONDER_OP_CAS ? YONDER_VALUE_MAX : 0));
	if (yonder_req_writes(req))
		expect(writable && req->value_len <= YONDER_VALUE_MAX);
}

static void draw_bytes(struct input *in, u8 *bytes, u32 len)
{
	memset(bytes, 'k', len);
	take_bytes(in, bytes, min(len, 1U));
}

static void submit(struct input *in)
{
	u32 choice = take(in, 1), nr = 1 + choice % OPS_MAX;
	struct yonder_req shapes[OPS_MAX];
	bool writable = choice < 224;
	struct yonder_batch *batch;

	for (u32 i = 0; i < nr; i++) {
		struct yonder_op op = draw_op(in);

		yonder_op_to_req(&op, &shapes[i], YONDER_KEY_MAX, writable);
		if (!shapes[i].status)
			check_accepted(&shapes[i], writable);
	}

	batch = index_batch(shapes, nr);
	for (u32 i = 0; i < nr; i++) {
		struct yonder_req *req = yonder_batch_add(batch, &shapes[i]);

		expect(req && IS_ALIGNED((uintptr_t)req->key | (uintptr_t)req->aux |
					 (uintptr_t)req->value, sizeof(long)));
		draw_bytes(in, req->key, req->key_len);
		draw_bytes(in, req->aux, req->aux_len);
		memset(req->value, 'k', req->value_len);
		if (req->opcode == YONDER_OP_LOAD)
			index_records(req, take(in, 2) % (4 * RECORDS), in);
	}
	index_run(batch);

	for (u32 i = 0; i < nr; i++)
		expect(!shapes[i].status || batch->ops[i].req.status == shapes[i].status);
	expect(!subject.log_lines);
	yonder_batch_destroy(batch);
}

void fuzz(struct input *in)
{
	struct yonder_check check = {};
	u32 choice = take(in, 1);

	index_open(YONDER_NODE_SHIFT_MAX, RECORDS, index_choice_is_served(choice));
	index_vary(choice);
	for (u32 i = 0; in->size && i < BATCHES_MAX; i++)
		submit(in);
	expect(!yonder_tree_check(subject.tree, &check) && !check.errors);
	index_close();
}

const unsigned int fuzz_rounds = 150;
