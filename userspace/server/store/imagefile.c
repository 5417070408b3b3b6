// SPDX-License-Identifier: GPL-2.0-only
/*
 * A store's image in a file, as <yonder/store.h> lays it out. Its first sector is
 * the mark: the super block and the state, which says whether the rest is up to
 * date. A disk writes that whole or not at all.
 */

#include <fcntl.h>
#include <libgen.h>

#include "store/private.h"
#include "util/service.h"

#define MARK_SIZE	offsetofend(struct yonder_store_super, state)

static_assert(MARK_SIZE <= 512, "one sector");

/* Hashed while it is in the cache. */
#define CHUNK		SZ_1M

/* The most that a save leaves for the disk to catch up with. */
#define WRITE_BEHIND	(64 * SZ_1M)

struct image {
	struct store *store;
	int fd;
	bool saving;
	off_t at;
	XXH64_state_t *hash;
};

/* Keep pace with the disk, so that progress is real and the last sync is short. */
static int write_behind(const struct image *image, size_t len)
{
	off_t start = image->at - (off_t)len, old = start - WRITE_BEHIND;

	if (sync_file_range(image->fd, start, len, SYNC_FILE_RANGE_WRITE))
		return -errno;
	if (old < 0)
		return 0;
	if (sync_file_range(image->fd, old, len, SYNC_FILE_RANGE_WAIT_BEFORE))
		return -errno;
	posix_fadvise(image->fd, old, len, POSIX_FADV_DONTNEED);
	return 0;
}

/* Once a try has got no further than an earlier one, doing the same again is no progress. */
static void report_progress(const struct image *image)
{
	const struct store *store = image->store;

	if (!store->save_is_stuck || image->at > store->most_saved)
		service_progress();
}

/* -ENODATA at the end of the file. */
static int transfer(struct image *image, void *memory, size_t len, bool hashed)
{
	while (len) {
		size_t most = min_t(size_t, len, CHUNK);
		ssize_t done = image->saving ? pwrite(image->fd, memory, most, image->at) :
					       pread(image->fd, memory, most, image->at);
		int err;

		if (done <= 0)
			return done ? -errno : -ENODATA;
		if (hashed)
			XXH64_update(image->hash, memory, done);
		image->at += done;
		memory += done;
		len -= done;
		err = image->saving ? write_behind(image, done) : 0;
		if (err)
			return err;
		report_progress(image);
	}
	return 0;
}

static int transfer_labels(struct image *image)
{
	struct store *store = image->store;
	size_t head = store->state->members ? YONDER_STORE_HEAD : YONDER_STORE_PAGE;
	int err;

	XXH64_reset(image->hash, store_server_id(store));
	image->at = YONDER_STORE_PAGE;
	err = transfer(image, store->base + image->at, head - image->at, false);
	if (err)
		return err;
	return transfer(image, store->blocks,
			(size_t)le32_to_cpu(store->state->top) * YONDER_STORE_PAGE, true);
}

/* -EBADMSG if the sum that follows the data is not theirs. */
static int transfer_data(struct image *image)
{
	const struct yonder_store_segment *segment;
	struct store *store = image->store;
	__le64 sum, stored;
	int err;

	store_for_each_block(segment, store, YONDER_STORE_SEGMENT) {
		void *memory = store->data + le64_to_cpu(segment->offset);
		u32 size = le32_to_cpu(segment->label.size);

		err = image->saving ? 0 : store_segment_fill(store, memory, size);
		if (err)
			return err;
		err = transfer(image, memory, size, true);
		if (err)
			return err;
	}
	sum = cpu_to_le64(XXH64_digest(image->hash));
	stored = sum;
	err = transfer(image, &stored, sizeof(stored), false);
	if (err)
		return err;
	return stored == sum ? 0 : -EBADMSG;
}

static int read_failed(const struct store *store, int err)
{
	if (err == -ENODATA)
		return store_damaged(store, "it has been cut short");
	if (err == -EBADMSG)
		return store_damaged(store, "its contents fail their checksum");
	return log_error(-err, "cannot read %s: %s", store->source, strerror(-err));
}

static int read_image(struct image *image, const struct yonder_store_super *super)
{
	struct store *store = image->store;
	struct phrase why;
	int err;

	if (le32_to_cpu(super->state.top) > store->block_map.units || super->journal.offset)
		return store_damaged(store, "its super block makes no sense");
	/* The memory is no store until all of it has been read. */
	memcpy(&store->super->sum, &super->sum, MARK_SIZE - sizeof(super->magic));
	err = transfer_labels(image);
	if (err)
		return read_failed(store, err);
	err = store_check(store);
	if (err)
		return err;
	if (heap_provide(store, store_used_bytes(store), 0, &why))
		return log_error(ENOMEM, "%s does not fit: %s", store->source, why.text);
	err = transfer_data(image);
	if (err)
		return read_failed(store, err);
	store_barrier();
	WRITE_ONCE(store->super->magic, super->magic);
	return 0;
}

/* Bring in and check the image that starts with @super. Returns its length, or logs why not. */
s64 imagefile_read(struct store *store, int fd, const struct yonder_store_super *super)
{
	struct image image = { .store = store, .fd = fd, .hash = XXH64_createState() };
	int err = image.hash ? read_image(&image, super) : read_failed(store, -ENOMEM);

	XXH64_freeState(image.hash);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return err ?: image.at;
}

/* Write and sync all but the mark. Returns the image's length. */
s64 imagefile_write(struct store *store, int fd)
{
	struct image image = { .store = store, .fd = fd, .saving = true };
	int err;

	image.hash = XXH64_createState();
	if (!image.hash)
		return -ENOMEM;
	err = transfer_labels(&image);
	if (!err)
		err = transfer_data(&image);
	if (!err && fsync(fd))
		err = -errno;
	store->save_is_stuck = err && image.at <= store->most_saved;
	store->most_saved = max(store->most_saved, image.at);
	XXH64_freeState(image.hash);
	return err ?: image.at;
}

/* Write @len bytes of the head at @offset, and sync them. */
int imagefile_put(int fd, const void *bytes, size_t len, off_t offset)
{
	ssize_t done = pwrite(fd, bytes, len, offset);

	if (done >= 0 && done != len)
		return -ENOSPC;
	return done < 0 || fdatasync(fd) ? -errno : 0;
}

/* Write and sync the mark. An image that is marked as @stale is not served unasked. */
int imagefile_mark(const struct store *store, int fd, bool stale)
{
	struct yonder_store_super super = *store->super;

	super.state.flags &= ~cpu_to_le32(YONDER_STORE_RUNNING);
	if (stale)
		super.state.flags |= cpu_to_le32(YONDER_STORE_RUNNING);
	super.state.sum = record_sum(store_server_id(store), STATE_OFFSET, &super.state,
				     sizeof(super.state));
	return imagefile_put(fd, &super, MARK_SIZE, 0);
}

/* Make the name of the file at @path as durable as its contents. */
int imagefile_sync_name(const char *path)
{
	char copy[PATH_MAX];
	int fd, err;

	snprintf(copy, sizeof(copy), "%s", path);
	fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = fsync(fd) ? -errno : 0;
	close(fd);
	return err;
}
