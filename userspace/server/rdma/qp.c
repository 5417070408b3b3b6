// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <linux/kernel.h>

#include "rdma/qp.h"

/*
 * A packet is sent again after 4.096 us << 14, or 67 ms. Left to the connection manager
 * this would be longer, as it adds the worst delays that the two devices admit to.
 */
#define ACK_TIMEOUT		14

/* 0.64 ms. The connection manager's zero stands for 655 ms. */
#define MIN_RNR_TIMER		12

/* A client that posts no receives runs into its deadline instead. */
#define RNR_RETRY_FOR_EVER	7

/* The connection manager says which attributes count in each state. */
static int enter_state(struct qp *qp, enum ibv_qp_state state, const struct qp_params *params)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(qp->id, &attr, &mask))
		return -errno;
	attr.qp_access_flags &= NIC_ACCESS | (params->atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	attr.max_dest_rd_atomic = params->reads;
	attr.max_rd_atomic = 0;
	attr.min_rnr_timer = MIN_RNR_TIMER;
	attr.timeout = ACK_TIMEOUT;
	if (params->tos >= 0)
		attr.ah_attr.grh.traffic_class = params->tos;
	return -ibv_modify_qp(qp->verbs, &attr, mask);
}

int qp_create(struct qp *qp, struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_cq *cq,
	      u32 sends, u32 receives, void *context)
{
	struct ibv_qp_init_attr attr = {
		.qp_context = context,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {
			.max_send_wr = sends,
			.max_recv_wr = receives,
			.max_send_sge = 1,
			.max_recv_sge = 1,
		},
		.qp_type = IBV_QPT_RC,
	};
	struct qp new = { .id = id, .verbs = ibv_create_qp(pd, &attr) };
	int err;

	if (!new.verbs)
		return -ENOMEM;
	err = enter_state(&new, IBV_QPS_INIT, &(struct qp_params){});
	if (err) {
		ibv_destroy_qp(new.verbs);
		return err;
	}
	*qp = new;
	id->context = context;
	return 0;
}

int qp_accept(struct qp *qp, const struct qp_params *params, const void *answer, u8 len)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };
	struct rdma_conn_param param = {
		.private_data = answer,
		.private_data_len = len,
		.responder_resources = params->reads,
		.rnr_retry_count = RNR_RETRY_FOR_EVER,
		.qp_num = qp->verbs->qp_num,
	};

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		int err = enter_state(qp, states[i], params);

		if (err)
			return err;
	}
	return rdma_accept(qp->id, &param) ? -errno : 0;
}

bool qp_destroy(struct qp *qp, struct nic *nic)
{
	if (!qp->verbs)
		return true;
	if (!qp->disconnected) {
		ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
		rdma_disconnect(qp->id);
		qp->disconnected = true;
	}
	if (!nic_has_released(nic, ibv_destroy_qp(qp->verbs)))
		return false;
	qp->verbs = NULL;
	return true;
}

void qp_release(struct qp *qp, struct nic *nic)
{
	if (qp->id)
		nic_put_id(nic, qp->id);
	qp->id = NULL;
}
