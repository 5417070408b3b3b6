/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The client's side of calls: requests to a server's threads, packed many to a message.
 *
 * An operation that is about to READ a leaf may emit a request along with the READ. When the
 * round ends and their number is known, either the READs go or the requests do. A request that is
 * declined becomes its READ in the next round, and the operation never knows.
 *
 * A write, or a request for served locks, has no READ to fall back on. It goes in the first message
 * that has room for it, and its operation sees whatever is answered.
 *
 * An answer lands in the READ's buffer, but that to a get or a write is left in its message.
 */
#ifndef _YONDER_OFFLOAD_OFFLOAD_H
#define _YONDER_OFFLOAD_OFFLOAD_H

#include <linux/limits.h>
#include <yonder/call.h>

#include "format/bucket.h"
#include "index/engine/io.h"

#define YONDER_ANY_LANE		U32_MAX
#define YONDER_OFFLOAD_MSGS_MAX	16

struct yonder_offload_req {
	struct yonder_offload_req *next;	/* in one of the batch's queues, or in a message */
	struct yonder_index_io *io;	/* what the operation waits for; holds the READ, if any */
	struct yonder_link *link;
	u32 lane;			/* one with no READ may have YONDER_ANY_LANE */
	void *into;			/* gets the answer's bytes; by default the READ's buffer */
	u32 room;			/* the size of @into */
	u32 expected;			/* about how long the answer will be */
	struct yonder_key key;		/* sent after @wire; must last until it is packed */
	struct yonder_key aux;		/* sent after @key; must last until it is packed */
	struct yonder_call_req wire;
	struct yonder_lock_req lock;	/* with YONDER_CALL_F_LOCK; a busy answer sets its ticket */
	struct yonder_call_answer answer;	/* valid once @io is done, if @sent */
	const u8 *bytes;		/* of @answer, in its message until the next round ends */
	bool required;			/* it has no READ */
	bool sent;			/* it went in a message, and not as its READ */
};

/* Requests are only ever taken from a queue all at once. One of all zeros is empty. */
struct yonder_offload_queue {
	struct yonder_offload_req *first;
	struct yonder_offload_req *last;
};

/* One call, and the requests in it. */
struct yonder_offload_msg {
	struct yonder_offload_queue reqs;	/* empty if the message is free */
	struct yonder_link *link;
	u32 lane;
	u32 expected;			/* about how long the reply will be */
	bool filling;			/* it is of this round, and takes more requests */
	u8 *request;			/* yonder_call_size() bytes, which the reply replaces */
	struct yonder_index_io io;
};

static inline u32 yonder_call_size(const struct yonder_format *fmt)
{
	return min_t(u32, 4 * fmt->node_size, YONDER_CALL_MAX);
}

static inline void yonder_offload_init(struct yonder_offload_req *req, enum yonder_call_kind kind,
				       const struct yonder_leaf_layout *layout, u32 bucket,
				       u32 expected)
{
	req->wire.seed = cpu_to_le64(layout->seed);
	req->wire.bucket_size = cpu_to_le16(layout->bucket_size);
	req->wire.prefix_len = cpu_to_le16(layout->prefix_len);
	req->wire.limit = 0;
	req->wire.nr_buckets = layout->nr_buckets;
	req->wire.bucket = bucket;
	req->wire.kind = kind;
	req->wire.flags = 0;
	req->key.len = 0;
	req->aux.len = 0;
	req->into = NULL;
	req->expected = expected;
	req->required = false;
}

/* Emit the READ prepared in @io or, as the round decides, @req in its place. */
void yonder_emit_offload(struct yonder_index_op *op, struct yonder_index_io *io,
			 struct yonder_offload_req *req, const struct yonder_target *target,
			 u32 lane);

/* Emit op->offload, which has no READ, with a lock request for any @words of op->target's group. */
void yonder_emit_call(struct yonder_index_op *op, u8 words, u32 lane);

/* Whether this round's writes under an exclusive lease go in calls. Its gets then do too. */
bool yonder_offload_writes(struct yonder_batch *batch);

static inline struct yonder_key yonder_answer_bytes(const struct yonder_offload_req *req)
{
	return (struct yonder_key){ req->bytes, le16_to_cpu(req->answer.len) };
}

/* Whether the bucket that ends an answer, after @skip bytes, can be used. */
static inline bool yonder_answer_valid(const struct yonder_format *fmt,
				       const struct yonder_offload_req *req, u32 skip,
				       const struct yonder_leaf_layout *layout,
				       const struct yonder_bucket *bucket)
{
	return le16_to_cpu(req->answer.len) == skip + yonder_bucket_len(bucket) &&
	       yonder_bucket_well_formed(fmt, layout, bucket);
}

/* At the end of a round: queue its requests, as messages or as READs. */
void yonder_offload_post(struct yonder_batch *batch);

/* The message with @io has ended: hand each of its requests its answer. */
void yonder_offload_collect(struct yonder_batch *batch, struct yonder_index_io *io, int status);

/*
 * At the start of a round, and when none follows: tell the policy how long its last choice took,
 * if that is over.
 */
void yonder_offload_account(struct yonder_batch *batch);

#endif /* _YONDER_OFFLOAD_OFFLOAD_H */
