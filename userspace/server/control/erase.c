// SPDX-License-Identifier: GPL-2.0-only
/*
 * Giving the memory of segments back to the store. Wiping it takes time for every
 * page, so the memory workqueue does that, behind the closing of the segment's window.
 * Until then the memory stays allocated, and its label stays in the store as FILLING:
 * a restart finishes the job, and never takes what it held for zeros.
 */

#include "control.h"

struct erasure {
	struct work work;
	const struct yonder_store_segment *record;
	u64 offset;
	u32 size;
};

static void erasure_run(struct server *server, struct work *work)
{
	struct erasure *erasure = container_of(work, struct erasure, work);

	store_data_wipe(server->store, erasure->offset, erasure->size);
}

static void release(struct server *server, const struct erasure *erasure)
{
	store_data_free(server->store, erasure->offset, erasure->size);
	store_block_free(server->store, &erasure->record->block);
}

static void erasure_end(struct server *server, struct work *work)
{
	struct erasure *erasure = container_of(work, struct erasure, work);

	release(server, erasure);
	server->erasing -= erasure->size;
	free(erasure);
}

void segment_erase(struct server *server, const struct yonder_store_segment *record)
{
	struct workqueue *queue = &server->workqueues[WORKQUEUE_MEMORY];
	struct erasure *erasure, spare;

	/* It is held back, and erased when its last mark goes. */
	if (segment_marks(record))
		return;

	erasure = malloc(sizeof(*erasure));
	if (!erasure)
		erasure = &spare;
	erasure->record = record;
	erasure->offset = le64_to_cpu(record->offset);
	erasure->size = le32_to_cpu(record->label.size);
	if (erasure == &spare) {
		workqueue_flush(queue);
		erasure_run(server, &spare.work);
		release(server, &spare);
		return;
	}
	server->erasing += erasure->size;
	work_init(&erasure->work, erasure_run, erasure_end);
	work_queue(queue, &erasure->work, WORK_ORDINARY);
}

u64 server_used_bytes(const struct server *server)
{
	return store_used_bytes(server->store) - server->erasing;
}

int await_erasures(struct request *req)
{
	return req->server->erasing && !req->late ? -EINPROGRESS : 0;
}
