/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_SHIELD_H
#define _YONDERD_SHIELD_H

#include <linux/types.h>

/* As far as this user may; logs what it may not. Call before the store is opened. */
void shield_raise(void);

/* Fails, and says why, unless this user may register @size for RDMA. */
int shield_check_memlock(u64 size);

/* The most that this process could lend, having started with @size; zero for no limit. */
u64 shield_lockable(u64 size);

#endif /* _YONDERD_SHIELD_H */
