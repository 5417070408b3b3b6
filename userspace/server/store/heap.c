// SPDX-License-Identifier: GPL-2.0-only
/* A store in anonymous memory. It has pages only for what is lent at the time. */

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../log.h"
#include "store.h"

static int heap_map(struct store *store)
{
	u64 memory = (u64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

	if (store->size > memory)
		return log_error(ENOMEM, "cannot lend %s: this host has %s; lower --size",
				 text_size(store->size).text, text_size(memory).text);

	store->base = mmap(NULL, store->span, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (store->base == MAP_FAILED)
		return log_error(errno, "cannot map a store of %s: %m",
				 text_size(store->size).text);
	madvise(store->base, store->span, MADV_DONTDUMP);
	return 0;
}

static void heap_unmap(struct store *store)
{
	munmap(store->base, store->span);
}

static void heap_wipe(void *memory, size_t len)
{
	if (madvise(memory, len, MADV_DONTNEED))
		memset(memory, 0, len);
}

const struct store_kind heap_store = {
	.name = "heap",
	.map = heap_map,
	.unmap = heap_unmap,
	.wipe = heap_wipe,
};
