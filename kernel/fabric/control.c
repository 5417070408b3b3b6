// SPDX-License-Identifier: GPL-2.0-only
/*
 * Nothing is posted, and no buffer touched, unless the connection is seen to be
 * alive under the lock. Stopping takes that lock after the failure, and from
 * then on has the queue pair to itself.
 */

#include <linux/sched/mm.h>

#include "base/clock.h"
#include "base/compat.h"
#include "base/trace.h"
#include "fabric/arena.h"
#include "fabric/decode.h"
#include "fabric/lane.h"

#define HEADER_SIZE	sizeof(struct yonder_wire_header)
#define SHORTS		64
#define SENDS		(YONDER_WIRE_REQUESTS + SHORTS)

/* No message crosses a page, so each is contiguous for the device. */
struct buffers {
	u8 receives[YONDER_WIRE_SLOTS][YONDER_WIRE_MSG_MAX];
	u8 requests[YONDER_WIRE_REQUESTS][YONDER_WIRE_MSG_MAX];
	struct yonder_wire_header shorts[SHORTS];
};

static_assert(PAGE_SIZE % YONDER_WIRE_MSG_MAX == 0);

static struct buffers *buffers(struct yonder_conn *conn)
{
	return conn->control.arena->base;
}

static void *receive_buffer(struct yonder_receive *receive)
{
	struct yonder_conn *conn = receive->conn;

	return buffers(conn)->receives[receive - conn->control.receives];
}

static struct ib_sge give_to_device(struct yonder_conn *conn, void *buf, u32 len)
{
	struct ib_sge sge = { .length = len, .lkey = conn->pd->local_dma_lkey };

	lockdep_assert_held(&conn->control.lock);
	sge.addr = yonder_arena_dma(conn->control.arena, conn->slot, buf, &len);
	yonder_arena_sync_for_device(conn->control.arena, conn->slot, buf, len);
	return sge;
}

static void post_receive(struct yonder_receive *receive)
{
	struct yonder_conn *conn = receive->conn;
	struct ib_sge sge = give_to_device(conn, receive_buffer(receive), YONDER_WIRE_MSG_MAX);
	struct ib_recv_wr wr = { .wr_cqe = &receive->cqe, .sg_list = &sge, .num_sge = 1 };
	int err = ib_post_recv(conn->control.qp.ib, &wr, NULL);

	if (err)
		yonder_conn_fail_to(conn, "post a receive", err);
}

static void post_send(struct yonder_conn *conn, struct ib_cqe *cqe,
		      struct yonder_wire_header *header, u32 body_len)
{
	struct ib_sge sge = give_to_device(conn, header, HEADER_SIZE + body_len);
	struct ib_send_wr wr = {
		.wr_cqe = cqe,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};
	int err;

	trace_yonder_control(conn->link.id, header->type, header->op, le16_to_cpu(header->status),
			     body_len);
	err = ib_post_send(conn->control.qp.ib, &wr, NULL);
	if (err)
		yonder_conn_fail_to(conn, "send a message", err);
}

static void send_short(struct yonder_conn *conn, const struct yonder_wire_header *header)
{
	struct yonder_control *control = &conn->control;
	struct yonder_wire_header *buf;

	if (control->shorts_posted - control->shorts_done == SHORTS) {
		yonder_conn_fail_protocol(conn, "it answers messages that it has not acknowledged");
		return;
	}
	buf = &buffers(conn)->shorts[control->shorts_posted++ % SHORTS];
	*buf = *header;
	post_send(conn, &control->short_cqe, buf, 0);
}

/* Takes the lock if, and only if, the connection is alive. */
static bool lock_alive(struct yonder_conn *conn)
{
	spin_lock_bh(&conn->control.lock);
	if (!yonder_conn_failed(conn)) {
		__release(&conn->control.lock);
		return true;
	}
	spin_unlock_bh(&conn->control.lock);
	return false;
}

static void unlock_alive(struct yonder_conn *conn)
{
	__acquire(&conn->control.lock);
	spin_unlock_bh(&conn->control.lock);
}

static bool lock_completed(struct yonder_conn *conn, const struct ib_wc *wc)
{
	if (wc->status != IB_WC_SUCCESS)
		return yonder_conn_fail_wc(conn, wc);
	return lock_alive(conn);
}

static void short_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct yonder_conn *conn = cq->cq_context;

	if (!lock_completed(conn, wc))
		return;
	conn->control.shorts_done++;
	unlock_alive(conn);
}

static void request_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct yonder_rpc_slot *slot = container_of(wc->wr_cqe, struct yonder_rpc_slot, cqe);
	struct yonder_conn *conn = cq->cq_context;

	if (!lock_completed(conn, wc))
		return;
	slot->sending = false;
	if (!slot->unanswered)
		wake_up_all(&conn->wq);
	unlock_alive(conn);
}

static struct yonder_rpc_slot *slot_of(struct yonder_conn *conn, u64 tag)
{
	return &conn->control.slots[do_div(tag, YONDER_WIRE_REQUESTS)];
}

static void answer(struct yonder_rpc *rpc, struct yonder_receive *receive)
{
	const void *body = receive_buffer(receive) + HEADER_SIZE;

	rpc->status = yonder_status_decode(&receive->header);
	if (!rpc->status && receive->len < rpc->reply_min) {
		yonder_conn_fail_protocol(receive->conn, "a reply is too short");
		return;
	}
	if (!rpc->status && rpc->reply_len) {
		rpc->reply_len = min(rpc->reply_len, receive->len);
		memcpy(rpc->reply, body, rpc->reply_len);
	} else if (rpc->status && rpc->why) {
		yonder_why_decode(rpc->why, body, receive->len);
	}
	WRITE_ONCE(rpc->answered, true);
}

static void take_reply(struct yonder_receive *receive)
{
	struct yonder_conn *conn = receive->conn;
	u64 tag = le64_to_cpu(receive->header.tag);
	struct yonder_rpc_slot *slot = slot_of(conn, tag);

	if (!slot->unanswered || slot->tag != tag || slot->op != receive->header.op) {
		yonder_conn_fail_protocol(conn, "a reply matches no request");
		return;
	}
	slot->unanswered = false;
	if (slot->rpc)
		answer(slot->rpc, receive);
	slot->rpc = NULL;
	post_receive(receive);
	wake_up_all(&conn->wq);
}

static void take_notice(struct yonder_receive *receive)
{
	if (++receive->conn->control.notices > YONDER_WIRE_NOTICES)
		yonder_conn_fail_protocol(receive->conn, "too many notices");
	else
		queue_work(yonder_delivery_wq, &receive->work);
}

static void take_echo(struct yonder_receive *receive)
{
	struct yonder_conn *conn = receive->conn;
	struct yonder_control *control = &conn->control;
	u64 valid_until = READ_ONCE(conn->link.valid_until);
	u32 gaps = conn->gaps;

	if (control->echoes == control->beats ||
	    le64_to_cpu(receive->header.tag) != control->echoes) {
		yonder_conn_fail_protocol(conn, "an echo matches no heartbeat");
		return;
	}
	yonder_conn_set_clock(conn, receive->header.flags);
	WRITE_ONCE(conn->gaps, control->beat_gaps[control->echoes % YONDER_WIRE_BEATS]);
	yonder_conn_renew(conn, control->beat_sent_at[control->echoes++ % YONDER_WIRE_BEATS]);
	post_receive(receive);
	/* Judged only now, as a task may have found the old term over right up to the renewal. */
	if (gaps != yonder_clock_gaps() || ktime_get_boottime_ns() >= valid_until)
		conn->params.ops->changed(conn->params.owner);
}

static void take_message(struct yonder_receive *receive, u32 len)
{
	struct yonder_wire_header *header = &receive->header;
	struct yonder_conn *conn = receive->conn;

	lockdep_assert_held(&conn->control.lock);

	if (len < HEADER_SIZE || len > YONDER_WIRE_MSG_MAX) {
		yonder_conn_fail_protocol(conn, "a message has no header");
		return;
	}
	yonder_arena_sync_for_cpu(conn->control.arena, conn->slot, receive_buffer(receive), len);
	memcpy(header, receive_buffer(receive), HEADER_SIZE);
	receive->len = len - HEADER_SIZE;
	trace_yonder_control(conn->link.id, header->type, header->op, le16_to_cpu(header->status),
			     receive->len);

	if (conn->control.news != le32_to_cpu(header->news)) {
		WRITE_ONCE(conn->control.news, le32_to_cpu(header->news));
		conn->params.ops->changed(conn->params.owner);
	}
	if (header->type == YONDER_WIRE_REPLY)
		take_reply(receive);
	else if (header->type == YONDER_WIRE_NOTICE)
		take_notice(receive);
	else if (header->type == YONDER_WIRE_ECHO)
		take_echo(receive);
	else
		yonder_conn_fail_protocol(conn, "a message is of no known type");
}

static void received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct yonder_conn *conn = cq->cq_context;

	if (!lock_completed(conn, wc))
		return;
	if (wc->opcode == IB_WC_RECV)
		take_message(container_of(wc->wr_cqe, struct yonder_receive, cqe), wc->byte_len);
	else
		yonder_conn_fail_protocol(conn, "a message is not a SEND");
	unlock_alive(conn);
}

static void deliver_notice(struct work_struct *work)
{
	struct yonder_receive *receive = container_of(work, struct yonder_receive, work);
	struct yonder_wire_header ack = receive->header;
	struct yonder_conn *conn = receive->conn;
	struct yonder_message msg = {
		.op = receive->header.op,
		.body = receive_buffer(receive) + HEADER_SIZE,
		.len = receive->len,
	};
	unsigned int noio;
	int err;

	/* Opening has a deadline. Until it is over, the sender could be anybody. */
	wait_event_idle(conn->wq, yonder_conn_ready(conn) || yonder_conn_failed(conn));
	if (yonder_conn_failed(conn))
		return;

	noio = memalloc_noio_save();
	err = conn->params.ops->notice(conn->params.owner, conn, &msg);
	memalloc_noio_restore(noio);

	ack.type = YONDER_WIRE_ACK;
	ack.status = cpu_to_le16(-err);
	ack.flags = cpu_to_le32(msg.ack_flags);
	if (!lock_alive(conn))
		return;
	conn->control.notices--;
	post_receive(receive);
	send_short(conn, &ack);
	unlock_alive(conn);
}

static struct yonder_rpc_slot *find_free_slot(struct yonder_control *control)
{
	struct yonder_rpc_slot *slot;

	lockdep_assert_held(&control->lock);

	for (slot = control->slots; slot < control->slots + YONDER_WIRE_REQUESTS; slot++)
		if (!slot->sending && !slot->unanswered)
			return slot;
	return NULL;
}

static void send_request(struct yonder_conn *conn, struct yonder_rpc_slot *slot,
			 struct yonder_rpc *rpc)
{
	unsigned int nr = slot - conn->control.slots;
	void *buf = buffers(conn)->requests[nr];
	struct yonder_wire_header *header = buf;

	slot->tag = conn->control.next_tag++ * YONDER_WIRE_REQUESTS + nr;
	slot->rpc = rpc;
	slot->op = rpc->op;
	slot->sending = true;
	slot->unanswered = true;

	*header = (struct yonder_wire_header){
		.type = YONDER_WIRE_REQUEST,
		.op = rpc->op,
		.tag = cpu_to_le64(slot->tag),
	};
	if (rpc->request_len)
		memcpy(buf + HEADER_SIZE, rpc->request, rpc->request_len);
	this_cpu_inc(conn->params.traffic->requests);
	post_send(conn, &slot->cqe, header, rpc->request_len);
}

int yonder_rpc_post(struct yonder_rpc *rpc)
{
	struct yonder_conn *conn = rpc->conn;
	struct yonder_rpc_slot *slot;

	if (rpc->request_len > YONDER_WIRE_BODY_MAX)
		return -EMSGSIZE;
	if (!lock_alive(conn))
		return -ENOTCONN;
	slot = find_free_slot(&conn->control);
	if (slot)
		send_request(conn, slot, rpc);
	unlock_alive(conn);
	return slot ? 0 : -EBUSY;
}

void yonder_rpc_cancel(struct yonder_rpc *rpc)
{
	struct yonder_control *control = &rpc->conn->control;
	unsigned int i;

	spin_lock_bh(&control->lock);
	for (i = 0; i < YONDER_WIRE_REQUESTS; i++)
		if (control->slots[i].rpc == rpc)
			control->slots[i].rpc = NULL;
	spin_unlock_bh(&control->lock);
}

struct wait_queue_head *yonder_conn_wq(struct yonder_conn *conn)
{
	return &conn->wq;
}

u32 yonder_conn_news(const struct yonder_conn *conn)
{
	return READ_ONCE(conn->control.news);
}

static void send_beat(struct yonder_conn *conn, u64 now)
{
	struct yonder_control *control = &conn->control;
	struct yonder_wire_header beat = {
		.type = YONDER_WIRE_BEAT,
		.tag = cpu_to_le64(control->beats),
	};

	if (control->beats - control->echoes == YONDER_WIRE_BEATS)
		return;
	control->beat_gaps[control->beats % YONDER_WIRE_BEATS] = yonder_clock_gaps();
	control->beat_sent_at[control->beats++ % YONDER_WIRE_BEATS] = now;
	send_short(conn, &beat);
}

static void watch_lanes(struct yonder_conn *conn, u32 ms)
{
	unsigned int i;

	for (i = 0; i < conn->link.nr_lanes; i++)
		yonder_lane_watch(&conn->lanes[i], ms);
}

static void heartbeat(struct timer_list *timer)
{
	struct yonder_conn *conn = container_of(timer, struct yonder_conn, control.timer);
	u64 now = ktime_get_boottime_ns();

	if (!yonder_conn_check(conn, now) || !lock_alive(conn))
		return;
	send_beat(conn, now);
	mod_timer(timer, jiffies + msecs_to_jiffies(conn->info.beat_ms));
	unlock_alive(conn);

	if (yonder_conn_ready(conn))
		watch_lanes(conn, conn->info.term_ms);
}

void yonder_conn_watch(struct yonder_conn *conn, u32 ms)
{
	struct yonder_control *control = &conn->control;
	u64 now = ktime_get_boottime_ns();

	if (!lock_alive(conn))
		return;
	if (control->echoes == control->beats)
		send_beat(conn, now);
	else if (control->beat_sent_at[control->echoes % YONDER_WIRE_BEATS] +
		 (u64)ms * NSEC_PER_MSEC < now)
		yonder_conn_fail(conn, "no heartbeat was answered for %u ms", ms);
	unlock_alive(conn);
	watch_lanes(conn, ms);
}

bool yonder_link_unbroken(struct yonder_link *link)
{
	struct yonder_conn *conn = yonder_link_conn(link);
	struct yonder_control *control = &conn->control;

	if (likely(READ_ONCE(conn->gaps) == yonder_clock_gaps()))
		return true;
	if (lock_alive(conn)) {
		if (control->echoes == control->beats)
			send_beat(conn, ktime_get_boottime_ns());
		unlock_alive(conn);
	}
	return false;
}

void yonder_control_start_beats(struct yonder_conn *conn)
{
	mod_timer(&conn->control.timer, jiffies);
}

void yonder_control_init(struct yonder_conn *conn)
{
	struct yonder_control *control = &conn->control;
	unsigned int i;

	spin_lock_init(&control->lock);
	timer_setup(&control->timer, heartbeat, 0);
	control->short_cqe.done = short_sent;
	for (i = 0; i < YONDER_WIRE_REQUESTS; i++)
		control->slots[i].cqe.done = request_sent;
	for (i = 0; i < YONDER_WIRE_SLOTS; i++) {
		control->receives[i].cqe.done = received;
		control->receives[i].conn = conn;
		INIT_WORK(&control->receives[i].work, deliver_notice);
	}
}

bool yonder_control_connect(struct yonder_conn *conn)
{
	struct yonder_control *control = &conn->control;
	struct yonder_wire_connect request = {};
	struct ib_qp_init_attr attr = {
		.cap.max_send_wr = SENDS,
		.cap.max_recv_wr = YONDER_WIRE_SLOTS,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
	};
	struct ib_cq *cq;

	cq = ib_alloc_cq_any(conn->pd->device, conn, SENDS + YONDER_WIRE_SLOTS, IB_POLL_SOFTIRQ);
	if (IS_ERR(cq))
		return yonder_conn_fail_to(conn, "create a completion queue", PTR_ERR(cq));
	control->cq = cq;
	attr.send_cq = cq;
	attr.recv_cq = cq;
	return yonder_qp_create(&control->qp, &attr) &&
	       yonder_qp_connect(&control->qp, &request, 0);
}

bool yonder_control_start(struct yonder_conn *conn)
{
	struct yonder_control *control = &conn->control;
	unsigned int i;

	control->arena = yonder_arena_create_resident(sizeof(struct buffers));
	if (!control->arena)
		return yonder_conn_fail_to(conn, "allocate message buffers", -ENOMEM);
	if (!lock_alive(conn))
		return false;
	for (i = 0; i < YONDER_WIRE_SLOTS; i++)
		post_receive(&control->receives[i]);
	unlock_alive(conn);
	return true;
}

void yonder_control_stop(struct yonder_conn *conn)
{
	struct yonder_control *control = &conn->control;

	/* Wait for the last one who saw the connection alive. */
	spin_lock_bh(&control->lock);
	spin_unlock_bh(&control->lock);

	timer_delete_sync(&control->timer);
	yonder_qp_destroy(&control->qp);
	if (control->cq)
		ib_free_cq(control->cq);
	control->cq = NULL;
}

void yonder_control_free(struct yonder_conn *conn)
{
	struct yonder_control *control = &conn->control;
	unsigned int i;

	for (i = 0; i < YONDER_WIRE_SLOTS; i++)
		cancel_work_sync(&control->receives[i].work);
	yonder_arena_destroy(control->arena);
	control->arena = NULL;
}
