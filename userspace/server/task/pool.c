// SPDX-License-Identifier: GPL-2.0-only
/* Requests to run tasks: checking them, and tending the jobs that serve them. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "migrate/move.h"

/* After this a request is answered with what has been done, so that a recall can get in. */
#define SLICE_MS	250
/* A job that is not used for this long is ended. */
#define IDLE_MS		2000

#define JOBS_MAX	64
/* Of one connection's requests, which leaves slots for its others. */
#define BUSY_MAX	6

static_assert(sizeof(struct yonder_wire_task) <= YONDER_WIRE_BODY_MAX, "a request fits");
static_assert(SLICE_MS + TASK_MS_MAX < YONDER_WIRE_TASK_MS, "a hang is answered in time");
static_assert(YONDER_WIRE_TASK_MS < YONDER_WIRE_ACK_MS, "a recall outlasts a request");
static_assert(YONDER_WIRE_WAITS + BUSY_MAX < YONDER_WIRE_REQUESTS, "a slot stays free");

struct run {
	struct list_head node;
	struct session *session;
	__le64 id;
	struct job *job;
	u64 since;		/* its last request came, or was answered */
	bool busy;
	bool lost_memory;		/* a segment of that request has gone */
};

static u64 ms_after(const struct run *run, u32 ms)
{
	return run->since + (u64)ms * NSEC_PER_MSEC;
}

static void run_end(struct job_pool *job_pool, struct run *run)
{
	job_halt(run->job);
	list_move_tail(&run->node, &job_pool->dying);
}

static void run_free(struct run *run)
{
	job_destroy(run->job);
	list_del(&run->node);
	free(run);
}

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
	struct object *object = idmap_find(&req->server->objects, le64_to_cpu(id));
	struct segment *segment = object ? segment_find(object, le32_to_cpu(nr)) : NULL;

	if (!segment || segment->unit)
		return refuse(req, EIO, "it does not have that part of the region");
	if (segment_is_frozen(segment) || segment->revoked ||
	    le32_to_cpu(generation) != mr_generation(&segment->mr))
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

/* Jobs keep nothing that a run needs, so an idle one can always make way. */
static bool make_room(struct job_pool *job_pool)
{
	struct run *run, *idle = NULL;
	u32 live = 0, dying = 0;

	list_for_each_entry(run, &job_pool->dying, node)
		dying++;
	list_for_each_entry_reverse(run, &job_pool->live, node) {
		live++;
		idle = run->busy ? idle : run;
	}
	if (dying >= JOBS_MAX || (live == JOBS_MAX && !idle))
		return false;
	if (live == JOBS_MAX)
		run_end(job_pool, idle);
	return true;
}

static int run_new(struct request *req, struct run **out)
{
	const struct yonder_wire_task *task = req->body;
	struct job_pool *job_pool = &req->server->job_pool;
	struct run *run;
	struct job *job;

	if (!make_room(job_pool))
		return refuse(req, EBUSY, "it is running %d tasks already", JOBS_MAX);
	run = malloc(sizeof(*run));
	job = run ? job_create(&job_pool->config, task) : NULL;
	if (!job) {
		reply_explain(req, "it cannot start a thread: %m");
		free(run);
		return -ENOMEM;
	}
	*run = (struct run){ .session = req->session, .id = task->job, .job = job };
	list_add_tail(&run->node, &job_pool->live);
	*out = run;
	return 0;
}

static int submit(struct request *req, struct run *run, u32 busy)
{
	const struct yonder_wire_task *task = req->body;
	struct job_piece pieces[YONDER_WIRE_PIECES];
	const char *fault = request_fault(task);
	int err;

	if (fault)
		return refuse(req, EINVAL, "%s", fault);
	if (run && (run->busy || !job_suits(run->job, task)))
		return refuse(req, EINVAL, "that job is busy, or is for another task");
	if (busy >= BUSY_MAX)
		return refuse(req, EBUSY, "it is running %d tasks for this host already", BUSY_MAX);
	if (task->clock &&
	    !yonder_wire_fresh(le32_to_cpu(task->clock), req->server->now / NSEC_PER_MSEC))
		return refuse(req, EBUSY, "the request has waited too long");
	err = locate_pieces(req, pieces) ?: run ? 0 : run_new(req, &run);
	if (err)
		return err;

	job_submit(run->job, task, pieces);
	run->busy = true;
	run->since = req->server->now;
	list_move_tail(&run->node, &req->server->job_pool.live);
	return -EINPROGRESS;
}

static int collect(struct request *req, struct run *run)
{
	const struct yonder_wire_task *task = req->body;
	struct server *server = req->server;
	u32 limit = server->config->task_ms;
	struct yonder_wire_task_reply outcome;
	int err;

	if (run->lost_memory)
		return refuse(req, EIO, "a part of the region has gone from under the task");
	err = job_answer(run->job, &outcome);
	if (!err) {
		memcpy(reply_add(req, sizeof(outcome)), &outcome, sizeof(outcome));
		run->busy = false;
		run->since = server->now;
		return 0;
	}
	if (err != -EINPROGRESS)
		return refuse(req, -err, "task '%s': %s", task->name,
			      outcome.report[0] ? outcome.report : "it failed");

	if (server->now >= ms_after(run, SLICE_MS))
		job_hurry(run->job);
	if (server->now < ms_after(run, SLICE_MS + limit))
		return err;
	log_limited("task '%s' hung, and was killed", task->name);
	return refuse(req, ETIME, "task '%s' took over %u ms for one step, and was killed",
		      task->name, limit);
}

int serve_task(struct request *req)
{
	const struct yonder_wire_task *task = req->body;
	struct job_pool *job_pool = &req->server->job_pool;
	struct run *run, *found = NULL;
	u32 busy = 0;
	int err;

	list_for_each_entry(run, &job_pool->live, node) {
		if (run->session != req->session)
			continue;
		busy += run->busy;
		found = run->id == task->job ? run : found;
	}
	if (!req->again || !found)
		return submit(req, found, busy);

	err = collect(req, found);
	if (err && err != -EINPROGRESS)
		run_end(job_pool, found);
	return err;
}

void job_pool_cancel(struct session *session)
{
	struct job_pool *job_pool = &session->server->job_pool;
	struct run *run, *ahead;

	list_for_each_entry_safe(run, ahead, &job_pool->live, node)
		if (run->session == session)
			run_end(job_pool, run);
}

void job_pool_halt_in(struct segment *segment)
{
	struct run *run;

	list_for_each_entry(run, &segment->object->server->job_pool.live, node) {
		if (run->busy && job_uses(run->job, segment->memory, segment->size)) {
			job_halt(run->job);
			run->lost_memory = true;
		}
	}
}

void job_pool_poll(struct server *server)
{
	struct job_pool *job_pool = &server->job_pool;
	struct run *run, *ahead;

	list_for_each_entry_safe(run, ahead, &job_pool->live, node) {
		if (run->busy)
			continue;
		if (server->now >= ms_after(run, IDLE_MS))
			run_end(job_pool, run);
		else
			server_wake_at(server, ms_after(run, IDLE_MS));
	}
	list_for_each_entry_safe(run, ahead, &job_pool->dying, node)
		if (job_ended(run->job))
			run_free(run);
}

int job_pool_init(struct server *server)
{
	struct job_pool *job_pool = &server->job_pool;

	INIT_LIST_HEAD(&job_pool->live);
	INIT_LIST_HEAD(&job_pool->dying);
	job_pool->config = (struct job_config){
		.dir = server->config->task_dir,
		.program = "/proc/self/exe",
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	return job_pool->config.wake_fd < 0 ? log_error(errno, "cannot create an eventfd: %m") : 0;
}

void job_pool_exit(struct job_pool *job_pool)
{
	struct run *run, *ahead;

	list_for_each_entry_safe(run, ahead, &job_pool->live, node)
		run_end(job_pool, run);
	list_for_each_entry_safe(run, ahead, &job_pool->dying, node)
		run_free(run);
	if (job_pool->config.wake_fd >= 0)
		close(job_pool->config.wake_fd);
}
