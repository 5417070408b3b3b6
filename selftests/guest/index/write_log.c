// SPDX-License-Identifier: GPL-2.0-only
/* The write log under real threads. selftests/unit/index/write_log.c has its failures. */

#include <pthread.h>

#include "support/fixture.h"

#define THREADS	3
#define RECORDS	3000

FIXTURE_VARIANT_ADD(idx, leased) {
	.policy = YONDER_LEASES_AUTO,
};

/* Put @set, in later and later versions, until the log takes all of it. */
static void put_until_logged(int fd, struct records *set)
{
	double start = now();
	struct meter meter;

	do {
		if (!keep_polling(start))
			die("the write log does not open");
		meter = meter_start(fd);
		set->version++;
		records_put(fd, set);
	} while (meter_read(&meter, YONDER_STAT_LOGGED) < set->nr);
}

TEST_F(idx, every_reader_sees_logged_writes)
{
	struct records set = { .nr = RECORDS }, half = { .first = RECORDS / 2, .nr = RECORDS / 2 };
	int reader = must(yonder_open(self->name, 0));

	put_until_logged(self->fd, &set);
	records_get(reader, &set);

	put_until_logged(self->fd, &set);
	records_delete(self->fd, &half);
	set.nr /= 2;
	EXPECT_EQ(set.nr, records_count(reader));
	records_walk(reader, &set, 0);
}

TEST_F(idx, large_values_replace_logged_ones)
{
	struct records set = { .nr = RECORDS };

	put_until_logged(self->fd, &set);
	set = records_slice(&set, RECORDS - 100, 100);
	for (set.value_len = 3000; set.value_len > 8; set.value_len /= 3) {
		records_put(self->fd, &set);
		records_get(self->fd, &set);
	}
}

TEST_F(idx, applying_it_leaves_nothing_to_do)
{
	struct records set = { .nr = RECORDS };
	struct meter meter;

	meter = meter_start(self->fd);
	put_until_logged(self->fd, &set);
	must(yonder_apply_log(self->fd));
	EXPECT_EQ(set.version * set.nr, meter_read(&meter, YONDER_STAT_PUTS));

	/* Counting the index's memory closes the log, which would apply what was left. */
	meter = meter_start(self->fd);
	must(yonder_object_stat(self->name, YONDER_KIND_INDEX, &(struct yonder_object_info){}));
	EXPECT_EQ(0, meter_read(&meter, YONDER_STAT_VERBS));
	records_walk(self->fd, &set, 0);
}

struct worker {
	pthread_t thread;
	int fd;
	struct records set;
};

static void *work(void *arg)
{
	struct worker *worker = arg;

	for (unsigned long round = 0; round < scaled(8); round++) {
		worker->set.version++;
		records_put(worker->fd, &worker->set);
		counter_increment(worker->fd, "rounds");
		records_get(worker->fd, &worker->set);
	}
	return NULL;
}

/* The checks close the log, again and again. */
TEST_F(idx, threads_share_it)
{
	struct records set = { .nr = RECORDS };
	struct worker workers[THREADS];

	put_until_logged(self->fd, &set);
	must(yonder_put(self->fd, "rounds", 6, &(uint64_t){ 1 }, sizeof(uint64_t)));
	for (int i = 0; i < THREADS; i++) {
		workers[i].fd = self->fd;
		workers[i].set = records_slice(&set, i * RECORDS / THREADS, RECORDS / THREADS);
		ASSERT_EQ(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(workers[i].thread, NULL);
		index_check(self->fd);
	}
	EXPECT_EQ(1 + THREADS * scaled(8), counter_read(self->fd, "rounds"));
}

TEST_HARNESS_MAIN
