// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <yonder/wire/message.h>

#include "base/deadline.h"
#include "cluster/request.h"

/*
 * A server holds a request for YONDER_WIRE_WAIT_MS before it says EAGAIN, and that one is
 * sent again at once. This spares a server that holds too many already, and refuses quickly.
 */
#define ATTEMPT_INTERVAL_NS	(2 * NSEC_PER_MSEC)

enum request_state {
	REQUEST_UNSENT,		/* it waits for room on the connection */
	REQUEST_SENT,
	REQUEST_REFUSED,	/* with EAGAIN, and waits for the next attempt */
	REQUEST_ENDED,
};

static bool has_flag(const struct yonder_rpc *rpc, unsigned int flag)
{
	return (rpc->flags & flag) == flag;
}

static u64 answer_time(const struct yonder_conn *conn)
{
	return (u64)(YONDER_WIRE_WAIT_MS + yonder_conn_info(conn)->fence_ms) * NSEC_PER_MSEC;
}

u64 yonder_answer_deadline(const struct yonder_conn *conn)
{
	return ktime_get_boottime_ns() + answer_time(conn);
}

/* When to stop waiting in the present state. */
static u64 state_deadline(const struct yonder_rpc *rpc)
{
	if (rpc->state == REQUEST_REFUSED)
		return rpc->attempt_at + ATTEMPT_INTERVAL_NS;
	if (has_flag(rpc, YONDER_RPC_NO_ABANDON))
		return max(rpc->deadline, rpc->attempt_at + answer_time(rpc->conn));
	return rpc->deadline;
}

static bool is_final(const struct yonder_rpc *rpc)
{
	return rpc->answered && (rpc->status != -EAGAIN || has_flag(rpc, YONDER_RPC_ONCE));
}

/* End @rpc with @err, unless it has the server's last word by now. */
static void end_request(struct yonder_rpc *rpc, int err)
{
	if (rpc->state == REQUEST_SENT)
		yonder_rpc_cancel(rpc);
	rpc->state = REQUEST_ENDED;
	if (is_final(rpc))
		return;

	if (has_flag(rpc, YONDER_RPC_HANG_UP) && !yonder_disconnected(err)) {
		yonder_link_fail(yonder_conn_link(rpc->conn), "it did not answer in time");
		err = -ECOMM;
	}
	rpc->answered = false;
	rpc->status = err;
}

static void begin_attempt(struct yonder_rpc *rpc, u64 now)
{
	rpc->state = REQUEST_UNSENT;
	rpc->answered = false;
	rpc->attempt_at = now;
}

static void try_again(struct yonder_rpc *rpc, u64 now)
{
	if (fatal_signal_pending(current))
		end_request(rpc, -EINTR);
	else if (now >= rpc->deadline)
		end_request(rpc, -ETIMEDOUT);
	else if (now >= state_deadline(rpc))
		begin_attempt(rpc, now);
}

static void try_send(struct yonder_rpc *rpc)
{
	int err = yonder_rpc_post(rpc);

	if (err == -EBUSY)
		return;
	if (!err)
		rpc->state = REQUEST_SENT;
	if (err || has_flag(rpc, YONDER_RPC_NO_REPLY))
		end_request(rpc, err);
}

/* Take @rpc as far as it can go without sleeping. */
static void advance(struct yonder_rpc *rpc, u64 now)
{
	if (rpc->state == REQUEST_SENT && READ_ONCE(rpc->answered)) {
		yonder_rpc_cancel(rpc);
		rpc->state = is_final(rpc) ? REQUEST_ENDED : REQUEST_REFUSED;
	}
	if (rpc->state == REQUEST_REFUSED)
		try_again(rpc, now);
	if (rpc->state == REQUEST_UNSENT)
		try_send(rpc);
	if (rpc->state != REQUEST_UNSENT && rpc->state != REQUEST_SENT)
		return;

	if (yonder_conn_failed(rpc->conn))
		end_request(rpc, rpc->state == REQUEST_SENT ? -ECOMM : -ENOTCONN);
	else if (!has_flag(rpc, YONDER_RPC_UNKILLABLE) && fatal_signal_pending(current))
		end_request(rpc, -EINTR);
	else if (now >= state_deadline(rpc))
		end_request(rpc, -ETIMEDOUT);
}

/* Returns the time for which to sleep, or zero if there is nothing more to wait for. */
static long advance_all(struct yonder_rpc *first, bool (*enough)(const struct yonder_rpc *rpc))
{
	u64 now = ktime_get_boottime_ns();
	struct yonder_rpc *rpc;
	long timeout = 0, left;

	for (rpc = first; rpc; rpc = rpc->next) {
		advance(rpc, now);
		if (rpc->state != REQUEST_ENDED) {
			left = yonder_jiffies_between(now, state_deadline(rpc));
			timeout = min_not_zero(timeout, left);
		} else if (enough && enough(rpc)) {
			return 0;
		}
	}
	return timeout;
}

void yonder_request_all(struct yonder_rpc *first, bool (*enough)(const struct yonder_rpc *rpc))
{
	struct yonder_rpc *rpc;
	long timeout;

	might_sleep();
	if (!first)
		return;
	for (rpc = first; rpc; rpc = rpc->next) {
		begin_attempt(rpc, ktime_get_boottime_ns());
		init_waitqueue_entry(&rpc->wait, current);
		add_wait_queue(yonder_conn_wq(rpc->conn), &rpc->wait);
	}

	for (;;) {
		set_current_state(first->flags & YONDER_RPC_UNKILLABLE ? TASK_IDLE : TASK_KILLABLE);
		timeout = advance_all(first, enough);
		if (!timeout)
			break;
		schedule_timeout(timeout);
	}
	__set_current_state(TASK_RUNNING);

	for (rpc = first; rpc; rpc = rpc->next) {
		if (rpc->state != REQUEST_ENDED)
			end_request(rpc, -ECANCELED);
		remove_wait_queue(yonder_conn_wq(rpc->conn), &rpc->wait);
	}
}

int yonder_request(struct yonder_conn *conn, struct yonder_rpc *rpc)
{
	rpc->conn = conn;
	rpc->next = NULL;
	yonder_request_all(rpc, NULL);
	return rpc->status;
}

void *yonder_rpc_page(struct yonder_rpc *rpc)
{
	rpc->reply = kmalloc(YONDER_WIRE_BODY_MAX, GFP_NOIO);
	rpc->reply_len = YONDER_WIRE_BODY_MAX;
	return rpc->reply;
}

enum yonder_error_class yonder_error_class(int err)
{
	switch (err) {
	case -ENOTCONN:
	case -ECOMM:
	case -EHOSTDOWN:
	case -ENXIO:		/* this host has yet to hear from that server */
		return YONDER_ERROR_DOWN;
	case -EAGAIN:
	case -EREMOTE:		/* the home is moving, or has moved */
	case -EBADF:		/* the open has ended, and a notice says why */
		return YONDER_ERROR_BUSY;
	case -ESTALE:
	case -ENOENT:
	case -EIDRM:
		return YONDER_ERROR_STALE;
	case -ETIMEDOUT:
	case -EINTR:
		return YONDER_ERROR_GAVE_UP;
	default:
		return YONDER_ERROR_FINAL;
	}
}
