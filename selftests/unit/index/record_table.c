// SPDX-License-Identifier: GPL-2.0-only
/* A table of records by itself: what it keeps, what it evicts, and readers that race it. */
#include "index/records/table.h"

#include <kselftest_harness.h>
#include <linux/sizes.h>
#include <pthread.h>

#include "cli/ycsb/zipf.h"

#define SETS_MAX	8192
#define HEAP_MAX	SZ_1M

/* Record n has a key of @key_len bytes, and a value that its version decides. */
struct shape {
	u32 key_len;
	u32 value_len;
	bool varies;		/* the value's length is anything up to that */
};

static const struct shape small = { 8, 8 }, mixed = { 8, 300, true }, long_keys = { 21, 30, true };

static struct yonder_record_table table;
static struct yonder_records_view whole;

static void start(u32 nr_sets, u32 heap_size)
{
	static __aligned(8) u8 sets[sizeof(*whole.header) + SETS_MAX * sizeof(*whole.sets)];
	static __aligned(8) u8 hints[sizeof(*whole.hints) + SETS_MAX * YONDER_RECORDS_WAYS];
	static __aligned(8) u8 heap[HEAP_MAX];
	struct yonder_records_info info = { .seed = 1, .size = { sizeof(sets), sizeof(heap) } };

	yonder_records_view_init(&whole, (void *[]){ sets, heap, hints }, &info);
	table.view = whole;
	table.view.nr_sets = nr_sets;
	table.view.heap_size = heap_size;
	yonder_table_void(&table);
}

struct record {
	struct yonder_table_entry entry;
	u8 key[32];
	u8 value[YONDER_RECORDS_VALUE_MAX];
};

static void make(struct record *record, const struct shape *shape, u64 n, u8 version)
{
	u32 len = shape->varies ? 1 + (n + version * 37) % shape->value_len : shape->value_len;

	memset(record->key, 'k', sizeof(record->key));
	memcpy(record->key, &n, sizeof(n));
	memset(record->value, (u8)(n + version), len);
	record->value[0] = version;
	record->entry = (struct yonder_table_entry){
		.hashed = yonder_records_key(whole.seed, record->key, shape->key_len),
		.key = { record->key, shape->key_len },
		.value = record->value,
		.value_len = len,
	};
}

/* The version that @view has of record @n, or -1. */
static int look_up(const struct yonder_records_view *view, const struct shape *shape, u64 n)
{
	__u64 value[YONDER_RECORDS_VALUE_MAX / sizeof(__u64)];
	struct record record;
	int len;

	*value = 0;
	make(&record, shape, n, 0);
	len = yonder_records_lookup(view, &record.entry.hashed, record.key, shape->key_len, value);
	if (len == YONDER_RECORDS_MISS)
		return -1;
	make(&record, shape, n, *(u8 *)value);
	if (len != record.entry.value_len || memcmp(value, record.value, len) != 0)
		abort();
	return record.value[0];
}

static void store(const struct shape *shape, u64 n, u8 version)
{
	struct record record;
	u32 slot;

	make(&record, shape, n, version);
	slot = yonder_table_hide(&table, &record.entry.hashed);
	if (slot == YONDER_NO_SLOT)
		yonder_table_admit(&table, &record.entry);
	else
		yonder_table_update(&table, slot, &record.entry);
}

static bool get(const struct shape *shape, u64 n)
{
	if (look_up(&table.view, shape, n) >= 0)
		return true;
	store(shape, n, 0);
	return false;
}

static u32 get_all(const struct shape *shape, u64 first, u32 nr)
{
	u32 hits = 0;

	for (u64 n = first; n < first + nr; n++)
		hits += get(shape, n);
	return hits;
}

static void resize(u32 nr_sets, u32 heap_size)
{
	yonder_table_resize(&table, nr_sets, heap_size);
	while (yonder_table_sweep(&table))
		;
}

TEST(six_records_for_each_set_nearly_all_fit)
{
	start(SETS_MAX, 0);
	get_all(&small, 0, 6 * SETS_MAX);
	TH_LOG("%u of %u", table.used, 6 * SETS_MAX);
	EXPECT_LE(6 * SETS_MAX * 998 / 1000, table.used);
}

/* That is what a table gets of 1 MiB, beside the inner nodes of a million records. */
TEST(zipfian_gets_mostly_hit_in_640_kib)
{
	static struct zipf zipf;
	uint64_t random = 1;
	u32 hits = 0;

	zipf_init(&zipf, 1000000, 0.99);
	start(4096, 0);
	for (u32 i = 0; i < 600000; i++)
		hits += get(&small, zipf_next(&zipf, &random)) && i >= 400000;
	EXPECT_LE(200000 * 69 / 100, hits);
}

TEST(keys_that_come_once_displace_no_hot_ones)
{
	const struct shape *shapes[] = { &small, &mixed };

	start(256, SZ_128K);
	for (u32 i = 0; i < ARRAY_SIZE(shapes); i++) {
		yonder_table_void(&table);
		get_all(shapes[i], 10000, 10000);
		for (u32 round = 0; round < 20; round++)
			get_all(shapes[i], 0, 200);
		get_all(shapes[i], 20000, 5000);
		EXPECT_LE(195, get_all(shapes[i], 0, 200));
	}
}

TEST(resizes_keep_what_fits)
{
	start(1000, SZ_256K);
	get_all(&long_keys, 0, 4000);
	resize(1700, SZ_1M);
	EXPECT_EQ(4000, table.used);
	EXPECT_EQ(4000, get_all(&long_keys, 0, 4000));

	resize(500, SZ_64K);
	EXPECT_GE(SZ_64K, table.top);
	EXPECT_LE(1200, table.used);
	EXPECT_EQ(table.used, get_all(&long_keys, 0, table.used));
}

#define RACED	2000

static u8 versions[RACED];

/* A write whose key is between its old place and its new one must still find it. */
TEST(writes_amid_resizes_leave_nothing_stale)
{
	uint64_t random = 1;

	start(300, SZ_64K);
	for (u32 step = 0; step < 100000; step++) {
		u64 n = random_next(&random) % RACED;
		struct yonder_records_view old = whole;
		int version;

		store(&mixed, n, ++versions[n]);
		n = random_next(&random) % RACED;
		old.nr_sets = table.old_sets ?: table.view.nr_sets;
		version = look_up(step % 2 ? &old : &table.view, &mixed, n);
		ASSERT_TRUE(version < 0 || version == versions[n]);

		if (step % 50 == 0 && !yonder_table_sweep(&table) && step % 1000 == 0)
			yonder_table_resize(&table, 26 + random_next(&random) % 500,
					    random_next(&random) % 64 * SZ_4K);
	}
}

static void *read_until(void *over)
{
	struct yonder_records_view view = whole;

	view.nr_sets = 26;
	for (u64 n = 0; !READ_ONCE(*(bool *)over); n++)
		look_up(&view, &mixed, n % 8);
	return NULL;
}

/* look_up() aborts on a value that is torn. */
TEST(a_reader_on_another_cpu_sees_whole_values)
{
	pthread_t reader;
	bool over = false;

	start(26, SZ_4K);
	ASSERT_EQ(0, pthread_create(&reader, NULL, read_until, &over));
	for (u32 step = 0; step < 1000000; step++) {
		store(&mixed, step % 8, step / 8);
		if (step % 100 == 0)
			yonder_table_void(&table);
	}
	WRITE_ONCE(over, true);
	pthread_join(reader, NULL);
}

TEST_HARNESS_MAIN
