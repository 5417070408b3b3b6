// SPDX-License-Identifier: GPL-2.0-only
/* A store on a device-dax: CXL or persistent memory. It takes the whole device. */

#include <sodium.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "store/private.h"

/* File systems, partition tables and volume managers all leave a mark this near the start. */
#define BLANK_BYTES	SZ_1M

/* Zero if it is no device-dax. */
static u64 attribute(const struct stat *info, const char *name)
{
	char path[PATH_MAX], text[PATH_MAX] = "";
	int len = snprintf(path, sizeof(path), "/sys/dev/char/%u:%u/", major(info->st_rdev),
			   minor(info->st_rdev));

	snprintf(path + len, sizeof(path) - len, "subsystem");
	if (!S_ISCHR(info->st_mode) || readlink(path, text, sizeof(text) - 1) < 0 ||
	    strcmp(basename(text), "dax") != 0)
		return 0;
	snprintf(path + len, sizeof(path) - len, "%s", name);
	return strtoull(text_first_line(path).text, NULL, 0);
}

static int dax_open(struct store *store, struct yonder_store_super *super)
{
	struct stat info;
	void *memory;
	int err;

	if (!strchr(store->config.argument, '/'))
		snprintf(store->path, sizeof(store->path), "/dev/%s", store->config.argument);
	if (stat(store->path, &info))
		return log_error(errno, "cannot open %s: %m", store->path);
	store->length = attribute(&info, "size");
	if (store->length < BLANK_BYTES)
		return log_error(ENODEV, "%s is not a device-dax with memory; see 'daxctl list'",
				 store->path);
	store->fixed_span = store->length;
	err = store_lock(store, 0);
	if (err)
		return err;

	/* It cannot be read, only mapped. */
	memory = mmap(NULL, store->length, PROT_READ, MAP_SHARED, store->fd, 0);
	if (memory == MAP_FAILED)
		return log_error(errno, "cannot map %s: %m", store->path);
	memcpy(super, memory, sizeof(*super));
	store->fresh = super_is_unfinished(super) || sodium_is_zero(memory, BLANK_BYTES);
	munmap(memory, store->length);
	return 0;
}

/* The kernel aligns the mapping to the device's own pages. */
static int dax_map(struct store *store)
{
	store->base = mmap(NULL, store->span, PROT_READ | PROT_WRITE, MAP_SHARED, store->fd, 0);
	return store->base == MAP_FAILED ? -errno : 0;
}

static int dax_provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	u64 room = store->span - store->data_offset;

	if (size > room)
		return store_explain(why, ENOSPC, "cannot lend %s: the device has room for %s",
				     text_size(size).text, text_size(room).text);
	return 0;
}

/* What the device held before it was a store is cleared only as it is lent. */
static int dax_fill(struct store *store, void *memory, size_t len)
{
	memset(memory, 0, len);
	return 0;
}

static void dax_wipe(struct store *store, u64 offset, size_t len)
{
	memset(store->data + offset, 0, len);
}

const struct store_kind dax_store = {
	.name = "dax",
	.argument = "DEVICE",
	.shared = true,
	.open = dax_open,
	.map = dax_map,
	.provide = dax_provide,
	.fill = dax_fill,
	.wipe = dax_wipe,
};
