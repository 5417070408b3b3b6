// SPDX-License-Identifier: GPL-2.0-only
/* A store in POSIX shared memory: a sparse file, with pages only for what is lent. */

#include <fcntl.h>
#include <sys/statvfs.h>

#include "store/private.h"

/*
 * Anyone can make a file in /dev/shm, and would then see all that the pool puts in
 * it. One that is to be @private must also have no permissions for others.
 */
int store_check_owner(const char *path, const struct stat *info, bool private)
{
	if (info->st_uid != geteuid())
		return log_error(EPERM,
				 "%s belongs to user %u; run yonderd as that user, or remove it to start empty",
				 path, info->st_uid);
	if (private && S_ISREG(info->st_mode) && (info->st_mode & 0077))
		return log_error(EPERM, "other users may open %s; run 'chmod 600' on it", path);
	return 0;
}

/* As store_kind.open, for shared memory at @path. Only its owner may use one that is @private. */
int shm_open_file(struct store *store, struct yonder_store_super *super, bool private)
{
	const __le64 unfinished = cpu_to_le64(YONDER_STORE_UNFINISHED);
	struct stat info;
	int err;

	/* Opening another user's file fails as a rule, and says less. */
	err = lstat(store->path, &info) ? 0 : store_check_owner(store->path, &info, private);
	if (err)
		return err;
	err = store_open_file(store, super);
	if (err)
		return err;
	if (fstat(store->fd, &info))
		return log_error(errno, "cannot look at %s: %m", store->path);
	err = store_check_owner(store->path, &info, private);
	if (err)
		return err;

	store->fresh |= super_is_unfinished(super);
	if (store->fresh && (ftruncate(store->fd, 0) ||
			     pwrite(store->fd, &unfinished, sizeof(unfinished), 0) < 0))
		return log_error(errno, "cannot write to %s: %m", store->path);
	return 0;
}

static int shm_store_open(struct store *store, struct yonder_store_super *super)
{
	const char *name = store->config.argument + (*store->config.argument == '/');

	if (!*name || strchr(name, '/') || strlen(name) > NAME_MAX)
		return log_error(EINVAL, "shm: takes a name of 1 to %d bytes with no '/', not '%s'",
				 NAME_MAX, name);
	snprintf(store->path, sizeof(store->path), "/dev/shm/%s", name);
	return shm_open_file(store, super, store->config.is_default);
}

int shm_map(struct store *store)
{
	return store_map_aligned(store, MAP_SHARED, store->fd);
}

static int directory_len(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash - path : strlen(path);
}

u64 shm_room(const struct store *store)
{
	struct statvfs fs;

	return fstatvfs(store->fd, &fs) || !fs.f_blocks ? S64_MAX : (u64)fs.f_bavail * fs.f_frsize;
}

int shm_provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	u64 room = shm_room(store) + store_used_bytes(store);
	int err = heap_provide(store, size, reach, why);

	if (err)
		return err;
	if (size > room)
		return store_explain(why, ENOSPC,
				     "cannot lend %s: %.*s has room for %s ('mount -o remount,size=' enlarges it)",
				     text_size(size).text, directory_len(store->path), store->path,
				     text_size(room).text);
	if (ftruncate(store->fd, store->data_offset + reach))
		return store_explain(why, errno, "cannot extend the store: %m");
	return 0;
}

static int punch(const struct store *store, u64 offset, u64 len)
{
	return fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, len);
}

void shm_wipe(struct store *store, u64 offset, size_t len)
{
	if (punch(store, store->data_offset + offset, len))
		memset(store->data + offset, 0, len);
}

/* Give back the free pages of the block zone. Any walk of the blocks takes them again. */
void shm_close(struct store *store)
{
	u32 top = le32_to_cpu(store->state->top), end;

	for (u32 page = 0; page < top; page = end + 1) {
		for (end = page; end < top && extent_is_free(&store->block_map, end, 1); end++)
			;
		if (end > page)
			punch(store, store->blocks - store->base + (u64)page * YONDER_STORE_PAGE,
			      (u64)(end - page) * YONDER_STORE_PAGE);
	}
}

const struct store_kind shm_store = {
	.name = "shm",
	.argument = "NAME",
	.shared = true,
	.transparent_huge = true,
	.open = shm_store_open,
	.map = shm_map,
	.provide = shm_provide,
	.room = shm_room,
	.wipe = shm_wipe,
	.close = shm_close,
};
