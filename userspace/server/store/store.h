/* SPDX-License-Identifier: GPL-2.0-only */
/* The memory that a server lends, laid out as <yonder/store.h> says. */
#ifndef _YONDERD_STORE_H
#define _YONDERD_STORE_H

#include <yonder/store.h>

#include "../core/extent.h"

struct store;

/**
 * struct store_kind - where a store's memory comes from
 * @name: as in --store
 * @map: Set @base to @span bytes of zeros, or log why not.
 * @unmap: Undo that.
 * @wipe: Zero whole segments, giving their pages back if the kind can.
 */
struct store_kind {
	const char *name;
	int (*map)(struct store *store);
	void (*unmap)(struct store *store);
	void (*wipe)(void *memory, size_t len);
};

extern const struct store_kind heap_store;

struct store {
	const struct store_kind *kind;
	void *base;
	size_t span;
	u64 size;
	struct yonder_store_super *super;
	void *blocks;
	void *data;
	struct extent_map block_map;
	struct extent_map data_map;
};

/* NULL if there is no such kind. */
const struct store_kind *store_kind_find(const char *name);

/* Logs why it fails. */
int store_open(struct store *store, const struct store_kind *kind, u64 size);
void store_close(struct store *store);

u64 store_server_id(const struct store *store);
u64 store_next_connection(struct store *store);
u64 store_free_bytes(const struct store *store);

/* Zeros behind a struct yonder_store_block, @size bytes or more in all; or NULL. */
void *store_block_new(struct store *store, enum yonder_store_type type, size_t size);
size_t store_block_size(const struct yonder_store_block *block);
void store_block_free(struct store *store, struct yonder_store_block *block);

/* From @least to @most bytes of zeros, at *@offset in the data zone. Returns how many, or zero. */
u32 store_data_alloc(struct store *store, u32 least, u32 most, u64 *offset);
void store_data_free(struct store *store, u64 offset, u32 size);

#endif /* _YONDERD_STORE_H */
