/* SPDX-License-Identifier: GPL-2.0-only */
/* A client of a real yonderd, on plain verbs. What cannot go wrong dies. */
#ifndef _SELFTESTS_SERVER_LINK_H
#define _SELFTESTS_SERVER_LINK_H

#include <rdma/rdma_cma.h>

#include "client.h"

struct queue {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct yonder_wire_accept answer;
	struct {
		u8 data[2 * YONDER_REDO_SLOT];
		u8 slots[YONDER_WIRE_SLOTS][YONDER_WIRE_MSG_MAX];
	} buffers __aligned(8);
};

struct link {
	struct client client;
	const char *port;
	struct queue control;
	struct queue lane;
};

/* Returns the refusal, or -ECONNREFUSED if no yonderd answered. */
int queue_connect(struct queue *queue, const char *port, const struct yonder_wire_connect *hello);

/* One verb on @len bytes of queue->buffers.data. Returns its enum ibv_wc_status. */
int queue_run(struct queue *queue, enum ibv_wr_opcode op, __le32 rkey, u64 addr, u32 len);

/* Returns what the word held. */
u64 queue_cas(struct queue *queue, __le32 rkey, u32 word, u64 old, u64 new);

struct yonder_wire_connect control_hello(void);
struct yonder_wire_connect lane_hello(const struct link *link, u32 lane);

/* The control queue pair alone, once the server listens. */
struct link *link_dial(const char *port);

/* With the handshake, and lane 0. */
struct link *link_open(const char *port, u64 id, const u8 *key);

#endif /* _SELFTESTS_SERVER_LINK_H */
