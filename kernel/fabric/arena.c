// SPDX-License-Identifier: GPL-2.0-only

#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "fabric/arena.h"

/* The most that a bounce-buffered device can map in one piece. */
#define CHUNK_SHIFT_MAX		max(ilog2(SZ_256K), PAGE_SHIFT)

struct device_slot {
	struct ib_device *device;
	unsigned int users;
};

/* A reconnect takes this, and swap may be waiting for it: allocate nothing inside. */
static DEFINE_MUTEX(arenas_lock);
static LIST_HEAD(arenas);
static struct device_slot slots[YONDER_DEVICES_MAX];

static size_t chunk_size(const struct yonder_arena_map *map, unsigned int nr)
{
	size_t full = (size_t)1 << map->chunk_shift;

	return min(full, map->arena.size - nr * full);
}

static void unmap_chunks(struct yonder_arena_map *map, unsigned int slot, unsigned int count)
{
	/* Without the flag, a bounce buffer would be copied over what the CPU has written. */
	while (count-- && test_bit(slot, &map->mapped))
		if (!ib_uses_virt_dma(slots[slot].device))
			dma_unmap_single_attrs(slots[slot].device->dma_device,
					       map->chunks[count].dma[slot], chunk_size(map, count),
					       DMA_BIDIRECTIONAL, DMA_ATTR_SKIP_CPU_SYNC);
	clear_bit(slot, &map->mapped);
	clear_bit(slot, &map->needs_sync);
}

static int map_chunks(struct yonder_arena_map *map, unsigned int slot)
{
	struct ib_device *device = slots[slot].device;
	unsigned int i;

	lockdep_assert_held(&arenas_lock);

	/* Syncing is then left with the aliases that a vmap has in some CPUs' caches. */
	if (!map->resident && yonder_device_bounces(device)) {
		set_bit(slot, &map->needs_sync);
		return 0;
	}
	set_bit(slot, &map->mapped);
	for (i = 0; i < map->nr_chunks; i++) {
		dma_addr_t dma = ib_dma_map_single(device, map->chunks[i].cpu, chunk_size(map, i),
						   DMA_BIDIRECTIONAL);

		if (ib_dma_mapping_error(device, dma)) {
			unmap_chunks(map, slot, i);
			return -ENOMEM;
		}
		map->chunks[i].dma[slot] = dma;
		if (!ib_uses_virt_dma(device) && dma_need_sync(device->dma_device, dma))
			set_bit(slot, &map->needs_sync);
	}
	return 0;
}

static void unmap_everywhere(struct yonder_arena_map *map)
{
	unsigned int slot;

	lockdep_assert_held(&arenas_lock);

	for_each_set_bit(slot, &map->mapped, YONDER_DEVICES_MAX)
		unmap_chunks(map, slot, map->nr_chunks);
}

static int register_arena(struct yonder_arena_map *map)
{
	unsigned int slot;
	int err = 0;

	mutex_lock(&arenas_lock);
	for (slot = 0; slot < YONDER_DEVICES_MAX && !err; slot++)
		if (slots[slot].users)
			err = map_chunks(map, slot);
	if (err)
		unmap_everywhere(map);
	else
		list_add(&map->node, &arenas);
	mutex_unlock(&arenas_lock);
	return err;
}

static void free_chunks(struct yonder_arena_map *map)
{
	unsigned int i;

	for (i = 0; i < map->nr_chunks && map->chunks[i].cpu; i++)
		free_pages_exact(map->chunks[i].cpu, chunk_size(map, i));
	kvfree(map);
}

static struct yonder_arena_map *alloc_chunks(size_t size, unsigned int shift)
{
	unsigned int i, count = DIV_ROUND_UP(size, 1UL << shift);
	gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO;
	struct yonder_arena_map *map;

	map = kvzalloc(struct_size(map, chunks, count), GFP_KERNEL_ACCOUNT);
	if (!map)
		return NULL;
	map->arena.size = size;
	map->chunk_shift = shift;
	map->nr_chunks = count;

	/* Smaller chunks will do, so large ones are not worth reclaiming hard for. */
	if (shift > PAGE_SHIFT)
		gfp |= __GFP_NORETRY | __GFP_NOWARN;
	for (i = 0; i < count; i++) {
		map->chunks[i].cpu = alloc_pages_exact(chunk_size(map, i), gfp);
		if (!map->chunks[i].cpu) {
			free_chunks(map);
			return NULL;
		}
	}
	return map;
}

static void *join_chunks(const struct yonder_arena_map *map)
{
	unsigned int order = map->chunk_shift - PAGE_SHIFT;
	unsigned long i, count = map->arena.size >> PAGE_SHIFT;
	struct page **pages;
	void *base;

	if (map->nr_chunks == 1)
		return map->chunks[0].cpu;

	pages = kvmalloc_array(count, sizeof(*pages), GFP_KERNEL);
	if (!pages)
		return NULL;
	for (i = 0; i < count; i++)
		pages[i] = virt_to_page(map->chunks[i >> order].cpu +
					(i & (BIT(order) - 1)) * PAGE_SIZE);
	base = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	return base;
}

static void free_arena(struct yonder_arena_map *map)
{
	if (map->nr_chunks > 1)
		vunmap(map->arena.base);
	free_chunks(map);
}

static struct yonder_arena *create_arena(size_t size, bool resident)
{
	struct yonder_arena_map *map = NULL;
	unsigned int shift;

	if (!size || size > INT_MAX)
		return NULL;
	size = PAGE_ALIGN(size);
	shift = min_t(unsigned int, order_base_2(size), CHUNK_SHIFT_MAX);
	for (; !map && shift >= PAGE_SHIFT; shift--)
		map = alloc_chunks(size, shift);
	if (!map)
		return NULL;

	map->resident = resident;
	map->arena.base = join_chunks(map);
	if (!map->arena.base || register_arena(map)) {
		free_arena(map);
		return NULL;
	}
	return &map->arena;
}

struct yonder_arena *yonder_arena_create(size_t size)
{
	return create_arena(size, false);
}

struct yonder_arena *yonder_arena_create_resident(size_t size)
{
	return create_arena(size, true);
}

void yonder_arena_destroy(struct yonder_arena *arena)
{
	struct yonder_arena_map *map;

	if (!arena)
		return;
	map = yonder_arena_map(arena);

	mutex_lock(&arenas_lock);
	list_del(&map->node);
	unmap_everywhere(map);
	mutex_unlock(&arenas_lock);
	free_arena(map);
}

static void sync_range(struct yonder_arena *arena, unsigned int slot, void *buf, u32 len,
		       bool for_cpu)
{
	struct ib_device *device = slots[slot].device;

	while (len && test_bit(slot, &yonder_arena_map(arena)->mapped)) {
		u32 part = len;
		dma_addr_t dma = yonder_arena_dma(arena, slot, buf, &part);

		if (for_cpu)
			ib_dma_sync_single_for_cpu(device, dma, part, DMA_BIDIRECTIONAL);
		else
			ib_dma_sync_single_for_device(device, dma, part, DMA_BIDIRECTIONAL);
		buf += part;
		len -= part;
	}
}

void yonder_arena_sync_for_device(struct yonder_arena *arena, unsigned int slot, void *buf, u32 len)
{
	if (is_vmalloc_addr(buf))
		flush_kernel_vmap_range(buf, len);
	sync_range(arena, slot, buf, len, false);
}

void yonder_arena_sync_for_cpu(struct yonder_arena *arena, unsigned int slot, void *buf, u32 len)
{
	sync_range(arena, slot, buf, len, true);
	if (is_vmalloc_addr(buf))
		invalidate_kernel_vmap_range(buf, len);
}

/* The slot that @device has, or else a free one. */
static int find_slot(const struct ib_device *device)
{
	int slot, found = -EMFILE;

	for (slot = 0; slot < YONDER_DEVICES_MAX; slot++) {
		if (!slots[slot].users)
			found = slot;
		else if (slots[slot].device == device)
			return slot;
	}
	return found;
}

static void unmap_all(unsigned int slot)
{
	struct yonder_arena_map *map;

	list_for_each_entry(map, &arenas, node)
		unmap_chunks(map, slot, map->nr_chunks);
}

static int map_all(unsigned int slot)
{
	struct yonder_arena_map *map;

	list_for_each_entry(map, &arenas, node) {
		if (map_chunks(map, slot)) {
			unmap_all(slot);
			return -ENOMEM;
		}
	}
	return 0;
}

int yonder_arenas_attach(struct ib_device *device)
{
	int slot, err = 0;

	mutex_lock(&arenas_lock);
	slot = find_slot(device);
	if (slot < 0)
		goto unlock;
	if (!slots[slot].users) {
		slots[slot].device = device;
		err = map_all(slot);
	}
	if (!err)
		slots[slot].users++;
unlock:
	mutex_unlock(&arenas_lock);
	return err ?: slot;
}

void yonder_arenas_detach(unsigned int slot)
{
	mutex_lock(&arenas_lock);
	if (!--slots[slot].users)
		unmap_all(slot);
	mutex_unlock(&arenas_lock);
}
