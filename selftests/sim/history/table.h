/* SPDX-License-Identifier: GPL-2.0-only */
/* Growing arrays, and a map for keys that are hashes already. Out of memory is fatal. */
#ifndef _HISTORY_TABLE_H
#define _HISTORY_TABLE_H

#include <linux/types.h>

void *must_alloc(size_t count, size_t size);
void *array_grow(void *array, u32 count, size_t size);

/* Append an element, which is left for the caller to fill, and point to it. */
#define array_push(array, count) \
	((array) = array_grow(array, count, sizeof(*(array))), &(array)[(count)++])

struct table {
	struct table_slot *slots;
	u32 size;
	u32 used;
};

/* Values are never zero, which is what an unknown hash has. */
u32 table_get(const struct table *table, u64 hash);
void table_add(struct table *table, u64 hash, u32 value);
void table_free(struct table *table);

static inline u64 mix64(u64 x)
{
	x = (x ^ x >> 32) * 0x9e3779b97f4a7c15ULL;
	x = (x ^ x >> 29) * 0xd6e8feb86659fd93ULL;
	return x ^ x >> 32;
}

#endif /* _HISTORY_TABLE_H */
