// SPDX-License-Identifier: GPL-2.0-only
/*
 * Changing the size of a region.
 *
 * A shrink happens in one step, at the home. What it cuts off the last stripe set stays
 * reserved, and must read as zeros if it comes back, so that is wiped afterwards.
 * The home lets nobody grow the region until then. If the shrinker does not get
 * that far, the next host to write the region, or to grow it, does the wiping.
 */

#include <linux/completion.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "cluster/reap.h"
#include "object/home.h"
#include "region/fs/file.h"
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

/* Once abandoned, a transfer waits for no server. */
static int wipe_wait(struct wipe *wipe)
{
	if (wait_for_completion_killable(&wipe->done)) {
		yonder_reap(wipe->transfer.issuer);
		wait_for_completion(&wipe->done);
	}
	return wipe->status;
}

static int wipe_range(struct yonder_region *region, u64 offset, u64 end, u64 deadline)
{
	struct wipe *wipes = kvcalloc(WIPE_DEPTH, sizeof(*wipes), GFP_KERNEL);
	struct yonder_issuer issuer = {};
	int status, err = wipes ? 0 : -ENOMEM;
	u32 nr;

	while (!err && offset < end) {
		for (nr = 0; nr < WIPE_DEPTH && offset < end; nr++) {
			wipes[nr].transfer = (struct yonder_transfer) {
				.op = YONDER_TRANSFER_ZERO,
				.flush = true,
				.past_end = true,
				.issuer = &issuer,
				.offset = offset,
				.len = min_t(u64, end - offset, yonder_stripe_left(offset)),
				.deadline = deadline,
				.end = wipe_end,
			};
			offset += wipes[nr].transfer.len;
			init_completion(&wipes[nr].done);
			yonder_transfer_submit(region, &wipes[nr].transfer, NULL);
		}
		while (nr--) {
			status = wipe_wait(&wipes[nr]);
			if (status)
				err = status;
		}
		if (fatal_signal_pending(current))
			err = -EINTR;
		else if (!err && offset < end && ktime_get_boottime_ns() >= deadline)
			err = -ETIMEDOUT;
	}
	kvfree(wipes);
	return err;
}

int yonder_region_zero_tail(struct yonder_region *region, u64 deadline)
{
	struct yonder_wire_resize wiped = { .object = yonder_object_wire_id(region->object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_RESIZE, &wiped, deadline);
	struct yonder_region_layout *layout = region->layout;
	int err;

	lockdep_assert_held(&region->lock);

	if (!layout || !layout->cut_end)
		return 0;
	err = wipe_range(region, layout->size, min(layout->cut_end, layout->capacity), deadline);
	if (err)
		return err;

	wiped.old_size = cpu_to_le64(layout->size);
	wiped.size = wiped.old_size;
	err = yonder_home_call(region->object, &rpc);
	/* This host has said so before, without hearing the answer, and the region has grown. */
	if (err && err != -ESTALE)
		return err;
	layout->cut_end = 0;
	return 0;
}

static int lock_and_zero_tail(struct yonder_region *region, u64 deadline)
{
	int err;

	if (mutex_lock_killable(&region->lock))
		return -EINTR;
	err = yonder_region_zero_tail(region, deadline);
	mutex_unlock(&region->lock);
	return err;
}

/* An open object follows its home through a drain. @desc is told where that is now. */
static struct yonder_region_layout *fetch_followed(struct yonder_object *object,
						   struct yonder_descriptor *desc, u64 deadline,
						   char *why)
{
	struct yonder_region_layout *layout;
	struct yonder_link *home;
	int err;

	do {
		err = yonder_object_enter(object, deadline, &home);
		if (err)
			return ERR_PTR(err);
		*desc = object->desc;
		yonder_object_leave(object);
		layout = yonder_region_layout_fetch(desc, deadline, why);
	} while (layout == ERR_PTR(-EREMOTE) && !yonder_pause(deadline));
	return layout;
}

/* Segments may move meanwhile, and another host may grow the region. So try until it stands. */
static int commit_shrink(struct yonder_region *region, u64 size, u64 deadline, char *why)
{
	struct yonder_descriptor desc = {};
	struct yonder_region_layout *layout;
	int err;

	do {
		layout = fetch_followed(region->object, &desc, deadline, why);
		if (IS_ERR(layout))
			return PTR_ERR(layout);
		/* Another host has shrunk it first, so the request starts again. */
		if (layout->size <= size) {
			kvfree(layout);
			return -EREMOTE;
		}
		err = yonder_stripe_sets_shrink(&desc, layout, size, why);
		kvfree(layout);
	} while ((err == -EREMOTE || err == -ESTALE) && !yonder_pause(deadline));
	return err;
}

static int shrink(const struct yonder_descriptor *desc, u64 size, u64 deadline, char *why)
{
	struct yonder_region_handle handle = {
		.flags = YONDER_OPEN_WRITE,
		.uncached = true,
		.alone = true,
	};
	int err = yonder_region_open(&handle, desc, why);

	if (err)
		return err;
	err = commit_shrink(handle.region, size, deadline, why);
	yonder_home_explain(handle.region->object, err, why);
	yonder_region_forget(handle.region);
	/* It has shrunk, whatever comes of the wipe. */
	if (!err) {
		yonder_region_update(desc->info.id);
		lock_and_zero_tail(handle.region, deadline);
	}
	yonder_region_close(&handle);
	return err;
}

/* Through a file, since this may come to be the last writer of a cache with unwritten pages. */
static int finish_shrink(const struct yonder_descriptor *desc, u64 deadline, char *why)
{
	struct file *file = yonder_region_file_open(desc, YONDER_OPEN_WRITE, why);
	int err = PTR_ERR_OR_ZERO(file);

	if (err == -EBUSY)
		return yonder_why(why, err,
				  "a shrink of '%s' was cut short, so it can next grow only where it could be opened for writing; close it on other hosts, and try again",
				  desc->info.name);
	if (err)
		return err;
	err = lock_and_zero_tail(yonder_file_region(file), deadline);
	yonder_home_explain(yonder_file_region(file)->object, err, why);
	fput(file);
	return err;
}

static int grow(const struct yonder_descriptor *desc, const struct yonder_region_layout *old,
		u64 size, u64 deadline, char *why)
{
	int err = old->cut_end ? finish_shrink(desc, deadline, why) : 0;
	struct yonder_members *members;

	if (err)
		return err;
	members = yonder_members_get();
	if (!members)
		return -ENOMEM;
	err = yonder_stripe_sets_grow(desc, members, old, size, NULL, NULL, why);
	yonder_members_put(members);
	if (!err)
		yonder_region_update(desc->info.id);
	/* Another host has resized it first, so the request starts again. */
	return err == -ESTALE ? -EREMOTE : err;
}

/* The home commits only if the size is still that of @old, so a grow cannot become a shrink. */
int yonder_region_resize(const struct yonder_descriptor *desc, u64 size, bool may_shrink, char *why)
{
	u64 deadline = yonder_io_deadline();
	struct yonder_region_layout *old;
	int err = 0;

	if (mutex_lock_killable(&resize_lock))
		return -EINTR;
	old = yonder_region_layout_fetch(desc, deadline, why);
	if (IS_ERR(old)) {
		err = PTR_ERR(old);
		goto unlock;
	}

	if (size > old->size)
		err = grow(desc, old, size, deadline, why);
	else if (size < old->size && may_shrink)
		err = shrink(desc, size, deadline, why);
	else if (size < old->size)
		err = yonder_why(why, -EINVAL,
				 "'%s' has %llu bytes, and a size of %llu would cut some off; to do that, ask for a shrink (--shrink)",
				 desc->info.name, old->size, size);
	kvfree(old);
unlock:
	mutex_unlock(&resize_lock);
	return err;
}
