// SPDX-License-Identifier: GPL-2.0-only
/*
 * Random operations on an index and on LMDB must give the same answers.
 * YONDER_SEED picks another sequence.
 *
 * LMDB's keys end one byte short of Yonder's. So it is given each key cut to
 * its limit, and no two keys in play are the same when cut, which keeps their
 * order. Each of its values starts with the number of the whole key.
 */

#include <lmdb.h>

#include "support/fixture.h"

#define LMDB_KEY_MAX	511
#define NR_KEYS		2000
#define BATCH		64
#define PHASE_OPS	2500

FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };
FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };
FIXTURE_VARIANT_ADD(idx, write_back) {
	.policy = YONDER_LEASES_AUTO,
	.open_flags = YONDER_OPEN_WRITE_BACK,
};

static struct key {
	size_t len;
	unsigned char bytes[YONDER_KEY_MAX];
} keys[NR_KEYS];

static uint64_t seed;
static MDB_txn *txn;
static MDB_dbi dbi;

/* What an operation of a batch should give, and the memory that it uses. */
struct expectation {
	int status;
	size_t len;
	void *value;	/* that a get should find, or that a swap looks for */
	void *buf;
};

static size_t pick(size_t n)
{
	return random_next(&seed) % n;
}

/* Returns whether the key was found, or was new. */
static bool lmdb(int rc)
{
	if (rc && rc != MDB_NOTFOUND && rc != MDB_KEYEXIST)
		die("LMDB: %s", mdb_strerror(rc));
	return !rc;
}

static MDB_val cut(struct key *key)
{
	return (MDB_val){ key->len < LMDB_KEY_MAX ? key->len : LMDB_KEY_MAX, key->bytes };
}

/* Few distinct bytes and long common starts make keys that are each other's prefixes. */
static void invent_key(struct key *key)
{
	static const size_t longest[] = { 4, 8, 8, 24, 24, 130, YONDER_KEY_MAX };
	static const unsigned char alphabet[] = { 0, 1, 'a', 0x7f, 0x80, 0xff };
	size_t i, common;

	key->len = pick(20) ? 1 + pick(longest[pick(ARRAY_SIZE(longest))]) : YONDER_KEY_MAX;
	common = pick(3) ? 0 : pick(key->len);
	memset(key->bytes, 'p', common);
	for (i = common; i < key->len; i++)
		key->bytes[i] = alphabet[pick(sizeof(alphabet))];
}

static void model_open(void)
{
	char path[] = "/tmp/yonder-lmdb-XXXXXX";
	MDB_env *env;
	size_t i = 0;

	close(mkstemp(path));
	lmdb(mdb_env_create(&env));
	lmdb(mdb_env_set_mapsize(env, 1 << 30));
	lmdb(mdb_env_open(env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600));
	unlink(path);
	lmdb(mdb_txn_begin(env, NULL, 0, &txn));
	lmdb(mdb_dbi_open(txn, NULL, 0, &dbi));

	while (i < NR_KEYS) {
		MDB_val key, none = { 0, "" };

		invent_key(&keys[i]);
		key = cut(&keys[i]);
		i += lmdb(mdb_put(txn, dbi, &key, &none, MDB_NOOVERWRITE));
	}
	lmdb(mdb_drop(txn, dbi, 0));
}

/* Takes the number off the front of @data, and returns its key. */
static struct key *model_unwrap(MDB_val *data)
{
	size_t nr;

	memcpy(&nr, data->mv_data, sizeof(nr));
	data->mv_data += sizeof(nr);
	data->mv_size -= sizeof(nr);
	return &keys[nr];
}

static bool model_get(struct key *key, MDB_val *value)
{
	MDB_val name = cut(key);

	return lmdb(mdb_get(txn, dbi, &name, value)) && model_unwrap(value);
}

static void model_put(struct key *key, const void *value, size_t len)
{
	size_t nr = key - keys;
	MDB_val name = cut(key), data = { sizeof(nr) + len };

	lmdb(mdb_put(txn, dbi, &name, &data, MDB_RESERVE));
	memcpy(mempcpy(data.mv_data, &nr, sizeof(nr)), value, len);
}

static size_t pick_value_len(void)
{
	static const size_t longest[] = { 0, 8, 8, 16, 40, 130, 130, 1500 };

	if (!pick(2000))
		return YONDER_VALUE_MAX;
	return pick(1 + (pick(100) ? longest[pick(ARRAY_SIZE(longest))] : 40000));
}

static void *duplicate(const MDB_val *value)
{
	return memcpy(must_alloc(value->mv_size + 1), value->mv_data, value->mv_size);
}

static void plan_get(struct yonder_op *op, struct expectation *want, struct key *key)
{
	MDB_val old = { 0, "" };
	bool found = model_get(key, &old);
	size_t size = pick(8) ? old.mv_size + pick(2) : pick(old.mv_size + 1);

	want->status = !found ? -ENOENT : size < old.mv_size ? -ERANGE : 0;
	want->len = old.mv_size;
	want->value = duplicate(&old);
	want->buf = must_alloc(size + 1);
	yonder_prep_get(op, key->bytes, key->len, want->buf, size);
}

static void plan_store(struct yonder_op *op, struct expectation *want, struct key *key)
{
	static const enum yonder_opcode opcodes[] = {
		YONDER_OP_PUT, YONDER_OP_PUT, YONDER_OP_INSERT, YONDER_OP_REPLACE, YONDER_OP_CAS,
	};
	enum yonder_opcode opcode = opcodes[pick(ARRAY_SIZE(opcodes))];
	MDB_val old = { 0, "" };
	bool found = model_get(key, &old);

	want->len = pick_value_len();
	want->buf = must_alloc(want->len + 1);
	random_fill(want->buf, want->len, random_next(&seed));
	yonder_prep(op, opcode, key->bytes, key->len, want->buf, want->len, NULL, 0);

	if (opcode == YONDER_OP_INSERT && found)
		want->status = -EEXIST;
	if ((opcode == YONDER_OP_REPLACE || opcode == YONDER_OP_CAS) && !found)
		want->status = -ENOENT;
	if (opcode != YONDER_OP_CAS)
		return;
	want->value = duplicate(&old);
	op->aux = (uintptr_t)want->value;
	op->aux_len = old.mv_size;
	if (old.mv_size && !pick(3)) {
		((char *)want->value)[pick(old.mv_size)] ^= 1;
		want->status = -ESTALE;
	}
}

/* Makes up an operation, and applies it to the model. */
static void plan(struct yonder_op *op, struct expectation *want, struct key *key,
		 size_t delete_percent, const struct expectation *linked_to)
{
	MDB_val name = cut(key), old;

	if (!pick(4)) {
		plan_get(op, want, key);
	} else if (pick(100) >= delete_percent) {
		plan_store(op, want, key);
	} else {
		yonder_prep_delete(op, key->bytes, key->len);
		want->status = model_get(key, &old) ? 0 : -ENOENT;
	}

	if (linked_to)
		op->flags = YONDER_OP_LINKED;
	if (linked_to && linked_to->status)
		want->status = -ECANCELED;
	if (want->status || op->opcode == YONDER_OP_GET)
		return;
	if (op->opcode == YONDER_OP_DELETE)
		lmdb(mdb_del(txn, dbi, &name, NULL));
	else
		model_put(key, want->buf, want->len);
}

static void verify(const struct yonder_op *op, const struct expectation *want)
{
	if (op->status != want->status)
		die("opcode %d, flags %#x, key of %u bytes: status %d, not %d", op->opcode,
		    op->flags, op->key_len, op->status, want->status);
	if (op->opcode != YONDER_OP_GET || !want->value || (op->status && op->status != -ERANGE))
		return;
	if (op->result_len != want->len)
		die("a get found %u bytes, not %zu", op->result_len, want->len);
	if (!op->status && memcmp(want->buf, want->value, want->len) != 0)
		die("a get found %zu wrong bytes", want->len);
}

static size_t compare_batch(int fd, size_t delete_percent)
{
	struct expectation wants[BATCH] = {};
	struct key *key = &keys[pick(NR_KEYS)];
	size_t i, nr = 1 + pick(BATCH);
	struct yonder_op ops[BATCH];

	for (i = 0; i < nr; i++) {
		if (pick(6))
			key = &keys[pick(NR_KEYS)];
		plan(&ops[i], &wants[i], key, delete_percent,
		     i && !pick(10) ? &wants[i - 1] : NULL);
	}
	must(yonder_submit(fd, ops, nr));
	for (i = 0; i < nr; i++) {
		verify(&ops[i], &wants[i]);
		free(wants[i].value);
		free(wants[i].buf);
	}
	return nr;
}

/* What is left of a scan. A bound of NULL is none. */
struct scan {
	struct key *from;
	struct key *to;
	unsigned int flags;
};

/* Returns the scan's next key in the model, or NULL at its end. */
static struct key *model_peek(const struct scan *scan, MDB_val *value)
{
	bool reverse = scan->flags & YONDER_OP_REVERSE, after = scan->flags & YONDER_OP_AFTER;
	MDB_val from = scan->from ? cut(scan->from) : (MDB_val){ 0, "" };
	MDB_val to = scan->to ? cut(scan->to) : from;
	MDB_val name = reverse ? to : from;
	MDB_cursor *cursor;
	bool found;

	lmdb(mdb_cursor_open(txn, dbi, &cursor));
	found = (reverse ? scan->to : scan->from) &&
		lmdb(mdb_cursor_get(cursor, &name, value, MDB_SET_RANGE));
	if (reverse)
		found = lmdb(mdb_cursor_get(cursor, &name, value, found ? MDB_PREV : MDB_LAST));
	else if (!scan->from)
		found = lmdb(mdb_cursor_get(cursor, &name, value, MDB_FIRST));
	else if (found && after && !mdb_cmp(txn, dbi, &name, &from))
		found = lmdb(mdb_cursor_get(cursor, &name, value, MDB_NEXT));
	mdb_cursor_close(cursor);

	if (!found || mdb_cmp(txn, dbi, &name, &from) < after ||
	    (scan->to && mdb_cmp(txn, dbi, &name, &to) >= 0))
		return NULL;
	return model_unwrap(value);
}

static void scan_pass(struct scan *scan, struct key *key)
{
	if (scan->flags & YONDER_OP_REVERSE) {
		scan->to = key;
	} else {
		scan->from = key;
		scan->flags |= YONDER_OP_AFTER;
	}
}

static void verify_item(struct scan *scan, const struct yonder_item *item)
{
	MDB_val value;
	struct key *key = model_peek(scan, &value);

	if (!key || item->key_len != key->len || memcmp(item->key, key->bytes, key->len) != 0)
		die("a scan with flags %#x gave %s", scan->flags, key ? "a wrong key" : "too much");
	if (scan->flags & YONDER_OP_KEYS_ONLY)
		value.mv_size = 0;
	if (item->value_len != value.mv_size ||
	    memcmp(item->value, value.mv_data, value.mv_size) != 0)
		die("a scan with flags %#x gave a wrong value", scan->flags);
	scan_pass(scan, key);
}

static void scan_submit(int fd, struct yonder_op *op, const struct scan *scan)
{
	if (scan->from) {
		op->key = (uintptr_t)scan->from->bytes;
		op->key_len = scan->from->len;
	}
	if (scan->to) {
		op->aux = (uintptr_t)scan->to->bytes;
		op->aux_len = scan->to->len;
	}
	op->flags = scan->flags;
	must(yonder_submit(fd, op, 1));
}

static void verify_too_small(const struct scan *scan, const struct yonder_op *op)
{
	MDB_val value;
	struct key *key = model_peek(scan, &value);
	size_t value_len = !key || scan->flags & YONDER_OP_KEYS_ONLY ? 0 : value.mv_size;

	if (!key || op->result_len <= op->value_len ||
	    op->result_len != YONDER_RECORD_SIZE(key->len, value_len))
		die("a scan into %u bytes wrongly asked for %u", op->value_len, op->result_len);
}

/* One call's worth of @scan. Returns whether there may be more. */
static bool compare_scan(int fd, struct scan *scan)
{
	static uint64_t buf[4096];
	struct yonder_item item;
	const void *at = buf;
	struct yonder_op op;
	MDB_val value;
	uint64_t i;

	yonder_prep_scan(&op, NULL, 0, NULL, 0, buf, pick(pick(3) ? sizeof(buf) : 600),
			 pick(2) ? pick(150) : 0);
	scan_submit(fd, &op, scan);
	if (op.status == -ERANGE) {
		verify_too_small(scan, &op);
		return true;
	}
	must(yonder_op_status(&op));

	for (i = 0; i < op.count; i++) {
		at = yonder_record_read(at, &item);
		verify_item(scan, &item);
	}
	if (at != (void *)buf + op.result_len || op.result_len > op.value_len ||
	    (op.limit && op.count > op.limit))
		die("a scan gave %llu records in %u bytes", op.count, op.result_len);
	if (op.result_flags & YONDER_RESULT_MORE ? !op.count : !!model_peek(scan, &value))
		die("a scan with flags %#x stopped early, after %llu records", op.flags, op.count);
	return op.result_flags & YONDER_RESULT_MORE;
}

static void compare_count(int fd, struct scan scan)
{
	struct yonder_op op = { .opcode = YONDER_OP_COUNT, .limit = pick(4) ? pick(300) : 0 };
	uint64_t count = 0;
	struct key *key;
	MDB_val value;

	scan.flags &= YONDER_OP_AFTER;
	scan_submit(fd, &op, &scan);
	must(yonder_op_status(&op));
	while ((!op.limit || count < op.limit) && (key = model_peek(&scan, &value))) {
		scan_pass(&scan, key);
		count++;
	}
	if (op.count != count)
		die("a count gave %llu, not %ju", op.count, (uintmax_t)count);
}

static void compare_range(int fd)
{
	struct scan scan = {
		.from = pick(4) ? &keys[pick(NR_KEYS)] : NULL,
		.to = pick(2) ? &keys[pick(NR_KEYS)] : NULL,
		.flags = pick(256) & (YONDER_OP_REVERSE | YONDER_OP_AFTER | YONDER_OP_KEYS_ONLY),
	};
	size_t calls = 1 + pick(3);

	if (!pick(4))
		compare_count(fd, scan);
	while (calls && compare_scan(fd, &scan))
		calls--;
}

static void compare_everything(int fd, unsigned int flags)
{
	struct yonder_range range = { .flags = flags };
	struct scan scan = { .flags = flags };
	struct yonder_iter *iter;
	struct yonder_item item;
	MDB_val value;

	must(yonder_iter_open(fd, &range, &iter));
	while (must(yonder_iter_next(iter, &item)))
		verify_item(&scan, &item);
	if (model_peek(&scan, &value))
		die("a walk with flags %#x stopped early", flags);
	yonder_iter_close(iter);
}

/* The tree grows, churns and shrinks, by turns. */
TEST_F(idx, agrees_with_lmdb)
{
	static const size_t delete_percent[] = { 0, 40, 100, 100 };
	struct meter meter = meter_start(self->fd);
	size_t phase, done;

	seed = strtoull(getenv("YONDER_SEED") ?: "1", NULL, 0);
	TH_LOG("YONDER_SEED=%ju", (uintmax_t)seed);
	model_open();

	for (phase = 0; phase < scaled(5); phase++) {
		for (done = 0; done < PHASE_OPS;) {
			done += compare_batch(self->fd, delete_percent[phase % 4]);
			if (!pick(3))
				compare_range(self->fd);
		}
		compare_everything(self->fd, phase % 2 ? YONDER_OP_REVERSE : 0);
	}
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_SPLITS));
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_MERGES));
	EXPECT_EQ(0, yonder_close(self->fd));
}

TEST_HARNESS_MAIN
