// SPDX-License-Identifier: GPL-2.0-only

#include "admin/drain.h"
#include "api/pool.h"
#include "base/compat.h"
#include "cluster/membership.h"
#include "cluster/sync.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/lease.h"
#include "object/notice.h"
#include "region/dax/store.h"

#define TICK	(HZ / 2)

static void reopen_if_needed(struct yonder_object *object)
{
	if (!READ_ONCE(object->link) && !READ_ONCE(object->error))
		yonder_object_queue(object, &object->home_work);
}

static void tick(struct work_struct *work)
{
	struct yonder_object *object;
	unsigned long cookie;

	yonder_members_tick();
	yonder_for_each_object(object, cookie) {
		yonder_lease_report(object);
		reopen_if_needed(object);
		if (yonder_stash_age(&object->stash) && READ_ONCE(object->link))
			yonder_object_queue(object, &object->stash.work);
		yonder_dax_tick(object);
		yonder_object_expire(object);
	}
	queue_delayed_work(system_dfl_wq, to_delayed_work(work), TICK);
}

static DECLARE_DELAYED_WORK(tick_work, tick);

static int server_up(struct yonder_server *server, struct yonder_conn *conn, u64 old_id)
{
	struct yonder_object *object;
	unsigned long cookie;
	int err = yonder_members_up(server, conn);

	if (err)
		return err;
	yonder_for_each_object(object, cookie)
		reopen_if_needed(object);
	return yonder_dax_stores_up(conn);
}

static void server_down(struct yonder_server *server, struct yonder_conn *conn)
{
	struct yonder_object *object;
	unsigned long cookie;

	yonder_for_each_object(object, cookie)
		yonder_home_conn_down(object, conn);
}

static int (*tell_added)(struct yonder_server *server) __ro_after_init;
static void (*tell_removed)(struct yonder_server *server) __ro_after_init;

static int server_added(struct yonder_server *server)
{
	int err = yonder_membership_added(server);

	if (err)
		return err;
	err = tell_added(server);
	if (err)
		yonder_membership_removed(server);
	return err;
}

static void server_removed(struct yonder_server *server)
{
	yonder_dax_stores_removed(server);
	tell_removed(server);
	yonder_membership_removed(server);
}

static const struct yonder_server_ops server_ops = {
	.added = server_added,
	.up = server_up,
	.down = server_down,
	.removed = server_removed,
	.notice = yonder_notice,
};

int yonder_pool_init(int (*added)(struct yonder_server *server),
		     void (*removed)(struct yonder_server *server))
{
	int err;

	tell_added = added;
	tell_removed = removed;

	err = yonder_fabric_init();
	if (err)
		return err;
	err = yonder_object_conns_init();
	if (err)
		goto exit_fabric;
	err = yonder_objects_init();
	if (err)
		goto exit_parts;
	err = yonder_dax_stores_init();
	if (err)
		goto exit_objects;
	err = yonder_drains_init();
	if (err)
		goto exit_stores;
	err = yonder_servers_init(&server_ops);
	if (err)
		goto exit_drains;
	queue_delayed_work(system_dfl_wq, &tick_work, TICK);
	return 0;

exit_drains:
	yonder_drains_exit();
exit_stores:
	yonder_dax_stores_exit();
exit_objects:
	yonder_objects_exit();
exit_parts:
	yonder_object_conns_exit();
exit_fabric:
	yonder_fabric_exit();
	return err;
}

void yonder_pool_exit(void)
{
	cancel_delayed_work_sync(&tick_work);
	yonder_members_stop();
	yonder_drains_stop();
	yonder_objects_close();
	yonder_servers_exit();
	yonder_drains_exit();
	yonder_dax_stores_exit();
	yonder_objects_exit();
	yonder_object_conns_exit();
	yonder_fabric_exit();
}
