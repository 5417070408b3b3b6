// SPDX-License-Identifier: GPL-2.0-only
#include "base/clock.h"
#include "reader.h"
#include "workload.h"
#include "world.h"

void reader_init(struct reader *reader, struct yonder_tree *tree)
{
	reader->records = yonder_tree_records(tree);
	reader->maps = !one_in(3);
}

void reader_exit(struct reader *reader)
{
	for (u32 i = 0; reader->mapped && i < ARRAY_SIZE(reader->map.areas); i++)
		yonder_area_release(&reader->map.areas[i], YONDER_AREA_MAX);
	reader->mapped = false;
}

static void map_table(struct reader *reader)
{
	const struct yonder_records_map *map;

	reader_exit(reader);
	rcu_read_lock();
	map = yonder_records_map(reader->records);
	if (map) {
		reader->map = *map;
		for (u32 i = 0; i < ARRAY_SIZE(map->areas); i++)
			yonder_area_init(&reader->map.areas[i], &map->areas[i], map->areas[i].size);
		reader->map.info.generation = map->view.header->generation;
		reader->mapped = true;
	}
	rcu_read_unlock();
}

static bool is_plain_get(const struct yonder_op *ops, u32 nr, u32 i)
{
	return yonder_records_may_answer(&ops[i]) &&
	       (i + 1 == nr || !(ops[i + 1].flags & YONDER_OP_LINKED));
}

static u64 deliver(struct yonder_op *op, const void *value, int len)
{
	if (!yonder_records_answer(op, len) && len)
		memcpy(op_buffer(op->value), value, len);
	tally_add(absent_hits, len < 0);
	tally_add(heap_hits, len > (int)sizeof(u64));
	return ++now;
}

/* Unlike the library, it may go on with a view that is out of date. That must only miss more. */
static u32 answer_mapped(struct reader *reader, struct yonder_op *ops, u32 nr, u64 *ended)
{
	const struct yonder_records_view *view = &reader->map.view;
	__u64 *value = reader->in_module.value;
	u32 i;

	if (!reader->mapped ||
	    (view->header->generation != reader->map.info.generation && one_in(4)))
		map_table(reader);
	if (!reader->mapped ||
	    !yonder_records_live(view->header, ktime_get_boottime_ns(), yonder_clock_gaps()))
		return 0;

	for (i = 0; i < nr && is_plain_get(ops, nr, i); i++) {
		const u8 *key = op_buffer(ops[i].key);
		struct yonder_records_key hashed;
		int len;

		hashed = yonder_records_key(view->seed, key, ops[i].key_len);
		len = yonder_records_lookup(view, &hashed, key, ops[i].key_len, value);
		if (len == YONDER_RECORDS_MISS)
			break;
		ended[i] = deliver(&ops[i], value, len);
	}
	view->hints->counters[0].hits += i;
	tally_add(mapped_hits, i);
	return i;
}

void reader_answer(struct reader *reader, struct yonder_op *ops, u32 nr, u64 *ended)
{
	u32 i = reader->maps ? answer_mapped(reader, ops, nr, ended) : 0, hits = 0;
	struct yonder_records_reader *in_module = &reader->in_module;

	if (i == nr ||
	    !yonder_records_read_begin(in_module, reader->records, ktime_get_boottime_ns()))
		return;

	for (; i < nr; i++) {
		const u8 *key = op_buffer(ops[i].key);
		int len = YONDER_RECORDS_MISS;

		if (is_plain_get(ops, nr, i))
			len = yonder_records_read(in_module, key, ops[i].key_len);
		else if (ops[i].opcode <= YONDER_OP_DELETE)
			yonder_records_read_pass(in_module, key, ops[i].key_len);
		if (len != YONDER_RECORDS_MISS) {
			ended[i] = deliver(&ops[i], in_module->value, len);
			hits++;
		}
	}
	yonder_records_read_end(in_module, hits);
	tally_add(record_hits, hits);
}
