/* SPDX-License-Identifier: GPL-2.0-only */
/* Starting and stopping the pool, and what lies under it. */
#ifndef _YONDER_API_POOL_H
#define _YONDER_API_POOL_H

#include "admin/orphan.h"
#include "cluster/server.h"

/* Start the layers up to admin. Those above hear of servers by added(), up() and removed(). */
int yonder_pool_init(const struct yonder_server_ops *ops, yonder_open_fn open_index);

/* Stop the layers that yonder_pool_init() started. No object may have users. */
void yonder_pool_exit(void);

#endif /* _YONDER_API_POOL_H */
