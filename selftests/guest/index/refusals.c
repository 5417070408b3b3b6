// SPDX-License-Identifier: GPL-2.0-only
/* Bad operations get an error that names the cause, and change nothing. */

#include "support/fixture.h"

FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

static int status_of(int fd, struct yonder_op op)
{
	must(yonder_submit(fd, &op, 1));
	return yonder_op_status(&op);
}

/* A page with @protection, followed by one with none. Returns where they meet. */
static char *page_edge(int protection)
{
	size_t page = getpagesize();
	char *start = mmap(NULL, 2 * page, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED || mprotect(start + page, page, PROT_NONE))
		die("cannot map two pages: %m");
	return start + page;
}

TEST_F(idx, keys_past_the_limits)
{
	static const char key[YONDER_KEY_MAX + 1];
	struct yonder_range range = { .prefix = key, .prefix_len = sizeof(key) };
	struct yonder_op op;
	uint64_t count;
	int opcode;

	for (opcode = YONDER_OP_GET; opcode <= YONDER_OP_COUNT; opcode++) {
		yonder_prep(&op, opcode, key, sizeof(key), NULL, 0, NULL, 0);
		EXPECT_EQ(-E2BIG, status_of(self->fd, op)) TH_LOG("opcode %d", opcode);
		EXPECT_ERROR("513 bytes is past the limit of 512");
	}
	for (opcode = YONDER_OP_GET; opcode <= YONDER_OP_DELETE; opcode++) {
		yonder_prep(&op, opcode, key, 0, NULL, 0, NULL, 0);
		EXPECT_EQ(-EINVAL, status_of(self->fd, op)) TH_LOG("opcode %d", opcode);
		EXPECT_ERROR("key is empty");
	}
	yonder_prep_count(&op, NULL, 0, key, sizeof(key));
	EXPECT_EQ(-E2BIG, status_of(self->fd, op));
	EXPECT_ERROR("limit of 512");
	yonder_prep_count(&op, key, YONDER_KEY_MAX, key, YONDER_KEY_MAX);
	EXPECT_EQ(0, status_of(self->fd, op));
	EXPECT_EQ(-E2BIG, yonder_count(self->fd, &range, &count));
	EXPECT_ERROR("limit of 512");

	/* Cut to 32 bits, this length would be 1. */
	EXPECT_EQ(-E2BIG, yonder_put(self->fd, key, SIZE_MAX / 2 + 2, "v", 1));
	EXPECT_EQ(0, records_count(self->fd));
}

TEST_F(idx, values_past_the_limit)
{
	static char big[YONDER_VALUE_MAX + 1];
	size_t len;

	must(yonder_put(self->fd, "k", 1, "v", 1));
	EXPECT_EQ(-E2BIG, yonder_put(self->fd, "k", 1, big, sizeof(big)));
	EXPECT_ERROR("1048577 bytes is past the limit of 1048576");
	EXPECT_EQ(-E2BIG, yonder_cas(self->fd, "k", 1, big, sizeof(big), "w", 1));
	EXPECT_ERROR("1048577 bytes is past the limit of 1048576");
	EXPECT_EQ(-ESTALE, yonder_cas(self->fd, "k", 1, big, YONDER_VALUE_MAX, "w", 1));
	EXPECT_TRUE(holds(self->fd, "k", "v"));

	/* A buffer has no limit. */
	EXPECT_EQ(0, yonder_get(self->fd, "k", 1, big, SIZE_MAX, &len));
	EXPECT_EQ(1, len);
}

TEST_F(idx, bad_pointers)
{
	char *edge = page_edge(PROT_READ | PROT_WRITE), *read_only = page_edge(PROT_READ) - 64;
	static const int expected[] = {
		-EFAULT, -EFAULT, -EFAULT, -EFAULT, -EFAULT, -EFAULT, -EFAULT, -EFAULT, -EFAULT, 0,
	};
	struct yonder_op ops[ARRAY_SIZE(expected)];

	must(yonder_put(self->fd, "k", 1, "value", 5));
	yonder_prep_put(&ops[0], NULL, 1, "v", 1);
	yonder_prep_put(&ops[1], edge - 1, 2, "v", 1);
	yonder_prep_put(&ops[2], "k", 1, edge - 1000, 1001);
	yonder_prep_cas(&ops[3], "k", 1, edge, 5, "v", 1);
	yonder_prep_get(&ops[4], "k", 1, edge - 4, 5);
	yonder_prep_get(&ops[5], "k", 1, read_only, 64);
	yonder_prep_scan(&ops[6], NULL, 0, NULL, 0, read_only, 64, 0);
	yonder_prep_count(&ops[7], NULL, 0, edge, 1);
	yonder_prep_put(&ops[8], "k", 1, NULL, 8);
	ops[8].value = ~0ULL << 12;
	yonder_prep_put(&ops[9], "good", 4, "v", 1);
	must(yonder_submit(self->fd, ops, ARRAY_SIZE(ops)));

	expect_statuses(ops, expected, ARRAY_SIZE(ops));
	yonder_op_status(&ops[0]);
	EXPECT_ERROR("bad address");
	EXPECT_TRUE(holds(self->fd, "k", "value"));
	EXPECT_EQ(2, records_count(self->fd));
}

TEST_F(idx, bad_buffer_breaks_a_chain)
{
	struct yonder_op ops[2];

	must(yonder_put(self->fd, "k", 1, "v", 1));
	yonder_prep_get(&ops[0], "k", 1, page_edge(PROT_READ) - 8, 8);
	yonder_prep_delete(&ops[1], "k", 1);
	ops[1].flags = YONDER_OP_LINKED;
	must(yonder_submit(self->fd, ops, 2));
	EXPECT_EQ(-EFAULT, ops[0].status);
	EXPECT_EQ(-ECANCELED, ops[1].status);
	EXPECT_TRUE(holds(self->fd, "k", "v"));
}

TEST_F(idx, bad_array)
{
	char *edge = page_edge(PROT_READ | PROT_WRITE);
	struct yonder_op *last = (struct yonder_op *)edge - 1;

	yonder_prep_get(last, "k", 1, NULL, 0);
	EXPECT_EQ(-EFAULT, yonder_submit(self->fd, NULL, 1));
	EXPECT_EQ(-EFAULT, yonder_submit(self->fd, last, 2));
	EXPECT_EQ(0, yonder_submit(self->fd, last, 1));
	ASSERT_EQ(0, mprotect(edge - getpagesize(), getpagesize(), PROT_READ));
	EXPECT_EQ(-EFAULT, yonder_submit(self->fd, last, 1));
}

TEST_F(idx, unknown_and_reserved)
{
	struct yonder_op good, op;

	yonder_prep_put(&good, "k", 1, "v", 1);
	op = good;
	op.opcode = 0;
	EXPECT_EQ(-EINVAL, status_of(self->fd, op));
	op.opcode = 200;
	EXPECT_EQ(-EINVAL, status_of(self->fd, op));
	EXPECT_ERROR("opcode 200");
	op = good;
	op.flags = 0x80;
	EXPECT_EQ(-EINVAL, status_of(self->fd, op));
	op = good;
	op.reserved = 1;
	EXPECT_EQ(-EINVAL, status_of(self->fd, op));
	op = good;
	op.reserved2 = 1;
	EXPECT_EQ(-EINVAL, status_of(self->fd, op));
	EXPECT_EQ(0, records_count(self->fd));

	EXPECT_EQ(-EINVAL, yonder_open(self->name, 1U << 31));
	EXPECT_EQ(-EINVAL, yonder_set_lease(self->fd, NULL, YONDER_LEASE_EXCLUSIVE + 1));
}

TEST_F(idx, read_only_descriptor)
{
	int fd = must(yonder_open(self->name, 0));
	struct yonder_check report;

	must(yonder_put(self->fd, "k", 1, "v", 1));
	EXPECT_EQ(-EBADF, yonder_put(fd, "k", 1, "w", 1));
	EXPECT_ERROR("read-only");
	EXPECT_EQ(-EBADF, yonder_insert(fd, "new", 3, "w", 1));
	EXPECT_EQ(-EBADF, yonder_replace(fd, "k", 1, "w", 1));
	EXPECT_EQ(-EBADF, yonder_cas(fd, "k", 1, "v", 1, "w", 1));
	EXPECT_EQ(-EBADF, yonder_delete(fd, "k", 1));
	EXPECT_EQ(-EBADF, yonder_index_check(fd, YONDER_CHECK_REPAIR, &report));
	EXPECT_EQ(-EBADF, yonder_index_check(fd, 0, &report));
	EXPECT_ERROR("writable");
	for (int mode = YONDER_LEASE_NONE; mode <= YONDER_LEASE_EXCLUSIVE; mode++)
		EXPECT_EQ(-EBADF, yonder_set_lease(fd, NULL, mode));
	EXPECT_TRUE(holds(fd, "k", "v"));
	EXPECT_EQ(1, records_count(fd));
	EXPECT_EQ(0, yonder_close(fd));
}

TEST_HARNESS_MAIN
