// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls to the server's threads. A call is sent straight from its arena, behind
 * a header that never changes: its tag is the number of its place. Answers come
 * in any order, so they land in the lane's own buffers and are copied.
 */

#include <linux/gfp.h>

#include "fabric/lane.h"

#define HEADER_SIZE	sizeof(struct yonder_wire_call)
#define ANSWER_SIZE	(HEADER_SIZE + YONDER_WIRE_CALL_MAX)

/* The header to send follows the answer, beyond any cache line of it. */
#define HEADER_AT	ALIGN(ANSWER_SIZE, 1024)
#define BUFFER_SIZE	(HEADER_AT + HEADER_SIZE)

static_assert(YONDER_CALL_MAX == YONDER_WIRE_CALL_MAX);

static struct ib_device *device_of(struct yonder_lane *lane)
{
	return lane->qp.conn->pd->device;
}

static bool post_receive(struct yonder_lane *lane, unsigned int nr)
{
	struct ib_sge sge = { lane->calls[nr].dma, ANSWER_SIZE, lane->lkey };
	struct ib_recv_wr wr = { .wr_id = nr, .sg_list = &sge, .num_sge = 1 };
	int err = ib_post_recv(lane->qp.ib, &wr, NULL);

	return !err || yonder_conn_fail_to(lane->qp.conn, "post a receive", err);
}

static bool map_buffer(struct yonder_lane *lane, unsigned int nr)
{
	struct yonder_call *call = &lane->calls[nr];
	struct yonder_wire_call *header;

	call->buf = alloc_pages_exact(BUFFER_SIZE, GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	if (!call->buf)
		return false;
	header = call->buf + HEADER_AT;
	*header = (struct yonder_wire_call){ .tag = cpu_to_le32(nr) };

	call->dma = ib_dma_map_single(device_of(lane), call->buf, BUFFER_SIZE, DMA_BIDIRECTIONAL);
	if (!ib_dma_mapping_error(device_of(lane), call->dma))
		return true;
	free_pages_exact(call->buf, BUFFER_SIZE);
	return false;
}

/* Any call may be refused, so a lack of memory here need not fail a reconnect. */
void yonder_calls_open(struct yonder_lane *lane)
{
	while (lane->nr_calls < YONDER_WIRE_CALLS && map_buffer(lane, lane->nr_calls))
		post_receive(lane, lane->nr_calls++);
}

void yonder_calls_close(struct yonder_lane *lane)
{
	while (lane->nr_calls) {
		struct yonder_call *call = &lane->calls[--lane->nr_calls];

		ib_dma_unmap_single(device_of(lane), call->dma, BUFFER_SIZE, DMA_BIDIRECTIONAL);
		free_pages_exact(call->buf, BUFFER_SIZE);
	}
}

bool yonder_call_begin(struct yonder_lane *lane, struct yonder_chain *chain,
		       struct yonder_verb *verb, struct ib_sge *header, u64 now)
{
	struct yonder_traffic *traffic = this_cpu_ptr(lane->qp.conn->traffic);
	struct yonder_call *call;

	if (verb->len > YONDER_CALL_MAX)
		return false;
	for (call = lane->calls; call < lane->calls + lane->nr_calls; call++) {
		if (call->chain)
			continue;
		call->chain = chain;
		call->verb = verb;
		call->sent_at = now;
		chain->awaited++;
		*header = (struct ib_sge){ call->dma + HEADER_AT, HEADER_SIZE, lane->lkey };
		traffic->calls++;
		traffic->verbs++;
		traffic->bytes_written += verb->len;
		return true;
	}
	return false;
}

static struct yonder_call *call_of(struct yonder_lane *lane, const void *answer, u32 len)
{
	const struct yonder_wire_call *header = answer;
	u32 tag = le32_to_cpu(header->tag);

	if (len < HEADER_SIZE || len > ANSWER_SIZE || tag >= lane->nr_calls)
		return NULL;
	if (!lane->calls[tag].chain || len - HEADER_SIZE > lane->calls[tag].verb->reply_len)
		return NULL;
	return &lane->calls[tag];
}

struct yonder_chain *yonder_call_answered(struct yonder_lane *lane, const struct ib_wc *wc)
{
	const struct yonder_call *holder = &lane->calls[wc->wr_id];
	struct yonder_conn *conn = lane->qp.conn;
	struct yonder_chain *chain;
	struct yonder_call *call;

	ib_dma_sync_single_for_cpu(device_of(lane), holder->dma, ANSWER_SIZE, DMA_BIDIRECTIONAL);
	call = wc->opcode == IB_WC_RECV ? call_of(lane, holder->buf, wc->byte_len) : NULL;
	if (!call) {
		yonder_conn_breach(conn, "an answer fits no call");
		return NULL;
	}
	call->verb->reply_len = wc->byte_len - HEADER_SIZE;
	memcpy(call->verb->reply, holder->buf + HEADER_SIZE, call->verb->reply_len);
	this_cpu_add(conn->traffic->bytes_read, call->verb->reply_len);
	chain = call->chain;
	call->chain = NULL;

	ib_dma_sync_single_for_device(device_of(lane), holder->dma, ANSWER_SIZE, DMA_BIDIRECTIONAL);
	post_receive(lane, wc->wr_id);
	return chain;
}

bool yonder_calls_older(const struct yonder_lane *lane, u64 time)
{
	unsigned int i;

	for (i = 0; i < lane->nr_calls; i++)
		if (lane->calls[i].chain && lane->calls[i].sent_at < time)
			return true;
	return false;
}
