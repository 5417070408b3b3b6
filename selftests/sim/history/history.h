/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What clients asked of an index that was empty at first, and what they were
 * told. The simulator and real hosts record it alike, and one checker judges it.
 */
#ifndef _HISTORY_H
#define _HISTORY_H

#include <errno.h>
#include <linux/limits.h>
#include <linux/types.h>
#include <linux/yonder.h>
#include <stdio.h>

#include "table.h"

#define HISTORY_NEVER	U64_MAX

struct history_key {
	u8 *bytes;
	u32 len;
};

/* Keys go by their number in the history, and values by a hash. */
struct history_record {
	u32 key;
	u64 value;
};

struct history_op {
	u32 batch;
	u8 opcode;
	u8 flags;
	bool more;
	int status;
	u32 key;
	u32 end;		/* a scan's upper bound */
	u64 value;		/* written or read */
	u64 expected;
	u64 ended;		/* if not zero: known, before its batch returned */
	u64 limit;
	u64 count;
	u32 first_record;	/* a scan has @count of them */
};

/*
 * Times are on one clock for all clients. A write that ended with ECOMM takes
 * effect by @settled or not at all.
 */
struct history_batch {
	u32 client;
	u32 first_op;
	u32 nr_ops;
	u64 called;
	u64 returned;
	u64 settled;
};

/* Starts out zeroed. */
struct history {
	struct history_batch *batches;
	struct history_op *ops;
	struct history_record *records;
	struct history_key *keys;
	u32 nr_batches;
	u32 nr_ops;
	u32 nr_records;
	u32 nr_keys;
	struct table key_numbers;
};

void history_free(struct history *history);
u32 history_key(struct history *history, const void *bytes, u32 len);
int history_key_compare(const struct history_key *a, const struct history_key *b);

/*
 * Append a batch that has run. With @returned at HISTORY_NEVER its results are
 * ignored, and every outcome is unknown. False if a scan's buffer is malformed.
 */
bool history_add(struct history *history, u32 client, u64 called, u64 returned,
		 const struct yonder_op *ops, u32 nr);

/* The text form, which docs/simulator.md describes. Reading appends. */
void history_write(const struct history *history, FILE *file);
bool history_read(struct history *history, FILE *file, const char *name);
void history_print_key(const struct history_key *key, FILE *file);
void history_print_op(const struct history *history, const struct history_op *op, FILE *file);

/* Whether the history keeps the index's promises. If not, @report is told why. */
bool history_check(const struct history *history, FILE *report);

static inline bool history_is_range(u8 opcode)
{
	return opcode == YONDER_OP_SCAN || opcode == YONDER_OP_COUNT;
}

/* Whether a status tells of the index's contents, and not of trouble. */
static inline bool history_is_answer(int status)
{
	return !status || status == -ENOENT || status == -EEXIST || status == -ESTALE ||
	       status == -ERANGE || status == -ECANCELED;
}

static inline bool history_stores(u8 opcode)
{
	return opcode >= YONDER_OP_PUT && opcode <= YONDER_OP_CAS;
}

static inline void *op_buffer(u64 address)
{
	return (void *)(uintptr_t)address;
}

#endif /* _HISTORY_H */
