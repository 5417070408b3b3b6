/* SPDX-License-Identifier: GPL-2.0-only */
/* One bucket of a leaf: the unit that is read, locked, written and cached. */
#ifndef _YONDER_FORMAT_BUCKET_H
#define _YONDER_FORMAT_BUCKET_H

#include "format/node.h"

/*
 * Where a leaf's buckets are and how they verify. It follows from the leaf's
 * pointer and fences, so the parent's entry is enough to read one bucket; and
 * a bucket that verifies proves that entry current.
 */
struct yonder_leaf_layout {
	u64 ptr;
	u64 seed;
	u16 prefix_len;
	u16 nr_buckets;
	u16 bucket_size;
	u16 start;		/* offset of bucket 0 in the leaf */
};

/* A leaf has no more buckets than this, so a u64 can have a bit for each. */
#define YONDER_BUCKETS_MAX	(YONDER_NODE_MAX / YONDER_BUCKET_UNIT)

/* A record in place. With @far, its value is a struct yonder_far_value. */
struct yonder_rec {
	const u8 *suffix;
	const u8 *value;
	u16 suffix_len;
	u8 value_len;
	bool far;
};

/* The number of the bucket that holds the key with @hash. */
static inline u32 yonder_bucket_for(const struct yonder_leaf_layout *layout, u64 hash)
{
	u32 salt = (layout->ptr >> YONDER_PTR_SALT_SHIFT) % YONDER_PTR_SALTS;

	return ((hash >> (6 * salt)) & 0xffff) * layout->nr_buckets >> 16;
}

static inline u32 yonder_bucket_offset(const struct yonder_leaf_layout *layout, u32 bucket)
{
	return layout->start + bucket * layout->bucket_size;
}

static inline u64 yonder_bucket_seed(const struct yonder_leaf_layout *layout, u32 bucket)
{
	return layout->seed + (bucket + 1) * 0x9e3779b97f4a7c15ULL;
}

static inline struct yonder_bucket *yonder_leaf_bucket(const struct yonder_leaf_layout *layout,
						       const void *leaf, u32 bucket)
{
	return (void *)((const u8 *)leaf + yonder_bucket_offset(layout, bucket));
}

/* The bytes of a bucket that are in use, its header included. */
static inline u32 yonder_bucket_len(const struct yonder_bucket *bucket)
{
	return sizeof(*bucket) + le16_to_cpu(bucket->used);
}

static inline const u8 *yonder_bucket_end(const struct yonder_bucket *bucket)
{
	return bucket->records + le16_to_cpu(bucket->used);
}

static inline u32 yonder_rec_size(u32 suffix_len, u32 value_len)
{
	return 2 + (suffix_len >= 0x80) + suffix_len + value_len;
}

/* Decode the record at @pos. Returns where the next one starts. */
static inline const u8 *yonder_rec_decode(const u8 *pos, struct yonder_rec *rec)
{
	u32 len = *pos++;

	if (len & 0x80)
		len = (len & 0x7f) << 8 | *pos++;
	rec->far = *pos == YONDER_VALUE_FAR;
	rec->value_len = rec->far ? sizeof(struct yonder_far_value) : *pos;
	rec->suffix_len = len;
	rec->suffix = pos + 1;
	rec->value = rec->suffix + len;
	return rec->value + rec->value_len;
}

static inline struct yonder_key yonder_rec_suffix(const struct yonder_rec *rec)
{
	return (struct yonder_key){ rec->suffix, rec->suffix_len };
}

static inline const struct yonder_far_value *yonder_rec_far(const struct yonder_rec *rec)
{
	return (const void *)rec->value;
}

static inline u32 yonder_rec_value_len(const struct yonder_rec *rec)
{
	return rec->far ? le32_to_cpu(yonder_rec_far(rec)->len) : rec->value_len;
}

/* Values up to this long stay in their bucket, as a pointer would save next to nothing. */
#define YONDER_VALUE_SHORT	24

static inline bool yonder_value_is_far(const struct yonder_format *fmt, u32 key_len, u32 value_len)
{
	return value_len > YONDER_VALUE_SHORT && key_len + value_len > fmt->node_size / 32;
}

static inline u32 yonder_far_offset(u64 ptr)
{
	return ((ptr >> YONDER_PTR_VALUE_SHIFT) & (BIT(YONDER_PTR_VALUE_BITS) - 1)) * 64;
}

static inline u64 yonder_far_sum(const struct yonder_format *fmt, u64 ptr, const void *value,
				 u32 len)
{
	return xxh64(value, len, fmt->seed ^ ptr);
}

static inline bool yonder_far_valid(const struct yonder_format *fmt,
				    const struct yonder_far_value *far, const void *value)
{
	return le64_to_cpu(far->sum) ==
	       yonder_far_sum(fmt, le64_to_cpu(far->ptr), value, le32_to_cpu(far->len));
}

/* Whether the format allows a key of @key_len bytes in all to have the value of @rec. */
static inline bool yonder_rec_valid(const struct yonder_format *fmt, u32 key_len,
				    const struct yonder_rec *rec)
{
	u32 value_len = yonder_rec_value_len(rec);

	return key_len && key_len <= yonder_key_max(fmt) && value_len <= YONDER_VALUE_MAX &&
	       rec->far == yonder_value_is_far(fmt, key_len, value_len);
}

/* Whether a delete has left so little in @bucket that its leaf is worth a look. */
static inline bool yonder_bucket_sparse(const struct yonder_leaf_layout *layout,
					const struct yonder_bucket *bucket)
{
	return layout->nr_buckets == 1 || le16_to_cpu(bucket->used) <= layout->bucket_size / 8;
}

/* The largest bucket that is not a whole leaf; one WRITE of it is one packet. */
static inline u32 yonder_bucket_max(const struct yonder_format *fmt)
{
	return fmt->node_size / 4;
}

/* Set only where the buckets are, and not the seed or the prefix. */
static inline void yonder_leaf_layout_place(struct yonder_leaf_layout *layout,
					    const struct yonder_format *fmt, u64 ptr,
					    const struct yonder_fences *fences)
{
	u32 size = (ptr & YONDER_PTR_BUCKET) * YONDER_BUCKET_UNIT;
	u32 room = fmt->node_size - yonder_header_size(fences);

	if (!size || size > yonder_bucket_max(fmt))
		size = room;

	layout->ptr = ptr;
	layout->nr_buckets = room / size;
	layout->bucket_size = size;
	layout->start = fmt->node_size - layout->nr_buckets * size;
}

void yonder_leaf_layout_init(struct yonder_leaf_layout *layout, const struct yonder_format *fmt,
			     u64 ptr, const struct yonder_fences *fences);
void yonder_leaf_layout_of(struct yonder_leaf_layout *layout, const struct yonder_format *fmt,
			   const struct yonder_node *leaf);

/* Whether all records lie within the bucket and have lengths that the format allows. */
bool yonder_bucket_well_formed(const struct yonder_format *fmt,
			       const struct yonder_leaf_layout *layout,
			       const struct yonder_bucket *bucket);

/* Whether @bucket is well formed, and has the checksum of bucket @nr of this leaf. */
bool yonder_bucket_valid(const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			 u32 nr, const struct yonder_bucket *bucket);
void yonder_bucket_seal(const struct yonder_leaf_layout *layout, u32 nr,
			struct yonder_bucket *bucket);

/* Describe the record of @suffix in @rec, which is overwritten even if there is none. */
bool yonder_bucket_find(const struct yonder_bucket *bucket, struct yonder_key suffix,
			struct yonder_rec *rec);
void yonder_bucket_remove(struct yonder_bucket *bucket, const struct yonder_rec *rec);

/* Append a record, for the caller to fill in its key's suffix and its value there. */
u8 *yonder_bucket_grow(struct yonder_bucket *bucket, u32 suffix_len, u32 value_len, bool far);

void yonder_bucket_add(struct yonder_bucket *bucket, const struct yonder_rec *rec);

/* Whether yonder_bucket_set() changes no byte but those of the value of @old, which may be NULL. */
static inline bool yonder_rec_overwrites(const struct yonder_rec *rec, const struct yonder_rec *old)
{
	return old && old->value_len == rec->value_len && old->far == rec->far;
}

/* Put @rec in the place of @old, if any. False if there is no room. */
bool yonder_bucket_set(const struct yonder_leaf_layout *layout, struct yonder_bucket *bucket,
		       const struct yonder_rec *old, const struct yonder_rec *rec);

#endif /* _YONDER_FORMAT_BUCKET_H */
