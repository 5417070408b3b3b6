// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <stdlib.h>

#include "../clock.h"
#include "plan.h"

#define DEFAULT_COUNT	100000
#define THREADS_MAX	1024
#define SCAN_MAX	1000000
#define THETA_MAX	2
#define DURATION_MAX	1e6

/* Consumes "N" or "N-M". */
static bool take_span(const char **text, unsigned long *least, unsigned long *most)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	*least = strtoul(*text, &end, 10);
	*most = *least;
	if (end[0] == '-' && isdigit((unsigned char)end[1]))
		*most = strtoul(end + 1, &end, 10);
	*text = end;
	return *least <= *most;
}

static void parse_cpus(const struct args *args, cpu_set_t *cpus)
{
	const char *text = arg_string(args, "cpus");
	unsigned long cpu, last;
	cpu_set_t allowed;

	if (!text)
		return;
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		die(EXIT_TROUBLE, "cannot pin threads on a machine of over %d CPUs", CPU_SETSIZE);
	do {
		if (!take_span(&text, &cpu, &last) || (*text && *text != ','))
			usage_error(args, "--cpus takes a list such as 0-7,16");
		for (; cpu <= last; cpu++) {
			if (!CPU_ISSET(cpu, &allowed))
				usage_error(args, "--cpus: this process has no CPU %lu", cpu);
			CPU_SET(cpu, cpus);
		}
	} while (*text++);
}

static void parse_scan_length(const struct args *args, struct workload *workload)
{
	const char *text = arg_string(args, "scan-length") ?: "1-100";
	unsigned long least, most;

	if (!take_span(&text, &least, &most) || *text || !least || most > SCAN_MAX)
		usage_error(args, "--scan-length takes N or N-M, from 1 to %d", SCAN_MAX);
	workload->scan_least = least;
	workload->scan_most = most;
}

static void parse_workload(const struct args *args, struct workload *workload)
{
	workload->mix = arg_choice(args, "workload", MIX_A);
	workload->uniform = arg_choice(args, "dist", 0);
	workload->theta = arg_real(args, "theta", THETA_MAX, 0.99);
	workload->read_ratio = arg_real(args, "read-ratio", 1, mix_read_ratio(workload->mix));
	workload->records = arg_number(args, "records", 1, ZIPF_RANKS_MAX, DEFAULT_COUNT);
	workload->ranks = arg_number(args, "ranks", 1, ZIPF_RANKS_MAX, workload->records);
	workload->seed = arg_number(args, "seed", 0, UINT64_MAX, 0);
	workload->key_size = arg_number(args, "key-size", 1, YONDER_KEY_MAX, 8);
	workload->value_size = arg_size(args, "value-size", YONDER_VALUE_MAX, 8);
	workload->threads = arg_number(args, "threads", 1, THREADS_MAX, 1);
	workload->hosts = 1;
	parse_scan_length(args, workload);

	if (workload->mix == MIX_APPEND && workload->key_size < 8)
		usage_error(args, "--workload append needs keys of 8 bytes or more");
	if (workload->mix == MIX_DELETE && workload->read_ratio)
		usage_error(args, "--workload delete takes no --read-ratio");
	if (workload->key_size < 8 && workload->records > 1ULL << 8 * workload->key_size)
		usage_error(args, "--key-size %u allows only %llu records", workload->key_size,
			    1ULL << 8 * workload->key_size);
}

void plan_parse(const struct args *args, struct plan *plan)
{
	*plan = (struct plan){
		.phase = arg_choice(args, "phase", PHASE_BOTH),
		.batch = arg_number(args, "batch", 1, YONDER_BATCH_MAX, 64),
		.read_all = arg_flag(args, "read-all"),
		.pause = arg_flag(args, "pause"),
		.warmup_ops = arg_number(args, "warmup", 0, INT64_MAX, 0),
		.duration_ns = (uint64_t)(arg_real(args, "duration", DURATION_MAX, 0) * NS_PER_SEC),
	};
	plan->ops = arg_number(args, "ops", 1, INT64_MAX, plan->duration_ns ? 0 : DEFAULT_COUNT);
	parse_workload(args, &plan->workload);
	parse_cpus(args, &plan->cpus);
}

void result_check(bool succeeded, const struct result *result)
{
	if (!succeeded)
		die(result->wrong ? EXIT_NEGATIVE : EXIT_TROUBLE, "%s", result->error);
}

void report_add_timing(json_object *report, const struct result *result)
{
	double seconds = (double)result->ns / NS_PER_SEC;

	json_add_count(report, "ops", result->ops);
	json_add_count(report, "elapsed_ns", result->ns);
	json_add_real(report, "seconds", seconds);
	json_add_real(report, "ops_per_sec", result->ns ? (double)result->ops / seconds : 0);
	json_add_real(report, "p50_us", (double)histogram_quantile(&result->latency, 0.5) / 1e3);
	json_add_real(report, "p99_us", (double)histogram_quantile(&result->latency, 0.99) / 1e3);
	json_add_real(report, "p999_us", (double)histogram_quantile(&result->latency, 0.999) / 1e3);
}

json_object *report_new(const struct plan *plan, const struct result *result)
{
	const struct workload *workload = &plan->workload;
	json_object *report = json_new();

	json_add_text(report, "workload",
		      plan->phase == PHASE_LOAD ? "load" : mix_name(workload->mix));
	if (plan->phase != PHASE_LOAD) {
		json_add_text(report, "dist", workload->uniform ? "uniform" : "zipf");
		json_add_real(report, "theta", workload->uniform ? 0 : workload->theta);
		json_add_real(report, "read_ratio", workload->read_ratio);
		json_add_count(report, "batch", plan->batch);
	}
	json_add_count(report, "records", workload->records);
	json_add_count(report, "key_size", workload->key_size);
	json_add_count(report, "value_size", workload->value_size);
	json_add_count(report, "threads", workload->threads);
	report_add_timing(report, result);
	if (result->scans)
		json_add_real(report, "records_per_scan",
			      (double)result->scanned / (double)result->scans);
	return report;
}

static json_object *describe_histogram(const struct histogram *histogram)
{
	json_object *object = json_new();
	char name[32];

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (!histogram->count[i])
			continue;
		snprintf(name, sizeof(name), "%llu", (unsigned long long)histogram_value(i));
		json_add_count(object, name, histogram->count[i]);
	}
	return object;
}

void report_print(const struct args *args, json_object *report, const struct result *result)
{
	static const struct column fields[] = {
		{ "workload", "workload" },
		{ "keys", "dist" },
		{ "mode", "mode" },
		{ "records", "records" },
		{ "hosts merged", "hosts_merged" },
		{ "threads", "threads" },
		{ "batch", "batch" },
		{ "operations", "ops" },
		{ "seconds", "seconds" },
		{ "throughput, ops/s", "ops_per_sec" },
		{ "p50 latency, us", "p50_us" },
		{ "p99 latency, us", "p99_us" },
		{ "records/scan", "records_per_scan" },
		{ "round trips/op", "round_trips_per_op" },
		{ "verbs/op", "verbs_per_op" },
		{ "bytes/op", "bytes_per_op" },
		{ "remote bytes/record", "remote_bytes_per_record" },
		{}
	};

	json_add(report, "histogram_ns", describe_histogram(&result->latency));
	if (arg_flag(args, "json"))
		output_json(report);
	else
		output_fields(report, fields);
	json_object_put(report);
}
