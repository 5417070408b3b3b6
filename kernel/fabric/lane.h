/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A lane is one data queue pair with a completion queue of its own.
 *
 * Chains wait in the backlog and leave it in order, in bursts: as many work
 * requests as fit the send queue, behind one doorbell, the last one signalled.
 * Most chains are one burst. Whoever finds a completion ends its chain, and
 * lets more of the backlog in: a polling waiter, the interrupt, or the
 * heartbeat. That happens under the lane's lock. Mapping a chain comes before the
 * lock, and unmapping and handing it back after, all in one RCU read section.
 */
#ifndef _YONDER_FABRIC_LANE_H
#define _YONDER_FABRIC_LANE_H

#include <linux/irq_poll.h>
#include <yonder/wire/call.h>

#include "fabric/private.h"

#define YONDER_LANE_DEPTH	512
#define YONDER_BURST_MAX	(YONDER_LANE_DEPTH / 2)
#define YONDER_INLINE_MAX	256	/* a bucket; beyond that, a fetch beats the CPU's copy */
#define YONDER_SGE_MAX		16
#define YONDER_POLL_BATCH	8

union yonder_send_wr {
	struct ib_send_wr send;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
};

/* What came of the next verb in the backlog. */
enum yonder_built {
	YONDER_BUILT_WR,
	YONDER_BUILT_NOTHING,	/* a call was refused */
	YONDER_BUILT_BLOCKED,	/* it has to wait for a call's place, or for bounce buffers */
};

struct yonder_burst {
	struct yonder_chain *chain;
	u64 writes;		/* the lane's writes_posted at its end */
	u64 flushes;		/* the lane's writes_posted at its last READ or atomic; or zero */
	u64 bounces;		/* the lane's bounces_mapped at its end */
	u32 count;
};

/* A piece of a work request, mapped for as long as that is in the send queue. */
struct yonder_bounce {
	dma_addr_t dma;
	u32 len;
	enum dma_data_direction direction;
};

/* A lane's large arrays, which are freed with its queue pair. */
struct yonder_lane_space {
	union yonder_send_wr wrs[YONDER_BURST_MAX];
	struct ib_sge sges[YONDER_BURST_MAX + YONDER_SGE_MAX];
	struct ib_wc wcs[YONDER_POLL_BATCH];
	struct yonder_burst bursts[YONDER_LANE_DEPTH];
	struct yonder_bounce bounces[YONDER_LANE_DEPTH];
};

#define YONDER_CALL_PAGES	DIV_ROUND_UP(YONDER_CALL_MAX, PAGE_SIZE)

/* Holds a call or an answer with its header. Each page is mapped for the device on its own. */
struct yonder_call_buffer {
	void *cpu;
	enum dma_data_direction direction;
	u32 nr_mapped;
	u64 dma[YONDER_CALL_PAGES];
};

/* A place for one call under way. */
struct yonder_call {
	struct yonder_chain *chain;	/* whose call awaits its answer, or NULL */
	struct yonder_verb *verb;	/* the call, or the first of the atomics that it carries */
	u32 nr_atomics;			/* that it carries, or zero */
	u32 len;			/* of its message */
	bool stale;			/* the server found it too old, so it is to be sent again */
	u64 sent_at;			/* when it was first posted */
	u64 writes;			/* the WRITEs posted before it, which its answer flushes */
	u64 bursts;			/* the lane's bursts_done once the SEND has completed */
	struct yonder_call_buffer send;
	struct yonder_call_buffer receive;	/* takes the answer to any of the lane's calls */
};

struct yonder_lane {
	spinlock_t lock;		/* guards all that changes; taken with bottom halves off */
	bool open;			/* the queues may be used */
	bool unflushed;			/* see yonder_lane_unflushed(); read without the lock */
	u32 room;			/* free places in the send queue */
	u32 listeners;			/* chains that nobody polls for */
	u32 round_trip_ns;		/* a moving average; read without the lock */
	u64 progress_at;		/* when the lane last moved, if it has work */
	struct list_head backlog;	/* chains of which something is yet to be posted */
	struct list_head in_flight;	/* chains that are all posted, and have not ended */
	struct yonder_verb *verb;	/* next in the backlog's first chain; NULL at its start */
	u32 offset;			/* how much of @verb has been posted */
	struct scatterlist *sg;		/* where @offset is, if @verb has a scatterlist */
	u64 bursts_posted;		/* the head of the ring of bursts in @space */
	u64 bursts_done;		/* its tail: how many have completed */
	u64 writes_posted;
	u64 writes_done;		/* WRITEs that have completed */
	u64 writes_flushed;		/* WRITEs known to be visible, which may be more */
	u64 bounces_mapped;		/* the head of the ring of bounces in @space */
	u64 bounces_done;		/* its tail: how many have been unmapped again */
	u32 bounced_bytes;		/* the size of those that are mapped */

	u32 lkey;			/* for all local memory */
	u32 max_sge;			/* of a work request */
	struct yonder_lane_space *space;
	struct ib_cq *cq;		/* for both directions */
	struct yonder_qp qp;
	struct irq_poll irq_poll;	/* takes the interrupt on to softirq */
	u32 nr_calls;			/* how many of @calls are set up */
	u32 nr_stale;			/* how many of @calls are stale */
	u64 called_at;			/* when a call was last posted, or posted again */
	struct yonder_call calls[YONDER_WIRE_CALLS];
} ____cacheline_aligned_in_smp;

/* In a chain's flags. */
#define YONDER_CHAIN_SENT	BIT(0)	/* some of it has reached the device */
#define YONDER_CHAIN_MAPPED	BIT(1)	/* its buffers need unmapping or syncing */
#define YONDER_CHAIN_LISTENING	BIT(2)
#define YONDER_CHAIN_ENDED	BIT(3)

static inline struct yonder_lane *yonder_chain_lane(const struct yonder_chain *chain)
{
	return &container_of(chain->link, struct yonder_conn, link)->lanes[chain->lane];
}

static inline bool yonder_verb_is_atomic(const struct yonder_verb *verb)
{
	return verb->op == YONDER_VERB_CAS || verb->op == YONDER_VERB_ADD;
}

static inline enum dma_data_direction yonder_verb_direction(const struct yonder_verb *verb)
{
	return verb->op == YONDER_VERB_WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

/* Whether @verb travels in a message, so that the device never sees its buffers. */
static inline bool yonder_verb_is_call(const struct yonder_link *link,
				       const struct yonder_verb *verb)
{
	return verb->op == YONDER_VERB_CALL || (link->served_locks && yonder_verb_is_atomic(verb));
}

/* The first @writes WRITEs of @lane are visible to all. */
static inline void yonder_lane_flushed(struct yonder_lane *lane, u64 writes)
{
	lane->writes_flushed = max(lane->writes_flushed, writes);
	WRITE_ONCE(lane->unflushed, lane->writes_done > lane->writes_flushed);
}

/* lane.c */
void yonder_lane_init(struct yonder_lane *lane);
bool yonder_lane_open(struct yonder_conn *conn, unsigned int nr, const u8 *token);
void yonder_lane_close(struct yonder_lane *lane);

/* Take what has completed, unless another CPU has the lane. True if it is seen to be idle. */
bool yonder_lane_poll(struct yonder_lane *lane);

/* Have @chain end with no more polling. */
void yonder_lane_listen(struct yonder_lane *lane, struct yonder_chain *chain);

/* Fail the connection if the lane has been stuck for @ms. */
void yonder_lane_watch(struct yonder_lane *lane, u32 ms);

/* burst.c: from verbs to work requests */
int yonder_chain_map(struct yonder_conn *conn, struct yonder_chain *chain);

/* Take back the buffers of the verbs of @chain that come before @end, which may be NULL. */
void yonder_chain_unmap(struct yonder_conn *conn, struct yonder_chain *chain,
			const struct yonder_verb *end);

/*
 * Post what fits of @chain, the first in the backlog. Returns zero if that was the last
 * of it; -EAGAIN if more may fit; -EBUSY if the rest has to wait; or, only during the
 * self-test, -EOPNOTSUPP if the device would not take it.
 */
int yonder_burst_post(struct yonder_lane *lane, struct yonder_chain *chain, u64 now);

/* Post a stale call again, on a lane with room. False if none is ready for that. */
bool yonder_burst_resend(struct yonder_lane *lane, u64 now);

/* bounce.c */

/* Map as much of the lane's current verb as @wr has entries for, and move on; or nothing. */
bool yonder_bounce_gather(struct yonder_lane *lane, struct yonder_arena *arena,
			  struct ib_send_wr *wr);

/* Unmap the oldest pieces, until @end of them have been unmapped in all. */
void yonder_bounces_unmap(struct yonder_lane *lane, u64 end);

/* call.c */
void yonder_calls_open(struct yonder_lane *lane);
void yonder_calls_close(struct yonder_lane *lane);

/* Make @wr of the lane's current verb and the atomics that go with it, and move on. */
enum yonder_built yonder_call_build(struct yonder_lane *lane, struct yonder_chain *chain,
				    struct ib_send_wr *wr, u64 now);

/* Make @wr of a stale call whose SEND has completed, and return its chain; or NULL. */
struct yonder_chain *yonder_call_rebuild(struct yonder_lane *lane, struct ib_send_wr *wr, u64 now);

/* The chain that an answer was for, or NULL if the connection has failed over it. */
struct yonder_chain *yonder_call_answered(struct yonder_lane *lane, const struct ib_wc *wc);
bool yonder_calls_older(const struct yonder_lane *lane, u64 time);

/* wait.c: put a chain on its waiter's list, and hand it back. Both need interrupts on. */
void yonder_waiter_add(struct yonder_chain *chain);
void yonder_waiter_deliver(struct yonder_chain *chain);

#endif /* _YONDER_FABRIC_LANE_H */
