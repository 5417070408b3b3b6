/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * An index's table of records, and how to read it. The module alone writes it, and
 * reads it as libyonder does: with no lock, and with this code.
 *
 * A key may be in either of two sets, of eight slots each. A slot holds a key and a
 * value of up to eight bytes each. Anything longer lies in the heap.
 *
 * Each change of a set gives it a stamp that no set has had before, and the stamp is
 * zero meanwhile. Sets stamped before the header's epoch are void. So a reader copies
 * first, and then checks that the stamp is the same and not too old. Memory that the
 * module has taken back reads as zeros, which is a miss.
 *
 * The hints are the only part that readers write. Nothing in them is trusted.
 */
#ifndef _UAPI_YONDER_RECORDS_H
#define _UAPI_YONDER_RECORDS_H

#include <linux/errno.h>
#include <linux/yonder.h>

#ifdef __KERNEL__
#include <linux/bitops.h>
#include <linux/string.h>
#include <asm/barrier.h>

#define yonder_records_load(x)		READ_ONCE(x)
#define yonder_records_store(x, value)	WRITE_ONCE(x, value)
#define yonder_records_rmb()		smp_rmb() /* Pairs with set_open() and set_close(). */
#define yonder_records_ctz(x)		__ffs64(x)
#else
#include <stdbool.h>
#include <string.h>

#define yonder_records_load(x)		__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define yonder_records_store(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define yonder_records_ctz(x)		__builtin_ctzll(x)
/* The simulator brings its own, at which it preempts the reader. */
#ifndef yonder_records_rmb
#define yonder_records_rmb()		__atomic_thread_fence(__ATOMIC_ACQUIRE)
#endif
#endif

/* Changes with anything in this file or in clock.h. */
#define YONDER_RECORDS_LAYOUT		2

#define YONDER_RECORDS_VALUE_MAX	4096
#define YONDER_RECORDS_WAYS		8
/* A key's second set lies up to so far behind its first. */
#define YONDER_RECORDS_REACH		8
#define YONDER_RECORDS_COUNTERS		16

/**
 * struct yonder_records_header - the start of YONDER_RECORDS_SETS
 * @epoch: the least stamp of a set that is not void; at least one
 * @valid_until: when the lease ends, in nanoseconds of the module's CLOCK_BOOTTIME
 * @valid_from: a time that has passed, by which a reader can tell that its clock is off
 * @wall_until: when the lease ends by CLOCK_REALTIME_COARSE, which no time namespace shifts
 * @generation: changes when the table is resized, or a descriptor of the index is closed
 * @gaps: the clock's count of gaps when @valid_until was set; see clock.h
 * @reserved: zero
 */
struct yonder_records_header {
	__aligned_u64	epoch;
	__aligned_u64	valid_until;
	__aligned_u64	valid_from;
	__aligned_u64	wall_until;
	__aligned_u64	generation;
	__u32		gaps;
	__u32		reserved[5];
};

/* A slot's kind is the length of a value that is in the slot, or else one of these. */
#define YONDER_SLOT_ABSENT	0x10	/* the index does not have the key */
#define YONDER_SLOT_IN_HEAP	0x20
#define YONDER_SLOT_HIDDEN	0x40	/* with any other: a write has made it unusable */

/* A record in the heap: its key, if that has more than eight bytes, and then its value. */
struct yonder_records_span {
	__u32	offset;
	__u16	key_len;
	__u16	value_len;
};

union yonder_records_data {
	__aligned_u64			word;
	struct yonder_records_span	span;
};

/* Byte @n of @tags, from the low end, is that of slot @n. It is zero if the slot is free. */
struct yonder_records_set {
	__aligned_u64	stamp;
	__aligned_u64	tags;
	__u8		kinds[YONDER_RECORDS_WAYS];
	struct yonder_records_slot {
		__aligned_u64			id;
		union yonder_records_data	data;
	} slots[YONDER_RECORDS_WAYS];
};

#define YONDER_HEAT_STEP	16
#define YONDER_HEAT_FULL	64

/* Readers add their hits to any of the counters, and raise the heat of each slot they hit. */
struct yonder_records_hints {
	struct {
		__u32	hits;
		__u32	padding[15];
	} counters[YONDER_RECORDS_COUNTERS];
	__u8	heat[];
};

/* A table as one reader has it mapped. A view that is out of date only misses more. */
struct yonder_records_view {
	struct yonder_records_header *header;
	struct yonder_records_set *sets;
	struct yonder_records_hints *hints;
	__u8 *heap;
	__u64 seed;
	__u32 nr_sets;
	__u32 heap_size;
};

static inline __u32 yonder_records_nr_sets(__u32 size)
{
	return (size - sizeof(struct yonder_records_header)) / sizeof(struct yonder_records_set);
}

/* @parts has the address of each part that @info describes. */
static inline void yonder_records_view_init(struct yonder_records_view *view, void *const *parts,
					    const struct yonder_records_info *info)
{
	view->header = parts[YONDER_RECORDS_SETS];
	view->sets = (struct yonder_records_set *)(view->header + 1);
	view->hints = parts[YONDER_RECORDS_HINTS];
	view->heap = parts[YONDER_RECORDS_HEAP];
	view->seed = info->seed;
	view->nr_sets = yonder_records_nr_sets(info->size[YONDER_RECORDS_SETS]);
	view->heap_size = info->size[YONDER_RECORDS_HEAP];
}

/* The top bits of a tag say what a slot's id is. */
#define YONDER_TAG_SHORT	0x40	/* the key's length, and then its bytes */
#define YONDER_TAG_WORD		0x80	/* the key's eight bytes */
#define YONDER_TAG_LONG		0xc0	/* a hash of the key */
#define YONDER_TAG_FORM		0xc0

struct yonder_records_key {
	__u64	id;
	__u32	hash;
	__u8	tag;
	__u8	step;		/* from its first set to its second */
};

static inline __u64 yonder_records_mix(__u64 x)
{
	x *= 0x9e3779b97f4a7c15ULL;
	return x ^ x >> 32;
}

static inline __u64 yonder_records_word(const __u8 *bytes)
{
	__u64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline struct yonder_records_key yonder_records_key_of_id(__u64 seed, __u64 id, __u8 form)
{
	__u64 hash = yonder_records_mix(yonder_records_mix(id ^ seed));

	return (struct yonder_records_key){
		.id = id,
		.hash = hash >> 32,
		.tag = form | (hash & 0x3f),
		.step = 1 + (hash >> 6) % YONDER_RECORDS_REACH,
	};
}

static __always_inline struct yonder_records_key yonder_records_key(__u64 seed, const __u8 *key,
								    __u32 len)
{
	__u8 form = YONDER_TAG_WORD;
	__u64 id = len;

	if (len == sizeof(id)) {
		id = yonder_records_word(key);
	} else if (len < sizeof(id)) {
		form = YONDER_TAG_SHORT;
		for (__u32 at = 0; at < len; at++)
			id = id << 8 | key[at];
	} else {
		form = YONDER_TAG_LONG;
		id = yonder_records_mix(id ^ seed);
		for (__u32 at = 0; at < len - sizeof(id); at += sizeof(id))
			id = yonder_records_mix(id ^ yonder_records_word(key + at));
		id ^= yonder_records_word(key + len - sizeof(id));
	}
	return yonder_records_key_of_id(seed, id, form);
}

static inline __u32 yonder_records_first_set(const struct yonder_records_key *key, __u32 nr_sets)
{
	return (__u64)key->hash * (nr_sets - YONDER_RECORDS_REACH) >> 32;
}

#define YONDER_EACH_BYTE(byte)	((byte) * 0x0101010101010101ULL)

/* The top bit of each byte that is zero, and perhaps of some later bytes that are one. */
static inline __u64 yonder_records_zero_bytes(__u64 word)
{
	return (word - YONDER_EACH_BYTE(1)) & ~word & YONDER_EACH_BYTE(0x80);
}

/* The slot of @set that has the id of @key, or -1. */
static __always_inline long yonder_records_way(const struct yonder_records_set *set,
					       const struct yonder_records_key *key)
{
	__u64 tags = yonder_records_load(set->tags), match;

	for (match = yonder_records_zero_bytes(tags ^ YONDER_EACH_BYTE(key->tag)); match;
	     match &= match - 1) {
		long way = (unsigned int)yonder_records_ctz(match) / 8;

		if (yonder_records_load(set->slots[way].id) == key->id)
			return way;
	}
	return -1;
}

/* The same for a reader, who gets the @stamp from before. */
static __always_inline long yonder_records_probe(const struct yonder_records_set *set,
						 const struct yonder_records_key *key, __u64 *stamp)
{
	*stamp = yonder_records_load(set->stamp);
	yonder_records_rmb();
	return yonder_records_way(set, key);
}

/* What a lookup gives in place of a value's length. */
#define YONDER_RECORDS_ABSENT	(-1)
#define YONDER_RECORDS_MISS	(-2)

static inline int yonder_records_read_heap(const struct yonder_records_view *view,
					   struct yonder_records_span span, const __u8 *key,
					   __u32 key_len, void *value)
{
	if ((__u64)span.offset + span.key_len + span.value_len > view->heap_size ||
	    span.value_len > YONDER_RECORDS_VALUE_MAX)
		return YONDER_RECORDS_MISS;
	if (key_len > sizeof(__u64) &&
	    (span.key_len != key_len || memcmp(view->heap + span.offset, key, key_len) != 0))
		return YONDER_RECORDS_MISS;
	memcpy(value, view->heap + span.offset + span.key_len, span.value_len);
	return span.value_len;
}

/*
 * Whether the table may be used. @now and @gaps must have been read since the
 * gets began: each of those was then under way at a time when the lease held.
 */
static inline bool yonder_records_live(const struct yonder_records_header *header, __u64 now,
				       __u32 gaps)
{
	return now < yonder_records_load(header->valid_until) &&
	       gaps == yonder_records_load(header->gaps);
}

/*
 * Look up the @key_len @bytes of @key in a table that is live. Returns the length of the value,
 * YONDER_RECORDS_ABSENT or YONDER_RECORDS_MISS. Whichever it is, any of the
 * YONDER_RECORDS_VALUE_MAX bytes at @value may have been written.
 */
static __always_inline int yonder_records_lookup(const struct yonder_records_view *view,
						 const struct yonder_records_key *key,
						 const __u8 *bytes, __u32 key_len, __u64 *value)
{
	__u32 nr = yonder_records_first_set(key, view->nr_sets);
	const struct yonder_records_set *set = &view->sets[nr];
	union yonder_records_data data;
	__u8 kind, heat, *hint;
	__u64 stamp;
	long way;
	int len;

	way = yonder_records_probe(set, key, &stamp);
	if (way < 0) {
		nr += key->step;
		set += key->step;
		way = yonder_records_probe(set, key, &stamp);
		if (way < 0)
			return YONDER_RECORDS_MISS;
	}

	kind = yonder_records_load(set->kinds[way]);
	data.word = yonder_records_load(set->slots[way].data.word);
	if (kind <= sizeof(data)) {
		*value = data.word;
		len = kind;
	} else {
		if (kind & YONDER_SLOT_HIDDEN)
			return YONDER_RECORDS_MISS;
		len = 0;
		if (kind & YONDER_SLOT_IN_HEAP) {
			yonder_records_rmb();
			len = yonder_records_read_heap(view, data.span, bytes, key_len, value);
		}
		if (kind & YONDER_SLOT_ABSENT && !len)
			len = YONDER_RECORDS_ABSENT;
	}

	yonder_records_rmb();
	/* An epoch of zero wraps round, and so voids every set. */
	if (yonder_records_load(set->stamp) != stamp ||
	    stamp <= yonder_records_load(view->header->epoch) - 1)
		return YONDER_RECORDS_MISS;

	/* A hot slot has no more heat to gain, so its line stays shared. */
	hint = &view->hints->heat[nr * YONDER_RECORDS_WAYS + way];
	heat = yonder_records_load(*hint);
	if (heat < YONDER_HEAT_FULL)
		yonder_records_store(*hint, heat + YONDER_HEAT_STEP);
	return len;
}

/* Whether @op is a get that the table may answer. */
static inline bool yonder_records_may_answer(const struct yonder_op *op)
{
	return op->opcode == YONDER_OP_GET && !op->flags && !op->reserved && !op->reserved2 &&
	       op->key_len - 1 < YONDER_KEY_MAX;
}

/* Give @op the results of a lookup that has hit. Its value is to be copied if this is zero. */
static inline int yonder_records_answer(struct yonder_op *op, int len)
{
	op->status = len < 0 ? -ENOENT : (__u32)len > op->value_len ? -ERANGE : 0;
	op->result_len = len < 0 ? 0 : len;
	op->count = 0;
	op->result_flags = 0;
	return op->status;
}

#endif /* _UAPI_YONDER_RECORDS_H */
