// SPDX-License-Identifier: GPL-2.0-only
/*
 * The block zone. A block comes and goes by one change of the state record, and
 * is loose, which is as good as free, while it is being written or cleared.
 */

#include "store/private.h"

static void *page_at(const struct store *store, u32 page)
{
	return store->blocks + (size_t)page * YONDER_STORE_PAGE;
}

static u32 page_of(const struct store *store, const struct yonder_store_block *block)
{
	return ((const void *)block - store->blocks) / YONDER_STORE_PAGE;
}

size_t store_block_size(const struct yonder_store_block *block)
{
	return (size_t)le32_to_cpu(block->pages) * YONDER_STORE_PAGE;
}

static void set_loose(struct store *store, u32 first, u32 pages, int more_blocks)
{
	struct yonder_store_state state = *store->state;

	state.loose = cpu_to_le32(first);
	state.loose_pages = cpu_to_le32(pages);
	state.top = cpu_to_le32(max(le32_to_cpu(state.top), first + pages));
	state.blocks = cpu_to_le32(le32_to_cpu(state.blocks) + more_blocks);
	store_write(store, store->state, &state);
}

static void clear_loose(struct store *store)
{
	memset(page_at(store, le32_to_cpu(store->state->loose)), 0,
	       (size_t)le32_to_cpu(store->state->loose_pages) * YONDER_STORE_PAGE);
}

/* The server must not wait for swap, which may be this very pool. Its limit may not allow this. */
static void lock_pages(struct store *store, u32 first, u32 pages)
{
	mlock(page_at(store, first), (size_t)pages * YONDER_STORE_PAGE);
}

void *store_block_new(struct store *store, enum yonder_store_type type, size_t len, size_t size)
{
	u32 pages = DIV_ROUND_UP(size, YONDER_STORE_PAGE), first;
	struct yonder_store_block *block;

	if (!store->live || !extent_alloc(&store->block_map, pages, 1, &first))
		return NULL;
	block = page_at(store, first);
	if (store_data_fill(store, block, size)) {
		extent_free(&store->block_map, first, pages);
		return NULL;
	}
	lock_pages(store, first, pages);

	set_loose(store, first, pages, 0);
	clear_loose(store);
	block->type = cpu_to_le16(type);
	block->len = cpu_to_le16(len);
	block->pages = cpu_to_le32(pages);
	return block;
}

void store_block_keep(struct store *store, struct yonder_store_block *block)
{
	store_seal(store, block, le16_to_cpu(block->len));
	set_loose(store, 0, 0, 1);
}

void store_block_free(struct store *store, const struct yonder_store_block *block)
{
	u32 first = page_of(store, block), pages = le32_to_cpu(block->pages);

	if (!store->live)
		return;
	set_loose(store, first, pages, -1);
	clear_loose(store);
	set_loose(store, 0, 0, 0);
	extent_free(&store->block_map, first, pages);
}

const void *store_block_next(const struct store *store, const void *prev, u32 type)
{
	const struct yonder_store_block *block = prev;
	u32 loose = le32_to_cpu(store->state->loose), top = le32_to_cpu(store->state->top);
	u32 page = block ? page_of(store, block) + le32_to_cpu(block->pages) : 0;

	for (; page < top; page++) {
		if (page >= loose && page - loose < le32_to_cpu(store->state->loose_pages))
			continue;
		block = page_at(store, page);
		if (!block->sum && !block->type)
			continue;
		if (!type || le16_to_cpu(block->type) == type)
			return block;
		page += le32_to_cpu(block->pages) - 1;
	}
	return NULL;
}

static bool load_block(struct store *store, const struct yonder_store_block *block)
{
	u32 first = page_of(store, block), pages = le32_to_cpu(block->pages);
	u32 len = le16_to_cpu(block->len);

	return len >= sizeof(*block) && len <= YONDER_STORE_RECORD_MAX &&
	       store_record_ok(store, block, len) &&
	       pages <= le32_to_cpu(store->state->top) - first &&
	       extent_claim(&store->block_map, first, pages);
}

static bool load_segment(struct store *store, const struct yonder_store_segment *segment)
{
	return le16_to_cpu(segment->block.len) == sizeof(*segment) &&
	       store_data_claim(store, le64_to_cpu(segment->offset),
				le32_to_cpu(segment->label.size));
}

/* Find out what is in use in both zones. */
int blocks_load(struct store *store)
{
	u32 loose = le32_to_cpu(store->state->loose), count = 0;
	u32 loose_pages = le32_to_cpu(store->state->loose_pages);
	const struct yonder_store_block *block;

	/* So that no block can overlap them. */
	extent_claim(&store->block_map, loose, loose_pages);
	store_for_each_block(block, store, 0) {
		if (!load_block(store, block))
			return store_damaged(store, "a label fails its checksum");
		if (le16_to_cpu(block->type) == YONDER_STORE_SEGMENT &&
		    !load_segment(store, (const void *)block))
			return store_damaged(store, "a segment lies where it cannot");
		count++;
	}
	extent_free(&store->block_map, loose, loose_pages);
	if (count != le32_to_cpu(store->state->blocks))
		return store_damaged(store, "labels are missing");
	return 0;
}

void blocks_begin(struct store *store)
{
	lock_pages(store, 0, le32_to_cpu(store->state->top));
	clear_loose(store);
	set_loose(store, 0, 0, 0);
}
