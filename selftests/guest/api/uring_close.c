// SPDX-License-Identifier: GPL-2.0-only
// kernels: 6.1 6.12 newest
/*
 * A process's writes are seen out as it closes its descriptor. A command that misses that
 * close, however narrowly, must see to its own. These tests stall one in a page fault.
 */

#include <liburing.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "support/fixture.h"
#include "support/region.h"

#define OPS		128
#define IN_FLIGHT	8

FIXTURE_VARIANT_ADD(idx, shared) { YONDER_LEASES_OFF };

/* An array of operations whose first reader waits for trap_release(). */
struct trap {
	int uffd;
	void *page;
	union {
		struct yonder_op ops[OPS];
		struct yonder_io ios[OPS];
		char bytes[4 * PAGE];
	} contents;
	int victim;		/* the descriptor that close_in_trap() closes */
};

static struct trap trap;

static void trap_set(void)
{
	struct uffdio_register range = { .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_api api = { .api = UFFD_API };

	trap.page = (void *)region_map(-1, sizeof(trap.contents), PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS);
	range.range = (struct uffdio_range){ (uintptr_t)trap.page, sizeof(trap.contents) };
	trap.uffd = (int)syscall(SYS_userfaultfd, 0);
	if (ioctl(trap.uffd, UFFDIO_API, &api) || ioctl(trap.uffd, UFFDIO_REGISTER, &range))
		die("cannot trap page faults: %m");
}

static void trap_await(void)
{
	struct uffd_msg fault;

	if (read(trap.uffd, &fault, sizeof(fault)) != sizeof(fault))
		die("cannot wait for a page fault: %m");
}

static void trap_release(void)
{
	struct uffdio_copy copy = {
		.dst = (uintptr_t)trap.page,
		.src = (uintptr_t)&trap.contents,
		.len = sizeof(trap.contents),
	};

	if (ioctl(trap.uffd, UFFDIO_COPY, &copy))
		die("cannot end a page fault: %m");
}

static void *close_in_trap(void *unused)
{
	trap_await();
	close(trap.victim);
	trap_release();
	return NULL;
}

/* Submit what @ring has, while another thread closes @fd in the middle of that. */
static void submit_across_close(struct io_uring *ring, int fd)
{
	pthread_t closer;

	trap.victim = fd;
	must(-pthread_create(&closer, NULL, close_in_trap, NULL));
	must(io_uring_submit(ring));
	pthread_join(closer, NULL);
}

static void reap(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;

	must(io_uring_wait_cqe(ring, &cqe));
	must(cqe->res);
	io_uring_cqe_seen(ring, cqe);
}

/* Each takes a round of its own. */
static void prepare_puts(struct yonder_op *ops, size_t nr)
{
	for (size_t i = 0; i < nr; i++) {
		yonder_prep_put(&ops[i], i < nr - 1 ? "k" : "z", 1, "v", 1);
		ops[i].flags = i ? YONDER_OP_LINKED : 0;
	}
}

TEST_F(idx, a_batch_that_misses_the_close_ends_as_it_is_submitted)
{
	int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE));
	struct io_uring ring;

	must(io_uring_queue_init(1, &ring, 0));
	trap_set();
	prepare_puts(trap.contents.ops, OPS);
	yonder_prep_uring(io_uring_get_sqe(&ring), fd, trap.page, OPS);
	submit_across_close(&ring, fd);
	EXPECT_TRUE(holds(self->fd, "z", "v"));
	reap(&ring);
	io_uring_queue_exit(&ring);
}

TEST_F(region, a_batch_that_misses_the_close_ends_as_it_is_submitted)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	volatile uint64_t *old = (void *)region_map(-1, PAGE, PROT_READ | PROT_WRITE,
						    MAP_PRIVATE | MAP_ANONYMOUS);
	struct io_uring ring;

	must(io_uring_queue_init(1, &ring, 0));
	must(yonder_buffer_register(fd, (void *)old, PAGE));
	trap_set();
	for (size_t i = 0; i < OPS; i++) {
		yonder_prep_fetch_add(&trap.contents.ios[i], (void *)old, 0, 1);
		trap.contents.ios[i].flags = YONDER_IO_BARRIER;
	}
	yonder_prep_region_uring(io_uring_get_sqe(&ring), fd, trap.page, OPS);
	submit_across_close(&ring, fd);
	EXPECT_EQ(OPS - 1, *old);
	reap(&ring);
	io_uring_queue_exit(&ring);
}

/* The ring's one worker is in the trap. The ring's table keeps the file from being released. */
TEST_F(idx, a_put_that_waits_for_a_worker_past_the_close_is_not_held_back)
{
	int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK));
	unsigned int workers[] = { 1, 1 };
	struct io_uring ring;
	struct yonder_op put;

	must(io_uring_queue_init(1, &ring, 0));
	must(io_uring_register_iowq_max_workers(&ring, workers));
	must(io_uring_register_files(&ring, &fd, 1));
	trap_set();
	yonder_prep_get(trap.contents.ops, "k", 1, NULL, 0);
	yonder_prep_uring(io_uring_get_sqe(&ring), fd, trap.page, 1);
	must(io_uring_submit(&ring));
	trap_await();

	prepare_puts(&put, 1);
	yonder_prep_uring(io_uring_get_sqe(&ring), fd, &put, 1);
	must(io_uring_submit(&ring));
	close(fd);
	trap_release();
	reap(&ring);
	reap(&ring);
	EXPECT_TRUE(holds(self->fd, "z", "v"));
	io_uring_queue_exit(&ring);
}

static void *close_it(void *fd)
{
	close(*(int *)fd);
	return NULL;
}

/* The batches differ in length, so that some are always in flight. */
TEST_F(idx, a_close_does_not_wait_for_later_writes)
{
	static struct yonder_op batches[IN_FLIGHT][OPS];
	int twin = dup(self->fd);
	struct io_uring_cqe *cqe;
	struct io_uring_sqe *sqe;
	struct io_uring ring;
	double since = now();
	pthread_t closer;

	must(io_uring_queue_init(1, &ring, 0));
	for (size_t turn = 0; turn <= IN_FLIGHT || pthread_tryjoin_np(closer, NULL); turn++) {
		size_t nr = turn;

		if (turn % 256 == 255)
			ASSERT_TRUE(keep_polling(since));
		if (turn == IN_FLIGHT)
			must(-pthread_create(&closer, NULL, close_it, &twin));
		if (turn >= IN_FLIGHT) {
			must(io_uring_wait_cqe(&ring, &cqe));
			nr = io_uring_cqe_get_data64(cqe);
			reap(&ring);
		}
		prepare_puts(batches[nr], 23 + 2 * nr);
		sqe = io_uring_get_sqe(&ring);
		yonder_prep_uring(sqe, self->fd, batches[nr], 23 + 2 * nr);
		io_uring_sqe_set_data64(sqe, nr);
		must(io_uring_submit(&ring));
	}
	for (size_t i = 0; i < IN_FLIGHT; i++)
		reap(&ring);
	io_uring_queue_exit(&ring);
}

TEST_HARNESS_MAIN
