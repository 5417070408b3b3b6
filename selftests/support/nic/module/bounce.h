/* SPDX-License-Identifier: GPL-2.0-only */
/* What bounce.ko offers in place of the DMA API. Each call is the dma_*() of that name. */

#ifndef STRICT_BOUNCE_H
#define STRICT_BOUNCE_H

#include <linux/dma-mapping.h>

dma_addr_t bounce_map_single(void *cpu, size_t size, enum dma_data_direction dir);
void bounce_unmap_single(dma_addr_t dma, size_t size, enum dma_data_direction dir,
			 unsigned long attrs);
void bounce_sync_single_for_cpu(dma_addr_t dma, size_t size, enum dma_data_direction dir);
void bounce_sync_single_for_device(dma_addr_t dma, size_t size, enum dma_data_direction dir);
int bounce_map_sg(struct scatterlist *list, int nents, enum dma_data_direction dir);
void bounce_unmap_sg(struct scatterlist *list, int nents, enum dma_data_direction dir,
		     unsigned long attrs);
size_t bounce_max_mapping_size(void);

#endif
