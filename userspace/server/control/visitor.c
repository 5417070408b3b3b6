// SPDX-License-Identifier: GPL-2.0-only
/*
 * A home's lasting note of each host in its lease table. The leases themselves die
 * with the server. After a restart each such host is a ghost that may hold
 * anything: unless it comes back, it is waited out and fenced on every server of
 * the object before another host is let in.
 *
 * A host's leases end with its connection to the home, which is how the home knows
 * that a ghost is fenced here, and that one who reconnects has let go. Neither holds
 * for a ghost that came with the home from another server. It is marked as
 * inherited until its host opens the object here.
 */

#include <stdio.h>

#include "control.h"

struct visitor {
	struct list_head node;
	const struct yonder_store_holder *record;
};

static bool visitor_adopt(struct home *home, const struct yonder_store_holder *record)
{
	struct visitor *visitor = malloc(sizeof(*visitor));

	if (!visitor)
		return false;
	visitor->record = record;
	list_add_tail(&visitor->node, &home->visitors);
	return true;
}

static const struct yonder_store_holder *visitor_find(const struct home *home, u64 client)
{
	struct visitor *visitor;

	list_for_each_entry(visitor, &home->visitors, node)
		if (le64_to_cpu(visitor->record->client) == client)
			return visitor->record;
	return NULL;
}

static bool visitor_write(struct home *home, u64 client, const char *host, u32 term_ms, u32 flags)
{
	const struct yonder_store_holder *known = visitor_find(home, client);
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
	if (visitor_adopt(home, record))
		return true;
	store_block_free(store, &record->block);
	return false;
}

/* @client opens the object, and so has given up any earlier open. Call before it gets a lease. */
bool visitor_note(struct home *home, u64 client, const char *host)
{
	return visitor_write(home, client, host, home->object->server->term / NSEC_PER_MSEC, 0);
}

bool visitor_is_inherited(const struct home *home, u64 client)
{
	const struct yonder_store_holder *record = visitor_find(home, client);

	return record && le32_to_cpu(record->flags) & YONDER_HOLDER_INHERITED;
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

int visitor_restore(struct home *home, const struct yonder_store_holder *record)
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

/* Take over a host that may still be using what the object's last home gave it. */
bool visitor_inherit(struct home *home, const struct yonder_store_lost_holder *ghost)
{
	const struct yonder_store_holder *known = visitor_find(home, le64_to_cpu(ghost->client));
	u32 left_ms = le32_to_cpu(ghost->left_ms);
	u64 expires = lease_expiry(home->object->server->now, (u64)left_ms * NSEC_PER_MSEC);
	u64 client = le64_to_cpu(ghost->client);
	struct lease_holder *holder;

	/* A host can have several ghosts, and its one note must cover the longest. */
	if (known)
		left_ms = max(left_ms, le32_to_cpu(known->term_ms));
	home_stir(home);
	if (!visitor_write(home, client, ghost->host, left_ms, YONDER_HOLDER_INHERITED))
		return false;
	holder = lease_haunt(&home->leases, client, ghost->host, le16_to_cpu(ghost->mode), expires);
	if (!holder)
		return false;
	holder->flushed = le16_to_cpu(ghost->flags) & YONDER_LOST_HOLDER_FLUSHED;
	return true;
}
