// SPDX-License-Identifier: GPL-2.0-only
/* The checker itself: histories with known verdicts, and random ones against brute force. */
#include <errno.h>

#include "core/dice.h"
#include "history/history.h"

#undef __printf
#include <kselftest_harness.h>

u64 dice_state;

static bool read_text(struct history *history, const char *body)
{
	FILE *file = tmpfile();
	bool parsed;

	fprintf(file, "yonder-history 1\n%s", body);
	rewind(file);
	parsed = history_read(history, file, "text");
	fclose(file);
	return parsed;
}

/* The first line of the checker's report, which is empty for a good history. */
static const char *verdict(const char *body)
{
	static char line[4096];
	struct history history = {};
	FILE *report = fmemopen(line, sizeof(line), "w");
	bool parsed = read_text(&history, body), good = parsed && history_check(&history, report);

	fclose(report);
	history_free(&history);
	line[strcspn(line, "\n")] = 0;
	return good ? "" : parsed ? line : "malformed";
}

#define BATCH(called, returned, ops) "batch 1 " #called " " #returned " -1\n" ops "end\n"
#define PUT_A_B	BATCH(1, 2, "put a ok value=1\nput b ok value=2\n")
#define STUCK_A	"not linearizable: key a"

TEST(reads)
{
	EXPECT_STREQ("", verdict(PUT_A_B BATCH(2, 4, "get a ENOENT\n")));
	EXPECT_STREQ(STUCK_A, verdict(PUT_A_B BATCH(3, 4, "get a ENOENT\n")));
	EXPECT_STREQ(STUCK_A, verdict(PUT_A_B BATCH(3, 9, "put a ok value=3\n")
				      BATCH(4, 5, "get a ok value=3\n")
				      BATCH(6, 7, "get a ok value=1\n")));
	EXPECT_STREQ("a value that nobody wrote to this key:",
		     verdict(PUT_A_B BATCH(3, 4, "get a ok value=2\n")));
}

TEST(order_within_a_batch)
{
	EXPECT_STREQ(STUCK_A, verdict(BATCH(1, 2, "put a ok value=1\nget a ENOENT\n")));
	EXPECT_STREQ("", verdict(BATCH(1, 9, "put a ok value=1\nput b ok value=2 linked\n")
				 BATCH(1, 9, "get b ok value=2\nget a ENOENT\n")));
	EXPECT_STREQ(STUCK_A, verdict(BATCH(1, 9, "put a ok value=1\nput b ok value=2 linked\n")
				      BATCH(1, 9, "get b ok value=2\nget a ENOENT linked\n")));
	EXPECT_STREQ("cancelled for no reason, or run after a failure:",
		     verdict(BATCH(1, 2, "get a ENOENT\nput b ok value=1 linked\n")));
}

TEST(unknown_outcomes)
{
	EXPECT_STREQ("", verdict(PUT_A_B BATCH(3, 4, "delete a ECOMM\n")
				 BATCH(5, 6, "get a ok value=1\n") BATCH(7, 8, "get a ENOENT\n")));
	EXPECT_STREQ(STUCK_A, verdict(PUT_A_B "batch 1 3 4 4\ndelete a ECOMM\nend\n"
				      BATCH(5, 6, "get a ok value=1\n")
				      BATCH(7, 8, "get a ENOENT\n")));
	EXPECT_STREQ(STUCK_A, verdict(PUT_A_B BATCH(3, 4, "delete a ETIMEDOUT\n")
				      BATCH(7, 8, "get a ENOENT\n")));
}

#define SCAN(fields, records) verdict(PUT_A_B BATCH(3, 4, "scan % ok " fields "\n" records))
#define DISORDER "a scan's keys are out of order, repeated or out of range:"

TEST(scans)
{
	EXPECT_STREQ("", SCAN("count=2", "record a 1\nrecord b 2\n"));
	EXPECT_STREQ("", SCAN("count=1 more reverse", "record b 2\n"));
	EXPECT_STREQ(STUCK_A, SCAN("count=1 reverse", "record b 2\n"));
	EXPECT_STREQ(STUCK_A, SCAN("count=1 more", "record b 2\n"));
	EXPECT_STREQ(DISORDER, SCAN("count=2", "record b 2\nrecord a 1\n"));
	EXPECT_STREQ(DISORDER, SCAN("count=2", "record a 1\nrecord a 1\n"));
	EXPECT_STREQ(DISORDER, SCAN("to=b count=2", "record a 1\nrecord b 2\n"));
	EXPECT_STREQ("a scan went past its limit:",
		     SCAN("limit=1 count=2", "record a 1\nrecord b 2\n"));
}

#define COUNT(count) verdict(PUT_A_B BATCH(3, 6, "delete a ok\n") \
			     BATCH(4, 5, "count % ok count=" #count "\n"))

TEST(counts)
{
	EXPECT_STREQ("", COUNT(1));
	EXPECT_STREQ("", COUNT(2));
	EXPECT_STREQ("from 1 to 2 keys were there, but a count differs:", COUNT(0));
	EXPECT_STREQ("from 1 to 2 keys were there, but a count differs:", COUNT(3));
}

TEST(logs_of_clients_that_die)
{
	EXPECT_STREQ("", verdict(PUT_A_B "batch 1 3 -1 -1\ndelete a ECOMM\ndel"));
	EXPECT_STREQ("", verdict(PUT_A_B BATCH(3, -1, "delete a ECOMM\n")
				 BATCH(5, 6, "get a ENOENT\n")));
	EXPECT_STREQ(STUCK_A, verdict(PUT_A_B BATCH(3, -1, "delete a ECOMM\n")
				      BATCH(3, 4, "delete a ETIMEDOUT\n")
				      BATCH(5, 6, "get a ENOENT\n")));
	EXPECT_STREQ("malformed", verdict(BATCH(1, 2, "fetch a ok\n")));
	EXPECT_STREQ("malformed", verdict(BATCH(1, 2, "scan % ok count=1\n")));
}

/* The specification: what @op answers when its key holds *@value, or nothing if that is zero. */
static int apply(const struct history_op *op, u64 *value)
{
	if (!*value && op->opcode != YONDER_OP_PUT && op->opcode != YONDER_OP_INSERT)
		return -ENOENT;
	if (op->opcode == YONDER_OP_GET)
		return *value == op->value ? 0 : -EDOM;
	if (op->opcode == YONDER_OP_INSERT && *value)
		return -EEXIST;
	if (op->opcode == YONDER_OP_CAS && *value != op->expected)
		return -ESTALE;
	*value = op->opcode == YONDER_OP_DELETE ? 0 : op->value;
	return 0;
}

static bool must_precede(const struct history *history, u32 first, u32 then)
{
	const struct history_op *a = &history->ops[first], *b = &history->ops[then];
	const struct history_batch *batch = &history->batches[a->batch];

	if (a->status == -ECOMM)
		return batch->settled < history->batches[b->batch].called;
	return batch->returned < history->batches[b->batch].called ||
	       (a->batch == b->batch && first < then);
}

static bool brute_force(const struct history *history, u32 left, u64 value)
{
	for (u32 i = 0; i < history->nr_ops; i++) {
		const struct history_op *op = &history->ops[i];
		bool ready = left & 1 << i;
		u64 next = value;

		for (u32 j = 0; j < history->nr_ops; j++)
			ready &= !(left & 1 << j) || !must_precede(history, j, i);
		if (!ready)
			continue;
		if ((apply(op, &next) == op->status || op->status == -ECOMM) &&
		    brute_force(history, left & ~(1 << i), next))
			return true;
		if (op->status == -ECOMM && brute_force(history, left & ~(1 << i), value))
			return true;
	}
	return !left;
}

/* On one key: a serial run, with times that blur it and may contradict it. */
static void make_history(struct history *history)
{
	u32 values = one_of(2, 4, 1000), key = history_key(history, "a", 1);
	u64 value = 0;

	for (u32 i = 0; i < 7; i++) {
		struct history_op op = { .opcode = between(YONDER_OP_GET, YONDER_OP_DELETE) };
		u64 called = 10 + 2 * i - below(10), returned = called + below(10), lost = value;
		bool unknown = op.opcode != YONDER_OP_GET && one_in(4);

		/* The checker orders an unknown outcome within its batch only if it was seen. */
		if (!i || unknown || history->ops[i - 1].status == -ECOMM || !one_in(3))
			*array_push(history->batches, history->nr_batches) = (struct history_batch){
				0, i, 0, called, returned, one_of(HISTORY_NEVER, returned + i % 4),
			};
		op.key = key;
		op.batch = history->nr_batches - 1;
		op.value = op.opcode == YONDER_OP_GET ? value : between(1, values);
		op.expected = one_of(value ?: 1, between(1, values));
		op.status = apply(&op, one_in(8) ? &lost : &value);
		if (unknown)
			op.status = -ECOMM;
		*array_push(history->ops, history->nr_ops) = op;
		history->batches[op.batch].nr_ops++;
	}
}

TEST(agrees_with_brute_force)
{
	FILE *nowhere = fopen("/dev/null", "w");
	u32 rounds = 50000, good = 0;

	for (u32 round = 0; round < rounds; round++) {
		struct history history = {};
		bool expected;

		make_history(&history);
		expected = brute_force(&history, (1 << history.nr_ops) - 1, 0);
		ASSERT_EQ(expected, history_check(&history, nowhere)) {
			history_write(&history, stderr);
		}
		good += expected;
		history_free(&history);
	}
	fclose(nowhere);
	EXPECT_GT(good, rounds / 10);
	EXPECT_LT(good, rounds - rounds / 10);
}

TEST_HARNESS_MAIN
