/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Requests and their replies. One that has to wait keeps no state but its bytes: it is
 * simply tried again whenever anything has happened.
 */
#ifndef _YONDERD_SESSION_REQUEST_H
#define _YONDERD_SESSION_REQUEST_H

#include "session/session.h"

/**
 * struct request - one attempt at a request
 * @server: where it came
 * @session: from whom
 * @op: an enum yonder_wire_op
 * @body: at least as long as its op requires
 * @len: its length
 * @reply: YONDER_WIRE_BODY_MAX bytes, for reply_add()
 * @reply_len: how many are in use
 * @home: of the object that it names, if its op needs one
 * @opener: the sender's open at @home, or NULL
 * @again: it has been tried before
 * @late: it has waited as long as it may
 *
 * A handler that returns -EAGAIN is called again until it is late, and one that
 * returns -EINPROGRESS until it returns something else.
 */
struct request {
	struct server *server;
	struct session *session;
	u8 op;
	const void *body;
	u32 len;
	void *reply;
	u32 reply_len;
	struct home *home;
	struct opener *opener;
	bool again;
	bool late;
};

/* A function named serve_X() is the handler of YONDER_REQ_X. */
typedef int request_handler(struct request *req);

/* Whether a string field of a request ends within the field. */
#define wire_string_ok(field)	memchr(field, 0, sizeof(field))

/* Give @handler a request whose @len bytes follow @header, and reply or keep it waiting. */
void request_receive(struct session *session, const struct yonder_wire_header *header, u32 len,
		     request_handler *handler);

/* Give @handler each waiting request again. */
void requests_retry(struct server *server, request_handler *handler);

/* Drop the session's waiting requests unanswered. */
void requests_cancel(struct session *session);

/* Refuse the session's waiting request to create that segment. Not from a request that waits. */
void requests_withdraw_create(struct session *session, const struct yonder_wire_verdict *verdict);

static inline bool reply_has_room(const struct request *req, size_t len)
{
	return len <= YONDER_WIRE_BODY_MAX - req->reply_len;
}

/* Zeroed room at the end of the reply, or NULL if it is full. */
void *reply_add(struct request *req, size_t len);

/* Make the reply a sentence that gives the cause of an error. */
__printf(2, 3) void reply_explain(struct request *req, const char *format, ...);

/* Make the reply a sentence, and evaluate to -@err. */
#define refuse(req, err, ...)	(reply_explain(req, __VA_ARGS__), -(err))
#define refuse_nomem(req)	refuse(req, ENOMEM, "the server is out of memory")

#endif /* _YONDERD_SESSION_REQUEST_H */
