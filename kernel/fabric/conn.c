// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a connection. Teardown drains nothing: it destroys the queue
 * pairs, which takes no answer from the server, and then ends what was on them.
 */

#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <net/addrconf.h>
#include <net/route.h>
#include <yonder/redo.h>

#include "base/clock.h"
#include "base/deadline.h"
#include "fabric/arena.h"
#include "fabric/lane.h"

struct workqueue_struct *yonder_delivery_wq;
static struct workqueue_struct *teardown_wq;
static u64 client_id;
static u64 linger_until;

bool yonder_conn_fail(struct yonder_conn *conn, const char *fmt, ...)
{
	unsigned long flags;
	va_list args;

	spin_lock_irqsave(&conn->fail_lock, flags);
	if (!conn->failed) {
		va_start(args, fmt);
		vsnprintf(conn->why, sizeof(conn->why), fmt, args);
		va_end(args);
		WRITE_ONCE(conn->link.valid_until, 0);
		WRITE_ONCE(conn->failed, true);

		/* All under the lock, which closing takes before any of these can go. */
		wake_up_all(&conn->wq);
		queue_work(teardown_wq, &conn->teardown);
		conn->ops->changed(conn->owner);
	}
	spin_unlock_irqrestore(&conn->fail_lock, flags);
	return false;
}

bool yonder_conn_fail_to(struct yonder_conn *conn, const char *action, int err)
{
	return yonder_conn_fail(conn, "this host cannot %s (%pe)", action, ERR_PTR(err));
}

bool yonder_conn_fail_wc(struct yonder_conn *conn, const struct ib_wc *wc)
{
	if (wc->status == IB_WC_RETRY_EXC_ERR)
		return yonder_conn_fail(conn, "the server has stopped answering");
	return yonder_conn_fail(conn, "a queue pair failed: %s", ib_wc_status_msg(wc->status));
}

bool yonder_conn_fail_stuck(struct yonder_conn *conn, u32 ms)
{
	return yonder_conn_fail(conn, "no verb has completed for %u ms", ms);
}

bool yonder_conn_breach(struct yonder_conn *conn, const char *what)
{
	return yonder_conn_fail(conn, "the server broke the protocol: %s", what);
}

void yonder_link_fail(struct yonder_link *link, const char *why)
{
	yonder_conn_fail(yonder_link_conn(link), "%s", why);
}

void yonder_conn_renew(struct yonder_conn *conn, u64 sent_at)
{
	unsigned long flags;

	spin_lock_irqsave(&conn->fail_lock, flags);
	if (!conn->failed)
		WRITE_ONCE(conn->link.valid_until,
			   sent_at + (u64)conn->info.term_ms * NSEC_PER_MSEC);
	spin_unlock_irqrestore(&conn->fail_lock, flags);
}

__le32 yonder_conn_clock(const struct yonder_conn *conn, u64 now)
{
	return cpu_to_le32(div_u64(now, NSEC_PER_MSEC) + READ_ONCE(conn->clock_lead));
}

/* The tenth covers rounding, and clocks that run at slightly different rates. */
void yonder_wait_stale(u64 sent_at)
{
	u64 stale_at = sent_at + (YONDER_WIRE_FRESH_MS + YONDER_WIRE_FRESH_MS / 10) * NSEC_PER_MSEC;

	schedule_timeout_idle(yonder_jiffies_until(stale_at));
}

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
	info->same_host = is_local(&conn->addr);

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
	conn->info.version = qp->version;

	conn->slot = yonder_arenas_attach(pd->device);
	if (conn->slot < 0)
		return yonder_conn_fail_to(conn, "map its buffers for the device", conn->slot);
	return yonder_control_start(conn);
}

static bool open_lanes(struct yonder_conn *conn, const struct yonder_wire_welcome *welcome)
{
	unsigned int i;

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
	conn->addr = *params->addr;
	conn->nr = params->nr;
	conn->history = params->history;
	conn->traffic = params->traffic;
	conn->latency = params->latency;
	conn->ops = params->ops;
	conn->owner = params->owner;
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

static void free_conn(struct kref *ref)
{
	struct yonder_conn *conn = container_of(ref, struct yonder_conn, ref);

	kfree(conn->lanes);
	kfree(conn);
}

void yonder_link_doubt(struct yonder_link *link)
{
	struct yonder_lane *lane = yonder_link_conn(link)->lanes;

	spin_lock_bh(&lane->lock);
	lane->open = false;
	WRITE_ONCE(lane->unflushed, true);
	spin_unlock_bh(&lane->lock);
}

struct yonder_conn *yonder_conn_get(struct yonder_conn *conn)
{
	kref_get(&conn->ref);
	return conn;
}

void yonder_conn_put(struct yonder_conn *conn)
{
	if (conn)
		kref_put(&conn->ref, free_conn);
}

struct yonder_link *yonder_conn_link(struct yonder_conn *conn)
{
	return &conn->link;
}

struct yonder_conn *yonder_link_conn(struct yonder_link *link)
{
	return container_of(link, struct yonder_conn, link);
}

const struct yonder_conn_info *yonder_conn_info(const struct yonder_conn *conn)
{
	return &conn->info;
}

bool yonder_conn_failed(const struct yonder_conn *conn)
{
	return READ_ONCE(conn->failed);
}

const char *yonder_conn_why(const struct yonder_conn *conn)
{
	return conn->why;
}

u64 yonder_client_id(void)
{
	return client_id;
}

void yonder_fabric_linger(u64 deadline)
{
	WRITE_ONCE(linger_until, deadline);
}

int yonder_fabric_init(void)
{
	int err = wait_for_random_bytes();

	if (err)
		return err;
	client_id = get_random_u64() | 1;

	/* Not WQ_MEM_RECLAIM: the RDMA core flushes queues that are not. */
	teardown_wq = alloc_workqueue("yonder_teardown", WQ_UNBOUND | WQ_HIGHPRI, WQ_MAX_ACTIVE);
	if (!teardown_wq)
		return -ENOMEM;

	/* Reopening a swap region can wait for a notice, such as a fence to pass on. */
	yonder_delivery_wq = alloc_workqueue("yonder_delivery",
					     WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM,
					     WQ_MAX_ACTIVE);
	err = -ENOMEM;
	if (!yonder_delivery_wq)
		goto destroy_teardown;
	err = yonder_clock_init();
	if (err)
		goto destroy_delivery;
	return 0;

destroy_delivery:
	destroy_workqueue(yonder_delivery_wq);
destroy_teardown:
	destroy_workqueue(teardown_wq);
	return err;
}

void yonder_fabric_exit(void)
{
	yonder_clock_exit();
	destroy_workqueue(yonder_delivery_wq);
	destroy_workqueue(teardown_wq);
}
