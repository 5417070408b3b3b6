// SPDX-License-Identifier: GPL-2.0-only
/* Changing the size of a region. region/zero_tail.c has what a shrink leaves to be done. */

#include <linux/file.h>
#include <linux/slab.h>

#include "alloc/stripe_set.h"
#include "object/home.h"
#include "region/fs/file.h"
#include "region/private.h"

/* The home commits together all segments that a connection has begun. */
static DEFINE_MUTEX(resize_lock);

static int lock_and_zero_tail(struct yonder_region *region, u64 deadline)
{
	int err;

	if (mutex_lock_killable(&region->lock))
		return -EINTR;
	err = yonder_region_zero_tail(region, deadline);
	mutex_unlock(&region->lock);
	return err;
}

/* Opening the region may have changed its table, so this fetches it again. */
static int commit_shrink(const struct yonder_descriptor *desc, u64 size, u64 deadline, char *why)
{
	struct yonder_region_layout *layout = yonder_region_layout_fetch(desc, deadline, why);
	int err = -ESTALE;

	if (IS_ERR(layout))
		return PTR_ERR(layout);
	if (layout->size > size)
		err = yonder_stripe_sets_shrink(desc, layout, size, why);
	kvfree(layout);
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
	/* The open has followed the home if that was moving, and the old one may have stopped. */
	err = commit_shrink(&handle.region->object->desc, size, deadline, why);
	yonder_home_explain(handle.region->object, err, why);
	yonder_region_forget(handle.region);
	/* It has shrunk, whatever comes of zeroing the tail. */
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
	return err;
}

/* The home commits only if the size is still that of @old, so a grow cannot become a shrink. */
static int try_resize(const struct yonder_descriptor *desc, u64 size, bool may_shrink, u64 deadline,
		      char *why)
{
	struct yonder_region_layout *old = yonder_region_layout_fetch(desc, deadline, why);
	int err = 0;

	if (IS_ERR(old))
		return PTR_ERR(old);
	if (size > old->size)
		err = grow(desc, old, size, deadline, why);
	else if (size < old->size && may_shrink)
		err = shrink(desc, size, deadline, why);
	else if (size < old->size)
		err = yonder_why(why, -EINVAL,
				 "'%s' has %llu bytes, and a size of %llu would cut some off; to do that, ask for a shrink (--shrink)",
				 desc->info.name, old->size, size);
	kvfree(old);
	return err;
}

int yonder_region_resize(const struct yonder_descriptor *desc, u64 size, bool may_shrink, char *why)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_io_deadline());
	int err;

	if (mutex_lock_killable(&resize_lock))
		return -EINTR;
	/*
	 * -ESTALE says that another host has resized it first, or is moving a segment. Only
	 * openers hear that a move has ended, and the region is closed between attempts.
	 */
	do {
		why[0] = '\0';
		err = try_resize(desc, size, may_shrink, backoff.deadline, why);
	} while (err == -ESTALE && !yonder_backoff(&backoff));
	mutex_unlock(&resize_lock);
	return err;
}
