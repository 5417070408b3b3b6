// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitops.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "format/edit.h"
#include "format/leaf.h"
#include "format/sorted.h"
#include "offload/serve.h"
#include "offload/serve_lock.h"

/* Where a scan has got to, for the request that continues it. */
struct scan_tail {
	const void *next_req;	/* the only one that may */
	u64 link;		/* the leaf's right sibling or, in reverse, the leaf itself */
	u32 left;		/* of its limit */
};

struct yonder_call_handler {
	const struct yonder_serve_ops *ops;
	void *arg;
	struct yonder_lock_table *locks;
	const struct yonder_served_call *call;
	struct yonder_format fmt;
	u8 leaf[YONDER_NODE_MAX] __aligned(8);
	u16 changed_len[YONDER_BUCKETS_MAX];	/* how far into each bucket a write has reached */
	struct scan_tail tail;
	struct yonder_sorter sorter;
};

/* A request, checked, and the room for its answer. */
struct call_op {
	const struct yonder_call_req *req;
	const struct yonder_lock_req *lock;	/* or NULL */
	struct yonder_leaf_layout layout;
	struct yonder_key key;
	struct yonder_key aux;
	u8 *out;
	u32 room;
	u32 len;
	u32 count;
	bool cut;
};

/* What a write has done to the handler's copy of its leaf. Each mask has a bit for each bucket. */
struct leaf_write {
	u64 verified;
	u64 changed;
	bool sparse;		/* a delete has left its bucket so */
};

struct yonder_call_handler *yonder_call_handler_create(const struct yonder_serve_ops *ops,
						       void *arg, struct yonder_lock_table *locks)
{
	struct yonder_call_handler *handler = kvzalloc(sizeof(*handler), GFP_KERNEL);

	if (handler) {
		handler->ops = ops;
		handler->arg = arg;
		handler->locks = locks;
	}
	return handler;
}

void yonder_call_handler_destroy(struct yonder_call_handler *handler)
{
	kvfree(handler);
}

static bool op_read(struct yonder_call_handler *handler, const struct call_op *op, u32 offset,
		    u32 len)
{
	return handler->ops->read(handler->arg, le64_to_cpu(op->req->addr) + offset, len,
				  handler->leaf + offset);
}

static bool answer_bytes(struct call_op *op, const void *bytes, u32 len)
{
	if (len > op->room - op->len)
		return false;
	memcpy(op->out + op->len, bytes, len);
	op->len += len;
	return true;
}

static struct yonder_bucket *answer_bucket(struct call_op *op)
{
	static const struct yonder_bucket empty;
	u8 *bucket = op->out + op->len;

	return answer_bytes(op, &empty, sizeof(empty)) ? (struct yonder_bucket *)bucket : NULL;
}

static u8 answer_busy(struct yonder_call_handler *handler, struct call_op *op, u32 ticket)
{
	__le32 bytes = cpu_to_le32(ticket);

	op->count = yonder_lock_kept_for(handler->locks, op->lock, ticket);
	return answer_bytes(op, &bytes, sizeof(bytes)) ? YONDER_ANSWER_BUSY :
							 YONDER_ANSWER_DECLINED;
}

static bool answer_value(struct call_op *op, const struct yonder_rec *rec)
{
	u32 len = yonder_value_pack(rec, op->out + op->len, op->room - op->len);

	op->len += len;
	return len;
}

/* Copy bucket @nr to its place in the handler's leaf, and verify it. */
static u8 bucket_fetch(struct yonder_call_handler *handler, const struct call_op *op, u32 nr)
{
	const struct yonder_leaf_layout *layout = &op->layout;

	if (!op_read(handler, op, yonder_bucket_offset(layout, nr), layout->bucket_size))
		return YONDER_ANSWER_REVOKED;
	if (!yonder_bucket_valid(&handler->fmt, layout, nr,
				 yonder_leaf_bucket(layout, handler->leaf, nr)))
		return YONDER_ANSWER_STALE;
	return YONDER_ANSWER_READ;
}

static u8 serve_get(struct yonder_call_handler *handler, struct call_op *op)
{
	u32 nr = op->req->bucket;
	const struct yonder_bucket *bucket = yonder_leaf_bucket(&op->layout, handler->leaf, nr);
	u8 result = bucket_fetch(handler, op, nr);
	struct yonder_rec rec;
	bool fits;

	if (result != YONDER_ANSWER_READ)
		return result;
	if (op->req->kind == YONDER_CALL_BUCKET)
		fits = answer_bytes(op, bucket, yonder_bucket_len(bucket));
	else
		fits = answer_value(op, yonder_bucket_find(bucket, op->key, &rec) ? &rec : NULL);
	return fits ? YONDER_ANSWER_READ : YONDER_ANSWER_DECLINED;
}

/* Answer with @old, which the key has before its first edit, @edit. */
static bool answer_old(struct call_op *op, const struct yonder_edit *edit,
		       const struct yonder_rec *old)
{
	static const struct yonder_rec empty;

	return answer_value(op, old && !old->far && yonder_edit_blind(edit) ? &empty : old);
}

/* Apply the edits in @packed to @key, in the handler's copy of bucket @nr. */
static struct yonder_key_answer write_key(struct yonder_call_handler *handler, struct call_op *op,
					  struct leaf_write *write, u32 nr, struct yonder_key key,
					  struct yonder_key packed)
{
	const struct yonder_leaf_layout *layout = &op->layout;
	struct yonder_bucket *bucket = yonder_leaf_bucket(layout, handler->leaf, nr);
	struct yonder_key_answer answer = { .result = YONDER_ANSWER_DECLINED };
	struct yonder_edit edit;

	for (; answer.edits < YONDER_EDITS_MAX; answer.edits++) {
		u16 reach = layout->bucket_size;
		const struct yonder_rec *old;
		struct yonder_rec found;
		int ret;

		if (!packed.len || !yonder_edit_unpack(&edit, &packed, &handler->fmt, layout, key))
			break;
		old = yonder_bucket_find(bucket, key, &found) ? &found : NULL;
		if (!answer.edits) {
			if (!answer_old(op, &edit, old))
				break;
			answer.result = YONDER_ANSWER_READ;
		}

		ret = yonder_edit_test(&edit, old);
		if (ret == -EAGAIN)
			break;
		if (ret || edit.opcode == YONDER_OP_GET)
			continue;
		if (!yonder_edit_apply(&edit, layout, bucket, old)) {
			if (!answer.edits)
				answer.result = YONDER_ANSWER_FULL;
			break;
		}
		answer.result = YONDER_ANSWER_WRITTEN;
		write->changed |= BIT_ULL(nr);
		if (edit.opcode == YONDER_OP_DELETE)
			write->sparse |= yonder_bucket_sparse(layout, bucket);
		else if (yonder_rec_overwrites(&edit.rec, old))
			reach = old->value + old->value_len - (const u8 *)bucket;
		handler->changed_len[nr] = max(handler->changed_len[nr], reach);
	}
	return answer;
}

/* Write the request's keys in the handler's copy of the leaf, for as long as answers fit. */
static u8 write_keys(struct yonder_call_handler *handler, struct call_op *op,
		     struct leaf_write *write)
{
	struct yonder_key rest = op->aux;

	while (rest.len && op->room - op->len >= sizeof(struct yonder_key_answer)) {
		struct yonder_key_answer *answer = (struct yonder_key_answer *)(op->out + op->len);
		const struct yonder_call_key *head = yonder_key_take(&rest, sizeof(*head));
		u8 result = YONDER_ANSWER_READ;
		struct yonder_key key, packed;

		if (!head || head->bucket >= op->layout.nr_buckets)
			return YONDER_ANSWER_DECLINED;
		key.len = le16_to_cpu(head->key_len);
		key.data = yonder_key_take(&rest, key.len);
		packed.len = le16_to_cpu(head->edits_len);
		packed.data = yonder_key_take(&rest, packed.len);
		if (!key.data || !packed.data)
			return YONDER_ANSWER_DECLINED;

		op->len += sizeof(*answer);
		if (!(write->verified & BIT_ULL(head->bucket))) {
			result = bucket_fetch(handler, op, head->bucket);
			handler->changed_len[head->bucket] = 0;
		}
		if (result == YONDER_ANSWER_REVOKED)
			return result;
		if (result == YONDER_ANSWER_READ) {
			write->verified |= BIT_ULL(head->bucket);
			*answer = write_key(handler, op, write, head->bucket, key, packed);
		} else {
			*answer = (struct yonder_key_answer){ .result = result };
		}
	}
	return YONDER_ANSWER_READ;
}

/* Each bucket is verified, sealed and stored once, however many of the keys it has. */
static u8 write_leaf(struct yonder_call_handler *handler, struct call_op *op)
{
	const struct yonder_leaf_layout *layout = &op->layout;
	u32 node_size = handler->fmt.node_size;
	struct leaf_write write = {};
	u8 result = write_keys(handler, op, &write);

	op->count = node_size;
	if (result != YONDER_ANSWER_READ || !write.changed)
		return result;

	for (; write.changed; write.changed &= write.changed - 1) {
		u32 nr = __ffs64(write.changed);
		struct yonder_bucket *bucket = yonder_leaf_bucket(layout, handler->leaf, nr);
		u64 addr = le64_to_cpu(op->req->addr) + yonder_bucket_offset(layout, nr);
		u32 len = min_t(u32, handler->changed_len[nr], yonder_bucket_len(bucket));

		yonder_bucket_seal(layout, nr, bucket);
		if (!handler->ops->write(handler->arg, addr, len, bucket))
			return YONDER_ANSWER_REVOKED;
	}
	/* The other buckets may be changing, so this is only a hint. */
	if (write.sparse && op_read(handler, op, 0, node_size))
		op->count = min(yonder_leaf_used(layout, handler->leaf), node_size);
	return YONDER_ANSWER_WRITTEN;
}

static u8 serve_write(struct yonder_call_handler *handler, struct call_op *op)
{
	const struct yonder_served_call *call = handler->call;
	u8 result = YONDER_ANSWER_DECLINED;
	u32 ticket;

	if (!op->lock)
		return write_leaf(handler, op);

	ticket = yonder_lock_req_take(handler->locks, op->lock, YONDER_HELD_BRIEFLY);
	if (ticket)
		return answer_busy(handler, op, ticket);
	/* The server may have frozen since the call began. From here on, later writes wait. */
	if (!call->fresh || call->fresh(call->arg))
		result = write_leaf(handler, op);
	yonder_lock_req_free(handler->locks, op->lock, YONDER_HELD_BRIEFLY);
	return result;
}

static u8 serve_lock(struct yonder_call_handler *handler, struct call_op *op)
{
	u32 len = handler->fmt.node_size, ticket;

	if (op->room < len)
		return YONDER_ANSWER_DECLINED;
	ticket = yonder_lock_req_take(handler->locks, op->lock, handler->call->connection);
	if (ticket)
		return answer_busy(handler, op, ticket);
	if (!op_read(handler, op, 0, len)) {
		yonder_lock_req_free(handler->locks, op->lock, handler->call->connection);
		return YONDER_ANSWER_REVOKED;
	}
	answer_bytes(op, handler->leaf,
		     yonder_node_pack(&handler->fmt, (struct yonder_node *)handler->leaf));
	return YONDER_ANSWER_READ;
}

static u8 store_node(struct yonder_call_handler *handler, __le64 addr, struct yonder_key packed)
{
	u32 len;

	if (packed.len > handler->fmt.node_size)
		return YONDER_ANSWER_DECLINED;
	memcpy(handler->leaf, packed.data, packed.len);
	len = yonder_node_unpack(&handler->fmt, (struct yonder_node *)handler->leaf, packed.len);
	if (!len)
		return YONDER_ANSWER_DECLINED;
	return handler->ops->replace(handler->arg, le64_to_cpu(addr), len, handler->leaf) ?
	       YONDER_ANSWER_WRITTEN : YONDER_ANSWER_REVOKED;
}

/* Like a WRITE, this may come late: the words are held until then, or the connection is fenced. */
static u8 serve_store(struct yonder_call_handler *handler, struct call_op *op)
{
	u8 result = YONDER_ANSWER_WRITTEN;

	if (op->key.len)
		result = store_node(handler, op->req->seed, op->key);
	if (result == YONDER_ANSWER_WRITTEN)
		result = store_node(handler, op->req->addr, op->aux);
	yonder_lock_req_free(handler->locks, op->lock, handler->call->connection);
	return result;
}

static u8 serve_swap(struct yonder_call_handler *handler, struct call_op *op)
{
	const struct yonder_node *node = (const struct yonder_node *)handler->leaf;
	u32 ticket = yonder_lock_req_take(handler->locks, op->lock, YONDER_HELD_BRIEFLY);
	u8 result;

	if (ticket)
		return answer_busy(handler, op, ticket);
	if (!op_read(handler, op, 0, sizeof(*node)))
		result = YONDER_ANSWER_REVOKED;
	else if (node->sum != op->req->seed)
		result = YONDER_ANSWER_STALE;
	else
		result = store_node(handler, op->req->addr, op->aux);
	yonder_lock_req_free(handler->locks, op->lock, YONDER_HELD_BRIEFLY);
	return result;
}

static bool sorter_fill(struct yonder_call_handler *handler, const struct call_op *op,
			const struct yonder_leaf_layout *layout)
{
	const struct yonder_node *leaf = (const struct yonder_node *)handler->leaf;
	struct yonder_leaf_bounds bounds = {
		.from = op->key,
		.to = op->aux,
		.has_from = op->req->flags & YONDER_CALL_F_FROM,
		.has_to = op->req->flags & YONDER_CALL_F_TO,
		.after = op->req->flags & YONDER_CALL_F_AFTER,
	};

	if (!yonder_leaf_valid(&handler->fmt, layout, leaf))
		return false;
	yonder_sorter_gather(&handler->sorter, layout, leaf, &bounds);
	return true;
}

static u32 scan_limit(const struct yonder_call_handler *handler, const struct call_op *op)
{
	const struct yonder_node *leaf = (const struct yonder_node *)handler->leaf;
	const struct scan_tail *tail = &handler->tail;
	u32 flags = op->req->flags;
	u64 link = flags & YONDER_CALL_F_REVERSE ? yonder_node_right(leaf) : yonder_node_self(leaf);

	if (flags & YONDER_CALL_F_CONTINUES && tail->next_req == op->req &&
	    yonder_ptr_same(tail->link, link))
		return tail->left;
	return le16_to_cpu(op->req->limit);
}

/* Answer with up to @limit of the gathered records. False if the reply has no room for them. */
static bool answer_records(struct yonder_call_handler *handler, struct call_op *op,
			   struct yonder_bucket *bucket, u32 *limit)
{
	struct yonder_sorter *sorter = &handler->sorter;
	struct yonder_sorted sorted = yonder_sorter_sort(sorter, (const void *)handler->leaf);
	u32 flags = op->req->flags, nr = min(sorted.nr, *limit), len;
	u32 first = flags & YONDER_CALL_F_REVERSE ? sorted.nr - nr : 0;

	op->count = sorter->total;
	op->cut = nr < sorted.nr;
	*limit -= nr;
	yonder_sorted_slice(&sorted, first, first + nr);
	len = yonder_sorted_pack(&sorted, sorter->copy, flags & YONDER_CALL_F_KEYS_ONLY);
	bucket->used = cpu_to_le16(len);
	return answer_bytes(op, sorter->copy, len);
}

static u8 serve_scan(struct yonder_call_handler *handler, struct call_op *op,
		     const struct yonder_leaf_layout *layout)
{
	const struct yonder_node *leaf = (const struct yonder_node *)handler->leaf;
	bool reverse = op->req->flags & YONDER_CALL_F_REVERSE;
	struct yonder_bucket *bucket = answer_bucket(op);
	u32 limit = scan_limit(handler, op);

	if (!bucket)
		return YONDER_ANSWER_DECLINED;
	if (!limit)
		op->cut = true;
	else if (!sorter_fill(handler, op, layout))
		return YONDER_ANSWER_STALE;
	else if (!answer_records(handler, op, bucket, &limit))
		return YONDER_ANSWER_DECLINED;

	handler->tail = (struct scan_tail){
		.next_req = op->aux.data + op->aux.len,
		.link = reverse ? yonder_node_self(leaf) : yonder_node_right(leaf),
		.left = limit,
	};
	return YONDER_ANSWER_READ;
}

static u8 serve_range(struct yonder_call_handler *handler, struct call_op *op)
{
	const struct yonder_node *leaf = (const struct yonder_node *)handler->leaf;
	struct yonder_leaf_layout layout;

	if (!op_read(handler, op, 0, handler->fmt.node_size))
		return YONDER_ANSWER_REVOKED;
	if (!yonder_leaf_is(&handler->fmt, leaf, op->layout.seed, &layout))
		return YONDER_ANSWER_STALE;
	if (!answer_bytes(op, leaf, le16_to_cpu(leaf->len)))
		return YONDER_ANSWER_DECLINED;
	if (op->req->kind == YONDER_CALL_SCAN)
		return serve_scan(handler, op, &layout);

	if (!sorter_fill(handler, op, &layout))
		return YONDER_ANSWER_STALE;
	op->count = handler->sorter.nr;
	return YONDER_ANSWER_READ;
}

static u8 serve_op(struct yonder_call_handler *handler, struct call_op *op)
{
	switch (op->req->kind) {
	case YONDER_CALL_SCAN:
	case YONDER_CALL_COUNT:
		return serve_range(handler, op);
	case YONDER_CALL_WRITE:
		return serve_write(handler, op);
	case YONDER_CALL_LOCK:
		return serve_lock(handler, op);
	case YONDER_CALL_STORE:
		return serve_store(handler, op);
	case YONDER_CALL_SWAP:
		return serve_swap(handler, op);
	case YONDER_CALL_UNLOCK:
		yonder_lock_req_free(handler->locks, op->lock, handler->call->connection);
		return YONDER_ANSWER_READ;
	default:
		return serve_get(handler, op);
	}
}

static bool op_valid(const struct yonder_call_handler *handler, const struct call_op *op)
{
	const struct yonder_format *fmt = &handler->fmt;
	const struct yonder_call_req *req = op->req;
	u32 size = op->layout.bucket_size;

	if (op->lock && (req->kind < YONDER_CALL_WRITE ||
			 !yonder_lock_req_valid(handler->locks, op->lock)))
		return false;
	if (req->kind >= YONDER_CALL_LOCK && req->kind <= YONDER_CALL_SWAP)
		return op->lock;
	return req->kind >= YONDER_CALL_GET && req->kind <= YONDER_CALL_WRITE &&
	       op->key.len <= yonder_key_max(fmt) && size >= sizeof(struct yonder_bucket) &&
	       size * req->nr_buckets <= fmt->node_size && req->bucket < req->nr_buckets &&
	       req->nr_buckets <= YONDER_BUCKETS_MAX;
}

/* Returns the end of the request at @pos, or NULL if it is malformed. */
static const u8 *op_parse(const struct yonder_call_handler *handler, const u8 *pos, const u8 *end,
			  struct call_op *op)
{
	const struct yonder_call_req *req = (const struct yonder_call_req *)pos;
	u32 lock_len, size;

	if (end - pos < (long)sizeof(*req))
		return NULL;
	pos += sizeof(*req);

	*op = (struct call_op){ .req = req };
	lock_len = req->flags & YONDER_CALL_F_LOCK ? sizeof(*op->lock) : 0;
	op->key.len = le16_to_cpu(req->key_len);
	op->aux.len = le16_to_cpu(req->aux_len);
	if (end - pos < (long)lock_len + op->key.len + op->aux.len)
		return NULL;

	if (lock_len)
		op->lock = (const struct yonder_lock_req *)pos;
	op->key.data = pos + lock_len;
	op->aux.data = op->key.data + op->key.len;
	size = le16_to_cpu(req->bucket_size);
	op->layout = (struct yonder_leaf_layout){
		.seed = le64_to_cpu(req->seed),
		.prefix_len = le16_to_cpu(req->prefix_len),
		.nr_buckets = req->nr_buckets,
		.bucket_size = size,
		.start = handler->fmt.node_size - size * req->nr_buckets,
	};
	return op_valid(handler, op) ? op->aux.data + op->aux.len : NULL;
}

u32 yonder_serve(struct yonder_call_handler *handler, const struct yonder_served_call *call)
{
	const struct yonder_call_header *header = call->request;
	const u8 *end = (const u8 *)call->request + call->len, *pos;
	u32 left, room, used = 0;

	if (call->len < sizeof(*header) || header->format != YONDER_INDEX_FORMAT ||
	    !yonder_format_init(&handler->fmt, header->node_shift, le64_to_cpu(header->seed)))
		return 0;
	handler->call = call;
	handler->tail.next_req = NULL;
	room = min_t(u32, call->room, le16_to_cpu(header->room));
	left = le16_to_cpu(header->count);
	if (left * sizeof(struct yonder_call_answer) > room)
		return 0;

	for (pos = (const u8 *)(header + 1); left; left--) {
		struct yonder_call_answer *answer =
			(struct yonder_call_answer *)((u8 *)call->reply + used);
		struct call_op op;

		*answer = (struct yonder_call_answer){ .result = YONDER_ANSWER_DECLINED };
		used += sizeof(*answer);
		pos = pos ? op_parse(handler, pos, end, &op) : NULL;
		if (!pos || (call->overloaded && !op.lock))
			continue;

		op.out = (u8 *)call->reply + used;
		op.room = room - used - (left - 1) * sizeof(*answer);
		answer->result = serve_op(handler, &op);
		if (answer->result <= YONDER_ANSWER_FULL || answer->result == YONDER_ANSWER_BUSY) {
			answer->len = cpu_to_le16(op.len);
			answer->count = cpu_to_le16(op.count);
			answer->cut = op.cut;
			used += op.len;
		}
	}
	return used;
}
