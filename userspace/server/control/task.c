// SPDX-License-Identifier: GPL-2.0-only
/* Requests to run tasks: checking them, and handing them to jobs. */

#include "control/control.h"
#include "segment/segment.h"

/* After this a request is answered with what has been done, so that a recall can get in. */
#define SLICE_MS	250

/* Of one connection's requests, which leaves slots for its others. */
#define BUSY_MAX	6

static_assert(sizeof(struct yonder_wire_task) <= YONDER_WIRE_BODY_MAX, "a request fits");
static_assert(SLICE_MS + TASK_MS_MAX < YONDER_WIRE_TASK_MS, "a hang is answered in time");
static_assert(YONDER_WIRE_TASK_MS < YONDER_WIRE_ACK_MS, "a recall outlasts a request");
static_assert(YONDER_WIRE_WAITS + BUSY_MAX < YONDER_WIRE_REQUESTS, "a slot stays free");

static const char *request_fault(const struct yonder_wire_task *task)
{
	u32 flags = le32_to_cpu(task->flags), args_len = le32_to_cpu(task->args_len);

	if (!name_is_valid(task->name))
		return "a task's name has A-Z a-z 0-9 . _ -, and starts with neither . nor -";
	if (args_len > sizeof(task->args) || (args_len && task->args[args_len - 1]))
		return "the task's arguments are malformed";
	if (flags & ~(YONDER_WIRE_TASK_WRITES | YONDER_WIRE_TASK_COMBINE) ||
	    le32_to_cpu(task->count) > (flags & YONDER_WIRE_TASK_COMBINE ? 0 : YONDER_WIRE_PIECES))
		return "the request has unknown flags, or too many pieces";
	if (!task->source == !strcmp(task->name, YONDER_WIRE_COPY))
		return "a copy, and no other task, goes between two open regions";
	return NULL;
}

/* The generation shuts out a client that has missed a recall, as it does that client's verbs. */
static int locate(struct request *req, __le64 id, __le32 nr, __le32 generation, __le32 within,
		  u32 len, void **memory)
{
	struct segment *segment = segment_lookup(req->server, id, nr);

	if (!segment || segment->unit)
		return refuse(req, EIO, "it does not have that part of the region");
	if (segment_is_frozen(segment) || generation != generation_of(segment->mr))
		return refuse(req, EKEYREVOKED, "that part of the region has been recalled");
	if (!len || len > YONDER_WIRE_PIECE_MAX || (u64)le32_to_cpu(within) + len > segment->size)
		return refuse(req, EINVAL, "a piece is empty, too long, or not within its segment");
	*memory = segment->memory + le32_to_cpu(within);
	return 0;
}

static int locate_pieces(struct request *req, struct job_piece *found)
{
	const struct yonder_wire_task *task = req->body;
	int err = 0;

	for (u32 i = 0; i < le32_to_cpu(task->count) && !err; i++) {
		const struct yonder_wire_piece *piece = &task->pieces[i];
		u32 len = le32_to_cpu(piece->len);
		void *source = NULL;

		err = locate(req, task->object, task->nr, task->generation, piece->within, len,
			     &found[i].memory);
		if (!err && task->source)
			err = locate(req, task->source, piece->source_nr, piece->source_generation,
				     piece->source_within, len, &source);
		found[i].source = source;
	}
	return err;
}

static int submit(struct request *req, struct job_slot *slot, u32 busy)
{
	const struct yonder_wire_task *task = req->body;
	struct job_pool *pool = &req->server->job_pool;
	struct job_piece pieces[YONDER_WIRE_PIECES];
	const char *fault = request_fault(task);
	int err;

	if (fault)
		return refuse(req, EINVAL, "%s", fault);
	if (slot && (slot->busy || !job_suits(slot->job, task)))
		return refuse(req, EINVAL, "that job is busy, or is for another task");
	if (busy >= BUSY_MAX)
		return refuse(req, EBUSY, "it is running %d tasks for this host already", BUSY_MAX);
	if (task->clock &&
	    !yonder_wire_fresh(le32_to_cpu(task->clock), req->server->now / NSEC_PER_MSEC))
		return refuse(req, EBUSY, "the request has waited too long");
	err = locate_pieces(req, pieces);
	if (err)
		return err;
	err = slot ? 0 : job_pool_add(pool, req->session->id, task, &slot);
	if (err == -EBUSY)
		return refuse(req, EBUSY, "it is running %d tasks already", JOBS_MAX);
	if (err)
		return refuse(req, ENOMEM, "it cannot start a thread: %s", strerror(-err));

	job_submit(slot->job, task, pieces);
	slot->busy = true;
	slot->since = req->server->now;
	list_move_tail(&slot->node, &pool->live);
	return -EINPROGRESS;
}

static int collect(struct request *req, struct job_slot *slot)
{
	const struct yonder_wire_task *task = req->body;
	struct yonder_wire_task_reply reply;
	struct server *server = req->server;
	u64 taken_ms = (server->now - slot->since) / NSEC_PER_MSEC;
	u32 limit = server->config->task_ms;
	int err;

	if (slot->lost_memory)
		return refuse(req, EIO, "a part of the region has gone from under the task");
	err = job_answer(slot->job, &reply);
	if (!err) {
		memcpy(reply_add(req, sizeof(reply)), &reply, sizeof(reply));
		slot->busy = false;
		slot->since = server->now;
		return 0;
	}
	if (err != -EINPROGRESS)
		return refuse(req, -err, "task '%s': %s", task->name,
			      reply.report[0] ? reply.report : "it failed");

	if (taken_ms >= SLICE_MS)
		job_hurry(slot->job);
	if (taken_ms < SLICE_MS + limit)
		return err;
	log_limited("task '%s' hung, and was killed", task->name);
	return refuse(req, ETIME, "task '%s' took over %u ms for one step, and was killed",
		      task->name, limit);
}

int serve_task(struct request *req)
{
	const struct yonder_wire_task *task = req->body;
	struct job_pool *pool = &req->server->job_pool;
	struct job_slot *slot, *found = NULL;
	u32 busy = 0;
	int err;

	list_for_each_entry(slot, &pool->live, node) {
		if (slot->connection != req->session->id)
			continue;
		busy += slot->busy;
		if (slot->id == task->job)
			found = slot;
	}
	if (!req->again || !found)
		return submit(req, found, busy);

	err = collect(req, found);
	if (err && err != -EINPROGRESS)
		job_pool_end(pool, found);
	return err;
}
