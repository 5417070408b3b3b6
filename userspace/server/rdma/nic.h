/* SPDX-License-Identifier: GPL-2.0-only */
/* The RDMA device, and the lock table on it. Functions that fail log why. */
#ifndef _YONDERD_NIC_H
#define _YONDERD_NIC_H

#include <infiniband/verbs.h>
#include <linux/types.h>

#define NIC_REMOTE_ACCESS \
	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/*
 * An rkey works only on a queue pair of its protection domain. Control queue
 * pairs, which anyone can connect, are in one that has no remote memory.
 */
struct nic {
	struct ibv_context *context;
	struct ibv_device_attr_ex attr;
	struct ibv_pd *control_pd;
	struct ibv_pd *store_pd;
	u8 port;
	union ibv_gid gid;	/* of the address served; zeros for any */
};

int nic_open(struct nic *nic, struct ibv_context *context, u8 port, const union ibv_gid *gid);
void nic_close(struct nic *nic);
const char *nic_name(const struct nic *nic);

/* Negative if it has none. */
int nic_numa_node(const struct nic *nic);

enum locks_place {
	LOCKS_AUTO,
	LOCKS_DEVICE,
	LOCKS_HOST,
};

/* Addressed from zero. Once made, it is touched only through the NIC. */
struct locks {
	struct ibv_mr *mr;
	struct ibv_dm *dm;	/* or NULL, and then: */
	void *memory;
	size_t size;
};

int locks_create(struct locks *locks, const struct nic *nic, enum locks_place place);
void locks_destroy(struct locks *locks);

/* A queue pair connected to itself: the server's way to the lock table. */
struct loopback {
	const struct nic *nic;
	u32 rkey;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;	/* made again after an error */
	struct ibv_mr *mr;
	u64 *words;
};

int loopback_open(struct loopback *loop, const struct nic *nic, u32 rkey);
void loopback_close(struct loopback *loop);

/* As in struct fence_ops. These two do not log. */
int loopback_read(struct loopback *loop, u32 first, u32 count, u64 *words);
int loopback_free_lock(struct loopback *loop, u32 word, u64 holder);

#endif /* _YONDERD_NIC_H */
