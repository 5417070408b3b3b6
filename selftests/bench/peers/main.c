// SPDX-License-Identifier: GPL-2.0-only
/* ycsb-peer: the very requests of `yonder bench ycsb`, sent to other stores. */
#include <errno.h>
#include <sys/param.h>

#include "peers.h"

int peer_run(const struct args *args, const struct plan *plan, const struct ycsb_store *store)
{
	struct driver *driver = driver_start(plan, store);
	static struct result result;

	if (plan->phase != PHASE_RUN)
		result_check(driver_load(driver, &result), &result);
	if (plan->phase != PHASE_LOAD)
		result_check(driver_warm_up(driver, &result) && driver_run(driver, &result),
			     &result);
	driver_stop(driver);
	report_print(args, report_new(plan, &result), &result);
	return EXIT_DONE;
}

uint32_t peer_deepen(const struct args *args, struct plan *plan)
{
	uint32_t batch = plan->batch, most = MIN(PEER_DEPTH_MAX, YONDER_BATCH_MAX / batch);

	plan->batch *= arg_number(args, "depth", 1, most, 1);
	return batch;
}

void peer_found(struct yonder_op *op, const void *value, size_t len)
{
	op->result_len = len;
	op->status = !value ? -ENOENT : len > op->value_len ? -ERANGE : 0;
	if (!op->status)
		memcpy(pointer(op->value), value, len);
}

bool peer_scanned(struct yonder_op *op, const struct yonder_item *item)
{
	struct yonder_record record = { item->key_len, item->value_len };
	size_t size = YONDER_RECORD_SIZE(item->key_len, item->value_len);
	char *at = pointer(op->value + op->result_len);

	if (op->count == op->limit || size > op->value_len - op->result_len) {
		op->result_flags = YONDER_RESULT_MORE;
		return false;
	}
	memcpy(at, &record, sizeof(record));
	memcpy(mempcpy(at + sizeof(record), item->key, item->key_len), item->value,
	       item->value_len);
	op->result_len += size;
	op->count++;
	return true;
}

static const struct workload *null_workload;

static const char *null_connect(void **connection)
{
	return NULL;
}

/* Makes up the right value for each get. */
static const char *null_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	for (struct yonder_op *op = ops; op < ops + nr; op++) {
		uint64_t head;

		if (op->opcode == YONDER_OP_SCAN)
			return "the null store cannot scan";
		if (op->opcode != YONDER_OP_GET)
			continue;
		workload_read_key(null_workload, pointer(op->key), &head);
		workload_make_value(null_workload, head, 0, pointer(op->value));
		op->result_len = op->value_len;
	}
	return NULL;
}

static void null_disconnect(void *connection)
{
}

static int null_main(const struct args *args)
{
	static const struct ycsb_store store = { null_connect, null_submit, NULL, null_disconnect };
	static struct plan plan;

	plan_parse(args, &plan);
	null_workload = &plan.workload;
	return peer_run(args, &plan, &store);
}

#define OPTION_DEPTH { "depth", "N", "batches to send before it waits for them (1)" }

static const struct command commands[] = {
	{
		.name = "ioctl",
		.operands = "INDEX",
		.summary = "use an index by the bare ioctl",
		.example = "users --workload c",
		.options = PLAN_OPTIONS(OPTION_JSON),
		.run = ioctl_main,
	}, {
		.name = "uring",
		.operands = "INDEX",
		.summary = "use an index through io_uring",
		.example = "users --workload c --depth 4",
		.options = PLAN_OPTIONS(OPTION_DEPTH, OPTION_JSON),
		.run = uring_main,
	}, {
		.name = "lmdb",
		.operands = "FILE",
		.summary = "use LMDB within this process, never syncing",
		.example = "/dev/shm/ycsb.mdb --workload c",
		.options = PLAN_OPTIONS(OPTION_JSON),
		.run = lmdb_main,
	}, {
		.name = "redis",
		.operands = "ADDR PORT",
		.summary = "use a Redis server: strings, or for workload E a sorted set",
		.example = "192.0.2.7 6379 --workload b",
		.options = PLAN_OPTIONS(OPTION_DEPTH, OPTION_JSON),
		.run = redis_main,
	}, {
		.name = "null",
		.operands = "",
		.summary = "use no store, to show what the driver itself costs",
		.example = "--workload c",
		.options = PLAN_OPTIONS(OPTION_JSON),
		.run = null_main,
	},
	{}
};

int main(int argc, char **argv)
{
	static const struct command *const groups[] = { commands, NULL };

	return command_dispatch("Run the workloads of 'yonder bench ycsb' on other stores.", groups,
				argv);
}
