// SPDX-License-Identifier: GPL-2.0-only
// kernels: 6.1 6.12 newest
/* Through io_uring, an index's batches take no thread, and do not depend on their submitter. */

#include <glob.h>
#include <liburing.h>

#include "support/fixture.h"

#define IN_FLIGHT	8
/* More than a subbatch holds. */
#define OPS		300
#define SCAN_LENGTH	10

/* A ring that runs task work only while it is waited on. */
#define DEFERRED	(IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN)

FIXTURE_VARIANT_ADD(idx, leased) { YONDER_LEASES_AUTO };
FIXTURE_VARIANT_ADD(idx, shared) { YONDER_LEASES_OFF };

static const struct records set = { .nr = IN_FLIGHT * OPS };

struct batch {
	struct yonder_op ops[OPS];
	uint64_t keys[OPS];
	uint64_t buffers[OPS][SCAN_LENGTH * 3];
};

static struct batch batches[IN_FLIGHT];

static size_t nr_threads(void)
{
	glob_t found;
	size_t nr;

	if (glob("/proc/self/task/*", 0, NULL, &found))
		die("cannot list the threads");
	nr = found.gl_pathc;
	globfree(&found);
	return nr;
}

/* The batches take turns at the records, so that they meet in every leaf. */
static uint64_t record_of(const struct batch *batch, size_t i)
{
	return i * IN_FLIGHT + (batch - batches);
}

static void prepare(struct batch *batch, enum yonder_opcode opcode, uint8_t flags)
{
	for (size_t i = 0; i < OPS; i++) {
		struct yonder_op *op = &batch->ops[i];
		uint64_t *key = &batch->keys[i], *buffer = batch->buffers[i];

		record_key(&set, record_of(batch, i), key);
		memset(buffer, 0, sizeof(*batch->buffers));
		if (opcode == YONDER_OP_PUT)
			yonder_prep_put(op, key, 8, buffer,
					record_value(&set, record_of(batch, i), buffer));
		else if (opcode == YONDER_OP_GET)
			yonder_prep_get(op, key, 8, buffer, 8);
		else
			yonder_prep_scan(op, key, 8, NULL, 0, buffer, sizeof(*batch->buffers),
					 SCAN_LENGTH);
		op->flags = i ? flags : 0;
	}
}

static void start(struct io_uring *ring, int fd, struct batch *batch, unsigned int nr)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);

	yonder_prep_uring(sqe, fd, batch->ops, nr);
	io_uring_sqe_set_data(sqe, batch);
	must(io_uring_submit(ring));
}

static void check_op(const struct yonder_op *op, const uint64_t *buffer, uint64_t record)
{
	uint64_t left = set.nr - record, value;

	must(op->status);
	if (op->opcode == YONDER_OP_SCAN) {
		if (op->count != (left < SCAN_LENGTH ? left : SCAN_LENGTH))
			die("a scan from record %ju is of the wrong size", (uintmax_t)record);
		record += op->count - 1;
		buffer += 3 * op->count - 1;
	}
	record_value(&set, record, &value);
	if (*buffer != value)
		die("record %ju has the wrong value", (uintmax_t)record);
}

static void reap(struct io_uring *ring, unsigned int nr)
{
	struct io_uring_cqe *cqe;
	struct batch *batch;

	must(io_uring_wait_cqe(ring, &cqe));
	must(cqe->res);
	batch = io_uring_cqe_get_data(cqe);
	io_uring_cqe_seen(ring, cqe);
	for (size_t i = 0; i < nr; i++)
		check_op(&batch->ops[i], batch->buffers[i], record_of(batch, i));
}

static void run_all(struct io_uring *ring, int fd, enum yonder_opcode opcode)
{
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		prepare(&batches[i], opcode, 0);
		start(ring, fd, &batches[i], OPS);
	}
	for (size_t i = 0; i < IN_FLIGHT; i++)
		reap(ring, OPS);
}

/* The puts need a lease and space, and split leaves under each other. */
TEST_F(idx, batches_in_flight_take_no_thread)
{
	struct meter meter = meter_start(self->fd);
	struct io_uring ring;

	must(io_uring_queue_init(IN_FLIGHT, &ring, 0));
	cache_mb_set(0);
	run_all(&ring, self->fd, YONDER_OP_PUT);
	run_all(&ring, self->fd, YONDER_OP_GET);
	run_all(&ring, self->fd, YONDER_OP_SCAN);
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
	EXPECT_EQ(1, nr_threads());
	io_uring_queue_exit(&ring);
}

TEST_F(idx, hits_complete_at_once)
{
	static const enum yonder_opcode opcodes[] = { YONDER_OP_GET, YONDER_OP_SCAN };
	bool caches = variant->policy != YONDER_LEASES_OFF;
	struct io_uring ring;

	/* On this ring, only what ends as it is issued is there to see without waiting. */
	must(io_uring_queue_init(1, &ring, DEFERRED));
	records_put(self->fd, &set);
	must(yonder_apply_log(self->fd));
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		double since = now();
		bool at_once;

		do {
			prepare(batches, opcodes[i], 0);
			start(&ring, self->fd, batches, OPS);
			at_once = io_uring_cq_ready(&ring);
			reap(&ring, OPS);
		} while (caches && !at_once && keep_polling(since));
		EXPECT_TRUE(at_once || !caches);
	}
	EXPECT_EQ(1, nr_threads());
	io_uring_queue_exit(&ring);
}

/* Each linked put takes a round of its own. */
TEST_F(idx, a_batch_leaves_the_gate_without_its_submitter)
{
	const struct records last = records_slice(&set, record_of(batches, OPS / 2 - 1), 1);
	struct io_uring ring;
	double since = now();

	must(io_uring_queue_init(1, &ring, DEFERRED));
	prepare(batches, YONDER_OP_PUT, YONDER_OP_LINKED);
	start(&ring, self->fd, batches, OPS / 2);
	while (!records_try(self->fd, &last, YONDER_OP_GET, -ENOENT))
		ASSERT_TRUE(keep_polling(since));
	index_check(self->fd);
	reap(&ring, OPS / 2);
	io_uring_queue_exit(&ring);
}

/* A served write cannot end as it is issued, and this ring lets none end later. */
TEST_F(idx, too_many_in_flight_go_to_workers)
{
	struct io_uring_cqe *cqe;
	struct io_uring ring;

	must(io_uring_queue_init(OPS, &ring, DEFERRED));
	prepare(batches, YONDER_OP_PUT, 0);
	for (size_t i = 0; i < OPS; i++)
		yonder_prep_uring(io_uring_get_sqe(&ring), self->fd, &batches->ops[i], 1);
	must(io_uring_submit(&ring));
	for (size_t i = 0; i < OPS; i++) {
		must(io_uring_wait_cqe(&ring, &cqe));
		must(cqe->res);
		io_uring_cqe_seen(&ring, cqe);
	}
	EXPECT_EQ(OPS, records_count(self->fd));
	if (variant->policy == YONDER_LEASES_OFF && locks_are_served())
		EXPECT_LT(1, nr_threads());
	io_uring_queue_exit(&ring);
}

TEST_F(idx, closing_waits_for_writes)
{
	int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE));
	struct io_uring ring;

	must(io_uring_queue_init(1, &ring, DEFERRED));
	prepare(batches, YONDER_OP_PUT, YONDER_OP_LINKED);
	start(&ring, fd, batches, OPS);
	must(yonder_close(fd));
	/* The second subbatch is for the submitter to start. */
	EXPECT_LT(OPS / 2, records_count(self->fd));
	reap(&ring, OPS);
	EXPECT_EQ(OPS, records_count(self->fd));
	io_uring_queue_exit(&ring);
}

TEST_HARNESS_MAIN
