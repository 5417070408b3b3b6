// SPDX-License-Identifier: GPL-2.0-only
/* Threads, processes and signals on one index. */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "support/fixture.h"

#define THREADS	4

FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };
FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

struct racer {
	pthread_t thread;
	void (*run)(struct racer *racer);
	pthread_barrier_t *start;
	int fd;
	unsigned int nr;
	uint64_t result;
};

static void *racer_main(void *arg)
{
	struct racer *racer = arg;

	pthread_barrier_wait(racer->start);
	racer->run(racer);
	return NULL;
}

/* Returns the sum of the threads' results. */
static uint64_t race(int fd, void (*run)(struct racer *racer))
{
	struct racer racers[THREADS];
	pthread_barrier_t start;
	uint64_t sum = 0;
	unsigned int i;

	pthread_barrier_init(&start, NULL, THREADS);
	for (i = 0; i < THREADS; i++) {
		racers[i] = (struct racer){ .run = run, .start = &start, .fd = fd, .nr = i };
		if (pthread_create(&racers[i].thread, NULL, racer_main, &racers[i]))
			die("cannot start a thread");
	}
	for (i = 0; i < THREADS; i++) {
		pthread_join(racers[i].thread, NULL);
		sum += racers[i].result;
	}
	pthread_barrier_destroy(&start);
	return sum;
}

static void increment(struct racer *racer)
{
	for (; racer->result < scaled(100); racer->result++)
		counter_increment(racer->fd, "counter");
}

TEST_F(idx, no_increment_is_lost)
{
	uint64_t increments = race(self->fd, increment);

	EXPECT_EQ(increments, counter_read(self->fd, "counter"));
}

static const struct records contested = { .nr = 500, .value_len = 150, .scattered = true };

static void insert_contested(struct racer *racer)
{
	racer->result = records_try(racer->fd, &contested, YONDER_OP_INSERT, -EEXIST);
}

static void delete_contested(struct racer *racer)
{
	racer->result = records_try(racer->fd, &contested, YONDER_OP_DELETE, -ENOENT);
}

TEST_F(idx, one_winner_for_each_key)
{
	EXPECT_EQ(contested.nr, race(self->fd, insert_contested));
	records_get(self->fd, &contested);
	EXPECT_EQ(contested.nr, race(self->fd, delete_contested));
	EXPECT_EQ(0, records_count(self->fd));
}

static void overwrite_one_key(struct racer *racer)
{
	int i;

	for (i = 0; i < 100; i++)
		must(yonder_put(racer->fd, "hot", 3, &racer->nr, sizeof(racer->nr)));
}

static bool server_writes(enum yonder_lease_policy policy)
{
	return policy == YONDER_LEASES_OFF && locks_are_served();
}

TEST_F(idx, writers_of_one_key_combine)
{
	struct meter meter = meter_start(self->fd);
	double start = now();

	/* Where the server does the writes there is no WRITE to share: each is one call. */
	if (server_writes(variant->policy)) {
		must(yonder_put(self->fd, "hot", 3, "", 0));
		meter = meter_start(self->fd);
		race(self->fd, overwrite_one_key);
		EXPECT_EQ(THREADS * 100, meter_read(&meter, YONDER_STAT_VERBS) -
					 meter_read(&meter, YONDER_STAT_LOCK_RETRIES));
		return;
	}

	do {
		race(self->fd, overwrite_one_key);
	} while (!meter_read(&meter, YONDER_STAT_COMBINED) && keep_polling(start));

	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_COMBINED));
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_LOCK_WAITS));
	EXPECT_EQ(0, meter_read(&meter, YONDER_STAT_LOCK_RETRIES));
}

/* A leaf has more buckets than lock words, and one batch writes to all of them. */
TEST_F(idx, buckets_of_one_word_hand_it_over)
{
	static const struct records set = { .nr = 100, .value_len = 8 };
	struct meter meter;

	records_put(self->fd, &set);
	meter = meter_start(self->fd);
	records_put(self->fd, &set);
	/* Under a lease, or where the server does the writes, this host holds no word. */
	EXPECT_EQ(variant->policy == YONDER_LEASES_OFF && !locks_are_served(),
		  meter_read(&meter, YONDER_STAT_HANDOVERS) > 0);
	EXPECT_EQ(0, meter_read(&meter, YONDER_STAT_LOCK_RETRIES));
}

/* Every 32nd number stays, while writers fill and empty the gaps. */
static const struct records steady = { .nr = 50, .stride = 32, .value_len = 60 };
static atomic_int writers = 2;

static void churn(struct racer *racer)
{
	struct records set = {
		.first = 1 + racer->nr * 2, .nr = 400, .stride = 4, .value_len = 100,
	};

	for (; set.version < scaled(3); set.version++) {
		records_put(racer->fd, &set);
		records_get(racer->fd, &set);
		records_delete(racer->fd, &set);
	}
	writers--;
}

static void scan_steady(int fd, bool reverse)
{
	struct yonder_range range = { .flags = reverse ? YONDER_OP_REVERSE : 0 };
	int64_t last = reverse ? INT64_MAX : -1;
	struct yonder_iter *iter;
	struct yonder_item item;
	uint64_t found = 0;

	must(yonder_iter_open(fd, &range, &iter));
	while (must(yonder_iter_next(iter, &item))) {
		int64_t n = yonder_key_to_u64(item.key);

		if (reverse ? n >= last : n <= last)
			die("a scan gave %jd after %jd", (intmax_t)n, (intmax_t)last);
		last = n;
		found += n % steady.stride == 0;
	}
	if (found != steady.nr)
		die("a scan gave %ju of the keys that stayed", (uintmax_t)found);
	yonder_iter_close(iter);
}

static void churn_or_read(struct racer *racer)
{
	if (racer->nr < 2) {
		churn(racer);
		return;
	}
	do {
		scan_steady(racer->fd, racer->nr % 2);
		records_get(racer->fd, &steady);
	} while (writers);
}

TEST_F(idx, readers_miss_nothing_amid_splits_and_merges)
{
	struct meter meter = meter_start(self->fd);

	records_put(self->fd, &steady);
	race(self->fd, churn_or_read);
	records_walk(self->fd, &steady, 0);
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_SPLITS));
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_MERGES));
}

static void fail_in_own_way(struct racer *racer)
{
	static const char key[YONDER_KEY_MAX + THREADS];
	size_t len = YONDER_KEY_MAX + 1 + racer->nr;
	char expected[32];

	yonder_delete(racer->fd, key, len);
	pthread_barrier_wait(racer->start);
	snprintf(expected, sizeof(expected), "%zu bytes", len);
	racer->result = !!strstr(yonder_error(), expected);
}

TEST_F(idx, each_thread_has_its_own_error)
{
	EXPECT_EQ(THREADS, race(self->fd, fail_in_own_way));
}

static volatile sig_atomic_t signals;

static void count_signal(int signal)
{
	signals++;
}

TEST_F(idx, handled_signals_interrupt_nothing)
{
	struct itimerval timer = { .it_interval.tv_usec = 2000, .it_value.tv_usec = 2000 };
	struct sigaction action = { .sa_handler = count_signal };
	struct records set = { .nr = 256, .scattered = true };

	ASSERT_EQ(0, sigaction(SIGALRM, &action, NULL));
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &timer, NULL));
	for (; signals < 4; set.first += set.nr)
		records_try(self->fd, &set, YONDER_OP_INSERT, 0);
	EXPECT_EQ(set.first, records_count(self->fd));
}

static void put_in_one_batch(const char *name, const struct records *set)
{
	struct yonder_op *ops = must_alloc(set->nr * sizeof(*ops));
	int fd = must(yonder_open(name, YONDER_OPEN_WRITE));
	uint64_t i;

	for (i = 0; i < set->nr; i++) {
		char *key = must_alloc(set->key_len + set->value_len), *value = key + set->key_len;

		yonder_prep_put(&ops[i], key, record_key(set, i, key),
				value, record_value(set, i, value));
	}
	must(yonder_submit(fd, ops, set->nr));
}

/* Kills a process as soon as record @i of its batch has arrived. */
static void kill_in_mid_batch(int fd, const char *name, const struct records *set, uint64_t i)
{
	struct records sign = records_slice(set, i, 1);
	double start = now();
	pid_t pid = fork();

	if (pid < 0)
		die("cannot fork: %m");
	if (!pid) {
		put_in_one_batch(name, set);
		_exit(0);
	}
	while (!records_try(fd, &sign, YONDER_OP_GET, -ENOENT))
		if (!keep_polling(start))
			die("the batch does not advance");
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

TEST_F(idx, killed_in_mid_batch)
{
	struct records set = {
		.nr = YONDER_BATCH_MAX, .key_len = 16, .value_len = 200, .scattered = true,
	};
	unsigned long round, cut_short = 0;

	for (round = 0; round < scaled(3) || (!cut_short && round < 20); round++) {
		struct records begun = records_slice(&set, 0, 600);
		struct records last = records_slice(&set, set.nr - 1, 1);

		kill_in_mid_batch(self->fd, self->name, &set, round % 3 * 150);
		cut_short += !records_try(self->fd, &last, YONDER_OP_GET, -ENOENT);

		/* Each record is whole or absent, and no lock stays held. */
		EXPECT_LT(0, records_try(self->fd, &begun, YONDER_OP_GET, -ENOENT));
		records_put(self->fd, &begun);
		set.first += set.nr;
	}
	EXPECT_LT(0, cut_short);
}

TEST_HARNESS_MAIN
