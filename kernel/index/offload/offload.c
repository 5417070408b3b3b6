// SPDX-License-Identifier: GPL-2.0-only
#include "index/engine/op.h"

#define SHORT_COPY	128

static void queue_add(struct yonder_offload_queue *queue, struct yonder_offload_req *req)
{
	req->next = NULL;
	if (queue->first)
		queue->last->next = req;
	else
		queue->first = req;
	queue->last = req;
}

/* Empty @queue, and go through what it had. Each request may be added to any queue meanwhile. */
#define queue_drain(req, ahead, queue)						\
	for (req = (queue)->first, (queue)->first = NULL;			\
	     req && (ahead = req->next, true); req = ahead)

static void req_emit(struct yonder_index_op *op, struct yonder_index_io *io,
		     struct yonder_offload_req *req, const struct yonder_target *target, u32 lane)
{
	io->op = op;
	io->segment = target->segment;
	op->inflight++;
	req->io = io;
	req->link = target->link;
	req->lane = lane;
	req->wire.addr = cpu_to_le64(target->addr);
}

void yonder_emit_offload(struct yonder_index_op *op, struct yonder_index_io *io,
			 struct yonder_offload_req *req, const struct yonder_target *target,
			 u32 lane)
{
	struct yonder_batch *batch = op->batch;

	req_emit(op, io, req, target, lane);
	if (!req->into) {
		req->into = io->verb.buf;
		req->room = io->verb.len;
	}
	queue_add(&batch->offloads, req);
	batch->nr_offloads++;
	batch->counters[YONDER_STAT_OFFLOADABLE]++;
}

void yonder_emit_call(struct yonder_index_op *op, u8 words, u32 lane)
{
	struct yonder_offload_req *req = &op->offload;

	req_emit(op, yonder_io_take(op), req, &op->target, lane);
	req->required = true;
	if (words) {
		req->wire.flags |= YONDER_CALL_F_LOCK;
		req->lock = (struct yonder_lock_req){
			.group = cpu_to_le32(op->target.group),
			.ticket = op->lock.ticket,
			.words = words,
		};
	}
	if (req->wire.kind == YONDER_CALL_UNLOCK || req->wire.kind == YONDER_CALL_STORE)
		queue_add(&op->batch->unlocks, req);
	else
		queue_add(&op->batch->required, req);
}

static u32 lock_len(const struct yonder_offload_req *req)
{
	return req->wire.flags & YONDER_CALL_F_LOCK ? sizeof(req->lock) : 0;
}

static void req_as_read(struct yonder_batch *batch, struct yonder_offload_req *req)
{
	req->sent = false;
	yonder_io_queue(batch, req->io, req->link, req->lane);
}

static u32 req_size(const struct yonder_offload_req *req)
{
	return sizeof(req->wire) + lock_len(req) + req->key.len + req->aux.len;
}

static void msg_open(struct yonder_batch *batch, struct yonder_offload_msg *msg,
		     const struct yonder_offload_req *req)
{
	const struct yonder_tree *tree = batch->tree;

	*(struct yonder_call_header *)msg->request = (struct yonder_call_header){
		.seed = cpu_to_le64(tree->fmt.seed),
		.room = cpu_to_le16(yonder_call_size(&tree->fmt)),
		.format = YONDER_INDEX_FORMAT,
		.node_shift = tree->fmt.node_shift,
	};
	msg->io.verb = (struct yonder_verb){
		.op = YONDER_VERB_CALL,
		.buf = msg->request,
		.len = sizeof(struct yonder_call_header),
		.reply = msg->request,
		.reply_len = yonder_call_size(&tree->fmt),
	};
	msg->link = req->link;
	msg->lane = req->lane == YONDER_ANY_LANE ? yonder_link_lane(req->link) : req->lane;
	msg->expected = 0;
	msg->filling = true;
}

static bool msg_goes_there(const struct yonder_offload_msg *msg,
			   const struct yonder_offload_req *req)
{
	return msg->link == req->link &&
	       (msg->lane == req->lane || req->lane == YONDER_ANY_LANE);
}

/* The message that @req can join, or NULL. */
static __always_inline struct yonder_offload_msg *msg_for(struct yonder_batch *batch,
							  const struct yonder_offload_req *req)
{
	u32 size = yonder_call_size(&batch->tree->fmt);
	struct yonder_offload_msg *msg, *unused = NULL;

	for (msg = batch->msgs; msg < batch->msgs + batch->nr_msgs; msg++) {
		if (!msg->reqs.first)
			unused = unused ?: msg;
		else if (msg->filling && msg_goes_there(msg, req) &&
			 msg->io.verb.len + req_size(req) <= size &&
			 msg->expected + sizeof(struct yonder_call_answer) + req->expected <= size)
			return msg;
	}
	if (unused)
		msg_open(batch, unused, req);
	return unused;
}

static __always_inline u8 *pack(u8 *pos, const void *bytes, u32 len)
{
	if (likely(len <= SHORT_COPY))
		yonder_copy_short(pos, bytes, len);
	else
		memcpy(pos, bytes, len);
	return pos + len;
}

static __always_inline void msg_add(struct yonder_offload_msg *msg, struct yonder_offload_req *req)
{
	struct yonder_call_header *header = (struct yonder_call_header *)msg->request;
	u8 *pos = msg->request + msg->io.verb.len;

	req->wire.key_len = cpu_to_le16(req->key.len);
	req->wire.aux_len = cpu_to_le16(req->aux.len);
	pos = pack(pos, &req->wire, sizeof(req->wire));
	if (lock_len(req))
		pos = pack(pos, &req->lock, sizeof(req->lock));
	pos = pack(pos, req->key.data, req->key.len);
	pos = pack(pos, req->aux.data, req->aux.len);

	header->count = cpu_to_le16(le16_to_cpu(header->count) + 1);
	msg->io.verb.len = pos - msg->request;
	msg->expected += sizeof(struct yonder_call_answer) + req->expected;
	msg->io.verb.required |= req->required;
	req->sent = true;
	queue_add(&msg->reqs, req);
}

static enum yonder_offload_work req_work(const struct yonder_offload_req *req)
{
	return req->wire.kind >= YONDER_CALL_SCAN ? YONDER_WORK_SCANS : YONDER_WORK_GETS;
}

/* The first to ask chooses for the whole round. */
static bool offload_choose(struct yonder_batch *batch, enum yonder_offload_work work)
{
	unsigned int policy = READ_ONCE(batch->tree->host->offload);

	if (policy != YONDER_OFFLOAD_AUTO)
		return policy == YONDER_OFFLOAD_ALWAYS;
	/* An earlier round's choice is open if its writes are half done, or a server is slow. */
	if (batch->choice.estimate)
		return batch->chosen && batch->choice.call;

	yonder_offload_choose(&batch->tree->offload_policy, &batch->choice, work,
			      batch->nr_offloads, batch->now);
	batch->chosen = true;
	batch->nr_declined = 0;
	return batch->choice.call;
}

bool yonder_offload_writes(struct yonder_batch *batch)
{
	return offload_choose(batch, YONDER_WORK_WRITES);
}

static __always_inline bool req_pack(struct yonder_batch *batch, struct yonder_offload_req *req)
{
	struct yonder_offload_msg *msg = msg_for(batch, req);

	if (msg)
		msg_add(msg, req);
	return msg;
}

/* Those that find no message wait for a later round. */
static void pack_required(struct yonder_batch *batch, struct yonder_offload_queue *queue)
{
	struct yonder_offload_req *req, *ahead;

	queue_drain(req, ahead, queue)
		if (!req_pack(batch, req))
			queue_add(queue, req);
}

static void pack_offloads(struct yonder_batch *batch)
{
	struct yonder_offload_req *req, *ahead;

	queue_drain(req, ahead, &batch->offloads)
		if (!req_pack(batch, req))
			req_as_read(batch, req);
}

static void all_as_reads(struct yonder_batch *batch, struct yonder_offload_queue *queue)
{
	struct yonder_offload_req *req, *ahead;

	queue_drain(req, ahead, queue)
		req_as_read(batch, req);
}

/* The messages go behind the round's other verbs, so an unlock follows its WRITEs. */
void yonder_offload_post(struct yonder_batch *batch)
{
	struct yonder_offload_msg *msg;

	all_as_reads(batch, &batch->declined);
	if (batch->offloads.first && !offload_choose(batch, req_work(batch->offloads.first)))
		all_as_reads(batch, &batch->offloads);
	if (!batch->offloads.first && !batch->unlocks.first && !batch->required.first)
		return;

	/* If messages run short, it is better to keep an operation waiting than a lock held. */
	pack_required(batch, &batch->unlocks);
	pack_required(batch, &batch->required);
	pack_offloads(batch);

	for (msg = batch->msgs; msg < batch->msgs + batch->nr_msgs; msg++) {
		if (msg->filling)
			yonder_io_queue(batch, &msg->io, msg->link, msg->lane);
		msg->filling = false;
	}
}

/* Take the answer to @req off the front of @reply. False if it is malformed. */
static bool req_answer(struct yonder_offload_req *req, struct yonder_key *reply)
{
	const struct yonder_call_answer *answer = yonder_key_take(reply, sizeof(*answer));
	void *into = req->into;
	u32 len, room = req->room;

	if (!answer || !answer->result || answer->result > YONDER_ANSWER_BUSY)
		return false;
	len = le16_to_cpu(answer->len);
	req->bytes = yonder_key_take(reply, len);
	if (!req->bytes)
		return false;
	req->answer = *answer;

	if (unlikely(answer->result == YONDER_ANSWER_BUSY)) {
		into = &req->lock.ticket;
		room = sizeof(req->lock.ticket);
	} else if (req->wire.kind == YONDER_CALL_GET || req->wire.kind == YONDER_CALL_WRITE) {
		return true;
	}
	if (len > room)
		return false;
	if (len)
		memcpy(into, req->bytes, len);
	return true;
}

/* Why the answer to a lock request ends the connection, or NULL. */
static const char *lock_answer_fault(const struct yonder_offload_req *req)
{
	u8 result = req->answer.result;

	if (result == YONDER_ANSWER_REVOKED)
		return "the server has revoked a segment that this host still uses";
	if (req->wire.kind == YONDER_CALL_UNLOCK && result != YONDER_ANSWER_READ)
		return "the server did not free a lock";
	if (req->wire.kind == YONDER_CALL_STORE && result != YONDER_ANSWER_WRITTEN)
		return "the server did not store a node";
	if (req->wire.kind == YONDER_CALL_LOCK && result == YONDER_ANSWER_READ &&
	    !yonder_node_unpack(yonder_fmt(req->io->op), req->into, le16_to_cpu(req->answer.len)))
		return "the server gave a lock without its node";
	return NULL;
}

static void required_collect(struct yonder_offload_req *req, int status)
{
	const char *fault = status || !lock_len(req) ? NULL : lock_answer_fault(req);

	if (fault) {
		yonder_link_fail(req->link, fault);
		status = req->answer.result == YONDER_ANSWER_REVOKED ? -ENOTCONN : -ECOMM;
	}
	yonder_io_done(req->io, status);
}

static void offload_collect(struct yonder_batch *batch, struct yonder_offload_req *req, int status)
{
	if (!status && req->answer.result >= YONDER_ANSWER_DECLINED) {
		queue_add(&batch->declined, req);
		batch->nr_declined++;
		return;
	}
	batch->counters[YONDER_STAT_OFFLOADED] += !status;
	yonder_io_done(req->io, status);
}

void yonder_offload_collect(struct yonder_batch *batch, struct yonder_index_io *io, int status)
{
	struct yonder_offload_msg *msg = container_of(io, struct yonder_offload_msg, io);
	struct yonder_key reply = { io->verb.reply, status ? 0 : io->verb.reply_len };
	struct yonder_offload_req *req, *ahead;
	bool refused = !reply.len;

	batch->counters[YONDER_STAT_BYTES_READ] += reply.len;
	queue_drain(req, ahead, &msg->reqs) {
		if (refused) {
			req->answer.result = YONDER_ANSWER_DECLINED;
		} else if (!status && !req_answer(req, &reply)) {
			yonder_link_fail(msg->link, "a reply to a call is malformed");
			status = -ECOMM;
		}

		if (req->required)
			required_collect(req, status);
		else
			offload_collect(batch, req, status);
	}
}

void yonder_offload_account(struct yonder_batch *batch)
{
	struct yonder_offload_choice *choice = &batch->choice;

	batch->chosen = false;
	batch->nr_offloads = 0;
	if (!choice->estimate || batch->chains)
		return;
	if (choice->twice) {
		choice->twice = false;
		return;
	}
	yonder_offload_measure(&batch->tree->offload_policy, choice, batch->nr_declined,
			       batch->now);
	choice->estimate = NULL;
}

void yonder_tree_estimates(const struct yonder_tree *tree, u32 *verbs_ns, u32 *call_ns)
{
	const struct yonder_offload_estimate *latest = READ_ONCE(tree->offload_policy.latest);

	*verbs_ns = latest ? READ_ONCE(latest->ns[false]) : 0;
	*call_ns = latest ? READ_ONCE(latest->ns[true]) : 0;
}
