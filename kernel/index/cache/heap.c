// SPDX-License-Identifier: GPL-2.0-only
/* The cache's memory: size classes, and the account that keeps it within its limit. */
#include <linux/cpumask.h>
#include <linux/errno.h>
#include <linux/log2.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "index/cache/table.h"

#define RESERVE_SHARE	64

/* A type-safe slab keeps its free pointer behind the object. */
#define SLAB_OVERHEAD	sizeof(void *)

/*
 * kmalloc()'s classes would waste a fifth of a bucket's memory and half of a
 * leaf's. @cost includes an object's share of the unused end of its slab.
 */
#define SIZE_CLASS(bytes, slab) \
	{ "yonder_cache_" #bytes, (bytes) - SLAB_OVERHEAD, DIV_ROUND_UP(slab, (slab) / (bytes)) }

static const struct size_class {
	const char *name;
	u16 size;
	u16 cost;
} classes[CACHE_CLASSES] = {
	SIZE_CLASS(64, SZ_4K),    SIZE_CLASS(104, SZ_4K),   SIZE_CLASS(136, SZ_4K),
	SIZE_CLASS(160, SZ_4K),   SIZE_CLASS(176, SZ_4K),   SIZE_CLASS(192, SZ_4K),
	SIZE_CLASS(224, SZ_4K),   SIZE_CLASS(256, SZ_4K),   SIZE_CLASS(312, SZ_4K),
	SIZE_CLASS(368, SZ_4K),   SIZE_CLASS(448, SZ_4K),   SIZE_CLASS(584, SZ_8K),
	SIZE_CLASS(744, SZ_8K),   SIZE_CLASS(904, SZ_8K),   SIZE_CLASS(1088, SZ_16K),
	SIZE_CLASS(1360, SZ_16K), SIZE_CLASS(1632, SZ_16K), SIZE_CLASS(2048, SZ_16K),
	SIZE_CLASS(2336, SZ_32K), SIZE_CLASS(2728, SZ_32K), SIZE_CLASS(3272, SZ_32K),
	SIZE_CLASS(3640, SZ_32K), SIZE_CLASS(4096, SZ_32K), SIZE_CLASS(4680, SZ_32K),
	SIZE_CLASS(5456, SZ_32K), SIZE_CLASS(6552, SZ_32K),
};

/* CACHE_CLASSES if it is too long for any. */
static u32 class_of(u32 level, u32 len)
{
	size_t size = sizeof(struct cache_entry) + len;
	u32 nr = 0;

	if (level_is_node(level))
		size += sizeof(struct cache_node);
	while (nr < CACHE_CLASSES && classes[nr].size < size)
		nr++;
	return nr;
}

u32 yonder_heap_cost(u32 level, u32 len)
{
	u32 nr = class_of(level, len);

	return len && nr < CACHE_CLASSES ? classes[nr].cost : 0;
}

static void entry_construct(void *object)
{
	struct cache_entry *entry = object;

	*entry = (struct cache_entry){ .seq = 1 };
}

int yonder_heap_init(struct yonder_cache *cache)
{
	for (u32 nr = 0; nr < CACHE_CLASSES; nr++) {
		cache->slabs[nr] = kmem_cache_create(classes[nr].name, classes[nr].size,
						     sizeof(u64), SLAB_TYPESAFE_BY_RCU,
						     entry_construct);
		if (!cache->slabs[nr])
			return -ENOMEM;
	}
	return 0;
}

void yonder_heap_exit(struct yonder_cache *cache)
{
	for (u32 nr = 0; nr < CACHE_CLASSES; nr++)
		kmem_cache_destroy(cache->slabs[nr]);
}

/* Credit that idle CPUs sit on is lost to the others, so keep it to a sliver. */
void yonder_heap_set_limit(struct yonder_cache *cache, long limit)
{
	WRITE_ONCE(cache->limit, limit);
	WRITE_ONCE(cache->credit_max, min_t(long, limit / 64 / num_possible_cpus(), SZ_32K));
}

static void return_credit(struct yonder_cache *cache, struct cache_cpu *cpu)
{
	atomic_long_sub(atomic_long_xchg(&cpu->credit, 0), &cache->used);
}

/*
 * A reserve is kept for retired nodes. Without it their room would come
 * too late for the node that evicted them, and go to whichever missed next.
 */
static long ceiling(struct yonder_cache *cache)
{
	long limit = READ_ONCE(cache->limit), reserve = limit / RESERVE_SHARE;

	return limit - reserve + min(atomic_long_read(&cache->retired), reserve);
}

static long shared_room(struct yonder_cache *cache)
{
	return ceiling(cache) - atomic_long_read(&cache->used);
}

long yonder_heap_excess(struct yonder_cache *cache)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		return_credit(cache, &cache->cpus[cpu]);
	return -shared_room(cache);
}

size_t yonder_cache_bytes(struct yonder_cache *cache)
{
	long bytes = atomic_long_read(&cache->used);
	unsigned int cpu;

	if (!rcu_access_pointer(cache->table))
		return 0;
	for_each_possible_cpu(cpu)
		bytes -= atomic_long_read(&cache->cpus[cpu].credit);
	return max(bytes, 0L);
}

size_t yonder_cache_inner_bytes(struct yonder_cache *cache)
{
	return atomic_long_read(&cache->inner);
}

bool yonder_heap_has_room(struct yonder_cache *cache, u32 cost)
{
	return shared_room(cache) + atomic_long_read(&cache_this_cpu(cache)->credit) >= (long)cost;
}

bool yonder_heap_room_is_due(struct yonder_cache *cache, u32 cost)
{
	long live = atomic_long_read(&cache->used) - atomic_long_read(&cache->retired);
	long limit = READ_ONCE(cache->limit);

	return live + cost <= limit - limit / RESERVE_SHARE;
}

static bool charge_shared(struct yonder_cache *cache, long bytes)
{
	long used = atomic_long_read(&cache->used);

	do {
		if (used + bytes > ceiling(cache))
			return false;
	} while (!atomic_long_try_cmpxchg(&cache->used, &used, used + bytes));
	return true;
}

bool yonder_heap_charge(struct yonder_cache *cache, u32 cost)
{
	struct cache_cpu *cpu = cache_this_cpu(cache);
	long credit = atomic_long_xchg(&cpu->credit, 0);
	long own = min_t(long, credit, cost);
	bool charged = own == cost || charge_shared(cache, cost - own);

	if (charged)
		credit -= own;
	if (credit)
		atomic_long_add(credit, &cpu->credit);
	return charged;
}

static void refund(struct yonder_cache *cache, u32 cost)
{
	struct cache_cpu *cpu = cache_this_cpu(cache);

	if (atomic_long_add_return(cost, &cpu->credit) > READ_ONCE(cache->credit_max))
		return_credit(cache, cpu);
}

struct cache_entry *yonder_heap_alloc(struct yonder_cache *cache, u32 level, u32 len)
{
	u32 nr = class_of(level, len);
	struct cache_entry *entry;

	entry = kmem_cache_alloc(cache->slabs[nr], GFP_NOWAIT | __GFP_NOWARN);
	if (!entry) {
		refund(cache, classes[nr].cost);
		return NULL;
	}
	if (level_is_inner(level))
		atomic_long_add(classes[nr].cost, &cache->inner);
	WRITE_ONCE(entry->level, level);
	WRITE_ONCE(entry->len, len);
	return entry;
}

static void free_retired(struct rcu_head *rcu)
{
	struct cache_node *node = container_of(rcu, struct cache_node, rcu);
	struct cache_entry *entry = (void *)node - offsetof(struct cache_entry, data);
	struct yonder_cache *cache = node->cache;
	u32 nr = class_of(entry->level, entry->len);

	kmem_cache_free(cache->slabs[nr], entry);
	atomic_long_sub(classes[nr].cost, &cache->retired);
	atomic_long_sub(classes[nr].cost, &cache->used);
}

u32 yonder_heap_free(struct yonder_cache *cache, struct cache_entry *entry)
{
	u32 nr = class_of(entry->level, entry->len);

	if (level_is_inner(entry->level))
		atomic_long_sub(classes[nr].cost, &cache->inner);
	if (level_is_node(entry->level)) {
		entry_node(entry)->cache = cache;
		atomic_long_add(classes[nr].cost, &cache->retired);
		call_rcu(&entry_node(entry)->rcu, free_retired);
	} else {
		kmem_cache_free(cache->slabs[nr], entry);
		refund(cache, classes[nr].cost);
	}
	return classes[nr].cost;
}
