// SPDX-License-Identifier: GPL-2.0-only
/*
 * Answering a batch's gets from the table, before the engine runs the rest. Operations
 * on one key apply in order, so once one is left to the engine, all that follow are.
 */
#include <linux/bitmap.h>
#include <linux/smp.h>

#include "base/clock.h"
#include "index/records/private.h"

bool yonder_records_read_begin(struct yonder_records_reader *reader,
			       struct yonder_records *records, u64 now)
{
	const struct yonder_records_map *map;
	bool live;

	if (!yonder_records_has_table(records))
		return false;
	rcu_read_lock();
	map = rcu_dereference(records->map);
	live = map && yonder_records_live(map->view.header, now, yonder_clock_gaps());
	rcu_read_unlock();

	reader->records = records;
	reader->any_passed = false;
	return live;
}

static u32 passed_bit(const struct yonder_records_reader *reader,
		      const struct yonder_records_key *key)
{
	return key->hash % (sizeof(reader->passed) * BITS_PER_BYTE);
}

static void pass(struct yonder_records_reader *reader, const struct yonder_records_key *key)
{
	if (!reader->any_passed)
		memset(reader->passed, 0, sizeof(reader->passed));
	reader->any_passed = true;
	__set_bit(passed_bit(reader, key), reader->passed);
}

int yonder_records_read(struct yonder_records_reader *reader, const u8 *key, u32 len)
{
	struct yonder_records_key hashed = yonder_records_key(reader->records->seed, key, len);
	const struct yonder_records_map *map;
	int found = YONDER_RECORDS_MISS;

	if (reader->any_passed && test_bit(passed_bit(reader, &hashed), reader->passed))
		return YONDER_RECORDS_MISS;

	rcu_read_lock();
	map = rcu_dereference(reader->records->map);
	if (likely(map))
		found = yonder_records_lookup(&map->view, &hashed, key, len, reader->value);
	rcu_read_unlock();

	if (found == YONDER_RECORDS_MISS)
		pass(reader, &hashed);
	return found;
}

void yonder_records_read_pass(struct yonder_records_reader *reader, const u8 *key, u32 len)
{
	struct yonder_records_key hashed = yonder_records_key(reader->records->seed, key, len);

	pass(reader, &hashed);
}

void yonder_records_read_end(struct yonder_records_reader *reader, u32 hits)
{
	u32 counter = raw_smp_processor_id() % YONDER_RECORDS_COUNTERS;
	const struct yonder_records_map *map;

	rcu_read_lock();
	map = rcu_dereference(reader->records->map);
	if (map)
		atomic_add(hits, (atomic_t *)&map->view.hints->counters[counter].hits);
	rcu_read_unlock();
}
