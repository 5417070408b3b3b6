/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A connection: this host's queue pairs to one server. It is opened once, fails
 * once and never recovers; a reconnect makes a new one.
 *
 * A reference keeps only its memory, so holding one delays no teardown. Once
 * the connection has failed, requests and chains on it end with -ENOTCONN.
 */
#ifndef _YONDER_CONN_H
#define _YONDER_CONN_H

#include <linux/socket.h>
#include <linux/types.h>
#include <linux/yonder.h>

#include "fabric/verb.h"

struct yonder_conn;

/* Counted per CPU, across all the connections to one server. */
struct yonder_traffic {
	u64 chains;
	u64 verbs;
	u64 bytes_read;
	u64 bytes_written;
	u64 calls;
	u64 requests;
};

/* What the handshake established. It never changes. */
struct yonder_conn_info {
	u64 server_id;
	u64 features;
	u32 version;
	u32 mtu;
	u32 nr_lanes;
	u32 lease_ms;
	bool device_locks;	/* the lock table is in the NIC's memory */
	bool authenticated;
	char device[64];	/* the local RDMA device */
};

/**
 * struct yonder_message - something that the server sent
 * @op: what kind of notice it is, or what kind of request it answers
 * @status: of a reply: zero or a negative error number
 * @seq: its place among all the messages that the connection has received
 * @body: what follows the header; nothing in it has been checked
 * @len: its length
 */
struct yonder_message {
	u32 op;
	int status;
	u64 seq;
	const void *body;
	u32 len;
};

/**
 * struct yonder_conn_ops - how a connection reports to its owner
 * @notice: The server sent something unasked.
 * @late_reply: The answer to a request whose sender had stopped waiting.
 * @failed: The connection has failed. Called once, in any context.
 *
 * The first two are called one at a time and in the order of arrival, under
 * memalloc_noio_save(). They may sleep and make requests: neither replies nor
 * heartbeats wait for them.
 */
struct yonder_conn_ops {
	void (*notice)(void *owner, struct yonder_conn *conn, const struct yonder_message *msg);
	void (*late_reply)(void *owner, struct yonder_conn *conn,
			   const struct yonder_message *msg);
	void (*failed)(void *owner);
};

/**
 * struct yonder_rpc - a request on the control queue pair, and its reply
 * @op: from wire.h
 * @request: the body to send, in any kind of memory
 * @request_len: its length
 * @reply: room for the body of the reply
 * @reply_min: a successful reply that is shorter breaks the protocol
 * @reply_len: in: the room, to which a longer body is cut; out: bytes stored
 * @deadline: a ktime_get_boottime_ns() at which to give up
 * @unkillable: wait on even after a fatal signal
 * @answered: out: the result is the server's own, and @reply is filled in
 * @seq: out: as in struct yonder_message, to order the reply among notices
 */
struct yonder_rpc {
	u32 op;
	const void *request;
	u32 request_len;
	void *reply;
	u32 reply_min;
	u32 reply_len;
	u64 deadline;
	bool unkillable;
	bool answered;
	u64 seq;
};

/**
 * yonder_rpc() - send a request and sleep until it is answered
 * @conn: where to send it
 * @rpc: what to send, and where the reply goes
 *
 * Any number may be under way, and none allocates. Giving up does not end the
 * connection: the reply then goes to late_reply().
 *
 * Return: zero or the server's error; -ENOTCONN if nothing was sent; -ECOMM if
 * the connection failed before the reply; -ETIMEDOUT; or -EINTR.
 */
int yonder_rpc(struct yonder_conn *conn, struct yonder_rpc *rpc);

/* The same without waiting for the reply, which goes to late_reply(). Sleeps for room. */
int yonder_rpc_send(struct yonder_conn *conn, u32 op, const void *request, u32 len, u64 deadline);

/*
 * Wait until the callbacks have returned for all that arrived before @seq. Not
 * from a callback. Zero, -ENOTCONN, -ETIMEDOUT or -EINTR.
 */
int yonder_conn_wait_notices(struct yonder_conn *conn, u64 seq, u64 deadline);

struct yonder_conn *yonder_conn_get(struct yonder_conn *conn);
void yonder_conn_put(struct yonder_conn *conn);

struct yonder_link *yonder_conn_link(struct yonder_conn *conn);
struct yonder_conn *yonder_link_conn(struct yonder_link *link);
const struct yonder_conn_info *yonder_conn_info(const struct yonder_conn *conn);
bool yonder_conn_failed(const struct yonder_conn *conn);

/* The rest is for the owner, which is the list of servers. */

/**
 * struct yonder_conn_params - what to connect to
 * @addr: the server
 * @replaces: the id of the last connection to it, to be fenced first; or zero
 * @traffic: where to count; must last until yonder_conn_close() returns
 * @ops: the callbacks
 * @owner: their first argument
 */
struct yonder_conn_params {
	const struct sockaddr_storage *addr;
	u64 replaces;
	struct yonder_traffic __percpu *traffic;
	const struct yonder_conn_ops *ops;
	void *owner;
};

struct yonder_conn *yonder_conn_create(const struct yonder_conn_params *params);

/* Connect, within a deadline. yonder_link_fail() cuts it short. */
int yonder_conn_open(struct yonder_conn *conn);

/*
 * Fail the connection if it has not yet, end its chains and requests, and give
 * back all that it had of the device, without any help from the server. No
 * callback starts afterwards, but one may still be running.
 */
void yonder_conn_close(struct yonder_conn *conn);

/* After closing: wait for that last callback. */
void yonder_conn_sync(struct yonder_conn *conn);

/* After closing: a sentence that says why the connection failed. */
const char *yonder_conn_why(const struct yonder_conn *conn);

int yonder_fabric_init(void);
void yonder_fabric_exit(void);

#endif /* _YONDER_CONN_H */
