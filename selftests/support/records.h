/* SPDX-License-Identifier: GPL-2.0-only */
/* Sets of numbered records, whose every byte can be worked out again and checked. */
#ifndef _SELFTESTS_RECORDS_H
#define _SELFTESTS_RECORDS_H

#include <yonder.h>

/* Record i of a set has the number @first + i * @stride. */
struct records {
	uint64_t first;
	uint64_t nr;
	uint64_t stride;	/* zero means 1 */
	uint32_t key_len;	/* at least 8; zero means 8 */
	uint32_t value_len;	/* zero means 8 */
	uint32_t version;	/* picks the values */
	bool scattered;		/* keys in no order, rather than that of the numbers */
};

/* A pseudo-random stream, which any @state starts. */
uint64_t random_next(uint64_t *state);
void random_fill(void *buf, size_t len, uint64_t seed);

/* These two return the length. Long keys differ late, so separators are long too. */
size_t record_key(const struct records *set, uint64_t i, void *key);
size_t record_value(const struct records *set, uint64_t i, void *value);

/* @nr records of @set, from record @i on. */
struct records records_slice(const struct records *set, uint64_t i, uint64_t nr);

/*
 * Applies @opcode to each record, in batches, and returns how often it succeeded.
 * Dies on any status but zero and @tolerated, and if a get gives a wrong value.
 */
uint64_t records_try(int fd, const struct records *set, enum yonder_opcode opcode, int tolerated);

/* These die unless each operation succeeds. */
void records_put(int fd, const struct records *set);
void records_get(int fd, const struct records *set);
void records_delete(int fd, const struct records *set);

/* Dies unless a walk of the index gives @set, which is not scattered, and no more. */
void records_walk(int fd, const struct records *set, unsigned int flags);

uint64_t records_count(int fd);

/* Adds one to the integer at @key by compare-and-swap. It starts at zero. */
void counter_increment(int fd, const char *key);
uint64_t counter_read(int fd, const char *key);

#endif /* _SELFTESTS_RECORDS_H */
