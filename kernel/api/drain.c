// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls that drain a server or rebalance the pool. Each call takes one step. */

#include <linux/capability.h>
#include <linux/sizes.h>

#include "admin/drain.h"
#include "api/args.h"
#include "api/ioctl.h"
#include "cluster/sync.h"

static int check_request(struct yonder_drain *request)
{
	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(request->why, -EPERM,
				  "draining and resizing servers needs CAP_SYS_ADMIN");
	if (request->flags & ~YONDER_DRAIN_RESIZE || !yonder_is_zero(request->reserved) ||
	    !memchr(request->addr, 0, sizeof(request->addr)))
		return -EINVAL;
	if (!(request->flags & YONDER_DRAIN_RESIZE))
		return request->size ? -EINVAL : 0;
	if (request->size < SZ_1M)
		return yonder_why(request->why, -EINVAL,
				  "a server lends at least 1 MiB; to take all, drain it");
	return 0;
}

static int begin_drain(struct yonder_file *file, struct yonder_drain *request)
{
	struct yonder_drain_ctx *drain;
	struct yonder_server *server;

	yonder_members_sync(NULL);
	server = yonder_server_find(request->addr, request->why);
	if (IS_ERR(server))
		return PTR_ERR(server);
	drain = yonder_drain_begin(server, request->size, request->why);
	yonder_server_put(server);
	if (IS_ERR(drain))
		return PTR_ERR(drain);
	file->drain = drain;
	file->drain_size = request->size;
	strscpy(file->drain_addr, request->addr, sizeof(file->drain_addr));
	return 0;
}

int yonder_ioctl_drain(struct yonder_file *file, struct yonder_drain *request)
{
	int ret = check_request(request);

	lockdep_assert_held(&file->lock);

	if (ret)
		return ret;
	if (!file->drain)
		ret = begin_drain(file, request);
	if (!file->drain)
		return ret;
	if (strcmp(file->drain_addr, request->addr) != 0 || file->drain_size != request->size)
		return yonder_why(request->why, -EBUSY, "the descriptor is busy with server %s",
				  file->drain_addr);
	ret = yonder_drain_step(file->drain, request->why);
	request->moved = file->drain->moved;
	request->total = file->drain->moved + file->drain->left;
	request->done = !ret;
	if (ret > 0)
		return 0;
	yonder_drain_end(file->drain);
	file->drain = NULL;
	return ret;
}

int yonder_ioctl_rebalance(struct yonder_file *file, struct yonder_rebalance *request)
{
	struct yonder_rebalance_ctx *rebalance = file->rebalance;
	int ret;

	lockdep_assert_held(&file->lock);

	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(request->why, -EPERM, "rebalancing the pool needs CAP_SYS_ADMIN");
	if (request->flags || !yonder_is_zero(request->reserved))
		return -EINVAL;
	if (!rebalance)
		rebalance = yonder_rebalance_begin(request->why);
	if (IS_ERR(rebalance))
		return PTR_ERR(rebalance);
	ret = yonder_rebalance_step(rebalance, request);
	request->done = !ret;
	file->rebalance = ret > 0 ? rebalance : NULL;
	if (ret > 0)
		return 0;
	yonder_rebalance_end(rebalance);
	return ret;
}
