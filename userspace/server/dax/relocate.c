// SPDX-License-Identifier: GPL-2.0-only
/*
 * Getting a segment away from a silent host that has it mapped for writing, before the
 * region's next owner epoch begins: its bytes are copied to other memory of this store,
 * and the old memory is held back. Every host of the new epoch has to ask for keys first,
 * so none has the old one.
 */

#include <linux/sizes.h>

#include "dax/dax.h"

/* Copied at a time, so that a large segment holds up no heartbeat. */
#define COPY_STEP	(8 * SZ_1M)

bool segment_was_relocated(const struct store *store, const struct yonder_store_segment *record)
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

static int switch_memory(struct segment *segment, void *memory, u64 owner_epoch)
{
	const struct yonder_store_segment *old = segment->record;
	struct yonder_store_segment copy = *segment->relocation;
	struct server *server = segment->object->server;
	struct deferred_free *deferred = malloc(sizeof(*deferred));
	struct mr *mr = deferred ? mr_open(server, memory, segment->size, false) : NULL;

	if (!mr) {
		free(deferred);
		return -ENOMEM;
	}
	job_pool_halt_in(&server->job_pool, segment->memory, segment->size);
	mr_revoke(server, segment->mr, segment->object->id);
	copy.label = old->label;
	copy.state = old->state;
	copy.owner_epoch = cpu_to_le64(owner_epoch);
	copy.generation = generation_of(mr);
	store_write(server->store, segment->relocation, &copy);
	segment_set_state(segment, YONDER_SEGMENT_FILLING);

	/* A worker may still be in the old memory when its last mark goes. */
	segment_free_deferred(segment, deferred);

	segment->record = segment->relocation;
	segment->relocation = NULL;
	segment->memory = memory;
	segment->mr = mr;
	segment_publish(segment);
	return 0;
}

/* -EAGAIN until it is done. */
static int relocate_step(struct segment *segment, u64 owner_epoch)
{
	struct server *server = segment->object->server;
	void *memory;
	u32 step;

	if (!segment->relocation) {
		if (segment_record_new(server, &segment->record->label, segment->size,
				       &segment->relocation))
			return room_is_coming(server, segment->size) ? -EAGAIN : -ENOSPC;
		segment->copied = 0;
	}
	memory = server->store->data + le64_to_cpu(segment->relocation->offset);
	step = min_t(u32, segment->size - segment->copied, COPY_STEP);
	if (store_data_fill(server->store, memory + segment->copied, step))
		return -ENOSPC;
	memcpy(memory + segment->copied, segment->memory + segment->copied, step);
	segment->copied += step;
	if (segment->copied == segment->size)
		return switch_memory(segment, memory, owner_epoch) ? -ENOSPC : 0;
	server_wake_at(server, server->now);
	return -EAGAIN;
}

static int relocate(struct request *req, struct segment *segment, u64 owner_epoch)
{
	u64 writers = le64_to_cpu(segment->record->writers);
	const char *name = segment->record->label.name;
	struct server *server = req->server;
	const char *host = server->dax_clients[__ffs(writers)]->host;
	int err;

	/* One that is connected is about to let go, or to be fenced. */
	for (; writers; writers &= writers - 1)
		if (dax_client_is_connected(server, __ffs(writers)))
			return refuse(req, EAGAIN, "%s still has '%s' mapped", host, name);

	err = relocate_step(segment, owner_epoch);
	if (err == -EAGAIN)
		return refuse(req, EAGAIN, "'%s' is being moved out of reach of %s", name, host);
	if (!err) {
		log_line("moved %s of '%s' out of reach of %s", text_size(segment->size).text, name,
			 host);
		return 0;
	}
	segment_cancel_relocation(segment);
	log_limited("no room to move '%s' out of reach of %s", name, host);
	return refuse(req, ENOSPC, "there is no room to move '%s' out of reach of %s", name, host);
}

int dax_begin_owner_epoch(struct request *req, struct object *object, u64 owner_epoch)
{
	struct segment *segment;
	int err;

	if (!req->server->store->kind->shared)
		return 0;
	idmap_for_each(segment, &object->segments) {
		if (segment->unit || segment_state(segment) == YONDER_SEGMENT_FILLING ||
		    segment_is_frozen(segment) ||
		    owner_epoch <= le64_to_cpu(segment->record->owner_epoch))
			continue;
		if (segment->record->writers) {
			err = relocate(req, segment, owner_epoch);
			if (err)
				return err;
		} else {
			segment_cancel_relocation(segment);
			segment_set(segment, owner_epoch, cpu_to_le64(owner_epoch));
		}
	}
	if (!mrs_are_revoked(req->server, object->id))
		return refuse(req, EAGAIN, "old keys are still being revoked");
	return 0;
}
