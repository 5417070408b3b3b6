/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Writing a table of records, whose layout is in <yonder/records.h>. This knows
 * nothing of leases or batches. Its caller serialises the calls, and none sleeps.
 *
 * A key is in at most one slot, so a record that is visible anywhere is the latest
 * that was stored. Readers therefore need not agree with the writer on the size.
 */
#ifndef _YONDER_RECORDS_TABLE_H
#define _YONDER_RECORDS_TABLE_H

#include <linux/limits.h>
#include <yonder/records.h>

#include "format/node.h"

/* A slot's number counts through all sets. */
#define YONDER_NO_SLOT	U32_MAX

/**
 * struct yonder_record_table - the writer's side of a table
 * @view: its memory, and the size by which new records are placed
 * @stamp: the latest that has been given out
 * @used: slots that are neither free nor void
 * @top: the end of the heap's last piece
 * @hand: the piece that is next to be cooled or evicted, once the heap is full
 * @old_sets: during a resize, by how many sets the records were placed before; else zero
 * @swept: how many of those the resize has been through
 * @cutting: the resize makes the heap smaller
 * @turn: alternates between a newcomer's two sets
 */
struct yonder_record_table {
	struct yonder_records_view view;
	u64 stamp;
	u32 used;
	u32 top;
	u32 hand;
	u32 old_sets;
	u32 swept;
	bool cutting;
	bool turn;
};

/* A key with its value, or with the news that it has none. */
struct yonder_table_entry {
	struct yonder_records_key hashed;
	struct yonder_key key;
	const u8 *value;
	int value_len;		/* up to YONDER_RECORDS_VALUE_MAX, or YONDER_RECORDS_ABSENT */
};

/* What @entry takes of the heap. */
u32 yonder_table_entry_room(const struct yonder_table_entry *entry);

/* Begin a new epoch, in which the table is empty. This also makes a zeroed table usable. */
void yonder_table_void(struct yonder_record_table *table);

u32 yonder_table_find(struct yonder_record_table *table, const struct yonder_records_key *key);

/* Make a key miss until it is stored again. It keeps its slot, whose number is returned. */
u32 yonder_table_hide(struct yonder_record_table *table, const struct yonder_records_key *key);

/* Store @entry in @slot, if that is still its key's. */
void yonder_table_update(struct yonder_record_table *table, u32 slot,
			 const struct yonder_table_entry *entry);

/* Add @entry, whose key has no slot, unless all that it could displace is still warm. */
void yonder_table_admit(struct yonder_record_table *table, const struct yonder_table_entry *entry);

/*
 * Begin to move the records to their places among @nr_sets, and out of the heap past
 * @heap_size. The view's memory must do for both sizes until the resize has ended.
 */
void yonder_table_resize(struct yonder_record_table *table, u32 nr_sets, u32 heap_size);

/* Take a short step of the resize. Returns whether there are more. */
bool yonder_table_sweep(struct yonder_record_table *table);

#endif /* _YONDER_RECORDS_TABLE_H */
