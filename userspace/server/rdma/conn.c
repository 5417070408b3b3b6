// SPDX-License-Identifier: GPL-2.0-only

#include <assert.h>
#include <sys/mman.h>

#include "common/memlock.h"
#include "rdma/conn.h"

#define SLOTS		YONDER_WIRE_SLOTS
#define SEND_ID		SLOTS	/* receives go by their slot */
#define CQ_SIZE		(2 * SLOTS)

struct conn_buffers {
	u8 receive[SLOTS][YONDER_WIRE_MSG_MAX];
	u8 send[SLOTS][YONDER_WIRE_MSG_MAX];
};

static_assert(sizeof(struct conn_buffers) == MEMLOCK_MESSAGES, "memlock.h counts these");

struct backlog {
	u32 len;
	u8 message[];
};

static struct conn *to_conn(struct session *session)
{
	return container_of(session, struct conn, session);
}

static int post_receive(struct conn *conn, u32 slot)
{
	struct ibv_sge sge = {
		.addr = (uintptr_t)conn->buffers->receive[slot],
		.length = YONDER_WIRE_MSG_MAX,
		.lkey = conn->mr->lkey,
	};
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	return ibv_post_recv(conn->control.verbs, &wr, &bad);
}

static void post_send(struct conn *conn, const void *message, u32 len)
{
	u8 *buffer = conn->buffers->send[conn->sent++ % SLOTS];
	struct ibv_sge sge = { .addr = (uintptr_t)buffer, .length = len, .lkey = conn->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = SEND_ID,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	memcpy(buffer, message, len);
	if (ibv_post_send(conn->control.verbs, &wr, &bad))
		session_fail(&conn->session, "a message could not be sent");
}

/* A client can answer a message before its send has completed here, hence the backlog. */
void conn_send(struct session *session, const void *message, u32 len)
{
	struct conn *conn = to_conn(session);
	struct backlog *late;

	if (conn->queued - conn->completed < SLOTS) {
		conn->queued++;
		post_send(conn, message, len);
		return;
	}
	late = conn->queued - conn->sent < SLOTS ? malloc(sizeof(*late) + len) : NULL;
	if (!late) {
		session_fail(session, "it does not take the messages sent to it");
		return;
	}
	late->len = len;
	memcpy(late->message, message, len);
	conn->backlog[conn->queued++ % SLOTS] = late;
}

static void sent(struct conn *conn)
{
	struct backlog *late;

	conn->completed++;
	if (conn->sent == conn->queued)
		return;
	late = conn->backlog[conn->sent % SLOTS];
	post_send(conn, late->message, late->len);
	free(late);
}

static void received(struct conn *conn, u32 slot, u32 len)
{
	u8 message[YONDER_WIRE_MSG_MAX] __aligned(8);

	memcpy(message, conn->buffers->receive[slot], len);
	if (post_receive(conn, slot))
		session_fail(&conn->session, "a receive could not be posted");
	session_receive(&conn->session, message, len);
}

/* Takes one queue's worth, so that a flood on one connection starves no other. */
void conn_drain(struct session *session)
{
	struct conn *conn = to_conn(session);
	struct ibv_wc wcs[CQ_SIZE];
	int count;

	count = ibv_req_notify_cq(conn->cq, 0) ? -1 : ibv_poll_cq(conn->cq, CQ_SIZE, wcs);
	if (count < 0)
		session_fail(session, "its completion queue failed");

	for (struct ibv_wc *wc = wcs; wc < wcs + count && !session->failure; wc++) {
		if (wc->status == IBV_WC_WR_FLUSH_ERR)
			session_fail(session, "its queue pair was shut down");
		else if (wc->status != IBV_WC_SUCCESS)
			session_fail(session, ibv_wc_status_str(wc->status));
		else if (wc->wr_id == SEND_ID)
			sent(conn);
		else
			received(conn, wc->wr_id, wc->byte_len);
	}
}

static void free_queues(struct conn *conn)
{
	if (conn->cq)
		nic_has_released(conn->nic, ibv_destroy_cq(conn->cq));
	if (conn->mr)
		ibv_dereg_mr(conn->mr);
	if (conn->buffers != MAP_FAILED)
		munmap(conn->buffers, sizeof(*conn->buffers));
}

struct conn *conn_create(struct nic *nic, struct rdma_cm_id *id)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->nic = nic;
	conn->buffers = mmap(NULL, sizeof(*conn->buffers), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (conn->buffers == MAP_FAILED)
		goto free_queues;
	conn->mr = ibv_reg_mr(nic->control_pd, conn->buffers, sizeof(*conn->buffers),
			      IBV_ACCESS_LOCAL_WRITE);
	conn->cq = nic_create_cq(nic, CQ_SIZE, conn, nic->completions);
	if (!conn->mr || !conn->cq || ibv_req_notify_cq(conn->cq, 0) ||
	    qp_create(&conn->control, id, nic->control_pd, conn->cq, SLOTS, SLOTS, conn))
		goto free_queues;
	nic->conns++;
	return conn;

free_queues:
	free_queues(conn);
	free(conn);
	return NULL;
}

void conn_post_receives(struct conn *conn)
{
	for (u32 slot = 0; slot < SLOTS; slot++)
		if (post_receive(conn, slot))
			session_fail(&conn->session, "a receive could not be posted");
}

int conn_add_lane(struct conn *conn, struct workers *workers, u32 lane, struct rdma_cm_id *id)
{
	struct ibv_pd *pd = conn->nic->store_pd;
	struct qp *qp = &conn->lanes[lane];
	struct call_lane *calls;
	int err;

	if (!workers->count)
		return qp_create(qp, id, pd, conn->cq, 1, 1, conn);

	calls = call_lane_create(workers, conn->nic);
	if (!calls)
		return -ENOMEM;
	err = qp_create(qp, id, pd, call_lane_cq(calls), CALL_SEND_DEPTH, YONDER_WIRE_CALLS, conn);
	if (err) {
		call_lane_release(calls);
		return err;
	}
	conn->calls[lane] = calls;
	if (call_lane_open(calls, qp->verbs, conn->session.id))
		session_fail(&conn->session, "a receive could not be posted");
	return 0;
}

/* All that follows in a fence counts on the queue pairs being gone. */
bool conn_end_calls(struct session *session)
{
	struct conn *conn = to_conn(session);
	bool ended = true;

	for (u32 lane = 0; lane < YONDER_WIRE_LANES_MAX; lane++)
		if (conn->calls[lane])
			ended &= call_lane_close(conn->calls[lane]);
	if (!ended)
		return false;

	for (u32 lane = 0; lane < YONDER_WIRE_LANES_MAX; lane++)
		ended &= qp_destroy(&conn->lanes[lane], conn->nic);
	ended &= qp_destroy(&conn->control, conn->nic);
	/* A device that never lets go must not keep the server from saving its store. */
	return ended || session->server->exiting;
}

void conn_disconnect(struct session *session)
{
	struct conn *conn = to_conn(session);

	for (u32 lane = 0; lane < YONDER_WIRE_LANES_MAX; lane++) {
		qp_release(&conn->lanes[lane], conn->nic);
		if (conn->calls[lane])
			call_lane_release(conn->calls[lane]);
	}
	qp_release(&conn->control, conn->nic);
	free_queues(conn);
	conn->nic->conns--;
}

void conn_release(struct session *session)
{
	struct conn *conn = to_conn(session);

	while (conn->sent < conn->queued)
		free(conn->backlog[conn->sent++ % SLOTS]);
	free(conn);
}
