// SPDX-License-Identifier: GPL-2.0-only
/* Records: checksummed, and changed all or nothing through the journal. */

#include "store/private.h"

/* The sum for a record that is to hold @image, at @offset in the store of @server. */
__le64 record_sum(u64 server, u64 offset, const void *image, size_t len)
{
	return cpu_to_le64(xxh64(image + sizeof(__le64), len - sizeof(__le64), server + offset));
}

static __le64 sum_at(const struct store *store, u64 offset, const void *image, size_t len)
{
	return record_sum(store_server_id(store), offset, image, len);
}

bool store_record_ok(const struct store *store, const void *record, size_t len)
{
	return *(const __le64 *)record == sum_at(store, record - store->base, record, len);
}

void store_seal(const struct store *store, void *record, size_t len)
{
	*(__le64 *)record = sum_at(store, record - store->base, record, len);
}

void journal_clear(struct store *store)
{
	store_barrier();
	WRITE_ONCE(store->super->journal.offset, 0);
	store_barrier();
	store->undo.offset = 0;
}

void store_patch(struct store *store, const void *record, size_t len, size_t at,
		 const void *bytes, size_t count)
{
	struct yonder_store_journal *journal = &store->super->journal;
	u64 offset = record - store->base;

	if (!store->live || !memcmp(record + at, bytes, count))
		return;

	memcpy(journal->image, record, len);
	memcpy(journal->image + at, bytes, count);
	*(__le64 *)journal->image = sum_at(store, offset, journal->image, len);
	journal->len = cpu_to_le64(len);
	store_barrier();
	WRITE_ONCE(journal->offset, cpu_to_le64(offset));
	store_barrier();
	memcpy(store->base + offset, journal->image, len);
	journal_clear(store);
}

static bool holds_records(const struct store *store, u64 offset, u64 len)
{
	u64 first = store->blocks - store->base;

	if (offset == STATE_OFFSET)
		return len == sizeof(*store->state);
	return len >= sizeof(__le64) && len <= YONDER_STORE_RECORD_MAX && offset >= first &&
	       offset <= store->data_offset - len;
}

/* The one write to a store that may yet be refused, which journal_undo() then takes back. */
int journal_replay(struct store *store)
{
	const struct yonder_store_journal *journal = &store->super->journal;
	u64 offset = le64_to_cpu(journal->offset), len = le64_to_cpu(journal->len);
	int err;

	if (!offset)
		return 0;
	if (!holds_records(store, offset, len) ||
	    *(const __le64 *)journal->image != sum_at(store, offset, journal->image, len))
		return store_damaged(store, "its journal fails its checksum");
	/* It could be the journal of a server that is at work, on another host. */
	err = state_check_stale(store, offset == STATE_OFFSET ? (const void *)journal->image :
								store->state);
	if (err)
		return err;

	store->undo = *journal;
	memcpy(store->undo.image, store->base + offset, len);
	memcpy(store->base + offset, journal->image, len);
	return 0;
}

void journal_undo(struct store *store)
{
	if (store->undo.offset)
		memcpy(store->base + le64_to_cpu(store->undo.offset), store->undo.image,
		       le64_to_cpu(store->undo.len));
}
