/* SPDX-License-Identifier: GPL-2.0-only */
/* Pointers in the order of their 64-bit ids: a sorted array, for sets that seldom change. */
#ifndef _YONDERD_IDMAP_H
#define _YONDERD_IDMAP_H

#include <linux/types.h>

struct idmap_slot {
	u64 id;
	void *item;
};

struct idmap {
	struct idmap_slot *slots;
	u32 count;
};

/* From the first id that is not below @from. The body must not add or remove. */
#define idmap_for_each_from(pos, map, from)						\
	for (u32 pos##_at = idmap_rank(map, from);					\
	     pos##_at < (map)->count && ((pos) = (map)->slots[pos##_at].item); pos##_at++)

#define idmap_for_each(pos, map)	idmap_for_each_from(pos, map, 0)

/* The body may remove @pos. */
#define idmap_for_each_reverse(pos, map) \
	for (u32 pos##_at = (map)->count; pos##_at-- && ((pos) = (map)->slots[pos##_at].item);)

/* How many ids are below @id. */
u32 idmap_rank(const struct idmap *map, u64 id);
void *idmap_find(const struct idmap *map, u64 id);
bool idmap_add(struct idmap *map, u64 id, void *item);
void idmap_remove(struct idmap *map, u64 id);

#endif /* _YONDERD_IDMAP_H */
