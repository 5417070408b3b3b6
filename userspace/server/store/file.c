// SPDX-License-Identifier: GPL-2.0-only
/*
 * A store in anonymous memory, with an image in a file between two runs. An image
 * is only ever replaced whole. While it is served its first sector says so, and
 * that is what makes it stale after a crash.
 */

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "private.h"

/* Hashed while it is in the cache. */
#define CHUNK	SZ_1M

struct image {
	struct store *store;
	int fd;
	bool saving;
	off_t at;
	XXH64_state_t *hash;
};

/* -ENODATA at the end of the file. */
static int transfer(struct image *image, void *memory, size_t len, bool hashed)
{
	while (len) {
		size_t most = min_t(size_t, len, CHUNK);
		ssize_t done = image->saving ? pwrite(image->fd, memory, most, image->at) :
					       pread(image->fd, memory, most, image->at);

		if (done <= 0)
			return done ? -errno : -ENODATA;
		if (hashed)
			XXH64_update(image->hash, memory, done);
		image->at += done;
		memory += done;
		len -= done;
	}
	return 0;
}

static int transfer_labels(struct image *image, const struct yonder_store_super *super)
{
	size_t head = super->state.members ? YONDER_STORE_HEAD : YONDER_STORE_PAGE;
	struct store *store = image->store;

	XXH64_reset(image->hash, le64_to_cpu(super->server));
	return transfer(image, store->super, head, false) ?:
	       transfer(image, store->blocks,
			(size_t)le32_to_cpu(super->state.top) * YONDER_STORE_PAGE, true);
}

/* -EBADMSG if the sum that follows the data is not theirs. */
static int transfer_data(struct image *image)
{
	const struct yonder_store_segment *segment;
	struct store *store = image->store;
	__le64 sum, stored;
	int err;

	store_for_each_block(segment, store, YONDER_STORE_SEGMENT) {
		err = transfer(image, store->data + le64_to_cpu(segment->offset),
			       le32_to_cpu(segment->label.size), true);
		if (err)
			return err;
	}
	sum = cpu_to_le64(XXH64_digest(image->hash));
	stored = sum;
	return transfer(image, &stored, sizeof(stored), false) ?: stored == sum ? 0 : -EBADMSG;
}

static int read_failed(const struct store *store, int err)
{
	if (err == -ENODATA)
		return store_damaged(store, "it has been cut short");
	if (err == -EBADMSG)
		return store_damaged(store, "its contents fail their checksum");
	return log_error(-err, "cannot read %s: %s", store->path, strerror(-err));
}

static int read_image(struct image *image, const struct yonder_store_super *super)
{
	struct store *store = image->store;
	struct phrase why;
	int err;

	if (le32_to_cpu(super->state.top) > store->block_map.units || super->journal.offset)
		return store_damaged(store, "its super block makes no sense");
	err = transfer_labels(image, super);
	if (err)
		return read_failed(store, err);
	err = store_check(store);
	if (err)
		return err;
	if (heap_provide(store, store_used_bytes(store), 0, &why))
		return log_error(ENOMEM, "%s does not fit: %s", store->path, why.text);
	err = transfer_data(image);
	if (err)
		return read_failed(store, err);
	return image->at == store->length ? 0 : store_damaged(store, "something follows its end");
}

static int file_load(struct store *store, const struct yonder_store_super *super)
{
	struct image image = { .store = store, .fd = store->fd, .hash = XXH64_createState() };
	int err = image.hash ? read_image(&image, super) : read_failed(store, -ENOMEM);

	XXH64_freeState(image.hash);
	posix_fadvise(store->fd, 0, 0, POSIX_FADV_DONTNEED);
	return err;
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

static int file_begin(struct store *store)
{
	size_t marked = offsetofend(struct yonder_store_super, state);
	char draft[PATH_MAX];
	int fd = create_draft(store, draft);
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
	if (store->fresh)
		return 0;

	static_assert(offsetofend(struct yonder_store_super, state) <= 512, "one sector");
	if (pwrite(store->fd, store->super, marked, 0) != marked || fdatasync(store->fd))
		return log_error(errno, "cannot mark %s as in use: %m", store->path);
	return 0;
}

static int sync_directory(const struct store *store)
{
	char path[PATH_MAX];
	int fd, err;

	memcpy(path, store->path, sizeof(path));
	fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = fsync(fd) ? -errno : 0;
	close(fd);
	return err;
}

static int write_image(struct image *image)
{
	struct store *store = image->store;
	char draft[PATH_MAX];
	int err;

	image->fd = create_draft(store, draft);
	if (image->fd < 0)
		return image->fd;
	err = transfer_labels(image, store->super) ?: transfer_data(image);
	if (!err && (fsync(image->fd) || rename(draft, store->path)))
		err = -errno;
	close(image->fd);
	if (err)
		unlink(draft);
	return err ?: sync_directory(store);
}

static int file_save(struct store *store)
{
	struct image image = { .store = store, .saving = true, .hash = XXH64_createState() };
	int err = image.hash ? write_image(&image) : -ENOMEM;

	XXH64_freeState(image.hash);
	if (err)
		return log_error(-err, "cannot save %s: %s", store->path, strerror(-err));
	log_line("saved %s in %s", text_size(image.at).text, store->path);
	return 0;
}

const struct store_kind file_store = {
	.name = "file",
	.argument = "PATH",
	.open = file_open,
	.map = heap_map,
	.load = file_load,
	.provide = heap_provide,
	.wipe = heap_wipe,
	.begin = file_begin,
	.save = file_save,
};
