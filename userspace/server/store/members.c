// SPDX-License-Identifier: GPL-2.0-only
/*
 * The pool's member list, which means nothing to the store. It is too long for the
 * journal, so it has two slots: the spare one is written, and then the state
 * record names it.
 */

#include "store/private.h"

static_assert(sizeof(struct yonder_store_members) == YONDER_STORE_PAGE, "a slot is a page");
static_assert(sizeof_field(struct yonder_store_members, list) >= YONDER_WIRE_BODY_MAX, "it fits");

static struct yonder_store_members *slot_at(const struct store *store, u32 page)
{
	return store->base + (size_t)page * YONDER_STORE_PAGE;
}

static u32 current_page(const struct store *store)
{
	return le32_to_cpu(store->state->members);
}

const void *store_members(const struct store *store, size_t *len)
{
	const struct yonder_store_members *slot = slot_at(store, current_page(store));

	*len = current_page(store) ? le32_to_cpu(slot->len) : 0;
	return *len ? slot->list : NULL;
}

u32 members_spare_page(u32 page)
{
	return page % YONDER_STORE_MEMBERS_SLOTS + 1;
}

static void write_slot(struct store *store, u32 page, const void *list, size_t len)
{
	struct yonder_store_members *slot = slot_at(store, page);

	memset(slot, 0, sizeof(*slot));
	slot->len = cpu_to_le32(len);
	if (len)
		memcpy(slot->list, list, len);
	store_seal(store, slot, sizeof(*slot));
}

int store_set_members(struct store *store, const void *list, size_t len)
{
	u32 old = current_page(store), page = members_spare_page(old);
	int err;

	if (len > YONDER_WIRE_BODY_MAX)
		return -EMSGSIZE;
	if (!store->live)
		return -ESHUTDOWN;

	write_slot(store, page, list, len);
	store_set(store, store->state, members, cpu_to_le32(page));
	err = store->kind->sync_members ? store->kind->sync_members(store) : 0;
	if (err)
		store_set(store, store->state, members, cpu_to_le32(old));
	return err;
}

/* While the store is being laid out: give it the list of the one that it replaces, if any. */
void members_inherit(struct store *store)
{
	if (!store->inherited_page)
		return;
	write_slot(store, store->inherited_page, store->inherited.list,
		   le32_to_cpu(store->inherited.len));
	store->super->state.members = cpu_to_le32(store->inherited_page);
}

/* Whether @slot is sound as page @page of the store of @server. */
bool members_slot_ok(u64 server, u32 page, const struct yonder_store_members *slot)
{
	u64 offset = (u64)page * YONDER_STORE_PAGE;

	return slot->sum == record_sum(server, offset, slot, sizeof(*slot)) &&
	       le32_to_cpu(slot->len) <= sizeof(slot->list);
}

int members_check(const struct store *store)
{
	u32 page = current_page(store);

	if (page > YONDER_STORE_MEMBERS_SLOTS)
		return store_damaged(store, "its super block makes no sense");
	if (page && !members_slot_ok(store_server_id(store), page, slot_at(store, page)))
		return store_damaged(store, "its list of members fails its checksum");
	return 0;
}

/* Take the pages of both slots now, so that a change of the list never needs one. */
int members_reserve(struct store *store)
{
	for (u32 page = 1; page <= YONDER_STORE_MEMBERS_SLOTS; page++)
		if (page != current_page(store) &&
		    store_data_fill(store, slot_at(store, page), YONDER_STORE_PAGE))
			return log_error(ENOSPC, "%s has no room for the list of members",
					 store->path);
	mlock(store->base, YONDER_STORE_HEAD);
	return 0;
}
