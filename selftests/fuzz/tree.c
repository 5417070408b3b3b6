// SPDX-License-Identifier: GPL-2.0-only
/*
 * The whole index over remote memory that is scribbled on, between batches and
 * during them, and over a server whose answers to calls are garbled.
 */
#include "lib/index.h"
#include "lib/scribble.h"

/* Enough for four levels of the smallest nodes. */
#define RECORDS		256
#define STEPS_MAX	32
#define BUFFER_SIZE	2048

static struct input *input;
static struct scribbler scribbler;
static struct yonder_batch *batch;
static u32 fuse;		/* verbs until the meddling */
static u32 spoiled_key;

static void spoil_node(void)
{
	scribbler.nr = index_nodes();
	scribble(&scribbler);
	if (yonder_node_valid(scribbler.fmt, scribbler.last))
		spoiled_key = index_key_at(scribbler.last);
}

/* Whether the moment has come. */
static bool fuse_ends(void)
{
	if (fuse--)
		return false;
	observer.steps = NULL;
	observer.answers = NULL;
	return true;
}

static void meddle_after_verb(struct qp *qp, const struct wr *wr, bool ended)
{
	if (qp->is_lane && wr->op != WR_SEND && fuse_ends())
		spoil_node();
}

static void meddle_with_answer(void *body, u32 *len)
{
	u32 answered = *len;

	if (!fuse_ends())
		return;
	if (!answered) {
		spoil_node();
		return;
	}
	/* The answer may now deny a lock that was given, which nobody would free. */
	sim_server_free_locks(0, batch->home->id);
	for (u32 edits = take_below(input, 4); edits; edits--) {
		u32 at = take_below(input, answered);

		((u8 *)body)[at] = take(input, 1);
	}
	if (!take_below(input, 4))
		*len = take_below(input, yonder_call_size(&subject.tree->fmt));
	if (*len > answered)
		memset(body + answered, 0, *len - answered);
}

static void reset_tree(void)
{
	yonder_object_shut_gate(subject.object);
	yonder_tree_reset(subject.tree);
	yonder_object_open_gate(subject.object);
}

static struct yonder_req draw_shape(u32 opcode)
{
	struct yonder_req req = { .opcode = opcode, .key_len = KEY_SIZE };
	u32 choice = take(input, 1);

	if (yonder_req_scans(&req)) {
		req.flags = choice & (opcode == YONDER_OP_COUNT ? YONDER_OP_AFTER :
				      YONDER_OP_AFTER | YONDER_OP_REVERSE | YONDER_OP_KEYS_ONLY);
		req.key_len = choice & 1 ? KEY_SIZE : 0;
		req.aux_len = choice & 16 ? KEY_SIZE : 0;
		req.limit = (u64)(choice / 32) * 5;
	}
	if (opcode == YONDER_OP_LOAD)
		return (struct yonder_req){ .opcode = opcode, .value_len = BUFFER_SIZE / 2 };
	if (opcode == YONDER_OP_GET || opcode == YONDER_OP_SCAN)
		req.value_len = BUFFER_SIZE;
	else if (opcode != YONDER_OP_DELETE && opcode != YONDER_OP_COUNT)
		req.value_len = choice % 32;
	if (opcode == YONDER_OP_CAS)
		req.aux_len = choice & 32 ? 100 : choice / 64;
	return req;
}

/* Batches of one kind on neighbouring keys, which soon split or merge a leaf. */
static void run_batches(u32 opcode)
{
	u32 nr = 1 + take_below(input, OPS_MAX), key = take_below(input, 2 * RECORDS);
	u32 choice = take(input, 1), stride = choice % 4;
	struct yonder_req shape = draw_shape(opcode);

	if (choice < 192)
		key = max(spoiled_key + key % 64, 16U) - 16;
	if (shape.opcode >= YONDER_OP_SCAN)
		nr = 1;

	for (u32 repeats = nr > 1 ? 1 + choice / 4 % 8 : 1; repeats; repeats--) {
		yonder_batch_reset(batch);
		for (u32 i = 0; i < nr; i++, key += stride) {
			struct yonder_req *req = yonder_batch_add(batch, &shape);

			memset(req->value, 'v', req->value_len);
			memset(req->aux, 'v', req->aux_len);
			if (req->key_len)
				index_key(req->key, key);
			if (req->aux_len == KEY_SIZE)
				index_key(req->aux, key + 100);
			if (opcode == YONDER_OP_LOAD)
				index_records(req, key, input);
		}
		index_run(batch);
	}
}

void fuzz(struct input *in)
{
	input = in;
	spoiled_key = 0;
	index_open(YONDER_NODE_SHIFT_MIN, RECORDS, false);
	scribbler = (struct scribbler){ &subject.tree->fmt, subject.nodes, .in = in };
	batch = yonder_batch_create(subject.tree, OPS_MAX, SZ_64K);
	for (u32 steps = 0; in->size && steps < STEPS_MAX; steps++) {
		u32 choice = take_below(in, 20);

		if (choice >= YONDER_OP_GET && choice <= YONDER_OP_LOAD) {
			run_batches(choice);
		} else if (choice == 10) {
			index_vary(take(in, 1));
		} else if (choice == 11) {
			reset_tree();
		} else if (choice == 12) {
			fuse = take_below(in, 64);
			observer.steps = meddle_after_verb;
			observer.answers = meddle_with_answer;
		} else if (choice == 13 && take(in, 1) < 64) {
			struct yonder_check check = { .flags = take(in, 1) & YONDER_CHECK_REPAIR };

			expect(!yonder_tree_check(subject.tree, &check));
		} else {
			spoil_node();
		}
	}
	observer.steps = NULL;
	observer.answers = NULL;
	yonder_batch_destroy(batch);
	index_close();
}

const unsigned int fuzz_rounds = 500;
