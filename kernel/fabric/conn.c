// SPDX-License-Identifier: GPL-2.0-only
/* What all parts of a connection share: its failure, its lease term and its memory. */

#include <linux/random.h>
#include <linux/slab.h>

#include "base/clock.h"
#include "base/deadline.h"
#include "fabric/lane.h"

struct workqueue_struct *yonder_delivery_wq;
static struct workqueue_struct *teardown_wq;
static u64 client_id;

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
		conn->params.ops->changed(conn->params.owner);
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
	if (wc->status != IB_WC_WR_FLUSH_ERR)
		WRITE_ONCE(conn->refused, true);
	return yonder_conn_fail(conn, "a queue pair failed: %s", ib_wc_status_msg(wc->status));
}

bool yonder_conn_fail_stuck(struct yonder_conn *conn, u32 ms)
{
	return yonder_conn_fail(conn, "no verb has completed for %u ms", ms);
}

bool yonder_conn_fail_protocol(struct yonder_conn *conn, const char *what)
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

static void free_conn(struct kref *ref)
{
	struct yonder_conn *conn = container_of(ref, struct yonder_conn, ref);

	kfree(conn->lanes);
	kfree(conn);
}

void yonder_link_set_unflushed(struct yonder_link *link)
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
