// SPDX-License-Identifier: GPL-2.0-only
/*
 * A home's lasting note of each host in its lease table. The leases themselves die
 * with the server. After a restart each such host is a ghost that may hold
 * anything: unless it comes back, it is waited out and fenced on every server of
 * the object before another host is let in.
 */

#include <stdio.h>

#include "control.h"

struct visitor {
	struct list_head node;
	const struct yonder_store_visitor *record;
};

static bool visitor_adopt(struct home *home, const struct yonder_store_visitor *record)
{
	struct visitor *visitor = malloc(sizeof(*visitor));

	if (!visitor)
		return false;
	visitor->record = record;
	list_add_tail(&visitor->node, &home->visitors);
	return true;
}

/* Before @client is told that it may do anything. */
bool visitor_note(struct home *home, u64 client, const char *host)
{
	struct server *server = home->object->server;
	u32 term_ms = server->term / NSEC_PER_MSEC;
	struct yonder_store_visitor *record;
	struct visitor *visitor;

	list_for_each_entry(visitor, &home->visitors, node) {
		if (le64_to_cpu(visitor->record->client) == client) {
			store_set(server->store, visitor->record, term_ms, cpu_to_le32(term_ms));
			return true;
		}
	}

	record = store_block_new(server->store, YONDER_STORE_VISITOR, sizeof(*record),
				 sizeof(*record));
	if (!record)
		return false;
	record->object = cpu_to_le64(home->object->id);
	record->client = cpu_to_le64(client);
	record->term_ms = cpu_to_le32(term_ms);
	snprintf(record->host, sizeof(record->host), "%s", host);
	store_block_keep(server->store, &record->block);
	if (visitor_adopt(home, record))
		return true;
	store_block_free(server->store, &record->block);
	return false;
}

/* Forget the hosts that the lease table has done with. */
void visitors_prune(struct home *home)
{
	struct visitor *visitor, *ahead;

	list_for_each_entry_safe(visitor, ahead, &home->visitors, node) {
		if (lease_knows(&home->leases, le64_to_cpu(visitor->record->client)))
			continue;
		store_block_free(home->object->server->store, &visitor->record->block);
		list_del(&visitor->node);
		free(visitor);
	}
}

int visitor_restore(struct home *home, const struct yonder_store_visitor *record)
{
	u64 expires = lease_expiry(home->object->server->now,
				   (u64)le32_to_cpu(record->term_ms) * NSEC_PER_MSEC);

	if (!visitor_adopt(home, record) ||
	    !lease_haunt(&home->leases, le64_to_cpu(record->client), record->host,
			 YONDER_LEASE_EXCLUSIVE, expires))
		return -ENOMEM;
	home_stir(home);
	return 0;
}

/* A host that may have all of the object in @mode until @expires, at most a term from now. */
bool home_add_ghost(struct home *home, u64 client, const char *host, enum yonder_lease_mode mode,
		    u64 expires)
{
	home_stir(home);
	return visitor_note(home, client, host) &&
	       lease_haunt(&home->leases, client, host, mode, expires);
}
