// SPDX-License-Identifier: GPL-2.0-only
/* Load/store access to a server's shared memory. selftests/guest/region/dax.sh sets up its pool. */

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "support/probe.h"
#include "support/region.h"

#define RW	(PROT_READ | PROT_WRITE)
#define SERVER	getenv("NEAR_SERVER")
#define STORE	getenv("NEAR_STORE")
#define NOBODY	65534

/* The start of the store, where proofs are made. */
#define COPIED	(64 * KIB)

static struct yonder_server_info near_server(void)
{
	struct yonder_server_info *servers, found = {};

	for (int i = must(yonder_server_list(&servers)); i--;)
		if (strcmp(servers[i].addr, SERVER) == 0)
			found = servers[i];
	free(servers);
	return found;
}

static bool attached(void)
{
	return near_server().flags & YONDER_SERVER_ATTACHED;
}

static void attach(void)
{
	if (!attached())
		must(yonder_server_attach(SERVER, STORE));
}

static void detach(void)
{
	if (attached())
		must(yonder_server_detach(SERVER));
}

/* A region that is all near, with its first MiB at version 1 by way of RDMA. */
static int open_near(const char *name)
{
	int fd;

	detach();
	must(yonder_region_create(name, REGION_SIZE, SERVER, NULL, 0));
	fd = must(yonder_region_open(name, YONDER_OPEN_WRITE));
	region_put(fd, 0, MIB, 1);
	must(yonder_close(fd));
	attach();
	return must(yonder_region_open(name, YONDER_OPEN_WRITE));
}

TEST_F(region, only_the_very_store_is_attached)
{
	int store = open(STORE, O_RDONLY), copy = memfd_create("copy", 0);
	int device = open("/dev/yonder", O_RDWR);
	struct yonder_server_store req = {};
	char path[32], *before = must_alloc(COPIED), *after = must_alloc(COPIED);

	/* The copy even has the bytes of an earlier proof. */
	attach();
	EXPECT_EQ(-EEXIST, yonder_server_attach(SERVER, STORE));
	detach();
	ASSERT_EQ(COPIED, sendfile(copy, store, NULL, COPIED));
	ASSERT_EQ(COPIED, pread(copy, before, COPIED, 0));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	EXPECT_EQ(-EXDEV, yonder_server_attach(SERVER, path));
	EXPECT_ERROR("not the store of");
	ASSERT_EQ(COPIED, pread(copy, after, COPIED, 0));
	EXPECT_EQ(0, memcmp(before, after, COPIED));
	ASSERT_EQ(0, ftruncate(copy, 0));
	EXPECT_EQ(-EXDEV, yonder_server_attach(SERVER, path));

	EXPECT_EQ(-EOPNOTSUPP, yonder_server_attach(getenv("FAR_SERVER"), STORE));
	EXPECT_ERROR("heap store");
	EXPECT_EQ(-EMEDIUMTYPE, yonder_server_attach(SERVER, "/dev/null"));
	EXPECT_EQ(-ENOENT, yonder_server_attach(SERVER, "/dev/shm/none"));
	EXPECT_ERROR("/dev/shm/none");
	EXPECT_EQ(-ENXIO, yonder_server_detach(SERVER));
	EXPECT_EQ(-ENOENT, yonder_server_release(SERVER, "stranger"));
	EXPECT_FALSE(attached());

	req.fd = open(STORE, O_RDWR);
	snprintf(req.addr, sizeof(req.addr), "%s", SERVER);
	ASSERT_EQ(0, seteuid(NOBODY));
	EXPECT_EQ(-1, ioctl(device, YONDER_IOC_SERVER_ATTACH, &req));
	EXPECT_EQ(EPERM, errno);
	ASSERT_EQ(0, seteuid(0));
}

TEST_F(region, a_mapping_is_the_store)
{
	int fd = open_near(self->other), store = open(STORE, O_RDONLY);
	size_t size = lseek(store, 0, SEEK_END), at = 0;
	unsigned char *map = region_map(fd, REGION_SIZE, RW, MAP_SHARED);
	unsigned char *raw = region_map(store, size, PROT_READ, MAP_SHARED);
	uint64_t verbs = verbs_posted();

	EXPECT_TRUE(pattern_is(map, 0, MIB, 1));
	strcpy((char *)map, "seen in the store with no sync");
	while (at < size && strcmp((char *)raw + at, (char *)map) != 0)
		at = lseek(store, at + 64 * KIB, SEEK_DATA);
	EXPECT_LT(at, size);
	EXPECT_EQ(0, msync(map, REGION_SIZE, MS_SYNC));
	EXPECT_EQ(verbs, verbs_posted());
	EXPECT_EQ(MIB / PAGE, COUNTED(fd, PAGES_MAPPED));
	EXPECT_EQ(0, COUNTED(fd, BYTES_COPIED) + COUNTED(fd, PAGES_CACHED));
}

TEST_F(region, a_second_pass_takes_no_verb_and_no_fault)
{
	unsigned char *map = region_map(open_near(self->other), MIB, RW, MAP_SHARED);
	uint64_t verbs = verbs_posted(), faults[2];

	for (unsigned int pass = 0; pass < 2; pass++) {
		uint64_t before = faults_taken();

		ASSERT_TRUE(pattern_is(map, 0, MIB, 1 + pass));
		pattern_fill(map, 0, MIB, 2 + pass);
		faults[pass] = faults_taken() - before;
	}
	EXPECT_LE(MIB / STRIPE, faults[0]);
	EXPECT_EQ(0, faults[1]);
	EXPECT_EQ(verbs, verbs_posted());
}

TEST_F(region, reads_writes_and_batches_are_copies)
{
	int fd = open_near(self->other);
	unsigned char *map = region_map(fd, REGION_SIZE, RW, MAP_SHARED);
	unsigned char *buf = region_map(-1, MIB, RW, MAP_PRIVATE | MAP_ANONYMOUS);
	uint64_t verbs = verbs_posted();
	struct yonder_io ios[2];

	region_put(fd, STRIPE - 1001, STRIPE + 2002, 2);
	EXPECT_TRUE(region_holds(fd, 0, STRIPE - 1001, 1));
	EXPECT_TRUE(pattern_is(map + STRIPE - 1001, STRIPE - 1001, STRIPE + 2002, 2));
	EXPECT_EQ(2 * STRIPE + 1001, COUNTED(fd, BYTES_COPIED));

	/* The program's side of a copy may be a cold mapping of the same region, or nothing. */
	EXPECT_EQ(PAGE, pread(fd, map + 2 * MIB, PAGE, 0));
	EXPECT_TRUE(pattern_is(map + 2 * MIB, 0, PAGE, 1));
	EXPECT_EQ(-1, pwrite(fd, region_map(fd, PAGE, PROT_NONE, MAP_SHARED), 1, 0));
	EXPECT_EQ(EFAULT, errno);
	EXPECT_EQ(10, pread(fd, buf, PAGE, REGION_SIZE - 10));

	must(yonder_buffer_register(fd, buf, MIB));
	pattern_fill(buf + 3, MIB + 777, STRIPE, 3);
	yonder_prep_write(&ios[0], buf + 3, STRIPE, MIB + 777);
	yonder_prep_read(&ios[1], buf + 2 * STRIPE + 5, STRIPE, MIB + 777);
	ios[1].flags = YONDER_IO_BARRIER;
	ASSERT_EQ(0, yonder_region_submit(fd, ios, 2) ?: yonder_io_status(&ios[1]));
	EXPECT_TRUE(pattern_is(buf + 2 * STRIPE + 5, MIB + 777, STRIPE, 3));
	EXPECT_TRUE(pattern_is(map + MIB + 777, MIB + 777, STRIPE, 3));
	EXPECT_EQ(0, fsync(fd));
	EXPECT_EQ(verbs, verbs_posted());
	EXPECT_EQ(0, COUNTED(fd, PAGES_CACHED));

	/* Only the NIC is atomic with other hosts' atomics. */
	yonder_prep_fetch_add(&ios[0], (uint64_t *)buf, 3 * MIB, 5);
	ASSERT_EQ(0, yonder_region_submit(fd, ios, 1) ?: yonder_io_status(&ios[0]));
	EXPECT_EQ(5, map[3 * MIB]);
	EXPECT_EQ(verbs + 1, verbs_posted());
	EXPECT_EQ(-EFAULT, yonder_buffer_register(fd, map, PAGE));
}

TEST_F(region, only_a_writers_shared_mapping_stores)
{
	int fd = open_near(self->other), reader = must(yonder_region_open(self->other, 0));
	unsigned char *shared = region_map(fd, 2 * REGION_SIZE, RW, MAP_SHARED);
	unsigned char *private = region_map(reader, MIB, RW, MAP_PRIVATE);
	unsigned char *seen = region_map(reader, MIB, PROT_READ, MAP_SHARED);

	private[PAGE] = ~pattern_at(PAGE, 1);
	EXPECT_TRUE(pattern_is(private + PAGE + 1, PAGE + 1, STRIPE, 1));
	EXPECT_TRUE(pattern_is(seen, 0, STRIPE, 1));
	EXPECT_EQ(SIGSEGV, signal_from(seen, true));
	EXPECT_EQ(-1, mprotect(seen, PAGE, RW));
	EXPECT_EQ(SIGBUS, signal_from(shared + REGION_SIZE, false));

	pattern_fill(shared, 0, STRIPE, 2);
	must(yonder_region_advise(fd, 0, STRIPE, YONDER_ADVICE_IMMUTABLE));
	EXPECT_EQ(SIGBUS, signal_from(shared, true));
	EXPECT_EQ(0, signal_from(shared + STRIPE, true));
	EXPECT_EQ(1, seen[STRIPE]);

	ASSERT_EQ(0, munmap(shared, 2 * REGION_SIZE));
	must(yonder_close(fd));
	EXPECT_TRUE(pattern_is(seen, 0, STRIPE, 2));
	EXPECT_NE(pattern_at(PAGE, 1), private[PAGE]);
}

TEST_F(region, near_and_far_stripes_mix_and_grow)
{
	const size_t len = MIB, grown = REGION_SIZE + len;
	unsigned char *map;
	int fd;

	attach();
	fd = region_open_cold(self->name, len);
	map = region_map(fd, grown, RW, MAP_SHARED);
	EXPECT_TRUE(pattern_is(map, 0, len, 1));
	EXPECT_TRUE(region_holds(fd, 0, len, 1));
	EXPECT_EQ(len / 2, COUNTED(fd, BYTES_COPIED));
	EXPECT_EQ(len / 2 / PAGE, COUNTED(fd, PAGES_MAPPED));

	must(yonder_region_resize(self->name, grown));
	pattern_fill(map + REGION_SIZE, REGION_SIZE, len, 2);
	region_put(fd, 100, len, 3);
	EXPECT_EQ(len / PAGE, COUNTED(fd, PAGES_MAPPED));
	detach();
	region_chill(fd);
	EXPECT_TRUE(region_holds(fd, 100, len, 3));
	EXPECT_TRUE(region_holds(fd, REGION_SIZE, len, 2));
}

TEST_F(region, detaching_leaves_a_mapping_working)
{
	int fd = open_near(self->other);
	unsigned char *map = region_map(fd, MIB, RW, MAP_SHARED);

	pattern_fill(map, 0, STRIPE, 2);
	detach();
	EXPECT_TRUE(pattern_is(map, 0, STRIPE, 2));
	EXPECT_LE(STRIPE, COUNTED(fd, BYTES_READ));

	/* What has been cached stays in charge until the region is opened again. */
	pattern_fill(map, 0, STRIPE, 3);
	attach();
	EXPECT_TRUE(region_holds(fd, 0, STRIPE, 3));
	EXPECT_EQ(0, COUNTED(fd, BYTES_COPIED));
}

TEST_F(region, a_disk_is_copies)
{
	unsigned char *buf = region_map(-1, MIB, RW, MAP_PRIVATE | MAP_ANONYMOUS);
	uint64_t verbs, zeroed[] = { 512, STRIPE };
	char path[32];
	int disk;

	must(yonder_close(open_near(self->other)));
	verbs = verbs_posted();
	snprintf(path, sizeof(path), "/dev/yonder%d", must(yonder_disk_attach(self->other, 0, 0)));
	disk = open(path, O_RDWR | O_DIRECT);
	pattern_fill(buf, 2 * STRIPE - 512, STRIPE, 2);
	EXPECT_EQ(STRIPE, pwrite(disk, buf, STRIPE, 2 * STRIPE - 512));
	EXPECT_EQ(0, ioctl(disk, BLKZEROOUT, zeroed));
	EXPECT_EQ(0, fsync(disk));
	EXPECT_EQ(MIB, pread(disk, buf, MIB, 0));
	close(disk);
	must(yonder_disk_detach(self->other));
	EXPECT_EQ(verbs, verbs_posted());
	EXPECT_TRUE(pattern_is(buf, 0, 512, 1));
	EXPECT_TRUE(pattern_is(buf + 512, 0, STRIPE, 0));
	EXPECT_TRUE(pattern_is(buf + STRIPE + 512, STRIPE + 512, STRIPE - 1024, 1));
	EXPECT_TRUE(pattern_is(buf + 2 * STRIPE - 512, 2 * STRIPE - 512, STRIPE, 2));
}

TEST_F(region, closing_and_shrinking_hold_nothing_back)
{
	uint64_t before = near_server().free;
	int fd = open_near(self->other);

	must(yonder_region_resize(self->other, 2 * REGION_SIZE));
	region_put(fd, REGION_SIZE, PAGE, 2);
	must(yonder_close(fd));
	must(yonder_region_shrink(self->other, 1000));
	EXPECT_EQ(before - REGION_SIZE, near_server().free);
	must(yonder_region_resize(self->other, MIB));
	fd = must(yonder_region_open(self->other, 0));
	EXPECT_TRUE(region_holds(fd, 1000, MIB - 1000, 0));
	must(yonder_close(fd));
	must(yonder_object_drop(self->other, 0));
	EXPECT_EQ(before, near_server().free);
}

TEST_HARNESS_MAIN
