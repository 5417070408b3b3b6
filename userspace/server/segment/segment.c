// SPDX-License-Identifier: GPL-2.0-only

#include "segment/segment.h"

#define SERIAL_BITS	47

static u64 segment_id(u32 nr, u64 serial)
{
	return (u64)nr << SERIAL_BITS | serial;
}

static u64 label_id(const struct yonder_wire_label *label)
{
	return segment_id(le32_to_cpu(label->nr), le64_to_cpu(label->serial));
}

static bool numbers_ok(__le32 nr, __le64 serial)
{
	return le32_to_cpu(nr) < YONDER_WIRE_SEGMENTS_MAX && serial &&
	       !(le64_to_cpu(serial) >> SERIAL_BITS);
}

bool name_is_valid(const char name[YONDER_WIRE_NAME_SIZE])
{
	size_t len = strnlen(name, YONDER_WIRE_NAME_SIZE);

	if (!len || len > YONDER_NAME_MAX || name[0] == '.' || name[0] == '-')
		return false;
	return strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-") ==
	       len;
}

bool node_size_ok(u32 size)
{
	return is_power_of_2(size) && size >= 64 && size <= YONDER_WIRE_SEGMENT_ALIGN;
}

struct object *object_get(struct server *server, u64 id)
{
	struct object *object = idmap_find(&server->objects, id);

	if (object)
		return object;
	object = calloc(1, sizeof(*object));
	if (!object || !idmap_add(&server->objects, id, object)) {
		free(object);
		return NULL;
	}
	object->server = server;
	object->id = id;
	return object;
}

void object_prune(struct object *object)
{
	if (object->home || object->segments.count)
		return;
	idmap_remove(&object->server->objects, object->id);
	free(object);
}

/* The home gives a number out again only when it is done with it, so the latest counts. */
struct segment *segment_find(const struct object *object, u32 nr)
{
	struct segment *segment;
	u32 rank;

	if (nr >= YONDER_WIRE_SEGMENTS_MAX)
		return NULL;
	rank = idmap_rank(&object->segments, segment_id(nr + 1, 0));
	segment = rank ? object->segments.slots[rank - 1].item : NULL;
	if (!segment || le32_to_cpu(segment->record->label.nr) != nr ||
	    segment_state(segment) == YONDER_SEGMENT_FILLING)
		return NULL;
	return segment;
}

struct segment *segment_find_exact(const struct server *server, __le64 id, __le32 nr, __le64 serial)
{
	struct object *object = object_find(server, id);

	if (!object || !numbers_ok(nr, serial))
		return NULL;
	return idmap_find(&object->segments, segment_id(le32_to_cpu(nr), le64_to_cpu(serial)));
}

struct segment *segment_lookup(const struct server *server, __le64 id, __le32 nr)
{
	struct object *object = object_find(server, id);

	return object ? segment_find(object, le32_to_cpu(nr)) : NULL;
}

u64 segment_allocated(const struct segment *segment)
{
	return segment->unit ? (u64)segment->map.used * segment->unit : segment->size;
}

void segment_keep(struct segment *segment)
{
	if (segment_state(segment) == YONDER_SEGMENT_SEALED)
		return;
	segment_set_state(segment, YONDER_SEGMENT_KEPT);
	if (segment_is_frozen(segment))
		return;
	list_del_init(&segment->doubt);
	segment_doubt_if_empty(segment);
}

void segment_cancel_relocation(struct segment *segment)
{
	if (segment->relocation)
		segment_erase(segment->object->server, segment->relocation);
	segment->relocation = NULL;
}

static_assert(!offsetof(struct segment, deferred), "freeing @deferred frees the segment");

void segment_destroy(struct segment *segment)
{
	struct server *server = segment->object->server;

	job_pool_halt_in(&server->job_pool, segment->memory, segment->size);
	if (segment->mr)
		mr_close(server, segment->mr, WORK_ORDINARY);
	segment_set_state(segment, YONDER_SEGMENT_FILLING);
	idmap_remove(&segment->object->segments, label_id(&segment->record->label));
	list_del(&segment->doubt);
	segment_cancel_relocation(segment);
	segment_free_deferred(segment, &segment->deferred);
}

static u32 label_unit(const struct yonder_wire_label *label)
{
	if (le32_to_cpu(label->space) == YONDER_WIRE_NODES)
		return le32_to_cpu(label->node_size);
	return le32_to_cpu(label->space) == YONDER_WIRE_VALUES ? YONDER_WIRE_VALUE_UNIT : 0;
}

static u32 least_size(const struct yonder_wire_label *label)
{
	return ALIGN(max(le32_to_cpu(label->min_size), 1U), YONDER_WIRE_SEGMENT_ALIGN);
}

const char *label_fault(const struct yonder_wire_label *label)
{
	u32 size = le32_to_cpu(label->size), space = le32_to_cpu(label->space);

	if (!label->object || !numbers_ok(label->nr, label->serial))
		return "its numbers are out of range";
	if (!name_is_valid(label->name) || !label->home.id || !wire_string_ok(label->home.addr))
		return "it names no object or no home";
	if (!segment_size_ok(size) || le32_to_cpu(label->min_size) > size)
		return "its size is not supported";
	if (space > YONDER_WIRE_BYTES)
		return "its space is unknown";
	if (space == YONDER_WIRE_NODES && (!node_size_ok(label_unit(label)) ||
					   size / label_unit(label) > YONDER_WIRE_SEGMENT_NODES))
		return "its nodes are too many, or of the wrong size";
	return NULL;
}

static size_t record_size(const struct yonder_wire_label *label, u32 size)
{
	u32 unit = label_unit(label);

	return sizeof(struct yonder_store_segment) + extent_map_bytes(unit ? size / unit : 0);
}

/* Make a segment of a record in the store. NULL without memory. */
static struct segment *segment_adopt(struct server *server,
				     const struct yonder_store_segment *record)
{
	struct object *object = object_get(server, le64_to_cpu(record->label.object));
	struct segment *segment = object ? malloc(sizeof(*segment)) : NULL;

	if (!segment || !idmap_add(&object->segments, label_id(&record->label), segment))
		goto free_segment;
	*segment = (struct segment){
		.object = object,
		.record = record,
		.memory = server->store->data + le64_to_cpu(record->offset),
		.size = le32_to_cpu(record->label.size),
		.unit = label_unit(&record->label),
	};
	extent_map_init(&segment->map, (__le64 *)record->bitmap,
			segment->unit ? segment->size / segment->unit : 0);
	INIT_LIST_HEAD(&segment->doubt);
	segment->mr = mr_open(server, segment->memory, segment->size,
			      segment_state(segment) == YONDER_SEGMENT_FILLING);
	if (segment->mr)
		return segment;
	idmap_remove(&object->segments, label_id(&record->label));
free_segment:
	free(segment);
	if (object)
		object_prune(object);
	return NULL;
}

u64 segment_room(const struct server *server, const struct yonder_wire_label *label)
{
	const struct object *object = object_find(server, label->object);
	bool spends = object && object->spending && le32_to_cpu(label->space) == YONDER_WIRE_NODES;

	return server_room(server, spends ? object->reserve : 0);
}

int segment_record_new(struct server *server, const struct yonder_wire_label *label, u32 least,
		       const struct yonder_store_segment **out)
{
	struct object *object = object_find(server, label->object);
	struct store *store = server->store;
	struct yonder_store_segment *record;
	u64 offset;
	u32 size;

	size = min_t(u64, le32_to_cpu(label->size), segment_room(server, label));
	size = store_data_alloc(store, least, size, &offset);
	if (!size)
		return -ENOSPC;
	record = store_block_new(store, YONDER_STORE_SEGMENT, sizeof(*record),
				 record_size(label, size));
	if (!record) {
		store_data_free(store, offset, size);
		return -ENOMEM;
	}
	record->label = *label;
	record->label.size = cpu_to_le32(size);
	record->offset = cpu_to_le64(offset);
	record->epoch = cpu_to_le64(object ? object->epoch : 0);
	store_block_keep(store, &record->block);
	*out = record;
	return 0;
}

static bool bitmap_is_sound(const struct segment *segment)
{
	const struct extent_map *map = &segment->map;

	if (map->units % 64 && le64_to_cpu(map->bits[map->units / 64]) >> (map->units % 64))
		return false;
	return segment->record->changing || le64_to_cpu(segment->record->bitmap_sum) == map->sum;
}

int segment_restore(struct server *server, const struct yonder_store_segment *record)
{
	const struct yonder_wire_label *label = &record->label;
	struct segment *segment;

	if (record_size(label, le32_to_cpu(label->size)) > store_block_size(&record->block) ||
	    segment_find_exact(server, label->object, label->nr, label->serial))
		return -EUCLEAN;
	segment = segment_adopt(server, record);
	if (!segment)
		return -ENOMEM;
	segment->object->epoch = max(segment->object->epoch, le64_to_cpu(record->epoch));
	return bitmap_is_sound(segment) ? 0 : -EUCLEAN;
}

/* The server lends enough for @size more, but its host has not come up with that. */
static int refuse_memory(struct request *req, u64 size, const char *what, int err)
{
	const struct store *store = req->server->store;

	if (!store_is_starved(store, size)) {
		log_limited("cannot %s %s: %s", what, text_size(size).text, strerror(-err));
		return refuse(req, ENOMEM, "the server cannot %s memory: %s", what, strerror(-err));
	}
	log_limited("cannot grow %s: its filesystem is full", store->path);
	return refuse(req, ENOMEM, "the filesystem of its store is full: %.100s", store->path);
}

static int segment_new(struct request *req, struct segment **out)
{
	const struct yonder_wire_label *label = req->body;
	const struct yonder_store_segment *record;
	struct server *server = req->server;
	int err = segment_record_new(server, label, least_size(label), &record);

	if (!err) {
		*out = segment_adopt(server, record);
		if (*out) {
			(*out)->coordinator = req->session->id;
			return 0;
		}
		segment_erase(server, record);
	}
	if (err != -ENOSPC)
		return refuse_memory(req, least_size(label), "get", err);
	if (room_is_coming(server, least_size(label)) || (!req->late && doubts_hurry(server)))
		return -EINPROGRESS;
	return refuse(req, ENOSPC, "the server has %s free, and %s is needed in one piece",
		      text_size(segment_room(server, label)).text,
		      text_size(least_size(label)).text);
}

int segment_reply_key(struct request *req, const struct segment *segment)
{
	const struct yonder_wire_label *label = &segment->record->label;
	struct yonder_wire_key *key;
	u32 rkey;
	int err;

	err = mr_rkey(req->server, segment->mr, req->session->device, &rkey);
	if (err == -EAGAIN)
		return refuse(req, EAGAIN, "the server is still registering its memory");
	if (err)
		return refuse_memory(req, segment->size, "register", err);

	key = reply_add(req, sizeof(*key));
	*key = (struct yonder_wire_key){
		.serial = label->serial,
		.addr = cpu_to_le64(mr_addr(segment->mr)),
		.nr = label->nr,
		.size = label->size,
		.rkey = cpu_to_le32(rkey),
		.space = label->space,
	};
	return 0;
}

int segment_create(struct request *req, struct segment *segment)
{
	int err = segment ? 0 : segment_new(req, &segment);
	struct object *object;

	if (err)
		return err;
	object = segment->object;
	err = segment_reply_key(req, segment);
	if (err == -EAGAIN)
		return -EINPROGRESS;
	if (err) {
		segment_destroy(segment);
		object_prune(object);
		return err;
	}
	segment_record_generation(segment);
	segment_set_state(segment, YONDER_SEGMENT_NEW);
	segment_publish(segment);
	return 0;
}

int serve_segment_settle(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	u32 fate = le32_to_cpu(verdict->fate);
	struct segment *segment;
	struct object *object;

	segment = segment_find_exact(req->server, verdict->object, verdict->nr, verdict->serial);
	if (fate > YONDER_WIRE_ASK)
		return refuse(req, EINVAL, "there is no fate %u", fate);
	/* Its sender has stopped waiting, and nobody would know of a segment that came later. */
	if (fate == YONDER_WIRE_DESTROY || fate == YONDER_WIRE_ASK) {
		requests_withdraw_create(req->session, verdict);
		if (segment && segment_state(segment) == YONDER_SEGMENT_FILLING)
			fate = YONDER_WIRE_DESTROY;
	}
	if (!segment && fate == YONDER_WIRE_DESTROY)
		return 0;
	if (!segment ||
	    (segment_state(segment) == YONDER_SEGMENT_FILLING && fate != YONDER_WIRE_DESTROY))
		return refuse(req, ENOENT, "there is no such segment");

	object = segment->object;
	segment->coordinator = fate == YONDER_WIRE_DOUBT ? req->session->id : 0;
	if (fate == YONDER_WIRE_ASK && segment->freezer == req->session->id)
		segment->freezer = 0;
	if (fate == YONDER_WIRE_KEEP)
		segment_keep(segment);
	else if (fate == YONDER_WIRE_ASK)
		segment_doubt(segment);
	else if (fate == YONDER_WIRE_DESTROY)
		segment_destroy(segment);
	object_prune(object);
	return 0;
}

int segments_reply_keys(struct request *req, struct object *object, u32 first)
{
	struct segment *segment;

	idmap_for_each_from(segment, &object->segments, segment_id(first, 0)) {
		bool moving = segment->freezer || segment_is_frozen(segment);
		u32 nr = le32_to_cpu(segment->record->label.nr);
		int err;

		if (segment != segment_find(object, nr))
			continue;
		if (moving && nr == first)
			return refuse(req, EAGAIN, "the segment is being moved");
		if (moving)
			continue;
		err = segment_reply_key(req, segment);
		if (err || !reply_has_room(req, sizeof(struct yonder_wire_key)))
			return err;
	}
	return 0;
}
