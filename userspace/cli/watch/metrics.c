// SPDX-License-Identifier: GPL-2.0-only
/* yonder metrics: a sample, in the text format of Prometheus. */
#include <inttypes.h>
#include <stdlib.h>

#include "../cli.h"
#include "../clock.h"
#include "sample.h"

/* Buckets end at every other power of two, from a microsecond to 17 s. */
#define BOUND_NS_MIN	(1ULL << 10)
#define BOUND_NS_MAX	(1ULL << 34)

/* As Prometheus has it, a name that ends in "_total" is a counter's. */
struct metric {
	const char *value;	/* in the sample */
	const char *name;
	const char *help;
};

struct family {
	const char *group;
	const char *label;
	const struct metric *lists[2];
	struct metric latency;
};

static const struct metric host_metrics[] = {
	{ "cache_bytes", "cache_bytes", "Memory that the cache of all indexes takes." },
	{ "cache_limit_bytes", "cache_limit_bytes", "The most that it may take." },
	{ "objects_complete", "objects_complete", "Whether every server listed its objects." },
	{}
};

static const struct metric server_metrics[] = {
	{ "up", "up", "Whether this host is connected to it." },
	{ "capacity_bytes", "capacity_bytes", "Memory that it lends." },
	{ "used_bytes", "used_bytes", "Memory that it has given to objects." },
	{ "lanes", "lanes", "Data queue pairs from this host." },
	{ "threads", "threads", "Its threads for offloaded work." },
	{ "reconnects", "reconnects_total", "Connections after the first." },
	{ "round_trips", "round_trips_total", "Chains of verbs posted." },
	{ "verbs", "verbs_total", "One-sided verbs posted." },
	{ "bytes_read", "read_bytes_total", "Bytes read from it." },
	{ "bytes_written", "written_bytes_total", "Bytes written to it." },
	{ "calls", "calls_total", "Messages to its threads." },
	{ "requests", "requests_total", "Control requests." },
	{}
};

static const struct metric object_metrics[] = {
	{ "healthy", "healthy", "Whether all of it can be reached." },
	{ "segment_bytes", "reserved_bytes", "Memory taken from the servers." },
	{ "remote_bytes", "used_bytes", "Of that, what is in use." },
	{ "bytes_read", "read_bytes_total", "Bytes that this host's verbs read." },
	{ "bytes_written", "written_bytes_total", "Bytes that they wrote." },
	{}
};

static const struct metric index_metrics[] = {
	{ "gets", "gets_total", "Gets." },
	{ "puts", "puts_total", "Puts, inserts, replaces and swaps." },
	{ "deletes", "deletes_total", "Deletes." },
	{ "scans", "scans_total", "Scans and counts." },
	{ "round_trips", "round_trips_total", "Rounds of posting and waiting." },
	{ "verbs", "verbs_total", "One-sided verbs posted." },
	{ "atomics", "atomics_total", "Those that were atomics." },
	{ "logged", "logged_writes_total", "Writes that went to the write log." },
	{ "replayed", "replayed_keys_total", "Keys written from a log that was left behind." },
	{ "retries", "retries_total", "Stale routes and torn reads." },
	{ "lock_waits", "lock_waits_total", "Waits behind this host's own operations." },
	{ "lock_retries", "lock_retries_total", "Failed tries behind another host's." },
	{ "handovers", "handovers_total", "Locks passed on without a verb." },
	{ "combined", "combined_writes_total", "Writes that rode on another's WRITE." },
	{ "inner_hits", "inner_hits_total", "Inner nodes found in the cache." },
	{ "inner_misses", "inner_misses_total", "Inner nodes not found there." },
	{ "leaf_hits", "leaf_hits_total", "Leaf data found in the cache." },
	{ "leaf_misses", "leaf_misses_total", "Leaf data not found there." },
	{ "record_hits", "record_hits_total", "Gets that the record cache answered." },
	{ "splits", "splits_total", "Nodes split." },
	{ "reshapes", "reshapes_total", "Leaves rehashed in place of a split." },
	{ "merges", "merges_total", "Nodes merged." },
	{ "recalls", "recalls_total", "Leases taken away." },
	{ "offloadable", "offloadable_total", "Reads of leaves that a server could have done." },
	{ "offloaded", "offloaded_total", "Those that one did." },
	{ "stash_bytes", "stash_bytes", "Free remote memory that this host holds." },
	{ "descriptors", "descriptors", "Descriptors open on this host." },
	{}
};

static const struct metric region_metrics[] = {
	{ "size", "size_bytes", "Its size." },
	{ "reads", "reads_total", "Transfers from the servers." },
	{ "writes", "writes_total", "Transfers to them." },
	{ "atomics", "atomics_total", "Atomic operations." },
	{ "logged", "logged_writes_total", "Writes that went to the write log." },
	{ "replayed", "replayed_keys_total", "Keys written from a log that was left behind." },
	{ "doorbells", "doorbells_total", "Chains of transfers posted." },
	{ "flushes", "flushes_total", "Flushes." },
	{ "retries", "retries_total", "Transfers cut off by a broken connection." },
	{ "errors", "errors_total", "Transfers that failed." },
	{ "pages_read", "pages_read_total", "Pages read into the page cache." },
	{ "pages_written", "pages_written_total", "Pages written back from it." },
	{ "pages_spared", "pages_spared_total", "Fetches spared by advice to overwrite." },
	{ "pages_kept", "pages_kept_total", "Immutable pages that a refresh kept." },
	{ "pages_dropped", "pages_dropped_total", "Pages dropped after being read once." },
	{ "pages_cached", "pages_cached", "Pages in the page cache." },
	{ "bytes_copied", "copied_bytes_total", "Bytes copied to and from attached stores." },
	{ "pages_mapped", "pages_mapped_total", "Pages of attached stores that faults mapped." },
	{}
};

static const struct family families[] = {
	{ "servers", "server", { server_metrics },
	  { "latency", "round_trip_seconds", "From posting a chain of verbs to its end." } },
	{ "indexes", "index", { object_metrics, index_metrics },
	  { "latency", "operation_seconds", "Time in the module, which a batch shares." } },
	{ "regions", "region", { object_metrics, region_metrics },
	  { "latency", "transfer_seconds", "From posting a transfer to its end." } },
};

static void print_header(const char *name, const char *help, const char *type)
{
	printf("# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static const char *type_of(const char *name)
{
	return strcmp(strrchr(name, '_'), "_total") ? "gauge" : "counter";
}

/* No name or address has a character that a label would have to escape. */
static void print_histogram(const char *name, const char *label, json_object *member)
{
	json_object *latency = member_of(member, "latency");
	uint64_t all = 0;

	for (uint64_t most = BOUND_NS_MIN; most <= BOUND_NS_MAX; most *= 4) {
		uint64_t within = 0;

		all = 0;
		json_object_object_foreach(latency, bound, count) {
			all += json_object_get_uint64(count);
			if (strtoull(bound, NULL, 10) <= most)
				within = all;
		}
		printf("%s_bucket{%s,le=\"%.11g\"} %" PRIu64 "\n", name, label,
		       (double)most / NS_PER_SEC, within);
	}
	printf("%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, label, all);
	printf("%s_sum{%s} %.9f\n", name, label, (double)count_of(member, "total_ns") / NS_PER_SEC);
	printf("%s_count{%s} %" PRIu64 "\n", name, label, all);
}

static void print_metric(json_object *sample, const struct family *family,
			 const struct metric *metric)
{
	bool histogram = metric == &family->latency, first = true;
	char name[96], label[128];

	snprintf(name, sizeof(name), "yonder_%s_%s", family->label, metric->name);
	json_object_object_foreach(member_of(sample, family->group), member_name, member) {
		if (!member_of(member, metric->value))
			continue;
		if (first)
			print_header(name, metric->help, histogram ? "histogram" : type_of(name));
		first = false;
		snprintf(label, sizeof(label), "%s=\"%s\"", family->label, member_name);
		if (histogram)
			print_histogram(name, label, member);
		else
			printf("%s{%s} %" PRIu64 "\n", name, label,
			       count_of(member, metric->value));
	}
}

static void print_family(json_object *sample, const struct family *family)
{
	for (size_t i = 0; i < ARRAY_SIZE(family->lists) && family->lists[i]; i++)
		for (const struct metric *metric = family->lists[i]; metric->name; metric++)
			print_metric(sample, family, metric);
	print_metric(sample, family, &family->latency);
}

static int metrics(const struct args *args)
{
	struct yonder_version version;
	struct listing listing = {};
	json_object *sample;
	struct phrase why;
	char name[96];

	must(yonder_module_version(&version));
	listing_refresh(&listing);
	sample = sample_take(&listing, &why);
	if (!sample)
		die(EXIT_TROUBLE, "%s", why.text);

	print_header("yonder_module_info", "The module's version.", "gauge");
	printf("yonder_module_info{version=\"%s\"} 1\n", version.release);
	for (const struct metric *metric = host_metrics; metric->name; metric++) {
		snprintf(name, sizeof(name), "yonder_%s", metric->name);
		print_header(name, metric->help, type_of(name));
		printf("%s %" PRIu64 "\n", name, count_of(sample, metric->value));
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		print_family(sample, &families[i]);
	json_object_put(sample);
	free(listing.objects);
	return EXIT_DONE;
}

const struct command metrics_commands[] = {
	{
		.name = "metrics",
		.operands = "",
		.summary = "print counters, capacities and latencies for Prometheus",
		.example = ">yonder.prom",
		.run = metrics,
	},
	{}
};
