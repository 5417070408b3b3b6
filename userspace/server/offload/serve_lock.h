/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The lock table of a server that serves its locks. It is built into yonderd, where any
 * number of threads use it at once, and none ever waits for long for another.
 *
 * A word is free, or held by a connection between two of its calls, or held by a thread
 * for the moment that a write takes. Nobody queues: whoever finds a word taken is given a
 * ticket, which is the time of that first refusal, and comes back. Each group remembers
 * the oldest ticket that has been quoted lately, and refuses those words to any connection
 * with a later ticket or none. A write pays no heed to tickets, as it delays nobody.
 *
 * Tickets only make the locks fair. They are updated with no lock, and a race between two
 * threads costs somebody its place.
 */
#ifndef _YONDER_SERVE_LOCK_H
#define _YONDER_SERVE_LOCK_H

#include <linux/limits.h>
#include <linux/types.h>
#include <yonder/call.h>

/* What a word holds during a write. No connection has this id. */
#define YONDER_HELD_BRIEFLY	U64_MAX

struct yonder_lock_table;

/* Create a table of @groups, in which a ticket expires @ticket_ns after it was last quoted. */
struct yonder_lock_table *yonder_lock_table_create(u32 groups, u64 ticket_ns);
void yonder_lock_table_destroy(struct yonder_lock_table *table);

/* Whether @lock is for some words of @table, which may be NULL. */
bool yonder_lock_req_valid(const struct yonder_lock_table *table,
			   const struct yonder_lock_req *lock);

/* Take all the words of a valid @lock for @holder and return zero; or none, and a ticket. */
u32 yonder_lock_req_take(struct yonder_lock_table *table, const struct yonder_lock_req *lock,
			 u64 holder);

/* Whether the words of a valid @lock are kept for the @ticket that it has just been given. */
bool yonder_lock_kept_for(const struct yonder_lock_table *table, const struct yonder_lock_req *lock,
			  u32 ticket);

/* Free those words of a valid @lock that @holder has. */
void yonder_lock_req_free(struct yonder_lock_table *table, const struct yonder_lock_req *lock,
			  u64 holder);

/* For fencing: copy out @count words, from number @first of the whole table. */
void yonder_lock_table_read(struct yonder_lock_table *table, u32 first, u32 count, u64 *words);

/* Free word @nr of the whole table if @holder has it, and return whether it had. */
bool yonder_lock_table_free(struct yonder_lock_table *table, u32 nr, u64 holder);

#endif /* _YONDER_SERVE_LOCK_H */
