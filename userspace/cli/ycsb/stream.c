// SPDX-License-Identifier: GPL-2.0-only
#include <endian.h>
#include <string.h>

#include "stream.h"

#define VERSION_MASK 0xffffULL

static const struct {
	double read_ratio;
	enum request_kind read, write;
} mixes[] = {
	{ 0.50, REQUEST_READ, REQUEST_UPDATE },
	{ 0.95, REQUEST_READ, REQUEST_UPDATE },
	{ 1.00, REQUEST_READ, REQUEST_UPDATE },
	{ 0.95, REQUEST_READ, REQUEST_INSERT },
	{ 0.95, REQUEST_SCAN, REQUEST_INSERT },
	{ 0.50, REQUEST_READ, REQUEST_READ_MODIFY_WRITE },
};

double workload_read_ratio(char letter)
{
	return mixes[letter - 'a'].read_ratio;
}

uint64_t workload_boundary(const struct workload *workload, uint32_t host)
{
	return UINT64_MAX / workload->hosts * host;
}

static bool is_own(const struct workload *workload, uint64_t head)
{
	return head >= workload_boundary(workload, workload->host) &&
	       (workload->host + 1 == workload->hosts ||
		head < workload_boundary(workload, workload->host + 1));
}

/* A key of under eight bytes takes the top of the head. */
static uint64_t head_of(const struct workload *workload, uint64_t record)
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
		.read_kind = mixes[workload->letter - 'a'].read,
		.write_kind = mixes[workload->letter - 'a'].write,
		.read_below = (uint64_t)(workload->read_ratio * 0x1p32),
		.random = permute(permute(workload->seed, 64) + worker, 64),
		.next_load = thread,
	};
	/* Far from every other thread's and every other seed's, so that inserts are new. */
	stream->first_insert = random_next(&stream->random) | 1ULL << 63;
}

/* YCSB scatters the popular records with this hash, so some ranks share a record. */
static uint64_t fnv1a(uint64_t x)
{
	uint64_t hash = 0xcbf29ce484222325ULL;

#pragma GCC unroll 8
	for (int i = 0; i < 8; i++, x >>= 8)
		hash = (hash ^ (x & 0xff)) * 0x100000001b3ULL;
	return hash >> 63 ? -hash : hash;
}

static uint64_t pick_record(struct stream *stream)
{
	const struct workload *workload = stream->workload;
	uint64_t rank;

	if (workload->uniform)
		return scale(random_next(&stream->random), workload->records);
	rank = zipf_next(stream->zipf, &stream->random);
	if (workload->letter != 'd')
		return fnv1a(rank) % workload->records;

	/* The latest come first. Only its own inserts are sure to be there for a thread. */
	if (rank < stream->inserted)
		return stream->first_insert + stream->inserted - 1 - rank;
	return workload->records - 1 - (rank - stream->inserted) % workload->records;
}

void stream_next(struct stream *stream, struct ycsb_request *request)
{
	const struct workload *workload = stream->workload;
	uint64_t draw = random_next(&stream->random), record;

	request->kind = draw >> 32 < stream->read_below ? stream->read_kind : stream->write_kind;
	request->version = request->kind == REQUEST_INSERT ? 0 : draw & VERSION_MASK;
	request->scan_length = workload->scan_least +
			       scale(draw << 32, workload->scan_most - workload->scan_least + 1);
	do {
		record = request->kind == REQUEST_INSERT ?
				 stream->first_insert + stream->inserted++ :
				 pick_record(stream);
		request->head = head_of(workload, record);
	} while (workload->partitioned && !is_own(workload, request->head));
}

bool stream_next_load(struct stream *stream, struct ycsb_request *request)
{
	const struct workload *workload = stream->workload;

	while (stream->next_load < workload->records) {
		*request = (struct ycsb_request){ REQUEST_INSERT };
		request->head = head_of(workload, stream->next_load);
		stream->next_load += workload->threads;
		if (is_own(workload, request->head))
			return true;
	}
	return false;
}

/* Keys and values are both a run of big-endian words that count up from the first. */
static void fill(char *out, uint32_t size, uint64_t word)
{
	for (uint32_t at = 0; at < size; at += 8, word += GOLDEN_RATIO) {
		uint64_t stored = htobe64(word);

		memcpy(out + at, &stored, 8);
	}
}

static bool matches(const char *data, uint32_t size, uint64_t word)
{
	uint64_t stored = htobe64(word);

	for (; size >= 8; size -= 8, data += 8) {
		if (memcmp(data, &stored, 8) != 0)
			return false;
		word += GOLDEN_RATIO;
		stored = htobe64(word);
	}
	return !size || !memcmp(data, &stored, size);
}

static uint64_t first_word(const void *data, uint32_t size)
{
	uint64_t stored = 0;

	if (size >= 8)
		memcpy(&stored, data, 8);
	else
		memcpy(&stored, data, size);
	return be64toh(stored);
}

/* A value of under eight bytes has no room for a version. */
static uint64_t value_word(const struct workload *workload, uint64_t head, uint64_t version)
{
	version &= workload->value_size >= 8 ? VERSION_MASK : 0;
	return ((head + version) * GOLDEN_RATIO & ~VERSION_MASK) | version;
}

void workload_make_key(const struct workload *workload, uint64_t head, void *key)
{
	fill(key, workload->key_size, head);
}

void workload_make_value(const struct workload *workload, uint64_t head, uint16_t version,
			 void *value)
{
	fill(value, workload->value_size, value_word(workload, head, version));
}

bool workload_read_key(const struct workload *workload, const void *key, uint64_t *head)
{
	*head = first_word(key, workload->key_size);
	return workload->key_size <= 8 || matches(key, workload->key_size, *head);
}

bool workload_check_value(const struct workload *workload, uint64_t head, const void *value)
{
	uint64_t version = first_word(value, workload->value_size);

	return matches(value, workload->value_size, value_word(workload, head, version));
}
