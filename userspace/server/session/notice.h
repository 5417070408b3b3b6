/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Notices are what the server asks of a client. They wait here for a slot, and then for
 * their acks. Without memory, a function that queues one fails the session.
 */
#ifndef _YONDERD_SESSION_NOTICE_H
#define _YONDERD_SESSION_NOTICE_H

#include <yonder/wire/notice.h>

#include "session/session.h"

/* The notices about one open of an object, of which one at a time is sent. */
struct notice_stream {
	void (*acked)(struct notice_stream *stream, enum yonder_wire_notice_op op, bool unclean);
	bool unacked;
	bool change_queued;	/* a CHANGED has yet to be sent, so a second adds nothing */
};

/* A request that a client is to carry to another server. */
struct relay {
	struct yonder_wire_server to;
	enum yonder_wire_op op;
	u64 object;
	union {
		struct yonder_wire_id id;
		struct yonder_wire_verdict verdict;
	};
	/* @status is -ENOTCONN if the session ended first. */
	void (*done)(struct session *session, const struct relay *relay, int status);
};

void notice_queue(struct session *session, struct notice_stream *stream,
		  enum yonder_wire_notice_op op, const void *body, u32 len);

/* Queue a RELAY. False without memory, and then @relay->done is not called. */
bool notice_relay(struct session *session, const struct relay *relay);

/* Ask the client to drain this server. */
void notice_evacuate(struct session *session);

/* Ask the client to replay the write log of the index with that id. */
void notice_replay(struct session *session, u64 index);
void notice_acked(struct session *session, const struct yonder_wire_header *ack);

/* When the session's oldest ack is overdue, or U64_MAX. */
u64 notices_deadline(const struct session *session);

/* Drop what @stream has not sent, and ignore its acks, so that it can be freed. */
void notices_end_stream(struct session *session, struct notice_stream *stream);

/* End all notices of a session that has been fenced. */
void notices_cancel(struct session *session);

#endif /* _YONDERD_SESSION_NOTICE_H */
