// SPDX-License-Identifier: GPL-2.0-only
/* A store in anonymous memory. It has pages only for what is lent at the time. */

#include "store/private.h"

int heap_map(struct store *store)
{
	return store_map_aligned(store, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

int heap_provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	if (size > host_memory())
		return store_explain(why, ENOMEM, "cannot lend %s: this host has %s",
				     text_size(size).text, text_size(host_memory()).text);
	return 0;
}

void heap_wipe(struct store *store, u64 offset, size_t len)
{
	if (madvise(store->data + offset, len, MADV_DONTNEED))
		memset(store->data + offset, 0, len);
}

const struct store_kind heap_store = {
	.name = "heap",
	.transparent_huge = true,
	.map = heap_map,
	.provide = heap_provide,
	.wipe = heap_wipe,
};
