/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_BITMAP_H
#define _SHIM_LINUX_BITMAP_H

#include <linux/bitops.h>
#include <linux/slab.h>
#include <linux/string.h>

#define bitmap_zalloc(bits, gfp)	kcalloc(BITS_TO_LONGS(bits), sizeof(long), gfp)
#define bitmap_free(map)		kfree(map)
#define bitmap_zero(map, bits)		memset(map, 0, BITS_TO_LONGS(bits) * sizeof(long))
#define bitmap_empty(map, bits)		(find_first_bit(map, bits) == (bits))

static inline void bitmap_set(unsigned long *map, unsigned int from, unsigned int count)
{
	while (count--)
		__set_bit(from++, map);
}

static inline void bitmap_clear(unsigned long *map, unsigned int from, unsigned int count)
{
	while (count--)
		__clear_bit(from++, map);
}

static inline unsigned int bitmap_weight(const unsigned long *map, unsigned int bits)
{
	unsigned int weight = 0, word;

	for (word = 0; word < BIT_WORD(bits); word++)
		weight += hweight_long(map[word]);
	if (bits % BITS_PER_LONG)
		weight += hweight_long(map[word] & (BIT_MASK(bits) - 1));
	return weight;
}

#endif /* _SHIM_LINUX_BITMAP_H */
