/* SPDX-License-Identifier: GPL-2.0-only */
/* Sending requests to servers, waiting for the replies, and judging failures. */
#ifndef _YONDER_CLUSTER_REQUEST_H
#define _YONDER_CLUSTER_REQUEST_H

#include <linux/bits.h>
#include <linux/errno.h>

#include "fabric/conn.h"

/* A request's flags. Without any, it is killable, and is repeated while the server says EAGAIN. */

/* Send the request only once, and return the server's EAGAIN. */
#define YONDER_RPC_ONCE		BIT(0)
/* Heed a fatal signal only between attempts. */
#define YONDER_RPC_UNKILLABLE	BIT(1)
/*
 * Heed the deadline and fatal signals only between attempts: one that was left waiting at the
 * server could take effect after the request that is meant to undo it.
 */
#define YONDER_RPC_NO_ABANDON	(BIT(2) | YONDER_RPC_UNKILLABLE)
/*
 * The server keeps what this request changes for as long as the connection lasts. So
 * if its one attempt gets no answer, end the connection and return -ECOMM.
 */
#define YONDER_RPC_HANG_UP	(BIT(3) | YONDER_RPC_NO_ABANDON | YONDER_RPC_ONCE)
/* Return as soon as the request has been sent. */
#define YONDER_RPC_NO_REPLY	BIT(4)

/* An initialiser for a request with the structure *@body. */
#define YONDER_RPC(opcode, body, until) {					\
	.op = (opcode), .request = (body), .request_len = sizeof(*(body)),	\
	.deadline = (until),							\
}

/* Expect a reply of exactly @len bytes. */
static inline void yonder_rpc_expect(struct yonder_rpc *rpc, void *reply, u32 len)
{
	rpc->reply = reply;
	rpc->reply_min = len;
	rpc->reply_len = len;
}

/* Give @rpc a buffer for a reply of any length. The caller frees it. */
void *yonder_rpc_page(struct yonder_rpc *rpc);

/*
 * Send @rpc on @conn, and sleep until it is answered. This does not allocate. Returns
 * zero or the server's error; -ENOTCONN if nothing was sent; -ECOMM if the connection
 * failed before the reply; -ETIMEDOUT; or -EINTR.
 */
int yonder_request(struct yonder_conn *conn, struct yonder_rpc *rpc);

/*
 * Send every request of the list from @first, each on its own @conn, and only then wait.
 * They have the same flags. Each @status gets what yonder_request() would return. Once
 * @enough, unless it is NULL, accepts one that has ended, the others end with -ECANCELED.
 */
void yonder_request_all(struct yonder_rpc *first, bool (*enough)(const struct yonder_rpc *rpc));

/* The time by which a request sent now has been answered, or its connection has failed. */
u64 yonder_answer_deadline(const struct yonder_conn *conn);

/* Whether a request or a chain failed only because its connection did. */
static inline bool yonder_disconnected(int err)
{
	return err == -ENOTCONN || err == -ECOMM;
}

/* What a failure says about another attempt. */
enum yonder_error_class {
	YONDER_ERROR_FINAL,	/* it would end in the same way */
	YONDER_ERROR_DOWN,	/* it may work once a server is reached again */
	YONDER_ERROR_BUSY,	/* it may work once a move or a reopening has ended */
	YONDER_ERROR_STALE,	/* it may work once the caller has looked again at what exists */
	YONDER_ERROR_GAVE_UP,	/* nothing: this host stopped waiting */
};

enum yonder_error_class yonder_error_class(int err);

/* Whether the very same request may succeed later. */
static inline bool yonder_should_retry(int err)
{
	enum yonder_error_class class = yonder_error_class(err);

	return class == YONDER_ERROR_DOWN || class == YONDER_ERROR_BUSY;
}

#endif /* _YONDER_CLUSTER_REQUEST_H */
