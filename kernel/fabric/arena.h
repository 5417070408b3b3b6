/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An arena is made of equal chunks of contiguous pages. Each is mapped for DMA
 * on every device that a connection uses, so that posting a verb maps nothing.
 */
#ifndef _YONDER_ARENA_H
#define _YONDER_ARENA_H

#include <rdma/ib_verbs.h>

#include "fabric/verb.h"

/* Local RDMA devices in use at one time. Each has a slot below this. */
#define YONDER_DEVICES_MAX	16

struct yonder_chunk {
	void *cpu;
	dma_addr_t dma[YONDER_DEVICES_MAX];
};

struct yonder_arena_map {
	struct yonder_arena arena;
	struct list_head node;
	unsigned long needs_sync;	/* a bit for each slot */
	unsigned int chunk_shift;
	unsigned int nr_chunks;
	struct yonder_chunk chunks[];
};

static inline struct yonder_arena_map *yonder_arena_map(struct yonder_arena *arena)
{
	return container_of(arena, struct yonder_arena_map, arena);
}

/* Where the device in @slot finds @buf. Cuts *@len to what is contiguous there. */
static inline dma_addr_t yonder_arena_dma(struct yonder_arena *arena, unsigned int slot,
					  const void *buf, u32 *len)
{
	const struct yonder_arena_map *map = yonder_arena_map(arena);
	size_t offset = buf - arena->base;
	u32 chunk_size = 1U << map->chunk_shift;
	u32 within = offset & (chunk_size - 1);

	*len = min(*len, chunk_size - within);
	return map->chunks[offset >> map->chunk_shift].dma[slot] + within;
}

static inline bool yonder_arena_needs_sync(struct yonder_arena *arena, unsigned int slot)
{
	return test_bit(slot, &yonder_arena_map(arena)->needs_sync);
}

void yonder_arena_sync_for_device(struct yonder_arena *arena, unsigned int slot,
				  void *buf, u32 len);
void yonder_arena_sync_for_cpu(struct yonder_arena *arena, unsigned int slot, void *buf, u32 len);

/*
 * Keep all arenas, present and future, mapped on @device. The caller must hold
 * the device until it detaches. Returns its slot, or -EMFILE or -ENOMEM.
 */
int yonder_arenas_attach(struct ib_device *device);
void yonder_arenas_detach(unsigned int slot);

#endif /* _YONDER_ARENA_H */
