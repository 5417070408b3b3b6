// SPDX-License-Identifier: GPL-2.0-only
/*
 * A run has a few jobs for each of the region's servers, and each job is a work
 * item. They begin, which changes nothing; then all map; then the first combines.
 * The caller only waits. If it is killed, it stays for the requests that write.
 *
 * A request is like a long verb. It is made from inside the gate, after a flush,
 * and if it writes then with its stripes claimed and out of the page cache.
 */
#include <linux/file.h>
#include <linux/kref.h>
#include <linux/math64.h>
#include <linux/slab.h>
#include <yonder/wire/notice.h>
#include <yonder/wire/task.h>

#include "base/deadline.h"
#include "cluster/reap.h"
#include "object/home.h"
#include "region/cache.h"
#include "region/stripe_lock.h"
#include "region/task/copy.h"
#include "region/task/task.h"

/* A server gets a job, and so uses a core, for each this many stripes. */
#define JOB_STRIPES	(SZ_32M / YONDER_STRIPE)
#define SERVER_JOBS	4

#define REPLY_MS	(YONDER_WIRE_TASK_MS + 2000)

static_assert(YONDER_STRIPE <= YONDER_WIRE_PIECE_MAX);
static_assert(YONDER_WIRE_PIECES <= BITS_PER_LONG_LONG);
static_assert(REPLY_MS < YONDER_WIRE_ACK_MS);

#define for_each_stripe(i, bits, rest) \
	for (rest = (bits); rest && (i = __ffs64(rest), true); rest &= rest - 1)

/**
 * struct chunk - stripes that follow each other in one segment
 * @segment: that segment
 * @first: where the first is in the region
 * @todo: a bit for each that is not done
 * @asked: those of them that are in the request
 */
struct chunk {
	const struct yonder_wire_segment *segment;
	u64 first;
	u64 todo;
	u64 asked;
};

/**
 * struct job - a share of one server's part in a run
 * @work: does the run's phase
 * @task: that run
 * @server: its place in the run's list
 * @rank: of every @nr_ranks chunks of that server, which one is this job's
 * @nr_ranks: how many jobs the server has
 * @nr: a segment there
 * @copy: NULL until a copy needs it
 * @request: between requests, has the result so far
 * @outcome: the last reply
 * @asked_id: the server that was asked last
 * @cause: its sentence, if it has refused
 */
struct job {
	struct work_struct work;
	struct region_task *task;
	u32 server;
	u32 rank;
	u32 nr_ranks;
	u32 nr;
	struct yonder_region_copy *copy;
	struct yonder_wire_task request;
	struct yonder_wire_task_reply outcome;
	u64 asked_id;
	char cause[YONDER_WHY_SIZE];
};

/**
 * struct region_task - a task on a range of a region
 * @ref: for the caller, and for each job that is queued
 * @file: keeps @region open
 * @source: the same for what is copied to it, or NULL
 * @region: the region
 * @start: of the range
 * @end: of the range
 * @layout: as it was at the start. Segments may move since, which only slows the run.
 * @servers: those that have some of the range
 * @nr_servers: how many
 * @flags: the task's YONDER_WIRE_TASK_* flags, once the jobs have begun
 * @issuer: of its requests and transfers that write
 * @phase: what the jobs are to do
 * @pending: how many are at it
 * @phase_done: wakes the caller
 * @via_host: bytes that have come through this host
 * @error: the first, which stops all jobs
 * @why: its cause
 * @nr_jobs: how many there are
 * @jobs: the jobs
 */
struct region_task {
	struct kref ref;
	struct file *file;
	struct file *source;
	struct yonder_region *region;
	u64 start;
	u64 end;
	struct yonder_region_layout *layout;
	struct {
		__le64 id;
		u32 nr;
		u32 stripes;
	} servers[YONDER_SERVERS_MAX];
	u32 nr_servers;
	u32 flags;

	struct yonder_issuer issuer;
	int (*phase)(struct job *job);
	atomic_t pending;
	struct completion phase_done;
	atomic64_t via_host;
	int error;
	char why[YONDER_WHY_SIZE];
	u32 nr_jobs;
	struct job *jobs[YONDER_SERVERS_MAX * SERVER_JOBS];
};

static struct workqueue_struct *task_wq;
static atomic64_t last_job_id;

/* From one of a segment's stripes to its next, in the region. */
static u64 stride(const struct yonder_wire_segment *segment)
{
	return (u64)le16_to_cpu(segment->width) * YONDER_STRIPE;
}

/* How many of @segment's stripes reach into the range, and where the first of them is. */
static u32 stripes_in_range(const struct region_task *task,
			    const struct yonder_wire_segment *segment,
			    u64 *first)
{
	u64 start = round_down(task->start, (u64)YONDER_STRIPE), step = stride(segment);
	u64 end = min(task->end, yonder_stripe_set_end(segment));

	*first = le64_to_cpu(segment->start) + (u64)le16_to_cpu(segment->column) * YONDER_STRIPE;
	if (*first < start)
		*first += DIV64_U64_ROUND_UP(start - *first, step) * step;
	return *first < end ? DIV64_U64_ROUND_UP(end - *first, step) : 0;
}

/* The bytes of a chunk's stripe @i that are in the range. */
static u32 piece_of(const struct region_task *task, const struct chunk *chunk, u32 i, u64 *offset)
{
	u64 stripe = chunk->first + i * stride(chunk->segment);

	*offset = max(stripe, task->start);
	return min(stripe + YONDER_STRIPE, task->end) - *offset;
}

/* A region that names more servers than a host can list shares the last place out. */
static u32 server_place(const struct region_task *task, const struct yonder_wire_segment *segment)
{
	u32 i = 0;

	while (i < min_t(u32, task->nr_servers, YONDER_SERVERS_MAX - 1) &&
	       task->servers[i].id != segment->server.id)
		i++;
	return i;
}

/* Inside the gate. NULL if the segment has to be reached first. */
static struct yonder_link *link_to(struct yonder_region *region, u32 nr)
{
	const struct yonder_segment *segment = yonder_object_segment(region->object, nr);

	return segment && yonder_link_valid(segment->link) ? segment->link : NULL;
}

static __le32 generation_of(struct yonder_region *region, __le32 nr)
{
	u64 addr = yonder_object_segment(region->object, le32_to_cpu(nr))->addr;

	return cpu_to_le32(yonder_generation(addr));
}

/* Enter the gate with a link to segment @nr. -EAGAIN if it has only just been reached. */
static int enter_at(struct yonder_region *region, u32 nr, u64 deadline, struct yonder_link **link)
{
	int err = yonder_object_enter(region->object, deadline, link);

	if (err)
		return err;
	*link = link_to(region, nr);
	if (*link)
		return 0;
	yonder_object_leave(region->object);
	err = yonder_object_reach(region->object, nr, deadline);
	return err == -ENOENT ? -EIO : err ?: -EAGAIN;
}

/* Inside the gate. -EAGAIN if the request can be made again. */
static int ask(struct job *job, struct yonder_link *link)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_TASK, &job->request,
					   yonder_deadline_ms(REPLY_MS));
	struct yonder_conn *conn = yonder_link_conn(link);
	u64 now = ktime_get_boottime_ns();
	const struct region_task *task = job->task;
	int err;

	job->request.clock = yonder_conn_clock(conn, now);
	yonder_rpc_expect(&rpc, &job->outcome, sizeof(job->outcome));
	rpc.why = job->cause;
	job->asked_id = yonder_conn_info(conn)->server_id;
	rpc.flags = YONDER_RPC_ONCE;
	err = yonder_request(conn, &rpc);
	if (!err)
		memcpy(job->request.result, job->outcome.result, sizeof(job->request.result));
	/* A new connection brings new keys. */
	if (err == -EKEYREVOKED)
		yonder_link_fail(link, "a task had a stale key");
	if (err == -EKEYREVOKED || err == -EBUSY || err == -ENOTCONN)
		return -EAGAIN;
	if (rpc.answered)
		return err;

	/* Only fencing is sure to stop it now. */
	yonder_link_fail(link, "a task was not answered in time");
	if (!job->request.count || !(task->flags & YONDER_WIRE_TASK_WRITES))
		return -EAGAIN;
	yonder_link_doubt(link);
	/* It may be waiting in the queue of a server that is frozen. */
	yonder_wait_stale(now);
	return task->flags & YONDER_WIRE_TASK_IDEMPOTENT && !task->region->shared ? -EAGAIN : -ECOMM;
}

/* The same for a request with pieces, which may write. */
static int ask_to_map(struct job *job, struct yonder_link *link)
{
	struct region_task *task = job->task;
	int err;

	if (!(task->flags & YONDER_WIRE_TASK_WRITES))
		return ask(job, link);
	if (!yonder_issuer_begin(&task->issuer))
		return -EINTR;
	err = ask(job, link);
	yonder_issuer_end(&task->issuer);
	return err;
}

/*
 * Put in the request what is left of @chunk. Of a copy that is only what also
 * has its source behind @link, and the caller is inside the gate of @from too.
 */
static void list_pieces(struct job *job, struct chunk *chunk, struct yonder_region *from,
			const struct yonder_link *link)
{
	const struct yonder_wire_segment *source;
	const struct region_task *task = job->task;
	u32 i, within, count = 0;
	u64 rest, offset;

	for_each_stripe(i, chunk->todo, rest) {
		struct yonder_wire_piece *piece = &job->request.pieces[count];

		piece->len = cpu_to_le32(piece_of(task, chunk, i, &offset));
		piece->offset = cpu_to_le64(offset);
		yonder_stripe_find(task->layout, YONDER_STRIPE, offset, &within);
		piece->within = cpu_to_le32(within);
		if (from) {
			source = yonder_stripe_find(from->layout, YONDER_STRIPE, offset, &within);
			if (link_to(from, le32_to_cpu(source->nr)) != link)
				continue;
			piece->source_nr = source->nr;
			piece->source_generation = generation_of(from, source->nr);
			piece->source_within = cpu_to_le32(within);
		}
		chunk->asked |= BIT_ULL(i);
		count++;
	}
	job->request.nr = chunk->segment->nr;
	job->request.generation = generation_of(task->region, chunk->segment->nr);
	job->request.count = cpu_to_le32(count);
}

/* Inside the gate, which is why it does not wait at the source's. */
static int ask_for_chunk(struct job *job, struct chunk *chunk, struct yonder_link *link)
{
	struct yonder_region *from = job->task->source ? yonder_file_region(job->task->source) : NULL;
	int err;

	if (from && !yonder_object_try_enter(from->object))
		return READ_ONCE(from->object->error) ?: -EAGAIN;
	chunk->asked = 0;
	list_pieces(job, chunk, from, link);
	err = chunk->asked ? ask_to_map(job, link) : 0;
	if (from)
		yonder_object_leave(from->object);
	return err;
}

/* Get one request through to the server of segment @nr. @chunk may be NULL. */
static int request(struct job *job, u32 nr, struct chunk *chunk)
{
	struct yonder_region *region = job->task->region;
	u64 deadline = yonder_io_deadline();
	struct yonder_link *link;
	int err;

	job->request.count = 0;
	do {
		job->cause[0] = '\0';
		err = READ_ONCE(job->task->error) ?: enter_at(region, nr, deadline, &link);
		if (!err) {
			err = chunk ? ask_for_chunk(job, chunk, link) : ask(job, link);
			yonder_object_leave(region->object);
		}
		if (err != -EAGAIN)
			return err;
		err = yonder_pause(deadline);
	} while (!err);
	return err;
}

static int copy_through_host(struct job *job, struct chunk *chunk)
{
	struct region_task *task = job->task;
	u64 rest, offset;
	u32 i, len;

	if (!job->copy)
		job->copy = yonder_region_copy_create(yonder_file_region(task->source),
						      task->region,
						      &task->issuer);
	if (!job->copy)
		return -ENOMEM;
	for_each_stripe(i, chunk->todo, rest) {
		len = piece_of(task, chunk, i, &offset);
		yonder_region_copy_add(job->copy, offset, len);
		atomic64_add(len, &task->via_host);
	}
	chunk->todo = 0;
	return yonder_region_copy_wait(job->copy);
}

/* Do some of what is left of @chunk. */
static int map_some(struct job *job, struct chunk *chunk)
{
	int err = request(job, le32_to_cpu(chunk->segment->nr), chunk);
	u32 done = le32_to_cpu(job->outcome.done);

	if (err)
		return err;
	if (!chunk->asked)
		return copy_through_host(job, chunk);
	if (!done || done > hweight64(chunk->asked))
		return -EPROTO;
	for (; done; done--, chunk->asked &= chunk->asked - 1)
		chunk->todo &= ~BIT_ULL(__ffs64(chunk->asked));
	return 0;
}

/* Like map_some(), for a task that writes. The server's CPU must not overtake a write-back. */
static int write_some(struct job *job, struct chunk *chunk)
{
	struct yonder_region *region = job->task->region;
	int err = yonder_stripe_locks_yield(region);
	u64 locked = 0, rest, start;
	u32 i, len;

	if (err)
		return err;
	for_each_stripe(i, chunk->todo, rest) {
		len = piece_of(job->task, chunk, i, &start);
		err = yonder_stripe_lock(region, start, start + len);
		if (err)
			goto unlock;
		locked |= BIT_ULL(i);
	}
	err = yonder_region_flush(region, yonder_io_deadline());
	if (!err)
		err = map_some(job, chunk);
unlock:
	for_each_stripe(i, locked, rest) {
		piece_of(job->task, chunk, i, &start);
		yonder_stripe_unlock(region, start);
	}
	return err;
}

/* @seen counts the chunks of the job's server. */
static int map_segment(struct job *job, const struct yonder_wire_segment *segment, u32 *seen)
{
	bool writes = job->task->flags & YONDER_WIRE_TASK_WRITES;
	struct chunk chunk = { .segment = segment };
	u32 count, left = stripes_in_range(job->task, segment, &chunk.first);
	int err = 0;

	for (; left && !err; left -= count, chunk.first += count * stride(segment)) {
		count = min_t(u32, left, YONDER_WIRE_PIECES);
		if ((*seen)++ % job->nr_ranks == job->rank)
			chunk.todo = GENMASK_ULL(count - 1, 0);
		while (chunk.todo && !err)
			err = writes ? write_some(job, &chunk) : map_some(job, &chunk);
	}
	return err;
}

static int phase_begin(struct job *job)
{
	return request(job, job->nr, NULL);
}

static int phase_map(struct job *job)
{
	const struct yonder_region_layout *layout = job->task->layout;
	u32 i, seen = 0;
	int err = 0;

	job->request.edition = job->outcome.edition;
	job->request.flags = cpu_to_le32(job->task->flags & YONDER_WIRE_TASK_WRITES);
	for (i = 0; i < layout->nr && !err; i++)
		if (server_place(job->task, &layout->segments[i]) == job->server)
			err = map_segment(job, &layout->segments[i], &seen);
	if (job->copy)
		yonder_region_copy_destroy(job->copy);
	return err;
}

/* A job that is alone combines its result with zeros, to have it reported. */
static int phase_combine(struct job *job)
{
	struct yonder_wire_task *wire = &job->request;
	const struct region_task *task = job->task;
	u32 i = 1;
	int err;

	wire->flags = cpu_to_le32(YONDER_WIRE_TASK_COMBINE);
	memset(wire->other, 0, sizeof(wire->other));
	do {
		if (i < task->nr_jobs)
			memcpy(wire->other, task->jobs[i]->request.result, sizeof(wire->other));
		err = request(job, job->nr, NULL);
	} while (!err && ++i < task->nr_jobs);
	return err;
}

static void task_free(struct kref *ref)
{
	struct region_task *task = container_of(ref, struct region_task, ref);

	while (task->nr_jobs)
		kfree(task->jobs[--task->nr_jobs]);
	kvfree(task->layout);
	if (task->source)
		fput(task->source);
	fput(task->file);
	kfree(task);
}

static void job_explain(const struct job *job, int err, char *why)
{
	struct yonder_wire_server name = { .id = cpu_to_le64(job->asked_id) };
	struct yonder_peer peer;

	if (!job->cause[0])
		return;
	yonder_peer_find(&name, &peer);
	yonder_why(why, err, "server %s: %s", peer.server ? peer.server->name : "(removed)",
		   job->cause);
	yonder_peer_put(&peer);
}

static void job_work(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);
	struct region_task *task = job->task;
	int err = task->phase(job);

	if (err && !cmpxchg(&task->error, 0, err))
		job_explain(job, err, task->why);
	if (atomic_dec_and_test(&task->pending))
		complete(&task->phase_done);
	kref_put(&task->ref, task_free);
}

/* Have the first @nr jobs do @phase. */
static int task_run_phase(struct region_task *task, int (*phase)(struct job *job), u32 nr,
			  char *why)
{
	u32 i;

	task->phase = phase;
	atomic_set(&task->pending, nr);
	for (i = 0; i < nr; i++) {
		kref_get(&task->ref);
		queue_work(task_wq, &task->jobs[i]->work);
	}
	if (wait_for_completion_killable(&task->phase_done)) {
		cmpxchg(&task->error, 0, -EINTR);
		yonder_reap(&task->issuer);
		return -EINTR;
	}
	/* A job's reference must not keep the region open after the caller has closed it. */
	for (i = 0; i < nr; i++)
		flush_work(&task->jobs[i]->work);
	return yonder_why(why, task->error, "%s", task->why);
}

static int add_job(struct region_task *task, u32 server, u32 rank, u32 nr_ranks,
		   const struct yonder_run_task *req)
{
	struct job *job = kzalloc(sizeof(*job), GFP_KERNEL_ACCOUNT);
	struct yonder_wire_task *wire;

	if (!job)
		return -ENOMEM;
	INIT_WORK(&job->work, job_work);
	job->task = task;
	job->server = server;
	job->rank = rank;
	job->nr_ranks = nr_ranks;
	job->nr = task->servers[server].nr;
	task->jobs[task->nr_jobs++] = job;

	wire = &job->request;
	wire->object = yonder_object_wire_id(task->region->object);
	wire->job = cpu_to_le64(atomic64_inc_return(&last_job_id));
	strscpy(wire->name, req ? req->task : YONDER_WIRE_COPY, sizeof(wire->name));
	if (req) {
		wire->args_len = cpu_to_le32(req->args_len);
		memcpy(wire->args, req->args, req->args_len);
	} else {
		wire->source = yonder_object_wire_id(yonder_file_region(task->source)->object);
	}
	return 0;
}

static int copy_layout(struct region_task *task)
{
	struct yonder_region *region = task->region;
	size_t size;

	if (mutex_lock_killable(&region->lock))
		return -EINTR;
	size = struct_size(region->layout, segments, region->layout->nr);
	task->layout = kvmalloc(size, GFP_KERNEL_ACCOUNT);
	if (task->layout)
		memcpy(task->layout, region->layout, size);
	mutex_unlock(&region->lock);
	return task->layout ? 0 : -ENOMEM;
}

/* @req is NULL for a copy. */
static int create_jobs(struct region_task *task, const struct yonder_run_task *req)
{
	int err = copy_layout(task);
	u32 i, place, nr_ranks;
	u64 first;

	for (i = 0; !err && i < task->layout->nr; i++) {
		const struct yonder_wire_segment *segment = &task->layout->segments[i];
		u32 stripes = stripes_in_range(task, segment, &first);

		if (!stripes)
			continue;
		place = server_place(task, segment);
		task->nr_servers = max(task->nr_servers, place + 1);
		task->servers[place].id = segment->server.id;
		task->servers[place].nr = le32_to_cpu(segment->nr);
		task->servers[place].stripes += stripes;
	}
	for (place = 0; place < task->nr_servers; place++) {
		nr_ranks = clamp_t(u32, task->servers[place].stripes / JOB_STRIPES, 1, SERVER_JOBS);
		for (i = 0; i < nr_ranks && !err; i++)
			err = add_job(task, place, i, nr_ranks, req);
	}
	return err ?: task->nr_jobs ? 0 : -EUCLEAN;
}

/* Now that the servers have said what the task is. */
static int admit(struct region_task *task, char *why)
{
	const struct job *first = task->jobs[0];
	const char *name = first->request.name;
	u32 i;

	for (i = 1; i < task->nr_jobs; i++)
		if (task->jobs[i]->outcome.edition != first->outcome.edition)
			return yonder_why(why, -ENOEXEC,
					  "the servers have different versions of task '%s'", name);
	task->flags = le32_to_cpu(first->outcome.flags);
	if (task->source)
		task->flags |= YONDER_WIRE_TASK_WRITES;
	if (!(task->flags & YONDER_WIRE_TASK_WRITES))
		return 0;
	if (!(task->file->f_mode & FMODE_WRITE))
		return yonder_why(why, -EBADF, "task '%s' writes, and '%s' is open read-only", name,
				  task->region->object->desc.info.name);
	if (yonder_advice_on(task->region, task->start, task->end) & BIT(YONDER_ADVICE_IMMUTABLE))
		return yonder_why(why, -EPERM, "the range has been declared immutable");
	return 0;
}

/* Let the servers' CPUs see all that this host has written to the range. */
static int publish(const struct region_task *task, struct yonder_region *region)
{
	if (yonder_region_read_only(region))
		return 0;
	return yonder_cache_write_back(region, task->start, task->end) ?:
	       yonder_region_flush(region, yonder_io_deadline());
}

static int execute(struct region_task *task, const struct yonder_run_task *req, char *why)
{
	struct yonder_region *read = yonder_file_region(task->source ?: task->file);
	int err;

	err = create_jobs(task, req) ?: task_run_phase(task, phase_begin, task->nr_jobs, why) ?:
	      admit(task, why) ?: publish(task, read) ?:
	      task_run_phase(task, phase_map, task->nr_jobs, why);
	if (!err && task->flags & YONDER_WIRE_TASK_COMBINE)
		err = task_run_phase(task, phase_combine, 1, why);

	/* Only now is it known that no other host could have written meanwhile. */
	return err ?: yonder_region_wait_held(read, yonder_io_deadline()) ?:
	       yonder_region_wait_held(task->region, yonder_io_deadline());
}

static int check_range(struct file *file, u64 offset, u64 len, char *why)
{
	struct yonder_region *region = yonder_file_region(file);
	u64 size = yonder_region_size(region);

	if (offset < size && len <= size - offset)
		return 0;
	return yonder_why(why, -ERANGE, "the range reaches past the end of '%s', at %llu",
			  region->object->desc.info.name, size);
}

static struct region_task *task_create(struct file *file, struct file *source, u64 offset, u64 len,
				       char *why)
{
	struct file *read = source ?: file;
	int err = check_range(read, offset, len, why);
	struct region_task *task;

	len = len ?: yonder_region_size(yonder_file_region(read)) - offset;
	err = err ?: check_range(file, offset, len, why);
	if (err)
		return ERR_PTR(err);
	task = kzalloc(sizeof(*task), GFP_KERNEL_ACCOUNT);
	if (!task)
		return ERR_PTR(-ENOMEM);
	kref_init(&task->ref);
	task->file = get_file(file);
	task->source = source ? get_file(source) : NULL;
	task->region = yonder_file_region(file);
	task->start = offset;
	task->end = offset + len;
	init_completion(&task->phase_done);
	return task;
}

int yonder_region_run_task(struct file *file, struct yonder_run_task *req)
{
	struct region_task *task = task_create(file, NULL, req->offset, req->len, req->why);
	int err;

	if (IS_ERR(task))
		return PTR_ERR(task);
	err = execute(task, req, req->why);
	memset(req->report, 0, sizeof(req->report));
	if (!err && task->flags & YONDER_WIRE_TASK_COMBINE)
		strscpy(req->report, task->jobs[0]->outcome.report, sizeof(req->report));
	kref_put(&task->ref, task_free);
	return err;
}

int yonder_region_copy_range(struct file *file, struct file *source, struct yonder_copy_range *req)
{
	struct region_task *task;
	int err;

	if (yonder_file_region(file) == yonder_file_region(source))
		return yonder_why(req->why, -EINVAL, "a region cannot be copied to itself");
	task = task_create(file, source, req->offset, req->len, req->why);
	if (IS_ERR(task))
		return PTR_ERR(task);
	err = execute(task, NULL, req->why);
	req->ferried = atomic64_read(&task->via_host);
	kref_put(&task->ref, task_free);
	return err;
}

int __init yonder_region_tasks_init(void)
{
	task_wq = alloc_workqueue("yonder_run", WQ_UNBOUND, 0);
	return task_wq ? 0 : -ENOMEM;
}

void yonder_region_tasks_exit(void)
{
	destroy_workqueue(task_wq);
}
