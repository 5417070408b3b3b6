// SPDX-License-Identifier: GPL-2.0-only
/* Writing a generation's records, and reading them back for a replay. */
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "format/sorted.h"
#include "index/log/generation.h"

static_assert(YONDER_LOG_HALF_MAX / (2 * YONDER_LOG_WRITE_BYTES) <= YONDER_LOG_KEY_MASK);

static u32 slots_for(u32 keys)
{
	return roundup_pow_of_two(2 * keys);
}

int yonder_generation_init(struct yonder_generation *gen, u8 *bytes, u32 size)
{
	u32 keys = yonder_generation_capacity(size);

	*gen = (struct yonder_generation){
		.bytes = bytes,
		.size = size,
		.max_writes = min_t(u32, size / YONDER_LOG_WRITE_BYTES, U16_MAX),
	};
	gen->slots = kvmalloc_array(slots_for(keys), sizeof(*gen->slots), GFP_KERNEL);
	gen->latest = kvmalloc_array(keys + 1, sizeof(*gen->latest), GFP_KERNEL);
	gen->versions = kvmalloc_array(gen->max_writes + 1, sizeof(*gen->versions), GFP_KERNEL);
	gen->order = kvmalloc_array(2 * keys, sizeof(*gen->order), GFP_KERNEL);
	if (!gen->slots || !gen->latest || !gen->versions || !gen->order)
		return -ENOMEM;
	gen->spare = gen->order + keys;
	return 0;
}

void yonder_generation_release(struct yonder_generation *gen)
{
	kvfree(gen->slots);
	kvfree(gen->latest);
	kvfree(gen->versions);
	kvfree(gen->order);
	*gen = (struct yonder_generation){};
}

void yonder_generation_reset(struct yonder_generation *gen, u64 incarnation, u64 number,
			     u32 max_keys)
{
	gen->number = number;
	gen->seed = incarnation + (number << 32);
	gen->max_keys = min(max_keys, yonder_generation_capacity(gen->size));
	gen->mask = slots_for(gen->max_keys) - 1;
	gen->used = 0;
	gen->nr_keys = 0;
	gen->nr_writes = 0;
	gen->acked = 0;
	gen->nr_sorted = 0;
	memset(gen->slots, 0, (gen->mask + 1) * sizeof(*gen->slots));
}

static bool generation_has_room(const struct yonder_generation *gen, const u32 *slot)
{
	return gen->nr_writes < gen->max_writes && (*slot || gen->nr_keys < gen->max_keys);
}

/* Make the write at @offset the latest of its key. */
static void generation_index(struct yonder_generation *gen, u32 offset, u64 hash, u32 *slot)
{
	u32 known = *slot & YONDER_LOG_KEY_MASK, key = known ?: gen->nr_keys + 1;

	gen->versions[++gen->nr_writes] = (struct yonder_log_version){
		.offset = offset,
		.previous = known ? gen->latest[key] : 0,
	};
	/* Pairs with yonder_latest_write(). */
	smp_store_release(&gen->latest[key], gen->nr_writes);
	if (known)
		return;
	/* Pairs with yonder_generation_find(). */
	smp_store_release(slot, (u32)(hash >> 32 & ~YONDER_LOG_KEY_MASK) | key);
	/* Pairs with yonder_generation_sort(). */
	smp_store_release(&gen->nr_keys, key);
}

bool yonder_record_begin(struct yonder_generation *gen)
{
	if (gen->size - gen->used < sizeof(struct yonder_log_record))
		return false;
	gen->used += sizeof(struct yonder_log_record);
	return true;
}

bool yonder_record_add(struct yonder_generation *gen, const struct yonder_write *write, u64 hash,
		       u32 *slot)
{
	struct yonder_log_write *head = (struct yonder_log_write *)(gen->bytes + gen->used);
	u32 len = sizeof(*head) + write->key_len + write->value_len;
	u8 *key = (u8 *)(head + 1);

	if (len > gen->size - gen->used || !generation_has_room(gen, slot))
		return false;

	*head = (struct yonder_log_write){
		.key_len = cpu_to_le16(write->key_len),
		.value_len = write->value_len,
		.flags = (write->far ? YONDER_LOG_FAR : 0) |
			 (write->deleted ? YONDER_LOG_DELETED : 0),
	};
	yonder_copy_short(key, write->key, write->key_len);
	yonder_copy_short(key + write->key_len, write->value, write->value_len);
	generation_index(gen, gen->used, hash, slot);
	gen->used += len;
	return true;
}

static __le32 record_tag(const struct yonder_generation *gen, u32 start)
{
	u64 seed = gen->seed + start;

	return cpu_to_le32(seed ^ seed >> 32);
}

static __le64 record_sum(const struct yonder_generation *gen, u32 start, u32 end)
{
	u32 from = start + offsetof(struct yonder_log_record, tag);

	return cpu_to_le64(xxh64(gen->bytes + from, end - from, gen->seed + start));
}

void yonder_record_seal(struct yonder_generation *gen, u32 start)
{
	struct yonder_log_record *record = (struct yonder_log_record *)(gen->bytes + start);

	record->tag = record_tag(gen, start);
	record->len = cpu_to_le32(gen->used - start - sizeof(*record));
	record->sum = record_sum(gen, start, gen->used);
}

/* Where the record at @start ends, or zero if there is no valid one. */
static u32 record_end(const struct yonder_generation *gen, u32 start)
{
	const struct yonder_log_record *record = (const void *)(gen->bytes + start);
	u32 left = gen->size - start, end;

	if (left < sizeof(*record) || record->tag != record_tag(gen, start) ||
	    le32_to_cpu(record->len) > left - sizeof(*record))
		return 0;
	end = start + sizeof(*record) + le32_to_cpu(record->len);
	return record->sum == record_sum(gen, start, end) ? end : 0;
}

/* Whether a leaf could hold @write. */
static bool write_is_sound(const struct yonder_write *write, const struct yonder_format *fmt)
{
	const struct yonder_far_value *far = (const struct yonder_far_value *)write->value;

	if (!write->key_len || write->key_len > yonder_key_max(fmt))
		return false;
	if (write->far)
		return write->value_len == sizeof(*far) &&
		       le32_to_cpu(far->len) <= YONDER_VALUE_MAX &&
		       yonder_value_is_far(fmt, write->key_len, le32_to_cpu(far->len));
	return !yonder_value_is_far(fmt, write->key_len, write->value_len);
}

static bool parse_write(struct yonder_generation *gen, const struct yonder_format *fmt, u32 end)
{
	const struct yonder_log_write *head = (const void *)(gen->bytes + gen->used);
	struct yonder_write write;
	u32 len, *slot;
	u64 hash;

	if (end - gen->used < sizeof(*head))
		return false;
	write = yonder_logged_decode(head);
	len = sizeof(*head) + write.key_len + write.value_len;
	if (len > end - gen->used || head->flags > YONDER_LOG_DELETED ||
	    !write_is_sound(&write, fmt))
		return false;

	hash = yonder_key_hash(fmt, yonder_logged_key(head));
	yonder_generation_find(gen, yonder_logged_key(head), hash, &slot);
	if (!generation_has_room(gen, slot))
		return false;
	generation_index(gen, gen->used, hash, slot);
	gen->used += len;
	return true;
}

bool yonder_generation_parse(struct yonder_generation *gen, const struct yonder_format *fmt)
{
	u32 end;

	while ((end = record_end(gen, gen->used))) {
		gen->used += sizeof(struct yonder_log_record);
		while (gen->used < end)
			if (!parse_write(gen, fmt, end))
				return false;
	}
	for (u32 start = gen->used; start < gen->size; start++)
		if (record_end(gen, start))
			return false;
	gen->acked = gen->nr_writes;
	return true;
}
