// SPDX-License-Identifier: GPL-2.0-only
/* Evening out the pool: each server in turn is drained of its surplus, until none has any. */

#include <linux/slab.h>

#include "admin/drain.h"
#include "base/deadline.h"
#include "cluster/sync.h"

/**
 * struct yonder_rebalance_ctx - a pool on its way to being even
 * @members: its servers
 * @source: the place in @members of the one whose turn it is
 * @drain: of that server's surplus, or NULL between two servers
 * @settled: how many servers have been found, since the last move, to have nothing to give
 * @moved: bytes so far
 */
struct yonder_rebalance_ctx {
	struct yonder_members *members;
	u32 source;
	struct yonder_drain_ctx *drain;
	u32 settled;
	u64 moved;
};

struct yonder_rebalance_ctx *yonder_rebalance_begin(char *why)
{
	struct yonder_members *members = yonder_members_get_synced(yonder_io_deadline(), why);
	struct yonder_rebalance_ctx *rebalance;
	int err;

	if (IS_ERR(members))
		return ERR_CAST(members);
	/* What a server that is down holds would be left out of the reckoning. */
	err = yonder_members_need_up(members, NULL, why);
	rebalance = err ? NULL : kzalloc(sizeof(*rebalance), GFP_KERNEL_ACCOUNT);
	if (!rebalance) {
		yonder_members_put(members);
		return ERR_PTR(err ?: -ENOMEM);
	}
	rebalance->members = members;
	return rebalance;
}

int yonder_rebalance_step(struct yonder_rebalance_ctx *rebalance, struct yonder_rebalance *report)
{
	struct yonder_server *source = rebalance->members->peers[rebalance->source].server;
	struct yonder_drain_ctx *drain = rebalance->drain;
	int ret;

	if (!drain)
		drain = yonder_drain_begin(source, 0, report->why);
	if (IS_ERR(drain))
		return PTR_ERR(drain);
	drain->balancing = true;
	rebalance->drain = drain;

	ret = yonder_drain_step(drain, report->why);
	report->move = drain->last;
	if (report->move.bytes)
		rebalance->settled = 0;
	rebalance->moved += report->move.bytes;
	report->moved = rebalance->moved;
	report->total = rebalance->moved + drain->left;
	if (ret)
		return ret;

	yonder_drain_end(drain);
	rebalance->drain = NULL;
	rebalance->source = (rebalance->source + 1) % rebalance->members->nr;
	return ++rebalance->settled < rebalance->members->nr;
}

void yonder_rebalance_end(struct yonder_rebalance_ctx *rebalance)
{
	if (!rebalance)
		return;
	yonder_drain_end(rebalance->drain);
	yonder_members_put(rebalance->members);
	kfree(rebalance);
}
