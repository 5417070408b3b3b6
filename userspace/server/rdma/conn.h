/* SPDX-License-Identifier: GPL-2.0-only */
/* The queue pairs under a session. */
#ifndef _YONDERD_CONN_H
#define _YONDERD_CONN_H

#include <rdma/rdma_cma.h>

#include "../control/server.h"
#include "nic.h"

struct conn_buffers;

/* The context of its identifiers, queue pairs and completion queue. */
struct conn {
	struct session session;
	struct rdma_cm_id *control;
	struct rdma_cm_id *lanes[YONDER_WIRE_LANES_MAX];
	struct ibv_cq *cq;
	struct conn_buffers *buffers;
	struct ibv_mr *mr;
	u64 sent;
	u64 completed;
	struct list_head backlog;	/* messages that found no buffer free */
	u32 backlog_len;
};

/* Give @id a queue pair. On success the connection owns it. */
struct conn *conn_create(const struct nic *nic, struct ibv_comp_channel *channel,
			 struct rdma_cm_id *id);
int conn_add_lane(struct conn *conn, const struct nic *nic, u32 lane, struct rdma_cm_id *id);

/* As in struct server_ops. */
void conn_send(struct session *session, const void *message, u32 len);
void conn_drain(struct session *session);
void conn_disconnect(struct session *session);
void conn_release(struct session *session);

#endif /* _YONDERD_CONN_H */
