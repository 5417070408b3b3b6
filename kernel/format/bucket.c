// SPDX-License-Identifier: GPL-2.0-only
#include "format/bucket.h"

static u64 bucket_sum(const struct yonder_leaf_layout *layout, u32 nr,
		      const struct yonder_bucket *bucket)
{
	return yonder_hash((const u8 *)bucket + sizeof(bucket->sum),
			   yonder_bucket_len(bucket) - sizeof(bucket->sum),
			   yonder_bucket_seed(layout, nr));
}

void yonder_leaf_layout_init(struct yonder_leaf_layout *layout, const struct yonder_format *fmt,
			     u64 ptr, const struct yonder_fences *fences)
{
	yonder_leaf_layout_place(layout, fmt, ptr, fences);
	layout->seed = yonder_hash_short(fences->high.data, fences->high.len,
					 yonder_hash_short(fences->low.data, fences->low.len,
							   fmt->seed ^ ptr));
	layout->prefix_len = yonder_key_common(fences->low, fences->high);
}

void yonder_leaf_layout_of(struct yonder_leaf_layout *layout, const struct yonder_format *fmt,
			   const struct yonder_node *leaf)
{
	struct yonder_fences fences = yonder_node_fences(leaf);

	yonder_leaf_layout_init(layout, fmt, yonder_node_self(leaf), &fences);
	/* No parent's entry leads to this seed. */
	if (leaf->flags & YONDER_NODE_FROZEN)
		layout->seed = ~layout->seed;
}

bool yonder_bucket_well_formed(const struct yonder_format *fmt,
			       const struct yonder_leaf_layout *layout,
			       const struct yonder_bucket *bucket)
{
	const u8 *records = bucket->records;
	size_t used = le16_to_cpu(bucket->used), at = 0;

	if (sizeof(*bucket) + used > layout->bucket_size)
		return false;

	while (at < used) {
		const u8 *start = records + at;
		bool wide = *start & 0x80;
		struct yonder_rec rec;
		size_t size;
		u16 lengths;

		if (used - at < 2 + wide)
			return false;
		size = yonder_rec_decode(start, &rec) - start;
		at += size;
		/* Edits work out a record's size from its lengths, so those have one spelling. */
		if (at > used || (wide && rec.suffix_len < 0x80) ||
		    !yonder_rec_valid(fmt, layout->prefix_len + rec.suffix_len, &rec))
			return false;
		if (wide || rec.far)
			continue;

		/* Most records have the lengths of the one before, and are then as sound. */
		lengths = get_unaligned_le16(start);
		while (at <= used - size && get_unaligned_le16(records + at) == lengths)
			at += size;
	}
	return true;
}

bool yonder_bucket_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			 u32 nr, const struct yonder_bucket *bucket)
{
	return yonder_bucket_well_formed(fmt, layout, bucket) &&
	       le64_to_cpu(bucket->sum) == bucket_sum(layout, nr, bucket);
}

void yonder_bucket_seal(const struct yonder_leaf_layout *layout, u32 nr,
			struct yonder_bucket *bucket)
{
	bucket->sum = cpu_to_le64(bucket_sum(layout, nr, bucket));
}

/*
 * From the record at @pos, which has @suffix_len bytes of key and is not the one sought, pass over
 * those that have its lengths and whose key does not end in @last. Returns the next after those.
 */
static const u8 *bucket_skip(const u8 *pos, const u8 *end, size_t size, size_t suffix_len, u8 last)
{
	u16 lengths = get_unaligned_le16(pos);

	do {
		pos += size;
	} while (pos < end && get_unaligned_le16(pos) == lengths && pos[1 + suffix_len] != last);
	return pos;
}

bool yonder_bucket_find(const struct yonder_bucket *bucket, struct yonder_key suffix,
			struct yonder_rec *rec)
{
	const u8 *pos = bucket->records, *end = yonder_bucket_end(bucket);
	/* The keys of a leaf start alike, so their last byte tells them apart soonest. */
	u8 last = suffix.len ? suffix.data[suffix.len - 1] : 0;

	while (pos < end) {
		const u8 *next = yonder_rec_decode(pos, rec);

		if (rec->suffix_len == suffix.len && (!suffix.len || rec->value[-1] == last) &&
		    yonder_key_equal(yonder_rec_suffix(rec), suffix))
			return true;
		pos = *pos & 0x80 ? next : bucket_skip(pos, end, next - pos, rec->suffix_len, last);
	}
	return false;
}

void yonder_bucket_remove(struct yonder_bucket *bucket, const struct yonder_rec *rec)
{
	u32 size = yonder_rec_size(rec->suffix_len, rec->value_len);
	u32 used = le16_to_cpu(bucket->used);
	u32 next = rec->value + rec->value_len - bucket->records;

	memmove(bucket->records + next - size, bucket->records + next, used - next);
	bucket->used = cpu_to_le16(used - size);
}

u8 *yonder_bucket_grow(struct yonder_bucket *bucket, u32 suffix_len, u32 value_len, bool far)
{
	u32 used = le16_to_cpu(bucket->used);
	u8 *pos = bucket->records + used;

	if (suffix_len >= 0x80)
		*pos++ = 0x80 | suffix_len >> 8;
	*pos++ = suffix_len;
	*pos++ = far ? YONDER_VALUE_FAR : value_len;
	bucket->used = cpu_to_le16(used + yonder_rec_size(suffix_len, value_len));
	return pos;
}

void yonder_bucket_add(struct yonder_bucket *bucket, const struct yonder_rec *rec)
{
	u8 *pos = yonder_bucket_grow(bucket, rec->suffix_len, rec->value_len, rec->far);

	yonder_copy_short(pos, rec->suffix, rec->suffix_len);
	yonder_copy_short(pos + rec->suffix_len, rec->value, rec->value_len);
}

bool yonder_bucket_set(const struct yonder_leaf_layout *layout, struct yonder_bucket *bucket,
		       const struct yonder_rec *old, const struct yonder_rec *rec)
{
	u32 freed = old ? yonder_rec_size(old->suffix_len, old->value_len) : 0;

	if (yonder_rec_overwrites(rec, old)) {
		yonder_copy_short(bucket->records + (old->value - bucket->records), rec->value,
				  rec->value_len);
		return true;
	}
	if (yonder_bucket_len(bucket) - freed + yonder_rec_size(rec->suffix_len, rec->value_len) >
	    layout->bucket_size)
		return false;

	if (old)
		yonder_bucket_remove(bucket, old);
	yonder_bucket_add(bucket, rec);
	return true;
}
