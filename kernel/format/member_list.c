// SPDX-License-Identifier: GPL-2.0-only

#include "format/member_list.h"

static bool entry_is_sound(const struct yonder_wire_members *list,
			   const struct yonder_wire_member *entry)
{
	u64 id = le64_to_cpu(entry->id);

	if (!id)
		return yonder_entry_is(entry, YONDER_MEMBER_GONE) && !yonder_entry_is_loss(entry);
	if (yonder_list_entry(list, id) != entry)
		return false;
	return yonder_entry_is(entry, YONDER_MEMBER_FORMER) ||
	       yonder_list_member_at(list, &entry->addr) == entry;
}

bool yonder_list_is_sound(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *entry;
	u32 stamp = le32_to_cpu(list->stamp);

	if (!list->pool)
		return !list->epoch && !stamp && !list->count;
	if (!stamp || stamp & ~YONDER_NEWS_STAMP ||
	    le32_to_cpu(list->count) > YONDER_MEMBER_ENTRIES)
		return false;
	yonder_for_each_entry(entry, list)
		if (!entry_is_sound(list, entry))
			return false;
	return yonder_list_count_members(list) <= YONDER_SERVERS_MAX;
}

bool yonder_list_is_later(const struct yonder_wire_members *a, const struct yonder_wire_members *b)
{
	if (a->epoch != b->epoch)
		return le64_to_cpu(a->epoch) > le64_to_cpu(b->epoch);
	return le32_to_cpu(a->stamp) > le32_to_cpu(b->stamp);
}

const struct yonder_wire_member *yonder_list_seek(const struct yonder_wire_members *list,
						  const struct yonder_wire_member *entry)
{
	for (; entry < list->entries + le32_to_cpu(list->count); entry++)
		if (!yonder_entry_is(entry, YONDER_MEMBER_FORMER))
			return entry;
	return NULL;
}

unsigned int yonder_list_count_members(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *member;
	unsigned int count = 0;

	yonder_for_each_member(member, list)
		count++;
	return count;
}

const struct yonder_wire_member *yonder_list_entry(const struct yonder_wire_members *list, u64 id)
{
	const struct yonder_wire_member *entry;

	yonder_for_each_entry(entry, list)
		if (id && le64_to_cpu(entry->id) == id)
			return entry;
	return NULL;
}

const struct yonder_wire_member *yonder_list_member(const struct yonder_wire_members *list, u64 id)
{
	const struct yonder_wire_member *entry = yonder_list_entry(list, id);

	return yonder_entry_is(entry, YONDER_MEMBER_FORMER) ? NULL : entry;
}

const struct yonder_wire_member *yonder_list_member_at(const struct yonder_wire_members *list,
						       const struct yonder_wire_endpoint *addr)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, list)
		if (yonder_endpoint_equal(&member->addr, addr))
			return member;
	return NULL;
}

const struct yonder_wire_member *yonder_list_former_at(const struct yonder_wire_members *list,
						       const struct yonder_wire_endpoint *addr,
						       u16 flags)
{
	const struct yonder_wire_member *entry, *found = NULL;

	yonder_for_each_entry(entry, list)
		if (yonder_entry_is(entry, flags) && yonder_endpoint_equal(&entry->addr, addr))
			found = entry;
	return found;
}

bool yonder_list_retires(const struct yonder_wire_members *list,
			 const struct yonder_wire_endpoint *addr)
{
	return !yonder_list_member_at(list, addr) &&
	       yonder_list_former_at(list, addr, YONDER_MEMBER_GONE);
}

bool yonder_list_covers(const struct yonder_wire_members *new,
			const struct yonder_wire_members *old)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, old)
		if (!yonder_list_entry(new, le64_to_cpu(member->id)))
			return false;
	return true;
}

static void erase(struct yonder_wire_members *list, const struct yonder_wire_member *entry)
{
	u32 at = entry - list->entries, count = le32_to_cpu(list->count) - 1;

	memmove(&list->entries[at], &list->entries[at + 1], (count - at) * sizeof(*entry));
	memset(&list->entries[count], 0, sizeof(*entry));
	list->count = cpu_to_le32(count);
}

/* Forgetting a loss costs more than forgetting a removal, and that more than a replacement. */
static unsigned int worth(const struct yonder_wire_member *former)
{
	if (yonder_entry_is(former, YONDER_MEMBER_HOME))
		return 2;
	return yonder_entry_is(former, YONDER_MEMBER_GONE);
}

static void make_room(struct yonder_wire_members *list)
{
	const struct yonder_wire_member *entry, *least = NULL;

	yonder_for_each_entry(entry, list)
		if (yonder_entry_is(entry, YONDER_MEMBER_FORMER) &&
		    (!least || worth(entry) < worth(least)))
			least = entry;
	erase(list, least);
}

void yonder_list_put(struct yonder_wire_members *list, u64 id,
		     const struct yonder_wire_endpoint *addr, u16 flags)
{
	const struct yonder_wire_member *old = yonder_list_entry(list, id);
	struct yonder_wire_member new = {
		.id = cpu_to_le64(id),
		.since = list->epoch,
		.addr = *addr,
		.flags = cpu_to_le16(flags),
	};

	if (yonder_list_member(list, id))
		new.since = old->since;
	if (old)
		erase(list, old);
	if (le32_to_cpu(list->count) == YONDER_MEMBER_ENTRIES)
		make_room(list);
	list->entries[le32_to_cpu(list->count)] = new;
	list->count = cpu_to_le32(le32_to_cpu(list->count) + 1);
}

void yonder_list_flag(struct yonder_wire_members *list, u64 id, u16 set, u16 clear)
{
	u32 at = yonder_list_entry(list, id) - list->entries;
	struct yonder_wire_member *entry = &list->entries[at];

	entry->flags = cpu_to_le16((le16_to_cpu(entry->flags) & ~clear) | set);
}

const char *yonder_list_refusal(const struct yonder_wire_members *old,
				const struct yonder_wire_members *new, u64 id, u32 news)
{
	if (old->pool == new->pool && !yonder_list_is_later(new, old))
		return "it has a later list of members";
	if (!(news & YONDER_NEWS_HOLDS))
		return NULL;
	if (old->pool != new->pool && !yonder_list_covers(new, old))
		return "it holds data of another pool";
	return yonder_list_member(new, id) ? NULL : "it still holds data";
}
