/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SORT_H
#define _SHIM_LINUX_SORT_H

#include <linux/types.h>
#include <stdlib.h>

/* Callers pass no swap function. */
#define sort(base, count, size, compare, no_swap)	qsort(base, count, size, compare)
#define sort_r(base, count, size, compare, no_swap, context)			\
	qsort_r(base, count, size, (int (*)(const void *, const void *, void *))(compare), \
		(void *)(context))

#endif /* _SHIM_LINUX_SORT_H */
