/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The stores of servers that this host reaches by load and store. One is proved
 * to be its server's on each connection, since a server can come back on a copy.
 */
#ifndef _YONDER_DAX_STORE_H
#define _YONDER_DAX_STORE_H

#include "cluster/server.h"
#include "region/dax/memory.h"

/**
 * struct yonder_dax_store - a store that is attached
 * @ref: the table has one, and so has each dax mapping
 * @server: whose it is
 * @memory: its pages
 * @lock: lets one proof run at a time
 * @proved: the connection on which the last proof succeeded, or NULL
 */
struct yonder_dax_store {
	struct kref ref;
	struct yonder_server *server;
	struct yonder_dax_memory memory;
	struct mutex lock;		/* inside that of a struct yonder_dax */
	struct yonder_conn *proved;
};

/* As YONDER_IOC_SERVER_ATTACH, _DETACH and _RELEASE. Permissions are the caller's business. */
int yonder_dax_store_attach(struct yonder_server *server, struct file *file, char *why);
int yonder_dax_store_detach(struct yonder_server *server, char *why);
int yonder_dax_store_release(struct yonder_server *server, const char *host, char *why);

bool yonder_dax_store_attached(u64 server_id);

/* A reference to the store that is proved on @conn, or an ERR_PTR(): -ENODEV if there is none. */
struct yonder_dax_store *yonder_dax_store_get(struct yonder_conn *conn, u64 deadline);
void yonder_dax_store_put(struct yonder_dax_store *store);

/* A server has been connected to, or taken off this host's list. */
int yonder_dax_stores_up(struct yonder_server *server, struct yonder_conn *conn);
void yonder_dax_stores_removed(struct yonder_server *server);

extern struct workqueue_struct *yonder_dax_wq;

int yonder_dax_stores_init(void);
/* Call once the servers have gone. */
void yonder_dax_stores_exit(void);

#endif /* _YONDER_DAX_STORE_H */
