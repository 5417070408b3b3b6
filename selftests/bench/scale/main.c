// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prints a line of JSON for each setting given or, with none, tests a few small
 * ones. Each runs in a process of its own, forked from one that has loaded the index
 * on the same servers.
 */
#include <err.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scale.h"

#define SETTINGS_MAX	256

static const char *const lock_names[] = { "host", "served" };
static const char *const mode_names[] = { "shared", "leased", "unlogged" };

static struct shared {
	u64 records;
	u64 bytes;		/* of the index, once loaded */
	u32 nr;
	struct setting settings[SETTINGS_MAX];
	struct outcome outcomes[SETTINGS_MAX];
} *shared;

/* Returns true in the child. The parent waits for it, and shares its failure. */
static bool in_child(void)
{
	pid_t child;
	int status;

	fflush(stdout);
	child = fork();
	if (!child)
		return true;
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(3, "cannot fork");
	if (WIFSIGNALED(status))
		errx(3, "%s", strsignal(WTERMSIG(status)));
	if (status)
		exit(WEXITSTATUS(status));
	return false;
}

/* Its hosts and servers are still running, so it would fail a check for leaks. */
static void __noreturn end_child(void)
{
	fflush(stdout);
	_exit(0);
}

static double per_op(const struct outcome *outcome, u64 count)
{
	return (double)count / (double)outcome->ops;
}

static double counted(const struct outcome *outcome, enum yonder_counter counter)
{
	return per_op(outcome, outcome->counters[counter]);
}

struct ceiling {
	double ops_per_sec;
	const char *limit;
};

/* The rate at which the first part would be busy all the time, if the counts stayed as they are. */
static struct ceiling ceiling_of(const struct outcome *outcome)
{
	const struct {
		const char *name;
		u64 count;
		u64 per_sec;
	} parts[] = {
		{ "server verbs", outcome->server_verbs, NIC_VERBS_PER_SEC },
		{ "server atomics", outcome->server_atomics, NIC_ATOMICS_PER_SEC },
		{ "server link", outcome->server_bytes, NIC_BITS_PER_SEC / BITS_PER_BYTE },
		{ "server thread", outcome->server_thread_ns, NSEC_PER_SEC },
		{ "lock word", outcome->word_atomics, WORD_ATOMICS_PER_SEC },
		{ "host verbs", outcome->host_verbs, NIC_VERBS_PER_SEC },
		{ "host link", outcome->host_bytes, NIC_BITS_PER_SEC / BITS_PER_BYTE },
	};
	struct ceiling ceiling = {};

	for (u32 i = 0; i < ARRAY_SIZE(parts); i++) {
		double rate = (double)parts[i].per_sec / per_op(outcome, parts[i].count ?: 1);

		if (!i || rate < ceiling.ops_per_sec)
			ceiling = (struct ceiling){ rate, parts[i].name };
	}
	return ceiling;
}

static double rate_of(const struct outcome *outcome)
{
	return (double)outcome->ops * NSEC_PER_SEC / (double)outcome->ns;
}

static void print_outcome(const struct setting *setting, const struct outcome *outcome)
{
	struct ceiling ceiling = ceiling_of(outcome);
	const struct {
		const char *name;
		double figure;
	} figures[] = {
		{ "bytes_per_record", (double)shared->bytes / (double)shared->records },
		{ "ops_per_sec", rate_of(outcome) },
		{ "ceiling", ceiling.ops_per_sec },
		{ "p99_us", (double)outcome->p99_ns / NSEC_PER_USEC },
		{ "least_host", per_op(outcome, outcome->least_host_ops * setting->hosts) },
		{ "verbs", counted(outcome, YONDER_STAT_VERBS) },
		{ "logged", counted(outcome, YONDER_STAT_LOGGED) },
		{ "atomics", counted(outcome, YONDER_STAT_ATOMICS) },
		{ "retries", counted(outcome, YONDER_STAT_RETRIES) },
		{ "lock_waits", counted(outcome, YONDER_STAT_LOCK_WAITS) },
		{ "lock_retries", counted(outcome, YONDER_STAT_LOCK_RETRIES) },
		{ "inner_misses", counted(outcome, YONDER_STAT_INNER_MISSES) },
		{ "splits", counted(outcome, YONDER_STAT_SPLITS) },
		{ "server_verbs", per_op(outcome, outcome->server_verbs) },
		{ "server_bytes", per_op(outcome, outcome->server_bytes) },
		{ "server_thread_ns", per_op(outcome, outcome->server_thread_ns) },
		{ "word_atomics", per_op(outcome, outcome->word_atomics) },
		{ "home_messages", per_op(outcome, outcome->home_messages) },
		{ "home_messages_to_start", (double)outcome->home_messages_before },
	};

	printf("{\"simulated\": true, \"records\": %llu, \"servers\": %u, \"hosts\": %u, ",
	       shared->records, setting->servers, setting->hosts);
	printf("\"workload\": \"%c\", \"mode\": \"%s\", \"batch\": %u, \"limit\": \"%s\"",
	       setting->workload, mode_names[setting->mode], setting->batch, ceiling.limit);
	printf(", \"locks\": \"%s\", \"threads\": %u", lock_names[setting->served],
	       setting->threads);
	for (u32 i = 0; i < ARRAY_SIZE(figures); i++)
		printf(", \"%s\": %.4g", figures[i].name, figures[i].figure);
	puts("}");
}

static bool on_same_pool(const struct setting *a, const struct setting *b)
{
	return a->servers == b->servers && a->served == b->served;
}

static void run_on(const struct setting *pool, bool print)
{
	shared->bytes = index_load(pool->servers, pool->served);
	for (u32 i = 0; i < shared->nr; i++) {
		if (!on_same_pool(&shared->settings[i], pool) || !in_child())
			continue;
		index_run(&shared->settings[i], &shared->outcomes[i]);
		if (print)
			print_outcome(&shared->settings[i], &shared->outcomes[i]);
		end_child();
	}
}

static void run_all(bool print)
{
	records_make(shared->records);
	for (u32 i = 0; i < shared->nr; i++) {
		if (!shared->outcomes[i].ops && in_child()) {
			run_on(&shared->settings[i], print);
			end_child();
		}
	}
}

static void __noreturn refuse_arguments(void)
{
	errx(2, "usage: scale [RECORDS SERVERS:LOCKS:HOSTS:WORKLOAD:MODE:BATCH:OPS[:THREADS]...]\n"
		"  SERVERS   1 to %d\n"
		"  LOCKS     served or host\n"
		"  HOSTS     1 to %d\n"
		"  WORKLOAD  a to e, as in YCSB; u for a with uniform keys; i for inserts alone\n"
		"  MODE      shared; leased; or unlogged, which is leased with no write log\n"
		"  OPS       to count, over all hosts\n"
		"  THREADS   of each host: 1 to %d, the default", SERVERS_MAX, HOSTS_MAX, THREADS);
}

static u64 take_number(char **text, u64 least, u64 most)
{
	char *field = strsep(text, ":"), *end;
	u64 number = field ? strtoull(field, &end, 10) : 0;

	if (number < least || number > most || *end)
		refuse_arguments();
	return number;
}

static u32 take_word(char **text, const char *const *words, u32 nr)
{
	const char *field = strsep(text, ":");

	for (u32 i = 0; field && i < nr; i++)
		if (!strcmp(field, words[i]))
			return i;
	refuse_arguments();
}

static const struct outcome *plan(const char *description)
{
	static const char *const workloads[] = { "a", "b", "c", "d", "e", "i", "u" };
	struct setting *setting = &shared->settings[shared->nr];
	char *text = strdupa(description);

	setting->servers = take_number(&text, 1, SERVERS_MAX);
	setting->served = take_word(&text, lock_names, ARRAY_SIZE(lock_names));
	setting->hosts = take_number(&text, 1, HOSTS_MAX);
	setting->workload = *workloads[take_word(&text, workloads, ARRAY_SIZE(workloads))];
	setting->mode = take_word(&text, mode_names, ARRAY_SIZE(mode_names));
	setting->batch = take_number(&text, 1, YONDER_BATCH_SLOTS_MAX);
	setting->ops = take_number(&text, 2 * YONDER_BATCH_SLOTS_MAX, U32_MAX);
	setting->threads = text ? take_number(&text, 1, THREADS) : THREADS;
	if (text)
		refuse_arguments();
	return &shared->outcomes[shared->nr++];
}

static bool all_held = true;

static void expect_at_most(const char *what, double figure, double most)
{
	static u32 number;

	printf("%sok %u %s\n# %.3f, and at most %.3f\n", figure <= most ? "" : "not ", ++number,
	       what, figure, most);
	all_held &= figure <= most;
}

static int run_test(void)
{
	const struct outcome *one = plan("8:host:1:a:shared:8:5000");
	const struct outcome *many = plan("8:host:16:a:shared:8:100000");
	const struct outcome *leased = plan("8:host:16:u:leased:8:20000");
	const struct outcome *inserts = plan("2:served:4:i:shared:8:20000");
	const struct outcome *served = plan("2:served:16:a:shared:8:20000");
	const struct outcome *alone = plan("2:served:1:u:leased:8:10000:1");
	const struct outcome *splitting = plan("8:served:16:i:shared:8:30000");
	const struct outcome *logged = plan("2:served:1:u:leased:8:20000");
	const struct outcome *unlogged = plan("2:served:1:u:unlogged:8:20000");

	shared->records = 300000;
	run_all(false);

	puts("1..14");
	expect_at_most("bytes for each record loaded",
		       (double)shared->bytes / (double)shared->records, 32);
	expect_at_most("verbs for each operation, from 1 to 16 hosts that share hot keys",
		       counted(many, YONDER_STAT_VERBS), 1.15 * counted(one, YONDER_STAT_VERBS));
	expect_at_most("their simulated time for each operation", 1 / rate_of(many) * NSEC_PER_SEC,
		       1 / rate_of(one) * NSEC_PER_SEC / 3);
	expect_at_most("how far the slowest of them is under an equal share",
		       1 - per_op(many, 16 * many->least_host_ops), 0.75);
	expect_at_most("their messages to the home", (double)many->home_messages, 0);
	expect_at_most("verbs for each operation of 16 hosts with leases",
		       counted(leased, YONDER_STAT_VERBS), 1.5);
	expect_at_most("their retries of locks", counted(leased, YONDER_STAT_LOCK_RETRIES), 0.001);
	expect_at_most("messages to the home for each insert",
		       per_op(inserts, inserts->home_messages), 0.01);
	expect_at_most("retries of served locks for each insert of 16 hosts",
		       counted(splitting, YONDER_STAT_LOCK_RETRIES), 0.25);
	expect_at_most("atomics for each operation, where locks are served",
		       counted(served, YONDER_STAT_ATOMICS), 0);
	expect_at_most("the work of the busiest server's thread there, over the time that it had",
		       (double)served->server_thread_ns / (double)served->ns, 1.2);
	expect_at_most("how far the slowest host there is under an equal share",
		       1 - per_op(served, 16 * served->least_host_ops), 0.5);
	expect_at_most("writes past the log for each operation of a thread that has all keys",
		       0.5 - counted(alone, YONDER_STAT_LOGGED), 0.05);
	expect_at_most("the time that the write log costs a host of many threads, over none",
		       rate_of(unlogged) / rate_of(logged), 1.5);
	return !all_held;
}

int main(int argc, char **argv)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	if (shared == MAP_FAILED)
		err(3, "mmap");
	if (argc == 1)
		return run_test();
	if (argc == 2 || argc - 2 > SETTINGS_MAX)
		refuse_arguments();

	shared->records = take_number(&argv[1], 1000 * HOSTS_MAX, U32_MAX);
	for (int i = 2; i < argc; i++)
		plan(argv[i]);
	run_all(true);
	return 0;
}
