// SPDX-License-Identifier: GPL-2.0-only
/*
 * Starting again from what a store holds. All of it is read and checked first.
 * Only then is it changed, to finish or undo what the last server left half done,
 * and that can itself be cut short anywhere.
 */

#include "control/control.h"
#include "dax/dax.h"

/* Beyond any number that can have been given out in the time that a stale store has missed. */
#define STALE_LEAP	(1 << 24)

static int read_segment(struct server *server, const void *block)
{
	const struct yonder_store_segment *record = block;

	if (label_fault(&record->label) || le32_to_cpu(record->state) > YONDER_SEGMENT_SEALED ||
	    !dax_clients_known(server, record))
		return -EUCLEAN;
	if (le32_to_cpu(record->state) == YONDER_SEGMENT_FILLING ||
	    segment_was_relocated(server->store, record))
		return 0;
	return segment_restore(server, record);
}

static int read_object(struct server *server, const void *block)
{
	const struct yonder_store_object *record = block;
	struct object *object;
	int err = 0;

	if (!record->object.id || !name_is_valid(record->object.name) ||
	    descriptor_fault(&record->object, server->id) || !table_is_sound(server->store, record))
		return -EUCLEAN;
	object = object_get(server, le64_to_cpu(record->object.id));
	if (!object)
		return -ENOMEM;

	if (!object->home)
		err = home_adopt(object, record);
	else if (store_block_size(&record->block) > store_block_size(&object->home->record->block))
		object->home->record = record;
	object_prune(object);
	return err;
}

static int read_redo(struct server *server, const void *block)
{
	const struct yonder_store_redo *redo = block;
	u64 size = sizeof(*redo) + (u64)le32_to_cpu(redo->lanes) * YONDER_REDO_SLOT;

	return size <= store_block_size(block) ? 0 : -EUCLEAN;
}

/* In the order in which they are read. */
static const struct reader {
	enum yonder_store_type type;
	u32 len;
	int (*read)(struct server *server, const void *block);
	const char *damage;
} readers[] = {
	{ YONDER_STORE_OBJECT, sizeof(struct yonder_store_object), read_object,
	  "an object's descriptor or table is wrong" },
	{ YONDER_STORE_DAX_CLIENT, sizeof(struct yonder_store_dax_client), dax_client_restore,
	  "a record of a host that maps it is wrong" },
	{ YONDER_STORE_SEGMENT, sizeof(struct yonder_store_segment), read_segment,
	  "a segment's label or bitmap is wrong" },
	{ YONDER_STORE_HOLDER, sizeof(struct yonder_store_holder), holder_record_restore,
	  "a record of an object's holder is wrong" },
	{ YONDER_STORE_MIGRATION, sizeof(struct yonder_store_migration), migration_restore,
	  "a record of a moved home is wrong" },
	{ YONDER_STORE_REDO, sizeof(struct yonder_store_redo), read_redo,
	  "a block of redo slots is wrong" },
};

static int read_store(struct server *server)
{
	const struct yonder_store_block *block;
	struct store *store = server->store;
	u32 count = 0;

	for (const struct reader *reader = readers; reader < readers + ARRAY_SIZE(readers);
	     reader++) {
		store_for_each_block(block, store, reader->type) {
			int err = le16_to_cpu(block->len) == reader->len ?
					  reader->read(server, block) : -EUCLEAN;

			if (err == -EUCLEAN)
				return store_damaged(store, reader->damage);
			if (err)
				return log_error(-err, "cannot take up what %s holds: %s",
						 store->path, strerror(-err));
			count++;
		}
	}
	if (count != le32_to_cpu(store->state->blocks))
		return store_damaged(store, "a block is of no known type");
	return 0;
}

/* All that is left of fencing the old connections: their queue pairs and locks died with them. */
static void finish_writes(struct server *server)
{
	const struct yonder_store_redo *redo;

	store_for_each_block(redo, server->store, YONDER_STORE_REDO) {
		server->replays += redo_replay(server, redo);
		store_block_free(server->store, &redo->block);
	}
}

static void free_leftovers(struct server *server)
{
	const struct yonder_store_segment *segment;
	const struct yonder_store_object *object;
	struct store *store = server->store;

	store_for_each_block(segment, store, YONDER_STORE_SEGMENT)
		if (le32_to_cpu(segment->state) == YONDER_SEGMENT_FILLING)
			segment_erase(server, segment);
	store_for_each_block(object, store, YONDER_STORE_OBJECT)
		if (home_find(server, le64_to_cpu(object->object.id))->record != object)
			store_block_free(store, &object->block);
}

/* So that no host takes what it remembers of that lost time for something current. */
static void leap_ahead(struct home *home)
{
	struct yonder_store_object record = *home->record;

	le64_add(&record.last_serial, STALE_LEAP);
	le64_add(&record.table_version, STALE_LEAP);
	le64_add(is_region(home) ? &record.object.owner_epoch : &record.object.epoch, STALE_LEAP);
	if (is_region(home))
		record.object.writes = (struct yonder_wire_writes){
			.latest = record.object.owner_epoch,
			.by_another = record.object.owner_epoch,
		};
	home_write(home, &record);
}

static void resume_object(struct object *object)
{
	struct home *home = object->home;
	struct segment *segment;

	if (home && !home->record->committed) {
		object_destroy(object);
		return;
	}
	if (home)
		table_resume(home);
	if (home && object->server->store->stale)
		leap_ahead(home);
	idmap_for_each(segment, &object->segments) {
		segment_record_generation(segment);
		segment_bitmap_changed(segment);
		/* Nothing says which were in doubt. */
		segment_doubt(segment);
	}
}

int server_restore(struct server *server)
{
	struct store *store = server->store;
	struct object *object;
	int err = read_store(server);

	if (err)
		return err;
	err = store_begin(store);
	if (err)
		return err;
	finish_writes(server);
	dax_clients_resume(server);
	free_leftovers(server);
	err = migrations_resume(server);
	if (err)
		return err;
	idmap_for_each_reverse(object, &server->objects)
		resume_object(object);

	if (store->stale)
		log_line("serving %s though it is stale: check the indexes that it holds",
			 store->path);
	if (store->fresh && store_lasts(store))
		log_line("%s holds nothing yet", store->path);
	else if (store_lasts(store))
		log_line("%s holds %s of %u objects; finished %llu writes", store->path,
			 text_size(server_used_bytes(server)).text, server->objects.count,
			 server->replays);
	return 0;
}
