// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <linux/sizes.h>
#include <linux/xxhash.h>

#include "../log.h"
#include "store.h"

#define DATA_UNIT	YONDER_WIRE_SEGMENT_ALIGN

static const struct store_kind *const kinds[] = { &heap_store };

const struct store_kind *store_kind_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!strcmp(kinds[i]->name, name))
			return kinds[i];
	return NULL;
}

static void format(struct store *store, u64 blocks_size, u64 data_size)
{
	struct yonder_store_super *super = store->base;
	size_t summed = offsetofend(struct yonder_store_super, data_size) -
			offsetof(struct yonder_store_super, version);

	*super = (struct yonder_store_super){
		.magic = cpu_to_le64(YONDER_STORE_MAGIC),
		.version = cpu_to_le32(YONDER_STORE_VERSION),
		.blocks_offset = cpu_to_le64(DATA_UNIT),
		.blocks_size = cpu_to_le64(blocks_size),
		.data_offset = cpu_to_le64(DATA_UNIT + blocks_size),
		.data_size = cpu_to_le64(data_size),
		.size = cpu_to_le64(store->size),
	};
	while (!super->server)
		randombytes_buf(&super->server, sizeof(super->server));
	super->sum = cpu_to_le64(xxh64(&super->version, summed, 0));

	store->super = super;
	store->blocks = store->base + DATA_UNIT;
	store->data = store->blocks + blocks_size;
}

static bool zone_map_init(struct extent_map *map, u32 units)
{
	__le64 *bits = calloc(1, extent_map_bytes(units));

	if (bits)
		extent_map_init(map, bits, units);
	return bits;
}

int store_open(struct store *store, const struct store_kind *kind, u64 size)
{
	/* A label for each of the smallest segments, and room for tables and redo slots. */
	u64 blocks_size = ALIGN(size / (DATA_UNIT / YONDER_STORE_PAGE) + 64 * SZ_1M, DATA_UNIT);
	/* Addresses to spare, so that what is free is seldom too scattered to lend. */
	u64 data_size = 2 * ALIGN_DOWN(size, DATA_UNIT);
	int err;

	*store = (struct store){
		.kind = kind,
		.size = ALIGN_DOWN(size, DATA_UNIT),
		.span = DATA_UNIT + blocks_size + data_size,
	};
	err = kind->map(store);
	if (err)
		return err;

	if (!zone_map_init(&store->block_map, blocks_size / YONDER_STORE_PAGE) ||
	    !zone_map_init(&store->data_map, data_size / DATA_UNIT)) {
		store_close(store);
		return log_error(ENOMEM, "no memory for the store's bitmaps");
	}
	format(store, blocks_size, data_size);
	return 0;
}

void store_close(struct store *store)
{
	free(store->block_map.bits);
	free(store->data_map.bits);
	store->kind->unmap(store);
}

u64 store_server_id(const struct store *store)
{
	return le64_to_cpu(store->super->server);
}

u64 store_next_connection(struct store *store)
{
	u64 id = le64_to_cpu(store->super->last_connection) + 1;

	store->super->last_connection = cpu_to_le64(id);
	return id;
}

u64 store_free_bytes(const struct store *store)
{
	return store->size - (u64)store->data_map.used * DATA_UNIT;
}

void *store_block_new(struct store *store, enum yonder_store_type type, size_t size)
{
	u32 pages = DIV_ROUND_UP(size, YONDER_STORE_PAGE), first;
	struct yonder_store_block *block;

	if (!extent_alloc(&store->block_map, pages, 1, &first))
		return NULL;

	block = store->blocks + (size_t)first * YONDER_STORE_PAGE;
	block->type = cpu_to_le32(type);
	block->pages = cpu_to_le32(pages);
	block->sum = cpu_to_le64(xxh64(&block->type, sizeof(*block) - sizeof(block->sum),
				       store_server_id(store) + ((void *)block - store->base)));
	return block;
}

size_t store_block_size(const struct yonder_store_block *block)
{
	return (size_t)le32_to_cpu(block->pages) * YONDER_STORE_PAGE;
}

void store_block_free(struct store *store, struct yonder_store_block *block)
{
	extent_free(&store->block_map, ((void *)block - store->blocks) / YONDER_STORE_PAGE,
		    le32_to_cpu(block->pages));
	/* The header goes last, so that a walk never takes the body for blocks. */
	memset(block + 1, 0, store_block_size(block) - sizeof(*block));
	barrier();
	memset(block, 0, sizeof(*block));
}

u32 store_data_alloc(struct store *store, u32 least, u32 most, u64 *offset)
{
	u32 units = min_t(u64, most, store_free_bytes(store)) / DATA_UNIT, first;

	least /= DATA_UNIT;
	if (units < least)
		return 0;
	while (!extent_alloc(&store->data_map, units, 1, &first)) {
		if (units == least)
			return 0;
		units = max(units / 2, least);
	}
	*offset = (u64)first * DATA_UNIT;
	return units * DATA_UNIT;
}

void store_data_free(struct store *store, u64 offset, u32 size)
{
	store->kind->wipe(store->data + offset, size);
	extent_free(&store->data_map, offset / DATA_UNIT, size / DATA_UNIT);
}
