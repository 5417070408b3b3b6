/* SPDX-License-Identifier: GPL-2.0-only */
/* All that differs between the supported kernels. No other file tests a version. */
#ifndef _YONDER_COMPAT_H
#define _YONDER_COMPAT_H

#include <linux/atomic.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#include <asm/unaligned.h>
#else
#include <linux/unaligned.h>
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define yonder_assign_str(field, source)	__assign_str(field, source)
#else
#define yonder_assign_str(field, source)	__assign_str(field)
#endif

typedef unsigned long (*yonder_shrink_fn)(struct shrinker *shrinker, struct shrink_control *sc);

/* Registered, or NULL. */
static inline struct shrinker *yonder_shrinker_create(const char *name, yonder_shrink_fn count,
						      yonder_shrink_fn scan)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);
#else
	struct shrinker *shrinker = shrinker_alloc(0, "%s", name);
#endif

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
	shrinker->seeks = DEFAULT_SEEKS;
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
	if (register_shrinker(shrinker, "%s", name)) {
		kfree(shrinker);
		return NULL;
	}
#else
	shrinker_register(shrinker);
#endif
	return shrinker;
}

static inline void yonder_shrinker_destroy(struct shrinker *shrinker)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
	unregister_shrinker(shrinker);
	kfree(shrinker);
#else
	shrinker_free(shrinker);
#endif
}

#endif /* _YONDER_COMPAT_H */
