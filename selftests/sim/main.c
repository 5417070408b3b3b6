// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs seeds. A failure ends its process, so a worker runs them, and the parent
 * starts another after the one that failed.
 */
#include <err.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "world.h"

#define TEST_SEEDS	3000
#define SOAK_SEEDS	100000
#define COUNTERS_MAX	256
#define SEED_CPU_SECONDS	60

/* What outlives a worker. */
struct progress {
	u64 seed;
	u64 counts[COUNTERS_MAX];
};

#define for_each_counter(counter) \
	for (struct counter *counter = __start_tally; counter < __stop_tally; counter++)

static const char *history_path;
static struct progress *progress;

const char *__asan_default_options(void)
{
	return "quarantine_size_mb=32:malloc_context_size=6:allocator_release_to_os_interval_ms=-1";
}

static void run_seed(u64 seed)
{
	struct itimerval limit = { .it_value.tv_sec = SEED_CPU_SECONDS };
	size_t before = __sanitizer_get_current_allocated_bytes(), after;

	setitimer(ITIMER_VIRTUAL, &limit, NULL);
	world_run(seed, history_path);
	after = __sanitizer_get_current_allocated_bytes();
	if (after > before && __lsan_do_recoverable_leak_check())
		fail("%zu bytes were not freed", after - before);
}

static void __noreturn work(u64 end)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (; progress->seed < end; progress->seed++) {
		run_seed(progress->seed);
		for_each_counter(counter) {
			progress->counts[counter - __start_tally] += counter->count;
			counter->count = 0;
		}
	}
	_exit(0);
}

/* Returns how many failed. */
static u64 run_seeds(u64 first, u64 count, u64 failures_max)
{
	u64 failures = 0;
	int status;

	for (progress->seed = first; progress->seed < first + count && failures < failures_max;) {
		pid_t worker = fork();

		if (!worker)
			work(first + count);
		if (worker < 0 || waitpid(worker, &status, 0) < 0)
			err(3, "cannot run a worker");
		if (!status)
			break;
		if (WIFSIGNALED(status))
			printf("FAILED: %s\n", strsignal(WTERMSIG(status)));
		printf("# seed %llu failed; `sim -t` traces it\n", progress->seed);
		progress->seed++;
		failures++;
	}
	return failures;
}

static int compare_counters(const void *a, const void *b)
{
	return strcmp(((const struct counter *)a)->name, ((const struct counter *)b)->name);
}

/* Returns whether all of it has happened. */
static bool print_tally(void)
{
	bool reached = true;

	for_each_counter(counter)
		counter->count = progress->counts[counter - __start_tally];
	qsort(__start_tally, __stop_tally - __start_tally, sizeof(*__start_tally),
	      compare_counters);
	for_each_counter(counter) {
		if (counter + 1 < __stop_tally && !compare_counters(counter, counter + 1)) {
			counter[1].count += counter->count;
			continue;
		}
		printf("# %-34s %llu\n", counter->name, counter->count);
		reached &= counter->count > 0;
	}
	return reached;
}

static int run_test(void)
{
	u64 count = getenv("YONDER_SOAK") ? SOAK_SEEDS : TEST_SEEDS;
	bool passed, reached;

	puts("1..2");
	passed = !run_seeds(1, count, 3);
	printf("%sok 1 seeds 1 to %llu keep every promise\n", passed ? "" : "not ", count);
	reached = print_tally();
	printf("%sok 2 they reach every case that is counted\n", reached ? "" : "not ");
	return !passed || !reached;
}

static void __noreturn refuse_arguments(void)
{
	errx(2, "usage: sim [-t] [-k] [-o HISTORY] [SEED [COUNT]]\n"
		"  -t  trace every verb\n"
		"  -k  keep going after a seed has failed\n"
		"  -o  write the history to a file");
}

static u64 parse_number(const char *text)
{
	char *end;
	u64 number = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end)
		refuse_arguments();
	return number;
}

int main(int argc, char **argv)
{
	static char line[4096];
	u64 failures_max = 1, failures, first, count;
	int option;

	while ((option = getopt(argc, argv, "tko:")) != -1) {
		if (option == 't')
			tracing = true;
		else if (option == 'k')
			failures_max = U64_MAX;
		else if (option == 'o')
			history_path = optarg;
		else
			refuse_arguments();
	}
	setvbuf(stdout, line, _IOLBF, sizeof(line));
	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (progress == MAP_FAILED)
		err(3, "mmap");
	if (argc == 1)
		return run_test();
	if (optind == argc || optind + 2 < argc)
		refuse_arguments();
	first = parse_number(argv[optind]);
	count = optind + 1 < argc ? parse_number(argv[optind + 1]) : 1;
	failures = run_seeds(first, count, failures_max);
	if (count > 1 && failures < failures_max)
		print_tally();
	printf("%llu seeds, %llu failed\n", progress->seed - first, failures);
	return !!failures;
}
