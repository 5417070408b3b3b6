// SPDX-License-Identifier: GPL-2.0-only
/*
 * Once a process has been reaped, nothing that it had begun lands, and what it had
 * been told was written is. Each victim shares its descriptor with the test.
 */

#include <liburing.h>
#include <signal.h>

#include "support/fixture.h"
#include "support/region.h"
#include "support/servers.h"

#define ROUNDS		3
#define OPS		256
#define HELD_BACK	2000
/* Time for a write that is left over to land. */
#define SETTLE_US	100000
/* Longer than a server lets a call wait, and much shorter than a lease term. */
#define STALL_US	700000

enum route { IOCTL, RING, RING_ONLY };

static int spawn(void (*victim)(int fd, enum route route), int fd, enum route route)
{
	int pid = fork();

	if (pid < 0)
		die("cannot fork: %m");
	if (!pid) {
		victim(fd, route);
		_exit(0);
	}
	return pid;
}

static void kill_and_reap(int pid)
{
	int status;

	kill(pid, SIGKILL);
	if (waitpid(pid, &status, 0) != pid || !WIFSIGNALED(status))
		die("the victim had ended by itself");
}

/* Submits @prepared over and over. With RING_ONLY, the ring is all that holds the file. */
static void submit_for_ever(int fd, enum route route, const struct io_uring_sqe *prepared)
{
	struct io_uring_cqe *cqe;
	struct io_uring ring;

	must(io_uring_queue_init(1, &ring, 0));
	if (route == RING_ONLY) {
		must(io_uring_register_files(&ring, &fd, 1));
		close(fd);
	}
	for (;;) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);

		*sqe = *prepared;
		if (route == RING_ONLY) {
			sqe->fd = 0;
			sqe->flags |= IOSQE_FIXED_FILE;
		}
		must(io_uring_submit(&ring));
		must(io_uring_wait_cqe(&ring, &cqe));
		must(cqe->res);
		io_uring_cqe_seen(&ring, cqe);
	}
}

FIXTURE_VARIANT_ADD(idx, leased) { YONDER_LEASES_AUTO };
FIXTURE_VARIANT_ADD(idx, shared) { YONDER_LEASES_OFF };

/* Linked puts take a round trip each, so the kill comes in the middle of a batch. */
static void put_for_ever(int fd, enum route route)
{
	static struct yonder_op ops[OPS];
	struct io_uring_sqe sqe = {};

	for (int i = 0; i < OPS; i++) {
		yonder_prep_put(&ops[i], "k", 1, "dead", 4);
		ops[i].flags = i ? YONDER_OP_LINKED : 0;
	}
	if (route == IOCTL)
		for (;;)
			must(yonder_submit(fd, ops, OPS));
	yonder_prep_uring(&sqe, fd, ops, OPS);
	submit_for_ever(fd, route, &sqe);
}

TEST_F(idx, a_later_put_stands)
{
	for (unsigned long round = 0; round < scaled(3 * ROUNDS); round++) {
		int pid = spawn(put_for_ever, self->fd, round % 3);
		double start = now();

		while (!holds(self->fd, "k", "dead"))
			ASSERT_TRUE(keep_polling(start));
		kill_and_reap(pid);
		must(yonder_put(self->fd, "k", 1, "later", 5));
		usleep(SETTLE_US);
		ASSERT_TRUE(holds(self->fd, "k", "later"));
	}
}

/* It is killed in a batch, which first has to write out what was held back. */
static void hold_back_and_scan(int fd, enum route route)
{
	static struct yonder_op ops[HELD_BACK];
	static uint64_t keys[HELD_BACK];

	for (int i = 0; i < HELD_BACK; i++) {
		keys[i] = i;
		yonder_prep_put(&ops[i], &keys[i], sizeof(keys[i]), "v", 1);
	}
	must(yonder_submit(fd, ops, HELD_BACK));
	must(yonder_put(fd, "k", 1, "dead", 4));
	raise(SIGSTOP);
	yonder_prep_count(ops, NULL, 0, NULL, 0);
	for (;;)
		must(yonder_submit(fd, ops, 1));
}

TEST_F(idx, puts_held_back_are_written_first)
{
	int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK));
	int pid = spawn(hold_back_and_scan, fd, IOCTL);
	struct yonder_op count;

	waitpid(pid, NULL, WUNTRACED);
	kill(pid, SIGCONT);
	usleep(SETTLE_US / 10);
	kill_and_reap(pid);

	EXPECT_TRUE(holds(self->fd, "k", "dead"));
	must(yonder_put(self->fd, "k", 1, "later", 5));
	yonder_prep_count(&count, NULL, 0, NULL, 0);
	must(yonder_submit(self->fd, &count, 1));
	EXPECT_EQ(HELD_BACK + 1, count.count);
	must(yonder_close(fd));
	EXPECT_TRUE(holds(self->fd, "k", "later"));
}

static void hold_back(int fd, enum route route)
{
	must(yonder_put(fd, "k", 1, "held", 4));
	signal_servers(SIGSTOP);
	raise(SIGSTOP);
}

/* Returns with the victim's put held back, and the servers stopped. */
static int spawn_holding(int fd)
{
	int pid = spawn(hold_back, fd, IOCTL);

	waitpid(pid, NULL, WUNTRACED);
	return pid;
}

TEST_F(region, puts_held_back_last_as_long_as_the_connection)
{
	int fd, other, pid;

	must(yonder_index_create(self->other, NULL, YONDER_LEASES_OFF));
	fd = must(yonder_open(self->other, YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK));
	other = must(yonder_open(self->other, YONDER_OPEN_WRITE));
	must(yonder_put(other, "k", 1, "first", 5));

	pid = spawn_holding(fd);
	kill(pid, SIGKILL);
	usleep(STALL_US);
	signal_servers(SIGCONT);
	waitpid(pid, NULL, 0);
	EXPECT_TRUE(holds(other, "k", "held"));
	must(yonder_put(other, "k", 1, "later", 5));

	kill_and_reap(spawn_holding(fd));
	signal_servers(SIGCONT);
	EXPECT_GT(0, yonder_sync(fd));
	EXPECT_TRUE(holds(other, "k", "later"));
}

/* Processes that share a descriptor need different addresses for their buffers. */
static uint64_t *register_words(int fd)
{
	char *pages = (char *)region_map(-1, (getpid() + 1) * PAGE, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);

	must(yonder_buffer_register(fd, pages, PAGE));
	return (uint64_t *)pages;
}

/* Adds @addend to the region's first word, and gives what that held. */
static uint64_t add(int fd, uint64_t *old, uint64_t addend)
{
	struct yonder_io io;

	yonder_prep_fetch_add(&io, old, 0, addend);
	must(yonder_region_submit(fd, &io, 1));
	must(yonder_io_status(&io));
	return *old;
}

static void add_for_ever(int fd, enum route route)
{
	uint64_t *old = register_words(fd);
	static struct yonder_io ios[OPS];
	struct io_uring_sqe sqe = {};

	for (int i = 0; i < OPS; i++) {
		yonder_prep_fetch_add(&ios[i], old, 0, 1);
		ios[i].flags = YONDER_IO_BARRIER;
	}
	if (route == IOCTL)
		for (;;)
			must(yonder_region_submit(fd, ios, OPS));
	yonder_prep_region_uring(&sqe, fd, ios, OPS);
	submit_for_ever(fd, route, &sqe);
}

TEST_F(region, a_batch_ends_with_its_process)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	uint64_t *old = register_words(fd), count = 0;

	for (unsigned long round = 0; round < scaled(3 * ROUNDS); round++) {
		int pid = spawn(add_for_ever, fd, round % 3);
		double start = now();

		while (add(fd, old, 0) == count)
			ASSERT_TRUE(keep_polling(start));
		kill_and_reap(pid);
		count = add(fd, old, 0);
		usleep(SETTLE_US);
		ASSERT_EQ(count, add(fd, old, 0));
	}
}

static void dirty_a_page(int fd, enum route route)
{
	region_put(fd, 0, PAGE, 1);
	raise(SIGSTOP);
}

/* What another host writes from then on must not be overwritten. */
TEST_F(region, shared_pages_are_written_first)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE | YONDER_OPEN_SHARED));
	int pid = spawn(dirty_a_page, fd, IOCTL);

	waitpid(pid, NULL, WUNTRACED);
	kill_and_reap(pid);
	EXPECT_EQ(1, COUNTED(fd, PAGES_WRITTEN));
}

static void fill_for_ever(int fd, enum route route)
{
	for (;;)
		must(yonder_region_run(fd, STRIPE, 0, "fill", (const char *[]){ "7", NULL }, NULL));
}

TEST_F(region, a_task_ends_with_its_caller)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	uint64_t *word = register_words(fd);
	struct yonder_io read, write;

	yonder_prep_read(&read, word, sizeof(*word), REGION_SIZE - sizeof(*word));
	yonder_prep_write(&write, word, sizeof(*word), REGION_SIZE - sizeof(*word));
	for (unsigned long round = 0; round < scaled(ROUNDS); round++) {
		int pid = spawn(fill_for_ever, fd, IOCTL);
		double start = now();

		do
			must(yonder_region_submit(fd, &read, 1));
		while (!*word && keep_polling(start));
		ASSERT_NE(0, *word);
		kill_and_reap(pid);
		*word = 0;
		must(yonder_region_submit(fd, &write, 1));
		usleep(SETTLE_US);
		must(yonder_region_submit(fd, &read, 1));
		ASSERT_EQ(0, *word);
	}
}

static void put_once(int fd, enum route route)
{
	must(yonder_put(fd, "k", 1, "slow", 4));
}

static void add_once(int fd, enum route route)
{
	add(fd, register_words(fd), 1);
}

/* What is sent to a server that is stopped waits in its queues. */
TEST_F(region, a_stopped_server_keeps_nobody_and_nothing)
{
	int region = must(yonder_region_open(self->name, YONDER_OPEN_WRITE)), index, pids[5];
	uint64_t *old = register_words(region);

	must(yonder_index_create(self->other, NULL, YONDER_LEASES_OFF));
	index = must(yonder_open(self->other, YONDER_OPEN_WRITE));
	must(yonder_put(index, "k", 1, "first", 5));
	ASSERT_EQ(0, add(region, old, 0));

	/* Those who wait for it get their writes, once. */
	signal_servers(SIGSTOP);
	pids[0] = spawn(put_once, index, IOCTL);
	pids[1] = spawn(add_once, region, IOCTL);
	usleep(STALL_US);
	signal_servers(SIGCONT);
	must_join(pids[0]);
	must_join(pids[1]);
	EXPECT_TRUE(holds(index, "k", "slow"));
	EXPECT_EQ(1, add(region, old, 0));

	signal_servers(SIGSTOP);
	pids[0] = spawn(put_for_ever, index, IOCTL);
	pids[1] = spawn(add_for_ever, region, IOCTL);
	pids[2] = spawn(add_for_ever, region, RING);
	pids[3] = spawn(fill_for_ever, region, IOCTL);
	pids[4] = spawn(put_for_ever, index, RING);
	usleep(STALL_US);
	for (int i = 0; i < 5; i++)
		kill_and_reap(pids[i]);
	signal_servers(SIGCONT);

	EXPECT_TRUE(holds(index, "k", "slow"));
	EXPECT_EQ(1, add(region, old, 0));
	usleep(SETTLE_US);
	EXPECT_TRUE(holds(index, "k", "slow"));
	EXPECT_EQ(1, add(region, old, 0));
	EXPECT_TRUE(region_holds(region, STRIPE, STRIPE, 0));
	must(yonder_close(index));
}

static uint64_t size_of(const char *name)
{
	struct yonder_object_info info;

	must(yonder_object_stat(name, YONDER_KIND_REGION, &info));
	return info.size;
}

/* The wipe cannot end while a server is stopped, so the kill comes in the middle of it. */
TEST_F(region, what_a_killed_shrink_cut_off_stays_gone)
{
	struct yonder_object_info info;
	double start = now();
	int fd, pid, other;

	must(yonder_close(region_open_cold(self->name, REGION_SIZE)));
	must(yonder_object_stat(self->name, YONDER_KIND_REGION, &info));
	other = strstr(info.home, ":9663") ? 9664 : 9663;

	signal_server(other, SIGSTOP);
	pid = fork();
	if (!pid)
		_exit(must(yonder_region_shrink(self->name, 1000)));
	while (size_of(self->name) != 1000 && keep_polling(start))
		continue;
	kill_and_reap(pid);
	signal_server(other, SIGCONT);
	ASSERT_EQ(1000, size_of(self->name));

	/* A reader cannot finish the wipe, and keeps others from it only on other hosts. */
	fd = must(yonder_region_open(self->name, 0));
	must(yonder_region_resize(self->name, REGION_SIZE));
	EXPECT_TRUE(region_holds(fd, 0, 1000, 1));
	EXPECT_TRUE(region_holds(fd, 1000, REGION_SIZE - 1000, 0));
}

TEST_HARNESS_MAIN
