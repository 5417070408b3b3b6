// SPDX-License-Identifier: GPL-2.0-only
#include <linux/align.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/slab.h>

#include "index/engine/op.h"
#include "index/ops/writeback.h"

struct staged {
	u32 hash;
	u16 key_len;
	u16 value_len;
	u8 data[];
};

/**
 * struct yonder_stage - a write-back buffer
 * @lock: guards all of it, and is held while its owner's batches run
 * @tree: where the puts go
 * @out: the batch that takes them there
 * @account: see yonder_stage_create()
 * @arg: for @account
 * @resets: the tree's, when the first of them came
 * @error: for the next sync
 * @progress: counts the runs of @out; read without @lock
 * @size: of @log
 * @used: bytes of it
 * @next: where a write-out that has begun goes on
 * @writing: a write-out has begun, and must end before anything else
 * @mask: for @table
 * @table: for each key, one more than the offset of its latest put
 * @log: a struct staged for each put
 */
struct yonder_stage {
	struct mutex lock;	/* see above */
	struct yonder_tree *tree;
	struct yonder_batch *out;
	void (*account)(void *arg, u64 *counters);
	void *arg;
	u64 resets;
	int error;
	u32 progress;
	u32 size;
	u32 used;
	u32 next;
	bool writing;
	u32 mask;
	u32 *table;
	u8 *log;
};

static u32 staged_size(u32 key_len, u32 value_len)
{
	return ALIGN(sizeof(struct staged) + key_len + value_len, 16);
}

static struct staged *staged_at(struct yonder_stage *stage, u32 offset)
{
	return (struct staged *)(stage->log + offset);
}

static struct yonder_key staged_key(const struct staged *put)
{
	return (struct yonder_key){ put->data, put->key_len };
}

/* The table has twice as many slots as the log has room for puts. */
static u32 *stage_slot(struct yonder_stage *stage, struct yonder_key key, u32 hash)
{
	u32 i;

	for (i = hash & stage->mask; stage->table[i]; i = (i + 1) & stage->mask) {
		const struct staged *put = staged_at(stage, stage->table[i] - 1);

		if (put->hash == hash && yonder_key_equal(staged_key(put), key))
			break;
	}
	return &stage->table[i];
}

static void stage_empty(struct yonder_stage *stage)
{
	memset(stage->table, 0, (stage->mask + 1) * sizeof(*stage->table));
	stage->used = 0;
	stage->next = 0;
	stage->writing = false;
}

static void stage_refill_out(struct yonder_stage *stage)
{
	yonder_batch_reset(stage->out);
	stage->out->resets = stage->resets;

	while (stage->next < stage->used) {
		const struct staged *put = staged_at(stage, stage->next);
		struct yonder_req shape = {
			.opcode = YONDER_OP_PUT,
			.key_len = put->key_len,
			.value_len = put->value_len,
		};
		struct yonder_req *req;

		if (*stage_slot(stage, staged_key(put), put->hash) == stage->next + 1) {
			req = yonder_batch_add(stage->out, &shape);
			if (!req)
				break;
			memcpy(req->key, put->data, put->key_len);
			memcpy(req->value, put->data + put->key_len, put->value_len);
		}
		stage->next += staged_size(put->key_len, put->value_len);
	}
}

static int stage_write_out(struct yonder_stage *stage)
{
	struct yonder_batch *out = stage->out;
	u32 i;

	if (!stage->used) {
		WRITE_ONCE(out->abandoned, false);
		return 0;
	}
	if (!stage->writing)
		stage_refill_out(stage);
	stage->writing = true;

	while (out->nr) {
		if (yonder_batch_run(out))
			return -EINTR;
		WRITE_ONCE(stage->progress, stage->progress + 1);

		for (i = 0; i < out->nr; i++) {
			int status = out->tasks[i].req.status;

			if (status == -ESRCH)
				status = -EIO;
			stage->error = stage->error ?: status;
			/* The rest would only wait as long again. */
			if (status == -ETIMEDOUT)
				stage->next = stage->used;
		}
		/* They were counted when they came. */
		out->counters[YONDER_STAT_PUTS] = 0;
		stage->account(stage->arg, out->counters);
		stage_refill_out(stage);
	}
	stage_empty(stage);
	WRITE_ONCE(out->abandoned, false);
	return 0;
}

static void stage_put(struct yonder_stage *stage, struct yonder_req *req, u32 *slot, u32 hash)
{
	struct staged *put = *slot ? staged_at(stage, *slot - 1) : NULL;

	if (!put || put->value_len != req->value_len) {
		put = staged_at(stage, stage->used);
		*slot = stage->used + 1;
		stage->used += staged_size(req->key_len, req->value_len);
		put->hash = hash;
		put->key_len = req->key_len;
		put->value_len = req->value_len;
		memcpy(put->data, req->key, req->key_len);
	}
	memcpy(put->data + req->key_len, req->value, req->value_len);
}

static void stage_get(const struct staged *put, struct yonder_req *req)
{
	req->result_len = put->value_len;
	if (put->value_len > req->value_len)
		req->status = -ERANGE;
	else
		memcpy(req->value, put->data + put->key_len, put->value_len);
}

static void stage_take(struct yonder_stage *stage, struct yonder_req *req)
{
	struct yonder_key key = yonder_req_key(req);
	u32 hash = yonder_key_hash(&stage->tree->fmt, key);
	u32 *slot = stage_slot(stage, key, hash);

	if (req->opcode == YONDER_OP_PUT)
		stage_put(stage, req, slot, hash);
	else if (*slot)
		stage_get(staged_at(stage, *slot - 1), req);
	else
		return;
	req->settled = true;
}

/* The bytes that a batch would add, or more than fit if it cannot be held back. */
static u32 stage_demand(const struct yonder_stage *stage, const struct yonder_batch *batch)
{
	u32 bytes = 0, i;

	for (i = 0; i < batch->nr; i++) {
		const struct yonder_req *req = &batch->tasks[i].req;

		if (req->status || (req->opcode == YONDER_OP_GET && !req->flags))
			continue;
		if (req->opcode != YONDER_OP_PUT || req->flags ||
		    req->value_len > stage->tree->fmt.node_size)
			return U32_MAX;
		bytes += staged_size(req->key_len, req->value_len);
	}
	return bytes;
}

static int stage_admit(struct yonder_stage *stage, struct yonder_batch *batch)
{
	u32 demand = stage_demand(stage, batch), i;

	if (stage->writing || demand > stage->size - stage->used ||
	    stage->resets != READ_ONCE(stage->tree->resets) || READ_ONCE(stage->out->abandoned)) {
		if (stage_write_out(stage))
			return -EINTR;
		stage->resets = READ_ONCE(stage->tree->resets);
	}
	if (demand > stage->size)
		return 0;

	for (i = 0; i < batch->nr; i++)
		if (!batch->tasks[i].req.status)
			stage_take(stage, &batch->tasks[i].req);
	return 0;
}

int yonder_stage_run(struct yonder_stage *stage, struct yonder_batch *batch)
{
	int err = mutex_lock_killable(&stage->lock);

	if (!err) {
		err = stage_admit(stage, batch);
		if (!err) {
			err = yonder_batch_run(batch);
			mutex_unlock(&stage->lock);
			return err;
		}
		mutex_unlock(&stage->lock);
	}
	/* It has not begun, and must not overtake the puts before it. */
	yonder_batch_reset(batch);
	return err;
}

static int stage_flush(struct yonder_stage *stage, bool forget)
{
	int err;

	if (mutex_lock_killable(&stage->lock))
		return -EINTR;
	err = stage_write_out(stage);
	if (!err) {
		err = stage->error;
		if (forget)
			stage->error = 0;
	}
	mutex_unlock(&stage->lock);
	return err;
}

int yonder_stage_flush(struct yonder_stage *stage)
{
	return stage_flush(stage, false);
}

int yonder_stage_sync(struct yonder_stage *stage)
{
	return stage_flush(stage, true);
}

int yonder_stage_error(const struct yonder_stage *stage)
{
	return stage->error;
}

u32 yonder_stage_progress(const struct yonder_stage *stage)
{
	return READ_ONCE(stage->progress);
}

struct yonder_batch *yonder_stage_abandon(struct yonder_stage *stage)
{
	yonder_batch_abandon(stage->out);
	return stage->out;
}

struct yonder_stage *yonder_stage_create(struct yonder_tree *tree, u32 bytes,
					 void (*account)(void *arg, u64 *counters), void *arg)
{
	struct yonder_stage *stage = kzalloc(sizeof(*stage), GFP_KERNEL_ACCOUNT);
	u32 slots = roundup_pow_of_two(2 * bytes / staged_size(1, 0));
	struct yonder_req largest = {
		.opcode = YONDER_OP_PUT,
		.key_len = yonder_key_max(&tree->fmt),
		.value_len = tree->fmt.node_size,
	};

	if (!stage)
		return NULL;

	mutex_init(&stage->lock);
	stage->tree = tree;
	stage->account = account;
	stage->arg = arg;
	stage->size = bytes;
	stage->mask = slots - 1;
	stage->table = kvcalloc(slots, sizeof(*stage->table), GFP_KERNEL_ACCOUNT);
	stage->log = kvmalloc(bytes, GFP_KERNEL_ACCOUNT);
	stage->out = yonder_batch_create(tree, min_t(u32, slots, YONDER_BATCH_SLOTS_MAX),
					 bytes / 4 + yonder_req_room(tree, &largest));
	if (!stage->table || !stage->log || !stage->out) {
		yonder_stage_destroy(stage);
		return NULL;
	}
	return stage;
}

void yonder_stage_destroy(struct yonder_stage *stage)
{
	if (!stage)
		return;
	yonder_batch_destroy(stage->out);
	kvfree(stage->log);
	kvfree(stage->table);
	kfree(stage);
}
