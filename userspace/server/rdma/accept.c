// SPDX-License-Identifier: GPL-2.0-only
/* The connection manager's events: who may connect, and who has gone. */

#include <assert.h>
#include <netdb.h>

#include "rdma/conn.h"
#include "rdma/transport.h"

static_assert(YONDER_PACKET_MIN == 1024, "mtu_suits() checks for this MTU");

#define ANOTHER_DEVICE \
	"other hosts take locks by the atomics of another RDMA device; list one address for this server, or use --locks auto with threads"

struct caller {
	struct rdma_cm_id *id;
	struct nic *nic;	/* NULL if its device cannot be opened */
	struct yonder_wire_connect connect;
	u8 reads;		/* that it wants to have in flight */
	const char *why;	/* it is refused, if the refusal does not say */
	char addr[YONDER_ADDR_SIZE];
};

void address_format(const struct sockaddr *addr, char text[YONDER_ADDR_SIZE])
{
	char host[INET6_ADDRSTRLEN] = "?", port[8] = "?";

	getnameinfo(addr, sizeof(struct sockaddr_in6), host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, YONDER_ADDR_SIZE, addr->sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
		 port);
}

static struct yonder_wire_accept answer_with(enum yonder_wire_refusal refusal)
{
	return (struct yonder_wire_accept){
		.magic = cpu_to_le32(YONDER_WIRE_MAGIC),
		.version_min = cpu_to_le16(YONDER_WIRE_VERSION),
		.version_max = cpu_to_le16(YONDER_WIRE_VERSION),
		.version = cpu_to_le16(refusal ? 0 : YONDER_WIRE_VERSION),
		.refusal = cpu_to_le16(refusal),
	};
}

static void reject(const struct caller *caller, enum yonder_wire_refusal refusal)
{
	static const char *const reasons[] = {
		[YONDER_WIRE_REFUSED_VERSION] = "it speaks no version of the protocol that we do",
		[YONDER_WIRE_REFUSED_MTU] = "its path MTU is below 1024, or above ours",
		[YONDER_WIRE_REFUSED_BUSY] = "out of connections, or of memory to lock",
		[YONDER_WIRE_REFUSED_ATOMICS] = "its RDMA device cannot keep the locks",
		[YONDER_WIRE_REFUSED_TOKEN] = "its token is not valid",
		[YONDER_WIRE_REFUSED_DEVICE] = "the RDMA device that it came through cannot serve",
	};
	struct yonder_wire_accept answer = answer_with(refusal);

	log_limited("refused %s: %s", caller->addr, caller->why ?: reasons[refusal]);
	rdma_reject(caller->id, &answer, sizeof(answer));
	if (caller->nic)
		nic_put_id(caller->nic, caller->id);
	else
		rdma_destroy_id(caller->id);
}

static void admit(struct transport *transport, struct conn *conn, struct qp *qp, u8 reads)
{
	struct yonder_wire_accept answer = answer_with(YONDER_WIRE_ACCEPTED);
	struct qp_params params = {
		.tos = transport->config->tos,
		.reads = reads,
		.atomics = reads && !transport->server_config->served_locks,
	};

	if (qp_accept(qp, &params, &answer, sizeof(answer)))
		session_fail(&conn->session, "its queue pair could not be connected");
}

static enum yonder_wire_refusal take_control(struct transport *transport, struct caller *caller)
{
	int err = device_take_locks(transport, caller->nic, caller->id);
	struct conn *conn = NULL;

	if (err == -EAGAIN) {
		caller->why = "the locks are on their way to its RDMA device";
		return YONDER_WIRE_REFUSED_BUSY;
	}
	if (err == -EBUSY)
		caller->why = ANOTHER_DEVICE;
	if (err)
		return YONDER_WIRE_REFUSED_ATOMICS;

	if (server_has_room(&transport->server))
		conn = conn_create(caller->nic, caller->id);
	if (!conn)
		return YONDER_WIRE_REFUSED_BUSY;
	session_start(&transport->server, &conn->session, caller->nic->index, caller->addr);
	conn_post_receives(conn);
	admit(transport, conn, &conn->control, 0);
	return YONDER_WIRE_ACCEPTED;
}

/* Broadcom's driver holds what a queue pair may answer against what it may ask. */
static u8 reads_granted(const struct caller *caller)
{
	const struct ibv_device_attr *attr = &caller->nic->attr.orig_attr;

	return min_t(int, caller->reads, min(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom));
}

static enum yonder_wire_refusal take_lane(struct transport *transport, struct caller *caller)
{
	struct session *session = session_admit_lane(&transport->server, &caller->connect);
	u32 lane = le32_to_cpu(caller->connect.lane);
	struct conn *conn;

	if (!session)
		return YONDER_WIRE_REFUSED_TOKEN;
	conn = container_of(session, struct conn, session);
	if (conn->nic != caller->nic) {
		caller->why = "its lane came through another RDMA device than its connection";
		return YONDER_WIRE_REFUSED_DEVICE;
	}
	if (conn_add_lane(conn, &transport->workers, lane, caller->id))
		return YONDER_WIRE_REFUSED_BUSY;
	admit(transport, conn, &conn->lanes[lane], reads_granted(caller));
	return YONDER_WIRE_ACCEPTED;
}

/* On RoCE the caller alone picks the MTU. One too large connects, and then loses packets. */
static bool mtu_suits(struct rdma_cm_id *id)
{
	const struct rdma_route *route = &id->route;
	struct ibv_port_attr port;

	if (!route->num_paths)
		return true;
	if (route->path_rec->mtu < IBV_MTU_1024)
		return false;
	return ibv_query_port(id->verbs, id->port_num, &port) ||
	       route->path_rec->mtu <= port.active_mtu;
}

static enum yonder_wire_refusal take_call(struct transport *transport, struct caller *caller)
{
	const struct yonder_wire_connect *connect = &caller->connect;

	if (le32_to_cpu(connect->magic) != YONDER_WIRE_MAGIC ||
	    le16_to_cpu(connect->version_min) > YONDER_WIRE_VERSION ||
	    le16_to_cpu(connect->version_max) < YONDER_WIRE_VERSION)
		return YONDER_WIRE_REFUSED_VERSION;
	if (!caller->nic)
		return YONDER_WIRE_REFUSED_DEVICE;
	if (nic_has_failed(caller->nic) || caller->nic->leaving) {
		caller->why = "the server is leaving its RDMA device";
		return YONDER_WIRE_REFUSED_BUSY;
	}
	if (!mtu_suits(caller->id))
		return YONDER_WIRE_REFUSED_MTU;
	return connect->connection ? take_lane(transport, caller) : take_control(transport, caller);
}

static void connect_request(struct transport *transport, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct caller caller = { .id = event->id, .reads = param->responder_resources };
	enum yonder_wire_refusal refusal;

	if (param->private_data_len >= sizeof(caller.connect))
		memcpy(&caller.connect, param->private_data, sizeof(caller.connect));
	rdma_ack_cm_event(event);

	address_format(rdma_get_peer_addr(caller.id), caller.addr);
	caller.nic = device_get(transport, caller.id);
	refusal = take_call(transport, &caller);
	if (refusal)
		reject(&caller, refusal);
}

void accept_event(struct transport *transport)
{
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	struct conn *conn;
	struct nic *nic;

	if (rdma_get_cm_event(transport->events, &event))
		return;
	type = event->event;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		connect_request(transport, event);
		return;
	}
	id = event->id;
	conn = id->context;
	nic = device_find(transport, id);
	rdma_ack_cm_event(event);

	if (nic && type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		nic->removed = true;
	else if (id == transport->listener.id && type == RDMA_CM_EVENT_ADDR_CHANGE)
		listener_restart(transport, "its interface has failed over");
	else if (conn && type == RDMA_CM_EVENT_ADDR_CHANGE)
		session_fail(&conn->session, "the server's interface has failed over");
	else if (conn && type == RDMA_CM_EVENT_DISCONNECTED)
		session_fail(&conn->session, "it disconnected");
	else if (conn && type != RDMA_CM_EVENT_ESTABLISHED)
		session_fail(&conn->session, rdma_event_str(type));
}
