// SPDX-License-Identifier: GPL-2.0-only
/* The built-in tasks. operator_tasks.sh has an operator's. */

#include <sys/ioctl.h>

#include "support/checksum.h"
#include "support/probe.h"
#include "support/region.h"

#define ARGS(...)	((const char *const[]){ __VA_ARGS__, NULL })

static int create_on_one_server(const char *name, uint64_t size)
{
	struct yonder_server_info *servers;

	must(yonder_server_list(&servers));
	must(yonder_region_create(name, size, servers[0].addr, NULL, 0));
	free(servers);
	return must(yonder_region_open(name, YONDER_OPEN_WRITE));
}

static uint64_t bytes_moved(int fd)
{
	return COUNTED(fd, BYTES_READ) + COUNTED(fd, BYTES_WRITTEN);
}

/* The bytes are still dirty in the cache, and one region has stripe sets of two widths. */
TEST_F(region, checksum_ignores_striping)
{
	const uint64_t start = REGION_SIZE - 3 * STRIPE - 5, size = REGION_SIZE + 100001;
	unsigned char *bytes = must_alloc(size);
	int fds[2];

	must(yonder_region_resize(self->name, size));
	fds[0] = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	fds[1] = create_on_one_server(self->other, size);
	pattern_fill(bytes + start, start, size - start, 1);
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(size - start, pwrite(fds[i], bytes + start, size - start, start));
		EXPECT_EQ(checksum_of(bytes, 0, size), region_checksum(fds[i], 0, 0));
		EXPECT_EQ(checksum_of(bytes + start + 2, start + 2, 3 * STRIPE + 9),
			  region_checksum(fds[i], start + 2, 3 * STRIPE + 9));
		EXPECT_EQ(checksum_of(bytes + size - 1, size - 1, 1),
			  region_checksum(fds[i], size - 1, 0));
	}
}

/* Large enough for each server to use two threads, and each of those several requests. */
TEST_F(region, only_results_cross_the_wire)
{
	const uint64_t size = 128 * MIB;
	unsigned char *grain = memset(must_alloc(GRAIN), 0xa5, GRAIN);
	uint64_t expected = 0, packets;
	int fd;

	for (uint64_t at = 0; at < size; at += GRAIN)
		expected += checksum_of(grain, at, GRAIN);
	must(yonder_region_resize(self->name, size));
	fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));

	packets = packets_sent();
	must(yonder_region_run(fd, 0, 0, "fill", ARGS("0xa5"), NULL));
	EXPECT_EQ(expected, region_checksum(fd, 0, 0));
	EXPECT_LT((packets_sent() - packets) * PACKET_MAX, size / 100);
	EXPECT_EQ(0, bytes_moved(fd));
}

TEST_F(region, fill_agrees_with_the_cache)
{
	const uint64_t start = STRIPE - 100, end = 2 * STRIPE + 100, size = 3 * STRIPE;
	int fd = region_open_cold(self->name, size);
	unsigned char *map = region_map(fd, size, PROT_READ | PROT_WRITE, MAP_SHARED);

	/* Dirty pages across the start, and clean ones across the end. */
	pattern_fill(map + start - PAGE, start - PAGE, 2 * PAGE, 2);
	ASSERT_TRUE(pattern_is(map + end - PAGE, end - PAGE, 2 * PAGE, 1));
	must(yonder_region_run(fd, start, end - start, "fill", ARGS("0"), NULL));
	for (int pass = 0; pass < 2; pass++) {
		EXPECT_TRUE(pattern_is(map + start - PAGE, start - PAGE, PAGE, 2));
		EXPECT_TRUE(pattern_is(map + start, start, end - start, 0));
		EXPECT_TRUE(pattern_is(map + end, end, PAGE, 1));
		region_chill(fd);
	}
}

TEST_F(region, copy_between_like_regions_moves_nothing)
{
	int from = region_open_cold(self->name, 3 * STRIPE), to;
	uint64_t ferried = 1;

	must(yonder_region_create(self->other, REGION_SIZE, NULL, NULL, 0));
	to = must(yonder_region_open(self->other, YONDER_OPEN_WRITE));
	must(yonder_region_copy(from, to, 0, 0, &ferried));
	EXPECT_EQ(0, ferried + bytes_moved(from) + bytes_moved(to));
	EXPECT_TRUE(region_holds(to, 0, 3 * STRIPE, 1));
}

TEST_F(region, copy_between_servers)
{
	const uint64_t start = 1001, len = 12 * STRIPE;
	int from = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	int to = create_on_one_server(self->other, REGION_SIZE + 1);
	uint64_t ferried;

	region_put(from, 0, len + STRIPE, 1);
	region_put(to, 0, 2 * PAGE, 2);
	must(yonder_region_copy(from, to, start, len, &ferried));
	EXPECT_EQ(len / 2, ferried);
	EXPECT_EQ(region_checksum(from, start, len), region_checksum(to, start, len));
	EXPECT_TRUE(region_holds(to, 0, start, 2));
	EXPECT_TRUE(region_holds(to, start, 2 * STRIPE, 1));
	EXPECT_TRUE(region_holds(to, start + len, PAGE, 0));

	EXPECT_EQ(-ERANGE, yonder_region_copy(to, from, 0, 0, NULL));
	EXPECT_ERROR("past the end");
}

TEST_F(region, refusals_change_nothing)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	int reader = must(yonder_region_open(self->name, 0));
	int other = create_on_one_server(self->other, PAGE);
	struct yonder_run_task raw = { .task = "fill", .args = "1", .args_len = 1 };
	char *word = memset(must_alloc(YONDER_RUN_ARGS_SIZE + 1), 'x', YONDER_RUN_ARGS_SIZE);
	uint64_t before = region_checksum(reader, 0, 0);

	region_put(other, 0, PAGE, 1);
	EXPECT_EQ(-EBADF, yonder_region_run(reader, 0, 0, "fill", ARGS("1"), NULL));
	EXPECT_ERROR("read-only");
	EXPECT_EQ(-EBADF, yonder_region_copy(other, reader, 0, 0, NULL));
	EXPECT_EQ(-EINVAL, yonder_region_copy(reader, fd, 0, 0, NULL));
	EXPECT_EQ(-EBADFD, yonder_region_copy(STDOUT_FILENO, fd, 0, 0, NULL));
	EXPECT_EQ(-EBADF, yonder_region_copy(-1, fd, 0, 0, NULL));
	EXPECT_EQ(-ERANGE, yonder_region_run(fd, 1, REGION_SIZE, "fill", ARGS("1"), NULL));
	EXPECT_EQ(-ERANGE, yonder_region_run(fd, 2, UINT64_MAX, "fill", ARGS("1"), NULL));
	EXPECT_EQ(-E2BIG, yonder_region_run(fd, 0, 0, "fill", ARGS(word), NULL));
	EXPECT_EQ(-EINVAL, yonder_region_run(fd, 0, 0, "fill", NULL, NULL));
	EXPECT_ERROR("one byte");
	EXPECT_EQ(-ENOENT, yonder_region_run(fd, 0, 0, "absent", NULL, NULL));
	EXPECT_ERROR("no --task-dir");
	EXPECT_EQ(-1, ioctl(fd, YONDER_IOC_RUN, &raw));

	must(yonder_region_advise(fd, MIB, PAGE, YONDER_ADVICE_IMMUTABLE));
	EXPECT_EQ(-EPERM, yonder_region_run(fd, 0, 0, "fill", ARGS("1"), NULL));
	EXPECT_EQ(before, region_checksum(reader, 0, 0));
}

TEST_HARNESS_MAIN
