/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The record cache: for each index, a table of what gets have lately found, in front
 * of the engine. Programs map it, and read it with no system call.
 *
 * Each record in it is under a read or exclusive lease, so only this host's own writes
 * can outdate it. Readers pass no gate and cannot be waited for. A lease is therefore
 * taken from them by voiding the table, and by the end of its term in the header.
 */
#ifndef _YONDER_RECORDS_H
#define _YONDER_RECORDS_H

#include <linux/rcupdate.h>
#include <yonder/records.h>

#include "index/records/area.h"
#include "index/tree/tree.h"

struct yonder_records;

/* A table's memory at one size. The clock is the host's, and has no area here. */
struct yonder_records_map {
	struct yonder_records_view view;
	struct yonder_records_info info;
	struct yonder_area areas[YONDER_RECORDS_CLOCK];
};

/* What a batch has noted of its stay in the gate. */
struct yonder_records_stay {
	u32 began;		/* the records' clock at its start */
	u32 nr;			/* of @ops */
	bool noted;		/* this stay concerns the records */
	bool writes_any;	/* it has writes that are not in @ops */
	struct yonder_records_op {
		struct yonder_records_key key;
		u32 slot;	/* that a write has hidden */
		u16 index;	/* in the batch */
		bool writes;
	} ops[YONDER_BATCH_SLOTS_MAX];
};

/* budget.c */

/* @host has its cache, whose limit is @limit and is set from here on. NULL if out of memory. */
struct yonder_records_budget *yonder_records_budget_create(struct yonder_host *host, size_t limit);
void yonder_records_budget_destroy(struct yonder_records_budget *budget);

/* Bring the tables and the cache within @limit, and in line with the host's features. */
int yonder_records_budget_set(struct yonder_records_budget *budget, size_t limit);

/* What the tables and the cache take together. */
size_t yonder_records_budget_used(struct yonder_records_budget *budget);

/*
 * For the shrinker: evict about @bytes, and return how many. The tables' share is left to a
 * worker, which allocates. So only a caller that is not reclaiming may @wait for it.
 */
size_t yonder_records_budget_shrink(struct yonder_records_budget *budget, size_t bytes, bool wait);

/* NULL if out of memory. */
struct yonder_records *yonder_records_create(struct yonder_tree *tree);
void yonder_records_destroy(struct yonder_records *records);

/* map.c */

/* Under rcu_read_lock(). NULL if there is no table. */
const struct yonder_records_map *yonder_records_map(struct yonder_records *records);

/* For YONDER_IOC_RECORDS, but for the clock's size. -ENODATA if there is no table. */
int yonder_records_describe(struct yonder_records *records, struct yonder_records_info *info);

/* A descriptor of the index has been closed, and its number may come to mean another. */
void yonder_records_closed(struct yonder_records *records);

/* How many gets the table has answered, in programs and here. */
u64 yonder_records_hits(struct yonder_records *records);

/* read.c */

/* Answers the gets of one batch from the table, in order. */
struct yonder_records_reader {
	struct yonder_records *records;
	bool any_passed;
	DECLARE_BITMAP(passed, 4096);	/* hashes of the keys that are left to the engine */
	u64 value[YONDER_RECORDS_VALUE_MAX / sizeof(u64)];
};

/* Whether the table can answer gets that have begun by @now, a ktime_get_boottime_ns(). */
bool yonder_records_read_begin(struct yonder_records_reader *reader,
			       struct yonder_records *records, u64 now);

/* As yonder_records_lookup(), into reader->value. */
int yonder_records_read(struct yonder_records_reader *reader, const u8 *key, u32 len);

/* An operation on @key is left to the engine, and later gets must not overtake it. */
void yonder_records_read_pass(struct yonder_records_reader *reader, const u8 *key, u32 len);

/* Count the @hits that have been delivered. */
void yonder_records_read_end(struct yonder_records_reader *reader, u32 hits);

/* records.c */

/* With the gate shut: forget every record. */
void yonder_records_reset(struct yonder_records *records);

/* With the gate shut: the leases have changed, and some keys may have @lost theirs. */
void yonder_records_set_leases(struct yonder_records *records, bool lost);

/* @batch has entered the gate: hide the keys that it writes. */
void yonder_records_enter(struct yonder_batch *batch);

/* @batch is about to leave the gate: store what it has read and written. */
void yonder_records_leave(struct yonder_batch *batch);

#endif /* _YONDER_RECORDS_H */
