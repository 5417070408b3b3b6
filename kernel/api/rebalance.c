// SPDX-License-Identifier: GPL-2.0-only

#include <linux/capability.h>

#include "admin/rebalance.h"
#include "api/manage.h"
#include "api/rebalance.h"
#include "cluster/peer.h"

static int step(struct yonder_file *file, struct yonder_rebalance *request)
{
	struct yonder_rebalance_ctx *rebalance = file->rebalance;
	int ret;

	if (!rebalance)
		rebalance = yonder_rebalance_begin(request->why);
	if (IS_ERR(rebalance))
		return PTR_ERR(rebalance);
	file->rebalance = rebalance;

	ret = yonder_rebalance_step(rebalance, request);
	request->done = !ret;
	if (ret <= 0)
		yonder_api_rebalance_end(file);
	return min(ret, 0);
}

int yonder_api_rebalance(struct yonder_file *file, struct yonder_rebalance *request)
{
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(request->why, -EPERM, "rebalancing the pool needs CAP_SYS_ADMIN");
	if (request->flags || !yonder_is_zero(request->reserved))
		return -EINVAL;
	if (mutex_lock_killable(&file->bind_lock))
		return -EINTR;
	err = step(file, request);
	mutex_unlock(&file->bind_lock);
	return err;
}

void yonder_api_rebalance_end(struct yonder_file *file)
{
	yonder_rebalance_end(file->rebalance);
	file->rebalance = NULL;
}
