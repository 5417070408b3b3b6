/* SPDX-License-Identifier: GPL-2.0-only */
/* An index's record cache, as the files of records/ see it. */
#ifndef _YONDER_RECORDS_PRIVATE_H
#define _YONDER_RECORDS_PRIVATE_H

#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "index/records/records.h"
#include "index/records/table.h"

#define YONDER_RECORDS_STRIPES	1024

/* Up to this many records for each set, hardly any finds both of its sets full. */
#define YONDER_RECORDS_LOAD	6

/* The writes of the keys whose hashes fall in one stripe. */
struct yonder_records_stripe {
	u32 in_flight;
	u32 ended;		/* the clock when one last ended */
};

/**
 * struct yonder_records - the record cache of one index
 * @map: NULL while it has no table; changes under both the budget's lock and @lock
 * @tree: the index
 * @budget: the host's
 * @seed: of the keys' hashes
 * @caching: some lease allows caching; changes only while the gate is shut
 * @all_keys: one such lease covers all keys; likewise
 * @node: in the budget's list, under its lock
 * @hits_seen: @hits at the last tick, under the budget's lock
 * @idle_ticks: since the last hit or offer, under the budget's lock
 * @lock: guards all that follows
 * @table: is in the memory of @map
 * @generation: of the table's header
 * @hits: those that have been collected from the hints
 * @counted: the sum of the hints' counters as of then
 * @offers: records that gets have brought, lately; with @offered_room it gives their mean size
 * @offered_room: what those would take of the heap
 * @new_offers: since the table's size was last considered
 * @offered: there has been an offer since the last tick
 * @crowded: the table's size should be considered
 * @clock: counts the batches that have ended writes
 * @any: writes whose keys are not noted, and so may be any
 * @stripes: the other writes
 */
struct yonder_records {
	struct yonder_records_map __rcu *map;
	struct yonder_tree *tree;
	struct yonder_records_budget *budget;
	u64 seed;
	bool caching;
	bool all_keys;
	struct list_head node;
	u64 hits_seen;
	u32 idle_ticks;

	spinlock_t lock ____cacheline_aligned;
	struct yonder_record_table table;
	u64 generation;
	u64 hits;
	u32 counted;
	u64 offers;
	u64 offered_room;
	u32 new_offers;
	bool offered;
	bool crowded;
	u32 clock;
	struct yonder_records_stripe any;
	struct yonder_records_stripe stripes[YONDER_RECORDS_STRIPES];
};

/**
 * struct yonder_records_budget - shares a host's cache_mb out
 * @host: its cache gets what the tables leave
 * @work: does all resizing that nobody waits for, and ticks while there is a table
 * @debt: bytes that the shrinker has asked for
 * @next_tick: in jiffies
 * @lock: guards all that follows, and is held over each resize
 * @members: each struct yonder_records of the host
 * @limit: for the tables and the cache together
 * @bytes: that the tables take
 */
struct yonder_records_budget {
	struct yonder_host *host;
	struct delayed_work work;
	atomic_long_t debt;
	unsigned long next_tick;
	struct mutex lock;		/* outside the cache's resize_lock */
	struct list_head members;
	size_t limit;
	size_t bytes;
};

/* The sizes of a table's parts. With no sets there is no table. */
struct yonder_records_size {
	u32 sets;
	u32 heap;
};

size_t yonder_records_size_bytes(struct yonder_records_size size);

/* Under the budget's lock. */
struct yonder_records_size yonder_records_size(struct yonder_records *records);

/*
 * Under the budget's lock: make the table, drop it, or resize it with its records. One part
 * may not grow while the other shrinks. Failing leaves the table as it was.
 */
int yonder_records_resize(struct yonder_records *records, struct yonder_records_size size);

/* Under records->lock, with a table. */
void yonder_records_collect_hits(struct yonder_records *records);

/* Inside the gate, under records->lock: let readers use the table while @home is valid. */
void yonder_records_renew(struct yonder_records *records, struct yonder_link *home);

static inline bool yonder_records_has_table(const struct yonder_records *records)
{
	return rcu_access_pointer(records->map);
}

#endif /* _YONDER_RECORDS_PRIVATE_H */
