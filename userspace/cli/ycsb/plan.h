/* SPDX-License-Identifier: GPL-2.0-only */
/* The options and the report that are the same for every store. */
#ifndef YONDER_YCSB_PLAN_H
#define YONDER_YCSB_PLAN_H

#include "../command.h"
#include "../output.h"
#include "driver.h"

#define PLAN_OPTIONS(...) OPTIONS(\
	{ "workload", MIX_NAMES, "reads: a 50%, b 95%, c all, d latest; e scans; f both" }, \
	{ "records", "N", "to load; counts take k, M and G (100k)" }, \
	{ "ops", "N", "to time, over all threads (100k)" }, \
	{ "duration", "SECONDS", "stop after this long" }, \
	{ "warmup", "N", "operations to run untimed first (0)" }, \
	{ "read-all", NULL, "before that, read every record twice, to fill the cache" }, \
	{ "batch", "N", "operations a call (64)" }, \
	{ "threads", "N", "on this host (1)" }, \
	{ "cpus", "LIST", "pin the threads to these in turn, such as 0-7,16" }, \
	{ "dist", "zipf|uniform", "how keys are chosen (zipf)" }, \
	{ "theta", "X", "the Zipfian skew (0.99)" }, \
	{ "ranks", "N", "of the Zipfian (one a record; YCSB's Java client has 10G)" }, \
	{ "read-ratio", "X", "the share of reads or scans, from 0 to 1" }, \
	{ "scan-length", "N[-M]", "records a scan (1-100)" }, \
	{ "key-size", "N", "bytes (8)" }, \
	{ "value-size", "N", "bytes (8)" }, \
	{ "seed", "N", "another seed gives another stream over the same records (0)" }, \
	{ "phase", "both|load|run", "load the records, run the workload, or both" }, \
	{ "pause", NULL, "stop with SIGSTOP before and after the run, for a profiler" }, \
	__VA_ARGS__)

void plan_parse(const struct args *args, struct plan *plan);

/* Exits with the error in @result, unless @succeeded. */
void result_check(bool succeeded, const struct result *result);

json_object *report_new(const struct plan *plan, const struct result *result);

/* The rate and the latencies, which report_new() includes. */
void report_add_timing(json_object *report, const struct result *result);

/* Adds the histogram, prints @report as JSON or for people, and frees it. */
void report_print(const struct args *args, json_object *report, const struct result *result);

#endif
