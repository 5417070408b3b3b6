// SPDX-License-Identifier: GPL-2.0-only

#include <yonder/wire/notice.h>

#include "admin/drain.h"
#include "api/pool.h"
#include "cluster/sync.h"
#include "object/object.h"

static const struct yonder_server_ops *upper __ro_after_init;

static int server_up(struct yonder_server *server, struct yonder_conn *conn)
{
	int err = yonder_members_up(server, conn);

	return err ? err : upper->up(server, conn);
}

static int server_notice(struct yonder_server *server, struct yonder_conn *conn,
			 struct yonder_message *msg)
{
	if (msg->op == YONDER_NOTICE_EVACUATE)
		return yonder_drain_in_background(server);
	if (msg->op == YONDER_NOTICE_REPLAY)
		return yonder_orphan_notice(msg);
	return yonder_object_notice(conn, msg);
}

static struct yonder_server_ops server_ops __ro_after_init = {
	.up = server_up,
	.ready = yonder_objects_server_ready,
	.down = yonder_objects_server_down,
	.notice = server_notice,
};

int yonder_pool_init(const struct yonder_server_ops *ops, yonder_open_fn open_index)
{
	int err;

	upper = ops;
	server_ops.added = ops->added;
	server_ops.removed = ops->removed;
	err = yonder_fabric_init();
	if (err)
		return err;
	err = yonder_objects_init();
	if (err)
		goto exit_fabric;
	err = yonder_servers_init(&server_ops);
	if (err)
		goto exit_objects;
	yonder_members_start();
	yonder_orphans_start(open_index);
	return 0;

exit_objects:
	yonder_objects_exit();
exit_fabric:
	yonder_fabric_exit();
	return err;
}

void yonder_pool_exit(void)
{
	yonder_orphans_stop();
	yonder_members_stop();
	yonder_drains_stop();
	yonder_objects_close();
	yonder_servers_exit();
	yonder_objects_exit();
	yonder_fabric_exit();
}
