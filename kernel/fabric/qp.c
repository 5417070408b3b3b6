// SPDX-License-Identifier: GPL-2.0-only

#include <linux/moduleparam.h>
#include <linux/netdevice.h>
#include <rdma/ib_cm.h>

#include "base/deadline.h"
#include "fabric/private.h"

/* Left to itself, the connection manager tries a silent host for over a minute. */
#define RESOLVE_MS	2000
#define STEP_MS		5000

/*
 * A packet is sent again after 4.096 us << 14, which is 67 ms. A NIC gives up
 * after seven retries. Soft-RoCE never does, and the heartbeat steps in.
 */
#define ACK_TIMEOUT	14
#define RETRIES		7

#define TOS_UNSET	(-1)

static int tos = TOS_UNSET;

static int tos_set(const char *text, const struct kernel_param *param)
{
	int value;

	if (kstrtoint(text, 0, &value) || value < TOS_UNSET || value > U8_MAX) {
		pr_err("yonder: tos must be from 0 to 255, or -1 for the system's own setting\n");
		return -EINVAL;
	}
	WRITE_ONCE(tos, value);
	return 0;
}

module_param_call(tos, tos_set, param_get_int, &tos, 0644);
MODULE_PARM_DESC(tos, "Traffic class of a new connection (0 to 255; default -1: the system's)");

static void fail_no_device(struct yonder_qp *qp)
{
	struct net_device *netdev;

	rcu_read_lock();
	netdev = dev_get_by_index_rcu(&init_net, qp->cm->route.addr.dev_addr.bound_dev_if);
	yonder_conn_fail(qp->conn, "no RDMA device on %s; run 'yonder doctor'",
			 netdev ? netdev->name : "the interface that leads there");
	rcu_read_unlock();
}

static void fail_unresolved(struct yonder_qp *qp, int err)
{
	if (err == -ENODEV)
		fail_no_device(qp);
	else if (err == -ENETUNREACH || err == -EADDRNOTAVAIL)
		yonder_conn_fail(qp->conn, "unreachable: this host has no route to it");
	else if (err == -ETIMEDOUT || err == -ENODATA || err == -EHOSTUNREACH)
		yonder_conn_fail(qp->conn, "unreachable: its host does not answer");
	else
		yonder_conn_fail(qp->conn, "unreachable: no RDMA path to it (%pe)", ERR_PTR(err));
}

static bool fail_refused(struct yonder_conn *conn, u16 refusal)
{
	static const char *const causes[] = {
		[YONDER_WIRE_REFUSED_BUSY] = "the server has no room for another connection",
		[YONDER_WIRE_REFUSED_TOKEN] = "the server refused a data queue pair",
		[YONDER_WIRE_REFUSED_DEVICE] =
			"the server cannot use the RDMA device that leads here",
		[YONDER_WIRE_REFUSED_ATOMICS] =
			"the server cannot keep its locks on the RDMA device that leads here",
	};

	if (refusal == YONDER_WIRE_REFUSED_MTU)
		return yonder_conn_fail(conn, "MTU mismatch: the server's is below this host's %u",
					conn->info.mtu);
	if (refusal < ARRAY_SIZE(causes) && causes[refusal])
		return yonder_conn_fail(conn, "%s", causes[refusal]);
	return yonder_conn_fail(conn, "the server refused the connection (reason %u)", refusal);
}

/* What came with an accept or a reject. */
static bool read_answer(struct yonder_qp *qp, const void *data, size_t len, bool accepted)
{
	struct yonder_wire_accept answer = {};
	u16 refusal;

	if (data && len >= sizeof(answer))
		memcpy(&answer, data, sizeof(answer));
	if (le32_to_cpu(answer.magic) != YONDER_WIRE_MAGIC)
		return yonder_conn_fail(qp->conn, "what listens there is not a yonderd");

	refusal = le16_to_cpu(answer.refusal);
	if (refusal == YONDER_WIRE_REFUSED_VERSION ||
	    (accepted && le16_to_cpu(answer.version) != YONDER_WIRE_VERSION))
		return yonder_conn_fail(qp->conn,
					"no common protocol version: it has %u to %u, this host %u",
					le16_to_cpu(answer.version_min),
					le16_to_cpu(answer.version_max), YONDER_WIRE_VERSION);
	return (accepted && refusal == YONDER_WIRE_ACCEPTED) || fail_refused(qp->conn, refusal);
}

static void read_reject(struct yonder_qp *qp, struct rdma_cm_event *event)
{
	u8 len;
	const void *data = rdma_consumer_reject_data(qp->cm, event, &len);

	if (data)
		read_answer(qp, data, len, false);
	else if (event->status == IB_CM_REJ_INVALID_SERVICE_ID)
		yonder_conn_fail(qp->conn, "nothing listens on that port; is yonderd running?");
	else
		yonder_conn_fail(qp->conn, "the connection was rejected: %s",
				 rdma_reject_msg(qp->cm, event->status));
}

static void set_step(struct yonder_qp *qp, enum yonder_qp_step step)
{
	/* Pairs with wait_for_step(), which goes on to use what this step has found. */
	smp_store_release(&qp->step, step);
	wake_up_all(&qp->conn->wq);
}

static int cm_event(struct rdma_cm_id *cm, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct yonder_qp *qp = cm->context;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		set_step(qp, YONDER_QP_ADDRESSED);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		set_step(qp, YONDER_QP_ROUTED);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (read_answer(qp, param->private_data, param->private_data_len, true))
			set_step(qp, YONDER_QP_CONNECTED);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
		fail_unresolved(qp, event->status);
		break;
	case RDMA_CM_EVENT_REJECTED:
		read_reject(qp, event);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		yonder_conn_fail(qp->conn, "the server closed the connection");
		set_step(qp, YONDER_QP_PARTED);
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		yonder_conn_fail(qp->conn, "this host's address has moved to another port");
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		yonder_conn_fail(qp->conn, "this host's RDMA device %s was removed",
				 dev_name(&cm->device->dev));
		break;
	default:
		yonder_conn_fail(qp->conn, "the connection manager reports: %s (%d)",
				 rdma_event_msg(event->event), event->status);
	}
	return 0;
}

static bool has_reached(struct yonder_qp *qp, enum yonder_qp_step step)
{
	/* Pairs with set_step(). */
	return smp_load_acquire(&qp->step) >= step;
}

static bool wait_for_step(struct yonder_qp *qp, enum yonder_qp_step step)
{
	struct yonder_conn *conn = qp->conn;

	if (!wait_event_idle_timeout(conn->wq, has_reached(qp, step) || yonder_conn_failed(conn),
				     msecs_to_jiffies(STEP_MS)))
		fail_unresolved(qp, -ETIMEDOUT);
	return !yonder_conn_failed(conn);
}

static bool started(struct yonder_qp *qp, int err)
{
	if (err)
		fail_unresolved(qp, err);
	return !err;
}

/* On RoCE these go into the route, which is how the server's queue pair gets them too. */
static bool set_path_options(struct yonder_qp *qp)
{
	int class = READ_ONCE(tos);
	int err;

	if (class != TOS_UNSET)
		rdma_set_service_type(qp->cm, class);
	err = rdma_set_ack_timeout(qp->cm, ACK_TIMEOUT);
	return !err || yonder_conn_fail_to(qp->conn, "set the ack time-out", err);
}

bool yonder_qp_resolve(struct yonder_qp *qp, struct yonder_conn *conn, struct sockaddr *source)
{
	struct sockaddr *target = (struct sockaddr *)conn->params.addr;
	struct rdma_cm_id *cm;

	qp->conn = conn;
	cm = rdma_create_id(&init_net, cm_event, qp, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(cm))
		return yonder_conn_fail_to(conn, "create an RDMA id", PTR_ERR(cm));
	qp->cm = cm;

	return set_path_options(qp) &&
	       started(qp, rdma_resolve_addr(cm, source, target, RESOLVE_MS)) &&
	       wait_for_step(qp, YONDER_QP_ADDRESSED) &&
	       started(qp, rdma_resolve_route(cm, RESOLVE_MS)) &&
	       wait_for_step(qp, YONDER_QP_ROUTED);
}

static void qp_event(struct ib_event *event, void *context)
{
	struct yonder_qp *qp = context;

	if (event->event == IB_EVENT_QP_FATAL || event->event == IB_EVENT_QP_REQ_ERR ||
	    event->event == IB_EVENT_QP_ACCESS_ERR)
		yonder_conn_fail(qp->conn, "a queue pair failed: %s", ib_event_msg(event->event));
}

bool yonder_qp_create(struct yonder_qp *qp, struct ib_qp_init_attr *attr)
{
	struct ib_qp_cap cap = attr->cap;
	int err;

	attr->event_handler = qp_event;
	attr->qp_context = qp;
	attr->qp_type = IB_QPT_RC;
	attr->sq_sig_type = IB_SIGNAL_REQ_WR;

	/* No attribute tells how much a device takes inline. */
	while ((err = rdma_create_qp(qp->cm, qp->conn->pd, attr)) && cap.max_inline_data) {
		cap.max_inline_data = cap.max_inline_data > 32 ? cap.max_inline_data / 2 : 0;
		attr->cap = cap;
	}
	if (err)
		return yonder_conn_fail_to(qp->conn, "create a queue pair", err);
	attr->cap.max_inline_data = min(attr->cap.max_inline_data, cap.max_inline_data);
	qp->ib = qp->cm->qp;
	return true;
}

bool yonder_qp_connect(struct yonder_qp *qp, struct yonder_wire_connect *request, u8 reads)
{
	struct rdma_conn_param param = {
		.private_data = request,
		.private_data_len = sizeof(*request),
		.initiator_depth = reads,
		.retry_count = RETRIES,
		.rnr_retry_count = RETRIES,
		.flow_control = 1,
	};
	int err;

	request->magic = cpu_to_le32(YONDER_WIRE_MAGIC);
	request->version_min = cpu_to_le16(YONDER_WIRE_VERSION);
	request->version_max = cpu_to_le16(YONDER_WIRE_VERSION);

	err = rdma_connect(qp->cm, &param);
	if (err)
		return yonder_conn_fail_to(qp->conn, "connect", err);
	return wait_for_step(qp, YONDER_QP_CONNECTED);
}

void yonder_qp_destroy(struct yonder_qp *qp)
{
	if (!qp->ib)
		return;
	if (has_reached(qp, YONDER_QP_CONNECTED))
		rdma_disconnect(qp->cm);
	rdma_destroy_qp(qp->cm);
	qp->ib = NULL;
}

void yonder_qp_linger(struct yonder_qp *qp, u64 deadline)
{
	long left = yonder_jiffies_until(deadline);

	if (left && qp->cm && has_reached(qp, YONDER_QP_CONNECTED))
		wait_event_idle_timeout(qp->conn->wq, has_reached(qp, YONDER_QP_PARTED), left);
}

void yonder_qp_release(struct yonder_qp *qp)
{
	if (qp->cm)
		rdma_destroy_id(qp->cm);
	qp->cm = NULL;
}
