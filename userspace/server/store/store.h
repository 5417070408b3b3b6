/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The memory that a server lends, laid out as <yonder/store.h> says.
 *
 * A store that held something is only read until store_begin(), so that one that
 * is refused stays as it was. After store_end() it ignores all changes, so that
 * the server can take its own structures down and leave what they describe.
 */
#ifndef _YONDERD_STORE_H
#define _YONDERD_STORE_H

#include <limits.h>
#include <stddef.h>
#include <yonder/store.h>

#include "common/text.h"
#include "util/extent.h"

struct store;

/**
 * struct store_kind - where a store's memory comes from
 * @name: as in --store
 * @argument: what follows it there, if anything does. Such a store outlasts its
 *	server.
 * @shared: clients can map it too
 * @transparent_huge: the kernel can put huge pages behind it, if it is asked
 * @open: Find and lock it. Set @fresh, or copy its super block to @super.
 * @map: Set @base to @span bytes. Fails quietly.
 * @load: Bring in its contents, if mapping may not have, and check them.
 * @provide: Make ready to lend @size, from the first @reach bytes of the data
 *	zone, or say why not.
 * @room: How much more its filesystem could hold.
 * @fill: Have zeroed pages behind part of a segment.
 * @wipe: Zero units of the data zone, giving their pages back if it can.
 * @trim: Those units are free now. Give back the pages that they shared with others.
 * @begin: It is about to be served.
 * @sync_members: Make the member list outlast a power cut.
 * @save: It has been served, and is at rest.
 * @unload: No server has it. Save it, and have store_close() free its memory.
 * @close: It has been served, and is about to be unmapped.
 *
 * Only @map, @provide and @wipe are required. Those that do not say otherwise
 * log why they fail.
 */
struct store_kind {
	const char *name;
	const char *argument;
	bool shared;
	bool transparent_huge;
	int (*open)(struct store *store, struct yonder_store_super *super);
	int (*map)(struct store *store);
	int (*load)(struct store *store, const struct yonder_store_super *super);
	int (*provide)(struct store *store, u64 size, u64 reach, struct phrase *why);
	u64 (*room)(const struct store *store);
	int (*fill)(struct store *store, void *memory, size_t len);
	void (*wipe)(struct store *store, u64 offset, size_t len);
	void (*trim)(struct store *store, u64 offset, size_t len);
	int (*begin)(struct store *store);
	int (*sync_members)(struct store *store);
	int (*save)(struct store *store);
	int (*unload)(struct store *store);
	void (*close)(struct store *store);
};

extern const struct store_kind heap_store, huge_store, shm_store, dax_store, file_store,
	backed_store;

struct store_config {
	const struct store_kind *kind;
	const char *argument;
	u64 size;
	bool is_default;		/* nobody chose its name */
	bool serve_stale;
	bool unload;			/* it is opened for store_unload() */
};

struct store {
	const struct store_kind *kind;
	struct store_config config;
	char path[PATH_MAX];
	const char *source;		/* the file that its contents came from */
	int fd;
	int last_fd;			/* see lock.c */
	u64 length;			/* of the file or device */
	u64 fixed_span;			/* zero if unused addresses cost nothing */
	u64 align;			/* of the data zone */

	const char *image_path;		/* of a backed store */
	int image_fd;
	off_t most_saved;		/* how far the best try at saving got */
	bool save_is_stuck;		/* the last try failed, and got no further */

	bool disposable;		/* closing it removes the file at @path */
	bool fresh;			/* it held nothing */
	bool stale;			/* it may lack writes that were acknowledged */
	bool live;
	bool served;

	void *base;			/* byte 0 of the file or device, if that is mapped */
	size_t span;
	u64 data_offset;
	u64 size;
	struct yonder_store_super *super;
	const struct yonder_store_state *state;
	void *blocks;
	void *data;
	struct extent_map block_map;
	struct extent_map data_map;
	struct yonder_store_journal undo;

	/* The member list of the lost store that this replaces, and its page here, or zero. */
	struct yonder_store_members inherited;
	u32 inherited_page;
};

/* Fill in @config's kind and argument from the value of --store. */
bool store_parse(struct store_config *config, const char *text);

/* Opening, beginning and saving log why they fail. A save that has failed may be tried again. */
int store_open(struct store *store, const struct store_config *config);
int store_begin(struct store *store);
int store_save(struct store *store);
void store_end(struct store *store);
void store_close(struct store *store);

/*
 * In place of store_begin(): move a backed store from memory to its image. It logs
 * why it fails, and may be tried again. If nothing is in memory, store_open() has
 * given -ENODATA.
 */
int store_unload(struct store *store);

/* Whether @store outlasts its server. */
static inline bool store_lasts(const struct store *store)
{
	return store->kind->argument;
}

/* Whether stores of @kind are saved to a disk, and so outlast a clean reboot. */
static inline bool store_kind_is_saved(const struct store_kind *kind)
{
	return kind->save || kind->unload;
}

u64 store_server_id(const struct store *store);
u64 store_next_connection(struct store *store);
u64 store_used_bytes(const struct store *store);
u64 store_free_bytes(const struct store *store);

/* Whether its filesystem, which others can fill too, is known to have less than @bytes left. */
bool store_is_starved(const struct store *store, u64 bytes);

/* Lend @size from now on, which may be less than is in use. */
int store_resize(struct store *store, u64 size, struct phrase *why);

/*
 * From @least to @most bytes at *@offset in the data zone. Returns how many, or
 * zero. They are zeros once filled. Name them in a block before filling them, and
 * until they have been freed. Wipe what has been filled before freeing it.
 */
u32 store_data_alloc(struct store *store, u32 least, u32 most, u64 *offset);
int store_data_fill(struct store *store, void *memory, size_t len);
void store_data_free(struct store *store, u64 offset, u32 size);

/* Fill a whole segment, with huge pages if it can. This is slow, and any thread may do it. */
int store_segment_fill(struct store *store, void *memory, size_t len);

/* Zero @size bytes at @offset in the data zone. This is slow, and any thread may do it. */
void store_data_wipe(struct store *store, u64 offset, u32 size);

/* While loading: mark @size bytes at @offset as in use. False unless all are free data. */
bool store_data_claim(struct store *store, u64 offset, u32 size);

/* Logs that the store is refused, and is -EUCLEAN. */
int store_damaged(const struct store *store, const char *what);

/* Order writes to the store: a restart finds none from after this without those before it. */
void store_barrier(void);

/* record.c */

bool store_record_ok(const struct store *store, const void *record, size_t len);

/* Set the checksum of a record in a block that is not kept yet. */
void store_seal(const struct store *store, void *record, size_t len);

void store_patch(struct store *store, const void *record, size_t len, size_t at,
		 const void *bytes, size_t count);

/* Change a whole record, or one field of it: all or nothing. */
#define store_write(store, record, copy) \
	store_patch(store, record, sizeof(*(record)), 0, 1 ? (copy) : (record), sizeof(*(record)))
#define store_set(store, record, field, value)						\
	do {										\
		typeof((record)->field) set_to = (value);				\
											\
		store_patch(store, record, sizeof(*(record)),				\
			    offsetof(typeof(*(record)), field), &set_to, sizeof(set_to)); \
	} while (0)

/* members.c */

/* The pool's member list, or NULL if there is none. It is valid until the next is set. */
const void *store_members(const struct store *store, size_t *len);

/*
 * Replace the member list with @len bytes, at most YONDER_WIRE_BODY_MAX: all or
 * nothing, and however full the store is. Only between store_begin() and store_end().
 */
int store_set_members(struct store *store, const void *list, size_t len);

/* block.c */

/*
 * Zeros behind a struct yonder_store_block, @size bytes or more in all, of which
 * @len are its record; or NULL. Fill it in and keep it before making or freeing
 * another. From then on it survives the server, and its records are read-only.
 */
void *store_block_new(struct store *store, enum yonder_store_type type, size_t len, size_t size);
void store_block_keep(struct store *store, struct yonder_store_block *block);
void store_block_free(struct store *store, const struct yonder_store_block *block);
size_t store_block_size(const struct yonder_store_block *block);

/* The first block of @type, or of any if that is zero, after @prev or from the start; or NULL. */
const void *store_block_next(const struct store *store, const void *prev, u32 type);

/* The body may free blocks, @pos among them. */
#define store_for_each_block(pos, store, type) \
	for (pos = store_block_next(store, NULL, type); pos; \
	     pos = store_block_next(store, pos, type))

#endif /* _YONDERD_STORE_H */
