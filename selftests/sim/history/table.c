// SPDX-License-Identifier: GPL-2.0-only
#include "table.h"

#include <err.h>
#include <stdlib.h>

#define FIRST_SIZE 256

struct table_slot {
	u64 hash;
	u32 value;
};

static void *must_have(void *memory)
{
	if (!memory)
		errx(3, "out of memory");
	return memory;
}

void *must_alloc(size_t count, size_t size)
{
	return must_have(calloc(count ?: 1, size));
}

void *array_grow(void *array, u32 count, size_t size)
{
	if (!array)
		return must_alloc(FIRST_SIZE, size);
	if (count < FIRST_SIZE || count & (count - 1))
		return array;
	return must_have(reallocarray(array, 2 * (size_t)count, size));
}

static struct table_slot *find_slot(const struct table *table, u64 hash)
{
	u32 at = hash & (table->size - 1);

	while (table->slots[at].value && table->slots[at].hash != hash)
		at = (at + 1) & (table->size - 1);
	return &table->slots[at];
}

u32 table_get(const struct table *table, u64 hash)
{
	return table->size ? find_slot(table, hash)->value : 0;
}

void table_add(struct table *table, u64 hash, u32 value)
{
	if (table->used++ >= table->size / 2) {
		struct table old = *table;

		table->size = old.size * 4 ?: FIRST_SIZE;
		table->slots = must_alloc(table->size, sizeof(*table->slots));
		for (u32 i = 0; i < old.size; i++)
			if (old.slots[i].value)
				*find_slot(table, old.slots[i].hash) = old.slots[i];
		free(old.slots);
	}
	*find_slot(table, hash) = (struct table_slot){ hash, value };
}

void table_free(struct table *table)
{
	free(table->slots);
	*table = (struct table){};
}
