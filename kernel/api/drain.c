// SPDX-License-Identifier: GPL-2.0-only

#include <linux/capability.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "admin/drain.h"
#include "api/drain.h"
#include "api/manage.h"
#include "cluster/peer.h"
#include "cluster/sync.h"

/**
 * struct yonder_drainer - a drain, and the request that began it
 * @drain: under way
 * @addr: as it was given
 * @size: likewise
 */
struct yonder_drainer {
	struct yonder_drain_ctx *drain;
	char addr[YONDER_ADDR_SIZE];
	u64 size;
};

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

static int begin(struct yonder_file *file, struct yonder_drain *request)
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

	file->drainer = kzalloc(sizeof(*file->drainer), GFP_KERNEL_ACCOUNT);
	if (!file->drainer) {
		yonder_drain_end(drain);
		return -ENOMEM;
	}
	file->drainer->drain = drain;
	file->drainer->size = request->size;
	strscpy(file->drainer->addr, request->addr, sizeof(request->addr));
	return 0;
}

static int step(struct yonder_file *file, struct yonder_drain *request)
{
	struct yonder_drainer *drainer = file->drainer;
	int ret;

	if (strcmp(drainer->addr, request->addr) != 0 || drainer->size != request->size)
		return yonder_why(request->why, -EBUSY, "the descriptor is busy with server %s",
				  drainer->addr);
	ret = yonder_drain_step(drainer->drain, request->why);
	yonder_drain_progress(drainer->drain, &request->moved, &request->total);
	request->done = !ret;
	if (ret <= 0)
		yonder_api_drain_end(file);
	return min(ret, 0);
}

int yonder_api_drain(struct yonder_file *file, struct yonder_drain *request)
{
	int err = check_request(request);

	if (err)
		return err;
	if (mutex_lock_killable(&file->bind_lock))
		return -EINTR;
	if (!file->drainer)
		err = begin(file, request);
	if (file->drainer)
		err = step(file, request);
	mutex_unlock(&file->bind_lock);
	return err;
}

void yonder_api_drain_end(struct yonder_file *file)
{
	if (file->drainer)
		yonder_drain_end(file->drainer->drain);
	kfree(file->drainer);
	file->drainer = NULL;
}
