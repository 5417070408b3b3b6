/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Rebuilding a locked leaf: merging sorted writes into its records, and dealing the result out to
 * the leaf and as many new siblings as that takes. Splits, loads and dense runs all do this.
 *
 * The siblings are written first, while nothing names them. The leaf's rewrite, which cuts its
 * range short and points to them, is the one commit point, and one update tells the parent of all.
 *
 * No key is ever seen with its new value and then with its old. Nobody goes right of the leaf while
 * any of its old buckets verifies. And if its own records change, it is wiped before it is written,
 * because some stale parent might lead to its new buckets while another leads to its old.
 */
#ifndef _YONDER_TREE_REBUILD_H
#define _YONDER_TREE_REBUILD_H

#include "format/cut.h"
#include "format/sorted.h"
#include "index/engine/io.h"

/* What one key is to hold, whatever it holds now. */
struct yonder_write {
	const u8 *key;
	const u8 *value;	/* with @far, a struct yonder_far_value that is stored already */
	u16 key_len;
	u16 value_len;
	bool far;
	bool deleted;		/* the key is to be absent; that it already is, is no error */
	bool if_absent;		/* a key that is there stays as it is, and gives -EEXIST */
	bool room_only;		/* change nothing, but leave room for such a value */
	int status;		/* set by whatever carries it out */
	struct yonder_far_value replaced;	/* likewise; its pointer is zero if there is none */
};

static inline struct yonder_key yonder_write_key(const struct yonder_write *write)
{
	return (struct yonder_key){ write->key, write->key_len };
}

/* A new leaf after the first, which is built in op->spare. */
struct yonder_sibling {
	struct yonder_sibling *next;
	struct yonder_index_op *owner;	/* the last to take it */
	struct yonder_node *image;
	u64 ptr;			/* zero once its node is freed */
	struct yonder_index_io ios[2];
};

struct yonder_sibling_pool {
	struct yonder_sibling *all;
	u32 nr;
};

/* The bytes of arena that a pool of @nr takes, which keep the alignment of its start. */
size_t yonder_sibling_pool_size(const struct yonder_format *fmt, u32 nr);
void yonder_sibling_pool_init(struct yonder_sibling_pool *pool, const struct yonder_format *fmt,
			      void *memory, u32 nr);

/* An operation's rebuild. */
struct yonder_rebuild {
	struct yonder_sibling *more;	/* all that it has taken from a pool */
	yonder_step_fn then;
	u64 sibling_addr;		/* of op->spare, if that goes in the rewrite's call */
	u32 taken;			/* it carries out so many of the first writes */
	u32 nr_siblings;		/* new leaves */
	int error;			/* but for -ECOMM, the tree is then as it was */
	bool changes;			/* some of the writes fall in the leaf itself */
	bool reshaped;			/* the leaf's pointer is not what it was */
};

/* A server that new memory has been written to, on a lane that the rewrite does not follow. */
struct yonder_flush {
	struct yonder_target target;
	struct yonder_index_io *io;
};

#define YONDER_GROUP_MAX	256

/* A batch's scratch space for the step that plans and commits a rebuild. */
struct yonder_builder {
	struct yonder_sorter sorter;
	struct yonder_leaf_item item[YONDER_ITEMS_MAX];
	struct yonder_keybuf fence;
	struct yonder_keybuf cuts[2];
	u8 key[YONDER_KEY_MAX];
	u32 nr_flushes;
	struct yonder_flush flushes[YONDER_SERVERS_MAX];
	/* For a split's use: the operations that it serves, and their writes. */
	struct yonder_index_op *group[YONDER_GROUP_MAX];
	struct yonder_write writes[YONDER_GROUP_MAX];
};

/* The records of the walk's leaf, which is locked and in op->page. They hold for this step. */
struct yonder_sorted yonder_rebuild_sort(struct yonder_index_op *op);

/* Where the walk's leaf ends, or its lease if that ends first. */
struct yonder_key yonder_rebuild_bound(const struct yonder_index_op *op);

/* How many of @nr sorted writes lie below @key. All do if that is empty. */
u32 yonder_writes_below(const struct yonder_write *writes, u32 nr, struct yonder_key key);

/*
 * Build the leaves for the sorted records @old and @nr sorted writes, which lie within their
 * fences. It needs op->new_nodes[0]. If nodes or the pool run short, it takes only some of the
 * writes, or even none; but then it does make the leaf smaller.
 */
void yonder_rebuild_plan(struct yonder_index_op *op, const struct yonder_sorted *old,
			 struct yonder_write *writes, u32 nr, struct yonder_sibling_pool *pool);

/* After the plan: write @buf to new memory @at, ahead of the commit. @ios are two. */
void yonder_rebuild_publish(struct yonder_index_op *op, struct yonder_index_io *ios,
			    struct yonder_extent at, void *buf, u32 len);

/*
 * In the step that planned: write the leaves, unlock, and take @then with op->rebuild.error set.
 * If that is zero, op->page is the leaf, and yonder_op_continue() goes on to tell its parent.
 */
void yonder_rebuild_commit(struct yonder_index_op *op, yonder_step_fn then);

/* End the step after a rebuild that has failed. After -ECOMM that is the request's status. */
void yonder_rebuild_fail(struct yonder_index_op *op);

#endif /* _YONDER_TREE_REBUILD_H */
