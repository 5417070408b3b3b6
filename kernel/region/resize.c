// SPDX-License-Identifier: GPL-2.0-only
/* Changing the size of a region. */

#include <linux/completion.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "pool/home.h"
#include "region/private.h"

#define WIPE_DEPTH	32

/* The home commits together all segments that a connection has begun. */
static DEFINE_MUTEX(resize_lock);

struct wipe {
	struct yonder_transfer transfer;
	struct completion done;
	int status;
};

static void wipe_end(struct yonder_transfer *transfer, int status)
{
	struct wipe *wipe = container_of(transfer, struct wipe, transfer);

	wipe->status = status;
	complete(&wipe->done);
}

static int wipe_range(struct yonder_region *region, u64 offset, u64 end)
{
	struct wipe *wipes = kvcalloc(WIPE_DEPTH, sizeof(*wipes), GFP_KERNEL);
	int err = wipes ? 0 : -ENOMEM;
	u32 nr;

	while (!err && offset < end) {
		for (nr = 0; nr < WIPE_DEPTH && offset < end; nr++) {
			wipes[nr].transfer = (struct yonder_transfer) {
				.op = YONDER_TRANSFER_ZERO,
				.flush = true,
				.offset = offset,
				.len = min_t(u64, end - offset, yonder_stripe_left(offset)),
				.deadline = yonder_io_deadline(),
				.end = wipe_end,
			};
			offset += wipes[nr].transfer.len;
			init_completion(&wipes[nr].done);
			yonder_transfer_submit(region, &wipes[nr].transfer, NULL);
		}
		while (nr--) {
			wait_for_completion(&wipes[nr].done);
			err = err ?: wipes[nr].status;
		}
	}
	kvfree(wipes);
	return err;
}

/* An open object follows its home through a drain. @desc is told where that is now. */
static struct yonder_layout *fetch_followed(struct yonder_object *object,
					    struct yonder_descriptor *desc, char *why)
{
	u64 deadline = yonder_io_deadline();
	struct yonder_layout *layout;
	struct yonder_link *home;
	int err;

	do {
		err = yonder_object_enter(object, deadline, &home);
		if (err)
			return ERR_PTR(err);
		*desc = object->desc;
		yonder_object_leave(object);
		layout = yonder_layout_fetch(desc, deadline, why);
	} while (layout == ERR_PTR(-EREMOTE) && !yonder_pause(deadline));
	return layout;
}

/*
 * What is cut off the last band stays reserved, and must read as zeros if it comes
 * back. Segments may move meanwhile, and another host may grow the region. So the
 * commit goes by a layout from after the wipe, and is tried until it stands.
 */
static int wipe_and_commit(struct yonder_region *region, u64 size, char *why)
{
	u64 deadline = yonder_io_deadline(), wiped = size, end;
	struct yonder_descriptor desc = {};
	struct yonder_layout *layout;
	bool again;
	u32 within;
	int err;

	do {
		layout = fetch_followed(region->object, &desc, why);
		if (IS_ERR(layout))
			return PTR_ERR(layout);
		/* Another host has shrunk it first, so the request starts again. */
		if (layout->size <= size) {
			kvfree(layout);
			return -EREMOTE;
		}
		end = yonder_band_end(yonder_layout_find(layout, YONDER_STRIPE, size - 1, &within));
		end = min(end, layout->size);
		if (wiped < end) {
			yonder_region_update(desc.info.id);
			err = yonder_region_reach(region, true, yonder_io_deadline()) ?:
			      wipe_range(region, wiped, end);
			wiped = end;
			deadline = yonder_io_deadline();
			again = !err;
		} else {
			err = yonder_bands_shrink(&desc, layout, size, why);
			again = (err == -EREMOTE || err == -ESTALE) && !yonder_pause(deadline);
		}
		kvfree(layout);
	} while (again);
	return err;
}

static int shrink(const struct yonder_descriptor *desc, u64 size, char *why)
{
	struct yonder_handle handle = {
		.flags = YONDER_OPEN_WRITE,
		.uncached = true,
		.alone = true,
	};
	int err = yonder_region_open(&handle, desc, why);

	if (err)
		return err;
	err = wipe_and_commit(handle.region, size, why);
	yonder_home_explain(handle.region->object, err, why);
	yonder_region_forget(handle.region);
	yonder_region_close(&handle);
	return err;
}

static int grow(const struct yonder_descriptor *desc, const struct yonder_layout *old, u64 size,
		char *why)
{
	struct yonder_roll *roll = yonder_roll_take();
	int err;

	if (!roll)
		return -ENOMEM;
	err = yonder_bands_grow(desc, roll, old, size, NULL, NULL, why);
	yonder_roll_put(roll);
	if (!err)
		yonder_region_update(desc->info.id);
	return err;
}

int yonder_region_resize(const struct yonder_descriptor *desc, u64 size, char *why)
{
	struct yonder_layout *old;
	int err;

	if (mutex_lock_killable(&resize_lock))
		return -EINTR;
	old = yonder_layout_fetch(desc, yonder_io_deadline(), why);
	err = PTR_ERR_OR_ZERO(old);
	if (!err) {
		if (size != old->size)
			err = size < old->size ? shrink(desc, size, why) :
						 grow(desc, old, size, why);
		kvfree(old);
	}
	mutex_unlock(&resize_lock);
	return err;
}
