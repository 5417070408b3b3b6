// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <yonder.h>

#include "../clock.h"
#include "../command.h"
#include "../output.h"
#include "driver.h"

/* A longer scan goes in several parts. */
#define SCAN_BUFFER_MAX	(256 << 10)
/* Loading and warming up are no part of the workload, so they need not keep to small batches. */
#define SETUP_BATCH	256
/*
 * A read of the clock costs a good part of a cached get. So quick batches go in
 * rounds of about this long, and the first of each is timed for all.
 */
#define ROUND_NS	100000

struct ycsb_worker {
	struct driver *driver;
	pthread_t thread;
	void *connection;
	struct stream stream;
	struct yonder_op *ops;
	struct ycsb_request *requests;	/* of a round */
	char *memory;			/* a key and a buffer for each of @ops */
	uint64_t quota;
	uint64_t start_ns, end_ns;
	struct result result;
};

/* What all threads are doing. */
struct pass {
	uint32_t batch;
	uint64_t ops, ns;	/* zero for no limit */
	bool sweep;		/* over the initial records, in place of the workload */
	enum request_kind sweep_kind;
};

/* All that makes an operation of a request. A loop's own copy can stay in registers. */
struct layout {
	struct workload workload;
	size_t key_room, buffer_size;
	const char *scan_end;	/* of this host's range */
	size_t scan_end_len;
};

struct driver {
	const struct plan *plan;
	const struct workload *workload;
	const struct ycsb_store *store;
	struct zipf zipf;
	struct layout layout;
	char scan_end[8];

	struct pass pass;
	atomic_bool failed;
	struct ycsb_worker workers[];
};

static atomic_bool interrupted;

static void interrupt(int signal)
{
	interrupted = true;
}

void driver_catch_signals(void)
{
	/* A second one kills, in case the first came during a wait for a dead server. */
	struct sigaction action = {
		.sa_handler = interrupt,
		.sa_flags = SA_RESTART | SA_RESETHAND,
	};

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool driver_is_interrupted(void)
{
	return interrupted;
}

static void fail(struct ycsb_worker *worker, const char *why)
{
	if (!*worker->result.error)
		snprintf(worker->result.error, sizeof(worker->result.error), "%s", why);
	worker->driver->failed = true;
}

static __attribute__((cold)) bool wrong_answer(struct ycsb_worker *worker, uint64_t head,
					       const char *what)
{
	char why[128];

	snprintf(why, sizeof(why), "wrong answer at key %016" PRIx64 ": %s", head, what);
	worker->result.wrong = true;
	fail(worker, why);
	return false;
}

static inline void prepare(const struct layout *layout, const struct ycsb_request *request,
			   char *key, struct yonder_op *op)
{
	const struct workload *workload = &layout->workload;
	char *buffer = key + layout->key_room;

	workload_make_key(workload, request->head, key);
	if (request->kind == REQUEST_READ || request->kind == REQUEST_READ_MODIFY_WRITE) {
		yonder_prep_get(op, key, workload->key_size, buffer, workload->value_size);
	} else if (request->kind == REQUEST_SCAN) {
		yonder_prep_scan(op, key, workload->key_size, layout->scan_end,
				 layout->scan_end_len, buffer, layout->buffer_size,
				 request->scan_length);
		op->flags = request->resumed ? YONDER_OP_AFTER : 0;
	} else if (request->kind == REQUEST_DELETE) {
		yonder_prep_delete(op, key, workload->key_size);
	} else {
		workload_make_value(workload, request->head, request->version, buffer);
		yonder_prep_put(op, key, workload->key_size, buffer, workload->value_size);
	}
}

static __attribute__((cold)) void refused(struct ycsb_worker *worker, uint64_t head,
					  const struct yonder_op *op)
{
	const struct ycsb_store *store = worker->driver->store;

	if (op->status == -ENOENT)
		wrong_answer(worker, head, "not found; was it loaded with the same options?");
	else if (store->explain)
		fail(worker, store->explain(op));
	else
		wrong_answer(worker, head, strerror(-op->status));
}

static inline bool check_get(struct ycsb_worker *worker, const struct workload *workload,
			     uint64_t head, const struct yonder_op *op)
{
	if (op->result_len != workload->value_size ||
	    !workload_check_value(workload, head, (const void *)(uintptr_t)op->value))
		return wrong_answer(worker, head, "a value that was never stored there");
	return true;
}

/* Leaves @request at the last key returned. */
static __attribute__((noinline)) bool check_scan(struct ycsb_worker *worker,
						 struct ycsb_request *request,
						 const struct yonder_op *op)
{
	const struct workload *workload = worker->driver->workload;
	const void *at = (const void *)(uintptr_t)op->value;

	if (op->count > request->scan_length || (!op->count && !request->resumed) ||
	    op->result_len !=
		    op->count * YONDER_RECORD_SIZE(workload->key_size, workload->value_size))
		return wrong_answer(worker, request->head, "a scan of the wrong size");

	for (uint64_t i = 0; i < op->count; i++) {
		struct yonder_item item;
		uint64_t head;

		at = yonder_record_read(at, &item);
		if (item.key_len != workload->key_size || item.value_len != workload->value_size ||
		    !workload_read_key(workload, item.key, &head) ||
		    !workload_check_value(workload, head, item.value))
			return wrong_answer(worker, request->head,
					    "a record that was never stored");
		if (i || request->resumed ? head <= request->head : head != request->head)
			return wrong_answer(worker, request->head, "a scan out of order");
		request->head = head;
	}
	worker->result.scans += !request->resumed;
	worker->result.scanned += op->count;
	request->scan_length -= op->count;
	return true;
}

/* Checks an answer. Returns true if there is more to do, which @request then holds. */
static inline bool advance(struct ycsb_worker *worker, const struct workload *workload,
			   struct ycsb_request *request, const struct yonder_op *op)
{
	if (op->status) {
		refused(worker, request->head, op);
	} else if (request->kind == REQUEST_READ) {
		check_get(worker, workload, request->head, op);
	} else if (request->kind == REQUEST_READ_MODIFY_WRITE) {
		request->kind = REQUEST_UPDATE;
		return check_get(worker, workload, request->head, op);
	} else if (request->kind == REQUEST_SCAN && check_scan(worker, request, op)) {
		request->resumed = true;
		return request->scan_length && op->result_flags & YONDER_RESULT_MORE;
	}
	return false;
}

static void prepare_all(const struct ycsb_worker *worker, size_t nr)
{
	const struct layout layout = worker->driver->layout;
	const struct ycsb_request *request = worker->requests;
	char *key = worker->memory;

	for (struct yonder_op *op = worker->ops, *end = op + nr; op < end; op++) {
		prepare(&layout, request++, key, op);
		key += layout.key_room + layout.buffer_size;
	}
}

/* Returns how many requests have more to do, and moves those to the front. */
static size_t advance_all(struct ycsb_worker *worker, size_t nr)
{
	struct ycsb_request *request = worker->requests, *unfinished = request;
	const struct workload workload = *worker->driver->workload;

	for (const struct yonder_op *op = worker->ops, *end = op + nr; op < end; op++, request++)
		if (advance(worker, &workload, request, op))
			*unfinished++ = *request;
	return unfinished - worker->requests;
}

/* Submits the operations from @first up to @end, a batch at a time. */
static bool submit(struct ycsb_worker *worker, size_t first, size_t end)
{
	const struct ycsb_store *store = worker->driver->store;
	size_t batch = worker->driver->pass.batch;

	for (; first < end; first += batch) {
		const char *error = store->submit(worker->connection, worker->ops + first,
						  MIN(batch, end - first));

		if (error) {
			fail(worker, error);
			return false;
		}
	}
	return true;
}

static size_t draw(struct ycsb_worker *worker, size_t most)
{
	const struct pass *pass = &worker->driver->pass;
	size_t nr = 0;

	most = MIN(most, worker->quota - worker->result.ops);
	if (!pass->sweep)
		return stream_draw(&worker->stream, worker->requests, most);
	while (nr < most && stream_next_load(&worker->stream, &worker->requests[nr]))
		worker->requests[nr++].kind = pass->sweep_kind;
	return nr;
}

/* Runs one batch, and whatever follows from its answers. */
static void run_batch(struct ycsb_worker *worker, size_t nr)
{
	while (nr && !worker->driver->failed) {
		prepare_all(worker, nr);
		if (submit(worker, 0, nr))
			nr = advance_all(worker, nr);
	}
}

/* Runs several batches, from which nothing follows. Returns how long the first took. */
static uint64_t run_batches(struct ycsb_worker *worker, size_t nr)
{
	size_t batch = worker->driver->pass.batch;
	uint64_t ns;

	prepare_all(worker, nr);
	ns = now_ns();
	if (!submit(worker, 0, batch))
		return 0;
	ns = now_ns() - ns;
	if (submit(worker, batch, nr))
		advance_all(worker, nr);
	return ns;
}

/* Runs the @nr requests that have been drawn since @drawn_ns. Returns the time. */
static uint64_t run_round(struct ycsb_worker *worker, size_t nr, uint64_t drawn_ns)
{
	bool several = nr > worker->driver->pass.batch;
	uint64_t first_ns = 0, now;

	if (several)
		first_ns = run_batches(worker, nr);
	else
		run_batch(worker, nr);
	now = now_ns();
	histogram_add(&worker->result.latency, several ? first_ns : now - drawn_ns, nr);
	worker->result.ops += nr;
	return now;
}

static void *work(void *argument)
{
	struct ycsb_worker *worker = argument;
	const struct driver *driver = worker->driver;
	uint64_t before = now_ns(), limit_ns = driver->pass.ns ?: UINT64_MAX;
	size_t nr, batch = driver->pass.batch, round = batch;
	enum mix mix = driver->workload->mix;
	size_t round_max = mix == MIX_E || mix == MIX_F ? batch : SETUP_BATCH;
	const char *error = NULL;

	worker->start_ns = before;
	while (!driver->failed && !interrupted && before - worker->start_ns < limit_ns &&
	       (nr = draw(worker, round))) {
		uint64_t after = run_round(worker, nr, before);

		if (after - before > ROUND_NS && round > batch)
			round /= 2;
		else if (after - before < ROUND_NS / 2 && 2 * round <= round_max)
			round *= 2;
		before = after;
	}
	if (driver->store->sync)
		error = driver->store->sync(worker->connection);
	if (error || interrupted)
		fail(worker, error ?: "interrupted");
	worker->end_ns = now_ns();
	return NULL;
}

static void pin(pthread_attr_t *attributes, const cpu_set_t *cpus, uint32_t thread)
{
	int turn = (int)(thread % CPU_COUNT(cpus)), cpu = 0;
	cpu_set_t one;

	while (!CPU_ISSET(cpu, cpus) || turn--)
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	pthread_attr_setaffinity_np(attributes, sizeof(one), &one);
}

static int spawn(struct driver *driver, uint32_t thread, uint64_t ops)
{
	struct ycsb_worker *worker = &driver->workers[thread];
	uint32_t threads = driver->workload->threads;
	pthread_attr_t attributes;
	int err;

	memset(&worker->result, 0, sizeof(worker->result));
	worker->stream.next_load = thread;
	worker->quota = ops / threads + (thread < ops % threads);
	pthread_attr_init(&attributes);
	if (CPU_COUNT(&driver->plan->cpus))
		pin(&attributes, &driver->plan->cpus, thread);
	err = pthread_create(&worker->thread, &attributes, work, worker);
	pthread_attr_destroy(&attributes);
	return err;
}

static void add_result(struct result *sum, const struct result *part)
{
	sum->ops += part->ops;
	sum->scans += part->scans;
	sum->scanned += part->scanned;
	histogram_merge(&sum->latency, &part->latency);
	if (*part->error && !*sum->error) {
		memcpy(sum->error, part->error, sizeof(sum->error));
		sum->wrong = part->wrong;
	}
}

static bool run_pass(struct driver *driver, struct pass pass, struct result *result)
{
	uint64_t start_ns = UINT64_MAX, end_ns = 0;
	uint32_t started;

	memset(result, 0, sizeof(*result));
	driver->pass = pass;
	for (started = 0; started < driver->workload->threads; started++) {
		int err = spawn(driver, started, pass.ops ?: UINT64_MAX);

		if (err) {
			snprintf(result->error, sizeof(result->error), "cannot start a thread: %s",
				 strerror(err));
			driver->failed = true;
			break;
		}
	}
	for (struct ycsb_worker *worker = driver->workers; started--; worker++) {
		pthread_join(worker->thread, NULL);
		add_result(result, &worker->result);
		start_ns = MIN(start_ns, worker->start_ns);
		end_ns = MAX(end_ns, worker->end_ns);
	}
	result->ns = end_ns - start_ns;
	return !*result->error;
}

static bool sweep(struct driver *driver, enum request_kind kind, struct result *result)
{
	struct pass pass = { .batch = SETUP_BATCH, .sweep = true, .sweep_kind = kind };

	return run_pass(driver, pass, result);
}

bool driver_load(struct driver *driver, struct result *result)
{
	return sweep(driver, REQUEST_INSERT, result);
}

bool driver_warm_up(struct driver *driver, struct result *result)
{
	struct pass pass = { .batch = SETUP_BATCH, .ops = driver->plan->warmup_ops };

	/* Twice, for a cache that admits only what it has seen before. */
	for (int i = 0; driver->plan->read_all && i < 2; i++)
		if (!sweep(driver, REQUEST_READ, result))
			return false;
	return !pass.ops || run_pass(driver, pass, result);
}

bool driver_run(struct driver *driver, struct result *result)
{
	const struct plan *plan = driver->plan;
	struct pass pass = { .batch = plan->batch, .ops = plan->ops, .ns = plan->duration_ns };
	bool succeeded;

	if (plan->pause)
		raise(SIGSTOP);
	succeeded = run_pass(driver, pass, result);
	if (plan->pause)
		raise(SIGSTOP);
	return succeeded;
}

static void start_worker(struct driver *driver, uint32_t thread)
{
	size_t nr = MAX(driver->plan->batch, SETUP_BATCH);
	struct ycsb_worker *worker = &driver->workers[thread];
	const char *error;

	worker->driver = driver;
	stream_init(&worker->stream, driver->workload, &driver->zipf, thread);
	worker->ops = allocate(nr, sizeof(*worker->ops));
	worker->requests = allocate(nr, sizeof(*worker->requests));
	worker->memory = allocate(nr, driver->layout.key_room + driver->layout.buffer_size);
	error = driver->store->connect(&worker->connection);
	if (error)
		die(EXIT_TROUBLE, "%s", error);
}

struct driver *driver_start(const struct plan *plan, const struct ycsb_store *store)
{
	const struct workload *workload = &plan->workload;
	size_t record_size = YONDER_RECORD_SIZE(workload->key_size, workload->value_size);
	struct driver *driver;
	struct layout *layout;

	driver = allocate(1, sizeof(*driver) + workload->threads * sizeof(struct ycsb_worker));
	driver->plan = plan;
	driver->workload = workload;
	driver->store = store;
	layout = &driver->layout;
	layout->workload = *workload;
	layout->key_room = roundup(workload->key_size, 8);
	layout->buffer_size = roundup(workload->value_size, 8);
	if (workload->mix == MIX_E)
		layout->buffer_size = record_size * MIN(workload->scan_most,
							SCAN_BUFFER_MAX / record_size + 1);
	layout->scan_end = driver->scan_end;
	if (workload->partitioned && workload->host + 1 < workload->hosts) {
		yonder_key_from_u64(driver->scan_end,
				    workload_boundary(workload, workload->host + 1));
		layout->scan_end_len = sizeof(driver->scan_end);
	}
	zipf_init(&driver->zipf, workload->ranks, workload->theta);
	for (uint32_t i = 0; i < workload->threads; i++)
		start_worker(driver, i);
	return driver;
}

void driver_stop(struct driver *driver)
{
	for (uint32_t i = 0; i < driver->workload->threads; i++) {
		struct ycsb_worker *worker = &driver->workers[i];

		driver->store->disconnect(worker->connection);
		free(worker->memory);
		free(worker->requests);
		free(worker->ops);
	}
	free(driver);
}
