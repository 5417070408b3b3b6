// SPDX-License-Identifier: GPL-2.0-only
/* What operations cost in shared mode, once the inner nodes are cached. */

#include "support/fixture.h"

#define SAMPLES		200
#define BATCH		64
#define SERVERS		2

/* Heartbeats, and their answers and acknowledgements. */
#define IDLE_PACKETS_PER_SECOND	16

FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };

static const struct records small = { .nr = 2500, .scattered = true };

/* The most that any one operation took, and what they read together. */
struct worst {
	uint64_t round_trips;
	uint64_t verbs;
	uint64_t bytes_read;
	uint64_t all_bytes_read;
};

static void load(int fd, const struct records *set)
{
	records_put(fd, set);
	records_get(fd, set);
}

static void raise_to(uint64_t *most, uint64_t n)
{
	if (n > *most)
		*most = n;
}

/* Runs @opcode on SAMPLES records, one at a time. Those that change the tree do not count. */
static struct worst measure(int fd, const struct records *set, enum yonder_opcode opcode,
			    int tolerated)
{
	struct worst worst = {};
	uint64_t i, counted = 0;

	for (i = 0; i < SAMPLES; i++) {
		struct records one = records_slice(set, i, 1);
		struct meter meter = meter_start(fd);

		records_try(fd, &one, opcode, tolerated);
		if (meter_read(&meter, YONDER_STAT_SPLITS) ||
		    meter_read(&meter, YONDER_STAT_RESHAPES) ||
		    meter_read(&meter, YONDER_STAT_MERGES))
			continue;
		raise_to(&worst.round_trips, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
		raise_to(&worst.verbs, meter_read(&meter, YONDER_STAT_VERBS));
		raise_to(&worst.bytes_read, meter_read(&meter, YONDER_STAT_BYTES_READ));
		worst.all_bytes_read += meter_read(&meter, YONDER_STAT_BYTES_READ);
		counted++;
	}
	if (counted < SAMPLES * 9 / 10)
		die("only %ju operations left the tree as it was", (uintmax_t)counted);
	return worst;
}

TEST_F(idx, get)
{
	struct records absent = records_slice(&small, small.nr, SAMPLES);
	struct worst worst;

	load(self->fd, &small);
	worst = measure(self->fd, &small, YONDER_OP_GET, 0);
	EXPECT_EQ(1, worst.round_trips);
	EXPECT_EQ(1, worst.verbs);
	EXPECT_GE(256, worst.bytes_read);

	worst = measure(self->fd, &absent, YONDER_OP_GET, -ENOENT);
	EXPECT_EQ(1, worst.round_trips);
	EXPECT_EQ(1, worst.verbs);
	EXPECT_GE(256, worst.bytes_read);
}

/* One call; or [CAS, READ] and then [WRITE, CAS]. */
static uint64_t write_round_trips(void)
{
	return locks_are_served() ? 1 : 2;
}

static uint64_t write_verbs(void)
{
	return locks_are_served() ? 1 : 4;
}

TEST_F(idx, put_and_delete)
{
	static const enum yonder_opcode opcodes[] = {
		YONDER_OP_PUT, YONDER_OP_REPLACE, YONDER_OP_DELETE, YONDER_OP_INSERT,
	};
	struct records set = small;
	size_t i;

	load(self->fd, &small);
	for (i = 0; i < ARRAY_SIZE(opcodes); i++) {
		struct worst worst;
		bool probes;

		set.version++;
		worst = measure(self->fd, &set, opcodes[i], 0);
		EXPECT_EQ(write_round_trips(), worst.round_trips) TH_LOG("opcode %d", opcodes[i]);
		/* By verbs, the few deletes that leave their bucket sparse read the leaf too. */
		probes = opcodes[i] == YONDER_OP_DELETE && !locks_are_served();
		EXPECT_GE(write_verbs() + probes, worst.verbs) TH_LOG("opcode %d", opcodes[i]);
		EXPECT_GE(SAMPLES * 1024, worst.all_bytes_read) TH_LOG("opcode %d", opcodes[i]);
	}
}

TEST_F(idx, put_of_a_new_key)
{
	struct records fresh = records_slice(&small, small.nr, SAMPLES);
	struct worst worst;

	load(self->fd, &small);
	worst = measure(self->fd, &fresh, YONDER_OP_PUT, 0);
	EXPECT_EQ(write_round_trips(), worst.round_trips);
	EXPECT_GE(write_verbs(), worst.verbs);
}

/* Whatever the writes are, and however many of them are to one bucket or to one key. */
TEST_F(idx, batches_of_writes)
{
	static const uint64_t distinct_keys[] = { BATCH, 8, 1 };
	struct yonder_op ops[BATCH];
	uint64_t keys[BATCH], i;

	load(self->fd, &small);
	for (size_t round = 0; round < ARRAY_SIZE(distinct_keys); round++) {
		struct meter meter = meter_start(self->fd);

		for (i = 0; i < BATCH; i++) {
			record_key(&small, i % distinct_keys[round], &keys[i]);
			if (!round && i % 4 == 3 && i > 8)
				yonder_prep_delete(&ops[i], &keys[i], 8);
			else
				yonder_prep_put(&ops[i], &keys[i], 8, &keys[i], 8);
		}
		must(yonder_submit(self->fd, ops, BATCH));
		for (i = 0; i < BATCH; i++)
			ASSERT_EQ(0, ops[i].status);

		if (locks_are_served()) {
			EXPECT_EQ(1, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
			EXPECT_GE(SERVERS, meter_read(&meter, YONDER_STAT_VERBS));
		} else {
			EXPECT_GE(4 * distinct_keys[round], meter_read(&meter, YONDER_STAT_VERBS));
		}
	}
}

TEST_F(idx, get_by_record_size)
{
	static const struct {
		uint32_t key_len, value_len, round_trips;
	} sizes[] = {
		{ 24, 40, 1 }, { 56, 8, 1 }, { 24, 100, 2 }, { 200, 8, 2 }, { 24, 1000, 2 },
		{ YONDER_KEY_MAX, 9000, 2 },
	};
	struct worst worst;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct records set = {
			.nr = SAMPLES, .scattered = true,
			.key_len = sizes[i].key_len, .value_len = sizes[i].value_len,
		};

		load(self->fd, &set);
		worst = measure(self->fd, &set, YONDER_OP_GET, 0);
		EXPECT_GE(sizes[i].round_trips, worst.round_trips)
			TH_LOG("at %u+%u bytes", set.key_len, set.value_len);
	}
}

TEST_F(idx, batches_and_scans)
{
	struct records batch = records_slice(&small, 0, BATCH);
	static char keys[BATCH][9], bufs[BATCH][4096];
	struct yonder_op ops[BATCH];
	struct meter meter;
	size_t i;

	load(self->fd, &small);
	meter = meter_start(self->fd);
	records_get(self->fd, &batch);
	EXPECT_EQ(1, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
	EXPECT_GE(BATCH, meter_read(&meter, YONDER_STAT_VERBS));

	/* From a key to the next possible one is sure to lie in one leaf. */
	for (i = 0; i < BATCH; i++)
		yonder_prep_scan(&ops[i], keys[i], record_key(&small, i, keys[i]), keys[i], 9,
				 bufs[i], sizeof(bufs[i]), 0);
	meter = meter_start(self->fd);
	must(yonder_submit(self->fd, ops, BATCH));
	EXPECT_EQ(1, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));

	for (i = 0; i < BATCH; i++) {
		struct yonder_op op;

		EXPECT_EQ(1, ops[i].count);
		yonder_prep_scan(&op, keys[i], i % 2 ? 0 : 8, keys[i], i % 2 ? 8 : 0,
				 bufs[0], sizeof(bufs[0]), 100);
		op.flags = i % 2 ? YONDER_OP_REVERSE : 0;
		meter = meter_start(self->fd);
		must(yonder_submit(self->fd, &op, 1));
		EXPECT_TRUE(op.count == 100 || (!op.status && !op.result_flags));
		EXPECT_GE(2, meter_read(&meter, YONDER_STAT_ROUND_TRIPS)) TH_LOG("scan %zu", i);
	}
}

/*
 * Each small verb is one packet, and one more if its server answers through this device.
 * A call is two such verbs.
 */
TEST_F(idx, device_agrees_with_the_counters)
{
	static const enum yonder_opcode opcodes[] = { YONDER_OP_GET, YONDER_OP_PUT };
	struct records set = small;
	size_t i;

	load(self->fd, &small);
	offload_set("never");
	for (i = 0; i < ARRAY_SIZE(opcodes); i++) {
		uint64_t each = opcodes[i] == YONDER_OP_PUT && locks_are_served() ? 4 : 2;
		struct meter meter = meter_start(self->fd);
		double start = now();
		uint64_t packets = packets_sent(), verbs;

		set.version = i;
		measure(self->fd, &set, opcodes[i], 0);
		packets = packets_sent() - packets;
		verbs = meter_read(&meter, YONDER_STAT_VERBS);

		TH_LOG("opcode %d: %ju verbs, %ju packets", opcodes[i], verbs, packets);
		EXPECT_LE(SAMPLES, verbs);
		EXPECT_LE(verbs, packets);
		EXPECT_GE(each * verbs + (uint64_t)(now() - start + 2) * IDLE_PACKETS_PER_SECOND,
			  packets);
	}
}

TEST_HARNESS_MAIN
