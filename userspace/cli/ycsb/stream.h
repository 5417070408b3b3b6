/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The YCSB workloads, as a stream of requests for each thread. A stream depends
 * only on the workload and the thread's number, never on the store or on time.
 */
#ifndef YONDER_YCSB_STREAM_H
#define YONDER_YCSB_STREAM_H

#include <stddef.h>

#include "workload.h"
#include "zipf.h"

enum request_kind {
	REQUEST_READ,
	REQUEST_UPDATE,
	REQUEST_INSERT,
	REQUEST_SCAN,
	REQUEST_READ_MODIFY_WRITE,
	REQUEST_DELETE,
};

struct ycsb_request {
	enum request_kind kind;
	uint32_t scan_length;
	uint16_t version;	/* of the value to write */
	bool resumed;		/* a scan that has had a part, which ended at @head */
	uint64_t head;
};

struct stream {
	const struct workload *workload;
	const struct zipf *zipf;
	uint32_t thread;
	enum request_kind read_kind, write_kind;
	uint64_t read_below;	/* out of 2^32 */
	uint64_t random;
	uint64_t next_load;
	uint64_t next_delete;
	uint64_t first_insert, inserted;
};

const char *mix_name(enum mix mix);
double mix_read_ratio(enum mix mix);

void stream_init(struct stream *stream, const struct workload *workload, const struct zipf *zipf,
		 uint32_t thread);

/* Returns how many it drew, which is less than @nr only when no record is left to delete. */
size_t stream_draw(struct stream *stream, struct ycsb_request *requests, size_t nr);

/* Goes through this thread's share of the initial records, from @stream->next_load. */
bool stream_next_load(struct stream *stream, struct ycsb_request *request);

#endif
