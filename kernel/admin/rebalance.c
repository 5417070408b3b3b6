// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "admin/drain.h"
#include "admin/rebalance.h"
#include "base/timeout.h"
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
	struct yonder_rebalance_ctx *rebalance;
	struct yonder_members *members;
	int err;

	members = yonder_members_get_synced(yonder_io_deadline(), why);
	if (IS_ERR(members))
		return ERR_CAST(members);
	/* What a server that is down holds would be left out of the reckoning. */
	err = yonder_members_need_up(members, NULL, why);
	if (err)
		goto put_members;
	rebalance = kzalloc(sizeof(*rebalance), GFP_KERNEL_ACCOUNT);
	if (!rebalance) {
		err = -ENOMEM;
		goto put_members;
	}
	rebalance->members = members;
	return rebalance;

put_members:
	yonder_members_put(members);
	return ERR_PTR(err);
}

static void next_source(struct yonder_rebalance_ctx *rebalance)
{
	yonder_drain_end(rebalance->drain);
	rebalance->drain = NULL;
	rebalance->source = (rebalance->source + 1) % rebalance->members->nr;
	rebalance->settled++;
}

int yonder_rebalance_step(struct yonder_rebalance_ctx *rebalance, struct yonder_rebalance *report)
{
	struct yonder_server *source = rebalance->members->peers[rebalance->source].server;
	struct yonder_drain_ctx *drain = rebalance->drain;
	u64 moved, total;
	int ret;

	if (!drain)
		drain = yonder_drain_begin_surplus(source, report->why);
	if (IS_ERR(drain))
		return PTR_ERR(drain);
	rebalance->drain = drain;

	ret = yonder_drain_step(drain, report->why);
	report->move = *yonder_drain_last_move(drain);
	if (report->move.bytes)
		rebalance->settled = 0;
	rebalance->moved += report->move.bytes;
	yonder_drain_progress(drain, &moved, &total);
	report->moved = rebalance->moved;
	report->total = rebalance->moved + total - moved;
	if (ret)
		return ret;

	next_source(rebalance);
	return rebalance->settled < rebalance->members->nr;
}

void yonder_rebalance_end(struct yonder_rebalance_ctx *rebalance)
{
	if (!rebalance)
		return;
	yonder_drain_end(rebalance->drain);
	yonder_members_put(rebalance->members);
	kfree(rebalance);
}
