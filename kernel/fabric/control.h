/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The control queue pair: requests, notices and heartbeats. Messages are taken
 * in softirq and heartbeats sent from a timer, so neither waits for a worker.
 * Every buffer is there from the start.
 */
#ifndef _YONDER_FABRIC_CONTROL_H
#define _YONDER_FABRIC_CONTROL_H

#include <linux/timer.h>
#include <linux/workqueue.h>

#include "fabric/qp.h"

/* The place of one request, which is taken until its SEND has completed and its reply has come. */
struct yonder_rpc_slot {
	struct ib_cqe cqe;
	struct yonder_rpc *rpc;		/* NULL if nobody waits */
	u64 tag;
	u8 op;
	bool sending;
	bool unanswered;
};

/* A notice stays in its buffer until the work item is done. */
struct yonder_receive {
	struct ib_cqe cqe;
	struct work_struct work;
	struct yonder_conn *conn;
	struct yonder_wire_header header;
	u32 len;
};

struct yonder_control {
	struct yonder_qp qp;
	struct ib_cq *cq;
	struct yonder_arena *arena;
	struct timer_list timer;

	spinlock_t lock;		/* guards the rest, and posting */
	unsigned int notices;		/* not yet acked */
	u64 next_tag;
	u32 news;			/* read without the lock */

	/* Acks and beats go through a ring of headers. */
	struct ib_cqe short_cqe;
	unsigned int shorts_posted;
	unsigned int shorts_done;

	u64 beats;
	u64 echoes;
	u64 beat_sent_at[YONDER_WIRE_BEATS];
	u32 beat_gaps[YONDER_WIRE_BEATS];	/* yonder_clock_gaps() at those times */

	struct yonder_rpc_slot slots[YONDER_WIRE_REQUESTS];
	struct yonder_receive receives[YONDER_WIRE_SLOTS];
};

void yonder_control_init(struct yonder_conn *conn);
bool yonder_control_connect(struct yonder_conn *conn);

/* Allocate the buffers and post the receives, once the arenas are mapped on the device. */
bool yonder_control_start(struct yonder_conn *conn);
void yonder_control_start_beats(struct yonder_conn *conn);

/* Once @conn has failed: yonder_control_stop() waits for no callback, and _free() does. */
void yonder_control_stop(struct yonder_conn *conn);
void yonder_control_free(struct yonder_conn *conn);

#endif /* _YONDER_FABRIC_CONTROL_H */
