/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the control plane over RDMA. Functions that fail log why. */
#ifndef _YONDERD_TRANSPORT_H
#define _YONDERD_TRANSPORT_H

#include <semaphore.h>

#include "control/server.h"
#include "rdma/locks.h"
#include "rdma/worker.h"

struct transport_config {
	struct sockaddr_storage addr;
	enum locks_place locks;
	int tos;			/* negative: as each client has it */
};

struct listener {
	struct rdma_cm_id *id;		/* NULL while no device has the address */
	struct nic *nic;		/* NULL for a wildcard, which listens on every device */
	u64 retry_at;
	char name[YONDER_ADDR_SIZE];
};

/* The thread behind one of the control plane's workqueues. */
struct work_thread {
	pthread_t thread;
	sem_t started;
	struct workqueue *queue;
	bool stopping;
};

struct transport {
	struct server server;
	const struct transport_config *config;
	struct server_config *server_config;
	struct rdma_event_channel *events;
	bool serving;			/* it is neither starting nor closing down */
	int wake_fd;			/* an eventfd, for the transport's other threads */
	struct listener listener;
	struct nic nics[SERVER_DEVICES_MAX];
	struct locks locks;
	struct workers workers;
	struct work_thread work_threads[WORKQUEUES];
};

/* The first open device from @index on, or NULL. */
static inline struct nic *next_nic(struct transport *transport, u32 index)
{
	for (; index < SERVER_DEVICES_MAX; index++)
		if (transport->nics[index].context)
			return &transport->nics[index];
	return NULL;
}

/* The body may close @nic. */
#define for_each_nic(nic, transport) \
	for (struct nic *nic = next_nic(transport, 0); nic; \
	     nic = next_nic(transport, nic->index + 1))

/* Take the address. What @server_config says of a NIC's lock table is kept up to date. */
int transport_open(struct transport *transport, const struct transport_config *config,
		   struct server_config *server_config);
void transport_close(struct transport *transport);

/* The NUMA node of the devices that clients may come through. Negative if none, or several. */
int transport_numa_node(const struct transport *transport);

/* Serve until @stop_fd can be read. */
int transport_serve(struct transport *transport, struct store *store, int stop_fd);

/* accept.c */
void address_format(const struct sockaddr *addr, char text[YONDER_ADDR_SIZE]);
void accept_event(struct transport *transport);

/* listener.c */

/* Take the address, and open the device that has it, if it is no wildcard. */
int listener_open(struct transport *transport);
int listener_listen(struct transport *transport);
void listener_close(struct transport *transport);

/* Stop listening, and start again once some device has the address. */
void listener_restart(struct transport *transport, const char *why);

/* Restart if the address is no longer where the listener is. */
void listener_check(struct transport *transport);

/* Listen again if that is due. Returns when to call again. */
u64 listener_poll(struct transport *transport, u64 now);

/* devices.c */

/* The open device that @id is on, or NULL. */
struct nic *device_find(struct transport *transport, const struct rdma_cm_id *id);

/* Find or open @id's device. It stays open only while @id, or one given to nic_put_id(), lasts. */
struct nic *device_get(struct transport *transport, const struct rdma_cm_id *id);

/*
 * With locks by the NIC's atomics, have the lock table on @nic, where @id has come.
 * -EBUSY if hosts are using it on another device, and -EAGAIN while it leaves one.
 */
int device_take_locks(struct transport *transport, struct nic *nic, const struct rdma_cm_id *id);

/* Call when the device has an asynchronous event. */
void device_event(struct transport *transport, struct nic *nic);

/* Leave the devices that have failed, and close them. Returns whether to poll the server again. */
bool devices_poll(struct transport *transport);

#endif /* _YONDERD_TRANSPORT_H */
