/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The compiler reads this before each source of the bouncing build of yonder.ko.
 * It has the RDMA core's inline functions take Soft-RoCE for a device that does
 * DMA, and sends their calls of the DMA API to bounce.ko. Soft-RoCE's dma_device
 * is NULL, so a call that is missing here crashes the test.
 */

#ifndef STRICT_BOUNCING_H
#define STRICT_BOUNCING_H

/* The sources define it in the same words, which by then is too late. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "bounce.h"

#undef CONFIG_INFINIBAND_VIRT_DMA

/* The device is evaluated, so that no variable becomes unused. */
#define BOUNCE(dev, call)	((void)(dev), bounce_##call)

#define dma_map_single_attrs(dev, cpu, size, dir, attrs) \
	BOUNCE(dev, map_single(cpu, size, dir))
#define dma_map_page_attrs(dev, page, offset, size, dir, attrs) \
	BOUNCE(dev, map_single(page_address(page) + (offset), size, dir))
#define dma_unmap_single_attrs(dev, ...)	BOUNCE(dev, unmap_single(__VA_ARGS__))
#define dma_unmap_page_attrs(dev, ...)		BOUNCE(dev, unmap_single(__VA_ARGS__))
#define dma_sync_single_for_cpu(dev, ...)	BOUNCE(dev, sync_single_for_cpu(__VA_ARGS__))
#define dma_sync_single_for_device(dev, ...)	BOUNCE(dev, sync_single_for_device(__VA_ARGS__))
#define dma_map_sg_attrs(dev, list, nents, dir, attrs) \
	BOUNCE(dev, map_sg(list, nents, dir))
#define dma_unmap_sg_attrs(dev, ...)		BOUNCE(dev, unmap_sg(__VA_ARGS__))
#define dma_max_mapping_size(dev)		BOUNCE(dev, max_mapping_size())
#define dma_mapping_error(dev, dma)		((void)(dev), (dma) == DMA_MAPPING_ERROR)
#define dma_need_sync(dev, dma)			((void)(dev), (void)(dma), true)
#define dma_get_max_seg_size(dev)		((void)(dev), UINT_MAX)

#endif
