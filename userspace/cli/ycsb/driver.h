/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs a workload against any store, checks all that it returns, and times it. */
#ifndef YONDER_YCSB_DRIVER_H
#define YONDER_YCSB_DRIVER_H

#include <linux/yonder.h>
#include <sched.h>
#include <stddef.h>

#include "histogram.h"
#include "stream.h"

/*
 * Requests come in Yonder's form: gets, puts, deletes, and forward scans with a
 * limit. Each thread has a connection. A call returns NULL, or says what went
 * wrong; what went wrong with one operation is in its status.
 */
struct ycsb_store {
	const char *(*connect)(void **connection);
	const char *(*submit)(void *connection, struct yonder_op *ops, size_t nr);
	const char *(*sync)(void *connection);	/* optional; ends each phase, and is timed */
	void (*disconnect)(void *connection);
	const char *(*explain)(const struct yonder_op *op);	/* its status; optional */
};

enum phase {
	PHASE_BOTH,
	PHASE_LOAD,
	PHASE_RUN,
};

struct plan {
	struct workload workload;
	enum phase phase;
	uint32_t batch;
	bool read_all;		/* the warm-up starts by reading every record */
	bool pause;		/* the process stops itself before and after the run */
	uint64_t warmup_ops;
	uint64_t ops;		/* a run ends at the first of these that is not zero */
	uint64_t duration_ns;
	cpu_set_t cpus;		/* threads take these in turn; empty for no pinning */
};

struct result {
	uint64_t ops;
	uint64_t ns;
	uint64_t scans, scanned;
	struct histogram latency;	/* an operation takes as long as its batch */
	bool wrong;			/* @error is about an answer of the store */
	char error[256];
};

struct driver;

/* Exits if it cannot connect. */
struct driver *driver_start(const struct plan *plan, const struct ycsb_store *store);
void driver_stop(struct driver *driver);

/* Each fills in @result, and returns false if that holds an error. */
bool driver_load(struct driver *driver, struct result *result);
bool driver_warm_up(struct driver *driver, struct result *result);
bool driver_run(struct driver *driver, struct result *result);

/* From now on SIGINT and SIGTERM make every phase fail, so that the caller can clean up. */
void driver_catch_signals(void);
bool driver_is_interrupted(void);

#endif
