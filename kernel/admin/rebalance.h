/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Evening out the pool, a step at a time. Each server in turn is drained of its
 * surplus, until none has any that it can give. Between steps nothing is paused.
 */
#ifndef _YONDER_ADMIN_REBALANCE_H
#define _YONDER_ADMIN_REBALANCE_H

#include <linux/yonder.h>

struct yonder_rebalance_ctx;

/* May give an ERR_PTR(), with a sentence in @why: -EHOSTDOWN if any server is down. */
struct yonder_rebalance_ctx *yonder_rebalance_begin(char *why);

/*
 * Plan, or move one segment, and fill in what @report has of that. Returns one if
 * there is more to do, else zero or an error; after those, only end it.
 */
int yonder_rebalance_step(struct yonder_rebalance_ctx *rebalance, struct yonder_rebalance *report);

/* @rebalance may be NULL. */
void yonder_rebalance_end(struct yonder_rebalance_ctx *rebalance);

#endif /* _YONDER_ADMIN_REBALANCE_H */
