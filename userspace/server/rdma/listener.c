// SPDX-License-Identifier: GPL-2.0-only
/*
 * Listening. The kernel keeps a wildcard listening on every device, as they come and go.
 * Any other address ties the listener to the device and port that have it at the time, so
 * it starts again when that device goes, or when the address moves, as in a bond's failover.
 */

#include "rdma/transport.h"

#define BACKLOG		256
#define RETRY_NS	(250 * NSEC_PER_MSEC)

static int bind_id(struct transport *transport, struct sockaddr_storage addr,
		   struct rdma_cm_id **id)
{
	int err;

	if (rdma_create_id(transport->events, id, NULL, RDMA_PS_TCP))
		return -errno;
	if (!rdma_bind_addr(*id, (struct sockaddr *)&addr))
		return 0;
	err = -errno;
	rdma_destroy_id(*id);
	return err;
}

/* Open the device that has the address now. *@nic is NULL for a wildcard. */
static int locate(struct transport *transport, struct nic **nic, u8 *port)
{
	struct sockaddr_storage addr = transport->config->addr;
	struct rdma_cm_id *id;
	bool wildcard;
	int err;

	/* Any port number will do. Both families have it in the same place. */
	((struct sockaddr_in *)&addr)->sin_port = 0;
	err = bind_id(transport, addr, &id);
	if (err)
		return err;
	wildcard = !id->verbs;
	*nic = wildcard ? NULL : device_get(transport, id);
	*port = id->port_num;
	if (!*nic) {
		rdma_destroy_id(id);
		return wildcard ? 0 : -EIO;
	}
	nic_put_id(*nic, id);
	return nic_has_failed(*nic) || (*nic)->leaving ? -ENODEV : 0;
}

static int take_address(struct transport *transport)
{
	struct listener *listener = &transport->listener;
	struct rdma_cm_id *id;
	struct nic *nic;
	u8 port;
	int err;

	err = locate(transport, &nic, &port);
	if (err)
		return err;
	err = bind_id(transport, transport->config->addr, &id);
	if (err)
		return err;
	/* The address may have moved in between. */
	if (device_find(transport, id) != nic) {
		rdma_destroy_id(id);
		return -EAGAIN;
	}
	listener->id = id;
	listener->nic = nic;
	return 0;
}

int listener_open(struct transport *transport)
{
	char *name = transport->listener.name;
	int err;

	address_format((const struct sockaddr *)&transport->config->addr, name);
	err = take_address(transport);
	if (err == -EADDRINUSE)
		return log_error(-err, "cannot listen on %s: the port is in use", name);
	if (err == -ENODEV || err == -EADDRNOTAVAIL)
		return log_error(-err,
				 "cannot listen on %s: no RDMA device of this host has that address; see 'rdma link'",
				 name);
	return err ? log_error(-err, "cannot listen on %s: %s", name, strerror(-err)) : 0;
}

int listener_listen(struct transport *transport)
{
	struct listener *listener = &transport->listener;
	u8 tos = transport->config->tos;

	/* iWARP takes the traffic class from the listener, and RoCE from each queue pair. */
	if (transport->config->tos >= 0)
		rdma_set_option(listener->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos,
				sizeof(tos));
	if (rdma_listen(listener->id, BACKLOG))
		return log_error(errno, "cannot listen on %s: %m", listener->name);

	/* Registering pins the store, so start on that now. If it may not, a host will be told. */
	if (listener->nic)
		server_use_device(&transport->server, listener->nic->index);
	log_line("listening on %s through %s", listener->name,
		 listener->nic ? listener->nic->name : "every RDMA device");
	return 0;
}

void listener_close(struct transport *transport)
{
	struct listener *listener = &transport->listener;

	if (listener->id)
		rdma_destroy_id(listener->id);
	listener->id = NULL;
	listener->nic = NULL;
}

void listener_restart(struct transport *transport, const char *why)
{
	log_line("stopped listening on %s: %s; looking for a device that has the address",
		 transport->listener.name, why);
	listener_close(transport);
	transport->listener.retry_at = 0;
}

void listener_check(struct transport *transport)
{
	struct listener *listener = &transport->listener;
	struct nic *nic;
	u8 port;

	if (locate(transport, &nic, &port) || nic != listener->nic ||
	    port != listener->id->port_num)
		listener_restart(transport, "the address has left its port");
}

u64 listener_poll(struct transport *transport, u64 now)
{
	struct listener *listener = &transport->listener;

	if (listener->id)
		return U64_MAX;
	if (now < listener->retry_at)
		return listener->retry_at;
	if (!take_address(transport) && !listener_listen(transport))
		return now;
	listener_close(transport);
	listener->retry_at = now + RETRY_NS;
	return listener->retry_at;
}
