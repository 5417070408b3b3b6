// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a server finds in its store. The input edits the records that a killed
 * server left, and mostly mends their checksums. The next server either refuses
 * the store and leaves it untouched, or serves it and leaves one that is sound.
 */
#include <unistd.h>
#include <linux/minmax.h>
#include <linux/xxhash.h>

#include "lib/fuzz.h"
#include "support/server/lasting.h"

#define RECORDS_MAX	32
#define EDITS_MAX	16

enum { INDEX = 1, REGION, UNCOMMITTED, ELSEWHERE };

/* The super block's fields come first. Some bytes that follow a record can be edited too. */
static struct record {
	u64 offset;
	u32 len;
	u8 bytes[2 * YONDER_STORE_RECORD_MAX] __aligned(8);
} records[RECORDS_MAX], edited[RECORDS_MAX];

static const char *path, *model;
static u32 nr_records;

static void note(const void *record, u32 len)
{
	expect(nr_records < RECORDS_MAX);
	records[nr_records] = (struct record){ record - servers[0].store.base, len };
	memcpy(records[nr_records++].bytes, record, sizeof(records->bytes));
}

static void make_model(void)
{
	struct yonder_wire_segment wanted = { .object = LE64(INDEX), .size = LE32(SZ_64K) };
	struct store *store = &servers[0].store;
	const struct yonder_store_object *object;
	const struct yonder_store_block *block;
	struct host *host = &hosts[0];

	model = lasting_choose(1, &shm_store);
	mock_stores[1].kind = NULL;
	path = lasting_choose(0, &shm_store);
	atexit(lasting_remove);
	mock_start();
	for (u32 i = 1; i < HOSTS; i++)
		host_die(&hosts[i]);

	make_object(host->home, INDEX, "a", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	host_open(host, INDEX, 0);
	add_segment(host->home, host->home, wanted, SETTLED);
	expect(!call(host->home, ALLOC, alloc, wanted.object, .len = LE32(NODE_SIZE),
		     .count = LE32(3)));
	wanted.space = LE32(YONDER_WIRE_VALUES);
	add_segment(host->home, host->other, wanted, SETTLED);
	write_redo(servers[0].server.snapshots.readers[0].redo, INDEX, 0, 0, 64, 1);

	make_object(host->other, ELSEWHERE, "d", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	wanted.object = LE64(ELSEWHERE);
	add_segment(host->other, host->home, wanted, COMMITTED);

	make_object(host->home, REGION, "b", YONDER_KIND_REGION, 0);
	wanted.object = LE64(REGION);
	wanted.space = LE32(YONDER_WIRE_BYTES);
	wanted.width = cpu_to_le16(1);
	add_segment(host->home, host->home, wanted, CREATED);
	expect(!call(host->home, RESIZE, resize, wanted.object, 0, LE64(SZ_64K)));
	begin_object(host->home, UNCOMMITTED, "c", YONDER_KIND_INDEX, YONDER_LEASES_MANUAL);

	note(store->super, offsetof(struct yonder_store_super, state));
	note(store->state, sizeof(*store->state));
	store_for_each_block(block, store, 0)
		note(block, le16_to_cpu(block->len));
	store_for_each_block(object, store, YONDER_STORE_OBJECT)
		for (u32 i = 0; i < 2; i++)
			note(&object->table[i], sizeof(*object->table));
	file_copy(path, model);
	mock_stop_quickly();
}

static void mend(struct record *record)
{
	struct yonder_store_super *super = (void *)edited[0].bytes;
	size_t from = record->offset ? sizeof(__le64) : offsetof(typeof(*super), version);
	u64 seed = record->offset ? le64_to_cpu(super->server) + record->offset : 0;
	__le64 sum = LE64(xxh64(record->bytes + from, record->len - from, seed));

	memcpy(record->bytes + from - sizeof(sum), &sum, sizeof(sum));
}

static void edit(struct input *in)
{
	struct record *record = &edited[take_below(in, nr_records)];
	u32 choice = take(in, 1), len = record->len + 32;
	u32 at = take_below(in, len / 4 - 1) * 4;
	__le64 word = LE64(take_edgy(in));

	if (choice % 8 == 0)
		memcpy(&word, records[take_below(in, nr_records)].bytes + at, sizeof(word));
	memcpy(record->bytes + at, &word, choice % 8 < 3 ? sizeof(word) : sizeof(u32));
	if (choice < 224)
		mend(record);
	file_poke(path, record->offset, record->bytes, max_t(u32, record->len, at + sizeof(word)));
}

static void use(struct client *client)
{
	for (u64 id = INDEX; id <= ELSEWHERE; id++) {
		call(client, LOOKUP, name, LE64(id));
		call(client, TABLE, page, LE64(id));
		call(client, KEYS, page, LE64(id));
		call(client, BITMAP, bitmap, LE64(id));
		call(client, ALLOC, alloc, LE64(id), .len = LE32(NODE_SIZE), .count = LE32(100));
		call(client, RESIZE, resize, LE64(id), LE64(SZ_64K), LE64(SZ_128K));
		call(client, SEGMENT_BEGIN, segment, LE64(id), .server = client->server);
	}
	expect(!call(client, LIST, id));
	clock_ms += 3000;
	expect(le64_to_cpu(client_status(client).size) == servers[0].store.size);
}

void fuzz(struct input *in)
{
	static struct mock_link link;
	u64 sum;

	if (!nr_records)
		make_model();
	file_copy(model, path);
	memcpy(edited, records, sizeof(records));
	for (u32 edits = 0; in->size && edits < EDITS_MAX; edits++)
		edit(in);

	servers[1].due = ~0ULL;
	sum = file_sum(path);
	if (mock_server_start(0)) {
		expect(file_sum(path) == sum);
		return;
	}
	if (!client_greet(mock_dial(&link, 0), 1, NULL))
		use(&link.client);
	mock_server_stop(0);
	expect(!mock_server_start(0));
	mock_server_stop(0);
}

const unsigned int fuzz_rounds = 400;
