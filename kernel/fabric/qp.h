/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One queue pair and its rdma_cm id. Whatever goes wrong with either fails the
 * connection with a sentence, so the calls here return no error of their own.
 */
#ifndef _YONDER_FABRIC_QP_H
#define _YONDER_FABRIC_QP_H

#include <rdma/rdma_cm.h>
#include <yonder/wire/session.h>

struct yonder_conn;

enum yonder_qp_step {
	YONDER_QP_NEW,
	YONDER_QP_ADDRESSED,
	YONDER_QP_ROUTED,
	YONDER_QP_CONNECTED,
	YONDER_QP_PARTED,	/* the server knows that it has ended */
};

struct yonder_qp {
	struct ib_qp *ib;
	struct yonder_conn *conn;
	struct rdma_cm_id *cm;
	enum yonder_qp_step step;
};

/* Find the device and the path, from @source if that is not NULL. */
bool yonder_qp_resolve(struct yonder_qp *qp, struct yonder_conn *conn, struct sockaddr *source);

/* Create the queue pair, with less inline data if need be. @attr is left with what it got. */
bool yonder_qp_create(struct yonder_qp *qp, struct ib_qp_init_attr *attr);

/* Connect, adding the magic and versions to @request. @reads READs may be outstanding. */
bool yonder_qp_connect(struct yonder_qp *qp, struct yonder_wire_connect *request, u8 reads);

/* Destroy the queue pair. Afterwards the device touches none of its buffers. */
void yonder_qp_destroy(struct yonder_qp *qp);

/* After yonder_qp_destroy(): wait for the server to have heard, until @deadline at most. */
void yonder_qp_linger(struct yonder_qp *qp, u64 deadline);

/* Destroy the rdma_cm id. That is what holds the device, so it goes after all else. */
void yonder_qp_release(struct yonder_qp *qp);

#endif /* _YONDER_FABRIC_QP_H */
