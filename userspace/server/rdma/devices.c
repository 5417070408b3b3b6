// SPDX-License-Identifier: GPL-2.0-only
/*
 * The RDMA devices that the server has met, as they come and go. The store belongs to
 * none of them. When one fails, its connections are fenced like any others, all that was
 * made on it is destroyed, and it is closed. If it comes back, it is a new device.
 */

#include "rdma/conn.h"
#include "rdma/transport.h"

struct nic *device_find(struct transport *transport, const struct rdma_cm_id *id)
{
	for_each_nic(nic, transport)
		if (nic->context == id->verbs)
			return nic;
	return NULL;
}

struct nic *device_get(struct transport *transport, const struct rdma_cm_id *id)
{
	struct nic *nic = device_find(transport, id);

	if (nic)
		return nic;
	for (u32 index = 0; index < SERVER_DEVICES_MAX; index++) {
		nic = &transport->nics[index];
		if (nic->context)
			continue;
		if (nic_open(nic, id->verbs, index))
			return NULL;
		log_line("opened %s", nic->name);
		return nic;
	}
	log_limited("cannot open %s: a server uses at most %d RDMA devices",
		    ibv_get_device_name(id->verbs->device), SERVER_DEVICES_MAX);
	return NULL;
}

static void leave(struct transport *transport, struct nic *nic, const char *why)
{
	nic->leaving = true;
	server_leave_device(&transport->server, nic->index, why);
}

/* Two devices are no more atomic with each other than with a CPU. */
int device_take_locks(struct transport *transport, struct nic *nic, const struct rdma_cm_id *id)
{
	const struct rdma_ib_addr *addr = &id->route.addr.addr.ibaddr;
	struct loopback_path path = { .port = id->port_num, .pkey = addr->pkey, .gid = addr->sgid };
	struct server_config *config = transport->server_config;
	struct locks *locks = &transport->locks;
	int err;

	if (config->served_locks || locks->nic == nic)
		return 0;
	if (locks->nic && locks->nic->conns && !locks->nic->leaving)
		return -EBUSY;
	if (locks->nic) {
		leave(transport, locks->nic, "the locks have moved to another RDMA device");
		return -EAGAIN;
	}

	err = locks_open(locks, nic, &path, transport->config->locks);
	if (err)
		return -EOPNOTSUPP;
	config->lock_rkey = locks->mr->rkey;
	config->lock_groups = locks->size / (YONDER_LOCK_GROUP_WORDS * sizeof(u64));
	config->device_locks = locks->dm;
	log_line("clients take locks by the atomics of %s, with %u lock groups in %s memory",
		 nic->name, config->lock_groups, locks->dm ? "device" : "host");
	return 0;
}

void device_event(struct transport *transport, struct nic *nic)
{
	struct ibv_async_event event;
	struct conn *conn = NULL;
	bool readdressed = false;

	if (ibv_get_async_event(nic->context, &event)) {
		if (errno == EIO)
			WRITE_ONCE(nic->failed, true);
		return;
	}
	switch (event.event_type) {
	/* The only news of a lane that a client has broken with a bad verb. */
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		conn = event.element.qp->qp_context;
		break;
	case IBV_EVENT_CQ_ERR:
		if (event.element.cq->channel == nic->completions)
			conn = event.element.cq->cq_context;
		break;
	case IBV_EVENT_DEVICE_FATAL:
		WRITE_ONCE(nic->failed, true);
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
		log_limited("port %d of %s is %s", event.element.port_num, nic->name,
			    event.event_type == IBV_EVENT_PORT_ERR ? "down" : "up");
		break;
	case IBV_EVENT_GID_CHANGE:
		readdressed = true;
		break;
	default:
		break;
	}
	if (conn)
		session_fail(&conn->session, ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
	if (readdressed && transport->listener.nic == nic)
		listener_check(transport);
}

static void abandon(struct transport *transport, struct nic *nic)
{
	log_line("%s has %s: ending its connections, and keeping the store", nic->name,
		 nic->removed ? "been removed" : "failed");
	nic->abandoned = true;
	if (transport->listener.nic == nic)
		listener_restart(transport, "its device has gone");
	leave(transport, nic, "its RDMA device has gone");
}

static void finish_leaving(struct transport *transport, struct nic *nic)
{
	if (!server_has_left_device(&transport->server, nic->index))
		return;
	if (transport->locks.nic == nic)
		locks_close(&transport->locks);
	if (!nic->abandoned) {
		nic->leaving = false;
	} else if (workers_leave(&transport->workers, nic)) {
		nic_close(nic);
		log_line("closed %s", nic->name);
	}
}

bool devices_poll(struct transport *transport)
{
	bool again = false;

	for_each_nic(nic, transport) {
		if (nic_has_failed(nic) && !nic->abandoned) {
			abandon(transport, nic);
			again = true;
		}
		if (nic->leaving)
			finish_leaving(transport, nic);
	}
	return again;
}
