/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A queue pair that a client has asked to connect to. The server takes it through its
 * states itself, as librdmacm has no way to set its traffic class, RNR timer or access.
 */
#ifndef _YONDERD_QP_H
#define _YONDERD_QP_H

#include "rdma/nic.h"

struct qp {
	struct rdma_cm_id *id;
	struct ibv_qp *verbs;
	bool disconnected;
};

struct qp_params {
	int tos;		/* negative: as the client has it */
	u8 reads;		/* READs and atomics that the client may have in flight */
	bool atomics;
};

/* Create a queue pair. On success it owns @id, and receives can be posted. */
int qp_create(struct qp *qp, struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_cq *cq,
	      u32 sends, u32 receives, void *context);

/* Connect @qp, and send @answer to the client. */
int qp_accept(struct qp *qp, const struct qp_params *params, const void *answer, u8 len);

/* Destroy @qp, if it exists. False, for now, if a failed device may still act on it. */
bool qp_destroy(struct qp *qp, struct nic *nic);

/* Give up the rdma_cm id of @qp, along with its events that have not been read. */
void qp_release(struct qp *qp, struct nic *nic);

#endif /* _YONDERD_QP_H */
