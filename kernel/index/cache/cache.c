// SPDX-License-Identifier: GPL-2.0-only
/* The cache's table: lookups, stores and resizing. table.h has the outline. */
#include <linux/processor.h>	/* which bit_spinlock.h needs first */
#include <linux/bit_spinlock.h>
#include <linux/cpumask.h>
#include <linux/errno.h>
#include <linux/log2.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "index/cache/table.h"

/* The table takes between this share of the limit and half as much. */
#define TABLE_SHARE	12
#define TABLE_MIN	512
#define CHAINS_PER_FIFO	64

/* Enough to trade the smallest entries for the largest. */
#define EVICTIONS_MAX	128

/* Up to here, a loop of words beats the start-up cost of a string move. */
#define SHORT_COPY	512

static bool entry_is(const struct cache_entry *entry, struct yonder_cache_name name)
{
	return READ_ONCE(entry->name.what) == name.what &&
	       READ_ONCE(entry->name.owner) == name.owner;
}

/* A hot entry has no more heat to gain, so its line stays shared. */
static void entry_touch(struct cache_entry *entry)
{
	u8 heat = READ_ONCE(entry->heat);

	if (unlikely(heat != HEAT_MAX))
		WRITE_ONCE(entry->heat, heat_raise(heat));
}

static void entry_hide(struct cache_entry *entry)
{
	WRITE_ONCE(entry->seq, entry->seq | 1);
	/* Before any change to the entry; pairs with entry_unchanged(). */
	smp_wmb();
}

static void entry_show(struct cache_entry *entry)
{
	/* Pairs with lookup(). */
	smp_store_release(&entry->seq, entry->seq + 1);
}

static bool entry_unchanged(const struct cache_entry *entry, u32 seq)
{
	/* Pairs with entry_hide(). */
	smp_rmb();
	return READ_ONCE(entry->seq) == seq;
}

/* What the caller reads of the entry holds only if entry_unchanged() then says so. */
static __always_inline struct cache_entry *lookup(struct yonder_cache *cache,
						  struct yonder_cache_name name, u32 *seq)
{
	struct cache_table *table = rcu_dereference(cache->table);
	struct cache_entry *entry;
	unsigned long head;

	for (;; table = READ_ONCE(table->successor)) {
		if (unlikely(!table))
			return NULL;
		/* Pairs with chain_move(). */
		head = smp_load_acquire(&table->chains[table_index(table, name_hash(name))]);
		if (likely(!(head & CHAIN_MOVED)))
			break;
	}
	for (entry = link_entry(head); entry; entry = link_follow(&entry->next)) {
		/* Pairs with entry_show(). */
		*seq = smp_load_acquire(&entry->seq);
		if (entry_is(entry, name))
			return *seq & 1 ? NULL : entry;
	}
	return NULL;
}

const void *yonder_cache_peek(struct yonder_cache *cache, struct yonder_cache_name name, u64 *stamp)
{
	struct cache_entry *entry;
	u32 seq;

	entry = lookup(cache, name, &seq);
	if (!entry || !level_is_node(READ_ONCE(entry->level)) || !entry_unchanged(entry, seq))
		return NULL;
	entry_touch(entry);
	*stamp = entry_node(entry)->stamp;
	return entry_node(entry)->bytes;
}

const void *yonder_cache_revise(struct yonder_cache *cache, struct yonder_cache_name name,
				u64 *stamp)
{
	struct cache_entry *entry;
	u32 seq;
	u8 heat;

	entry = lookup(cache, name, &seq);
	if (!entry || READ_ONCE(entry->level) != YONDER_CACHE_LEAF || !entry_unchanged(entry, seq))
		return NULL;
	heat = READ_ONCE(entry->heat) & HEAT_MASK;
	if (heat <= HEAT_STEP)
		return NULL;
	WRITE_ONCE(entry->heat, heat / 2);
	*stamp = entry_node(entry)->stamp;
	return entry_node(entry)->bytes;
}

static __always_inline void copy_data(void *to, const void *from, u32 len)
{
	if (len < sizeof(u64) || len > SHORT_COPY) {
		memcpy(to, from, len);
		return;
	}
	len -= sizeof(u64);
	for (u32 at = 0; at < len; at += sizeof(u64))
		memcpy(to + at, from + at, sizeof(u64));
	memcpy(to + len, from + len, sizeof(u64));
}

u32 yonder_cache_read(struct yonder_cache *cache, struct yonder_cache_name name, void *buf,
		      u32 size)
{
	struct cache_entry *entry;
	u32 seq, len;

	entry = lookup(cache, name, &seq);
	if (!entry)
		return 0;
	/* Even a reused entry's length is one that fits this slab. */
	len = READ_ONCE(entry->len);
	if (unlikely(len > size || level_is_node(READ_ONCE(entry->level))))
		return 0;
	copy_data(buf, entry->data, len);
	if (unlikely(!entry_unchanged(entry, seq)))
		return 0;
	entry_touch(entry);
	return len;
}

static void chain_unlock(unsigned long *chain)
	__releases(bitlock)
{
	bit_spin_unlock(CHAIN_LOCK_BIT, chain);
}

static void chain_lock(unsigned long *chain)
	__acquires(bitlock)
{
	bit_spin_lock(CHAIN_LOCK_BIT, chain);
}

static void link_set(unsigned long *link, struct cache_entry *entry)
{
	/* Pairs with the address dependency in link_follow(). */
	smp_store_release(link, (unsigned long)entry | (*link & CHAIN_LOCKED));
}

/* Returns the entry that @link led to. */
static struct cache_entry *link_remove(unsigned long *link)
{
	struct cache_entry *entry = link_entry(*link);

	entry_hide(entry);
	link_set(link, link_entry(entry->next));
	return entry;
}

/* Where a name's entry is, or else the end of its chain. */
struct place {
	unsigned long *chain;
	unsigned long *link;
	struct cache_entry *entry;
};

/* Returns false if there is no table. Otherwise the caller unlocks the chain. */
static __always_inline bool place_lock(struct cache_table *table, struct yonder_cache_name name,
				       struct place *place)
{
	for (; table; table = READ_ONCE(table->successor)) {
		place->chain = &table->chains[table_index(table, name_hash(name))];
		chain_lock(place->chain);
		if (!(*place->chain & CHAIN_MOVED)) {
			place->link = place->chain;
			while ((place->entry = link_entry(*place->link)) &&
			       !entry_is(place->entry, name))
				place->link = &place->entry->next;
			return true;
		}
		chain_unlock(place->chain);
	}
	return false;
}

bool yonder_cache_hide(struct yonder_cache *cache, struct yonder_cache_name name)
{
	struct place place;

	if (!place_lock(rcu_dereference(cache->table), name, &place))
		return false;
	if (place.entry)
		entry_hide(place.entry);
	chain_unlock(place.chain);
	return place.entry;
}

bool yonder_cache_take(struct yonder_cache *cache, struct yonder_cache_name name, void *buf,
		       u32 size)
{
	struct cache_entry *entry;
	struct place place;
	bool readable;

	if (!place_lock(rcu_dereference(cache->table), name, &place))
		return false;
	entry = place.entry;
	readable = entry && !(entry->seq & 1) && entry->len <= size &&
		   !level_is_inner(entry->level);
	if (readable)
		copy_data(buf, entry->data, entry->len);
	if (entry)
		entry_hide(entry);
	chain_unlock(place.chain);
	return readable;
}

void yonder_cache_drop(struct yonder_cache *cache, struct yonder_cache_name name)
{
	struct place place;

	if (!place_lock(rcu_dereference(cache->table), name, &place))
		return;
	if (place.entry)
		link_remove(place.link);
	chain_unlock(place.chain);
	if (place.entry)
		yonder_heap_free(cache, place.entry);
}

/* What yonder_cache_store() was given. */
struct new_entry {
	struct yonder_cache_name name;
	const void *data;
	u64 stamp;
	u32 level;
	u32 len;
	u32 cost;
	u8 heat;
};

static bool make_room(struct yonder_cache *cache, struct cache_table *table,
		      const struct new_entry *store)
{
	for (u32 tries = 0; !yonder_heap_charge(cache, store->cost); tries++) {
		struct cache_entry *victim;

		victim = yonder_policy_victim(table, store->name, store->level, store->len,
					      store->heat);
		if (!victim || tries == EVICTIONS_MAX)
			return false;
		/* With the reserve used up, evicting on would only empty the cache. */
		if (level_is_node(READ_ONCE(victim->level)) &&
		    yonder_heap_room_is_due(cache, store->cost))
			return yonder_heap_charge(cache, store->cost);
		yonder_cache_drop(cache, entry_name(victim));
	}
	return true;
}

static struct cache_entry *entry_create(struct yonder_cache *cache, struct cache_table *table,
					const struct new_entry *store)
{
	struct cache_entry *entry;

	if (!store->cost || !make_room(cache, table, store))
		return NULL;
	entry = yonder_heap_alloc(cache, store->level, store->len);
	if (!entry)
		return NULL;
	WRITE_ONCE(entry->name.owner, store->name.owner);
	WRITE_ONCE(entry->name.what, store->name.what);
	WRITE_ONCE(entry->heat, store->heat);
	if (level_is_node(store->level)) {
		entry_node(entry)->stamp = store->stamp;
		memcpy(entry_node(entry)->bytes, store->data, store->len);
	} else {
		copy_data(entry->data, store->data, store->len);
	}
	return entry;
}

static bool is_outdated(const struct new_entry *store, struct cache_entry *old)
{
	return old && level_is_node(old->level) && level_is_node(store->level) &&
	       entry_node(old)->stamp > store->stamp;
}

static bool overwrite(const struct new_entry *store, struct cache_entry *old)
{
	if (!old || level_is_node(old->level) || old->level != store->level ||
	    yonder_heap_cost(old->level, old->len) != store->cost)
		return false;
	entry_hide(old);
	WRITE_ONCE(old->len, store->len);
	copy_data(old->data, store->data, store->len);
	entry_show(old);
	return true;
}

/* Put @entry, which may be NULL, in the place of its name. Returns what is left over. */
static struct cache_entry *install(struct cache_table *table, const struct new_entry *store,
				   struct cache_entry *entry)
{
	struct cache_entry *spare;
	struct place place;

	if (!place_lock(table, store->name, &place))
		return entry;
	if (is_outdated(store, place.entry)) {
		spare = entry;
	} else {
		spare = place.entry ? link_remove(place.link) : NULL;
		if (entry) {
			WRITE_ONCE(entry->next, *place.link & ~CHAIN_LOCKED);
			entry_show(entry);
			link_set(place.link, entry);
		}
	}
	chain_unlock(place.chain);
	return spare;
}

void yonder_cache_store(struct yonder_cache *cache, struct yonder_cache_name name, u32 level,
			const void *data, u32 len, u64 stamp)
{
	struct new_entry store = { name, data, stamp, level, len, yonder_heap_cost(level, len) };
	struct cache_table *table = rcu_dereference(cache->table);
	struct cache_entry *spare;
	struct place place;
	bool done;

	if (!place_lock(table, name, &place))
		return;
	done = is_outdated(&store, place.entry) || overwrite(&store, place.entry);
	if (place.entry)
		store.heat = max(READ_ONCE(place.entry->heat) & HEAT_MASK, HEAT_STEP);
	chain_unlock(place.chain);
	if (done)
		return;

	/* Making room locks other chains, so this one cannot stay locked. */
	if (!place.entry)
		store.heat = yonder_policy_first_heat(table, name);
	/* Inner nodes need not ask for admission, and may be all that a host caches. */
	if (!place.entry && level_is_inner(level))
		yonder_policy_age(cache, table);
	spare = install(table, &store, entry_create(cache, table, &store));
	if (spare)
		yonder_heap_free(cache, spare);
}

/* Evict what is worth at most @bar and, if one is given, has @owner. Returns the bytes. */
static size_t chain_sweep(struct yonder_cache *cache, unsigned long *chain, u32 bar,
			  const u64 *owner)
{
	unsigned long *link = chain;
	struct cache_entry *entry;
	size_t freed = 0;

	if (!link_follow(chain))
		return 0;
	chain_lock(chain);
	while ((entry = link_entry(*link))) {
		if (yonder_policy_worth(entry) <= bar && (!owner || entry->name.owner == *owner))
			freed += yonder_heap_free(cache, link_remove(link));
		else
			link = &entry->next;
	}
	chain_unlock(chain);
	return freed;
}

size_t yonder_cache_shrink(struct yonder_cache *cache, size_t bytes)
{
	struct cache_table *table = rcu_dereference(cache->table);
	size_t freed = 0, before;

	if (!table)
		return 0;
	do {
		u32 index = table_index(table, get_random_u32());
		u32 bar = yonder_policy_shrink_bar(table);

		before = freed;
		for (u32 left = table->nr_chains; left && freed < bytes; left--) {
			freed += chain_sweep(cache, &table->chains[index], bar, NULL);
			if (++index == table->nr_chains)
				index = 0;
		}
	} while (freed > before && freed < bytes);
	return freed;
}

static struct cache_table *held_table(struct yonder_cache *cache)
{
	return rcu_dereference_protected(cache->table, lockdep_is_held(&cache->resize_lock));
}

static void resched_now_and_then(u32 index)
{
	if (index % SZ_1K == SZ_1K - 1)
		cond_resched();
}

void yonder_cache_purge(struct yonder_cache *cache, u64 owner)
{
	struct cache_table *table;

	mutex_lock(&cache->resize_lock);
	table = held_table(cache);
	for (u32 index = 0; table && index < table->nr_chains; index++) {
		chain_sweep(cache, &table->chains[index], U32_MAX, &owner);
		resched_now_and_then(index);
	}
	mutex_unlock(&cache->resize_lock);
}

static size_t descriptor_bytes(void)
{
	return kmalloc_size_roundup(sizeof(struct yonder_cache) +
				    nr_cpu_ids * sizeof(struct cache_cpu));
}

/* A power of two, which no allocator rounds up; zero if @limit is too low to be of use. */
static size_t table_bytes(size_t limit)
{
	if (limit < 2 * (descriptor_bytes() + TABLE_MIN))
		return 0;
	return rounddown_pow_of_two(clamp_t(size_t, limit / TABLE_SHARE, TABLE_MIN, SZ_1G));
}

static struct cache_table *table_create(size_t bytes)
{
	const size_t per_chain = sizeof(unsigned long) + sizeof(struct cache_ghosts);
	struct cache_table *table = kvzalloc(bytes, GFP_KERNEL | __GFP_NOWARN);
	size_t room = bytes - sizeof(*table);

	if (!table)
		return NULL;
	table->bytes = bytes;
	table->nr_fifos = DIV_ROUND_UP(room, CHAINS_PER_FIFO * per_chain);
	table->nr_chains = (room - table->nr_fifos * sizeof(struct cache_fifo)) / per_chain;
	table->ghosts = (void *)(table->chains + table->nr_chains);
	table->fifos = (void *)(table->ghosts + table->nr_chains);
	return table;
}

/* Writers wait for the lock and then follow, so none of their changes is lost. */
static void chain_move(struct yonder_cache *cache, unsigned long *chain, struct cache_table *to)
{
	struct cache_entry *entry;
	struct place place;

	chain_lock(chain);
	while ((entry = link_entry(*chain))) {
		if (!place_lock(to, entry->name, &place)) {
			yonder_heap_free(cache, link_remove(chain));
			continue;
		}
		link_set(chain, link_entry(entry->next));
		WRITE_ONCE(entry->next, 0);
		link_set(place.link, entry);
		chain_unlock(place.chain);
	}
	/* Whoever sees this sees the successor; pairs with lookup(). */
	smp_store_release(chain, CHAIN_MOVED | CHAIN_LOCKED);
	chain_unlock(chain);
}

static void table_replace(struct yonder_cache *cache, struct cache_table *new)
{
	struct cache_table *old = held_table(cache);

	if (new)
		atomic_long_add(new->bytes, &cache->used);
	if (old) {
		WRITE_ONCE(old->successor, new);
		for (u32 index = 0; index < old->nr_chains; index++) {
			chain_move(cache, &old->chains[index], new);
			resched_now_and_then(index);
		}
	}
	rcu_assign_pointer(cache->table, new);
	if (old) {
		synchronize_rcu();
		atomic_long_sub(old->bytes, &cache->used);
		kvfree(old);
	}
}

static bool table_is_empty(struct cache_table *table)
{
	for (u32 index = 0; table && index < table->nr_chains; index++) {
		if (link_follow(&table->chains[index]))
			return false;
	}
	return true;
}

/* Set the limit, and evict until it is kept or nothing is left. */
static void enforce(struct yonder_cache *cache, long limit)
{
	bool lowered = limit < cache->limit;
	long excess;

	yonder_heap_set_limit(cache, limit);
	/* Stores that were charged under the old limit may not be in the table yet. */
	if (lowered)
		synchronize_rcu();
	while ((excess = yonder_heap_excess(cache)) > 0) {
		long retired = atomic_long_read(&cache->retired);
		size_t freed = 0;

		if (excess > retired) {
			rcu_read_lock();
			freed = yonder_cache_shrink(cache, min_t(long, excess - retired, SZ_1M));
			rcu_read_unlock();
		}
		if (!freed && retired)
			rcu_barrier();
		else if (!freed && table_is_empty(held_table(cache)))
			break;
		cond_resched();
	}
}

int yonder_cache_resize(struct yonder_cache *cache, size_t limit)
{
	size_t bytes = table_bytes(limit), old_bytes;
	struct cache_table *table = NULL;
	int err = 0;

	limit = min_t(size_t, limit, LONG_MAX / 2);
	mutex_lock(&cache->resize_lock);
	old_bytes = held_table(cache) ? held_table(cache)->bytes : 0;
	if (bytes != old_bytes) {
		if (bytes) {
			table = table_create(bytes);
			if (!table) {
				err = -ENOMEM;
				goto unlock;
			}
		}
		/* Both tables are there for a while, and must fit under the higher limit. */
		enforce(cache, min(limit + old_bytes, max_t(size_t, limit, cache->limit)) - bytes);
		table_replace(cache, table);
	}
	enforce(cache, limit);
unlock:
	mutex_unlock(&cache->resize_lock);
	return err;
}

struct yonder_cache *yonder_cache_create(size_t limit)
{
	struct yonder_cache *cache = kzalloc(descriptor_bytes(), GFP_KERNEL);

	if (!cache)
		return NULL;
	mutex_init(&cache->resize_lock);
	atomic_long_set(&cache->used, descriptor_bytes());
	if (yonder_heap_init(cache) || yonder_cache_resize(cache, limit)) {
		yonder_cache_destroy(cache);
		return NULL;
	}
	return cache;
}

void yonder_cache_destroy(struct yonder_cache *cache)
{
	if (!cache)
		return;
	mutex_lock(&cache->resize_lock);
	table_replace(cache, NULL);
	mutex_unlock(&cache->resize_lock);
	rcu_barrier();
	yonder_heap_exit(cache);
	mutex_destroy(&cache->resize_lock);
	kfree(cache);
}
