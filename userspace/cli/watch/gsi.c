// SPDX-License-Identifier: GPL-2.0-only
/* The state of a port's GSI queue pair, from the netlink dump behind "rdma resource show qp". */
#include <infiniband/verbs.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <rdma/rdma_netlink.h>

#include "../output.h"
#include "machine.h"

/* InfiniBand fixes the number of the GSI queue pair. */
#define GSI_QPN 1

struct query {
	const char *device;
	uint32_t port;
	uint32_t index;		/* of the device, once it is @found */
	bool found;
	bool failed;
};

static int match_device(struct nl_msg *msg, void *arg)
{
	struct nlattr *name = nlmsg_find_attr(nlmsg_hdr(msg), 0, RDMA_NLDEV_ATTR_DEV_NAME);
	struct nlattr *index = nlmsg_find_attr(nlmsg_hdr(msg), 0, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct query *query = arg;

	if (name && index && !nla_strcmp(name, query->device)) {
		query->index = nla_get_u32(index);
		query->found = true;
	}
	return NL_OK;
}

static int match_gsi(struct nl_msg *msg, void *arg)
{
	struct nlattr *qp, *table = nlmsg_find_attr(nlmsg_hdr(msg), 0, RDMA_NLDEV_ATTR_RES_QP);
	struct query *query = arg;
	int left;

	if (!table)
		return NL_OK;
	nla_for_each_nested(qp, table, left) {
		struct nlattr *qpn = nla_find(nla_data(qp), nla_len(qp), RDMA_NLDEV_ATTR_RES_LQPN);
		struct nlattr *state = nla_find(nla_data(qp), nla_len(qp),
						RDMA_NLDEV_ATTR_RES_STATE);

		if (qpn && state && nla_get_u32(qpn) == GSI_QPN && nla_get_u8(state) == IBV_QPS_ERR)
			query->failed = true;
	}
	return NL_OK;
}

/* Passes each reply to @match. Once the device is found, the dump is of its port alone. */
static void dump(struct nl_sock *sock, int command, nl_recvmsg_msg_cb_t match, struct query *query)
{
	struct nl_msg *msg = need(nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
						     NLM_F_DUMP));

	if (query->found) {
		nla_put_u32(msg, RDMA_NLDEV_ATTR_DEV_INDEX, query->index);
		nla_put_u32(msg, RDMA_NLDEV_ATTR_PORT_INDEX, query->port);
	}
	nl_socket_modify_cb(sock, NL_CB_VALID, NL_CB_CUSTOM, match, query);
	if (nl_send_auto(sock, msg) >= 0)
		nl_recvmsgs_default(sock);
	nlmsg_free(msg);
}

bool machine_gsi_failed(const char *device, unsigned int port)
{
	struct query query = { .device = device, .port = port };
	struct nl_sock *sock = need(nl_socket_alloc());

	nl_socket_disable_auto_ack(sock);
	if (!nl_connect(sock, NETLINK_RDMA))
		dump(sock, RDMA_NLDEV_CMD_GET, match_device, &query);
	if (query.found)
		dump(sock, RDMA_NLDEV_CMD_RES_QP_GET, match_gsi, &query);
	nl_socket_free(sock);
	return query.failed;
}
