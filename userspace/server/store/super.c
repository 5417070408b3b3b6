// SPDX-License-Identifier: GPL-2.0-only
/* The super block: laying a store out, and telling whether one can be served. */

#include <sodium.h>

#include "store/private.h"

/* So that pages and units can be counted in 32 bits. */
#define BLOCKS_MAX	(1ULL << 43)
#define DATA_MAX	(1ULL << 47)

u64 host_memory(void)
{
	return (u64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

u64 host_boot(void)
{
	struct phrase id = text_first_line("/proc/sys/kernel/random/boot_id");

	return *id.text ? xxh64(id.text, strlen(id.text), 0) : 0;
}

static __le64 super_sum(const struct yonder_store_super *super)
{
	size_t len = offsetofend(struct yonder_store_super, data_size) -
		     offsetof(struct yonder_store_super, version);
	struct yonder_store_super summed = *super;

	summed.version = cpu_to_le32(1);
	return cpu_to_le64(xxh64(&summed.version, len, 0));
}

/* Lay out a store that can grow to lend @most, or that fills its device. */
void super_plan(const struct store *store, u64 most, struct yonder_store_super *super)
{
	/* A label for each of the smallest segments, and room for tables and redo slots. */
	u64 blocks = max(store->size / (DATA_UNIT / YONDER_STORE_PAGE), most / 64) + 64 * SZ_1M;
	/* Addresses to spare, so that what is free is seldom too scattered to lend. */
	u64 data_size = ALIGN(2 * most, store->align), data_offset = ALIGN(blocks, store->align);

	if (store->fixed_span) {
		data_offset = ALIGN(store->fixed_span / 64 + 6 * SZ_1M, store->align);
		data_size = store->fixed_span - min(data_offset, store->fixed_span);
	}
	*super = (struct yonder_store_super){
		.magic = cpu_to_le64(YONDER_STORE_UNFINISHED),
		.version = cpu_to_le32(YONDER_STORE_VERSION),
		.blocks_offset = cpu_to_le64(DATA_UNIT),
		.blocks_size = cpu_to_le64(data_offset - DATA_UNIT),
		.data_offset = cpu_to_le64(data_offset),
		.data_size = cpu_to_le64(ALIGN_DOWN(data_size, DATA_UNIT)),
	};
	while (!super->server)
		randombytes_buf(&super->server, sizeof(super->server));
	super->sum = super_sum(super);
}

void super_format(struct store *store, const struct yonder_store_super *plan, u64 reach)
{
	struct yonder_store_super *super = store->super;

	WRITE_ONCE(super->magic, plan->magic);
	store_barrier();
	*super = *plan;
	super->state.size = cpu_to_le64(store->size);
	super->state.configured = super->state.size;
	super->state.reach = cpu_to_le64(reach);
	members_inherit(store);
	store_seal(store, &super->state, sizeof(super->state));
	store_barrier();
	WRITE_ONCE(super->magic, cpu_to_le64(YONDER_STORE_MAGIC));
}

bool super_is_unfinished(const struct yonder_store_super *super)
{
	return le64_to_cpu(super->magic) == YONDER_STORE_UNFINISHED;
}

static bool zones_ok(const struct yonder_store_super *super)
{
	u64 blocks = le64_to_cpu(super->blocks_size), data = le64_to_cpu(super->data_size);

	return le64_to_cpu(super->blocks_offset) == DATA_UNIT && blocks && blocks <= BLOCKS_MAX &&
	       le64_to_cpu(super->data_offset) == DATA_UNIT + blocks && data && data <= DATA_MAX &&
	       !((blocks | data) % DATA_UNIT);
}

int super_check(const struct store *store, const struct yonder_store_super *super)
{
	u32 version = le32_to_cpu(super->version);

	if (le64_to_cpu(super->magic) != YONDER_STORE_MAGIC)
		return log_error(EMEDIUMTYPE,
				 "%s holds something that is not a Yonder store, and is left as it is",
				 store->source);
	if (version > YONDER_STORE_VERSION)
		return log_error(EPROTONOSUPPORT,
				 "%s has format %u, which is newer than this server's %d; upgrade yonderd",
				 store->source, version, YONDER_STORE_VERSION);
	if (super->sum != super_sum(super))
		return store_damaged(store, "its super block fails its checksum");
	if (!version || !super->server || !zones_ok(super))
		return store_damaged(store, "its super block makes no sense");
	return 0;
}

int state_check_stale(struct store *store, const struct yonder_store_state *state)
{
	struct bytes host = { state->host, strnlen(state->host, sizeof(state->host)) };

	/* Only memory that the server wrote in place, and that kept its power, misses nothing. */
	store->stale = (le32_to_cpu(state->flags) & YONDER_STORE_RUNNING) &&
		       (store->kind->save || le64_to_cpu(state->boot) != host_boot());
	if (!store->stale || store->config.serve_stale)
		return 0;
	if (store->kind->save)
		return log_error(ESTALE,
				 "%s is out of date: its server did not stop cleanly, and later writes are lost; give --serve-stale to serve it all the same, or remove it to start empty",
				 store->path);
	return log_error(ESTALE,
			 "%s is in use on %s, or may lack writes because that host went down; if no server has it, give --serve-stale",
			 store->path, text_excerpt(host).text);
}

int state_check(struct store *store)
{
	const struct yonder_store_state *state = store->state;
	u64 reach = le64_to_cpu(state->reach), size = le64_to_cpu(state->size);
	u32 top = le32_to_cpu(state->top);

	if (!store_record_ok(store, state, sizeof(*state)))
		return store_damaged(store, "its super block fails its checksum");
	if (reach > le64_to_cpu(store->super->data_size) || size > reach ||
	    (size | reach) % DATA_UNIT || top > store->block_map.units ||
	    (u64)le32_to_cpu(state->loose) + le32_to_cpu(state->loose_pages) > top)
		return store_damaged(store, "its super block makes no sense");
	return state_check_stale(store, state);
}
