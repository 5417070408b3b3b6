// SPDX-License-Identifier: GPL-2.0-only
/*
 * The order of a generation's keys. It is made only when a scan or the applier needs it, by
 * sorting the keys that have come since the last time and merging those in.
 *
 * An entry of the order is the head of a key, less the prefix that all keys share, tagged with
 * the key's number. It is a merge sort, as there may be a hundred times more keys than
 * yonder_sort_heads() is made for.
 */
#include <linux/minmax.h>

#include "format/sorted.h"
#include "index/log/generation.h"

static_assert(YONDER_LOG_KEY_MASK == YONDER_HEAD_TAG);

static struct yonder_key key_of(const struct yonder_generation *gen, u64 entry)
{
	return yonder_generation_key(gen, entry & YONDER_LOG_KEY_MASK);
}

static u64 entry_for(const struct yonder_generation *gen, u32 nr)
{
	return yonder_key_head(yonder_key_skip(key_of(gen, nr), gen->prefix_len)) | nr;
}

static __always_inline bool entry_below(const struct yonder_generation *gen, u64 a, u64 b)
{
	if (likely((a ^ b) >> YONDER_LOG_KEY_BITS))
		return a < b;
	return yonder_key_cmp(key_of(gen, a), key_of(gen, b)) < 0;
}

/* Merge the sorted entries before @middle with those from there to @end, which @spare has too. */
static void merge(const struct yonder_generation *gen, u64 *first, u64 *middle, u64 *end,
		  const u64 *spare)
{
	const u64 *upper = spare + (end - middle);

	while (upper > spare) {
		if (middle > first && entry_below(gen, upper[-1], middle[-1]))
			*--end = *--middle;
		else
			*--end = *--upper;
	}
}

static void merge_runs(struct yonder_generation *gen, u32 first, u32 middle, u32 end)
{
	u64 *order = gen->order;

	if (first == middle || entry_below(gen, order[middle - 1], order[middle]))
		return;
	for (u32 i = middle; i < end; i++)
		gen->spare[i - middle] = order[i];
	merge(gen, order + first, order + middle, order + end, gen->spare);
}

/* Shorten the prefix to what the first @nr keys share. */
static void share_prefix(struct yonder_generation *gen, u32 nr)
{
	struct yonder_key prefix = key_of(gen, 1);

	if (gen->nr_sorted)
		prefix.len = gen->prefix_len;
	for (u32 key = gen->nr_sorted + 1; key <= nr && prefix.len; key++)
		prefix.len = yonder_key_common(prefix, key_of(gen, key));
	if (gen->nr_sorted && prefix.len == gen->prefix_len)
		return;

	gen->prefix_len = prefix.len;
	for (u32 i = 0; i < gen->nr_sorted; i++)
		gen->order[i] = entry_for(gen, yonder_sorted_key(gen, i));
}

void yonder_generation_sort(struct yonder_generation *gen)
{
	/* Pairs with generation_index(). */
	u32 nr = smp_load_acquire(&gen->nr_keys), old = gen->nr_sorted;

	if (nr == old)
		return;
	share_prefix(gen, nr);
	for (u32 i = old; i < nr; i++)
		gen->order[i] = entry_for(gen, i + 1);

	for (u32 run = 1; run < nr - old; run *= 2)
		for (u32 first = old; first + run < nr; first += 2 * run)
			merge_runs(gen, first, first + run, min(first + 2 * run, nr));
	merge_runs(gen, 0, old, nr);
	gen->nr_sorted = nr;
}

u32 yonder_generation_seek(const struct yonder_generation *gen, struct yonder_key key, bool after)
{
	u32 low = 0, high = gen->nr_sorted;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (yonder_key_cmp(key_of(gen, gen->order[middle]), key) < after)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
