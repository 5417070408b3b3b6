/* SPDX-License-Identifier: GPL-2.0-only */
/* Starting and stopping the pool, and what lies under it. */
#ifndef _YONDER_API_POOL_H
#define _YONDER_API_POOL_H

#include "cluster/server.h"

/* The callbacks are those of struct yonder_server_ops. */
int yonder_pool_init(int (*added)(struct yonder_server *server),
		     void (*removed)(struct yonder_server *server));

/* No object may have users. */
void yonder_pool_exit(void);

#endif /* _YONDER_API_POOL_H */
