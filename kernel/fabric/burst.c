// SPDX-License-Identifier: GPL-2.0-only
/* From verbs to work requests: their DMA addresses, their layout, the doorbell. */

#include <linux/scatterlist.h>

#include "base/trace.h"
#include "fabric/arena.h"
#include "fabric/lane.h"

void yonder_chain_unmap(struct yonder_conn *conn, struct yonder_chain *chain,
			const struct yonder_verb *end)
{
	struct yonder_verb *verb;

	for (verb = chain->first; verb != end; verb = verb->next) {
		enum dma_data_direction direction = yonder_verb_direction(verb);

		if (yonder_verb_is_call(&conn->link, verb))
			continue;
		if (!verb->buf && !conn->bounces)
			ib_dma_unmap_sg(conn->pd->device, verb->sg, verb->nents, direction);
		else if (verb->buf && direction == DMA_FROM_DEVICE &&
			 yonder_arena_needs_sync(chain->arena, conn->slot))
			yonder_arena_sync_for_cpu(chain->arena, conn->slot, verb->buf, verb->len);
	}
}

static bool in_arena(const struct yonder_arena *arena, const struct yonder_verb *verb)
{
	return arena && verb->len <= arena->size &&
	       (size_t)(verb->buf - arena->base) <= arena->size - verb->len;
}

static int map_verb(struct yonder_conn *conn, struct yonder_chain *chain, struct yonder_verb *verb)
{
	if (yonder_verb_is_call(&conn->link, verb))
		return WARN_ON_ONCE(verb->len > YONDER_CALL_MAX) ? -EINVAL : 0;
	if (!verb->buf) {
		if (conn->bounces)
			return 0;
		if (!ib_dma_map_sg(conn->pd->device, verb->sg, verb->nents,
				   yonder_verb_direction(verb)))
			return -ENOMEM;
		chain->flags |= YONDER_CHAIN_MAPPED;
		return 0;
	}
	/* A device would follow a stray address without complaint. */
	if (WARN_ON_ONCE(!in_arena(chain->arena, verb)))
		return -EINVAL;
	if (unlikely(yonder_arena_needs_sync(chain->arena, conn->slot))) {
		yonder_arena_sync_for_device(chain->arena, conn->slot, verb->buf, verb->len);
		chain->flags |= YONDER_CHAIN_MAPPED;
	}
	return 0;
}

/* Hand the buffers to the device, and count them. */
int yonder_chain_map(struct yonder_conn *conn, struct yonder_chain *chain)
{
	struct yonder_traffic *traffic = this_cpu_ptr(conn->params.traffic);
	struct yonder_verb *verb;
	int err;

	for (verb = chain->first; verb; verb = verb->next) {
		err = map_verb(conn, chain, verb);
		if (unlikely(err)) {
			yonder_chain_unmap(conn, chain, verb);
			chain->flags &= ~YONDER_CHAIN_MAPPED;
			return err;
		}
		trace_yonder_verb(conn->link.id, chain->lane, verb->op, verb->raddr, verb->len);
		if (verb->op == YONDER_VERB_CALL)
			continue;
		traffic->verbs++;
		if (verb->op == YONDER_VERB_READ)
			traffic->bytes_read += verb->len;
		else if (verb->op == YONDER_VERB_WRITE)
			traffic->bytes_written += verb->len;
	}
	traffic->chains++;
	return 0;
}

/* Add to @wr as much of the lane's current verb as it has entries for, unless it must wait. */
static bool gather(struct yonder_lane *lane, struct yonder_arena *arena, struct ib_send_wr *wr)
{
	const struct yonder_verb *verb = lane->verb;

	if (unlikely(lane->qp.conn->bounces))
		return yonder_bounce_gather(lane, arena, wr);
	if (!verb->buf && !lane->offset)
		lane->sg = verb->sg;

	while (lane->offset < verb->len && wr->num_sge < lane->max_sge) {
		struct ib_sge *sge = &wr->sg_list[wr->num_sge++];

		sge->lkey = lane->lkey;
		sge->length = verb->len - lane->offset;
		if (verb->buf) {
			sge->addr = yonder_arena_dma(arena, lane->qp.conn->slot,
						     verb->buf + lane->offset, &sge->length);
		} else {
			sge->addr = sg_dma_address(lane->sg);
			sge->length = min(sge->length, sg_dma_len(lane->sg));
			lane->sg = sg_next(lane->sg);
		}
		lane->offset += sge->length;
	}
	return true;
}

/* The CPU puts the bytes in the send queue, which saves the device a fetch. */
static void put_inline(struct yonder_lane *lane, struct ib_send_wr *wr)
{
	wr->sg_list[wr->num_sge++] = (struct ib_sge){
		.addr = (uintptr_t)lane->verb->buf,
		.length = lane->verb->len,
		.lkey = lane->lkey,
	};
	wr->send_flags |= IB_SEND_INLINE;
	lane->offset = lane->verb->len;
}

static bool goes_inline(const struct yonder_lane *lane, const struct yonder_verb *verb)
{
	return verb->op == YONDER_VERB_WRITE && verb->buf && verb->len &&
	       verb->len <= lane->qp.conn->max_inline;
}

static void set_rdma_wr(struct ib_rdma_wr *rdma, const struct yonder_verb *verb, u32 offset)
{
	rdma->wr.opcode = verb->op == YONDER_VERB_WRITE ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ;
	rdma->remote_addr = verb->raddr + offset;
	rdma->rkey = verb->rkey;
}

static void set_atomic_wr(struct ib_atomic_wr *atomic, const struct yonder_verb *verb)
{
	bool cas = verb->op == YONDER_VERB_CAS;

	*atomic = (struct ib_atomic_wr){
		.wr = atomic->wr,
		.remote_addr = verb->raddr,
		.compare_add = cas ? verb->compare : verb->swap,
		.swap = cas ? verb->swap : 0,
		.rkey = verb->rkey,
	};
	atomic->wr.opcode = cas ? IB_WR_ATOMIC_CMP_AND_SWP : IB_WR_ATOMIC_FETCH_AND_ADD;
}

/* Make @wr of the next piece of the lane's current verb, and move on. */
static enum yonder_built build_wr(struct yonder_lane *lane, struct yonder_burst *burst,
				  union yonder_send_wr *wr, u64 now)
{
	const struct yonder_verb *verb = lane->verb;
	struct yonder_chain *chain = burst->chain;

	if (yonder_verb_is_call(chain->link, verb))
		return yonder_call_build(lane, chain, &wr->send, now);

	if (yonder_verb_is_atomic(verb))
		set_atomic_wr(&wr->atomic, verb);
	else
		set_rdma_wr(&wr->rdma, verb, lane->offset);
	if (goes_inline(lane, verb))
		put_inline(lane, &wr->send);
	else if (!gather(lane, chain->arena, &wr->send))
		return YONDER_BUILT_BLOCKED;

	if (verb->op == YONDER_VERB_WRITE)
		lane->writes_posted++;
	else
		burst->flushes = lane->writes_posted;
	if (lane->offset == verb->len) {
		lane->verb = verb->next;
		lane->offset = 0;
	}
	return YONDER_BUILT_WR;
}

static void build_burst(struct yonder_lane *lane, struct yonder_burst *burst, u64 now)
{
	struct yonder_lane_space *space = lane->space;
	u32 most = min_t(u32, lane->room, YONDER_BURST_MAX);
	u32 sges = 0;

	while (lane->verb && burst->count < most && sges <= YONDER_BURST_MAX) {
		union yonder_send_wr *wr = &space->wrs[burst->count];
		enum yonder_built built;

		wr->send = (struct ib_send_wr){
			.next = &wr[1].send,
			.sg_list = &space->sges[sges],
		};
		built = build_wr(lane, burst, wr, now);
		if (built == YONDER_BUILT_BLOCKED)
			break;
		if (built == YONDER_BUILT_WR) {
			burst->count++;
			sges += wr->send.num_sge;
		}
	}
}

/* Post the work requests that have been built for @burst. */
static int send_burst(struct yonder_lane *lane, struct yonder_burst *burst)
{
	struct ib_send_wr *last = &lane->space->wrs[burst->count - 1].send;
	int err;

	last->next = NULL;
	last->send_flags |= IB_SEND_SIGNALED;
	err = ib_post_send(lane->qp.ib, &lane->space->wrs[0].send, NULL);
	/* The self-test posts one work request at a time, so nothing has been sent. */
	if (unlikely(err) && !yonder_conn_ready(lane->qp.conn))
		return -EOPNOTSUPP;

	burst->writes = lane->writes_posted;
	burst->bounces = lane->bounces_mapped;
	lane->bursts_posted++;
	lane->room -= burst->count;
	burst->chain->awaited++;
	burst->chain->flags |= YONDER_CHAIN_SENT;
	if (unlikely(err)) {
		/* Those before the refused one are under way, and none is signalled. */
		yonder_conn_fail_to(lane->qp.conn, "post a verb", err);
		return -EBUSY;
	}
	return 0;
}

static struct yonder_burst *next_burst(struct yonder_lane *lane)
{
	return &lane->space->bursts[lane->bursts_posted % YONDER_LANE_DEPTH];
}

bool yonder_burst_resend(struct yonder_lane *lane, u64 now)
{
	struct ib_send_wr *wr = &lane->space->wrs[0].send;
	struct yonder_burst *burst = next_burst(lane);

	lockdep_assert_held(&lane->lock);

	*wr = (struct ib_send_wr){ .sg_list = lane->space->sges };
	*burst = (struct yonder_burst){ .chain = yonder_call_rebuild(lane, wr, now), .count = 1 };
	return burst->chain && !send_burst(lane, burst);
}

int yonder_burst_post(struct yonder_lane *lane, struct yonder_chain *chain, u64 now)
{
	struct yonder_burst *burst = next_burst(lane);
	int err;

	lockdep_assert_held(&lane->lock);

	if (!lane->verb)
		lane->verb = chain->first;
	*burst = (struct yonder_burst){ .chain = chain };
	build_burst(lane, burst, now);
	if (!burst->count)
		return lane->verb ? -EBUSY : 0;

	err = send_burst(lane, burst);
	if (err)
		return err;
	return lane->verb ? -EAGAIN : 0;
}
