// SPDX-License-Identifier: GPL-2.0-only
/* yonder bench: YCSB on an index, from one host or from many */
#include <errno.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench_load.h"
#include "cli.h"
#include "clock.h"
#include "ycsb/plan.h"

#define HOSTS_MAX		4096
#define PARTITION_RECORDS_MIN	1000
#define BARRIER_SUFFIX		".sync"
#define BARRIER_POLL_US		1000

enum mode {
	MODE_SHARED,
	MODE_LEASED,
	MODE_WRITE_BACK,
	MODE_AUTO,	/* takes no lease, and leaves that to the index's policy */
};

static const char *const mode_names[] = { "shared", "leased", "write-back", "auto" };

static struct {
	struct plan plan;
	enum mode mode;
	char name[2 * YONDER_NAME_MAX];
	int fd;
	int barrier_fd;
	double barrier_seconds;
	bool temporary, leased, sorted;
} bench;

static const char *store_connect(void **connection)
{
	int *fd = allocate(1, sizeof(*fd));

	*connection = fd;
	*fd = yonder_open(bench.name, YONDER_OPEN_WRITE);
	return *fd < 0 ? yonder_error() : NULL;
}

/* Held-back writes belong to a descriptor, so in that mode the threads share one. */
static const char *store_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	int fd = bench.mode == MODE_WRITE_BACK ? bench.fd : *(int *)connection;

	return yonder_submit(fd, ops, nr) ? yonder_error() : NULL;
}

static const char *store_explain(const struct yonder_op *op)
{
	return yonder_op_status(op) ? yonder_error() : NULL;
}

static const char *store_sync(void *connection)
{
	if (bench.mode == MODE_WRITE_BACK && yonder_sync(bench.fd))
		return yonder_error();
	return yonder_apply_log(*(int *)connection) ? yonder_error() : NULL;
}

static void store_disconnect(void *connection)
{
	must(yonder_close(*(int *)connection));
	free(connection);
}

static const struct ycsb_store store = {
	store_connect, store_submit, store_sync, store_disconnect, store_explain
};

/* Returns how many had arrived before. */
static uint64_t barrier_arrive(void)
{
	char old[8] = {}, new[8];
	int err = yonder_insert(bench.barrier_fd, "n", 1, old, 8);

	must(err == -EEXIST ? 0 : err);
	do {
		must(yonder_get(bench.barrier_fd, "n", 1, old, 8, NULL));
		yonder_key_from_u64(new, yonder_key_to_u64(old) + 1);
		err = yonder_cas(bench.barrier_fd, "n", 1, old, 8, new, 8);
	} while (err == -ESTALE);
	must(err);
	return yonder_key_to_u64(old);
}

/* Hosts count their arrivals in an index of its own, and go on at each multiple of their number. */
static void barrier(void)
{
	uint64_t deadline = now_ns() + (uint64_t)(bench.barrier_seconds * NS_PER_SEC), goal;
	uint32_t hosts = bench.plan.workload.hosts;
	char count[8];

	if (hosts == 1)
		return;
	for (goal = (barrier_arrive() / hosts + 1) * hosts;; usleep(BARRIER_POLL_US)) {
		must(yonder_get(bench.barrier_fd, "n", 1, count, 8, NULL));
		if (yonder_key_to_u64(count) >= goal)
			return;
		if (now_ns() > deadline || driver_is_interrupted())
			die(EXIT_TROUBLE,
			    "%u of %u hosts did not come; run 'yonder index drop %s%s' before you try again",
			    (uint32_t)(goal - yonder_key_to_u64(count)), hosts, bench.name,
			    BARRIER_SUFFIX);
	}
}

static bool takes_lease(void)
{
	return bench.mode == MODE_LEASED || bench.mode == MODE_WRITE_BACK;
}

static int set_lease(enum yonder_lease_mode mode)
{
	const struct workload *workload = &bench.plan.workload;
	char from[8], to[8];
	struct yonder_range range = {
		.from = from, .from_len = workload->host ? sizeof(from) : 0,
		.to = to, .to_len = workload->host + 1 < workload->hosts ? sizeof(to) : 0,
	};

	yonder_key_from_u64(from, workload_boundary(workload, workload->host));
	yonder_key_from_u64(to, workload_boundary(workload, workload->host + 1));
	return yonder_set_lease(bench.fd, &range, mode);
}

static void clean_up(void)
{
	if (bench.temporary ? yonder_object_drop(bench.name, YONDER_KIND_INDEX) :
			      bench.leased && set_lease(YONDER_LEASE_NONE))
		complain("cannot clean up: %s", yonder_error());
	bench.temporary = false;
	bench.leased = false;
}

static void create_if_missing(const char *name, enum yonder_lease_policy policy)
{
	int err = yonder_index_create(name, NULL, policy);

	must(err == -EEXIST ? 0 : err);
}

static void open_index(const struct args *args)
{
	const char *name = arg_string(args, "index");
	struct yonder_object_info info;

	if (name)
		snprintf(bench.name, sizeof(bench.name), "%s", name);
	else
		snprintf(bench.name, sizeof(bench.name), "ycsb-%.16s",
			 text_id(permute(now_ns() ^ (uint64_t)getpid() << 40, 64)).text);

	/* With manual leases, one loaded index can serve every other mode. */
	if (bench.plan.phase != PHASE_RUN)
		create_if_missing(bench.name, bench.mode == MODE_AUTO ? YONDER_LEASES_AUTO :
									YONDER_LEASES_MANUAL);
	bench.temporary = !name;
	atexit(clean_up);

	must(yonder_object_stat(bench.name, YONDER_KIND_INDEX, &info));
	if (bench.mode == MODE_SHARED && info.lease_policy == YONDER_LEASES_AUTO)
		die(EXIT_TROUBLE, "'%s' hands out leases unasked, so it cannot show shared mode",
		    bench.name);
	bench.fd = must(yonder_open(bench.name, YONDER_OPEN_WRITE |
				    (bench.mode == MODE_WRITE_BACK ? YONDER_OPEN_WRITE_BACK : 0)));
	if (takes_lease())
		must(set_lease(YONDER_LEASE_EXCLUSIVE));
	bench.leased = takes_lease();
}

static void open_barrier(void)
{
	char name[sizeof(bench.name) + sizeof(BARRIER_SUFFIX)];

	snprintf(name, sizeof(name), "%s%s", bench.name, BARRIER_SUFFIX);
	create_if_missing(name, YONDER_LEASES_OFF);
	bench.barrier_fd = must(yonder_open(name, YONDER_OPEN_WRITE));
}

static void parse_host(const struct args *args, struct workload *workload)
{
	const char *text = arg_string(args, "host") ?: "1/1";
	unsigned long host, hosts = 0;
	char *end;

	host = strtoul(text, &end, 10);
	if (*end == '/')
		hosts = strtoul(end + 1, &end, 10);
	if (*end || !host || host > hosts || hosts > HOSTS_MAX)
		usage_error(args, "--host takes I/N, where I is from 1 to N, not '%s'", text);
	workload->host = host - 1;
	workload->hosts = hosts;
	workload->partitioned = hosts > 1 && takes_lease();
	if (workload->partitioned &&
	    (workload->key_size < 8 ||
	     MIN(workload->records, workload->ranks) < PARTITION_RECORDS_MIN * hosts))
		usage_error(args, "hosts with a lease each need 8-byte keys and %d records each",
			    PARTITION_RECORDS_MIN);
}

static void parse(const struct args *args)
{
	plan_parse(args, &bench.plan);
	bench.mode = arg_choice(args, "mode", MODE_LEASED);
	bench.sorted = arg_choice(args, "load", 0);
	bench.barrier_seconds = arg_real(args, "wait", 1e6, 3600);
	parse_host(args, &bench.plan.workload);
	if (!arg_flag(args, "index") && (bench.plan.phase != PHASE_BOTH || arg_flag(args, "host")))
		usage_error(args, "--phase and --host need an --index that stays");
}

static bool load(struct driver *driver, struct result *result)
{
	if (bench.sorted)
		return bench_load_sorted(&bench.plan.workload, bench.fd, result);
	return driver_load(driver, result);
}

/* Runs a phase once every host is ready for it, and gives what it alone cost. */
static void measure(bool (*phase)(struct driver *driver, struct result *result),
		    struct driver *driver, struct result *result, struct yonder_stats *cost)
{
	struct yonder_stats before;

	barrier();
	must(yonder_get_stats(bench.fd, &before));
	result_check(phase(driver, result), result);
	must(yonder_get_stats(bench.fd, cost));
	for (int i = 0; i < YONDER_STAT_SLOTS; i++)
		cost->counter[i] -= before.counter[i];
}

static void add_cost(json_object *report, const struct yonder_stats *cost, uint64_t nr_ops)
{
	const __u64 *counter = cost->counter;
	uint64_t bytes = counter[YONDER_STAT_BYTES_READ] + counter[YONDER_STAT_BYTES_WRITTEN];
	json_object *counters = json_new();
	double ops = (double)(nr_ops ?: 1);

	json_add_real(report, "round_trips_per_op", (double)counter[YONDER_STAT_ROUND_TRIPS] / ops);
	json_add_real(report, "verbs_per_op", (double)counter[YONDER_STAT_VERBS] / ops);
	json_add_real(report, "bytes_per_op", (double)bytes / ops);
	json_add_real(report, "atomics_per_op", (double)counter[YONDER_STAT_ATOMICS] / ops);
	for (unsigned int i = 0; yonder_counter_name(i); i++)
		json_add_count(counters, yonder_counter_name(i), counter[i]);
	json_add(report, "counters", counters);
}

static uint64_t remote_bytes(void)
{
	struct yonder_object_info info;

	must(yonder_object_stat(bench.name, YONDER_KIND_INDEX, &info));
	return info.remote_bytes;
}

static int bench_ycsb(const struct args *args)
{
	const struct plan *plan = &bench.plan;
	static struct result result;
	struct yonder_stats cost = {};
	struct driver *driver;
	uint64_t loaded_bytes = 0;
	json_object *report;

	parse(args);
	driver_catch_signals();
	open_index(args);
	if (plan->workload.hosts > 1)
		open_barrier();
	driver = driver_start(plan, &store);

	if (plan->phase != PHASE_RUN) {
		measure(load, driver, &result, &cost);
		barrier();
		loaded_bytes = remote_bytes();
	}
	if (plan->phase != PHASE_LOAD) {
		result_check(driver_warm_up(driver, &result), &result);
		measure(driver_run, driver, &result, &cost);
	}
	driver_stop(driver);
	clean_up();

	report = report_new(plan, &result);
	json_add_text(report, "mode", mode_names[bench.mode]);
	add_cost(report, &cost, result.ops);
	if (loaded_bytes)
		json_add_real(report, "remote_bytes_per_record",
			      (double)loaded_bytes / (double)plan->workload.records);
	report_print(args, report, &result);
	return EXIT_DONE;
}

static uint64_t count_of(json_object *object, const char *name)
{
	return json_object_get_uint64(json_object_object_get(object, name));
}

static json_object *read_report(const char *path)
{
	json_object *report = json_object_from_file(path);

	if (access(path, R_OK))
		die(EXIT_TROUBLE, "cannot read %s: %s", path, strerror(errno));
	if (!json_object_is_type(json_object_object_get(report, "histogram_ns"), json_type_object))
		die(EXIT_TROUBLE, "%s is not from 'yonder bench ycsb --json'", path);
	return report;
}

static void check_alike(json_object *first, json_object *other, const char *path)
{
	static const char *const settings[] = { "workload", "dist", "theta", "read_ratio", "mode",
						"batch", "records", "key_size", "value_size" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (!json_object_equal(json_object_object_get(first, settings[i]),
				       json_object_object_get(other, settings[i])))
			die(EXIT_TROUBLE, "%s differs from the first in its %s", path, settings[i]);
}

static void add_report(struct result *sum, struct yonder_stats *cost, json_object *report)
{
	json_object *counters = json_object_object_get(report, "counters");
	struct json_object_iter bucket;

	sum->ops += count_of(report, "ops");
	sum->ns = MAX(sum->ns, count_of(report, "elapsed_ns"));
	json_object_object_foreachC(json_object_object_get(report, "histogram_ns"), bucket)
		histogram_add(&sum->latency, strtoull(bucket.key, NULL, 10),
			      json_object_get_uint64(bucket.val));
	for (unsigned int i = 0; yonder_counter_name(i); i++)
		cost->counter[i] += count_of(counters, yonder_counter_name(i));
}

static int bench_merge(const struct args *args)
{
	json_object *merged = read_report(args->operand[0]);
	uint64_t threads = count_of(merged, "threads");
	struct yonder_stats cost = {};
	static struct result sum;

	add_report(&sum, &cost, merged);
	for (int i = 1; i < args->nr_operands; i++) {
		json_object *report = read_report(args->operand[i]);

		check_alike(merged, report, args->operand[i]);
		add_report(&sum, &cost, report);
		threads += count_of(report, "threads");
		json_object_put(report);
	}
	json_object_object_del(merged, "records_per_scan");
	json_add_count(merged, "threads", threads);
	json_add_count(merged, "hosts_merged", args->nr_operands);
	report_add_timing(merged, &sum);
	add_cost(merged, &cost, sum.ops);
	report_print(args, merged, &sum);
	return EXIT_DONE;
}

const struct command bench_commands[] = {
	{
		.name = "bench ycsb",
		.operands = "",
		.summary = "run a YCSB workload, check each answer, and show speed and cost",
		.example = "--workload b --records 1M --duration 10 --threads 4",
		.options = PLAN_OPTIONS({ "mode", "shared|leased|write-back|auto", "(leased)" },
					{ "load", "random|sorted", "puts or full leaves (random)" },
					{ "index", "NAME", "to use and keep (a temporary one)" },
					{ "host", "I/N", "be host I of N, which start together" },
					{ "wait", "SECONDS", "for the other hosts (3600)" },
					OPTION_JSON),
		.run = bench_ycsb,
	}, {
		.name = "bench merge",
		.operands = "FILE...",
		.summary = "add up the JSON results of hosts that ran together",
		.example = "host1.json host2.json",
		.options = OPTIONS(OPTION_JSON),
		.run = bench_merge,
	},
	{}
};
