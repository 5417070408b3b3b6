/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_MEMLOCK_H
#define _YONDERD_MEMLOCK_H

#include <linux/types.h>

/* Keep this process from swap and the OOM killer, or log why not. Before the store is opened. */
void memlock_protect(void);

/*
 * Fails, and says why, unless this user may register @size for RDMA. *@lockable is the most
 * that the server could lend, or zero for no limit.
 */
int memlock_check(u64 size, u64 *lockable);

#endif /* _YONDERD_MEMLOCK_H */
