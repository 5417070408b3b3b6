// SPDX-License-Identifier: GPL-2.0-only
#include "history.h"

#include <errno.h>
#include <linux/minmax.h>
#include <linux/xxhash.h>
#include <stdlib.h>
#include <string.h>

void history_free(struct history *history)
{
	for (u32 i = 0; i < history->nr_keys; i++)
		free(history->keys[i].bytes);
	free(history->batches);
	free(history->ops);
	free(history->records);
	free(history->keys);
	table_free(&history->key_numbers);
	*history = (struct history){};
}

static u64 digest(const void *bytes, u32 len)
{
	return XXH3_64bits(bytes, len);
}

u32 history_key(struct history *history, const void *bytes, u32 len)
{
	u64 hash = digest(bytes, len);
	u32 known = table_get(&history->key_numbers, hash);
	struct history_key *key;

	if (known)
		return known - 1;
	key = array_push(history->keys, history->nr_keys);
	*key = (struct history_key){ must_alloc(len, 1), len };
	if (len)
		memcpy(key->bytes, bytes, len);
	table_add(&history->key_numbers, hash, history->nr_keys);
	return history->nr_keys - 1;
}

int history_key_compare(const struct history_key *a, const struct history_key *b)
{
	return memcmp(a->bytes, b->bytes, min(a->len, b->len)) ?: (int)a->len - (int)b->len;
}

static bool add_records(struct history *history, const struct yonder_op *scan)
{
	const u8 *buffer = op_buffer(scan->value);
	size_t at = 0;

	if (scan->result_len > scan->value_len)
		return false;
	for (u64 i = 0; i < scan->count; i++) {
		const struct yonder_record *record = (const void *)(buffer + at);
		const u8 *key = (const u8 *)(record + 1), *end;
		struct history_record found;

		if (at + sizeof(*record) > scan->result_len)
			return false;
		at += YONDER_RECORD_SIZE(record->key_len, record->value_len);
		if (at > scan->result_len ||
		    (scan->flags & YONDER_OP_KEYS_ONLY && record->value_len))
			return false;
		for (end = key + record->key_len + record->value_len; end < buffer + at; end++)
			if (*end)
				return false;
		found.key = history_key(history, key, record->key_len);
		found.value = digest(key + record->key_len, record->value_len);
		*array_push(history->records, history->nr_records) = found;
	}
	return at == scan->result_len;
}

static bool add_op(struct history *history, const struct yonder_op *from, int status)
{
	struct history_op *op = array_push(history->ops, history->nr_ops);

	*op = (struct history_op){
		.batch = history->nr_batches - 1,
		.opcode = from->opcode,
		.flags = from->flags,
		.status = status,
		.key = history_key(history, op_buffer(from->key), from->key_len),
		.first_record = history->nr_records,
	};
	if (history_stores(op->opcode))
		op->value = digest(op_buffer(from->value), from->value_len);
	if (op->opcode == YONDER_OP_CAS)
		op->expected = digest(op_buffer(from->aux), from->aux_len);
	if (history_is_range(op->opcode)) {
		op->end = history_key(history, op_buffer(from->aux), from->aux_len);
		op->limit = from->limit;
	}
	if (status)
		return true;
	if (op->opcode == YONDER_OP_GET) {
		if (from->result_len > from->value_len)
			return false;
		op->value = digest(op_buffer(from->value), from->result_len);
	} else if (history_is_range(op->opcode)) {
		op->count = from->count;
		op->more = from->result_flags & YONDER_RESULT_MORE;
	}
	return op->opcode != YONDER_OP_SCAN || add_records(history, from);
}

bool history_add(struct history *history, u32 client, u64 called, u64 returned,
		 const struct yonder_op *ops, u32 nr)
{
	*array_push(history->batches, history->nr_batches) = (struct history_batch){
		client, history->nr_ops, nr, called, returned, HISTORY_NEVER,
	};
	for (u32 i = 0; i < nr; i++)
		if (!add_op(history, &ops[i], returned == HISTORY_NEVER ? -ECOMM : ops[i].status))
			return false;
	return true;
}
