/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A connection: this host's queue pairs to one server. It is opened once, fails
 * once and never recovers; a reconnect makes a new one.
 *
 * A reference keeps only its memory, so holding one delays no teardown. Once
 * the connection has failed, requests and chains on it end with -ENOTCONN.
 */
#ifndef _YONDER_FABRIC_CONN_H
#define _YONDER_FABRIC_CONN_H

#include <linux/socket.h>
#include <linux/types.h>
#include <linux/yonder.h>

#include "fabric/verb.h"

struct yonder_conn;
struct yonder_latency;

/* Counted per CPU, across all the connections to one server. */
struct yonder_traffic {
	u64 chains;
	u64 verbs;
	u64 bytes_read;
	u64 bytes_written;
	u64 calls;
	u64 requests;
};

/* What the handshake and the self-test established. It never changes. */
struct yonder_conn_info {
	u64 server_id;
	u32 mtu;
	u32 nr_lanes;
	u32 beat_ms;
	u32 term_ms;
	u32 fence_ms;
	u32 threads;
	enum yonder_test_result inline_test;
	enum yonder_test_result atomics_test;
	bool device_locks;	/* the lock table is in the NIC's memory */
	bool authenticated;
	bool same_host;		/* the server's address is one of this host's */
	char device[64];	/* the local RDMA device */
};

/**
 * struct yonder_message - a notice from the server
 * @op: an enum yonder_wire_notice_op
 * @body: what follows the header, aligned to 8; nothing in it has been checked
 * @len: its length
 * @ack_flags: out: zero or YONDER_WIRE_UNCLEAN
 */
struct yonder_message {
	u32 op;
	const void *body;
	u32 len;
	u32 ack_flags;
};

/**
 * struct yonder_conn_ops - how a connection reports to its owner
 * @claim: The server has named itself, and has not yet fenced this host's older
 *	connection. Return an error, having failed the link, to stop there.
 * @notice: The server asks for something. It is acked when this returns, with
 *	the result: zero or a negative error number.
 * @changed: The connection has failed, the server's news has changed, or a heartbeat
 *	has made the link trusted again. Called in any context.
 *
 * Each notice has a work item of its own, which runs under memalloc_noio_save().
 * It may sleep and make requests: nothing waits behind it. The server orders the
 * notices of an object by sending one at a time.
 */
struct yonder_conn_ops {
	int (*claim)(void *owner, struct yonder_conn *conn, u64 server_id);
	int (*notice)(void *owner, struct yonder_conn *conn, struct yonder_message *msg);
	void (*changed)(void *owner);
};

/**
 * struct yonder_rpc - a request on the control queue pair, and its reply
 * @conn: where it goes
 * @op: an enum yonder_wire_op
 * @request: the body to send, in any kind of memory
 * @request_len: its length
 * @reply: room for the body of a successful reply
 * @reply_min: one that is shorter breaks the protocol
 * @reply_len: in: the room, to which a longer body is cut; on success: bytes stored
 * @why: NULL, or YONDER_WHY_SIZE bytes for the server's sentence on an error
 * @status: out: zero or a negative error number
 * @answered: out: @status is the server's own
 * @deadline: when to give up; the fabric reads neither this nor what follows
 * @flags: see cluster/request.h
 * @next: another request that is to be under way at the same time, or NULL
 */
struct yonder_rpc {
	struct yonder_conn *conn;
	u32 op;
	u32 request_len;
	const void *request;
	void *reply;
	u32 reply_min;
	u32 reply_len;
	char *why;
	int status;
	bool answered;

	u64 deadline;
	unsigned int flags;
	struct yonder_rpc *next;

	/* private: cluster/request.c's */
	unsigned int state;
	u64 attempt_at;
	struct wait_queue_entry wait;
};

/*
 * Send @rpc, without sleeping or allocating. Returns zero; -EBUSY if the connection has
 * all the requests that it can take; -ENOTCONN; or -EMSGSIZE. The reply sets @rpc->answered.
 */
int yonder_rpc_post(struct yonder_rpc *rpc);

/* Take a posted @rpc back, answered or not. A reply that comes later is dropped. */
void yonder_rpc_cancel(struct yonder_rpc *rpc);

/* The queue that is woken when @conn has a reply, has room for a request, or fails. */
struct wait_queue_head *yonder_conn_wq(struct yonder_conn *conn);

/* The news in the server's latest message: see <yonder/members.h>. */
u32 yonder_conn_news(const struct yonder_conn *conn);

/* What this host calls itself to every server: random, for each load of the module. */
u64 yonder_client_id(void);

struct yonder_conn *yonder_conn_get(struct yonder_conn *conn);
void yonder_conn_put(struct yonder_conn *conn);

struct yonder_link *yonder_conn_link(struct yonder_conn *conn);
struct yonder_conn *yonder_link_conn(struct yonder_link *link);
const struct yonder_conn_info *yonder_conn_info(const struct yonder_conn *conn);
bool yonder_conn_failed(const struct yonder_conn *conn);

/*
 * Whether this host's clock has run without a gap since @link->valid_until was set, so
 * that it can be believed. If not, asks for a heartbeat. Not for use with interrupts off.
 */
bool yonder_link_unbroken(struct yonder_link *link);

/* What to tell the server as the time of sending, at @now. See YONDER_WIRE_FRESH_MS. */
__le32 yonder_conn_clock(const struct yonder_conn *conn, u64 now);

/* Sleep until no server would start a call or a task that was sent at @sent_at. */
void yonder_wait_stale(u64 sent_at);

/* Fail the connection, which is up, if it has left a heartbeat or a lane waiting for @ms. */
void yonder_conn_watch(struct yonder_conn *conn, u32 ms);

/* @link has failed with a request that writes unanswered. Count that as an unflushed WRITE. */
void yonder_link_set_unflushed(struct yonder_link *link);

/* The rest is for the owner, which is the list of servers. */

/* For each self-test, how many connections it has broken since it last ran through. */
struct yonder_test_history {
	u8 inline_breaks;
	u8 atomics_breaks;
};

/**
 * struct yonder_conn_params - what to connect to
 * @addr: the server; only opening uses it
 * @nr: its place in the host's list, by which interrupts are spread
 * @history: kept from one connection to the next; only opening uses it
 * @traffic: where to count; must last until yonder_conn_close() returns
 * @latency: where to note round trips; must last as long as @traffic
 * @ops: the callbacks
 * @owner: their first argument
 */
struct yonder_conn_params {
	const struct sockaddr_storage *addr;
	unsigned int nr;
	struct yonder_test_history *history;
	struct yonder_traffic __percpu *traffic;
	struct yonder_latency __percpu *latency;
	const struct yonder_conn_ops *ops;
	void *owner;
};

struct yonder_conn *yonder_conn_create(const struct yonder_conn_params *params);

/* Connect and run the self-test, within a deadline. yonder_link_fail() cuts it short. */
int yonder_conn_open(struct yonder_conn *conn);

/*
 * Fail the connection if it has not yet, end its chains and requests, and give
 * back all that it had of the device, without any help from the server. A
 * notice may still be running afterwards.
 */
void yonder_conn_close(struct yonder_conn *conn);

/* After closing, and before the last reference goes: wait for notices that still run. */
void yonder_conn_sync(struct yonder_conn *conn);

/* After closing: a sentence that says why the connection failed. */
const char *yonder_conn_why(const struct yonder_conn *conn);

/* Until @deadline, a connection that ends waits for its server to hear of that. */
void yonder_fabric_linger(u64 deadline);

int yonder_fabric_init(void);
void yonder_fabric_exit(void);

#endif /* _YONDER_FABRIC_CONN_H */
