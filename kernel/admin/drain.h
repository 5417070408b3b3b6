/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Emptying a server, changing how much it lends, or evening out the pool, a step at a time.
 * Between steps nothing is paused, so the caller may take as long as it likes.
 */
#ifndef _YONDER_ADMIN_DRAIN_H
#define _YONDER_ADMIN_DRAIN_H

#include "admin/move.h"
#include "cluster/event.h"

/**
 * struct yonder_drain_ctx - a server on its way to being empty, or smaller
 * @size: what it is to lend, or zero
 * @balancing: Set before the first step, with no @size, to take only what makes it fuller
 *	than the others. It then stays open meanwhile.
 * @moved: bytes moved so far
 * @left: bytes in what is left of @plan
 * @last: what the latest step has moved; all zeros if nothing
 * @mover: has the server
 * @is_mover: the server may think that this host is its mover
 * @plan: what is left to do, or NULL to look again
 * @held: bytes that the server holds back for hosts that may still map them
 * @backoff: paces new plans, and has the deadline for the next thing to move
 */
struct yonder_drain_ctx {
	u64 size;
	bool balancing;
	u64 moved;
	u64 left;
	struct yonder_move last;

	struct yonder_mover mover;
	bool is_mover;
	struct yonder_move_plan *plan;
	u64 held;
	struct yonder_backoff backoff;
};

/* Have @server lend @size bytes or, with zero, nothing. May give an ERR_PTR(). */
struct yonder_drain_ctx *yonder_drain_begin(struct yonder_server *server, u64 size, char *why);

/* Plan, or make one move. Returns 1 if more is to do; after 0 or an error, end the drain. */
int yonder_drain_step(struct yonder_drain_ctx *drain, char *why);

/* End @drain, which may be NULL. A server that is not yet empty goes back into service. */
void yonder_drain_end(struct yonder_drain_ctx *drain);

/* Drain @server in the background, as it has asked. */
int yonder_drain_in_background(struct yonder_server *server);
/* Cut the drains in the background short, and start no more. */
void yonder_drains_stop(void);

/* Start to even out the pool. May give an ERR_PTR(): -EHOSTDOWN if any server is down. */
struct yonder_rebalance_ctx *yonder_rebalance_begin(char *why);

/* Take a step as yonder_drain_step() does, and fill in what @report has of it. */
int yonder_rebalance_step(struct yonder_rebalance_ctx *rebalance, struct yonder_rebalance *report);

/* End @rebalance, which may be NULL, and give up the moves that it has yet to make. */
void yonder_rebalance_end(struct yonder_rebalance_ctx *rebalance);

#endif /* _YONDER_ADMIN_DRAIN_H */
