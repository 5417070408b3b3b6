/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An index with the same records in it for each input, on a simulated host and server. Any verb
 * that the server refuses is a failure.
 */
#ifndef _SELFTESTS_FUZZ_INDEX_H
#define _SELFTESTS_FUZZ_INDEX_H

#include "fuzz.h"
#include "index/engine/op.h"
#include "sim/pool/testbed.h"

#define OPS_MAX		8
#define KEY_SIZE	40

enum { NODES, VALUES, NO_SEGMENT };

/**
 * struct subject - the index under test
 * @object: as the host has it open
 * @tree: its tree
 * @nodes: the memory of its first segment of nodes
 * @log_lines: how many the module has logged during batches
 */
struct subject {
	struct yonder_object *object;
	struct yonder_tree *tree;
	u8 *nodes;
	u32 log_lines;
};

extern struct subject subject;

/* Every second key below twice @records is there. The first call decides how many. */
void index_open(u32 node_shift, u32 records, bool served_locks);
/* Fails if the module leaves anything behind. */
void index_close(void);

/* How far into @subject.nodes any node has been written, in nodes. */
u32 index_nodes(void);

/* Fill in a key. They ascend with @nr, and have long separators. */
void index_key(u8 key[KEY_SIZE], u32 nr);

/* The number of about the first key at or above the low fence of a valid node. */
u32 index_key_at(const struct yonder_node *node);

/* Fill a load's buffer with records that ascend from key @nr, perhaps with a byte changed. */
void index_records(struct yonder_req *req, u32 nr, struct input *in);

/* Whether the byte @choice, for index_vary(), asks for served locks. */
static inline bool index_choice_is_served(u32 choice)
{
	return choice / 32 / 3 == 1;
}

/* One byte chooses the lease, the offload policy, the mechanisms in use and who has the locks. */
void index_vary(u32 choice);

/* An empty batch with just the room that these need. */
struct yonder_batch *index_batch(const struct yonder_req *shapes, u32 nr);

/* Run it, and check all that must hold of the results whatever is in remote memory. */
void index_run(struct yonder_batch *batch);

#endif /* _SELFTESTS_FUZZ_INDEX_H */
