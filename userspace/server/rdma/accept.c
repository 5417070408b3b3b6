// SPDX-License-Identifier: GPL-2.0-only
/* The connection manager's events: who may connect, and who has gone. */

#include <assert.h>
#include <netdb.h>
#include <stdio.h>
#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <yonder/redo.h>

#include "../log.h"
#include "conn.h"
#include "transport.h"

/* A client that posts no receives runs into its deadline instead. */
#define RNR_RETRY_FOR_EVER	7

static_assert(YONDER_PACKET_MIN == 1024, "mtu_suits() checks for this MTU");

struct caller {
	struct rdma_cm_id *id;
	struct yonder_wire_connect connect;
	u8 reads;		/* that it wants to have in flight */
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
		[YONDER_WIRE_REFUSED_TOKEN] = "its token is not valid",
		[YONDER_WIRE_REFUSED_DEVICE] = "it came through another RDMA device",
	};
	struct yonder_wire_accept answer = answer_with(refusal);

	log_limited("refused %s: %s", caller->addr, reasons[refusal]);
	rdma_reject(caller->id, &answer, sizeof(answer));
	rdma_destroy_id(caller->id);
}

static void admit(const struct caller *caller, struct session *session, u8 reads)
{
	struct yonder_wire_accept answer = answer_with(YONDER_WIRE_ACCEPTED);
	struct rdma_conn_param param = {
		.private_data = &answer,
		.private_data_len = sizeof(answer),
		.responder_resources = reads,
		.rnr_retry_count = RNR_RETRY_FOR_EVER,
	};

	if (rdma_accept(caller->id, &param))
		session_fail(session, "its queue pair could not be connected");
}

static enum yonder_wire_refusal take_control(struct transport *transport, struct caller *caller)
{
	struct conn *conn = NULL;

	if (server_has_room(&transport->server))
		conn = conn_create(&transport->nic, transport->completions, caller->id);
	if (!conn)
		return YONDER_WIRE_REFUSED_BUSY;
	session_start(&transport->server, &conn->session, caller->addr);
	admit(caller, &conn->session, 0);
	return YONDER_WIRE_ACCEPTED;
}

static enum yonder_wire_refusal take_lane(struct transport *transport, struct caller *caller)
{
	struct session *session = session_admit_lane(&transport->server, &caller->connect);
	const struct nic *nic = &transport->nic;

	if (!session)
		return YONDER_WIRE_REFUSED_TOKEN;
	if (conn_add_lane(container_of(session, struct conn, session), &transport->workers,
			  le32_to_cpu(caller->connect.lane), caller->id))
		return YONDER_WIRE_REFUSED_BUSY;
	admit(caller, session, min_t(int, caller->reads, nic->attr.orig_attr.max_qp_rd_atom));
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
	if (caller->id->verbs != transport->nic.context)
		return YONDER_WIRE_REFUSED_DEVICE;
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
	refusal = take_call(transport, &caller);
	if (refusal)
		reject(&caller, refusal);
}

void accept_event(struct transport *transport)
{
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;
	struct conn *conn;

	if (rdma_get_cm_event(transport->events, &event))
		return;
	type = event->event;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		connect_request(transport, event);
		return;
	}
	conn = event->id->context;
	rdma_ack_cm_event(event);

	if (type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		transport->broken = true;
	else if (conn && type == RDMA_CM_EVENT_DISCONNECTED)
		session_fail(&conn->session, "it disconnected");
	else if (conn && type != RDMA_CM_EVENT_ESTABLISHED)
		session_fail(&conn->session, rdma_event_str(type));
}
