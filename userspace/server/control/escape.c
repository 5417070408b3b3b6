// SPDX-License-Identifier: GPL-2.0-only
/*
 * Getting a segment away from a silent host that has it mapped for writing, before
 * the region's next turn begins: its bytes are copied to other memory of this store,
 * and the old memory is held back. Every host of the new turn has to ask for keys
 * first, so none has the old one.
 */

#include <linux/sizes.h>

#include "control.h"
#include "move.h"

/* Copied at a time, so that a large segment holds up no heartbeat. */
#define COPY_STEP	(8 * SZ_1M)

/* A restart can find both copies in use. That of the later turn counts. */
bool segment_has_escaped(const struct store *store, const struct yonder_store_segment *record)
{
	const struct yonder_store_segment *other;

	if (!record->writers)
		return false;
	store_for_each_block(other, store, YONDER_STORE_SEGMENT) {
		if (le32_to_cpu(other->state) != YONDER_SEGMENT_FILLING &&
		    other->label.object == record->label.object &&
		    other->label.serial == record->label.serial &&
		    le64_to_cpu(other->owner_epoch) > le64_to_cpu(record->owner_epoch))
			return true;
	}
	return false;
}

void escape_cancel(struct segment *segment)
{
	if (segment->refuge)
		segment_erase(segment->object->server, segment->refuge);
	segment->refuge = NULL;
}

static bool find_refuge(struct segment *segment)
{
	struct store *store = segment->object->server->store;
	struct yonder_store_segment *record;
	u64 offset;

	if (!store_data_alloc(store, segment->size, segment->size, &offset))
		return false;
	record = store_block_new(store, YONDER_STORE_SEGMENT, sizeof(*record), sizeof(*record));
	if (!record) {
		store_data_free(store, offset, segment->size);
		return false;
	}
	record->label = segment->record->label;
	record->offset = cpu_to_le64(offset);
	store_block_keep(store, &record->block);
	segment->refuge = record;
	segment->copied = 0;
	return true;
}

static int move_in(struct segment *segment, void *memory, u64 turn)
{
	const struct yonder_store_segment *old = segment->record;
	struct yonder_store_segment copy = *segment->refuge;
	struct server *server = segment->object->server;
	struct grave *grave = malloc(sizeof(*grave));
	struct window window;

	if (!grave || window_open(server, &window, memory, segment->size, false)) {
		free(grave);
		return -ENOMEM;
	}
	runs_forsake(segment);
	window_revoke(server, &segment->window, segment->object->id);
	copy.label = old->label;
	copy.state = old->state;
	copy.owner_epoch = cpu_to_le64(turn);
	copy.generation = cpu_to_le32(window_generation(&window));
	store_write(server->store, segment->refuge, &copy);
	segment_set_state(segment, YONDER_SEGMENT_FILLING);

	/* A worker may still be in the old memory when its last mark goes. */
	view_bury(segment, grave);

	segment->record = segment->refuge;
	segment->refuge = NULL;
	segment->memory = memory;
	segment->window = window;
	view_add(segment);
	return 0;
}

/* -EAGAIN until it is done. */
static int escape_step(struct segment *segment, u64 turn)
{
	struct server *server = segment->object->server;
	void *memory;
	u32 step;

	if (!segment->refuge && !find_refuge(segment))
		return room_is_coming(server, segment->size) ? -EAGAIN : -ENOSPC;
	memory = server->store->data + le64_to_cpu(segment->refuge->offset);
	step = min_t(u32, segment->size - segment->copied, COPY_STEP);
	if (store_data_fill(server->store, memory + segment->copied, step))
		return -ENOSPC;
	memcpy(memory + segment->copied, segment->memory + segment->copied, step);
	segment->copied += step;
	if (segment->copied == segment->size)
		return move_in(segment, memory, turn) ? -ENOSPC : 0;
	server_wake_at(server, server->now);
	return -EAGAIN;
}

static int escape(struct request *req, struct segment *segment, u64 turn)
{
	u64 writers = le64_to_cpu(segment->record->writers);
	const char *name = segment->record->label.name;
	struct server *server = req->server;
	const char *host = server->mappers[__ffs(writers)]->host;
	int err;

	/* One that is connected is about to let go, or to be fenced. */
	for (; writers; writers &= writers - 1)
		if (mapper_is_connected(server, __ffs(writers)))
			return refuse(req, EAGAIN, "%s still has '%s' mapped", host, name);

	err = escape_step(segment, turn);
	if (err == -EAGAIN)
		return refuse(req, EAGAIN, "'%s' is being moved out of reach of %s", name, host);
	if (!err) {
		log_line("moved %s of '%s' out of reach of %s", text_size(segment->size).text, name,
			 host);
		return 0;
	}
	escape_cancel(segment);
	log_limited("no room to move '%s' out of reach of %s", name, host);
	return refuse(req, ENOSPC, "there is no room to move '%s' out of reach of %s", name, host);
}

/* A host that has the region open in @turn is about to get keys. */
int segments_begin_turn(struct request *req, struct object *object, u64 turn)
{
	struct segment *segment;
	int err;

	if (!req->server->store->kind->shared)
		return 0;
	idmap_for_each(segment, &object->segments) {
		if (segment->unit || segment_state(segment) == YONDER_SEGMENT_FILLING ||
		    segment_is_frozen(segment) || turn <= le64_to_cpu(segment->record->owner_epoch))
			continue;
		if (segment->record->writers) {
			err = escape(req, segment, turn);
			if (err)
				return err;
		} else {
			escape_cancel(segment);
			segment_set(segment, owner_epoch, cpu_to_le64(turn));
		}
	}
	if (!windows_are_revoked(req->server, object->id))
		return refuse(req, EAGAIN, "old keys are still being revoked");
	return 0;
}
