// SPDX-License-Identifier: GPL-2.0-only

#include <linux/module.h>

#include "api/batch.h"
#include "api/file.h"
#include "api/host.h"
#include "api/pool.h"
#include "api/stats.h"
#include "disk/disk.h"
#include "region/dax/store.h"
#include "region/region.h"
#include "region/task/task.h"

static int server_up(struct yonder_server *server, struct yonder_conn *conn)
{
	return yonder_dax_stores_up(conn);
}

static void server_removed(struct yonder_server *server)
{
	yonder_dax_stores_removed(server);
	yonder_stats_remove_server(server);
}

static const struct yonder_server_ops server_ops = {
	.added = yonder_stats_add_server,
	.up = server_up,
	.removed = server_removed,
};

static int __init yonder_init(void)
{
	int err;

	err = yonder_host_init();
	if (err)
		return err;
	err = yonder_stats_init();
	if (err)
		goto exit_host;
	err = yonder_dax_stores_init();
	if (err)
		goto exit_stats;
	err = yonder_pool_init(&server_ops);
	if (err)
		goto exit_stores;
	err = yonder_regions_init(&yonder_stats_regions);
	if (err)
		goto exit_pool;
	err = yonder_region_tasks_init();
	if (err)
		goto exit_regions;
	err = yonder_submit_init();
	if (err)
		goto exit_runs;
	err = yonder_disks_init();
	if (err)
		goto exit_submit;
	err = yonder_device_register();
	if (err)
		goto exit_disks;
	return 0;

exit_disks:
	yonder_disks_exit();
exit_submit:
	yonder_submit_exit();
exit_runs:
	yonder_region_tasks_exit();
exit_regions:
	yonder_regions_exit();
exit_pool:
	yonder_pool_exit();
exit_stores:
	yonder_dax_stores_exit();
exit_stats:
	yonder_stats_exit();
exit_host:
	yonder_host_exit();
	return err;
}

/* Each descriptor pins the module, so by now only idle disks use an object. */
static void __exit yonder_exit(void)
{
	yonder_device_unregister();
	yonder_disks_exit();
	yonder_submit_exit();
	yonder_region_tasks_exit();
	yonder_regions_exit();
	yonder_pool_exit();
	yonder_dax_stores_exit();
	yonder_stats_exit();
	yonder_host_exit();
}

module_init(yonder_init);
module_exit(yonder_exit);
MODULE_DESCRIPTION("Other hosts' memory, over RDMA");
MODULE_LICENSE("GPL");
MODULE_VERSION(YONDER_VERSION);
