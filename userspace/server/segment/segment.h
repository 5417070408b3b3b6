/* SPDX-License-Identifier: GPL-2.0-only */
/* The segments that lie on this server, and the objects that they belong to. */
#ifndef _YONDERD_SEGMENT_H
#define _YONDERD_SEGMENT_H

#include "session/request.h"

/* What this server has of an object: its home, some segments, or both. */
struct object {
	struct server *server;
	u64 id;
	struct home *home;
	struct idmap segments;		/* by number, and then by serial */
	u64 epoch;			/* of an index: the latest repair that it has heard of */
	u64 reserve;			/* its write log's part of the server's reserves */
	bool spending;			/* its nodes may now use @reserve */
};

/* The record of memory that has no segment any more, but that a worker may still be in. */
struct deferred_free {
	struct list_head node;
	const struct yonder_store_segment *record;
	u64 last_published;
};

struct segment {
	struct deferred_free deferred;	/* must come first */
	struct object *object;
	const struct yonder_store_segment *record;
	void *memory;
	u32 size;
	u32 unit;			/* of allocation; zero in a region */
	struct mr *mr;			/* NULL while it is frozen and has no new key yet */
	struct extent_map map;
	u64 last_published;		/* the sequence number of the last snapshot with it */

	u64 coordinator;		/* the connection that is to settle it, or zero */
	struct list_head doubt;		/* in server->doubts */
	u64 ask_at;			/* when to ask its home */
	u32 asked;			/* how often that has been in vain */

	u64 freezer;			/* the connection that is copying it away, or zero */
	bool may_thaw;			/* its home was asked after the freezer had gone */

	const struct yonder_store_segment *relocation;	/* its target in dax/relocate.c */
	u32 copied;			/* bytes, to @relocation */
};

/* Visits each segment of each object. The body must not add or remove any, or break. */
#define for_each_segment(pos, server)							\
	for (u32 pos##_in = 0; pos##_in < (server)->objects.count; pos##_in++)		\
		idmap_for_each(pos, &((struct object *)					\
				      (server)->objects.slots[pos##_in].item)->segments)

#define segment_set(segment, field, value) \
	store_set((segment)->object->server->store, (segment)->record, field, value)

static inline __le32 generation_of(const struct mr *mr)
{
	return cpu_to_le32(mr_addr(mr) >> YONDER_WIRE_GENERATION_SHIFT);
}

static inline void segment_record_generation(struct segment *segment)
{
	segment_set(segment, generation, generation_of(segment->mr));
}

static inline enum yonder_store_segment_state segment_state(const struct segment *segment)
{
	return le32_to_cpu(segment->record->state);
}

static inline void segment_set_state(struct segment *segment, enum yonder_store_segment_state state)
{
	segment_set(segment, state, cpu_to_le32(state));
}

static inline bool segment_is_frozen(const struct segment *segment)
{
	return segment->record->frozen;
}

/* A bit for the slot of each dax client that may reach the memory. */
static inline u64 segment_marks(const struct yonder_store_segment *record)
{
	return le64_to_cpu(record->readers | record->writers);
}

static inline bool segment_size_ok(u32 size)
{
	return size && size <= YONDER_WIRE_SEGMENT_MAX && !(size % YONDER_WIRE_SEGMENT_ALIGN);
}

static inline struct object *object_find(const struct server *server, __le64 id)
{
	return idmap_find(&server->objects, le64_to_cpu(id));
}

/* segment.c */

bool name_is_valid(const char name[YONDER_WIRE_NAME_SIZE]);
bool node_size_ok(u32 size);

/* Why no segment can have @label, or NULL. */
const char *label_fault(const struct yonder_wire_label *label);

/* Find the object, or add an empty one. NULL without memory. */
struct object *object_get(struct server *server, u64 id);

/* Free the object if it has neither a home nor a segment here. */
void object_prune(struct object *object);

/* An object's latest segment of that number, if it is ready for use; or NULL. */
struct segment *segment_find(const struct object *object, u32 nr);
struct segment *segment_lookup(const struct server *server, __le64 id, __le32 nr);

/* The segment of that number and serial, in any state; or NULL. */
struct segment *segment_find_exact(const struct server *server, __le64 id, __le32 nr,
				   __le64 serial);
u64 segment_allocated(const struct segment *segment);

/* The free memory that a segment with @label may take. */
u64 segment_room(const struct server *server, const struct yonder_wire_label *label);

/* Take memory, and store a FILLING record for it with @label. -ENOSPC or -ENOMEM. */
int segment_record_new(struct server *server, const struct yonder_wire_label *label, u32 least,
		       const struct yonder_store_segment **out);

/* Serve a SEGMENT_CREATE that has been admitted. @segment is what an earlier attempt made. */
int segment_create(struct request *req, struct segment *segment);

/* Take up a segment that the store holds, and whose label has no fault. */
int segment_restore(struct server *server, const struct yonder_store_segment *record);

/* The home has @segment in its table, so it is in doubt no longer. */
void segment_keep(struct segment *segment);

/* Erase the target of the segment's relocation, if it has one. */
void segment_cancel_relocation(struct segment *segment);

/* Destroy @segment, and have its memory erased. The caller then calls object_prune(). */
void segment_destroy(struct segment *segment);

/* Add the segment's key to the reply, which has room. -EAGAIN while it is being registered. */
int segment_reply_key(struct request *req, const struct segment *segment);

/* Reply with a page of the keys of @object's segments, from number @first. */
int segments_reply_keys(struct request *req, struct object *object, u32 first);
request_handler serve_segment_settle;

/* alloc.c */

/* Store the bitmap's checksum, which is void while that is being changed. */
void segment_bitmap_changed(struct segment *segment);
request_handler serve_alloc, serve_free, serve_bitmap, serve_segment_mark;

/* doubt.c */

/* Whether @segment is an index's, is settled, and has nothing allocated. */
bool segment_is_empty(const struct segment *segment);

/* Have the home asked whether @segment is needed: after @delay, at once, or if it stays empty. */
void segment_ask_in(struct segment *segment, u64 delay);
void segment_doubt(struct segment *segment);
void segment_doubt_if_empty(struct segment *segment);

/* Memory is short, so ask about empty segments now. Returns whether any may come free. */
bool doubts_hurry(struct server *server);

/* Put in doubt what a session that has ended was making, moving or dropping. */
void segments_disconnect(struct session *session);

/* freeze.c */

/* Put a frozen segment back in use. False if it cannot be yet. */
bool segment_thaw(struct segment *segment);
request_handler serve_segment_claim, serve_segment_freeze;

/* replay.c */

/* The segment that the record in a redo slot is for, or NULL. */
struct segment *redo_target(const struct server *server, const struct yonder_redo *redo);

/* Apply and clear the whole records in @block, which nothing writes any more. Returns how many. */
u32 redo_replay(struct server *server, const struct yonder_store_redo *block);

/* publish.c */

/* Let workers into the segment, or keep out those that have yet to enter. */
void segment_publish(struct segment *segment);
void segment_unpublish(struct segment *segment);

/* Whether a worker may still be in a segment that has been unpublished. */
bool segment_has_readers(const struct segment *segment);

/* Erase the segment's present record, and free @deferred, as soon as no worker can be in it. */
void segment_free_deferred(struct segment *segment, struct deferred_free *deferred);
bool record_is_deferred(const struct server *server, const struct yonder_store_segment *record);
void publish_poll(struct server *server);
void publish_exit(struct server *server);

/* erase.c */

/* Wipe the memory of a record that is FILLING, and free both. Close its MR first. */
void segment_erase(struct server *server, const struct yonder_store_segment *record);

/* How much of the store is in use, less what is about to be free. */
u64 server_used_bytes(const struct server *server);

/* Whether some memory is about to be free, and the store will then have @size bytes to spare. */
bool room_is_coming(const struct server *server, u64 size);

/* What a request that destroyed segments returns: it waits a while for their memory to go back. */
int await_erasures(struct request *req);

#endif /* _YONDERD_SEGMENT_H */
