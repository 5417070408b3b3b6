// SPDX-License-Identifier: GPL-2.0-only
/*
 * The client's side of calls.
 *
 * A task that is about to READ a leaf may offer an ask in its place. When the
 * round ends and their number is known, the offers go either as those READs or
 * packed into a call for each lane. An answer lands in the READ's buffer. An ask
 * that is declined becomes its READ in the next round, and the task never knows.
 *
 * An ask with a claim on served locks has no READ to fall back on. It goes in
 * the first call that has room for it, and its task sees whatever is answered.
 */
#include <linux/ktime.h>

#include "index/engine/op.h"

bool yonder_may_offer(const struct yonder_task *task, const struct yonder_target *target)
{
	return target->link->can_call &&
	       READ_ONCE(yonder_tree_of(task)->host->offload) != YONDER_OFFLOAD_NEVER;
}

void yonder_ask_init(struct yonder_offer *offer, enum yonder_ask_kind kind,
		     const struct yonder_layout *layout, u32 bucket, u32 expected)
{
	*offer = (struct yonder_offer){
		.ask = {
			.seed = cpu_to_le64(layout->seed),
			.bucket_size = cpu_to_le16(layout->bucket_size),
			.prefix_len = cpu_to_le16(layout->prefix_len),
			.nr_buckets = layout->nr_buckets,
			.bucket = bucket,
			.kind = kind,
		},
		.expected = expected,
	};
}

static void offer_emit(struct yonder_task *task, struct yonder_wr *io, struct yonder_offer *offer,
		       const struct yonder_target *target, u32 lane)
{
	io->task = task;
	io->segment = target->segment;
	task->inflight++;
	offer->io = io;
	offer->link = target->link;
	offer->lane = lane;
	offer->ask.addr = cpu_to_le64(target->addr);
}

void yonder_emit_offer(struct yonder_task *task, struct yonder_wr *io, struct yonder_offer *offer,
		       const struct yonder_target *target, u32 lane)
{
	struct yonder_batch *batch = task->batch;

	offer_emit(task, io, offer, target, lane);
	if (!offer->into) {
		offer->into = io->verb.buf;
		offer->room = io->verb.len;
	}
	list_add_tail(&offer->node, &batch->offers);
	batch->nr_offers++;
	batch->counters[YONDER_STAT_OFFLOADABLE]++;
}

void yonder_emit_claim(struct yonder_task *task, u8 words, u32 lane)
{
	struct yonder_offer *offer = &task->offer;

	offer_emit(task, yonder_io(task), offer, &task->target, lane);
	offer->ask.flags |= YONDER_ASK_CLAIM;
	offer->claim = (struct yonder_claim){
		.group = cpu_to_le32(task->target.group),
		.ticket = task->lock.ticket,
		.words = words,
	};
	/* If errands run short, it is better to keep a task waiting than a lock held. */
	if (offer->ask.kind == YONDER_ASK_UNLOCK)
		list_add(&offer->node, &task->batch->claims);
	else
		list_add_tail(&offer->node, &task->batch->claims);
}

static u32 claim_len(const struct yonder_offer *offer)
{
	return offer->ask.flags & YONDER_ASK_CLAIM ? sizeof(offer->claim) : 0;
}

static void offer_as_read(struct yonder_batch *batch, struct yonder_offer *offer)
{
	list_del(&offer->node);
	offer->called = false;
	yonder_io_queue(batch, offer->io, offer->link, offer->lane);
}

static u32 offer_size(const struct yonder_offer *offer)
{
	return sizeof(offer->ask) + claim_len(offer) + offer->key.len + offer->aux.len;
}

static void call_open(struct yonder_batch *batch, struct yonder_errand *call,
		      const struct yonder_offer *offer)
{
	const struct yonder_tree *tree = batch->tree;

	*(struct yonder_call_header *)call->request = (struct yonder_call_header){
		.seed = cpu_to_le64(tree->fmt.seed),
		.room = cpu_to_le16(yonder_call_size(&tree->fmt)),
		.format = YONDER_INDEX_FORMAT,
		.node_shift = tree->fmt.node_shift,
	};
	call->io.verb = (struct yonder_verb){
		.op = YONDER_VERB_CALL,
		.buf = call->request,
		.len = sizeof(struct yonder_call_header),
		.reply = call->request,
		.reply_len = yonder_call_size(&tree->fmt),
	};
	call->link = offer->link;
	call->lane = offer->lane == YONDER_ANY_LANE ? yonder_link_lane(offer->link) : offer->lane;
	call->expected = 0;
	call->filling = true;
}

static bool call_goes_there(const struct yonder_errand *call, const struct yonder_offer *offer)
{
	return call->link == offer->link &&
	       (call->lane == offer->lane || offer->lane == YONDER_ANY_LANE);
}

/* The call that @offer can join, or NULL. A call with no offers is free. */
static struct yonder_errand *call_for(struct yonder_batch *batch, const struct yonder_offer *offer)
{
	u32 size = yonder_call_size(&batch->tree->fmt);
	struct yonder_errand *call, *unused = NULL;

	for (call = batch->calls; call < batch->calls + batch->nr_calls; call++) {
		if (list_empty(&call->offers))
			unused = unused ?: call;
		else if (call->filling && call_goes_there(call, offer) &&
			 call->io.verb.len + offer_size(offer) <= size &&
			 call->expected + sizeof(struct yonder_answer) + offer->expected <= size)
			return call;
	}
	if (unused)
		call_open(batch, unused, offer);
	return unused;
}

static u8 *pack(u8 *pos, const void *bytes, u32 len)
{
	if (len)
		memcpy(pos, bytes, len);
	return pos + len;
}

static void call_add(struct yonder_errand *call, struct yonder_offer *offer)
{
	struct yonder_call_header *header = (struct yonder_call_header *)call->request;
	u8 *pos = call->request + call->io.verb.len;

	offer->ask.key_len = cpu_to_le16(offer->key.len);
	offer->ask.aux_len = cpu_to_le16(offer->aux.len);
	pos = pack(pos, &offer->ask, sizeof(offer->ask));
	pos = pack(pos, &offer->claim, claim_len(offer));
	pos = pack(pos, offer->key.data, offer->key.len);
	pos = pack(pos, offer->aux.data, offer->aux.len);

	header->count = cpu_to_le16(le16_to_cpu(header->count) + 1);
	call->io.verb.len = pos - call->request;
	call->expected += sizeof(struct yonder_answer) + offer->expected;
	if (claim_len(offer))
		call->io.verb.required = true;
	offer->called = true;
	list_move_tail(&offer->node, &call->offers);
}

static enum yonder_work offer_work(const struct yonder_offer *offer)
{
	if (offer->ask.kind == YONDER_ASK_WRITE)
		return YONDER_WORK_WRITES;
	return offer->ask.kind >= YONDER_ASK_SCAN ? YONDER_WORK_SCANS : YONDER_WORK_GETS;
}

static bool offload_choose(struct yonder_batch *batch)
{
	struct yonder_offer *first = list_first_entry(&batch->offers, struct yonder_offer, node);
	unsigned int policy = READ_ONCE(batch->tree->host->offload);

	if (policy != YONDER_OFFLOAD_AUTO)
		return policy == YONDER_OFFLOAD_ALWAYS;
	/* A round before this one has not ended, so some server is slow. */
	if (batch->choice.estimate)
		return false;

	yonder_pace_choose(&batch->tree->pace, &batch->choice, offer_work(first), batch->nr_offers,
			   ktime_get_boottime_ns());
	batch->nr_declined = 0;
	return batch->choice.call;
}

/* Those that find no errand wait for a later round. */
static void claims_pack(struct yonder_batch *batch)
{
	struct yonder_offer *offer, *next;

	list_for_each_entry_safe(offer, next, &batch->claims, node) {
		struct yonder_errand *call = call_for(batch, offer);

		if (call)
			call_add(call, offer);
	}
}

static void offers_pack(struct yonder_batch *batch)
{
	bool calling = offload_choose(batch);
	struct yonder_offer *offer, *next;

	list_for_each_entry_safe(offer, next, &batch->offers, node) {
		struct yonder_errand *call = calling ? call_for(batch, offer) : NULL;

		if (call)
			call_add(call, offer);
		else
			offer_as_read(batch, offer);
	}
	batch->nr_offers = 0;
}

/* The calls go behind the round's other verbs, so an unlock follows its WRITEs. */
void yonder_offload_post(struct yonder_batch *batch)
{
	struct yonder_offer *offer, *next;
	struct yonder_errand *call;

	list_for_each_entry_safe(offer, next, &batch->declined, node)
		offer_as_read(batch, offer);
	if (!batch->nr_offers && list_empty(&batch->claims))
		return;

	claims_pack(batch);
	if (batch->nr_offers)
		offers_pack(batch);

	for (call = batch->calls; call < batch->calls + batch->nr_calls; call++) {
		if (call->filling)
			yonder_io_queue(batch, &call->io, call->link, call->lane);
		call->filling = false;
	}
}

/* Returns where the next answer is, or NULL if this one is malformed. */
static const u8 *offer_answer(struct yonder_offer *offer, const u8 *pos, const u8 *end)
{
	const struct yonder_answer *answer = (const struct yonder_answer *)pos;
	void *into = offer->into;
	u32 len, room = offer->room;

	if (end - pos < (long)sizeof(*answer))
		return NULL;
	if (answer->result == YONDER_ANSWER_BUSY) {
		into = &offer->claim.ticket;
		room = sizeof(offer->claim.ticket);
	}
	len = le16_to_cpu(answer->len);
	pos += sizeof(*answer);
	if (end - pos < len || len > room || !answer->result || answer->result > YONDER_ANSWER_BUSY)
		return NULL;

	pack(into, pos, len);
	offer->answer = *answer;
	return pos + len;
}

/* Why the answer to a claim ends the connection, or NULL. */
static const char *claim_fault(const struct yonder_offer *offer)
{
	u8 result = offer->answer.result;

	if (result == YONDER_ANSWER_REVOKED)
		return "the server has revoked a segment that this host still uses";
	if (offer->ask.kind == YONDER_ASK_UNLOCK && result != YONDER_ANSWER_READ)
		return "the server did not free a lock";
	if (offer->ask.kind == YONDER_ASK_LOCK && result == YONDER_ANSWER_READ &&
	    le16_to_cpu(offer->answer.len) != offer->room)
		return "the server gave a lock without its node";
	return NULL;
}

static void claim_collect(struct yonder_offer *offer, int status)
{
	const char *fault = status ? NULL : claim_fault(offer);

	if (fault) {
		yonder_link_fail(offer->link, fault);
		status = offer->answer.result == YONDER_ANSWER_REVOKED ? -ENOTCONN : -ECOMM;
	}
	/* An unlock may have missed the round of its WRITEs, which are then unflushed. */
	if (status && offer->ask.kind == YONDER_ASK_UNLOCK && !offer->io->task->error)
		status = -ECOMM;
	list_del(&offer->node);
	yonder_io_done(offer->io, status);
}

static void offer_collect(struct yonder_batch *batch, struct yonder_offer *offer, int status)
{
	if (!status && offer->answer.result >= YONDER_ANSWER_DECLINED) {
		list_move_tail(&offer->node, &batch->declined);
		batch->nr_declined++;
		return;
	}
	list_del(&offer->node);
	batch->counters[YONDER_STAT_OFFLOADED] += !status;
	yonder_io_done(offer->io, status);
}

void yonder_offload_collect(struct yonder_batch *batch, struct yonder_wr *io, int status)
{
	struct yonder_errand *call = container_of(io, struct yonder_errand, io);
	const u8 *pos = io->verb.reply, *end = pos + (status ? 0 : io->verb.reply_len);
	struct yonder_offer *offer, *next;
	bool refused = pos == end;

	batch->counters[YONDER_STAT_BYTES_READ] += end - pos;
	list_for_each_entry_safe(offer, next, &call->offers, node) {
		if (refused) {
			offer->answer.result = YONDER_ANSWER_DECLINED;
		} else if (!status) {
			pos = offer_answer(offer, pos, end);
			if (!pos) {
				yonder_link_fail(call->link, "a reply to a call is malformed");
				status = -ECOMM;
			}
		}

		if (claim_len(offer))
			claim_collect(offer, status);
		else
			offer_collect(batch, offer, status);
	}
}

void yonder_offload_judge(struct yonder_batch *batch)
{
	if (batch->choice.estimate && !batch->chains) {
		yonder_pace_judge(&batch->tree->pace, &batch->choice, batch->nr_declined,
				  batch->now);
		batch->choice.estimate = NULL;
	}
}

void yonder_tree_estimates(const struct yonder_tree *tree, u32 *verbs_ns, u32 *call_ns)
{
	const struct yonder_estimate *latest = READ_ONCE(tree->pace.latest);

	*verbs_ns = latest ? READ_ONCE(latest->ns[false]) : 0;
	*call_ns = latest ? READ_ONCE(latest->ns[true]) : 0;
}
