// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "must.h"
#include "records.h"

#define BATCH_OPS	256
#define BATCH_BYTES	(4 << 20)

uint64_t random_next(uint64_t *state)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15;

	/* Each step can be undone, so distinct states give distinct numbers. */
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
	return x ^ x >> 32;
}

void random_fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t state = random_next(&seed), word;
	size_t at;

	for (at = 0; at + sizeof(word) <= len; at += sizeof(word)) {
		word = random_next(&state);
		memcpy(buf + at, &word, sizeof(word));
	}
	word = random_next(&state);
	memcpy(buf + at, &word, len - at);
}

static uint64_t number(const struct records *set, uint64_t i)
{
	return set->first + i * (set->stride ?: 1);
}

static size_t key_len(const struct records *set)
{
	return set->key_len ?: 8;
}

static size_t value_len(const struct records *set)
{
	return set->value_len ?: 8;
}

size_t record_key(const struct records *set, uint64_t i, void *key)
{
	size_t len = key_len(set);
	uint64_t n = number(set, i);

	memset(key, 'k', len);
	yonder_key_from_u64(key + (len - 8) * 3 / 4, set->scattered ? random_next(&n) : n);
	return len;
}

size_t record_value(const struct records *set, uint64_t i, void *value)
{
	random_fill(value, value_len(set), number(set, i) ^ (uint64_t)set->version << 40);
	return value_len(set);
}

struct records records_slice(const struct records *set, uint64_t i, uint64_t nr)
{
	struct records slice = *set;

	slice.first = number(set, i);
	slice.nr = nr;
	return slice;
}

static void check_value(const struct records *set, uint64_t i, const void *value, size_t len)
{
	void *expected = must_alloc(value_len(set));

	if (len != record_value(set, i, expected) || memcmp(value, expected, len) != 0)
		die("record %" PRIu64 " has a value of %zu bytes that is not version %u",
		    number(set, i), len, set->version);
	free(expected);
}

static void prepare(struct yonder_op *op, enum yonder_opcode opcode, const struct records *set,
		    uint64_t i, char *key)
{
	size_t len = record_key(set, i, key);

	if (opcode == YONDER_OP_DELETE)
		yonder_prep_delete(op, key, len);
	else if (opcode == YONDER_OP_GET)
		yonder_prep_get(op, key, len, key + len, value_len(set));
	else
		yonder_prep(op, opcode, key, len, key + len, record_value(set, i, key + len),
			    NULL, 0);
}

static uint64_t try_batch(int fd, const struct records *set, enum yonder_opcode opcode,
			  int tolerated)
{
	size_t size = key_len(set) + value_len(set);
	char *bytes = must_alloc(set->nr * size);
	struct yonder_op ops[BATCH_OPS];
	uint64_t i, succeeded = 0;

	for (i = 0; i < set->nr; i++)
		prepare(&ops[i], opcode, set, i, bytes + i * size);
	must(yonder_submit(fd, ops, set->nr));

	for (i = 0; i < set->nr; i++) {
		int status = yonder_op_status(&ops[i]);

		if (status && status != tolerated)
			die("opcode %d on record %" PRIu64 ": %s", opcode, number(set, i),
			    yonder_error());
		if (!status && opcode == YONDER_OP_GET)
			check_value(set, i, bytes + i * size + key_len(set), ops[i].result_len);
		succeeded += !status;
	}
	free(bytes);
	return succeeded;
}

uint64_t records_try(int fd, const struct records *set, enum yonder_opcode opcode, int tolerated)
{
	uint64_t step = MIN(BATCH_BYTES / (key_len(set) + value_len(set)), BATCH_OPS);
	uint64_t i, succeeded = 0;

	for (i = 0; i < set->nr; i += step) {
		struct records batch = records_slice(set, i, MIN(set->nr - i, step));

		succeeded += try_batch(fd, &batch, opcode, tolerated);
	}
	return succeeded;
}

void records_put(int fd, const struct records *set)
{
	records_try(fd, set, YONDER_OP_PUT, 0);
}

void records_get(int fd, const struct records *set)
{
	records_try(fd, set, YONDER_OP_GET, 0);
}

void records_delete(int fd, const struct records *set)
{
	records_try(fd, set, YONDER_OP_DELETE, 0);
}

void records_walk(int fd, const struct records *set, unsigned int flags)
{
	struct yonder_range range = { .flags = flags };
	struct yonder_iter *iter;
	struct yonder_item item;
	char key[YONDER_KEY_MAX];
	uint64_t seen;

	must(yonder_iter_open(fd, &range, &iter));
	for (seen = 0; must(yonder_iter_next(iter, &item)); seen++) {
		uint64_t i = flags & YONDER_OP_REVERSE ? set->nr - 1 - seen : seen;

		if (item.key_len != record_key(set, i, key) ||
		    memcmp(item.key, key, item.key_len) != 0)
			die("item %" PRIu64 " of a walk has the wrong key", seen);
		check_value(set, i, item.value, item.value_len);
	}
	if (seen != set->nr)
		die("a walk gave %" PRIu64 " records, not %" PRIu64, seen, set->nr);
	yonder_iter_close(iter);
}

uint64_t records_count(int fd)
{
	uint64_t count;

	must(yonder_count(fd, NULL, &count));
	return count;
}

uint64_t counter_read(int fd, const char *key)
{
	uint64_t value = 0;
	int err = yonder_get(fd, key, strlen(key), &value, sizeof(value), NULL);

	if (err != -ENOENT)
		must(err);
	return value;
}

void counter_increment(int fd, const char *key)
{
	int err;

	do {
		uint64_t old = counter_read(fd, key), new = old + 1;

		if (old)
			err = yonder_cas(fd, key, strlen(key), &old, sizeof(old),
					 &new, sizeof(new));
		else
			err = yonder_insert(fd, key, strlen(key), &new, sizeof(new));
	} while (err == -ESTALE || err == -EEXIST);
	must(err);
}
