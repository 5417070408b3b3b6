// SPDX-License-Identifier: GPL-2.0-only

#include "session/notice.h"

/* A relay can wait for another notice, so relays must never fill the slots. */
#define RELAYS_MAX	2

struct notice {
	struct list_head node;
	enum yonder_wire_notice_op op;
	struct notice_stream *stream;	/* NULL if it is standalone, or that has ended */
	struct relay relay;
	u64 tag;
	u64 deadline;
	u32 len;
	u8 body[] __aligned(8);
};

static bool is_standalone(const struct notice *notice)
{
	return notice->op == YONDER_NOTICE_RELAY || notice->op == YONDER_NOTICE_EVACUATE ||
	       notice->op == YONDER_NOTICE_REPLAY;
}

static bool may_send(const struct session *session, const struct notice *notice)
{
	const struct notice *other;
	u32 alike = 0;

	list_for_each_entry(other, &session->unacked, node)
		alike += is_standalone(other) == is_standalone(notice);
	if (is_standalone(notice))
		return alike < RELAYS_MAX;
	return alike < YONDER_WIRE_NOTICES - RELAYS_MAX && !notice->stream->unacked;
}

static void send_notices(struct session *session)
{
	struct notice *notice, *ahead;

	list_for_each_entry_safe(notice, ahead, &session->notices, node) {
		struct yonder_wire_header header = { .type = YONDER_WIRE_NOTICE, .op = notice->op };

		if (!may_send(session, notice))
			continue;
		if (notice->stream)
			notice->stream->unacked = true;
		if (notice->stream && notice->op == YONDER_NOTICE_CHANGED)
			notice->stream->change_queued = false;
		notice->tag = ++session->last_tag;
		notice->deadline = session->server->now + YONDER_WIRE_ACK_MS * NSEC_PER_MSEC;
		list_move_tail(&notice->node, &session->unacked);
		header.tag = cpu_to_le64(notice->tag);
		session_send(session, header, notice->body, notice->len);
	}
}

static struct notice *notice_new(struct session *session, enum yonder_wire_notice_op op, u32 len)
{
	struct notice *notice = calloc(1, sizeof(*notice) + len);

	if (!notice) {
		session_fail(session, "the server ran out of memory");
		return NULL;
	}
	notice->op = op;
	notice->len = len;
	list_add_tail(&notice->node, &session->notices);
	return notice;
}

void notice_queue(struct session *session, struct notice_stream *stream,
		  enum yonder_wire_notice_op op, const void *body, u32 len)
{
	struct notice *notice;

	if (op == YONDER_NOTICE_CHANGED) {
		if (stream->change_queued)
			return;
		stream->change_queued = true;
	}
	notice = notice_new(session, op, len);
	if (!notice)
		return;
	notice->stream = stream;
	memcpy(notice->body, body, len);
	send_notices(session);
}

bool notice_relay(struct session *session, const struct relay *relay)
{
	u32 len = relay->op == YONDER_REQ_FENCE ? sizeof(relay->id) : sizeof(relay->verdict);
	struct yonder_wire_relay head = { .to = relay->to, .op = cpu_to_le32(relay->op) };
	struct notice *notice = notice_new(session, YONDER_NOTICE_RELAY, sizeof(head) + len);

	if (!notice)
		return false;
	notice->relay = *relay;
	memcpy(notice->body, &head, sizeof(head));
	memcpy(notice->body + sizeof(head), &relay->verdict, len);
	send_notices(session);
	return true;
}

void notice_evacuate(struct session *session)
{
	if (notice_new(session, YONDER_NOTICE_EVACUATE, 0))
		send_notices(session);
}

void notice_replay(struct session *session, u64 index)
{
	struct yonder_wire_id body = { cpu_to_le64(index) };
	struct notice *notice = notice_new(session, YONDER_NOTICE_REPLAY, sizeof(body));

	if (!notice)
		return;
	memcpy(notice->body, &body, sizeof(body));
	send_notices(session);
}

static void notice_end(struct session *session, struct notice *notice, int status, bool unclean)
{
	list_del(&notice->node);
	if (notice->op == YONDER_NOTICE_RELAY) {
		notice->relay.done(session, &notice->relay, status);
	} else if (notice->stream && status) {
		session_fail(session, "it could not honour a recall");
	} else if (notice->stream) {
		notice->stream->unacked = false;
		notice->stream->acked(notice->stream, notice->op, unclean);
	}
}

void notice_acked(struct session *session, const struct yonder_wire_header *ack)
{
	struct notice *notice;

	list_for_each_entry(notice, &session->unacked, node) {
		if (notice->tag != le64_to_cpu(ack->tag) || notice->op != ack->op)
			continue;
		notice_end(session, notice, -le16_to_cpu(ack->status),
			   le32_to_cpu(ack->flags) & YONDER_WIRE_UNCLEAN);
		send_notices(session);
		free(notice);
		return;
	}
	session_fail(session, "it acked a notice that was never sent");
}

u64 notices_deadline(const struct session *session)
{
	if (list_empty(&session->unacked))
		return U64_MAX;
	return list_first_entry(&session->unacked, struct notice, node)->deadline;
}

void notices_end_stream(struct session *session, struct notice_stream *stream)
{
	struct notice *notice, *ahead;

	list_for_each_entry(notice, &session->unacked, node)
		if (notice->stream == stream)
			notice->stream = NULL;
	list_for_each_entry_safe(notice, ahead, &session->notices, node) {
		if (notice->stream == stream) {
			list_del(&notice->node);
			free(notice);
		}
	}
}

void notices_cancel(struct session *session)
{
	struct notice *notice, *ahead;

	list_splice_tail_init(&session->notices, &session->unacked);
	list_for_each_entry_safe(notice, ahead, &session->unacked, node) {
		notice_end(session, notice, -ENOTCONN, false);
		free(notice);
	}
}
