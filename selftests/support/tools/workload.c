// SPDX-License-Identifier: GPL-2.0-only
/*
 * workload INDEX ROLE [NUMBER...]: one host's part in a test. It checks all
 * that it reads, and exits with status 1 at the first thing that is wrong.
 */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/must.h"
#include "support/probe.h"
#include "support/records.h"

#define MAX_ARGS	3

#define QUEUE_BLOCK	16
#define QUEUE_DEPTH	4	/* in blocks */
#define QUEUE_VALUE	(16 << 10)

static const char *name;
static int fd;

static void await_counter(const char *key, uint64_t at_least)
{
	double start = now();

	while (counter_read(fd, key) < at_least)
		if (!keep_polling(start))
			die("'%s' does not reach %" PRIu64, key, at_least);
}

/* Makes two hosts start together. */
static void meet(void)
{
	counter_increment(fd, "hosts");
	await_counter("hosts", 2);
}

/* Two hosts' shares interleave, so they meet in every leaf. */
static struct records share(const uint64_t *args)
{
	return (struct records){
		.first = args[0], .nr = args[1], .version = args[2], .stride = 2, .value_len = 40,
	};
}

static void put(const uint64_t *args)
{
	struct records set = share(args);

	records_put(fd, &set);
}

static void get(const uint64_t *args)
{
	struct records set = share(args);

	records_get(fd, &set);
}

static void get_cost(const uint64_t *args)
{
	struct meter meter;

	get(args);
	meter = meter_start(fd);
	get(args);
	printf("%" PRIu64 "\n", meter_read(&meter, YONDER_STAT_VERBS));
}

/* Builds a share, takes it down and builds it again, counting its steps in one shared key. */
static void contend(const uint64_t *args)
{
	struct records set = share(args);
	uint64_t pass, i;

	meet();
	for (pass = 0; pass < 3; pass++) {
		for (i = 0; i < set.nr; i += 50) {
			struct records some = records_slice(&set, i, 50);

			records_try(fd, &some, pass == 1 ? YONDER_OP_DELETE : YONDER_OP_INSERT, 0);
			counter_increment(fd, "steps");
		}
	}
}

/* Counts in a shared key for so many seconds, and prints how many it added. */
static void quarrel(const uint64_t *args)
{
	double start = now();
	uint64_t count;

	meet();
	for (count = 0; now() - start < args[0] || !count; count++)
		counter_increment(fd, "steps");
	printf("%" PRIu64 "\n", count);
}

/* Puts to a shared key for so many seconds, and prints how often. */
static void hammer(const uint64_t *args)
{
	uint64_t count;
	double start;

	meet();
	start = now();
	for (count = 0; now() - start < args[0]; count++)
		must(yonder_put(fd, "hot", 3, &count, sizeof(count)));
	printf("%" PRIu64 "\n", count);
}

static void steps(const uint64_t *args)
{
	printf("%" PRIu64 "\n", counter_read(fd, "steps"));
}

static struct records queue_block(uint64_t nr)
{
	return (struct records){
		.first = nr * QUEUE_BLOCK, .nr = QUEUE_BLOCK, .value_len = QUEUE_VALUE,
	};
}

/* Prints the most that the index ever took from its servers. */
static void produce(const uint64_t *args)
{
	uint64_t nr, most = 0;

	for (nr = 0; nr < args[0]; nr++) {
		struct records block = queue_block(nr);
		uint64_t bytes;

		if (nr >= QUEUE_DEPTH)
			await_counter("consumed", nr - QUEUE_DEPTH + 1);
		records_put(fd, &block);
		counter_increment(fd, "produced");
		bytes = index_stat(name).segment_bytes;
		if (bytes > most)
			most = bytes;
	}
	printf("%" PRIu64 "\n", most);
}

static void consume(const uint64_t *args)
{
	uint64_t nr;

	for (nr = 0; nr < args[0]; nr++) {
		struct records block = queue_block(nr), first = records_slice(&block, 0, 1);

		await_counter("produced", nr + 1);
		records_get(fd, &first);
		records_delete(fd, &block);
		counter_increment(fd, "consumed");
	}
}

/* Puts until the pool is full. Returns the records up to the first that was refused. */
static struct records fill(struct records set)
{
	struct records batch = records_slice(&set, 0, 64), one;

	while (records_try(fd, &batch, YONDER_OP_PUT, -ENOSPC) == batch.nr)
		batch.first += batch.nr;

	one = records_slice(&batch, 0, 1);
	while (records_try(fd, &one, YONDER_OP_PUT, -ENOSPC))
		one.first++;
	if (!strstr(yonder_error(), "full"))
		die("a full pool gives '%s'", yonder_error());

	/* An overwrite needs room too, so the last batch may have placed this one and more. */
	batch = records_slice(&one, 0, batch.nr);
	records_try(fd, &batch, YONDER_OP_DELETE, -ENOENT);
	set.nr = one.first;
	return set;
}

/* Overflows the pool with records of these sizes, recovers, and prints how many fitted. */
static void overflow(const uint64_t *args)
{
	struct records set = { .key_len = args[0], .value_len = args[1], .scattered = true };
	static const char huge[YONDER_VALUE_MAX];
	char key[YONDER_KEY_MAX];
	struct records again;

	set = fill(set);
	if (yonder_put(fd, key, record_key(&set, 0, key), huge, sizeof(huge)) != -ENOSPC)
		die("a full pool took 1 MiB more");
	if (index_check(fd).records != set.nr)
		die("a refused put has changed the index");
	records_get(fd, &set);

	records_delete(fd, &set);
	again = records_slice(&set, set.nr, set.nr / 2);
	records_put(fd, &again);
	records_get(fd, &again);
	printf("%" PRIu64 "\n", set.nr);
}

static void check(const uint64_t *args)
{
	printf("%llu\n", index_check(fd).records);
}

static void lease(const uint64_t *args)
{
	static const char *const modes[] = { "none", "shared", "read", "exclusive" };

	puts(modes[index_lease(name)]);
}

static void recalls(const uint64_t *args)
{
	struct meter ever = { .fd = fd };

	printf("%" PRIu64 "\n", meter_read(&ever, YONDER_STAT_RECALLS));
}

/* Leases the keys of the numbers from the first argument up to the second. */
static void own(const uint64_t *args)
{
	char from[8], to[8];
	struct yonder_range range = { .from = from, .from_len = 8, .to = to, .to_len = 8 };

	yonder_key_from_u64(from, args[0]);
	yonder_key_from_u64(to, args[1]);
	must(yonder_set_lease(fd, &range, YONDER_LEASE_EXCLUSIVE));
}

static const struct role {
	const char *name;
	int nr_args;
	void (*play)(const uint64_t *args);
} roles[] = {
	{ "put", 3, put },		/* FIRST NR VERSION */
	{ "get", 3, get },
	{ "get-cost", 3, get_cost },
	{ "contend", 3, contend },
	{ "quarrel", 1, quarrel },	/* SECONDS */
	{ "hammer", 1, hammer },	/* SECONDS */
	{ "produce", 1, produce },	/* BLOCKS */
	{ "consume", 1, consume },
	{ "overflow", 2, overflow },	/* KEY_LEN VALUE_LEN */
	{ "own", 2, own },		/* FROM TO */
	{ "steps", 0, steps },
	{ "check", 0, check },
	{ "lease", 0, lease },
	{ "recalls", 0, recalls },
	{},
};

int main(int argc, char **argv)
{
	const struct role *role = roles;
	uint64_t args[MAX_ARGS];
	int i;

	while (role->name && (argc != 3 + role->nr_args || strcmp(argv[2], role->name) != 0))
		role++;
	if (!role->name)
		die("usage: workload INDEX ROLE [NUMBER...]");
	for (i = 0; i < role->nr_args; i++)
		args[i] = strtoull(argv[3 + i], NULL, 0);

	name = argv[1];
	fd = must(yonder_open(name, YONDER_OPEN_WRITE));
	role->play(args);
	must(yonder_close(fd));
	return 0;
}
