// SPDX-License-Identifier: GPL-2.0-only
/* A table's memory, and what those who map it are told in its header. */
#include <linux/ktime.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "base/clock.h"
#include "fabric/conn.h"
#include "index/records/private.h"

/* The kernel lets the coarse clocks miss five ticks before another CPU steps in. */
#define COARSE_LAG_NS	(8 * (NSEC_PER_SEC / HZ))

static u32 hints_size(u32 sets_size)
{
	return PAGE_ALIGN(sizeof(struct yonder_records_hints) +
			  yonder_records_nr_sets(sets_size) * YONDER_RECORDS_WAYS);
}

size_t yonder_records_size_bytes(struct yonder_records_size size)
{
	return size.sets ? (size_t)size.sets + size.heap + hints_size(size.sets) : 0;
}

static struct yonder_records_map *held_map(struct yonder_records *records)
{
	return rcu_dereference_protected(records->map, lockdep_is_held(&records->budget->lock));
}

struct yonder_records_size yonder_records_size(struct yonder_records *records)
{
	struct yonder_records_map *map = held_map(records);

	if (!map)
		return (struct yonder_records_size){};
	return (struct yonder_records_size){ map->info.size[YONDER_RECORDS_SETS],
					     map->info.size[YONDER_RECORDS_HEAP] };
}

const struct yonder_records_map *yonder_records_map(struct yonder_records *records)
{
	return rcu_dereference(records->map);
}

/* Release the first @nr areas of @map, and free the memory that @other does not have too. */
static void map_free(struct yonder_records_map *map, u32 nr, const struct yonder_records_map *other)
{
	while (nr--)
		yonder_area_release(&map->areas[nr], other ? other->areas[nr].size : 0);
	kfree(map);
}

static struct yonder_records_map *map_create(struct yonder_records *records,
					     struct yonder_records_size size)
{
	struct yonder_records_map *map = kzalloc(sizeof(*map), GFP_KERNEL);
	const struct yonder_records_map *old = held_map(records);
	void *parts[ARRAY_SIZE(map->areas)];

	if (!map)
		return NULL;
	map->info.layout = YONDER_RECORDS_LAYOUT;
	map->info.id = get_random_u64();
	map->info.seed = records->seed;
	map->info.size[YONDER_RECORDS_SETS] = size.sets;
	map->info.size[YONDER_RECORDS_HEAP] = size.heap;
	map->info.size[YONDER_RECORDS_HINTS] = hints_size(size.sets);

	for (u32 i = 0; i < ARRAY_SIZE(map->areas); i++) {
		if (yonder_area_init(&map->areas[i], old ? &old->areas[i] : NULL,
				     map->info.size[i])) {
			map_free(map, i, old);
			return NULL;
		}
		parts[i] = map->areas[i].base;
	}
	yonder_records_view_init(&map->view, parts, &map->info);
	return map;
}

static void next_generation(struct yonder_records *records)
{
	lockdep_assert_held(&records->lock);

	records->generation++;
	if (yonder_records_has_table(records))
		WRITE_ONCE(records->table.view.header->generation, records->generation);
}

void yonder_records_collect_hits(struct yonder_records *records)
{
	struct yonder_records_hints *hints = records->table.view.hints;
	u32 sum = 0;

	lockdep_assert_held(&records->lock);

	for (u32 i = 0; i < YONDER_RECORDS_COUNTERS; i++)
		sum += READ_ONCE(hints->counters[i].hits);
	records->hits += sum - records->counted;
	records->counted = sum;
}

/* Go over to @map, which may be NULL. If it is larger, a resize has then begun. */
static void map_install(struct yonder_records *records, struct yonder_records_map *map)
{
	struct yonder_record_table *table = &records->table;

	spin_lock(&records->lock);
	if (!map) {
		yonder_table_void(table);
		yonder_records_collect_hits(records);
		next_generation(records);
	} else if (!yonder_records_has_table(records)) {
		*table = (struct yonder_record_table){ .view = map->view };
		yonder_table_void(table);
		records->counted = 0;
	} else {
		yonder_table_resize(table, map->view.nr_sets, map->view.heap_size);
		table->view = map->view;
	}
	rcu_assign_pointer(records->map, map);
	next_generation(records);
	spin_unlock(&records->lock);
}

static void sweep(struct yonder_records *records)
{
	bool more;

	do {
		spin_lock(&records->lock);
		more = yonder_table_sweep(&records->table);
		spin_unlock(&records->lock);
		cond_resched();
	} while (more);
}

int yonder_records_resize(struct yonder_records *records, struct yonder_records_size size)
{
	struct yonder_records_map *old = held_map(records), *map = NULL;
	struct yonder_records_size before = yonder_records_size(records);

	if (size.sets == before.sets && size.heap == before.heap)
		return 0;
	if (size.sets) {
		map = map_create(records, size);
		if (!map)
			return -ENOMEM;
	}

	if (map && (size.sets < before.sets || size.heap < before.heap)) {
		spin_lock(&records->lock);
		yonder_table_resize(&records->table, map->view.nr_sets, map->view.heap_size);
		spin_unlock(&records->lock);
		sweep(records);
	}
	map_install(records, map);
	if (map)
		sweep(records);

	if (old) {
		synchronize_rcu();
		map_free(old, ARRAY_SIZE(old->areas), map);
	}
	return 0;
}

void yonder_records_renew(struct yonder_records *records, struct yonder_link *home)
{
	struct yonder_records_header *header = records->table.view.header;
	u64 until = READ_ONCE(home->valid_until), wall, now;
	u32 gaps = yonder_clock_gaps();

	lockdep_assert_held(&records->lock);

	if ((header->valid_until == until && header->gaps == gaps) || !yonder_link_unbroken(home))
		return;
	wall = ktime_get_real_ns();
	now = ktime_get_boottime_ns();
	WRITE_ONCE(header->valid_from, now);
	WRITE_ONCE(header->wall_until, wall - now + until - COARSE_LAG_NS);
	WRITE_ONCE(header->valid_until, until);
	WRITE_ONCE(header->gaps, gaps);
}

int yonder_records_describe(struct yonder_records *records, struct yonder_records_info *info)
{
	const struct yonder_records_map *map;

	spin_lock(&records->lock);
	map = rcu_dereference_protected(records->map, lockdep_is_held(&records->lock));
	if (map) {
		*info = map->info;
		info->generation = records->generation;
	}
	spin_unlock(&records->lock);
	info->now = ktime_get_boottime_ns();
	return map ? 0 : -ENODATA;
}

void yonder_records_closed(struct yonder_records *records)
{
	spin_lock(&records->lock);
	next_generation(records);
	spin_unlock(&records->lock);
}

u64 yonder_records_hits(struct yonder_records *records)
{
	u64 hits;

	spin_lock(&records->lock);
	if (yonder_records_has_table(records))
		yonder_records_collect_hits(records);
	hits = records->hits;
	spin_unlock(&records->lock);
	return hits;
}
