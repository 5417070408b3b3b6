// SPDX-License-Identifier: GPL-2.0-only
// kernels: 6.1 6.12 newest
/*
 * A program may reuse an entry of the submission queue as soon as it has been
 * submitted. Each batch must still run exactly once, however small the ring.
 */

#include <liburing.h>
#include <poll.h>

#include "support/region.h"

#define BATCHES		128
#define IN_FLIGHT	16
#define NOT_RUN		1

static const unsigned int ring_sizes[] = { 1, 4, 64 };

/* Prepare commands as a program would that does without the library. */
static bool plain_cmd_op;

/* Batch N has one operation: it inserts key N, looks it up, or adds one to word N. */
enum action { INSERT, GET, ADD };

struct stream {
	struct io_uring ring;
	int fd;
	uint64_t keys[BATCHES];
	uint64_t *results;
	struct yonder_op ops[BATCHES];
	struct yonder_io ios[BATCHES];
};

static struct stream *stream_open(int fd, unsigned int entries, unsigned int first_key)
{
	struct io_uring_params params = { .flags = IORING_SETUP_CQSIZE, .cq_entries = BATCHES };
	struct stream *stream = must_alloc(sizeof(*stream));

	must(io_uring_queue_init_params(entries, &stream->ring, &params));
	stream->fd = fd;
	stream->results = (void *)region_map(-1, PAGE, PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS);
	for (size_t i = 0; i < BATCHES; i++)
		stream->keys[i] = first_key + i;
	return stream;
}

static struct io_uring_sqe *stream_add(struct stream *stream, enum action action, size_t i)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&stream->ring);
	uint64_t *key = &stream->keys[i];

	if (action == ADD) {
		yonder_prep_fetch_add(&stream->ios[i], &stream->results[i], *key * 8, 1);
		stream->ios[i].status = NOT_RUN;
		yonder_prep_region_uring(sqe, stream->fd, &stream->ios[i], 1);
	} else {
		if (action == INSERT)
			yonder_prep_insert(&stream->ops[i], key, 8, key, 8);
		else
			yonder_prep_get(&stream->ops[i], key, 8, &stream->results[i], 8);
		stream->ops[i].status = NOT_RUN;
		yonder_prep_uring(sqe, stream->fd, &stream->ops[i], 1);
	}
	if (plain_cmd_op)
		sqe->cmd_op = YONDER_IOC_SUBMIT;
	io_uring_sqe_set_data64(sqe, i);
	return sqe;
}

/* Gives the next completion's result. A batch that reports success must have run by then. */
static int stream_reap(struct stream *stream, enum action action)
{
	struct io_uring_cqe *cqe;
	int result, status;
	size_t i;

	must(io_uring_wait_cqe(&stream->ring, &cqe));
	result = cqe->res;
	i = io_uring_cqe_get_data64(cqe);
	io_uring_cqe_seen(&stream->ring, cqe);
	if (result || i >= BATCHES)
		return result;

	status = action == ADD ? stream->ios[i].status : stream->ops[i].status;
	if (status)
		die("batch %zu has completed, and its operation's status is %d", i, status);
	if (action == GET && stream->results[i] != stream->keys[i])
		die("batch %zu has found the wrong value", i);
	return 0;
}

/* Submits the batches one by one, with exactly @flags. */
static void stream_run(struct stream *stream, enum action action, unsigned int flags)
{
	for (size_t i = 0; i < BATCHES + IN_FLIGHT; i++) {
		if (i >= IN_FLIGHT)
			must(stream_reap(stream, action));
		if (i < BATCHES) {
			io_uring_sqe_set_flags(stream_add(stream, action, i), flags);
			must(io_uring_submit(&stream->ring));
		}
	}
}

/*
 * On a ring of two entries: links batch 0 behind a poll, and holds it back until
 * batches 1 and 2 have been through the same entries. Gives the result of batch 0.
 */
static int stream_run_linked(struct stream *stream, enum action action, unsigned int flags)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&stream->ring);
	int ends[2];

	must(pipe(ends));
	io_uring_prep_poll_add(sqe, ends[0], POLLIN);
	io_uring_sqe_set_flags(sqe, IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS);
	io_uring_sqe_set_data64(sqe, BATCHES);
	/* All have the same tag, as nothing makes a program tell its requests apart. */
	sqe = stream_add(stream, action, 0);
	sqe->flags |= flags;
	io_uring_sqe_set_data64(sqe, BATCHES);
	must(io_uring_submit(&stream->ring));
	for (size_t i = 1; i <= 2; i++) {
		io_uring_sqe_set_data64(stream_add(stream, action, i), BATCHES);
		must(io_uring_submit(&stream->ring));
		must(stream_reap(stream, action));
	}
	must(write(ends[1], "", 1));
	return stream_reap(stream, action);
}

static int open_index(const char *name)
{
	must(yonder_index_create(name, NULL, YONDER_LEASES_OFF));
	return must(yonder_open(name, YONDER_OPEN_WRITE));
}

static struct stream *region_stream_open(int fd, unsigned int entries, unsigned int first_word)
{
	struct stream *stream = stream_open(fd, entries, first_word);

	must(yonder_buffer_register(fd, stream->results, PAGE));
	return stream;
}

static uint64_t word_at(int fd, size_t i)
{
	uint64_t word;

	if (pread(fd, &word, 8, i * 8) != 8)
		die("pread: %m");
	return word;
}

TEST_F(region, index_batches_run_once)
{
	int fd = open_index(self->other);

	for (size_t i = 0; i < ARRAY_SIZE(ring_sizes); i++) {
		struct stream *stream = stream_open(fd, ring_sizes[i], i * BATCHES);

		stream_run(stream, INSERT, 0);
		stream_run(stream, GET, 0);
		stream_run(stream, GET, IOSQE_ASYNC);
		io_uring_queue_exit(&stream->ring);
	}
}

TEST_F(region, region_batches_run_once)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));

	for (size_t i = 0; i < ARRAY_SIZE(ring_sizes); i++) {
		struct stream *stream = region_stream_open(fd, ring_sizes[i], i * BATCHES);

		stream_run(stream, ADD, 0);
		stream_run(stream, ADD, IOSQE_ASYNC);
		io_uring_queue_exit(&stream->ring);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ring_sizes) * BATCHES; i++)
		ASSERT_EQ(2, word_at(fd, i));
}

TEST_F(region, a_linked_index_batch_runs)
{
	struct stream *stream = stream_open(open_index(self->other), 2, 0);

	EXPECT_EQ(0, stream_run_linked(stream, INSERT, 0));
	for (size_t i = 0; i <= 2; i++)
		EXPECT_EQ(0, stream->ops[i].status);
}

TEST_F(region, a_linked_region_batch_runs)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));

	EXPECT_EQ(0, stream_run_linked(region_stream_open(fd, 2, 0), ADD, 0));
	for (size_t i = 0; i < 3; i++)
		EXPECT_EQ(1, word_at(fd, i));
}

/* Some kernels keep no copy of it without IOSQE_ASYNC. Then it fails, and nothing runs twice. */
TEST_F(region, a_linked_batch_with_a_plain_cmd_op_runs_or_fails)
{
	int result, fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));

	plain_cmd_op = true;
	EXPECT_EQ(0, stream_run_linked(region_stream_open(fd, 2, 0), ADD, IOSQE_ASYNC));
	result = stream_run_linked(region_stream_open(fd, 2, 3), ADD, 0);
	EXPECT_TRUE(!result || result == -ECANCELED);
	for (size_t i = 0; i < 6; i++)
		EXPECT_EQ(i != 3 || !result, word_at(fd, i));
}

TEST_HARNESS_MAIN
