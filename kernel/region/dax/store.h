/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The stores of servers that this host reaches by load and store. One is proved
 * to be its server's on each connection, since a server can come back on a copy.
 */
#ifndef _YONDER_DAX_STORE_H
#define _YONDER_DAX_STORE_H

#include "cluster/server.h"
#include "region/dax/memory.h"

struct yonder_dax_store;

/* As the ioctls of those names. Permissions are the caller's business. */
int yonder_dax_store_attach(struct yonder_server *server, struct file *file, char *why);
int yonder_dax_store_detach(struct yonder_server *server, char *why);
int yonder_dax_store_release(struct yonder_server *server, const char *host, char *why);

bool yonder_dax_store_attached(u64 server_id);

/* A reference to the store that is proved on @conn; NULL if there is none; or an ERR_PTR(). */
struct yonder_dax_store *yonder_dax_store_get(struct yonder_conn *conn, u64 deadline);
void yonder_dax_store_put(struct yonder_dax_store *store);
struct yonder_dax_memory *yonder_dax_store_memory(struct yonder_dax_store *store);

/* From the list of servers. */
int yonder_dax_stores_up(struct yonder_conn *conn);
void yonder_dax_stores_removed(struct yonder_server *server);

int yonder_dax_stores_init(void);
/* After the servers have gone. */
void yonder_dax_stores_exit(void);

#endif /* _YONDER_DAX_STORE_H */
