// SPDX-License-Identifier: GPL-2.0-only
/*
 * A shrink happens in one step, at the home. What it cuts off the last stripe set, the
 * tail, stays reserved. It must read as zeros if it comes back, so it is zeroed afterwards,
 * and the home lets nobody grow the region until then. If the shrinker does not get that
 * far, the next host to write the region, or to grow it, does the zeroing.
 */

#include <linux/completion.h>
#include <linux/slab.h>

#include "cluster/reap.h"
#include "object/home.h"
#include "region/private.h"

#define DEPTH	32

struct zeroing {
	struct yonder_transfer transfer;
	struct completion done;
	int status;
};

static void zeroing_end(struct yonder_transfer *transfer, int status)
{
	struct zeroing *zeroing = container_of(transfer, struct zeroing, transfer);

	zeroing->status = status;
	complete(&zeroing->done);
}

static int zero_range(struct yonder_region *region, u64 offset, u64 end, u64 deadline)
{
	struct zeroing *batch = kvcalloc(DEPTH, sizeof(*batch), GFP_KERNEL);
	struct yonder_issuer issuer = {};
	int err = batch ? 0 : -ENOMEM;
	u32 nr;

	while (!err && offset < end) {
		for (nr = 0; nr < DEPTH && offset < end; nr++) {
			batch[nr].transfer = (struct yonder_transfer) {
				.op = YONDER_TRANSFER_ZERO,
				.flush = true,
				.past_end = true,
				.issuer = &issuer,
				.offset = offset,
				.len = min_t(u64, end - offset, yonder_stripe_left(offset)),
				.deadline = deadline,
				.end = zeroing_end,
			};
			offset += batch[nr].transfer.len;
			init_completion(&batch[nr].done);
			yonder_transfer_submit(region, &batch[nr].transfer, NULL);
		}
		while (nr--) {
			/* Once abandoned, a transfer waits for no server. */
			if (wait_for_completion_killable(&batch[nr].done)) {
				yonder_reap(&issuer);
				wait_for_completion(&batch[nr].done);
			}
			err = batch[nr].status ?: err;
		}
		if (fatal_signal_pending(current))
			err = -EINTR;
		else if (!err && offset < end && ktime_get_boottime_ns() >= deadline)
			err = -ETIMEDOUT;
	}
	kvfree(batch);
	return err;
}

int yonder_region_zero_tail(struct yonder_region *region, u64 deadline)
{
	struct yonder_wire_resize zeroed = { .object = yonder_object_wire_id(region->object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_RESIZE, &zeroed, deadline);
	struct yonder_region_layout *layout = region->layout;
	int err;

	lockdep_assert_held(&region->lock);

	if (!layout || !layout->cut_end)
		return 0;
	err = zero_range(region, layout->size, min(layout->cut_end, layout->capacity), deadline);
	if (err)
		return err;

	zeroed.old_size = cpu_to_le64(layout->size);
	zeroed.size = zeroed.old_size;
	err = yonder_home_call(region->object, &rpc);
	/* This host has said so before, without hearing the answer, and the region has grown. */
	if (err && err != -ESTALE)
		return err;
	layout->cut_end = 0;
	return 0;
}
