// SPDX-License-Identifier: GPL-2.0-only

#include "store/redo.h"

struct yonder_store_redo *redo_block_new(struct store *store, u64 connection, u32 lanes)
{
	struct yonder_store_redo *block;

	block = store_block_new(store, YONDER_STORE_REDO, sizeof(*block),
				sizeof(*block) + (size_t)lanes * YONDER_REDO_SLOT);
	if (!block)
		return NULL;
	block->connection = cpu_to_le64(connection);
	block->lanes = cpu_to_le32(lanes);
	store_block_keep(store, &block->block);
	return block;
}
