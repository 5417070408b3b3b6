// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>
#include <sys/param.h>
#include <yonder.h>

#include "bench_load.h"
#include "clock.h"
#include "output.h"
#include "sort.h"

#define BATCH_BYTES (8 << 20)

static void sort_heads(const struct workload *workload, struct sorter *sorter)
{
	struct workload alone = *workload;
	char head[8];
	struct record record = { .key = { head, sizeof(head) }, .value = { "" } };
	struct ycsb_request request;
	struct stream stream;

	alone.threads = 1;
	stream_init(&stream, &alone, NULL, 0);
	while (!driver_is_interrupted() && stream_next_load(&stream, &request)) {
		yonder_key_from_u64(head, request.head);
		if (!sorter_add(sorter, &record))
			break;
	}
}

/* Returns why it failed, or NULL. */
static const char *load_heads(const struct workload *workload, struct sorter *sorter, int index,
			      struct result *result)
{
	size_t key_room = roundup(workload->key_size, 8);
	size_t room = key_room + roundup(workload->value_size, 8);
	size_t most = BATCH_BYTES / (room + sizeof(struct yonder_op)), nr = most;
	struct yonder_op *ops = allocate(most, sizeof(*ops));
	char *memory = allocate(most, room);
	struct record record;
	int err = 0;

	while (nr == most && !err && !driver_is_interrupted()) {
		uint64_t before = now_ns();

		for (nr = 0; nr < most && sorter_next(sorter, &record); nr++) {
			uint64_t head = yonder_key_to_u64(record.key.data);
			char *key = memory + nr * room, *value = key + key_room;

			workload_make_key(workload, head, key);
			workload_make_value(workload, head, 0, value);
			yonder_prep_put(&ops[nr], key, workload->key_size, value,
					workload->value_size);
		}
		err = yonder_load(index, ops, nr);
		if (!err)
			err = yonder_sync(index);
		histogram_add(&result->latency, now_ns() - before, nr);
		result->ops += nr;
	}
	free(memory);
	free(ops);
	if (err)
		return yonder_error();
	return driver_is_interrupted() ? "interrupted" : sorter_error(sorter);
}

bool bench_load_sorted(const struct workload *workload, int index, struct result *result)
{
	struct sorter *sorter = need(sorter_open(SORT_MEMORY));
	uint64_t start = now_ns();
	const char *error;

	memset(result, 0, sizeof(*result));
	sort_heads(workload, sorter);
	error = load_heads(workload, sorter, index, result);
	result->ns = now_ns() - start;
	snprintf(result->error, sizeof(result->error), "%s", error ?: "");
	sorter_close(sorter);
	return !error;
}
