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

/* A request in progress. */
struct slot {
	struct ycsb_request request;
	bool resumed;
	char *key, *buffer;
};

struct ycsb_worker {
	struct driver *driver;
	pthread_t thread;
	void *connection;
	struct stream stream;
	struct yonder_op *ops;
	struct slot *slots;
	char *memory;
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

struct driver {
	const struct plan *plan;
	const struct workload *workload;
	const struct ycsb_store *store;
	struct zipf zipf;
	size_t buffer_size;
	char scan_end[8];	/* of this host's range */
	size_t scan_end_len;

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

static bool wrong_answer(struct ycsb_worker *worker, uint64_t head, const char *what)
{
	char why[128];

	snprintf(why, sizeof(why), "wrong answer at key %016" PRIx64 ": %s", head, what);
	worker->result.wrong = true;
	fail(worker, why);
	return false;
}

static void prepare(const struct driver *driver, const struct slot *slot, struct yonder_op *op)
{
	const struct workload *workload = driver->workload;
	const struct ycsb_request *request = &slot->request;

	workload_make_key(workload, request->head, slot->key);
	switch (request->kind) {
	case REQUEST_READ:
	case REQUEST_READ_MODIFY_WRITE:
		yonder_prep_get(op, slot->key, workload->key_size, slot->buffer,
				workload->value_size);
		break;
	case REQUEST_UPDATE:
	case REQUEST_INSERT:
		workload_make_value(workload, request->head, request->version, slot->buffer);
		yonder_prep_put(op, slot->key, workload->key_size, slot->buffer,
				workload->value_size);
		break;
	case REQUEST_SCAN:
		yonder_prep_scan(op, slot->key, workload->key_size, driver->scan_end,
				 driver->scan_end_len, slot->buffer, driver->buffer_size,
				 request->scan_length);
		op->flags = slot->resumed ? YONDER_OP_AFTER : 0;
		break;
	}
}

static bool check_get(struct ycsb_worker *worker, const struct slot *slot,
		      const struct yonder_op *op)
{
	const struct workload *workload = worker->driver->workload;
	uint64_t head = slot->request.head;

	if (op->status == -ENOENT)
		return wrong_answer(worker, head,
				    "not found; was it loaded with the same options?");
	if (op->status || op->result_len != workload->value_size ||
	    !workload_check_value(workload, head, slot->buffer))
		return wrong_answer(worker, head, "a value that was never stored there");
	return true;
}

/* Leaves @slot at the last key returned. */
static bool check_scan(struct ycsb_worker *worker, struct slot *slot, const struct yonder_op *op)
{
	const struct workload *workload = worker->driver->workload;
	struct ycsb_request *request = &slot->request;
	const void *at = slot->buffer;

	if (op->status || op->count > request->scan_length || (!op->count && !slot->resumed) ||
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
		if (i || slot->resumed ? head <= request->head : head != request->head)
			return wrong_answer(worker, request->head, "a scan out of order");
		request->head = head;
	}
	worker->result.scans += !slot->resumed;
	worker->result.scanned += op->count;
	request->scan_length -= op->count;
	return true;
}

/* Checks an answer. Returns true if the request has more to do, which @slot then holds. */
static bool advance(struct ycsb_worker *worker, struct slot *slot, const struct yonder_op *op)
{
	switch (slot->request.kind) {
	case REQUEST_READ:
		check_get(worker, slot, op);
		return false;
	case REQUEST_READ_MODIFY_WRITE:
		slot->request.kind = REQUEST_UPDATE;
		return check_get(worker, slot, op);
	case REQUEST_SCAN:
		if (!check_scan(worker, slot, op))
			return false;
		slot->resumed = true;
		return slot->request.scan_length && op->result_flags & YONDER_RESULT_MORE;
	default:
		return false;
	}
}

static void run_batch(struct ycsb_worker *worker, size_t nr)
{
	const struct driver *driver = worker->driver;
	struct slot *slots = worker->slots;

	while (nr && !driver->failed) {
		size_t unfinished = 0;
		const char *error;

		for (size_t i = 0; i < nr; i++)
			prepare(driver, &slots[i], &worker->ops[i]);
		error = driver->store->submit(worker->connection, worker->ops, nr);
		if (error) {
			fail(worker, error);
			return;
		}
		for (size_t i = 0; i < nr; i++) {
			if (!advance(worker, &slots[i], &worker->ops[i]))
				continue;
			slots[unfinished].request = slots[i].request;
			slots[unfinished++].resumed = slots[i].resumed;
		}
		nr = unfinished;
	}
}

static size_t draw_batch(struct ycsb_worker *worker)
{
	const struct pass *pass = &worker->driver->pass;
	size_t nr;

	for (nr = 0; nr < MIN(pass->batch, worker->quota - worker->result.ops); nr++) {
		struct slot *slot = &worker->slots[nr];

		slot->resumed = false;
		if (!pass->sweep)
			stream_next(&worker->stream, &slot->request);
		else if (stream_next_load(&worker->stream, &slot->request))
			slot->request.kind = pass->sweep_kind;
		else
			break;
	}
	return nr;
}

static void *work(void *argument)
{
	struct ycsb_worker *worker = argument;
	const struct driver *driver = worker->driver;
	uint64_t before = now_ns(), limit_ns = driver->pass.ns ?: UINT64_MAX;
	const char *error = NULL;
	size_t nr;

	/* The clock is read once a batch: where it is slow, twice would show. */
	worker->start_ns = before;
	while (!driver->failed && !interrupted && before - worker->start_ns < limit_ns &&
	       (nr = draw_batch(worker))) {
		uint64_t after;

		run_batch(worker, nr);
		after = now_ns();
		histogram_add(&worker->result.latency, after - before, nr);
		worker->result.ops += nr;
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

	return run_pass(driver, pass, result);
}

static void start_worker(struct driver *driver, uint32_t thread)
{
	size_t nr = MAX(driver->plan->batch, SETUP_BATCH);
	size_t key_room = roundup(driver->workload->key_size, 8);
	struct ycsb_worker *worker = &driver->workers[thread];
	const char *error;

	worker->driver = driver;
	stream_init(&worker->stream, driver->workload, &driver->zipf, thread);
	worker->ops = allocate(nr, sizeof(*worker->ops));
	worker->slots = allocate(nr, sizeof(*worker->slots));
	worker->memory = allocate(nr, key_room + driver->buffer_size);
	for (size_t i = 0; i < nr; i++) {
		worker->slots[i].key = worker->memory + i * (key_room + driver->buffer_size);
		worker->slots[i].buffer = worker->slots[i].key + key_room;
	}
	error = driver->store->connect(&worker->connection);
	if (error)
		die(EXIT_TROUBLE, "%s", error);
}

struct driver *driver_start(const struct plan *plan, const struct ycsb_store *store)
{
	const struct workload *workload = &plan->workload;
	size_t record_size = YONDER_RECORD_SIZE(workload->key_size, workload->value_size);
	struct driver *driver;

	driver = allocate(1, sizeof(*driver) + workload->threads * sizeof(struct ycsb_worker));
	driver->plan = plan;
	driver->workload = workload;
	driver->store = store;
	driver->buffer_size = roundup(workload->value_size, 8);
	if (workload->letter == 'e')
		driver->buffer_size = record_size * MIN(workload->scan_most,
							SCAN_BUFFER_MAX / record_size + 1);
	if (workload->partitioned && workload->host + 1 < workload->hosts) {
		yonder_key_from_u64(driver->scan_end,
				    workload_boundary(workload, workload->host + 1));
		driver->scan_end_len = sizeof(driver->scan_end);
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
		free(worker->slots);
		free(worker->ops);
	}
	free(driver);
}
