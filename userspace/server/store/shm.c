// SPDX-License-Identifier: GPL-2.0-only
/* A store in POSIX shared memory: a sparse file, with pages only for what is lent. */

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "private.h"

static int shm_store_open(struct store *store, struct yonder_store_super *super)
{
	const char *name = store->config.argument + (*store->config.argument == '/');
	const __le64 unfinished = cpu_to_le64(YONDER_STORE_UNFINISHED);
	struct stat info;
	int err;

	if (!*name || strchr(name, '/') || strlen(name) > NAME_MAX)
		return log_error(EINVAL, "shm: takes a name of 1 to %d bytes with no '/', not '%s'",
				 NAME_MAX, name);
	snprintf(store->path, sizeof(store->path), "/dev/shm/%s", name);
	err = store_open_file(store, super);
	if (err)
		return err;
	/* Anyone can make a file there, and would then see all that the pool puts in it. */
	if (fstat(store->fd, &info) || info.st_uid != geteuid())
		return log_error(EPERM, "%s belongs to another user; run yonderd as that user",
				 store->path);
	store->fresh |= super_is_unfinished(super);
	if (store->fresh && (ftruncate(store->fd, 0) ||
			     pwrite(store->fd, &unfinished, sizeof(unfinished), 0) < 0))
		return log_error(errno, "cannot write to %s: %m", store->path);
	return 0;
}

static int shm_map(struct store *store)
{
	return store_map_aligned(store, MAP_SHARED, store->fd);
}

static int shm_provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	int err = heap_provide(store, size, reach, why);
	struct statvfs fs;
	u64 room;

	if (err)
		return err;
	if (fstatvfs(store->fd, &fs))
		return store_explain(why, errno, "cannot look at /dev/shm: %m");
	room = (u64)fs.f_bavail * fs.f_frsize + store_used_bytes(store);
	if (fs.f_blocks && size > room)
		return store_explain(why, ENOSPC, "cannot lend %s: /dev/shm has room for %s",
				     text_size(size).text, text_size(room).text);
	if (ftruncate(store->fd, store->data_offset + reach))
		return store_explain(why, errno, "cannot extend the store: %m");
	return 0;
}

static void shm_wipe(struct store *store, u64 offset, size_t len)
{
	if (fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      store->data_offset + offset, len))
		memset(store->data + offset, 0, len);
}

const struct store_kind shm_store = {
	.name = "shm",
	.argument = "NAME",
	.shared = true,
	.open = shm_store_open,
	.map = shm_map,
	.provide = shm_provide,
	.wipe = shm_wipe,
};
