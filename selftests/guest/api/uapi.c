// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls without the library, as <linux/yonder.h> describes them. Also built for 32 bits. */

#include <kselftest_harness.h>
#include <fcntl.h>
#include <linux/yonder.h>
#include <sys/ioctl.h>
#include <time.h>

/* An ioctl's number holds the size of its argument, but not of what that points to. */
_Static_assert(sizeof(struct yonder_op) == 72, "the ABI has changed");
_Static_assert(sizeof(struct yonder_io) == 48, "the ABI has changed");
_Static_assert(sizeof(struct yonder_record) == 8, "the ABI has changed");

static int request(int fd, unsigned long command, void *arg)
{
	return ioctl(fd, command, arg) ? -errno : 0;
}

static int submit(int fd, struct yonder_op *ops, __u32 nr)
{
	struct yonder_submit req = { .ops = (uintptr_t)ops, .nr = nr };

	return request(fd, YONDER_IOC_SUBMIT, &req);
}

static struct yonder_op put(const char *key, const char *value)
{
	return (struct yonder_op){
		.opcode = YONDER_OP_PUT,
		.key = (uintptr_t)key, .key_len = strlen(key),
		.value = (uintptr_t)value, .value_len = strlen(value),
	};
}

FIXTURE(raw) {
	struct yonder_open open;
	int unbound;
	int fd;
};

FIXTURE_SETUP(raw)
{
	struct yonder_create create = { .kind = YONDER_KIND_INDEX };

	self->unbound = open("/dev/yonder", O_RDWR);
	self->fd = open("/dev/yonder", O_RDWR);
	ASSERT_LE(0, self->fd);

	snprintf(create.name, sizeof(create.name), "selftest-%d-%ld", getpid(), (long)time(NULL));
	ASSERT_EQ(0, request(self->unbound, YONDER_IOC_CREATE, &create)) TH_LOG("%s", create.why);

	strcpy(self->open.name, create.name);
	self->open.kind = YONDER_KIND_INDEX;
	self->open.flags = YONDER_OPEN_WRITE;
	ASSERT_EQ(0, request(self->fd, YONDER_IOC_OPEN, &self->open)) TH_LOG("%s", self->open.why);
}

FIXTURE_TEARDOWN(raw)
{
	struct yonder_check check = {};
	struct yonder_drop drop = {};

	EXPECT_EQ(0, request(self->fd, YONDER_IOC_CHECK, &check));
	EXPECT_EQ(0, check.errors + check.leaked_bytes);
	close(self->fd);
	strcpy(drop.name, self->open.name);
	EXPECT_EQ(0, request(self->unbound, YONDER_IOC_DROP, &drop));
}

TEST_F(raw, put_get_scan_resume)
{
	struct yonder_op ops[] = { put("grace", "1906"), put("ada", "1815"), put("ada", "") };
	struct {
		struct yonder_record header;
		char bytes[24];
	} buf;
	struct yonder_op scan = { .opcode = YONDER_OP_SCAN, .value = (uintptr_t)&buf };
	struct yonder_stats stats;

	ops[2].opcode = YONDER_OP_GET;
	ops[2].value = (uintptr_t)buf.bytes;
	ops[2].value_len = sizeof(buf.bytes);
	ASSERT_EQ(0, submit(self->fd, ops, 3));
	ASSERT_EQ(0, ops[0].status | ops[1].status | ops[2].status);
	EXPECT_EQ(4, ops[2].result_len);
	EXPECT_EQ(0, memcmp(buf.bytes, "1815", 4));

	scan.value_len = 15;
	ASSERT_EQ(0, submit(self->fd, &scan, 1));
	EXPECT_EQ(-ERANGE, scan.status);
	EXPECT_EQ(16, scan.result_len);

	scan.value_len = sizeof(buf);
	memset(&buf, 0xff, sizeof(buf));
	ASSERT_EQ(0, submit(self->fd, &scan, 1));
	EXPECT_EQ(0, scan.status);
	EXPECT_EQ(1, scan.count);
	EXPECT_EQ(16, scan.result_len);
	EXPECT_EQ(YONDER_RESULT_MORE, scan.result_flags);
	EXPECT_EQ(3, buf.header.key_len);
	EXPECT_EQ(4, buf.header.value_len);
	EXPECT_EQ(0, memcmp(buf.bytes, "ada1815", 8));

	scan.key = (uintptr_t)"ada";
	scan.key_len = 3;
	scan.flags = YONDER_OP_AFTER;
	ASSERT_EQ(0, submit(self->fd, &scan, 1));
	EXPECT_EQ(1, scan.count);
	EXPECT_EQ(0, scan.result_flags);
	EXPECT_EQ(0, memcmp(buf.bytes, "grace1906\0\0\0\0\0\0", 16));

	ASSERT_EQ(0, request(self->fd, YONDER_IOC_STATS, &stats));
	EXPECT_EQ(1, stats.counter[YONDER_STAT_GETS]);
	EXPECT_EQ(2, stats.counter[YONDER_STAT_PUTS]);
	EXPECT_EQ(3, stats.counter[YONDER_STAT_SCANS]);
}

TEST_F(raw, batch_limit)
{
	static struct yonder_op ops[YONDER_BATCH_MAX + 1];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(ops); i++) {
		ops[i] = put("k", "v");
		ops[i].status = 1;
	}
	EXPECT_EQ(0, submit(self->fd, NULL, 0));
	EXPECT_EQ(-E2BIG, submit(self->fd, ops, YONDER_BATCH_MAX + 1));
	EXPECT_EQ(1, ops[0].status);
	ASSERT_EQ(0, submit(self->fd, ops, YONDER_BATCH_MAX));
	for (i = 0; i < ARRAY_SIZE(ops) && !ops[i].status;)
		i++;
	EXPECT_EQ(YONDER_BATCH_MAX, i);
}

TEST_F(raw, binding)
{
	struct yonder_op op = put("k", "v");
	struct yonder_version version;
	struct yonder_stats stats;

	ASSERT_EQ(0, request(self->unbound, YONDER_IOC_VERSION, &version));
	EXPECT_EQ(YONDER_ABI_VERSION, version.abi);
	EXPECT_TRUE(version.features & YONDER_FEATURE_INDEX);

	EXPECT_EQ(-EBUSY, request(self->fd, YONDER_IOC_OPEN, &self->open));
	EXPECT_EQ(-EBADFD, submit(self->unbound, &op, 1));
	EXPECT_EQ(-EBADFD, request(self->unbound, YONDER_IOC_STATS, &stats));
	EXPECT_EQ(-EBADFD, request(self->unbound, YONDER_IOC_SYNC, NULL));
	EXPECT_EQ(-ENOTTY, request(self->fd, _IO(YONDER_IOC_MAGIC, 0xff), NULL));
}

TEST_F(raw, malformed_requests)
{
	struct yonder_create create = { .name = "selftest-never", .kind = YONDER_KIND_INDEX };
	struct yonder_check check = { .reserved[3] = 1 };
	struct yonder_lease lease = { .reserved = 1 };
	struct yonder_submit batch = { .flags = 1 };
	struct yonder_open req = self->open;

	EXPECT_EQ(-EINVAL, request(self->fd, YONDER_IOC_SUBMIT, &batch));
	EXPECT_EQ(-EINVAL, request(self->fd, YONDER_IOC_CHECK, &check));
	EXPECT_EQ(-EINVAL, request(self->fd, YONDER_IOC_LEASE, &lease));
	create.reserved[3] = 1;
	EXPECT_EQ(-EINVAL, request(self->unbound, YONDER_IOC_CREATE, &create));

	req.reserved[1] = 1;
	EXPECT_EQ(-EINVAL, request(self->unbound, YONDER_IOC_OPEN, &req));
	req = self->open;
	memset(req.name, 'x', sizeof(req.name));
	EXPECT_EQ(-ENAMETOOLONG, request(self->unbound, YONDER_IOC_OPEN, &req));

	EXPECT_EQ(-EFAULT, request(self->unbound, YONDER_IOC_OPEN, NULL));
	EXPECT_EQ(-EFAULT, request(self->fd, YONDER_IOC_SUBMIT, NULL));
	EXPECT_EQ(-EFAULT, request(self->fd, YONDER_IOC_STATS, NULL));
}

TEST_F(raw, a_new_object_is_private)
{
	struct yonder_info info = {};

	strcpy(info.name, self->open.name);
	ASSERT_EQ(0, request(self->unbound, YONDER_IOC_INFO, &info));
	EXPECT_EQ(0600, info.object.mode);
}

TEST_HARNESS_MAIN
