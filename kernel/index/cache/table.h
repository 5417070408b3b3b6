/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The inside of the cache: a hash table of chains, each with a lock in the low
 * bit of its head. cache.c keeps the table, heap.c the memory and its
 * bound, and policy.c decides what comes and goes.
 *
 * Entries are SLAB_TYPESAFE_BY_RCU, so that an evicted one makes room at once
 * and no backlog of frees lies outside the bound. A reader may thus find its
 * entry reused under it. The entry's sequence number tells it so; at worst it
 * strays onto another chain and misses an entry that is there. Whole nodes are
 * read in place, so they alone wait for a grace period, and count until then.
 *
 * Heat, ghosts and the cooling FIFOs are hints. They are updated without locks,
 * and a lost update costs no more than a poorer choice of victim.
 */
#ifndef _YONDER_CACHE_TABLE_H
#define _YONDER_CACHE_TABLE_H

#include <linux/atomic.h>
#include <linux/cache.h>
#include <linux/kernel.h>
#include <linux/mutex.h>
#include <linux/rcupdate.h>
#include <linux/smp.h>

#include "index/cache/cache.h"

/* Each use adds a step of heat, and ageing halves it. */
#define HEAT_STEP	2
#define HEAT_MAX	30
#define HEAT_MASK	0x1f
#define HEAT_COOLING	0x80	/* in a FIFO, and not used since */

/* @seq is even while the entry is on its chain and readable. */
struct cache_entry {
	unsigned long next;
	struct yonder_cache_name name;
	u32 seq;
	u16 len;
	u8 level;
	u8 heat;
	u64 data[];
};

/* The data of the entry of a whole node: an inner node, or a leaf. */
struct cache_node {
	struct rcu_head rcu;
	struct yonder_cache *cache;
	u64 stamp;
	u64 bytes[];
};

#define CHAIN_LOCK_BIT	0
#define CHAIN_LOCKED	1UL
#define CHAIN_MOVED	2UL	/* to the table's successor */

#define GHOST_WAYS	4
#define FIFO_DEPTH	4

/* Ghosts are names that have missed, newest first. Each is a tag above HEAT_MASK, and a heat. */
struct cache_ghosts {
	u16 way[GHOST_WAYS];
};

/* The hashes of cooling entries, newest first. */
struct cache_fifo {
	u32 hash[FIFO_DEPTH];
};

struct cache_table {
	u32 nr_chains;
	u32 nr_fifos;
	size_t bytes;
	struct cache_table *successor;
	struct cache_ghosts *ghosts;	/* a set for each chain */
	struct cache_fifo *fifos;
	unsigned long chains[] ____cacheline_aligned;
};

/* Keeps evicting and admitting off the shared counters. */
struct cache_cpu {
	atomic_long_t credit;		/* freed, but still in the cache's @used */
	atomic_t misses;
} ____cacheline_aligned;

#define CACHE_CLASSES	26

struct yonder_cache {
	struct cache_table __rcu *table;	/* NULL if the limit is too low for one */
	long limit;
	long credit_max;
	struct kmem_cache *slabs[CACHE_CLASSES];

	atomic_long_t used ____cacheline_aligned;
	atomic_long_t retired;			/* of @used: awaits a grace period */
	atomic_long_t inner;			/* of @used: inner nodes, but for those */
	atomic_t age_hand;
	struct mutex resize_lock;		/* keeps @table in place */

	struct cache_cpu cpus[];
};

static inline bool level_is_inner(u32 level)
{
	return level > YONDER_CACHE_BUCKET;
}

static inline bool level_is_node(u32 level)
{
	return level != YONDER_CACHE_BUCKET;
}

static inline struct cache_node *entry_node(struct cache_entry *entry)
{
	return (struct cache_node *)entry->data;
}

/* Without its chain's lock an entry's name may be torn, and then names nothing. */
static inline struct yonder_cache_name entry_name(const struct cache_entry *entry)
{
	return (struct yonder_cache_name){ READ_ONCE(entry->name.owner),
					   READ_ONCE(entry->name.what) };
}

static inline u32 name_hash(struct yonder_cache_name name)
{
	return lower_32_bits(name.what);
}

static inline u32 table_index(const struct cache_table *table, u32 hash)
{
	return reciprocal_scale(hash, table->nr_chains);
}

static inline struct cache_entry *link_entry(unsigned long link)
{
	return (struct cache_entry *)(link & ~(CHAIN_LOCKED | CHAIN_MOVED));
}

static inline struct cache_entry *link_follow(const unsigned long *link)
{
	return link_entry(READ_ONCE(*link));
}

#define chain_for_each(entry, chain) \
	for (entry = link_follow(chain); entry; entry = link_follow(&entry->next))

static inline u8 heat_raise(u8 heat)
{
	return min((heat & HEAT_MASK) + HEAT_STEP, HEAT_MAX);
}

static inline struct cache_cpu *cache_this_cpu(struct yonder_cache *cache)
{
	return &cache->cpus[raw_smp_processor_id()];
}

int yonder_heap_init(struct yonder_cache *cache);
void yonder_heap_exit(struct yonder_cache *cache);
void yonder_heap_set_limit(struct yonder_cache *cache, long limit);
/* By how many bytes a lowered limit is overdrawn. */
long yonder_heap_excess(struct yonder_cache *cache);
/* What an entry counts against the limit: different for each size class, zero if too long. */
u32 yonder_heap_cost(u32 level, u32 len);
bool yonder_heap_has_room(struct yonder_cache *cache, u32 cost);
/* Whether there will be room for @cost once the retired nodes are free. */
bool yonder_heap_room_is_due(struct yonder_cache *cache, u32 cost);
bool yonder_heap_charge(struct yonder_cache *cache, u32 cost);
/* Spend on an entry what the caller has charged, or refund that and return NULL. */
struct cache_entry *yonder_heap_alloc(struct yonder_cache *cache, u32 level, u32 len);
/* Free @entry, at once or after a grace period. Returns what it cost. */
u32 yonder_heap_free(struct yonder_cache *cache, struct cache_entry *entry);

u32 yonder_policy_worth(const struct cache_entry *entry);
void yonder_policy_age(struct yonder_cache *cache, struct cache_table *table);
/* The worth up to which a sweep should evict. It is coarse, so that few sweeps are needed. */
u32 yonder_policy_shrink_bar(struct cache_table *table);
/* The heat that a new entry starts with. Its ghost stays, as the store may fail. */
u8 yonder_policy_first_heat(struct cache_table *table, struct yonder_cache_name name);
/* The entry that must go to make room for a store, or NULL if the store must give way. */
struct cache_entry *yonder_policy_victim(struct cache_table *table, struct yonder_cache_name name,
					 u32 level, u32 len, u8 heat);

#endif /* _YONDER_CACHE_TABLE_H */
