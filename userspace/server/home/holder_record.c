// SPDX-License-Identifier: GPL-2.0-only
/*
 * A home's lasting record of each host in its lease table. The leases themselves die
 * with the server. After a restart each such host is a lost holder that may hold
 * anything: unless it comes back, it is waited out and fenced on every server of
 * the object before another host is let in.
 *
 * A host's leases end with its connection to the home, which is how the home knows that
 * a lost holder is fenced here, and that one who reconnects has let go. Neither holds for
 * one that came with the home from another server. Its record is marked as inherited
 * until its host opens the object here.
 */

#include "home/home.h"

static bool write_record(struct home *home, u64 client, const char *host, u32 term_ms, u32 flags)
{
	const struct yonder_store_holder *known = idmap_find(&home->holder_records, client);
	struct store *store = home->object->server->store;
	struct yonder_store_holder *record;

	if (known) {
		store_set(store, known, term_ms, cpu_to_le32(term_ms));
		store_set(store, known, flags, cpu_to_le32(flags));
		return true;
	}

	record = store_block_new(store, YONDER_STORE_HOLDER, sizeof(*record), sizeof(*record));
	if (!record)
		return false;
	record->object = cpu_to_le64(home->object->id);
	record->client = cpu_to_le64(client);
	record->term_ms = cpu_to_le32(term_ms);
	record->flags = cpu_to_le32(flags);
	snprintf(record->host, sizeof(record->host), "%s", host);
	store_block_keep(store, &record->block);
	if (idmap_add(&home->holder_records, client, record))
		return true;
	store_block_free(store, &record->block);
	return false;
}

bool holder_record_add(struct home *home, u64 client, const char *host)
{
	return write_record(home, client, host, home->object->server->term / NSEC_PER_MSEC, 0);
}

bool holder_record_is_inherited(const struct home *home, u64 client)
{
	const struct yonder_store_holder *record = idmap_find(&home->holder_records, client);

	return record && le32_to_cpu(record->flags) & YONDER_HOLDER_INHERITED;
}

void holder_records_prune(struct home *home)
{
	const struct yonder_store_holder *record;

	idmap_for_each_reverse(record, &home->holder_records) {
		if (lease_knows(&home->leases, le64_to_cpu(record->client)))
			continue;
		idmap_remove(&home->holder_records, le64_to_cpu(record->client));
		store_block_free(home->object->server->store, &record->block);
	}
}

int holder_record_restore(struct server *server, const void *block)
{
	const struct yonder_store_holder *record = block;
	struct home *home = home_find(server, le64_to_cpu(record->object));
	u64 term = (u64)le32_to_cpu(record->term_ms) * NSEC_PER_MSEC;
	u64 client = le64_to_cpu(record->client);

	if (!home || !client || !wire_string_ok(record->host) ||
	    idmap_find(&home->holder_records, client))
		return -EUCLEAN;
	/* Its term to come back in starts now: reading the labels may have taken one. */
	server->now = server->ops->clock(server);
	if (!idmap_add(&home->holder_records, client, (void *)record) ||
	    !lease_add_lost(&home->leases, client, record->host,
			    YONDER_LEASE_EXCLUSIVE, lease_expiry(server->now, term)))
		return -ENOMEM;
	home_mark_dirty(home);
	return 0;
}

bool holder_record_inherit(struct home *home, const struct yonder_store_lost_holder *lost)
{
	u64 client = le64_to_cpu(lost->client);
	const struct yonder_store_holder *known = idmap_find(&home->holder_records, client);
	u32 left_ms = le32_to_cpu(lost->left_ms);
	u64 expires = lease_expiry(home->object->server->now, (u64)left_ms * NSEC_PER_MSEC);
	struct lease_holder *holder;

	/* A host can have several lost holders, and its one record must cover the longest. */
	if (known)
		left_ms = max(left_ms, le32_to_cpu(known->term_ms));
	home_mark_dirty(home);
	if (!write_record(home, client, lost->host, left_ms, YONDER_HOLDER_INHERITED))
		return false;
	holder = lease_add_lost(&home->leases, client, lost->host, le16_to_cpu(lost->mode),
				expires);
	if (!holder)
		return false;
	holder->flushed = le16_to_cpu(lost->flags) & YONDER_LOST_HOLDER_FLUSHED;
	return true;
}
