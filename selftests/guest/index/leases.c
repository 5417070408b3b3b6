// SPDX-License-Identifier: GPL-2.0-only
/* Leases on one host, and the cache that they allow. */

#include "support/fixture.h"

FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

static const struct records small = { .nr = 1000 };

/* Its buckets take well over 1 MiB. */
static const struct records large = { .nr = 12000, .value_len = 110, .scattered = true };

/* The verbs that getting all of @set takes, where each miss is one. */
static uint64_t get_cost(int fd, const struct records *set)
{
	struct meter meter = meter_start(fd);

	offload_set("never");
	records_get(fd, set);
	return meter_read(&meter, YONDER_STAT_VERBS);
}

static uint64_t get_cost_once_warm(int fd, const struct records *set)
{
	/* Gets that the write log answers warm no cache, and its worker's verbs would count. */
	must(yonder_apply_log(fd));
	records_get(fd, set);
	return get_cost(fd, set);
}

TEST_F(idx, a_lone_host_caches_at_once)
{
	struct meter meter;

	records_put(self->fd, &small);
	EXPECT_EQ(YONDER_LEASE_EXCLUSIVE, index_lease(self->name));
	records_get(self->fd, &small);

	meter = meter_start(self->fd);
	records_get(self->fd, &small);
	EXPECT_EQ(0, meter_read(&meter, YONDER_STAT_VERBS));
	EXPECT_EQ(0, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
	EXPECT_EQ(small.nr, meter_read(&meter, YONDER_STAT_LEAF_HITS));
}

TEST_F(idx, a_put_that_hits_is_one_verb)
{
	struct records one = { .nr = 1, .version = 1 };

	records_put(self->fd, &small);
	records_get(self->fd, &small);
	for (; one.first < small.nr; one.first += 10) {
		struct meter meter = meter_start(self->fd);

		records_put(self->fd, &one);
		records_get(self->fd, &one);
		ASSERT_EQ(1, meter_read(&meter, YONDER_STAT_VERBS));
		ASSERT_EQ(1, meter_read(&meter, YONDER_STAT_ROUND_TRIPS));
	}
}

TEST_F(idx, puts_to_one_bucket_are_one_write)
{
	struct records leaf = { .nr = 64 };
	struct yonder_op ops[64];
	uint64_t values[64], i;
	struct meter meter;

	records_put(self->fd, &leaf);
	counter_increment(self->fd, "k");
	EXPECT_EQ(1, counter_read(self->fd, "k"));
	for (i = 0; i < ARRAY_SIZE(ops); i++) {
		values[i] = i;
		yonder_prep_put(&ops[i], "k", 1, &values[i], sizeof(values[i]));
	}
	meter = meter_start(self->fd);
	must(yonder_submit(self->fd, ops, ARRAY_SIZE(ops)));
	EXPECT_EQ(1, meter_read(&meter, YONDER_STAT_VERBS));
	EXPECT_EQ(63, counter_read(self->fd, "k"));

	/* These are all in one leaf, and none of its buckets is written twice. */
	records_get(self->fd, &leaf);
	leaf.version++;
	meter = meter_start(self->fd);
	records_put(self->fd, &leaf);
	EXPECT_GT(leaf.nr, meter_read(&meter, YONDER_STAT_VERBS));
	EXPECT_GE(4096, meter_read(&meter, YONDER_STAT_BYTES_WRITTEN));
	records_get(self->fd, &leaf);
}

TEST_F(idx, the_cache_outlives_a_process)
{
	pid_t pid;

	must(yonder_close(self->fd));
	pid = fork();
	if (!pid) {
		int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE));

		records_put(fd, &small);
		records_get(fd, &small);
		_exit(0);
	}
	must_join(pid);
	EXPECT_EQ(YONDER_LEASE_EXCLUSIVE, index_lease(self->name));
	EXPECT_EQ(0, get_cost(must(yonder_open(self->name, 0)), &small));
}

static int open_another(const char *name, enum yonder_lease_policy policy)
{
	char other[YONDER_NAME_MAX + 1];

	snprintf(other, sizeof(other), "%s.%d", name, policy);
	must(yonder_index_create(other, NULL, policy));
	return must(yonder_open(other, YONDER_OPEN_WRITE));
}

TEST_F(idx, ranges_on_request)
{
	struct records low = { .first = 200, .nr = 50 }, high = { .first = 750, .nr = 50 };
	int fd = open_another(self->name, YONDER_LEASES_MANUAL);
	char middle[8];
	struct yonder_range below = { .to = middle, .to_len = sizeof(middle) };
	struct yonder_range above = { .from = middle, .from_len = sizeof(middle) };

	yonder_key_from_u64(middle, small.nr / 2);
	records_put(fd, &small);
	EXPECT_LT(0, get_cost_once_warm(fd, &low));

	must(yonder_set_lease(fd, &below, YONDER_LEASE_EXCLUSIVE));
	EXPECT_EQ(0, get_cost_once_warm(fd, &low));
	EXPECT_LT(0, get_cost_once_warm(fd, &high));

	must(yonder_set_lease(fd, &below, YONDER_LEASE_NONE));
	must(yonder_set_lease(fd, &above, YONDER_LEASE_READ));
	EXPECT_LT(0, get_cost_once_warm(fd, &low));
	EXPECT_EQ(0, get_cost_once_warm(fd, &high));

	/* What was cached under the first lease must not come back with the second. */
	low.version++;
	records_put(fd, &low);
	must(yonder_set_lease(fd, &below, YONDER_LEASE_EXCLUSIVE));
	records_get(fd, &low);

	high.version++;
	records_put(fd, &high);
	records_get(fd, &high);
}

TEST_F(idx, none_when_off)
{
	int fd = open_another(self->name, YONDER_LEASES_OFF);

	records_put(fd, &small);
	EXPECT_GT(0, yonder_set_lease(fd, NULL, YONDER_LEASE_EXCLUSIVE));
	EXPECT_ERROR("lease");
	EXPECT_LT(0, get_cost_once_warm(fd, &small));
}

TEST_F(idx, cache_mb_changes_at_run_time)
{
	cache_mb_set(32);
	records_put(self->fd, &large);
	EXPECT_EQ(0, get_cost_once_warm(self->fd, &large));
	EXPECT_LT(1 << 20, cache_bytes());

	cache_mb_set(1);
	EXPECT_GE(1 << 20, cache_bytes());
	EXPECT_LT(large.nr / 10, get_cost(self->fd, &large));
	EXPECT_GE(1 << 20, cache_bytes());

	cache_mb_set(32);
	EXPECT_EQ(0, get_cost_once_warm(self->fd, &large));
}

TEST_F(idx, memory_pressure_shrinks_the_cache)
{
	uint64_t warm;
	double start;

	cache_mb_set(32);
	records_put(self->fd, &small);
	ASSERT_EQ(0, get_cost_once_warm(self->fd, &small));
	warm = cache_bytes();

	shrink_slabs();
	for (start = now(); cache_bytes() >= warm && keep_polling(start);)
		;
	EXPECT_GT(warm, cache_bytes());
	EXPECT_LT(0, get_cost(self->fd, &small));
}

TEST_F(idx, a_full_cache_keeps_what_is_hot)
{
	/* No two of the hot records share a bucket, so a pass asks for each just once. */
	const struct records all = { .nr = 2000, .value_len = 110 };
	const struct records hot = { .nr = 50, .stride = 40, .value_len = 110 };
	int fd = open_another(self->name, YONDER_LEASES_AUTO), i;

	records_put(fd, &all);
	records_put(self->fd, &large);
	/* With no room, the cache also forgets what it has been asked for. */
	cache_mb_set(0);
	cache_mb_set(1);
	records_get(self->fd, &large);

	/* One miss does not earn a place, but several do. */
	EXPECT_LE(hot.nr, get_cost(fd, &hot));
	EXPECT_LT(hot.nr / 4, get_cost(fd, &hot));
	for (i = 0; i < 30; i++)
		records_get(fd, &hot);
	EXPECT_GE(hot.nr / 20, get_cost(fd, &hot));

	for (i = 0; i < 2; i++) {
		struct yonder_iter *iter;
		struct yonder_item item;

		must(yonder_iter_open(self->fd, NULL, &iter));
		while (must(yonder_iter_next(iter, &item)))
			;
		yonder_iter_close(iter);
	}
	EXPECT_GE(hot.nr / 10, get_cost(fd, &hot));
}

TEST_HARNESS_MAIN
