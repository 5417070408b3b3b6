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

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define yonder_idmap				user_namespace
#define yonder_wb_page				page
#define yonder_wb_folio(unit)			page_folio(unit)
#define yonder_vm_flags_clear(vma, flags)	((vma)->vm_flags &= ~(flags))
#else
#define yonder_idmap				mnt_idmap
#define yonder_wb_page				folio
#define yonder_wb_folio(unit)			(unit)
#define yonder_vm_flags_clear(vma, flags)	vm_flags_clear(vma, flags)
#endif

/* Large folios are used only where their size can be capped. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#define yonder_mapping_allow_order(mapping, order)	do { } while (0)
#define yonder_fgp_size(bytes)				0
#else
#define yonder_mapping_allow_order(mapping, order) \
	mapping_set_folio_order_range(mapping, 0, order)
#define yonder_fgp_size(bytes)				fgf_set_order(bytes)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
#define YONDER_URING_HEADER		"linux/io_uring.h"
#else
#define YONDER_URING_HEADER		"linux/io_uring/cmd.h"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0)
#define yonder_uring_payload(command)	((command)->cmd)
#else
#define yonder_uring_payload(command)	io_uring_sqe_cmd((command)->sqe)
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
