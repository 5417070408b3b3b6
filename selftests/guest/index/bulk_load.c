// SPDX-License-Identifier: GPL-2.0-only
/* Loading sorted records as whole leaves: what it costs, and that it is only ever puts. */

#include <sys/ioctl.h>
#include <sys/wait.h>

#include "support/fixture.h"

FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };

static int compare_puts(const void *left, const void *right)
{
	const struct yonder_op *a = left, *b = right;

	return memcmp((void *)(uintptr_t)a->key, (void *)(uintptr_t)b->key, a->key_len);
}

static int try_load(int fd, const struct records *set, bool sort)
{
	size_t key_len = set->key_len ?: 8, size = key_len + (set->value_len ?: 8);
	struct yonder_op *puts = must_alloc(set->nr * sizeof(*puts));
	char *bytes = must_alloc(set->nr * size);
	int err;

	for (uint64_t i = 0; i < set->nr; i++) {
		char *key = bytes + i * size;

		yonder_prep_put(&puts[i], key, record_key(set, i, key), key + key_len,
				record_value(set, i, key + key_len));
	}
	if (sort)
		qsort(puts, set->nr, sizeof(*puts), compare_puts);
	err = yonder_load(fd, puts, set->nr);
	for (uint64_t i = 0; i < set->nr && !err; i++)
		if (puts[i].status)
			die("put %ju has status %d", (uintmax_t)i, puts[i].status);
	free(bytes);
	free(puts);
	return err;
}

static void load(int fd, const struct records *set)
{
	must(try_load(fd, set, set->scattered));
}

TEST_F(idx, costs)
{
	const struct records set = { .nr = 100000, .scattered = true };
	struct records sample = records_slice(&set, 0, 500);
	struct meter meter = meter_start(self->fd);
	struct yonder_check check;
	uint64_t verbs;

	load(self->fd, &set);
	verbs = meter_read(&meter, YONDER_STAT_VERBS);
	EXPECT_EQ(set.nr, meter_read(&meter, YONDER_STAT_PUTS));
	EXPECT_GE(set.nr / 50, verbs);
	EXPECT_GE(set.nr / 500, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
	EXPECT_GE(32 * set.nr, meter_read(&meter, YONDER_STAT_BYTES_WRITTEN));

	check = index_check(self->fd);
	TH_LOG("%ju verbs, %llu bytes", (uintmax_t)verbs, check.allocated_bytes);
	EXPECT_EQ(set.nr, check.records);
	EXPECT_EQ(0, check.unfinished);
	EXPECT_GE(32 * set.nr, check.allocated_bytes);

	/*
	 * The leaves are full, but their buckets are no larger for it. About one seed in 200 gives
	 * a single leaf larger ones. unit/index/loaded_leaves checks exact sizes, with set seeds.
	 */
	records_get(self->fd, &sample);
	offload_set("never");
	meter = meter_start(self->fd);
	records_get(self->fd, &sample);
	EXPECT_LE(256 * sample.nr, meter_read(&meter, YONDER_STAT_BYTES_READ));
	EXPECT_GE(260 * sample.nr, meter_read(&meter, YONDER_STAT_BYTES_READ));
}

TEST_F(idx, records_of_any_size)
{
	static const struct records sets[] = {
		{ .nr = 600, .key_len = 24, .value_len = 100 },
		{ .nr = 2000, .key_len = 24, .value_len = 200 },
		{ .nr = 60, .key_len = YONDER_KEY_MAX },
		{ .nr = 3, .value_len = YONDER_VALUE_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		struct meter meter;
		char name[64];
		int fd;

		snprintf(name, sizeof(name), "%s-%zu", self->name, i);
		must(yonder_index_create(name, NULL, YONDER_LEASES_OFF));
		fd = must(yonder_open(name, YONDER_OPEN_WRITE));
		meter = meter_start(fd);
		load(fd, &sets[i]);
		if (sets[i].value_len == 200)
			EXPECT_GE(sets[i].nr / 4, meter_read(&meter, YONDER_STAT_VERBS));
		records_walk(fd, &sets[i], 0);
		must(yonder_close(fd));
	}
}

TEST_F(idx, around_records_that_are_there)
{
	const struct records old = { .first = 2500, .nr = 3, .stride = 5000, .version = 1 };
	const struct records all = { .nr = 15000 };
	struct meter meter;

	records_put(self->fd, &old);
	meter = meter_start(self->fd);
	load(self->fd, &all);
	EXPECT_GE(all.nr / 5, meter_read(&meter, YONDER_STAT_VERBS));
	records_walk(self->fd, &all, 0);
}

/* Every other key is there, and some are in the caches, which the load must not leave stale. */
TEST_F(idx, among_records_that_are_there)
{
	const struct records old = { .nr = 20000, .stride = 2, .version = 1 };
	const struct records far = { .nr = 4000, .stride = 10, .value_len = 200 };
	const struct records all = { .nr = 40000 }, sample = records_slice(&old, 0, 2000);
	struct yonder_check check;
	struct meter meter;
	char name[64];
	int fd;

	snprintf(name, sizeof(name), "%s-leased", self->name);
	must(yonder_index_create(name, NULL, YONDER_LEASES_AUTO));
	fd = must(yonder_open(name, YONDER_OPEN_WRITE));
	load(fd, &old);
	records_get(fd, &sample);
	meter = meter_start(fd);
	load(fd, &all);
	EXPECT_EQ(all.nr, meter_read(&meter, YONDER_STAT_PUTS));
	/* Puts would take a round trip for each 256, and three more for most leaves. */
	EXPECT_GE(all.nr / 400, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
	records_get(fd, &all);

	load(fd, &far);
	records_get(fd, &far);
	load(fd, &all);
	records_walk(fd, &all, 0);
	check = index_check(fd);
	EXPECT_EQ(all.nr, check.records);
	EXPECT_EQ(0, check.leaked_bytes);
	must(yonder_close(fd));
}

TEST_F(idx, sorted_runs_end_where_they_must)
{
	static const char long_value[200];
	struct yonder_op puts[5];
	struct yonder_submit run = { (uintptr_t)puts, ARRAY_SIZE(puts) };
	int reader = must(yonder_open(self->name, 0));

	yonder_prep_put(&puts[0], "a", 1, "1", 1);
	yonder_prep_put(&puts[1], "b", 1, long_value, sizeof(long_value));
	yonder_prep_put(&puts[2], "c", 1, NULL, 0);
	yonder_prep_put(&puts[3], "c", 1, "2", 1);
	yonder_prep_put(&puts[4], "d", 1, "3", 1);
	EXPECT_EQ(3, ioctl(self->fd, YONDER_IOC_PUT_SORTED, &run));
	expect_statuses(puts, (int[]){ 0, -ECANCELED, 0 }, 3);
	EXPECT_EQ(2, records_count(self->fd));
	yonder_prep_delete(&puts[1], "b", 1);
	EXPECT_EQ(1, ioctl(self->fd, YONDER_IOC_PUT_SORTED, &run));
	yonder_prep_put(&puts[0], NULL, 1, "1", 1);
	EXPECT_EQ(0, ioctl(self->fd, YONDER_IOC_PUT_SORTED, &run));

	EXPECT_EQ(EBADF, ioctl(reader, YONDER_IOC_PUT_SORTED, &run) ? errno : 0);
	run.ops = 0;
	EXPECT_EQ(EFAULT, ioctl(self->fd, YONDER_IOC_PUT_SORTED, &run) ? errno : 0);
	run.nr = YONDER_PUTS_MAX + 1;
	EXPECT_EQ(E2BIG, ioctl(self->fd, YONDER_IOC_PUT_SORTED, &run) ? errno : 0);
	must(yonder_close(reader));
}

/* Whatever a loader has stored by the time that it is reaped is all that it ever stores. */
TEST_F(idx, a_killed_loader_writes_no_more)
{
	const struct records old = { .nr = 30000, .stride = 2 }, all = { .nr = 60000 };
	uint64_t count;
	pid_t child;

	load(self->fd, &old);
	child = fork();
	if (!child)
		_exit(!!try_load(self->fd, &all, false));
	while (records_count(self->fd) < old.nr + 2000)
		;
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	count = records_count(self->fd);
	TH_LOG("%ju of %ju records", (uintmax_t)count, (uintmax_t)all.nr);
	EXPECT_EQ(count, index_check(self->fd).records);
}

TEST_F(idx, in_no_order)
{
	const struct records set = { .nr = 300, .scattered = true };

	must(try_load(self->fd, &set, false));
	records_get(self->fd, &set);
}

TEST_F(idx, refusals)
{
	struct {
		struct yonder_record header;
		char key[8];
	} records[2] = { { { 1 }, "a" }, { { 1 }, "a" } };
	struct yonder_op op, puts[2];
	int reader = must(yonder_open(self->name, 0));

	yonder_prep(&op, YONDER_OP_LOAD, NULL, 0, records, sizeof(records), NULL, 0);
	EXPECT_EQ(-EINVAL, yonder_submit(self->fd, &op, 1) ?: yonder_op_status(&op));
	EXPECT_ERROR("keys that ascend");
	records[1].key[0] = 'b';
	EXPECT_EQ(-EBADF, yonder_submit(reader, &op, 1) ?: op.status);
	puts[0] = op;
	yonder_prep_delete(&puts[1], "a", 1);
	must(yonder_submit(self->fd, puts, 2));
	expect_statuses(puts, (int[]){ -EINVAL, -ENOENT }, 2);
	EXPECT_EQ(0, yonder_submit(self->fd, &op, 1) ?: op.status);
	op.value_len--;
	EXPECT_EQ(-EINVAL, yonder_submit(self->fd, &op, 1) ?: op.status);
	records[0].header.value_len = UINT32_MAX;
	EXPECT_EQ(-E2BIG, yonder_submit(self->fd, &op, 1) ?: op.status);
	op.value_len = YONDER_LOAD_MAX + 1;
	EXPECT_EQ(-E2BIG, yonder_submit(self->fd, &op, 1) ?: op.status);
	EXPECT_EQ(0, records_count(self->fd));

	yonder_prep_put(&puts[0], "a", 1, "1", 1);
	yonder_prep_delete(&puts[1], "b", 1);
	EXPECT_EQ(-EINVAL, yonder_load(self->fd, puts, 2));
	expect_statuses(puts, (int[]){ -ECANCELED, -ECANCELED }, 2);
	yonder_prep_put(&puts[1], "", 0, "2", 1);
	EXPECT_EQ(-EINVAL, yonder_load(self->fd, puts, 2));
	EXPECT_ERROR("key is empty");
	expect_statuses(puts, (int[]){ 0, -EINVAL }, 2);
	must(yonder_close(reader));
}

TEST_HARNESS_MAIN
