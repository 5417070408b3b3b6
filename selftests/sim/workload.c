// SPDX-License-Identifier: GPL-2.0-only
#include "workload.h"

#include <linux/align.h>
#include <linux/minmax.h>
#include <stdlib.h>
#include <string.h>

#include "core/dice.h"

#define VALUE_MAX	5000
#define SCAN_MAX	8192
#define OP_BYTES_MAX	(2 * VALUE_MAX + 16)

/* More writes than this to one key in a batch make histories slow to judge. */
#define CHAIN_MAX	6

/* A value follows from these. It is unique if it has room for its stamp. */
struct stamp {
	u32 number;
	u32 len;
};

enum phase { GROW, SHRINK, DWELL, READ };

struct workload {
	struct history_key *keys;
	struct stamp *written;	/* lately, to each key */
	u32 nr_keys;
	u32 parts;
	u32 stamps;

	u32 batch_max;
	u32 value_max;
	u32 far_odds;
	u32 link_odds;
	u32 chain_odds;
	u32 scan_odds;
	u32 stray_odds;		/* of leaving one's own part; zero: no parts */

	u32 write_odds;		/* see workload_reread(); else zero */

	enum phase phase;
	u32 left;
	u32 cursor;
	u32 stride;
	u32 radius;
	u32 mix_odds;
};

static int compare_keys(const void *a, const void *b)
{
	return history_key_compare(a, b);
}

/*
 * Each key starts as the one before does. So some are prefixes of others, and
 * where that goes on for long the separators are long and the tree is tall.
 */
static void make_keys(struct workload *workload, u32 nr, u32 longest, u32 fresh_odds)
{
	static const u8 awkward[] = { 0x00, 0xff, 0x80, 0x01 };
	u32 shortest = one_of(1, longest / 2, longest);
	bool binary = one_in(3);
	u8 key[YONDER_KEY_MAX];
	u32 len = 0;

	workload->keys = must_alloc(nr, sizeof(*workload->keys));
	for (u32 i = 0; i < nr; i++) {
		u32 few = min_t(u32, len, below(4)), kept = one_in(fresh_odds) ? few : len - few;

		len = between(shortest, longest);
		for (; kept < len; kept++)
			key[kept] = binary ? one_of(awkward[below(4)], dice()) : 'a' + below(26);
		workload->keys[i] = (struct history_key){ must_alloc(len, 1), len };
		memcpy(workload->keys[i].bytes, key, len);
	}
	qsort(workload->keys, nr, sizeof(*workload->keys), compare_keys);
	for (u32 i = 0; i < nr; i++) {
		if (i && !compare_keys(&workload->keys[i], &workload->keys[workload->nr_keys - 1]))
			free(workload->keys[i].bytes);
		else
			workload->keys[workload->nr_keys++] = workload->keys[i];
	}
	workload->written = must_alloc(workload->nr_keys, sizeof(*workload->written));
}

static bool coprime(u32 a, u32 b)
{
	while (b) {
		a %= b;
		swap(a, b);
	}
	return a == 1;
}

static void start_phase(struct workload *workload, enum phase phase)
{
	u32 nr = workload->nr_keys;

	workload->phase = phase;
	workload->left = phase <= SHRINK ? nr : between(30, 200);
	workload->radius = one_of(1, 3, 10, nr);
	workload->mix_odds = one_of(2, 2, 4, 16);
	workload->cursor = one_in(2) ? 0 : below(nr);
	workload->stride = one_of(1, nr - 1, between(1, nr));
	while (!coprime(workload->stride, nr))
		workload->stride++;
}

struct workload *workload_create(u32 node_size, u32 scale, u32 parts)
{
	struct workload *workload = must_alloc(1, sizeof(*workload));

	workload->parts = parts;
	make_keys(workload, one_in(4) ? spread(2, 24) : between(scale / 8, scale),
		  one_of(3, 8, 24, node_size / 8, node_size / 8), one_of(2, 6, 20, 0));
	workload->batch_max = min_t(u32, one_of(1, 4, 8, 16, 64), 3 * workload->nr_keys);
	workload->value_max = one_of(100, 300, 300, 1500, VALUE_MAX);
	workload->far_odds = one_of(0, 0, 20, 4, 1);
	workload->link_odds = one_of(0, 10, 3, 2);
	workload->chain_odds = one_of(0, 10, 3);
	workload->scan_odds = one_of(0, 30, 10, 4);
	workload->stray_odds = one_of(0, 0, 8, 100);
	start_phase(workload, GROW);
	return workload;
}

struct workload *workload_create_mixed(u32 nr_keys)
{
	struct workload *workload = must_alloc(1, sizeof(*workload));

	*workload = (struct workload){
		.parts = 1,
		.batch_max = WORKLOAD_OPS_MAX,
		.value_max = VALUE_MAX,
		.far_odds = 8,
		.link_odds = 10,
		.chain_odds = 10,
		.scan_odds = 30,
	};
	make_keys(workload, nr_keys, YONDER_KEY_MAX, 2);
	start_phase(workload, GROW);
	return workload;
}

void workload_reread(struct workload *workload, u32 write_odds)
{
	workload->write_odds = write_odds;
	workload->link_odds = one_of(0, 0, 10);
	workload->scan_odds = one_of(0, 0, 30);
	start_phase(workload, DWELL);
}

void workload_destroy(struct workload *workload)
{
	for (u32 i = 0; i < workload->nr_keys; i++)
		free(workload->keys[i].bytes);
	free(workload->keys);
	free(workload->written);
	free(workload);
}

void workload_describe(const struct workload *workload, FILE *file)
{
	fprintf(file, "%u keys, batches up to %u; one in %u far, %u linked, %u chained, %u scans\n",
		workload->nr_keys, workload->batch_max, workload->far_odds, workload->link_odds,
		workload->chain_odds, workload->scan_odds);
}

/* Bounds also fall between keys, and on prefixes of them as separators do. */
static struct history_key pick_bound(struct workload *workload, u32 at)
{
	struct history_key bound = workload->keys[min(at, workload->nr_keys - 1)];

	if (one_in(4))
		bound.len = below(bound.len);
	return bound;
}

void workload_range(struct workload *workload, u32 part, struct history_key *from,
		    struct history_key *to)
{
	u32 share = workload->nr_keys / workload->parts;

	*from = pick_bound(workload, one_in(2) ? part * share : below(workload->nr_keys));
	*to = pick_bound(workload, one_in(2) ? (part + 1) * share : below(workload->nr_keys));
	if (history_key_compare(from, to) > 0)
		swap(*from, *to);
	if (one_in(4) || !history_key_compare(from, to))
		to->len = 0;
	if (one_in(4))
		from->len = 0;
}

static u64 reserve(struct workload_client *client, u32 len)
{
	u8 *bytes = client->bytes + client->nr_bytes;

	client->nr_bytes += ALIGN(len, 8);
	return (uintptr_t)bytes;
}

static u64 make_value(struct workload_client *client, struct stamp stamp)
{
	u64 address = reserve(client, stamp.len), *words = op_buffer(address);

	for (u32 i = 0; i * 8 < stamp.len; i++)
		words[i] = i ? mix64(words[i - 1]) : mix64(stamp.number) << 32 | stamp.number;
	return address;
}

static void set_key(struct yonder_op *op, struct history_key key)
{
	op->key = (uintptr_t)key.bytes;
	op->key_len = key.len;
}

static void make_store(struct workload *workload, struct workload_client *client,
		       struct yonder_op *op, u32 at)
{
	struct stamp stamp = { ++workload->stamps << 6 | client->id % 64 };

	if (op->opcode == YONDER_OP_CAS) {
		op->aux_len = workload->written[at].len;
		op->aux = make_value(client, workload->written[at]);
	}
	if (one_in(workload->far_odds))
		stamp.len = spread(25, workload->value_max);
	else
		stamp.len = one_in(30) ? below(4) : one_in(2) ? 8 : between(4, 24);
	op->value_len = stamp.len;
	op->value = make_value(client, stamp);
	if (op->opcode == YONDER_OP_PUT || one_in(2))
		workload->written[at] = stamp;
}

static void make_scan(struct workload *workload, struct workload_client *client,
		      struct yonder_op *op, u32 at)
{
	u32 width = spread(1, one_in(4) ? workload->nr_keys : 32), from = at - min(at, width / 2);
	struct history_key to = pick_bound(workload, from + width);

	set_key(op, pick_bound(workload, from));
	op->aux = (uintptr_t)to.bytes;
	op->aux_len = one_in(10) ? 0 : to.len;
	op->limit = one_in(2) ? spread(1, 64) : 0;
	if (op->key_len && one_in(4))
		op->flags |= YONDER_OP_AFTER;
	if (op->opcode == YONDER_OP_COUNT)
		return;
	op->flags |= one_of(0, YONDER_OP_REVERSE) | one_of(0, 0, 0, YONDER_OP_KEYS_ONLY);
	op->value_len = one_in(3) ? spread(8, SCAN_MAX) : 2048;
	op->value = reserve(client, op->value_len);
}

static u8 pick_opcode(const struct workload *workload, bool reader)
{
	if (one_in(workload->scan_odds))
		return one_in(4) ? YONDER_OP_COUNT : YONDER_OP_SCAN;
	if (reader || workload->phase == READ ||
	    (workload->write_odds ? !one_in(workload->write_odds) : one_in(2)))
		return YONDER_OP_GET;
	if (workload->phase == SHRINK && !one_in(8))
		return one_of(YONDER_OP_REPLACE, YONDER_OP_CAS, YONDER_OP_DELETE);
	return one_of(YONDER_OP_PUT, YONDER_OP_PUT, YONDER_OP_INSERT, YONDER_OP_REPLACE,
		      YONDER_OP_CAS, YONDER_OP_DELETE);
}

static u32 pick_key(const struct workload *workload, const struct workload_client *client)
{
	u32 nr = workload->nr_keys, share = nr / workload->parts;
	u32 left = workload->cursor + nr - workload->radius % nr;
	u32 at = (left + below(2 * workload->radius + 1)) % nr;

	if (workload->stray_odds && share && !one_in(workload->stray_odds))
		return client->part * share + at % share;
	return at;
}

static u32 uses_of(const struct workload_client *client, struct history_key key)
{
	u32 uses = 0;

	for (u32 i = 0; i < client->nr_ops; i++)
		uses += client->ops[i].key == (uintptr_t)key.bytes;
	return uses;
}

/* @at is the key of the operation before, and becomes that of this one. */
static bool add_op(struct workload *workload, struct workload_client *client, u32 *at)
{
	struct yonder_op op = { .flags = one_in(workload->link_odds) ? YONDER_OP_LINKED : 0 };

	if (workload->phase <= SHRINK && !client->reader && !one_in(workload->mix_odds)) {
		op.opcode = workload->phase == SHRINK ? YONDER_OP_DELETE :
			    one_of(YONDER_OP_PUT, YONDER_OP_PUT, YONDER_OP_INSERT);
		op.flags = 0;
		workload->cursor = (workload->cursor + workload->stride) % workload->nr_keys;
		workload->left--;
		*at = workload->cursor;
	} else {
		op.opcode = pick_opcode(workload, client->reader);
		workload->left -= workload->phase > SHRINK;
		if (!client->nr_ops || !one_in(workload->chain_odds))
			*at = pick_key(workload, client);
		if (uses_of(client, workload->keys[*at]) >= CHAIN_MAX)
			return false;
	}
	set_key(&op, workload->keys[*at]);
	if (history_stores(op.opcode)) {
		make_store(workload, client, &op, *at);
	} else if (history_is_range(op.opcode)) {
		make_scan(workload, client, &op, *at);
	} else if (op.opcode == YONDER_OP_GET) {
		op.value_len = workload->far_odds ? workload->value_max : 24;
		if (one_in(16))
			op.value_len = below(32);
		op.value = reserve(client, op.value_len);
	}
	client->ops[client->nr_ops++] = op;
	return true;
}

static bool resume_scan(struct workload_client *client, struct yonder_op scan)
{
	const struct yonder_record *last = op_buffer(scan.value);

	if (scan.opcode != YONDER_OP_SCAN || scan.status || !scan.count ||
	    !(scan.result_flags & YONDER_RESULT_MORE))
		return false;
	while (--scan.count)
		last = (const void *)last + YONDER_RECORD_SIZE(last->key_len, last->value_len);
	memcpy(client->resume_key, last + 1, last->key_len);
	if (scan.flags & YONDER_OP_REVERSE) {
		scan.aux = (uintptr_t)client->resume_key;
		scan.aux_len = last->key_len;
	} else {
		set_key(&scan, (struct history_key){ client->resume_key, last->key_len });
		scan.flags |= YONDER_OP_AFTER;
	}
	scan.value = reserve(client, scan.value_len);
	scan.result_len = 0;
	scan.result_flags = 0;
	client->ops[0] = scan;
	return true;
}

void workload_scan_all(struct workload_client *client)
{
	client->nr_ops = 1;
	client->ops[0] = (struct yonder_op){
		.opcode = YONDER_OP_SCAN,
		.flags = one_of(0, YONDER_OP_REVERSE),
		.value = (uintptr_t)client->bytes,
		.value_len = 2 * SCAN_MAX,
	};
}

static enum phase next_phase(enum phase phase)
{
	if (one_in(3))
		return one_of(DWELL, DWELL, READ);
	return phase == GROW ? SHRINK : phase == SHRINK ? GROW : one_of(GROW, SHRINK);
}

bool workload_resume(struct workload_client *client)
{
	bool resumed = false;

	client->nr_bytes = 0;
	for (u32 i = 0; i < client->nr_ops && !resumed; i++)
		resumed = resume_scan(client, client->ops[i]);
	client->nr_ops = resumed;
	return resumed;
}

void workload_next(struct workload *workload, struct workload_client *client)
{
	u32 size = between(1, workload->batch_max), at = 0;

	workload_resume(client);
	while (client->nr_ops < size && client->nr_bytes + OP_BYTES_MAX <= WORKLOAD_BYTES) {
		if (!workload->left)
			start_phase(workload,
				    workload->write_odds ? DWELL : next_phase(workload->phase));
		if (!add_op(workload, client, &at))
			break;
	}
}

void workload_ascend(struct workload *workload, struct workload_client *client)
{
	u32 at = one_in(2) ? pick_key(workload, client) : below(workload->nr_keys);
	u32 size = one_of(between(1, WORKLOAD_OPS_MAX), WORKLOAD_OPS_MAX);

	client->nr_ops = 0;
	client->nr_bytes = 0;
	size = min(size, workload->nr_keys - at);
	for (; client->nr_ops < size && client->nr_bytes + OP_BYTES_MAX <= WORKLOAD_BYTES; at++) {
		struct yonder_op *op = &client->ops[client->nr_ops++];

		*op = (struct yonder_op){ YONDER_OP_PUT };
		set_key(op, workload->keys[at]);
		make_store(workload, client, op, at);
	}
}
