// SPDX-License-Identifier: GPL-2.0-only
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/limits.h>

#include "format/sorted.h"

#define BINS		128

/* While no bin has more than this, plain insertion is the fastest. */
#define INSERTION_MAX	12

/* Who can tell equal heads apart. */
struct tie_breaker {
	yonder_tag_fn key_of;
	const void *arg;
};

static noinline bool key_after(const struct tie_breaker *ties, u64 a, u64 b)
{
	return yonder_key_cmp(ties->key_of(ties->arg, a & YONDER_HEAD_TAG),
			      ties->key_of(ties->arg, b & YONDER_HEAD_TAG)) > 0;
}

static __always_inline bool head_after(const struct tie_breaker *ties, u64 a, u64 b)
{
	return likely((a ^ b) > YONDER_HEAD_TAG) ? a > b : key_after(ties, a, b);
}

/* One pass of Shell's sort: sort() makes a call per comparison. */
static __always_inline void insert_all(const struct tie_breaker *ties, u64 *order, size_t nr,
				       size_t gap)
{
	for (size_t i = gap; i < nr; i++) {
		u64 moving = order[i];
		size_t j = i;

		for (; j >= gap && head_after(ties, order[j - gap], moving); j -= gap)
			order[j] = order[j - gap];
		order[j] = moving;
	}
}

static void presort_bins(const struct tie_breaker *ties, u64 *order, const u16 *ends, u32 nr)
{
	static const u16 gaps[] = { 301, 132, 57, 23, 10, 4 };

	for (u32 bin = 0, start = 0; start < nr; start = ends[bin++]) {
		if (ends[bin] - start <= INSERTION_MAX)
			continue;
		for (u32 i = 0; i < ARRAY_SIZE(gaps); i++)
			insert_all(ties, order + start, ends[bin] - start, gaps[i]);
	}
}

/*
 * A leaf's keys are mostly spread evenly between its fences, so dealing them
 * into bins by their heads leaves little to compare.
 */
void yonder_sort_heads(const u64 *heads, u64 *order, u32 nr, yonder_tag_fn key_of, const void *arg)
{
	struct tie_breaker ties = { key_of, arg };
	u64 least = U64_MAX, most = 0;
	u32 shift, start = 0, fullest = 0;
	u16 ends[BINS] = {};

	for (u32 i = 0; i < nr; i++) {
		least = min(least, heads[i]);
		most = max(most, heads[i]);
	}
	/* Equal heads share a bin, whatever their tags. */
	least &= ~(u64)YONDER_HEAD_TAG;
	shift = fls64((most - least) / BINS | YONDER_HEAD_TAG);

	for (u32 i = 0; i < nr; i++)
		ends[(heads[i] - least) >> shift]++;
	for (u32 bin = 0; start < nr; bin++) {
		u32 size = ends[bin];

		ends[bin] = start;
		start += size;
		fullest = max(fullest, size);
	}
	for (u32 i = 0; i < nr; i++)
		order[ends[(heads[i] - least) >> shift]++] = heads[i];

	if (fullest > INSERTION_MAX)
		presort_bins(&ties, order, ends, nr);
	insert_all(&ties, order, nr, 1);
}

/* A record's tag is its offset in the leaf. */
static struct yonder_key suffix_at(const void *leaf, u32 offset)
{
	struct yonder_rec rec;

	yonder_rec_decode((const u8 *)leaf + offset, &rec);
	return yonder_rec_suffix(&rec);
}

static void sorter_filter(struct yonder_sorter *sorter, const struct yonder_node *leaf,
			  const struct yonder_leaf_bounds *bounds)
{
	u64 from = bounds->has_from ? yonder_key_head(bounds->from) : 0;
	u64 to = bounds->has_to ? yonder_key_head(bounds->to) : ~(u64)YONDER_HEAD_TAG;
	u32 kept = 0;

	for (u32 i = 0; i < sorter->total; i++) {
		u64 tagged = sorter->heads[i], head = tagged & ~(u64)YONDER_HEAD_TAG;

		sorter->heads[kept] = tagged;
		if (unlikely(head == from || head == to))
			kept += yonder_bounds_hold(bounds,
						   suffix_at(leaf, tagged & YONDER_HEAD_TAG));
		else
			kept += head > from && head < to;
	}
	sorter->nr = kept;
}

void yonder_sorter_gather(struct yonder_sorter *sorter, const struct yonder_leaf_layout *layout,
			  const struct yonder_node *leaf, const struct yonder_leaf_bounds *bounds)
{
	u64 *head = sorter->heads;

	for (u32 i = 0; i < layout->nr_buckets; i++) {
		const struct yonder_bucket *bucket = yonder_leaf_bucket(layout, leaf, i);
		const u8 *pos = bucket->records, *end = yonder_bucket_end(bucket);

		while (pos < end) {
			u64 tag = pos - (const u8 *)leaf;
			struct yonder_rec rec;

			pos = yonder_rec_decode(pos, &rec);
			*head++ = yonder_key_head(yonder_rec_suffix(&rec)) | tag;
		}
	}
	sorter->total = head - sorter->heads;
	sorter->nr = sorter->total;
	if (bounds->has_from || bounds->has_to)
		sorter_filter(sorter, leaf, bounds);
}

static struct yonder_sorted sorter_result(const struct yonder_sorter *sorter,
					  const struct yonder_node *leaf)
{
	return (struct yonder_sorted){
		.fences = yonder_node_fences(leaf),
		.base = (const u8 *)leaf,
		.at = sorter->at,
		.nr = sorter->nr,
		.prefix_len = le16_to_cpu(leaf->prefix_len),
	};
}

struct yonder_sorted yonder_sorter_sort(struct yonder_sorter *sorter,
					const struct yonder_node *leaf)
{
	u32 nr = sorter->nr;

	yonder_sort_heads(sorter->heads, sorter->order, nr, suffix_at, leaf);
	for (u32 i = 0; i < nr; i++)
		sorter->at[i] = sorter->order[i] & YONDER_HEAD_TAG;
	return sorter_result(sorter, leaf);
}

struct yonder_sorted yonder_sorter_list(struct yonder_sorter *sorter,
					const struct yonder_node *leaf,
					const struct yonder_bucket *bucket)
{
	const u8 *pos = bucket->records, *end = yonder_bucket_end(bucket);
	struct yonder_rec rec;
	u16 *at = sorter->at;

	for (; pos < end; pos = yonder_rec_decode(pos, &rec))
		*at++ = pos - (const u8 *)leaf;
	sorter->nr = at - sorter->at;
	return sorter_result(sorter, leaf);
}

u32 yonder_sorted_search(const struct yonder_sorted *sorted, struct yonder_key suffix, bool after)
{
	u64 head = yonder_key_head(suffix);
	u32 first = 0, end = sorted->nr;

	while (first < end) {
		u32 middle = (first + end) / 2;
		struct yonder_key key = suffix_at(sorted->base, sorted->at[middle]);
		u64 other = yonder_key_head(key);

		if (likely(other != head) ? other < head : yonder_key_cmp(key, suffix) < after)
			first = middle + 1;
		else
			end = middle;
	}
	return first;
}

void yonder_sorted_clip(struct yonder_sorted *sorted, const struct yonder_leaf_bounds *bounds)
{
	if (bounds->has_from)
		yonder_sorted_slice(sorted,
				    yonder_sorted_search(sorted, bounds->from, bounds->after),
				    sorted->nr);
	if (bounds->has_to)
		sorted->nr = yonder_sorted_search(sorted, bounds->to, false);
}

/* Returns the bytes that the record at @from, or its key with an empty value, takes at @to. */
static __always_inline u32 rec_copy(u8 *to, const u8 *from, bool keys_only)
{
	struct yonder_rec rec;
	const u8 *end = yonder_rec_decode(from, &rec);
	u32 len = (keys_only ? rec.value : end) - from;

	yonder_copy_short(to, from, len);
	if (keys_only)
		to[rec.suffix - from - 1] = 0;
	return len;
}

u32 yonder_sorted_pack(const struct yonder_sorted *sorted, u8 *to, bool keys_only)
{
	const u16 *at = sorted->at, *end = at + sorted->nr;
	const u8 *base = sorted->base;
	u32 len = 0;

	while (at < end)
		len += rec_copy(to + len, base + *at++, keys_only);
	return len;
}

u32 yonder_sorted_save(const struct yonder_sorted *sorted, struct yonder_sorted_copy *copy)
{
	const struct yonder_fences *fences = &sorted->fences;
	u8 *pos = (u8 *)&copy->at[sorted->nr];
	u32 len = 0;

	copy->nr = sorted->nr;
	copy->prefix_len = sorted->prefix_len;
	copy->low_len = fences->low.len;
	copy->high_len = fences->high.len;
	yonder_copy_short(pos, fences->low.data, fences->low.len);
	pos += fences->low.len;
	yonder_copy_short(pos, fences->high.data, fences->high.len);
	pos += fences->high.len;

	for (u32 i = 0; i < sorted->nr; i++) {
		copy->at[i] = len;
		len += rec_copy(pos + len, sorted->base + sorted->at[i], false);
	}
	return pos + len - (u8 *)copy;
}

struct yonder_sorted yonder_sorter_edit(struct yonder_sorter *sorter,
					const struct yonder_sorted_copy *copy)
{
	struct yonder_bucket *bucket = (struct yonder_bucket *)sorter->bucket;
	struct yonder_sorted sorted = yonder_sorted_of(copy);
	const u8 *end = sorted.base;
	struct yonder_rec last;

	if (sorted.nr)
		end = yonder_rec_decode(sorted.base + sorted.at[sorted.nr - 1], &last);
	bucket->used = cpu_to_le16(end - sorted.base);
	sorted.base = memcpy(bucket->records, sorted.base, end - sorted.base);
	sorted.at = memcpy(sorter->at, sorted.at, sorted.nr * sizeof(*sorted.at));
	return sorted;
}

/* A record that is replaced keeps its bytes, until the rest are saved. */
bool yonder_sorter_set(struct yonder_sorter *sorter, struct yonder_sorted *sorted,
		       const struct yonder_rec *rec, bool remove)
{
	struct yonder_bucket *bucket = (struct yonder_bucket *)sorter->bucket;
	u32 room = YONDER_NODE_MAX - yonder_header_size(&sorted->fences);
	u32 size = remove ? 0 : yonder_rec_size(rec->suffix_len, rec->value_len);
	u32 i = yonder_sorted_search(sorted, yonder_rec_suffix(rec), false);
	u32 rest = i + yonder_sorted_is(sorted, i, yonder_rec_suffix(rec));
	u32 to = i + !remove;

	if (yonder_bucket_len(bucket) + size > room)
		return false;
	memmove(&sorter->at[to], &sorter->at[rest], (sorted->nr - rest) * sizeof(*sorter->at));
	sorted->nr += to - rest;
	if (remove)
		return true;

	sorter->at[i] = le16_to_cpu(bucket->used);
	yonder_bucket_add(bucket, rec);
	return true;
}
