/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the control plane over RDMA. Functions that fail log why. */
#ifndef _YONDERD_TRANSPORT_H
#define _YONDERD_TRANSPORT_H

#include <rdma/rdma_cma.h>

#include "../control/server.h"
#include "worker.h"

struct transport {
	struct server server;
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener;
	struct ibv_comp_channel *completions;
	struct nic nic;
	struct locks locks;
	struct loopback loopback;
	struct workers workers;
	bool broken;
};

/* Take the address and its device, and fill in what @config says of the lock table. */
int transport_open(struct transport *transport, struct sockaddr *addr, enum locks_place place,
		   struct server_config *config);
void transport_close(struct transport *transport);

/* Serve until @stop_fd can be read. */
int transport_serve(struct transport *transport, const struct server_config *config,
		    struct store *store, int stop_fd);

/* accept.c */
void address_format(const struct sockaddr *addr, char text[YONDER_ADDR_SIZE]);
void accept_event(struct transport *transport);

#endif /* _YONDERD_TRANSPORT_H */
