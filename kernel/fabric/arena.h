/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An arena is made of equal chunks of contiguous pages. Each is mapped for DMA
 * on every device that a connection uses, so that posting a verb maps nothing.
 * The exception is a device that bounces, which has only the resident arenas.
 */
#ifndef _YONDER_FABRIC_ARENA_H
#define _YONDER_FABRIC_ARENA_H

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
	unsigned long mapped;		/* a bit for each slot that has it mapped */
	unsigned long needs_sync;	/* a bit for each slot on which each use needs a sync */
	bool resident;
	unsigned int chunk_shift;
	unsigned int nr_chunks;
	struct yonder_chunk chunks[];
};

static inline struct yonder_arena_map *yonder_arena_map(struct yonder_arena *arena)
{
	return container_of(arena, struct yonder_arena_map, arena);
}

/* Whether each mapping for @device may take memory from the host's small swiotlb. */
static inline bool yonder_device_bounces(struct ib_device *device)
{
	return !ib_uses_virt_dma(device) && dma_max_mapping_size(device->dma_device) != SIZE_MAX;
}

/* An arena that is mapped even on a device that bounces, as buffers for receives must be. */
struct yonder_arena *yonder_arena_create_resident(size_t size);

/* The chunk that has @buf, and how far *@within it that is. Cuts *@len to the chunk's end. */
static inline const struct yonder_chunk *yonder_arena_chunk(struct yonder_arena *arena,
							    const void *buf, u32 *within, u32 *len)
{
	const struct yonder_arena_map *map = yonder_arena_map(arena);
	size_t offset = buf - arena->base;
	u32 chunk_size = 1U << map->chunk_shift;

	*within = offset & (chunk_size - 1);
	*len = min(*len, chunk_size - *within);
	return &map->chunks[offset >> map->chunk_shift];
}

/* Where the device in @slot finds @buf. Cuts *@len to what is contiguous there. */
static inline dma_addr_t yonder_arena_dma(struct yonder_arena *arena, unsigned int slot,
					  const void *buf, u32 *len)
{
	u32 within;
	const struct yonder_chunk *chunk = yonder_arena_chunk(arena, buf, &within, len);

	return chunk->dma[slot] + within;
}

/* Where @buf is in the kernel's linear map. Cuts *@len to what is contiguous there. */
static inline void *yonder_arena_cpu(struct yonder_arena *arena, const void *buf, u32 *len)
{
	u32 within;
	const struct yonder_chunk *chunk = yonder_arena_chunk(arena, buf, &within, len);

	return chunk->cpu + within;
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

#endif /* _YONDER_FABRIC_ARENA_H */
