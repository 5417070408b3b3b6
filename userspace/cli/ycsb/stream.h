/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The YCSB workloads, as a stream of requests for each thread. A stream depends
 * only on the workload and the thread's number, never on the store or on time.
 *
 * Record number N has a key whose first eight bytes, its head, are a permutation
 * of N. The rest of the key, and the value but for a version, follow from the
 * head. So whatever a store returns can be checked without a copy of the data.
 */
#ifndef YONDER_YCSB_STREAM_H
#define YONDER_YCSB_STREAM_H

#include <stdbool.h>

#include "zipf.h"

struct workload {
	char letter;		/* 'a' to 'f' */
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

enum request_kind {
	REQUEST_READ,
	REQUEST_UPDATE,
	REQUEST_INSERT,
	REQUEST_SCAN,
	REQUEST_READ_MODIFY_WRITE,
};

struct ycsb_request {
	enum request_kind kind;
	uint32_t scan_length;
	uint16_t version;	/* of the value to write */
	uint64_t head;
};

struct stream {
	const struct workload *workload;
	const struct zipf *zipf;
	enum request_kind read_kind, write_kind;
	uint64_t read_below;	/* out of 2^32 */
	uint64_t random;
	uint64_t next_load;
	uint64_t first_insert, inserted;
};

double workload_read_ratio(char letter);

/* The first head of a host's range. */
uint64_t workload_boundary(const struct workload *workload, uint32_t host);

void stream_init(struct stream *stream, const struct workload *workload, const struct zipf *zipf,
		 uint32_t thread);
void stream_next(struct stream *stream, struct ycsb_request *request);

/* Goes through this thread's share of the initial records, from @stream->next_load. */
bool stream_next_load(struct stream *stream, struct ycsb_request *request);

/* These write whole words, so each buffer needs its size rounded up to eight. */
void workload_make_key(const struct workload *workload, uint64_t head, void *key);
void workload_make_value(const struct workload *workload, uint64_t head, uint16_t version,
			 void *value);

/* Finds the head of @key. False if it is no key that the workload makes. */
bool workload_read_key(const struct workload *workload, const void *key, uint64_t *head);
bool workload_check_value(const struct workload *workload, uint64_t head, const void *value);

#endif
