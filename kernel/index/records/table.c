// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who stays in a full table is decided by heat. Readers add to a slot's with each hit.
 * A newcomer takes the place of a record that has none, and if there is no such record,
 * cools the whole set instead. So the past fades just as fast as the table is failing,
 * and keys that come once displace only each other.
 *
 * The heap is a row of pieces, each of which names the slot that it was made for. A
 * piece is free as soon as that slot no longer points to it. Once the row has reached
 * the heap's end, a hand goes round it, and treats the pieces as a newcomer does a set.
 */
#include <linux/align.h>
#include <linux/atomic.h>
#include <linux/bitops.h>
#include <linux/minmax.h>

#include "base/compat.h"
#include "index/records/table.h"

#define WAYS		YONDER_RECORDS_WAYS
#define FIRST_HEAT	2

/* A key's first set is cheaper to read, so it is used while it has this many free slots. */
#define FREE_ENOUGH	4

/* How many warm pieces the hand cools for one newcomer. */
#define HAND_STEPS	8
#define SWEEP_SETS	32

struct piece {
	u32 size;		/* with this header */
	u32 slot;
	u8 data[];
};

static struct yonder_records_set *set_of(const struct yonder_record_table *table, u32 slot)
{
	return &table->view.sets[slot / WAYS];
}

static u8 *heat_of(const struct yonder_record_table *table, u32 slot)
{
	return &table->view.hints->heat[slot];
}

static bool set_is_void(const struct yonder_record_table *table,
			const struct yonder_records_set *set)
{
	return set->stamp < table->view.header->epoch;
}

static void set_open(struct yonder_records_set *set)
{
	WRITE_ONCE(set->stamp, 0);
	/* Before any change to the set or its pieces; pairs with yonder_records_lookup(). */
	smp_wmb();
}

static void set_close(struct yonder_record_table *table, struct yonder_records_set *set)
{
	/* After all those changes; pairs with yonder_records_lookup(). */
	smp_wmb();
	WRITE_ONCE(set->stamp, ++table->stamp);
}

static u8 set_tag(const struct yonder_records_set *set, u32 way)
{
	return set->tags >> 8 * way;
}

static void set_retag(struct yonder_records_set *set, u32 way, u8 tag)
{
	WRITE_ONCE(set->tags, set->tags ^ (u64)(set_tag(set, way) ^ tag) << 8 * way);
}

/* The top bit of each free slot's tag. A void set is emptied first. */
static u64 set_free_ways(struct yonder_record_table *table, u32 nr)
{
	struct yonder_records_set *set = &table->view.sets[nr];

	if (unlikely(set_is_void(table, set))) {
		set_open(set);
		WRITE_ONCE(set->tags, 0);
		set_close(table, set);
	}
	return ~(set->tags | set->tags << 1) & YONDER_EACH_BYTE(0x80);
}

static u32 count_ways(u64 ways)
{
	return YONDER_EACH_BYTE(ways >> 7) >> 56;
}

static u32 first_slot(u32 nr, u64 ways)
{
	return nr * WAYS + __ffs64(ways) / 8;
}

static bool slot_in_use(const struct yonder_record_table *table, u32 slot)
{
	const struct yonder_records_set *set = set_of(table, slot);

	return slot / WAYS < max(table->view.nr_sets, table->old_sets) &&
	       set_tag(set, slot % WAYS) && !set_is_void(table, set);
}

static void slot_drop(struct yonder_record_table *table, u32 slot)
{
	struct yonder_records_set *set = set_of(table, slot);

	set_open(set);
	set_retag(set, slot % WAYS, 0);
	set_close(table, set);
	table->used--;
}

static struct piece *piece_at(const struct yonder_record_table *table, u32 offset)
{
	return (struct piece *)(table->view.heap + offset);
}

/* NULL unless the record in @slot is in the heap. */
static struct piece *slot_piece(const struct yonder_record_table *table, u32 slot)
{
	const struct yonder_records_set *set = set_of(table, slot);

	if (!(set->kinds[slot % WAYS] & YONDER_SLOT_IN_HEAP))
		return NULL;
	return piece_at(table, set->slots[slot % WAYS].data.span.offset - sizeof(struct piece));
}

static bool piece_in_use(const struct yonder_record_table *table, const struct piece *piece)
{
	return piece->slot != YONDER_NO_SLOT && slot_in_use(table, piece->slot) &&
	       slot_piece(table, piece->slot) == piece;
}

/* Evict the pieces at the hand, to make one of @size. NULL if one of them is warm. */
static struct piece *heap_evict(struct yonder_record_table *table, u32 size)
{
	struct piece *piece;
	u32 start, end;

	if (table->hand + size > table->top)
		table->hand = 0;
	start = table->hand;

	for (end = start; end < start + size; end += piece->size) {
		piece = piece_at(table, end);
		if (piece_in_use(table, piece)) {
			u8 *hint = heat_of(table, piece->slot), heat = READ_ONCE(*hint);

			if (heat) {
				WRITE_ONCE(*hint, heat - min_t(u8, heat, FIRST_HEAT));
				table->hand = end + piece->size;
				return NULL;
			}
		}
	}
	for (u32 at = start; at < end; at += piece->size) {
		piece = piece_at(table, at);
		if (piece_in_use(table, piece))
			slot_drop(table, piece->slot);
	}

	table->hand = start + size;
	if (end > table->hand)
		*piece_at(table, table->hand) = (struct piece){ end - table->hand, YONDER_NO_SLOT };
	return piece_at(table, start);
}

static struct piece *heap_take(struct yonder_record_table *table, u32 size)
{
	struct piece *piece = NULL;

	if (table->cutting)
		return NULL;
	if (table->top + size <= table->view.heap_size) {
		piece = piece_at(table, table->top);
		table->top += size;
	}
	for (u32 steps = 0; !piece && size <= table->top && steps < HAND_STEPS; steps++)
		piece = heap_evict(table, size);
	if (piece)
		*piece = (struct piece){ size, YONDER_NO_SLOT };
	return piece;
}

static u32 entry_key_len(const struct yonder_table_entry *entry)
{
	return entry->key.len > sizeof(u64) ? entry->key.len : 0;
}

u32 yonder_table_entry_room(const struct yonder_table_entry *entry)
{
	if (entry->key.len <= sizeof(u64) && entry->value_len <= (int)sizeof(u64))
		return 0;
	return ALIGN(sizeof(struct piece) + entry_key_len(entry) + max(entry->value_len, 0),
		     sizeof(u64));
}

/* @piece is NULL if @entry takes no room in the heap. */
static void slot_store(struct yonder_record_table *table, u32 slot,
		       const struct yonder_table_entry *entry, struct piece *piece)
{
	u32 way = slot % WAYS, len = max(entry->value_len, 0);
	u8 kind = entry->value_len < 0 ? YONDER_SLOT_ABSENT : 0;
	struct yonder_records_set *set = set_of(table, slot);
	union yonder_records_data data = {};

	set_open(set);
	if (piece) {
		kind |= YONDER_SLOT_IN_HEAP;
		data.span.offset = piece->data - table->view.heap;
		data.span.key_len = entry_key_len(entry);
		data.span.value_len = len;
		piece->slot = slot;
		memcpy(piece->data, entry->key.data, data.span.key_len);
		memcpy(piece->data + data.span.key_len, entry->value, len);
	} else if (likely(len == sizeof(data))) {
		kind = len;
		data.word = yonder_records_word(entry->value);
	} else {
		kind |= len;
		memcpy(&data, entry->value, len);
	}
	WRITE_ONCE(set->kinds[way], kind);
	WRITE_ONCE(set->slots[way].id, entry->hashed.id);
	WRITE_ONCE(set->slots[way].data.word, data.word);
	set_retag(set, way, entry->hashed.tag);
	set_close(table, set);
}

void yonder_table_void(struct yonder_record_table *table)
{
	WRITE_ONCE(table->view.header->epoch, ++table->stamp);
	/* Before the heap is used again; pairs with yonder_records_lookup(). */
	smp_wmb();
	table->used = 0;
	table->top = 0;
	table->hand = 0;
}

static __always_inline u32 find_in(struct yonder_record_table *table, u32 nr,
				   const struct yonder_records_key *key)
{
	const struct yonder_records_set *set = &table->view.sets[nr];
	long way = yonder_records_way(set, key);

	return way < 0 || set_is_void(table, set) ? YONDER_NO_SLOT : nr * WAYS + way;
}

static __always_inline u32 find_among(struct yonder_record_table *table, u32 nr_sets,
				      const struct yonder_records_key *key)
{
	u32 first = yonder_records_first_set(key, nr_sets), slot = find_in(table, first, key);

	return slot != YONDER_NO_SLOT ? slot : find_in(table, first + key->step, key);
}

u32 yonder_table_find(struct yonder_record_table *table, const struct yonder_records_key *key)
{
	u32 slot = find_among(table, table->view.nr_sets, key);

	if (slot == YONDER_NO_SLOT && unlikely(table->old_sets))
		slot = find_among(table, table->old_sets, key);
	return slot;
}

/* This needs no new stamp: a reader that has not seen it comes before the write. */
u32 yonder_table_hide(struct yonder_record_table *table, const struct yonder_records_key *key)
{
	u32 slot = yonder_table_find(table, key);

	if (slot != YONDER_NO_SLOT) {
		u8 *kind = &set_of(table, slot)->kinds[slot % WAYS];

		WRITE_ONCE(*kind, *kind | YONDER_SLOT_HIDDEN);
	}
	return slot;
}

static bool slot_has(const struct yonder_record_table *table, u32 slot,
		     const struct yonder_records_key *key)
{
	const struct yonder_records_set *set = set_of(table, slot);

	return slot_in_use(table, slot) && set_tag(set, slot % WAYS) == key->tag &&
	       set->slots[slot % WAYS].id == key->id;
}

void yonder_table_update(struct yonder_record_table *table, u32 slot,
			 const struct yonder_table_entry *entry)
{
	u32 room = yonder_table_entry_room(entry);
	struct piece *piece = NULL;

	if (!slot_has(table, slot, &entry->hashed))
		return;
	if (room) {
		piece = slot_piece(table, slot);
		if (!piece || piece->size < room || piece->size > 2 * room) {
			slot_drop(table, slot);
			piece = heap_take(table, room);
			if (!piece)
				return;
			table->used++;
		}
	}
	slot_store(table, slot, entry, piece);
}

static u32 find_free(struct yonder_record_table *table, const struct yonder_records_key *key)
{
	u32 first = yonder_records_first_set(key, table->view.nr_sets);
	u64 ways = set_free_ways(table, first), others;

	if (count_ways(ways) < FREE_ENOUGH) {
		others = set_free_ways(table, first + key->step);
		if (count_ways(others) > count_ways(ways))
			return first_slot(first + key->step, others);
	}
	return ways ? first_slot(first, ways) : YONDER_NO_SLOT;
}

/* A slot with no heat in one of the sets of @key, which are full; or else cool that set. */
static u32 find_cold(struct yonder_record_table *table, const struct yonder_records_key *key)
{
	u32 nr = yonder_records_first_set(key, table->view.nr_sets) + table->turn * key->step;
	__le64 *hints = (__le64 *)heat_of(table, nr * WAYS);
	u64 heats = le64_to_cpu(READ_ONCE(*hints)), cold = yonder_records_zero_bytes(heats);

	table->turn = !table->turn;
	if (cold)
		return first_slot(nr, cold);
	WRITE_ONCE(*hints, cpu_to_le64(heats - YONDER_EACH_BYTE(1)));
	return YONDER_NO_SLOT;
}

void yonder_table_admit(struct yonder_record_table *table, const struct yonder_table_entry *entry)
{
	u32 slot = find_free(table, &entry->hashed), room = yonder_table_entry_room(entry);
	struct piece *piece = NULL;

	if (slot == YONDER_NO_SLOT)
		slot = find_cold(table, &entry->hashed);
	if (slot == YONDER_NO_SLOT)
		return;
	if (room) {
		piece = heap_take(table, room);
		if (!piece)
			return;
	}
	table->used += !set_tag(set_of(table, slot), slot % WAYS);
	WRITE_ONCE(*heat_of(table, slot), FIRST_HEAT);
	slot_store(table, slot, entry, piece);
}

void yonder_table_resize(struct yonder_record_table *table, u32 nr_sets, u32 heap_size)
{
	table->old_sets = table->view.nr_sets;
	table->cutting = heap_size < table->top;
	/* If only the heap grows, no record has to move. */
	table->swept = nr_sets == table->old_sets && !table->cutting ? nr_sets : 0;
	table->view.nr_sets = nr_sets;
	table->view.heap_size = heap_size;
	/* The sweep finds the last piece that stays. */
	if (table->cutting) {
		table->top = 0;
		table->hand = 0;
	}
}

/* The slot for a record of @heat that has to move, if it is warmer than some other. */
static u32 make_way(struct yonder_record_table *table, const struct yonder_records_key *key,
		    u8 heat)
{
	u32 first = yonder_records_first_set(key, table->view.nr_sets) * WAYS;
	u32 coldest = find_free(table, key);

	if (coldest != YONDER_NO_SLOT)
		return coldest;
	for (u32 slot = first; slot < first + WAYS; slot++) {
		u8 its = READ_ONCE(*heat_of(table, slot));

		if (its < heat) {
			heat = its;
			coldest = slot;
		}
	}
	if (coldest != YONDER_NO_SLOT)
		slot_drop(table, coldest);
	return coldest;
}

static void slot_move(struct yonder_record_table *table, u32 from,
		      const struct yonder_records_key *key)
{
	struct yonder_records_set *set = set_of(table, from);
	struct yonder_records_slot record = set->slots[from % WAYS];
	u8 kind = set->kinds[from % WAYS], heat = READ_ONCE(*heat_of(table, from));
	struct piece *piece = slot_piece(table, from);
	u32 to;

	slot_drop(table, from);
	to = make_way(table, key, heat);
	if (to == YONDER_NO_SLOT)
		return;

	set = set_of(table, to);
	set_open(set);
	WRITE_ONCE(set->kinds[to % WAYS], kind);
	WRITE_ONCE(set->slots[to % WAYS].id, record.id);
	WRITE_ONCE(set->slots[to % WAYS].data.word, record.data.word);
	set_retag(set, to % WAYS, key->tag);
	set_close(table, set);
	WRITE_ONCE(*heat_of(table, to), heat);
	if (piece)
		piece->slot = to;
	table->used++;
}

static void slot_sweep(struct yonder_record_table *table, u32 slot)
{
	struct piece *piece = table->cutting ? slot_piece(table, slot) : NULL;
	const struct yonder_records_set *set = set_of(table, slot);
	struct yonder_records_key key;
	u32 first;

	if (piece) {
		u32 end = (u8 *)piece - table->view.heap + piece->size;

		if (end > table->view.heap_size) {
			slot_drop(table, slot);
			return;
		}
		table->top = max(table->top, end);
	}

	key = yonder_records_key_of_id(table->view.seed, set->slots[slot % WAYS].id,
				       set_tag(set, slot % WAYS) & YONDER_TAG_FORM);
	first = yonder_records_first_set(&key, table->view.nr_sets);
	if (slot / WAYS != first && slot / WAYS != first + key.step)
		slot_move(table, slot, &key);
}

bool yonder_table_sweep(struct yonder_record_table *table)
{
	u32 end = min(table->swept + SWEEP_SETS, table->old_sets);

	/* Records keep their order, so in this direction they move into sets that are done. */
	for (; table->swept < end; table->swept++) {
		u32 nr = table->view.nr_sets > table->old_sets ?
			 table->old_sets - 1 - table->swept : table->swept;

		for (u32 slot = nr * WAYS; slot < (nr + 1) * WAYS; slot++)
			if (slot_in_use(table, slot))
				slot_sweep(table, slot);
	}
	if (table->swept < table->old_sets)
		return true;
	table->old_sets = 0;
	table->cutting = false;
	return false;
}
