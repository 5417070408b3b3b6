/* SPDX-License-Identifier: GPL-2.0-only */
/* Blocks of redo slots, in which a node is written before it is written in place. */
#ifndef _YONDERD_STORE_REDO_H
#define _YONDERD_STORE_REDO_H

#include <asm/byteorder.h>
#include <yonder/redo.h>

#include "format/hash.h"
#include "store/store.h"

/* A block of @lanes slots for @connection, or with zero for the server's threads. May be NULL. */
struct yonder_store_redo *redo_block_new(struct store *store, u64 connection, u32 lanes);

static inline struct yonder_redo *redo_slot(const struct yonder_store_redo *block, u32 lane)
{
	return (void *)block->slots + (size_t)lane * YONDER_REDO_SLOT;
}

/* A thread fills its slot in order, so it needs no checksum: it sets the sum to this, last. */
#define REDO_WHOLE	1

/* What a whole record in a connection's slot has for its sum. */
static inline u64 redo_sum(const struct yonder_redo *redo)
{
	const u8 *slot = (const u8 *)redo;
	size_t skip = sizeof(redo->sum);
	u64 seed = yonder_hash_short(slot + skip, sizeof(*redo) - skip, 0);

	return yonder_hash(slot + YONDER_REDO_IMAGE, le32_to_cpu(redo->len), seed) | 1;
}

/* Before a node is copied to @target: readers go on, and must find no old bytes after new ones. */
static inline void redo_wipe(void *target, u32 len)
{
	/* What was stored before, such as a sibling that the node names, is out first. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memset(target, 0, len);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#endif /* _YONDERD_STORE_REDO_H */
