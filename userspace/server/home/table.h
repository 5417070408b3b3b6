/* SPDX-License-Identifier: GPL-2.0-only */
/* A home's table of its object's segments, wherever they lie. */
#ifndef _YONDERD_HOME_TABLE_H
#define _YONDERD_HOME_TABLE_H

#include "home/home.h"

/* Store a descriptor with @size bytes for it and its table, and copy @from and @entries into it. */
const struct yonder_store_object *table_new(struct store *store,
					    const struct yonder_store_object *from, u32 entries,
					    size_t size);

/* Whether entry @nr of a record that is not trusted makes sense, or all of a stored table. */
bool entry_is_sound(const struct yonder_store_object *record, u32 nr);
bool table_is_sound(const struct store *store, const struct yonder_store_object *record);

/* After a restart, free the entries that no connection is left to commit or to forget. */
void table_resume(struct home *home);

/* Fill in the number of committed segments, and their size. */
void table_add_up(const struct home *home, struct yonder_wire_object *out);

/* Of the servers that have segments, but for @skip, the one with the lowest id above @after. */
const struct yonder_wire_server *table_next_server(const struct home *home, u64 after, u64 skip);

/* NULL unless there is a committed segment @nr. */
const struct yonder_wire_segment *table_committed(const struct home *home, __le32 nr);

/* Have entry @nr name a copy on server @to. This is the commit point of a segment's move. */
void table_commit_move(struct home *home, __le32 nr, __le64 serial,
		       const struct yonder_wire_server *to);

/* How many entries there are, up to the last that is in use. */
u32 table_length(const struct home *home);

/* Whether no segment is coming or going. */
bool table_is_settled(const struct home *home);

/* As YONDER_REQ_SEGMENT_RETIRE. */
int table_retire(struct home *home, const struct yonder_wire_verdict *verdict);

/* Count off @notices FORGET or RECALL notices, which have been acked or have lost their opener. */
void table_forgotten(struct home *home, u32 notices);

/* Free the entries that @connection has begun and not committed. */
void table_abandon(struct home *home, u64 connection);

request_handler serve_table, serve_segment_begin, serve_segment_commit, serve_segment_retire,
		serve_resize;

#endif /* _YONDERD_HOME_TABLE_H */
