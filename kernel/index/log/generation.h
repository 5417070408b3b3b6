/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One generation of the write log, in this host's memory: a copy of its half of the ring, and a
 * hash table over that. It only grows, until it is reset.
 *
 * Keys and writes are numbered from one, in the order in which they came. Each key names its
 * latest write, and each write the one before it on its key. A write is visible once its number
 * is at most @acked. The caller keeps appends apart, and lookups take no lock.
 */
#ifndef _YONDER_LOG_GENERATION_H
#define _YONDER_LOG_GENERATION_H

#include <yonder/log.h>

#include "format/bucket.h"
#include "index/ops/apply.h"

/* A slot has the top of its key's hash, and below that the key's number; or else zero. */
#define YONDER_LOG_KEY_BITS	16
#define YONDER_LOG_KEY_MASK	(BIT(YONDER_LOG_KEY_BITS) - 1)

struct yonder_log_version {
	u32 offset;			/* of a struct yonder_log_write */
	u16 previous;			/* the key's write before it, or zero */
};

struct yonder_generation {
	u64 number;
	u64 seed;			/* of the first record's checksum */
	u8 *bytes;
	u32 size;			/* of @bytes */
	u32 used;
	u32 *slots;
	u32 mask;			/* for indexing @slots */
	u16 *latest;			/* for each key, its latest write */
	u32 nr_keys;
	u32 max_keys;
	struct yonder_log_version *versions;	/* for each write */
	u32 nr_writes;
	u32 max_writes;
	u32 acked;

	/* See order.c. */
	u64 *order;
	u64 *spare;
	u32 nr_sorted;
	u32 prefix_len;
};

/* The most keys that a generation of @size bytes may have. */
static inline u32 yonder_generation_capacity(u32 size)
{
	return size / (2 * YONDER_LOG_WRITE_BYTES);
}

/* Give @gen its tables, for the @size bytes at @bytes. It must be released even on failure. */
int yonder_generation_init(struct yonder_generation *gen, u8 *bytes, u32 size);
void yonder_generation_release(struct yonder_generation *gen);

/* Empty @gen, to be generation @number of a ring and take up to @max_keys keys. */
void yonder_generation_reset(struct yonder_generation *gen, u64 incarnation, u64 number,
			     u32 max_keys);

static inline const struct yonder_log_write *yonder_logged(const struct yonder_generation *gen,
							   u32 write)
{
	return (const struct yonder_log_write *)(gen->bytes + gen->versions[write].offset);
}

static inline struct yonder_key yonder_logged_key(const struct yonder_log_write *write)
{
	return (struct yonder_key){ (const u8 *)(write + 1), le16_to_cpu(write->key_len) };
}

static inline u32 yonder_latest_write(const struct yonder_generation *gen, u32 key)
{
	/* Pairs with generation_index(). */
	return smp_load_acquire(&gen->latest[key]);
}

/* The bytes of key number @key. */
static inline struct yonder_key yonder_generation_key(const struct yonder_generation *gen, u32 key)
{
	return yonder_logged_key(yonder_logged(gen, yonder_latest_write(gen, key)));
}

/* The latest write of @key that is acknowledged, or NULL. */
static inline const struct yonder_log_write *yonder_acked_write(const struct yonder_generation *gen,
								u32 key)
{
	u32 write = yonder_latest_write(gen, key);

	while (write > READ_ONCE(gen->acked))
		write = gen->versions[write].previous;
	return write ? yonder_logged(gen, write) : NULL;
}

/* The number of @key, or zero. Sets *@slot to where that is, or would go. */
static inline u32 yonder_generation_find(const struct yonder_generation *gen, struct yonder_key key,
					 u64 hash, u32 **slot)
{
	for (u32 i = hash & gen->mask;; i = (i + 1) & gen->mask) {
		/* Pairs with generation_index(). */
		u32 found = smp_load_acquire(&gen->slots[i]), nr = found & YONDER_LOG_KEY_MASK;

		*slot = &gen->slots[i];
		if (!found)
			return 0;
		if (!((found ^ (u32)(hash >> 32)) >> YONDER_LOG_KEY_BITS) &&
		    yonder_key_equal(yonder_generation_key(gen, nr), key))
			return nr;
	}
}

/* What gets see of @key in @gen, which may be NULL: its latest acknowledged write, or NULL. */
static inline const struct yonder_log_write *yonder_acked_in(const struct yonder_generation *gen,
							     struct yonder_key key, u64 hash)
{
	u32 *slot, nr = gen ? yonder_generation_find(gen, key, hash, &slot) : 0;

	return nr ? yonder_acked_write(gen, nr) : NULL;
}

static inline struct yonder_write yonder_logged_decode(const struct yonder_log_write *write)
{
	struct yonder_key key = yonder_logged_key(write);

	return (struct yonder_write){
		.key = key.data,
		.value = key.data + key.len,
		.key_len = key.len,
		.value_len = write->value_len,
		.far = write->flags & YONDER_LOG_FAR,
		.deleted = write->flags & YONDER_LOG_DELETED,
	};
}

/* Begin a record. False if there is no room even for an empty one. */
bool yonder_record_begin(struct yonder_generation *gen);

/* Add @write to the record, given what yonder_generation_find() said. False without room. */
bool yonder_record_add(struct yonder_generation *gen, const struct yonder_write *write, u64 hash,
		       u32 *slot);

/* End the record that began when @gen had used @start bytes. */
void yonder_record_seal(struct yonder_generation *gen, u32 start);

/* Take the valid records in the bytes of an empty @gen. False if they are corrupt. */
bool yonder_generation_parse(struct yonder_generation *gen, const struct yonder_format *fmt);

/* Bring gen->order up to date. The caller keeps sorts apart from each other, and from seeks. */
void yonder_generation_sort(struct yonder_generation *gen);

/* How many of the sorted keys are below @key; with @after, not above it. */
u32 yonder_generation_seek(const struct yonder_generation *gen, struct yonder_key key, bool after);

/* The number of the key that is @at in the order. */
static inline u32 yonder_sorted_key(const struct yonder_generation *gen, u32 at)
{
	return gen->order[at] & YONDER_LOG_KEY_MASK;
}

#endif /* _YONDER_LOG_GENERATION_H */
