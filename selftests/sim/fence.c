// SPDX-License-Identifier: GPL-2.0-only

#include <linux/kernel.h>
#include <linux/string.h>
#include <yonder/node.h>

#include "fence.h"
#include "store/redo.h"

static bool redo_is_whole(const struct yonder_redo *redo)
{
	return le32_to_cpu(redo->len) <= YONDER_REDO_MAX &&
	       le64_to_cpu(redo->sum) == redo_sum(redo);
}

static void replay_slot(struct fence *fence, struct yonder_redo *redo)
{
	const void *image = (void *)redo + YONDER_REDO_IMAGE;
	u32 len = le32_to_cpu(redo->len);
	void *target;

	if (!redo_is_whole(redo))
		return;

	target = fence->ops->locate(fence, le64_to_cpu(redo->object), le32_to_cpu(redo->segment),
				    le32_to_cpu(redo->offset), len);
	if (target) {
		/* Readers go on meanwhile, and a node's header must not vouch for old bytes. */
		u32 header = min_t(u32, len, sizeof(struct yonder_node));

		memcpy(target + header, image + header, len - header);
		__atomic_thread_fence(__ATOMIC_RELEASE);
		memcpy(target, image, header);
		fence->replays++;
	}
	/* The image is out before the record is retired, or the NIC frees a lock. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	redo->sum = 0;
}

void fence_replay(struct fence *fence)
{
	for (u32 lane = 0; lane < fence->lanes; lane++)
		replay_slot(fence, fence->slots + (size_t)lane * YONDER_REDO_SLOT);
}

int fence_free_locks(struct fence *fence)
{
	u64 words[FENCE_READ_WORDS];

	for (u32 first = 0; first < fence->lock_words; first += FENCE_READ_WORDS) {
		u32 count = min_t(u32, fence->lock_words - first, FENCE_READ_WORDS);
		int ret = fence->ops->read_locks(fence, first, count, words);

		if (ret)
			return ret;
		for (u32 i = 0; i < count; i++) {
			if (!fence_word_names(words[i], fence->connection))
				continue;
			ret = fence->ops->free_lock(fence, first + i);
			if (ret < 0)
				return ret;
			fence->locks_freed += ret;
		}
	}
	return 0;
}

void fence_stop(struct fence *fence)
{
	fence->ops->disconnect(fence);
	fence_replay(fence);
}
