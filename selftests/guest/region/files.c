// SPDX-License-Identifier: GPL-2.0-only
/* Regions as files: their size and place, reads, writes, mappings and advice. */

#include <sched.h>

#include "support/region.h"

#define RW	(PROT_READ | PROT_WRITE)

static uint64_t pool_free(void)
{
	struct yonder_server_info *servers;
	int nr = must(yonder_server_list(&servers));
	uint64_t bytes = 0;

	while (nr--)
		bytes += servers[nr].free;
	free(servers);
	return bytes;
}

static struct yonder_object_info region_stat(const char *name)
{
	struct yonder_object_info info;

	must(yonder_object_stat(name, YONDER_KIND_REGION, &info));
	return info;
}

TEST_F(region, is_striped_reserved_and_zero)
{
	int fd = must(yonder_region_open(self->name, 0));
	struct yonder_share *shares;

	ASSERT_LE(2, must(yonder_object_shares(self->name, &shares)));
	EXPECT_EQ(shares[0].segment_bytes, shares[1].segment_bytes);
	EXPECT_EQ(REGION_SIZE, region_stat(self->name).segment_bytes);
	EXPECT_EQ(REGION_SIZE, lseek(fd, 0, SEEK_END));
	EXPECT_TRUE(region_holds(fd, 0, REGION_SIZE, 0));
	free(shares);
}

TEST_F(region, keeps_what_is_written_at_any_alignment)
{
	int fd = region_open_cold(self->name, MIB);

	region_put(fd, 5, 10, 2);
	region_put(fd, STRIPE - 1001, STRIPE + 2002, 3);
	ASSERT_EQ(0, fsync(fd));
	region_chill(fd);
	ASSERT_EQ(0, COUNTED(fd, PAGES_CACHED));
	EXPECT_TRUE(region_holds(fd, 0, 5, 1));
	EXPECT_TRUE(region_holds(fd, 5, 10, 2));
	EXPECT_TRUE(region_holds(fd, 15, STRIPE - 1016, 1));
	EXPECT_TRUE(region_holds(fd, STRIPE - 1001, STRIPE + 2002, 3));
	EXPECT_TRUE(region_holds(fd, 2 * STRIPE + 1001, STRIPE, 1));
}

TEST_F(region, writes_back_and_reads_ahead_in_bulk)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));
	char page[PAGE] = {};
	uint64_t at, before;

	for (at = 0; at < REGION_SIZE; at += PAGE)
		ASSERT_EQ(PAGE, write(fd, page, PAGE));
	ASSERT_EQ(0, fsync(fd));
	EXPECT_EQ(0, COUNTED(fd, READS));
	EXPECT_EQ(REGION_SIZE, COUNTED(fd, BYTES_WRITTEN));
	EXPECT_GE(2 * REGION_SIZE / STRIPE, COUNTED(fd, WRITES));

	before = COUNTED(fd, DOORBELLS);
	for (at = 0; at < 32; at++)
		ASSERT_EQ(PAGE, pwrite(fd, page, PAGE, 2 * at * PAGE));
	ASSERT_EQ(0, fsync(fd));
	EXPECT_GE(before + 2, COUNTED(fd, DOORBELLS));

	region_chill(fd);
	for (at = 0; at < REGION_SIZE; at += PAGE)
		ASSERT_EQ(PAGE, pread(fd, page, PAGE, at));
	EXPECT_EQ(REGION_SIZE, COUNTED(fd, BYTES_READ));
	EXPECT_GE(2 * REGION_SIZE / STRIPE, COUNTED(fd, READS));
}

TEST_F(region, refuses_ranges_past_the_end)
{
	char buf[20] = "would not fit";
	int fd;

	must(yonder_region_create(self->other, 1000, NULL, NULL, 0));
	fd = region_open_cold(self->other, 1000);
	EXPECT_EQ(-1, pwrite(fd, buf, sizeof(buf), 981));
	EXPECT_EQ(EFBIG, errno);
	EXPECT_EQ(10, pread(fd, buf, sizeof(buf), 990));
	EXPECT_EQ(0, pread(fd, buf, sizeof(buf), 1000));
	EXPECT_EQ(-ERANGE, yonder_region_flush(fd, 1, 1000));
	EXPECT_ERROR("past the end of the region, at 1000");
	EXPECT_EQ(-ERANGE, yonder_region_advise(fd, 1, UINT64_MAX, YONDER_ADVICE_RANDOM));
	EXPECT_EQ(-EINVAL, yonder_region_advise(fd, 0, 0, YONDER_ADVICE_OVERWRITE + 1));
	EXPECT_EQ(SIGBUS, signal_from(region_map(fd, 2 * PAGE, RW, MAP_SHARED) + PAGE, false));
	EXPECT_TRUE(region_holds(fd, 0, 1000, 1));
}

TEST_F(region, refuses_what_the_pool_cannot_hold)
{
	uint64_t before = pool_free();

	EXPECT_EQ(-ENOSPC, yonder_region_create(self->other, 2 * before, NULL, NULL, 0));
	EXPECT_ERROR("the pool has only");
	EXPECT_EQ(-ENOENT, yonder_region_open(self->other, 0));
	EXPECT_EQ(-ENOSPC, yonder_region_resize(self->name, YONDER_REGION_SIZE_MAX));
	EXPECT_EQ(-EFBIG, yonder_region_resize(self->name, YONDER_REGION_SIZE_MAX + 1));
	EXPECT_ERROR("32 TiB");
	EXPECT_EQ(-EINVAL, yonder_region_create(self->other, 0, NULL, NULL, 0));
	EXPECT_EQ(-EEXIST, yonder_region_create(self->name, 1, NULL, NULL, 0));
	EXPECT_EQ(-EMEDIUMTYPE, yonder_open(self->name, 0));
	EXPECT_EQ(REGION_SIZE, region_stat(self->name).size);
	EXPECT_LE(before, pool_free());
}

TEST_F(region, keeps_apart_and_off_this_host)
{
	struct yonder_object_info first = region_stat(self->name);
	struct yonder_share *shares;

	EXPECT_EQ(-ENXIO, yonder_region_create(self->other, MIB, first.home, self->name, 0));
	EXPECT_ERROR("cannot keep apart");
	EXPECT_EQ(-ENXIO, yonder_region_create(self->other, MIB, NULL, NULL, YONDER_CREATE_SWAP));
	EXPECT_ERROR("another host");

	/* One stripe is on one server, and the region must not grow onto the other's. */
	must(yonder_object_drop(self->name, 0));
	must(yonder_region_create(self->name, MIB, first.home, NULL, 0));
	must(yonder_region_create(self->other, STRIPE, NULL, self->name, 0));
	must(yonder_region_resize(self->other, 2 * MIB));
	must(yonder_region_resize(self->name, 2 * MIB));
	for (int i = must(yonder_object_shares(self->other, &shares)); i--;)
		EXPECT_STRNE(first.home, shares[i].addr);
	free(shares);
	ASSERT_EQ(1, must(yonder_object_shares(self->name, &shares)));
	EXPECT_STREQ(first.home, shares[0].addr);
	free(shares);
}

TEST_F(region, grows_under_a_mapping)
{
	int fd = region_open_cold(self->name, STRIPE);
	unsigned char *map = region_map(fd, 2 * REGION_SIZE, RW, MAP_SHARED);
	uint64_t size;

	EXPECT_EQ(SIGBUS, signal_from(map + REGION_SIZE, false));
	must(yonder_region_resize(self->name, REGION_SIZE + 3 * STRIPE + 1));
	must(yonder_region_size(fd, &size));
	ASSERT_EQ(REGION_SIZE + 3 * STRIPE + 1, size);
	EXPECT_TRUE(pattern_is(map + REGION_SIZE, 0, size - REGION_SIZE, 0));
	pattern_fill(map + size - MIB, size - MIB, MIB, 2);
	region_chill(fd);
	EXPECT_TRUE(region_holds(fd, 0, STRIPE, 1));
	EXPECT_TRUE(region_holds(fd, size - MIB, MIB, 2));
}

TEST_F(region, shrinks_and_drops_only_when_unused)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map = region_map(fd, PAGE, PROT_READ, MAP_SHARED);

	must(yonder_region_resize(self->name, 2 * REGION_SIZE));
	must(yonder_close(fd));
	EXPECT_EQ(-EBUSY, yonder_region_shrink(self->name, 1000));
	EXPECT_ERROR("in use on");
	EXPECT_EQ(-EBUSY, yonder_object_drop(self->name, 0));
	EXPECT_ERROR("in use on");
	EXPECT_TRUE(pattern_is(map, 0, PAGE, 1));
	ASSERT_EQ(0, munmap(map, PAGE));

	must(yonder_region_shrink(self->name, 1000));
	EXPECT_EQ(REGION_SIZE, region_stat(self->name).segment_bytes);
	must(yonder_region_resize(self->name, REGION_SIZE + MIB));
	fd = must(yonder_region_open(self->name, 0));
	EXPECT_TRUE(region_holds(fd, 0, 1000, 1));
	EXPECT_TRUE(region_holds(fd, 1000, MIB, 0));
	EXPECT_TRUE(region_holds(fd, REGION_SIZE, MIB, 0));
}

/* Kills a shrink @delay_us after it began. Returns whether the region has shrunk. */
static bool shrink_and_die(const char *name, uint64_t size, unsigned int delay_us)
{
	int pid = fork();

	if (!pid)
		_exit(must(yonder_region_shrink(name, size)));
	usleep(delay_us);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return region_stat(name).size == size;
}

TEST_F(region, a_killed_shrink_leaves_the_old_or_the_new)
{
	unsigned int delay_us = 1000;
	int fd;

	must(yonder_close(region_open_cold(self->name, REGION_SIZE)));
	EXPECT_EQ(-EINVAL, yonder_region_resize(self->name, 1000));
	EXPECT_ERROR("--shrink");

	/* The first kill that comes after the commit is likely to come during the wipe. */
	for (; !shrink_and_die(self->name, 1000, delay_us); delay_us += delay_us / 2) {
		fd = must(yonder_region_open(self->name, 0));
		ASSERT_TRUE(region_holds(fd, 0, STRIPE, 1));
		ASSERT_TRUE(region_holds(fd, REGION_SIZE - PAGE, PAGE, 1));
		must(yonder_close(fd));
	}
	must(yonder_region_resize(self->name, REGION_SIZE));
	fd = must(yonder_region_open(self->name, 0));
	EXPECT_TRUE(region_holds(fd, 0, 1000, 1));
	EXPECT_TRUE(region_holds(fd, 1000, REGION_SIZE - 1000, 0));
}

TEST_F(region, maps_shared_and_private)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *shared = region_map(fd, MIB, RW, MAP_SHARED);
	unsigned char *private = region_map(fd, MIB, RW, MAP_PRIVATE);
	int pid;

	pattern_fill(private, 0, STRIPE, 2);
	pid = fork();
	if (!pid) {
		pattern_fill(shared + 100, 100, STRIPE, 3);
		_exit(0);
	}
	must_join(pid);
	ASSERT_EQ(0, munmap(shared + 2 * STRIPE, STRIPE));
	shared = mremap(shared, 2 * STRIPE, REGION_SIZE, MREMAP_MAYMOVE);
	ASSERT_NE(MAP_FAILED, shared);
	pattern_fill(shared + 2 * MIB, 2 * MIB, PAGE, 4);
	ASSERT_EQ(0, msync(shared, REGION_SIZE, MS_SYNC));
	EXPECT_LE(STRIPE + PAGE, COUNTED(fd, BYTES_WRITTEN));
	EXPECT_LE(1, COUNTED(fd, FLUSHES));

	region_chill(fd);
	EXPECT_TRUE(pattern_is(private, 0, STRIPE, 2));
	EXPECT_TRUE(pattern_is(shared, 0, 100, 1));
	EXPECT_TRUE(region_holds(fd, 100, STRIPE, 3));
	EXPECT_TRUE(region_holds(fd, 2 * MIB, PAGE, 4));

	/* The source of this write is a cold mapping of its own target. */
	region_chill(fd);
	EXPECT_EQ(PAGE, pwrite(fd, shared + 2 * MIB, PAGE, 2 * MIB));
	EXPECT_TRUE(region_holds(fd, 2 * MIB, PAGE, 4));
}

static void fault_for_ever(int fd, unsigned char *map)
{
	for (size_t at = 0; ; at = (at + 37 * PAGE) % MIB) {
		__atomic_fetch_add(map + at, 0, __ATOMIC_RELAXED);
		region_chill(fd);
	}
}

TEST_F(region, survives_kills_in_faults)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map = region_map(fd, MIB, RW, MAP_SHARED);

	for (unsigned long round = 0; round < scaled(8); round++) {
		uint64_t before = COUNTED(fd, READS);
		int pid = fork();

		if (!pid)
			fault_for_ever(fd, map);
		while (COUNTED(fd, READS) <= before + round % 4)
			sched_yield();
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	EXPECT_TRUE(pattern_is(map, 0, MIB, 1));
}

TEST_F(region, read_only_cannot_write)
{
	int writer = region_open_cold(self->name, PAGE);
	int fd = must(yonder_region_open(self->name, 0));
	unsigned char *map = region_map(fd, PAGE, PROT_READ, MAP_SHARED);
	int memory = open("/proc/self/mem", O_RDWR);

	EXPECT_EQ(-1, pwrite(fd, "x", 1, 0));
	EXPECT_EQ(EBADF, errno);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, RW, MAP_SHARED, fd, 0));
	EXPECT_EQ(EACCES, errno);
	EXPECT_EQ(-1, mprotect(map, PAGE, RW));
	EXPECT_EQ(EACCES, errno);
	ASSERT_LE(0, memory);
	EXPECT_EQ(-1, pwrite(memory, "x", 1, (uintptr_t)map));
	EXPECT_EQ(-EBADF, yonder_region_advise(fd, 0, 0, YONDER_ADVICE_OVERWRITE));
	region_map(fd, PAGE, RW, MAP_PRIVATE)[0] = 0xff;
	EXPECT_EQ(-EBUSY, yonder_region_open(self->name, YONDER_OPEN_SHARED));
	EXPECT_ERROR("without shared writing on this host");

	must(yonder_close(writer));
	region_chill(fd);
	EXPECT_TRUE(pattern_is(map, 0, PAGE, 1));
	EXPECT_EQ(0, COUNTED(fd, WRITES));
}

TEST_F(region, a_readers_advice_binds_nobody_else)
{
	for (unsigned int mode = 0; mode <= YONDER_OPEN_SHARED; mode += YONDER_OPEN_SHARED) {
		int writer, reader = must(yonder_region_open(self->name, mode));

		must(yonder_region_advise(reader, 0, 0, YONDER_ADVICE_IMMUTABLE));
		writer = must(yonder_region_open(self->name, YONDER_OPEN_WRITE | mode));
		ASSERT_EQ(1, pwrite(writer, "x", 1, 0));
		region_chill(reader);
		EXPECT_NE(0, COUNTED(reader, PAGES_CACHED));
		region_chill(writer);
		EXPECT_EQ(0, COUNTED(writer, PAGES_CACHED));

		must(yonder_region_advise(writer, 0, 0, YONDER_ADVICE_IMMUTABLE));
		must(yonder_region_advise(reader, 0, 0, YONDER_ADVICE_NORMAL));
		EXPECT_EQ(-1, pwrite(writer, "x", 1, 0));
		must(yonder_close(writer));
		must(yonder_close(reader));
	}
}

TEST_F(region, a_killed_writer_loses_nothing)
{
	int pid = fork();

	if (!pid) {
		region_put(must(yonder_region_open(self->name, YONDER_OPEN_WRITE)), 0, MIB, 1);
		raise(SIGKILL);
	}
	waitpid(pid, NULL, 0);
	EXPECT_TRUE(region_holds(must(yonder_region_open(self->name, 0)), 0, MIB, 1));
}

TEST_F(region, overwrite_fetches_nothing_once)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map = region_map(fd, MIB, RW, MAP_SHARED);

	must(yonder_region_advise(fd, 100, MIB - 100, YONDER_ADVICE_OVERWRITE));
	region_put(fd, PAGE + 10, 10, 2);
	pattern_fill(map + STRIPE, STRIPE, STRIPE, 3);
	EXPECT_EQ(0, COUNTED(fd, BYTES_READ));
	EXPECT_EQ(1 + STRIPE / PAGE, COUNTED(fd, PAGES_SPARED));

	/* What has been written is wanted again, and so is the page that was covered in part. */
	region_chill(fd);
	region_put(fd, PAGE + 20, 10, 2);
	region_put(fd, 200, 10, 2);
	map[STRIPE] = pattern_at(STRIPE, 3);
	EXPECT_TRUE(region_holds(fd, 0, 200, 1));
	EXPECT_TRUE(region_holds(fd, PAGE, 10, 0));
	EXPECT_TRUE(region_holds(fd, PAGE + 10, 20, 2));
	EXPECT_TRUE(region_holds(fd, STRIPE, STRIPE, 3));
}

TEST_F(region, overwrite_advice_ends_with_its_writer)
{
	int adviser = region_open_cold(self->name, MIB);
	int writer = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));

	must(yonder_region_advise(adviser, 0, MIB, YONDER_ADVICE_OVERWRITE));
	close(adviser);
	region_chill(writer);
	region_put(writer, PAGE + 10, 10, 2);
	EXPECT_TRUE(region_holds(writer, 0, PAGE + 10, 1));
	EXPECT_TRUE(region_holds(writer, PAGE + 20, STRIPE, 1));
}

TEST_F(region, each_close_writes_back)
{
	int fd = must(yonder_region_open(self->name, YONDER_OPEN_WRITE));

	region_put(fd, 0, STRIPE, 1);
	EXPECT_EQ(0, close(dup(fd)));
	EXPECT_EQ(STRIPE, COUNTED(fd, BYTES_WRITTEN));
}

TEST_F(region, read_once_leaves_nothing_cached)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map;
	char buf[10000];

	must(yonder_region_advise(fd, 0, 0, YONDER_ADVICE_READ_ONCE));
	while (read(fd, buf, sizeof(buf)) > 0)
		;
	EXPECT_EQ(REGION_SIZE, COUNTED(fd, BYTES_READ));
	EXPECT_EQ(REGION_SIZE / PAGE, COUNTED(fd, PAGES_DROPPED));
	EXPECT_EQ(0, COUNTED(fd, PAGES_CACHED));

	map = region_map(fd, REGION_SIZE, PROT_READ, MAP_SHARED);
	EXPECT_TRUE(pattern_is(map, 0, MIB, 1));
	EXPECT_TRUE(pattern_is(map + MIB, 0, REGION_SIZE - MIB, 0));
	EXPECT_GT(REGION_SIZE / PAGE, COUNTED(fd, PAGES_CACHED));
	ASSERT_EQ(0, munmap(map, REGION_SIZE));
	EXPECT_EQ(2 * REGION_SIZE, COUNTED(fd, BYTES_READ));
	EXPECT_EQ(0, COUNTED(fd, PAGES_CACHED));
}

TEST_F(region, advice_steers_read_ahead)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map = region_map(fd, MIB, PROT_READ, MAP_SHARED);

	must(yonder_region_advise(fd, 0, MIB, YONDER_ADVICE_RANDOM));
	for (size_t at = 0; at < 8 * PAGE; at += PAGE)
		EXPECT_TRUE(region_holds(fd, at, PAGE, 1));
	EXPECT_TRUE(pattern_is(map + 8 * PAGE, 8 * PAGE, 8 * PAGE, 1));
	EXPECT_EQ(16, COUNTED(fd, PAGES_READ));

	must(yonder_region_advise(fd, STRIPE, STRIPE, YONDER_ADVICE_WILL_NEED));
	EXPECT_EQ(16 + STRIPE / PAGE, COUNTED(fd, PAGES_READ));
	EXPECT_TRUE(region_holds(fd, STRIPE, STRIPE, 1));
	EXPECT_EQ(16 + STRIPE / PAGE, COUNTED(fd, PAGES_READ));

	/* With no advice, a lone fault is not taken for the start of a run. */
	must(yonder_region_advise(fd, 0, 0, YONDER_ADVICE_NORMAL));
	EXPECT_TRUE(pattern_is(map + 3 * STRIPE, 3 * STRIPE, 1, 1));
	EXPECT_EQ(17 + STRIPE / PAGE, COUNTED(fd, PAGES_READ));

	must(yonder_region_advise(fd, MIB, 0, YONDER_ADVICE_SEQUENTIAL));
	EXPECT_TRUE(region_holds(fd, MIB + PAGE, 1, 0));
	EXPECT_LE(2 * MIB / PAGE, COUNTED(fd, PAGES_READ));
}

TEST_F(region, immutable_stays_cached_and_unchanged)
{
	int fd = region_open_cold(self->name, MIB);
	unsigned char *map = region_map(fd, MIB, RW, MAP_SHARED);
	uint64_t before;

	pattern_fill(map, 0, STRIPE, 1);
	must(yonder_region_advise(fd, 0, STRIPE, YONDER_ADVICE_IMMUTABLE));
	EXPECT_EQ(-1, pwrite(fd, "xx", 2, STRIPE - 1));
	EXPECT_EQ(EPERM, errno);
	EXPECT_EQ(SIGBUS, signal_from(map, true));
	EXPECT_EQ(0, signal_from(map + STRIPE, true));

	region_chill(fd);
	before = COUNTED(fd, PAGES_READ);
	EXPECT_EQ(STRIPE / PAGE, COUNTED(fd, PAGES_KEPT));
	EXPECT_EQ(STRIPE / PAGE, COUNTED(fd, PAGES_CACHED));
	EXPECT_TRUE(region_holds(fd, 0, PAGE, 1));
	EXPECT_EQ(before, COUNTED(fd, PAGES_READ));
}

TEST_F(region, counters_are_in_sysfs)
{
	int fd = region_open_cold(self->name, PAGE);
	char path[128], text[32], expected[32];

	EXPECT_TRUE(region_holds(fd, 0, PAGE, 1));
	for (unsigned int i = 0; i < YONDER_REGION_STAT_NR; i++) {
		FILE *file;

		snprintf(path, sizeof(path), "/sys/kernel/yonder/regions/%s/%s", self->name,
			 yonder_region_counter_name(i));
		file = fopen(path, "r");
		ASSERT_NE(NULL, file);
		snprintf(expected, sizeof(expected), "%llu\n",
			 (unsigned long long)region_counter(fd, i));
		EXPECT_STREQ(expected, fgets(text, sizeof(text), file) ?: "");
		fclose(file);
	}
}

TEST_HARNESS_MAIN
