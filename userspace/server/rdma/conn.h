/* SPDX-License-Identifier: GPL-2.0-only */
/* The queue pairs under a session. */
#ifndef _YONDERD_CONN_H
#define _YONDERD_CONN_H

#include "control/server.h"
#include "rdma/qp.h"
#include "rdma/worker.h"

struct backlog;
struct conn_buffers;

/* A connection: the context of its rdma_cm ids, its queue pairs and its completion queue. */
struct conn {
	struct session session;
	struct nic *nic;
	struct qp control;
	struct qp lanes[YONDER_WIRE_LANES_MAX];
	struct call_lane *calls[YONDER_WIRE_LANES_MAX];	/* if there are workers */
	struct ibv_cq *cq;
	struct conn_buffers *buffers;
	struct ibv_mr *mr;
	u64 queued;
	u64 sent;
	u64 completed;
	struct backlog *backlog[YONDER_WIRE_SLOTS];	/* queued, but not sent */
};

/* Give @id a queue pair. On success the connection owns it. */
struct conn *conn_create(struct nic *nic, struct rdma_cm_id *id);
int conn_add_lane(struct conn *conn, struct workers *workers, u32 lane, struct rdma_cm_id *id);

/* Post the receives, once the session has started. A failure fails the session. */
void conn_post_receives(struct conn *conn);

/* As in struct server_ops. */
void conn_send(struct session *session, const void *message, u32 len);
void conn_drain(struct session *session);
bool conn_end_calls(struct session *session);
void conn_disconnect(struct session *session);
void conn_release(struct session *session);

#endif /* _YONDERD_CONN_H */
