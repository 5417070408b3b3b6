// SPDX-License-Identifier: GPL-2.0-only
#include <assert.h>

#include "stream.h"

/* Ascending inserts go above the records' heads, in one of this many ranges by the seed. */
#define APPEND_RANGES	64
#define APPEND_RANGE	(1ULL << 32)

static const struct {
	const char *name;
	double read_ratio;
	enum request_kind read, write;
} mixes[] = {
	[MIX_A]		= { "a",	0.50, REQUEST_READ, REQUEST_UPDATE },
	[MIX_B]		= { "b",	0.95, REQUEST_READ, REQUEST_UPDATE },
	[MIX_C]		= { "c",	1.00, REQUEST_READ, REQUEST_UPDATE },
	[MIX_D]		= { "d",	0.95, REQUEST_READ, REQUEST_INSERT },
	[MIX_E]		= { "e",	0.95, REQUEST_SCAN, REQUEST_INSERT },
	[MIX_F]		= { "f",	0.50, REQUEST_READ, REQUEST_READ_MODIFY_WRITE },
	[MIX_PUT]	= { "put",	0.00, REQUEST_READ, REQUEST_UPDATE },
	[MIX_INSERT]	= { "insert",	0.00, REQUEST_READ, REQUEST_INSERT },
	[MIX_APPEND]	= { "append",	0.00, REQUEST_READ, REQUEST_INSERT },
	[MIX_DELETE]	= { "delete",	0.00, REQUEST_READ, REQUEST_DELETE },
};

const char *mix_name(enum mix mix)
{
	return mixes[mix].name;
}

double mix_read_ratio(enum mix mix)
{
	return mixes[mix].read_ratio;
}

static bool is_own(const struct workload *workload, uint64_t head)
{
	return head >= workload_boundary(workload, workload->host) &&
	       (workload->host + 1 == workload->hosts ||
		head < workload_boundary(workload, workload->host + 1));
}

/* A key of under eight bytes takes the top of the head. */
static inline uint64_t head_of(const struct workload *workload, uint64_t record)
{
	int bits = 8 * (int)workload->key_size;

	return bits >= 64 ? permute(record, 64) : permute(record, bits) << (64 - bits);
}

void stream_init(struct stream *stream, const struct workload *workload, const struct zipf *zipf,
		 uint32_t thread)
{
	uint64_t worker = (uint64_t)workload->host * workload->threads + thread;

	*stream = (struct stream){
		.workload = workload,
		.zipf = zipf,
		.thread = thread,
		.read_kind = mixes[workload->mix].read,
		.write_kind = mixes[workload->mix].write,
		.read_below = (uint64_t)(workload->read_ratio * 0x1p32),
		.random = permute(permute(workload->seed, 64) + worker, 64),
		.next_load = thread,
		.next_delete = thread,
	};
	/* Far from every other thread's and every other seed's, so that inserts are new. */
	stream->first_insert = random_next(&stream->random) | 1ULL << 63;
}

#define FNV_PRIME 0x100000001b3ULL

static_assert(!((ZIPF_RANKS_MAX - 1) >> 40), "fnv1a() takes a rank's last three bytes for zero");

/* YCSB scatters the popular records with this hash, so some ranks share a record. */
static inline uint64_t fnv1a(uint64_t x)
{
	uint64_t hash = 0xcbf29ce484222325ULL;

#pragma GCC unroll 5
	for (int i = 0; i < 5; i++, x >>= 8)
		hash = (hash ^ (x & 0xff)) * FNV_PRIME;
	hash *= FNV_PRIME * FNV_PRIME * FNV_PRIME;
	return hash >> 63 ? -hash : hash;
}

static inline uint64_t record_at(const struct workload *workload, uint64_t rank)
{
	return fnv1a(rank) % workload->records;
}

static inline uint64_t pick_record(struct stream *stream)
{
	const struct workload *workload = stream->workload;
	uint64_t rank;

	if (workload->uniform)
		return scale(random_next(&stream->random), workload->records);
	rank = zipf_next(stream->zipf, &stream->random);
	if (workload->mix != MIX_D)
		return record_at(workload, rank);

	/* The latest come first. Only its own inserts are sure to be there for a thread. */
	if (rank < stream->inserted)
		return stream->first_insert + stream->inserted - 1 - rank;
	return workload->records - 1 - (rank - stream->inserted) % workload->records;
}

/* All that append to one range of keys take its heads in turn. */
static uint64_t next_ascending(struct stream *stream)
{
	const struct workload *workload = stream->workload;
	uint64_t end = 0, turn = stream->thread, turns = workload->threads;

	if (!workload->partitioned) {
		turn += workload->host * turns;
		turns *= workload->hosts;
	} else if (workload->host + 1 < workload->hosts) {
		end = workload_boundary(workload, workload->host + 1);
	}
	return end - (APPEND_RANGES - workload->seed % APPEND_RANGES) * APPEND_RANGE +
	       stream->inserted++ * turns + turn;
}

static inline uint64_t pick_head(struct stream *stream, enum request_kind kind)
{
	const struct workload *workload = stream->workload;
	uint64_t head;

	if (kind == REQUEST_INSERT && workload->mix == MIX_APPEND)
		return next_ascending(stream);
	do {
		head = head_of(workload, kind == REQUEST_INSERT ?
						 stream->first_insert + stream->inserted++ :
						 pick_record(stream));
	} while (workload->partitioned && !is_own(workload, head));
	return head;
}

/* Goes through this thread's share of the initial records, from number *@next. */
static bool next_own(const struct workload *workload, uint64_t *next, enum request_kind kind,
		     struct ycsb_request *request)
{
	while (*next < workload->records) {
		*request = (struct ycsb_request){ .kind = kind, .head = head_of(workload, *next) };
		*next += workload->threads;
		if (is_own(workload, request->head))
			return true;
	}
	return false;
}

bool stream_next_load(struct stream *stream, struct ycsb_request *request)
{
	return next_own(stream->workload, &stream->next_load, REQUEST_INSERT, request);
}

static size_t draw_deletes(struct stream *stream, struct ycsb_request *requests, size_t nr)
{
	size_t i = 0;

	while (i < nr &&
	       next_own(stream->workload, &stream->next_delete, REQUEST_DELETE, &requests[i]))
		i++;
	return i;
}

static inline void draw_kind(struct stream *stream, struct ycsb_request *request)
{
	const struct workload *workload = stream->workload;
	uint64_t draw = random_next(&stream->random);

	request->kind = draw >> 32 < stream->read_below ? stream->read_kind : stream->write_kind;
	if (request->kind == REQUEST_SCAN)
		request->scan_length = workload->scan_least +
			scale(draw << 32, workload->scan_most - workload->scan_least + 1);
	else if (request->kind != REQUEST_INSERT)
		request->version = draw & VERSION_MASK;
}

/* The commonest run of all, in a loop that decides nothing else. */
static void draw_zipfian_gets(struct stream *stream, struct ycsb_request *requests, size_t nr)
{
	const struct workload workload = *stream->workload;
	const struct zipf *zipf = stream->zipf;
	uint64_t random = stream->random;

	for (struct ycsb_request *request = requests; request < requests + nr; request++) {
		uint64_t head = head_of(&workload, record_at(&workload, zipf_next(zipf, &random)));

		*request = (struct ycsb_request){ REQUEST_READ, .head = head };
	}
	stream->random = random;
}

size_t stream_draw(struct stream *stream, struct ycsb_request *requests, size_t nr)
{
	const struct workload *workload = stream->workload;

	if (workload->mix == MIX_DELETE)
		return draw_deletes(stream, requests, nr);
	if (workload->mix == MIX_C && stream->read_below >> 32 && !workload->uniform &&
	    !workload->partitioned) {
		draw_zipfian_gets(stream, requests, nr);
		return nr;
	}
	for (struct ycsb_request *request = requests; request < requests + nr; request++) {
		*request = (struct ycsb_request){};
		draw_kind(stream, request);
		request->head = pick_head(stream, request->kind);
	}
	return nr;
}
