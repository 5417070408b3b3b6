// SPDX-License-Identifier: GPL-2.0-only
/* What each operation does, alone and in batches. */

#include "support/fixture.h"

FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };
FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

TEST_F(idx, statuses)
{
	int fd = self->fd;

	EXPECT_TRUE(holds(fd, "k", NULL));
	EXPECT_ERROR("no such key");
	EXPECT_EQ(-ENOENT, yonder_delete(fd, "k", 1));
	EXPECT_EQ(-ENOENT, yonder_replace(fd, "k", 1, "v", 1));
	EXPECT_EQ(-ENOENT, yonder_cas(fd, "k", 1, "", 0, "v", 1));
	EXPECT_EQ(0, records_count(fd));

	EXPECT_EQ(0, yonder_insert(fd, "k", 1, "one", 3));
	EXPECT_EQ(-EEXIST, yonder_insert(fd, "k", 1, "two", 3));
	EXPECT_TRUE(holds(fd, "k", "one"));
	EXPECT_EQ(0, yonder_replace(fd, "k", 1, "three", 5));
	EXPECT_TRUE(holds(fd, "k", "three"));

	EXPECT_EQ(-ESTALE, yonder_cas(fd, "k", 1, "threw", 5, "four", 4));
	EXPECT_EQ(-ESTALE, yonder_cas(fd, "k", 1, "thre", 4, "four", 4));
	EXPECT_EQ(-ESTALE, yonder_cas(fd, "k", 1, "three\0", 6, "four", 4));
	EXPECT_TRUE(holds(fd, "k", "three"));
	EXPECT_EQ(0, yonder_cas(fd, "k", 1, "three", 5, NULL, 0));
	EXPECT_TRUE(holds(fd, "k", ""));
	EXPECT_EQ(0, yonder_cas(fd, "k", 1, NULL, 0, "five", 4));

	EXPECT_EQ(0, yonder_put(fd, "k", 1, "six", 3));
	EXPECT_TRUE(holds(fd, "k", "six"));
	EXPECT_EQ(-ENOENT, yonder_get(fd, "k\0", 2, NULL, 0, NULL));
	EXPECT_EQ(0, yonder_delete(fd, "k", 1));
	EXPECT_TRUE(holds(fd, "k", NULL));
}

/* A refused write of a value out of line must give its space back, too. */
TEST_F(idx, statuses_of_large_values)
{
	static char a[5000], b[5000], got[5000];
	int fd = self->fd;

	random_fill(a, sizeof(a), 1);
	memcpy(b, a, sizeof(b));
	b[sizeof(b) - 1] ^= 1;

	EXPECT_EQ(-ENOENT, yonder_replace(fd, "k", 1, a, sizeof(a)));
	EXPECT_EQ(0, yonder_insert(fd, "k", 1, a, sizeof(a)));
	EXPECT_EQ(-EEXIST, yonder_insert(fd, "k", 1, b, sizeof(b)));
	EXPECT_EQ(-ESTALE, yonder_cas(fd, "k", 1, b, sizeof(b), b, sizeof(b)));
	EXPECT_EQ(0, yonder_cas(fd, "k", 1, a, sizeof(a), b, sizeof(b)));
	EXPECT_EQ(0, yonder_get(fd, "k", 1, got, sizeof(got), NULL));
	EXPECT_EQ(0, memcmp(got, b, sizeof(b)));
	EXPECT_EQ(0, yonder_cas(fd, "k", 1, b, sizeof(b), "small", 5));
	EXPECT_TRUE(holds(fd, "k", "small"));
	EXPECT_EQ(0, index_check(fd).value_bytes);
}

TEST_F(idx, short_buffer_reports_size)
{
	static const size_t sizes[] = { 1, 8, 127, 128, 129, 4097, 100000 };
	static char value[100000], buf[100001];
	size_t i, len;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		random_fill(value, sizes[i], i);
		must(yonder_put(self->fd, "k", 1, value, sizes[i]));
		memset(buf, '#', sizes[i] + 1);

		EXPECT_EQ(-ERANGE, yonder_get(self->fd, "k", 1, NULL, 0, &len));
		EXPECT_EQ(sizes[i], len);
		EXPECT_EQ(-ERANGE, yonder_get(self->fd, "k", 1, buf, sizes[i] - 1, &len));
		EXPECT_EQ(sizes[i], len);
		EXPECT_EQ('#', buf[sizes[i] - 1]);
		EXPECT_EQ(0, yonder_get(self->fd, "k", 1, buf, sizes[i], &len));
		EXPECT_EQ(sizes[i], len);
		EXPECT_EQ(0, memcmp(buf, value, sizes[i]));
		EXPECT_EQ('#', buf[sizes[i]]);
	}
	yonder_get(self->fd, "k", 1, NULL, 0, NULL);
	EXPECT_ERROR("needs 100000 bytes");
}

TEST_F(idx, linked)
{
	static const int expected[] = {
		0, 0, -EEXIST, -ECANCELED, -ECANCELED, 0, 0, -EINVAL, -ECANCELED,
	};
	struct yonder_op ops[ARRAY_SIZE(expected)];
	char buf[64];
	size_t i;

	yonder_prep_put(&ops[0], "a", 1, "1", 1);
	yonder_prep_put(&ops[1], "b", 1, "2", 1);
	yonder_prep_insert(&ops[2], "a", 1, "3", 1);
	yonder_prep_put(&ops[3], "c", 1, "4", 1);
	yonder_prep_delete(&ops[4], "b", 1);
	yonder_prep_put(&ops[5], "d", 1, "5", 1);
	yonder_prep_scan(&ops[6], "d", 1, NULL, 0, buf, sizeof(buf), 0);
	yonder_prep_put(&ops[7], "", 0, "6", 1);
	yonder_prep_put(&ops[8], "e", 1, "7", 1);
	for (i = 1; i < ARRAY_SIZE(ops); i++)
		ops[i].flags = i == 5 ? 0 : YONDER_OP_LINKED;
	must(yonder_submit(self->fd, ops, ARRAY_SIZE(ops)));

	expect_statuses(ops, expected, ARRAY_SIZE(ops));
	EXPECT_EQ(1, ops[6].count);
	EXPECT_TRUE(holds(self->fd, "a", "1"));
	EXPECT_TRUE(holds(self->fd, "b", "2"));
	EXPECT_EQ(3, records_count(self->fd));
}

/* Rounds of insert, get, swap, get, delete, get, on three keys by turns. */
TEST_F(idx, one_key_in_order)
{
	enum { KEYS = 3, STEPS = 6, ROUNDS = 40, NR = KEYS * STEPS * ROUNDS };
	static uint64_t values[ROUNDS][2][20], got[NR][20];
	static struct yonder_op ops[NR];
	size_t i;

	random_fill(values, sizeof(values), 1);
	for (i = 0; i < NR; i++) {
		size_t step = i / KEYS % STEPS, round = i / KEYS / STEPS;
		size_t len = round % 4 ? 8 : sizeof(got[i]);
		const char *key = &"abc"[i % KEYS];

		if (step == 0)
			yonder_prep_insert(&ops[i], key, 1, values[round][0], len);
		else if (step == 2)
			yonder_prep_cas(&ops[i], key, 1, values[round][0], len,
					values[round][1], len);
		else if (step == 4)
			yonder_prep_delete(&ops[i], key, 1);
		else
			yonder_prep_get(&ops[i], key, 1, got[i], len);
	}
	must(yonder_submit(self->fd, ops, NR));

	for (i = 0; i < NR; i++) {
		size_t step = i / KEYS % STEPS, round = i / KEYS / STEPS;

		ASSERT_EQ(step == 5 ? -ENOENT : 0, ops[i].status) TH_LOG("operation %zu", i);
		if (step != 1 && step != 3)
			continue;
		ASSERT_EQ(0, memcmp(got[i], values[round][step / 2], ops[i].value_len));
	}
}

/* The module works through a batch in parts, and the library cuts it into ioctls. */
TEST_F(idx, chains_cross_every_cut)
{
	enum { CUT = YONDER_BATCH_MAX, NR = 2 * CUT + 3 };
	static struct yonder_op ops[NR];
	size_t i;

	yonder_prep_delete(&ops[0], "absent", 6);
	for (i = 1; i < NR; i++) {
		yonder_prep_put(&ops[i], "never", 5, "v", 1);
		ops[i].flags = YONDER_OP_LINKED;
	}
	yonder_prep_put(&ops[NR - 1], "last", 4, "v", 1);
	must(yonder_submit(self->fd, ops, NR));
	for (i = 1; i < NR && ops[i].status == -ECANCELED;)
		i++;
	EXPECT_EQ(NR - 1, i);
	EXPECT_EQ(0, ops[NR - 1].status);

	yonder_prep_insert(&ops[CUT - 1], "before", 6, "v", 1);
	yonder_prep_put(&ops[CUT], "after", 5, "v", 1);
	ops[CUT].flags = YONDER_OP_LINKED;
	must(yonder_submit(self->fd, ops, CUT + 1));
	EXPECT_EQ(0, ops[CUT].status);
	EXPECT_TRUE(holds(self->fd, "after", "v"));
	EXPECT_TRUE(holds(self->fd, "never", NULL));
}

TEST_F(idx, largest_keys_and_values)
{
	struct records keys = { .nr = 300, .key_len = YONDER_KEY_MAX };
	struct records values = {
		.nr = 2, .key_len = YONDER_KEY_MAX, .value_len = YONDER_VALUE_MAX, .version = 1
	};

	records_put(self->fd, &values);
	records_get(self->fd, &values);
	records_walk(self->fd, &values, 0);

	records_put(self->fd, &keys);
	records_get(self->fd, &keys);
	records_walk(self->fd, &keys, YONDER_OP_REVERSE);
	records_delete(self->fd, &keys);
}

/* Long keys make for long separators, and so for a tall tree from few records. */
TEST_F(idx, splits_and_merges_at_every_level)
{
	struct records set = { .nr = 2000, .key_len = YONDER_KEY_MAX, .scattered = true };
	unsigned int empty_height = index_check(self->fd).height;
	struct yonder_check report;

	records_put(self->fd, &set);
	report = index_check(self->fd);
	EXPECT_LE(empty_height + 2, report.height);
	EXPECT_EQ(set.nr, report.records);
	records_get(self->fd, &set);

	records_delete(self->fd, &set);
	report = index_check(self->fd);
	EXPECT_EQ(empty_height, report.height);
	EXPECT_EQ(0, report.records);
}

TEST_F(idx, no_room_for_inner_nodes)
{
	struct records set = { .nr = 500, .key_len = YONDER_KEY_MAX };
	struct meter meter;

	cache_mb_set(0);
	records_put(self->fd, &set);
	EXPECT_LE(3, index_check(self->fd).height);
	meter = meter_start(self->fd);
	records_get(self->fd, &set);
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_INNER_MISSES));
	records_walk(self->fd, &set, 0);
	records_walk(self->fd, &set, YONDER_OP_REVERSE);
	records_delete(self->fd, &set);
}

/* The keys that a walk of @range gives, with a space after each. */
static const char *walk(int fd, struct yonder_range range)
{
	static char keys[256];
	struct yonder_iter *iter;
	struct yonder_item item;
	uint64_t count, seen = 0;
	char *end = keys;

	must(yonder_iter_open(fd, &range, &iter));
	for (; must(yonder_iter_next(iter, &item)); seen++) {
		if (item.value_len != (range.flags & YONDER_OP_KEYS_ONLY ? 0 : 1))
			die("a value has %zu bytes", item.value_len);
		end += sprintf(end, "%.*s ", (int)item.key_len, (const char *)item.key);
	}
	*end = '\0';
	yonder_iter_close(iter);

	must(yonder_count(fd, &range, &count));
	if (count != seen)
		die("the count of '%s' is %ju", keys, (uintmax_t)count);
	return keys;
}

#define WALK(...)	walk(self->fd, (struct yonder_range){ __VA_ARGS__ })
#define FROM(key)	.from = key, .from_len = sizeof(key) - 1
#define TO(key)		.to = key, .to_len = sizeof(key) - 1
#define PREFIX(key)	.prefix = key, .prefix_len = sizeof(key) - 1

TEST_F(idx, ranges)
{
	static const char *const keys[] = {
		"b", "\377\377", "a\377z", "ab", "a", "\377", "a\377", "c",
	};
	size_t i;

	EXPECT_STREQ("", WALK());
	EXPECT_STREQ("", WALK(.flags = YONDER_OP_REVERSE));
	for (i = 0; i < ARRAY_SIZE(keys); i++)
		must(yonder_put(self->fd, keys[i], strlen(keys[i]), "v", 1));

	EXPECT_STREQ("a ab a\377 a\377z b c \377 \377\377 ", WALK());
	EXPECT_STREQ("ab a\377 a\377z b ", WALK(FROM("ab"), TO("c")));
	EXPECT_STREQ("b a\377z a\377 ab ", WALK(FROM("ab"), TO("c"), .flags = YONDER_OP_REVERSE));
	EXPECT_STREQ("c ", WALK(FROM("b"), TO("d"), .flags = YONDER_OP_AFTER));
	EXPECT_STREQ("c ", WALK(FROM("b"), TO("d"), .flags = YONDER_OP_AFTER | YONDER_OP_REVERSE));
	EXPECT_STREQ("", WALK(FROM("b"), TO("b")));
	EXPECT_STREQ("", WALK(FROM("c"), TO("a")));
	EXPECT_STREQ("", WALK(FROM("c"), TO("a"), .flags = YONDER_OP_REVERSE));

	EXPECT_STREQ("a ab ", WALK(.limit = 2, .flags = YONDER_OP_KEYS_ONLY));
	EXPECT_STREQ("\377\377 \377 ", WALK(.limit = 2, .flags = YONDER_OP_REVERSE));

	EXPECT_STREQ("a ab a\377 a\377z ", WALK(PREFIX("a")));
	EXPECT_STREQ("a\377z a\377 ", WALK(PREFIX("a\377"), .flags = YONDER_OP_REVERSE));
	EXPECT_STREQ("\377 \377\377 ", WALK(PREFIX("\377")));
	EXPECT_STREQ("ab ", WALK(PREFIX("a"), FROM("aa"), TO("ac")));
	EXPECT_STREQ("b ", WALK(PREFIX("b"), FROM("a"), TO("z"), .flags = YONDER_OP_AFTER));
	EXPECT_STREQ("", WALK(PREFIX("b"), FROM("c")));
}

TEST_F(idx, iterator_stops_at_its_limit)
{
	struct yonder_range range = { .limit = 777 };
	struct records set = { .nr = 1000 };
	struct yonder_iter *iter;
	struct yonder_item item;
	uint64_t seen;

	records_put(self->fd, &set);
	must(yonder_iter_open(self->fd, &range, &iter));
	for (seen = 0; must(yonder_iter_next(iter, &item)); seen++)
		EXPECT_EQ(seen, yonder_key_to_u64(item.key));
	EXPECT_EQ(range.limit, seen);
	EXPECT_EQ(0, yonder_iter_next(iter, &item));
	yonder_iter_close(iter);
}

TEST_F(idx, integer_keys_sort)
{
	static const int64_t numbers[] = { INT64_MIN, -256, -1, 0, 1, 255, 256, INT64_MAX };
	struct yonder_iter *iter;
	struct yonder_item item;
	char key[8];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(numbers); i++) {
		yonder_key_from_s64(key, numbers[i]);
		must(yonder_put(self->fd, key, sizeof(key), NULL, 0));
	}
	must(yonder_iter_open(self->fd, NULL, &iter));
	for (i = 0; i < ARRAY_SIZE(numbers); i++) {
		ASSERT_EQ(1, yonder_iter_next(iter, &item));
		EXPECT_EQ(numbers[i], yonder_key_to_s64(item.key));
	}
	yonder_iter_close(iter);
}

TEST_HARNESS_MAIN
