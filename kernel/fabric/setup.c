// SPDX-License-Identifier: GPL-2.0-only
/*
 * Opening and closing a connection. Teardown drains nothing: it destroys the queue
 * pairs, which takes no answer from the server, and then ends what was on them.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <net/addrconf.h>
#include <net/route.h>
#include <yonder/redo.h>

#include "base/clock.h"
#include "fabric/arena.h"
#include "fabric/lane.h"

static u64 linger_until;

static bool is_local(const struct sockaddr_storage *addr)
{
	const struct sockaddr_in6 *in6 = (const void *)addr;
	const struct sockaddr_in *in = (const void *)addr;

	if (addr->ss_family == AF_INET)
		return inet_addr_type(&init_net, in->sin_addr.s_addr) == RTN_LOCAL;
	return IS_ENABLED(CONFIG_IPV6) && ipv6_chk_addr(&init_net, &in6->sin6_addr, NULL, 0);
}

static bool check_path(struct yonder_conn *conn)
{
	const struct rdma_cm_id *cm = conn->control.qp.cm;
	struct yonder_conn_info *info = &conn->info;

	strscpy(info->device, dev_name(&cm->device->dev), sizeof(info->device));
	info->same_host = is_local(conn->params.addr);

	/* iWARP has no such record, and does not promise that a packet lands whole. */
	if (!cm->route.path_rec)
		return yonder_conn_fail(conn, "RDMA device %s is neither InfiniBand nor RoCE",
					info->device);
	info->mtu = max(ib_mtu_enum_to_int(cm->route.path_rec->mtu), 0);
	if (info->mtu < YONDER_PACKET_MIN)
		return yonder_conn_fail(conn,
					"the RDMA MTU through %s is %u, below %u; raise the link's MTU",
					info->device, info->mtu, YONDER_PACKET_MIN);
	return true;
}

static bool open_control(struct yonder_conn *conn)
{
	struct yonder_qp *qp = &conn->control.qp;
	struct ib_pd *pd;

	if (!yonder_qp_resolve(qp, conn, NULL) || !check_path(conn))
		return false;
	pd = ib_alloc_pd(qp->cm->device, 0);
	if (IS_ERR(pd))
		return yonder_conn_fail_to(conn, "create a protection domain", PTR_ERR(pd));
	conn->pd = pd;
	conn->bounces = yonder_device_bounces(pd->device);
	if (!yonder_control_connect(conn))
		return false;

	conn->slot = yonder_arenas_attach(pd->device);
	if (conn->slot < 0)
		return yonder_conn_fail_to(conn, "map its buffers for the device", conn->slot);
	return yonder_control_start(conn);
}

static bool open_lanes(struct yonder_conn *conn, const struct yonder_wire_welcome *welcome)
{
	unsigned int i;

	lockdep_assert_held(&conn->setup_lock);

	conn->lanes = kcalloc(conn->info.nr_lanes, sizeof(*conn->lanes), GFP_KERNEL);
	if (!conn->lanes)
		return yonder_conn_fail_to(conn, "allocate lanes", -ENOMEM);
	conn->link.nr_lanes = conn->info.nr_lanes;

	/* The most that the device may have. Its queue pairs and the self-test cut that down. */
	conn->max_inline = YONDER_INLINE_MAX;
	conn->link.can_atomic = conn->link.served_locks ||
				conn->pd->device->attrs.atomic_cap != IB_ATOMIC_NONE;

	for (i = 0; i < conn->link.nr_lanes; i++)
		yonder_lane_init(&conn->lanes[i]);
	for (i = 0; i < conn->link.nr_lanes; i++)
		if (!yonder_lane_open(conn, i, welcome->tokens[i]))
			return false;
	return true;
}

int yonder_conn_open(struct yonder_conn *conn)
{
	struct yonder_wire_welcome welcome;
	bool ok;

	mutex_lock(&conn->setup_lock);
	ok = !yonder_conn_failed(conn) && open_control(conn) && yonder_handshake(conn, &welcome);
	if (ok) {
		yonder_control_start_beats(conn);
		ok = open_lanes(conn, &welcome);
	}
	mutex_unlock(&conn->setup_lock);
	/* Outside the lock, since it may take the teardown to end a test's verb. */
	if (!ok || !yonder_selftest(conn))
		return -ENOTCONN;

	/* Pairs with yonder_conn_ready(). */
	smp_store_release(&conn->ready, true);
	wake_up_all(&conn->wq);
	return 0;
}

/* Runs twice, and finds nothing left to do the second time. */
static void tear_down(struct yonder_conn *conn)
{
	unsigned int i, noio = memalloc_noio_save();

	mutex_lock(&conn->setup_lock);
	for (i = 0; i < conn->link.nr_lanes; i++)
		yonder_lane_close(&conn->lanes[i]);
	yonder_control_stop(conn);
	yonder_qp_linger(&conn->control.qp, READ_ONCE(linger_until));

	/* Chains are mapped, unmapped and handed back outside their lanes' locks. */
	if (conn->pd && conn->lanes)
		synchronize_rcu();
	if (conn->slot >= 0)
		yonder_arenas_detach(conn->slot);
	conn->slot = -1;
	if (conn->pd)
		ib_dealloc_pd(conn->pd);
	conn->pd = NULL;

	for (i = 0; i < conn->link.nr_lanes; i++)
		yonder_qp_release(&conn->lanes[i].qp);
	yonder_qp_release(&conn->control.qp);
	mutex_unlock(&conn->setup_lock);
	memalloc_noio_restore(noio);
}

static void teardown_work(struct work_struct *work)
{
	tear_down(container_of(work, struct yonder_conn, teardown));
}

void yonder_conn_close(struct yonder_conn *conn)
{
	yonder_conn_fail(conn, "this host closed the connection");
	/* Do not count on a worker: with swap on this server, none may be had. */
	tear_down(conn);
}

void yonder_conn_sync(struct yonder_conn *conn)
{
	cancel_work_sync(&conn->teardown);
	yonder_control_free(conn);
}

struct yonder_conn *yonder_conn_create(const struct yonder_conn_params *params)
{
	struct yonder_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL);

	if (!conn)
		return NULL;
	conn->params = *params;
	conn->slot = -1;
	conn->gaps = yonder_clock_gaps();
	kref_init(&conn->ref);
	init_waitqueue_head(&conn->wq);
	mutex_init(&conn->setup_lock);
	spin_lock_init(&conn->fail_lock);
	INIT_WORK(&conn->teardown, teardown_work);
	yonder_control_init(conn);
	return conn;
}

void yonder_fabric_linger(u64 deadline)
{
	WRITE_ONCE(linger_until, deadline);
}
