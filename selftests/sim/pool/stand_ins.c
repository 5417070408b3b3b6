// SPDX-License-Identifier: GPL-2.0-only
/* Stands in for arena.c, area.c and clock.c, which need page tables and a hypervisor. */
#include "../core/sim.h"
#include "base/clock.h"
#include "fabric/arena.h"
#include "index/records/area.h"

/* It has no byte more than was asked for, so that an overrun shows. */
struct yonder_arena *yonder_arena_create(size_t size)
{
	struct yonder_arena_map *map = kzalloc(struct_size(map, chunks, 1), GFP_KERNEL);

	map->arena.base = memset(machine_aligned_alloc(PAGE_SIZE, size), 0, size);
	map->arena.size = size;
	map->chunk_shift = 31;
	map->chunks->dma[0] = (uintptr_t)map->arena.base;
	return &map->arena;
}

struct yonder_arena *yonder_arena_create_resident(size_t size)
{
	return yonder_arena_create(size);
}

void yonder_arena_destroy(struct yonder_arena *arena)
{
	if (!arena)
		return;
	might_sleep();
	kfree(arena->base);
	kfree(yonder_arena_map(arena));
}

void yonder_arena_sync_for_device(struct yonder_arena *arena, unsigned int slot, void *buf, u32 len)
{
}

void yonder_arena_sync_for_cpu(struct yonder_arena *arena, unsigned int slot, void *buf, u32 len)
{
}

int yonder_arenas_attach(struct ib_device *device)
{
	return 0;
}

void yonder_arenas_detach(unsigned int slot)
{
}

/* The memory behind areas. One that would be larger finds memory short. */
struct file {
	u32 users;
	u8 bytes[SZ_64K] __aligned(8);
};

int yonder_area_init(struct yonder_area *area, const struct yonder_area *old, u32 size)
{
	struct file *file;

	if (size > sizeof(file->bytes))
		return -ENOMEM;
	file = old ? old->file : kzalloc(sizeof(*file), GFP_KERNEL);
	file->users++;
	*area = (struct yonder_area){ size ? file->bytes : NULL, size, file };
	return 0;
}

void yonder_area_release(struct yonder_area *area, u32 keep)
{
	if (keep < area->size)
		memset(area->base + keep, 0, area->size - keep);
	if (!--area->file->users)
		kfree(area->file);
}

u32 yonder_clock_gaps(void)
{
	return here->clock_gaps;
}

int yonder_clock_init(void)
{
	return 0;
}

void yonder_clock_exit(void)
{
}
