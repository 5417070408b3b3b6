// SPDX-License-Identifier: GPL-2.0-only

#include <stdlib.h>
#include <string.h>

#include "util/idmap.h"

u32 idmap_rank(const struct idmap *map, u64 id)
{
	u32 low = 0, high = map->count;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (map->slots[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void *idmap_find(const struct idmap *map, u64 id)
{
	u32 at = idmap_rank(map, id);

	return at < map->count && map->slots[at].id == id ? map->slots[at].item : NULL;
}

bool idmap_add(struct idmap *map, u64 id, void *item)
{
	u32 at = idmap_rank(map, id);
	struct idmap_slot *slots = reallocarray(map->slots, map->count + 1, sizeof(*slots));

	if (!slots)
		return false;
	memmove(slots + at + 1, slots + at, (map->count - at) * sizeof(*slots));
	slots[at] = (struct idmap_slot){ id, item };
	map->slots = slots;
	map->count++;
	return true;
}

void idmap_remove(struct idmap *map, u64 id)
{
	u32 at = idmap_rank(map, id);

	map->count--;
	memmove(map->slots + at, map->slots + at + 1, (map->count - at) * sizeof(*map->slots));
	if (!map->count) {
		free(map->slots);
		map->slots = NULL;
	}
}
