// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping a second server of this host out of a store.
 *
 * A server that is killed lets go of its files one by one, and its clients can
 * write until the RDMA device's turn has come. So it locks one byte through a
 * descriptor that is numbered below the device's, and another through one above.
 * Whichever way the kernel goes, one of them outlasts the queue pairs.
 */

#include <fcntl.h>

#include "store/private.h"

#define LAST_FD_LEAST	512

/* Long enough for a server that has just been killed. */
#define PATIENCE_MS	2000
#define PAUSE_MS	20

static int lock_bytes(int fd, short type, off_t start, off_t len)
{
	struct flock lock = { .l_type = type, .l_start = start, .l_len = len };

	return fcntl(fd, F_OFD_SETLK, &lock);
}

/* A server that saves an image, or removes an empty store, does so before it unlocks. */
static bool still_named(const struct store *store, int fd)
{
	struct stat held, named;

	return !fstat(fd, &held) && !stat(store->path, &named) && held.st_dev == named.st_dev &&
	       held.st_ino == named.st_ino;
}

/* Open @path as @fd, alone. */
int store_lock(struct store *store, int flags)
{
	for (u32 waited = 0; waited < PATIENCE_MS; waited += PAUSE_MS) {
		int fd = open(store->path, flags | O_RDWR | O_CLOEXEC | O_NOCTTY, 0600), err;

		if (fd < 0)
			return log_error(errno, "cannot open %s: %m", store->path);
		err = lock_bytes(fd, F_WRLCK, 0, 2) ? errno : 0;
		if (!err && still_named(store, fd)) {
			store->fd = fd;
			return 0;
		}
		close(fd);
		if (err && err != EAGAIN && err != EACCES)
			return log_error(err, "cannot lock %s: %s", store->path, strerror(err));
		usleep(PAUSE_MS * 1000);
	}
	return log_error(EBUSY, "%s is in use by another server", store->path);
}

/* Once the RDMA device is open. */
int store_lock_last(struct store *store)
{
	int fd = open(store->path, O_RDWR | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return log_error(errno, "cannot open %s: %m", store->path);
	store->last_fd = fcntl(fd, F_DUPFD_CLOEXEC, LAST_FD_LEAST);
	if (store->last_fd < 0)
		store->last_fd = fd;
	else
		close(fd);

	if (!still_named(store, store->fd) || lock_bytes(store->fd, F_UNLCK, 1, 1) ||
	    lock_bytes(store->last_fd, F_WRLCK, 1, 1))
		return log_error(EBUSY, "%s has been taken by another program", store->path);
	return 0;
}

/* As store_kind.open, for a regular file at @path. */
int store_open_file(struct store *store, struct yonder_store_super *super)
{
	struct stat info;
	bool absent = lstat(store->path, &info);
	int err;

	if (!absent && !S_ISREG(info.st_mode))
		return log_error(EINVAL, "%s is not a regular file", store->path);
	err = store_lock(store, O_CREAT | O_NOFOLLOW);
	if (err)
		return err;
	if (fstat(store->fd, &info) || pread(store->fd, super, sizeof(*super), 0) < 0)
		return log_error(errno, "cannot read %s: %m", store->path);
	store->length = info.st_size;
	store->fresh = !info.st_size;
	store->disposable = absent && store->fresh;
	return 0;
}
