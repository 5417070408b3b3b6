// SPDX-License-Identifier: GPL-2.0-only
#include <linux/align.h>
#include <linux/limits.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/slab.h>

#include "index/engine/op.h"
#include "index/ops/writeback.h"

struct dirty_put {
	u32 hash;
	u16 key_len;
	u16 value_len;
	u8 data[];
};

struct yonder_writeback {
	struct mutex lock;		/* guards all of it; held while its owner's batches run */
	struct yonder_tree *tree;
	struct yonder_batch *out;	/* takes the puts to @tree */
	void (*account)(void *arg, u64 *counters);
	void *arg;
	u64 resets;			/* the tree's count when the first of the puts came */
	int error;			/* for the next sync to report */
	u32 progress;			/* counts the runs of @out; read without @lock */
	u32 size;			/* of @log */
	u32 used;			/* bytes of @log */
	u32 next;			/* where in @log a write-out goes on */
	bool writing;			/* a write-out has begun, and must end first */
	u32 mask;			/* for indexing @table */
	u32 *table;			/* for each key, one more than its latest put's offset */
	u8 *log;			/* a struct dirty_put for each put */
};

static u32 dirty_size(u32 key_len, u32 value_len)
{
	return ALIGN(sizeof(struct dirty_put) + key_len + value_len, 16);
}

static struct dirty_put *dirty_at(struct yonder_writeback *wb, u32 offset)
{
	return (struct dirty_put *)(wb->log + offset);
}

static struct yonder_key dirty_key(const struct dirty_put *put)
{
	return (struct yonder_key){ put->data, put->key_len };
}

/* The table has twice as many slots as the log has room for puts. */
static u32 *writeback_slot(struct yonder_writeback *wb, struct yonder_key key, u32 hash)
{
	u32 i;

	for (i = hash & wb->mask; wb->table[i]; i = (i + 1) & wb->mask) {
		const struct dirty_put *put = dirty_at(wb, wb->table[i] - 1);

		if (put->hash == hash && yonder_key_equal(dirty_key(put), key))
			break;
	}
	return &wb->table[i];
}

static void writeback_refill(struct yonder_writeback *wb)
{
	yonder_batch_reset(wb->out);
	wb->out->resets = wb->resets;

	while (wb->next < wb->used) {
		const struct dirty_put *put = dirty_at(wb, wb->next);
		struct yonder_req shape = {
			.opcode = YONDER_OP_PUT,
			.key_len = put->key_len,
			.value_len = put->value_len,
		};
		struct yonder_req *req;

		if (*writeback_slot(wb, dirty_key(put), put->hash) == wb->next + 1) {
			req = yonder_batch_add(wb->out, &shape);
			if (!req)
				break;
			memcpy(req->key, put->data, put->key_len);
			memcpy(req->value, put->data + put->key_len, put->value_len);
		}
		wb->next += dirty_size(put->key_len, put->value_len);
	}
}

static int writeback_write_out(struct yonder_writeback *wb)
{
	struct yonder_batch *out = wb->out;

	lockdep_assert_held(&wb->lock);
	if (!wb->used) {
		WRITE_ONCE(out->abandoned, false);
		return 0;
	}
	if (!wb->writing)
		writeback_refill(wb);
	wb->writing = true;

	while (out->nr) {
		if (yonder_batch_run(out))
			return -EINTR;
		WRITE_ONCE(wb->progress, wb->progress + 1);

		for (u32 i = 0; i < out->nr; i++) {
			int status = out->ops[i].req.status;

			if (status == -ESRCH)
				status = -EIO;
			wb->error = wb->error ?: status;
			/* The rest would only wait as long again. */
			if (status == -ETIMEDOUT)
				wb->next = wb->used;
		}
		/* They were counted when they came. */
		out->counters[YONDER_STAT_PUTS] = 0;
		wb->account(wb->arg, out->counters);
		writeback_refill(wb);
	}
	memset(wb->table, 0, (wb->mask + 1) * sizeof(*wb->table));
	wb->used = 0;
	wb->next = 0;
	wb->writing = false;
	WRITE_ONCE(out->abandoned, false);
	return 0;
}

/* Buffer a put, or answer a get of a key that is in the buffer. */
static void writeback_take(struct yonder_writeback *wb, struct yonder_req *req)
{
	struct yonder_key key = yonder_req_key(req);
	u32 hash = yonder_key_hash(&wb->tree->fmt, key);
	u32 *slot = writeback_slot(wb, key, hash);
	struct dirty_put *put = *slot ? dirty_at(wb, *slot - 1) : NULL;

	req->buffered = put || req->opcode == YONDER_OP_PUT;
	if (req->opcode == YONDER_OP_GET) {
		if (put)
			req->status = yonder_req_answer(req, put->data + key.len, put->value_len);
		return;
	}

	if (!put || put->value_len != req->value_len) {
		put = dirty_at(wb, wb->used);
		*put = (struct dirty_put){ hash, key.len, req->value_len };
		memcpy(put->data, key.data, key.len);
		*slot = wb->used + 1;
		wb->used += dirty_size(key.len, req->value_len);
	}
	memcpy(put->data + key.len, req->value, req->value_len);
}

/* The bytes that a batch would add, or more than fit if it cannot be held back. */
static u32 writeback_demand(const struct yonder_writeback *wb, const struct yonder_batch *batch)
{
	u32 bytes = 0, i;

	for (i = 0; i < batch->nr; i++) {
		const struct yonder_req *req = &batch->ops[i].req;

		if (req->status || (req->opcode == YONDER_OP_GET && !req->flags))
			continue;
		if (req->opcode != YONDER_OP_PUT || req->flags ||
		    req->value_len > wb->tree->fmt.node_size)
			return U32_MAX;
		bytes += dirty_size(req->key_len, req->value_len);
	}
	return bytes;
}

static int writeback_admit(struct yonder_writeback *wb, struct yonder_batch *batch)
{
	u32 demand = writeback_demand(wb, batch), i;

	lockdep_assert_held(&wb->lock);
	if (wb->writing || demand > wb->size - wb->used ||
	    wb->resets != READ_ONCE(wb->tree->resets) || READ_ONCE(wb->out->abandoned)) {
		if (writeback_write_out(wb))
			return -EINTR;
		wb->resets = READ_ONCE(wb->tree->resets);
	}
	if (demand > wb->size)
		return 0;

	for (i = 0; i < batch->nr; i++)
		if (!batch->ops[i].req.status)
			writeback_take(wb, &batch->ops[i].req);
	return 0;
}

int yonder_writeback_run(struct yonder_writeback *wb, struct yonder_batch *batch)
{
	int err = mutex_lock_killable(&wb->lock);

	if (!err) {
		err = writeback_admit(wb, batch);
		if (!err) {
			err = yonder_batch_run(batch);
			mutex_unlock(&wb->lock);
			return err;
		}
		mutex_unlock(&wb->lock);
	}
	/* It has not begun, and must not overtake the puts before it. */
	yonder_batch_reset(batch);
	return err;
}

static int writeback_flush(struct yonder_writeback *wb, bool forget)
{
	int err;

	if (mutex_lock_killable(&wb->lock))
		return -EINTR;
	err = writeback_write_out(wb);
	if (!err) {
		err = wb->error;
		if (forget)
			wb->error = 0;
	}
	mutex_unlock(&wb->lock);
	return err;
}

int yonder_writeback_flush(struct yonder_writeback *wb)
{
	return writeback_flush(wb, false);
}

int yonder_writeback_sync(struct yonder_writeback *wb)
{
	return writeback_flush(wb, true);
}

int yonder_writeback_error(const struct yonder_writeback *wb)
{
	return wb->error;
}

u32 yonder_writeback_progress(const struct yonder_writeback *wb)
{
	return READ_ONCE(wb->progress);
}

struct yonder_batch *yonder_writeback_abandon(struct yonder_writeback *wb)
{
	yonder_batch_abandon(wb->out);
	return wb->out;
}

struct yonder_writeback *yonder_writeback_create(struct yonder_tree *tree, u32 bytes,
						 void (*account)(void *arg, u64 *counters),
						 void *arg)
{
	struct yonder_writeback *wb = kzalloc(sizeof(*wb), GFP_KERNEL_ACCOUNT);
	u32 slots = roundup_pow_of_two(2 * bytes / dirty_size(1, 0));
	struct yonder_req largest = {
		.opcode = YONDER_OP_PUT,
		.key_len = yonder_key_max(&tree->fmt),
		.value_len = tree->fmt.node_size,
	};

	if (!wb)
		return NULL;

	mutex_init(&wb->lock);
	wb->tree = tree;
	wb->account = account;
	wb->arg = arg;
	wb->size = bytes;
	wb->mask = slots - 1;
	wb->table = kvcalloc(slots, sizeof(*wb->table), GFP_KERNEL_ACCOUNT);
	wb->log = kvmalloc(bytes, GFP_KERNEL_ACCOUNT);
	wb->out = yonder_batch_create(tree, min_t(u32, slots, YONDER_BATCH_SLOTS_MAX),
				      bytes / 4 + yonder_req_room(tree, &largest));
	if (!wb->table || !wb->log || !wb->out) {
		yonder_writeback_destroy(wb);
		return NULL;
	}
	return wb;
}

void yonder_writeback_destroy(struct yonder_writeback *wb)
{
	if (!wb)
		return;
	yonder_batch_destroy(wb->out);
	kvfree(wb->log);
	kvfree(wb->table);
	kfree(wb);
}
