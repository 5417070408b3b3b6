/* SPDX-License-Identifier: GPL-2.0-only */
/* The lock table of a server whose clients take locks by the NIC's atomics. */
#ifndef _YONDERD_LOCKS_H
#define _YONDERD_LOCKS_H

#include "rdma/nic.h"

enum locks_place {
	LOCKS_AUTO,
	LOCKS_DEVICE,
	LOCKS_HOST,
};

/* What the loopback prefers: the port and addresses that a client uses. Zeros mean any. */
struct loopback_path {
	u8 port;
	__be16 pkey;
	union ibv_gid gid;
};

/* A queue pair connected to itself: the server's way to the lock table. */
struct loopback {
	const struct nic *nic;
	struct loopback_path path;
	u32 rkey;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;	/* made again after an error */
	struct ibv_mr *mr;
	u64 *words;
};

/* The lock table, addressed from zero. Once made, it is touched only through the NIC. */
struct locks {
	struct nic *nic;	/* NULL while there is no table */
	struct ibv_mr *mr;
	struct ibv_dm *dm;	/* or NULL, and then: */
	void *memory;
	size_t size;
	struct loopback loopback;
};

/* Make a table and test it. Logs why it fails. */
int locks_open(struct locks *locks, struct nic *nic, const struct loopback_path *path,
	       enum locks_place place);
void locks_close(struct locks *locks);

/* Whether any device of this host can hold a table. Logs why each cannot. */
int locks_probe(enum locks_place place);

/* Fails unless atomics on the table's first word, which must be free, do what they should. */
int loopback_open(struct loopback *loop, const struct nic *nic, const struct loopback_path *path,
		  u32 rkey);
void loopback_close(struct loopback *loop);

/* As in struct server_ops. They block while the port is silent. One thread at a time. */
int loopback_read(struct loopback *loop, u32 first, u32 count, u64 *words);
int loopback_free_lock(struct loopback *loop, u32 word, u64 holder);

#endif /* _YONDERD_LOCKS_H */
