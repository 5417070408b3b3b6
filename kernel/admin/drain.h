/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Emptying a server, or changing how much it lends, a step at a time. Between
 * steps nothing is paused, so the caller may take as long as it likes.
 */
#ifndef _YONDER_ADMIN_DRAIN_H
#define _YONDER_ADMIN_DRAIN_H

#include "cluster/server.h"

struct yonder_drain_ctx;

/* Have @server lend @size bytes or, with zero, nothing. May give an ERR_PTR(). */
struct yonder_drain_ctx *yonder_drain_begin(struct yonder_server *server, u64 size, char *why);

/* The same, to take only what makes @server fuller than the others. It stays open meanwhile. */
struct yonder_drain_ctx *yonder_drain_begin_surplus(struct yonder_server *server, char *why);

/* Returns one if there is more to do, else zero or an error; after those, only end it. */
int yonder_drain_step(struct yonder_drain_ctx *drain, char *why);

/* What the last step has moved: all zeros if nothing. */
const struct yonder_move *yonder_drain_last_move(const struct yonder_drain_ctx *drain);

/* Bytes moved so far, and in all as far as is known. */
void yonder_drain_progress(const struct yonder_drain_ctx *drain, u64 *moved, u64 *total);

/* @drain may be NULL. A server that is not yet empty goes back into service. */
void yonder_drain_end(struct yonder_drain_ctx *drain);

/* Drain @server in the background, as it has asked. */
int yonder_drain_in_background(struct yonder_server *server);

int yonder_drains_init(void);
/* Cut those short, and start no more. Then, once no notice can come, exit. */
void yonder_drains_stop(void);
void yonder_drains_exit(void);

#endif /* _YONDER_ADMIN_DRAIN_H */
