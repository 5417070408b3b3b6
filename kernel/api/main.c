// SPDX-License-Identifier: GPL-2.0-only

#include <linux/module.h>

#include "api/file.h"
#include "api/index.h"
#include "api/pool.h"
#include "api/stats.h"
#include "api/uring.h"
#include "disk/disk.h"
#include "disk/queue.h"
#include "index/records/area.h"
#include "region/dax/store.h"
#include "region/task/task.h"

static void server_removed(struct yonder_server *server)
{
	yonder_dax_stores_removed(server);
	yonder_stats_remove(server->pool);
}

static const struct yonder_server_ops server_ops = {
	.added = yonder_stats_add_server,
	.up = yonder_dax_stores_up,
	.removed = server_removed,
};

static struct yonder_object *open_index(const struct yonder_descriptor *desc, char *why)
{
	struct yonder_index *index = yonder_index_open(desc, why);

	return IS_ERR(index) ? ERR_CAST(index) : index->object;
}

static int start_pool(void)
{
	return yonder_pool_init(&server_ops, open_index);
}

static int start_regions(void)
{
	return yonder_regions_init(&yonder_stats_regions);
}

/* The parts of the module start in this order, and stop in the reverse. */
static const struct {
	int (*init)(void);
	void (*exit)(void);
} parts[] = {
	{ yonder_areas_init, yonder_areas_exit },
	{ yonder_host_init, yonder_host_exit },
	{ yonder_stats_init, yonder_stats_exit },
	{ yonder_dax_stores_init, yonder_dax_stores_exit },
	{ start_pool, yonder_pool_exit },
	{ start_regions, yonder_regions_exit },
	{ yonder_region_tasks_init, yonder_region_tasks_exit },
	{ yonder_submit_init, yonder_submit_exit },
	{ yonder_sorted_init, yonder_sorted_exit },
	{ yonder_uring_init, yonder_uring_exit },
	{ yonder_disk_queues_init, yonder_disks_exit },
	{ yonder_device_register, yonder_device_unregister },
};

static void stop_parts(unsigned int nr)
{
	while (nr--)
		parts[nr].exit();
}

static int __init yonder_init(void)
{
	unsigned int i;
	int err = 0;

	for (i = 0; i < ARRAY_SIZE(parts) && !err; i++)
		err = parts[i].init();
	if (err)
		stop_parts(i - 1);
	return err;
}

/* Each descriptor pins the module, so by now only idle disks use an object. */
static void __exit yonder_exit(void)
{
	stop_parts(ARRAY_SIZE(parts));
}

module_init(yonder_init);
module_exit(yonder_exit);
MODULE_DESCRIPTION("Other hosts' memory, over RDMA");
MODULE_LICENSE("GPL");
MODULE_VERSION(YONDER_VERSION);
