// SPDX-License-Identifier: GPL-2.0-only
/* A descriptor that holds puts back: what it costs, who sees them, and when. */

#include <pthread.h>

#include "support/fixture.h"

/* A flush by age may come at any time, so "not yet" gets several tries. */
#define TRIES	5

FIXTURE_VARIANT_ADD(idx, write_back) {
	.policy = YONDER_LEASES_AUTO,
	.open_flags = YONDER_OPEN_WRITE_BACK,
};

TEST_F(idx, held_back_until_sync)
{
	int other = must(yonder_open(self->name, 0));
	struct records set = { .nr = 100 };
	bool held = false;

	records_put(self->fd, &set);
	must(yonder_sync(self->fd));
	records_get(self->fd, &set);

	while (!held && set.version < TRIES) {
		struct meter meter = meter_start(self->fd);
		char key[8], old[8], seen[8];

		record_value(&set, 0, old);
		set.version++;
		records_put(self->fd, &set);
		records_get(self->fd, &set);
		must(yonder_get(other, key, record_key(&set, 0, key), seen, sizeof(seen), NULL));

		held = !meter_read(&meter, YONDER_STAT_VERBS) && !memcmp(seen, old, sizeof(old));
		must(yonder_sync(self->fd));
		EXPECT_LT(0, meter_read(&meter, YONDER_STAT_BYTES_WRITTEN));
		records_get(other, &set);
	}
	EXPECT_TRUE(held);
}

TEST_F(idx, other_operations_see_held_puts)
{
	int fd = self->fd;

	must(yonder_put(fd, "a", 1, "1", 1));
	EXPECT_EQ(-EEXIST, yonder_insert(fd, "a", 1, "2", 1));
	must(yonder_put(fd, "b", 1, "1", 1));
	EXPECT_EQ(0, yonder_cas(fd, "b", 1, "1", 1, "2", 1));
	must(yonder_put(fd, "c", 1, "1", 1));
	EXPECT_EQ(0, yonder_delete(fd, "c", 1));
	must(yonder_put(fd, "d", 1, "1", 1));
	EXPECT_EQ(3, records_count(fd));

	must(yonder_sync(fd));
	EXPECT_TRUE(holds(fd, "a", "1"));
	EXPECT_TRUE(holds(fd, "b", "2"));
	EXPECT_TRUE(holds(fd, "c", NULL));
}

TEST_F(idx, flushed_by_plain_close)
{
	struct records set = { .nr = 300 };

	records_put(self->fd, &set);
	ASSERT_EQ(0, close(self->fd));
	records_walk(must(yonder_open(self->name, 0)), &set, 0);
}

struct putter {
	int fd;
	uint64_t acknowledged;
};

/* Its batches are long, so that it is nearly always inside one. */
static void *put_until_closed(void *arg)
{
	static struct yonder_op ops[YONDER_BATCH_MAX];
	struct putter *putter = arg;
	uint64_t value = 1;

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		yonder_prep_put(&ops[i], "k", 1, &value, sizeof(value));
	while (yonder_submit(putter->fd, ops, ARRAY_SIZE(ops)) >= 0)
		__atomic_store_n(&putter->acknowledged, value++, __ATOMIC_RELAXED);
	return NULL;
}

TEST_F(idx, flushed_by_a_call_that_outlasts_the_close)
{
	for (int i = 0; i < TRIES; i++) {
		struct putter putter = {
			must(yonder_open(self->name, YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK))
		};
		pthread_t thread;

		ASSERT_EQ(0, pthread_create(&thread, NULL, put_until_closed, &putter));
		while (!__atomic_load_n(&putter.acknowledged, __ATOMIC_RELAXED))
			usleep(1000);
		ASSERT_EQ(0, close(putter.fd));
		ASSERT_EQ(0, pthread_join(thread, NULL));
		EXPECT_EQ(putter.acknowledged, counter_read(self->fd, "k"));
		must(yonder_delete(self->fd, "k", 1));
	}
}

TEST_F(idx, flushed_by_age)
{
	int other = must(yonder_open(self->name, 0));
	double start = now();

	must(yonder_put(self->fd, "k", 1, "v", 1));
	while (!holds(other, "k", "v"))
		if (!keep_polling(start))
			die("the put is still held back");
}

TEST_F(idx, flushed_by_size)
{
	struct records set = { .nr = 256, .value_len = 64 << 10 };
	int other = must(yonder_open(self->name, 0));

	records_put(self->fd, &set);
	EXPECT_LE(set.nr / 2, records_count(other));
}

TEST_F(idx, sync_reports_what_was_lost)
{
	int lost = 0, i;

	for (i = 0; !lost && i < TRIES; i++) {
		int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK));

		must(yonder_put(fd, "k", 1, "v", 1));
		must(yonder_object_drop(self->name, 0));
		/* As a child does on exec: that must not use the report up. */
		close(dup(fd));
		lost = yonder_close(fd);
		must(yonder_index_create(self->name, NULL, variant->policy));
	}
	EXPECT_EQ(-EIDRM, lost);
}

TEST_HARNESS_MAIN
