/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading and editing a list of <yonder/members.h>. Pure, and shared with the server. */
#ifndef _YONDER_FORMAT_MEMBER_LIST_H
#define _YONDER_FORMAT_MEMBER_LIST_H

#include <asm/byteorder.h>
#include <linux/string.h>
#include <linux/types.h>
#include <yonder/members.h>

#define yonder_for_each_entry(entry, list) \
	for (entry = (list)->entries; entry < (list)->entries + le32_to_cpu((list)->count); entry++)

/* Like yonder_for_each_entry(), without the former members. */
#define yonder_for_each_member(entry, list) \
	for (entry = (list)->entries; (entry = yonder_list_seek(list, entry)); (entry)++)

/* Whether @entry has any of @flags. It may be NULL. */
static inline bool yonder_entry_is(const struct yonder_wire_member *entry, u16 flags)
{
	return entry && le16_to_cpu(entry->flags) & flags;
}

/* Whether @entry is of a server that was lost with objects, and nobody has accepted that. */
static inline bool yonder_entry_is_loss(const struct yonder_wire_member *entry)
{
	return yonder_entry_is(entry, YONDER_MEMBER_FORMER) &&
	       yonder_entry_is(entry, YONDER_MEMBER_HOME);
}

static inline bool yonder_endpoint_equal(const struct yonder_wire_endpoint *a,
					 const struct yonder_wire_endpoint *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* Whether @list is well formed, as the other yonder_list_*() need. All zeros is well formed. */
bool yonder_list_is_sound(const struct yonder_wire_members *list);

/* Of two lists of one pool, whether @a wins over @b. */
bool yonder_list_is_later(const struct yonder_wire_members *a, const struct yonder_wire_members *b);

/* The first member at or after @entry, or NULL. */
const struct yonder_wire_member *yonder_list_seek(const struct yonder_wire_members *list,
						  const struct yonder_wire_member *entry);

unsigned int yonder_list_count_members(const struct yonder_wire_members *list);

/* The member or former member with @id, or NULL. */
const struct yonder_wire_member *yonder_list_entry(const struct yonder_wire_members *list, u64 id);

/* The member with @id, or NULL. */
const struct yonder_wire_member *yonder_list_member(const struct yonder_wire_members *list, u64 id);

/* The member at @addr, or NULL. */
const struct yonder_wire_member *yonder_list_member_at(const struct yonder_wire_members *list,
						       const struct yonder_wire_endpoint *addr);

/* The newest former member at @addr that has any of @flags, or NULL. */
const struct yonder_wire_member *yonder_list_former_at(const struct yonder_wire_members *list,
						       const struct yonder_wire_endpoint *addr,
						       u16 flags);

/* Whether the pool has taken out @addr, and has no member there again. */
bool yonder_list_retires(const struct yonder_wire_members *list,
			 const struct yonder_wire_endpoint *addr);

/* Whether @new has an entry for every member of @old, and so may have been made from it. */
bool yonder_list_covers(const struct yonder_wire_members *new,
			const struct yonder_wire_members *old);

/*
 * Append an entry for @id, in place of any that it has. In a full list, the former
 * member that matters least makes room.
 */
void yonder_list_put(struct yonder_wire_members *list, u64 id,
		     const struct yonder_wire_endpoint *addr, u16 flags);

/* Set and clear flags of the entry for @id, which must have one. */
void yonder_list_flag(struct yonder_wire_members *list, u64 id, u16 set, u16 clear);

/* Why server @id, with @news and the list @old, must not take @new; or NULL. */
const char *yonder_list_refusal(const struct yonder_wire_members *old,
				const struct yonder_wire_members *new, u64 id, u32 news);

#endif /* _YONDER_FORMAT_MEMBER_LIST_H */
