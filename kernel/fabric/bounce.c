// SPDX-License-Identifier: GPL-2.0-only
/*
 * Posting on a device whose DMA goes through bounce buffers, as in a confidential
 * guest. The whole host shares a small pool of those, so a work request's memory
 * is mapped only while it is in the send queue, and a lane takes little at a time.
 * A pool that is full delays a chain, as a full send queue does.
 */

#include <linux/scatterlist.h>
#include <linux/sizes.h>

#include "fabric/arena.h"
#include "fabric/lane.h"

/* A lane starts no work request while it has this much mapped. */
#define LANE_BYTES	SZ_1M

/* Well below the largest mapping, for which a pool in use has few places. */
#define PIECE_MAX	SZ_64K

static struct yonder_bounce *bounce_at(struct yonder_lane *lane, u64 nr)
{
	return &lane->space->bounces[nr % YONDER_LANE_DEPTH];
}

static void unmap(struct yonder_lane *lane, const struct yonder_bounce *bounce)
{
	ib_dma_unmap_page(lane->qp.conn->pd->device, bounce->dma, bounce->len, bounce->direction);
	lane->bounced_bytes -= bounce->len;
}

void yonder_bounces_unmap(struct yonder_lane *lane, u64 end)
{
	while (lane->bounces_done < end)
		unmap(lane, bounce_at(lane, lane->bounces_done++));
}

/* Where byte @at of @verb is. Cuts *@len to what is contiguous there. */
static struct page *locate(struct yonder_arena *arena, const struct yonder_verb *verb, u32 at,
			   u32 *offset, u32 *len)
{
	struct scatterlist *sg;

	if (verb->buf) {
		void *cpu = yonder_arena_cpu(arena, verb->buf + at, len);

		*offset = offset_in_page(cpu);
		return virt_to_page(cpu);
	}
	for (sg = verb->sg; at >= sg->length; sg = sg_next(sg))
		at -= sg->length;
	*offset = sg->offset + at;
	*len = min(*len, sg->length - at);
	return sg_page(sg);
}

static bool map_piece(struct yonder_lane *lane, struct yonder_arena *arena, u32 at,
		      struct ib_sge *sge)
{
	struct yonder_bounce *bounce = bounce_at(lane, lane->bounces_mapped);
	struct ib_device *device = lane->qp.conn->pd->device;
	struct page *page;
	u32 offset;

	bounce->len = min_t(u32, lane->verb->len - at, PIECE_MAX);
	bounce->direction = yonder_verb_direction(lane->verb);
	page = locate(arena, lane->verb, at, &offset, &bounce->len);
	bounce->dma = ib_dma_map_page(device, page, offset, bounce->len, bounce->direction);
	if (ib_dma_mapping_error(device, bounce->dma))
		return false;

	lane->bounces_mapped++;
	lane->bounced_bytes += bounce->len;
	*sge = (struct ib_sge){ bounce->dma, bounce->len, lane->lkey };
	return true;
}

bool yonder_bounce_gather(struct yonder_lane *lane, struct yonder_arena *arena,
			  struct ib_send_wr *wr)
{
	u32 at = lane->offset;

	if (lane->bounced_bytes >= LANE_BYTES ||
	    lane->bounces_mapped - lane->bounces_done + lane->max_sge > YONDER_LANE_DEPTH)
		return false;

	while (at < lane->verb->len && wr->num_sge < lane->max_sge) {
		if (!map_piece(lane, arena, at, &wr->sg_list[wr->num_sge]))
			goto undo;
		at += wr->sg_list[wr->num_sge++].length;
	}
	lane->offset = at;
	return true;

undo:
	/* A shorter work request could tear a WRITE that has to land whole. */
	while (wr->num_sge--)
		unmap(lane, bounce_at(lane, --lane->bounces_mapped));
	return false;
}
