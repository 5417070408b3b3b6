/* SPDX-License-Identifier: GPL-2.0-only */
/* The module's index on that pool, with the same records in it for each input. */
#ifndef _SELFTESTS_FUZZ_INDEX_H
#define _SELFTESTS_FUZZ_INDEX_H

#include "index/engine/op.h"
#include "pool.h"

#define OPS_MAX		8
#define KEY_SIZE	40

/* Every second key below twice @records is there. The first call decides both arguments. */
void index_open(u32 node_shift, u32 records);
void index_close(void);

/* Fill in a key. They ascend with @nr, and have long separators. */
void index_key(u8 key[KEY_SIZE], u32 nr);

/* The number of about the first key at or above the low fence of a valid node. */
u32 index_key_at(const struct yonder_node *node);

/* Fill a load's buffer with records that ascend from key @nr, perhaps with a byte changed. */
void index_records(struct yonder_req *req, u32 nr, struct input *in);

/* Draw the lease, the offload policy and the mechanisms in use. */
void index_vary(struct input *in);

/* An empty batch with just the room that these need. */
struct yonder_batch *index_batch(const struct yonder_req *shapes, u32 nr);

/* Run it, and check all that must hold of the results whatever is in remote memory. */
void index_run(struct yonder_batch *batch);

#endif /* _SELFTESTS_FUZZ_INDEX_H */
