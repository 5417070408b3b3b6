/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a run asks of a store, and the records that it uses.
 *
 * Record number N has a key whose first eight bytes, its head, are a permutation
 * of N. The rest of the key, and the value but for a version, follow from the
 * head. So whatever a store returns can be checked without a copy of the data.
 */
#ifndef YONDER_YCSB_WORKLOAD_H
#define YONDER_YCSB_WORKLOAD_H

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#include "random.h"

#define VERSION_MASK 0xffffULL

enum mix {
	MIX_A,
	MIX_B,
	MIX_C,
	MIX_D,
	MIX_E,
	MIX_F,
	MIX_PUT,
	MIX_INSERT,
	MIX_APPEND,	/* inserts in ascending order, above all other keys */
	MIX_DELETE,	/* each record once, so that the run ends when none is left */
};

#define MIX_NAMES "a|b|c|d|e|f|put|insert|append|delete"

struct workload {
	enum mix mix;
	bool uniform;
	double theta;
	double read_ratio;
	uint64_t records;
	uint64_t ranks;		/* that Zipfian draws come from */
	uint64_t seed;
	uint32_t key_size, value_size;
	uint32_t scan_least, scan_most;
	uint32_t host, hosts;	/* from zero */
	uint32_t threads;	/* on each host */
	bool partitioned;	/* each host keeps to its own range of keys */
};

/* The first head of a host's range. */
static inline uint64_t workload_boundary(const struct workload *workload, uint32_t host)
{
	return UINT64_MAX / workload->hosts * host;
}

/* Keys and values are both a run of big-endian words that count up from the first. */
static inline void words_fill(char *out, uint32_t size, uint64_t word)
{
	for (uint32_t at = 0; at < size; at += 8, word += GOLDEN_RATIO) {
		uint64_t stored = htobe64(word);

		memcpy(out + at, &stored, 8);
	}
}

static inline uint64_t words_first(const void *data, uint32_t size)
{
	uint64_t stored = 0;

	if (size >= 8) {
		memcpy(&stored, data, 8);
		return be64toh(stored);
	}
	for (uint32_t i = 0; i < size; i++)
		stored |= (uint64_t)((const uint8_t *)data)[i] << (56 - 8 * i);
	return stored;
}

static inline bool words_match(const char *data, uint32_t size, uint64_t word)
{
	for (; size >= 8; size -= 8, data += 8, word += GOLDEN_RATIO)
		if (words_first(data, 8) != word)
			return false;
	return !size || !((words_first(data, size) ^ word) >> (64 - 8 * size));
}

/* A value of under eight bytes has no room for a version. */
static inline uint64_t value_word(const struct workload *workload, uint64_t head, uint64_t version)
{
	version &= workload->value_size >= 8 ? VERSION_MASK : 0;
	return ((head + version) * GOLDEN_RATIO & ~VERSION_MASK) | version;
}

/* These two write whole words, so each buffer needs its size rounded up to eight. */
static inline void workload_make_key(const struct workload *workload, uint64_t head, void *key)
{
	words_fill(key, workload->key_size, head);
}

static inline void workload_make_value(const struct workload *workload, uint64_t head,
				       uint16_t version, void *value)
{
	words_fill(value, workload->value_size, value_word(workload, head, version));
}

/* Finds the head of @key. False if it is no key that the workload makes. */
static inline bool workload_read_key(const struct workload *workload, const void *key,
				     uint64_t *head)
{
	*head = words_first(key, workload->key_size);
	return workload->key_size <= 8 || words_match(key, workload->key_size, *head);
}

static inline bool workload_check_value(const struct workload *workload, uint64_t head,
					const void *value)
{
	uint64_t version = words_first(value, workload->value_size);

	return words_match(value, workload->value_size, value_word(workload, head, version));
}

#endif
