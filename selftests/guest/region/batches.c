// SPDX-License-Identifier: GPL-2.0-only
/* Batches on regions, and batches of either kind through io_uring. */

#include <liburing.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "support/region.h"

#define RW		(PROT_READ | PROT_WRITE)
#define IN_FLIGHT	32
#define NOBODY		65534

static void *registered(int fd, size_t len)
{
	void *buf = region_map(-1, len, RW, MAP_PRIVATE | MAP_ANONYMOUS);

	must(yonder_buffer_register(fd, buf, len));
	return buf;
}

static void run_all(int fd, struct yonder_io *ios, size_t nr)
{
	must(yonder_region_submit(fd, ios, nr));
	while (nr--)
		must(yonder_io_status(&ios[nr]));
}

static int run_one(int fd, enum yonder_io_opcode opcode, void *buf, size_t len, uint64_t offset)
{
	struct yonder_io io;

	yonder_prep_io(&io, opcode, (uintptr_t)buf, len, offset);
	must(yonder_region_submit(fd, &io, 1));
	return yonder_io_status(&io);
}

TEST_F(region, moves_bytes_with_no_cache)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	char *out = registered(fd, MIB + PAGE), *in = registered(fd, MIB + PAGE);
	struct yonder_io ios[64];
	uint64_t before;

	pattern_fill(out + 3, 777, MIB, 1);
	yonder_prep_write(&ios[0], out + 3, MIB, 777);
	yonder_prep_read(&ios[1], in + 1001, MIB, 777);
	ios[1].flags = YONDER_IO_BARRIER;
	run_all(fd, ios, 2);
	EXPECT_TRUE(pattern_is(in + 1001, 777, MIB, 1));
	EXPECT_TRUE(pattern_is(in, 0, 1001, 0));
	EXPECT_EQ(MIB, COUNTED(fd, BYTES_WRITTEN));
	EXPECT_EQ(MIB, COUNTED(fd, BYTES_READ));
	EXPECT_EQ(0, COUNTED(fd, PAGES_CACHED));

	before = COUNTED(fd, DOORBELLS);
	for (size_t i = 0; i < ARRAY_SIZE(ios); i++)
		yonder_prep_read(&ios[i], in + 100 * i, 100, PAGE + 100 * i);
	run_all(fd, ios, ARRAY_SIZE(ios));
	EXPECT_EQ(before + 1, COUNTED(fd, DOORBELLS));
	EXPECT_TRUE(pattern_is(in, PAGE, 100 * ARRAY_SIZE(ios), 1));
}

TEST_F(region, atomics_lose_no_update)
{
	enum { NR = YONDER_BATCH_MAX + 4 };
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	uint64_t *old = registered(fd, NR * sizeof(*old)), sum = 0, word;
	struct yonder_io *ios = must_alloc(NR * sizeof(*ios));

	for (size_t i = 0; i < NR; i++)
		yonder_prep_fetch_add(&ios[i], &old[i], STRIPE, 1);
	run_all(fd, ios, NR);
	for (size_t i = 0; i < NR; i++)
		sum += old[i];
	EXPECT_EQ(NR * (NR - 1) / 2, sum);

	yonder_prep_compare_swap(&ios[0], &old[0], STRIPE, NR + 1, 5);
	yonder_prep_compare_swap(&ios[1], &old[1], STRIPE, NR, 7);
	ios[1].flags = YONDER_IO_BARRIER;
	run_all(fd, ios, 2);
	EXPECT_EQ(NR, old[0]);
	EXPECT_EQ(NR, old[1]);
	ASSERT_EQ(sizeof(word), pread(fd, &word, sizeof(word), STRIPE));
	EXPECT_EQ(7, word);
	free(ios);
}

TEST_F(region, batches_agree_with_the_cache)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map = region_map(fd, MIB, RW, MAP_SHARED);
	char *buf = registered(fd, PAGE);

	pattern_fill(map, 0, 100, 2);
	must(run_one(fd, YONDER_IO_READ, buf, 100, 0));
	EXPECT_TRUE(pattern_is(buf, 0, 100, 2));

	pattern_fill(map, 0, 100, 3);
	pattern_fill(buf, 100, 100, 4);
	must(run_one(fd, YONDER_IO_WRITE, buf, 100, 100));
	EXPECT_TRUE(pattern_is(map, 0, 100, 3));
	EXPECT_TRUE(pattern_is(map + 100, 100, 100, 4));
	EXPECT_TRUE(pattern_is(map + 200, 200, PAGE, 1));
}

/* Count in the second word until the first has reached @goal. */
static void count_until(uint64_t *words, uint64_t goal)
{
	for (uint64_t stores = 0; __atomic_load_n(&words[0], __ATOMIC_RELAXED) != goal; stores++)
		if (__atomic_fetch_add(&words[1], 1, __ATOMIC_RELAXED) != stores)
			die("a store was lost");
	_exit(0);
}

TEST_F(region, stores_and_atomics_share_a_page)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	uint64_t *words = (uint64_t *)region_map(fd, PAGE, RW, MAP_SHARED);
	uint64_t *old = registered(fd, PAGE), rounds = scaled(100);
	struct yonder_io io;
	int pid = fork();

	if (!pid)
		count_until(words, rounds);
	while (!__atomic_load_n(&words[1], __ATOMIC_RELAXED))
		usleep(1000);
	for (uint64_t i = 0; i < rounds; i++) {
		yonder_prep_fetch_add(&io, old, 0, 1);
		run_all(fd, &io, 1);
		ASSERT_EQ(i, *old)
			kill(pid, SIGKILL);
	}
	must_join(pid);
}

TEST_F(region, refuses_bad_operations)
{
	int fd = region_open_cold(self->name, PAGE);
	int reader = must(yonder_region_open(self->name, 0));
	char *buf = registered(fd, PAGE), *other = registered(reader, PAGE);
	struct yonder_submit submit = { .nr = YONDER_BATCH_MAX + 1, .flags = YONDER_SUBMIT_REGION };
	struct yonder_io ios[3];
	int pid;

	EXPECT_EQ(-ERANGE, run_one(fd, YONDER_IO_WRITE, buf, 2, REGION_SIZE - 1));
	EXPECT_ERROR("past the end");
	EXPECT_EQ(-ERANGE, run_one(fd, YONDER_IO_READ, buf, 2, UINT64_MAX));
	EXPECT_EQ(-E2BIG, run_one(fd, YONDER_IO_READ, buf, YONDER_IO_LEN_MAX + 1, 0));
	EXPECT_EQ(-EFAULT, run_one(fd, YONDER_IO_WRITE, buf + 1, PAGE, 0));
	EXPECT_EQ(-EFAULT, run_one(fd, YONDER_IO_WRITE, other, 1, 0));
	EXPECT_EQ(-EINVAL, run_one(fd, YONDER_IO_ADD, buf, 8, 4));
	EXPECT_EQ(-EINVAL, run_one(fd, YONDER_IO_ADD, buf, 4, 0));
	EXPECT_EQ(-EINVAL, run_one(fd, YONDER_IO_ADD + 1, buf, 8, 0));
	for (int opcode = YONDER_IO_WRITE; opcode <= YONDER_IO_ADD; opcode++)
		EXPECT_EQ(-EBADF, run_one(reader, opcode, other, 8, 0));
	must(yonder_region_advise(fd, 0, PAGE, YONDER_ADVICE_IMMUTABLE));
	EXPECT_EQ(-EPERM, run_one(fd, YONDER_IO_WRITE, buf, 1, 0));
	EXPECT_EQ(-1, ioctl(fd, YONDER_IOC_SUBMIT, &submit));
	EXPECT_EQ(E2BIG, errno);
	submit.nr = 1;
	EXPECT_EQ(-1, ioctl(fd, YONDER_IOC_SUBMIT, &submit));
	EXPECT_EQ(EFAULT, errno);
	EXPECT_EQ(-EBADFD, yonder_put(fd, "key", 3, "", 0));

	yonder_prep_read(&ios[0], buf, 1, REGION_SIZE);
	yonder_prep_read(&ios[1], buf, 1, 0);
	yonder_prep_write(&ios[2], buf, 1, PAGE);
	ios[2].flags = YONDER_IO_BARRIER;
	must(yonder_region_submit(fd, ios, 3));
	EXPECT_EQ(-ERANGE, ios[0].status);
	EXPECT_EQ(0, ios[1].status);
	EXPECT_EQ(-ECANCELED, ios[2].status);

	/* The same address means other memory in a child. */
	pid = fork();
	if (!pid)
		_exit(run_one(fd, YONDER_IO_READ, buf, 1, 0) != -EFAULT);
	must_join(pid);
	EXPECT_EQ(0, COUNTED(fd, WRITES) + COUNTED(fd, ATOMICS));
}

TEST_F(region, pins_only_what_it_may)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	unsigned char *buf = region_map(-1, 2 * MIB, RW, MAP_SHARED | MAP_ANONYMOUS);
	const struct rlimit limit = { 3 * MIB / 2, 3 * MIB / 2 };
	int pid;

	EXPECT_EQ(-EFAULT, yonder_buffer_register(fd, region_map(fd, PAGE, RW, MAP_SHARED), PAGE));
	EXPECT_ERROR("anonymous");
	EXPECT_EQ(-EFAULT, yonder_buffer_register(fd, "constant", 8));
	EXPECT_EQ(-EINVAL, yonder_buffer_register(fd, buf, 0));
	for (int i = 0; i < YONDER_BUFFERS_MAX; i++)
		must(yonder_buffer_register(fd, buf + MIB + 2 * i, 2));
	EXPECT_EQ(-E2BIG, yonder_buffer_register(fd, buf, 1));
	EXPECT_EQ(-ENOENT, yonder_buffer_unregister(fd, buf + MIB + 1));
	must(yonder_buffer_unregister(fd, buf + MIB));
	EXPECT_EQ(-EEXIST, yonder_buffer_register(fd, buf + MIB, 3));
	EXPECT_EQ(-EFAULT, run_one(fd, YONDER_IO_READ, buf + MIB, 1, 0));

	fd = must(yonder_region_open(self->name, 0));
	pid = fork();
	if (!pid) {
		if (setrlimit(RLIMIT_MEMLOCK, &limit) || (!getuid() && setuid(NOBODY)))
			die("cannot give up privileges: %m");
		must(yonder_buffer_register(fd, buf, MIB));
		if (yonder_buffer_register(fd, buf + MIB, MIB) != -ENOMEM ||
		    !error_says("RLIMIT_MEMLOCK"))
			die("pinned more than the limit");
		must(yonder_buffer_unregister(fd, buf));
		_exit(must(yonder_buffer_register(fd, buf + MIB, MIB)));
	}
	must_join(pid);
}

static void ring_add(struct io_uring *ring, int fd, struct yonder_io *ios, unsigned int nr)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);

	yonder_prep_region_uring(sqe, fd, ios, nr);
	io_uring_sqe_set_data(sqe, ios);
}

static int ring_reap(struct io_uring *ring, void **ops)
{
	struct io_uring_cqe *cqe;
	int result;

	must(io_uring_wait_cqe(ring, &cqe));
	result = cqe->res;
	*ops = io_uring_cqe_get_data(cqe);
	io_uring_cqe_seen(ring, cqe);
	return result;
}

TEST_F(region, uring_keeps_many_in_flight)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	char *out = registered(fd, MIB), *in = registered(fd, MIB);
	struct yonder_io ios[IN_FLIGHT][2], *done;
	size_t len = MIB / IN_FLIGHT;
	struct io_uring ring;

	must(io_uring_queue_init(IN_FLIGHT, &ring, 0));
	/* The second time, the page cache is in the way. */
	for (unsigned int seed = 1; seed <= 2; seed++) {
		pattern_fill(out, 0, MIB, seed);
		for (size_t i = 0; i < IN_FLIGHT; i++) {
			yonder_prep_write(&ios[i][0], out + i * len, len, i * len);
			yonder_prep_read(&ios[i][1], in + i * len, len, i * len);
			ios[i][1].flags = YONDER_IO_BARRIER;
			ios[i][1].status = 1;
			ring_add(&ring, fd, ios[i], 2);
		}
		ASSERT_EQ(IN_FLIGHT, io_uring_submit(&ring));
		for (size_t i = 0; i < IN_FLIGHT; i++) {
			ASSERT_EQ(0, ring_reap(&ring, (void **)&done));
			EXPECT_EQ(0, done[0].status | done[1].status);
			EXPECT_TRUE(pattern_is(in + done->offset, done->offset, len, seed));
		}
		EXPECT_TRUE(region_holds(fd, 0, MIB, seed));
	}

	ring_add(&ring, fd, NULL, 1);
	io_uring_submit(&ring);
	EXPECT_EQ(-EFAULT, ring_reap(&ring, (void **)&done));

	/* Leave with batches in flight, and their buffer no longer registered. */
	for (size_t i = 0; i < IN_FLIGHT; i++)
		ring_add(&ring, fd, ios[i], 2);
	ASSERT_EQ(IN_FLIGHT, io_uring_submit(&ring));
	must(yonder_buffer_unregister(fd, in));
	_exit(!__test_passed(_metadata));
}

TEST_F(region, uring_runs_index_batches)
{
	struct yonder_op ops[IN_FLIGHT][2], *done;
	uint64_t keys[IN_FLIGHT], values[IN_FLIGHT];
	struct io_uring ring;
	int fd;

	must(yonder_index_create(self->other, NULL, YONDER_LEASES_OFF));
	fd = must(yonder_open(self->other, YONDER_OPEN_WRITE));
	must(io_uring_queue_init(IN_FLIGHT, &ring, 0));
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);

		keys[i] = i + 1;
		yonder_prep_put(&ops[i][0], &keys[i], 8, &keys[i], 8);
		yonder_prep_get(&ops[i][1], &keys[i], 8, &values[i], 8);
		yonder_prep_uring(sqe, fd, ops[i], 2);
		io_uring_sqe_set_data(sqe, ops[i]);
	}
	ASSERT_EQ(IN_FLIGHT, io_uring_submit(&ring));
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		ASSERT_EQ(0, ring_reap(&ring, (void **)&done));
		EXPECT_EQ(0, done[0].status | done[1].status);
		EXPECT_EQ(8, done[1].result_len);
	}
	EXPECT_EQ(0, memcmp(keys, values, sizeof(keys)));

	ring_add(&ring, fd, NULL, 1);
	io_uring_submit(&ring);
	EXPECT_EQ(-EBADFD, ring_reap(&ring, (void **)&done));
	EXPECT_EQ(-EBADFD, yonder_region_size(fd, keys));
}

TEST_HARNESS_MAIN
