// SPDX-License-Identifier: GPL-2.0-only

#include <linux/limits.h>

#include "index.h"

static struct yonder_index_super super;
static struct yonder_host host;

void index_key(u8 key[KEY_SIZE], u32 nr)
{
	memset(key, 'k', KEY_SIZE);
	key[0] = 'a' + nr / 128;
	key[KEY_SIZE - 2] = nr % 128;
}

u32 index_key_at(const struct yonder_node *node)
{
	struct yonder_key low = yonder_node_fences(node).low;

	return (low.len ? (u8)(low.data[0] - 'a') * 128 : 0) +
	       (low.len >= KEY_SIZE - 1 ? low.data[KEY_SIZE - 2] : 0);
}

void index_records(struct yonder_req *req, u32 nr, struct input *in)
{
	u32 key_len = take_edgy(in) % (yonder_tree_key_max(pool.tree) - KEY_SIZE + 1);
	u32 value_len = take_edgy(in) % SZ_4K, choice = take(in, 1), len = 0, size;

	key_len = KEY_SIZE + max(key_len, 2U);
	size = YONDER_RECORD_SIZE(key_len, value_len);
	for (u32 i = 0; len + size <= req->value_len && i <= U16_MAX; i++, len += size) {
		struct yonder_record *record = memset(req->value + len, 'v', size);
		u8 *key = (u8 *)(record + 1), *count = key + (choice & 1 ? KEY_SIZE : key_len - 2);

		*record = (struct yonder_record){ key_len, value_len };
		index_key(key, nr + (choice & 2 ? i / 16 : 0));
		count[0] = i >> 8;
		count[1] = i;
	}
	req->value_len = len;
	if (len && choice >= 224) {
		u32 at = take_below(in, len);

		req->value[at] = take(in, 1);
		req->value_len -= choice / 4 % 4;
	}
}

struct yonder_batch *index_batch(const struct yonder_req *shapes, u32 nr)
{
	struct yonder_batch *batch;
	size_t heap = 0;

	for (u32 i = 0; i < nr; i++)
		heap += yonder_req_room(pool.tree, &shapes[i]);
	batch = yonder_batch_create(pool.tree, nr, heap);
	expect(batch);
	return batch;
}

static void check_records(const struct yonder_req *req)
{
	u32 at = 0, count = 0;

	for (; at < req->result_len; count++) {
		const struct yonder_record *record = (const void *)(req->value + at);

		expect(record->key_len && record->key_len <= yonder_tree_key_max(pool.tree));
		expect(record->value_len <= YONDER_VALUE_MAX);
		at += YONDER_RECORD_SIZE(record->key_len, record->value_len);
	}
	expect(at == req->result_len && count == req->count);
}

void index_run(struct yonder_batch *batch)
{
	u64 deadline = yonder_io_deadline();
	u32 log_lines = machine.log_lines;

	expect(!yonder_batch_run(batch));
	/* There is nobody to wait for, so running out of time is going round in circles. */
	expect(machine.now < deadline);
	expect(pool_is_unlocked());

	for (u32 i = 0; i < batch->nr; i++) {
		const struct yonder_req *req = &batch->ops[i].req;

		expect(req->status <= 0);
		expect(req->status != -EUCLEAN || machine.log_lines > log_lines);
		if (req->status)
			continue;
		expect(req->result_len <= req->value_len);
		expect(!yonder_req_scans(req) || !req->limit || req->count <= req->limit);
		if (req->opcode == YONDER_OP_SCAN)
			check_records(req);
	}
}

static void attach(void)
{
	host.features = YONDER_USE_ALL;
	host.offload = YONDER_OFFLOAD_NEVER;
	host.cache = yonder_cache_create(SZ_128K);
	pool.tree = yonder_tree_create(&host, &pool, (void *)&pool, OBJECT_ID, &super);
	expect(host.cache && !IS_ERR(pool.tree));
}

void index_close(void)
{
	yonder_tree_destroy(pool.tree);
	yonder_cache_destroy(host.cache);
}

static void fill(u32 records)
{
	struct yonder_req shape = { .opcode = YONDER_OP_PUT, .key_len = KEY_SIZE }, *req;

	for (u32 i = 0; i < records; i++) {
		struct yonder_batch *batch;

		shape.value_len = i % 7 ? i % YONDER_VALUE_SHORT : 100;
		batch = index_batch(&shape, 1);
		req = yonder_batch_add(batch, &shape);
		index_key(req->key, i * 2);
		memset(req->value, 'v', req->value_len);
		index_run(batch);
		expect(!req->status);
		yonder_batch_destroy(batch);
	}
}

void index_open(u32 node_shift, u32 records)
{
	if (!host.locks) {
		host.locks = yonder_locks_create();
		pool_restore();
		expect(!yonder_tree_format(&pool, (void *)&pool, OBJECT_ID, node_shift, &super));
		attach();
		fill(records);
		index_close();
		pool_save();
	}
	pool_restore();
	attach();
}

void index_vary(struct input *in)
{
	u32 choice = take(in, 1);

	host.features = YONDER_USE_ALL & ~(choice % 16);
	host.offload = choice & 16 ? YONDER_OFFLOAD_ALWAYS : YONDER_OFFLOAD_NEVER;
	pool.lease = YONDER_LEASE_SHARED + choice / 32 % 3;
	pool_serve_locks(choice / 32 / 3 == 1);
	yonder_tree_set_lease(pool.tree, &(struct yonder_range){}, YONDER_LEASE_NONE);
}
