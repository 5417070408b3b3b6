/* SPDX-License-Identifier: GPL-2.0-only */
/* One RDMA device, from when the server first meets it until it fails or is removed. */
#ifndef _YONDERD_NIC_H
#define _YONDERD_NIC_H

#include <rdma/rdma_cma.h>
#include <linux/compiler.h>
#include <linux/types.h>

#define NIC_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/**
 * struct nic - an open RDMA device
 * @context: NULL while this entry is unused
 * @index: the control plane's number for it
 * @name: such as mlx5_0
 * @attr: its limits
 * @control_pd: for control queue pairs, which anyone can connect. It has no remote memory.
 * @store_pd: for lanes. An rkey works only on a queue pair of its protection domain.
 * @completions: of the control queue pairs
 * @anchor: an identifier that is kept only to stay on the device; see nic_put_id()
 * @sysfs_fd: its directory there, which is empty once the kernel is done with it
 * @watch_fd: readable when its node in /dev may have been deleted
 * @cqs: how many completion queues have been made on it
 * @conns: connections on it that have not been fenced
 * @failed: it is to be closed. Any thread may set this.
 * @removed: it is to be closed, because the kernel is taking it away
 * @abandoned: closing it has begun
 * @leaving: the control plane has been told to leave it
 */
struct nic {
	struct ibv_context *context;
	u32 index;
	char name[IBV_SYSFS_NAME_MAX];
	struct ibv_device_attr_ex attr;
	struct ibv_pd *control_pd;
	struct ibv_pd *store_pd;
	struct ibv_comp_channel *completions;
	struct rdma_cm_id *anchor;
	int sysfs_fd;
	int watch_fd;
	u32 cqs;
	u32 conns;
	bool failed;
	bool removed;
	bool abandoned;
	bool leaving;
};

static inline bool nic_has_failed(const struct nic *nic)
{
	return READ_ONCE(nic->failed) || nic->removed;
}

/* Logs why it fails. */
int nic_open(struct nic *nic, struct ibv_context *context, u32 index);
void nic_close(struct nic *nic);

/* Take over an identifier on the device that is no longer needed, and does not listen. */
void nic_put_id(struct nic *nic, struct rdma_cm_id *id);

/* Call when @nic->watch_fd is readable. Sets @nic->removed if the device's node has gone. */
void nic_check_node(struct nic *nic);

/*
 * Whether the device has let go of a queue pair or of memory, given what the verb that
 * destroys it returned. If not the device has failed, and the verb is to be tried again.
 */
bool nic_has_released(struct nic *nic, int err);

/* Create a completion channel whose reads never block. */
struct ibv_comp_channel *nic_create_channel(const struct nic *nic);
void nic_destroy_channel(struct ibv_comp_channel *channel);

/* Create a completion queue on the device's next vector. Only for the control thread. */
struct ibv_cq *nic_create_cq(struct nic *nic, u32 size, void *context,
			     struct ibv_comp_channel *channel);

/* The NUMA node of @device; negative if it has none. */
int device_numa_node(const struct ibv_device *device);

#endif /* _YONDERD_NIC_H */
