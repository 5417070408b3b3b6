/* SPDX-License-Identifier: GPL-2.0-only */
/* The server's side of an index's calls. It is built into yonderd, with the node code. */
#ifndef _YONDER_SERVE_H
#define _YONDER_SERVE_H

#include <linux/types.h>

struct yonder_lock_table;

/**
 * struct yonder_serve_ops - the server's node segments, by their I/O addresses
 * @read: Copy out bytes, which verbs may be changing. False if they are not there.
 * @write: Replace bytes, all or nothing even if the server dies. False if they are
 *	not there, which cannot be if they have been read during this call.
 * @replace: Write a whole node in that way, so that no reader finds old bytes after new ones.
 */
struct yonder_serve_ops {
	bool (*read)(void *arg, u64 addr, u32 len, void *buf);
	bool (*write)(void *arg, u64 addr, u32 len, const void *buf);
	bool (*replace)(void *arg, u64 addr, u32 len, const void *buf);
};

/**
 * struct yonder_served_call - a call that has reached a server's thread
 * @connection: the id of the connection that it came on
 * @request: its body, in which any bytes are safe
 * @len: the length of @request
 * @reply: where the answers go, apart from @request
 * @room: the size of @reply
 * @overloaded: decline all that the client can do by verbs
 * @fresh: NULL, or whether its client is sure to be waiting still; if not, writes are declined
 * @arg: for @fresh
 */
struct yonder_served_call {
	u64 connection;
	const void *request;
	u32 len;
	void *reply;
	u32 room;
	bool overloaded;
	bool (*fresh)(const void *arg);
	const void *arg;
};

/* The scratch memory with which one thread answers calls. */
struct yonder_call_handler;

/* Create one thread's handler. @locks is NULL unless the server serves its locks. */
struct yonder_call_handler *yonder_call_handler_create(const struct yonder_serve_ops *ops,
						       void *arg, struct yonder_lock_table *locks);
void yonder_call_handler_destroy(struct yonder_call_handler *handler);

/* Answer @call. Returns the reply's length; zero if it refused the call and did nothing. */
u32 yonder_serve(struct yonder_call_handler *handler, const struct yonder_served_call *call);

#endif /* _YONDER_SERVE_H */
