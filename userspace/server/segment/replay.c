// SPDX-License-Identifier: GPL-2.0-only
/* Finishing the writes that a connection, or this server's last process, left half done. */

#include "segment/segment.h"

struct segment *redo_target(const struct server *server, const struct yonder_redo *redo)
{
	return redo->sum ? segment_lookup(server, redo->object, redo->segment) : NULL;
}

static bool replay_slot(struct server *server, const struct yonder_redo *redo, bool summed)
{
	u32 offset = le32_to_cpu(redo->offset), len = le32_to_cpu(redo->len);
	const void *image = (const void *)redo + YONDER_REDO_IMAGE;
	struct segment *segment = redo_target(server, redo);

	if (!segment || len > YONDER_REDO_MAX || (u64)offset + len > segment->size ||
	    (summed && le64_to_cpu(redo->sum) != redo_sum(redo)))
		return false;
	/* Under a key that was replaced it never touched its target, which may have changed. */
	if (redo->generation && redo->generation != segment->record->generation)
		return false;

	redo_wipe(segment->memory + offset, len);
	memcpy(segment->memory + offset, image, len);
	/* The image is out before the record is freed, or the NIC frees a lock. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return true;
}

u32 redo_replay(struct server *server, const struct yonder_store_redo *block)
{
	u32 replays = 0;

	for (u32 lane = 0; lane < le32_to_cpu(block->lanes); lane++) {
		replays += replay_slot(server, redo_slot(block, lane), block->connection);
		redo_slot(block, lane)->sum = 0;
	}
	return replays;
}
