/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_MEMLOCK_H
#define _YONDERD_MEMLOCK_H

#include <linux/types.h>

/* As far as this user may; logs what it may not. Call before the store is opened. */
void memlock_protect(void);

/* Fails, and says why, unless this user may register @size for RDMA. */
int memlock_check(u64 size);

/* The most that this process could lend, having started with @size; zero for no limit. */
u64 memlock_lendable(u64 size);

#endif /* _YONDERD_MEMLOCK_H */
