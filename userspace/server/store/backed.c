// SPDX-License-Identifier: GPL-2.0-only
/*
 * A store in shared memory, backed by an image on a disk while its host is down.
 * Servers come and go on the memory alone. store_unload() moves it to the image,
 * and the next server to find no memory reads that.
 *
 * So wherever the memory is whole it counts, and the image is rewritten in place.
 * While the memory exists the image is marked as stale, holds the disk space for
 * the save, and has the latest member list. That list is all that a power cut
 * leaves, and it lets the pool find out what it has lost.
 */

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "store/private.h"

static bool split_argument(struct store *store)
{
	const char *argument = store->config.argument, *colon = strchr(argument, ':');

	if (!colon || colon == argument || !colon[1])
		return false;
	snprintf(store->path, sizeof(store->path), "%.*s", (int)(colon - argument), argument);
	store->image_path = colon + 1;
	return true;
}

static int open_image(struct store *store)
{
	int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY;
	struct stat info;

	store->image_fd = open(store->image_path, flags, 0600);
	if (store->image_fd < 0 || fstat(store->image_fd, &info))
		return log_error(errno, "cannot open %s: %m", store->image_path);
	if (!S_ISREG(info.st_mode))
		return log_error(EINVAL, "%s is not a regular file", store->image_path);
	if (flock(store->image_fd, LOCK_EX | LOCK_NB))
		return log_error(EBUSY, "%s is in use by another server", store->image_path);
	return store_check_owner(store->image_path, &info, true);
}

/* The image is stale, and the memory has gone. */
static int start_after_loss(struct store *store, const struct yonder_store_super *super)
{
	u32 page = le32_to_cpu(super->state.members);
	off_t offset = (off_t)page * YONDER_STORE_PAGE;
	struct yonder_store_members *slot = &store->inherited;

	if (page && (pread(store->image_fd, slot, sizeof(*slot), offset) != sizeof(*slot) ||
		     !members_slot_ok(le64_to_cpu(super->server), page, slot)))
		return store_damaged(store, "its list of members fails its checksum");
	/* The image needs its own slot until it has been marked anew. */
	store->inherited_page = page ? members_spare_page(page) : 0;
	log_line("this host went down before its store was saved in %s: all that it held is LOST",
		 store->image_path);
	log_line("starting empty, as a new server; run 'yonder doctor' on a host of the pool");
	return 0;
}

static int read_mark(struct store *store, struct yonder_store_super *super)
{
	const struct yonder_store_state *state = &super->state;
	ssize_t len;
	int err;

	*super = (struct yonder_store_super){};
	len = pread(store->image_fd, super, sizeof(*super), 0);
	if (len <= 0)
		return len ? log_error(errno, "cannot read %s: %m", store->image_path) : 0;

	store->source = store->image_path;
	err = super_check(store, super);
	if (err)
		return err;
	if (state->sum != record_sum(le64_to_cpu(super->server), STATE_OFFSET, state,
				     sizeof(*state)))
		return store_damaged(store, "its super block fails its checksum");
	if (le32_to_cpu(state->flags) & YONDER_STORE_RUNNING)
		return start_after_loss(store, super);
	store->fresh = false;
	return 0;
}

/* The memory is whole and has @super, so the image is only there to be overwritten. */
static int check_overwritable(const struct store *store, const struct yonder_store_super *super)
{
	struct yonder_store_super mark = {};

	if (pread(store->image_fd, &mark, sizeof(mark), 0) < 0)
		return log_error(errno, "cannot read %s: %m", store->image_path);
	if (!mark.magic)
		return 0;
	if (le64_to_cpu(mark.magic) != YONDER_STORE_MAGIC)
		return log_error(EMEDIUMTYPE, "%s is not a Yonder image, and is left as it is",
				 store->image_path);
	if (mark.server != super->server && !(le32_to_cpu(mark.state.flags) & YONDER_STORE_RUNNING))
		return log_error(EEXIST,
				 "%s has the data of another server than %s; move away the one that is not wanted",
				 store->image_path, store->path);
	return 0;
}

static int backed_open(struct store *store, struct yonder_store_super *super)
{
	int err;

	if (!split_argument(store))
		return log_error(EINVAL, "backed: takes two paths, as in MEMORY:IMAGE, not '%s'",
				 store->config.argument);
	err = shm_open_file(store, super, true);
	if (err)
		return err;
	/* What is made of the image is only a copy, until it is served. */
	store->disposable = store->fresh;
	if (store->fresh && store->config.unload)
		return -ENODATA;
	err = open_image(store);
	if (err)
		return err;
	return store->fresh ? read_mark(store, super) : check_overwritable(store, super);
}

static int backed_load(struct store *store, const struct yonder_store_super *super)
{
	s64 len;

	if (store->source != store->image_path)
		return store_check_mapped(store);
	if (ftruncate(store->fd, store->data_offset + le64_to_cpu(super->state.reach)))
		return log_error(errno, "cannot extend %s: %m", store->path);
	len = imagefile_read(store, store->image_fd, super);
	return len < 0 ? len : 0;
}

/* The image of a store that lends @size, with a label for each of the smallest segments. */
static u64 image_size(const struct store *store, u64 size)
{
	u64 data = max(size, store_used_bytes(store));
	u64 labels = max_t(u64, data / DATA_UNIT, le32_to_cpu(store->state->top));

	return data + labels * YONDER_STORE_PAGE + 16 * SZ_1M;
}

/* Better to find out now than at shutdown, with the only copy in memory. */
static int reserve_image(struct store *store, u64 size, struct phrase *why)
{
	u64 wanted = image_size(store, size), room;
	struct statvfs fs;
	struct stat info;

	if (fstat(store->image_fd, &info) || fstatvfs(store->image_fd, &fs))
		return store_explain(why, errno, "cannot look at %s: %m", store->image_path);
	room = (u64)info.st_blocks * 512;
	/* Btrfs may refuse even what a file has already. */
	if (room >= wanted)
		return 0;
	room += (u64)fs.f_bavail * fs.f_frsize;
	if (fs.f_blocks && wanted > room)
		return store_explain(why, ENOSPC, "saving %s takes %s, and %s has room for %s",
				     text_size(size).text, text_size(wanted).text,
				     store->image_path, text_size(room).text);
	if (fallocate(store->image_fd, FALLOC_FL_KEEP_SIZE, 0, wanted) && errno != EOPNOTSUPP)
		return store_explain(why, errno, "cannot set %s aside in %s: %m",
				     text_size(wanted).text, store->image_path);
	return 0;
}

static int backed_provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	int err = shm_provide(store, size, reach, why);

	if (err)
		return err;
	return reserve_image(store, size, why);
}

/* Mark the image as stale, and give it the member list that the memory has. */
static int backed_sync_members(struct store *store)
{
	off_t offset = (off_t)le32_to_cpu(store->state->members) * YONDER_STORE_PAGE;
	int err = 0;

	if (offset)
		err = imagefile_put(store->image_fd, store->base + offset, YONDER_STORE_PAGE,
				    offset);
	if (!err)
		err = imagefile_mark(store, store->image_fd, true);
	if (err)
		return log_error(-err, "cannot write to %s: %s", store->image_path, strerror(-err));
	return 0;
}

/* Give back what was set aside for a larger --size. Cutting a file frees all beyond its end. */
static void shrink_image(struct store *store)
{
	u64 wanted = image_size(store, store->size);
	struct stat info;

	if (!fstat(store->image_fd, &info) && (u64)info.st_blocks * 512 > wanted + wanted / 8 &&
	    ftruncate(store->image_fd, min_t(u64, info.st_size, wanted)))
		log_line("cannot shrink %s: %m", store->image_path);
}

static int backed_begin(struct store *store)
{
	struct phrase why;
	int err;

	shrink_image(store);
	err = reserve_image(store, store->size, &why);
	if (err)
		return log_error(-err, "%s; make room, or lower --size", why.text);
	err = imagefile_sync_name(store->image_path);
	if (err)
		return log_error(-err, "cannot sync the directory of %s: %s", store->image_path,
				 strerror(-err));
	/* Even if marking fails, the memory may be the only copy from here on. */
	store->disposable = false;
	store->source = store->path;
	return backed_sync_members(store);
}

static int backed_unload(struct store *store)
{
	int err = backed_sync_members(store);
	s64 len;

	if (err)
		return err;
	len = imagefile_write(store, store->image_fd);
	err = len < 0 ? len : imagefile_mark(store, store->image_fd, false);
	if (!err)
		err = imagefile_sync_name(store->image_path);
	if (err)
		return log_error(-err, "cannot save %s: %s", store->image_path, strerror(-err));
	log_line("saved %s in %s", text_size(len).text, store->image_path);
	store->disposable = true;
	return 0;
}

const struct store_kind backed_store = {
	.name = "backed",
	.argument = "MEMORY:IMAGE",
	.shared = true,
	.transparent_huge = true,
	.open = backed_open,
	.map = shm_map,
	.load = backed_load,
	.provide = backed_provide,
	.room = shm_room,
	.wipe = shm_wipe,
	.begin = backed_begin,
	.sync_members = backed_sync_members,
	.unload = backed_unload,
	.close = shm_close,
};
