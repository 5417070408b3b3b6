// SPDX-License-Identifier: GPL-2.0-only
/* A kind of store that costs no system calls, and the moments at which its server can die. */
#include "store.h"

#include <linux/align.h>
#include <sys/mman.h>

#undef memcpy

#define SPARSE_BYTES	(12 * YONDER_WIRE_SEGMENT_ALIGN)

size_t sim_store_span = 32 * SZ_1M;

static void *stores;
/* How far into each store anything has been written. */
static struct {
	size_t blocks_end;
	size_t data_end;
} dirty[NET_SERVERS_MAX];

/* I/O addresses follow from a store's place in its gigabyte, so that is always the same. */
static struct yonder_store_super *super_of(u32 nr)
{
	if (!stores) {
		stores = mmap(NULL, SZ_1G + (NET_SERVERS_MAX + 1) * sim_store_span,
			      PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (stores == MAP_FAILED)
			fail("cannot map the stores: %m");
		stores = PTR_ALIGN(stores, SZ_1G);
	}
	return stores + nr * sim_store_span;
}

static u32 nr_of(const struct store *store)
{
	return *store->config.argument - '0';
}

static int open_store(struct store *store, struct yonder_store_super *super)
{
	*super = *super_of(nr_of(store));
	store->fresh = !sim_store_id(nr_of(store));
	store->length = sim_store_span;
	store->fixed_span = sim_store_span;
	store->align = YONDER_WIRE_SEGMENT_ALIGN;
	return 0;
}

static int map(struct store *store)
{
	store->base = super_of(nr_of(store));
	return 0;
}

static int provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	return 0;
}

static int fill(struct store *store, void *memory, size_t len)
{
	typeof(*dirty) *ends = &dirty[nr_of(store)];
	size_t *end = memory < store->data ? &ends->blocks_end : &ends->data_end;

	*end = max(*end, ALIGN((size_t)(memory + len - store->base), YONDER_STORE_PAGE));
	return 0;
}

static void wipe(struct store *store, u64 offset, size_t len)
{
	memset(store->data + offset, 0, len);
}

/* Keep store_close() from unmapping it. */
static void close_store(struct store *store)
{
	store->base = NULL;
}

struct store_config sim_store_config(u32 nr, u64 size)
{
	static const char *const names[NET_SERVERS_MAX] = {
		"0", "1", "2", "3", "4", "5", "6", "7",
	};
	static const struct store_kind kind = {
		.name = "sim",
		.argument = "NUMBER",
		.open = open_store,
		.map = map,
		.provide = provide,
		.fill = fill,
		.wipe = wipe,
		.close = close_store,
	};

	return (struct store_config){ .kind = &kind, .argument = names[nr], .size = size };
}

void sim_store_erase(u32 nr)
{
	void *base = super_of(nr);
	size_t data = le64_to_cpu(super_of(nr)->data_offset);
	struct qp *qp;

	if (dirty[nr].data_end)
		memset(base + data, 0, dirty[nr].data_end - data);
	memset(base, 0, max(dirty[nr].blocks_end, YONDER_STORE_HEAD));
	memset(&dirty[nr], 0, sizeof(*dirty));
	for_each_qp(qp)
		if (qp->server == nr)
			qp_fenced(qp);
}

static struct {
	typeof(*dirty) ends;
	u8 *bytes;	/* behind the last store */
} saved;

static void copy_dirty(u8 *to, const u8 *from)
{
	size_t data = le64_to_cpu(((const struct yonder_store_super *)from)->data_offset);

	memcpy(to, from, max(saved.ends.blocks_end, YONDER_STORE_HEAD));
	if (saved.ends.data_end)
		memcpy(to + data, from + data, saved.ends.data_end - data);
}

void sim_store_save(u32 nr)
{
	saved.ends = dirty[nr];
	saved.bytes = (u8 *)super_of(NET_SERVERS_MAX);
	copy_dirty(saved.bytes, (u8 *)super_of(nr));
}

void sim_store_restore(u32 nr)
{
	dirty[nr] = saved.ends;
	copy_dirty((u8 *)super_of(nr), saved.bytes);
}

u64 sim_store_id(u32 nr)
{
	const struct yonder_store_super *super = super_of(nr);

	return le64_to_cpu(super->magic) == YONDER_STORE_MAGIC ? le64_to_cpu(super->server) : 0;
}

const struct yonder_wire_members *sim_store_members(u32 nr)
{
	const struct yonder_store_members *slots = (const void *)super_of(nr);
	u32 page = le32_to_cpu(super_of(nr)->state.members);

	return page && slots[page].len ? (const void *)slots[page].list : NULL;
}

const void *sim_store_next(u32 nr, enum yonder_store_type type, const void *prev)
{
	const struct yonder_store_super *super = super_of(nr);
	const void *zone = (const void *)super + le64_to_cpu(super->blocks_offset);
	const struct yonder_store_block *block = prev;
	u32 page = block ? (prev - zone) / YONDER_STORE_PAGE + le32_to_cpu(block->pages) : 0;

	while (page < le32_to_cpu(super->state.top)) {
		block = zone + (size_t)page * YONDER_STORE_PAGE;
		if (!block->type ||
		    page - le32_to_cpu(super->state.loose) < le32_to_cpu(super->state.loose_pages))
			page++;
		else if (le16_to_cpu(block->type) != type)
			page += le32_to_cpu(block->pages);
		else
			return block;
	}
	return NULL;
}

void *sim_store_memory(u32 nr, const struct yonder_store_segment *segment)
{
	struct yonder_store_super *super = super_of(nr);

	return (void *)super + le64_to_cpu(super->data_offset) + le64_to_cpu(segment->offset);
}

static bool in_store(const void *memory)
{
	return (uintptr_t)memory - (uintptr_t)stores < NET_SERVERS_MAX * sim_store_span;
}

static void may_die(void)
{
	observe(stores);
	fiber_check_alive();
}

typeof(store_barrier) __wrap_store_barrier;
typeof(store_data_alloc) __wrap_store_data_alloc, __real_store_data_alloc;
typeof(extent_alloc) __wrap_extent_alloc, __real_extent_alloc;

void __wrap_store_barrier(void)
{
	may_die();
}

/*
 * A seed's index would fit in one segment. So these two give out the smallest segments, and
 * call each full after a few nodes, for as long as the store has plenty of room.
 */
u32 __wrap_store_data_alloc(struct store *store, u32 least, u32 most, u64 *offset)
{
	return __real_store_data_alloc(store, least, liberties.segment_use ? least : most, offset);
}

u32 __wrap_extent_alloc(struct extent_map *map, u32 len, u32 count, u32 *start)
{
	u32 usable = (u64)map->units * liberties.segment_use / YONDER_WIRE_SEGMENT_ALIGN;
	u32 server = ((void *)map->bits - stores) / sim_store_span;

	if (usable && in_store(map->bits) && sim_server_used_bytes(server) < SPARSE_BYTES)
		count = min(count, map->used ? (usable - min(usable, map->used)) / len :
					       max(usable / len, 1U));
	return count ? __real_extent_alloc(map, len, count, start) : 0;
}

/* At a step for each copy, a few large calls would take a lease term, and not microseconds. */
static u64 copy_delay(void)
{
	if (liberties.slow_call && now - running->call_came_at > liberties.slow_call)
		return 1;
	return any_delay();
}

/* A thread that answers a call races with every verb. It copies in two pieces, either first. */
void *server_memcpy(void *to, const void *from, size_t len)
{
	size_t cuts[] = { 0, 0, len };
	u32 piece;

	if (!len)
		return to;
	if (!in_store(to) && !(running->racing && in_store(from)))
		return memcpy(to, from, len);
	if (one_in(liberties.tear_odds))
		cuts[1] = below(len);
	piece = below(2);
	for (u32 i = 0; i < 2; i++, piece = !piece) {
		size_t at = cuts[piece], count = cuts[piece + 1] - at;

		if (!count)
			continue;
		if (in_store(to))
			may_die();
		if (running->racing) {
			fiber_sleep(copy_delay());
			tally_add(served_writes, in_store(to));
		}
		memcpy(to + at, from + at, count);
	}
	return to;
}
