/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SLAB_H
#define _SHIM_LINUX_SLAB_H

#include <hooks.h>
#include <linux/cache.h>
#include <linux/log2.h>
#include <linux/overflow.h>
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

#endif /* _SHIM_LINUX_SLAB_H */
