// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls to the server's threads. A message cannot be split over work requests,
 * however scattered its bytes are, so each call is copied into the buffer of its
 * place, whose number is its tag. Answers come in any order, so they land in any
 * of the lane's receive buffers and are copied too.
 *
 * Buffers are made of single pages: a host must be able to connect, and to take
 * locks, however fragmented its memory is.
 */

#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/vmalloc.h>

#include "fabric/lane.h"

struct message {
	struct yonder_wire_call header;
	union {
		u8 body[YONDER_WIRE_CALL_MAX];
		struct yonder_wire_atomic atomics[YONDER_WIRE_CALL_MAX /
						  sizeof(struct yonder_wire_atomic)];
		__le64 found[YONDER_WIRE_CALL_MAX / sizeof(__le64)];
	};
};

#define HEADER_SIZE	offsetof(struct message, body)

static_assert(YONDER_CALL_MAX == YONDER_WIRE_CALL_MAX);
static_assert(sizeof(struct message) <= YONDER_CALL_PAGES * PAGE_SIZE);
static_assert(sizeof(struct yonder_wire_call) == HEADER_SIZE);

static struct ib_device *device_of(struct yonder_lane *lane)
{
	return lane->qp.conn->pd->device;
}

/* Describe the first @len bytes of @buffer in @sges. Returns how many that takes. */
static int describe(struct yonder_lane *lane, const struct yonder_call_buffer *buffer, u32 len,
		    struct ib_sge *sges)
{
	int i;

	for (i = 0; len; len -= sges[i++].length)
		sges[i] = (struct ib_sge){ buffer->dma[i], min_t(u32, len, PAGE_SIZE), lane->lkey };
	return i;
}

static void sync_for_cpu(struct yonder_lane *lane, const struct yonder_call_buffer *buffer, u32 len)
{
	u32 at;

	for (at = 0; at < len; at += PAGE_SIZE)
		ib_dma_sync_single_for_cpu(device_of(lane), buffer->dma[at / PAGE_SIZE],
					   min_t(u32, len - at, PAGE_SIZE), buffer->direction);
}

static void sync_for_device(struct yonder_lane *lane, const struct yonder_call_buffer *buffer,
			    u32 len)
{
	u32 at;

	for (at = 0; at < len; at += PAGE_SIZE)
		ib_dma_sync_single_for_device(device_of(lane), buffer->dma[at / PAGE_SIZE],
					      min_t(u32, len - at, PAGE_SIZE), buffer->direction);
}

static bool post_receive(struct yonder_lane *lane, unsigned int nr)
{
	struct ib_sge sges[YONDER_CALL_PAGES];
	struct ib_recv_wr wr = { .wr_id = nr, .sg_list = sges };
	int err;

	wr.num_sge = describe(lane, &lane->calls[nr].receive, sizeof(struct message), sges);
	err = ib_post_recv(lane->qp.ib, &wr, NULL);
	return !err || yonder_conn_fail_to(lane->qp.conn, "post a receive", err);
}

static void free_buffer(struct yonder_lane *lane, struct yonder_call_buffer *buffer)
{
	while (buffer->nr_mapped)
		ib_dma_unmap_page(device_of(lane), buffer->dma[--buffer->nr_mapped], PAGE_SIZE,
				  buffer->direction);
	vfree(buffer->cpu);
}

static bool alloc_buffer(struct yonder_lane *lane, struct yonder_call_buffer *buffer,
			 enum dma_data_direction direction, gfp_t gfp)
{
	*buffer = (struct yonder_call_buffer){ .direction = direction };
	buffer->cpu = __vmalloc(YONDER_CALL_PAGES * PAGE_SIZE, gfp | __GFP_ZERO);
	if (!buffer->cpu)
		return false;

	while (buffer->nr_mapped < YONDER_CALL_PAGES) {
		struct page *page = vmalloc_to_page(buffer->cpu + buffer->nr_mapped * PAGE_SIZE);
		u64 dma = ib_dma_map_page(device_of(lane), page, 0, PAGE_SIZE, direction);

		if (ib_dma_mapping_error(device_of(lane), dma)) {
			free_buffer(lane, buffer);
			return false;
		}
		buffer->dma[buffer->nr_mapped++] = dma;
	}
	return true;
}

static bool alloc_call(struct yonder_lane *lane, struct yonder_call *call, gfp_t gfp)
{
	if (!alloc_buffer(lane, &call->send, DMA_TO_DEVICE, gfp))
		return false;
	if (alloc_buffer(lane, &call->receive, DMA_FROM_DEVICE, gfp))
		return true;
	free_buffer(lane, &call->send);
	return false;
}

/* Locks need one place. Swap may be waiting for this lane, so the rest take what there is. */
void yonder_calls_open(struct yonder_lane *lane)
{
	gfp_t gfp = GFP_KERNEL;

	while (lane->nr_calls < YONDER_WIRE_CALLS &&
	       alloc_call(lane, &lane->calls[lane->nr_calls], gfp)) {
		post_receive(lane, lane->nr_calls++);
		gfp |= __GFP_NORETRY | __GFP_NOWARN;
	}
}

void yonder_calls_close(struct yonder_lane *lane)
{
	lane->nr_stale = 0;
	while (lane->nr_calls) {
		struct yonder_call *call = &lane->calls[--lane->nr_calls];

		free_buffer(lane, &call->receive);
		free_buffer(lane, &call->send);
	}
}

/* An answer can overtake the completion of its SEND, until which the device has the buffer. */
static struct yonder_call *find_free_call(struct yonder_lane *lane)
{
	struct yonder_call *call;

	for (call = lane->calls; call < lane->calls + lane->nr_calls; call++)
		if (!call->chain && call->bursts <= lane->bursts_done)
			return call;
	return NULL;
}

/* Returns the length of the body. */
static u32 pack_call(struct yonder_lane *lane, struct yonder_call *call, struct message *message)
{
	const struct yonder_verb *verb = lane->verb;

	message->header.kind = cpu_to_le16(YONDER_WIRE_CALL_INDEX);
	memcpy(message->body, verb->buf, verb->len);
	call->nr_atomics = 0;
	lane->verb = verb->next;
	this_cpu_inc(lane->qp.conn->params.traffic->verbs);
	this_cpu_add(lane->qp.conn->params.traffic->bytes_written, verb->len);
	return verb->len;
}

/* Returns the length of the body. */
static u32 pack_atomics(struct yonder_lane *lane, struct yonder_call *call, struct message *message)
{
	struct yonder_verb *verb = lane->verb;
	u32 count = 0;

	message->header.kind = cpu_to_le16(YONDER_WIRE_CALL_ATOMICS);
	do {
		message->atomics[count++] = (struct yonder_wire_atomic){
			.addr = cpu_to_le64(verb->raddr),
			.compare = cpu_to_le64(verb->compare),
			.swap = cpu_to_le64(verb->swap),
			.op = cpu_to_le32(verb->op == YONDER_VERB_CAS ? YONDER_WIRE_CAS :
									YONDER_WIRE_ADD),
		};
		verb = verb->next;
	} while (verb && yonder_verb_is_atomic(verb) && count < ARRAY_SIZE(message->atomics));
	call->nr_atomics = count;
	lane->verb = verb;
	return count * sizeof(*message->atomics);
}

/* Date the call's message, which the CPU has, and hand it to the device in @wr. */
static void prepare_send(struct yonder_lane *lane, struct yonder_call *call, struct ib_send_wr *wr,
			 u64 now)
{
	struct message *message = call->send.cpu;

	message->header.clock = yonder_conn_clock(lane->qp.conn, now);
	sync_for_device(lane, &call->send, call->len);
	call->bursts = lane->bursts_posted + 1;
	lane->called_at = now;

	wr->opcode = IB_WR_SEND;
	wr->num_sge = describe(lane, &call->send, call->len, wr->sg_list);
}

static enum yonder_built build_send(struct yonder_lane *lane, struct yonder_call *call,
				    struct ib_send_wr *wr, u64 now)
{
	struct message *message = call->send.cpu;

	sync_for_cpu(lane, &call->send, sizeof(*message));
	message->header.tag = cpu_to_le16(call - lane->calls);
	if (yonder_verb_is_atomic(lane->verb))
		call->len = HEADER_SIZE + pack_atomics(lane, call, message);
	else
		call->len = HEADER_SIZE + pack_call(lane, call, message);
	prepare_send(lane, call, wr, now);
	this_cpu_inc(lane->qp.conn->params.traffic->calls);
	return YONDER_BUILT_WR;
}

struct yonder_chain *yonder_call_rebuild(struct yonder_lane *lane, struct ib_send_wr *wr, u64 now)
{
	struct yonder_call *call;

	for (call = lane->calls; call < lane->calls + lane->nr_calls; call++) {
		if (call->stale && call->bursts <= lane->bursts_done) {
			call->stale = false;
			lane->nr_stale--;
			sync_for_cpu(lane, &call->send, call->len);
			prepare_send(lane, call, wr, now);
			return call->chain;
		}
	}
	return NULL;
}

enum yonder_built yonder_call_build(struct yonder_lane *lane, struct yonder_chain *chain,
				    struct ib_send_wr *wr, u64 now)
{
	struct yonder_call *call = find_free_call(lane);
	struct yonder_verb *verb = lane->verb;

	if (call) {
		call->chain = chain;
		call->verb = verb;
		call->sent_at = now;
		call->writes = lane->writes_posted;
		chain->awaited++;
		return build_send(lane, call, wr, now);
	}
	if (verb->op == YONDER_VERB_CALL && !verb->required) {
		verb->reply_len = 0;
		lane->verb = verb->next;
		return YONDER_BUILT_NOTHING;
	}
	if (!lane->nr_calls)
		yonder_conn_fail_to(lane->qp.conn, "allocate buffers for calls", -ENOMEM);
	return YONDER_BUILT_BLOCKED;
}

/* The call that @len bytes of @message answer, or NULL if they fit none. */
static struct yonder_call *call_of(struct yonder_lane *lane, const struct message *message, u32 len)
{
	u32 tag = le16_to_cpu(message->header.tag);
	struct yonder_call *call;
	u32 room;

	if (len < HEADER_SIZE || tag >= lane->nr_calls || !lane->calls[tag].chain ||
	    lane->calls[tag].stale)
		return NULL;
	call = &lane->calls[tag];
	room = call->nr_atomics ? call->nr_atomics * sizeof(__le64) : call->verb->reply_len;
	return len - HEADER_SIZE <= room ? call : NULL;
}

static void unpack_call(struct yonder_lane *lane, struct yonder_call *call,
			const struct message *message, u32 len)
{
	call->verb->reply_len = len;
	memcpy(call->verb->reply, message->body, len);
	this_cpu_add(lane->qp.conn->params.traffic->bytes_read, len);
}

static void unpack_atomics(struct yonder_call *call, const struct message *message)
{
	struct yonder_verb *verb = call->verb;
	u32 i;

	for (i = 0; i < call->nr_atomics; i++, verb = verb->next) {
		u64 found = le64_to_cpu(message->found[i]);

		if (verb->buf)
			memcpy(verb->buf, &found, sizeof(found));
		else
			sg_copy_from_buffer(verb->sg, verb->nents, &found, sizeof(found));
	}
}

struct yonder_chain *yonder_call_answered(struct yonder_lane *lane, const struct ib_wc *wc)
{
	const struct yonder_call_buffer *receive = &lane->calls[wc->wr_id].receive;
	u32 len = min_t(u32, wc->byte_len, sizeof(struct message));
	const struct message *message = receive->cpu;
	struct yonder_conn *conn = lane->qp.conn;
	struct yonder_chain *chain;
	struct yonder_call *call;
	bool stale;

	lockdep_assert_held(&lane->lock);

	sync_for_cpu(lane, receive, len);
	call = call_of(lane, message, len);
	if (wc->opcode != IB_WC_RECV || !call) {
		yonder_conn_fail_protocol(conn, "an answer fits no call");
		return NULL;
	}
	stale = le16_to_cpu(message->header.kind) == YONDER_WIRE_CALL_STALE;
	if (!stale && len - HEADER_SIZE < call->nr_atomics * sizeof(__le64)) {
		yonder_conn_fail(conn, "the server refused the address of an atomic");
		return NULL;
	}

	chain = call->chain;
	if (unlikely(stale)) {
		yonder_conn_set_clock(conn, message->header.clock);
		call->stale = true;
		lane->nr_stale++;
		chain->awaited++;
	} else {
		if (call->nr_atomics)
			unpack_atomics(call, message);
		else
			unpack_call(lane, call, message, len - HEADER_SIZE);
		yonder_lane_flushed(lane, call->writes);
		call->chain = NULL;
	}

	sync_for_device(lane, receive, len);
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
