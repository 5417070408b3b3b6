// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>
#include <unistd.h>

#include "frame.h"

/* One server or object, in two samples. */
struct change {
	json_object *before;
	json_object *after;
	double seconds;
	json_object *row;
};

static uint64_t growth(json_object *before, json_object *after, const char *name)
{
	uint64_t old = count_of(before, name), new = count_of(after, name);

	return new >= old ? new - old : new;
}

static double rate(const struct change *change, const char *name)
{
	return (double)growth(change->before, change->after, name) / change->seconds;
}

static void add_rate(const struct change *change, const char *as, const char *name)
{
	json_add_real(change->row, as, rate(change, name));
}

static void add_as_it_is(const struct change *change, const char *as, const char *name)
{
	copy_member(change->row, as, change->after, name);
}

static void add_hits(const struct change *change, const char *as, const char *hits,
		     const char *misses)
{
	double all = rate(change, hits) + rate(change, misses);

	if (all > 0)
		json_add_real(change->row, as, rate(change, hits) / all);
}

/* The bound of the bucket that has it, and so at most a quarter too high. */
static void add_percentile(const struct change *change, const char *as, double share)
{
	json_object *before = member_of(change->before, "latency");
	json_object *after = member_of(change->after, "latency");
	uint64_t all = 0, within = 0;
	struct json_object_iter bucket;

	if (!after)
		return;
	json_object_object_foreachC(after, bucket)
		all += growth(before, after, bucket.key);
	json_object_object_foreachC(after, bucket) {
		within += growth(before, after, bucket.key);
		if (within && (double)within >= share * (double)all) {
			json_add_count(change->row, as, strtoull(bucket.key, NULL, 10));
			return;
		}
	}
}

static void add_traffic(const struct change *change)
{
	add_rate(change, "read_bytes_per_sec", "bytes_read");
	add_rate(change, "written_bytes_per_sec", "bytes_written");
	add_percentile(change, "p50_ns", 0.5);
	add_percentile(change, "p99_ns", 0.99);
}

static void describe_server(const struct change *change)
{
	add_as_it_is(change, "state", "state");
	add_rate(change, "verbs_per_sec", "verbs");
	add_rate(change, "calls_per_sec", "calls");
	add_traffic(change);
	add_as_it_is(change, "used_bytes", "used_bytes");
	add_as_it_is(change, "capacity_bytes", "capacity_bytes");
}

/* Returns whether this host has it open. */
static bool describe_object(const struct change *change)
{
	bool open = member_of(change->after, "bytes_read");

	if (member_of(change->after, "healthy"))
		json_add_bool(change->row, "healthy", count_of(change->after, "healthy"));
	add_as_it_is(change, "remote_bytes", "remote_bytes");
	if (open)
		add_traffic(change);
	return open;
}

static void describe_index(const struct change *change)
{
	double writes = rate(change, "puts") + rate(change, "deletes");
	double ops = rate(change, "gets") + rate(change, "scans") + writes;

	if (!describe_object(change))
		return;
	json_add_real(change->row, "ops_per_sec", ops);
	json_add_real(change->row, "writes_per_sec", writes);
	if (ops > 0)
		json_add_real(change->row, "verbs_per_op", rate(change, "verbs") / ops);
	add_hits(change, "inner_hit_ratio", "inner_hits", "inner_misses");
	add_hits(change, "leaf_hit_ratio", "leaf_hits", "leaf_misses");
}

static void describe_region(const struct change *change)
{
	add_as_it_is(change, "size_bytes", "size");
	if (!describe_object(change))
		return;
	json_add_real(change->row, "ops_per_sec",
		      rate(change, "reads") + rate(change, "writes") + rate(change, "atomics"));
	json_add_count(change->row, "cached_bytes",
		       count_of(change->after, "pages_cached") * sysconf(_SC_PAGESIZE));
}

static int busiest_first(const void *a, const void *b)
{
	json_object *x = *(json_object *const *)a, *y = *(json_object *const *)b;
	double lead = json_object_get_double(member_of(x, "ops_per_sec")) -
		      json_object_get_double(member_of(y, "ops_per_sec"));

	if (lead != 0)
		return lead > 0 ? -1 : 1;
	return strverscmp(json_object_get_string(member_of(x, "name")),
			  json_object_get_string(member_of(y, "name")));
}

static json_object *describe_group(json_object *before, json_object *after, double seconds,
				   void (*describe)(const struct change *change))
{
	json_object *rows = json_new_array();

	json_object_object_foreach(after, name, member) {
		struct change change = {
			member_of(before, name), member, seconds, json_append(rows, json_new())
		};

		/* Closed and opened again, it counts from zero. */
		if (count_of(member, "total_ns") < count_of(change.before, "total_ns"))
			change.before = NULL;
		json_add_text(change.row, "name", name);
		describe(&change);
	}
	json_object_array_sort(rows, busiest_first);
	return rows;
}

json_object *frame_between(json_object *before, json_object *after, double seconds)
{
	static const struct {
		const char *name;
		void (*describe)(const struct change *change);
	} groups[] = {
		{ "servers", describe_server },
		{ "indexes", describe_index },
		{ "regions", describe_region },
	};
	json_object *frame = json_new();

	json_add_real(frame, "seconds", seconds);
	json_add_count(frame, "cache_bytes", count_of(after, "cache_bytes"));
	json_add_count(frame, "cache_limit_bytes", count_of(after, "cache_limit_bytes"));
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		json_add(frame, groups[i].name,
			 describe_group(member_of(before, groups[i].name),
					member_of(after, groups[i].name), seconds,
					groups[i].describe));
	return frame;
}
