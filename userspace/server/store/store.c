// SPDX-License-Identifier: GPL-2.0-only
/* The life of a store, and its data zone. */

#include <stdarg.h>
#include <stdlib.h>

#include "store/private.h"

/* A NIC translates addresses by pages of this size, where all of a segment lies in such. */
#define HUGE_PAGE	(2 * SZ_1M)

/* Filled or wiped at a time. Meanwhile the kernel holds up other threads that map memory. */
#define STEP		(4 * HUGE_PAGE)

/* Older C libraries lack these, which are from Linux 5.14 and 6.1. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE	23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE		25
#endif

/* It is a process that dies, and all its stores land: program order is enough. */
void store_barrier(void)
{
	barrier();
}

int store_damaged(const struct store *store, const char *what)
{
	return log_error(EUCLEAN, "%s is damaged, and is left as it is: %s", store->source, what);
}

int store_explain(struct phrase *why, int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
	return -err;
}

/* Where there is no page to be had, this fails and a plain store would kill the server. */
int store_populate(void *memory, size_t len)
{
	size_t skew = (uintptr_t)memory % sysconf(_SC_PAGESIZE);

	/* EINVAL: the kernel cannot tell in advance. */
	if (!madvise(memory - skew, len + skew, MADV_POPULATE_WRITE) || errno == EINVAL)
		return 0;
	return -ENOMEM;
}

/* Map the store at an address where huge pages line up with its data zone. */
int store_map_aligned(struct store *store, int flags, int fd)
{
	void *room = mmap(NULL, store->span + HUGE_PAGE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t skew = -((uintptr_t)room + store->data_offset) % HUGE_PAGE;
	int err;

	if (room == MAP_FAILED)
		return -errno;
	store->base = mmap(room + skew, store->span, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd,
			   0);
	if (store->base == MAP_FAILED) {
		err = -errno;
		munmap(room, store->span + HUGE_PAGE);
		return err;
	}
	if (skew)
		munmap(room, skew);
	munmap(store->base + store->span, HUGE_PAGE - skew);
	madvise(store->base + store->data_offset, store->span - store->data_offset, MADV_HUGEPAGE);
	return 0;
}

static bool zone_map_init(struct extent_map *map, u32 units)
{
	*map = (struct extent_map){ .units = units };
	map->bits = calloc(1, extent_map_bytes(units) ?: 1);
	return map->bits;
}

static int map_span(struct store *store, const struct yonder_store_super *super)
{
	store->data_offset = le64_to_cpu(super->data_offset);
	store->span = store->data_offset + le64_to_cpu(super->data_size);
	return store->kind->map(store);
}

static int map_zones(struct store *store, struct yonder_store_super *super)
{
	int err;

	if (store->fresh)
		super_plan(store, max(store->size, host_memory()), super);
	err = map_span(store, super);
	if (err && store->fresh) {
		/* Addresses are rationed here, so leave none to grow into. */
		super_plan(store, store->size, super);
		err = map_span(store, super);
	}
	if (err) {
		store->base = NULL;
		return log_error(-err, "cannot map %s: %s", store->path, strerror(-err));
	}
	/* Segments are pinned while they are registered. A lock would keep them after that. */
	munlock(store->base, store->span);
	madvise(store->base, store->span, MADV_DONTDUMP);

	store->super = store->base;
	store->state = &store->super->state;
	store->blocks = store->base + le64_to_cpu(super->blocks_offset);
	store->data = store->base + store->data_offset;
	if (!zone_map_init(&store->block_map, (store->data - store->blocks) / YONDER_STORE_PAGE) ||
	    !zone_map_init(&store->data_map, le64_to_cpu(super->data_size) / DATA_UNIT))
		return log_error(ENOMEM, "no memory for the store's bitmaps");
	return 0;
}

/* Returns how far into the data zone it may then reach, or an error. */
static s64 provide(struct store *store, u64 size, u64 reach, struct phrase *why)
{
	u64 zone = store->span - store->data_offset;
	int err;

	reach = max(reach, min(2 * size, zone));
	err = store->kind->provide(store, size, reach, why);
	if (!err && size > zone)
		err = store_explain(why, ENOSPC,
				    "cannot lend %s: the store was laid out for at most %s",
				    text_size(size).text, text_size(zone).text);
	return err ?: (s64)reach;
}

static int format(struct store *store, const struct yonder_store_super *plan)
{
	struct phrase why;
	s64 reach = provide(store, store->size, 0, &why);

	if (reach < 0)
		return log_error(-reach, "%s; lower --size", why.text);
	super_format(store, plan, reach);
	store->data_map.units = reach / DATA_UNIT;
	return 0;
}

/* The super block and the block zone are in place. */
int store_check(struct store *store)
{
	int err = journal_replay(store);

	if (!err)
		err = state_check(store);
	if (!err)
		err = members_check(store);
	if (err)
		return err;
	store->data_map.units = le64_to_cpu(store->state->reach) / DATA_UNIT;
	return blocks_load(store);
}

/* As store_kind.load, for a store whose contents are what has been mapped. */
int store_check_mapped(struct store *store)
{
	int err;

	if (store->length < (store->fixed_span ? store->span : store->data_offset))
		return store_damaged(store, "it has been cut short");
	err = store_check(store);
	if (!err && store->length < store->data_offset + le64_to_cpu(store->state->reach))
		return store_damaged(store, "it has been cut short");
	return err;
}

int store_open(struct store *store, const struct store_config *config)
{
	const struct store_kind *kind = config->kind;
	struct yonder_store_super super = {};
	int err = 0;

	*store = (struct store){
		.kind = kind,
		.config = *config,
		.source = store->path,
		.fd = -1,
		.last_fd = -1,
		.image_fd = -1,
		.align = HUGE_PAGE,
		.fresh = !kind->argument,
		.size = ALIGN_DOWN(config->size, DATA_UNIT),
	};
	snprintf(store->path, sizeof(store->path), "%s", config->argument ?: "the store");

	if (kind->open)
		err = kind->open(store, &super);
	if (!err && !store->fresh)
		err = super_check(store, &super);
	if (!err)
		err = map_zones(store, &super);
	if (!err && store->fresh)
		err = format(store, &super);
	else if (!err)
		err = kind->load ? kind->load(store, &super) : store_check_mapped(store);
	if (err)
		store_close(store);
	return err;
}

static void set_size(struct store *store, u64 size, u64 reach)
{
	struct yonder_store_state state = *store->state;

	state.size = cpu_to_le64(size);
	state.reach = cpu_to_le64(reach);
	state.configured = cpu_to_le64(ALIGN_DOWN(store->config.size, DATA_UNIT));
	store_write(store, store->state, &state);
	store->size = size;
	store->data_map.units = reach / DATA_UNIT;
}

/* Whatever has been lent before still can be. */
static s64 provide_more(struct store *store, u64 size, struct phrase *why)
{
	u64 reach = le64_to_cpu(store->state->reach);

	return size > le64_to_cpu(store->state->size) ? provide(store, size, reach, why) :
							(s64)reach;
}

int store_resize(struct store *store, u64 size, struct phrase *why)
{
	s64 reach;

	size = ALIGN_DOWN(size, DATA_UNIT);
	reach = provide_more(store, size, why);
	if (reach < 0)
		return reach;
	set_size(store, size, reach);
	return 0;
}

static void mark_running(struct store *store)
{
	struct yonder_store_state state = *store->state;

	state.flags |= cpu_to_le32(YONDER_STORE_RUNNING);
	state.boot = cpu_to_le64(host_boot());
	memset(state.host, 0, sizeof(state.host));
	gethostname(state.host, sizeof(state.host) - 1);
	store_write(store, store->state, &state);
}

int store_begin(struct store *store)
{
	struct phrase why;
	s64 reach;
	int err;

	/* A resize stands until --size is changed. */
	if (store->size == le64_to_cpu(store->state->configured))
		store->size = le64_to_cpu(store->state->size);
	if (store->fd >= 0) {
		err = store_lock_last(store);
		/* Another host may have started on the same device meanwhile. */
		if (!err)
			err = state_check_stale(store, store->state);
		if (err)
			return err;
	}
	reach = provide_more(store, store->size, &why);
	if (reach < 0)
		return log_error(-reach, "%s; lower --size", why.text);
	err = members_reserve(store);
	if (err)
		return err;

	store->live = true;
	/* A store of format 1 is one of format 2 with no member list. */
	WRITE_ONCE(store->super->version, cpu_to_le32(YONDER_STORE_VERSION));
	journal_clear(store);
	blocks_begin(store);
	set_size(store, store->size, reach);
	mark_running(store);
	err = store->kind->begin ? store->kind->begin(store) : 0;
	store->live = !err;
	store->served = !err;
	if (!err)
		store->disposable = false;
	return err;
}

void store_end(struct store *store)
{
	store_set(store, store->state, flags,
		  store->state->flags & ~cpu_to_le32(YONDER_STORE_RUNNING));
	store->live = false;
}

int store_save(struct store *store)
{
	store_end(store);
	return store->served && store->kind->save ? store->kind->save(store) : 0;
}

int store_unload(struct store *store)
{
	return store->kind->unload(store);
}

void store_close(struct store *store)
{
	journal_undo(store);
	if (store->served && store->kind->close)
		store->kind->close(store);
	free(store->block_map.bits);
	free(store->data_map.bits);
	if (store->base)
		munmap(store->base, store->span);
	if (store->disposable)
		unlink(store->path);
	if (store->image_fd >= 0)
		close(store->image_fd);
	if (store->last_fd >= 0)
		close(store->last_fd);
	if (store->fd >= 0)
		close(store->fd);
}

u64 store_server_id(const struct store *store)
{
	return le64_to_cpu(store->super->server);
}

u64 store_next_connection(struct store *store)
{
	u64 id = le64_to_cpu(store->state->last_connection) + 1;

	store_set(store, store->state, last_connection, cpu_to_le64(id));
	return id;
}

u64 store_used_bytes(const struct store *store)
{
	return (u64)store->data_map.used * DATA_UNIT;
}

u64 store_free_bytes(const struct store *store)
{
	return store->size - min(store_used_bytes(store), store->size);
}

bool store_is_starved(const struct store *store, u64 bytes)
{
	return store->kind->room && store->kind->room(store) < bytes;
}

/* A device has no addresses to spare for gaps, and is contiguous anyway. */
static bool take_units(struct store *store, u32 units, u32 *first)
{
	const u32 align = HUGE_PAGE / DATA_UNIT;

	if (units >= align && !store->fixed_span &&
	    extent_alloc_aligned(&store->data_map, units, align, first))
		return true;
	return extent_alloc(&store->data_map, units, 1, first);
}

u32 store_data_alloc(struct store *store, u32 least, u32 most, u64 *offset)
{
	u32 units = min_t(u64, most, store_free_bytes(store)) / DATA_UNIT, first;

	least /= DATA_UNIT;
	if (units < least)
		return 0;
	while (!take_units(store, units, &first)) {
		if (units == least)
			return 0;
		units = max(units / 2, least);
	}
	*offset = (u64)first * DATA_UNIT;
	return units * DATA_UNIT;
}

bool store_data_claim(struct store *store, u64 offset, u32 size)
{
	return !((offset | size) % DATA_UNIT) && offset / DATA_UNIT < store->data_map.units &&
	       extent_claim(&store->data_map, offset / DATA_UNIT, size / DATA_UNIT);
}

int store_data_fill(struct store *store, void *memory, size_t len)
{
	return store->kind->fill ? store->kind->fill(store, memory, len) :
				   store_populate(memory, len);
}

/*
 * Shared memory gets no huge page from a fault, and nor does private memory where
 * small segments lay before. Collapsing takes one page to start from, and copies
 * no more than that.
 */
static void make_huge(void *memory, size_t len)
{
	for (size_t at = -(uintptr_t)memory % HUGE_PAGE; at + HUGE_PAGE <= len; at += HUGE_PAGE)
		if (!store_populate(memory + at, 1))
			madvise(memory + at, HUGE_PAGE, MADV_COLLAPSE);
}

int store_segment_fill(struct store *store, void *memory, size_t len)
{
	for (size_t done = 0; done < len; done += STEP) {
		size_t step = min_t(size_t, len - done, STEP);
		int err;

		if (store->kind->transparent_huge)
			make_huge(memory + done, step);
		err = store_data_fill(store, memory + done, step);
		if (err)
			return err;
	}
	return 0;
}

void store_data_wipe(struct store *store, u64 offset, u32 size)
{
	u64 end = offset + size, step = max_t(u64, STEP, store->align), next;

	for (; offset < end && store->live; offset = next) {
		next = min(ALIGN(offset + 1, step), end);
		store->kind->wipe(store, offset, next - offset);
	}
}

void store_data_free(struct store *store, u64 offset, u32 size)
{
	if (!store->live)
		return;
	extent_free(&store->data_map, offset / DATA_UNIT, size / DATA_UNIT);
	if (store->kind->trim)
		store->kind->trim(store, offset, size);
}
