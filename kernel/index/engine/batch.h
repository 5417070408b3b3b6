/* SPDX-License-Identifier: GPL-2.0-only */
/* A batch, as the files of index/ see it. Only the thread that runs it touches most of it. */
#ifndef _YONDER_ENGINE_BATCH_H
#define _YONDER_ENGINE_BATCH_H

#include "format/inner.h"
#include "format/leaf.h"
#include "format/sorted.h"
#include "index/offload/offload.h"
#include "index/records/records.h"
#include "index/tree/private.h"
#include "index/tree/rebuild.h"
#include "index/tree/walk.h"

struct yonder_batch {
	struct yonder_tree *tree;
	struct yonder_index_op *ops;
	u32 nr;				/* of @ops that are in use */
	u32 slots;			/* the size of @ops */
	u32 unfinished;			/* operations that have not ended */
	u32 asleep;			/* operations that wait for another to wake them */
	u32 chains;			/* in flight */
	u32 nr_freed;
	u32 unoffered;			/* misses to come that the cache is not to hear of */
	bool started;
	bool writes;			/* some request is a write */
	bool linked;			/* some request has YONDER_OP_LINKED */
	bool inside;			/* it is inside the object's gate */
	bool leases_valid;		/* the home's term had not run out as this round began */
	bool has_turn;			/* it holds one of tree->turns */
	bool applier;			/* it applies the write log, and goes past that */
	bool loader;			/* it applies a program's sorted puts, not the log's */
	bool abandoned;			/* see yonder_batch_abandon(); set by any thread */
	u64 now;			/* when this round began */
	u64 stamp;			/* this round's yonder_op_stamp(), or zero */
	u64 deadline;
	u64 resets;			/* if set, the batch fails once the tree's count differs */
	u64 last_repaired;		/* the node that a walk last told a parent of */
	struct yonder_link *home;
	struct yonder_trail trail;
	struct yonder_log *log;		/* if that was open as the batch entered the gate */

	struct list_head ready;		/* operations that can take a step */
	struct list_head fetching;	/* operations that READ a whole node in this round */
	struct list_head delayed;	/* operations that wait for their wake_at */
	struct list_head parked;	/* operations that wait for a struct yonder_need */
	struct list_head merge_queue;	/* operations that wait to be @merger */
	struct yonder_index_op *merger;	/* the one that may begin merges */
	struct yonder_index_op *appender;	/* takes the round's last step, for the write log */
	struct yonder_index_io *open;	/* this round's chains */
	struct yonder_value_span span;	/* the last far values that this round writes */

	struct yonder_offload_queue offloads;	/* this round's requests that have a READ */
	struct yonder_offload_queue unlocks;	/* those that free words, in no message yet */
	struct yonder_offload_queue required;	/* the others with no READ, in no message yet */
	struct yonder_offload_queue declined;	/* to go as their READs in the next round */
	struct yonder_index_op *gatherer;	/* a write that others to its leaf may join */
	u32 nr_offloads;		/* this round's pieces of work that may go either way */
	u32 nr_declined;		/* since @choice was made */
	u32 nr_msgs;
	bool chosen;			/* @choice was made in this round */
	struct yonder_offload_choice choice;
	struct yonder_offload_msg msgs[YONDER_OFFLOAD_MSGS_MAX];

	struct yonder_arena *arena;
	void *zeros;			/* a node's worth of @arena */
	struct yonder_sibling_pool siblings;
	u8 *heap;			/* the part of @arena for keys, values and op->work */
	size_t heap_used;
	size_t heap_size;
	u64 counters[YONDER_STAT_NR];
	struct yonder_extent freed[8];	/* by the current step, which may not sleep to free them */

	spinlock_t wake_lock;		/* guards @woken; nests inside a lock slot's lock */
	struct list_head woken;		/* operations that other batches have woken */
	struct yonder_waiter waiter;
	struct yonder_records_stay records;

	/* For use within one step. */
	u8 scratch[YONDER_NODE_MAX] __aligned(8);
	union {
		struct yonder_builder builder;
		struct yonder_sorter sorter;
		struct yonder_child children[YONDER_CHILDREN_MAX];
		u16 by_key[2 * YONDER_BATCH_SLOTS_MAX];
	};
};

#endif /* _YONDER_ENGINE_BATCH_H */
