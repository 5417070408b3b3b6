// SPDX-License-Identifier: GPL-2.0-only
/*
 * DMA mapping through bounce buffers, for the bouncing build of yonder.ko. The
 * device gets a copy, which meets the CPU's bytes only where the DMA API says so,
 * as under swiotlb. Entries of a scatterlist are merged, as by an IOMMU. A call
 * that does not match its mapping is a kernel warning.
 *
 * Soft-RoCE takes a DMA address for a kernel pointer, so that is what these are.
 */

#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/sizes.h>

#include "bounce.h"

/* The pool's size, its unit and the largest mapping are swiotlb's. */
#define POOL_SIZE	SZ_64M
#define SLOT_SIZE	SZ_2K
#define MAPPING_MAX	SZ_256K
#define MERGED_MAX	SZ_64K

#define CHUNK_SIZE	SZ_4M
#define CHUNK_SLOTS	(CHUNK_SIZE / SLOT_SIZE)
#define POISON		0xdb

struct slot {
	/* The CPU's copy of the slot's first byte. It is NULL in a scatterlist's mapping. */
	void *cpu;
	/* Bytes from the slot's start to the mapping's end, or zero if it is free. */
	u32 left;
	u8 dir;
	bool first;
};

static struct chunk {
	void *memory;
	DECLARE_BITMAP(used, CHUNK_SLOTS);
	struct slot slots[CHUNK_SLOTS];
} chunks[POOL_SIZE / CHUNK_SIZE];

/* Covers each chunk's @used, and the counters. */
static DEFINE_SPINLOCK(pool_lock);

static bool swiotlb = true;
module_param(swiotlb, bool, 0644);
MODULE_PARM_DESC(swiotlb, "limit a mapping to 256 KiB; with N, pass for a device that needs syncs");

static bool skip_to_cpu, skip_to_device;
module_param(skip_to_cpu, bool, 0644);
MODULE_PARM_DESC(skip_to_cpu, "act as if every sync for the CPU had been left out");
module_param(skip_to_device, bool, 0644);
MODULE_PARM_DESC(skip_to_device, "act as if every sync for the device had been left out");

static unsigned long mappings, merges;
module_param(mappings, ulong, 0444);
MODULE_PARM_DESC(mappings, "how many there are now");
module_param(merges, ulong, 0444);
MODULE_PARM_DESC(merges, "scatterlist entries that were joined to the one before");

static void *to_pointer(dma_addr_t dma)
{
	return (void *)(uintptr_t)dma;
}

static struct chunk *chunk_of(dma_addr_t dma)
{
	struct chunk *chunk;

	for (chunk = chunks; chunk < chunks + ARRAY_SIZE(chunks); chunk++)
		if (dma - (uintptr_t)chunk->memory < CHUNK_SIZE)
			return chunk;
	return NULL;
}

/* Gives the slot at @dma, if the range is mapped and allows that direction. */
static struct slot *find_slot(dma_addr_t dma, size_t size, enum dma_data_direction dir)
{
	struct chunk *chunk = chunk_of(dma);
	struct slot *slot = chunk ? &chunk->slots[(to_pointer(dma) - chunk->memory) / SLOT_SIZE] :
				    NULL;

	if (WARN(!slot || !slot->left || dma % SLOT_SIZE + size > slot->left,
		 "%zu bytes at %pad are not mapped\n", size, &dma) ||
	    WARN(slot->dir != dir && slot->dir != DMA_BIDIRECTIONAL,
		 "%pad is mapped in the other direction\n", &dma))
		return NULL;
	return slot;
}

static dma_addr_t alloc_slots(void *cpu, size_t size, enum dma_data_direction dir, u32 entries)
{
	unsigned long i, flags, first = CHUNK_SLOTS, count = DIV_ROUND_UP(size, SLOT_SIZE);
	struct chunk *chunk;

	if (WARN_ON(!size) || size > min_t(size_t, bounce_max_mapping_size(), CHUNK_SIZE))
		return DMA_MAPPING_ERROR;

	spin_lock_irqsave(&pool_lock, flags);
	for (chunk = chunks; chunk < chunks + ARRAY_SIZE(chunks); chunk++) {
		first = bitmap_find_next_zero_area(chunk->used, CHUNK_SLOTS, 0, count, 0);
		if (first < CHUNK_SLOTS) {
			bitmap_set(chunk->used, first, count);
			mappings++;
			merges += entries - 1;
			break;
		}
	}
	spin_unlock_irqrestore(&pool_lock, flags);
	if (first >= CHUNK_SLOTS)
		return DMA_MAPPING_ERROR;

	for (i = 0; i < count; i++)
		chunk->slots[first + i] = (struct slot){
			.cpu = cpu ? cpu + i * SLOT_SIZE : NULL,
			.left = size - i * SLOT_SIZE,
			.dir = dir,
			.first = !i,
		};
	return (uintptr_t)chunk->memory + first * SLOT_SIZE;
}

static void free_slots(dma_addr_t dma, size_t size, enum dma_data_direction dir)
{
	unsigned long flags, count = DIV_ROUND_UP(size, SLOT_SIZE);
	struct slot *slot = find_slot(dma, size, dir);
	struct chunk *chunk = chunk_of(dma);

	if (!slot || WARN(!slot->first || slot->left != size || slot->dir != dir,
			  "%pad is not unmapped as it was mapped\n", &dma))
		return;
	memset(to_pointer(dma), POISON, size);
	memset(slot, 0, count * sizeof(*slot));

	spin_lock_irqsave(&pool_lock, flags);
	bitmap_clear(chunk->used, slot - chunk->slots, count);
	mappings--;
	spin_unlock_irqrestore(&pool_lock, flags);
}

size_t bounce_max_mapping_size(void)
{
	return swiotlb ? MAPPING_MAX : SIZE_MAX;
}
EXPORT_SYMBOL_GPL(bounce_max_mapping_size);

dma_addr_t bounce_map_single(void *cpu, size_t size, enum dma_data_direction dir)
{
	dma_addr_t dma;

	if (WARN(!virt_addr_valid(cpu), "vmalloc and stack memory cannot be mapped\n"))
		return DMA_MAPPING_ERROR;
	dma = alloc_slots(cpu, size, dir, 1);
	/* In either direction, so that what the device does not write stays as it was. */
	if (dma != DMA_MAPPING_ERROR)
		memcpy(to_pointer(dma), cpu, size);
	return dma;
}
EXPORT_SYMBOL_GPL(bounce_map_single);

static void copy_to_cpu(dma_addr_t dma, size_t size, enum dma_data_direction dir)
{
	struct slot *slot = find_slot(dma, size, dir);

	if (slot && dir != DMA_TO_DEVICE)
		memcpy(slot->cpu + dma % SLOT_SIZE, to_pointer(dma), size);
}

void bounce_unmap_single(dma_addr_t dma, size_t size, enum dma_data_direction dir,
			 unsigned long attrs)
{
	if (!(attrs & DMA_ATTR_SKIP_CPU_SYNC))
		copy_to_cpu(dma, size, dir);
	free_slots(dma, size, dir);
}
EXPORT_SYMBOL_GPL(bounce_unmap_single);

void bounce_sync_single_for_cpu(dma_addr_t dma, size_t size, enum dma_data_direction dir)
{
	if (!skip_to_cpu)
		copy_to_cpu(dma, size, dir);
}
EXPORT_SYMBOL_GPL(bounce_sync_single_for_cpu);

void bounce_sync_single_for_device(dma_addr_t dma, size_t size, enum dma_data_direction dir)
{
	struct slot *slot = find_slot(dma, size, dir);

	if (slot && dir != DMA_FROM_DEVICE && !skip_to_device)
		memcpy(to_pointer(dma), slot->cpu + dma % SLOT_SIZE, size);
}
EXPORT_SYMBOL_GPL(bounce_sync_single_for_device);

/* Copies between a mapped list's pages and its mappings, which are fewer. */
static void copy_sg(struct scatterlist *list, int nents, bool to_cpu)
{
	struct scatterlist *sg, *mapped = list;
	u32 offset = 0;
	int i;

	for_each_sg(list, sg, nents, i) {
		void *bounced;

		if (offset == sg_dma_len(mapped)) {
			mapped = sg_next(mapped);
			offset = 0;
		}
		bounced = to_pointer(sg_dma_address(mapped)) + offset;
		if (to_cpu)
			memcpy(sg_virt(sg), bounced, sg->length);
		else
			memcpy(bounced, sg_virt(sg), sg->length);
		offset += sg->length;
	}
}

static void free_sg(struct scatterlist *list, int nents, enum dma_data_direction dir)
{
	struct scatterlist *sg;
	int i;

	for_each_sg(list, sg, nents, i)
		if (sg_dma_len(sg))
			free_slots(sg_dma_address(sg), sg_dma_len(sg), dir);
}

int bounce_map_sg(struct scatterlist *list, int nents, enum dma_data_direction dir)
{
	struct scatterlist *sg, *mapped = list;
	u32 size = 0, entries = 0;
	int i, count = 0;

	for_each_sg(list, sg, nents, i) {
		sg_dma_address(sg) = DMA_MAPPING_ERROR;
		sg_dma_len(sg) = 0;
		size += sg->length;
		entries++;
		if (i < nents - 1 && size + sg_next(sg)->length <= MERGED_MAX)
			continue;

		sg_dma_address(mapped) = alloc_slots(NULL, size, dir, entries);
		if (sg_dma_address(mapped) == DMA_MAPPING_ERROR) {
			free_sg(list, count, dir);
			return 0;
		}
		sg_dma_len(mapped) = size;
		mapped = sg_next(mapped);
		count++;
		size = 0;
		entries = 0;
	}
	copy_sg(list, nents, false);
	return count;
}
EXPORT_SYMBOL_GPL(bounce_map_sg);

void bounce_unmap_sg(struct scatterlist *list, int nents, enum dma_data_direction dir,
		     unsigned long attrs)
{
	if (!find_slot(sg_dma_address(list), sg_dma_len(list), dir))
		return;
	if (dir != DMA_TO_DEVICE && !(attrs & DMA_ATTR_SKIP_CPU_SYNC))
		copy_sg(list, nents, true);
	free_sg(list, nents, dir);
}
EXPORT_SYMBOL_GPL(bounce_unmap_sg);

static void free_pool(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(chunks) && chunks[i].memory; i++)
		free_pages_exact(chunks[i].memory, CHUNK_SIZE);
}

static int __init bounce_init(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(chunks); i++) {
		chunks[i].memory = alloc_pages_exact(CHUNK_SIZE, GFP_KERNEL | __GFP_RETRY_MAYFAIL);
		if (!chunks[i].memory) {
			free_pool();
			return -ENOMEM;
		}
	}
	return 0;
}
module_init(bounce_init);

static void __exit bounce_exit(void)
{
	WARN(mappings, "%lu mappings were never unmapped\n", mappings);
	free_pool();
}
module_exit(bounce_exit);

MODULE_DESCRIPTION("DMA mapping that really bounces, for tests");
MODULE_LICENSE("GPL");
