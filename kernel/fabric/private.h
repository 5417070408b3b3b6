/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of a connection, for the fabric's own files. */
#ifndef _YONDER_FABRIC_PRIVATE_H
#define _YONDER_FABRIC_PRIVATE_H

#include <linux/kref.h>
#include <linux/ktime.h>
#include <linux/math64.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "fabric/conn.h"
#include "fabric/control.h"

struct yonder_lane;

struct yonder_conn {
	struct yonder_link link;
	struct yonder_lane *lanes;	/* @link.nr_lanes of them, which last as long as this */
	struct yonder_conn_params params;
	int slot;			/* of the device, in the arenas; negative until attached */
	u32 max_inline;			/* the longest WRITE that goes in its work request */
	u32 clock_lead;			/* the server's clock less this host's, in ms, at most */
	u32 gaps;			/* yonder_clock_gaps() when the last echoed beat was sent */
	bool bounces;			/* see yonder_device_bounces() */
	bool failed;			/* set once, under @fail_lock */
	bool refused;			/* a NIC has found fault with a work request itself */
	bool ready;			/* the server has proved itself, and all lanes are tested */
	struct yonder_conn_info info;

	struct kref ref;		/* keeps only the memory */
	wait_queue_head_t wq;		/* for all that is awaited of the connection, and its end */
	struct mutex setup_lock;	/* keeps the teardown out until opening has given up */
	struct work_struct teardown;	/* ends the chains, whatever the owner is doing */
	struct ib_pd *pd;
	struct yonder_control control;
	spinlock_t fail_lock;		/* guards @why and @link.valid_until; any context */
	char why[YONDER_WHY_SIZE];	/* the first cause of failure */
};

extern struct workqueue_struct *yonder_delivery_wq;

/* Fail @conn, keeping the first cause. Any context. Each returns false, to be passed on. */
__printf(2, 3) bool yonder_conn_fail(struct yonder_conn *conn, const char *fmt, ...);
bool yonder_conn_fail_to(struct yonder_conn *conn, const char *action, int err);
bool yonder_conn_fail_wc(struct yonder_conn *conn, const struct ib_wc *wc);
bool yonder_conn_fail_stuck(struct yonder_conn *conn, u32 ms);
bool yonder_conn_fail_protocol(struct yonder_conn *conn, const char *what);

static inline bool yonder_conn_ready(struct yonder_conn *conn)
{
	/* Pairs with yonder_conn_open(). */
	return smp_load_acquire(&conn->ready);
}

/* The server has answered something that was sent at @sent_at. */
void yonder_conn_renew(struct yonder_conn *conn, u64 sent_at);

/* A message that has just come gives the server's clock as @clock. */
static inline void yonder_conn_set_clock(struct yonder_conn *conn, __le32 clock)
{
	WRITE_ONCE(conn->clock_lead,
		   le32_to_cpu(clock) - div_u64(ktime_get_boottime_ns(), NSEC_PER_MSEC));
}

/* Whether the connection may be used at @now. Fails it if its term has run out. */
static inline bool yonder_conn_check(struct yonder_conn *conn, u64 now)
{
	return likely(now < READ_ONCE(conn->link.valid_until)) ||
	       yonder_conn_fail(conn, "no heartbeat was answered for %u ms", conn->info.term_ms);
}

/* Exchange HELLO and AUTH, and check the welcome. */
bool yonder_handshake(struct yonder_conn *conn, struct yonder_wire_welcome *welcome);

/* Try the optional features, and turn off those that fail. The lanes must be open. */
bool yonder_selftest(struct yonder_conn *conn);

#endif /* _YONDER_FABRIC_PRIVATE_H */
