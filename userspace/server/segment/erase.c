// SPDX-License-Identifier: GPL-2.0-only
/*
 * Giving the memory of segments back to the store. Wiping it takes time for every
 * page, so the memory workqueue does that, once verbs have lost the segment's MR.
 * Until then the memory stays allocated, and its label stays in the store as FILLING:
 * a restart finishes the job, and never takes what it held for zeros.
 */

#include "segment/segment.h"

struct erasure {
	struct work work;
	const struct yonder_store_segment *record;
	u64 offset;
	u32 size;
};

static void erasure_work(struct server *server, struct work *work)
{
	struct erasure *erasure = container_of(work, struct erasure, work);

	store_data_wipe(server->store, erasure->offset, erasure->size);
}

static void erasure_done(struct server *server, struct work *work)
{
	struct erasure *erasure = container_of(work, struct erasure, work);

	store_data_free(server->store, erasure->offset, erasure->size);
	store_block_free(server->store, &erasure->record->block);
	server->erasing -= erasure->size;
	free(erasure);
}

void segment_erase(struct server *server, const struct yonder_store_segment *record)
{
	struct erasure *erasure;

	/* It is held back, and erased when its last mark goes. */
	if (segment_marks(record))
		return;

	erasure = malloc(sizeof(*erasure));
	if (!erasure) {
		log_limited("out of memory: %s of the store stay in use until a restart",
			    text_size(le32_to_cpu(record->label.size)).text);
		return;
	}
	erasure->record = record;
	erasure->offset = le64_to_cpu(record->offset);
	erasure->size = le32_to_cpu(record->label.size);
	server->erasing += erasure->size;
	work_init(&erasure->work, erasure_work, erasure_done);
	mr_queue_after(server, server->store->data + erasure->offset, &erasure->work);
}

/* What waits only for this server's own threads, and not for a dax client or a stuck device. */
static u64 bytes_coming_free(const struct server *server)
{
	u64 bytes = server->erasing - mrs_stuck_bytes(server);
	struct deferred_free *deferred;

	list_for_each_entry(deferred, &server->deferred, node)
		if (!segment_marks(deferred->record))
			bytes += le32_to_cpu(deferred->record->label.size);
	return bytes;
}

u64 server_used_bytes(const struct server *server)
{
	return store_used_bytes(server->store) - bytes_coming_free(server);
}

bool room_is_coming(const struct server *server, u64 size)
{
	return bytes_coming_free(server) && server_used_bytes(server) + size <= server->store->size;
}

int await_erasures(struct request *req)
{
	return !req->late && room_is_coming(req->server, 0) ? -EINPROGRESS : 0;
}
