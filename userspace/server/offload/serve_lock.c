// SPDX-License-Identifier: GPL-2.0-only
#include <asm/byteorder.h>
#include <linux/atomic.h>
#include <linux/bitops.h>
#include <linux/ktime.h>
#include <linux/mm.h>
#include <linux/overflow.h>
#include <linux/processor.h>
#include <linux/slab.h>
#include <yonder/redo.h>

#include "offload/serve_lock.h"

/* Many times what a write takes, unless its thread has lost its CPU. */
#define SPIN_NS		(20 * NSEC_PER_USEC)

struct lock_group {
	u64 words[YONDER_LOCK_GROUP_WORDS];
	u64 awaited_until;
	u32 oldest_ticket;
	u8 awaited;		/* a bit for each word that the oldest ticket is for */
};

struct yonder_lock_table {
	u64 ticket_ns;
	u32 nr_groups;
	struct lock_group groups[];
};

struct yonder_lock_table *yonder_lock_table_create(u32 groups, u64 ticket_ns)
{
	struct yonder_lock_table *table = kvzalloc(struct_size(table, groups, groups), GFP_KERNEL);

	if (table) {
		table->ticket_ns = ticket_ns;
		table->nr_groups = groups;
	}
	return table;
}

void yonder_lock_table_destroy(struct yonder_lock_table *table)
{
	kvfree(table);
}

bool yonder_lock_req_valid(const struct yonder_lock_table *table,
			   const struct yonder_lock_req *lock)
{
	return table && le32_to_cpu(lock->group) < table->nr_groups && lock->words;
}

/* Whether somebody with a ticket older than @ticket, which may be none, still waits. */
static bool older_one_waits(struct lock_group *group, u32 ticket)
{
	return READ_ONCE(group->awaited) && ktime_get_ns() < READ_ONCE(group->awaited_until) &&
	       (!ticket || (s32)(READ_ONCE(group->oldest_ticket) - ticket) < 0);
}

static u32 refuse(const struct yonder_lock_table *table, struct lock_group *group, u8 words,
		  u32 ticket)
{
	u64 now = ktime_get_ns();

	if (!ticket)
		ticket = (u32)(now / NSEC_PER_USEC) | 1;
	if (!older_one_waits(group, ticket)) {
		WRITE_ONCE(group->oldest_ticket, ticket);
		WRITE_ONCE(group->awaited_until, now + table->ticket_ns);
		WRITE_ONCE(group->awaited, words);
	}
	return ticket;
}

static bool word_take(u64 *word, u64 holder)
{
	u64 found, give_up = 0;

	while ((found = cmpxchg(word, 0, holder)) == YONDER_HELD_BRIEFLY) {
		if (!give_up)
			give_up = ktime_get_ns() + SPIN_NS;
		else if (ktime_get_ns() >= give_up)
			break;
		cpu_relax();
	}
	return !found;
}

static bool word_free(u64 *word, u64 holder)
{
	if (READ_ONCE(*word) != holder)
		return false;
	/* Pairs with the next holder's cmpxchg(), which must find what this one wrote. */
	smp_store_release(word, 0);
	return true;
}

static void words_free(struct lock_group *group, unsigned long words, u64 holder)
{
	u32 nr;

	for_each_set_bit(nr, &words, YONDER_LOCK_GROUP_WORDS)
		word_free(&group->words[nr], holder);
}

u32 yonder_lock_req_take(struct yonder_lock_table *table, const struct yonder_lock_req *lock,
			 u64 holder)
{
	struct lock_group *group = &table->groups[le32_to_cpu(lock->group)];
	u32 ticket = le32_to_cpu(lock->ticket), nr;
	unsigned long words = lock->words;

	if (holder != YONDER_HELD_BRIEFLY && READ_ONCE(group->awaited) & words &&
	    older_one_waits(group, ticket))
		return refuse(table, group, words, ticket);

	for_each_set_bit(nr, &words, YONDER_LOCK_GROUP_WORDS) {
		if (!word_take(&group->words[nr], holder)) {
			words_free(group, words & (BIT(nr) - 1), holder);
			return refuse(table, group, words, ticket);
		}
	}
	if (ticket && ticket == READ_ONCE(group->oldest_ticket))
		WRITE_ONCE(group->awaited, 0);
	return 0;
}

bool yonder_lock_kept_for(const struct yonder_lock_table *table, const struct yonder_lock_req *lock,
			  u32 ticket)
{
	return READ_ONCE(table->groups[le32_to_cpu(lock->group)].oldest_ticket) == ticket;
}

void yonder_lock_req_free(struct yonder_lock_table *table, const struct yonder_lock_req *lock,
			  u64 holder)
{
	words_free(&table->groups[le32_to_cpu(lock->group)], lock->words, holder);
}

static u64 *word_at(struct yonder_lock_table *table, u32 nr)
{
	return &table->groups[nr / YONDER_LOCK_GROUP_WORDS].words[nr % YONDER_LOCK_GROUP_WORDS];
}

void yonder_lock_table_read(struct yonder_lock_table *table, u32 first, u32 count, u64 *words)
{
	u32 i;

	for (i = 0; i < count; i++)
		words[i] = READ_ONCE(*word_at(table, first + i));
}

bool yonder_lock_table_free(struct yonder_lock_table *table, u32 nr, u64 holder)
{
	return word_free(word_at(table, nr), holder);
}
