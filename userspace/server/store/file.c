// SPDX-License-Identifier: GPL-2.0-only
/*
 * A store in anonymous memory, with an image in a file while no server has it. An image
 * is only ever replaced whole. While it is served its first sector says so, and
 * that is what makes it stale after a crash.
 */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "store/private.h"

static int file_load(struct store *store, const struct yonder_store_super *super)
{
	s64 len = imagefile_read(store, store->fd, super);

	if (len < 0)
		return len;
	return len == store->length ? 0 : store_damaged(store, "something follows its end");
}

static int file_open(struct store *store, struct yonder_store_super *super)
{
	char real[PATH_MAX];

	/* A new image replaces the file, and not a link to it. */
	if (realpath(store->path, real))
		memcpy(store->path, real, sizeof(real));
	return store_open_file(store, super);
}

/* Returns the descriptor of a new file beside the image, with its owner and mode. */
static int create_draft(const struct store *store, char draft[PATH_MAX])
{
	struct stat info;
	int fd;

	if (snprintf(draft, PATH_MAX, "%s.saving", store->path) >= PATH_MAX)
		return -ENAMETOOLONG;
	unlink(draft);
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	if (!fstat(store->fd, &info) && !fchown(fd, info.st_uid, info.st_gid))
		fchmod(fd, info.st_mode & ACCESSPERMS);
	return fd;
}

/* A new store gets an image at once, so that a crash before its first save is known for one. */
static int mark_stale(struct store *store)
{
	int err = imagefile_mark(store, store->fd, true);
	s64 len;

	if (err || !store->fresh)
		return err;
	len = imagefile_write(store, store->fd);
	return len < 0 ? len : imagefile_sync_name(store->path);
}

static int file_begin(struct store *store)
{
	char draft[PATH_MAX];
	int err, fd = create_draft(store, draft);
	struct statvfs fs;

	/* Better to find out now than with the only copy in memory. */
	if (fd < 0)
		return log_error(-fd, "cannot create a file beside %s, as saving it needs: %s",
				 store->path, strerror(-fd));
	close(fd);
	unlink(draft);
	if (!fstatvfs(store->fd, &fs) && (u64)fs.f_bavail * fs.f_frsize < store->size)
		log_line("only %s is free beside %s: a full store could not be saved",
			 text_size((u64)fs.f_bavail * fs.f_frsize).text, store->path);
	err = mark_stale(store);
	if (err)
		return log_error(-err, "cannot mark %s as in use: %s", store->path, strerror(-err));
	return 0;
}

/* Returns the image's length. */
static s64 replace_image(struct store *store)
{
	char draft[PATH_MAX];
	int err, fd = create_draft(store, draft);
	s64 len;

	if (fd < 0)
		return fd;
	len = imagefile_write(store, fd);
	err = len < 0 ? len : imagefile_mark(store, fd, false);
	if (!err && rename(draft, store->path))
		err = -errno;
	close(fd);
	if (err)
		unlink(draft);
	else
		err = imagefile_sync_name(store->path);
	return err ?: len;
}

static int file_save(struct store *store)
{
	s64 len = replace_image(store);

	if (len < 0)
		return log_error(-len, "cannot save %s: %s", store->path, strerror(-len));
	log_line("saved %s in %s", text_size(len).text, store->path);
	return 0;
}

const struct store_kind file_store = {
	.name = "file",
	.argument = "PATH",
	.transparent_huge = true,
	.open = file_open,
	.map = heap_map,
	.load = file_load,
	.provide = heap_provide,
	.wipe = heap_wipe,
	.begin = file_begin,
	.save = file_save,
};
