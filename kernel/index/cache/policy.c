// SPDX-License-Identifier: GPL-2.0-only
/*
 * What enters a full cache, and what leaves it.
 *
 * Entries count their hits as heat, and ghosts count the misses of names that
 * are not cached. A hand that moves with the misses halves both, so the past
 * fades just as fast as the cache is failing.
 *
 * Victims come by way of cooling: the least worthy of a few random entries
 * joins a small FIFO, and is the victim if it reaches the far end unused. A
 * newcomer's name picks the FIFO, and it gets in if it is worth more than that
 * victim. Inner nodes do not cool. They rank above all leaf data, by level,
 * until they have lost all their heat, and then below it.
 */
#include <linux/prefetch.h>
#include <linux/random.h>
#include <linux/sizes.h>

#include "index/cache/table.h"

/* The hand ages AGE_CHAINS chains for every AGE_MISSES misses. */
#define AGE_MISSES	256
#define AGE_CHAINS	20
#define NEARLY_FULL	SZ_16K

/* A sample that holds only inner nodes grows, in search of something lower. */
#define SAMPLE_MIN	6
#define SAMPLE_MAX	48
#define SAMPLE_CHAINS	2048

#define LEAF_WEIGHT	4
#define LEVEL_WORTH	4096	/* more than any leaf data */

/*
 * A hit saves one READ whatever its size, so heat counts for less in a long
 * entry. Not in full proportion, or no leaf would ever get in.
 */
static u32 worth(u32 level, u32 len, u32 heat)
{
	if (level == YONDER_CACHE_LEAF)
		return 1 + heat * LEAF_WEIGHT;
	if (level == YONDER_CACHE_BUCKET)
		return 1 + heat * (8192 / clamp_t(u32, len + sizeof(struct cache_entry), 128, 512));
	return heat ? (level - YONDER_CACHE_BUCKET) * LEVEL_WORTH + heat : 0;
}

u32 yonder_policy_worth(const struct cache_entry *entry)
{
	return worth(READ_ONCE(entry->level), READ_ONCE(entry->len),
		     READ_ONCE(entry->heat) & HEAT_MASK);
}

static u16 ghost_tag(struct yonder_cache_name name)
{
	return (name.what >> 32) & ~HEAT_MASK;
}

static u16 *ghost_ways(struct cache_table *table, struct yonder_cache_name name)
{
	return table->ghosts[table_index(table, name_hash(name))].way;
}

/* Returns the name's heat. A new ghost replaces the oldest of the coldest. */
static u8 ghost_count(struct cache_table *table, struct yonder_cache_name name)
{
	u16 *ways = ghost_ways(table, name), tag = ghost_tag(name);
	u8 heat = 0, lowest = HEAT_MASK;
	u32 gap = 0;

	for (u32 way = 0; way < GHOST_WAYS; way++) {
		u16 ghost = READ_ONCE(ways[way]);

		if ((ghost & ~HEAT_MASK) == tag) {
			heat = ghost & HEAT_MASK;
			gap = way;
			break;
		}
		if ((ghost & HEAT_MASK) <= lowest) {
			lowest = ghost & HEAT_MASK;
			gap = way;
		}
	}
	for (; gap; gap--)
		WRITE_ONCE(ways[gap], READ_ONCE(ways[gap - 1]));
	heat = heat_raise(heat);
	WRITE_ONCE(ways[0], tag | heat);
	return heat;
}

u8 yonder_policy_first_heat(struct cache_table *table, struct yonder_cache_name name)
{
	u16 *ways = ghost_ways(table, name), tag = ghost_tag(name);

	for (u32 way = 0; way < GHOST_WAYS; way++) {
		u16 ghost = READ_ONCE(ways[way]);

		if ((ghost & ~HEAT_MASK) == tag)
			return max(ghost & HEAT_MASK, HEAT_STEP);
	}
	return HEAT_STEP;
}

static u16 halve_heat(u16 word)
{
	return (word & ~HEAT_MASK) | (word & HEAT_MASK) / 2;
}

/* Samples seldom meet an inner node, so a full cache sheds the dead ones here. */
static void age_chain(struct yonder_cache *cache, struct cache_table *table, u32 index)
{
	u16 *ways = table->ghosts[index].way;
	struct cache_entry *entry;

	for (u32 way = 0; way < GHOST_WAYS; way++)
		WRITE_ONCE(ways[way], halve_heat(READ_ONCE(ways[way])));
	chain_for_each(entry, &table->chains[index]) {
		WRITE_ONCE(entry->heat, halve_heat(READ_ONCE(entry->heat)));
		if (!yonder_policy_worth(entry) && !yonder_heap_has_room(cache, NEARLY_FULL))
			yonder_cache_drop(cache, entry_name(entry));
	}
}

void yonder_policy_age(struct yonder_cache *cache, struct cache_table *table)
{
	u32 hand;

	if ((u32)atomic_inc_return(&cache_this_cpu(cache)->misses) % AGE_MISSES)
		return;
	hand = atomic_add_return(AGE_CHAINS, &cache->age_hand);
	for (u32 i = 0; i < AGE_CHAINS; i++)
		age_chain(cache, table, (hand + i) % table->nr_chains);
}

/* The least worthy of at least @want entries, from at most @chains chains. */
static struct cache_entry *sample(struct cache_table *table, u32 want, u32 chains)
{
	u32 index = table_index(table, get_random_u32()), seen = 0, lowest = U32_MAX;
	struct cache_entry *entry, *least = NULL;

	/* Cold entries are cold in the CPU's caches too, so fetch them side by side. */
	for (u32 i = index; i < min(index + SAMPLE_MIN, table->nr_chains); i++)
		prefetch(link_follow(&table->chains[i]));

	for (chains = min(chains, table->nr_chains); chains; chains--) {
		chain_for_each(entry, &table->chains[index]) {
			u32 its = yonder_policy_worth(entry);

			seen++;
			if (its < lowest) {
				lowest = its;
				least = entry;
			}
		}
		if (seen >= (lowest < LEVEL_WORTH ? want : SAMPLE_MAX))
			break;
		if (++index == table->nr_chains)
			index = 0;
	}
	return least;
}

u32 yonder_policy_shrink_bar(struct cache_table *table)
{
	struct cache_entry *least = sample(table, SAMPLE_MAX, table->nr_chains);
	u32 lowest = least ? yonder_policy_worth(least) : 0;

	return lowest < LEVEL_WORTH ? BIT(fls(lowest)) - 1 : lowest | 3;
}

static struct cache_fifo *fifo_of(struct cache_table *table, struct yonder_cache_name name)
{
	return &table->fifos[reciprocal_scale(name_hash(name), table->nr_fifos)];
}

/* NULL if it has been used since it joined, or has gone. */
static struct cache_entry *fifo_oldest(struct cache_table *table, struct cache_fifo *fifo)
{
	u32 hash = READ_ONCE(fifo->hash[FIFO_DEPTH - 1]);
	struct cache_entry *entry;

	chain_for_each(entry, &table->chains[table_index(table, hash)]) {
		if (lower_32_bits(READ_ONCE(entry->name.what)) == hash)
			return READ_ONCE(entry->heat) & HEAT_COOLING ? entry : NULL;
	}
	return NULL;
}

/* Start cooling a random entry, which pushes the oldest out. Returns the former. */
static struct cache_entry *fifo_push(struct cache_table *table, struct cache_fifo *fifo)
{
	struct cache_entry *entry = sample(table, SAMPLE_MIN, SAMPLE_CHAINS);

	if (!entry || level_is_inner(READ_ONCE(entry->level)))
		return entry;
	WRITE_ONCE(entry->heat, READ_ONCE(entry->heat) | HEAT_COOLING);
	for (u32 at = FIFO_DEPTH - 1; at; at--)
		WRITE_ONCE(fifo->hash[at], READ_ONCE(fifo->hash[at - 1]));
	WRITE_ONCE(fifo->hash[0], lower_32_bits(READ_ONCE(entry->name.what)));
	return entry;
}

static struct cache_entry *next_victim(struct cache_table *table, struct cache_fifo *fifo)
{
	struct cache_entry *entry = NULL;

	for (u32 pushes = 0; pushes <= FIFO_DEPTH; pushes++) {
		entry = fifo_oldest(table, fifo);
		if (entry)
			break;
		entry = fifo_push(table, fifo);
		if (!entry || level_is_inner(READ_ONCE(entry->level)))
			break;
	}
	return entry;
}

/* Heat stops at its maximum, so one that has reached it is taken to be hotter still. */
static bool outranks(u32 level, u32 len, u8 heat, const struct cache_entry *victim)
{
	if (heat == HEAT_MAX && level == READ_ONCE(victim->level))
		return true;
	return worth(level, len, heat) > yonder_policy_worth(victim);
}

struct cache_entry *yonder_policy_victim(struct cache_table *table, struct yonder_cache_name name,
					 u32 level, u32 len, u8 heat)
{
	struct cache_entry *victim = next_victim(table, fifo_of(table, name));

	if (victim && READ_ONCE(victim->level) > level && !outranks(level, len, heat, victim))
		return NULL;
	return victim;
}

bool yonder_cache_has_room(struct yonder_cache *cache, u32 level, u32 len)
{
	return yonder_heap_has_room(cache, yonder_heap_cost(level, len));
}

bool yonder_cache_admit(struct yonder_cache *cache, struct yonder_cache_name name, u32 level,
			u32 len)
{
	struct cache_table *table = rcu_dereference(cache->table);
	u32 cost = yonder_heap_cost(level, len);
	struct cache_entry *victim;
	struct cache_fifo *fifo;
	u8 heat;

	if (!table || !cost)
		return false;

	/*
	 * However long a scan is, leaves that it meets once neither age nor evict anything.
	 * Nor are they worth fetching whole.
	 */
	heat = ghost_count(table, name);
	if (level == YONDER_CACHE_LEAF && heat == HEAT_STEP)
		return false;
	yonder_policy_age(cache, table);
	/* A gap that fits only the guess at @len would let one entry after another in. */
	if (yonder_heap_has_room(cache, 2 * cost))
		return true;
	/* Most misses are first ones. Letting those in would only churn a full cache. */
	if (heat == HEAT_STEP && level == YONDER_CACHE_BUCKET)
		return false;

	fifo = fifo_of(table, name);
	victim = next_victim(table, fifo);
	if (!victim)
		return false;
	/* Fetching a leaf whole costs several misses, so no leaf gives way to one much like it. */
	if (level == YONDER_CACHE_LEAF && READ_ONCE(victim->level) == level)
		heat /= 2;
	if (outranks(level, len, heat, victim))
		return true;

	fifo_push(table, fifo);
	return false;
}
