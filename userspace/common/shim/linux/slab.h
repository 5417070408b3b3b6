/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SLAB_H
#define _SHIM_LINUX_SLAB_H

#include <hooks.h>
#include <linux/cache.h>
#include <linux/log2.h>
#include <linux/overflow.h>
#include <linux/spinlock.h>
#include <linux/string.h>
#include <stdlib.h>

#define __GFP_DIRECT_RECLAIM	1U
#define __GFP_ZERO		2U
#define __GFP_NOWARN		0U
#define __GFP_NORETRY		0U
#define __GFP_NOMEMALLOC	0U
#define __GFP_ACCOUNT		0U
#define GFP_NOWAIT		0U
#define GFP_ATOMIC		0U
#define GFP_KERNEL		__GFP_DIRECT_RECLAIM
#define GFP_KERNEL_ACCOUNT	GFP_KERNEL
#define GFP_NOIO		GFP_KERNEL

/* As in the kernel, whole cache lines come aligned. */
static inline void *kmalloc(size_t size, gfp_t gfp)
{
	void *memory;

	if (gfp & __GFP_DIRECT_RECLAIM)
		shim_might_sleep();
	else if (shim_memory_short())
		return NULL;
	memory = size % L1_CACHE_BYTES ? malloc(size) : aligned_alloc(L1_CACHE_BYTES, size);
	return memory && gfp & __GFP_ZERO ? memset(memory, 0, size) : memory;
}

static inline void kfree(const void *memory)
{
	free((void *)memory);
}

static inline void *kmemdup(const void *from, size_t size, gfp_t gfp)
{
	void *copy = kmalloc(size, gfp);

	return copy ? memcpy(copy, from, size) : NULL;
}

static inline size_t kmalloc_size_roundup(size_t size)
{
	if (size > 64 && size <= 96)
		return 96;
	if (size > 128 && size <= 192)
		return 192;
	return size <= 8 ? 8 : roundup_pow_of_two(size);
}

#define kzalloc(size, gfp)		kmalloc(size, (gfp) | __GFP_ZERO)
#define kmalloc_array(count, size, gfp)	kmalloc(array_size(count, size), gfp)
#define kcalloc(count, size, gfp)	kzalloc(array_size(count, size), gfp)
#define kvmalloc			kmalloc
#define kvzalloc			kzalloc
#define kvmalloc_array			kmalloc_array
#define kvcalloc			kcalloc
#define kvfree				kfree

#define SLAB_TYPESAFE_BY_RCU	0U

/*
 * Every cache is type-safe: freed objects are reused as they are, and go back
 * to malloc() only with the cache. The free pointer lies before the object.
 */
struct kmem_cache {
	size_t size;
	void (*construct)(void *object);
	struct shim_slab_cpu {
		spinlock_t lock;	/* guards @free */
		void **free;
	} ____cacheline_aligned cpus[SHIM_CPUS];
};

static inline struct kmem_cache *kmem_cache_create(const char *name, unsigned int size,
						   unsigned int align, unsigned int flags,
						   void (*construct)(void *object))
{
	struct kmem_cache *cache = kzalloc(sizeof(*cache), GFP_KERNEL);

	if (cache) {
		cache->size = size;
		cache->construct = construct;
	}
	return cache;
}

static inline void **shim_slab_pop(struct shim_slab_cpu *cpu)
{
	void **block;

	spin_lock(&cpu->lock);
	block = cpu->free;
	if (block)
		cpu->free = *block;
	spin_unlock(&cpu->lock);
	return block;
}

static inline void *kmem_cache_alloc(struct kmem_cache *cache, gfp_t gfp)
{
	void **block = shim_slab_pop(&cache->cpus[shim_cpu()]);

	if (!block) {
		block = kmalloc(sizeof(*block) + cache->size, gfp);
		if (!block)
			return NULL;
		if (cache->construct)
			cache->construct(block + 1);
	}
	return block + 1;
}

static inline void kmem_cache_free(struct kmem_cache *cache, void *object)
{
	struct shim_slab_cpu *cpu = &cache->cpus[shim_cpu()];
	void **block = (void **)object - 1;

	spin_lock(&cpu->lock);
	*block = cpu->free;
	cpu->free = block;
	spin_unlock(&cpu->lock);
}

static inline void kmem_cache_destroy(struct kmem_cache *cache)
{
	for (unsigned int cpu = 0; cache && cpu < SHIM_CPUS; cpu++)
		while (cache->cpus[cpu].free)
			kfree(shim_slab_pop(&cache->cpus[cpu]));
	kfree(cache);
}

#endif /* _SHIM_LINUX_SLAB_H */
