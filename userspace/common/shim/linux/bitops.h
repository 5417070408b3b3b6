/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_BITOPS_H
#define _SHIM_LINUX_BITOPS_H

#include <linux/bits.h>
#include <linux/math.h>

#define BITS_TO_LONGS(bits)		DIV_ROUND_UP(bits, BITS_PER_LONG)
#define DECLARE_BITMAP(name, bits)	unsigned long name[BITS_TO_LONGS(bits)]

#define hweight8(x)	__builtin_popcount((u8)(x))
#define hweight32(x)	__builtin_popcount(x)
#define hweight64(x)	__builtin_popcountll(x)
#define hweight_long(x)	__builtin_popcountl(x)
#define __ffs(x)	((unsigned long)__builtin_ctzl(x))
#define __ffs64(x)	((unsigned long)__builtin_ctzll(x))
#define __fls(x)	((unsigned long)fls64(x) - 1)
#define fls(x)		fls64((u32)(x))

static inline int fls64(u64 x)
{
	return x ? 64 - __builtin_clzll(x) : 0;
}

static inline u64 rol64(u64 x, unsigned int by)
{
	return x << (by & 63) | x >> (-by & 63);
}

static inline u64 ror64(u64 x, unsigned int by)
{
	return rol64(x, -by);
}

static inline bool test_bit(unsigned long nr, const unsigned long *map)
{
	return map[BIT_WORD(nr)] & BIT_MASK(nr);
}

static inline void __set_bit(unsigned long nr, unsigned long *map)
{
	map[BIT_WORD(nr)] |= BIT_MASK(nr);
}

static inline void __clear_bit(unsigned long nr, unsigned long *map)
{
	map[BIT_WORD(nr)] &= ~BIT_MASK(nr);
}

static inline bool __test_and_set_bit(unsigned long nr, unsigned long *map)
{
	bool was = test_bit(nr, map);

	__set_bit(nr, map);
	return was;
}

static inline unsigned long shim_find_bit(const unsigned long *map, unsigned long bits,
					  unsigned long from, unsigned long flip)
{
	while (from < bits) {
		unsigned long rest = (map[BIT_WORD(from)] ^ flip) >> (from % BITS_PER_LONG);

		if (rest)
			return from + __ffs(rest) < bits ? from + __ffs(rest) : bits;
		from = ALIGN(from + 1, BITS_PER_LONG);
	}
	return bits;
}

#define find_next_bit(map, bits, from)		shim_find_bit(map, bits, from, 0)
#define find_next_zero_bit(map, bits, from)	shim_find_bit(map, bits, from, ~0UL)
#define find_first_bit(map, bits)		find_next_bit(map, bits, 0)
#define find_first_zero_bit(map, bits)		find_next_zero_bit(map, bits, 0)
#define for_each_set_bit(nr, map, bits) \
	for ((nr) = 0; ((nr) = find_next_bit(map, bits, nr)) < (bits); (nr)++)

#endif /* _SHIM_LINUX_BITOPS_H */
