// SPDX-License-Identifier: GPL-2.0-only
/* The YCSB driver: that it draws what it says, and notices a store that lies. */
#include <kselftest_harness.h>
#include <math.h>
#include <yonder.h>

#include "ycsb/driver.h"

#define DRAWS	1000000
#define RECORDS	2000

static struct zipf zipf;

static bool is_near(double got, double expected, double tolerance)
{
	if (fabs(got - expected) > tolerance)
		printf("# got %g, not %g\n", got, expected);
	return fabs(got - expected) <= tolerance;
}

static struct workload workload_of(enum mix mix)
{
	return (struct workload){
		.mix = mix, .theta = 0.99, .read_ratio = mix_read_ratio(mix),
		.records = RECORDS, .ranks = RECORDS, .key_size = 13, .value_size = 21,
		.scan_least = 1, .scan_most = 100, .hosts = 1, .threads = 1,
	};
}

TEST(zipf_follows_its_law)
{
	static uint32_t hits[DRAWS];
	double total = 0, expected = 0, seen = 0;
	uint64_t random = 0;

	zipf_init(&zipf, DRAWS, 0.99);
	for (int i = 0; i < DRAWS; i++) {
		hits[zipf_next(&zipf, &random)]++;
		total += pow(i + 1, -0.99);
	}
	for (int rank = 0; rank < DRAWS; rank++) {
		expected += pow(rank + 1, -0.99) / total;
		seen += (double)hits[rank] / DRAWS;
		ASSERT_TRUE(is_near(seen, expected, 0.002));
	}

	/* YCSB's own normalising constant for ten billion ranks. */
	zipf_init(&zipf, 10000000000, 0.99);
	EXPECT_TRUE(is_near(0x1p64 / (double)zipf.bin[0].last_draw, 26.469, 0.001));
	zipf_init(&zipf, ZIPF_RANKS_MAX, 2);
	zipf_init(&zipf, 1, 0);
	EXPECT_EQ(zipf_next(&zipf, &random), 0);
}

TEST(mixes)
{
	static const double shares[][5] = {
		{ [REQUEST_READ] = 0.5, [REQUEST_UPDATE] = 0.5 },
		{ [REQUEST_READ] = 0.95, [REQUEST_UPDATE] = 0.05 },
		{ [REQUEST_READ] = 1 },
		{ [REQUEST_READ] = 0.95, [REQUEST_INSERT] = 0.05 },
		{ [REQUEST_SCAN] = 0.95, [REQUEST_INSERT] = 0.05 },
		{ [REQUEST_READ] = 0.5, [REQUEST_READ_MODIFY_WRITE] = 0.5 },
		{ [REQUEST_UPDATE] = 1 },
		{ [REQUEST_INSERT] = 1 },
		{ [REQUEST_INSERT] = 1 },
	};

	zipf_init(&zipf, RECORDS, 0.99);
	for (enum mix mix = MIX_A; mix <= MIX_APPEND; mix++) {
		struct workload workload = workload_of(mix);
		double seen[5] = {}, length = 0;
		struct ycsb_request request;
		struct stream stream;

		stream_init(&stream, &workload, &zipf, 0);
		for (int i = 0; i < DRAWS; i++) {
			stream_draw(&stream, &request, 1);
			seen[request.kind]++;
			length += request.scan_length;
		}
		for (int kind = 0; kind < 5; kind++)
			EXPECT_TRUE(is_near(seen[kind] / DRAWS, shares[mix][kind], 0.002));
		EXPECT_TRUE(mix != MIX_E || is_near(length / seen[REQUEST_SCAN], 50.5, 0.2));
	}
}

TEST(hosts_share_the_load_and_keep_to_their_ranges)
{
	struct workload workload = workload_of(MIX_D);
	struct ycsb_request request;
	struct stream stream;
	int loaded = 0;

	zipf_init(&zipf, RECORDS, 0.99);
	workload.hosts = 3;
	workload.threads = 2;
	workload.partitioned = true;
	for (uint32_t worker = 0; worker < 6; worker++) {
		workload.host = worker / 2;
		stream_init(&stream, &workload, &zipf, worker % 2);
		while (stream_next_load(&stream, &request))
			loaded++;
		for (int i = 0; i < 1000; i++) {
			stream_draw(&stream, &request, 1);
			ASSERT_EQ(scale(request.head, 3), workload.host);
		}
	}
	EXPECT_EQ(loaded, RECORDS);
}

TEST(histograms)
{
	static struct histogram low, high;

	EXPECT_EQ(histogram_quantile(&low, 0.5), 0);
	for (uint64_t value = 1; value <= DRAWS; value++)
		histogram_add(value <= DRAWS / 4 ? &low : &high, value, 1);
	histogram_merge(&low, &high);
	EXPECT_TRUE(is_near((double)histogram_quantile(&low, 0.5) / DRAWS, 0.5, 0.008));
	EXPECT_TRUE(is_near((double)histogram_quantile(&low, 0.99) / DRAWS, 0.99, 0.016));

	/* A report names each bucket by its value, and merging reads that back. */
	memset(&high, 0, sizeof(high));
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		histogram_add(&high, histogram_value(i), 1);
		ASSERT_EQ(high.count[i], 1);
	}
}

enum lie {
	LIE_NONE,
	LIE_ABSENT,
	LIE_OTHER_RECORD,
	LIE_LAST_BYTE,
	LIE_REPEAT,
};

/* A sorted array, whose scans give at most SCAN_PART records at a time. */
#define SCAN_PART 7

static struct entry {
	struct yonder_record header;
	char key[13], value[21], padding[6];
} entries[2 * RECORDS];

static size_t nr_entries, nr_appended, nr_batches;
static uint32_t batch = 16, run_ops = 1001;
static enum lie lie;

static void toy_scan(struct yonder_op *op, size_t at)
{
	struct entry *out = (void *)(uintptr_t)op->value;

	for (; at < nr_entries && op->count < op->limit && op->count < SCAN_PART; at++, op->count++)
		out[op->count] = entries[at - (lie == LIE_REPEAT && op->count == 3)];
	op->result_len = op->count * sizeof(*out);
	op->result_flags = at < nr_entries ? YONDER_RESULT_MORE : 0;
	out->value[20] ^= lie == LIE_LAST_BYTE;
}

static void toy_apply(struct yonder_op *op)
{
	char *key = (char *)(uintptr_t)op->key, *value = (char *)(uintptr_t)op->value;
	size_t at = 0;
	bool found;

	while (at < nr_entries && memcmp(entries[at].key, key, 13) < 0)
		at++;
	found = at < nr_entries && !memcmp(entries[at].key, key, 13);
	at += lie == LIE_OTHER_RECORD && op->opcode != YONDER_OP_PUT;

	if (op->opcode == YONDER_OP_SCAN) {
		toy_scan(op, at + (found && op->flags & YONDER_OP_AFTER));
	} else if (op->opcode == YONDER_OP_GET) {
		op->status = found && lie != LIE_ABSENT ? 0 : -ENOENT;
		op->result_len = 21;
		memcpy(value, entries[at].value, 21);
		value[20] ^= lie == LIE_LAST_BYTE;
	} else if (op->opcode == YONDER_OP_DELETE) {
		op->status = found && lie != LIE_ABSENT ? 0 : -ENOENT;
		if (!op->status)
			memmove(&entries[at], &entries[at + 1],
				(--nr_entries - at) * sizeof(*entries));
	} else {
		nr_appended += at == nr_entries;
		if (!found)
			memmove(&entries[at + 1], &entries[at],
				(nr_entries++ - at) * sizeof(*entries));
		entries[at].header = (struct yonder_record){ 13, 21 };
		memcpy(entries[at].key, key, 13);
		memcpy(entries[at].value, value, 21);
	}
}

static const char *toy_connect(void **connection)
{
	nr_entries = 0;
	return NULL;
}

static const char *toy_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	nr_batches++;
	for (size_t i = 0; i < nr; i++)
		toy_apply(&ops[i]);
	return NULL;
}

static void toy_disconnect(void *connection)
{
}

static const struct result *run_toy(enum mix mix, enum lie chosen)
{
	static const struct ycsb_store toy = { toy_connect, toy_submit, NULL, toy_disconnect };
	struct plan plan = { .workload = workload_of(mix), .batch = batch, .ops = run_ops };
	struct driver *driver = driver_start(&plan, &toy);
	static struct result result;

	lie = chosen;
	if (driver_load(driver, &result)) {
		nr_appended = 0;
		nr_batches = 0;
		driver_run(driver, &result);
	}
	driver_stop(driver);
	return &result;
}

TEST(an_honest_store_passes)
{
	for (enum mix mix = MIX_A; mix <= MIX_APPEND; mix++) {
		const struct result *result = run_toy(mix, LIE_NONE);

		EXPECT_STREQ(result->error, "");
		EXPECT_EQ(result->ops, 1001);
		EXPECT_EQ(nr_entries > RECORDS, mix == MIX_D || mix == MIX_E || mix >= MIX_INSERT);
		EXPECT_EQ(result->scans > 0, mix == MIX_E);
		EXPECT_GE(result->scanned, 46 * result->scans);
		EXPECT_LE(result->scanned, 54 * result->scans);
	}
}

TEST(appends_ascend)
{
	run_toy(MIX_APPEND, LIE_NONE);
	EXPECT_EQ(nr_appended, 1001);
}

TEST(deletes_end_with_the_records)
{
	const struct result *result;

	run_ops = 2 * RECORDS;
	result = run_toy(MIX_DELETE, LIE_NONE);
	EXPECT_STREQ(result->error, "");
	EXPECT_EQ(result->ops, RECORDS);
	EXPECT_EQ(nr_entries, 0);
}

TEST(rounds_keep_to_the_batch)
{
	for (batch = 1; batch <= 7; batch += 6) {
		const struct result *result = run_toy(MIX_C, LIE_NONE);
		uint64_t timed = 0;

		for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
			timed += result->latency.count[i];
		EXPECT_EQ(timed, 1001);
		EXPECT_EQ(nr_batches, 1001 / batch);
	}
}

TEST(each_lie_is_caught)
{
	EXPECT_TRUE(run_toy(MIX_DELETE, LIE_ABSENT)->wrong);
	EXPECT_TRUE(run_toy(MIX_C, LIE_ABSENT)->wrong);
	EXPECT_TRUE(run_toy(MIX_C, LIE_OTHER_RECORD)->wrong);
	EXPECT_TRUE(run_toy(MIX_F, LIE_LAST_BYTE)->wrong);
	EXPECT_TRUE(run_toy(MIX_E, LIE_OTHER_RECORD)->wrong);
	EXPECT_TRUE(run_toy(MIX_E, LIE_LAST_BYTE)->wrong);
	EXPECT_TRUE(run_toy(MIX_E, LIE_REPEAT)->wrong);
}

TEST_HARNESS_MAIN
